//! FROST(Ed25519, SHA-512) of RFC 9591, whose sections are cited below.
//!
//! A signer's offer is its two nonce commitments and then the public side of its sharing.

use aws_lc_rs::digest::{Context, Digest as Hash, SHA512};
use rand_core::CryptoRng;

use super::sessions::{Outcome, State, Turn, done};
use super::{Blame, Bytes, Charge, Message, Refusal, SignerContext, Step};
use crate::NodeId;
use crate::codec::Digest;
use crate::curve::Share;
use crate::curve::group::{Ed25519 as G, Group};
use crate::curve::sharing::{Sharing, lagrange};
use crate::epoch::Keyring;

/// The suite's `contextString` (6.1).
const SUITE: &[u8] = b"FROST-ED25519-SHA512-v1";
const COMMITMENTS_LEN: usize = 2 * G::POINT_LEN;

type Scalar = crate::curve::scalar::Scalar<G>;
type Point = <G as Group>::Point;

/// A signer between its two rounds. Signing consumes it, so its nonces serve once.
pub(super) struct Committed {
    /// The hiding nonce and the binding nonce.
    nonces: [Scalar; 2],
    commitments: Commitments,
    message: Bytes,
    _charge: Charge,
}

/// One signer's hiding and binding commitments.
struct Commitments {
    index: u8,
    points: [Point; 2],
    encoded: Vec<u8>,
}

/// What every signer and the caller derive from the list of commitments.
struct Bound {
    binding_factors: Vec<Scalar>,
    /// `R`, encoded.
    commitment: Vec<u8>,
    challenge: Scalar,
}

impl State for Committed {
    /// Round one, commitment (5.1).
    fn start(step: Step, mut turn: Turn<'_, Self>) -> Outcome<Self> {
        let (Step::Offer(message), share) = (step, turn.context.share) else {
            return Err(Refusal::Malformed);
        };
        let mut rng = turn.rng();
        if turn.context.is_alone() {
            return done(sign_alone(share, &message, &mut rng));
        }
        let _charge = turn.caller.quota.charge(message.len())?;
        let secret = Scalar::reduce_be(&share.scalar);
        let nonces = [(); 2].map(|()| nonce(&Digest::random(&mut rng).0, &secret));
        let commitments = Commitments::to(share.index, &nonces);
        let offer = [&commitments.encoded[..], &share.public].concat();
        Ok((Some(Self { nonces, commitments, message, _charge }), vec![offer.into()]))
    }

    fn advance(self, step: Step, turn: Turn<'_, Self>) -> Outcome<Self> {
        let Step::Begin(signers) = step else { return Err(Refusal::Malformed) };
        done(self.sign(turn.context, &signers)?)
    }

    fn is_alive(&self, _: Option<&Keyring>, is_idle: bool) -> bool {
        !is_idle
    }
}

impl Committed {
    /// Round two, the signature share (5.2).
    fn sign(
        self,
        context: &SignerContext<'_>,
        signers: &[(NodeId, Bytes)],
    ) -> Result<Vec<u8>, Refusal> {
        let (shape, share) = (context.committee.shape(), context.share);
        let nodes: Vec<_> = signers.iter().map(|(node, _)| *node).collect();
        let me = context.position_in(&nodes, shape.threshold())?;
        if !signers[me].1.starts_with(&self.commitments.encoded) {
            return Err(Refusal::Malformed);
        }
        let others = signers.iter().filter(|(node, _)| *node != context.me).map(|(node, offer)| {
            Commitments::read(context.committee.index_of(*node)?, offer)
                .filter(Commitments::are_sound)
        });
        let mut list: Vec<_> = others.collect::<Option<_>>().ok_or(Refusal::Failed)?;
        list.insert(me, self.commitments);

        let bound = Bound::new(share.public_point(), &self.message, &list);
        let indexes: Vec<_> = list.iter().map(|it| it.index).collect();
        let key = &lagrange(shape, &indexes)[me] * &Scalar::reduce_be(&share.scalar);
        Ok(bound.share(me, &self.nonces, &key).to_le().to_vec())
    }
}

impl Commitments {
    fn to(index: u8, nonces: &[Scalar; 2]) -> Self {
        let points = nonces.each_ref().map(G::mul_generator);
        Self { index, encoded: points.iter().flat_map(G::encode).collect(), points }
    }

    fn read(index: u8, offer: &[u8]) -> Option<Self> {
        let encoded = offer.get(..COMMITMENTS_LEN)?;
        let (hiding, binding) = encoded.split_at(G::POINT_LEN);
        Some(Self {
            index,
            points: [G::decode(hiding)?, G::decode(binding)?],
            encoded: encoded.into(),
        })
    }

    /// The costly part of `DeserializeElement` (6.1). A caller, which has no secret, needs it only
    /// to find a culprit.
    fn are_sound(&self) -> bool {
        !self.points.iter().any(|point| G::is_identity(point) || G::has_torsion(point))
    }
}

impl Bound {
    /// The binding factors (4.4), the group commitment (4.5) and the challenge (4.6).
    fn new(key: &[u8], message: &[u8], list: &[Commitments]) -> Self {
        let identifier = |it: &Commitments| Scalar::from_public(it.index).to_le();
        let encoded =
            Vec::from_iter(list.iter().flat_map(|it| [&*identifier(it), &it.encoded].concat()));
        let [message_hash, list_hash] =
            [[SUITE, b"msg", message], [SUITE, b"com", &encoded]].map(|it| hash(&it));
        let factor = |it| {
            scalar(&[
                SUITE,
                b"rho",
                key,
                message_hash.as_ref(),
                list_hash.as_ref(),
                &identifier(it),
            ])
        };
        let binding_factors: Vec<_> = list.iter().map(factor).collect();
        let bindings = list.iter().map(|it| &it.points[1]).zip(&binding_factors);
        let hidings = list.iter().map(|it| it.points[0].clone());
        let commitment = G::encode(&G::sum(hidings.chain([G::sum_of_public_products(bindings)])));
        Self { challenge: scalar(&[&commitment, key, message]), binding_factors, commitment }
    }

    /// The share of the signer at `position`, whose share of the key is `key` with its weight.
    fn share(&self, position: usize, [hiding, binding]: &[Scalar; 2], key: &Scalar) -> Scalar {
        &(hiding + &(binding * &self.binding_factors[position])) + &(key * &self.challenge)
    }
}

/// Aggregation (5.3), and only if the result is wrong the search for a wrong share (5.4).
pub(super) fn aggregate(
    message: &Message,
    signers: &[(u8, &[u8], &[u8])],
) -> Result<Vec<u8>, Blame> {
    let (mut list, mut shares) = (Vec::new(), Vec::new());
    for &(index, offer, part) in signers {
        list.push(Commitments::read(index, offer).ok_or(Blame::Culprit(index))?);
        shares.push(Scalar::from_le(part).ok_or(Blame::Culprit(index))?);
    }
    let key = message.key.encoded_point();
    let bound = Bound::new(key, message.bytes(), &list);
    let sum: Scalar = shares.iter().cloned().sum();
    message.verified([&bound.commitment[..], &sum.to_le()].concat()).map_err(|_| {
        let publics = signers.iter().map(|(_, offer, _)| &offer[COMMITMENTS_LEN..]);
        culprit(key, publics.collect(), &list, &bound, &shares)
            .map_or(Blame::Anyone, Blame::Culprit)
    })
}

fn culprit(
    key: &[u8],
    publics: Vec<&[u8]>,
    list: &[Commitments],
    bound: &Bound,
    shares: &[Scalar],
) -> Option<u8> {
    if let Some(unsound) = list.iter().find(|it| !it.are_sound()) {
        return Some(unsound.index);
    }
    // One of the `k` is good, so what they all say of the sharing is true.
    let public = publics.first().filter(|first| publics.iter().all(|other| other == *first))?;
    let sharing = Sharing::<G>::read(public).ok().filter(|it| it.constant() == key)?;
    let indexes: Vec<_> = list.iter().map(|it| it.index).collect();
    crate::interpolation::check_exactly_k(sharing.shape, &indexes).ok()?;
    let (points, weights) = (sharing.points().ok()?, lagrange(sharing.shape, &indexes));
    let is_wrong = |at: &usize| {
        let (Commitments { index, points: [hiding, binding], .. }, at) = (&list[*at], *at);
        let (key, weight) = (points.at(*index), &weights[at] * &bound.challenge);
        let terms = [(binding, &bound.binding_factors[at]), (&key, &weight)];
        G::mul_generator(&shares[at])
            != G::add(hiding, &G::sum_of_public_products(terms.into_iter()))
    };
    (0..list.len()).find(is_wrong).map(|at| indexes[at])
}

pub(super) fn is_offer(offer: &[u8]) -> bool {
    Commitments::read(0, offer).is_some_and(|it| it.are_sound())
        && Sharing::<G>::read(&offer[COMMITMENTS_LEN..]).is_ok()
}

/// An ordinary signature, for `k = 1`, where the share is the key. This is RFC 8032, 5.1.6, with a
/// nonce that is also random.
fn sign_alone(share: &Share, message: &[u8], rng: &mut dyn CryptoRng) -> Vec<u8> {
    let nonce = scalar(&[&Digest::random(rng).0, &share.scalar, message]);
    let point = G::encode(&G::mul_generator(&nonce));
    let challenge = scalar(&[&point, share.public_point(), message]);
    let s = &nonce + &(&challenge * &Scalar::reduce_be(&share.scalar));
    [&point[..], &s.to_le()].concat()
}

/// `nonce_generate` (4.1).
fn nonce(random: &[u8], secret: &Scalar) -> Scalar {
    scalar(&[SUITE, b"nonce", random, &secret.to_le()])
}

fn scalar(parts: &[&[u8]]) -> Scalar {
    Scalar::from_wide_le(hash(parts).as_ref())
}

fn hash(parts: &[&[u8]]) -> Hash {
    let mut context = Context::new(&SHA512);
    parts.iter().for_each(|part| context.update(part));
    context.finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Shape;

    /// The values are those of the suite's test vector that the Zcash Foundation's `frost` publishes.
    #[test]
    fn two_signers_make_the_published_signature() {
        let bytes = |text: &str| hex::decode(text).unwrap();
        let key = bytes("15d21ccd7ee42959562fc8aa63224c8851fb3ec85a3faf66040d380fb9738673");
        let shares = [
            "929dcc590407aae7d388761cddb0c0db6f5627aea8e217f4a033f2ec83d93509",
            "d3cb090a075eb154e82fdb4b3cb507f110040905468bb9c46da8bdea643a9a02",
        ];
        let randoms = [
            [
                "06894e04ee4aceec8619d5f6a0a180e2f47194d2ac306cba586b555e7c48d765",
                "40d6f879ff22e22409f7d808fed81f37118e7d3e4af71c0f44c60207553bcbce",
            ],
            [
                "fa5d950626782aade9e33fa781376d4888c2d1de7c37518bc248eb818ed0cdde",
                "7459a4d14ded0e365b085271be8dc6600d5b88f3978a2174297ffa32001a5afc",
            ],
        ];
        let (indexes, shares) = ([1, 3], shares.map(|it| Scalar::from_le(&bytes(it)).unwrap()));
        let nonces = [0, 1].map(|at| randoms[at].map(|random| nonce(&bytes(random), &shares[at])));
        let bound =
            Bound::new(&key, b"test", &[0, 1].map(|at| Commitments::to(indexes[at], &nonces[at])));
        let weights = lagrange(Shape::new(2, 3).unwrap(), &indexes);
        let s: Scalar =
            (0..2).map(|at| bound.share(at, &nonces[at], &(&weights[at] * &shares[at]))).sum();
        assert_eq!(
            [&bound.commitment[..], &s.to_le()].map(hex::encode),
            [
                "154fb694ee7fcb37bf2381d94488c2a84b03b3352ad085feca81ad26d45852b7",
                "ecfe971ce4da95c4a95db93ac376b053897fca212ef85f99cf696bffeb178f07"
            ]
        );
    }
}
