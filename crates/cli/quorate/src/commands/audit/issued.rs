//! Lists what the nodes have read and agreed to sign, once each.

use std::collections::{BTreeSet, HashMap};

use quorate_audit::{Entry, Event, Line};
use quorate_catalog::Issuance;
use quorate_wire::pb::{LogQuery, Operation};
use quorate_wire::printable;
use serde::Serialize;
use tracing::warn;

use super::selection::Selection;
use crate::context::Context;
use crate::failure::Outcome;
use crate::terminal::{Format, or_dash, table};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    format: Format,
}

/// All that a line says of a signature. Only equal ones share a row, so no log can alter another's.
#[derive(PartialEq, Eq, Hash, Serialize)]
struct Signed {
    caller: Option<String>,
    key: Option<String>,
    version: Option<u32>,
    #[serde(flatten)]
    issuance: Box<Issuance>,
}

#[derive(Serialize)]
struct Row {
    /// Of the earliest line.
    time: String,
    nodes: BTreeSet<String>,
    #[serde(flatten)]
    signed: Signed,
}

#[derive(Default)]
struct Findings {
    issued: HashMap<Signed, (String, BTreeSet<String>)>,
    /// When each key last signed for each caller with no node reading the message.
    unread: HashMap<(Option<String>, Option<String>), String>,
    /// The nodes that could not write some of their entries.
    lossy: BTreeSet<String>,
}

pub(super) async fn run(context: &Context, Args { selection, format }: Args) -> Outcome {
    let (mut findings, mut sources) = (Findings::default(), Vec::new());
    // In this order, a line that is pruned meanwhile is found in one place or the other.
    for kept in [false, true] {
        for mut source in selection.open(context, LogQuery { kept, ..Default::default() }).await? {
            while let Some(line) = source.next().await {
                findings.add(&source.name, line);
            }
            sources.push(source);
        }
    }
    let Findings { issued, unread, lossy } = findings;
    let row = |(signed, (time, nodes))| Row { time, nodes, signed };
    let mut rows = Vec::from_iter(issued.into_iter().map(row));
    rows.sort_by(|a, b| {
        (&a.time, &a.signed.issuance.sha256).cmp(&(&b.time, &b.signed.issuance.sha256))
    });
    format.print(&rows, |rows| {
        let heading =
            ["TIME", "NODES", "CALLER", "KEY", "KIND", "SERIAL", "FROM", "UNTIL", "NOTE", "NAMES"];
        table(heading, rows.iter().map(cells))
    })?;

    let issuers = BTreeSet::from_iter(rows.iter().map(|row| &row.signed.key));
    for ((key, caller), time) in BTreeSet::from_iter(&unread) {
        if issuers.is_empty() || issuers.contains(key) {
            let [key, caller] = [key, caller].map(|name| printable(&or_dash(name.as_ref())));
            let time = printable(time);
            warn!(
                "not listed: what {caller} signed with {key} under no restriction, last at {time}"
            );
        }
    }
    for node in lossy {
        warn!(
            "{} has lost entries, which may be of CRLs, OCSP responses or tokens",
            printable(&node)
        );
    }
    if selection.misses_former_nodes(context)? {
        warn!(
            "a node that is gone may have had the only record of something; read its folder with --dir"
        );
    }
    selection.require_whole(sources)
}

impl Findings {
    fn add(&mut self, node: &str, Line { time, entry, .. }: Line) {
        let Entry { event, caller, key, version, operation, outcome, detail, issued, .. } = entry;
        let is_signature = event == Event::Use && operation == Operation::Sign.word();
        if let Some(issuance) = issued {
            let row = self.issued.entry(Signed { caller, key, version, issuance });
            let (first, nodes) = row.or_insert_with(|| (time.clone(), BTreeSet::new()));
            *first = time.min(std::mem::take(first));
            nodes.insert(node.into());
        } else if event == Event::Log && outcome == "lost" {
            self.lossy.insert(node.into());
        } else if is_signature && detail.as_deref() != Some(Entry::RESTRICTED) {
            let last = self.unread.entry((key, caller)).or_default();
            *last = time.max(std::mem::take(last));
        }
    }
}

fn cells(Row { time, nodes, signed: Signed { caller, key, issuance, .. } }: &Row) -> [String; 10] {
    let Issuance { kind, serial, names, not_before, not_after, note, .. } = &**issuance;
    let text = |text: &Option<String>| or_dash(text.as_deref().map(printable));
    let list = |items: Vec<&String>| {
        let shown = Vec::from_iter(items.into_iter().map(|item| printable(item))).join(",");
        or_dash(Some(shown).filter(|shown| !shown.is_empty()))
    };
    [
        printable(time),
        list(nodes.iter().collect()),
        text(caller),
        text(key),
        kind.to_string(),
        text(serial),
        text(not_before),
        text(not_after),
        text(note),
        list(names.iter().collect()),
    ]
}
