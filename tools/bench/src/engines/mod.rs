//! A node as a shared accelerator: the key server, what the network costs, and what a host saves.

mod flood;
pub(super) mod token;

use quorate::failure::Outcome;
use quorate_client::{Hash, SignPadding};

use self::flood::{Flood, IN_FLIGHT};
use super::handshake::{Contenders, Program};
use super::report::{Figure, Section, Target};
use super::rig::{NODES, Rig};
use super::{Effort, modexp, openssl};

const WHOLE: &str = "whole";

pub(super) async fn measure(effort: Effort) -> Outcome<Section> {
    let rig = Rig::with(NODES, &[1, 2]).await?;
    let copy = rig.import(WHOLE, &rig.whole_key, (1, 1)).await?;

    let mut figures = throughput(&rig, effort).await?;
    let mut notes = vec![
        format!("RSA-2048 PSS, with {IN_FLIGHT} requests in flight to one node."),
        "Key server: signatures for each second of the node's CPU, transport included.".into(),
        openssl::SIGNING_METHOD.into(),
        "Network: parts from one worker, beside the engine alone with full lanes.".into(),
        "The caller and the transport need a core too, so two workers need three.".into(),
    ];
    for (kind, reference) in [("key server", copy), ("2 of 3", rig.reference.clone())] {
        match Contenders::start(&rig, Program::Nginx, &rig.whole_key, &reference).await? {
            Ok(contenders) => {
                let figure = host_cpu(&contenders, kind, effort).await?;
                figures.push(figure.ifma_target(Target::AtMost(1.0)));
            }
            Err(skipped) => notes.push(skipped),
        }
    }
    notes.push("Host: nginx and the agent, beside nginx with the key in a file.".into());
    notes.dedup();
    Ok(Section { figures, notes })
}

async fn throughput(rig: &Rig, effort: Effort) -> Outcome<Vec<Figure>> {
    let (one, two) = (Flood::new(rig, "node-1")?, Flood::new(rig, "node-2")?);
    let (whole, window) = (rig.client.key(WHOLE).await?, effort.window(2000));
    let (share, block) = rig.like_a_nodes_share()?;
    // The node finds the primes on first use.
    whole.sign(Hash::Sha256, &[1; 32], SignPadding::Pkcs1).await?;

    let [mut served, mut stock, mut direct, mut by_clock, mut by_cpu, mut doubled] =
        [const { Vec::new() }; 6];
    for _ in 0..effort.pick(7, 1) {
        served.push(one.run(&whole, window).await?.by_cpu);
        stock.push(1e6 / openssl::signing_cost().await?);
        direct.push(modexp::our_rate(&[share.power(&block); 8], window));
        let rates = one.run(&rig.key, window).await?;
        by_clock.push(rates.by_clock);
        by_cpu.push(rates.by_cpu);
        doubled.push(two.run(&rig.key, window).await?.by_clock);
    }
    let figure = |name, ours: &[f64], baseline: &[f64]| Figure::beside(name, "/s", ours, baseline);
    Ok(vec![
        figure("key server, a core", &served, &stock)
            .engine_target(Target::AtLeast(2.5), Target::AtLeast(1.5)),
        figure("network, by the clock", &by_clock, &direct).ifma_target(Target::AtLeast(0.97)),
        figure("network, by the node's CPU", &by_cpu, &direct),
        figure("two workers, beside one", &doubled, &by_clock).ifma_target(Target::AtLeast(1.8)),
    ])
}

async fn host_cpu(contenders: &Contenders<'_>, kind: &str, effort: Effort) -> Outcome<Figure> {
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..effort.pick(5, 1) {
        ours.push(contenders.serve_split(1, effort.window(3000)).await?.host_cpu);
        theirs.push(contenders.serve_whole(1, effort.window(1000)).await?.host_cpu);
    }
    Ok(Figure::beside(format!("host CPU a handshake, {kind}"), "µs", &ours, &theirs))
}
