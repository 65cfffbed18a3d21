//! Each door signs within a policy, and names the rule for what is outside it.

use std::fmt::Write;

use super::{DIGEST, NAMES};
use crate::doors::{blocks, isolated_cluster};
use crate::harness::{Cluster, Shell, eventually};

const CA_PAGE: &str = include_str!("../../../../../../../docs/guide/ca.md");
const JWT_PAGE: &str = include_str!("../../../../../../../docs/guide/jwt.md");
const POLICY: &str = "--only x509,crl,ocsp --names '*.example.com' --max-life 90d";
const ISSUE: &str = "openssl x509 -req -CA ca.crt -CAkey ca.ref";
const CONFIG: &str = "[ca]\ndefault_ca = ca\nprivate_key = ca.ref\ncertificate = ca.crt
    database = index\ndefault_md = default\ndefault_crl_days = 7\n";

/// Each way in which nodes sign, with its PKCS#11 mechanism.
const SIGNERS: [(&str, &str, &str); 6] = [
    ("rsa", "--type rsa2048", "SHA256-RSA-PKCS"),
    ("fast", "--type p256", "ECDSA-SHA256"),
    ("wide", "--type p384", "ECDSA-SHA256"),
    ("edwards", "--type ed25519", "EDDSA"),
    ("general", "--type p256 --threshold 3", "ECDSA-SHA256"),
    ("alone", "--type p384 --threshold 1", "ECDSA-SHA256"),
];

#[test]
fn every_door_keeps_to_a_cas_policy_with_every_type_of_key() {
    let Some(cluster) = isolated_cluster(&["openssl", "pkcs11-tool", "curl", "jq"]) else { return };
    cluster.write("ca.cnf", CONFIG);
    cluster.run(
        "openssl genpkey -algorithm ed25519 -out leaf.key
        for name in www.example.com www.example.org; do
            openssl req -new -key leaf.key -subj /CN=$name -addext subjectAltName=DNS:$name -out $name.csr
        done",
    );
    for (name, flags, mechanism) in SIGNERS {
        // The timeout is one that no loaded machine reaches.
        let pin = cluster.run(&format!(
            "quorate key create {name} {flags}; quorate key public {name} --out ca.pub
            rm -f ca.ref; quorate key reference {name} --timeout 60s --out ca.ref
            openssl req -x509 -key ca.ref -subj /CN=CA -out ca.crt
            for end in com org; do
                {ISSUE} -in www.example.$end.csr -copy_extensions copy |
                    openssl asn1parse -strparse 4 -noout -out $end.tbs
            done
            quorate token pin --key {name} --timeout 60s"
        ));
        let host = cluster.with("QUORATE_HOME", "dev/agent").with("KEY", name);
        let host = host.with("QUORATE_PKCS11_PIN", pin.lines().last().unwrap());
        cluster.run(&format!("quorate grant add agent sign --key {name} {POLICY}"));

        assert_openssl_keeps_to_it(&host, name);
        let hash = if name == "edwards" { "" } else { "--hash sha256" };
        for sign in [
            format!("quorate sign --key $KEY {hash} --in $TBS --out signature"),
            format!(
                r#"pkcs11-tool --module "$QUORATE_PKCS11_MODULE" --login --pin env:QUORATE_PKCS11_PIN \
                    --sign --mechanism {mechanism} --signature-format openssl -i $TBS -o signature"#
            ),
            transit(r#"{input: $input, signature_algorithm: "pkcs1v15"}"#),
        ] {
            host.with("TBS", "org.tbs").refuses(&sign, NAMES);
            host.with("TBS", "com.tbs").run(&format!(
                "rm -f signature; {sign}
                openssl pkeyutl -verify -pubin -inkey ca.pub -rawin -in com.tbs -sigfile signature"
            ));
        }
        if name != "edwards" {
            host.run("openssl dgst -sha256 -binary -out digest com.tbs");
            host.refuses(
                "openssl pkeyutl -sign -inkey ca.ref -in digest -pkeyopt digest:sha256",
                DIGEST,
            );
            host.with("TBS", "digest")
                .refuses(&transit("{input: $input, prehashed: true}"), DIGEST);
        }
        host.fails("quorate key csr $KEY --subject /CN=www.example.com", "has no --only");
        let report = host.run("quorate doctor ca.ref");
        assert!(report.contains("allows no test message"), "{report}");
    }
    let log = cluster.run("cat dev/agent/log");
    assert!(!log.contains("wrong answer") && !log.contains("general engine"), "{log}");
}

fn assert_openssl_keeps_to_it(host: &Shell, name: &str) {
    let issue = format!("{ISSUE} -copy_extensions copy -out www.crt");
    host.refuses(&format!("{issue} -in www.example.org.csr"), NAMES);
    host.refuses(&format!("{issue} -in www.example.com.csr -days 91"), "--max-life");
    let pss = if name == "rsa" { "-sigopt rsa_padding_mode:pss" } else { "" };
    host.run(&format!(
        "{issue} -in www.example.com.csr -days 90 {pss}; openssl verify -CAfile ca.crt www.crt"
    ));

    // The first list is longer than any other request at the local door, or on the data path.
    let count = if matches!(name, "rsa" | "fast" | "edwards") { 20_000 } else { 200 };
    let mut index = String::new();
    for serial in 0..count {
        writeln!(index, "R\t491231000000Z\t200101000000Z\t7{serial:031X}\tunknown\t/CN=old")
            .unwrap();
    }
    host.write("index", index);
    host.run("openssl ca -config ca.cnf -gencrl -out ca.crl");
    host.run("openssl verify -CAfile ca.crt -CRLfile ca.crl -crl_check www.crt");
    host.write("index", "");
    host.refuses("openssl ca -config ca.cnf -gencrl -crldays 91", "forbids this");
    host.run(
        "openssl ocsp -issuer ca.crt -cert www.crt -reqout question
        openssl ocsp -index index -CA ca.crt -rsigner ca.crt -rkey ca.ref -ndays 1 \
            -reqin question -respout answer
        openssl ocsp -reqin question -respin answer -CAfile ca.crt",
    );
}

/// A script that has Transit sign the file `$TBS`, with a `body` for `jq`.
fn transit(body: &str) -> String {
    format!(
        r#"jq -n --arg input "$(base64 -w0 $TBS)" '{body}' > request
        curl -sS --fail-with-body -H "X-Vault-Token: $QUORATE_HTTP_TOKEN" -d @request -o reply \
            "$QUORATE_HTTP/v1/transit/sign/$KEY" || {{ cat reply >&2; exit 1; }}
        jq -r '.data.signature | split(":")[2]' reply | base64 -d > signature"#
    )
}

#[test]
fn the_recipes_for_easy_rsa_and_tokens_keep_to_their_policies() {
    let programs = ["openssl", "make-cadir", "curl", "jq"];
    let Some(cluster) = isolated_cluster(&programs) else { return };
    assert_easy_rsa_keeps_to_it(&cluster);

    let [grant] = blocks(JWT_PAGE, "Restricting the issuer");
    cluster.run("quorate key create jwt --type p256");
    cluster.run(&grant.replace("add login", "add agent"));
    let host = cluster.with("QUORATE_HOME", "dev/agent");
    for issue in blocks::<2>(JWT_PAGE, "Issuing") {
        let token = host.run(issue);
        assert_eq!(token.split('.').map(str::len).next_back(), Some(86), "{token}");
    }
    let [issue, _] = blocks(JWT_PAGE, "Issuing");
    host.fails(&issue.replace(r#""api""#, r#""bank""#), "--audiences");
    host.fails(&issue.replace("600", "86400"), "--max-life");
}

fn assert_easy_rsa_keeps_to_it(cluster: &Cluster) {
    cluster.run(
        "quorate client join --home ca $(quorate client add ca $(quorate client init --home ca))",
    );
    let agent = cluster.spawn("quorate agent run --dir ca", "ca.log");
    eventually("the agent listens", || agent.log().contains("is listening on"));
    let host = cluster.with("QUORATE_HOME", "ca").with("OPENSSL_CONF", "");
    let host = host.with("EASYRSA_BATCH", "1").with("EASYRSA_ALGO", "ec");
    host.run("ln -s /usr/share/easy-rsa/* .; ./easyrsa init-pki; ./easyrsa build-ca nopass");

    let [import, set_up, issue] = blocks(CA_PAGE, "easy-rsa");
    cluster.run(import);
    host.run(&set_up.replace("key reference", "key reference --timeout 60s"));
    host.run(issue);
    host.refuses("./easyrsa --days=90 build-client-full admin nopass", NAMES);
    host.refuses("./easyrsa build-client-full client2 nopass", "--max-life");
    let verify = "openssl verify -CAfile pki/ca.crt -CRLfile pki/crl.pem -crl_check";
    host.run(&format!("{verify} pki/issued/client1.crt pki/issued/vpn.example.com.crt"));
    host.run("cp pki/issued/client1.crt .; ./easyrsa revoke client1; ./easyrsa --days=30 gen-crl");
    host.refuses(&format!("{verify} client1.crt"), "certificate revoked");
}
