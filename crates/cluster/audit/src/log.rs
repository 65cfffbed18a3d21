//! Takes entries from any thread without waiting for the disk, and has one thread write them.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use quorate_fs::FileError;
use quorate_wire::Identity;
use quorate_wire::pb::{LogPage, LogQuery};
use tracing::warn;

use crate::writer::Writer;
use crate::{Checkpoint, Entry, Event};

/// Between two syncs that nobody waits for. It bounds what a crash can lose, and what syncing costs.
const PAUSE: Duration = Duration::from_millis(50);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
/// Seconds of work for a busy node.
const MAX_WAITING: usize = 1 << 16;
/// How long a search waits for the latest entries to reach the disk.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

const KEEPS_TOO_MUCH: &str = "its records of unexpired certificates have outgrown audit_megabytes";

/// A node's open audit log, and the thread that writes it.
pub struct Log {
    shared: Arc<(Mutex<State>, Condvar)>,
    thread: Mutex<Option<JoinHandle<()>>>,
    /// Locked during a page of a search, so that all searches together take one core at most.
    folder: Mutex<PathBuf>,
}

#[derive(Default)]
struct State {
    waiting: Vec<(SystemTime, Entry)>,
    /// Where each kind of refusal waits. Repeats share a line, so a flood of them hides nothing.
    refusals: HashMap<Entry, usize>,
    unreported_losses: u64,
    losses: u64,
    failure: Option<String>,
    checkpoint: Option<Checkpoint>,
    /// A new limit on the log's size, for the writer to take.
    new_max_len: Option<u64>,
    /// Who waits to hear whether all that is in `waiting` has been written.
    flushes: Vec<Box<dyn FnOnce(bool) + Send>>,
    keeps_too_much: bool,
    is_closed: bool,
}

impl Log {
    /// Goes on with the log in `folder`, and keeps it to about `max_len` bytes. A disk that takes
    /// no writes does not stop the node; it shows in [`Self::failure`].
    pub fn start(folder: PathBuf, identity: Identity, max_len: u64) -> Self {
        let shared = Arc::new((Mutex::<State>::default(), Condvar::new()));
        let writer = Writer::new(folder.clone(), identity, max_len);
        let thread = thread::Builder::new().name("audit".into()).spawn({
            let shared = shared.clone();
            move || write_until_closed(&shared, writer)
        });
        let thread = Mutex::new(Some(thread.expect("a thread can be started")));
        let log = Self { shared, thread, folder: Mutex::new(folder) };
        log.record(Entry::new(Event::Log, "start", "ok"));
        log
    }

    /// Queues an entry without waiting for the disk. Equal refusals that wait together become one
    /// with a count.
    pub fn record(&self, entry: Entry) {
        let state = &mut *self.lock();
        // A broken rule quotes its caller, who could otherwise make each refusal differ.
        let detail = || entry.detail.clone().filter(|_| entry.outcome != "forbidden");
        let refusal =
            (entry.event == Event::Refusal).then(|| Entry { detail: detail(), ..entry.clone() });
        if let Some(&at) = refusal.as_ref().and_then(|refusal| state.refusals.get(refusal)) {
            *state.waiting[at].1.count.get_or_insert(1) += entry.count.unwrap_or(1);
            return;
        } else if state.waiting.len() >= MAX_WAITING && entry.event != Event::Change {
            return state.lose(1);
        } else if let Some(refusal) = refusal {
            state.refusals.insert(refusal, state.waiting.len());
        }
        state.waiting.push((SystemTime::now(), entry));
        if state.waiting.len() == 1 {
            self.shared.1.notify_one();
        }
    }

    /// Writes an entry at once, and tells `done` when it is on disk, or else why it may not be.
    /// That runs on the log's own thread, so it must not wait for anything.
    pub fn record_durably(
        &self,
        entry: Entry,
        done: impl FnOnce(Result<(), &'static str>) + Send + 'static,
    ) {
        const UNWRITABLE: &str = "it cannot write its audit log";
        let mut state = self.lock();
        let lack = if state.keeps_too_much {
            KEEPS_TOO_MUCH
        } else if state.failure.is_some() || state.is_closed || state.waiting.len() >= MAX_WAITING {
            UNWRITABLE
        } else {
            state.waiting.push((SystemTime::now(), entry));
            state
                .flushes
                .push(Box::new(|is_written| done(is_written.then_some(()).ok_or(UNWRITABLE))));
            return self.shared.1.notify_one();
        };
        drop(state);
        done(Err(lack));
    }

    /// As [`search`](crate::search), over all that was recorded before the first page was asked for.
    pub fn search(&self, query: &LogQuery) -> Result<LogPage, FileError> {
        let is_behind = query.from.is_none() && !self.flush();
        let mut page = crate::search(&self.folder.lock().unwrap(), query)?;
        if is_behind {
            page.gap = Some("its latest entries have not reached its disk".into());
        }
        Ok(page)
    }

    fn flush(&self) -> bool {
        let (done, is_written) = mpsc::channel();
        self.lock().flushes.push(Box::new(move |is_written| _ = done.send(is_written)));
        self.shared.1.notify_one();
        is_written.recv_timeout(FLUSH_TIMEOUT).unwrap_or(false)
    }

    /// The latest checkpoint, if there is one yet.
    pub fn checkpoint(&self) -> Option<Checkpoint> {
        self.lock().checkpoint.clone()
    }

    /// Why the last write failed, or why no more certificates can be recorded.
    pub fn failure(&self) -> Option<String> {
        let state = self.lock();
        state.failure.clone().or(state.keeps_too_much.then(|| KEEPS_TOO_MUCH.into()))
    }

    /// How many entries since the start have not reached the disk.
    pub fn losses(&self) -> u64 {
        self.lock().losses
    }

    /// Changes the size, in bytes, past which the oldest files are deleted.
    pub fn set_max_len(&self, max_len: u64) {
        self.lock().new_max_len = Some(max_len);
    }

    /// Returns once all that was recorded is on disk.
    pub fn close(&self) {
        if let Some(thread) = self.thread.lock().unwrap().take() {
            self.record(Entry::new(Event::Log, "stop", "ok"));
            self.lock().is_closed = true;
            self.shared.1.notify_one();
            let _ = thread.join();
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.shared.0.lock().unwrap()
    }
}

impl State {
    fn lose(&mut self, count: u64) {
        self.unreported_losses += count;
        self.losses += count;
    }
}

fn write_until_closed((shared, wake): &(Mutex<State>, Condvar), mut writer: Writer) {
    let mut batch = Vec::new();
    loop {
        let is_idle = |state: &mut State| {
            state.waiting.is_empty() && state.flushes.is_empty() && !state.is_closed
        };
        let mut state = wake.wait_while(shared.lock().unwrap(), is_idle).unwrap();
        std::mem::swap(&mut batch, &mut state.waiting);
        state.refusals.clear();
        writer.max_len = state.new_max_len.take().unwrap_or(writer.max_len);
        let (is_closed, lost) = (state.is_closed, state.unreported_losses);
        let mut flushes = std::mem::take(&mut state.flushes);
        drop(state);

        let gap = Entry { count: Some(lost), ..Entry::new(Event::Log, "write", "lost") };
        let gap = (lost > 0).then(|| (SystemTime::now(), gap));
        let written = writer.append(batch.iter().chain(&gap));
        let keeps_too_much = writer.keeps_too_much();
        let is_written = written.is_ok();

        let mut state = shared.lock().unwrap();
        state.keeps_too_much = keeps_too_much;
        match written {
            Ok(checkpoint) => {
                (state.checkpoint, state.failure) = (Some(checkpoint), None);
                state.unreported_losses -= lost;
                batch.clear();
            }
            Err(error) => {
                if state.failure.replace(error.to_string()).is_none() {
                    warn!("cannot write the audit log: {error}");
                }
                // They wait for the disk, and it is later entries that find no room.
                batch.append(&mut state.waiting);
                state.waiting = std::mem::take(&mut batch);
                state.refusals.clear();
                let excess = state.waiting.len().saturating_sub(MAX_WAITING);
                state.waiting.truncate(MAX_WAITING);
                state.lose(excess as u64);
                // What these wait for may be among the lost.
                flushes.append(&mut state.flushes);
            }
        }
        drop(state);
        flushes.into_iter().for_each(|done| done(is_written));
        if is_closed {
            return;
        }
        let pause = if is_written { PAUSE } else { PAUSE_AFTER_FAILURE };
        let can_wait = |state: &mut State| {
            !state.is_closed && (state.flushes.is_empty() || state.failure.is_some())
        };
        drop(wake.wait_timeout_while(shared.lock().unwrap(), pause, can_wait));
    }
}
