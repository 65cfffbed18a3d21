//! The OPRF, encrypted objects, rotation and the HTTP door.

mod attributes;
mod bucket;
mod door;
mod files;
mod liars;
mod named;
mod oprf;
mod outputs;
mod rotation;
mod sequences;
mod trees;
mod unseen;
mod versions;
mod web;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::harness::{Cluster, Shell};

const TYPES: [&str; 2] = ["p256", "ristretto255"];

/// A cluster with the storage key `data`, and its recipient in `data.1`.
fn cluster_with_key(flags: &str, key_type: &str) -> Cluster {
    with_key(Cluster::start(flags), key_type)
}

fn with_key(cluster: Cluster, key_type: &str) -> Cluster {
    cluster.run(&format!(
        "quorate key create data --type {key_type} --use storage
        quorate key recipient data --out data.1"
    ));
    cluster
}

/// Makes the folder `plain`, with `count` small files and a few awkward ones.
fn plant_tree(shell: &Shell, count: usize) {
    shell.run(
        "mkdir -p plain/many 'plain/a b/ü %20+'
        : > plain/empty
        echo odd > 'plain/a b/ü %20+/x.qwrap'
        head -c 200000 /dev/urandom > plain/long",
    );
    (0..count).for_each(|at| shell.write(&format!("plain/many/{at}"), at.to_string()));
}

/// How many objects at `place` need each version, oldest first.
fn census(shell: &Shell, place: &str) -> Vec<(u64, u64)> {
    let report = shell.json(&format!("quorate inspect {place} --json"));
    let pair =
        |need: &Value| (need["version"].as_u64().unwrap(), need["objects"].as_u64().unwrap());
    report["needs"].as_array().unwrap().iter().map(pair).collect()
}

/// Starts `command`, and kills it with -9 once `is_time`.
fn kill_midway(shell: &Shell, command: &str, mut is_time: impl FnMut() -> bool) {
    let mut daemon = shell.spawn(command, "killed.log");
    while daemon.child.try_wait().unwrap().is_none() {
        if is_time() {
            kill_process(Pid::from_child(&daemon.child), Signal::KILL).unwrap();
            daemon.child.wait().unwrap();
        }
    }
}

/// Two rotations, a kill during an update, a late writer and a retirement, with the objects at
/// `store`. `has_begun` tells that an update has changed something there.
fn survives_two_rotations(shell: &Shell, store: &str, count: u64, has_begun: impl FnMut() -> bool) {
    assert_eq!(census(shell, store), [(1, count)]);
    shell.run(&format!(
        "quorate encrypt --recipient data.1 --in plain/long --out copy
        quorate key rotate data --token 1-2
        quorate decrypt --in {store}/long | cmp - plain/long"
    ));
    kill_midway(shell, &format!("quorate update --token 1-2 {store}"), has_begun);
    let midway = census(shell, store);
    assert!(matches!(midway[..], [(1, old), (2, new)] if old + new == count), "{midway:?}");

    shell.run(&format!(
        "quorate decrypt --in {store} --out midway; diff -r plain midway
        quorate key rotate data --token 2-3
        quorate update --token 2-3 --token 1-2 {store}
        echo late > plain/late
        quorate encrypt --recipient data.1 --in plain/late --out {store}/late"
    ));
    assert_eq!(census(shell, store), [(1, 1), (3, count)]);
    shell.fails(&format!("quorate update --token 2-3 {store}"), "tokens start from version 2");
    let counts = shell.run(&format!("cat 1-2 2-3 > both; quorate update --token both {store}"));
    assert_eq!(counts, format!("1 updated, {count} already current"));

    shell.run(&format!(
        "quorate key retire data --version 1 --now --yes
        quorate key retire data --version 2 --now --yes
        quorate decrypt --in {store} --out back; diff -r plain back"
    ));
    shell
        .fails("quorate decrypt --in copy --out old", "version 1 of the key data has been retired");
    shell.run("test ! -e old; quorate update --token both copy; quorate decrypt < copy | cmp - plain/long");
}
