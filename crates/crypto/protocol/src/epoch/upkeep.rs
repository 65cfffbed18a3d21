//! Disk work that no round waits on: erasing, replacing the link key, and healing after a failure.

use std::time::Duration;

use super::Alarm;
use super::clock::millis;
use super::folder::Folder;
use super::state::{Rotation, State};

const DISK_RETRY: Duration = millis(250);
/// How long a share may be missing before that is an alarm. Most are recovered sooner.
const MISSING_GRACE: Duration = millis(1_000);
/// How long the alarm for a damaged file outlasts its repair, so that somebody sees it.
const DAMAGE_REMINDER: Duration = millis(600_000);

/// The disk work between rounds, which replaces the link key and erases old shares: when to retry
/// it, and how long files have been damaged or shares missing.
pub(super) struct Upkeep {
    retry_at: Duration,
    has_failed: bool,
    missing_since: Option<Duration>,
    opened_at: Duration,
    damaged: Vec<String>,
    repaired_at: Option<Duration>,
}

impl Upkeep {
    pub(super) fn new(folder: &Folder, now: Duration) -> Self {
        Self {
            retry_at: now,
            has_failed: false,
            missing_since: None,
            opened_at: now,
            damaged: folder.damaged.clone(),
            repaired_at: None,
        }
    }

    pub(super) fn tick(&mut self, state: &mut State) {
        let benched = state.benched.len();
        state.benched.retain(|_, until| !state.clock.reached(*until));
        state.revision += u64::from(benched != state.benched.len());

        if !state.can_write() {
            if !state.clock.reached(self.retry_at) {
                return;
            }
            self.retry_at = state.clock.after(DISK_RETRY);
            state.folder.probe();
        }
        // Failures are recorded in the folder, and everything here is tried again.
        if state.can_write() {
            let _ = state.save_freshness();
        }
        if state.rotation == Rotation::Due
            && state.can_write()
            && state.links.rotate(&mut state.folder, &mut state.rng).is_ok()
        {
            state.rotation = Rotation::Done;
            state.gossip.tell(state.roster.nodes.keys());
        }
        self.clear_damage(state);
        // After a crash, only a share that is still there calls for the new link key. A full disk
        // may need the room first.
        if state.rotation == Rotation::Done || !state.can_write() {
            let swept = state.store.sweep(&mut state.folder, &mut state.rng);
            state.announce(swept);
        }
        let _ = state.folder.empty_trash();
        let _ = state.links.save(&mut state.folder, &mut state.clock);
    }

    pub(super) fn finish_tick(&mut self, state: &mut State) {
        let now = state.clock.now;
        self.missing_since =
            (!state.view.missing.is_empty()).then(|| self.missing_since.unwrap_or(now));
        let failure = state.folder.failure().map(str::to_owned);
        if failure.is_some() != self.has_failed {
            self.has_failed = failure.is_some();
            self.retry_at = now + DISK_RETRY;
            state.gossip.tell(state.roster.nodes.keys());
            state.notice(failure.unwrap_or_else(|| "the disk takes writes again".to_owned()));
        }
        if self.has_failed {
            state.clock.after(self.retry_at.saturating_sub(now));
        } else if (!state.store.is_swept() && state.rotation == Rotation::Done)
            || !state.folder.trash.is_empty()
        {
            state.clock.wake_now();
        }
    }

    pub(super) fn alarms(&self, state: &State, now: Duration) -> Vec<Alarm> {
        let mut alarms = Vec::new();
        alarms
            .extend(state.folder.failure().map(|error| Alarm::DiskFailed { error: error.into() }));
        if self.repaired_at.is_none_or(|time| now < time + DAMAGE_REMINDER) {
            alarms
                .extend(self.damaged.iter().map(|name| Alarm::DamagedFile { name: name.clone() }));
        }
        let keys = state.view.missing.len();
        if keys > 0 && self.missing_since.is_some_and(|time| now >= time + MISSING_GRACE) {
            alarms.push(Alarm::ShareMissing { keys });
        }
        alarms
    }

    /// A damaged file may still give a thief most of a share, so it goes once no share is missing.
    fn clear_damage(&mut self, state: &mut State) {
        if self.repaired_at.is_some()
            || self.damaged.is_empty()
            || !state.view.missing.is_empty()
            || !state.clock.reached(self.opened_at + millis(5_000))
        {
            return;
        }
        self.repaired_at = Some(state.clock.now);
        for name in std::mem::take(&mut state.folder.damaged) {
            match name.strip_prefix("shares-") {
                Some(_) => {
                    let bundle = name.trim_end_matches(".key");
                    state.folder.trash.extend([bundle.to_owned(), format!("{bundle}.key")]);
                }
                None => state.folder.trash.push(name),
            }
        }
    }
}
