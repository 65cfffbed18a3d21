use std::collections::BTreeMap;
use std::time::Duration;

use quorate_client::status::EngineState;
use quorate_client::status::{Alarm, CommitteeStatus, NodeStatus, Status};

use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::terminal::{Format, MAX_LISTED, or_dash, table};

/// More alarms of one kind are counted, so that they do not bury the other kinds.
const MAX_ALIKE: usize = 20;

pub(crate) type Args = Format;

pub(crate) async fn run(context: &Context, format: Args) -> Outcome {
    let status = context.client()?.status().await?;
    format.print(&status, render)?;
    if status.nodes.iter().any(|node| node.up) {
        return Ok(());
    }
    Err(Failure::new("no node answered", "start the nodes with `quorate node run`"))
}

fn render(status: &Status) -> String {
    let summary = format!(
        "cluster {:.8}, at change {}, refreshes every {}\n",
        status.cluster,
        status.catalog_sequence,
        seconds(status.refresh_seconds)
    );
    let nodes = status.nodes.iter().map(|node| node_row(status, node));
    let mut sections =
        vec![summary, table(["NODE", "ADDRESS", "STATE", "LATENCY", "CATALOG", "ENGINE"], nodes)];
    if !status.keys.is_empty() {
        let committees = status.committees.iter().map(committee_row);
        sections.push(table(["COMMITTEE", "KEYS", "QUORUM", "EPOCH", "AGE"], committees));
        sections.push(match status.keys.len() {
            0..=MAX_LISTED => super::key::table_of(&status.keys),
            count => format!("{count} keys, which `quorate key list` shows\n"),
        });
        sections.extend(Some(super::key::engines_of(&status.keys)).filter(|it| !it.is_empty()));
    }
    sections.push(match status.alarms.is_empty() {
        true => "no alarms\n".into(),
        false => list_alarms(&status.alarms),
    });
    sections.join("\n")
}

fn node_row(status: &Status, node: &NodeStatus) -> [String; 6] {
    let role = match node.voter {
        true if status.leader.as_ref() == Some(&node.name) => "leader",
        true => "voter",
        false => "learner",
    };
    let state = if node.up { "up" } else { "down" };
    [
        node.name.clone(),
        node.address.clone(),
        state.into(),
        or_dash(node.latency_seconds.map(|seconds| format!("{:.1} ms", seconds * 1e3))),
        role.into(),
        or_dash(node.engine.as_ref().map(|first| engines(first, node))),
    ]
}

/// Leaves out the engines on the CPU that stand by.
fn engines(preferred: &str, node: &NodeStatus) -> String {
    let notable =
        node.engines.iter().filter(|engine| engine.hsm || engine.state != EngineState::Up);
    let notable = notable.map(|engine| format!(", {} ({})", engine.name, engine.state));
    notable.fold(preferred.into(), |list, next| list + &next)
}

fn committee_row(committee: &CommitteeStatus) -> [String; 5] {
    [
        committee.name(),
        committee.keys.to_string(),
        committee.quorum.to_string(),
        or_dash(committee.epoch),
        or_dash(committee.epoch_age_seconds.map(seconds)),
    ]
}

fn list_alarms(alarms: &[Alarm]) -> String {
    let (mut lines, mut counts) = (Vec::new(), BTreeMap::<String, usize>::new());
    for alarm in alarms {
        let count = counts.entry(alarm.kind.to_string()).or_default();
        *count += 1;
        if *count <= MAX_ALIKE {
            lines.push(alarm_lines(alarm));
        }
    }
    for (kind, count) in counts {
        if let more @ 1.. = count.saturating_sub(MAX_ALIKE) {
            let advice = "`quorate status --json` lists them all";
            lines.push(format!("alarm: {more} more of the kind {kind}\n  {advice}\n"));
        }
    }
    lines.concat()
}

fn alarm_lines(alarm: &Alarm) -> String {
    let source = match alarm.reported_by.is_empty() {
        true => String::new(),
        false => format!(" (from {})", alarm.reported_by.join(", ")),
    };
    format!("alarm: {}{source}\n  {}\n", alarm.message, alarm.advice)
}

fn seconds(seconds: f64) -> String {
    humantime::format_duration(Duration::from_secs(seconds as u64)).to_string()
}
