//! What the dealing and the receiving half of a run both work from.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::outcome::Outcome;
use crate::codec::Digest;
use crate::epoch::LinkPublic;
use crate::epoch::message::{Deal, Verdict};
use crate::epoch::record::Plan;
use crate::epoch::store::Share;
use crate::epoch::view::Head;
use crate::scheme::{Scheme, Step};
use crate::{Committee, NodeId};

/// Keys worked on in one tick.
pub(super) const SLICE: usize = 8;

/// Each dealer's deal, and the link key that signed it.
pub(super) type Deals = BTreeMap<NodeId, (LinkPublic, Deal)>;

/// A plan that has passed this node's checks, and what the node has for it.
pub(super) struct Job {
    pub plan: Plan,
    pub digest: Digest,
    pub step: Step,
    pub committee: Committee,
    /// The committee that the dealers are of.
    pub source: Committee,
    /// None where this node disagrees with the item, or lacks the share that it needs.
    pub tasks: Vec<Option<Task>>,
}

/// One key of a job: its arithmetic, the sharing that it starts from, and this node's share of
/// that.
pub(super) struct Task {
    pub scheme: Arc<dyn Scheme>,
    pub parent: Head,
    pub share: Option<Arc<Share>>,
}

/// What one call to advance a run achieved.
#[derive(Default)]
pub(super) struct Progress {
    pub worked: bool,
    pub verdict: Option<Verdict>,
    pub outcome: Option<Outcome>,
}
