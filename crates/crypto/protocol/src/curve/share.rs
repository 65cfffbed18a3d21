//! A node's share, ready to serve.

use std::fmt;

use quorate_math::p256::Product;
use quorate_math::{Engine, curve25519};
use rand_core::CryptoRng;

use super::Curve;
use super::confined::Held;
use super::exchange::point_count;
use super::group::{Group, P256, X25519, in_group};
use super::proof::Statement;
use super::scalar::{Scalar, ScalarBytes};
use super::sharing::{HEADER_LEN, Sharing, VERSION};
use crate::Secret;
use crate::scheme::Invalid;

const CONFINED: Invalid = Invalid("the share is confined to an HSM");

/// One node's share of one sharing.
pub struct Share {
    pub(super) curve: Curve,
    pub(super) public: Vec<u8>,
    pub(super) index: u8,
    pub(super) scalar: ScalarBytes,
    anchor: Option<Vec<u8>>,
    /// The share as [`Engine::curve25519_mul`] takes it, on the curves that that serves.
    in_lanes: Option<(curve25519::Group, ScalarBytes)>,
}

impl Share {
    /// Checks form and range. The costly check is [`Scheme::check_share`].
    ///
    /// [`Scheme::check_share`]: crate::scheme::Scheme::check_share
    pub fn load(curve: Curve, public: &[u8], index: u8, share: &Secret) -> Result<Self, Invalid> {
        let (scalar, anchor, in_lanes) = in_group!(curve, G => {
            let shape = Sharing::<G>::read(public)?.shape;
            let Held { anchor, value } = Held::<G>::read(share)?;
            let scalar = value.at(shape, index)?;
            (scalar.to_be(), anchor.as_ref().map(G::encode), G::in_lanes(&scalar))
        });
        Ok(Self { curve, public: public.to_vec(), index, scalar, anchor, in_lanes })
    }

    /// The public key of the share's part in the HSM, if it is confined. That part's products must
    /// be added to those of [`Self::p256_products`].
    pub fn anchor(&self) -> Option<&[u8; 65]> {
        self.anchor.as_deref()?.try_into().ok()
    }

    /// The multiplications that answer `points`, unless the share is on another curve.
    pub fn p256_products<'a>(
        &'a self,
        points: &'a [u8],
    ) -> Option<Result<impl ExactSizeIterator<Item = Product<'a>>, Invalid>> {
        let product = |point| Product { point, scalar: self.scalar.as_array() };
        let products = points.chunks(P256::POINT_LEN).map(product);
        (self.curve == Curve::P256).then(|| point_count::<P256>(points).map(|_| products))
    }

    /// As [`Self::p256_products`], for X25519 and ristretto255.
    pub fn curve25519_products<'a>(
        &'a self,
        points: &'a [u8],
    ) -> Option<
        Result<
            impl ExactSizeIterator<Item = (curve25519::Group, curve25519::Product<'a>)>,
            Invalid,
        >,
    > {
        let (group, scalar) = self.in_lanes.as_ref()?;
        let product = |point| (*group, curve25519::Product { point, scalar: scalar.as_array() });
        Some(point_count::<X25519>(points).map(|_| points.chunks(X25519::POINT_LEN).map(product)))
    }

    /// What [`PublicKey::combine`](super::PublicKey::combine) needs to know of the sharing.
    pub fn header(&self) -> &[u8] {
        &self.public[..HEADER_LEN]
    }

    /// The key's own point, which is the first commitment.
    pub(super) fn public_point(&self) -> &[u8] {
        &self.public[HEADER_LEN..][..self.curve.point_len()]
    }

    /// Proves to [`PublicKey::check_proof`](super::PublicKey::check_proof) that `value` is this
    /// share's answer to `points`. If it is not, the proof fails.
    pub fn prove(
        &self,
        points: &[u8],
        value: &[u8],
        rng: &mut dyn CryptoRng,
    ) -> Result<Vec<u8>, Invalid> {
        if self.anchor.is_some() {
            return Err(CONFINED);
        }
        let proof = in_group!(self.curve, G => {
            let statement = Statement::<G>::of_answer(&self.public, self.index, points, value)?;
            statement.prove(&Scalar::reduce_be(&self.scalar), rng)
        });
        Ok([vec![VERSION], proof].concat())
    }
}

impl fmt::Debug for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Share {{ curve: {}, index: {}, .. }}", self.curve, self.index)
    }
}

/// A node's work for several callers, whose points share lanes. Each request gives its points
/// times its share, concatenated, or fails alone if one of them is bad.
pub fn evaluate(engine: Engine, requests: &[(&Share, &[u8])]) -> Vec<Result<Vec<u8>, Invalid>> {
    let mut answers = vec![None; requests.len()];
    for (position, (share, _)) in requests.iter().enumerate() {
        if answers[position].is_none() {
            in_group!(share.curve, G => answer_all_on::<G>(engine, requests, &mut answers));
        }
    }
    answers.into_iter().flatten().collect()
}

fn answer_all_on<G: Group>(
    engine: Engine,
    requests: &[(&Share, &[u8])],
    answers: &mut [Option<Result<Vec<u8>, Invalid>>],
) {
    let mut accepted = Vec::new();
    for ((share, points), answer) in requests.iter().zip(answers) {
        if share.curve == G::CURVE {
            match point_count::<G>(points) {
                _ if share.anchor.is_some() => *answer = Some(Err(CONFINED)),
                Ok(count) => {
                    accepted.push((Scalar::reduce_be(&share.scalar), points, count, answer))
                }
                Err(error) => *answer = Some(Err(error)),
            }
        }
    }
    let jobs = accepted.iter().flat_map(|(scalar, points, ..)| {
        points.chunks(G::POINT_LEN).map(move |point| (point, scalar))
    });
    let mut products = G::answer(engine, &jobs.collect::<Vec<_>>()).into_iter();
    for (.., count, answer) in accepted {
        let mine: Vec<_> = products.by_ref().take(count).collect();
        let value = mine.into_iter().collect::<Option<Vec<_>>>().map(|points| points.concat());
        *answer = Some(value.ok_or(Invalid("a point is off the curve or of low order")));
    }
}
