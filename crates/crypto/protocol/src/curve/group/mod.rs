//! The groups, and what the schemes need of one.

mod curve25519;
mod gost;
mod nist;

use quorate_math::Engine;
use quorate_math::curve25519::Group as Lanes;

pub(super) use self::curve25519::{Ed25519, Ristretto255, X25519};
pub(super) use self::gost::Gost256;
pub(super) use self::nist::{P256, P384};
use super::modular::Modular;
use super::scalar::{Scalar, ScalarBytes};
use super::{Curve, Error};
use crate::Secret;

/// Evaluates `body` with `group` standing for the [`Group`] of a [`Curve`].
macro_rules! in_group {
    ($curve:expr, $group:ident => $body:expr) => {
        in_group!($curve, $group => $body, for P256 P384 X25519 Ristretto255 Gost256 Ed25519)
    };
    ($curve:expr, $group:ident => $body:expr, for $($name:ident)*) => {
        match $curve {
            $($crate::curve::Curve::$name => {
                type $group = $crate::curve::group::$name;
                $body
            })*
        }
    };
}
pub(super) use in_group;

/// A point and its multiplier.
pub(super) type Term<'a, G> = (&'a <G as Group>::Point, &'a Scalar<G>);

/// A group of prime order. Time never depends on a [`Scalar`], and points are wiped.
pub(super) trait Group: Copy + PartialEq + 'static {
    const CURVE: Curve;
    /// Names the group in stored and hashed bytes.
    const TAG: u8;
    const POINT_LEN: usize = Self::CURVE.point_len();
    /// The length of a witness from [`Self::commit`].
    const WITNESS_LEN: usize = 0;

    type Number: Modular;
    type Point: Clone + PartialEq + Send + Sync;

    fn identity() -> Self::Point;
    fn add(a: &Self::Point, b: &Self::Point) -> Self::Point;
    fn negate(point: &Self::Point) -> Self::Point;
    fn mul(point: &Self::Point, scalar: &Scalar<Self>) -> Self::Point;
    fn mul_generator(scalar: &Scalar<Self>) -> Self::Point;

    /// Every point has one encoding, the identity too.
    fn encode(point: &Self::Point) -> Vec<u8>;
    /// Finds a point of the curve, which may have torsion. See [`Self::decode_checked`].
    fn decode(bytes: &[u8]) -> Option<Self::Point>;

    /// The number to share, for a private key in its standard form.
    fn read_private(bytes: &[u8]) -> Option<Scalar<Self>> {
        Scalar::from_be(bytes)
    }

    /// The point of the group that the shared number multiplies, for a peer's standard key.
    fn read_peer(bytes: &[u8]) -> Result<Self::Point, Error> {
        let curve = Self::CURVE;
        if bytes.len() != Self::POINT_LEN {
            return Err(Error::PointLength { curve, found: bytes.len() });
        }
        Self::decode(bytes).ok_or(Error::OffCurve(curve))
    }

    /// The standard public key, given the shared number times the generator.
    fn standard_key(point: &Self::Point) -> Vec<u8> {
        Self::encode(point)
    }

    /// The standard result of key agreement, given the shared number times the peer's point.
    fn secret(point: &Self::Point) -> Secret;

    /// The shortest standard form of an encoded point, which RFC 9497 calls an element.
    fn element(encoded: &[u8]) -> Secret {
        encoded.to_vec().into()
    }

    /// Whether a point lies outside the subgroup of prime order. For public points only.
    fn has_torsion(_: &Self::Point) -> bool {
        false
    }

    /// `scalar·G`, and a witness that spares its reader the cost of [`Self::has_torsion`].
    fn commit(scalar: &Scalar<Self>) -> (Self::Point, Vec<u8>) {
        (Self::mul_generator(scalar), Vec::new())
    }

    /// Whether `witness` shows that `point` has no torsion.
    fn vouches(_witness: &[u8], point: &Self::Point) -> bool {
        !Self::has_torsion(point)
    }

    /// Finds a public point of the group itself.
    fn decode_checked(bytes: &[u8]) -> Option<Self::Point> {
        Self::decode(bytes).filter(|point| !Self::has_torsion(point))
    }

    fn is_identity(point: &Self::Point) -> bool {
        *point == Self::identity()
    }

    /// Double-and-add, for indexes and interpolation weights.
    fn mul_small_public(point: &Self::Point, factor: u64) -> Self::Point {
        let Some(top) = factor.checked_ilog2() else { return Self::identity() };
        (0..top).rev().fold(point.clone(), |multiple, bit| {
            let double = Self::add(&multiple, &multiple);
            if factor >> bit & 1 == 1 { Self::add(&double, point) } else { double }
        })
    }

    /// `Σ weights·points`, for the small weights of interpolation.
    fn weigh_public(weights: &[i128], points: &[Self::Point]) -> Self::Point {
        Self::sum(weights.iter().zip(points).map(|(weight, point)| {
            let size = weight.unsigned_abs().try_into().expect("least weights fit a word");
            let multiple = Self::mul_small_public(point, size);
            if *weight < 0 { Self::negate(&multiple) } else { multiple }
        }))
    }

    fn sum(points: impl IntoIterator<Item = Self::Point>) -> Self::Point {
        points.into_iter().reduce(|a, b| Self::add(&a, &b)).unwrap_or_else(Self::identity)
    }

    fn sum_of_products(terms: &[Term<'_, Self>]) -> Self::Point {
        Self::sum(terms.iter().map(|(point, scalar)| Self::mul(point, scalar)))
    }

    /// The product of each of `apart`, and the sum of those of `summed`, so that all share lanes.
    fn products_and_sum(
        apart: &[Term<'_, Self>],
        summed: &[Term<'_, Self>],
    ) -> (Vec<Self::Point>, Self::Point) {
        let products = apart.iter().map(|(point, scalar)| Self::mul(point, scalar));
        (products.collect(), Self::sum_of_products(summed))
    }

    /// Each of `scalars` times one public point other than the identity, encoded.
    fn multiples(base: &Self::Point, scalars: &[Scalar<Self>]) -> Vec<Secret> {
        scalars.iter().map(|scalar| Self::encode(&Self::mul(base, scalar)).into()).collect()
    }

    /// What [`Engine::curve25519_mul`] takes for a share, if it serves this group.
    fn in_lanes(_share: &Scalar<Self>) -> Option<(Lanes, ScalarBytes)> {
        None
    }

    /// Multiplies encoded points from callers by shares, refusing the identity. No torsion may
    /// meet a share, since the product would show its lowest bits.
    fn answer(_: Engine, jobs: &[(&[u8], &Scalar<Self>)]) -> Vec<Option<Vec<u8>>> {
        let answer = |(bytes, share): &(&[u8], &Scalar<Self>)| {
            let point = Self::decode_checked(bytes).filter(|point| !Self::is_identity(point))?;
            Some(Self::encode(&Self::mul(&point, share)))
        };
        jobs.iter().map(answer).collect()
    }
}
