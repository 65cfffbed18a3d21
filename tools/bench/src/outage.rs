//! How long ECDSA handshakes take as a node fails just after a refresh.

use std::time::Duration;

use quorate::failure::Outcome;
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256};
use rustix::process::Signal;
use tokio::time::sleep;

use super::handshake::{Contenders, Program};
use super::report::{Figure, Section, Target};
use super::rig::Rig;
use super::{Effort, broken};

const EPOCH: Duration = Duration::from_secs(5);
const CLIENTS: u16 = 4;

pub(super) async fn measure(effort: Effort) -> Outcome<Section> {
    let mut figures = Vec::new();
    for (nodes, threshold) in [(3, 2), (5, 3)].into_iter().take(effort.pick(2, 1)) {
        for (fault, signal) in [("killed", Signal::KILL), ("stopped", Signal::STOP)] {
            let mut slowest = 0.0_f64;
            for victim in 0..effort.pick(nodes, 1) {
                match trial((nodes, threshold), victim.into(), signal, effort).await? {
                    Ok(wait) => slowest = slowest.max(wait.as_secs_f64()),
                    Err(skipped) => return Ok(Section { figures, notes: vec![skipped] }),
                }
            }
            let name = format!("slowest handshake, {threshold} of {nodes}, a node {fault}");
            figures.push(Figure::alone(name, "s", &[slowest]).target(Target::AtMost(0.5)));
        }
    }
    let notes = vec![
        format!("P-256 behind nginx, with {CLIENTS} clients and epochs of {} s.", EPOCH.as_secs()),
        "Each node fails in turn, in a fresh cluster. A handshake that fails ends the run.".into(),
    ];
    Ok(Section { figures, notes })
}

/// The slowest handshake from before the fault until after the refresh that follows it.
async fn trial(
    shape: (u8, u8),
    victim: usize,
    signal: Signal,
    effort: Effort,
) -> Outcome<Result<Duration, String>> {
    let rig = Rig::with(shape.0, &[]).await?;
    let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).map_err(broken)?;
    let reference = rig.import("site", &key, shape).await?;
    rig.admin.configure(None, Some(EPOCH)).await?;
    let contenders = match Contenders::start(&rig, Program::NginxWorkers, &key, &reference).await? {
        Ok(contenders) => contenders,
        Err(skipped) => return Ok(Err(skipped)),
    };
    let site = rig.client.key("site").await?;
    let fault = async {
        sleep(effort.window(500)).await;
        site.refresh().await?;
        rig.nodes[victim].signal(signal)
    };
    let (slowest, fault) = tokio::join!(contenders.slowest(CLIENTS, effort.window(8000)), fault);
    fault.and(slowest.map(Ok))
}
