//! Sets up the general path with each peer, as soon as both have their link keys.

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use quorate_catalog::Catalog;
use quorate_protocol::NodeId;
use quorate_protocol::curve::signing::Refusal;
use quorate_protocol::epoch::Keyring;
use quorate_rate::TokenBucket;
use quorate_wire::dial::{Dialer, within};
use quorate_wire::{pb, printable};
use tokio::sync::{OwnedMutexGuard, Semaphore, mpsc};
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};
use tracing::debug;

use super::entropy;
use crate::Node;
use crate::peers::Peers;

/// The pause before missing pairs are tried again. It doubles, until a link key changes.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const GREETING_TIMEOUT: Duration = Duration::from_secs(3);
const SETUP_TIMEOUT: Duration = Duration::from_secs(10);
/// Each peer gets one set-up in this time, and this many at once.
const SETUP_RATE: (Duration, u32) = (Duration::from_millis(250), 8);

/// The limits on setting up pairs.
pub(super) struct Pairing {
    /// One set-up with each peer at a time, and the rate of those that have begun.
    turns: Mutex<HashMap<NodeId, Arc<tokio::sync::Mutex<TokenBucket>>>>,
    /// Permits for half the cores, so that the rest go on serving. None is held while waiting for
    /// a peer, so a dead one holds up no other.
    cores: Arc<Semaphore>,
}

/// One set-up of a pair. Whoever called, both nodes take the same steps.
struct Handshake {
    node: Arc<Node>,
    peer: NodeId,
    keyring: Arc<Keyring>,
    turn: OwnedMutexGuard<TokenBucket>,
    messages: mpsc::Sender<pb::Bytes>,
}

type Messages = ReceiverStream<pb::Bytes>;

impl Pairing {
    pub(super) fn new(workers: usize) -> Self {
        Self { turns: Mutex::default(), cores: Arc::new(Semaphore::new(workers.div_ceil(2))) }
    }

    fn turn(&self, peer: NodeId) -> Arc<tokio::sync::Mutex<TokenBucket>> {
        self.turns.lock().unwrap().entry(peer).or_default().clone()
    }
}

/// Calls each peer with which a pair is wanted and missing, and wipes pairs as epochs end.
pub(crate) async fn keep_paired(node: &Arc<Node>, peers: &Peers) -> Infallible {
    let (signing, mut snapshots) = (&node.signing, node.epochs.snapshots());
    let mut catalogs = node.catalog.subscribe();
    let mut partners = partners_of(&catalogs.borrow_and_update(), signing.me);
    let mut pause = FIRST_PAUSE;
    loop {
        let barred = signing.pairs.barred();
        if !barred.is_empty() || signing.bars.unsaved().is_some() {
            let node = node.clone();
            let update =
                move || node.signing.bars.update(&node.signing.pairs, &node.catalog.current());
            let _ = spawn_blocking(update).await;
        }
        let keyring = snapshots.borrow_and_update().keyring.clone();
        let paired = signing.pairs.peers(keyring.as_deref());
        let is_missing = |peer: &&NodeId| {
            !paired.contains(peer)
                && !barred.contains(peer)
                && keyring.as_ref().is_some_and(|it| it.knows(**peer))
        };
        for &peer in partners.iter().filter(is_missing) {
            peers.dialer(peer).map(|dialer| tokio::spawn(call(node.clone(), peer, dialer)));
        }
        // A set-up that the peer began can also leave a pair missing, so there is always a next look.
        tokio::select! {
            () = sleep(pause), if !partners.is_empty() || !barred.is_empty() => {
                pause = LONGEST_PAUSE.min(2 * pause);
            }
            Ok(()) = snapshots.changed() => pause = FIRST_PAUSE,
            Ok(()) = catalogs.changed() => {
                (partners, pause) = (partners_of(&catalogs.borrow_and_update(), signing.me), FIRST_PAUSE);
            }
        }
    }
}

/// It takes its turn only once it is connected, so as not to keep out a peer that can reach this
/// node but cannot be reached.
async fn call(node: Arc<Node>, peer: NodeId, dialer: Arc<Dialer>) -> Option<()> {
    let mut client = within(GREETING_TIMEOUT, dialer.peer()).await.ok()?;
    let turn = node.signing.pairing.turn(peer).try_lock_owned().ok()?;
    let (handshake, messages) = Handshake::new(&node, peer, turn).ok()?;
    if !node.signing.pairs.peers(node.epochs.snapshot().keyring.as_deref()).contains(&peer) {
        let theirs = within(GREETING_TIMEOUT, client.pair(messages)).await.ok()?;
        handshake.run(theirs.into_inner()).await;
    }
    Some(())
}

pub(crate) async fn answer_call(
    node: &Arc<Node>,
    peer: NodeId,
    theirs: Streaming<pb::Bytes>,
) -> Result<Messages, Status> {
    let turn = node.signing.pairing.turn(peer);
    // If both call at once, the call of the lower id stands.
    let turn = match node.signing.me < peer {
        true => turn.try_lock_owned().map_err(|_| Status::aborted("a set-up is under way"))?,
        false => within(GREETING_TIMEOUT, async { Ok(turn.lock_owned().await) }).await?,
    };
    let (handshake, messages) = Handshake::new(node, peer, turn)?;
    tokio::spawn(handshake.run(theirs));
    Ok(messages)
}

/// The nodes that share an ECDSA key with this one.
fn partners_of(catalog: &Catalog, me: NodeId) -> BTreeSet<NodeId> {
    let committees = catalog.ecdsa_committees().iter();
    let own = committees.filter(|it| it.shape().threshold() > 1 && it.contains(me));
    own.flat_map(|it| it.members()).copied().filter(|member| *member != me).collect()
}

impl Handshake {
    fn new(
        node: &Arc<Node>,
        peer: NodeId,
        turn: OwnedMutexGuard<TokenBucket>,
    ) -> Result<(Self, Messages), Status> {
        let keyring = node.epochs.snapshot().keyring.ok_or_else(|| refused(Refusal::Gone))?;
        if node.signing.pairs.barred().contains(&peer) {
            return Err(refused(Refusal::Barred(peer)));
        }
        let (messages, stream) = mpsc::channel(3);
        Ok((Self { node: node.clone(), peer, keyring, turn, messages }, stream.into()))
    }

    async fn run(mut self, mut theirs: Streaming<pb::Bytes>) {
        let mut snapshots = self.node.epochs.snapshots();
        let generation = Some(self.keyring.generation());
        let epoch_ends = async {
            let _ = snapshots
                .wait_for(|now| now.keyring.as_ref().map(|it| it.generation()) != generation)
                .await;
        };
        let outcome = tokio::select! {
            outcome = within(SETUP_TIMEOUT, self.set_up(&mut theirs)) => outcome,
            () = epoch_ends => Err(refused(Refusal::Gone)),
        };
        if let Err(status) = outcome {
            return debug!("no pair with node {:.8}: {}", self.peer, printable(status.message()));
        }
        // Leaving before the peer does would cancel the call, with our last message unread.
        drop(self);
        let _ = within(GREETING_TIMEOUT, theirs.message()).await;
    }

    async fn set_up(&mut self, theirs: &mut Streaming<pb::Bytes>) -> Result<(), Status> {
        let pairs = self.node.signing.pairs.clone();
        let (greeting, own) =
            pairs.greet(&self.keyring, self.peer, &mut entropy()).map_err(refused)?;
        let message = within(GREETING_TIMEOUT, self.exchange(own, theirs)).await?;
        let greeted = greeting.hear(&self.keyring, &message).map_err(refused)?;
        let (interval, burst) = SETUP_RATE;
        if !self.turn.allow(self.node.signing.started.elapsed(), interval, burst) {
            return Err(Status::resource_exhausted("too many set-ups"));
        }

        let (setup, own) = self.compute(|keyring| greeted.begin(keyring, &mut entropy())).await?;
        let message = self.exchange(own, theirs).await?;
        let (pair, own) =
            self.compute(move |keyring| pairs.transfer(setup, keyring, &message)).await?;
        let message = self.exchange(own, theirs).await?;
        self.node.signing.pairs.keep(pair, &message).map_err(refused)
    }

    async fn exchange(
        &self,
        bytes: Vec<u8>,
        theirs: &mut Streaming<pb::Bytes>,
    ) -> Result<Vec<u8>, Status> {
        let gone = || Status::aborted("the peer gave up");
        self.messages.send(pb::Bytes { bytes }).await.map_err(|_| gone())?;
        Ok(theirs.message().await?.ok_or_else(gone)?.bytes)
    }

    async fn compute<T: Send + 'static>(
        &self,
        step: impl FnOnce(&Keyring) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Status> {
        let core = self.node.signing.pairing.cores.clone().acquire_owned().await;
        let keyring = self.keyring.clone();
        let outcome = spawn_blocking(move || {
            let _core = core;
            step(&keyring)
        });
        outcome.await.unwrap_or(Err(Refusal::Failed)).map_err(refused)
    }
}

fn refused(refusal: Refusal) -> Status {
    Status::failed_precondition(refusal.to_string())
}
