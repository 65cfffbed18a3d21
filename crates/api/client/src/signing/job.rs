//! What the attempts of a call work with, and why one may fail.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use quorate_audit::Salt;
use quorate_catalog::{Catalog, Key};
use quorate_protocol::NodeId;
use quorate_protocol::curve::signing::Refusal as Declined;
use quorate_wire::pb::Refusal;
use quorate_wire::requests::Attachment;
use tokio::time::{Instant, timeout_at};

use crate::channel::{ChannelError, Traffic};
use crate::cluster::Cluster;
use crate::failures::{NodeFailure, NodeFailures};
use crate::key::DEFAULT_TIMEOUT;
use crate::{Absent, Verdict};

/// A key's entry in one catalog, and the deadline of the work with it.
#[derive(Clone)]
pub(super) struct Job {
    pub(super) cluster: Arc<Cluster>,
    pub(super) catalog: Arc<Catalog>,
    pub(super) facts: Arc<Key>,
    pub(super) deadline: Instant,
    pub(super) salt: Salt,
    /// What the nodes are sent beside the digest, by the grants in `catalog`.
    pub(super) disclosed: Option<Attachment>,
}

/// Why an attempt at a signature failed. With neither failures nor suspects, it ran out of time.
#[derive(Clone, Default)]
pub(super) struct AttemptError {
    pub(super) failures: NodeFailures,
    pub(super) suspects: BTreeSet<NodeId>,
    /// The highest sequence number that a node has claimed for its catalog.
    pub(super) catalog_sequence: u64,
}

/// Work that many calls wait for, and that goes on if they leave.
pub(super) type Task<T> = Shared<BoxFuture<'static, Result<T, AttemptError>>>;

impl Job {
    /// For work that may outlast the call, and so must not keep its message.
    pub(super) fn detached(&self) -> Self {
        Self { disclosed: None, ..self.clone() }
    }

    /// A task has a deadline of its own, and not that of whoever happened to start it.
    pub(super) fn spawn<T, Work>(&self, work: impl FnOnce(Self) -> Work) -> Task<T>
    where
        T: Clone + Send + 'static,
        Work: Future<Output = Result<T, AttemptError>> + Send + 'static,
    {
        let deadline = Instant::now() + DEFAULT_TIMEOUT;
        let task = tokio::spawn(timeout_at(deadline, work(Self { deadline, ..self.detached() })));
        let outcome = task.map(|ended| match ended {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(_)) | Err(_) => Err(AttemptError::default()),
        });
        outcome.boxed().shared()
    }

    pub(super) fn blame(&self, nodes: &[NodeId], verdict: Verdict) {
        for node in nodes.iter().filter_map(|node| self.catalog.nodes.get(node)) {
            self.cluster.blame(node, &self.facts.name, verdict);
        }
    }

    pub(super) fn note_lapse(&self, node: NodeId) {
        if let Some(node) = self.catalog.nodes.get(&node) {
            self.cluster.channel_for(Traffic::Signing, node).note_lapse();
        }
    }

    /// Each node's name, with what it did.
    pub(super) fn describe(&self, failures: &NodeFailures) -> Absent {
        failures.iter().map(|(node, why)| (self.catalog.node_name(node), why.to_string())).collect()
    }
}

impl AttemptError {
    /// Whether the same nodes may well succeed a moment later.
    pub(super) fn is_transient(&self) -> bool {
        self.suspects.is_empty() && self.failures.iter().all(|(_, failure)| failure.is_transient())
    }

    /// The nodes that would fail with any partners.
    pub(super) fn failed_nodes(&self) -> impl Iterator<Item = NodeId> {
        let is_own = |failure: &NodeFailure| {
            !failure.is_transient()
                && !matches!(failure, NodeFailure::Declined(Declined::Barred(_)))
        };
        self.failures.iter().filter(move |(_, failure)| is_own(failure)).map(|(node, _)| node)
    }

    /// Takes in a later attempt's error.
    pub(super) fn absorb(&mut self, later: Self) {
        later.failures.iter().for_each(|(node, failure)| self.failures.note(node, failure.clone()));
        self.suspects.extend(later.suspects);
        self.catalog_sequence = self.catalog_sequence.max(later.catalog_sequence);
    }

    pub(super) fn describe(&self, job: &Job) -> String {
        match self.failures.iter().next() {
            Some(_) => job.describe(&self.failures).to_string(),
            None if self.suspects.is_empty() => NodeFailure::Silent.to_string(),
            None => "a check of the nodes' work failed".into(),
        }
    }
}

impl NodeFailure {
    /// Whether a refresh, a change to the catalog or a new stream explains it.
    fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::Failed(ChannelError::Lost(_))
                | Self::Refused(Refusal::NoShare | Refusal::UnknownKey | Refusal::Forbidden)
                | Self::Declined(
                    Declined::Gone | Declined::Unverified | Declined::Unpaired(_) | Declined::Busy
                )
        )
    }
}
