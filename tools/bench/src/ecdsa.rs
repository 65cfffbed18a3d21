//! What a signature on a curve costs: both ECDSA engines, with their preparation, and FROST.

use std::time::{Duration, Instant};

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P384_SHA384_FIXED_SIGNING, EcdsaKeyPair};
use quorate::failure::Outcome;
use quorate_agent_proto::Operation;
use quorate_client::{Curve, Operations};
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256};
use tokio::time::sleep;

use super::handshake::{Contenders, Program};
use super::report::Target::AtMost;
use super::report::{Figure, Section, each};
use super::rig::{CROWD, NODES, Request, Rig, Spell, THRESHOLD};
use super::usage::{cpu_for_each, highest, micros};
use super::{Effort, broken, openssl};

pub(super) const ECDSA: Request = |digest| Operation::EcdsaSign { digest };
pub(super) const ED25519: Request = |message| Operation::Ed25519Sign { message };

pub(super) async fn measure(effort: Effort) -> Outcome<Section> {
    let (rig, window) = (Rig::start().await?, effort.window(2000));
    let whole_key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).map_err(broken)?;
    let without_pairs = epoch_cost(&rig, effort).await?;
    let fast = rig.import("fast", &whole_key, (NODES, THRESHOLD)).await?;
    let setup = epoch_cost(&rig, effort).await?.saturating_sub(without_pairs);
    let setup = setup / u32::from(NODES * (NODES - 1) / 2);
    let general = rig.import("general", &whole_key, (THRESHOLD, THRESHOLD)).await?;

    let mut whole = Vec::new();
    let [mut loaded, mut lone] = [const { Vec::new() }; 2];
    for _ in 0..effort.pick(5, 1) {
        loaded.push(rig.sign_with(&fast, ECDSA, CROWD, window).await?);
        whole.push(openssl::ecdsa_cost().await?);
        lone.push(rig.sign_with(&general, ECDSA, 1, window).await?);
    }
    let beside = |name: &str, ours: &[f64]| Figure::beside(name, "µs", ours, &whole);
    let mut figures = vec![
        beside("fast, node CPU under load", &node_cpu(&loaded, NODES)).target(AtMost(4.0)),
        beside("fast, agent CPU under load", &agent_cpu(&loaded)),
        Figure::alone("fast, signatures under load", "/s", &each(&loaded, Spell::rate)),
        beside("general, node CPU", &node_cpu(&lone, THRESHOLD)).target(AtMost(50.0)),
        beside("general, a lone signature", &each(&lone, Spell::wait)),
        Figure::alone("general, both nodes' CPU to set up a pair", "ms", &[micros(setup) / 1e3])
            .target(AtMost(50.0)),
    ];
    let mut notes = vec![
        format!("Through the agent's socket, with {CROWD} callers under load and otherwise one."),
        "Node CPU: the mean of the nodes that take part, with the making of triples.".into(),
        format!(
            "The general engine signs with a {THRESHOLD}-of-{THRESHOLD} key on the same nodes."
        ),
        "Baseline: one signature from `openssl speed`, or nginx with the key in a file.".into(),
        "For P-384 it is one from AWS-LC, which is much quicker on that curve.".into(),
    ];
    let all = rig.import("all", &whole_key, (NODES, NODES)).await?;
    for (name, reference) in
        [("fast", fast), ("general, 2 of 2", general), ("general, 3 of 3", all)]
    {
        match Contenders::start(&rig, Program::Nginx, &whole_key, &reference).await? {
            Ok(contenders) => {
                let figure =
                    contenders.compare(&format!("{name}, TLS 1.3 handshake"), effort).await?;
                figures.push(match name {
                    "fast" => figure.engine_target(AtMost(1.9), AtMost(1.8)),
                    _ => figure,
                });
            }
            Err(skipped) => notes.push(skipped),
        }
    }
    notes.dedup();
    figures.extend(p384(&rig, effort).await?);
    figures.extend(frost(&rig, effort).await?);
    figures.push(idle(&rig, effort).await?);
    Ok(Section { figures, notes })
}

/// The CPU of all nodes for a refresh and whatever follows it.
async fn epoch_cost(rig: &Rig, effort: Effort) -> Outcome<Duration> {
    let (pause, epochs) = (Duration::from_millis(400), effort.pick(20, 1));
    sleep(pause).await;
    let before = rig.node_cpu()?;
    for _ in 0..epochs {
        rig.key.refresh().await?;
        sleep(pause).await;
    }
    Ok((rig.node_cpu()? - before) / epochs)
}

/// By now the nodes are in two committees, each of which replaces their link keys.
async fn idle(rig: &Rig, effort: Effort) -> Outcome<Figure> {
    rig.admin.configure(None, Some(Duration::from_secs(60))).await?;
    let before = rig.nodes.iter().map(|node| node.cpu()).collect::<Outcome<Vec<_>>>()?;
    let started = Instant::now();
    sleep(Duration::from_secs(effort.pick(120, 1))).await;
    let percent = highest(rig.nodes.iter().zip(before), |(node, before)| {
        Ok(100.0 * (node.cpu()? - before).div_duration_f64(started.elapsed()))
    })?;
    Ok(Figure::alone("an idle node's CPU, with refreshes", "%", &[percent]).target(AtMost(1.0)))
}

async fn p384(rig: &Rig, effort: Effort) -> Outcome<[Figure; 2]> {
    let key = rig.generate(Curve::P384, Operations::SIGN).await?;
    let (reference, window) = (rig.reference_to(key.name()).await?, effort.window(2000));
    let whole_key = EcdsaKeyPair::generate(&ECDSA_P384_SHA384_FIXED_SIGNING).map_err(broken)?;
    let (mut loaded, mut whole) = (Vec::new(), Vec::new());
    for _ in 0..effort.pick(5, 1) {
        loaded.push(rig.sign_with(&reference, ECDSA, CROWD, window).await?);
        let sign = || whole_key.sign(&SystemRandom::new(), b"").map_err(broken);
        whole.push(cpu_for_each(window / 4, sign)?);
    }
    Ok([
        Figure::beside("P-384, fast, node CPU under load", "µs", &node_cpu(&loaded, NODES), &whole)
            .target(AtMost(3.0)),
        Figure::beside("P-384, fast, agent CPU under load", "µs", &agent_cpu(&loaded), &whole),
    ])
}

async fn frost(rig: &Rig, effort: Effort) -> Outcome<[Figure; 3]> {
    let key = rig.generate(Curve::Ed25519, Operations::SIGN).await?;
    let (reference, window) = (rig.reference_to(key.name()).await?, effort.window(2000));
    let (mut loaded, mut whole, mut lone) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..effort.pick(3, 1) {
        loaded.push(rig.sign_with(&reference, ED25519, CROWD, window).await?);
        whole.push(openssl::ed25519_cost().await?);
        lone.push(rig.sign_with(&reference, ED25519, 1, window).await?);
    }
    let figures = [
        ("Ed25519, node CPU under load", node_cpu(&loaded, THRESHOLD)),
        ("Ed25519, agent CPU under load", agent_cpu(&loaded)),
        ("Ed25519, a lone signature", each(&lone, Spell::wait)),
    ];
    Ok(figures.map(|(name, ours)| Figure::beside(name, "µs", &ours, &whole)))
}

fn node_cpu(spells: &[Spell], signers: u8) -> Vec<f64> {
    each(spells, |spell| micros(spell.node_cpu) / spell.signatures / f64::from(signers))
}

fn agent_cpu(spells: &[Spell]) -> Vec<f64> {
    each(spells, |spell| micros(spell.agent_cpu) / spell.signatures)
}
