//! The renewals that one node or client holds: at most one for each version of a key.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, RwLock};

use prost::Message;
use quorate_catalog::{Catalog, Key};
use quorate_fs::{At, FileError};
use quorate_protocol::{KeyId, Transcript};
use quorate_wire::{Identity, IdentityKey, pb};
use tracing::debug;

use crate::certificate::{Dates, dates_of};
use crate::rule::{self, Unfit};

const VERSION: u32 = 1;

/// A folder of renewals, which is read when it is first needed.
#[derive(Debug)]
pub struct Renewals {
    dir: PathBuf,
    held: OnceLock<RwLock<BTreeMap<KeyId, Arc<Checked>>>>,
    /// Held while a file is written, so that no reader of `held` waits for the disk.
    writing: Mutex<()>,
}

/// A renewal that has passed the checks.
#[derive(Debug)]
pub struct Checked {
    id: KeyId,
    renewal: pb::Renewal,
    pub(crate) summary: pb::RenewalSummary,
}

impl Checked {
    /// Its expiry is not held against it, since it may have been in force since long before.
    pub(crate) fn new(key: &Key, offered: &[Vec<u8>], now: u64) -> Result<Self, Unfit> {
        let renewal = pb::Renewal {
            certificates: rule::check(key, offered, now)?,
            key: key.id.to_vec(),
            attached_in: key.attached_in.to_vec(),
            version: VERSION,
            ..Default::default()
        };
        Self::summarise(renewal).ok_or(Unfit::Damaged)
    }

    fn summarise(renewal: pb::Renewal) -> Option<Self> {
        let dates = dates_of(&renewal.certificates).filter(|dates| !dates.is_empty())?;
        let bare = pb::Renewal { renewer: Vec::new(), signature: Vec::new(), ..renewal.clone() };
        let digest = Transcript::new("quorate renewal v1").bytes(bare.encode_to_vec()).finish();
        let summary = pb::RenewalSummary {
            key: renewal.key.clone(),
            attached_in: renewal.attached_in.clone(),
            dates,
            digest: digest.to_vec(),
        };
        let id = renewal.key[..].try_into().ok().filter(|_| renewal.version == VERSION)?;
        Some(Self { id, renewal, summary })
    }

    /// With the signature of the client that renews, which lets a single copy spread.
    #[must_use]
    pub fn signed_by(mut self, renewer: &Identity) -> Self {
        // An SVID's identity is a name, under which no reader could verify a signature.
        if renewer.spiffe_id().is_none() {
            self.renewal.signature = renewer.sign(&self.digest());
            self.renewal.renewer = renewer.key().to_vec();
        }
        self
    }

    /// With the signature that `sent` bears, if that is a good one of this renewal.
    #[must_use]
    pub fn signed_as(mut self, sent: &pb::Renewal) -> Self {
        let renewer = IdentityKey::try_from(&sent.renewer[..]);
        if renewer.is_ok_and(|it| it.verifies(&self.digest(), &sent.signature)) {
            self.renewal.renewer.clone_from(&sent.renewer);
            self.renewal.signature.clone_from(&sent.signature);
        }
        self
    }

    pub(crate) fn renewer(&self) -> Option<IdentityKey> {
        self.renewal.renewer[..].try_into().ok()
    }

    fn digest(&self) -> [u8; 32] {
        self.summary.digest[..].try_into().expect("it is a transcript's")
    }

    /// The renewal as it is sent and stored.
    pub fn renewal(&self) -> &pb::Renewal {
        &self.renewal
    }

    fn is_older_than(&self, other: &Self) -> bool {
        self.summary.attached_in == other.summary.attached_in
            && self.summary.dates < other.summary.dates
    }
}

impl Renewals {
    /// Those in the folder of a node or a client.
    pub fn in_folder(folder: &std::path::Path) -> Self {
        Self { dir: folder.join("renewals"), held: OnceLock::new(), writing: Mutex::default() }
    }

    /// Whether anything has asked for a certificate yet.
    pub fn is_in_use(&self) -> bool {
        self.held.get().is_some()
    }

    /// The renewal of the chain that this version has in the catalog.
    pub fn of(&self, key: &Key) -> Option<Arc<Checked>> {
        if key.certificates.is_empty() {
            return None;
        }
        let found = self.held().read().unwrap().get(&key.id).cloned();
        found.filter(|it| it.renewal.attached_in == key.attached_in.0)
    }

    /// Calls `read` with the chain in force: the renewed one, or else the catalog's.
    pub fn with_chain<T>(&self, key: &Key, read: impl FnOnce(&[Vec<u8>]) -> T) -> T {
        read(self.of(key).as_ref().map_or(&key.certificates, |it| &it.renewal.certificates))
    }

    /// Checks a chain, leaf first, that a client offers at the Unix time `now`. Its grant is for the
    /// caller to check.
    pub fn check(&self, key: &Key, offered: &[Vec<u8>], now: u64) -> Result<Checked, Unfit> {
        let checked = Checked::new(key, offered, now)?;
        let mut dates = checked.renewal.certificates.iter().filter_map(|der| Dates::read(der));
        if dates.any(|it| it.not_after < now) {
            return Err(Unfit::Expired);
        } else if self.of(key).is_some_and(|held| checked.is_older_than(&held)) {
            return Err(Unfit::Older);
        }
        Ok(checked)
    }

    /// Stores a renewal durably, unless a later one has come since it was checked.
    pub fn store(&self, checked: Checked) -> Result<(), FileError> {
        let _turn = self.writing.lock().unwrap();
        if !self.is_overtaken(&checked) {
            quorate_fs::create_private_dir(&self.dir)?;
            let bytes = checked.renewal.encode_to_vec();
            quorate_fs::write(&self.path(checked.id), &bytes, quorate_fs::PUBLIC)?;
            self.held().write().unwrap().insert(checked.id, Arc::new(checked));
        }
        Ok(())
    }

    /// Keeps a renewal that nodes have stored. The file is only a cache, and is not synced.
    pub fn remember(&self, checked: Checked) {
        let _turn = self.writing.lock().unwrap();
        if !self.is_overtaken(&checked) {
            let (path, bytes) = (self.path(checked.id), checked.renewal.encode_to_vec());
            let written = fs::create_dir_all(&self.dir).and_then(|()| fs::write(&path, bytes));
            if let Err(error) = written.at(&path) {
                debug!("cannot keep a renewal: {error}");
            }
            self.held().write().unwrap().insert(checked.id, Arc::new(checked));
        }
    }

    /// Those that are in force in `catalog`, in the order of their keys' ids.
    pub(crate) fn summaries(&self, catalog: &Catalog) -> Vec<pb::RenewalSummary> {
        let held = self.held().read().unwrap();
        let is_in_force = |it: &&Arc<Checked>| {
            catalog.keys.get(&it.id).is_some_and(|key| it.renewal.attached_in == key.attached_in.0)
        };
        held.values().filter(is_in_force).map(|it| it.summary.clone()).collect()
    }

    pub(crate) fn forget_erased(&self, catalog: &Catalog) {
        let erased = Vec::from_iter(
            self.held().write().unwrap().extract_if(.., |id, _| catalog.is_erased(*id)),
        );
        for (id, _) in erased {
            let _ = fs::remove_file(self.path(id));
        }
    }

    fn is_overtaken(&self, checked: &Checked) -> bool {
        self.held().read().unwrap().get(&checked.id).is_some_and(|held| checked.is_older_than(held))
    }

    fn path(&self, id: KeyId) -> PathBuf {
        self.dir.join(id.to_string())
    }

    /// A file that cannot be read counts as absent, so it is fetched from the nodes again.
    fn held(&self) -> &RwLock<BTreeMap<KeyId, Arc<Checked>>> {
        let read = |file: fs::DirEntry| {
            let renewal = pb::Renewal::decode(&fs::read(file.path()).ok()?[..]).ok()?;
            let checked = Checked::summarise(renewal)?;
            (file.path() == self.path(checked.id)).then(|| (checked.id, Arc::new(checked)))
        };
        self.held.get_or_init(|| {
            let files = fs::read_dir(&self.dir).into_iter().flatten().flatten();
            RwLock::new(files.filter_map(read).collect())
        })
    }
}
