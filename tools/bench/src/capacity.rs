//! A model of the cores that a large load takes: the CPU for one request here, times the rate.

use quorate::failure::Outcome;
use quorate_client::{Curve, Operations};
use quorate_protocol::curve::MAX_BATCH;

use super::curves::OPENSSL_P256;
use super::ecdsa::ECDSA;
use super::report::{Figure, Section, each};
use super::rig::{CROWD, NODES, Rig, Spell, THRESHOLD};
use super::usage::micros;
use super::{Effort, openssl, wraps};

const UNWRAPS: f64 = 1e6;
const HANDSHAKES: f64 = 1e5;

/// Microseconds of CPU for one request.
struct Cost {
    callers: f64,
    nodes: f64,
    whole_key: f64,
}

pub(super) async fn measure(effort: Effort) -> Outcome<Section> {
    let (rig, window) = (Rig::start().await?, effort.window(2000));
    let signer = rig.generate(Curve::P256, Operations::SIGN).await?;
    let signer = rig.reference_to(signer.name()).await?;
    rig.admin.generate("data", Curve::P256, Operations::STORAGE, &Default::default()).await?;
    let sealers = rig.client.key("data").await?.recipient()?.sealers(effort.pick(MAX_BATCH, 64));
    let batch: Vec<_> = sealers.iter().map(|sealer| sealer.wrap()).collect();

    let [mut unwraps, mut rsa, mut ecdsa] = [const { Vec::new() }; 3];
    for _ in 0..effort.pick(3, 1) {
        let spent = wraps::unwrap_cost(&rig, &batch, window).await?;
        let [callers, nodes] = spent.map(|spent| micros(spent) / batch.len() as f64);
        unwraps.push(Cost {
            callers,
            nodes,
            whole_key: openssl::agreement_cost(OPENSSL_P256).await?,
        });
        rsa.push(Cost::of(&rig.sign(CROWD, window).await?, openssl::signing_cost().await?));
        let spell = rig.sign_with(&signer, ECDSA, CROWD, window).await?;
        ecdsa.push(Cost::of(&spell, openssl::ecdsa_cost().await?));
    }

    let mut figures = Vec::new();
    for (load, rate, costs, callers) in [
        ("unwraps", UNWRAPS, unwraps, "clients"),
        ("RSA-2048 handshakes", HANDSHAKES, rsa, "agents"),
        ("ECDSA handshakes", HANDSHAKES, ecdsa, "agents"),
    ] {
        let cores = |role: fn(&Cost) -> f64| each(&costs, |cost| role(cost) * rate / 1e6);
        for (role, ours) in [("nodes", cores(|it| it.nodes)), (callers, cores(|it| it.callers))] {
            let name = format!("model: {rate} {load} a second, all {role}");
            figures.push(Figure::beside(name, "cores", &ours, &cores(|it| it.whole_key)));
        }
    }
    let notes = vec![
        format!(
            "A model, not a measurement: the CPU of a {THRESHOLD}-of-{NODES} cluster under load, scaled."
        ),
        "It assumes full cores like these, and leaves out the network and the rest of TLS.".into(),
        "Baseline: the same model for whole keys, from `openssl speed`.".into(),
    ];
    Ok(Section { figures, notes })
}

impl Cost {
    fn of(spell: &Spell, whole_key: f64) -> Self {
        let [callers, nodes] =
            [spell.agent_cpu, spell.node_cpu].map(|it| micros(it) / spell.signatures);
        Self { callers, nodes, whole_key }
    }
}
