//! The node: holds shares, checks every caller and runs the epochs.
//!
//! Three kinds of thread share the work. The async runtime does the networking, a fixed pool does
//! the arithmetic of the data path, and one thread keeps the shares and owns their files. The data
//! path reads only snapshots, so it waits neither for Raft nor for the disk.

#![forbid(unsafe_code)]

mod account;
mod audit;
mod catalog;
mod catch_up;
mod coverage;
mod disk;
mod epochs;
mod error;
mod folder;
#[cfg(debug_assertions)]
#[doc(hidden)]
pub mod fuzzing;
mod hsm;
mod memory;
mod monitor;
mod ordering;
mod peers;
mod proposals;
mod queue;
mod reload;
mod renewals;
mod reply;
mod resident;
mod seal;
mod server;
mod service;
mod shares;
mod signed;
mod signing;
mod whole;
mod work;
mod workers;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use quorate_audit::{Log, Witness};
use quorate_certificates::Renewals;
use quorate_engines::Pool;
use quorate_monitor::{Drain, Reloads};
use quorate_protocol::NodeId;
use quorate_wire::Identity;
use quorate_wire::dial::AddressCache;
use quorate_wire::tls::Acceptor;
use tracing::info;

use crate::catalog::SharedCatalog;
use crate::coverage::Coverage;
use crate::epochs::Epochs;
pub use crate::error::Error;
use crate::folder::Folder;
pub use crate::folder::{Config, init, reseal, reset};
use crate::hsm::HsmStore;
use crate::memory::Protection;
use crate::monitor::Monitor;
use crate::ordering::Ordering;
use crate::peers::Peers;
use crate::proposals::Proposals;
use crate::reload::Reloader;
pub use crate::seal::Passphrase;
use crate::signing::Signing;
use crate::workers::Workers;

static DRAIN: Drain = Drain::new();

/// The parts of a running node that its services use.
struct Node {
    me: NodeId,
    identity: Identity,
    audit: Arc<Log>,
    witness: Witness,
    catalog: Arc<SharedCatalog>,
    coverage: Coverage,
    epochs: Epochs,
    /// Each lent key holds a clone.
    loans: Arc<()>,
    ordering: Arc<Ordering>,
    peers: Arc<Peers>,
    pool: Arc<Pool>,
    proposals: Proposals,
    renewals: Renewals,
    signing: Signing,
    workers: Workers,
}

/// What a node is told as it starts.
#[derive(Default)]
#[non_exhaustive]
pub struct Options {
    /// A passphrase, which opens a sealed folder and seals any other.
    pub passphrase: Option<Passphrase>,
    /// An address for metrics, in place of [`Config::metrics`].
    pub metrics: Option<SocketAddr>,
}

/// Runs the node in `dir` until it fails, or until `stop` and the requests then in flight have
/// ended. Killing it at any moment loses no share.
pub async fn run(dir: &Path, options: Options, stop: impl Future) -> Result<(), Error> {
    let reloads = Reloads::listen();
    let protection = Protection::establish(Config::read(dir)?.encrypted_swap)?;
    let folder = Folder::open(dir, options.passphrase.as_ref())?;
    let monitor = Arc::new(Monitor::default());
    let reloader = Reloader::start(folder.config.clone(), options.metrics, monitor.clone())?;
    drop(options);
    let outcome = tokio::select! {
        outcome = serve(dir, &folder, &monitor) => outcome.map(|never| match never {}),
        never = reloader.follow(dir, reloads) => match never {},
        error = protection.lost() => Err(error),
        () = async { stop.await; DRAIN.finish().await } => Ok(()),
    };
    if let Some(node) = monitor.node.get() {
        tokio::task::block_in_place(|| node.audit.close());
    }
    outcome
}

async fn serve(
    dir: &Path,
    folder: &Folder,
    monitor: &Monitor,
) -> Result<std::convert::Infallible, Error> {
    let (config @ Config { name, listen, .. }, identity) = (&folder.config, &folder.identity);
    let pool = tokio::task::block_in_place(|| Pool::start(&folder.engine_settings()))?;
    let listener = server::bind(listen).await.map_err(cannot_listen(listen))?;
    let acceptor = Acceptor::new(identity);

    let (file, ledger, me) = match folder.membership()? {
        Some(membership) => membership,
        None => {
            info!("{name} is waiting on {listen} for an admin to add it to a cluster");
            quorate_monitor::announce_ready();
            service::welcome::wait(folder, &listener, &acceptor).await?
        }
    };
    let catalog = Arc::new(SharedCatalog::new(file, ledger));
    let (peers, echoes) =
        Peers::new(me, identity.clone(), AddressCache::open(dir), catalog.clone());
    let peers = Arc::new(peers);
    let signing = Signing::open(me, folder.bars_file(), config.workers())?;
    let coverage = Coverage::open(folder.last_backup_file())?;
    let stores = (folder.disk()?, HsmStore::new(me, pool.clone()));
    let (epochs, manager_stopped) = Epochs::start(me, stores, &catalog, peers.clone())?;
    // Only now, so that a folder that is refused stays as it was.
    let audit_folder = quorate_audit::folder_of(dir);
    let audit = Arc::new(Log::start(audit_folder.clone(), identity.clone(), config.audit_len()));
    catalog.attach(audit.clone(), epochs.snapshots(), pool.clone());
    let ordering = Arc::new(Ordering::new(me, folder.raft_file(), catalog.clone(), peers.clone()));
    let node = monitor.node.get_or_init(|| {
        Arc::new(Node {
            me,
            identity: identity.clone(),
            audit,
            witness: Witness::new(&audit_folder),
            catalog: catalog.clone(),
            coverage,
            epochs,
            loans: Arc::default(),
            ordering: ordering.clone(),
            peers: peers.clone(),
            pool: pool.clone(),
            proposals: Proposals::default(),
            renewals: Renewals::in_folder(dir),
            signing,
            workers: Workers::start(&pool, config.workers(), config.queue_len()),
        })
    });

    info!("{name} is serving on {listen} with the {} engine", pool.name());
    quorate_monitor::announce_ready();
    tokio::select! {
        never = server::serve(&listener, &acceptor, service::Routes::new(node.clone())) => Ok(never),
        never = node.epochs.hear_echoes(echoes) => Ok(never),
        never = catch_up::keep_up(node) => Ok(never),
        never = renewals::keep_up(node) => Ok(never),
        never = audit::seek_witnesses(&node.audit, &peers) => Ok(never),
        never = signing::keep_paired(node, &peers) => Ok(never),
        never = hsm::keep_swept(node) => Ok(never),
        never = resident::keep_reviewed(node) => Ok(never),
        never = resident::keep_link_fresh(node) => Ok(never),
        never = ordering.supervise() => Ok(never),
        error = watch_own_identity(folder, me, &catalog) => Err(error),
        _ = manager_stopped => Err(Error::ManagerStopped),
    }
}

/// Runs work that waits for the disk or computes for long, off the threads that do the networking.
async fn blocking<S: Send + Sync + 'static, T: Send + 'static>(
    subject: &Arc<S>,
    work: impl FnOnce(&S) -> T + Send + 'static,
) -> T {
    let subject = subject.clone();
    match tokio::task::spawn_blocking(move || work(&subject)).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and takes this task with it.
        Err(_) => std::future::pending().await,
    }
}

fn cannot_listen(address: impl ToString) -> impl FnOnce(std::io::Error) -> Error {
    move |cause| Error::Listen { address: address.to_string(), cause }
}

/// A copy whose identity was replaced must stop. A removed node stays up to erase its shares.
async fn watch_own_identity(folder: &Folder, me: NodeId, catalog: &SharedCatalog) -> Error {
    let mut updates = catalog.subscribe();
    loop {
        let listed = updates.borrow_and_update().nodes.get(&me).map(|node| node.identity);
        match listed {
            Some(identity) if identity != folder.identity.key() => return Error::Replaced,
            Some(_) => {}
            None => info!("this node has been removed from the cluster and can be stopped"),
        }
        updates.changed().await.expect("the catalog outlives the node");
    }
}
