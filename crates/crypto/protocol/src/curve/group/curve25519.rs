//! The groups on Curve25519: the Edwards subgroup of prime order, under X25519's conventions and
//! Ed25519's, and ristretto255 (RFC 9496).

use aws_lc_rs::digest::{SHA512, digest};
use crypto_bigint::modular::ConstMontyForm;
use crypto_bigint::{U256, const_monty_params};
use curve25519_dalek as dalek;
use curve25519_dalek::edwards::CompressedEdwardsY;
use curve25519_dalek::ristretto::{CompressedRistretto, RistrettoBasepointTable};
use curve25519_dalek::traits::{Identity, MultiscalarMul, VartimeMultiscalarMul};
use curve25519_dalek::{EdwardsPoint, MontgomeryPoint, RistrettoPoint};
use quorate_math::Engine;
use quorate_math::curve25519::{Group as Lanes, Product};
use zeroize::Zeroizing;

use super::{Curve, Group, Term};
use crate::Secret;
use crate::curve::Error;
use crate::curve::scalar::{Scalar, ScalarBytes};

const_monty_params!(
    Order,
    U256,
    "1000000000000000000000000000000014def9dea2f79cd65812631a5cf5d3ed",
    "`l` (RFC 7748, 4.1)."
);

type Number = ConstMontyForm<Order, { U256::LIMBS }>;

/// `(3·l + 1)/8`, which is the inverse of the cofactor.
const EIGHTH: U256 =
    U256::from_be_hex("0600000000000000000000000000000007d39db37d1cdad06106e529e2dc2f79");

/// The part of [`Group`] that dalek spells alike for both kinds of point.
macro_rules! arithmetic {
    ($point:ident) => {
        type Number = Number;
        type Point = Zeroizing<$point>;

        fn identity() -> Self::Point {
            $point::identity().into()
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
            $point::mul_base(&convert(scalar)).into()
        }

        fn sum_of_products(terms: &[Term<'_, Self>]) -> Self::Point {
            let scalars = terms.iter().map(|(_, scalar)| *convert(scalar));
            $point::multiscalar_mul(scalars, terms.iter().map(|(point, _)| ***point)).into()
        }

        fn encode(point: &Self::Point) -> Vec<u8> {
            point.compress().as_bytes().to_vec()
        }
    };
}

/// The group of X25519 keys. The shared number is `clamp(key)/8` and a peer's point is multiplied
/// by 8, which together give RFC 7748's function on every point of the curve. Points travel as in
/// RFC 8032.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::curve) struct X25519;

impl Group for X25519 {
    const CURVE: Curve = Curve::X25519;
    const TAG: u8 = 2;
    const WITNESS_LEN: usize = 32;

    arithmetic!(EdwardsPoint);

    fn decode(bytes: &[u8]) -> Option<Self::Point> {
        CompressedEdwardsY::from_slice(bytes).ok()?.decompress_rfc8032().map(Zeroizing::new)
    }

    fn read_private(bytes: &[u8]) -> Option<Scalar<Self>> {
        let clamped = Zeroizing::new(dalek::scalar::clamp_integer(bytes.try_into().ok()?));
        Some(eighth_of(&Scalar::reduce_le(&*clamped)))
    }

    /// The lift ignores the top bit and reduces `u` (RFC 7748, 5). Either sign gives one result.
    fn read_peer(bytes: &[u8]) -> Result<Self::Point, Error> {
        let length = Error::PointLength { curve: Self::CURVE, found: bytes.len() };
        let u = MontgomeryPoint(bytes.try_into().map_err(|_| length)?);
        Ok(u.to_edwards(0).ok_or(Error::OnTwist)?.mul_by_cofactor().into())
    }

    fn standard_key(point: &Self::Point) -> Vec<u8> {
        point.mul_by_cofactor().to_montgomery().as_bytes().to_vec()
    }

    fn secret(point: &Self::Point) -> Secret {
        Zeroizing::new(point.to_montgomery()).as_bytes().to_vec().into()
    }

    /// Tests `(l-1)·P = -P` in variable time, which is quicker than dalek's own test.
    fn has_torsion(point: &Self::Point) -> bool {
        let (minus_one, zero) = (-dalek::Scalar::ONE, dalek::Scalar::ZERO);
        EdwardsPoint::vartime_double_scalar_mul_basepoint(&minus_one, point, &zero) != -**point
    }

    /// The witness is an eighth of the point, since 8 times any point has no torsion.
    fn commit(scalar: &Scalar<Self>) -> (Self::Point, Vec<u8>) {
        let eighth = Self::mul_generator(&eighth_of(scalar));
        (eighth.mul_by_cofactor().into(), Self::encode(&eighth))
    }

    fn vouches(witness: &[u8], point: &Self::Point) -> bool {
        Self::decode(witness).is_some_and(|eighth| eighth.mul_by_cofactor() == **point)
    }

    /// Computes `(s/8)·(8·P)`: clearing torsion takes three doublings, and finding it 250.
    fn in_lanes(share: &Scalar<Self>) -> Option<(Lanes, ScalarBytes)> {
        Some((Lanes::Edwards, eighth_of(share).to_le()))
    }

    fn answer(engine: Engine, jobs: &[(&[u8], &Scalar<Self>)]) -> Vec<Option<Vec<u8>>> {
        answer(engine, jobs)
    }
}

/// The points of [`X25519`], with the keys of RFC 8032.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::curve) struct Ed25519;

impl Group for Ed25519 {
    const CURVE: Curve = Curve::Ed25519;
    const TAG: u8 = 5;
    const WITNESS_LEN: usize = X25519::WITNESS_LEN;

    arithmetic!(EdwardsPoint);

    fn decode(bytes: &[u8]) -> Option<Self::Point> {
        X25519::decode(bytes)
    }

    /// The scalar that a seed stands for (5.1.5), or that an expanded key starts with. The other
    /// half is not needed.
    fn read_private(bytes: &[u8]) -> Option<Scalar<Self>> {
        if let Ok(expanded) = <&[u8; 64]>::try_from(bytes) {
            return Some(Scalar::reduce_le(&expanded[..32]));
        }
        let hash = digest(&SHA512, <&[u8; 32]>::try_from(bytes).ok()?);
        let clamped = Zeroizing::new(dalek::scalar::clamp_integer(*hash.as_ref().first_chunk()?));
        Some(Scalar::reduce_le(&*clamped))
    }

    fn secret(point: &Self::Point) -> Secret {
        Self::encode(point).into()
    }

    fn has_torsion(point: &Self::Point) -> bool {
        X25519::has_torsion(point)
    }

    fn commit(scalar: &Scalar<Self>) -> (Self::Point, Vec<u8>) {
        X25519::commit(&Scalar(scalar.0))
    }

    fn vouches(witness: &[u8], point: &Self::Point) -> bool {
        X25519::vouches(witness, point)
    }
}

impl Ed25519 {
    /// `Σ scalar·point`, in a time that shows the scalars.
    pub(in crate::curve) fn sum_of_public_products<'a>(
        terms: impl Iterator<Item = Term<'a, Self>> + Clone,
    ) -> Zeroizing<EdwardsPoint> {
        let scalars = terms.clone().map(|(_, scalar)| *convert(scalar));
        EdwardsPoint::vartime_multiscalar_mul(scalars, terms.map(|(point, _)| **point)).into()
    }
}

/// The group of RFC 9496.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::curve) struct Ristretto255;

impl Group for Ristretto255 {
    const CURVE: Curve = Curve::Ristretto255;
    const TAG: u8 = 3;

    arithmetic!(RistrettoPoint);

    fn decode(bytes: &[u8]) -> Option<Self::Point> {
        CompressedRistretto::from_slice(bytes).ok()?.decompress().map(Zeroizing::new)
    }

    /// Little-endian, and below the order (RFC 9496, 4.4).
    fn read_private(bytes: &[u8]) -> Option<Scalar<Self>> {
        Scalar::from_le(bytes)
    }

    fn secret(point: &Self::Point) -> Secret {
        Self::encode(point).into()
    }

    fn in_lanes(share: &Scalar<Self>) -> Option<(Lanes, ScalarBytes)> {
        Some((Lanes::Ristretto, share.to_le()))
    }

    fn answer(engine: Engine, jobs: &[(&[u8], &Scalar<Self>)]) -> Vec<Option<Vec<u8>>> {
        answer(engine, jobs)
    }

    fn multiples(base: &Self::Point, scalars: &[Scalar<Self>]) -> Vec<Secret> {
        // A table costs about 30 multiplications, and saves two thirds of each.
        let table = (scalars.len() >= 64).then(|| RistrettoBasepointTable::create(base));
        let product = |scalar| match &table {
            Some(table) => (table * &*convert(scalar)).into(),
            None => Self::mul(base, scalar),
        };
        scalars.iter().map(|scalar| Self::secret(&product(scalar))).collect()
    }
}

fn answer<G: Group>(engine: Engine, jobs: &[(&[u8], &Scalar<G>)]) -> Vec<Option<Vec<u8>>> {
    let scalars: Vec<_> = jobs.iter().filter_map(|(_, scalar)| G::in_lanes(scalar)).collect();
    let Some(&(group, _)) = scalars.first() else { return Vec::new() };
    let jobs = jobs
        .iter()
        .zip(&scalars)
        .map(|(job, it)| Product { point: job.0, scalar: it.1.as_array() });
    let products = Zeroizing::new(engine.curve25519_mul(group, &Vec::from_iter(jobs)));
    products.iter().map(|product| product.map(Vec::from)).collect()
}

fn eighth_of(scalar: &Scalar<X25519>) -> Scalar<X25519> {
    scalar * &Scalar::reduce_be(&EIGHTH.to_be_bytes())
}

fn convert<G: Group<Number = Number>>(scalar: &Scalar<G>) -> Zeroizing<dalek::Scalar> {
    dalek::Scalar::from_bytes_mod_order(*scalar.to_le().as_array()).into()
}
