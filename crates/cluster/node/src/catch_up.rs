//! Asks the other nodes for the changes that this one lacks, and for what they have in force.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use quorate_catalog::{ChangeHash, Ledger};
use quorate_protocol::NodeId;
use quorate_protocol::epoch::HeadStatement;
use quorate_wire::dial::within;
use quorate_wire::history::Pages;
use quorate_wire::printable;
use tracing::debug;

use crate::Node;

const INTERVAL: Duration = Duration::from_secs(1);
/// A peer that trickles its history gets no longer than this before it is another's turn.
const TIMEOUT: Duration = Duration::from_secs(20);

/// Asks all at first, then one a second. So no leader can keep a change from a node, and a fork
/// comes to light.
pub(crate) async fn keep_up(node: &Arc<Node>) -> Infallible {
    tokio::spawn({
        let node = node.clone();
        async move { fetch_from_all(&node).await }
    });
    let mut turn = 0_usize;
    loop {
        tokio::time::sleep(INTERVAL).await;
        // The disk may take writes again, or the clock and shares confirm a change that waits.
        node.catalog.accept(Vec::new()).await;
        let others = node.peers.others();
        turn = turn.wrapping_add(1);
        if let Some(&id) = turn.checked_rem(others.len()).and_then(|at| others.get(at)) {
            let node = node.clone();
            tokio::spawn(async move { fetch_from(&node, id).await });
        }
    }
}

/// Asks each peer again and again at its own pace, so that a silent one holds up no other.
pub(crate) async fn keep_asking(node: &Node, interval: Duration) {
    let ask = |peer| async move {
        loop {
            fetch_from(node, peer).await;
            tokio::time::sleep(interval).await;
        }
    };
    join_all(node.peers.others().into_iter().map(ask)).await;
}

async fn fetch_from_all(node: &Node) {
    join_all(node.peers.others().into_iter().map(|peer| fetch_from(node, peer))).await;
}

async fn fetch_from(node: &Node, peer: NodeId) {
    let Some(dialer) = node.peers.dialer(peer) else { return };
    let fetch = async {
        let mut pages = Pages::new(&dialer, &node.catalog.read(Ledger::landmarks).await);
        while let Some(page) = pages.next().await? {
            if let Some(head) = page.head {
                note_head(node, peer, head, &page.head_signature).await;
            }
            let received = node.catalog.accept(page.changes).await.received;
            // A refused change may be a branch that we rightly ignore; the rest still count.
            if let Some(error) = received.refusal {
                debug!("a change from node {peer:.8} was refused: {error}");
            }
            pages.defer(received.deferred);
        }
        Ok(())
    };
    if let Err(status) = within(TIMEOUT, fetch).await {
        debug!("no history from node {peer:.8}: {}", printable(status.message()));
    }
}

/// A peer's head can confirm a change, so it counts only under the peer's current link key.
async fn note_head(node: &Node, peer: NodeId, head: ChangeHash, signature: &[u8]) {
    let catalog = node.catalog.current();
    if head == catalog.head {
        return node.catalog.note_head(peer, head);
    }
    let statement = HeadStatement { cluster: catalog.cluster, node: peer, head: head.0 };
    let report = node.epochs.report().await;
    if report.links.get(&peer).is_some_and(|link| statement.is_signed(link, signature)) {
        node.catalog.note_head(peer, head);
    }
}
