//! Objects that are encrypted under the OPRF of their names.

use std::io::{Cursor, Write, read_to_string};

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::hkdf::{self, HKDF_SHA256};
use quorate_client::{Client, Home};
use quorate_envelope::{Recipient, Salt};
use quorate_protocol::curve::{Curve, CurveKeys};
use quorate_testkit::program;
use quorate_wire::pb::use_request::Input;
use voprf::OprfServer;

use super::attributes::{assert_same, plant};
use super::*;
use crate::keys::raw::RUNTIME;
use crate::keys::relay::{Conduct, Relay};

const VECTORS: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../../docs/design/vectors/object-vectors-3.json");
const MOVED: &str = "it has been moved or renamed, or the context is wrong";

/// Two nightly runs to `store` with the new key `names`, after which it must hold the tree `plain`.
pub(super) fn survives_nightly_runs(shell: &Shell, key_type: &str, store: &str) {
    plant(shell);
    shell.run(&format!("quorate key create names --type {key_type} --use oprf"));
    let night = |flags: &str| {
        let command = format!("quorate encrypt {flags} --in plain --out {store} --changed --json");
        let report = shell.json(&command);
        ["written", "unchanged"].map(|count| report[count].as_u64().unwrap())
    };
    // Whatever would not open as asked is written again, and leaves no wrap behind.
    for flags in
        ["--key names --context old", "--key data --context srv", "--key names --context srv"]
    {
        assert_eq!(night(flags), [12, 0], "{flags}");
    }
    shell.run("echo new > plain/hollow/new; chmod 700 plain/tool");
    assert_eq!(
        ["srv/", "srv"].map(|it| night(&format!("--key names --context {it}"))),
        [[2, 11], [0, 13]]
    );

    let report = shell.json(&format!("quorate inspect {store} --json"));
    let need = serde_json::json!(["names", true, 13, "held"]);
    let needs = report["needs"].as_array().unwrap().iter();
    let summary = |it: &Value| {
        Value::from_iter(["key", "by_name", "objects", "state"].map(|field| it[field].clone()))
    };
    assert_eq!(Vec::from_iter(needs.map(summary)), [need]);

    shell.run("quorate key rotate data --token token");
    shell.fails(&format!("quorate update --token token {store}"), "encrypted under their names");
    comes_back(shell, store);
    let part = format!(
        "quorate decrypt --context srv/private --in {store}/private --out part; cat part/key
        quorate decrypt --context srv/long --in {store}/long --offset 2999990 | wc -c"
    );
    assert_eq!(shell.run(&part), "secret\n10");
}

#[track_caller]
fn comes_back(shell: &Shell, store: &str) {
    shell.run(&format!("rm -rf back; quorate decrypt --context srv --in {store} --out back"));
    assert_same(shell, "back");
}

#[test]
fn a_tree_comes_back_after_a_refresh_a_resharing_and_a_restore() {
    let Some(_) = program("age-keygen") else { return };
    let cluster = cluster_with_key("--nodes 4", "p256");
    survives_nightly_runs(&cluster, "p256", "store");
    for change in ["refresh names", "reshare names --threshold 3 --nodes node-2,node-3,node-4"] {
        cluster.run(&format!("quorate key {change}"));
        comes_back(&cluster, "store");
    }

    // Nothing that succeeds unconfirmed takes the key away for good.
    cluster.run("age-keygen -o holder; quorate recovery set --threshold 1 $(age-keygen -y holder)");
    cluster.back_up();
    for flags in ["", "--token other"] {
        cluster.fails(
            &format!("quorate key rotate names {flags}"),
            "only signing, storage and unlock keys",
        );
    }
    cluster.fails("quorate key retire names --version 1 --now --yes", "latest");
    cluster.run("quorate key delete names --delay 0s --yes");
    assert_eq!(cluster.json("quorate inspect store --json")["needs"][0]["state"], "deleted");
    cluster.fails("quorate decrypt --context srv --in store --out none", "could not be decrypted");
    cluster.fails(
        "quorate encrypt --key names --context srv --changed --in plain --out store",
        "deleted",
    );
    for erasure in ["purge", "delete names --now"] {
        cluster.refuses(&format!("quorate key {erasure}"), "--yes");
    }
    cluster.run("quorate key undelete names");
    comes_back(&cluster, "store");

    let shell = Shell::clone(&cluster);
    drop(cluster);
    shell.run("rm -r dev");
    let cluster = Cluster::start_in(&shell, "");
    cluster.run("quorate restore --in backup --expect $(cat fingerprint) --identity holder");
    comes_back(&cluster, "store");

    // A new key of the old name opens nothing, so no object under the old one passes for current.
    cluster.run(
        "quorate key delete names --now --yes; quorate key create names --type p256 --use oprf",
    );
    cluster.fails("quorate decrypt --context srv/tool --in store/tool", "does not hold");
    cluster.run("quorate encrypt --key names --context srv --changed --in plain --out store");
    comes_back(&cluster, "store");
}

#[test]
fn an_object_opens_only_under_its_name_and_only_a_grant_can_write_one() {
    let cluster = cluster_with_key("", "p256");
    let public = Curve::P256.public_key_for(&vec![7; 32].into()).unwrap();
    cluster.write("scalar", "07".repeat(32));
    cluster.run(
        "quorate key import names scalar --scalar p256 --use oprf
        mkdir -p plain/in; for name in a b in/c; do echo $name > plain/$name; done
        quorate encrypt --key names --in plain --out store
        for copy in one two; do echo text | quorate encrypt --key names --context x > $copy; done",
    );
    assert_ne!(cluster.read("one"), cluster.read("two"));
    assert_eq!(cluster.run("cat two | quorate decrypt --context x"), "text");
    cluster.fails("quorate decrypt --in one --context y", MOVED);
    for command in ["decrypt --in one", "encrypt --key names --in scalar"] {
        cluster.fails(&format!("quorate {command} --out none"), "needs a name, and none was given");
    }
    cluster
        .fails("quorate encrypt --key names --context x --detach --out none", "no wrap to detach");

    cluster
        .fails("quorate encrypt --key names --context a --in plain/a --out store", "is a folder");

    cluster.fails("mv store/in/c store/d; quorate decrypt --in store --out back", MOVED);
    assert_eq!(
        cluster.run("test ! -e none; ls back; quorate decrypt --in store/d --context in/c"),
        "a\nb\nin\nin/c"
    );
    cluster.run("mv store/d store/in/c; cp store/a store/b");
    let nightly =
        "quorate encrypt --key names --bind-names --changed --json --in plain --out store";
    assert_eq!(cluster.json(nightly)["written"], 1);

    // A store may mix the two kinds, but a recipient file is then enough to replace an object.
    cluster.run(
        "echo forged | quorate encrypt --recipient data.1 --out store/a; quorate key rotate data --token token",
    );
    assert_eq!(
        cluster.run("quorate update --token token store"),
        "1 updated, 2 encrypted under their names"
    );
    let said = cluster.run("quorate decrypt --in store --out back 2>&1; cmp back/b plain/b");
    assert!(said.contains("among its named objects are wrapped ones"), "{said}");
    cluster.fails("quorate decrypt --key names --in store --out only", "another key than names");
    assert_eq!(cluster.run("ls only"), "b\nin");

    // Anyone can make a wrap for the OPRF's public key.
    let salt = Salt::from_bytes(&cluster.read("one")).unwrap();
    let (key, version) = (salt.version().key_id(), salt.version().id());
    let forger = Recipient::new(("names", key), (1, version), public).unwrap();
    let mut forged = forger.encrypt(Vec::new(), b"x").unwrap();
    forged.write_all(b"forged").unwrap();
    cluster.write("forged", forged.finish().unwrap());
    cluster.fails("quorate decrypt --key names --context x --in forged", "is for oprf, and cannot");

    cluster.run(
        "quorate key create other --type p256 --use oprf
        echo forged | quorate encrypt --key other --context x > other
        echo forged | quorate encrypt --recipient data.1 --context x > wrapped",
    );
    RUNTIME.block_on(async {
        let client = Client::open(&Home::new(cluster.path("dev/admin"))).unwrap();
        let key = client.key("names").await.unwrap();
        let open = async |file| key.decrypt_named(Cursor::new(cluster.read(file)), b"x").await;
        assert_eq!(read_to_string(open("one").await.unwrap()).unwrap(), "text\n");
        for file in ["other", "wrapped"] {
            let refusal = open(file).await.err().unwrap().to_string();
            assert!(refusal.contains("another key than names"), "{refusal}");
        }
    });

    cluster.run("quorate grant remove agent oprf --all-keys");
    for command in ["encrypt --key names --in scalar --out two", "decrypt --in one"] {
        let agent = cluster.with("QUORATE_HOME", "dev/agent");
        agent.fails(&format!("quorate {command} --context x"), "no grant to evaluate an OPRF");
    }
}

#[test]
fn a_tree_takes_one_request_for_each_batch_and_a_lie_writes_nothing() {
    let mut cluster = Cluster::start("");
    plant_tree(&cluster, 1100);
    cluster.run("quorate key create names --type ristretto255 --use oprf");
    let relay = Relay::before(&mut cluster, "node-2");
    cluster.kill("node-3");
    for command in ["encrypt --key names --in plain --out store", "decrypt --in store --out back"] {
        cluster.run(&format!("quorate {command}"));
        let points = relay.take_traffic().requests.into_iter().map(|request| match request.input {
            Some(Input::Oprf(points)) => points.len() / 32,
            other => panic!("{other:?}"),
        });
        // Each request ends with its check point.
        let (mut points, files, folders) = (Vec::from_iter(points), 1103, 4);
        points.sort_unstable();
        // A request is repeated if it meets a refresh.
        points.dedup();
        assert_eq!(points, [files + folders - 1024 + 1, 1024 + 1]);
    }
    cluster.run("diff -r plain back; cp store/long before");

    relay.behave(Conduct::Alters(liars::lie));
    for command in ["encrypt --key names --in plain/empty --out store/long", "decrypt --in before"]
    {
        cluster.fails(&format!("quorate {command} --context long"), "do not combine to a correct");
    }
    cluster.run("cmp before store/long");
}

#[test]
fn a_tree_waits_for_its_grants_rate() {
    let cluster = cluster_with_key("", "p256");
    // So many folders make two batches, of which the first uses up the rate on both nodes.
    cluster.run(
        "mkdir plain; (cd plain; mkdir $(seq 260); echo last > file)
        quorate key create names --type p256 --use oprf
        quorate grant remove agent oprf,storage --all-keys
        quorate grant add agent oprf,storage --all-keys --rate 120/s",
    );
    cluster.kill("node-3");
    cluster.with("QUORATE_HOME", "dev/agent").run(
        "quorate encrypt --key names --in plain --out named
        quorate encrypt --key data --in plain --out wrapped
        quorate decrypt --in wrapped --out back; diff -r plain back",
    );
    assert_eq!(cluster.json("quorate inspect named --json")["needs"][0]["folders"], 261);
}

/// A reader that is written from the specification alone, on the `voprf` crate.
#[test]
fn the_vectors_follow_the_specification() {
    for vector in serde_json::from_slice::<[Value; 2]>(&std::fs::read(VECTORS).unwrap()).unwrap() {
        let text = |name: &str| vector[name].as_str().unwrap();
        let bytes = |name: &str| hex::decode(text(name)).unwrap();
        let (object, name) = (bytes("object"), digest(&SHA256, text("name").as_bytes()));
        let end = |at: usize| {
            at + 20 + usize::from(u16::from_be_bytes([object[at + 10], object[at + 11]]))
        };
        let (body_at, chunk_at) = (end(0), end(end(0)));
        assert_eq!(object[..10], *b"QUORATE\0\x03\x05");
        let (version, rest) = object[12..body_at - 8].split_at(body_at - 20 - 64);
        let ((salt, commitment), key) = (rest.split_at(32), &version[..version.len() - 20]);

        let input = [b"quorate named object v1", salt, name.as_ref()].concat();
        let private = bytes("private_key");
        let output = match text("group") {
            "p256" => OprfServer::<p256::NistP256>::new_with_key(&private)
                .unwrap()
                .evaluate(&input)
                .unwrap()
                .to_vec(),
            _ => OprfServer::<voprf::Ristretto255>::new_with_key(&private)
                .unwrap()
                .evaluate(&input)
                .unwrap()
                .to_vec(),
        };
        assert_eq!([&input, &output], [&bytes("input"), &bytes("output")]);

        let root = hkdf::Salt::new(HKDF_SHA256, b"quorate object v1").extract(&output);
        let expand = |info: [&[u8]; 2]| {
            let mut bytes = [0; 32];
            root.expand(&info, HKDF_SHA256).unwrap().fill(&mut bytes).unwrap();
            bytes
        };
        assert_eq!(expand([b"commitment", key]), commitment);
        let label = if object[body_at + 8] == 2 { "chunks v2" } else { "chunks" };
        let cipher = UnboundKey::new(&AES_256_GCM, &expand([label.as_bytes(), name.as_ref()]));
        let last = Nonce::assume_unique_for_key(std::array::from_fn(|at| u8::from(at == 11)));
        let (cipher, mut chunk) =
            (LessSafeKey::new(cipher.unwrap()), object[chunk_at + 4..].to_vec());
        assert_eq!(
            cipher.open_in_place(last, Aad::empty(), &mut chunk).unwrap(),
            text("plaintext").as_bytes()
        );
    }
}
