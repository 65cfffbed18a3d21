//! The clock of a hedged call: when it asks more nodes, pauses and gives up.
//!
//! Whom it asks depends on the protocol. Partials are independent, so one spare can stand in for one
//! late node. Signers depend on each other, so a hedge is a whole new set.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

pub(crate) const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// The times of one call.
#[derive(Clone, Copy)]
pub(crate) struct Hedge {
    pub(crate) started: Instant,
    pub(crate) deadline: Instant,
    /// When more nodes are asked, unless there is a result by then.
    pub(crate) due: Instant,
}

/// What ended a wait.
pub(crate) enum Wake<T> {
    Event(T),
    Due,
    Deadline,
}

impl Hedge {
    /// It is due at once.
    pub(crate) fn start(deadline: Instant) -> Self {
        let started = Instant::now();
        Self { started, deadline, due: started }
    }

    pub(crate) fn defer(&mut self, delay: Duration) {
        self.due = Instant::now() + delay;
    }

    /// Waits for `event`, but not past the next hedge or the deadline.
    pub(crate) async fn wait<T>(self, event: impl Future<Output = T>) -> Wake<T> {
        match timeout_at(self.due.min(self.deadline), event).await {
            Ok(event) => Wake::Event(event),
            Err(_) if Instant::now() < self.deadline => Wake::Due,
            Err(_) => Wake::Deadline,
        }
    }
}

/// Bounds the wait before the same nodes are asked again, after a failure that a refresh may explain.
pub(crate) fn pause(wanted: Duration) -> Duration {
    wanted.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use super::*;

    #[tokio::test]
    async fn a_wait_ends_with_its_event_or_else_the_earlier_time() {
        let mut hedge = Hedge::start(Instant::now() + Duration::from_secs(3600));
        assert!(matches!(hedge.wait(ready(7)).await, Wake::Event(7)));
        assert!(matches!(hedge.wait(pending::<()>()).await, Wake::Due));
        hedge.defer(Duration::from_secs(60));
        hedge.deadline = hedge.started;
        assert!(matches!(hedge.wait(pending::<()>()).await, Wake::Deadline));
    }
}
