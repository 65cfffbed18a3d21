//! `quorate sign`, the library and the provider, for each shape of committee.

use quorate_client::{Client, Home, ecdsa_to_der};
use quorate_testkit::program;

use super::{P256, STOCK, cluster};
use crate::harness::Cluster;
use crate::keys::raw::RUNTIME;

/// As `assert_verifies`, with the hash that `quorate sign` takes for a P-384 key.
#[track_caller]
fn assert_verifies_with_sha384(cluster: &Cluster, name: &str) {
    cluster.run(&format!(
        "quorate sign --key {name} --in {name}.pub --out signature
        {STOCK} dgst -sha384 -verify {name}.pub -signature signature {name}.pub"
    ));
}

#[test]
fn p384_keys_sign_over_sha384_on_each_engine() {
    let Some(cluster) = cluster("--refresh 1h") else { return };
    cluster.create_signer("born", "--type p384");
    cluster.import_signer("whole", "EC -pkeyopt ec_paramgen_curve:P-384");
    for (change, engine) in [
        ("refresh", "fast"),
        ("reshare --threshold 2 --nodes node-1,node-3", "general"),
        ("reshare --threshold 1 --nodes node-2 --yes", "local"),
    ] {
        for key in ["born", "whole"] {
            cluster.run(&format!("quorate key {change} {key}"));
            assert_verifies_with_sha384(&cluster, key);
            assert_eq!(cluster.engine(key), engine);
        }
    }
    assert_eq!(cluster.show_key("born")["type"], "p384");
}

#[test]
fn generated_and_imported_keys_sign_across_refresh_and_resharing() {
    let Some(cluster) = cluster("--nodes 5 --threshold 2") else { return };
    cluster.create_signer("born", "--type p256 --nodes node-1,node-2,node-3");
    cluster.create_signer("edwards", "--type ed25519");
    cluster.import_signer("whole", P256);
    cluster.import_signer("seed", "ed25519");
    let keys = ["born", "edwards", "whole", "seed"];
    for change in [
        "refresh",
        "reshare --threshold 3 --nodes node-1,node-2,node-3,node-4,node-5",
        "reshare --threshold 1 --nodes node-2,node-5 --yes",
    ] {
        for key in keys {
            assert_eq!(cluster.assert_verifies(key), "");
            cluster.run(&format!("quorate key {change} {key}"));
        }
        if change == "refresh" {
            // Three of its five nodes are still a signer set.
            cluster.signal("node-4", rustix::process::Signal::STOP);
            (0..4).for_each(|_| assert_eq!(cluster.assert_verifies("whole"), ""));
            cluster.signal("node-4", rustix::process::Signal::CONT);
        }
    }
    keys.iter().for_each(|key| assert_eq!(cluster.assert_verifies(key), ""));
    assert_eq!(cluster.engine("born"), "local");
}

#[test]
fn two_of_two_and_three_of_three_sign_on_the_general_path() {
    let Some(cluster) = cluster("") else { return };
    cluster.create_signer("two", "--type p256 --threshold 2 --nodes node-1,node-2");
    cluster.create_signer("three", "--type p256 --threshold 3");
    assert!(
        cluster
            .run("quorate status")
            .contains("general (the fast engine needs 5 nodes, and the key has 3)")
    );
    cluster.assert_verifies("two");
    cluster.assert_verifies("three");
    assert_eq!(cluster.json("quorate key show three --json")["signing"]["general_ready"], true);

    cluster.kill("node-3");
    cluster.assert_verifies("two");
    cluster.fails("echo | quorate sign --key three", "of the 3 required nodes");
    assert_eq!(cluster.engine("three"), "none");
}

#[test]
fn the_general_path_signs_through_one_second_epochs() {
    let Some(_) = program("openssl") else { return };
    let cluster = Cluster::start("--nodes 2 --threshold 2 --refresh 1s");
    cluster.create_signer("www", "--type p256");
    cluster.assert_verifies("www");
    cluster.run("quorate key refresh www");
    cluster.assert_verifies("www");
}

#[test]
fn digests_of_every_length_are_signed_as_openssl_reads_them() {
    let Some(cluster) = cluster("") else { return };
    cluster.create_signer("www", "--type p256");
    cluster.create_signer("wide", "--type p384");
    cluster.create_signer("edwards", "--type ed25519");
    let _context = RUNTIME.enter();
    let client = Client::open(&Home::new(cluster.path("dev/admin"))).unwrap();
    let [www, wide, edwards] =
        ["www", "wide", "edwards"].map(|name| RUNTIME.block_on(client.key(name)).unwrap());
    for (key, len) in [(&www, 32), (&wide, 48)] {
        let name = key.name();
        for hash in ["sha1", "sha224", "sha256", "sha384", "sha512"] {
            cluster.run(&format!(
                "quorate sign --key {name} --hash {hash} --in www.pub --out signature
                {STOCK} dgst -{hash} -verify {name}.pub -signature signature www.pub"
            ));
        }
        for digest in [vec![1], vec![0; len], vec![0xff; len], vec![0xff; len + 1], vec![3; 64]] {
            let signature = RUNTIME.block_on(key.sign_ecdsa(&digest)).unwrap();
            cluster.write("signature", ecdsa_to_der(&signature));
            cluster.write("digest", digest);
            cluster.run(&format!(
                "{STOCK} pkeyutl -verify -pubin -inkey {name}.pub -in digest -sigfile signature"
            ));
        }
    }
    for error in [www.sign_ecdsa(&[]), edwards.sign_ecdsa(&[1; 32])]
        .map(|it| RUNTIME.block_on(it).unwrap_err())
    {
        assert!(
            ["the digest is empty", "a key of type ed25519 cannot sign that way"]
                .contains(&&*error.to_string())
        );
    }

    cluster.run(&format!(
        "head -c 16M /dev/zero > long; quorate sign --key edwards --in long --out signature
        {STOCK} pkeyutl -verify -pubin -inkey edwards.pub -rawin -in long -sigfile signature"
    ));
    cluster.fails("quorate sign --key edwards --in /dev/zero", "at most 16 MiB");
    cluster.fails("quorate sign --key edwards --hash sha256", "takes no --hash");
    cluster.fails("quorate sign --key www --padding pss", "takes no --padding");
    cluster.fails("quorate key create other --type ed25519 --use derive", "sign");
}

#[test]
fn openssh_key_files_are_imported() {
    let Some(cluster) = program("ssh-keygen").and_then(|_| cluster("")) else { return };
    for (kind, flags) in [("ed25519", "ed25519"), ("p256", "ecdsa"), ("p384", "ecdsa -b 384")] {
        let public = cluster.run(&format!(
            "ssh-keygen -q -t {flags} -N hunter2 -a 1 -C {kind} -f {kind}; echo hunter2 > password
            quorate key import {kind} {kind} --password-file password
            cat {kind}.pub; quorate key public {kind} --out {kind}.pub"
        ));
        assert_eq!(cluster.run(&format!("quorate key public {kind} --format ssh")), public);
    }
    cluster.assert_verifies("ed25519");
    cluster.assert_verifies("p256");
    assert_verifies_with_sha384(&cluster, "p384");
}

#[test]
fn a_split_key_makes_requests_and_is_a_certificate_authority() {
    let Some(cluster) = cluster("") else { return };
    for (ca, leaf) in [("p256", "ed25519"), ("ed25519", "p256")] {
        cluster.run(&format!(
            "quorate key create ca-{ca} --type {ca}; quorate key reference ca-{ca} --out ca.ref
            quorate key create {leaf} --type {leaf}; quorate key reference {leaf} --out leaf.ref
            openssl req -x509 -new -key ca.ref -subj /CN=ca -out ca.crt
            openssl req -new -key leaf.ref -subj /CN=leaf -out leaf.csr
            openssl x509 -req -in leaf.csr -CA ca.crt -CAkey ca.ref -out leaf.crt
            {STOCK} verify -check_ss_sig -CAfile ca.crt leaf.crt"
        ));
        let verdict = cluster.run(&format!("{STOCK} req -in leaf.csr -verify -noout 2>&1"));
        assert!(verdict.contains("verify OK"), "{verdict}");
    }
}
