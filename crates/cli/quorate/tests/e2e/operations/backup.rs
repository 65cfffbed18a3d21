//! Backups, and restoring from nothing else.

use prost::Message;
use quorate_protocol::Transcript;
use quorate_protocol::rsa::Hash;
use quorate_testkit::program;
use quorate_wire::pb;

use crate::epochs::raw::Caller;
use crate::harness::{Cluster, Nginx, Shell, eventually};
use crate::keys::raw::identity;

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/operations/samples/backup-v1");
/// As the release that made the sample printed it.
const SAMPLE_FINGERPRINT: &str = "998324034a2624df43d4415aa86c35590fc77c264f9cf3ae8114fbf77a1b6d8e";
pub(super) const RESTORE: &str =
    "quorate restore --in backup --identity ann --identity cy --expect $(cat fingerprint)";
const HEADER: &[u8] = b"quorate-backup 1\n";
const CURVE_KEYS: &str = "p256:sign ed25519:sign p256:derive x25519:derive gost256:derive \
    p256:oprf ristretto255:oprf p256:storage ristretto255:storage";
/// What the keys compute, which a restore must not change.
const RESULTS: &str = r#"
    for key in p256-sign ed25519-sign; do
        quorate key public $key --out public.pem
        quorate sign --key $key --in www.crt --out signature
        openssl pkeyutl -verify -pubin -inkey public.pem -rawin -in www.crt -sigfile signature
        cat public.pem
    done
    for type in p256 x25519 gost256; do
        quorate key public $type-derive --out peer.pem
        quorate derive --key $type-derive --peer peer.pem $([ $type != gost256 ] || echo --ukm 0102030405060708) | cksum
    done
    for type in p256 ristretto255; do
        echo input | quorate oprf --key $type-oprf | cksum
        for version in 1 2; do quorate decrypt --in $type.$version; done
    done
    quorate sign --key www --in www.crt | cksum
    quorate key certificates www"#;
/// The same for P-384 keys, of which the sample has none.
const P384_RESULTS: &str = "
    quorate key public p384-sign | tee public.pem
    quorate sign --key p384-sign --in www.crt --out signature
    openssl dgst -sha384 -verify public.pem -signature signature www.crt
    quorate derive --key p384-derive --peer public.pem | cksum";

impl Shell {
    /// Writes the files `backup` and `fingerprint`, and returns what the command said.
    pub(crate) fn back_up(&self) -> String {
        self.back_up_with("")
    }

    pub(crate) fn back_up_with(&self, flags: &str) -> String {
        self.run(&format!(
            "quorate backup {flags} --out backup 2> said || {{ cat said >&2; exit 1; }}
            sed -n 's/.*note down the fingerprint //p' said > fingerprint; cat said"
        ))
    }
}

/// The file for `backup`, with a checksum that is right.
pub(super) fn file_of(backup: &pb::Backup) -> Vec<u8> {
    let bytes = [HEADER, &backup.encode_to_vec()].concat();
    [&bytes[..], &Hash::Sha256.digest(&bytes)].concat()
}

pub(super) fn with_keyholders(flags: &str) -> Option<Cluster> {
    program("age-keygen")?;
    let cluster = Cluster::with_www(flags)?;
    cluster.fails("quorate backup --out backup", "names nobody");
    cluster.run(
        "for holder in ann bob cy; do age-keygen -o $holder; done
        quorate recovery set --threshold 2 $(cat ann bob cy | age-keygen -y)",
    );
    Some(cluster)
}

/// Adds a key of each type and use, and objects under two versions of each storage key.
fn fill(cluster: &Cluster) {
    cluster.run(&format!(
        "for key in {CURVE_KEYS}; do
            quorate key create ${{key%:*}}-${{key#*:}} --type ${{key%:*}} --use ${{key#*:}}
        done
        for type in p256 ristretto255; do
            echo older | quorate encrypt --key $type-storage > $type.1
            quorate key rotate $type-storage --token $type.token
            echo newer | quorate encrypt --key $type-storage > $type.2
        done
        quorate key attach www www.crt; quorate key reshare www --threshold 3; quorate key refresh www"
    ));
}

#[test]
fn a_destroyed_cluster_comes_back_with_every_type_of_key() {
    let Some(old) = program("nginx").and_then(|_| with_keyholders("")) else {
        return;
    };
    fill(&old);
    old.run("for use in sign derive; do quorate key create p384-$use --type p384 --use $use; done");
    old.enrol_signer("web");
    old.run("quorate key reference www --home web --out www.ref");
    let results = [RESULTS, P384_RESULTS].map(|script| old.run(script));
    old.back_up();
    let shell = Shell::clone(&old);
    drop(old);

    let report = shell.json("rm -r dev www.key bob; quorate backup check --in backup --json");
    assert_eq!(report["versions"].as_array().unwrap().len(), 14);
    let new = Cluster::start_in(&shell, "--nodes 4 --threshold 2");
    new.run(RESTORE);
    assert_eq!([RESULTS, P384_RESULTS].map(|script| new.run(script)), results);
    assert_eq!(new.show_key("www")["origin"], "restored");
    let thresholds = ["www", "p256-sign"].map(|key| new.show_key(key)["threshold"].clone());
    assert_eq!(thresholds, [3, 2]);
    let updated = "quorate update --token p256.token p256.1 > counts; quorate decrypt --in p256.1";
    assert_eq!(new.run(updated), "older");
    new.run("quorate key refresh www; quorate key rotate p256-storage --token third");
    new.await_health();

    // The web host keeps its identity, its grant, its reference file and its certificate.
    new.run("quorate client join --home web --switch $(quorate client add web $(quorate client init --home web))");
    let agent = new.spawn("quorate agent run --dir web", "agent.log");
    eventually("the agent listens", || agent.log().contains("is listening"));
    Nginx::start(&new, "www").fetch("").unwrap();
}

#[test]
fn a_bad_restore_changes_nothing_and_an_erased_key_returns_only_by_name() {
    let Some(cluster) = with_keyholders("") else { return };
    cluster.fails("quorate backup --home dev/agent --out backup", "no grant");
    cluster.kill("node-3");
    let mut cluster = cluster;
    let warning = cluster.back_up_with("--partial");
    assert!(warning.contains("no shares from node-3"), "{warning}");
    cluster.start_again("node-3");
    cluster.run("quorate key delete www --now --yes; cp dev/node-1/catalog before");

    let mut damaged = cluster.read("backup");
    *damaged.iter_mut().nth_back(100).unwrap() ^= 1;
    cluster.write("damaged", damaged);
    cluster.run("head -c 2000 backup > short; age-keygen -o stranger");
    let assert_refused = |flags: &str, words| {
        cluster.fails(&format!("quorate restore --key www {flags}"), words);
        cluster.fails(&format!("quorate backup check {flags}"), words);
    };
    for (flags, words) in [
        ("--in damaged --identity ann --identity bob", "damaged"),
        ("--in short --identity ann --identity bob", "damaged"),
        ("--in www.crt --identity ann --identity bob", "not a backup"),
        ("--in backup --identity ann --identity ann --identity stranger", "those of 1"),
        ("--in backup --identity ann --identity www.crt", "no age identity"),
    ] {
        assert_refused(&format!("{flags} --expect $(cat fingerprint)"), words);
    }
    let good = "--in backup --identity ann --identity bob";
    assert_refused(&format!("{good} --expect {SAMPLE_FINGERPRINT}"), "another fingerprint");
    assert_refused(&format!("{good} --expect $(head -c 8 fingerprint)"), "64 hexadecimal digits");
    cluster.refuses(&format!("quorate restore --key www {good}"), "--expect");
    let skipped = cluster.run(&format!("{RESTORE} 2>&1; cmp before dev/node-1/catalog"));
    assert!(skipped.contains("--key www brings it back"), "{skipped}");

    cluster.run(
        r"(echo 'From the safe:'; echo; cat cy) | tr A-Z a-z | sed 's/$/\r/' > typed; mv typed cy",
    );
    cluster.run(&format!("{RESTORE} --key www; quorate key refresh www"));
    cluster.assert_signs("www");
    cluster.back_up();
    cluster.await_health();
}

#[test]
fn the_shares_do_not_open_under_a_forged_catalog() {
    let Some(cluster) = with_keyholders("") else { return };
    let bytes = cluster.output("quorate backup").stdout;
    let mut backup = pb::Backup::decode(&bytes[HEADER.len()..bytes.len() - 32]).unwrap();

    // This forger has even the admin's and the nodes' keys, and no recipient's.
    cluster.enrol_signer("thief");
    let ledger = Caller::new(&cluster, "dev/admin").ledger;
    backup.catalog = ledger.changes().cloned().collect();
    for part in &mut backup.parts {
        let mut contents = pb::BackupContents::decode(&*part.contents).unwrap();
        let node = ledger.catalog().node_name(contents.node[..].try_into().unwrap());
        contents.head = ledger.catalog().head.to_vec();
        part.contents = contents.encode_to_vec();
        let statement = Transcript::new("quorate backup part v1").bytes(&part.contents).finish();
        part.signature = identity(&cluster, &format!("dev/{node}")).sign(&statement);
    }
    cluster.write("backup", file_of(&backup));
    cluster.write("fingerprint", ledger.catalog().head.to_string());
    cluster.run("quorate backup check --in backup");
    cluster.fails(RESTORE, "only 0 of the 2 good shares");
}

#[test]
fn the_first_format_restores() {
    let Some(_) = program("openssl") else { return };
    let cluster = Cluster::start("");
    cluster.write("fingerprint", SAMPLE_FINGERPRINT);
    cluster.run(&format!("cp '{SAMPLE}'/* .; {RESTORE}"));
    assert_eq!(cluster.run(RESULTS).as_bytes(), cluster.read("results"));
}

/// A released sample is never replaced: a new format gets a new one beside it.
#[test]
#[ignore = "rewrites the sample"]
fn write_the_sample() {
    let cluster = with_keyholders("").unwrap();
    fill(&cluster);
    cluster.write("results", cluster.run(RESULTS));
    cluster.run(&format!(
        "quorate backup --out backup; mkdir -p '{SAMPLE}'; cp backup ann cy results www.crt *.[12] '{SAMPLE}'"
    ));
}
