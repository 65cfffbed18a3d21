//! Committees and chances, as the planner words them.

use quorate_protocol::Shape;

pub(super) fn name(shape: Shape) -> String {
    format!("{} of {}", shape.threshold(), shape.nodes())
}

/// What is left of 100% after `downtime`.
pub(super) fn percent(downtime: f64) -> String {
    match ((1.0 - downtime) * 1e11).round() / 1e9 {
        100.0 if downtime > 0.0 => "over 99.999999999%".into(),
        percent => format!("{percent}%"),
    }
}
