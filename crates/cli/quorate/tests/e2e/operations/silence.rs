//! One node that hangs, with its connections open, holds up nothing that can do without it.

use quorate_testkit::program;
use rustix::process::Signal;

use super::monitoring::{get, restart_agent_with_metrics};
use crate::harness::{Cluster, eventually};

#[test]
fn the_agent_stays_ready_for_as_long_as_it_can_sign() {
    let Some(cluster) = program("curl").and_then(|_| Cluster::with_www("")) else { return };
    cluster.run("echo | openssl dgst -sign www.ref > signature");
    let (_agent, port) = restart_agent_with_metrics(&cluster);
    cluster.signal("node-3", Signal::STOP);
    eventually("the agent has noticed", || {
        assert!(get(&cluster, port, "ready").ends_with("200"));
        get(&cluster, port, "metrics").contains(r#"quorate_cluster_node_up{node="node-3"} 0"#)
    });
    assert!(get(&cluster, port, "ready").ends_with("200"));

    cluster.signal("node-2", Signal::STOP);
    eventually("the agent is not ready", || get(&cluster, port, "ready").ends_with("answer\n503"));
    cluster.signal("node-3", Signal::CONT);
    eventually("the agent is ready again", || get(&cluster, port, "ready").ends_with("200"));
    cluster.signal("node-2", Signal::CONT);
    cluster.run("quorate client revoke agent");
    eventually("the agent knows why", || get(&cluster, port, "ready").contains("do not know"));
}

#[test]
fn commands_go_on_without_it_but_a_revocation_names_it() {
    let Some(cluster) = Cluster::with_www("--nodes 4 --refresh 1h") else { return };
    let leader = cluster.status()["leader"].clone();
    let hung = if leader == "node-4" { "node-3" } else { "node-4" };
    cluster.signal(hung, Signal::STOP);
    let messages = cluster.run(
        "quorate key create data --type p256 --use storage 2>&1
        quorate key import copy www.key 2>&1
        quorate key rotate data --token token 2>&1
        quorate client add web $(quorate client init --home web) 2>&1
        quorate grant add web sign --key www 2>&1",
    );
    assert!(messages.contains(&format!("not yet confirmed by {hung}")), "{messages}");
    cluster.run("quorate key refresh www; quorate key list; quorate proposal list");
    cluster.assert_signs("www");
    cluster.fails("quorate client revoke web", &format!("not confirmed by {hung}\n"));
    cluster.signal(hung, Signal::CONT);
    cluster.await_health();
}
