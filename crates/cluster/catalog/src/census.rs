//! What takes a pass over all keys to find, and is asked for at every turn.

use std::collections::BTreeSet;

use quorate_protocol::Committee;

use super::{Key, KeyState};

#[derive(Debug, Default)]
pub(super) struct Census {
    pub highest_threshold: Option<u8>,
    pub ecdsa_committees: BTreeSet<Committee>,
}

impl Census {
    pub(super) fn of<'a>(keys: impl Iterator<Item = &'a Key>) -> Self {
        let mut census = Self::default();
        // A resident key says nothing of the nodes that do not reach its token.
        for key in keys.filter(|key| !key.is_resident()) {
            let signs = key.is_for_ecdsa() && key.state == KeyState::Active;
            for committee in key.placements.iter().map(|placement| &placement.committee) {
                let threshold = Some(committee.shape().threshold());
                census.highest_threshold = census.highest_threshold.max(threshold);
                if signs && !census.ecdsa_committees.contains(committee) {
                    census.ecdsa_committees.insert(committee.clone());
                }
            }
        }
        census
    }
}
