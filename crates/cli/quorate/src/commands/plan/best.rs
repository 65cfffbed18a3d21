//! The search for the safest committee, and what to say when there is none.

use std::time::Duration;

use quorate_protocol::{MAX_NODES, Shape};

use super::latency::Model;
use super::words::{name, percent};
use super::{World, fraction, span};
use crate::failure::{Failure, Outcome};

#[derive(clap::Args)]
pub(crate) struct Limits {
    /// The most that all nodes may cost
    #[arg(long, value_name = "AMOUNT", value_parser = amount)]
    budget: f64,
    /// What one node costs, in the same currency and period
    #[arg(long, value_name = "AMOUNT", value_parser = amount)]
    node_cost: f64,
    /// The longest that the latency model may give
    #[arg(long, value_name = "TIME", value_parser = span, requires = "latency_model")]
    max_latency: Option<Duration>,
    /// Milliseconds as c0 + c1*n + c2*k + c3*n/k, from `quorate bench --only latency`
    #[arg(long, value_name = "C0,C1,C2,C3", allow_hyphen_values = true)]
    latency_model: Option<Model>,
    /// The least share of the time for which the key must be usable, as 99.999%
    #[arg(long, value_name = "SHARE", value_parser = fraction)]
    min_availability: Option<f64>,
}

impl Limits {
    /// The safest committee within the limits, and of equally safe ones the smallest.
    pub(super) fn safest(&self, world: &World) -> Outcome<Shape> {
        // A threshold of 1 puts the whole key on each node.
        let thresholds = |nodes| (2..=nodes).filter_map(move |k| Shape::new(k, nodes).ok());
        let all: Vec<_> = (2..=MAX_NODES.into()).flat_map(thresholds).collect();
        let among = |shapes: &[Shape], keep: &dyn Fn(Shape) -> bool| -> Vec<_> {
            shapes.iter().copied().filter(|shape| keep(*shape)).collect()
        };
        let downtime = |shape: Shape| world.short_of(shape.threshold(), shape);
        // A fit that gives no time at all has left its range, and promises nothing.
        let latency =
            |shape| self.latency_ms(shape).filter(|ms| *ms > 0.0).unwrap_or(f64::INFINITY);
        let is_quick = |shape| {
            self.max_latency.is_none_or(|max| within(latency(shape), max.as_secs_f64() * 1e3))
        };
        let is_up =
            |shape| self.min_availability.is_none_or(|it| within(downtime(shape), 1.0 - it));

        let affordable = among(&all, &|shape| within(self.cost(shape), self.budget));
        let quick = among(&affordable, &is_quick);
        if let Some(best) = least(&among(&quick, &is_up), |shape| world.theft_per_epoch(shape)) {
            return Ok(best);
        }

        let problem = match (least(&quick, downtime), least(&affordable, latency)) {
            (Some(nearest), _) => format!(
                "--min-availability rules out every committee within the other limits: the nearest \
                 is {}, at {}",
                name(nearest),
                percent(downtime(nearest))
            ),
            (_, Some(nearest)) => format!(
                "--max-latency rules out every committee within the budget: the nearest is {}, at \
                 {:.2} ms",
                name(nearest),
                latency(nearest)
            ),
            _ => format!(
                "--budget rules out every committee: the nearest is {}, at {}",
                name(all[0]),
                self.cost(all[0])
            ),
        };
        let hint = match among(&all, &|shape| is_quick(shape) && is_up(shape)).first() {
            Some(&it) => format!("a budget of {} allows {}", self.cost(it), name(it)),
            None => format!("no budget helps with at most {MAX_NODES} nodes, so relax the limits"),
        };
        Err(Failure::new(problem, hint))
    }

    pub(super) fn cost(&self, shape: Shape) -> f64 {
        // Rounded, so that three nodes at 0.1 cost 0.3.
        (f64::from(shape.nodes()) * self.node_cost * 1e9).round() / 1e9
    }

    pub(super) fn latency_ms(&self, shape: Shape) -> Option<f64> {
        self.latency_model.map(|model| model.milliseconds(shape))
    }
}

/// A value that equals its limit on paper may be above it in binary.
fn within(value: f64, limit: f64) -> bool {
    value <= limit * (1.0 + 1e-9)
}

fn least(shapes: &[Shape], measure: impl Fn(Shape) -> f64) -> Option<Shape> {
    shapes.iter().copied().min_by(|a, b| measure(*a).total_cmp(&measure(*b)))
}

fn amount(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim().parse().ok().filter(|it| (0.0..=1e15).contains(it));
    amount.ok_or("expected a plain number such as 910 or 12.50, with no currency or separators")
}
