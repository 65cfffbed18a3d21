//! What real nodes record, and what `audit verify` finds.

use quorate_testkit::program;
use quorate_wire::pb::use_request::Input;
use quorate_wire::pb::{Hash, RsaSign, UseRequest};
use serde_json::Value;

use crate::harness::{Cluster, Shell, eventually};
use crate::keys::raw::{Stream, signing};

const VERIFY: &str = "quorate audit verify --dir dev/node-1";

#[test]
fn the_logs_say_who_used_a_key_and_show_any_tampering() {
    let Some(mut cluster) = Cluster::with_www("") else { return };
    let web = cluster.enrol_signer("web");
    web.run("echo | quorate sign --key www > signature");
    cluster.run("quorate grant remove web sign --all-keys");
    web.fails("echo | quorate sign --key www", "no grant");
    let query = |flags: &str| rows(&cluster, &format!("--dir dev/node-* --each-node {flags}"));
    eventually("each node that took part has a line", || {
        let lines = query("--key www --caller web --since 1h");
        let count = |outcome| {
            lines.iter().filter(|it| it["operation"] == "sign" && it["outcome"] == outcome).count()
        };
        count("ok") >= 2 && count("denied") >= 2
    });
    assert!(query("--until 2020-01-01").is_empty());
    let says =
        |line: &Value| line["detail"].as_str().is_some_and(|it| it.contains("deal the key www"));
    assert_eq!(query("--key www").iter().filter(|line| says(line)).count(), 3);

    eventually("the whole log is witnessed", || {
        let sound = cluster.json(&format!("{VERIFY} --json"));
        sound["witnessed_through"] == sound["last"]
    });
    cluster.kill("node-1");
    cluster.run("cp -r dev/node-1/audit genuine");
    for (edit, words) in [
        ("2s/\"ok\"/\"no\"/", "was edited"),
        ("2d", "removed or reordered"),
        ("2{h;d};3G", "removed or reordered"),
        ("$d", "tail was cut off"),
    ] {
        cluster.run(&format!("sed -i '{edit}' dev/node-1/audit/*.jsonl"));
        cluster.fails(VERIFY, words);
        cluster.run("cp genuine/*.jsonl dev/node-1/audit");
    }
    cluster.run(VERIFY);

    // A thief on the node can have it sign a new log, which only the other nodes can expose.
    cluster.run("rm -r dev/node-1/audit");
    cluster.start_again("node-1");
    eventually("there is a new log", || {
        cluster.output(&format!("{VERIFY} --offline")).status.success()
    });
    cluster.fails(VERIFY, "signed for");
}

#[test]
fn the_nodes_show_an_admin_each_use_once() {
    let Some(cluster) = program("ssh-keygen").and_then(|_| Cluster::with_www("--nodes 4")) else {
        return;
    };
    let web = cluster.enrol_signer("web");
    cluster.run(
        "quorate key create fast --type p256; quorate key create wide --type p384
        quorate key create frost --type ed25519
        quorate key create general --type p256 --threshold 3
        quorate key create alone --type p256 --threshold 1
        quorate key create names --type p256 --use oprf",
    );
    let uses = |flags: &str| {
        let mut all = rows(&cluster, flags);
        all.retain(|row| row["event"] == "use");
        Vec::from_iter(all.iter().map(|row| row["nodes"].as_array().unwrap().len()))
    };
    let signers =
        [("www", 2), ("fast", 2), ("wide", 2), ("frost", 2), ("general", 3), ("alone", 1)];
    for (key, threshold) in signers {
        web.run(&format!(
            "for _ in 1 2; do echo same | quorate sign --key {key} > signature; done"
        ));
        let nodes = uses(&format!("--key {key}"));
        assert!(nodes.len() == 2 && nodes.iter().all(|it| *it >= threshold), "{key}: {nodes:?}");
    }
    cluster.run("echo | quorate oprf --key names");
    assert_eq!(uses("--key names").len(), 1);
    assert_eq!(uses("--caller web --dir dev/node-*").len(), 12);
    let made = cluster.run("quorate audit query --key www | grep 'deal the key www'");
    assert!(made.lines().count() == 1 && made.contains("node-1,node-2,node-3,node-4"), "{made}");

    // One salt for two digests, each at two nodes, is still two signatures.
    let mail = cluster.enrol_signer("mail");
    let request = UseRequest { audit_salt: vec![1; 16], ..signing(&cluster, "www") };
    for (node, byte) in [("node-1", 1), ("node-2", 1), ("node-3", 2), ("node-4", 2)] {
        let parts = RsaSign { hash: Hash::Sha256.into(), digest: vec![byte; 32], pss_salt: None };
        let request = UseRequest { input: Some(Input::RsaSign(parts)), ..request.clone() };
        Stream::open(&cluster, "mail", node).ask(&request);
    }
    assert_eq!(uses("--caller mail"), [2, 2]);

    let denied = "only an admin's home may read";
    mail.fails("quorate audit query", denied);
    cluster
        .run("ssh-keygen -q -t ed25519 -N '' -f bob; quorate admin add bob bob.pub --client mail");
    eventually("every node knows the home", || mail.output("quorate audit query").status.success());
    cluster.run("quorate client suspend mail");
    mail.fails("quorate audit query", denied);
    let reads = cluster.run("quorate audit query --caller mail");
    assert!(reads.contains("read  -  ok") && reads.contains("read  -  denied"), "{reads}");

    cluster.kill("node-4");
    cluster.fails("quorate audit query --caller web > partial", "the whole log of node-4");
    assert!(cluster.run("cat partial").contains("web  sign  www  ok"));
    assert_eq!(uses("--key general --nodes node-1,node-2,node-3").len(), 2);
    cluster.fails("quorate audit query --nodes node-9", "node-9");
}

fn rows(shell: &Shell, flags: &str) -> Vec<Value> {
    let lines = shell.run(&format!("quorate audit query --json {flags}"));
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
