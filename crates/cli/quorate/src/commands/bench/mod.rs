//! `quorate bench`: the latency model of a cluster, and what `tools/bench` shares with it.

pub mod cluster;
pub mod latency;
pub mod openssl;
pub mod procfs;
pub mod report;

use std::time::Duration;

use tracing::{info, warn};

use self::report::Report;
use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::process::StopSignals;
use crate::terminal::Format;

const GROUP: &str = "latency";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What to measure. The other groups are in the source's tools/bench
    #[arg(long, value_parser = [GROUP], value_name = "GROUP")]
    only: Option<String>,
    /// With --only latency: measure your own cluster, with keys that are erased afterwards
    #[arg(long)]
    own_cluster: bool,
    #[command(flatten)]
    options: Options,
}

// The flags that `tools/bench` has too. Clap would show a doc comment as the command's help.
#[derive(clap::Args)]
pub struct Options {
    /// Take a few short samples, which show that it works and little else
    #[arg(long)]
    quick: bool,
    /// How many callers the latency group has at a time
    #[arg(long, default_value = "10", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    callers: u16,
    #[command(flatten)]
    format: Format,
}

/// How much to measure.
#[derive(Clone, Copy)]
pub struct Effort {
    pub is_quick: bool,
}

impl Effort {
    pub fn pick<T>(self, full: T, quick: T) -> T {
        if self.is_quick { quick } else { full }
    }

    /// The length of a sample that lasts `millis` in a full run.
    pub fn window(self, millis: u64) -> Duration {
        Duration::from_millis(self.pick(millis, millis / 10))
    }
}

pub(crate) async fn run(context: &Context, args: Args) -> Outcome {
    if args.own_cluster && args.only.is_none() {
        return Err(Failure::usage(
            "only one group can use your own cluster",
            "add --only latency",
        ));
    }
    args.options.print(measure(context, &args)).await
}

async fn measure(context: &Context, args: &Args) -> Outcome<Report> {
    let (callers, effort) = (args.options.callers(), args.options.effort());
    let mut report = args.options.empty_report().await?;
    info!("measuring {GROUP}");
    let section = match args.own_cluster {
        true => latency::of_own(context, callers, effort).await,
        false => latency::measure(std::env::current_exe()?, callers, effort).await,
    };
    report.add(GROUP.into(), section.map_err(|it| it.about(GROUP))?);
    Ok(report)
}

impl Options {
    pub fn effort(&self) -> Effort {
        Effort { is_quick: self.quick }
    }

    pub fn callers(&self) -> usize {
        self.callers.into()
    }

    /// A report that so far describes only this machine.
    pub async fn empty_report(&self) -> Outcome<Report> {
        Ok(Report::new(openssl::version("openssl").await?, self.quick))
    }

    /// Prints the report of `measurement`, unless a signal stops it first.
    pub async fn print(&self, measurement: impl Future<Output = Outcome<Report>>) -> Outcome {
        let mut signals = StopSignals::listen()?;
        if cfg!(debug_assertions) {
            warn!("this is a debug build, so its figures say nothing about a release");
        }
        let report = tokio::select! {
            biased;
            _ = signals.next() => return Err(Failure::new("stopped early", "try --quick or --only")),
            report = measurement => report?,
        };
        self.format.print(&report, Report::render)
    }
}

/// Something that the measurement itself relies on has failed.
pub fn broken(what: impl ToString) -> Failure {
    Failure::new(what, "run it again on a quiet machine, or leave this group out with --only")
}
