//! A key's public facts.

use std::collections::BTreeSet;
use std::sync::Arc;

use quorate_protocol::curve::Curve;
use quorate_protocol::epoch::{Placement, Succession};
use quorate_protocol::{KeyId, NodeId, SharingId};

use super::{Action, Operations, PublicKey};
use crate::pb::Provenance;
use crate::{ChangeHash, IdentityKey, MAX_CLOCK_SKEW};

/// One version of a key. Each has its own shares.
#[derive(Clone, Debug)]
pub struct Key {
    pub id: KeyId,
    /// The id of the first version, which stands for the key as a whole.
    pub family: KeyId,
    /// Counted from 1.
    pub version: u32,
    /// How a later version of a storage key came from an earlier one.
    pub succession: Option<Succession>,
    /// The Unix time from which this version of a signing key takes over. Until then it is
    /// published, and signs only for callers that name it.
    pub signs_from: u64,
    /// The seconds that its rotation asked for between its pin and `signs_from`.
    pub delay: u64,
    /// The Unix time from which nodes refuse this version.
    pub retires_at: Option<u64>,
    /// The Unix time at which a deleted key has waited out its delay.
    pub erasable_at: Option<u64>,
    /// Whether its deletion or retirement came from a rival branch, so that one admin may not erase
    /// it.
    pub erasure_needs_approval: bool,
    pub name: String,
    pub uses: Operations,
    pub public: PublicKey,
    pub state: KeyState,
    pub provenance: Provenance,
    /// Whether it has had a threshold of 1, at which each node holds the whole key.
    pub was_whole_on_nodes: bool,
    /// Its label in its nodes' HSMs, if it lives whole in those and has no shares.
    pub hsm_label: Option<String>,
    /// The only client for which the nodes generate it, or the one that its dealer works from.
    pub relay: Option<IdentityKey>,
    /// The admin who may deal it again alone, until it is pinned.
    pub dealer: Option<Arc<ssh_key::PublicKey>>,
    /// The first sharing. A key that the nodes generate has none until it is pinned.
    pub origin: Option<SharingId>,
    /// The number of the first sharing's placement: 0 unless the key was restored.
    pub first_placement: u64,
    /// Where the shares are: never empty, and oldest first. There is more than one while the key
    /// moves.
    pub placements: Vec<Placement>,
    /// Nodes that left the key without confirming that they erased their shares.
    pub written_off: Vec<NodeId>,
    /// The chain that admins gave it, leaf first. Renewals are kept outside the catalog.
    pub certificates: Vec<Vec<u8>>,
    /// The change that set `certificates`. A renewal names it, and so ends with the next.
    pub attached_in: ChangeHash,
    /// For an unlock key, the signer and the signature of its Tang advertisement. What is signed is
    /// built from `public`, so no advertisement can name another key.
    pub advertisement: Vec<u8>,
}

/// Whether a key is still being made, in use, or disabled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyState {
    /// Being dealt or generated.
    Pending,
    Active,
    /// Out of use, with its shares kept and refreshed.
    Disabled,
}

impl Key {
    /// Where the key is, or is moving to.
    pub fn placement(&self) -> &Placement {
        self.placements.last().expect("a key has a placement")
    }

    /// Whether the version is retired, by the Unix time `now`. A clock may be wrong, so this never
    /// erases anything.
    pub fn is_retired(&self, now: u64) -> bool {
        self.retires_at.is_some_and(|time| now >= time)
    }

    /// Whether it is deleted, and by the Unix time `now` has waited out its delay.
    pub fn is_erasable(&self, now: u64) -> bool {
        self.state == KeyState::Disabled && self.erasable_at.is_some_and(|time| now >= time)
    }

    /// From when `action` may erase it on the strength of its deletion or retirement.
    pub fn erasure_time(&self, action: &Action) -> Option<u64> {
        match action {
            Action::EraseKey(_) => self.erasable_at,
            Action::EraseVersion(_) => self.retires_at,
            _ => None,
        }
    }

    /// Whether `action`, taken at the Unix time `now`, keeps to the version's delay. A catalog has
    /// no clock, so each node checks this before it attests to a pin, and before it confirms one.
    pub fn is_timely(&self, action: &Action, now: u64) -> bool {
        match action {
            Action::PinKey(pin) if self.delay > 0 => {
                pin.signs_from.abs_diff(now.saturating_add(self.delay)) <= MAX_CLOCK_SKEW
            }
            _ => true,
        }
    }

    /// Whether a rotation in this cluster made this version.
    pub fn is_rotation(&self) -> bool {
        self.succession.is_some() || (self.version > 1 && self.provenance != Provenance::Restored)
    }

    /// Whether a rotation has begun this version and not yet pinned it.
    pub fn is_unfinished_rotation(&self) -> bool {
        self.state == KeyState::Pending && self.is_rotation()
    }

    /// Whether it rotates to a new key that owes nothing to the earlier ones.
    pub fn is_made_anew(&self) -> bool {
        self.uses.overlaps(Operations::SIGN.with(Operations::UNLOCK))
    }

    /// Whether this is a key that signs by ECDSA.
    pub fn is_for_ecdsa(&self) -> bool {
        self.uses == Operations::SIGN
            && matches!(self.public.curve(), Some(Curve::P256 | Curve::P384))
    }

    /// Whether it lives whole in its nodes' HSMs.
    pub fn is_resident(&self) -> bool {
        self.hsm_label.is_some()
    }

    /// Whether its shares can be used through `CKM_ECDH1_DERIVE`.
    pub fn suits_hsm(&self) -> bool {
        self.uses != Operations::SIGN && self.public.curve() == Some(Curve::P256)
    }

    /// Whether a move to another placement has yet to be settled.
    pub fn is_moving(&self) -> bool {
        self.placements.len() > 1
    }

    /// Every node that may hold a share.
    pub fn holders(&self) -> BTreeSet<NodeId> {
        self.placements.iter().flat_map(|placed| placed.committee.members()).copied().collect()
    }
}
