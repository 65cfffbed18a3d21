//! One signature from two triples: `([a], [b], [c])` for the nonce `a`, and `([a'], [b'], [c'])` to
//! multiply `b` by the key `x`.

use std::sync::Arc;

use super::Triple;
use super::signer_set::{Header, Prepared, Round, SignerSet};
use crate::Shape;
use crate::codec::encode;
use crate::curve::scalar::Scalar;
use crate::curve::signing::ecdsa::{self, Ecdsa, read_numbers, write_numbers};
use crate::curve::signing::{Blame, Bytes, Message, Refusal, Signature, SignerContext, Slot};
use crate::interpolation::{least_weights_at, subsets, usable};

/// A signature that is bound to its digest: its triples are spent, and this member has sent its
/// shares of the openings.
pub(in crate::curve::signing) struct Bound<G: Ecdsa> {
    pub signer_set: Arc<SignerSet<G>>,
    slot: Slot,
    terms: Vec<u8>,
    digest: Scalar<G>,
    b: Scalar<G>,
    for_key: Triple<G>,
    own: Vec<Scalar<G>>,
    own_point: G::Point,
}

impl<G: Ecdsa> Bound<G> {
    /// The shares of `c`, of `d = b - a'` and of `e = x - b'`.
    const OPENED_LEN: usize = 3 * Scalar::<G>::LEN;

    pub(in crate::curve::signing) fn new(
        signer_set: Arc<SignerSet<G>>,
        context: &SignerContext<'_>,
        slot: Slot,
        digest: &[u8],
        reservation_messages: &[Bytes],
    ) -> Result<(Self, Vec<Bytes>), Refusal> {
        // First of all, so that the triples are spent whatever follows.
        let prepared = signer_set.pool.lock().unwrap().slots.remove(&slot).ok_or(Refusal::Gone)?;
        let Prepared { for_nonce: Triple { a, b, c }, for_key, reservation, .. } = prepared;
        let reservation = reservation
            .filter(|(key, sharing, _)| (*key, *sharing) == (context.key, context.sharing));
        let reservation @ (.., slots) = reservation.ok_or(Refusal::Gone)?;
        let header =
            Header { round: Round::Reservation, slot: slots.first, terms: &encode(&reservation) };
        signer_set.hear(&header, reservation_messages, 0)?;

        let key = Scalar::reduce_be(&context.share.scalar);
        let (own, own_point) = (vec![c, &b - &for_key.a, &key - &for_key.b], G::mul_generator(&a));
        let terms = [&encode(&(context.key, context.sharing)), digest].concat();
        let digest = ecdsa::read_digest(digest).ok_or(Refusal::Malformed)?;
        let body = write_numbers(&own, &G::encode(&own_point));
        let messages =
            signer_set.seal_to_all(&Header { round: Round::Bind, slot, terms: &terms }, &body);
        Ok((Self { signer_set, slot, terms, digest, b, for_key, own, own_point }, messages))
    }

    /// Gives `r`, the divisor of `s`, and this member's share of `w = m·b + r·bx`.
    pub(in crate::curve::signing) fn finish(self, messages: &[Bytes]) -> Result<Vec<u8>, Refusal> {
        let Self { signer_set, slot, terms, digest, b, for_key, own, own_point } = self;
        let header = Header { round: Round::Bind, slot, terms: &terms };
        let bodies = signer_set.hear(&header, messages, Self::OPENED_LEN + G::POINT_LEN)?;
        let open = || {
            let rows = bodies.iter().map(|body| read_numbers(&body[..Self::OPENED_LEN]));
            let opened = signer_set
                .openings
                .open(&signer_set.with_own(own, rows.collect::<Option<_>>()?))?;
            let points = bodies.iter().map(|body| G::decode(&body[Self::OPENED_LEN..]));
            let points = signer_set.with_own(own_point, points.collect::<Option<_>>()?);
            let (point, scale) = signer_set.openings.open_point(&points)?;
            Some((ecdsa::r_of(&G::encode(&point))?, scale, <[_; 3]>::try_from(opened).ok()?))
        };
        let (r, scale, [c, d, e]) = open().ok_or(Refusal::Failed)?;

        // Beaver's multiplication, so that no local product is ever released.
        let bx = &(&for_key.c + &(&d * &(&for_key.b + &e))) + &(&e * &for_key.a);
        let w = &(&digest * &b) + &(&r * &bx);
        Ok(write_numbers(&[r, &scale * &c, w], &[]).to_vec())
    }
}

/// A signature from some `k` of the parts, and the indexes of the parts that do not fit those.
pub(in crate::curve::signing) fn combine<G: Ecdsa>(
    message: &Message,
    shape: Shape,
    parts: &[(u8, &[u8])],
) -> Result<(Signature, Vec<u8>), Blame> {
    let read = |part: &[u8]| <[Scalar<G>; 3]>::try_from(read_numbers(part)?).ok();
    let readable = usable(shape, parts, read);
    let mut found = subsets(shape, &readable).filter_map(|(indexes, used)| {
        let [r, divisor, _] = used[0];
        // Or one member could make its own part fit, and a good member's not.
        used.iter()
            .all(|[own_r, own_divisor, _]| own_r == r && own_divisor == divisor)
            .then_some(())?;
        // `scale` times the value of their polynomial at `index`.
        let at = |index: u8| {
            let (scale, weights) = least_weights_at(shape, &indexes, index);
            let terms = weights.into_iter().zip(&used);
            let sum = terms.map(|(weight, [.., w])| &Scalar::from_public(weight) * w).sum();
            (Scalar::from_public(scale), sum)
        };
        let (scale, w) = at(0);
        let signature = message.verified(ecdsa::signature(r, &w, &(&scale * divisor))).ok()?;
        let fits = |(index, [own_r, own_divisor, w]): &&(u8, [Scalar<G>; 3])| {
            let (scale, expected) = at(*index);
            own_r == r && own_divisor == divisor && &scale * w == expected
        };
        let fitting: Vec<_> = readable.iter().filter(fits).map(|(index, _)| *index).collect();
        let misfits = parts.iter().map(|(index, _)| *index).filter(|it| !fitting.contains(it));
        Some((signature, misfits.collect()))
    });
    found.next().ok_or(Blame::Anyone)
}
