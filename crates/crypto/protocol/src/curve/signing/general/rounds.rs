//! One signer's rounds of DKLs23, Protocol 3.6.

use std::sync::Arc;

use rand_core::CryptoRng;
use subtle::{Choice, ConstantTimeEq};

use super::extension::{self, MultiplicationId};
use super::pairs::{Pair, Pairs, Unchecked};
use super::vole::{self, Bob, Corrections, Vole};
use crate::codec::{Digest, encode};
use crate::curve::scalar::Scalar;
use crate::curve::sharing::lagrange;
use crate::curve::signing::channel::{Body, Channel, KEY_LEN};
use crate::curve::signing::ecdsa::{r_of, write_numbers};
use crate::curve::signing::participants::Participants;
use crate::curve::signing::sessions::Caller;
use crate::curve::signing::{Bytes, Charge, Refusal, SignerContext};
use crate::kdf::hkdf;
use crate::{NodeId, Transcript};

pub(in crate::curve::signing) const OFFER_LEN: usize = size_of::<Digest>();
/// What a session is charged for each other signer.
const PEER_BYTES: usize = 32 << 10;

/// A signer that has been shown a digest and has answered with its part of the session's id.
pub(in crate::curve::signing) struct Offered<G: Vole> {
    digest: Scalar<G>,
    nonce: Digest,
}

/// A signer after round 1.
pub(in crate::curve::signing) struct Committed<G: Vole> {
    pub participants: Participants,
    id: [u8; 32],
    digest: Scalar<G>,
    /// `r_i`, `φ_i` and `sk_i`.
    nonce: Scalar<G>,
    mask: Scalar<G>,
    key: Scalar<G>,
    /// `R_i`, and its encoding followed by the salt of its commitment.
    nonce_point: G::Point,
    opening: Vec<u8>,
    peers: Vec<Peer<G>>,
    _charge: Charge,
}

/// A signer after round 2.
pub(in crate::curve::signing) struct Multiplied<G: Vole> {
    pub committed: Committed<G>,
    /// `pk_i`.
    key_point: G::Point,
    /// Each other signer's commitment to its `R_j`.
    commitments: Vec<[u8; 32]>,
    /// `Σ c^u` and `Σ c^v`.
    shares: [Scalar<G>; 2],
}

/// What a signer keeps for one other.
struct Peer<G: Vole> {
    index: u8,
    pair: Arc<Pair>,
    channel: Channel,
    bob: Bob<G>,
}

/// A round, which is also the nonce of its messages.
#[derive(Clone, Copy)]
pub(in crate::curve::signing) enum Round {
    Commit = 1,
    Multiply = 2,
}

/// A message of round 2, in which every point is in the group and every number below the order.
pub(super) struct Multiplication<'a, G: Vole> {
    pub corrections: Corrections<'a, G>,
    opening: &'a [u8],
    /// `R_j` and `pk_j`.
    factors: [G::Point; 2],
    /// `Γ^u` and `Γ^v`.
    shares: [G::Point; 2],
    /// `ψ`.
    adjustment: Scalar<G>,
}

impl<G: Vole> Offered<G> {
    pub(in crate::curve::signing) fn new(
        digest: Scalar<G>,
        rng: &mut dyn CryptoRng,
    ) -> (Self, Bytes) {
        let nonce = Digest::random(rng);
        (Self { digest, nonce }, nonce.0.to_vec().into())
    }

    /// Round 1: commits to a nonce, and extends the transfers as Bob.
    pub(in crate::curve::signing) fn commit(
        self,
        caller: &Caller,
        context: &SignerContext<'_>,
        signers: &[(NodeId, Bytes)],
        rng: &mut dyn CryptoRng,
    ) -> Result<(Committed<G>, Vec<Bytes>), Refusal> {
        let (nodes, shape) =
            (Vec::from_iter(signers.iter().map(|it| it.0)), context.committee.shape());
        let participants = Participants::new(context, &nodes, shape.threshold())?;
        // With this node's own nonce in it, no id comes twice.
        if *signers[participants.me].1 != self.nonce.0 {
            return Err(Refusal::Malformed);
        }
        let fields = encode(&(caller.id, context.key, context.sharing, signers));
        let id = Transcript::new("quorate general session v2").bytes(fields);
        let id = id.bytes(&*self.digest.to_be()).finish();
        let pairs =
            caller.pairs.with(context.keyring()?, participants.others().map(|it| it.node))?;
        let _charge = caller.quota.charge(pairs.len() * PEER_BYTES)?;

        let [nonce, mask] = [(); 2].map(|()| Scalar::random(rng));
        let (own, nonce_point) = (participants.own().index, G::mul_generator(&nonce));
        let opening = [G::encode(&nonce_point), Digest::random(rng).0.to_vec()].concat();
        let commitment = commitment(&id, own, &opening);

        let indexes = Vec::from_iter(participants.members.iter().map(|member| member.index));
        let weight = &lagrange(shape, &indexes)[participants.me];
        let mut key = weight * &Scalar::reduce_be(&context.share.scalar);
        let (mut peers, mut messages) = (Vec::new(), Vec::new());
        for (index, pair) in participants.others().map(|other| other.index).zip(pairs) {
            let salt = Transcript::new("quorate general pair v1").bytes(id).bytes(pair.id).finish();
            let zero = Scalar::derive(&salt, pair.secret.expose(), b"share of zero");
            key = if own < index { &key + &zero } else { &key - &zero };
            let [outgoing, incoming] =
                [own, index].map(|writer| hkdf(&salt, pair.secret.expose(), &[writer], KEY_LEN));
            let channel = Channel::new(&outgoing, &incoming);
            let (bob, extension) = Bob::new(&pair.sent, &multiplication(&id, &pair, index), rng);
            messages.push(channel.seal(Round::Commit.nonce(), &[], &[&commitment, &extension]));
            peers.push(Peer { index, pair, channel, bob });
        }
        let digest = self.digest;
        let committed = Committed {
            participants,
            id,
            digest,
            nonce,
            mask,
            key,
            nonce_point,
            opening,
            peers,
            _charge,
        };
        Ok((committed, messages))
    }
}

impl<G: Vole> Committed<G> {
    /// Round 2: multiplies as Alice, and opens the commitment now that it has all the others.
    pub(in crate::curve::signing) fn multiply(
        self,
        pairs: &Pairs,
        messages: &[Bytes],
        rng: &mut dyn CryptoRng,
    ) -> Result<(Multiplied<G>, Vec<Bytes>), Refusal> {
        let (bodies, own) = (self.hear(Round::Commit, messages)?, self.participants.own().index);
        let (mut commitments, mut extended) = (Vec::new(), Vec::new());
        for (Peer { pair, .. }, body) in self.peers.iter().zip(&bodies) {
            let (commitment, message) = body.split_first_chunk().expect("it has its length");
            let id = multiplication(&self.id, pair, own);
            let rows = extension::receive(&pair.received, &id, G::TRANSFERS, message);
            extended.push(pairs.judge(pair, rows)?);
            commitments.push(*commitment);
        }

        let key_point = G::mul_generator(&self.key);
        let (encoded_key, mut messages) = (G::encode(&key_point), Vec::new());
        let mut shares = [0, 0].map(Scalar::from_public);
        for (peer, rows) in self.peers.iter().zip(&extended) {
            let inputs = [&self.nonce, &self.key];
            let (own, corrections) = vole::multiply(rows, *peer.pair.received.choices, inputs, rng);
            let [u, v] = own.each_ref().map(|share| G::encode(&G::mul_generator(share)));
            let adjustment = (&self.mask - &peer.bob.factor).to_be();
            let parts = [&corrections, &self.opening, &encoded_key, &u, &v, &*adjustment];
            messages.push(peer.channel.seal(Round::Multiply.nonce(), &[], &parts));
            shares = [0, 1].map(|at| &shares[at] + &own[at]);
        }
        Ok((Multiplied { committed: self, key_point, commitments, shares }, messages))
    }

    fn hear(&self, round: Round, messages: &[Bytes]) -> Result<Vec<Body>, Refusal> {
        self.participants.count(messages)?;
        let open = |(peer, message): (&Peer<G>, &Bytes)| {
            peer.channel.open(round.nonce(), &[], message, round.body_len::<G>())
        };
        self.peers.iter().zip(messages).map(open).collect()
    }

    /// Lets a test see what another signer wrote, and write in this one's name.
    #[cfg(test)]
    pub(in crate::curve::signing) fn channel(&self, peer: usize) -> &Channel {
        &self.peers[peer].channel
    }
}

impl<G: Vole> Multiplied<G> {
    /// Round 3: finishes as Bob, checks every other signer, and gives `u_i`, `w_i` and `R`.
    pub(in crate::curve::signing) fn finish(
        self,
        pairs: &Pairs,
        public_key: &[u8],
        messages: &[Bytes],
    ) -> Result<Vec<u8>, Refusal> {
        let Self { committed, key_point, commitments, mut shares } = self;
        let bodies = committed.hear(Round::Multiply, messages)?;
        let theirs: Option<Vec<_>> = bodies.iter().map(|body| Multiplication::read(body)).collect();
        let Committed { id, digest, nonce, mask, key, nonce_point, peers, .. } = committed;
        let (mut sums, mut adjusted_mask) = ([nonce_point, key_point], mask.clone());
        for ((peer, promised), theirs) in
            peers.iter().zip(commitments).zip(theirs.ok_or(Refusal::Failed)?)
        {
            let own = pairs.judge(&peer.pair, peer.bob.finish(&theirs.corrections))?;
            let is_as_promised = commitment(&id, peer.index, theirs.opening).ct_eq(&promised);
            let holds = is_as_promised & theirs.is_of_its_points(&peer.bob.factor, &own);
            pairs.judge(&peer.pair, Unchecked::new((), holds))?;
            shares = [0, 1].map(|at| &shares[at] + &own[at]);
            sums = [0, 1].map(|at| G::add(&sums[at], &theirs.factors[at]));
            adjusted_mask = &adjusted_mask + &theirs.adjustment;
        }
        let [nonce_point, key_point] = sums;
        if G::decode(public_key) != Some(key_point) {
            return Err(Refusal::Failed);
        }
        let nonce_point = G::encode(&nonce_point);
        let r = r_of(&nonce_point).ok_or(Refusal::Failed)?;
        let u = &(&nonce * &adjusted_mask) + &shares[0];
        let v = &(&key * &adjusted_mask) + &shares[1];
        Ok(write_numbers(&[u, &(&digest * &mask) + &(&r * &v)], &nonce_point).to_vec())
    }
}

impl<'a, G: Vole> Multiplication<'a, G> {
    const LEN: usize = Corrections::<G>::LEN + 4 * G::POINT_LEN + 32 + Scalar::<G>::LEN;

    pub(super) fn read(mut body: &'a [u8]) -> Option<Self> {
        let corrections = Corrections::read(body.split_off(..Corrections::<G>::LEN)?)?;
        let opening = body.split_off(..G::POINT_LEN + 32)?;
        let read = |bytes| G::decode(bytes).filter(|point| !G::is_identity(point));
        let mut next = || read(body.split_off(..G::POINT_LEN)?);
        let (factors, shares) = ([read(&opening[..G::POINT_LEN])?, next()?], [next()?, next()?]);
        Some(Self { corrections, opening, factors, shares, adjustment: Scalar::from_be(body)? })
    }

    /// Whether Alice multiplied by the logarithms of `R_j` and `pk_j`.
    fn is_of_its_points(&self, factor: &Scalar<G>, own: &[Scalar<G>; 2]) -> Choice {
        let [u, v] = [0, 1].map(|at| {
            let sum = G::add(&self.shares[at], &G::mul_generator(&own[at]));
            Choice::from(u8::from(G::mul(&self.factors[at], factor) == sum))
        });
        u & v
    }
}

impl Round {
    pub(in crate::curve::signing) fn nonce(self) -> [u8; 12] {
        [self as u8; 12]
    }

    pub(in crate::curve::signing) fn body_len<G: Vole>(self) -> usize {
        match self {
            Self::Commit => 32 + extension::message_len(G::TRANSFERS),
            Self::Multiply => Multiplication::<G>::LEN,
        }
    }
}

fn commitment(session: &[u8; 32], signer: u8, opening: &[u8]) -> [u8; 32] {
    let transcript = Transcript::new("quorate nonce commitment v1").bytes(session);
    transcript.number(signer.into()).bytes(opening).finish()
}

fn multiplication(session: &[u8; 32], pair: &Pair, alice: u8) -> MultiplicationId {
    let transcript = Transcript::new("quorate multiplication v1").bytes(session).bytes(pair.id);
    transcript.number(alice.into()).finish()
}
