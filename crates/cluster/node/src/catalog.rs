//! The node's ledger, and the snapshot of the catalog that everything else reads.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use quorate_audit::Log;
use quorate_catalog::{
    Catalog, ChangeError, ChangeHash, Evidence, Ledger, LedgerFile, OwnShares, Received,
};
use quorate_engines::Pool;
use quorate_fs::FileError;
use quorate_protocol::NodeId;
use quorate_wire::pb::SignedChange;
use quorate_wire::unix_time;
use tokio::sync::watch;
use tonic::Status;
use tracing::{info, warn};

use crate::blocking;
use crate::epochs::Snapshot;
use crate::resident::Holdings;

/// How long a peer's word on its head counts. Without a limit, a thief could collect the word of
/// `k` nodes, one break-in at a time.
const HEAD_LIFETIME: Duration = Duration::from_secs(30);

/// The node's ledger and its file, which publishes each catalog that comes into force.
pub(crate) struct SharedCatalog {
    /// Held across verification and `fsync`, so only ever taken on a blocking thread.
    stored: Mutex<(Ledger, LedgerFile)>,
    in_force: watch::Sender<Arc<Catalog>>,
    unsaved: Mutex<Option<String>>,
    /// What each other node last signed for, and when.
    heads: Mutex<BTreeMap<NodeId, (ChangeHash, Instant)>>,
    /// The audit log, the epochs' snapshots and the HSMs, which come after the catalog.
    attached: OnceLock<(Arc<Log>, watch::Receiver<Snapshot>, Arc<Pool>)>,
}

/// What became of changes that the node was given.
pub(crate) struct Accepted {
    pub(crate) received: Received,
    pub(crate) saved: Result<(), FileError>,
}

/// Why the node did not take some changes.
#[derive(Debug, thiserror::Error)]
pub(crate) enum AcceptError {
    #[error(transparent)]
    Refused(#[from] ChangeError),
    #[error("in force but not on disk: {0}")]
    Unsaved(#[from] FileError),
}

impl From<AcceptError> for Status {
    fn from(error: AcceptError) -> Self {
        match error {
            AcceptError::Refused(_) => Self::invalid_argument(error.to_string()),
            AcceptError::Unsaved(_) => Self::internal(error.to_string()),
        }
    }
}

impl SharedCatalog {
    pub(crate) fn new(file: LedgerFile, ledger: Ledger) -> Self {
        Self {
            in_force: watch::Sender::new(Arc::new(ledger.catalog().clone())),
            stored: Mutex::new((ledger, file)),
            unsaved: Mutex::default(),
            heads: Mutex::default(),
            attached: OnceLock::new(),
        }
    }

    /// Connects the audit log, the epochs and the HSMs. It must come before any change is accepted.
    pub(crate) fn attach(
        &self,
        audit: Arc<Log>,
        snapshots: watch::Receiver<Snapshot>,
        pool: Arc<Pool>,
    ) {
        let _ = self.attached.set((audit, snapshots, pool));
    }

    pub(crate) fn current(&self) -> Arc<Catalog> {
        self.in_force.borrow().clone()
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<Arc<Catalog>> {
        self.in_force.subscribe()
    }

    /// Why the last changes are not on disk, if they are not.
    pub(crate) fn unsaved(&self) -> Option<String> {
        self.unsaved.lock().unwrap().clone()
    }

    pub(crate) fn note_head(&self, node: NodeId, head: ChangeHash) {
        self.heads.lock().unwrap().insert(node, (head, Instant::now()));
    }

    fn recent_heads(&self) -> BTreeMap<NodeId, ChangeHash> {
        let mut heads = self.heads.lock().unwrap();
        heads.retain(|_, (_, heard)| heard.elapsed() < HEAD_LIFETIME);
        heads.iter().map(|(node, (head, _))| (*node, *head)).collect()
    }

    pub(crate) async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(&Ledger) -> T + Send + 'static,
    ) -> T {
        blocking(self, |this| this.read_blocking(read)).await
    }

    pub(crate) fn read_blocking<T>(&self, read: impl FnOnce(&Ledger) -> T) -> T {
        read(&self.lock().0)
    }

    /// Verifies changes and stores them, along with any not yet stored, and puts in force those
    /// that are now confirmed.
    pub(crate) async fn accept(self: &Arc<Self>, changes: Vec<SignedChange>) -> Accepted {
        blocking(self, |this| this.accept_blocking(changes)).await
    }

    pub(crate) fn accept_blocking(&self, changes: Vec<SignedChange>) -> Accepted {
        let (audit, snapshots, pool) = self.attached.get().expect("the node has started");
        let (ledger, file) = &mut *self.lock();
        let (heads, shares) = (self.recent_heads(), snapshots.borrow().shares.clone());
        let shares: Option<&dyn OwnShares> = Some(&Holdings(&shares, pool));
        let evidence = Evidence { heads: &heads, shares, ..Evidence::at(unix_time()) };
        let (revision, count, earlier) =
            (ledger.revision(), ledger.changes().len(), ledger.catalog().clone());
        let received = ledger.receive(changes, &evidence);
        let has_changed = ledger.revision() != revision;
        if has_changed {
            crate::audit::record_changes(audit, ledger, count, earlier);
        }
        let saved = file.save(ledger);
        *self.unsaved.lock().unwrap() = saved.as_ref().err().map(FileError::to_string);
        // In force even if the disk is full, for a revocation must not wait.
        if has_changed {
            self.in_force.send_replace(Arc::new(ledger.catalog().clone()));
            let sequence = ledger.catalog().sequence;
            match ledger.is_forked() {
                true => warn!(
                    "after change {sequence} the catalog has forked, and only restrictions count"
                ),
                false => info!("change {sequence} is in force"),
            }
        }
        Accepted { received, saved }
    }

    fn lock(&self) -> MutexGuard<'_, (Ledger, LedgerFile)> {
        self.stored.lock().unwrap()
    }
}
