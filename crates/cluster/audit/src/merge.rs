//! Makes one row of the lines that several nodes wrote for the same thing.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, SystemTime};

use quorate_wire::pb::Operation;

use crate::{Entry, Event, Line};

/// How far apart the lines of one row may be, for slow nodes and for their clocks.
const WINDOW: Duration = Duration::from_secs(60);
/// Some 100,000 rows. Past it the window shrinks, which can only show one thing as two.
const MAX_BYTES: usize = 64 << 20;

/// Something that happened, and the logs that have it.
#[derive(Debug)]
pub struct Merged {
    /// The earliest line.
    pub line: Line,
    /// The numbers of the logs, that of `line` first.
    pub logs: Vec<usize>,
}

/// Takes the lines of several logs in order of time, and gives rows in the same order.
///
/// Only lines with equal entries share a row, so no log can hide or alter what another says.
#[derive(Default)]
pub struct Merger {
    /// The rows that may get more lines, each with the time at which that ends.
    open: VecDeque<(Merged, SystemTime)>,
    /// How many rows came before those.
    closed: usize,
    /// The memory that the open rows take.
    bytes: usize,
    /// For each entry, the numbers of its open rows, rising.
    rows: HashMap<Entry, VecDeque<usize>>,
    latest: Option<SystemTime>,
}

impl Merger {
    /// Adds a line of the log with this number.
    pub fn push(&mut self, log: usize, line: Line) {
        let time = humantime::parse_rfc3339(&line.time).unwrap_or(SystemTime::UNIX_EPOCH);
        self.latest = Some(time);
        if is_mergeable(&line.entry) {
            let (open, closed) = (&mut self.open, self.closed);
            let rows = self.rows.entry(line.entry.clone()).or_default();
            // A repeat with the same id is a retry. Without one it is news, and takes the log's next row.
            let is_passed = |row: &usize| {
                let (Merged { logs, .. }, until) = &open[row - closed];
                *until < time || (line.entry.use_id.is_none() && logs.contains(&log))
            };
            if let Some(row) = rows.get(rows.partition_point(is_passed))
                && !is_passed(row)
            {
                let logs = &mut open[row - closed].0.logs;
                if !logs.contains(&log) {
                    logs.push(log);
                }
                return;
            }
            rows.push_back(closed + open.len());
        }
        self.bytes += bytes(&line);
        self.open.push_back((Merged { line, logs: vec![log] }, time + WINDOW));
    }

    /// The oldest row, if no line can join it any more.
    pub fn pop_complete(&mut self) -> Option<Merged> {
        let (_, until) = self.open.front()?;
        (Some(*until) < self.latest || self.bytes > MAX_BYTES).then(|| self.pop())?
    }

    /// The oldest row, for when the logs have ended.
    pub fn pop(&mut self) -> Option<Merged> {
        let (merged, _) = self.open.pop_front()?;
        self.closed += 1;
        self.bytes -= bytes(&merged.line);
        if let Some(rows) = self.rows.get_mut(&merged.line.entry) {
            rows.pop_front();
            if rows.is_empty() {
                self.rows.remove(&merged.line.entry);
            }
        }
        Some(merged)
    }
}

/// Two uses of a key that have no id look alike, and must not be counted as one.
fn is_mergeable(entry: &Entry) -> bool {
    let is_upkeep = |it: Operation| it.word() == entry.operation;
    entry.event != Event::Use
        || entry.use_id.is_some()
        || [Operation::Refresh, Operation::Backup].into_iter().any(is_upkeep)
}

/// A row holds its entry twice. A bad node chooses the length of every text.
fn bytes(Line { time, entry, prev, .. }: &Line) -> usize {
    let optional = [&entry.caller, &entry.key, &entry.detail].into_iter().flatten();
    let texts =
        optional.map(String::len).sum::<usize>() + entry.operation.len() + entry.outcome.len();
    let issued = serde_json::to_vec(&entry.issued).map_or(0, |json| json.len());
    2 * (size_of::<Line>() + texts + issued) + time.len() + prev.len()
}
