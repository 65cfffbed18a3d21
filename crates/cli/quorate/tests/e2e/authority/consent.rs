//! Steps that ask first, removals that would not remove, and admins with wrong clocks.

use std::time::{Duration, UNIX_EPOCH};

use super::{AS_BOB, with_admins};
use crate::harness::{Cluster, Shell, free_port};

#[test]
fn a_lower_threshold_takes_consent_and_shows_afterwards() {
    let cluster = Cluster::start("");
    cluster.run("quorate key create ca --type ed25519 --threshold 3");
    let before = cluster.status()["catalog_sequence"].take();
    cluster.fails("quorate key reshare ca --threshold 2", "lower the threshold of ca from 3 to 2");
    cluster.fails("quorate key reshare ca --threshold 1", "each of its nodes holds the whole key");
    cluster.fails("quorate cluster set --threshold 1", "add --yes");
    assert_eq!(cluster.status()["catalog_sequence"], before);

    cluster.run("quorate key reshare ca --threshold 2 --yes");
    assert!(cluster.run("quorate key show ca").contains("has never been whole"));
    cluster.run(
        "quorate key reshare ca --threshold 1 --yes; quorate key reshare ca --threshold 2
        quorate cluster set --threshold 1 --yes; quorate key create lone --type ed25519",
    );
    for key in ["ca", "lone"] {
        assert_eq!(cluster.show_key(key)["was_whole"], true);
        assert!(cluster.run(&format!("quorate key show {key}")).contains("whole on its nodes"));
    }
}

#[test]
fn an_empty_folder_replaces_no_node_whose_share_cannot_be_recovered() {
    let mut cluster = Cluster::start("");
    cluster.run("quorate key create ca --type ed25519 --threshold 3");
    let join = cluster.run(&format!(
        "quorate node init --dir dev/empty --name node-3 --advertise 127.0.0.1:{}",
        free_port()
    ));
    cluster.start_again("empty");
    cluster.fails(&format!("quorate node readmit node-3 {join}"), "too few other nodes hold ca");

    cluster.kill("node-3");
    let join = cluster.run("quorate node reset --dir dev/node-3 --yes");
    cluster.start_again("node-3");
    cluster.run(&format!("quorate node readmit node-3 {join}"));
    cluster.await_health();
}

#[test]
fn a_removal_that_leaves_the_right_in_force_names_the_other_grant() {
    let cluster = Cluster::start("");
    cluster.run("quorate key create shop-1 --type ed25519; quorate client add web $(quorate client init --home web)");
    for (other, named) in [
        ("--key shop-1", "the key shop-1"),
        ("--pattern '*-1'", "*-1"),
        ("--pattern 'shop-x*'", "shop-x*"),
        ("--all-keys", "all keys"),
    ] {
        cluster.run(&format!(
            "quorate grant add web sign --pattern 'shop-*'; quorate grant add web sign {other}"
        ));
        cluster.fails(
            "quorate grant remove web sign --pattern 'shop-*'",
            &format!("its grant on {named}"),
        );
        cluster.run("quorate grant remove web sign --all-keys");
    }
    cluster.run(
        "quorate grant add web sign --pattern 'shop-*'; quorate grant add web sign --pattern 'mail-*'
        quorate grant remove web sign --pattern 'shop-*'",
    );
}

#[test]
fn an_admins_homes_go_with_it() {
    let Some(cluster) = with_admins() else { return };
    cluster.enrol_signer("laptop");
    cluster.run(&format!(
        "quorate admin add carol carol.ssh.pub --client laptop; {AS_BOB} admin remove admin"
    ));
    cluster.fails("quorate backup --out backup", "do not know this client");

    // Its own home is still needed to hear the nodes confirm.
    cluster.run("quorate --home laptop --admin-key bob.ssh admin remove carol");
    cluster.fails("quorate status --home carol", "do not know this client");
    cluster.fails("quorate sign --home laptop --key www", "no grant");
}

#[test]
fn an_admins_clock_shortens_no_delay_and_lengthens_no_grant() {
    let Some(_) = quorate_testkit::program("faketime") else { return };
    let cluster = Cluster::start("");
    cluster.run(
        "quorate key create data --type p256 --use storage; quorate key create old --type ed25519
        echo kept | quorate encrypt --key data > object; quorate key rotate data --token token",
    );
    let off_by = |days| off_by(&cluster, days);
    off_by(-30).run("quorate key retire data --version 1 --yes; quorate key delete old --yes");
    for shell in [&*cluster, &off_by(30)] {
        assert!(shell.run("quorate key purge --yes 2>&1").contains("nothing has waited"));
    }
    assert_eq!(cluster.run("quorate key undelete old; quorate decrypt --in object"), "kept");
    off_by(30).fails("quorate grant add agent sign --key old --expires 1h", "clock is ahead");
}

#[test]
fn a_writer_that_cannot_confirm_an_erasure_does_not_encrypt_to_that_version() {
    let Some(mut cluster) = quorate_testkit::program("faketime").and_then(|_| with_admins()) else {
        return;
    };
    cluster.run(
        "quorate key create ca --type ed25519 --threshold 3
        quorate key create data --type p256 --use storage
        quorate cluster set --approvals 2; cp -r $QUORATE_HOME stale",
    );
    cluster.with_approval("quorate key rotate data --token token");
    cluster.with_approval("quorate key retire data --version 1 --now --yes");

    // The approvals have expired by its clock, so it takes the word of three nodes.
    let (writer, encrypt) = (
        off_by(&cluster, 1).with("QUORATE_HOME", "stale"),
        "echo kept | quorate encrypt --key data",
    );
    cluster.kill("node-3");
    writer.fails(encrypt, "too few nodes confirm");
    cluster.start_again("node-3");
    writer.run(&format!("{encrypt} > object"));
    assert_eq!(cluster.run("quorate decrypt --in object"), "kept");
}

/// A shell whose clock is ahead by so many days.
fn off_by(shell: &Shell, days: i64) -> Shell {
    let seconds = quorate_wire::unix_time().saturating_add_signed(days * 86_400);
    let date = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(seconds));
    let date = date.to_string().replace('T', " ").replace('Z', "");
    let shell = shell.with_libfaketime().with("FAKETIME", format!("@{date}"));
    shell.with("FAKETIME_DONT_FAKE_MONOTONIC", "1").with("TZ", "UTC")
}
