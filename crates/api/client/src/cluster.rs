//! What a client knows of its cluster: the verified catalog, and a channel to each node.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, RwLock, Weak};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use quorate_catalog::{
    Catalog, ChangeError, ChangeHash, Evidence, Ledger, LedgerCache, Node, Received,
};
use quorate_certificates::Renewals;
use quorate_protocol::NodeId;
use quorate_wire::dial::{AddressCache, Dialer, within};
use quorate_wire::history::Pages;
use quorate_wire::pb::{self, SignedChange};
use quorate_wire::{Identity, unix_time};
use rand::seq::SliceRandom;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tonic::{Code, Status};
use tracing::{debug, warn};

use crate::backoff::Backoff;
use crate::channel::{NodeChannel, Traffic, reason, svid_refusal};
use crate::gather::{CHECK_INTERVAL, Needed, SHORT_SILENCE};
use crate::probe::Probe;
use crate::signing::FastPaths;
use crate::timeouts::plus_bytes;
use crate::{Error, Fault, Home, Verdict};

/// Even an idle client must follow the catalog, or all the nodes that it knows might be replaced.
const IDLE_SYNC_INTERVAL: Duration = Duration::from_secs(15);
const MIN_SYNC_INTERVAL: Duration = Duration::from_millis(250);
const FETCH_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a sync waits for the other nodes once one has answered. Slow ones get none of it once a
/// majority has.
const SYNC_GRACE: Duration = Duration::from_millis(100);
/// The wait for the remaining nodes when they lack changes that we have, or must confirm some.
const OWED_SYNC_GRACE: Duration = Duration::from_secs(2);
const DELIVER_TIMEOUT: Duration = Duration::from_secs(4);
const LONG_SYNC_GRACE: Duration = Duration::from_secs(5);
/// This many points take a millisecond or more, beside which a change of thread costs little.
const LONG_BATCH: usize = 32;

/// What a client's clones and keys share: its identity, its catalog and its channels.
#[derive(Debug)]
pub(crate) struct Cluster {
    pub(crate) home: Home,
    pub(crate) identity: Identity,
    addresses: AddressCache,
    /// Why the nodes last refused our SVID, so that each reason is logged once.
    svid_refusal: Mutex<Option<String>>,
    /// Held while signatures are checked, so the data path reads `catalog` instead.
    ledger: Mutex<Ledger>,
    /// Taken only while `ledger` is held.
    cache: Mutex<LedgerCache>,
    catalog: RwLock<Arc<Catalog>>,
    /// What each node last reported.
    heads: Mutex<BTreeMap<NodeId, ChangeHash>>,
    /// Set when one node's answer shows that the others' are needed too.
    needs_all: AtomicBool,
    channels: Mutex<HashMap<NodeId, [Arc<NodeChannel>; 2]>>,
    pub(crate) fast_paths: FastPaths,
    pub(crate) renewals: Renewals,
    tried_to_sync: AtomicBool,
    offloads_batches: AtomicBool,
    pub(crate) backoff: Backoff,
    behind: Arc<Notify>,
}

impl Cluster {
    pub(crate) fn open(home: &Home) -> Result<Arc<Self>, Error> {
        let ledger = home.ledger()?;
        let cluster = Arc::new(Self {
            home: home.clone(),
            identity: home.identity()?,
            addresses: AddressCache::open(home.dir()),
            svid_refusal: Mutex::default(),
            catalog: RwLock::new(Arc::new(ledger.catalog().clone())),
            ledger: Mutex::new(ledger),
            cache: Mutex::new(home.cache()),
            heads: Mutex::default(),
            needs_all: AtomicBool::new(false),
            channels: Mutex::default(),
            fast_paths: FastPaths::default(),
            renewals: Renewals::in_folder(home.dir()),
            tried_to_sync: AtomicBool::new(false),
            offloads_batches: AtomicBool::new(false),
            backoff: Backoff::default(),
            behind: Arc::default(),
        });
        tokio::spawn(follow(Arc::downgrade(&cluster), cluster.behind.clone()));
        Ok(cluster)
    }

    pub(crate) fn catalog(&self) -> Arc<Catalog> {
        self.catalog.read().unwrap().clone()
    }

    pub(crate) fn offload_batches(&self) {
        self.offloads_batches.store(true, Ordering::Relaxed);
    }

    /// Does arithmetic on so many points.
    pub(crate) fn compute<T>(&self, points: usize, work: impl FnOnce() -> T) -> T {
        match points >= LONG_BATCH && self.offloads_batches.load(Ordering::Relaxed) {
            true => tokio::task::block_in_place(work),
            false => work(),
        }
    }

    pub(crate) fn with_ledger<T>(&self, read: impl FnOnce(&Ledger) -> T) -> T {
        read(&self.ledger.lock().unwrap())
    }

    pub(crate) fn heads(&self) -> BTreeMap<NodeId, ChangeHash> {
        self.heads.lock().unwrap().clone()
    }

    pub(crate) fn note_head(&self, node: NodeId, head: ChangeHash) {
        self.heads.lock().unwrap().insert(node, head);
    }

    /// Makes a dialer for a connection apart from the channels'.
    pub(crate) fn dialer(&self, node: &Node) -> Dialer {
        Dialer::new(&self.identity, &node.address, node.identity).with_cache(&self.addresses)
    }

    /// Whether a node has turned this client away. If it refused an SVID, the reason is logged.
    pub(crate) fn is_turned_away(&self, status: &Status) -> bool {
        if let Some(why) = svid_refusal(status)
            && self.svid_refusal.lock().unwrap().replace(why.clone()).as_ref() != Some(&why)
        {
            warn!("{why}");
        }
        status.code() == Code::PermissionDenied
    }

    pub(crate) fn channel(&self, node: &Node) -> Arc<NodeChannel> {
        self.channel_for(Traffic::Partials, node)
    }

    /// The channels to a key's holders, the best first. Equals come in random order, or else all
    /// callers that make a single request would choose the same nodes.
    pub(crate) fn ranked_holders(
        &self,
        traffic: Traffic,
        catalog: &Catalog,
        key: &quorate_catalog::Key,
    ) -> Vec<(NodeId, Arc<NodeChannel>)> {
        let channel = |id| Some((id, self.channel_for(traffic, catalog.nodes.get(&id)?)));
        let mut holders = Vec::from_iter(key.holders().into_iter().filter_map(channel));
        holders.shuffle(&mut rand::rng());
        let now = Instant::now();
        holders.sort_by_cached_key(|(_, channel)| channel.rank(now));
        holders
    }

    pub(crate) fn channel_for(&self, traffic: Traffic, node: &Node) -> Arc<NodeChannel> {
        let mut all = self.channels.lock().unwrap();
        let channels = match all.get(&node.id) {
            Some(channels) if channels[0].dialer.reaches(&node.address, node.identity) => channels,
            _ => {
                let dialer = Arc::new(self.dialer(node));
                let probe = Probe::start(dialer.clone());
                let channel =
                    |traffic| Arc::new(NodeChannel::new(dialer.clone(), probe.clone(), traffic));
                all.entry(node.id)
                    .insert_entry([Traffic::Partials, Traffic::Signing].map(channel))
                    .into_mut()
            }
        };
        channels[traffic as usize].clone()
    }

    /// Avoids `node` for a while, and records why for `status`.
    pub(crate) fn blame(&self, node: &Node, key: &str, verdict: Verdict) {
        self.channel_for(Traffic::Signing, node).shun(verdict);
        if self.channel(node).shun(verdict) {
            self.home.record(&Fault { node: node.name.clone(), key: key.into(), verdict });
        }
    }

    pub(crate) fn has_tried_to_sync(&self) -> bool {
        self.tried_to_sync.load(Ordering::Relaxed)
    }

    /// Has the catalog brought up to date in the background.
    pub(crate) fn sync_soon(&self) {
        self.behind.notify_one();
    }

    /// Exchanges changes with the nodes. It fails only if none of them answers.
    pub(crate) async fn sync(self: &Arc<Self>) -> Result<(), Error> {
        self.sync_with_grace(SYNC_GRACE).await
    }

    /// Syncs until `is_known`, waiting for slow nodes too, since the quickest may lag or lie.
    pub(crate) async fn learn(
        self: &Arc<Self>,
        is_known: impl Fn(&Catalog) -> bool,
    ) -> Result<(), Error> {
        for grace in [SYNC_GRACE, LONG_SYNC_GRACE] {
            if !is_known(&self.catalog()) {
                self.sync_with_grace(grace).await?;
            }
        }
        Ok(())
    }

    async fn sync_with_grace(self: &Arc<Self>, grace: Duration) -> Result<(), Error> {
        self.tried_to_sync.store(true, Ordering::Relaxed);
        let catalog = self.catalog();
        let fetch = |node: &Arc<Node>| {
            let node = node.clone();
            async move { (self.fetch_from(&node).await, node) }
        };
        let mut fetches: FuturesUnordered<_> = catalog.nodes.values().map(fetch).collect();
        let mut awaited: BTreeMap<_, _> = catalog
            .nodes
            .iter()
            .map(|(id, node)| (*id, self.channel(node).probe.clone()))
            .collect();
        let (mut answered, mut failures) = (BTreeSet::new(), Vec::new());
        let (mut first_answer, mut is_owed, mut has_majority) = (None::<Instant>, false, false);
        loop {
            match timeout(CHECK_INTERVAL, fetches.next()).await {
                Ok(Some((outcome, node))) => {
                    awaited.remove(&node.id);
                    match outcome {
                        Ok(_) => drop(answered.insert(node.id)),
                        Err(status) => failures.push((node, status)),
                    }
                }
                Ok(None) if answered.is_empty() => break,
                Ok(None) | Err(_) => {}
            }
            if answered.is_empty() {
                continue;
            }
            is_owed |= self.needs_all.swap(false, Ordering::Relaxed);
            let grace = if is_owed { grace + OWED_SYNC_GRACE } else { grace };
            has_majority = has_majority || Needed::Majority.is_met(&catalog, &answered);
            let is_worth_it = |probe: &Arc<Probe>| match grace > SYNC_GRACE {
                _ if !has_majority => true,
                true => probe.silence() < SHORT_SILENCE,
                false => probe.slowness() <= 1,
            };
            let is_late = first_answer.get_or_insert_with(Instant::now).elapsed() >= grace;
            if is_late || !awaited.values().any(is_worth_it) {
                return Ok(());
            }
        }
        if failures.iter().any(|(_, status)| self.is_turned_away(status)) {
            return Err(Error::NotEnrolled);
        }
        let absent = failures.iter().map(|(node, status)| (node.name.clone(), reason(status)));
        let needed = catalog.default_threshold.into();
        Err(Error::TooFewNodes { answered: 0, needed, absent: absent.collect() })
    }

    /// Takes the changes that `node` has and we lack, and then gives it those that it lacks. So a
    /// change that has reached no node goes out with the next command. Returns the node's head.
    pub(crate) async fn fetch_from(
        self: &Arc<Self>,
        node: &Node,
    ) -> Result<Option<ChangeHash>, Status> {
        self.exchange(node, Vec::new()).await
    }

    /// Exchanges changes with one node, and keeps the `wanted` ones whoever signed them.
    pub(crate) async fn exchange(
        self: &Arc<Self>,
        node: &Node,
        wanted: Vec<ChangeHash>,
    ) -> Result<Option<ChangeHash>, Status> {
        let (channel, mut head) = (self.channel(node), None);
        let fetch = async {
            let (mut pages, mut have) =
                (Pages::new(&channel.dialer, &self.with_ledger(Ledger::landmarks)), Vec::new());
            while let Some(page) = pages.next().await? {
                page.head.inspect(|head| self.note_head(node.id, *head));
                let received = self.receive(page.changes, None, wanted.clone()).await;
                if let Some(error) = received.refusal {
                    debug!("a change from {} was refused: {error}", node.name);
                }
                pages.defer(received.deferred);
                (head, have) = (page.head, page.have);
            }
            Ok::<_, Status>(have)
        };
        let have = within(FETCH_TIMEOUT, fetch).await?;
        let lacks_any = |ledger: &Ledger| !ledger.page(&have, 0, u64::MAX).changes.is_empty();
        if !have.is_empty() && self.with_ledger(lacks_any) {
            self.needs_all.store(true, Ordering::Relaxed);
            // A revocation waits for this, so a node may not draw it out page by page.
            let limit = plus_bytes(DELIVER_TIMEOUT, quorate_catalog::MAX_CHANGE_LEN);
            if let Err(status) = within(limit, self.push(node, &have, None)).await {
                debug!("{} did not take our changes: {}", node.name, reason(&status));
            }
        }
        Ok(head)
    }

    /// Hands `node` all that follows `have`. It always sends something, so that success means that
    /// the node has it on disk, and `confirm` in force.
    pub(crate) async fn push(
        &self,
        node: &Node,
        have: &[ChangeHash],
        confirm: Option<ChangeHash>,
    ) -> Result<(), Status> {
        let (channel, mut from) = (self.channel(node), 0);
        loop {
            let page = self.with_ledger(|ledger| ledger.page(have, from, u64::MAX));
            let confirm = confirm.filter(|_| page.next.is_none()).map(ChangeHash::to_vec);
            let len = page.changes.iter().map(|it| it.change.len()).sum();
            let changes =
                pb::Changes { changes: page.changes, confirm: confirm.unwrap_or_default() };
            let call = async { channel.dialer.control().await?.deliver(changes).await };
            match (within(plus_bytes(DELIVER_TIMEOUT, len), call).await, page.next) {
                // A change that the node refuses must not keep out a revocation behind it.
                (Err(status), Some(next)) if status.code() == Code::InvalidArgument => from = next,
                (Ok(_), Some(next)) => from = next,
                (outcome, _) => return outcome.map(drop),
            }
        }
    }

    /// Puts a change that this admin has just signed in force here.
    pub(crate) async fn add_own(self: &Arc<Self>, signed: SignedChange) -> Result<(), ChangeError> {
        let own = Some(signed.hash());
        self.receive(vec![signed], own, Vec::new()).await.refusal.map_or(Ok(()), Err)
    }

    /// Verifies changes, and puts in force those that are confirmed.
    pub(crate) async fn receive(
        self: &Arc<Self>,
        changes: Vec<SignedChange>,
        own: Option<ChangeHash>,
        wanted: Vec<ChangeHash>,
    ) -> Received {
        let this = self.clone();
        let receive = move || {
            let (mut ledger, heads) = (this.ledger.lock().unwrap(), this.heads());
            let evidence =
                Evidence { heads: &heads, own, wanted: &wanted, ..Evidence::at(unix_time()) };
            let (before, last) = (ledger.revision(), changes.last().map(SignedChange::hash));
            let received = ledger.receive(changes, &evidence);
            if ledger.revision() != before {
                if last.is_some_and(|last| ledger.awaits_confirmation(last)) {
                    this.needs_all.store(true, Ordering::Relaxed);
                }
                let catalog = Arc::new(ledger.catalog().clone());
                this.channels.lock().unwrap().retain(|id, _| catalog.nodes.contains_key(id));
                if catalog.raft_generation != this.catalog().raft_generation {
                    this.fast_paths.clear();
                }
                *this.catalog.write().unwrap() = catalog;
                // Only a cache: a home that cannot be written fetches the changes again.
                if let Err(error) = this.cache.lock().unwrap().save(&ledger) {
                    debug!("cannot keep the catalog: {error}");
                }
            }
            received
        };
        // It fails only when the runtime shuts down, and then nobody is waiting.
        let stopped = || Received { refusal: Some(ChangeError::Gap), ..Received::default() };
        tokio::task::spawn_blocking(receive).await.unwrap_or_else(|_| stopped())
    }
}

async fn follow(cluster: Weak<Cluster>, behind: Arc<Notify>) {
    loop {
        let _ = timeout(IDLE_SYNC_INTERVAL, behind.notified()).await;
        let Some(cluster) = cluster.upgrade() else { return };
        if let Err(error) = cluster.sync().await {
            debug!("cannot follow the catalog: {error}");
        } else if cluster.renewals.is_in_use() {
            cluster.learn_renewals().await;
        }
        drop(cluster);
        sleep(MIN_SYNC_INTERVAL).await;
    }
}
