//! The Tang door, with clevis and cryptsetup as its clients and `tangd` as the judge of its errors.

use quorate_wire::pb::use_request::Input;
use quorate_wire::pb::{Refusal, UseRequest};
use serde_json::{Value, json};

use super::*;
use crate::harness::eventually;
use crate::keys::raw::{Got, Stream, signing};
use crate::operations::monitoring::restart_agent_with_metrics;

const PAGE: &str = include_str!("../../../../../../docs/guide/tang.md");
const UNLOCK: &str = "clevis luks pass -d disk -s 1 | cryptsetup open --test-passphrase disk";

/// For this host and an image file, and with the passphrase that it would ask for.
fn recipe(heading: &str) -> String {
    let [commands] = blocks(PAGE, heading);
    let commands = commands.replace("tang.example.com", "127.0.0.1").replace("/dev/sdb", "disk");
    commands.replace("luks bind", "luks bind -k passphrase")
}

#[test]
fn a_disk_stays_bound_while_nodes_die_and_change_and_through_a_restore_and_a_rotation() {
    let programs = ["clevis", "clevis-luks-bind", "cryptsetup", "curl", "age-keygen"];
    let Some(mut cluster) = isolated_cluster(&programs) else { return };
    let [settings, commands] = blocks(PAGE, "Opening it");
    configure_agent(&mut cluster, settings);
    cluster.run("quorate grant remove agent unlock --all-keys");
    cluster.run(commands);
    cluster.run(
        "printf secret > passphrase; echo hello > message; truncate -s 20M disk
        cryptsetup luksFormat -q --type luks2 --pbkdf pbkdf2 --pbkdf-force-iterations 1000 \
            --luks2-keyslots-size 1M disk passphrase
        age-keygen -o holder; quorate recovery set --threshold 1 $(age-keygen -y holder)",
    );
    cluster.back_up();
    cluster.kill("node-3");
    cluster.run(&recipe("Binding a disk"));
    assert_eq!(cluster.run(&recipe("Pinning a thumbprint")), "hello");
    let pinned = format!(
        r#"clevis encrypt tang '{{"url": "http://127.0.0.1:7500/disks", "thp": "{}"}}' < message"#,
        cluster.run("quorate key public disks --format tang-thp")
    );
    let assert_bound = |shell: &Shell| {
        let both = format!("{UNLOCK}; {pinned} > again.jwe; clevis decrypt < again.jwe");
        assert_eq!(shell.run(&both), "hello");
    };

    cluster.start_again("node-3");
    cluster.run("quorate key refresh disks");
    for (old, new) in [("node-1", "node-4"), ("node-2", "node-5"), ("node-3", "node-6")] {
        let join = cluster.start_newcomer(new);
        cluster.run(&format!("quorate node replace {old} {join}"));
        // The agent hears of each node from one that it knows.
        cluster.run("curl -sSf http://127.0.0.1:7500/disks/adv");
        cluster.kill(old);
    }
    assert_eq!(cluster.show_key("disks")["nodes"], json!(["node-4", "node-5", "node-6"]));
    cluster.kill("node-5");
    assert_bound(&cluster);

    let host = Shell::clone(&cluster);
    drop(cluster);
    host.run("rm -r dev agent.*.log");
    let mut cluster = Cluster::start_in(&host, "");
    configure_agent(&mut cluster, settings);
    cluster.run("quorate restore --in backup --identity holder --expect $(cat fingerprint)");
    assert_bound(&cluster);

    cluster.fails("quorate key rotate disks --delay 1h", "advertised at once");
    cluster.fails("quorate key rotate disks --token token", "writes no token");
    let rotating = recipe("Rotating");
    let (rotate, rest) = rotating.split_once('\n').unwrap();
    cluster.run(rotate);
    cluster.refuses(&pinned, "Unable to fetch advertisement");
    let report = "clevis luks report -q -d disk -s 1";
    assert!(cluster.run(&format!("! {report}")).contains("probably rotated"));
    assert_eq!(cluster.run("clevis decrypt < message.jwe"), "hello");
    cluster.run(&format!("{} --yes; {report}", rest.trim()));

    let retire = "quorate key retire disks --version 1";
    cluster.refuses(&format!("{retire} --now"), "disks still bound to it unlock no more");
    cluster.run(&format!("{retire} --delay 0s --yes"));
    eventually("the door itself refuses that version", || {
        !cluster.output("clevis decrypt < message.jwe").status.success()
            && cluster.run("cat agent.*.log").contains("that version is retired, or")
    });
    cluster.fails("quorate key public disks --version 1 --format tang-adv", "retired");
    assert_eq!(cluster.run(&format!("{retire} --cancel; clevis decrypt < message.jwe")), "hello");
    cluster.run(&format!("{retire} --now --yes; {UNLOCK}"));
}

/// The status and the body.
fn call(shell: &Shell, flags: &str, path: &str) -> (u16, String) {
    let reply =
        shell.run(&format!(r#"curl -sS -w '%{{http_code}}' {flags} "$QUORATE_TANG/{path}""#));
    let (body, status) = reply.split_at(reply.len() - 3);
    (status.parse().unwrap(), body.into())
}

/// With a key `disks` that `tangd` has too, in the folder `db`, and its thumbprint.
fn cluster_beside_tangd() -> Option<(Cluster, String)> {
    ["curl", "jose", "jq", "/usr/libexec/tangd"].iter().try_for_each(|it| program(it).map(drop))?;
    let cluster = Cluster::start("");
    let thumbprint = cluster.run(
        r#"mkdir db; jose jwk gen -i '{"alg":"ES256"}' -o db/sign.jwk
        for file in db/key.jwk other.jwk; do jose jwk gen -i '{"alg":"ECMR","crv":"P-256"}' -o $file; done
        jq -j .d db/key.jwk | jose b64 dec -i- | od -An -v -tx1 | tr -d ' \n' > scalar
        quorate key import disks scalar --scalar p256 --use unlock
        jose jwk pub -i other.jwk -o point; jose jwk thp -a S256 -i db/key.jwk"#,
    );
    Some((cluster, thumbprint))
}

#[test]
fn answers_and_errors_are_tangds_and_each_use_is_logged() {
    let Some((cluster, thumbprint)) = cluster_beside_tangd() else { return };
    let point = cluster.json("cat point");
    let with = |name: &str, value: Value| {
        let mut changed = point.clone();
        changed[name] = value;
        changed.to_string()
    };
    let [recover, by_sha1, by_sha512] = ["S256", "S1", "S512"]
        .map(|hash| cluster.run(&format!("printf rec/; jose jwk thp -a {hash} -i db/key.jwk")));
    let foreign = cluster.run("printf rec/; jose jwk thp -a S256 -i point");
    let p521 = cluster.run(r#"jose jwk gen -i '{"alg":"ECMR"}' | jose jwk pub -i-"#);
    for (method, path, body, status) in [
        ("POST", &*recover, point.to_string(), 200),
        ("POST", &by_sha1, with("kid", json!("any")), 200),
        ("POST", &by_sha512, format!(" {point:#}\r\n"), 200),
        ("POST", &foreign, point.to_string(), 404),
        ("POST", &recover, with("y", point["x"].clone()), 400),
        ("POST", &recover, with("x", json!("AA")), 400),
        ("POST", &recover, with("x", json!("A".repeat(99))), 400),
        ("POST", &recover, with("kty", json!("oct")), 400),
        ("POST", &recover, with("alg", json!("ES256")), 400),
        ("POST", &recover, with("key_ops", json!(["sign"])), 403),
        ("POST", &recover, p521, 400),
        ("POST", &recover, "[".repeat(2000), 400),
        ("POST", "rec/", point.to_string(), 404),
        ("GET", &recover, String::new(), 405),
        ("POST", "adv", String::new(), 405),
        ("GET", &format!("adv/{thumbprint}"), String::new(), 404),
    ] {
        let head = format!("{method} /{path} HTTP/1.1\r\nContent-Length: {}\r\n\r\n", body.len());
        cluster.write("request", head + &body);
        cluster.write("body", &body);
        let theirs = cluster.run("/usr/libexec/tangd db < request || true");
        let ours =
            call(&cluster, &format!("-X {method} --data-binary @body"), &format!("disks/{path}"));
        assert_eq!([ours.0, theirs[9..12].parse().unwrap()], [status; 2], "{path} {body}");
        if status == 200 {
            let jwks = [&*ours.1, theirs.lines().last().unwrap()];
            let [ours, theirs] = jwks.map(|jwk| serde_json::from_str::<Value>(jwk).unwrap());
            assert_eq!(ours, theirs);
        }
    }
    cluster.write("body", " ".repeat(4097));
    for flags in ["-d @body", "-d @body -H Transfer-Encoding:chunked"] {
        assert_eq!(call(&cluster, flags, &format!("disks/{recover}")).0, 413);
    }
    let advertisement = cluster.run("quorate key public disks --format tang-adv");
    assert_eq!(call(&cluster, "", "disks//adv/"), (200, advertisement));

    let uses = "quorate audit query --key disks --caller agent | grep -c ' unlock ' || true";
    eventually("the nodes have logged each use", || cluster.run(uses) == "3");
    assert_eq!(cluster.run("grep -c '127.0.0.1 has unlocked with version 1' dev/agent/log"), "3");
}

#[test]
fn only_an_unlock_key_answers_and_only_to_whom_the_settings_allow() {
    let Some((cluster, thumbprint)) = cluster_beside_tangd() else { return };
    cluster.fails("quorate key create wide --type p384 --use unlock", "`sign` or `derive`");
    cluster.run(
        "for use in sign derive storage; do quorate key create $use --type p256 --use $use; done
        printf %064d 7 > other; quorate key import tls other --scalar p256",
    );
    cluster.fails("quorate key import twin scalar --scalar p256 --use derive", "same key as disks");
    cluster.fails("quorate key import twin other --scalar p256 --use unlock", "same key as tls");
    let statuses = |key: &str| {
        let own = cluster.output(&format!("quorate key public {key} --format jwk | jq -j .kid"));
        let own = String::from_utf8(own.stdout).ok().filter(|own| !own.is_empty());
        let recover = format!("{key}/rec/{}", own.unwrap_or(thumbprint.clone()));
        [call(&cluster, "", &format!("{key}/adv")).0, call(&cluster, "-d @point", &recover).0]
    };
    assert_eq!(
        ["disks", "sign", "derive", "absent"].map(statuses),
        [[200; 2], [404; 2], [404; 2], [404; 2]]
    );

    cluster.run(
        r#"quorate export --out file; printf '[[key]]\nname = "filed"\ntype = "p256"\nuse = "unlock"' >> file
        quorate apply --file file"#,
    );
    assert_eq!(statuses("filed"), [200; 2]);

    let point = hex::decode(cluster.run("quorate key public disks --format hex")).unwrap();
    let mut stream = Stream::open(&cluster, "dev/admin", "node-1");
    let mut ask = |key, input: fn(Vec<u8>) -> Input| {
        stream.ask(&UseRequest { input: Some(input(point.clone())), ..signing(&cluster, key) })
    };
    let wrong_use = [Got::Refused(Refusal::WrongUse); 3];
    assert_eq!(ask("disks", Input::Unlock), Got::Partial);
    assert_eq!(["sign", "derive", "storage"].map(|key| ask(key, Input::Unlock)), wrong_use);
    assert_eq!([Input::Derive, Input::Oprf, Input::Storage].map(|it| ask("disks", it)), wrong_use);
    assert_eq!(stream.ask(&signing(&cluster, "disks")), wrong_use[0]);

    let listen = cluster.run("echo ${QUORATE_TANG#http://}");
    let configure = |settings: &str| {
        cluster.write("dev/agent/client.toml", format!("[tang]\nlisten = '{listen}'\n{settings}"));
        cluster.reload("agent")
    };
    for (settings, expected) in [
        ("keys = ['other']", [404; 2]),
        ("keys = ['*']\nnetworks = []", [403; 2]),
        ("keys = ['*']\nnetworks = ['127.0.0.2', '192.0.2.0/24', '::/0']", [403; 2]),
        ("keys = ['*']\nrate = '1/day'", [200, 429]),
        ("keys = ['*']\nnetworks = ['2001:DB8::/32', ' 127.0.0.1/8']", [200; 2]),
    ] {
        assert!(configure(settings).ends_with("are reloaded"));
        assert_eq!(statuses("disks"), expected, "{settings}");
    }
    configure("keys = ['*']\nnetworks = ['127.0.0.0/8']\nrate = '1/day'");
    let from = |host| call(&cluster, &format!("--interface 127.0.0.{host}"), "disks/adv").0;
    assert_eq!([1, 1, 2].map(from), [200, 429, 200]);
    cluster.run("grep -q 'refused 127.0.0.1 /disks/adv: .* none of this' dev/agent/log");
    assert!(configure("keys = ['*']\nnetworks = ['10.0.0/8']").contains("such as 192.0.2.0/24"));
    configure("keys = ['*']");

    let (_agent, port) = restart_agent_with_metrics(&cluster);
    cluster.run("quorate grant remove agent unlock --all-keys");
    assert_eq!(statuses("disks"), [403; 2]);
    cluster.run("quorate grant add agent unlock --key disks");
    assert_eq!(statuses("disks"), [200; 2]);
    let metrics = cluster.run(&format!("curl -sS http://127.0.0.1:{port}/metrics"));
    assert!(metrics.contains(r#"_total{door="tang",outcome="error"} 2"#), "{metrics}");
    cluster.kill("node-1");
    cluster.kill("node-2");
    assert_eq!(call(&cluster, "", "disks/adv").0, 503);
}
