//! Finding the primes of a key from its exponents (SP 800-56B, revision 2, appendix C.1).
//!
//! A share holds only the private exponent, and the Chinese remainder theorem needs the primes.

use crypto_bigint::{BoxedUint, CtAssign, CtEq, Gcd, NonZero};
use quorate_math::{Exponent, Modulus, Residue};
use zeroize::Zeroizing;

use super::PublicKey;

/// Each base splits the modulus with a chance of a half or better.
const BASES: [u8; 20] =
    [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59, 61, 67, 71];
/// Enough unless a prime is one more than a multiple of `2^65`.
const SQUARINGS: usize = 64;

type Number = Zeroizing<BoxedUint>;

/// One of the moduli under which a root is computed.
pub(super) struct Part {
    pub(super) modulus: Modulus,
    pub(super) exponent: Exponent,
    /// Modulo `N`, the number that is one under this modulus and zero under the other.
    pub(super) weight: Residue,
}

/// Splits the modulus in two, though not always into primes. Time shows their sizes, and which
/// base worked.
pub(super) fn split(key: &PublicKey, d_be: &[u8]) -> Option<[Part; 2]> {
    let (e, bits) = (key.exponent(), key.bits());
    let wide = bits + 8 * e.len() as u32;
    let product = Number::new(read(d_be, wide).wrapping_mul(&*read(&e, wide)));
    let order = Number::new(product.wrapping_sub(BoxedUint::one()));
    let odd_part = exponent(&Number::new(order.unbounded_shr(order.trailing_zeros())), wide)?;

    let n = read(&key.modulus(), bits);
    let p = BASES.iter().find_map(|base| {
        let root = root_of_one(key, key.n().pow_secret(&key.n().reduce(&[*base]), &odd_part));
        let factor = Number::new(n.gcd(&root.wrapping_sub(BoxedUint::one())));
        (2..bits).contains(&factor.bit_width()).then_some(factor)
    })?;
    let q = Number::new(n.wrapping_div(&*nonzero(&p)?));
    let d = read(d_be, bits);
    Some([part(key, &d, &p, &q)?, part(key, &d, &q, &p)?])
}

/// Squares `power`, and gives the last value that is not one, or else one.
fn root_of_one(key: &PublicKey, mut power: Residue) -> Number {
    let one = read(&[1], key.bits());
    let mut root = one.clone();
    for _ in 0..SQUARINGS {
        let value = read(&Zeroizing::new(power.to_be_bytes()), key.bits());
        root.ct_assign(&*value, !value.ct_eq(&*one));
        power = key.n().mul(&power, &power);
    }
    root
}

fn part(key: &PublicKey, d: &Number, prime: &Number, other: &Number) -> Option<Part> {
    let modulus = Modulus::new(&bytes(prime)).ok()?;
    let order = Number::new(prime.wrapping_sub(BoxedUint::one()));
    // By Fermat's theorem, which spares an inversion.
    let weight =
        key.n().pow_secret(&key.n().reduce(&bytes(other)), &exponent(&order, modulus.bits())?);
    let exponent = exponent(&Number::new(d.rem(&*nonzero(&order)?)), modulus.bits())?;
    Some(Part { modulus, exponent, weight })
}

fn read(be: &[u8], bits: u32) -> Number {
    Number::new(BoxedUint::from_be_slice_truncated(be, bits))
}

fn bytes(number: &Number) -> Zeroizing<Box<[u8]>> {
    Zeroizing::new(number.to_be_bytes())
}

fn exponent(number: &Number, bits: u32) -> Option<Exponent> {
    Exponent::new(&bytes(number), bits).ok()
}

fn nonzero(number: &Number) -> Option<Zeroizing<NonZero<BoxedUint>>> {
    NonZero::new(BoxedUint::clone(number)).into_option().map(Zeroizing::new)
}
