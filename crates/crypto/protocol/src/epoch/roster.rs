//! What the signed catalog says. The node builds it, and the epoch manager trusts it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::LinkPublic;
use crate::scheme::Scheme;
use crate::{ClusterId, Committee, CommitteeId, KeyId, NodeId, SharingId};

/// The nodes of a cluster, and where each key should be.
#[derive(Clone, Debug)]
pub struct Roster {
    pub cluster: ClusterId,
    /// The time from the end of one refresh to the start of the next.
    pub interval: Duration,
    pub nodes: BTreeMap<NodeId, Admission>,
    pub keys: BTreeMap<KeyId, KeyPlan>,
    /// Signed deletes. Mere absence from `keys` erases nothing.
    pub erased: BTreeSet<KeyId>,
    /// Signed overrides of the default quorum, from `k` to `n`.
    pub quorums: BTreeMap<CommitteeId, u8>,
}

/// A later roster, of whose keys and deletes only those of `changed` need be listed.
#[derive(Clone, Debug)]
pub struct RosterUpdate {
    pub roster: Roster,
    pub changed: BTreeSet<KeyId>,
}

/// An admin's word for a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Admission {
    /// The sequence number of the change that last admitted the node. A higher one restarts its
    /// link chain and lifts its quarantine.
    pub sequence: u64,
    /// Pinned by that change, or a later key of the same chain that an admin has vouched for since.
    pub link: LinkPublic,
}

/// One key, and the committees that hold it or should.
#[derive(Clone, Debug)]
pub struct KeyPlan {
    pub scheme: Arc<dyn Scheme>,
    /// The dealt sharing.
    /// A key that the nodes generate has none until it is pinned.
    pub origin: Option<SharingId>,
    /// The number of that sharing's placement.
    pub first_placement: u64,
    /// The admin saw a quorum's receipts, so the origin counts as certified. Until then the key is
    /// not refreshed.
    pub pinned: bool,
    /// The key's placements, oldest first. The last is where the key should be, and there are
    /// several while it moves.
    pub placements: Vec<Placement>,
    /// Set if the key is to be made by rotating another.
    pub succession: Option<Succession>,
}

/// An admin's word that a key is to be another times a random number, and who may learn that number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Succession {
    pub parent: KeyId,
    /// From [`Collector::public`](super::generation::Collector::public).
    pub collector: [u8; 32],
}

/// One stay of a key with a committee.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    /// Rises with each move.
    pub number: u64,
    pub committee: Committee,
    /// The members whose shares are in HSMs. They serve and refresh, but cannot deal their shares
    /// out, and nobody helps them to recover one, or a thief could simply ask for it.
    pub confined: BTreeSet<NodeId>,
}

impl Roster {
    /// Every key that it lists or deletes.
    pub fn ids(&self) -> impl Iterator<Item = KeyId> {
        self.keys.keys().chain(&self.erased).copied()
    }

    /// Returns the keys whose standing may have changed.
    pub(super) fn update(&mut self, update: RosterUpdate) -> BTreeSet<KeyId> {
        let RosterUpdate { roster, mut changed } = update;
        let Roster { cluster, interval, nodes, mut keys, erased, quorums } = roster;
        for key in &changed {
            match keys.remove(key) {
                Some(plan) => self.keys.insert(*key, plan),
                None => self.keys.remove(key),
            };
            match erased.contains(key) {
                true => self.erased.insert(*key),
                false => self.erased.remove(key),
            };
        }
        if interval != self.interval {
            changed.extend(self.keys.keys());
        }
        (self.cluster, self.interval, self.nodes, self.quorums) =
            (cluster, interval, nodes, quorums);
        changed
    }

    pub(super) fn confines(&self, key: KeyId, placement: u64, node: NodeId) -> bool {
        self.confined(key, placement).is_some_and(|nodes| nodes.contains(&node))
    }

    pub(super) fn confined(&self, key: KeyId, placement: u64) -> Option<&BTreeSet<NodeId>> {
        let place = self.keys.get(&key)?.placements.iter().find(|it| it.number == placement)?;
        Some(&place.confined)
    }
}

impl Placement {
    /// A placement with every share in software.
    pub fn new(number: u64, committee: Committee) -> Self {
        Self { number, committee, confined: BTreeSet::new() }
    }

    /// The members whose shares are in software.
    pub fn dealers(&self) -> impl Iterator<Item = NodeId> {
        self.committee.members().iter().copied().filter(|node| !self.confined.contains(node))
    }

    /// Whether those members are too few ever to reshare, recover or back up the key.
    pub fn is_final(&self) -> bool {
        self.dealers().count() < self.committee.shape().threshold().into()
    }
}
