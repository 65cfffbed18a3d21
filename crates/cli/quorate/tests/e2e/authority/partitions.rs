//! Restrictions reach every node, however late and by whichever path.

use std::time::Duration;

use quorate_wire::pb::Refusal;

use super::{AS_BOB, AS_CAROL, NODES, SIGN_AS_WEB, strict, with_admins};
use crate::epochs::raw::Caller;
use crate::harness::{Cluster, eventually};

/// Long enough to approve in, on a busy machine.
const LIFE: Duration = Duration::from_secs(10);

fn await_refusal_by(cluster: &Cluster, nodes: &[&str]) {
    let caller = Caller::new(cluster, "web");
    for node in nodes {
        eventually("the node refuses", || caller.partial(node, "www", &[]) == Err(Refusal::Denied));
    }
}

#[test]
fn a_revocation_from_one_side_holds_on_the_other_after_its_proposal_has_expired() {
    let Some(mut cluster) = strict() else { return };
    cluster.run(&format!("{AS_BOB} status; cp -a bob bob-elsewhere; {AS_CAROL} status"));
    cluster.switch_sides(&["node-1", "node-2"], &[]);
    let expiry = format!("--proposal-expiry {}s", LIFE.as_secs());
    let (proposer, id) =
        cluster.propose(&format!("quorate grant remove web sign --all-keys {expiry}"));
    cluster.run(&format!("{AS_BOB} proposal approve {id} --yes"));
    assert!(proposer.end().1.contains("not confirmed by node-1, node-2"));
    cluster.switch_sides(&["node-3"], &["node-1", "node-2"]);
    std::thread::sleep(LIFE);

    let (proposer, id) = cluster.propose(&format!("{AS_CAROL} cluster set --refresh 2m"));
    cluster.run(&format!(
        "quorate --home bob-elsewhere --admin-key bob.ssh proposal approve {id} --yes"
    ));
    assert_eq!(proposer.end().0, Some(0));
    cluster.switch_sides(&[], &["node-3"]);
    await_refusal_by(&cluster, &NODES);

    cluster.await_alarm("catalog-forked", "");
    let tip = cluster.tip_of("change the settings");
    let read = cluster.with_approval(&format!("quorate cluster merge --keep {tip} --yes"));
    assert!(read.contains("carry over: remove a grant from web"), "{read}");
    cluster.await_health();
    await_refusal_by(&cluster, &NODES);
}

#[test]
fn a_node_that_missed_a_proposal_until_it_expired_takes_a_suspension_and_catches_up() {
    let Some(mut cluster) = strict() else { return };
    cluster.kill("node-3");
    cluster.with_approval(&format!(
        "quorate cluster set --refresh 2m --proposal-expiry {}s",
        LIFE.as_secs()
    ));
    cluster.switch_sides(&["node-1", "node-2"], &["node-3"]);
    std::thread::sleep(LIFE);
    let messages = cluster.fails("quorate client suspend web", "not confirmed by node-1, node-2");
    assert!(!messages.contains("node-3"), "{messages}");
    await_refusal_by(&cluster, &["node-3"]);

    cluster.switch_sides(&[], &["node-1", "node-2"]);
    cluster.await_health();
    await_refusal_by(&cluster, &NODES);
}

#[test]
fn a_change_that_reached_no_node_goes_out_with_the_next_command() {
    let Some(cluster) = with_admins() else { return };
    cluster.run("quorate status");
    let suspension = cluster.sign_next(crate::epochs::raw::ADMIN_KEY, |catalog| {
        let identity = catalog.client_named("web").unwrap().0.to_vec();
        quorate_catalog::Action::SuspendClient(quorate_wire::pb::RevokeClient { identity })
    });
    cluster.plant("dev/admin", &suspension);
    cluster.run(SIGN_AS_WEB);
    assert!(cluster.run("quorate client list").contains("web (suspended)"));
    await_refusal_by(&cluster, &NODES);
}

#[test]
fn a_merge_must_name_its_branch_and_keeps_the_stricter_settings() {
    let Some(mut cluster) = with_admins() else { return };
    cluster.run(&format!("{AS_BOB} status"));
    cluster.switch_sides(&["node-1", "node-2"], &[]);
    cluster.run(&format!(
        "{AS_BOB} cluster recover --yes; for time in 2m 3m 4m 5m 6m 7m; do {AS_BOB} cluster set --refresh $time; done"
    ));
    cluster.switch_sides(&["node-3"], &["node-1", "node-2"]);
    for change in [
        "grant add web sign --all-keys --expires 90d",
        "key delete www --yes",
        "key undelete www",
        "cluster set --approvals 2",
    ] {
        cluster.output(&format!("quorate {change}"));
    }
    cluster.switch_sides(&[], &["node-3"]);

    cluster.await_alarm("catalog-forked", "");
    cluster.fails("quorate cluster merge --yes", "say which of these to keep");
    let longest = cluster.tip_of("choose new voters");
    cluster.with_approval(&format!("quorate cluster merge --keep {longest} --yes"));
    cluster.await_health();
    assert!(cluster.run("quorate admin list").contains("a change takes 2"));
    let clients = cluster.json("quorate client list --json");
    let web = clients.as_array().unwrap().iter().find(|it| it["name"] == "web").unwrap();
    assert!(web["grants"][0]["expires_at"].is_u64(), "{web}");
    cluster.run(SIGN_AS_WEB);
}
