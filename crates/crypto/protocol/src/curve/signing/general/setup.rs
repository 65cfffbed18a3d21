//! Setting up a pair. Both nodes take the same three steps, and exchange a message after each.

use rand_core::CryptoRng;
use subtle::ConstantTimeEq;

use super::base_ot::{BatchId, RECEIVER_LEN, Receiver, SENDER_LEN, Sender, choices};
use super::pairs::{Ends, Pair, Pairs};
use crate::codec::{Digest, Hidden, encode};
use crate::curve::signing::Refusal;
use crate::epoch::Keyring;
use crate::kdf::hkdf;
use crate::{NodeId, Secret, Transcript};

/// A set-up after its first step.
pub struct Greeting {
    ends: Ends,
    nonce: Digest,
}

/// A set-up whose peer has signed a greeting in this epoch, though maybe not just now. So far
/// nothing was slow.
pub struct Greeted {
    ends: Ends,
    id: [u8; 32],
    /// Whether this node has the lower id.
    is_first: bool,
}

/// A set-up after its second step, which awaits the peer's side of the base transfers.
pub struct PairSetup {
    greeted: Greeted,
    seed: Hidden,
    sender: Sender,
    receiver: Receiver,
}

/// A pair that awaits the peer's word that it has the same one.
pub struct UnconfirmedPair {
    pair: Pair,
    is_first: bool,
}

impl Pairs {
    /// Begins a set-up with a peer that is not barred, and gives the first message for it.
    pub fn greet(
        &self,
        keyring: &Keyring,
        peer: NodeId,
        rng: &mut dyn CryptoRng,
    ) -> Result<(Greeting, Vec<u8>), Refusal> {
        self.admit(peer)?;
        let (ends, nonce) = (Ends::new(keyring, peer)?, Digest::random(rng));
        let message = keyring.seal(peer, &greeting_terms(), &nonce.0, rng).ok_or(Refusal::Gone)?;
        Ok((Greeting { ends, nonce }, message))
    }

    /// Finishes the base transfers, which is slow, and gives the third message. It drops any older
    /// pair, which the peer has now shown that it wants replaced.
    pub fn transfer(
        &self,
        setup: PairSetup,
        keyring: &Keyring,
        message: &[u8],
    ) -> Result<(UnconfirmedPair, Vec<u8>), Refusal> {
        let Greeted { ends, id, .. } = &setup.greeted;
        let theirs = keyring.open(ends.peer, id, message).ok_or(Refusal::Unverified)?;
        let made = setup.finish(theirs.expose()).ok_or(Refusal::Failed)?;
        self.replace(made.pair.ends.peer, None)?;
        let confirmation = made.confirmation(made.is_first);
        Ok((made, confirmation))
    }

    /// Puts a pair in use, unless its peer has been barred meanwhile.
    pub fn keep(&self, made: UnconfirmedPair, message: &[u8]) -> Result<(), Refusal> {
        if !bool::from(made.confirmation(!made.is_first).ct_eq(message)) {
            return Err(Refusal::Unverified);
        }
        self.replace(made.pair.ends.peer, Some(made.pair))
    }
}

impl Greeting {
    /// Opens the peer's greeting, and derives the set-up's id from both nonces.
    pub fn hear(self, keyring: &Keyring, message: &[u8]) -> Result<Greeted, Refusal> {
        let Self { ends, nonce } = self;
        let theirs = keyring.open(ends.peer, &greeting_terms(), message);
        let theirs = theirs.ok_or(Refusal::Unverified)?;
        let is_first = keyring.me() < ends.peer;
        let halves = [(&ends.links[0], &nonce.0[..]), (&ends.links[1], theirs.expose())];
        let id =
            Transcript::new("quorate pair set-up v2").bytes(encode(&ordered(is_first, halves)));
        Ok(Greeted { ends, id: id.finish(), is_first })
    }
}

impl Greeted {
    /// Begins the base transfers, which is slow, and gives the second message.
    pub fn begin(
        self,
        keyring: &Keyring,
        rng: &mut dyn CryptoRng,
    ) -> Result<(PairSetup, Vec<u8>), Refusal> {
        let (seed, sender) = (Hidden::random(rng), Sender::new(self.batch(self.is_first), rng));
        let receiver = Receiver::new(self.batch(!self.is_first), choices(rng), rng);
        let body = Secret::from([seed.expose(), &sender.message, &receiver.message].concat());
        let sealed = keyring.seal(self.ends.peer, &self.id, body.expose(), rng);
        Ok((PairSetup { greeted: self, seed, sender, receiver }, sealed.ok_or(Refusal::Gone)?))
    }

    fn batch(&self, first_sends: bool) -> BatchId {
        Transcript::new("quorate base ot batch v1")
            .bytes(self.id)
            .number(first_sends.into())
            .finish()
    }
}

impl PairSetup {
    fn finish(self, theirs: &[u8]) -> Option<UnconfirmedPair> {
        let Self { greeted: Greeted { ends, is_first, .. }, seed, sender, receiver } = self;
        let (their_seed, rest) = theirs.split_first_chunk::<32>()?;
        let (senders, receivers) = rest.split_first_chunk::<SENDER_LEN>()?;
        let (sent, own_batch) = sender.finish(<&[u8; RECEIVER_LEN]>::try_from(receivers).ok()?)?;
        let (received, their_batch) = receiver.finish(senders)?;
        let batches = ordered(is_first, [own_batch, their_batch]);
        let id = Transcript::new("quorate pair v2").bytes(batches.as_flattened()).finish();
        let secret = ordered(is_first, [seed.expose(), their_seed]).concat().into();
        Some(UnconfirmedPair { pair: Pair { ends, id, secret, sent, received }, is_first })
    }
}

impl UnconfirmedPair {
    fn confirmation(&self, by_first: bool) -> Vec<u8> {
        let info = [b"confirmation".as_slice(), &[by_first.into()]].concat();
        hkdf(&self.pair.id, self.pair.secret.expose(), &info, 32).to_vec()
    }

    /// Makes this node cheat in every extension, for tests of what its peers then do.
    #[cfg(any(test, debug_assertions))]
    pub fn spoil(&mut self) {
        self.pair.sent.0[0].as_flattened_mut().fill(0);
    }
}

/// This node's value and the peer's, with the lower id's first.
fn ordered<T>(is_first: bool, [own, theirs]: [T; 2]) -> [T; 2] {
    if is_first { [own, theirs] } else { [theirs, own] }
}

fn greeting_terms() -> [u8; 32] {
    Transcript::new("quorate pair greeting v2").finish()
}
