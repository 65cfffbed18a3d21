//! NIST's curves. Points travel uncompressed, which spares a square root, and the identity as zeros.

use crypto_bigint::modular::ConstMontyForm;
use crypto_bigint::{U256, U384, const_monty_params};
use quorate_math::Engine;
use quorate_math::nist::{self, Point, PointError};
use quorate_math::p256::Product;
use zeroize::Zeroizing;

use super::{Curve, Group, Term};
use crate::Secret;
use crate::curve::Error;
use crate::curve::scalar::Scalar;

const_monty_params!(
    Order256,
    U256,
    "ffffffff00000000ffffffffffffffffbce6faada7179e84f3b9cac2fc632551",
    "`n` (SP 800-186, 3.2.1.3)."
);

const_monty_params!(
    Order384,
    U384,
    "ffffffffffffffffffffffffffffffffffffffffffffffffc7634d81f4372ddf581a0db248b0a77aecec196accc52973",
    "`n` (SP 800-186, 3.2.1.4)."
);

/// The part of [`Group`] that is alike on both curves.
macro_rules! arithmetic {
    ($curve:ty) => {
        type Point = Point<$curve>;

        fn identity() -> Self::Point {
            Point::identity()
        }

        fn add(a: &Self::Point, b: &Self::Point) -> Self::Point {
            a.add(b)
        }

        fn negate(point: &Self::Point) -> Self::Point {
            point.negate()
        }

        fn mul(point: &Self::Point, scalar: &Scalar<Self>) -> Self::Point {
            point.mul(scalar.to_be().as_array())
        }

        fn mul_generator(scalar: &Scalar<Self>) -> Self::Point {
            Point::mul_generator(scalar.to_be().as_array())
        }

        fn encode(point: &Self::Point) -> Vec<u8> {
            point.encode().unwrap_or([0; _]).to_vec()
        }

        fn decode(bytes: &[u8]) -> Option<Self::Point> {
            match <&[u8; Self::POINT_LEN]>::try_from(bytes).ok()? {
                [0, ..] => (bytes == [0; Self::POINT_LEN]).then(Point::identity),
                encoded => Point::decode(encoded).ok(),
            }
        }

        fn read_peer(bytes: &[u8]) -> Result<Self::Point, Error> {
            Point::decode(bytes).map_err(|error| match error {
                // SEC 1 writes the identity as one zero.
                _ if bytes == [0] => Error::LowOrder,
                PointError::Length => Error::PointLength { curve: Self::CURVE, found: bytes.len() },
                PointError::NotOnCurve => Error::OffCurve(Self::CURVE),
            })
        }

        /// The `x` coordinate (SEC 1, 3.3.1).
        fn secret(point: &Self::Point) -> Secret {
            Zeroizing::new(Self::encode(point))[1..=Scalar::<Self>::LEN].to_vec().into()
        }

        /// Compressed (SEC 1, 2.3.3).
        fn element(encoded: &[u8]) -> Secret {
            [&[2 | encoded[Self::POINT_LEN - 1] & 1], &encoded[1..=Scalar::<Self>::LEN]]
                .concat()
                .into()
        }

        fn is_identity(point: &Self::Point) -> bool {
            point.is_identity()
        }

        fn mul_small_public(point: &Self::Point, factor: u64) -> Self::Point {
            point.mul_small_public(factor)
        }
    };
}

/// The group of NIST P-384.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::curve) struct P384;

impl Group for P384 {
    const CURVE: Curve = Curve::P384;
    const TAG: u8 = 6;

    type Number = ConstMontyForm<Order384, { U384::LIMBS }>;
    arithmetic!(nist::P384);
}

/// The group of NIST P-256, whose batches run on our kernels.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::curve) struct P256;

impl Group for P256 {
    const CURVE: Curve = Curve::P256;
    const TAG: u8 = 1;

    type Number = ConstMontyForm<Order256, { U256::LIMBS }>;
    arithmetic!(nist::P256);

    fn sum_of_products(terms: &[Term<'_, Self>]) -> Self::Point {
        Self::products_and_sum(&[], terms).1
    }

    fn products_and_sum(
        apart: &[Term<'_, Self>],
        summed: &[Term<'_, Self>],
    ) -> (Vec<Self::Point>, Self::Point) {
        let terms = || apart.iter().chain(summed);
        let encoded: Vec<_> = terms().map(|term| Zeroizing::new(Self::encode(term.0))).collect();
        let jobs: Vec<_> = encoded.iter().zip(terms()).map(|(e, term)| (&e[..], term.1)).collect();
        // Of our own encodings, the engine refuses only the identity.
        let read = |product: Option<Vec<u8>>| {
            let product = product.map(Zeroizing::new);
            product.and_then(|bytes| Self::decode(&bytes)).unwrap_or_else(Point::identity)
        };
        let mut products = Self::answer(Engine::detect(), &jobs).into_iter().map(read);
        (products.by_ref().take(apart.len()).collect(), Self::sum(products))
    }

    fn answer(engine: Engine, jobs: &[(&[u8], &Scalar<Self>)]) -> Vec<Option<Vec<u8>>> {
        let scalars: Vec<_> = jobs.iter().map(|(_, scalar)| scalar.to_be()).collect();
        let jobs = jobs
            .iter()
            .zip(&scalars)
            .map(|((point, _), scalar)| Product { point, scalar: scalar.as_array() });
        take(engine.p256_mul(&jobs.collect::<Vec<_>>())).collect()
    }

    fn multiples(base: &Self::Point, scalars: &[Scalar<Self>]) -> Vec<Secret> {
        let scalars: Vec<_> = scalars.iter().map(Scalar::to_be).collect();
        let scalars: Vec<_> = scalars.iter().map(|scalar| scalar.as_array()).collect();
        let products = take(Engine::detect().p256_mul_base(base, &scalars));
        products.map(|product| product.expect("the base is on the curve").into()).collect()
    }
}

/// Wipes each product as it gives it out.
fn take(mut products: Vec<Result<[u8; 65], PointError>>) -> impl Iterator<Item = Option<Vec<u8>>> {
    (0..products.len()).map(move |at| {
        let product = products[at].as_mut().ok()?;
        let bytes = product.to_vec();
        zeroize::Zeroize::zeroize(product);
        Some(bytes)
    })
}
