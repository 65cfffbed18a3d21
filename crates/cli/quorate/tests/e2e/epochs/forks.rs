//! Admins on two sides of a partition, and the merge that follows.

use quorate_catalog::Action;
use quorate_protocol::Committee;
use quorate_wire::pb;
use serde_json::json;

use super::raw::{ADMIN_KEY, Caller, sign};
use crate::harness::{Cluster, Shell, eventually};

#[test]
fn a_fork_enforces_both_revocations_and_merges_without_losing_a_key() {
    let Some(mut cluster) = Cluster::with_www("") else { return };
    let clients = ["left", "right"].map(|name| cluster.enrol_signer(name));
    let other_admin = second_home(&cluster);

    cluster.kill("node-3");
    cluster.fails("quorate client revoke left", "not confirmed by node-3");
    cluster.import_site("mail", "--nodes node-1,node-2");
    cluster.run(
        "quorate key reshare www --nodes node-1,node-2 --write-off
        quorate grant add agent refresh --all-keys",
    );
    cluster.switch_sides(&["node-1", "node-2"], &["node-3"]);
    other_admin.fails("quorate client revoke right", "not confirmed by node-1, node-2");
    cluster.switch_sides(&[], &["node-1", "node-2"]);

    cluster.await_alarm("catalog-forked", "");
    cluster.fails("quorate cluster set --threshold 2", "the catalog has forked");
    cluster.assert_signs("mail");
    cluster.assert_signs("www");
    let assert_both_revoked = || {
        for client in &clients {
            eventually("every node refuses the client", || {
                let output = client.output("quorate status");
                String::from_utf8_lossy(&output.stderr).contains("do not know this client")
            });
        }
    };
    assert_both_revoked();

    let messages = merge(&cluster, &cluster.tip_of("revoke the client right"));
    assert!(messages.contains("dropped: add a grant to agent"), "{messages}");
    cluster.await_health();
    assert_both_revoked();
    assert_eq!(cluster.show_key("www")["nodes"], json!(["node-1", "node-2"]));
    cluster.run("quorate key refresh www; quorate key reshare mail --nodes node-2,node-3");
    cluster.assert_signs("www");
    cluster.assert_signs("mail");
}

#[test]
fn a_merge_keeps_new_nodes_and_keys_of_the_same_name() {
    let Some(mut cluster) = Cluster::with_www("") else { return };
    let other_admin = second_home(&cluster);

    cluster.kill("node-3");
    cluster.add_newcomer("node-4");
    cluster.import_site("mail", "--nodes node-1,node-4");
    let renamed = format!("mail-{:.8}", cluster.show_key("mail")["id"].as_str().unwrap());
    cluster.run("quorate key reshare www --nodes node-2,node-4 --write-off");
    cluster.switch_sides(&["node-1", "node-2", "node-4"], &["node-3"]);
    other_admin.run(
        "quorate cluster recover --yes
        quorate key create mail --type rsa2048 --threshold 1 --nodes node-3",
    );
    cluster.switch_sides(&[], &["node-1", "node-2", "node-4"]);

    cluster.await_alarm("catalog-forked", "");
    let messages = merge(&cluster, &cluster.tip_of("choose new voters"));
    assert!(messages.contains(&renamed), "{messages}");
    cluster.await_health();
    cluster.run(&format!("cp mail.key {renamed}.key; echo | quorate sign --key mail --out sig"));
    for key in ["www", &renamed] {
        cluster.run(&format!("quorate key refresh {key}"));
        cluster.assert_signs(key);
    }
}

#[test]
fn a_key_that_was_reshared_on_both_branches_survives() {
    let Some(mut cluster) = Cluster::with_www("--nodes 4") else { return };
    let other_admin = second_home(&cluster);
    let (left, right) = (["node-1", "node-2"], ["node-3", "node-4"]);
    let take_over = |admin: &Shell, nodes: [&str; 2]| {
        let nodes = nodes.join(",");
        admin.run(&format!(
            "quorate cluster recover --yes; quorate key reshare www --nodes {nodes} --write-off"
        ));
    };
    cluster.switch_sides(&right, &[]);
    take_over(&cluster, left);
    cluster.run("quorate cluster set --refresh 1h");
    cluster.switch_sides(&left, &right);
    take_over(&other_admin, right);
    cluster.switch_sides(&[], &left);

    cluster.await_alarm("catalog-forked", "");
    merge(&cluster, &cluster.tip_of("change the settings"));
    cluster.assert_signs("www");
    cluster.run("quorate key reshare www --nodes node-1,node-2,node-3,node-4");
    cluster.await_health();
    cluster.assert_signs_without(&["node-1", "node-4"]);
}

#[test]
fn a_key_survives_keeping_the_branch_that_its_shares_did_not_follow() {
    let Some(mut cluster) = Cluster::with_www("") else { return };
    // A move that was signed but reached no node, as when its admin is cut off.
    let caller = Caller::new(&cluster, "dev/admin");
    let catalog = caller.ledger.catalog();
    let committee = Committee::new(1, vec![catalog.node_named("node-3").unwrap().id]).unwrap();
    let id = catalog.key_named("www").unwrap().id.to_vec();
    // Above any other move, so that the key must go on from where its shares now are.
    let placement = 1 << 40;
    let action = Action::MoveKey(pb::MoveKey {
        id,
        committee: Some((&committee).into()),
        placement,
        confined: Vec::new(),
    });
    let stalled = sign(&cluster, ADMIN_KEY, &pb::Change::after(catalog, &[action], 0));
    cluster.run("quorate key reshare www --nodes node-1,node-2");
    caller.deliver("node-3", &stalled).unwrap();

    cluster.await_alarm("catalog-forked", "");
    let messages = merge(&cluster, &stalled.hash().to_string());
    assert!(!messages.contains("dropped: reshare"), "{messages}");
    cluster.run("quorate key reshare www --threshold 1 --nodes node-3 --yes");
    cluster.await_health();
    cluster.assert_signs_without(&["node-1", "node-2"]);
}

#[test]
fn a_distrusted_branch_gives_only_its_revocations() {
    let Some(cluster) = Cluster::with_www("") else { return };
    let caller = Caller::new(&cluster, "dev/admin");
    let catalog = caller.ledger.catalog();
    let committee = Committee::new(1, vec![catalog.node_named("node-3").unwrap().id]).unwrap();
    let (id, committee) =
        (catalog.key_named("www").unwrap().id.to_vec(), Some((&committee).into()));
    let theft = Action::MoveKey(pb::MoveKey { id, committee, placement: 1, confined: Vec::new() });
    let theft = sign(&cluster, ADMIN_KEY, &pb::Change::after(catalog, &[theft], 0));
    cluster.run("quorate cluster set --refresh 2m");
    caller.deliver("node-3", &theft).unwrap();

    cluster.await_alarm("catalog-forked", "");
    let tip = cluster.tip_of("change the settings");
    let messages =
        cluster.run(&format!("quorate cluster merge --keep {tip} --only-revocations --yes 2>&1"));
    assert!(messages.contains("dropped: reshare the key www"), "{messages}");
    cluster.await_health();
    assert_eq!(cluster.json("quorate key show www --json")["threshold"], 2);
}

#[test]
fn a_version_that_one_branch_pinned_and_another_abandoned_is_not_lost() {
    let cluster = Cluster::start("");
    cluster.run(
        "quorate key create data --type p256 --use storage; quorate key rotate data --token token",
    );
    let caller = Caller::new(&cluster, "dev/admin");
    let pin = caller.ledger.changes().last().unwrap().parse().unwrap();
    let id = caller.ledger.catalog().key_named("data").unwrap().id.to_vec();
    let actions = vec![pb::Action { kind: Some(Action::AbortKey(pb::KeyAction { id })) }];
    let abort = sign(&cluster, ADMIN_KEY, &pb::Change { actions, ..pin.clone() });
    cluster.run("echo kept | quorate encrypt --key data > object");
    caller.deliver("node-3", &abort).unwrap();

    cluster.await_alarm("catalog-forked", "");
    let keep_abort = format!("quorate cluster merge --keep {} --yes", abort.hash());
    cluster.fails(&keep_abort, "would lose version 2 of data");
    merge(&cluster, &pin.hash().to_string());
    assert_eq!(cluster.run("quorate decrypt --in object"), "kept");
}

#[test]
fn a_key_in_use_survives_a_branch_that_abandoned_it() {
    let cluster = Cluster::start("");
    let before = Caller::new(&cluster, "dev/admin").ledger.catalog().clone();
    cluster.run("quorate key create ca --type ed25519");
    let caller = Caller::new(&cluster, "dev/admin");
    let pin = caller.ledger.changes().last().unwrap().parse().unwrap();
    let id = caller.ledger.catalog().key_named("ca").unwrap().id.to_vec();
    let actions = vec![pb::Action { kind: Some(Action::AbortKey(pb::KeyAction { id })) }];
    // Ahead of the pin, in the order that a merge takes them.
    let mut aborts =
        (0..).map(|unix_time| pb::Change { actions: actions.clone(), unix_time, ..pin.clone() });
    let abort = sign(&cluster, ADMIN_KEY, &aborts.find(|it| it.hash() < pin.hash()).unwrap());
    let third = sign(&cluster, ADMIN_KEY, &pb::Change::after(&before, &[], 0));
    [&abort, &third].iter().for_each(|change| caller.deliver("node-3", change).unwrap());

    cluster.await_alarm("catalog-forked", "");
    cluster.fails(
        &format!("quorate cluster merge --keep {} --yes", abort.hash()),
        "would lose version 1 of ca",
    );
    merge(&cluster, &third.hash().to_string());
    cluster.await_health();
    cluster.run("quorate sign --key ca --out signature");
}

#[test]
fn a_merge_keeps_a_rotation_from_the_other_branch() {
    let cluster = Cluster::start("");
    cluster.run(
        "quorate key create data --type p256 --use storage; quorate key create jwt --type ed25519",
    );
    let caller = Caller::new(&cluster, "dev/admin");
    let rival = sign(&cluster, ADMIN_KEY, &pb::Change::after(caller.ledger.catalog(), &[], 0));
    cluster.run(
        "quorate key rotate data --token token; echo kept | quorate encrypt --key data > object",
    );
    let keys = cluster.run("quorate key rotate jwt --now; quorate key public jwt --format jwks");
    caller.deliver("node-3", &rival).unwrap();

    cluster.await_alarm("catalog-forked", "");
    merge(&cluster, &rival.hash().to_string());
    cluster.await_health();
    assert_eq!(cluster.run("quorate key refresh data; quorate decrypt --in object"), "kept");
    let after =
        "quorate sign --key jwt --in object --out sig; quorate key public jwt --format jwks";
    assert_eq!(cluster.run(after), keys);
}

#[test]
fn rotations_on_both_branches_get_numbers_of_their_own() {
    let cluster = Cluster::start("");
    cluster.run("quorate key create jwt --type ed25519");
    let before = Caller::new(&cluster, "dev/admin").ledger.catalog().clone();
    let public = cluster.run("quorate key rotate jwt --now; quorate key public jwt");
    let caller = Caller::new(&cluster, "dev/admin");
    let actions = caller.ledger.changes().flat_map(|it| it.parse().unwrap().actions);
    let rotation = |it: pb::Action| {
        if let Some(Action::RotateKey(rotation)) = it.kind { Some(rotation) } else { None }
    };
    let mut rival = actions.filter_map(rotation).last().unwrap();
    rival.begin.as_mut().unwrap().id = vec![7; 16];
    let rival =
        sign(&cluster, ADMIN_KEY, &pb::Change::after(&before, &[Action::RotateKey(rival)], 0));
    caller.deliver("node-3", &rival).unwrap();

    cluster.await_alarm("catalog-forked", "");
    let messages = merge(&cluster, &rival.hash().to_string());
    assert!(
        messages.contains("version 2 of jwt from another branch becomes version 3"),
        "{messages}"
    );
    let after = "echo | quorate sign --key jwt --out sig; quorate key public jwt --version 3";
    assert_eq!(cluster.run(after), public);
}

/// The same admin, in a home that will not see what the first one does.
fn second_home(cluster: &Cluster) -> Shell {
    cluster.run("cp -a dev/admin dev/second");
    cluster.with("QUORATE_HOME", "dev/second")
}

impl Cluster {
    /// The two sides are never up together, which is as good as a partition.
    pub(crate) fn switch_sides(&mut self, down: &[&str], up: &[&str]) {
        down.iter().for_each(|node| self.kill(node));
        up.iter().for_each(|node| self.start_again(node));
    }

    /// The tip of the branch on which `action` was done.
    pub(crate) fn tip_of(&self, action: &str) -> String {
        let listing = self.fails("quorate cluster merge", "say which of these to keep");
        let branch = listing.split("branch ").find(|branch| branch.contains(action));
        branch.unwrap_or_else(|| panic!("{listing}")).lines().next().unwrap().into()
    }
}

fn merge(cluster: &Cluster, tip: &str) -> String {
    cluster.run(&format!("quorate cluster merge --keep {tip} --yes 2>&1"))
}
