//! The oblivious-KMS paper's section on HSMs: unwrapping with every share in a PKCS#11 token.

use std::time::{Duration, Instant};

use quorate::failure::Outcome;
use quorate_client::admin::{Confining, Departure, Placing};
use quorate_client::{Curve, Key, Operations};
use quorate_protocol::curve::MAX_BATCH;

use super::Effort;
use super::door::{self, Connections};
use super::okms::CALLERS;
use super::report::{Figure, Section, each};
use super::rig::Rig;
use super::tokens::Tokens;

const NODES: [&str; 3] = ["node-1", "node-2", "node-3"];
const KEY: &str = "confined";
/// The default.
const SESSIONS: u8 = 2;

pub(super) async fn measure(effort: Effort) -> Outcome<Section> {
    let rig = Rig::start().await?;
    let in_software = rig.generate(Curve::P256, Operations::STORAGE).await?;
    rig.admin.generate(KEY, Curve::P256, Operations::STORAGE, &Placing::default()).await?;
    let Some(mut tokens) = Tokens::make(&rig, &NODES).await? else {
        return Ok(Section::skipped("SoftHSM2 is not installed"));
    };
    for node in NODES {
        tokens.attach(node, node, SESSIONS).await?;
    }
    let confining = Confining { nodes: NODES.map(String::from).into(), is_for_good: true };
    rig.admin.confine(KEY, &Placing::default(), &confining, Departure::MustConfirm).await?;
    let confined = rig.client.key(KEY).await?;

    let (mut ours, mut theirs, batch) = (Vec::new(), Vec::new(), effort.pick(MAX_BATCH, 16));
    for _ in 0..effort.pick(5, 1) {
        ours.push(rates(&rig, &confined, batch, effort.window(1000)).await?);
        theirs.push(rates(&rig, &in_software, batch, effort.window(500)).await?);
    }
    let names = [
        "unwraps at the door, 1 at a time".into(),
        format!("unwraps at the door, {CALLERS} at a time"),
        format!("unwraps in batches of {batch}"),
    ];
    let figure = |(at, name): (usize, String)| {
        Figure::beside(name, "/s", &each(&ours, |it| it[at]), &each(&theirs, |it| it[at]))
    };
    let notes = [
        "2 of 3 on P-256, each share in a SoftHSM2 token. Batches go through the client library.",
        "Baseline: a key whose shares are in software, on the same nodes.",
    ];
    let figures = names.into_iter().enumerate().map(figure).collect();
    Ok(Section { figures, notes: notes.map(String::from).into() })
}

/// Unwraps a second: for a lone caller, for a crowd, and in batches.
async fn rates(rig: &Rig, key: &Key, batch: usize, window: Duration) -> Outcome<[f64; 3]> {
    let call = door::evaluation(rig, key).await?;
    let lone = call.rate_by_clock(1, Connections::Kept, window).await?;
    let crowd = call.rate_by_clock(CALLERS, Connections::Kept, window).await?;

    let sealers = key.recipient()?.sealers(batch);
    let wraps: Vec<_> = sealers.iter().map(|sealer| sealer.wrap()).collect();
    let (started, mut count) = (Instant::now(), 0);
    while count == 0 || started.elapsed() < window {
        count += rig.client.unwrap(&wraps).await?.into_iter().collect::<Result<Vec<_>, _>>()?.len();
    }
    Ok([lone, crowd, count as f64 / started.elapsed().as_secs_f64()])
}
