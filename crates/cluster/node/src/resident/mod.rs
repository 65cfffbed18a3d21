//! Keys that live whole in this node's HSMs: keeping track of them, and saying how they stand.

mod serve;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use quorate_catalog::{Action, Catalog, Key, KeyState, OwnShares};
use quorate_engines::Pool;
use quorate_wire::pb;

pub(crate) use self::serve::{sign, submit};
use crate::shares::Shares;
use crate::{Node, blocking};

/// How often the node looks for the keys that it lacks, and how often for all of them.
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
const REVIEW_INTERVAL: Duration = Duration::from_secs(60);
const MAX_ALARMS: usize = 20;

/// All that the node holds, by which it judges one admin's word that a key is made.
pub(crate) struct Holdings<'a>(pub(crate) &'a Shares, pub(crate) &'a Pool);

impl OwnShares for Holdings<'_> {
    fn bear_out(&self, action: &Action, key: &Key) -> Option<bool> {
        match action {
            _ if !key.is_resident() => self.0.bear_out(action, key),
            Action::PinKey(pin) => Some(self.1.held(key.id)?.to_bytes() == pin.public_key),
            _ => Some(false),
        }
    }
}

pub(crate) async fn keep_reviewed(node: &Arc<Node>) -> Infallible {
    let (mut changes, mut reviewed_at) = (node.catalog.subscribe(), Instant::now());
    while node.pool.hsm_sessions() > 0 {
        let is_thorough = reviewed_at.elapsed() >= REVIEW_INTERVAL;
        blocking(node, move |node| {
            let catalog = node.catalog.current();
            node.pool.forget_keys(|id| catalog.is_erased(id));
            node.pool.review_keys(&Vec::from_iter(served(node, &catalog).cloned()), is_thorough);
        })
        .await;
        if is_thorough {
            reviewed_at = Instant::now();
        }
        let _ = tokio::time::timeout(RETRY_INTERVAL, changes.changed()).await;
    }
    std::future::pending().await
}

/// A node with only resident keys completes no epochs. A copy of it must still go stale, or its thief
/// could be handed a key that is being imported.
pub(crate) async fn keep_link_fresh(node: &Node) -> Infallible {
    let (mut changes, mut renewed_at) = (node.catalog.subscribe(), None::<Instant>);
    loop {
        let interval = changes.borrow_and_update().refresh_interval;
        // The first comes at once, since the node may have been idle for long without a token.
        let wait = renewed_at.map_or(Duration::ZERO, |at| interval.saturating_sub(at.elapsed()));
        if tokio::time::timeout(wait, changes.changed()).await.is_err() {
            renewed_at = Some(Instant::now());
            if node.pool.hsm_sessions() > 0 {
                let _ = node.epochs.renew_idle_link().await;
            }
        }
    }
}

/// The key as `status` lists a share, with its id for a sharing that never changes.
pub(crate) fn held(node: &Node, key: &Key) -> pb::HeldKey {
    let (placement, is_held) = (key.placement().number, node.pool.held(key.id).is_some());
    let sharing =
        pb::CertifiedSharing { sharing: key.id.to_vec(), placement, ..Default::default() };
    pb::HeldKey {
        key: key.id.to_vec(),
        oldest_placement: placement,
        certified: is_held.then_some(sharing),
        commitments: Vec::new(),
        lacks_hsm: !is_held,
    }
}

/// What keeps the node or one of its HSMs from serving a key, in words.
pub(crate) fn troubles(node: &Node, catalog: &Catalog) -> Vec<String> {
    let of_key = |key: &Arc<Key>| {
        let name = format!("version {} of {}", key.version, key.name);
        node.pool.troubles_of(key).into_iter().map(move |why| format!("{name} is missing: {why}"))
    };
    served(node, catalog).flat_map(of_key).take(MAX_ALARMS).collect()
}

/// The pinned resident keys that the catalog gives to this node.
pub(crate) fn served<'a>(
    node: &Node,
    catalog: &'a Catalog,
) -> impl Iterator<Item = &'a Arc<Key>> + use<'a> {
    let me = node.me;
    let keys = catalog.resident_keys().filter(|key| key.state != KeyState::Pending);
    keys.filter(move |key| key.placement().committee.contains(me))
}
