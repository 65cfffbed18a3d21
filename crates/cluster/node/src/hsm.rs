//! Naming the keys that stand for this node's confined shares, and destroying those and resident keys.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use quorate_catalog::Catalog;
use quorate_engines::Pool;
use quorate_protocol::{KeyId, NodeId, Secret, epoch};
use tracing::warn;

use crate::{Node, blocking};

const LABEL_FORMAT: &str = "quorate-share-1";
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// The epoch manager asks again at every step, and waits for the token each time.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// The epoch manager's way to the HSMs.
pub(crate) struct HsmStore {
    me: NodeId,
    pool: Arc<Pool>,
    last_failure: Option<(Instant, String)>,
}

impl HsmStore {
    pub(crate) fn new(me: NodeId, pool: Arc<Pool>) -> Self {
        Self { me, pool, last_failure: None }
    }
}

impl epoch::Hsm for HsmStore {
    fn store(&mut self, key: KeyId, placement: u64, private: &Secret) -> Result<(), String> {
        if let Some((_, why)) = self.last_failure.as_ref().filter(|it| it.0.elapsed() < RETRY_PAUSE)
        {
            return Err(why.clone());
        }
        let known = self.last_failure.take().map(|(_, why)| why);
        self.pool.store(&label(self.me, key, placement), private).inspect_err(|why| {
            if known.as_ref() != Some(why) {
                warn!("cannot confine a share: {why}");
            }
            self.last_failure = Some((Instant::now(), why.clone()));
        })
    }
}

pub(crate) async fn keep_swept(node: &Arc<Node>) -> Infallible {
    let mut changes = node.catalog.subscribe();
    while node.pool.hsm_sessions() > 0 {
        blocking(node, sweep).await;
        let _ = tokio::time::timeout(SWEEP_INTERVAL, changes.changed()).await;
    }
    std::future::pending().await
}

fn sweep(node: &Node) {
    let (catalog, shares) = (node.catalog.current(), node.epochs.shares());
    let live = shares.all().filter(|(key, share)| !has_ended(&catalog, *key, share.placement));
    let anchors = live.filter_map(|(_, share)| share.anchor().copied());
    node.pool.sweep(&anchors.collect(), |label| {
        let (catalog, own) = (node.catalog.current(), read_label(node.me, label));
        own.is_some_and(|(key, placement)| has_ended(&catalog, key, placement))
            || catalog.dooms_label(label, node.me)
    });
}

/// Only an admin's signature destroys a key. A share that is merely absent may yet be put back.
fn has_ended(catalog: &Catalog, key: KeyId, placement: u64) -> bool {
    catalog.is_erased(key)
        || catalog.keys.get(&key).is_some_and(|key| placement < key.placements[0].number)
}

fn label(node: NodeId, key: KeyId, placement: u64) -> String {
    format!("{LABEL_FORMAT} {node} {key} {placement}")
}

fn read_label(me: NodeId, label: &str) -> Option<(KeyId, u64)> {
    let (key, placement) = label.strip_prefix(&format!("{LABEL_FORMAT} {me} "))?.split_once(' ')?;
    Some((hex::decode(key).ok()?[..].try_into().ok()?, placement.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str =
        "quorate-share-1 01010101010101010101010101010101 02020202020202020202020202020202 77";

    #[test]
    fn a_node_reads_only_its_own_labels_of_the_first_format() {
        let (me, key) = (NodeId([1; 16]), KeyId([2; 16]));
        assert_eq!((&*label(me, key, 77), read_label(me, SAMPLE)), (SAMPLE, Some((key, 77))));
        assert_eq!(read_label(NodeId([3; 16]), SAMPLE), None);
        assert_eq!(read_label(me, &SAMPLE.replace("share-1", "share-2")), None);
    }
}
