//! The part of the catalog that drives the epochs.

use std::collections::BTreeSet;
use std::sync::Arc;

use quorate_protocol::KeyId;
use quorate_protocol::epoch::{KeyPlan, Roster, RosterUpdate};

use super::{Catalog, Key, KeyState};

impl Catalog {
    /// The nodes, and where each key that has shares should be.
    pub fn roster(&self) -> Roster {
        self.roster_of(self.keys.keys().chain(&self.erased))
    }

    /// What turns the roster of `earlier`, which may be on any branch, into this one's.
    pub fn roster_since(&self, earlier: &Self) -> RosterUpdate {
        // A key that no change has touched is the same allocation in both.
        let [old, new] =
            [earlier, self].map(|it| it.keys.iter().map(|(id, key)| (id, Arc::as_ptr(key))));
        let mut changed = differing(old, new);
        let [old, new] = [earlier, self].map(|it| it.erased.iter().map(|id| (id, ())));
        changed.extend(differing(old, new));
        RosterUpdate { roster: self.roster_of(changed.iter()), changed }
    }

    fn roster_of<'a>(&self, ids: impl Iterator<Item = &'a KeyId>) -> Roster {
        let plan = |key: &Key| KeyPlan {
            scheme: key.public.scheme(),
            origin: key.origin,
            first_placement: key.first_placement,
            pinned: key.state != KeyState::Pending,
            placements: key.placements.clone(),
            succession: key.succession,
        };
        let ids = Vec::from_iter(ids);
        let shared =
            ids.iter().filter_map(|id| self.keys.get(*id)).filter(|key| !key.is_resident());
        Roster {
            cluster: self.cluster,
            interval: self.refresh_interval,
            nodes: self.nodes.values().map(|node| (node.id, node.admission.clone())).collect(),
            keys: shared.map(|key| (key.id, plan(key))).collect(),
            erased: ids.iter().map(|id| **id).filter(|id| self.is_erased(*id)).collect(),
            quorums: self.quorums.iter().map(|(id, quorum)| (*id, *quorum)).collect(),
        }
    }
}

/// The ids that two sorted lists do not both have with one value.
fn differing<'a, T: PartialEq>(
    old: impl Iterator<Item = (&'a KeyId, T)>,
    new: impl Iterator<Item = (&'a KeyId, T)>,
) -> BTreeSet<KeyId> {
    let (mut old, mut ids) = (old.peekable(), BTreeSet::new());
    for (id, value) in new {
        ids.extend(std::iter::from_fn(|| old.next_if(|it| it.0 < id)).map(|(gone, _)| gone));
        if old.next_if(|it| it.0 == id).is_none_or(|(_, was)| was != value) {
            ids.insert(*id);
        }
    }
    ids.extend(old.map(|(gone, _)| gone));
    ids
}
