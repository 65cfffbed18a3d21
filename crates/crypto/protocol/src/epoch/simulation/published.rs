//! A node tells its epoch manager only of the keys that change, and looks only at those that the
//! manager names in turn. This does the same, and checks that nothing is lost by it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use crate::epoch::message::{BASE_MESSAGE_LEN, room_for};
use crate::epoch::state::State;
use crate::epoch::{EpochManager, KeyReport, Roster, RosterUpdate};
use crate::{KeyId, SharingId};

/// A key's report, and each sharing that is served, with whether it is certified.
type Served = (KeyReport, Vec<(SharingId, bool)>);

#[derive(Default)]
pub(super) struct Published {
    keys: BTreeMap<KeyId, Served>,
    /// How often the node has had to look at a key.
    pub looks: usize,
    /// The manager's revision, and whether it had swept, at the last check.
    checked: Option<(u64, bool)>,
}

impl Published {
    pub(super) fn of(manager: &EpochManager) -> Self {
        let mut all = Self::default();
        all.update(manager, manager.keys());
        all
    }

    pub(super) fn update(&mut self, manager: &EpochManager, keys: impl IntoIterator<Item = KeyId>) {
        for key in keys {
            self.looks += 1;
            let mut held =
                Vec::from_iter(manager.holdings_of(key).map(|it| (it.sharing, it.certified)));
            held.sort();
            match manager.key_report(key) {
                Some(report) => self.keys.insert(key, (report, held)),
                None => self.keys.remove(&key),
            };
        }
    }

    pub(super) fn check(&mut self, manager: &EpochManager) {
        let now = Some((manager.state.revision, manager.state.store.is_swept()));
        if std::mem::replace(&mut self.checked, now) == now {
            return;
        }
        assert_eq!(self.keys, Self::of(manager).keys, "a change was not announced");
        manager.check_view();
    }
}

impl EpochManager {
    /// Tells the manager of only those keys that differ, as a node does.
    pub(super) fn set_roster(&mut self, mut roster: Roster, now: Duration) {
        fn standing(roster: &Roster, key: KeyId) -> impl PartialEq {
            let plan = roster.keys.get(&key).map(|it| {
                let scheme = Arc::as_ptr(&it.scheme).cast::<()>();
                (scheme, it.origin, it.first_placement, it.pinned, &it.placements, it.succession)
            });
            (plan, roster.erased.contains(&key))
        }
        fn differs<T: PartialEq>([old, new]: [T; 2]) -> bool {
            old != new
        }
        let old = &self.state.roster;
        let mut changed = BTreeSet::from_iter(old.ids().chain(roster.ids()));
        changed.retain(|key| differs([old, &roster].map(|it| standing(it, *key))));
        roster.keys.retain(|key, _| changed.contains(key));
        roster.erased.retain(|key| changed.contains(key));
        self.update_roster(RosterUpdate { roster, changed }, now);
    }

    /// Going over every key finds nothing that following them one by one has missed.
    fn check_view(&self) {
        let State { view, roster, store, me, clock, newly_kept, .. } = &self.state;
        let keys = BTreeSet::from_iter(roster.ids().chain(view.heads.keys().copied()));
        let mut again = view.clone();
        again.update(&keys, *me, roster, store, clock.now);
        assert!(again == *view, "the view is out of date");
        let mut settled = store.shares().filter(|share| !newly_kept.contains(&share.key));
        assert!(!settled.any(|share| view.dooms(share, roster)), "a doomed share is in use");
        assert_eq!(self.max_message_len(), BASE_MESSAGE_LEN + room_for(&keys, roster));
    }
}
