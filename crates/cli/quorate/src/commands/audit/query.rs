//! Searches several nodes' logs as one, in order of time.

use std::io::{self, BufWriter, Write};

use quorate_audit::{Entry, Line, Merged, Merger};
use quorate_wire::pb::LogQuery;
use quorate_wire::printable;
use serde::Serialize;

use super::selection::Selection;
use super::source::Source;
use crate::context::Context;
use crate::failure::Outcome;
use crate::terminal::or_dash;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Only what was refused
    #[arg(long)]
    refusals: bool,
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
    let Args { selection, refusals, each_node, json } = args;
    let mut sources = selection.open(context, LogQuery { refusals, ..Default::default() }).await?;
    match print(&mut sources, each_node, json).await {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
        printed => printed?,
    }
    selection.require_whole(sources)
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

fn describe(Row { nodes, line, .. }: &Row) -> String {
    let Entry { caller, key, operation, outcome, count, detail, issued, .. } = &line.entry;
    let (caller, key) = (or_dash(caller.as_ref()), or_dash(key.as_ref()));
    let (nodes, count) = (nodes.join(","), count.map(|count| format!("x{count}")));
    let fields = [&*line.time, &nodes, &caller, operation, &key, outcome];
    let issued = issued.as_ref().map(|it| format!("for {} {}", it.kind, it.names.join(",")));
    let fields = fields
        .into_iter()
        .chain([&count, detail, &issued].into_iter().flatten().map(String::as_str));
    Vec::from_iter(fields.map(printable)).join("  ")
}
