//! Certificates, grants and tokens that end, and renewing a certificate with no admin.

use std::time::Duration;

use quorate_client::Home;
use quorate_testkit::program;
use quorate_wire::dial::Dialer;
use quorate_wire::{Identity, pb};
use serde_json::json;
use tonic::Code;

use super::monitoring::{get, restart_agent_with_metrics};
use crate::harness::{Cluster, Shell, eventually, free_port, manual};
use crate::keys::raw::RUNTIME;

const MANUAL: &str = include_str!("../../../../../../docs/guide/keys.md");

/// `authority NAME [ISSUER]`, and `issue FILE ISSUER DAYS [HOST]` for the key `www`.
const CA: &str = r#"
    authority() {
        openssl req -x509 -newkey ec -pkeyopt group:P-256 -nodes -config /dev/null -days 3650 -subj /CN=${1%.*} \
            -addext basicConstraints=critical,CA:TRUE -keyout $1.key -out $1.crt ${2:+-CA $2.crt -CAkey $2.key}
    }
    issue() {
        echo "subjectAltName = DNS:${4:-www.example}, IP:192.0.2.1" > names
        openssl x509 -new -subj /CN=www.example -force_pubkey www.pem -extfile names \
            -CA $2.crt -CAkey $2.key -days $3 | cat - $2.crt > $1
    }
"#;

fn alarms(shell: &Shell) -> Vec<String> {
    let status = shell.json("quorate status --json");
    let all = status["alarms"].as_array().unwrap().iter();
    let lines = all.map(|it| format!("{}: {}", it["kind"], it["message"]).replace('"', ""));
    lines.filter(|line| line.contains("-expir")).collect()
}

/// Offers a node a chain that the command would not send.
fn offer(shell: &Shell, home: &str, node: &str, file: &str) -> Result<(), Code> {
    let home = Home::new(shell.path(home));
    let ledger = quorate_catalog::LedgerFile::read_cache(&home.dir().join("catalog")).unwrap();
    let (node, key) =
        (ledger.catalog().node_named(node).unwrap(), ledger.catalog().key_named("www").unwrap());
    let renewal = pb::Renewal {
        certificates: quorate_keyfile::read_certificates(&shell.read(file)).unwrap(),
        key: key.id.to_vec(),
        attached_in: key.attached_in.to_vec(),
        version: 1,
        ..Default::default()
    };
    let identity = Identity::load(&home.dir().join("identity.pem")).unwrap();
    let call = async {
        Dialer::new(&identity, &node.address, node.identity).renewals().await?.renew(renewal).await
    };
    RUNTIME.block_on(call).map(drop).map_err(|status| status.code())
}

#[test]
fn a_hook_renews_a_certificate_and_nothing_ends_unseen() {
    let Some(_) = program("openssl").and(program("curl")).and(program("pkcs11-tool")) else {
        return;
    };
    let (mut cluster, node) = (Cluster::start(""), free_port());
    let [set_up, renew] = manual::blocks(MANUAL, "Renewing with no admin")[..] else { panic!() };
    let hook = cluster.with("QUORATE_HOME", cluster.path("hook"));
    cluster.run(&format!(
        "{CA}quorate key create www --type p256; quorate key public www --out www.pem
        for home in hook idle; do
            quorate client join --home $home $(quorate client add $home $(quorate client init --home $home))
        done
        authority root; authority intermediate root; authority next root; authority intermediate.fake
        issue www.crt intermediate 1; issue fullchain.pem next 90
        issue forged.pem intermediate.fake 900; issue renamed.pem next 900 bank.example
        {set_up}"
    ));
    let shown = cluster.json("quorate key show www --json")["certificate"].clone();
    assert_eq!(
        (&shown["names"], &shown["renewed"]),
        (&json!(["www.example", "192.0.2.1"]), &json!(false))
    );
    let end = r#"date +%s -d "$(openssl x509 -in www.crt -noout -enddate | cut -d= -f2)""#;
    assert_eq!(shown["not_after"], cluster.json(end));
    let end = quorate_catalog::timestamp(shown["not_after"].as_u64().unwrap());
    assert!(cluster.run("quorate key show www").contains(&format!("expires         {end}")));
    assert_eq!(
        alarms(&cluster),
        [format!("certificate-expiring: the certificate of www expires at {end}")]
    );

    cluster.run("quorate key certificates www > attached.pem");

    // The command refuses these, and so does a node. One node's word puts nothing in force.
    cluster.fails("quorate --home idle key renew www fullchain.pem", "renew");
    hook.fails("quorate key renew www forged.pem", "does not lead to an issuer");
    hook.fails("quorate key renew www renamed.pem", "other names");
    hook.fails("quorate key renew www root.crt", "none of these certificates is for the key");
    hook.fails("echo | quorate sign --key www", "sign");
    assert_eq!(offer(&cluster, "idle", "node-1", "fullchain.pem"), Err(Code::PermissionDenied));
    for file in ["forged.pem", "renamed.pem", "root.crt"] {
        assert_eq!(offer(&cluster, "hook", "node-1", file), Err(Code::InvalidArgument));
    }
    assert_eq!(offer(&cluster, "hook", "node-1", "fullchain.pem"), Ok(()));
    assert_eq!(alarms(&cluster).len(), 1);

    let sequence = || hook.json("quorate status --json")["catalog_sequence"].clone();
    let (before, renew) = (sequence(), format!("{} 2>&1", renew.trim()));
    cluster.kill("node-3");
    assert!(hook.run(&renew).contains("renewed the") && hook.run(&renew).contains("unchanged"));
    hook.fails("quorate key renew www www.crt", "older");
    assert_eq!((sequence(), alarms(&cluster)), (before, vec![]));
    cluster.run(
        "cat fullchain.pem root.crt > expected; quorate key certificates www | cmp - expected
        openssl x509 -in fullchain.pem -outform DER -out leaf.der
        pkcs11-tool --module $QUORATE_PKCS11_MODULE -l --pin env:QUORATE_PKCS11_PIN -r -y cert -a www | cmp - leaf.der",
    );

    // One copy is enough for the node that was down, and for a client that has yet to hear.
    cluster.kill("node-1");
    cluster.run(&format!("echo \"metrics = '127.0.0.1:{node}'\" >> dev/node-3/node.toml"));
    cluster.start_again("node-3");
    let await_metric =
        |port, line: &str| eventually(line, || get(&hook, port, "metrics").contains(line));
    await_metric(node, r#"quorate_node_expiries{kind="certificate-expiring"} 0"#);
    cluster.run("quorate --home idle key certificates www | cmp - expected");
    cluster.start_again("node-1");

    // An admin's chain ends the renewal, even the one that was attached before.
    cluster.run(
        "quorate key attach www attached.pem
        quorate key certificates www | cmp - attached.pem",
    );
    cluster.run(&format!(
        "{CA}issue over.pem next -1; quorate key attach www over.pem
        quorate key certificates www | cmp - over.pem
        quorate grant add idle sign,renew --key www --expires 6d; quorate grant add idle sign --pattern 'w*' --expires 8d
        quorate grant add hook refresh --all-keys --expires 3s"
    ));
    await_metric(node, r#"quorate_node_expiries{kind="grant-expired"} 1"#);
    await_metric(node, r#"quorate_node_first_expiry_timestamp_seconds{of="certificate"}"#);
    let raised = alarms(&cluster);
    let raised = Vec::from_iter(raised.iter().filter_map(|line| Some(line.split_once(" at ")?.0)));
    let expected = [
        "certificate-expired: the certificate of www expired",
        "grant-expired: the grant of hook to refresh with all keys expired",
        "grant-expiring: the grant of idle to sign,renew with www expires",
    ];
    assert_eq!(raised, expected);

    let (_agent, agent) = restart_agent_with_metrics(&cluster);
    await_metric(agent, r#"quorate_cluster_alarms{kind="certificate-expired"} 1"#);
    let call = |token: &str| {
        cluster.run(&format!("curl -sH 'X-Vault-Token: {token}' $QUORATE_HTTP/v1/transit/keys/www"))
    };
    let [lasting, brief] = ["1d", "2s"]
        .map(|life| cluster.run(&format!("quorate token create --key www --expires {life}")));
    std::thread::sleep(Duration::from_secs(2));
    assert!(
        call(&lasting).contains("latest_version") && call(&brief).contains("the token has expired")
    );
    await_metric(agent, "quorate_agent_tokens_expiring 0");
    cluster.run("sed -i 's/^unix_time = .*/unix_time = 0/' dev/agent/tokens/*");
    await_metric(agent, "quorate_agent_tokens_expiring 1");
    cluster.refuses("quorate token create --key www --expires 2020-01-01", "in the past");

    // An unfit chain counts against the grant's rate.
    cluster.run("quorate grant add hook renew --key www --rate 1/h");
    eventually("the rate is used up", || {
        offer(&cluster, "hook", "node-2", "forged.pem") == Err(Code::ResourceExhausted)
    });
}
