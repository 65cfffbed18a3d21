//! Shares and certificates, on disk and in memory.
//!
//! Shares that arrive together form a bundle: a file of ciphertext and a file with its key, each
//! written once. Erasing the key file erases the shares, after any that are still needed have been
//! written to a new bundle.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use rand_core::CryptoRng;
use serde::{Deserialize, Serialize};

use super::Error;
use super::counts::Counts;
use super::folder::{Content, Folder, Scan};
use super::primitives::{decrypt, encrypt};
use super::record::{Order, Record};
use crate::codec::{Bytes, Hidden, Signature, decode, encode_secret};
use crate::{KeyId, NodeId, SharingId};

/// This node's share of one sharing of one key, as it is stored.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Share {
    pub key: KeyId,
    pub sharing: SharingId,
    pub order: Order,
    pub index: u8,
    pub public: Bytes,
    pub secret: Hidden,
}

/// A run that this node has acknowledged, or holds a certificate for.
#[derive(Clone)]
pub(super) struct Batch {
    pub record: Arc<Record>,
    /// The verified acknowledgements. A certified batch has fewer than a quorum if peers vouched
    /// for it instead.
    pub acks: Acks,
    pub certified: bool,
    pub since: Duration,
}

/// The signers' acknowledgements of one run. A quorum of them is a certificate.
pub(super) type Acks = BTreeMap<NodeId, Signature>;

/// The plaintext of a bundle, which carries the transcript until there is a certificate.
type BundleFile = (Vec<Share>, Option<(Record, Acks)>);

/// A share, and the name of its bundle.
type InUse = (Arc<Share>, Arc<str>);

/// Every share and certificate that this node holds, and the bundle in which each share lies.
#[derive(Default)]
pub(super) struct Store {
    pub batches: BTreeMap<SharingId, Batch>,
    shares: BTreeMap<KeyId, Vec<InUse>>,
    /// What each bundle holds, in use or not.
    bundles: BTreeMap<Arc<str>, Vec<(KeyId, u64)>>,
    /// For each key, the placement of every share that a bundle holds.
    on_disk: BTreeMap<KeyId, Vec<u64>>,
    /// Bundles that hold a share which should be gone.
    stale: BTreeSet<Arc<str>>,
}

fn key_name(bundle: &str) -> String {
    format!("{bundle}.key")
}

fn certificate_name(id: SharingId) -> String {
    format!("certificate-{id}")
}

impl Store {
    pub(super) fn load(scan: &Scan, folder: &mut Folder, now: Duration) -> Self {
        let mut store = Self::default();
        let batch = |(record, acks): (Record, Acks), certified| {
            (record.id(), Batch { record: Arc::new(record), acks, certified, since: now })
        };
        for (name, content) in scan.named("certificate-") {
            match content.decode() {
                Some(certificate) => store.batches.extend([batch(certificate, true)]),
                None => folder.damaged.push(name.clone()),
            }
        }
        for (name, content) in scan.named("shares-") {
            if let Some(bundle) = name.strip_suffix(".key") {
                if !scan.files.contains_key(bundle) {
                    folder.trash.push(name.clone());
                }
                continue;
            }
            let key_name = key_name(name);
            match scan.files.get(&key_name) {
                None | Some(Content::Zeroed) => folder.trash.extend([name.clone(), key_name]),
                Some(key) => match open_bundle(key, content) {
                    Some((shares, acknowledged)) => {
                        store.add(name.as_str().into(), shares);
                        if let Some((id, batch)) = acknowledged.map(|run| batch(run, false)) {
                            store.batches.entry(id).or_insert(batch);
                        }
                    }
                    None if matches!(key, Content::Damaged) => folder.damaged.push(key_name),
                    None => folder.damaged.push(name.clone()),
                },
            }
        }
        store
    }

    pub(super) fn shares(&self) -> impl Iterator<Item = &Arc<Share>> {
        self.shares.values().flatten().map(|(share, _)| share)
    }

    pub(super) fn shares_of(&self, key: KeyId) -> impl Iterator<Item = &Arc<Share>> {
        self.shares.get(&key).into_iter().flatten().map(|(share, _)| share)
    }

    pub(super) fn share(&self, key: KeyId, sharing: SharingId) -> Option<&Arc<Share>> {
        self.shares_of(key).find(|share| share.sharing == sharing)
    }

    /// The keys that have a share on disk, if only one that awaits erasure.
    pub(super) fn keys(&self) -> impl Iterator<Item = KeyId> {
        self.on_disk.keys().copied()
    }

    pub(super) fn oldest_placement(&self, key: KeyId) -> Option<u64> {
        self.on_disk.get(&key)?.iter().copied().min()
    }

    pub(super) fn is_certified(&self, id: SharingId) -> bool {
        self.batches.get(&id).is_some_and(|batch| batch.certified)
    }

    /// Writes a bundle. `acknowledged` is the run that produced it, with this node's signature,
    /// which gossip finds only once this has succeeded.
    pub(super) fn put(
        &mut self,
        shares: Vec<Share>,
        acknowledged: Option<(SharingId, Batch)>,
        folder: &mut Folder,
        rng: &mut dyn CryptoRng,
    ) -> Result<(), Error> {
        // A write that failed may have left an acknowledgement, which must not follow a later one.
        folder.empty_trash()?;
        let name = write_bundle(&shares, acknowledged.as_ref().map(|run| &run.1), folder, rng)?;
        self.add(name, shares);
        self.batches.extend(acknowledged);
        Ok(())
    }

    pub(super) fn certify(
        &mut self,
        id: SharingId,
        batch: Batch,
        folder: &mut Folder,
    ) -> Result<(), Error> {
        let name = certificate_name(id);
        folder.trash.retain(|trashed| *trashed != name);
        folder.write(&name, &(&*batch.record, &batch.acks))?;
        folder.damaged.retain(|damaged| *damaged != name);
        self.batches.insert(id, Batch { certified: true, ..batch });
        Ok(())
    }

    /// Stops using the `doomed` shares of `keys`, and the batches that neither a share nor `needed`
    /// refers to. Says whether any share went.
    pub(super) fn discard(
        &mut self,
        keys: &BTreeSet<KeyId>,
        doomed: impl Fn(&Share) -> bool,
        needed: &Counts<SharingId>,
        folder: &mut Folder,
    ) -> bool {
        let mut any = false;
        for key in keys {
            let Some(shares) = self.shares.get_mut(key) else { continue };
            for (_, bundle) in shares.extract_if(.., |(share, _)| doomed(share)) {
                self.stale.insert(bundle);
                any = true;
            }
            if shares.is_empty() {
                self.shares.remove(key);
            }
        }
        let is_held = |id: &SharingId, batch: &Batch| {
            let shares = batch.record.plan.items.iter().filter_map(|it| self.shares.get(&it.key));
            shares.flatten().any(|(share, _)| share.sharing == *id)
        };
        let unused =
            self.batches.extract_if(.., |id, batch| !needed.contains(id) && !is_held(id, batch));
        let certified = unused.filter(|(_, batch)| batch.certified);
        folder.trash.extend(certified.map(|(id, _)| certificate_name(id)));
        any
    }

    pub(super) fn is_swept(&self) -> bool {
        self.stale.is_empty()
    }

    /// Erases a few stale bundles, and returns the keys that lost a placement's last share. One
    /// that cannot be rewritten does not hold up the others, whose erasure frees space.
    pub(super) fn sweep(&mut self, folder: &mut Folder, rng: &mut dyn CryptoRng) -> Vec<KeyId> {
        let (names, mut keys) = (Vec::from_iter(self.stale.iter().take(16).cloned()), Vec::new());
        for name in names {
            if self.evacuate(&name, folder, rng).is_ok() && folder.destroy(&key_name(&name)).is_ok()
            {
                folder.trash.push(name.to_string());
                self.stale.remove(&name);
                let listing = self.bundles.remove(&name).into_iter().flatten();
                keys.extend(listing.filter(|it| self.forget(*it)).map(|(key, _)| key));
            }
        }
        keys
    }

    /// Takes one share off the list of those on disk. Says whether it was the last of its placement.
    fn forget(&mut self, (key, placement): (KeyId, u64)) -> bool {
        let placements = self.on_disk.get_mut(&key).expect("a bundle lists it");
        let at = placements.iter().position(|it| *it == placement).expect("a bundle lists it");
        placements.swap_remove(at);
        let was_last = !placements.contains(&placement);
        if placements.is_empty() {
            self.on_disk.remove(&key);
        }
        was_last
    }

    /// Moves the shares still in use to a new bundle.
    fn evacuate(
        &mut self,
        old: &Arc<str>,
        folder: &mut Folder,
        rng: &mut dyn CryptoRng,
    ) -> Result<(), Error> {
        let held = self.bundles[old].iter().filter_map(|(key, _)| self.shares.get(key)).flatten();
        let live: Vec<Share> =
            held.filter(|(_, bundle)| bundle == old).map(|(share, _)| (**share).clone()).collect();
        let Some(first) = live.first() else { return Ok(()) };
        let pending = self.batches.get(&first.sharing).filter(|batch| !batch.certified);
        let new = write_bundle(&live, pending, folder, rng)?;
        for share in &live {
            self.shares.entry(share.key).or_default().retain(|(_, bundle)| bundle != old);
        }
        self.add(new, live);
        Ok(())
    }

    fn add(&mut self, bundle: Arc<str>, shares: Vec<Share>) {
        let listing = shares.iter().map(|share| (share.key, share.order.placement));
        self.bundles.insert(bundle.clone(), listing.collect());
        for share in shares {
            self.on_disk.entry(share.key).or_default().push(share.order.placement);
            if self.share(share.key, share.sharing).is_some() {
                // A crash in the middle of a move between bundles left two copies.
                self.stale.insert(bundle.clone());
            } else {
                self.shares.entry(share.key).or_default().push((Arc::new(share), bundle.clone()));
            }
        }
    }
}

fn write_bundle(
    shares: &[Share],
    pending: Option<&Batch>,
    folder: &mut Folder,
    rng: &mut dyn CryptoRng,
) -> Result<Arc<str>, Error> {
    // Random, because an unlinked file may come back after a crash.
    let name = format!("shares-{:016x}", rng.next_u64());
    let run = pending.map(|batch| (&*batch.record, &batch.acks));
    let (key, ciphertext) = encrypt(&encode_secret(&(shares, run)), rng);
    folder
        .write(&key_name(&name), &key)
        .and_then(|()| folder.write(&name, &Bytes::from(ciphertext)))
        .inspect_err(|_| folder.trash.extend([name.clone(), key_name(&name)]))?;
    Ok(name.into())
}

fn open_bundle(key: &Content, ciphertext: &Content) -> Option<BundleFile> {
    decode(decrypt(&key.decode()?, ciphertext.decode()?)?.expose()).ok()
}
