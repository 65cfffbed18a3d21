//! All that a node holds for one stream of one caller.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rand_chacha::ChaCha20Rng;
use rand_core::{CryptoRng, SeedableRng};

use super::ecdsa_steps::EcdsaState;
use super::{Bytes, Charge, MemoryQuota, Pairs, Refusal, Reply, Request, Step, frost};
use crate::curve::group::{P256, P384};
use crate::curve::{Curve, Share};
use crate::epoch::Keyring;
use crate::{Committee, KeyId, NodeId, SharingId};

/// How long a session waits for its next request.
pub(super) const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
/// What any session is charged, for each member of the committee.
const SESSION_BYTES: usize = 2 << 10;
const STACK_BYTES: usize = 32 << 10;

/// The key, share and link keys with which a node serves one step. The node has checked the
/// caller's grant.
pub struct SignerContext<'a> {
    pub me: NodeId,
    pub keyring: Option<&'a Keyring>,
    pub key: KeyId,
    /// The key's latest certified sharing.
    pub sharing: SharingId,
    /// The committee that holds `sharing`.
    pub committee: &'a Committee,
    pub share: &'a Share,
    /// Monotonic, from any origin.
    pub now: Duration,
}

/// The sessions that a node holds for one stream of one caller.
///
/// Several requests may be served at once. A session leaves its table while it is served, and comes
/// back only if its step succeeds, so no step runs twice.
pub struct SignerSessions {
    caller: Caller,
    pub(super) p256: Table<EcdsaState<P256>>,
    pub(super) p384: Table<EcdsaState<P384>>,
    ed25519: Table<frost::Committed>,
}

/// Who is served, and what all its sessions draw on.
pub(super) struct Caller {
    pub id: [u8; 32],
    pub quota: MemoryQuota,
    pub pairs: Arc<Pairs>,
}

/// The sessions on one curve, by the caller's numbers.
pub(super) struct Table<S>(pub Mutex<HashMap<u64, Session<S>>>);

/// What a node keeps under one of the caller's numbers, between requests.
pub(super) struct Session<S> {
    pub state: S,
    /// The grant is checked for the key of each request, so a session must not change keys.
    key: KeyId,
    sharing: SharingId,
    served_at: Duration,
    _charge: Charge,
}

/// All that one step may use.
pub(super) struct Turn<'a, S> {
    pub caller: &'a Caller,
    pub context: &'a SignerContext<'a>,
    pub table: &'a Table<S>,
    pub messages: &'a [Bytes],
    entropy: &'a mut dyn CryptoRng,
}

/// What is left of a session, and the reply.
pub(super) type Outcome<S> = Result<(Option<S>, Vec<Bytes>), Refusal>;

/// Where a session of one protocol stands.
pub(super) trait State: Sized {
    fn start(step: Step, turn: Turn<'_, Self>) -> Outcome<Self>;
    fn advance(self, step: Step, turn: Turn<'_, Self>) -> Outcome<Self>;

    /// Whether the session may go on under these link keys, if it has or has not been left idle.
    fn is_alive(&self, keyring: Option<&Keyring>, is_idle: bool) -> bool;
}

impl SignerSessions {
    /// All the streams of one caller share its `quota`, and all those of a node its `pairs`.
    pub fn new(caller: [u8; 32], quota: MemoryQuota, pairs: Arc<Pairs>) -> Self {
        let caller = Caller { id: caller, quota, pairs };
        Self { caller, p256: Table::new(), p384: Table::new(), ed25519: Table::new() }
    }

    /// `entropy` is asked for 32 bytes at most, which no copy of the node may foresee.
    pub fn serve(
        &self,
        context: &SignerContext<'_>,
        request: Request,
        entropy: &mut dyn CryptoRng,
    ) -> Reply {
        let reply = match context.share.curve {
            Curve::P256 => self.p256.serve(&self.caller, context, request, entropy),
            Curve::P384 => self.p384.serve(&self.caller, context, request, entropy),
            Curve::Ed25519 => self.ed25519.serve(&self.caller, context, request, entropy),
            Curve::X25519 | Curve::Ristretto255 | Curve::Gost256 => Err(Refusal::Malformed),
        };
        // A step leaves its generator, ciphers' keys and copies of numbers there.
        zeroize::zeroize_stack::<STACK_BYTES>();
        reply
    }

    /// Wipes sessions that have stalled or outlived their epoch. Call it about once a second.
    pub fn tidy(&self, keyring: Option<&Keyring>, now: Duration) {
        self.p256.tidy(keyring, now);
        self.p384.tidy(keyring, now);
        self.ed25519.tidy(keyring, now);
    }
}

impl<S: State> Table<S> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    #[inline(never)]
    fn serve(
        &self,
        caller: &Caller,
        context: &SignerContext<'_>,
        Request { session, step, messages }: Request,
        entropy: &mut dyn CryptoRng,
    ) -> Reply {
        let charge = caller.quota.charge(SESSION_BYTES * context.committee.members().len());
        let held = self.0.lock().unwrap().remove(&session);
        let held = held.filter(|held| held.is_alive(context.keyring, context.now));
        let held = held.filter(|held| (held.key, held.sharing) == (context.key, context.sharing));
        let charge = charge?;
        let turn = Turn { caller, context, table: self, messages: &messages, entropy };
        let (state, reply) = match (held, step) {
            (_, Step::Abandon) => return Ok(Vec::new()),
            (Some(held), step) => held.state.advance(step, turn)?,
            (None, Step::Begin(_) | Step::Commit(_) | Step::Continue | Step::Finish) => {
                return Err(Refusal::Gone);
            }
            (None, step) => S::start(step, turn)?,
        };
        if let Some(state) = state {
            let SignerContext { key, sharing, now: served_at, .. } = *context;
            let held = Session { state, key, sharing, served_at, _charge: charge };
            self.0.lock().unwrap().insert(session, held);
        }
        Ok(reply)
    }

    fn tidy(&self, keyring: Option<&Keyring>, now: Duration) {
        let mut sessions = self.0.lock().unwrap();
        sessions.retain(|_, session| session.is_alive(keyring, now));
        // Empty room is charged to nobody.
        sessions.shrink_to(16);
    }
}

impl<S: State> Session<S> {
    fn is_alive(&self, keyring: Option<&Keyring>, now: Duration) -> bool {
        self.state.is_alive(keyring, now >= self.served_at + IDLE_TIMEOUT)
    }
}

impl<S> Turn<'_, S> {
    pub(super) fn rng(&mut self) -> ChaCha20Rng {
        ChaCha20Rng::from_rng(self.entropy)
    }
}

/// Ends a session with one value for the caller.
pub(super) fn done<S>(value: Vec<u8>) -> Outcome<S> {
    Ok((None, vec![value.into()]))
}

impl SignerContext<'_> {
    pub(super) fn keyring(&self) -> Result<&Keyring, Refusal> {
        self.keyring.ok_or(Refusal::Gone)
    }

    /// Whether the share is the key.
    pub(super) fn is_alone(&self) -> bool {
        self.committee.shape().threshold() == 1
    }

    /// Checks that `nodes` are exactly `size` members in rising order, and finds this one.
    pub(super) fn position_in(&self, nodes: &[NodeId], size: u8) -> Result<usize, Refusal> {
        let is_sound = nodes.len() == usize::from(size)
            && nodes.is_sorted_by(|a, b| a < b)
            && nodes.iter().all(|node| self.committee.contains(*node));
        nodes.binary_search(&self.me).ok().filter(|_| is_sound).ok_or(Refusal::Malformed)
    }
}
