//! A set that keeps an item for as long as anything that added it remains.

use std::collections::BTreeMap;

/// A sorted multiset.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Counts<T>(BTreeMap<T, usize>);

impl<T> Default for Counts<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Ord> Counts<T> {
    pub(super) fn add(&mut self, item: T) {
        *self.0.entry(item).or_default() += 1;
    }

    pub(super) fn remove(&mut self, item: &T) {
        let count = self.0.get_mut(item).expect("it was added");
        *count -= 1;
        if *count == 0 {
            self.0.remove(item);
        }
    }

    pub(super) fn contains(&self, item: &T) -> bool {
        self.0.contains_key(item)
    }

    /// Each item once, least first.
    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.keys()
    }
}
