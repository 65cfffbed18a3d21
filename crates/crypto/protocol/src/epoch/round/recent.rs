//! The link keys that a round may use. Other committees' epochs replace keys while it lasts.

use std::collections::{BTreeMap, BTreeSet};

use crate::epoch::LinkPublic;
use crate::epoch::freshness::FreshLink;
use crate::epoch::state::State;
use crate::{CommitteeId, NodeId, SharingId};

/// Link keys of one node that a round remembers.
pub(super) const RECENT_LINKS: usize = 4;

/// Each member's keys that have been fresh at some time since a quorum gathered.
#[derive(Default)]
pub(super) struct RecentLinks {
    /// The certificates under which they were fresh.
    parents: BTreeSet<SharingId>,
    links: BTreeMap<NodeId, Vec<FreshLink>>,
    /// The members in dispute, whose keys count again once it ends.
    disputed: BTreeSet<NodeId>,
}

impl RecentLinks {
    pub(super) fn update(&mut self, committee: CommitteeId, state: &State) {
        let group = &state.view.groups[&committee];
        if !self.parents.iter().eq(group.parents.iter()) {
            *self = Self { parents: group.parents.iter().copied().collect(), ..Self::default() };
        }
        let members = group.committee.members().iter().copied();
        self.disputed = members.filter(|node| state.links.is_disputed(*node)).collect();
        for &node in group.committee.members() {
            let (recent, known) = (self.links.entry(node).or_default(), state.links.of(node));
            if known == recent.first().map(FreshLink::public) {
                continue;
            }
            recent.retain(|old| known.is_some_and(|known| known.is_after(old.public())));
            if let Some(link) = state.fresh(node, committee) {
                recent.insert(0, link);
                recent.truncate(RECENT_LINKS);
            }
        }
    }

    /// The coordinator's word for a link key counts for nothing.
    pub(super) fn confirm(&self, node: NodeId, link: &LinkPublic) -> Option<&FreshLink> {
        self.links
            .get(&node)
            .filter(|_| !self.disputed.contains(&node))?
            .iter()
            .find(|fresh| fresh.public() == link)
    }
}
