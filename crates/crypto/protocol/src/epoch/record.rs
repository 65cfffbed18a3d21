//! The transcript of a run: what its coordinator planned, and what came of it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::primitives::Context;
use super::{KeyPlan, LinkPublic};
use crate::codec::{Array, Digest, Nonce, Signature, encode};
use crate::{ClusterId, CommitteeId, KeyId, NodeId, SharingId, Transcript};

/// Where a sharing stands among those of its key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Order {
    pub placement: u64,
    pub epoch: u64,
    pub attempt: u64,
}

impl Order {
    /// The order of a key's first sharing.
    pub(super) fn first(plan: &KeyPlan) -> Self {
        Self { placement: plan.first_placement, ..Self::default() }
    }

    /// Whether a certificate at this place erases `other`. It spares every attempt at its own epoch.
    pub(super) fn erases(self, other: Self) -> bool {
        (self.placement, self.epoch) > (other.placement, other.epoch)
    }
}

/// A coordinator's proposal for one run: the keys, the dealers and the recipients.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Plan {
    pub cluster: ClusterId,
    /// The committee that receives the new shares.
    pub committee: CommitteeId,
    /// The attempt, which also names the coordinator.
    pub round: u64,
    pub quorum: u8,
    /// The committee that the keys move from, or none for a refresh.
    pub source: Option<CommitteeId>,
    pub dealers: Vec<NodeId>,
    pub recipients: Vec<Recipient>,
    /// The keys of the run, by rising id.
    pub items: Vec<Item>,
}

/// A member that receives sub-shares.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Recipient {
    pub node: NodeId,
    /// Sub-shares are sealed to this key, and only it can sign the member's acknowledgement.
    pub link: LinkPublic,
    pub nonce: Nonce,
    /// Whether the member's acknowledgement counts. The others only keep up.
    pub signs: bool,
}

/// One key of a plan: the sharing that it starts from, and the placement and epoch of the new one.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Item {
    pub key: KeyId,
    pub parent: SharingId,
    pub placement: u64,
    pub epoch: u64,
}

impl Plan {
    pub(super) fn digest(&self) -> Digest {
        Array(Transcript::new("quorate plan v1").bytes(encode(self)).finish())
    }

    pub(super) fn recipient(&self, node: NodeId) -> Option<&Recipient> {
        self.recipients.iter().find(|recipient| recipient.node == node)
    }

    pub(super) fn signer(&self, node: NodeId) -> Option<&Recipient> {
        self.recipient(node).filter(|recipient| recipient.signs)
    }

    pub(super) fn signers(&self) -> impl Iterator<Item = &Recipient> {
        self.recipients.iter().filter(|recipient| recipient.signs)
    }

    pub(super) fn order(&self, item: &Item) -> Order {
        Order { placement: item.placement, epoch: item.epoch, attempt: self.round }
    }
}

/// The transcript that recipients acknowledge. Its hash is the id of the new sharings.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    pub plan: Plan,
    /// The hash of each dealer's commitments.
    pub dealings: Vec<Digest>,
    /// The hash of the public side of each item's new sharing.
    pub publics: Vec<Digest>,
}

impl Record {
    pub(super) fn id(&self) -> SharingId {
        SharingId(Transcript::new("quorate run v1").bytes(encode(self)).finish())
    }

    /// The items for any of `keys`, each with the hash of its new public side. It goes through the
    /// shorter list.
    pub(super) fn among(&self, keys: &BTreeSet<KeyId>) -> Vec<(&Item, &Digest)> {
        let items = &self.plan.items;
        if items.len() <= keys.len() {
            let all = items.iter().zip(&self.publics);
            return all.filter(|(item, _)| keys.contains(&item.key)).collect();
        }
        let found = keys.iter().filter_map(|key| items.binary_search_by_key(key, |it| it.key).ok());
        found.filter_map(|at| Some((&items[at], self.publics.get(at)?))).collect()
    }

    /// Checks against the key that the plan pins, never against any other of the node's chain.
    pub(super) fn is_acknowledged(&self, id: SharingId, by: NodeId, ack: &Signature) -> bool {
        self.plan
            .signer(by)
            .is_some_and(|recipient| recipient.link.verifies(&acknowledgement(id, by), ack))
    }
}

/// What a node signs to say that it has verified its shares of `id` and has them on disk.
pub(super) fn acknowledgement(id: SharingId, by: NodeId) -> Context {
    Transcript::new("quorate acknowledgement v1").bytes(id.0).bytes(by.0).finish()
}

pub(super) fn public_digest(public: &[u8]) -> Digest {
    Array(Transcript::new("quorate public sharing v1").bytes(public).finish())
}
