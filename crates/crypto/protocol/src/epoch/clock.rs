//! Timers, on monotonic time alone.

use std::time::Duration;

use crate::Shape;

pub(super) const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// `base`, doubled `times` times.
pub(super) fn doubled(base: Duration, times: u32) -> Duration {
    base.saturating_mul(1 << times.min(30))
}

/// A guess at one node's work in a run. Timeouts start from it and then adapt.
pub(super) fn work(keys: usize, shape: Shape) -> Duration {
    millis(5 * keys as u64 * u64::from(shape.threshold()))
}

/// The least time between two passes over so many keys, where any small step could ask for one. It
/// keeps such passes to a fixed part of the node's time.
pub(super) fn between_scans(keys: usize) -> Duration {
    millis(keys as u64 / 100)
}

/// The time as the node last gave it, and the earliest moment that anything waits for.
pub(super) struct Clock {
    pub now: Duration,
    /// When the epoch manager next has something to do.
    pub wake: Duration,
}

impl Clock {
    /// Whether `time` has come. If not, the epoch manager wakes when it does.
    pub(super) fn reached(&mut self, time: Duration) -> bool {
        if self.now < time {
            self.wake = self.wake.min(time);
        }
        self.now >= time
    }

    /// A time to come, at which the epoch manager wakes.
    pub(super) fn after(&mut self, delay: Duration) -> Duration {
        let time = self.now.saturating_add(delay);
        self.wake = self.wake.min(time);
        time
    }

    pub(super) fn wake_now(&mut self) {
        self.wake = self.wake.min(self.now);
    }
}
