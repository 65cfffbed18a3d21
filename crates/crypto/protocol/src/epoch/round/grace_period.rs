//! Waiting for members whose shares are confined, since they cannot recover from a missed run.
//!
//! Signers put off their acknowledgements, through further rounds if need be. The wait is bounded,
//! so such a member can delay an epoch and cannot prevent one.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::epoch::clock::millis;
use crate::epoch::record::Plan;
use crate::epoch::state::State;
use crate::{KeyId, NodeId};

const LIMIT: Duration = millis(5_000);

/// The time for which signers wait for members with confined shares.
///
/// It lasts until every key that it has held up has a certificate. If any certificate ended it, a
/// bad member could renew it for ever by letting other keys through.
#[derive(Default)]
pub(super) struct GracePeriod {
    ends_at: Option<Duration>,
    keys: BTreeSet<KeyId>,
}

impl GracePeriod {
    /// Whether a run for which a quorum is `ready` should still wait.
    pub(super) fn holds(
        &mut self,
        plan: &Plan,
        ready: &BTreeSet<NodeId>,
        state: &mut State,
    ) -> bool {
        let is_awaited = |node: &NodeId| !ready.contains(node) && state.is_alive(*node);
        let confined =
            plan.items.iter().filter_map(|it| state.roster.confined(it.key, it.placement));
        if !confined.flatten().any(is_awaited) {
            return false;
        }
        self.keys.extend(plan.items.iter().map(|item| item.key));
        !state.clock.reached(*self.ends_at.get_or_insert(state.clock.now + LIMIT))
    }

    /// Follows the certificate for `plan`, given all the keys that the committee still has.
    pub(super) fn succeed(&mut self, plan: &Plan, keys: &BTreeSet<KeyId>) {
        self.keys.retain(|key| keys.contains(key));
        for item in &plan.items {
            self.keys.remove(&item.key);
        }
        self.ends_at.take_if(|_| self.keys.is_empty());
    }

    pub(super) fn is_running(&self, now: Duration) -> bool {
        self.ends_at.is_some_and(|end| now < end)
    }
}
