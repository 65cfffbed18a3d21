//! Shares in HSMs, through a key's life.

use quorate_testkit::program;
use serde_json::json;

use super::QUIET;
use super::softhsm::{self, assert_decrypts, cluster_with_data, key_count, keys, token, tool};
use crate::harness::{Cluster, eventually};

const RESTORE: &str = "quorate restore --in backup --identity holder --expect $(cat fingerprint)";

fn keep_backups(cluster: &Cluster) {
    cluster.run("age-keygen -o holder; quorate recovery set --threshold 1 $(age-keygen -y holder)");
}

/// The audit log has the words that an approver reads.
fn assert_logged(cluster: &Cluster, words: &str) {
    eventually(words, || cluster.run("cat dev/node-1/audit/*.jsonl").contains(words));
}

#[test]
fn a_storage_key_with_one_share_in_an_hsm_decrypts_with_each_pair_of_nodes() {
    let Some(mut cluster) = program("age-keygen").and_then(|_| cluster_with_data("")) else {
        return;
    };
    cluster.fails("quorate key reshare data --hsm node-3", "node-3 has no HSM");
    cluster.reconfigure("node-3", &token(&cluster, "third"));
    cluster.run("quorate key reshare data --hsm node-3");
    let listed = keys(&cluster, "third");
    assert_eq!(listed.matches("quorate-share-1").count(), 1, "{listed}");
    let access = listed.lines().find_map(|line| line.trim().strip_prefix("Access:"));
    assert_eq!(access.map(str::trim), Some("sensitive"), "{listed}");

    // The HSM's key stays, while the share that it is part of changes.
    cluster.run("quorate key refresh data");
    for down in ["node-1", "node-2", "node-3"] {
        cluster.await_health();
        cluster.kill(down);
        assert_decrypts(&cluster);
        cluster.start_again(down);
    }
    assert_eq!(keys(&cluster, "third"), listed);

    let expected = json!({
        "nodes": ["node-3"], "can_reshare": true, "can_recover": false, "can_rotate": false
    });
    assert_eq!(cluster.show_key("data")["hsm"], expected);
    let status = cluster.run("quorate status");
    assert!(
        status.contains("hsm-third (up)") && status.contains("data: on node-3; can refresh"),
        "{status}"
    );

    cluster.run(
        "quorate key create disks --type p256 --use unlock; quorate key reshare disks --hsm node-3",
    );
    cluster.fails("quorate key rotate disks", "has shares in HSMs");
    cluster.run("quorate key delete disks --now --yes");

    keep_backups(&cluster);
    cluster.back_up();
    cluster.fails("quorate key rotate data --token never", "outside HSMs");
    cluster.fails("quorate key reshare data --threshold 3", "never again be reshared");
    cluster.run("quorate key reshare data --no-hsm; quorate key rotate data --token token");
    eventually("the HSM's key is destroyed", || key_count(&cluster, "third") == 0);
    cluster.run("quorate key delete data --now --yes");
    let said = cluster.run(&format!("{RESTORE} --key data 2>&1"));
    assert!(said.contains("had shares in HSMs, and now has none"), "{said}");
    assert_logged(&cluster, "with HSMs holding the shares of node-3");
    assert_logged(&cluster, "with no share in an HSM any more");
    assert_decrypts(&cluster);
}

#[test]
fn with_enough_software_nodes_it_rotates_and_a_lost_hsm_key_is_replaced() {
    let Some(mut cluster) = cluster_with_data("--nodes 4") else { return };
    let tables = token(&cluster, "left") + &token(&cluster, "right");
    cluster.reconfigure("node-4", &tables);
    cluster.run(
        "quorate key reshare data --hsm node-4
        quorate key rotate data --token token; quorate update --token token object
        quorate key retire data --version 1 --now --yes",
    );
    eventually("each HSM has one key", || {
        ["left", "right"].map(|it| key_count(&cluster, it)) == [1, 1]
    });

    let listed = keys(&cluster, "left");
    let id = listed.lines().find_map(|line| line.trim().strip_prefix("ID:")).unwrap();
    cluster.run(&tool("left", &format!("--delete-object --type privkey --id {id}")));
    cluster.reconfigure("node-4", &tables);
    cluster.await_alarm("hsm-key-missing", "hsm-left lacks 1 key");
    cluster.kill("node-1");
    cluster.kill("node-2");
    assert_decrypts(&cluster);

    cluster.start_again("node-1");
    cluster.start_again("node-2");
    cluster.run("quorate key reshare data --hsm node-4");
    cluster.await_health();
    assert_eq!(key_count(&cluster, "left"), 1);
}

#[test]
fn keys_that_are_wholly_in_hsms_work_and_refresh_and_never_leave() {
    let shell = program("age-keygen").and(program("openssl")).and_then(|_| softhsm::shell());
    let Some(shell) = shell else { return };
    let mut cluster = Cluster::start_in(&shell, &format!("{QUIET} --nodes 2"));
    for node in ["node-1", "node-2"] {
        cluster.reconfigure(node, &format!("cross_check = 1\n{}", token(&cluster, node)));
    }
    let results = "quorate derive --key derive --peers $(yes peer.pem | head -n 40); echo a | quorate oprf --key oprf";
    cluster.run(
        "for use in derive oprf sign; do quorate key create $use --type p256 --use $use; done
        quorate key create p384 --type p384 --use derive; quorate key public sign --out peer.pem",
    );
    let before = cluster.run(results);

    for key in ["sign", "p384"] {
        let confine = format!("quorate key reshare {key} --hsm node-1 --for-good");
        cluster.fails(&confine, "only a P-256 key for derive");
    }
    cluster.fails("quorate key reshare oprf --hsm node-1,node-2", "never again be reshared");
    cluster.run(
        "for key in derive oprf; do quorate key reshare $key --hsm node-1,node-2 --for-good; done
        quorate key refresh oprf",
    );
    assert_eq!(cluster.run(results), before);
    let hsm = cluster.engines(0).pop().unwrap();
    assert_eq!((&hsm["results"], &hsm["checked"]), (&json!(43), &json!(43)));

    assert_logged(&cluster, "so that it can never again be reshared");
    cluster.fails("quorate key reshare oprf --no-hsm", "cannot be reshared");
    keep_backups(&cluster);
    assert!(cluster.back_up().contains("leaves out version 1 of oprf"));
    cluster.fails(&format!("{RESTORE} --key oprf"), "no shares of oprf");
    cluster.run("quorate key delete oprf --now --yes");
    eventually("only the other key is left", || key_count(&cluster, "node-1") == 1);
}

#[test]
fn a_confined_share_that_misses_a_refresh_is_replaced_and_holds_up_no_other_key() {
    let Some(mut cluster) = cluster_with_data("--nodes 4") else { return };
    cluster.reconfigure("node-4", &token(&cluster, "fourth"));
    cluster.run(
        "quorate key create soft --type p256 --use oprf; quorate key reshare data --hsm node-4",
    );
    cluster.await_health();
    cluster.kill("node-4");
    cluster.run("quorate key refresh data");
    cluster.start_again("node-4");
    cluster.await_alarm("share-missing", "node-4 lacks the current shares of 1 key");
    cluster.run("quorate key refresh soft; quorate key reshare data --hsm node-4");
    cluster.await_health();
    eventually("the old key is destroyed", || key_count(&cluster, "fourth") == 1);

    let reshare = "quorate key reshare data --nodes node-1,node-2,node-3";
    cluster.fails(reshare, "with fewer shares in HSMs, without that of node-4");
    cluster.run("quorate node remove node-4 --yes");
    assert_decrypts(&cluster);
}

#[test]
fn a_key_is_stranded_only_by_consent_and_then_says_so() {
    let Some(mut cluster) = cluster_with_data("--nodes 4") else { return };
    for node in ["node-3", "node-4"] {
        cluster.reconfigure(node, &token(&cluster, node));
    }
    let confine = "quorate key reshare data --hsm node-3,node-4";
    cluster.fails(confine, "with a quorum below 4");
    cluster.run(&format!("quorate cluster quorum data 4 --yes; {confine}"));
    assert!(cluster.run("quorate cluster quorum data 2>&1").contains("with a quorum below 4"));
    cluster.await_health();

    cluster.kill("node-1");
    cluster.run("quorate key refresh data");
    assert_eq!(cluster.show_key("data")["hsm"]["can_reshare"], true);
    cluster.start_again("node-1");
    cluster.await_alarm("share-missing", "node-1");
    assert_eq!(cluster.show_key("data")["hsm"]["can_reshare"], false);
    cluster.fails("quorate key reshare data --no-hsm", "cannot be reshared");
    assert_decrypts(&cluster);
}
