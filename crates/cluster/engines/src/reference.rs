//! RustCrypto's constant-time arithmetic. It is slow, and shares no code with the other engines,
//! except that Curve25519 is `curve25519-dalek`'s here as in the portable one.

use crypto_bigint::modular::{BoxedMontyForm, BoxedMontyParams};
use crypto_bigint::{BoxedUint, Odd};
use p256::elliptic_curve::ops::Reduce;
use p256::elliptic_curve::sec1::ToSec1Point;
use p256::{FieldBytes, PublicKey, Scalar};
use quorate_math::p256::{PointError, Product};
use quorate_math::{Power, Residue};
use zeroize::Zeroizing;

use crate::arithmetic::{Arithmetic, Encoded};

/// The engine that serves as a second opinion on the quick ones.
pub(crate) struct Reference;

impl Reference {
    pub(crate) const NAME: &str = "rust-crypto";
}

impl Arithmetic for Reference {
    fn pow(&self, jobs: &[Power<'_>]) -> Vec<Residue> {
        jobs.iter().map(pow).collect()
    }

    fn mul(&self, jobs: &[Product<'_>]) -> Vec<Encoded> {
        jobs.iter().map(mul).collect()
    }
}

fn pow(Power { modulus, base, exponent }: &Power<'_>) -> Residue {
    let read = |be: Vec<u8>, bits: u32| {
        BoxedUint::from_be_slice_truncated(&Zeroizing::new(be), bits.max(1))
    };
    let odd = Odd::new(read(modulus.to_be_bytes(), modulus.bits())).expect("a modulus is odd");
    let base = read(base.to_be_bytes(), modulus.bits());
    let base = Zeroizing::new(BoxedMontyForm::new(base, &BoxedMontyParams::new(odd)));
    let bits = exponent.bits() as u32;
    let exponent = Zeroizing::new(read(exponent.to_be_bytes(), bits));
    let power = Zeroizing::new(Zeroizing::new(base.pow_bounded_exp(&exponent, bits)).retrieve());
    modulus.reduce(&Zeroizing::new(power.to_be_bytes()))
}

fn mul(Product { point, scalar }: &Product<'_>) -> Encoded {
    let point = match point {
        _ if point.len() != 65 => return Err(PointError::Length),
        [4, ..] => PublicKey::from_sec1_bytes(point).map_err(|_| PointError::NotOnCurve)?,
        _ => return Err(PointError::NotOnCurve),
    };
    let scalar = Zeroizing::new(<Scalar as Reduce<FieldBytes>>::reduce(&(**scalar).into()));
    let product = (point.to_projective() * *scalar).to_affine().to_sec1_point(false);
    Ok(product.as_bytes().try_into().unwrap_or([0; 65]))
}
