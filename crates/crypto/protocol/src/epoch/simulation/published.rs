//! What a node would serve, given that it looks only at the keys that its epoch manager names.

use std::collections::BTreeMap;

use crate::epoch::{EpochManager, KeyReport};
use crate::{KeyId, SharingId};

/// A key's report, and each sharing that is served, with whether it is certified.
type Served = (KeyReport, Vec<(SharingId, bool)>);

#[derive(Default)]
pub(super) struct Published {
    keys: BTreeMap<KeyId, Served>,
    /// How often the node has had to look at a key.
    pub looks: usize,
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

    pub(super) fn check(&self, manager: &EpochManager) {
        assert_eq!(self.keys, Self::of(manager).keys, "a change was not announced");
    }
}
