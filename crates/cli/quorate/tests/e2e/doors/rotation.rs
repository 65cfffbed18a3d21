//! Signing keys with several versions, through every door.

use quorate_testkit::program;
use quorate_wire::pb::Refusal;
use serde_json::json;

use super::{SIGNERS, blocks};
use crate::harness::{Cluster, Shell, eventually};
use crate::keys::raw::{Got, Stream, signing};

const MANUAL: &str = include_str!("../../../../../../docs/guide/jwt.md");
/// Debian's own, which has Debian's PyJWT.
const PYTHON: &str = "/usr/bin/python3";
const JWKS: &str = r#"curl -fsS "$QUORATE_HTTP/v1/keys/$KEY/jwks.json""#;

/// `signs FILE V` has OpenSSL sign with a key file, and `is V` checks that version V made `sig`.
const FUNCTIONS: &str = r#"
    is() { openssl pkeyutl -verify -rawin -pubin -inkey $KEY.$1.pem -in message -sigfile sig >&2; }
    signs() { openssl pkeyutl -sign -rawin -inkey $1 -in message -out sig; is $2; }
    by_name() { quorate sign --key $KEY $HASH --in message --out sig $2; is $1; }
    transit() { curl -sS -H "X-Vault-Token: $QUORATE_HTTP_TOKEN" $QUORATE_HTTP/v1/transit/$1/$KEY ${2:+-d "$2"}; }
    verify() { transit verify "{\"input\": \"\", \"signature\": \"$(cat $KEY.$1.transit)\"}"; }
"#;

fn has_programs() -> bool {
    ["curl", "jq", "openssl", "ssh-keygen", PYTHON].iter().all(|name| program(name).is_some())
}

fn for_key(shell: &Shell, name: &str) -> Shell {
    shell.with("KEY", name).with("HASH", if name == "p384" { "--hash=sha256" } else { "" })
}

#[test]
fn a_stock_verifier_sees_no_failure_while_the_key_rotates() {
    if !has_programs() {
        return;
    }
    let cluster = Cluster::start("");
    let ([create, _], [by_command, by_transit]) =
        (blocks(MANUAL, "The key"), blocks(MANUAL, "Issuing"));
    let ([verifier], [rotate]) = (blocks(MANUAL, "Verifying"), blocks(MANUAL, "Rotating"));
    cluster.run(create);
    cluster.write("verify.py", verifier);
    cluster.write(
        "issue",
        format!("set -e\nuntil [ -e stop ]; do\n{by_command}{by_transit}done; touch issued"),
    );
    let pipeline = format!("sh -c 'sh issue | tee tokens | {PYTHON} verify.py > subjects'");
    let mut traffic = cluster.spawn(&pipeline, "traffic.log");
    let mut await_both_at = |version: u32| {
        let kid = cluster
            .run(&format!("quorate key public jwt --version {version} --format jwk | jq -r .kid"));
        let kids = r#"tail -n 2 tokens | jq -Rr 'split(".")[0] | gsub("-"; "+") | gsub("_"; "/") | @base64d | fromjson.kid'"#;
        eventually("both issuers sign with it", || {
            assert!(
                traffic.child.try_wait().unwrap().is_none(),
                "an issuer or the verifier failed"
            );
            cluster.output(kids).stdout == format!("{kid}\n{kid}\n").as_bytes()
        });
    };
    await_both_at(1);
    cluster.run(&rotate.replace("15min", "2s"));
    await_both_at(2);
    cluster.write("stop", "");
    assert!(traffic.child.wait().unwrap().success() && cluster.path("issued").exists());
    assert_eq!(cluster.run("wc -l < subjects"), cluster.run("wc -l < tokens"));
    assert_eq!(cluster.run("sort -u subjects"), "alice\nbob");

    cluster.run("quorate key retire jwt --version 1 --delay 0s --yes");
    cluster.run(&format!("tail -n 2 tokens | {PYTHON} verify.py"));
    cluster
        .refuses(&format!("head -n 1 tokens | {PYTHON} verify.py"), "Unable to find a signing key");
    cluster.fails("echo '[1]' | quorate sign --key jwt --jwt", "not a JSON object");
    cluster.fails("echo {} | quorate sign --key jwt --jwt --hash sha512", "no algorithm");

    // With two admins, a rotation takes one approval, and a repeat joins it or finishes it.
    let proposal = cluster.run(
        "ssh-keygen -q -t ed25519 -N '' -f bob; quorate admin add bob bob.pub; quorate cluster set --approvals 2
        quorate key rotate jwt --now --no-wait",
    );
    assert_eq!(cluster.run("quorate key rotate jwt --now --no-wait"), proposal);
    cluster.run(&format!("quorate --admin-key bob proposal approve {proposal} --yes"));
    let rotated = cluster.json("quorate key rotate jwt --now --no-wait --json");
    assert_eq!(rotated, json!({ "result": "changed", "version": 3, "signs_from": null }));
    // An agent that has heard of neither change still signs at the first request.
    let signed = cluster.with("KEY", "jwt").run(&format!(
        r#"{FUNCTIONS}proposal=$(quorate key retire jwt --version 2 --delay 0s --yes --no-wait)
        quorate --admin-key bob proposal approve $proposal --yes >&2; transit sign '{{"input": ""}}'"#
    ));
    assert!(signed.contains("vault:v3:"), "{signed}");

    // The admin who finishes a rotation keeps to the delay that was approved.
    cluster.run(
        "proposal=$(quorate key rotate jwt --delay 1day --no-wait)
        quorate --admin-key bob proposal approve $proposal --yes",
    );
    cluster.fails("quorate key rotate jwt --now --no-wait", "has a delay of 86400s");
    let rotated = cluster.json("quorate key rotate jwt --delay 1day --no-wait --json");
    assert!(rotated["signs_from"].as_u64().unwrap() > quorate_wire::unix_time() + 86_000);

    // Unless the key is listed, its JWKS takes a token.
    cluster.run("sed -i /jwks_keys/d dev/agent/client.toml");
    cluster.signal("agent", rustix::process::Signal::HUP);
    let cluster = cluster.with("KEY", "jwt");
    eventually("the JWKS is private", || !cluster.output(JWKS).status.success());
    cluster.refuses(JWKS, "401");
    cluster.run(&format!(r#"{JWKS} -H "Authorization: Bearer $QUORATE_HTTP_TOKEN""#));
}

#[test]
fn every_door_keeps_to_its_version_through_rotation_resharing_and_a_restore() {
    let others = ["age-keygen", "pkcs11-tool", "ssh-add"];
    if !has_programs() || others.iter().any(|name| program(name).is_none()) {
        return;
    }
    let cluster = Cluster::start("");
    cluster.write("message", "to be signed");
    let [verifier] = blocks(MANUAL, "Verifying");
    let any_algorithm = r#""ES256", "ES384", "EdDSA", "RS256", "PS256""#;
    let verifier = verifier.replace(r#""ES256""#, any_algorithm);
    for name in SIGNERS {
        let shell = for_key(&cluster, name);
        let run = |script: &str| shell.run(&format!("{FUNCTIONS}{script}"));
        run(r#"quorate key create $KEY --type $KEY; quorate key public $KEY --out $KEY.1.pem
            quorate key reference $KEY --out $KEY.1.ref --timeout 60s
            quorate key rotate $KEY; quorate key public $KEY --version 2 --out $KEY.2.pem
            if cmp -s $KEY.1.pem $KEY.2.pem; then exit 1; fi"#);

        // Published, and not yet signing unless it is named.
        let set = shell.json(JWKS);
        assert_eq!(set, shell.json("quorate key public $KEY --format jwks"));
        assert_eq!(set["keys"][1], shell.json("quorate key public $KEY --version 2 --format jwk"));
        let thumbprint = "quorate key public $KEY --format jwk | jq -cjS 'del(.kid, .use, .alg)' |
            openssl dgst -sha256 -binary | basenc --base64url | tr -d =";
        assert_eq!(set["keys"][0]["kid"], shell.run(thumbprint));
        let shown = "quorate key show $KEY --json | jq -c '[.version, .signing_version, .versions[].state]'";
        assert_eq!(shell.json(shown), json!([2, 1, "active", "published"]));
        let latest = run("transit keys | jq -c '.data | [.latest_version, (.keys | keys)]'");
        assert_eq!(latest, r#"[1,["1","2"]]"#);
        run(r#"by_name 1; by_name 2 --version=2
            quorate key reference $KEY --version 2 --out $KEY.2.ref --timeout 60s; signs $KEY.2.ref 2
            quorate key csr $KEY --version 2 --subject /CN=a | openssl req -noout -pubkey | cmp - $KEY.2.pem
            transit sign '{"input": ""}' | jq -r .data.signature | grep ^vault:v1: > $KEY.1.transit
            transit sign '{"input": "", "key_version": 2}' | jq -r .data.signature | grep ^vault:v2: > $KEY.2.transit"#);

        // Another takes over. What was bound to a version stays with it, even if it is written again.
        run(r#"quorate key rotate $KEY --now; quorate key public $KEY --out $KEY.3.pem
            by_name 3; signs $KEY.1.ref 1; signs $KEY.2.ref 2
            quorate key reference $KEY --out $KEY.1.ref --timeout 60s; signs $KEY.1.ref 1
            for version in 1 2; do
                verify $version | jq -e .data.valid
                quorate key public $KEY --version $version --format ssh > ssh.$version.pub
                ssh-add -L | grep -Ff ssh.$version.pub; ssh-keygen -Y sign -n file -f ssh.$version.pub < message
            done
            for pair in 1:$KEY 2:$KEY@2; do
                pkcs11-tool --module $QUORATE_PKCS11_MODULE -l --pin env:QUORATE_PKCS11_PIN -O -y privkey |
                    grep -x " *label: *${pair#*:}"
            done"#);
        shell.write("verify.py", verifier.replace("/jwt/", &format!("/{name}/")));
        let pss = if name == "rsa2048" { "--padding=pss" } else { "" };
        let subjects = shell.run(&format!(
            r#"for flag in --version=1 {pss} --version=3; do
                printf '\357\273\277{{"sub": "é", "aud": "api"}}\r\n' | quorate sign --key $KEY --jwt $flag
            done | PYTHONUTF8=1 {PYTHON} verify.py"#
        ));
        assert_eq!(subjects.matches('é').count(), if pss.is_empty() { 2 } else { 3 });

        run("quorate key retire $KEY --version 1 --delay 0s --yes");
        shell.fails("quorate sign --key $KEY --version 1 --in message", "has been retired");
        shell.refuses(&format!("{FUNCTIONS}signs $KEY.1.ref 1"), "has been retired");
        assert_eq!(shell.json(JWKS)["keys"].as_array().unwrap().len(), 2);
        assert!(run("verify 1").contains("has been retired"));
        shell.refuses("ssh-keygen -Y sign -n file -f ssh.1.pub < message", "");
        run("if ssh-add -L | grep -Ff ssh.1.pub; then exit 1; fi; ssh-add -L | grep -Ff ssh.2.pub");
        if name == "rsa2048" {
            let request = signing(&shell, name);
            eventually("a node refuses it too", || {
                Stream::open(&shell, "dev/agent", "node-1").ask(&request)
                    == Got::Refused(Refusal::Retired)
            });
        }
    }
    let p256 = for_key(&cluster, "p256");
    p256.run(&format!(
        r#"{FUNCTIONS}QUORATE_PKCS11_PIN=$(quorate token pin --key p256 --timeout 60s)
        tool() {{ pkcs11-tool --module $QUORATE_PKCS11_MODULE -l --pin "$QUORATE_PKCS11_PIN" "$@"; }}
        id=$(tool -O -y privkey | grep -A1 'label: *p256@2' | sed -n 's/ *ID: *//p')
        tool --sign -m ECDSA-SHA256 --id $id -f openssl -i message -o sig; is 2
        quorate key purge --yes"#
    ));
    p256.refuses(&format!("{FUNCTIONS}{JWKS}; signs p256.1.ref 1"), "retired and erased");
    cluster.run(
        "quorate key create data --type p256 --use storage; quorate key create vpn --type x25519",
    );
    cluster.refuses("quorate key rotate data", "--token");
    cluster.fails("quorate key rotate p256 --token token", "writes no token");
    cluster.fails("quorate key rotate vpn", "and unlock keys rotate");

    let fingerprint = cluster.run(
        "quorate key rotate p256 --delay 1day; quorate key public p256 --version 4 --out p256.4.pem
        for key in p256 rsa2048; do quorate key reshare $key --threshold 2 --nodes node-1,node-2; done
        age-keygen -o holder; quorate recovery set --threshold 1 $(age-keygen -y holder)
        quorate key public p256 --format jwks > before; quorate backup --out backup 2> said
        sed -n 's/.*note down the fingerprint //p' said",
    );
    let shell = Shell::clone(&cluster);
    drop(cluster);
    shell.run("rm -r dev");
    let new = Cluster::start_in(&shell, "");
    new.run(&format!(
        "quorate restore --identity holder --in backup --expect {fingerprint}
        quorate key public p256 --format jwks | cmp - before"
    ));
    for name in SIGNERS {
        for_key(&new, name).run(&format!("{FUNCTIONS}by_name 3; by_name 2 --version=2"));
    }
    for_key(&new, "p256").run(&format!(
        "{FUNCTIONS}quorate key retire p256 --version 2 --now --yes; by_name 3
        quorate key retire p256 --version 3 --now --yes; by_name 4
        quorate key rotate p256 --now; quorate key public p256 --version 5 --out p256.5.pem; by_name 5"
    ));
    assert!(
        new.run("quorate key show p256").contains("until it was dealt, but only in version 4\n")
    );
}
