//! Nodes, agent and admin in network namespaces of their own, with a delay between any two.

mod cluster;
mod network;

use std::sync::Arc;
use std::time::{Duration, Instant};

use quorate::failure::Outcome;

use self::cluster::{ADMIN, AGENT, Cluster};
use self::network::{Network, address};
use super::ecdsa::{ECDSA, ED25519};
use super::openssl::stock;
use super::report::{Figure, Section};
use super::rig::{Request, count_signatures, pss};
use super::{Effort, broken};

/// A row's name, its key and how that is created, the request, and the most callers at a time.
const SIGNATURES: [(&str, &str, &str, Request, usize); 4] = [
    ("RSA-2048", "rsa", "--type rsa2048", pss, 16),
    ("ECDSA, fast", "fast", "--type p256", ECDSA, 16),
    ("ECDSA, general", "general", "--type p256 --nodes node-1,node-2", ECDSA, 1),
    ("Ed25519", "frost", "--type ed25519", ED25519, 1),
];
/// A row's name, its host, and its arguments, in which `$N` is the round.
const COMMANDS: [(&str, u8, &str); 3] = [
    ("`key create`, P-256", ADMIN, "key create data-$N --type p256 --use storage"),
    ("`key refresh`", ADMIN, "key refresh data-$N"),
    ("`encrypt --key`, then `decrypt`", AGENT, "encrypt --key data-$N < identity | \"$Q\" decrypt"),
];

pub(super) async fn measure(effort: Effort) -> Outcome<Section> {
    for program in ["ip", "nsenter", "ping", "unshare", "vde_switch", "wirefilter"] {
        if stock(program).arg("-h").output().await.is_err() {
            return Ok(Section::skipped(format!("`{program}` is not installed")));
        }
    }
    let Some(network) = Network::make().await? else {
        return Ok(Section::skipped("making network namespaces takes root"));
    };
    let round_trip = Duration::from_millis(effort.pick(20, 4));
    let cluster = Cluster::start(network, round_trip).await?;
    let mut figures = signatures(&cluster, effort).await?;
    figures.extend(commands(&cluster, effort).await?);
    cluster.stop().await?;
    let notes = vec![
        format!(
            "2 of 3. Each node, the agent and the admin is {round_trip:?} from the others and back."
        ),
        "A signature: the mean wait at the agent's socket. A command: from its start to its end."
            .into(),
        "Baseline: a ping from the agent to a node, so the ratio counts round trips.".into(),
    ];
    Ok(Section { figures, notes })
}

async fn signatures(cluster: &Cluster, effort: Effort) -> Outcome<Vec<Figure>> {
    let (client, mut figures) = (Arc::default(), Vec::new());
    for &(name, key, flags, request, crowd) in effort.pick(&SIGNATURES[..], &SIGNATURES[1..2]) {
        cluster.run(ADMIN, &format!("\"$Q\" key create {key} {flags}")).await?;
        let reference = cluster.reference_to(key).await?;
        let wait = async |callers: usize| -> Outcome<f64> {
            let (started, window) = (Instant::now(), effort.window(700));
            let count = count_signatures(&client, &reference, request, callers, window).await?;
            Ok(millis(started) * callers as f64 / count)
        };
        // Opens the connections, and has the nodes prepare.
        wait(1).await?;
        for callers in [1].into_iter().chain((crowd > 1).then_some(crowd)) {
            let (mut waits, mut pings) = (Vec::new(), Vec::new());
            for _ in 0..effort.pick(3, 1) {
                waits.push(wait(callers).await?);
                pings.push(ping(cluster).await?);
            }
            figures.push(Figure::beside(
                format!("{name}, {callers} at a time"),
                "ms",
                &waits,
                &pings,
            ));
        }
    }
    Ok(figures)
}

async fn commands(cluster: &Cluster, effort: Effort) -> Outcome<Vec<Figure>> {
    let mut figures = Vec::new();
    for (name, host, arguments) in COMMANDS {
        let (mut times, mut pings) = (Vec::new(), Vec::new());
        for round in 0..effort.pick(3, 1) {
            let started = Instant::now();
            cluster.run(host, &format!("N={round}; \"$Q\" {arguments}")).await?;
            times.push(millis(started));
            pings.push(ping(cluster).await?);
        }
        figures.push(Figure::beside(name, "ms", &times, &pings));
    }
    Ok(figures)
}

/// The mean of a few round trips, in milliseconds.
async fn ping(cluster: &Cluster) -> Outcome<f64> {
    let report = cluster.run(AGENT, &format!("ping -q -c 3 -i 0.03 -w 30 {}", address(1))).await?;
    let mean =
        report.rsplit_once(" = ").and_then(|(_, times)| times.split('/').nth(1)?.parse().ok());
    mean.ok_or_else(|| broken("`ping` reported no times"))
}

fn millis(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1e3
}
