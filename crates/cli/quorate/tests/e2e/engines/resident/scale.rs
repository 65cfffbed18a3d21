//! A search may go over every object in a token, so no step may make one for each key.

use quorate_testkit::program;

use super::super::faults::{await_recovery, unreliable_token};
use super::super::softhsm::{token, tool};
use super::cluster;
use crate::harness::{Shell, eventually};

const KEYS: [&str; 6] = ["k1", "k2", "k3", "k4", "k5", "k6"];

#[track_caller]
fn for_each_key(shell: &Shell, command: &str) {
    shell.run(&format!("for key in {}; do {command}; done", KEYS.join(" ")));
}

/// Counts those since the last call.
#[track_caller]
fn assert_few_searches(shell: &Shell) {
    let searches = shell.run("cat searches; : > searches").lines().count();
    assert!(searches < KEYS.len(), "{searches} searches");
}

#[test]
fn a_token_is_listed_and_not_searched_for_each_key() {
    let Some(mut cluster) = program("cc").and_then(|_| cluster("--nodes 1")) else { return };
    cluster.reconfigure("node-1", &(unreliable_token(&cluster) + "shares = false"));
    for_each_key(&cluster, "quorate key create $key --type p256 --hsm node-1");
    cluster.kill("node-1");

    // It starts with a token that lacks them, and then with the right one.
    cluster.run(": > searches; mv tokens kept; mkdir tokens");
    token(&cluster, "flaky");
    cluster.start_again("node-1");
    for key in KEYS {
        cluster.await_alarm("hsm-key-missing", &format!("{key} is missing"));
    }
    cluster.kill("node-1");
    assert_few_searches(&cluster);
    cluster.run("rm -r tokens; mv kept tokens");
    cluster.start_again("node-1");
    cluster.await_health();
    assert_few_searches(&cluster);

    // Restarting the module voids every handle.
    cluster.fails("touch gone; echo hello | quorate sign --key k1", "out of service");
    cluster.run("rm gone");
    await_recovery(&cluster);
    for_each_key(&cluster, "echo hello | quorate sign --key $key --out signature");
    assert_few_searches(&cluster);

    for_each_key(&cluster, "quorate key delete $key --now --yes");
    eventually("the token is empty", || cluster.run(&tool("flaky", "--list-objects")).is_empty());
    assert_few_searches(&cluster);
}
