//! GOST R 34.10-2012. A point is `x` then `y`, each little-endian (RFC 9215), and the identity zeros.

mod parameters;

use crypto_bigint::U256;
use crypto_bigint::modular::ConstMontyForm;
use primeorder::PrimeField;
use primeorder::elliptic_curve::Group as _;
use primeorder::elliptic_curve::ops::LinearCombination;
use primeorder::elliptic_curve::point::AffineCoordinates;
use streebog::{Digest, Streebog256};
use zeroize::Zeroizing;

use self::parameters::{CryptoProA, Multiplier, Order};
use super::{Curve, Group, Term};
use crate::Secret;
use crate::curve::scalar::Scalar;

type Affine = primeorder::AffinePoint<CryptoProA>;
type Projective = primeorder::ProjectivePoint<CryptoProA>;

/// The group of GOST keys, on the CryptoPro-A curve.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::curve) struct Gost256;

impl Group for Gost256 {
    const CURVE: Curve = Curve::Gost256;
    const TAG: u8 = 4;

    type Number = ConstMontyForm<Order, { U256::LIMBS }>;
    type Point = Zeroizing<Projective>;

    fn identity() -> Self::Point {
        Projective::IDENTITY.into()
    }

    fn add(a: &Self::Point, b: &Self::Point) -> Self::Point {
        (**a + **b).into()
    }

    fn negate(point: &Self::Point) -> Self::Point {
        (-**point).into()
    }

    fn mul(point: &Self::Point, scalar: &Scalar<Self>) -> Self::Point {
        (**point * *convert(scalar)).into()
    }

    fn mul_generator(scalar: &Scalar<Self>) -> Self::Point {
        Projective::mul_by_generator(&convert(scalar)).into()
    }

    fn sum_of_products(terms: &[Term<'_, Self>]) -> Self::Point {
        let terms = terms.iter().map(|(point, scalar)| (***point, *convert(scalar)));
        Projective::lincomb(&Zeroizing::new(terms.collect::<Vec<_>>())[..]).into()
    }

    fn encode(point: &Self::Point) -> Vec<u8> {
        let affine = Zeroizing::new(point.to_affine());
        let mut bytes = [affine.y(), affine.x()].concat();
        bytes.reverse();
        bytes
    }

    fn decode(bytes: &[u8]) -> Option<Self::Point> {
        let (&[mut x, mut y], []) = bytes.as_chunks::<32>() else { return None };
        if bytes.iter().fold(0, |bits, byte| bits | byte) == 0 {
            return Some(Self::identity());
        }
        x.reverse();
        y.reverse();
        let affine = Affine::from_coordinates(&x.into(), &y.into()).into_option()?;
        Some(Projective::from(affine).into())
    }

    /// `VKO_GOSTR3410_2012_256` (RFC 7836, 4.3.1), whose UKM is already a factor of the point.
    fn secret(point: &Self::Point) -> Secret {
        Streebog256::digest(Zeroizing::new(Self::encode(point))).to_vec().into()
    }
}

fn convert(scalar: &Scalar<Gost256>) -> Zeroizing<Multiplier> {
    Multiplier::from_repr((*scalar.to_be().as_array()).into())
        .expect("both are below the order")
        .into()
}
