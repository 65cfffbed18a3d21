//! Asks the other nodes for the renewed certificates that this one lacks.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use crate::Node;

const INTERVAL: Duration = Duration::from_secs(5);

/// So a node that was down, or is new, has them before the nodes that took them are gone.
pub(crate) async fn keep_up(node: &Arc<Node>) -> Infallible {
    loop {
        // A task of its own, since checking many chains would hold up the node's listener.
        let _ = tokio::spawn(catch_up(node.clone())).await;
        tokio::time::sleep(INTERVAL).await;
    }
}

async fn catch_up(node: Arc<Node>) {
    let catalog = node.catalog.current();
    if catalog.keys.values().any(|key| !key.certificates.is_empty()) {
        let peers = node.peers.others().into_iter().filter_map(|id| node.peers.dialer(id));
        let reports = join_all(peers.map(|peer| node.renewals.ask(&catalog, peer))).await;
        node.renewals.adopt(&catalog, &Vec::from_iter(reports.into_iter().flatten())).await;
    }
}
