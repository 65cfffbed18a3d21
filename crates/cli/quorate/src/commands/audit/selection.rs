//! Which logs to search, and for whose lines.

use std::collections::BTreeSet;
use std::path::PathBuf;

use quorate_client::{Absent, LogError};
use quorate_wire::pb::LogQuery;
use quorate_wire::printable;

use super::source::Source;
use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::terminal::{parse_time, timestamp};

#[derive(clap::Args)]
pub(super) struct Selection {
    /// Ask only these nodes [default: all]
    #[arg(long, value_delimiter = ',', value_name = "NODE,...")]
    nodes: Vec<String>,
    /// Read nodes' folders, and ask no node. A use shows only on the nodes that took part, so give those of all
    #[arg(long, num_args = 1.., conflicts_with = "nodes")]
    dir: Vec<PathBuf>,
    #[arg(long, value_name = "NAME")]
    key: Option<String>,
    /// A client, or an admin
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
    /// A date or time in UTC, or how long ago
    #[arg(long, value_name = "TIME", value_parser = |text: &str| parse_time(text, u64::saturating_sub).map(second))]
    since: Option<String>,
    /// The same, for the first moment to leave out
    #[arg(long, value_name = "TIME", value_parser = |text: &str| parse_time(text, u64::saturating_sub).map(second))]
    until: Option<String>,
}

impl Selection {
    /// Starts the search in each log, with the `rest` of a query.
    pub(super) async fn open(&self, context: &Context, rest: LogQuery) -> Outcome<Vec<Source>> {
        let (key, caller) = (self.key.clone(), self.caller.clone());
        let query =
            LogQuery { key, caller, since: self.since.clone(), until: self.until.clone(), ..rest };
        if !self.dir.is_empty() {
            return self.dir.iter().map(|dir| Source::folder(dir, &query)).collect();
        }
        let logs = context.client()?.logs(&self.nodes).await?;
        Ok(logs.into_iter().map(|log| Source::node(log, &query)).collect())
    }

    /// Whether the search asks the nodes, and some that the cluster had are gone.
    pub(super) fn misses_former_nodes(&self, context: &Context) -> Outcome<bool> {
        Ok(self.dir.is_empty() && context.client()?.has_former_nodes())
    }

    /// Fails if a search that has ended may have missed lines.
    pub(super) fn require_whole(&self, sources: Vec<Source>) -> Outcome {
        let is_denied = |source: &Source| matches!(source.gap, Some(LogError::Denied(_)));
        let hint = if !self.dir.is_empty() {
            "check the folder with `quorate audit verify`"
        } else if sources.iter().all(is_denied) {
            "run this in a home that `quorate admin list` shows, and that is not suspended"
        } else {
            "see `quorate status`, or name the other nodes with --nodes"
        };
        let gap = |source: Source| Some((printable(&source.name), source.gap?.to_string()));
        let gaps = Absent::from_iter(BTreeSet::from_iter(sources.into_iter().filter_map(gap)));
        match gaps.0.is_empty() {
            true => Ok(()),
            false => Err(Failure::new(format!("could not read the whole log of {gaps}"), hint)),
        }
    }
}

/// What every time in that second starts with, so that text compares as time does.
fn second(unix_time: u64) -> String {
    timestamp(unix_time).trim_end_matches('Z').into()
}
