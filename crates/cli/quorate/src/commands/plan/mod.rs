//! `quorate plan`: which threshold, how many nodes and how long an epoch.
//!
//! docs/operate/planning.md gives the models and their assumptions.

mod best;
mod chance;
pub(crate) mod latency;
mod report;
mod words;

use std::time::Duration;

use quorate_catalog::{MAX_REFRESH_INTERVAL, MIN_REFRESH_INTERVAL};
use quorate_protocol::Shape;

use self::best::Limits;
use self::report::Report;
use crate::failure::{Failure, Outcome};
use crate::terminal::Format;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Give the chances that a key is stolen, unusable or lost
    Risk {
        /// How many nodes hold a share
        #[arg(long, value_name = "N")]
        nodes: usize,
        /// How many of them it takes
        #[arg(long, value_name = "K")]
        threshold: usize,
        #[command(flatten)]
        world: World,
        #[command(flatten)]
        format: Format,
    },
    /// Find the committee that is hardest to rob, within a budget and a latency limit
    Best {
        #[command(flatten)]
        limits: Limits,
        #[command(flatten)]
        world: World,
        #[command(flatten)]
        format: Format,
    },
}

/// What is taken to hold for each node, whatever happens to the others.
#[derive(Clone, Copy, clap::Args)]
pub(crate) struct World {
    /// The time between refreshes
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = epoch)]
    epoch: Duration,
    /// The mean time that it takes to steal one node's share
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = span)]
    attack_time: Duration,
    /// How much of the time a node is up, as 99.9% or 0.999
    #[arg(long, value_name = "SHARE", default_value = "99.9%", value_parser = fraction)]
    uptime: f64,
    /// The mean time until a node loses its disk
    #[arg(long, value_name = "TIME", default_value = "5y", value_parser = span)]
    node_life: Duration,
    /// The mean time until such a node has been replaced and has a share
    #[arg(long, value_name = "TIME", default_value = "1d", value_parser = span)]
    repair_time: Duration,
}

pub(crate) fn run(command: Command) -> Outcome {
    match command {
        Command::Risk { nodes, threshold, world, format } => {
            let shape = Shape::new(threshold, nodes)
                .map_err(|error| Failure::usage(error, "change --threshold or --nodes"))?;
            format.print(&Report::new(shape, world, None), Report::render)
        }
        Command::Best { limits, world, format } => {
            let shape = limits.safest(&world)?;
            format.print(&Report::new(shape, world, Some(&limits)), Report::render)
        }
    }
}

fn span(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text).map_err(|error| error.to_string())? {
        Duration::ZERO => Err("it must be more than zero".into()),
        span => Ok(span),
    }
}

fn epoch(text: &str) -> Result<Duration, String> {
    let is_allowed = |it: &Duration| (MIN_REFRESH_INTERVAL..=MAX_REFRESH_INTERVAL).contains(it);
    Some(span(text)?).filter(is_allowed).ok_or_else(|| "an epoch lasts from 1s to 7d".into())
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    let (number, whole) = text.trim().strip_suffix('%').map_or((text, 1.0), |it| (it, 100.0));
    let fraction = number.trim().parse::<f64>().ok().map(|number| number / whole);
    fraction.filter(|it| (0.0..=1.0).contains(it)).ok_or("expected 0% to 100%, or 0 to 1")
}
