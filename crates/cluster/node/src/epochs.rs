//! The thread that drives the [`EpochManager`], and the handle through which the node talks to it.

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use quorate_catalog::Catalog;
use quorate_protocol::epoch::{self, Certified, EpochManager, Holding, Keyring, Output, Report};
use quorate_protocol::{KeyId, NodeId, Secret};
use rand::TryRng;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot, watch};
use tonic::Status;
use tracing::info;

use crate::Error;
use crate::catalog::SharedCatalog;
use crate::disk::FolderDisk;
use crate::hsm::HsmStore;
use crate::peers::{Echo, MAX_ECHO_LEN, Peers};
use crate::shares::Shares;

const QUEUE_LEN: usize = 4096;
/// The commitments and sub-shares of 16 dealers fit twice.
const MAX_CREATION_MESSAGE_LEN: usize = 64 << 10;
/// How long `status` waits for a busy epoch manager before it settles for the last report.
const REPORT_TIMEOUT: Duration = Duration::from_millis(500);

/// The handle to the epoch manager's thread.
pub(crate) struct Epochs {
    events: Sender<Event>,
    snapshot: watch::Receiver<Snapshot>,
    max_message_len: watch::Receiver<usize>,
    /// The origin of the epoch manager's times.
    started: Instant,
    last_report: Mutex<Arc<Report>>,
    echoes: Arc<Echoes>,
}

/// The node's shares and link keys at one instant. They change together, for nothing that was made
/// under old link keys may meet a new share.
#[derive(Clone)]
pub(crate) struct Snapshot {
    pub(crate) shares: Arc<Shares>,
    pub(crate) keyring: Option<Arc<Keyring>>,
}

/// Work for the epoch manager's thread. It returns what sends its answer.
type Task = Box<dyn FnOnce(&mut EpochManager, Duration) -> Box<dyn FnOnce()> + Send>;

/// The epoch manager's last short and immediate answer to each peer. It goes to the peer's address,
/// and again to the next caller with the peer's identity, or a copy that runs elsewhere would never
/// hear the challenge that exposes it.
type Echoes = Mutex<HashMap<NodeId, Vec<u8>>>;

/// What the rest of the node tells the [`Driver`], or asks of it.
enum Event {
    CatalogChanged,
    /// The permit counts the message against its sender until it has been handled.
    Message(NodeId, Vec<u8>, OwnedSemaphorePermit),
    Refresh(KeyId),
    /// A request from an admin who is making keys.
    Creation(Task),
    Report(oneshot::Sender<Report>),
    Holdings(BTreeSet<KeyId>, oneshot::Sender<Vec<Holding>>),
}

impl Epochs {
    /// Opens the shares and starts the thread. The future ends if the thread ever does.
    pub(crate) fn start(
        me: NodeId,
        (disk, hsm_store): (FolderDisk, HsmStore),
        catalog: &SharedCatalog,
        peers: Arc<Peers>,
    ) -> Result<(Self, impl Future + use<>), Error> {
        let mut updates = catalog.subscribe();
        let known = updates.borrow_and_update().clone();
        let mut manager =
            EpochManager::open(me, known.roster(), Box::new(disk), entropy(), Duration::ZERO)?;
        let max_message_len = watch::Sender::new(manager.max_message_len());
        manager.set_hsm(Box::new(hsm_store));
        let shares = Arc::new(Shares::default().updated(&known, &manager, manager.keys()));
        let snapshot = Snapshot { shares, keyring: manager.keyring().map(Arc::new) };

        let (events, inbox) = crossbeam_channel::bounded(QUEUE_LEN);
        let driver = Driver {
            started: Instant::now(),
            manager,
            changed: BTreeSet::new(),
            updates: updates.clone(),
            catalog: known,
            snapshot: watch::Sender::new(snapshot),
            max_message_len,
            peers,
            echoes: Arc::default(),
            runtime: tokio::runtime::Handle::current(),
        };
        let epochs = Self {
            events: events.clone(),
            echoes: driver.echoes.clone(),
            snapshot: driver.snapshot.subscribe(),
            max_message_len: driver.max_message_len.subscribe(),
            started: driver.started,
            last_report: Mutex::new(Arc::new(driver.manager.report(driver.now()))),
        };

        let (alive, stopped) = oneshot::channel::<()>();
        let thread = std::thread::Builder::new().name("epochs".into());
        let run = move || {
            let _alive = alive;
            driver.run(&inbox);
        };
        thread.spawn(run).expect("a thread can be started");
        tokio::spawn(async move {
            while updates.changed().await.is_ok() {
                // If the queue is full, the epoch manager is awake and will see the change anyway.
                let _ = events.try_send(Event::CatalogChanged);
            }
        });
        Ok((epochs, stopped))
    }

    pub(crate) fn shares(&self) -> Arc<Shares> {
        self.snapshot.borrow().shares.clone()
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        self.snapshot.borrow().clone()
    }

    pub(crate) fn snapshots(&self) -> watch::Receiver<Snapshot> {
        self.snapshot.clone()
    }

    pub(crate) fn max_message_len(&self) -> usize {
        *self.max_message_len.borrow()
    }

    pub(crate) fn receive(
        &self,
        from: NodeId,
        message: Vec<u8>,
        permit: OwnedSemaphorePermit,
    ) -> Result<(), Status> {
        self.send(Event::Message(from, message, permit))
    }

    pub(crate) fn take_echo(&self, to: NodeId) -> Vec<u8> {
        self.echoes.lock().unwrap().remove(&to).unwrap_or_default()
    }

    /// Hands the peers' echoes to the epoch manager, one at a time.
    pub(crate) async fn hear_echoes(&self, mut echoes: mpsc::Receiver<Echo>) -> Infallible {
        let turn = Arc::new(Semaphore::new(1));
        loop {
            let (from, message) = echoes.recv().await.expect("the peers outlive the node");
            let permit = turn.clone().acquire_owned().await.expect("it is never closed");
            let _ = self.receive(from, message, permit);
        }
    }

    pub(crate) fn refresh(&self, key: KeyId) -> Result<(), Status> {
        self.send(Event::Refresh(key))
    }

    /// Stores dealt shares in one step, and so in one file.
    pub(crate) async fn accept_sealed_shares(
        &self,
        sealed_shares: Vec<Vec<u8>>,
    ) -> Result<Vec<Vec<u8>>, Status> {
        sealed_shares.iter().try_for_each(|sealed_share| check_creation_message(sealed_share))?;
        self.answer(move |manager, now| manager.accept_sealed_shares(&sealed_shares, now)).await
    }

    pub(crate) async fn generate(&self, request: Vec<u8>) -> Result<Vec<u8>, Status> {
        check_creation_message(&request)?;
        self.answer(move |manager, now| manager.generate(&request, now)).await
    }

    pub(crate) async fn renew_idle_link(&self) -> Result<(), Status> {
        self.answer(|manager, now| {
            manager.renew_idle_link(now);
            Ok(())
        })
        .await
    }

    pub(crate) async fn open_whole_key(
        &self,
        key: KeyId,
        sealed: Vec<u8>,
    ) -> Result<Secret, Status> {
        check_creation_message(&sealed)?;
        self.answer(move |manager, _| manager.open_whole_key(key, &sealed)).await
    }

    /// Answers an admin who is making keys, once any new share is on disk and ready to serve.
    async fn answer<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut EpochManager, Duration) -> Result<T, epoch::Error> + Send + 'static,
    ) -> Result<T, Status> {
        let (reply, receipt) = oneshot::channel();
        self.send(Event::Creation(Box::new(move |manager, now| {
            let answer = work(manager, now);
            Box::new(move || drop(reply.send(answer)))
        })))?;
        receipt.await.map_err(|_| Status::unavailable("stopping"))?.map_err(|error| match error {
            epoch::Error::StaleLink => Status::aborted(error.to_string()),
            _ => Status::failed_precondition(error.to_string()),
        })
    }

    pub(crate) async fn certified_holdings(
        &self,
        keys: Vec<KeyId>,
    ) -> Result<Vec<Holding>, Status> {
        let (reply, holdings) = oneshot::channel();
        self.send(Event::Holdings(keys.into_iter().collect(), reply))?;
        holdings.await.map_err(|_| Status::unavailable("stopping"))
    }

    /// The epoch manager's report, or its last if it is busy.
    pub(crate) async fn report(&self) -> Arc<Report> {
        let (reply, report) = oneshot::channel();
        if self.send(Event::Report(reply)).is_ok()
            && let Ok(Ok(report)) = tokio::time::timeout(REPORT_TIMEOUT, report).await
        {
            *self.last_report.lock().unwrap() = Arc::new(report);
        }
        self.last_report()
    }

    /// What [`Self::report`] last gave.
    pub(crate) fn last_report(&self) -> Arc<Report> {
        self.last_report.lock().unwrap().clone()
    }

    pub(crate) fn age(&self, sharing: &Certified) -> Duration {
        self.started.elapsed().saturating_sub(sharing.since)
    }

    fn send(&self, event: Event) -> Result<(), Status> {
        self.events.try_send(event).map_err(|_| Status::resource_exhausted("busy"))
    }
}

/// The thread that owns the [`EpochManager`]. It feeds it the time, messages and the roster, sends
/// its messages, and publishes each [`Snapshot`].
struct Driver {
    started: Instant,
    manager: EpochManager,
    /// The keys whose holdings have changed since the last snapshot.
    changed: BTreeSet<KeyId>,
    updates: watch::Receiver<Arc<Catalog>>,
    catalog: Arc<Catalog>,
    snapshot: watch::Sender<Snapshot>,
    max_message_len: watch::Sender<usize>,
    peers: Arc<Peers>,
    echoes: Arc<Echoes>,
    runtime: tokio::runtime::Handle,
}

impl Driver {
    fn run(mut self, inbox: &Receiver<Event>) {
        let runtime = self.runtime.clone();
        let _context = runtime.enter();
        loop {
            let wait = self.manager.next_tick().saturating_sub(self.now());
            let first = match inbox.recv_timeout(wait) {
                Ok(event) => Some(event),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => return,
            };
            // What has piled up is heard before any timer, which might otherwise blame its senders.
            let events: Vec<_> =
                first.into_iter().chain(inbox.try_iter().take(QUEUE_LEN)).collect();
            self.follow_catalog();
            let (mut answers, mut reports) = (Vec::new(), Vec::new());
            for event in events {
                let now = self.now();
                let sender = if let Event::Message(from, ..) = event { Some(from) } else { None };
                match event {
                    Event::CatalogChanged => {}
                    Event::Message(from, message, _permit) => {
                        self.manager.receive(from, &message, now)
                    }
                    Event::Refresh(key) => self.manager.refresh(key, now),
                    Event::Creation(task) => answers.push(task(&mut self.manager, now)),
                    Event::Report(reply) => reports.push(reply),
                    Event::Holdings(keys, reply) => {
                        let holdings = keys.into_iter().flat_map(|it| self.manager.holdings_of(it));
                        let _ = reply.send(holdings.filter(|it| it.certified).collect());
                    }
                }
                self.carry_out(sender);
            }
            if self.manager.next_tick() <= self.now() {
                self.manager.tick(self.now());
            }
            // Published before any answer, so that what a caller hears of is already being served.
            self.carry_out(None);
            self.publish();
            answers.into_iter().for_each(|send| send());
            for reply in reports.into_iter().filter(|reply| !reply.is_closed()) {
                let _ = reply.send(self.manager.report(self.now()));
            }
        }
    }

    fn publish(&mut self) {
        let (mut snapshot, keyring) = (self.snapshot.borrow().clone(), self.manager.keyring());
        let (holdings_changed, keys) =
            (!self.changed.is_empty(), std::mem::take(&mut self.changed));
        if holdings_changed {
            snapshot.shares = Arc::new(snapshot.shares.updated(&self.catalog, &self.manager, keys));
        }
        if holdings_changed || keyring.as_ref() != snapshot.keyring.as_deref() {
            self.snapshot.send_replace(Snapshot { keyring: keyring.map(Arc::new), ..snapshot });
        }
    }

    fn follow_catalog(&mut self) {
        if !self.updates.has_changed().unwrap_or(false) {
            return;
        }
        let catalog = self.updates.borrow_and_update().clone();
        self.manager.update_roster(catalog.roster_since(&self.catalog), self.now());
        self.max_message_len.send_replace(self.manager.max_message_len());
        self.catalog = catalog;
    }

    /// Does what the epoch manager has asked for.
    fn carry_out(&mut self, answering: Option<NodeId>) {
        while let Some(output) = self.manager.poll() {
            match output {
                Output::Send { to, message } => {
                    if answering == Some(to) && message.len() <= MAX_ECHO_LEN {
                        self.echoes.lock().unwrap().insert(to, message.clone());
                    }
                    self.peers.post(to, message);
                }
                Output::HoldingsChanged(keys) => self.changed.extend(keys),
                Output::LinkReplaced => {
                    self.manager.reseed(entropy());
                    self.peers.hang_up();
                }
                Output::Notice(notice) => info!("{notice}"),
            }
        }
    }

    fn now(&self) -> Duration {
        self.started.elapsed()
    }
}

fn check_creation_message(message: &[u8]) -> Result<(), Status> {
    let fits = message.len() <= MAX_CREATION_MESSAGE_LEN;
    fits.then_some(()).ok_or_else(|| Status::invalid_argument("the message is too long"))
}

/// Randomness straight from the kernel, which no copy of this process can foresee.
fn entropy() -> [u8; 32] {
    let mut seed = [0; 32];
    rand::rngs::SysRng.try_fill_bytes(&mut seed).expect("the kernel has randomness");
    seed
}
