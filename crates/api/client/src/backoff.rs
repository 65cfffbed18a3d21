//! Waiting out a grant's rate or busy nodes, for jobs that would otherwise never get to their end.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::Mutex;
use tracing::warn;

use crate::{Client, Error};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const QUIET_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

/// Whether a client's calls wait, and for how long at a time.
#[derive(Debug)]
pub(crate) struct Backoff {
    is_on: AtomicBool,
    /// The pause that was last long enough. Calls that wait hold it in turns: each node charges for
    /// what it accepts, so together they could use up every node's rate and none get `k` answers.
    pause: Mutex<Duration>,
}

impl Client {
    /// From now on, a call that needs one round trip waits and asks again when its grant's rate is
    /// used up or the nodes are busy. Its pauses double, and it fails once one would pass an hour.
    pub fn wait_when_limited(&self) {
        self.cluster.backoff.is_on.store(true, Ordering::Relaxed);
    }
}

impl Backoff {
    pub(crate) fn is_on(&self) -> bool {
        self.is_on.load(Ordering::Relaxed)
    }

    pub(crate) async fn repeat<T, F>(&self, call: impl Fn() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let mut turn = None;
        loop {
            let error = match call().await {
                Err(error @ (Error::Limited(_) | Error::Busy)) => error,
                outcome => return outcome,
            };
            let pause = match &mut turn {
                None => **turn.insert(self.pause.lock().await),
                Some(pause) => {
                    **pause *= 2;
                    **pause
                }
            };
            if pause > LONGEST_PAUSE {
                return Err(error);
            } else if pause > QUIET_PAUSE {
                warn!("{error}; asking again in {} s", pause.as_secs());
            }
            tokio::time::sleep(pause).await;
        }
    }
}

impl Default for Backoff {
    fn default() -> Self {
        Self { is_on: false.into(), pause: Mutex::new(FIRST_PAUSE) }
    }
}
