//! A split key gives the standard function's secret, whatever has happened to its shares.

use super::{
    GOST256, Kind, P256, P384, X25519, X25519_PKCS8, X25519_SPKI, whole_secret, write_hex,
};
use crate::harness::Cluster;
use crate::keys::long_timeout_reference;

#[test]
fn p256_equals_openssl_through_a_keys_life() {
    agrees_through_a_keys_life(P256);
}

#[test]
fn p384_equals_openssl_through_a_keys_life() {
    agrees_through_a_keys_life(P384);
}

#[test]
fn x25519_equals_openssl_through_a_keys_life() {
    agrees_through_a_keys_life(X25519);
}

#[test]
fn gost_equals_the_engine_through_a_keys_life() {
    agrees_through_a_keys_life(GOST256);
}

fn agrees_through_a_keys_life(kind: Kind) {
    let Some(mut cluster) = kind.cluster("") else { return };
    kind.import(&cluster, "dealt", "");
    kind.create(&cluster, "born", "");
    cluster.run("quorate key public dealt | cmp - dealt.pub");
    let after = |cluster: &Cluster, command: &str| {
        for name in ["dealt", "born"] {
            cluster.run(&command.replace("KEY", name));
            assert_eq!(kind.assert_agrees(cluster, name), "", "after `{command}`");
        }
    };

    after(&cluster, "true");
    after(&cluster, "quorate key refresh KEY");
    after(&cluster, "quorate key reshare KEY --threshold 3 --nodes node-1,node-2,node-3");
    after(&cluster, "quorate key refresh KEY");
    after(&cluster, "quorate key reshare KEY --threshold 1 --nodes node-3 --yes");
    after(&cluster, "quorate key reshare KEY --threshold 2 --nodes node-1,node-2,node-3");

    // node-2 loses its disk, and afterwards no answer can do without it.
    let address = cluster.address_of("node-2");
    cluster.kill("node-2");
    after(&cluster, "true");
    let join = cluster.run(&format!(
        "rm -r dev/node-2; quorate node init --dir dev/node-2 --name node-2 --advertise {address}"
    ));
    cluster.start_again("node-2");
    cluster.run(&format!("quorate node readmit node-2 {join}"));
    cluster.await_health();
    cluster.kill("node-1");
    after(&cluster, "true");
}

#[test]
fn a_key_born_with_every_node_needed_needs_every_node() {
    let Some(cluster) = X25519.cluster("") else { return };
    for kind in [P256, X25519] {
        kind.create(&cluster, kind.name, "--threshold 3");
        kind.assert_agrees(&cluster, kind.name);
    }
    cluster.kill("node-3");
    cluster.fails("quorate derive --key x25519 --peer peer.pub --out never", "node-3");
    assert!(!cluster.path("never").exists());
}

#[test]
fn x25519_gives_the_results_of_rfc_7748() {
    let Some(cluster) = X25519.cluster("") else { return };
    let nine = "0900000000000000000000000000000000000000000000000000000000000000";
    // Sections 5.2 and 6.1. The second vector of 5.2 is on the twist, and so is refused.
    let vectors = [
        [
            "a546e36bf0527c9d3b16154b82465edd62144c0ac1fc5a18506a2244ba449ac4",
            "e6db6867583030db3594c1a424b15f7c726624ec26b3353b10a903a6d0ab1c4c",
            "c3da55379de9c6908e94ea4df28d084f32eccf03491c71f754b4075577a28552",
        ],
        [nine, nine, "422c8e7a6227d7bca1350b3e2bb7279f7897b87bb6854b783c60e80311ae3079"],
        [
            "77076d0a7318a57d3c16c17251b26645df4c2f87ebc0992ab177fba51db92c2a",
            "de9edb7d7b7dc1b4d35b61c2ece435373f8343c85b78674dadfc7e146f882b4f",
            "4a5d9d5ba4ce2de1728e3bf480350f25e07e21c947d19e3376f09b3c1e161742",
        ],
    ];
    let derive = |name: &str, u: &str| {
        write_hex(&cluster, "peer.der", &[X25519_SPKI, u]);
        cluster.run(&format!("quorate derive --key {name} --peer peer.der --out split"));
        cluster.read("split")
    };
    for (number, [scalar, u, expected]) in vectors.into_iter().enumerate() {
        write_hex(&cluster, "key.der", &[X25519_PKCS8, scalar]);
        let name = format!("rfc-{number}");
        for change in [
            format!("import {name} key.der"),
            format!("refresh {name}"),
            format!("reshare {name} --threshold 2 --nodes node-1,node-3 --yes"),
        ] {
            cluster.run(&format!("quorate key {change}"));
            assert_eq!(hex::encode(derive(&name, u)), expected, "after `{change}`");
        }
    }

    // No key generator makes these: a set top bit, 9 plus the prime, and a point with torsion.
    let base = curve25519_dalek::constants::ED25519_BASEPOINT_POINT;
    let mixed = (base + curve25519_dalek::constants::EIGHT_TORSION[1]).to_montgomery();
    let odd = [
        format!("09{}80", "00".repeat(30)),
        format!("f6{}7f", "ff".repeat(30)),
        hex::encode(mixed.0),
    ];
    for u in odd {
        assert_eq!(derive("rfc-2", &u), whole_secret(&cluster, "key.der", "peer.der"), "{u}");
    }
}

#[test]
fn openssl_derives_with_a_reference_file() {
    let Some(cluster) = P256.cluster("") else { return };
    for kind in [P256, P384, X25519] {
        let name = kind.name;
        kind.create(&cluster, name, "");
        kind.make(&cluster, "peer");
        long_timeout_reference(&cluster, name);
        cluster.run(&format!(
            "openssl pkey -in {name}.ref -pubout | cmp - {name}.pub
            openssl pkeyutl -derive -inkey {name}.ref -peerkey peer.pub -out split"
        ));
        assert_eq!(
            cluster.read("split"),
            whole_secret(&cluster, "peer.key", &format!("{name}.pub"))
        );
    }
}

#[test]
fn a_ristretto255_key_is_born_split_and_keeps_its_public_key() {
    let cluster = Cluster::start("--refresh 1h");
    cluster.run("quorate key create tags --type ristretto255");
    let public = cluster.run("quorate key public tags --format hex");
    let point = curve25519_dalek::ristretto::CompressedRistretto::from_slice(
        &hex::decode(&public).unwrap(),
    );
    assert!(point.unwrap().decompress().is_some());
    let born = cluster.show_key("tags");
    assert!(born["type"] == "ristretto255" && born["use"] == "oprf", "{born}");

    cluster.run("quorate key refresh tags");
    assert!(cluster.show_key("tags")["epoch"].as_u64() > born["epoch"].as_u64());
    cluster.run(
        "quorate key reshare tags --threshold 2 --nodes node-2,node-3; quorate key refresh tags",
    );
    cluster.await_health();
    assert_eq!(cluster.show_key("tags")["nodes"], serde_json::json!(["node-2", "node-3"]));
    assert_eq!(cluster.run("quorate key public tags --format hex"), public);
}

#[test]
fn key_show_says_whether_a_key_was_ever_whole() {
    let Some(cluster) = X25519.cluster("") else { return };
    X25519.create(&cluster, "born", "");
    X25519.import(&cluster, "dealt", "");
    for (name, was_whole, words) in
        [("born", false, "never been whole"), ("dealt", true, "was whole")]
    {
        assert_eq!(cluster.show_key(name)["was_whole"], was_whole);
        assert!(cluster.run(&format!("quorate key show {name}")).contains(words));
    }
}
