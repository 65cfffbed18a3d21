//! The shares that the data path serves from.

use std::sync::Arc;

use imbl::HashMap;
use quorate_catalog::{Action, Catalog, Key, OwnShares, PublicKey};
use quorate_protocol::curve::CurveKeys;
use quorate_protocol::epoch::{EpochManager, Holding, KeyReport};
use quorate_protocol::{KeyId, SharingId, curve, rsa};
use tracing::warn;

use crate::whole::Whole;

/// A share that is ready to serve, and its sharing's place among those of the key.
pub(crate) struct Share {
    pub(crate) sharing: SharingId,
    pub(crate) placement: u64,
    pub(crate) epoch: u64,
    pub(crate) commitments: Arc<[u8]>,
    pub(crate) secret: Loaded,
    /// The key itself, for an RSA key with a threshold of 1.
    pub(crate) whole: Option<Arc<Whole>>,
}

impl Share {
    /// The public key of its part in an HSM, if it is confined.
    pub(crate) fn anchor(&self) -> Option<&[u8; 65]> {
        match &self.secret {
            Loaded::Curve(share) => share.anchor(),
            Loaded::Rsa(_) => None,
        }
    }
}

/// A share's secret, parsed for its kind of key.
pub(crate) enum Loaded {
    Rsa(Arc<rsa::Share>),
    Curve(Arc<curve::Share>),
}

/// One key's shares, and which of their sharings is the latest certified one.
struct KeyShares {
    certified: Option<SharingId>,
    all: Vec<Arc<Share>>,
    report: KeyReport,
}

/// Every share that the node serves, as an immutable snapshot. A share is wiped when the last
/// request that uses it ends.
#[derive(Default)]
pub(crate) struct Shares(HashMap<KeyId, Arc<KeyShares>>);

impl Shares {
    /// The sharing that the caller names, or else the latest certified one.
    pub(crate) fn find(&self, key: &Key, named: Option<SharingId>) -> Option<&Arc<Share>> {
        // The first sharing serves from the moment that the catalog pins it.
        let sharing = named.or(self.0.get(&key.id)?.certified).or(key.origin)?;
        self.get(key.id, sharing)
    }

    pub(crate) fn get(&self, key: KeyId, sharing: SharingId) -> Option<&Arc<Share>> {
        self.0.get(&key)?.all.iter().find(|share| share.sharing == sharing)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (KeyId, &Share)> {
        self.0.iter().flat_map(|(key, shares)| shares.all.iter().map(|share| (*key, &**share)))
    }

    fn whole(&self, key: KeyId) -> Option<Arc<Whole>> {
        self.0.get(&key)?.all.iter().find_map(|share| share.whole.clone())
    }

    pub(crate) fn report(&self, key: KeyId) -> Option<&KeyReport> {
        Some(&self.0.get(&key)?.report)
    }

    /// Each key of which the node has any share on disk, served or not.
    pub(crate) fn reports(&self) -> impl Iterator<Item = (KeyId, &KeyReport)> {
        self.0.iter().map(|(key, shares)| (*key, &shares.report))
    }

    /// The next snapshot, with these keys as the epoch manager now has them. It takes time only for
    /// those, and reuses what is already loaded.
    pub(crate) fn updated(
        &self,
        catalog: &Catalog,
        manager: &EpochManager,
        keys: impl IntoIterator<Item = KeyId>,
    ) -> Self {
        let mut next = self.0.clone();
        for key in keys {
            let Some(report) = manager.key_report(key) else {
                next.remove(&key);
                continue;
            };
            let mut shares = KeyShares { certified: None, all: Vec::new(), report };
            for holding in manager.holdings_of(key) {
                let loaded = self.get(key, holding.sharing).cloned();
                let Some(share) = loaded.or_else(|| load(catalog, &holding, self)) else {
                    continue;
                };
                shares.all.push(share);
                if holding.certified {
                    shares.certified = Some(holding.sharing);
                }
            }
            next.insert(key, Arc::new(shares));
        }
        Self(next)
    }
}

impl OwnShares for Shares {
    fn bear_out(&self, action: &Action, key: &Key) -> Option<bool> {
        let held = self.0.get(&key.id).filter(|held| !held.all.is_empty())?;
        match action {
            // A node that missed the last run has no share, or one of an earlier run.
            Action::PinKey(pin) => {
                let share = self.get(key.id, pin.sharing[..].try_into().ok().or(key.origin)?)?;
                let born =
                    key.public.curve().and_then(|it| it.public_key_of(&share.commitments).ok());
                // The catalog itself holds a dealt key to the public half that was announced.
                Some(key.origin.is_some() || born.is_some_and(|it| it.to_bytes() == pin.public_key))
            }
            // A share of an earlier placement is here until a certificate shows that the key has moved.
            Action::SettleKey(settle) => {
                let is_moved = |share: &Arc<Share>| {
                    share.placement == settle.placement && Some(share.sharing) == held.certified
                };
                if held.all.iter().any(|share| share.placement < settle.placement) {
                    return Some(false);
                }
                held.all.iter().any(is_moved).then_some(true)
            }
            _ => Some(false),
        }
    }
}

fn load(catalog: &Catalog, holding: &Holding, before: &Shares) -> Option<Arc<Share>> {
    let key = catalog.keys.get(&holding.key)?;
    let Holding { public: commitments, index, share, .. } = holding;
    let secret = match &key.public {
        PublicKey::Rsa(key) => {
            rsa::Share::load(key, commitments, *index, share).map(Arc::new).map(Loaded::Rsa)
        }
        PublicKey::Curve(key) => curve::Share::load(key.curve(), commitments, *index, share)
            .map(Arc::new)
            .map(Loaded::Curve),
        PublicKey::Unborn(curve) => {
            curve::Share::load(*curve, commitments, *index, share).map(Arc::new).map(Loaded::Curve)
        }
    };
    let secret =
        secret.inspect_err(|error| warn!("cannot use the share of {}: {error}", key.name)).ok()?;
    let whole = match (&secret, key.public.as_rsa()) {
        // Kept from epoch to epoch, so that its primes are found once.
        (Loaded::Rsa(share), Some(public)) => share.whole_exponent().map(|exponent| {
            before.whole(key.id).unwrap_or_else(|| Whole::new(public.clone(), exponent, None))
        }),
        _ => None,
    };
    Some(Arc::new(Share {
        sharing: holding.sharing,
        placement: holding.placement,
        epoch: holding.epoch,
        commitments: holding.public.clone(),
        secret,
        whole,
    }))
}
