//! The manual's certificate authority, whose P-384 keys were never whole.

use quorate_testkit::program;

use super::{STOCK, cluster};
use crate::doors::blocks;
use crate::harness::Nginx;

const PAGE: &str = include_str!("../../../../../../docs/guide/openssl.md");

#[test]
fn a_p384_root_issues_a_chain_with_one_node_dead() {
    let Some(cluster) = program("nginx").and_then(|_| cluster("--refresh 1h")) else { return };
    let [create, config, issue] = blocks(PAGE, "A certificate authority");
    // The timeout is one that no loaded machine reaches.
    cluster.run(&create.replace("key reference", "key reference --timeout 60s"));
    cluster.write("ca.cnf", config);
    cluster.kill("node-2");
    cluster.run(issue);

    for name in ["root", "issuer", "www"] {
        assert_eq!(cluster.show_key(name)["was_whole"], false);
        assert_eq!(cluster.engine(name), "general");
        let text = cluster.run(&format!(
            "quorate key public {name} --out {name}.pub
            {STOCK} x509 -in {name}.crt -noout -pubkey | cmp - {name}.pub
            {STOCK} x509 -in {name}.crt -noout -text"
        ));
        assert!(text.contains("P-384") && text.contains("ecdsa-with-SHA384"), "{text}");
    }
    // Suite B's 192-bit level takes nothing but P-384 with SHA-384.
    let verify = format!("{STOCK} verify -x509_strict -check_ss_sig -suiteB_192 -CAfile root.crt");
    assert_eq!(cluster.run(&format!("{verify} -untrusted issuer.crt www.crt")), "www.crt: OK");
    cluster.refuses(&format!("{verify} www.crt"), "unable to get local issuer certificate");

    cluster.run("cat issuer.crt >> www.crt");
    let nginx = Nginx::start(&cluster, "www");
    for version in ["-tls1_2", "-tls1_3"] {
        nginx.fetch(&format!("{version} -CAfile root.crt")).unwrap();
    }
}
