//! A signer set: exactly `2k-1` members, the channels between them, and their pool of triples.

use std::collections::BTreeMap;
use std::iter::repeat;
use std::sync::Mutex;

use rand_core::CryptoRng;

use super::Triple;
use super::opening::Openings;
use crate::codec::{Hidden, Nonce, encode};
use crate::curve::signing::channel::{Body, Channel, KEY_LEN};
use crate::curve::signing::ecdsa::Ecdsa;
use crate::curve::signing::participants::Participants;
use crate::curve::signing::{Bytes, Charge, Refusal, SignerContext, Slot, Slots};
use crate::epoch::Keyring;
use crate::kdf::hkdf;
use crate::{Committee, KeyId, NodeId, SharingId, Transcript};

/// A signer set that is forming: this member has sent its nonce and seeds, and awaits the others'.
pub(in crate::curve::signing) struct Joining {
    pub participants: Participants,
    committee: Committee,
    terms: [u8; 32],
    nonce: Nonce,
    seeds: Vec<Hidden>,
}

/// One member's state of a signer set. It lasts until the caller's stream ends or any member's link
/// key is replaced.
pub(in crate::curve::signing) struct SignerSet<G: Ecdsa> {
    pub participants: Participants,
    committee: Committee,
    pub(super) openings: Openings<G>,
    /// One to each other member.
    channels: Vec<Channel>,
    pub pool: Mutex<TriplePool<G>>,
}

/// This member's shares of the triples that are verified and not yet spent.
pub(in crate::curve::signing) struct TriplePool<G: Ecdsa> {
    pub(super) last_batch: u32,
    pub slots: BTreeMap<Slot, Prepared<G>>,
}

/// The two triples of one signature.
pub(in crate::curve::signing) struct Prepared<G: Ecdsa> {
    pub for_nonce: Triple<G>,
    pub for_key: Triple<G>,
    pub(super) reservation: Option<Reservation>,
    pub(super) _charge: Charge,
}

/// The key and sharing that some slots are set aside for, and those slots.
pub(super) type Reservation = (KeyId, SharingId, Slots);

/// A round of the fast path. With a [`Slot`] it makes a message's nonce, so a member must reach
/// each round of a slot only once.
#[derive(Clone, Copy)]
pub(super) enum Round {
    Randoms,
    Products,
    Coins,
    Masked,
    Checks,
    Reservation,
    Bind,
}

/// Everything that a message's writer and reader must agree on.
pub(super) struct Header<'a> {
    pub round: Round,
    pub slot: Slot,
    pub terms: &'a [u8],
}

impl Joining {
    pub(in crate::curve::signing) fn new(
        caller: &[u8; 32],
        context: &SignerContext<'_>,
        members: &[NodeId],
        rng: &mut dyn CryptoRng,
    ) -> Result<(Self, Vec<Bytes>), Refusal> {
        let committee = context.committee.clone();
        let participants = Participants::new(context, members, committee.shape().multipliers())?;
        let terms = Transcript::new("quorate crew terms v1").bytes(caller).bytes(committee.id().0);
        let terms = terms.bytes(encode(&members)).finish();
        let nonce = Nonce::random(rng);
        let seeds: Vec<_> = participants.others().map(|_| Hidden::random(rng)).collect();
        let body = |seed: &Hidden| Body::new([&nonce.0, seed.expose()].concat());
        let bodies: Vec<_> = seeds.iter().map(body).collect();
        let messages = bodies.iter().map(|body| (terms, &body[..]));
        let messages = participants.seal(context.keyring()?, messages, rng)?;
        Ok((Self { participants, committee, terms, nonce, seeds }, messages))
    }

    pub(in crate::curve::signing) fn finish<G: Ecdsa>(
        self,
        keyring: &Keyring,
        messages: &[Bytes],
    ) -> Result<SignerSet<G>, Refusal> {
        let Self { participants, committee, terms, nonce, seeds } = self;
        let bodies = participants.open(keyring, repeat(terms), messages)?;
        let parts = bodies.iter().map(|body| body.expose().split_first_chunk());
        let parts: Vec<_> = parts.collect::<Option<_>>().ok_or(Refusal::Failed)?;
        let (mut nonces, their_seeds): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        nonces.insert(participants.me, &nonce.0);
        let id = Transcript::new("quorate crew v1").bytes(terms);
        let id = nonces.iter().fold(id, Transcript::bytes).finish();

        let key = |writer: u8, seeds: [&[u8]; 2]| {
            hkdf(&id, &Body::new(seeds.concat()), &[writer], KEY_LEN)
        };
        let channels =
            participants.others().zip(&seeds).zip(their_seeds).map(|((other, own), theirs)| {
                let own = own.expose();
                Channel::new(
                    &key(participants.own().index, [own, theirs]),
                    &key(other.index, [theirs, own]),
                )
            });
        let channels = channels.collect();
        let indexes: Vec<_> = participants.members.iter().map(|member| member.index).collect();
        let openings = Openings::new(committee.shape(), &indexes);
        let pool = Mutex::new(TriplePool { last_batch: 0, slots: BTreeMap::new() });
        Ok(SignerSet { participants, committee, openings, channels, pool })
    }
}

impl<G: Ecdsa> SignerSet<G> {
    /// Triples fit a key only if it is shared among the same members at the same threshold.
    pub(in crate::curve::signing) fn serves(&self, context: &SignerContext<'_>) -> bool {
        self.committee == *context.committee && self.participants.is_current(context.keyring)
    }

    /// Members open `x - b'`. If they did so for different keys, the caller and one bad member
    /// would learn how those differ, so they must first hear each other name the key.
    pub(in crate::curve::signing) fn reserve(
        &self,
        context: &SignerContext<'_>,
        slots: Slots,
    ) -> Result<Vec<Bytes>, Refusal> {
        let (reservation, mut pool) =
            ((context.key, context.sharing, slots), self.pool.lock().unwrap());
        let is_free = |slot| pool.slots.get(&slot).is_some_and(|held| held.reservation.is_none());
        if slots.iter().next().is_none() || !slots.iter().all(is_free) {
            return Err(Refusal::Gone);
        }
        for (_, held) in pool.slots.range_mut(slots.first..).take(slots.iter().count()) {
            held.reservation = Some(reservation);
        }
        let terms = &encode(&reservation);
        Ok(self.seal_to_all(&Header { round: Round::Reservation, slot: slots.first, terms }, &[]))
    }

    pub(super) fn seal_to_all(&self, header: &Header<'_>, body: &[u8]) -> Vec<Bytes> {
        self.seal_to_each(header, repeat(body))
    }

    pub(super) fn seal_to_each<'a>(
        &self,
        header: &Header<'_>,
        bodies: impl Iterator<Item = &'a [u8]>,
    ) -> Vec<Bytes> {
        let seal = |(to, body): (&Channel, &[u8])| to.seal(header.nonce(), header.terms, &[body]);
        self.channels.iter().zip(bodies).map(seal).collect()
    }

    /// Needs a message from every other member, each with a body of `len` bytes.
    pub(super) fn hear(
        &self,
        header: &Header<'_>,
        messages: &[Bytes],
        len: usize,
    ) -> Result<Vec<Body>, Refusal> {
        self.participants.count(messages)?;
        let open = |(from, message): (&Channel, &Bytes)| {
            from.open(header.nonce(), header.terms, message, len)
        };
        self.channels.iter().zip(messages).map(open).collect()
    }

    /// Puts this member's value among the others'.
    pub(super) fn with_own<T>(&self, own: T, mut others: Vec<T>) -> Vec<T> {
        others.insert(self.participants.me, own);
        others
    }
}

impl Header<'_> {
    fn nonce(&self) -> [u8; 12] {
        let mut nonce = [0; 12];
        nonce[0] = self.round as u8;
        nonce[4..8].copy_from_slice(&self.slot.batch.to_be_bytes());
        nonce[8..10].copy_from_slice(&self.slot.index.to_be_bytes());
        nonce
    }
}
