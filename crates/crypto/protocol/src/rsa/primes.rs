//! Finding the primes of a key from its exponents (SP 800-56B, revision 2, appendix C.1).
//!
//! A share holds only the private exponent, and the Chinese remainder theorem needs the primes.

use crypto_bigint::{BoxedUint, CtAssign, CtEq, Gcd, NonZero};
use quorate_math::{Exponent, Factor, Modulus, Residue};
use zeroize::Zeroizing;

use super::{Error, PublicKey};
use crate::Secret;

/// The bases to try. Each splits the modulus with a chance of a half or better.
const BASES: [u8; 20] =
    [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59, 61, 67, 71];
/// The most squarings of a base: enough unless a prime is one more than a multiple of `2^65`.
const SQUARINGS: usize = 64;

type Number = Zeroizing<BoxedUint>;

/// One of the moduli under which a root is computed.
pub(super) struct Part {
    pub(super) modulus: Modulus,
    pub(super) exponent: Exponent,
    /// Modulo `N`, the number that is one under this modulus and zero under the other.
    pub(super) weight: Factor,
}

/// A private key as RFC 8017, section 3.2, has it. Numbers are big-endian.
#[derive(Debug)]
pub struct PrivateNumbers {
    pub exponent: Secret,
    /// Two or more, the largest first.
    pub primes: Vec<Prime>,
}

/// One prime of a key, with its CRT exponent and coefficient.
#[derive(Debug)]
pub struct Prime {
    pub value: Secret,
    pub exponent: Secret,
    /// `qInv` for the first prime, `t_i` from the third on, and unused for the second.
    pub coefficient: Secret,
}

impl PublicKey {
    /// Puts `k` shares together, by rising index, and finds every prime.
    pub fn private_numbers(
        &self,
        public: &[u8],
        shares: &[(u8, &Secret)],
    ) -> Result<PrivateNumbers, Error> {
        self.numbers_of(self.assemble(public, shares)?)
    }

    /// Checks that the exponent belongs to the key, and finds every prime.
    pub fn numbers_of(&self, exponent: Secret) -> Result<PrivateNumbers, Error> {
        self.check_private(&exponent)?;
        let primes = factorise(self, exponent.expose()).ok_or(Error::PrivateExponent)?;
        Ok(PrivateNumbers { exponent, primes })
    }
}

/// Splits the modulus in two, though not always into primes. Time shows their sizes, and which
/// base worked.
pub(super) fn split(key: &PublicKey, d_be: &[u8]) -> Option<[Part; 2]> {
    let [p, q] = divide(&read(&key.modulus(), key.bits()), &order_multiple(key, d_be), key.bits())?;
    let d = read(d_be, key.bits());
    Some([part(key, &d, &p, &q)?, part(key, &d, &q, &p)?])
}

fn factorise(key: &PublicKey, d_be: &[u8]) -> Option<Vec<Prime>> {
    let (bits, order) = (key.bits(), order_multiple(key, d_be));
    let less = |number: &Number, by| Number::new(number.wrapping_sub(&*read(&[by], bits)));
    let (mut primes, mut rest) = (Vec::new(), vec![read(&key.modulus(), bits)]);
    while let Some(factor) = rest.pop() {
        // Every prime passes this, and no product of random ones.
        if Number::new(order.rem(&*nonzero(&less(&factor, 1))?)).is_zero().to_bool() {
            primes.push(factor);
        } else {
            rest.extend(divide(&factor, &order, bits)?);
        }
    }
    primes.sort_by(|a, b| BoxedUint::cmp(b, a));

    let secret = |bytes: &[u8]| Secret::from(bytes.to_vec());
    let with_its_numbers = |(at, prime): (usize, &Number)| {
        let modulus = Modulus::new(&bytes(prime)).ok()?;
        let others = if at == 0 { primes.get(1..2)? } else { &primes[..at] };
        let times = |product, other| modulus.mul(&product, &modulus.reduce(&bytes(other)));
        let product = others.iter().fold(modulus.one(), times);
        let inverse = modulus.pow_secret(&product, &exponent(&less(prime, 2), modulus.bits())?);
        let reduced = Number::new(read(d_be, bits).rem(&*nonzero(&less(prime, 1))?));
        let (value, exponent) = (secret(&bytes(prime)), secret(&bytes(&reduced)));
        Some(Prime { value, exponent, coefficient: inverse.to_be_bytes().into() })
    };
    primes.iter().enumerate().map(with_its_numbers).collect()
}

/// `e·d - 1`, which the order of every unit divides.
fn order_multiple(key: &PublicKey, d_be: &[u8]) -> Number {
    let e = key.exponent();
    let wide = key.bits() + 8 * e.len() as u32;
    let product = Number::new(read(d_be, wide).wrapping_mul(&*read(&e, wide)));
    Number::new(product.wrapping_sub(BoxedUint::one()))
}

/// Two proper factors of `n`, which divides a key's modulus of `bits` bits.
fn divide(n: &Number, order: &Number, bits: u32) -> Option<[Number; 2]> {
    let odd_part = Number::new(order.unbounded_shr(order.trailing_zeros()));
    let odd_part = exponent(&odd_part, order.bits_precision())?;
    let modulus = Modulus::new(&bytes(n)).ok()?;
    let p = BASES.iter().find_map(|base| {
        let power = modulus.pow_secret(&modulus.reduce(&[*base]), &odd_part);
        let root = root_of_one(&modulus, power, bits);
        let factor = Number::new(n.gcd(&root.wrapping_sub(BoxedUint::one())));
        (2..modulus.bits()).contains(&factor.bit_width()).then_some(factor)
    })?;
    let q = Number::new(n.wrapping_div(&*nonzero(&p)?));
    Some([p, q])
}

/// Squares `power`, and gives the last value that is not one, or else one.
fn root_of_one(modulus: &Modulus, mut power: Residue, bits: u32) -> Number {
    let one = read(&[1], bits);
    let mut root = one.clone();
    for _ in 0..SQUARINGS {
        let value = read(&Zeroizing::new(power.to_be_bytes()), bits);
        root.ct_assign(&*value, !value.ct_eq(&*one));
        power = modulus.mul(&power, &power);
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
    Some(Part { modulus, exponent, weight: key.n().factor(&weight) })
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
