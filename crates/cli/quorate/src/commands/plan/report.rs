//! One committee's prospects, with what they rest on.

use humantime::format_duration;
use quorate_protocol::Shape;
use serde::Serialize;

use super::World;
use super::best::Limits;
use super::chance::YEAR_SECONDS;
use super::words::percent;
use crate::terminal::table;

#[derive(Serialize)]
pub(super) struct Report {
    nodes: u8,
    threshold: u8,
    /// The chance of theft.
    per_epoch: f64,
    per_year: f64,
    availability: f64,
    /// Given apart, since `availability` rounds to 1 long before this is 0.
    unavailability: f64,
    /// The share of the time without the quorum that a refresh needs.
    refresh_paused: f64,
    loss_per_year: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    latency_ms: Option<f64>,
    assumptions: Vec<String>,
}

impl Report {
    pub(super) fn new(shape: Shape, world: World, limits: Option<&Limits>) -> Self {
        let unavailability = world.short_of(shape.threshold(), shape);
        Self {
            nodes: shape.nodes(),
            threshold: shape.threshold(),
            per_epoch: world.theft_per_epoch(shape),
            per_year: world.theft_per_year(shape),
            availability: 1.0 - unavailability,
            unavailability,
            refresh_paused: world.short_of(shape.default_quorum(), shape),
            loss_per_year: world.loss_per_year(shape),
            cost: limits.map(|limits| limits.cost(shape)),
            latency_ms: limits.and_then(|limits| limits.latency_ms(shape)),
            assumptions: assumptions(world),
        }
    }

    pub(super) fn render(&self) -> String {
        let chance = |it: f64| Some(format!("{it:.2e}"));
        let usable =
            format!("{}, all but {}", percent(self.unavailability), yearly(self.unavailability));
        let rows = [
            ("stolen, in an epoch", chance(self.per_epoch)),
            ("stolen, in a year", chance(self.per_year)),
            ("lost to failed nodes, in a year", chance(self.loss_per_year)),
            ("usable", Some(usable)),
            ("refresh paused", Some(yearly(self.refresh_paused))),
            ("cost", self.cost.map(|cost| cost.to_string())),
            ("latency, by the model", self.latency_ms.map(|it| format!("{it:.2} ms"))),
        ];
        let rows = rows.into_iter().filter_map(|(what, value)| Some([what.into(), value?]));
        let mut text = table(["committee", &format!("{} of {}", self.threshold, self.nodes)], rows);
        text += "\nThis assumes that:\n";
        text.extend(self.assumptions.iter().map(|it| format!("- {it}\n")));
        text
    }
}

fn assumptions(world: World) -> Vec<String> {
    let [epoch, attack, life, repair] =
        [world.epoch, world.attack_time, world.node_life, world.repair_time].map(format_duration);
    vec![
        "nodes are robbed and fail independently: they share no host, admin, site or bug".into(),
        format!(
            "all nodes are always under attack, and stealing a share takes {attack} on average"
        ),
        format!("a refresh comes every {epoch}, never pauses, and makes the attacker start again"),
        "no intruder stays on a node, where they would get each new share".into(),
        format!("each node is up {} of the time", percent(1.0 - world.uptime)),
        format!("a disk lasts {life} and its node is replaced in {repair}, on average"),
        "there is no backup".into(),
    ]
}

fn yearly(share: f64) -> String {
    let seconds = share * YEAR_SECONDS;
    let units = [(86_400.0, "days"), (3600.0, "hours"), (60.0, "minutes"), (1.0, "seconds")];
    match units.into_iter().find(|(length, _)| seconds >= *length) {
        Some((length, unit)) => format!("{:.1} {unit} a year", seconds / length),
        None => format!("{seconds:.1e} seconds a year"),
    }
}
