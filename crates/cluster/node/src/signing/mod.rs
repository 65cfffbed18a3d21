//! What a node keeps for ECDSA and Ed25519, all of it in memory but the bars.

mod bars;
mod handler;
mod pairing;
mod use_ids;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use quorate_protocol::curve::signing::{MemoryQuota, Pairs};
use quorate_protocol::{KeyId, NodeId};
use quorate_wire::IdentityKey;
use rand::CryptoRng;
use rand::rand_core::UnwrapErr;
use rand::rngs::SysRng;

use self::bars::Bars;
pub(crate) use self::handler::SigningHandler;
use self::pairing::Pairing;
pub(crate) use self::pairing::{answer_call, keep_paired};
use crate::Error;

/// How long `status` says that a key uses the general path after a caller last did.
const GENERAL_USE_SHOWN: Duration = Duration::from_secs(3);

/// The signing state that all of a node's callers share.
pub(crate) struct Signing {
    me: NodeId,
    started: Instant,
    pub(crate) pairs: Arc<Pairs>,
    pub(crate) bars: Bars,
    pairing: Pairing,
    quotas: Mutex<HashMap<IdentityKey, MemoryQuota>>,
    general_uses: Mutex<HashMap<KeyId, Instant>>,
}

impl Signing {
    pub(crate) fn open(me: NodeId, bars_file: PathBuf, workers: usize) -> Result<Self, Error> {
        let bars = Bars::open(bars_file).map_err(Error::Bars)?;
        Ok(Self {
            me,
            started: Instant::now(),
            pairs: Arc::new(Pairs::new(bars.nodes())),
            bars,
            pairing: Pairing::new(workers),
            quotas: Mutex::default(),
            general_uses: Mutex::default(),
        })
    }

    pub(crate) fn general_keys(&self) -> Vec<KeyId> {
        let mut uses = self.general_uses.lock().unwrap();
        uses.retain(|_, at| at.elapsed() < GENERAL_USE_SHOWN);
        uses.keys().copied().collect()
    }
}

/// Randomness straight from the kernel, which no copy of this process can foresee.
fn entropy() -> impl CryptoRng {
    UnwrapErr(SysRng)
}
