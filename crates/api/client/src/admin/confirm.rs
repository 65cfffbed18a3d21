//! Finding out whether the nodes have a change that an earlier command signed.
//!
//! A home remembers the last change that each node has confirmed to it, so that a node that is down
//! fails a repeat only if it may lack what the repeat is about.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use quorate_catalog::{ChangeHash, Key, Ledger};
use quorate_protocol::{Committee, NodeId};
use serde::{Deserialize, Serialize};
use tracing::debug;

use super::commit::Delivery;
use super::past::{Past, Restriction};
use crate::cluster::Cluster;
use crate::gather::Needed;
use crate::survey::{About, Survey};
use crate::{Client, Error};

const FILE: &str = "confirmed.toml";

/// Only a cache: without it, every node is asked again.
#[derive(Default, Serialize, Deserialize)]
struct Confirmed {
    /// A change's hash, by the node's id. Another format would take another name.
    v1: BTreeMap<String, String>,
}

impl Client {
    /// Fails unless every node has confirmed all changes that took a right away. It needs no admin.
    pub async fn confirm_restrictions(&self) -> Result<(), Error> {
        self.cluster.confirm_last(&Restriction::Any).await
    }
}

impl Cluster {
    /// Fails unless every node has confirmed the last restriction of this kind.
    pub(super) async fn confirm_last(self: &Arc<Self>, kind: &Restriction) -> Result<(), Error> {
        let past = self.with_ledger(Past::of);
        // The history leaves out what is revoked on another branch.
        let in_fork = self.with_ledger(Ledger::is_forked).then_some(usize::MAX);
        let Some(place) = in_fork.or(past.restrictions.get(kind).copied()) else { return Ok(()) };
        let sure = self.confirmed_since(&past, place);
        if self.catalog().nodes.keys().all(|node| sure.contains(node)) {
            return Ok(());
        }
        self.confirm_head(Needed::All).await?.require(|node| !sure.contains(&node))
    }

    /// Fails unless a quorum of each key's nodes has its pin. Until a node has that, any one admin
    /// can have it erase its share.
    pub(super) async fn confirm_pins(self: &Arc<Self>, keys: &[Arc<Key>]) -> Result<(), Error> {
        if keys.is_empty() {
            return Ok(());
        }
        let (past, mut places) = (self.with_ledger(Past::of), BTreeMap::<&Committee, usize>::new());
        for key in keys {
            let last = places.entry(&key.placement().committee).or_default();
            *last = past.pins.get(&key.id.0[..]).map_or(usize::MAX, |place| *place.max(&*last));
        }
        for (committee, place) in places {
            let sure = self.confirmed_since(&past, place);
            let is_owed = |node: NodeId| committee.contains(node) && !sure.contains(&node);
            let spare = committee.members().len() - usize::from(self.catalog().quorum(committee));
            if committee.members().iter().filter(|node| is_owed(**node)).count() > spare {
                let delivery = self.confirm_head(Needed::Quorum(committee)).await?;
                if delivery.unconfirmed.keys().filter(|node| is_owed(**node)).count() > spare {
                    delivery.require(is_owed)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn note_confirmed(&self, nodes: impl Iterator<Item = NodeId>, head: ChangeHash) {
        let mut confirmed = self.confirmed();
        confirmed.v1.extend(nodes.map(|node| (node.to_string(), head.to_string())));
        let path = self.home.dir().join(FILE);
        if let Err(error) = quorate_fs::write_toml(&path, &confirmed, quorate_fs::PUBLIC) {
            debug!("cannot keep the nodes' confirmations: {error}");
        }
    }

    async fn confirm_head(self: &Arc<Self>, needed: Needed<'_>) -> Result<Delivery, Error> {
        let survey = Survey::take_from(self, Needed::Majority, About::NoKeys).await?;
        self.spread(&survey, needed, survey.catalog.head, survey.catalog.head).await
    }

    /// The nodes that have confirmed the change at this place in the history, or a later one.
    fn confirmed_since(&self, past: &Past, place: usize) -> BTreeSet<NodeId> {
        // Before a merge, a later place may be on another branch.
        let later = past.hashes.iter().skip(place.max(past.last_merge));
        let (later, confirmed) =
            (BTreeSet::from_iter(later.map(ChangeHash::to_string)), self.confirmed().v1);
        let is_sure =
            |node: &NodeId| confirmed.get(&node.to_string()).is_some_and(|it| later.contains(it));
        self.catalog().nodes.keys().copied().filter(is_sure).collect()
    }

    fn confirmed(&self) -> Confirmed {
        quorate_fs::read_toml(&self.home.dir().join(FILE)).unwrap_or_default()
    }
}
