//! A node as a shared accelerator: the key server, what the network costs, and what a host saves.

mod flood;

use quorate_client::{Hash, NewKey, Operations, Placing};
use quorate_keyfile::PrivateKey;
use quorate_protocol::Shape;
use quorate_protocol::rsa::{PublicKey, Share, SignPadding};

use self::flood::{Flood, IN_FLIGHT};
use super::handshake::Rivals;
use super::report::{Figure, Section, Target};
use super::rig::{NODES, Rig, THRESHOLD};
use super::{Effort, broken, modexp, openssl};
use crate::failure::Outcome;

const WHOLE: &str = "whole";

pub(super) async fn measure(effort: Effort) -> Outcome<Section> {
    let rig = Rig::with_workers(&[1, 2]).await?;
    let copy = NewKey::read(WHOLE, Operations::SIGN, rig.whole_key.serialized_der(), None)?;
    rig.admin
        .deal(vec![copy], &Placing { threshold: Some(1), nodes: vec!["node-1".into()] })
        .await?;

    let mut figures = throughput(&rig, effort).await?;
    let mut notes = vec![
        format!("RSA-2048 PSS, with {IN_FLIGHT} requests in flight to one node."),
        "Key server: signatures for each second of the node's CPU, transport included.".into(),
        openssl::SIGNING_METHOD.into(),
        "Network: parts from one worker, beside the engine alone with full lanes.".into(),
        "The caller and the transport need a core too, so two workers need three.".into(),
    ];
    let references =
        [("key server", rig.reference_to(WHOLE).await?), ("2 of 3", rig.reference.clone())];
    for (kind, reference) in references {
        match Rivals::start(&rig, &rig.whole_key, &reference).await? {
            Ok(rivals) => {
                let name = format!("host CPU a handshake, {kind}");
                let figure = rivals.compare_cpu(&name, &rig, effort).await?;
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
    let (public, share) = like_a_nodes_share(rig)?;
    let block =
        public.signature_block(Hash::Sha256, &[1; 32], &SignPadding::Pkcs1).map_err(broken)?;
    // The node finds the primes on first use.
    whole.sign(Hash::Sha256, &[1; 32], quorate_client::SignPadding::Pkcs1).await?;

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
        figure("key server, a core", &served, &stock).ifma_target(Target::AtLeast(2.0)),
        figure("network, by the clock", &by_clock, &direct).ifma_target(Target::AtLeast(0.97)),
        figure("network, by the node's CPU", &by_cpu, &direct),
        figure("two workers, beside one", &doubled, &by_clock).ifma_target(Target::AtLeast(1.8)),
    ])
}

/// Of the same size, and so of the same cost.
fn like_a_nodes_share(rig: &Rig) -> Outcome<(PublicKey, Share)> {
    let PrivateKey::Rsa(key) = quorate_keyfile::read(rig.whole_key.serialized_der(), None)?.key
    else {
        unreachable!("the rig's key is RSA")
    };
    let public = PublicKey::new(key.modulus(), key.public_exponent()).map_err(broken)?;
    let shape = Shape::new(THRESHOLD.into(), NODES.into()).map_err(broken)?;
    let dealt = public.deal(&key.private_exponent().to_vec().into(), shape, &mut rand::rng());
    let dealt = dealt.map_err(broken)?;
    let share = Share::load(&public, &dealt.public, 1, &dealt.shares[0]).map_err(broken)?;
    Ok((public, share))
}
