//! Requests for each second of CPU at the HTTP door, and at Vault Transit's decrypt.

pub(super) mod aws;
mod load;
mod tls;
pub(super) mod transit;
mod vault;

use quorate::failure::Outcome;
use quorate_client::{Curve, Key, Operations};
use serde_json::json;

use self::load::Call;
pub(super) use self::load::{Connections, Server};
pub(super) use self::tls::require_tls;
use self::vault::Vault;
use super::Effort;
use super::report::{Figure, Section, Target};
use super::rig::{CROWD, Rig};

pub(super) async fn measure(effort: Effort) -> Outcome<Section> {
    let (rig, vault) = (Rig::start().await?, Vault::start().await?);
    let our_cpu = || Ok(rig.node_cpu()? + rig.agent.cpu()?);
    let (window, mut figures) = (effort.window(2000), Vec::new());
    for curve in [Curve::P256, Curve::Ristretto255] {
        let call = evaluation(&rig, &rig.generate(curve, Operations::STORAGE).await?).await?;
        for callers in [CROWD, 1] {
            let (mut ours, mut theirs) = (Vec::new(), Vec::new());
            for _ in 0..effort.pick(5, 1) {
                ours.push(call.rate(callers, window, our_cpu).await?);
                if let Some(Vault { decrypt, process, .. }) = &vault {
                    theirs.push(decrypt.rate(callers, window, || process.cpu()).await?);
                }
            }
            let (name, unit) = (format!("{curve}, {callers} at a time"), "/CPU-s");
            figures.push(match (&vault, callers) {
                (None, _) => Figure::alone(name, unit, &ours),
                (_, 1) => Figure::beside(name, unit, &ours, &theirs),
                _ => Figure::beside(name, unit, &ours, &theirs)
                    .engine_target(Target::AtLeast(2.0), Target::AtLeast(0.91)),
            });
        }
    }
    let notes = vec![
        "One point a request, with keep-alive and no TLS. CPU: the agent's and all nodes'.".into(),
        match vault {
            Some(_) => "Baseline: Transit's decrypt in `vault server -dev`, called alike.".into(),
            None => "No baseline: `vault` is not installed.".into(),
        },
    ];
    Ok(Section { figures, notes })
}

/// A request with one point, which has been answered once. Any point costs the same.
pub(super) async fn evaluation(rig: &Rig, key: &Key) -> Outcome<Call> {
    let elements = json!({ "elements": [hex::encode(key.suite()?.1)] });
    let call = Server::door_of(rig).call(&format!("keys/{}/evaluate", key.name()), elements);
    call.once().await?;
    Ok(call)
}
