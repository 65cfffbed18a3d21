//! Calling every node, without waiting for silent ones that can be done without.
//!
//! A node that still answers pings is busy, not silent, and gets all the time that its call allows.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use quorate_catalog::{Catalog, Node};
use quorate_protocol::{Committee, NodeId};
use tokio::time::{Instant, timeout};
use tonic::Status;

use crate::cluster::Cluster;

pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(2);

/// The silence after which a node that is not needed is left out. It covers a handshake with the
/// other side of the world.
pub(crate) const SHORT_SILENCE: Duration = Duration::from_millis(500);
/// What a node that is needed gets, however long it has been silent.
const LAST_CHANCE: Duration = Duration::from_millis(100);
pub(crate) const CHECK_INTERVAL: Duration = Duration::from_millis(10);

/// Whose answers a caller cannot do without.
#[derive(Clone, Copy)]
pub(crate) enum Needed<'a> {
    /// Every node's answer: each call runs its course, as a revocation needs.
    All,
    /// Every node's answer, unless it has been silent for as long as a call takes to time out.
    Reachable,
    /// The answers of most nodes and most voters, and of no fewer than any threshold.
    Majority,
    /// As `Majority`, for a call with a long limit, which a busy node that is not needed does not get.
    MajorityAlone,
    /// The answers of a majority, and of this committee's quorum.
    Quorum(&'a Committee),
}

impl Needed<'_> {
    pub(crate) fn is_met(self, catalog: &Catalog, answered: &BTreeSet<NodeId>) -> bool {
        let voters = catalog.voters.iter().filter(|voter| answered.contains(*voter)).count();
        let is_majority = 2 * voters > catalog.voters.len()
            && 2 * answered.len() > catalog.nodes.len()
            && answered.len() >= catalog.highest_threshold().into();
        match self {
            Self::All | Self::Reachable => false,
            Self::Majority | Self::MajorityAlone => is_majority,
            Self::Quorum(committee) => {
                let members = answered.iter().filter(|node| committee.contains(**node)).count();
                is_majority && members >= catalog.quorum(committee).into()
            }
        }
    }

    /// Whether a node that has been silent for so long is still waited for. `met_after` is how long
    /// the needed answers took, once they are in.
    fn waits(self, silence: Duration, elapsed: Duration, met_after: Option<Duration>) -> bool {
        match (self, met_after) {
            (Self::All, _) => true,
            (Self::MajorityAlone, Some(took)) if elapsed >= CALL_TIMEOUT.max(3 * took) => false,
            (_, Some(took)) => silence < SHORT_SILENCE.max(3 * took).min(CALL_TIMEOUT),
            (_, None) => silence < CALL_TIMEOUT || elapsed < LAST_CHANCE,
        }
    }
}

impl Cluster {
    /// Makes the calls side by side. One that is given up on fails as if it had timed out.
    pub(crate) async fn gather<T>(
        &self,
        needed: Needed<'_>,
        calls: Vec<(Arc<Node>, impl Future<Output = Result<T, Status>>)>,
    ) -> BTreeMap<NodeId, Result<T, Status>> {
        let (catalog, started) = (self.catalog(), Instant::now());
        let (mut awaited, mut running) = (BTreeMap::new(), FuturesUnordered::new());
        for (node, call) in calls {
            awaited.insert(node.id, self.channel(&node).probe.clone());
            running.push(async move { (node.id, call.await) });
        }
        let (mut outcomes, mut answered) = (BTreeMap::new(), BTreeSet::new());
        let mut met_after = None::<Duration>;
        loop {
            if !awaited
                .values()
                .any(|probe| needed.waits(probe.silence(), started.elapsed(), met_after))
            {
                break;
            }
            if let Ok(Some((node, outcome))) = timeout(CHECK_INTERVAL, running.next()).await {
                awaited.remove(&node);
                answered.extend(outcome.is_ok().then_some(node));
                outcomes.insert(node, outcome);
                if met_after.is_none() && needed.is_met(&catalog, &answered) {
                    met_after = Some(started.elapsed());
                }
            }
        }
        let silent = |node| (node, Err(Status::deadline_exceeded("no answer in time")));
        outcomes.extend(awaited.into_keys().map(silent));
        outcomes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hung_node_holds_up_only_a_call_that_needs_it() {
        let (at_once, hung) = (Duration::ZERO, 10 * CALL_TIMEOUT);
        assert!(!Needed::Majority.waits(SHORT_SILENCE, at_once, Some(at_once)));
        assert!(Needed::Majority.waits(SHORT_SILENCE, SHORT_SILENCE, None));
        assert!(Needed::Reachable.waits(hung, at_once, None));
        assert!(!Needed::Reachable.waits(hung, LAST_CHANCE, None));
        assert!(Needed::Majority.waits(at_once, CALL_TIMEOUT, Some(at_once)));
        assert!(!Needed::MajorityAlone.waits(at_once, CALL_TIMEOUT, Some(at_once)));
        assert!(Needed::All.waits(hung, hung, Some(at_once)));
    }
}
