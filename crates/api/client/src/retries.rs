//! Between the attempts of one call: catching up, pausing, or giving up.

use std::time::Duration;

use quorate_catalog::Catalog;
use tokio::time::{Instant, sleep, timeout_at};

use crate::hedging::{SHORTEST_PAUSE, pause};
use crate::{Error, Key};

/// The deadline and the growing pause between the attempts of one call.
pub(crate) struct Retries<'a> {
    key: &'a Key,
    deadline: Instant,
    pause: Duration,
}

/// Why an attempt gave no result.
pub(crate) struct CallError {
    pub(crate) error: Error,
    /// The cause may be a refresh or a move under way, so another attempt may succeed.
    pub(crate) is_retryable: bool,
    pub(crate) catalog_is_behind: bool,
}

impl CallError {
    /// An error that only a newer catalog could mend.
    pub(crate) fn lasting(error: Error, catalog_is_behind: bool) -> Self {
        Self { error, is_retryable: false, catalog_is_behind }
    }
}

impl<'a> Retries<'a> {
    pub(crate) fn new(key: &'a Key, deadline: Instant) -> Self {
        Self { key, deadline, pause: SHORTEST_PAUSE }
    }

    /// Returns when another attempt is worth making than the one that went by `catalog`.
    pub(crate) async fn recover(
        &mut self,
        call_error: CallError,
        catalog: &Catalog,
    ) -> Result<(), Error> {
        let (CallError { error, is_retryable, catalog_is_behind }, cluster) =
            (call_error, &self.key.cluster);
        if catalog_is_behind {
            let _ = timeout_at(self.deadline, cluster.sync()).await;
        }
        if cluster.catalog().head == catalog.head {
            if !is_retryable || Instant::now() + 2 * self.pause >= self.deadline {
                return Err(error);
            }
            sleep(self.pause).await;
            self.pause = pause(2 * self.pause);
        }
        Ok(())
    }
}
