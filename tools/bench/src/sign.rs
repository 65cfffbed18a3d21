//! The CPU that a signature costs the nodes and the agent, transport included.

use quorate::failure::Outcome;

use super::report::{Figure, Section, Target};
use super::rig::{CROWD, NODES, Rig, Spell, THRESHOLD};
use super::usage::micros;
use super::{Effort, openssl};

pub(super) async fn measure(effort: Effort) -> Outcome<Section> {
    let rig = Rig::start().await?;
    let (mut whole, mut lone, mut loaded) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..effort.pick(5, 1) {
        lone.push(rig.sign(1, effort.window(2000)).await?);
        whole.push(openssl::signing_cost().await?);
        loaded.push(rig.sign(CROWD, effort.window(2000)).await?);
    }

    let mut figures = Vec::new();
    for (load, spells) in [("one at a time", lone), ("under load", loaded)] {
        let each = |figure: fn(&Spell) -> f64| spells.iter().map(figure).collect::<Vec<_>>();
        let node = each(|spell| micros(spell.node_cpu) / spell.signatures / f64::from(THRESHOLD));
        let agent = each(|spell| micros(spell.agent_cpu) / spell.signatures);
        let node = Figure::beside(format!("node CPU, {load}"), "µs", &node, &whole);
        figures.extend([
            match load {
                "under load" => node.engine_target(Target::AtMost(1.3), Target::AtMost(2.0)),
                _ => node.ifma_target(Target::AtMost(2.2)),
            },
            Figure::beside(format!("agent CPU, {load}"), "µs", &agent, &whole),
            Figure::alone(format!("signatures, {load}"), "/s", &each(Spell::rate)),
        ]);
    }
    let notes = vec![
        format!("RSA-2048 PSS through the agent's socket, with 1 caller and with {CROWD}."),
        format!(
            "A node's part: the CPU time of all {NODES} nodes over the {THRESHOLD} parts that a \
             signature needs."
        ),
        openssl::SIGNING_METHOD.into(),
    ];
    Ok(Section { figures, notes })
}
