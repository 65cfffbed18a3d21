//! Catching up with the catalog before an answer that needs no node.

use std::time::Duration;

use quorate_client::Client;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until, timeout};

/// How long to wait. After this the agent goes by what it knows, as it must while the nodes are
/// down.
const TIMEOUT: Duration = Duration::from_secs(1);

/// Lets concurrent callers share one fetch of the catalog.
#[derive(Default)]
pub(crate) struct CatalogSync {
    /// When the last finished fetch began.
    known_until: Mutex<Option<Instant>>,
    min_interval: Duration,
}

impl CatalogSync {
    /// For callers that need no token, and so must not be able to keep the nodes busy.
    pub(crate) fn at_most_every(min_interval: Duration) -> Self {
        Self { min_interval, ..Self::default() }
    }

    /// Learns of the changes made before this call. Callers that wait together share one round.
    pub(crate) async fn catch_up(&self, client: &Client) {
        let arrived = Some(Instant::now());
        let ask = async {
            let mut known_until = self.known_until.lock().await;
            if *known_until < arrived {
                let earliest = known_until.map(|last| last + self.min_interval);
                if let Some(earliest) = earliest.filter(|time| *time > Instant::now()) {
                    sleep_until(earliest).await;
                }
                let begun = Instant::now();
                let _ = client.catch_up().await;
                *known_until = Some(begun);
            }
        };
        let _ = timeout(TIMEOUT, ask).await;
    }
}
