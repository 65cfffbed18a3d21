//! Searches several nodes' logs as one, in order of time.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use quorate_audit::{Entry, Line, Merged, Merger};
use quorate_client::{Absent, LogError};
use quorate_wire::pb::LogQuery;
use quorate_wire::printable;
use serde::Serialize;

use super::source::Source;
use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::terminal::{or_dash, parse_time, timestamp};

#[derive(clap::Args)]
pub(crate) struct Args {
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
    /// Only what was refused
    #[arg(long)]
    refusals: bool,
    /// A date or time in UTC, or how long ago
    #[arg(long, value_name = "TIME", value_parser = |text: &str| parse_time(text, u64::saturating_sub).map(second))]
    since: Option<String>,
    /// The same, for the first moment to leave out
    #[arg(long, value_name = "TIME", value_parser = |text: &str| parse_time(text, u64::saturating_sub).map(second))]
    until: Option<String>,
    /// Show each node's own line for a use, and not one line for all
    #[arg(long)]
    each_node: bool,
    /// Print a JSON object on each line
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    /// The node whose line this is.
    node: &'a str,
    /// All that have such a line.
    nodes: Vec<&'a str>,
    #[serde(flatten)]
    line: Line,
}

pub(super) async fn run(context: &Context, args: Args) -> Outcome {
    let Args { nodes, dir, key, caller, refusals, since, until, each_node, json } = args;
    let query = LogQuery { key, caller, refusals, since, until, from: None };
    let mut sources: Vec<_> = if dir.is_empty() {
        let logs = context.client()?.logs(&nodes).await?;
        logs.into_iter().map(|log| Source::node(log, &query)).collect()
    } else {
        dir.iter().map(|dir| Source::folder(dir, &query)).collect::<Outcome<_>>()?
    };
    match print(&mut sources, each_node, json).await {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
        printed => printed?,
    }

    let is_denied = |source: &Source| matches!(source.gap, Some(LogError::Denied(_)));
    let hint = if !dir.is_empty() {
        "check the folder with `quorate audit verify`"
    } else if sources.iter().all(is_denied) {
        "run this in a home that `quorate admin list` shows, and that is not suspended"
    } else {
        "see `quorate status`, or name the other nodes with --nodes"
    };
    let gap = |source: Source| Some((printable(&source.name), source.gap?.to_string()));
    let gaps: Absent = sources.into_iter().filter_map(gap).collect();
    match gaps.0.is_empty() {
        true => Ok(()),
        false => Err(Failure::new(format!("could not read the whole log of {gaps}"), hint)),
    }
}

async fn print(sources: &mut [Source], each_node: bool, json: bool) -> io::Result<()> {
    let names = Vec::from_iter(sources.iter().map(|source| source.name.clone()));
    let mut out = BufWriter::new(io::stdout().lock());
    let mut write = |Merged { line, mut logs }| {
        let node = &names[logs[0]];
        logs.sort_unstable();
        let row = Row { node, nodes: logs.iter().map(|at| &*names[*at]).collect(), line };
        let text = if json { serde_json::to_string(&row)? } else { describe(&row) };
        writeln!(out, "{text}")
    };

    let (mut heads, mut merger) = (Vec::new(), Merger::default());
    for source in &mut *sources {
        heads.push(source.next().await);
    }
    while let Some(at) = earliest(&heads) {
        let line = std::mem::replace(&mut heads[at], sources[at].next().await);
        let line = line.expect("it was the earliest");
        if each_node {
            write(Merged { line, logs: vec![at] })?;
        } else {
            merger.push(at, line);
            std::iter::from_fn(|| merger.pop_complete()).try_for_each(&mut write)?;
        }
    }
    std::iter::from_fn(|| merger.pop()).try_for_each(write)?;
    out.flush()
}

fn earliest(heads: &[Option<Line>]) -> Option<usize> {
    let times = heads.iter().enumerate().filter_map(|(at, head)| Some((&head.as_ref()?.time, at)));
    times.min().map(|(_, at)| at)
}

/// What every time in that second starts with, so that text compares as time does.
fn second(unix_time: u64) -> String {
    timestamp(unix_time).trim_end_matches('Z').into()
}

fn describe(Row { nodes, line, .. }: &Row) -> String {
    let Entry { caller, key, operation, outcome, count, detail, .. } = &line.entry;
    let (caller, key) = (or_dash(caller.as_ref()), or_dash(key.as_ref()));
    let (nodes, count) = (nodes.join(","), count.map(|count| format!("x{count}")));
    let fields = [&*line.time, &nodes, &caller, operation, &key, outcome];
    let fields = fields.into_iter().chain(count.as_deref()).chain(detail.as_deref());
    Vec::from_iter(fields.map(printable)).join("  ")
}
