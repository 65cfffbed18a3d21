//! What an epoch manager tells its node.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::LinkPublic;
use crate::{CommitteeId, KeyId, NodeId, Secret, SharingId};

/// Something for the node to do.
#[derive(Debug)]
pub enum Output {
    Send {
        to: NodeId,
        message: Vec<u8>,
    },
    /// The holdings or the reports of these keys are no longer what they were.
    HoldingsChanged(Vec<KeyId>),
    /// The link key is being replaced. The node must reseed the epoch manager, and should redial
    /// its peers.
    LinkReplaced,
    /// One line for the log.
    Notice(String),
}

/// A share that the node may serve.
#[derive(Clone, Debug)]
pub struct Holding {
    pub key: KeyId,
    pub sharing: SharingId,
    pub epoch: u64,
    /// Whether the sharing is certified. If not, serve it only to a caller that names it, so that
    /// requests survive a refresh.
    pub certified: bool,
    pub placement: u64,
    pub index: u8,
    pub public: Arc<[u8]>,
    pub share: Secret,
    /// Whether the share is confined. If so, `share` is only the part that is outside the HSM.
    pub is_confined: bool,
}

/// An epoch manager's view of its peers, and its alarms.
#[derive(Clone, Debug)]
pub struct Report {
    /// The node's own link key, and the latest verified one of each peer that is neither in
    /// quarantine nor in doubt under a certificate.
    pub links: BTreeMap<NodeId, LinkPublic>,
    pub alarms: Vec<Alarm>,
}

/// What a node holds of one key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyReport {
    /// The latest certified sharing of which the node has a share.
    pub certified: Option<Certified>,
    /// The lowest placement of any share still on disk. This is how a departing node confirms
    /// erasure.
    pub oldest_placement: u64,
}

/// A certified sharing's place among those of its key, and its age.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Certified {
    pub sharing: SharingId,
    pub placement: u64,
    pub epoch: u64,
    /// When the node learned of the certificate, or started.
    pub since: Duration,
}

/// Something that an admin should know.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Alarm {
    /// A refresh or a move is overdue. The keys still work.
    RefreshPaused {
        committee: CommitteeId,
        waiting_for: Vec<NodeId>,
    },
    /// Someone holds a link key that the node had replaced: a copy of it, or a rolled-back disk.
    StaleLink {
        node: NodeId,
    },
    /// One of the node's link keys signed two successors.
    TwoSuccessors {
        node: NodeId,
    },
    /// The node's link key cannot be traced to one that this node trusts.
    LinkUnverifiable {
        node: NodeId,
    },
    /// The node signed something that failed a check.
    Misbehaved {
        node: NodeId,
        what: &'static str,
    },
    DiskFailed {
        error: String,
    },
    DamagedFile {
        name: String,
    },
    /// The node lacks its share of this many keys, and is trying to recover them.
    ShareMissing {
        keys: usize,
    },
}
