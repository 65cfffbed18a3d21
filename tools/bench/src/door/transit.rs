//! The CPU of a request to the Transit API, here and in Vault with whole keys.

use base64ct::{Base64, Encoding};
use quorate::failure::Outcome;
use quorate_client::admin::Placing;
use quorate_client::{Curve, Operations};
use serde_json::json;

use super::load::Server;
use super::vault::Vault;
use crate::Effort;
use crate::report::{Figure, Section, Target};
use crate::rig::{CROWD, Rig};

pub(crate) async fn measure(effort: Effort) -> Outcome<Section> {
    let (rig, vault) = (Rig::start().await?, Vault::start().await?);
    let (door, mut cases) = (Server::door_of(&rig), Vec::new());
    for (curve, targets) in [(Curve::P256, [0.5, 1.0]), (Curve::Ristretto255, [0.6, 1.0])] {
        let ours = door.decryption(rig.generate(curve, Operations::STORAGE).await?.name()).await?;
        let theirs = vault.as_ref().map(|vault| vault.decrypt.clone());
        cases.push((format!("decrypt, {curve}"), ours, theirs, targets));
    }
    rig.admin.generate("signer", Curve::P256, Operations::SIGN, &Placing::default()).await?;
    if let Some(Vault { server, .. }) = &vault {
        server.call("transit/keys/signer", json!({ "type": "ecdsa-p256" })).once().await?;
    }
    let input = json!({ "input": Base64::encode_string(&[0; 32]) });
    let sign = |server: &Server| server.call("transit/sign/signer", input.clone());
    cases.push((
        "ECDSA sign".into(),
        sign(&door),
        vault.as_ref().map(|it| sign(&it.server)),
        [0.7, 0.9],
    ));

    let our_cpu = || Ok(rig.node_cpu()? + rig.agent.cpu()?);
    let (window, mut figures) = (effort.window(2000), Vec::new());
    for (name, call, baseline, targets) in cases {
        let [with_ifma, without] = targets.map(Target::AtMost);
        call.once().await?;
        for callers in [CROWD, 1] {
            let (mut ours, mut theirs) = (Vec::new(), Vec::new());
            for _ in 0..effort.pick(5, 1) {
                ours.push(1e6 / call.rate(callers, window, our_cpu).await?);
                if let Some((call, vault)) = baseline.as_ref().zip(vault.as_ref()) {
                    theirs.push(1e6 / call.rate(callers, window, || vault.process.cpu()).await?);
                }
            }
            let name = format!("{name}, {callers} at a time");
            figures.push(match (&vault, callers) {
                (None, _) => Figure::alone(name, "µs", &ours),
                (_, 1) => Figure::beside(name, "µs", &ours, &theirs),
                _ => Figure::beside(name, "µs", &ours, &theirs).engine_target(with_ifma, without),
            });
        }
    }
    let notes = vec![
        "32 bytes a request, with keep-alive and no TLS. CPU: the agent's and all nodes'.".into(),
        match vault {
            Some(_) => "Baseline: `vault server -dev`, with AES-256-GCM and P-256 keys.".into(),
            None => "No baseline: `vault` is not installed.".into(),
        },
    ];
    Ok(Section { figures, notes })
}
