//! A node's folder, and how one is made.

use std::fs;
use std::net::SocketAddr;
use std::num::{NonZeroU8, NonZeroU16, NonZeroU32};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use quorate_catalog::ticket::{self, JoinString};
use quorate_catalog::{Ledger, LedgerFile};
use quorate_engines::{Fraction, Hsm, HsmConfig, Settings};
use quorate_fs::{At, FileError, FolderLock};
use quorate_protocol::NodeId;
use quorate_protocol::epoch::{self, LinkPublic};
use quorate_wire::Identity;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::Error;
use crate::disk::FolderDisk;
use crate::seal::{Passphrase, Seal};

const BARS: &str = "barred.toml";
const CONFIG: &str = "node.toml";
const IDENTITY: &str = "identity.pem";
/// Exists from `init` or `reset` until an admin has admitted the node.
const JOINING: &str = "joining.toml";
/// The same file afterwards, when its secret opens nothing, for a repeat of `init`.
const JOINED: &str = "joined.toml";
const LAST_BACKUP: &str = "last-backup.toml";
const CATALOG: &str = "catalog";
const RAFT: &str = "raft.redb";
const SHARES: &str = "shares";

/// The default length of the queue, for each worker: enough to ride out a burst, and at most about
/// a second of work.
const QUEUE_PER_WORKER: usize = 256;
const AUDIT_MEGABYTES: u32 = 10_000;

/// The file `node.toml`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    pub name: String,
    pub listen: String,
    /// Where others reach the node. It goes into the join string, and from there into the catalog.
    pub advertise: String,
    /// Threads for arithmetic: one a core by default.
    pub workers: Option<NonZeroU8>,
    /// Requests that may wait for a worker.
    pub queue: Option<NonZeroU16>,
    /// Where it serves `/metrics`, `/health` and `/ready`.
    pub metrics: Option<SocketAddr>,
    /// Past this size, the audit log's oldest files are deleted.
    pub audit_megabytes: Option<NonZeroU32>,
    /// The operator's word that swap is encrypted, so that the node may run with unlocked memory.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub encrypted_swap: bool,
    /// The fraction of results that a second engine recomputes.
    cross_check: Option<Fraction>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    exclude_engines: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    hsm: Vec<HsmConfig>,
}

impl Config {
    /// Settings with these names and addresses, and defaults for the rest.
    pub fn new(name: &str, listen: &str, advertise: &str) -> Self {
        let [name, listen, advertise] = [name, listen, advertise].map(str::to_owned);
        Self {
            name,
            listen,
            advertise,
            workers: None,
            queue: None,
            metrics: None,
            audit_megabytes: None,
            encrypted_swap: false,
            cross_check: None,
            exclude_engines: Vec::new(),
            hsm: Vec::new(),
        }
    }

    /// The settings of the node in `dir`.
    pub fn read(dir: &Path) -> Result<Self, Error> {
        quorate_fs::read_toml(&dir.join(CONFIG)).map_err(|error| match error.is_absent() {
            true => Error::NotInitialised(dir.into()),
            false => error.into(),
        })
    }

    /// Replaces the settings of the node in `dir`.
    pub fn write(&self, dir: &Path) -> Result<(), Error> {
        Ok(quorate_fs::write_toml(&dir.join(CONFIG), self, quorate_fs::PUBLIC)?)
    }

    /// The fields that differ, among those that a node reads only as it starts.
    pub(crate) fn needs_restart_after(&self, old: &Self) -> Vec<&'static str> {
        let fields = [
            ("listen", self.listen != old.listen),
            ("workers", self.workers != old.workers),
            ("queue", self.queue != old.queue),
            ("encrypted_swap", self.encrypted_swap != old.encrypted_swap),
            ("cross_check", self.cross_check != old.cross_check),
            ("exclude_engines", self.exclude_engines != old.exclude_engines),
            ("hsm", self.hsm != old.hsm),
        ];
        fields.into_iter().filter_map(|(name, differs)| differs.then_some(name)).collect()
    }

    fn hsms(&self, dir: &Path) -> Result<Vec<Arc<Hsm>>, FileError> {
        Hsm::all(&self.hsm, dir).map_err(|why| FileError::invalid(&dir.join(CONFIG), why))
    }

    pub(crate) fn workers(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        self.workers.map_or_else(cores, |workers| workers.get().into())
    }

    pub(crate) fn audit_len(&self) -> u64 {
        u64::from(self.audit_megabytes.map_or(AUDIT_MEGABYTES, NonZeroU32::get)) * 1_000_000
    }

    pub(crate) fn queue_len(&self) -> usize {
        self.queue.map_or(self.workers() * QUEUE_PER_WORKER, |len| len.get().into())
    }
}

/// Makes a node in `dir`. A repeat changes nothing, and returns the same string.
pub fn init(
    dir: &Path,
    config: &Config,
    passphrase: Option<&Passphrase>,
) -> Result<JoinString, Error> {
    quorate_catalog::check_name(&config.name).map_err(Error::Name)?;
    ticket::check_address(&config.listen)?;
    ticket::check_address(&config.advertise)?;
    if dir.join(CONFIG).exists() {
        return repeat_init(dir, config, passphrase.is_some());
    }
    if [IDENTITY, CATALOG].iter().any(|name| dir.join(name).exists()) {
        return Err(Error::AlreadyInitialised(dir.into()));
    }
    quorate_fs::create_private_dir(dir)?;
    let _lock = FolderLock::acquire(dir)?;
    let string = make_keys(dir, config, &Seal::open(dir, passphrase, None)?)?;
    config.write(dir)?;
    Ok(string)
}

/// Compares only what `init` is given, since the operator may have added to `node.toml`.
fn repeat_init(dir: &Path, asked: &Config, is_sealed: bool) -> Result<JoinString, Error> {
    let present = Config::read(dir)?;
    let differences = [
        ("another name", present.name != asked.name),
        ("another advertised address", present.advertise != asked.advertise),
        ("another address to listen on", present.listen != asked.listen),
        ("no `encrypted_swap`", asked.encrypted_swap && !present.encrypted_swap),
        ("no passphrase", is_sealed && !Seal::has_passphrase(dir)),
    ];
    if let Some((difference, _)) = differences.into_iter().find(|(_, differs)| *differs) {
        return Err(Error::OtherSettings { dir: dir.into(), difference });
    }
    if let Some(joining) = Joining::read(dir, JOINING)?.or(Joining::read(dir, JOINED)?) {
        return Ok(joining.string);
    }
    // Only the catalog is left to ask, and a member's string needs no secret.
    let ledger = LedgerFile::read_cache(&dir.join(CATALOG)).map_err(Error::Catalog)?;
    let node = ledger.catalog().node_named(&present.name).ok_or(Error::Removed)?;
    Ok(JoinString { identity: node.identity, secret: [0; 16], address: present.advertise })
}

/// Gives a stopped node new keys, for an admin to readmit. Its shares are kept.
pub fn reset(dir: &Path, passphrase: Option<&Passphrase>) -> Result<JoinString, Error> {
    let config = Config::read(dir)?;
    let _lock = FolderLock::acquire(dir)?;
    let seal = open_seal(dir, passphrase, &config.hsms(dir)?)?;
    if was_removed(dir, &seal) == Some(true) {
        return Err(Error::Removed);
    }
    make_keys(dir, &config, &seal)
}

/// Changes the passphrase of a sealed folder, whose node may be running. Returns false if it is `new`
/// already.
pub fn reseal(dir: &Path, old: &Passphrase, new: &Passphrase) -> Result<bool, Error> {
    Config::read(dir)?;
    match Seal::change_passphrase(dir, old, new) {
        Err(Error::WrongPassphrase) => Seal::open(dir, Some(new), None).map(|_| false),
        changed => changed.map(|()| true),
    }
}

fn open_seal(
    dir: &Path,
    passphrase: Option<&Passphrase>,
    hsms: &[Arc<Hsm>],
) -> Result<Seal, Error> {
    let identity = dir.join(IDENTITY);
    Seal::check_present(dir, &identity)?;
    let seal = Seal::open(dir, passphrase, hsms.iter().find(|hsm| hsm.seals()).map(Arc::as_ref))?;
    if identity.exists() {
        seal.catch_up(&identity)?;
    }
    Ok(seal)
}

fn read_identity(dir: &Path, seal: &Seal) -> Result<Identity, FileError> {
    let path = dir.join(IDENTITY);
    Identity::parse(&Zeroizing::new(seal.read(&path).at(&path)?), &path)
}

/// Whether the folder is that of a node that was removed. Such a node cannot come back, for its
/// files bear an id that the cluster has given up.
fn was_removed(dir: &Path, seal: &Seal) -> Option<bool> {
    let identity = read_identity(dir, seal).ok()?;
    let ledger = LedgerFile::read_cache(&dir.join(CATALOG)).ok()?;
    let former = ledger.catalog().former_nodes.get(&identity.key())?;
    Some(!ledger.catalog().nodes.contains_key(&former.id))
}

fn make_keys(dir: &Path, config: &Config, seal: &Seal) -> Result<JoinString, Error> {
    let link = epoch::reset_link(
        &mut FolderDisk::open(dir.join(SHARES), seal.clone())?,
        &mut rand::rng(),
    )?;
    seal.write(&dir.join(IDENTITY), Identity::generate().as_bytes())?;
    let identity = read_identity(dir, seal)?.key();
    let string = JoinString { identity, secret: rand::random(), address: config.advertise.clone() };
    let stored = StoredJoining { string: string.to_string(), link: hex::encode(link.to_bytes()) };
    quorate_fs::write_toml(&dir.join(JOINING), &stored, quorate_fs::PRIVATE)?;
    Ok(string)
}

/// What a node offers to the admin who will admit it.
pub(crate) struct Joining {
    pub(crate) string: JoinString,
    pub(crate) link: LinkPublic,
}

#[derive(Serialize, Deserialize)]
struct StoredJoining {
    string: String,
    link: String,
}

impl Joining {
    fn read(dir: &Path, name: &str) -> Result<Option<Self>, FileError> {
        let path = dir.join(name);
        if !path.exists() {
            return Ok(None);
        }
        let stored: StoredJoining = quorate_fs::read_toml(&path)?;
        let link =
            hex::decode(stored.link).ok().and_then(|link| LinkPublic::from_bytes(&link).ok());
        let both = stored.string.parse().ok().zip(link);
        let (string, link) = both.ok_or_else(|| FileError::invalid(&path, "damaged"))?;
        Ok(Some(Self { string, link }))
    }
}

pub(crate) type Membership = (LedgerFile, Ledger, NodeId);

/// A folder that this process has to itself.
pub(crate) struct Folder {
    dir: PathBuf,
    pub(crate) config: Config,
    pub(crate) identity: Identity,
    pub(crate) joining: Option<Joining>,
    hsms: Vec<Arc<Hsm>>,
    seal: Seal,
    _lock: FolderLock,
}

impl Folder {
    pub(crate) fn open(dir: &Path, passphrase: Option<&Passphrase>) -> Result<Self, Error> {
        let (config, _lock) = (Config::read(dir)?, FolderLock::acquire(dir)?);
        let hsms = config.hsms(dir)?;
        let seal = open_seal(dir, passphrase, &hsms)?;
        let (identity, joining) = (read_identity(dir, &seal)?, Joining::read(dir, JOINING)?);
        Ok(Self { dir: dir.into(), config, identity, joining, hsms, seal, _lock })
    }

    /// The catalog and our id in it, or `None` while we wait to be admitted.
    pub(crate) fn membership(&self) -> Result<Option<Membership>, Error> {
        if self.joining.is_some() {
            return Ok(None);
        }
        let (file, ledger) = LedgerFile::open(&self.dir.join(CATALOG)).map_err(Error::Catalog)?;
        let (catalog, identity) = (ledger.catalog(), self.identity.key());
        let former = catalog.former_nodes.get(&identity).map(|former| former.id);
        if former.is_some_and(|id| catalog.nodes.contains_key(&id)) {
            return Err(Error::Replaced);
        }
        let me = catalog.node_with(identity).map(|node| node.id).or(former);
        Ok(Some((file, ledger, me.ok_or(Error::ForeignCatalog)?)))
    }

    /// What founded the cluster that this node was in before a reset, if its catalog can be read.
    pub(crate) fn earlier_founding(&self) -> Option<quorate_catalog::ChangeHash> {
        Some(LedgerFile::read_cache(&self.dir.join(CATALOG)).ok()?.changes().next()?.hash())
    }

    pub(crate) fn has_shares(&self) -> bool {
        let files = fs::read_dir(self.dir.join(SHARES)).into_iter().flatten().flatten();
        files
            .map(|file| file.file_name())
            .any(|name| name.as_encoded_bytes().starts_with(b"shares-"))
    }

    /// Stores the catalog that admits us, and ends the wait.
    pub(crate) fn join(&self, ledger: &Ledger) -> Result<LedgerFile, FileError> {
        let file = LedgerFile::create(&self.dir.join(CATALOG), ledger)?;
        let joining = self.dir.join(JOINING);
        fs::rename(&joining, self.dir.join(JOINED))
            .and_then(|()| fs::File::open(&self.dir)?.sync_all())
            .at(&joining)?;
        Ok(file)
    }

    pub(crate) fn disk(&self) -> Result<FolderDisk, FileError> {
        FolderDisk::open(self.dir.join(SHARES), self.seal.clone())
    }

    pub(crate) fn engine_settings(&self) -> Settings<'_> {
        Settings {
            workers: self.config.workers(),
            cross_check: self.config.cross_check.unwrap_or_default(),
            excluded: &self.config.exclude_engines,
            hsms: &self.hsms,
        }
    }

    pub(crate) fn bars_file(&self) -> PathBuf {
        self.dir.join(BARS)
    }

    pub(crate) fn last_backup_file(&self) -> PathBuf {
        self.dir.join(LAST_BACKUP)
    }

    pub(crate) fn raft_file(&self) -> PathBuf {
        self.dir.join(RAFT)
    }
}
