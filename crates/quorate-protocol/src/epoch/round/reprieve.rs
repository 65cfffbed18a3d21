//! Waiting for members whose shares are confined, since they cannot recover from a missed run.
//!
//! Signers put off their acknowledgements, through further rounds if need be. The wait is bounded,
//! so such a member can delay an epoch and cannot prevent one.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::NodeId;
use crate::epoch::clock::millis;
use crate::epoch::record::Plan;
use crate::epoch::state::State;

const LIMIT: Duration = millis(5_000);

/// It lasts until the committee's next certificate.
#[derive(Default)]
pub(super) struct Reprieve {
    ends_at: Option<Duration>,
}

impl Reprieve {
    /// Whether a run for which a quorum is `ready` should still wait.
    pub(super) fn holds(
        &mut self,
        plan: &Plan,
        ready: &BTreeSet<NodeId>,
        state: &mut State,
    ) -> bool {
        let is_awaited = |node: &NodeId| {
            // One that lacks a share already can sign a move, and no refresh.
            let is_unable =
                || plan.source.is_none() && state.status_of(*node).is_some_and(|it| it.hindered);
            !ready.contains(node) && state.is_alive(*node) && !is_unable()
        };
        let confined =
            plan.items.iter().filter_map(|it| state.roster.confined(it.key, it.placement));
        confined.flatten().any(is_awaited)
            && !state.clock.reached(*self.ends_at.get_or_insert(state.clock.now + LIMIT))
    }

    pub(super) fn is_running(&self, now: Duration) -> bool {
        self.ends_at.is_some_and(|end| now < end)
    }
}
