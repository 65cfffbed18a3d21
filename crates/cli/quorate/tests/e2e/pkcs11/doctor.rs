//! `quorate doctor`, with each link broken in turn.

use serde_json::Value;

use super::{SIGNERS, cluster_with, with_key};
use crate::harness::{Cluster, Shell};

/// As `name=state` for each link.
fn states(report: &Value) -> String {
    let links = report["links"].as_array().unwrap().iter();
    let states: Vec<_> = links.map(|link| format!("{}={}", link["name"], link["state"])).collect();
    states.join(" ").replace('"', "")
}

#[track_caller]
fn assert_blames(shell: &Shell, arguments: &str, link: &str) {
    shell.fails(
        &format!("quorate doctor --json {arguments} > report"),
        &format!("broken at the {link}:"),
    );
    let states = states(&shell.json("cat report"));
    assert!(states.ends_with(&format!("{link}=broken")) && states.matches("broken").count() == 1);
}

#[test]
fn it_names_the_first_broken_link() {
    let types = [&SIGNERS[..], &["x25519"]].concat();
    let Some(mut cluster) = cluster_with(&Shell::new(), &[], &types) else { return };
    cluster.run("quorate key reference rsa2048 --timeout 60s --out www.key");
    // A server's user has no identity.
    let server = with_key(&cluster, &types.join(",")).with("QUORATE_HOME", "absent");
    let check =
        |arguments: &str| states(&server.json(&format!("quorate doctor --json {arguments}")));
    let (shared, last) = ("agent=ok token=ok key=ok nodes", "latency=untried");
    assert_eq!(check("www.key"), format!("reference file=ok {shared}=ok provider=ok {last}"));
    cluster.run("quorate key reference p384 --timeout 60s --out p384.key");
    assert_eq!(check("p384.key"), check("www.key"));
    for name in SIGNERS {
        assert_eq!(check(&format!("--key {name}")), format!("PIN=ok {shared}=ok module=ok {last}"));
    }
    assert_eq!(check("--key x25519"), format!("PIN=ok {shared}=untried module=ok {last}"));

    assert_blames(&server, "rsa2048.pem", "reference file");
    assert_blames(&server, "absent.key", "reference file");
    assert_blames(&server, "--pin-file message", "PIN");
    assert_blames(&server, "--key absent", "key");
    assert_blames(&server, "--module message", "module");
    assert_blames(&server.with("OPENSSL_CONF", "/dev/null"), "www.key", "provider");

    cluster.run(
        "quorate token revoke $(quorate key reference rsa2048 --out old.key 2>&1 | grep -oE '[0-9a-f]{16}$')
        quorate key reference rsa2048 --timeout 1s --out hasty.key
        quorate token pin --key rsa2048 --timeout 1s > hasty.pin",
    );
    assert_blames(&server, "old.key", "token");
    cluster.kill("agent");
    assert_blames(&server, "hasty.key", "agent");
    assert_blames(&server, "--pin-file hasty.pin", "agent");
    cluster.start_again("agent");
    cluster.kill("node-1");
    cluster.kill("node-2");
    assert_blames(&server, "hasty.key", "nodes");
}

#[test]
fn it_names_a_revocation_whether_or_not_the_agent_knew_the_key() {
    let Some(mut cluster) = Cluster::with_www("") else { return };
    cluster.run("quorate doctor www.ref");
    cluster.kill("agent");
    cluster.run(
        "quorate key create later --type ed25519; quorate key reference later --out later.ref
        quorate client revoke agent",
    );
    cluster.start_again("agent");
    for arguments in ["www.ref", "later.ref", "--key www", "--key later"] {
        assert_blames(&cluster, arguments, "enrolment");
    }
    cluster.fails("quorate doctor later.ref", "it has been revoked");
}
