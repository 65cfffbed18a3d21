//! The manual's certificate authority, whose P-384 keys were never whole.

use quorate_testkit::program;

use super::{STOCK, cluster};
use crate::doors::blocks;
use crate::harness::{Nginx, eventually};

const PAGE: &str = include_str!("../../../../../../docs/guide/ca.md");

#[test]
fn a_p384_root_issues_a_chain_with_one_node_dead() {
    let Some(cluster) = program("nginx").and_then(|_| cluster("--refresh 1h")) else { return };
    cluster.run(
        "quorate client join --home ca $(quorate client add ca $(quorate client init --home ca))
        quorate key create www --type p384; quorate key reference www --timeout 60s --out www.ref
        quorate key csr www --subject /CN=www.example.com --san www.example.com --out www.csr",
    );
    let agent = cluster.spawn("quorate agent run --dir ca", "ca.log");
    eventually("the agent listens", || agent.log().contains("is listening on"));
    let host = cluster.with("QUORATE_HOME", "ca");
    let [sign, close] = blocks(PAGE, "The root's hour");
    let [issue] = blocks(PAGE, "Issuing");

    cluster.run(blocks::<1>(PAGE, "The keys")[0]);
    cluster.write("ca.cnf", blocks::<1>(PAGE, "The configuration")[0]);
    // The timeout is one that no loaded machine reaches.
    host.run(&sign.replace("key reference", "key reference --timeout 60s"));
    assert_eq!(cluster.run(close).matches("ca  sign  root  ok").count(), 4);
    host.refuses("openssl ca -config ca.cnf -name root -gencrl", "grant");
    cluster.kill("node-2");
    host.run(issue);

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

    let nginx = Nginx::start(&cluster, "www");
    for version in ["-tls1_2", "-tls1_3"] {
        nginx.fetch(&format!("{version} -CAfile root.crt")).unwrap();
    }

    // A request gets neither a foreign name nor the right to issue.
    for name in ["DNS:example.org", "IP:::1", "DNS:other.example.com"] {
        cluster.run(&format!(
            "{STOCK} req -new -newkey ec -pkeyopt ec_paramgen_curve:P-384 -nodes -keyout other.key \
                -subj /CN=other.example.com -addext subjectAltName={name} \
                -addext basicConstraints=CA:TRUE -out other.csr"
        ));
        match name.ends_with(".com") {
            true => drop(host.run(&issue.replace("www", "other"))),
            false => host.refuses(&issue.replace("www", "other"), "--names"),
        }
    }
    assert!(cluster.run(&format!("{STOCK} x509 -in other.crt -text")).contains("CA:FALSE"));

    let check = format!(
        "cat root.crl issuer.crl > all.crl
        {STOCK} verify -CAfile root.crt -untrusted issuer.crt -CRLfile all.crl -crl_check_all www.crt"
    );
    let [revoke, respond] = blocks(PAGE, "Revoking");
    host.run(revoke.lines().last().unwrap());
    cluster.run(&check);
    host.run(revoke);
    cluster.refuses(&check, "certificate revoked");
    cluster.run(&format!("{STOCK} ocsp -issuer issuer.crt -cert www.crt -reqout request.der"));
    host.run(respond);
    let status = cluster.run(&format!(
        "{STOCK} ocsp -respin response.der -issuer issuer.crt -cert www.crt -no_nonce -CAfile root.crt"
    ));
    assert!(status.starts_with("www.crt: revoked"), "{status}");
}
