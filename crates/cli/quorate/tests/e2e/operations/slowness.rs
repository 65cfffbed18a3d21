//! A node that runs for only 20 ms in every 100.

use std::sync::mpsc::{self, TryRecvError};
use std::thread::{scope, sleep};
use std::time::Duration;

use quorate_agent_proto::{Hash, Operation};
use quorate_testkit::program;
use rustix::process::Signal;

use super::monitoring::{get, restart_agent_with_metrics};
use crate::harness::{Cluster, eventually};
use crate::keys::long_timeout_reference;

const NODES: [&str; 4] = ["node-1", "node-2", "node-3", "node-4"];
const ROUNDS: usize = 10;

#[test]
fn it_is_named_and_avoided_until_it_recovers() {
    let Some(cluster) = program("curl").and_then(|_| Cluster::with_www("--nodes 4")) else {
        return;
    };
    cluster.run("quorate key create ecdsa --type p256; quorate key create eddsa --type ed25519");
    let (_agent, port) = restart_agent_with_metrics(&cluster);
    let (agent, digest) = (quorate_agent_proto::Client::new(), vec![1; 32]);
    let uses = [
        ("ecdsa", Operation::EcdsaSign { digest: digest.clone() }),
        ("eddsa", Operation::Ed25519Sign { message: digest.clone() }),
        ("www", Operation::RsaSign { hash: Hash::Sha256, digest, pss_salt_len: None }),
    ]
    .map(|(key, operation)| (long_timeout_reference(&cluster, key), operation));
    let sign = |(reference, operation): &(_, Operation)| {
        agent.call(reference, operation.clone()).unwrap();
    };
    let signed = |node: &str| {
        let log = cluster.run(&format!("cat dev/{node}/audit/*.jsonl"));
        log.matches(r#""operation":"sign""#).count()
    };
    // How many signatures `node` takes part in, over some rounds of each kind.
    let shares = |node: &str| {
        let count = || (signed(node), NODES.map(signed).iter().sum::<usize>());
        let before = count();
        (0..ROUNDS).for_each(|_| uses.iter().for_each(sign));
        // Each signature takes at least two nodes.
        eventually("the logs are written", || count().1 >= before.1 + 6 * ROUNDS);
        count().0 - before.0
    };

    sign(&uses[0]);
    eventually("the signers have logged it", || NODES.into_iter().any(|node| signed(node) > 0));
    let slow = NODES.into_iter().find(|node| signed(node) > 0).unwrap();
    let is_shown_as = |value| {
        let line = format!("quorate_cluster_node_slow{{node=\"{slow}\"}} {value}");
        get(&cluster, port, "metrics").contains(&line)
    };
    scope(|scope| {
        let (_until_dropped, ended) = mpsc::channel::<()>();
        let cluster = &cluster;
        scope.spawn(move || {
            while ended.try_recv() == Err(TryRecvError::Empty) {
                for (signal, millis) in [(Signal::STOP, 80), (Signal::CONT, 20)] {
                    cluster.signal(slow, signal);
                    sleep(Duration::from_millis(millis));
                }
            }
        });
        eventually("the metrics show it", || is_shown_as(1));
        eventually("the agent avoids it", || shares(slow) == 0);
        cluster.await_alarm("node-slow", slow);
        eventually("the doctor names it", || {
            cluster.run("quorate doctor ecdsa.ref").contains(&format!("{slow} is slow"))
        });
    });
    eventually("the metrics clear it", || is_shown_as(0));
    eventually("the agent uses it again", || shares(slow) > 0);
    cluster.await_health();
    let status = cluster.status();
    assert!(status["nodes"][0]["latency_seconds"].as_f64().unwrap() > 0.0, "{status}");
}
