//! Arithmetic modulo a group's order, at whatever width that has. Time never depends on a number.

use std::ops::Neg;

use crypto_bigint::modular::{ConstMontyForm, ConstMontyParams};
use crypto_bigint::{Choice, CtLt, CtSelect, Uint};
use zeroize::{Zeroize, Zeroizing};

/// A number that is copied freely and not wiped, for loops over thousands of them. Elsewhere use
/// [`Scalar`](super::scalar::Scalar).
pub(super) trait Modular:
    Copy + PartialEq + Send + Sync + Zeroize + Neg<Output = Self>
{
    /// The bytes of the order. `R` is `2^(8·LEN)`.
    const LEN: usize;
    const ZERO: Self;
    const R: Self;

    /// Takes at most [`Self::LEN`] bytes.
    fn reduce_be(bytes: &[u8]) -> Self;
    /// Takes twice [`Self::LEN`] bytes.
    fn reduce_wide_be(bytes: &[u8]) -> Self;
    /// Takes exactly [`Self::LEN`] bytes, below the order.
    fn from_be(bytes: &[u8]) -> Option<Self>;
    fn write_be(&self, out: &mut [u8]);

    /// Reads what [`Self::write_montgomery`] wrote.
    fn from_montgomery(bytes: &[u8]) -> Option<Self>;
    /// The number times `R`, little-endian, which takes no multiplication.
    fn write_montgomery(&self, out: &mut [u8]);

    /// `(high·R + low)/R²`, for [`Self::LEN`] little-endian bytes of `low`. Random input gives a
    /// number within `2^-128` of uniform, for half a multiplication.
    fn from_uniform(low: &[u8], high: u128) -> Self;

    /// Inlined, which makes them much quicker than `crypto-bigint`'s own.
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;

    /// `Σ a·b`, for one reduction in all.
    fn dot(terms: impl IntoIterator<Item = (Self, Self)>) -> Self;

    /// The number if the lowest bit of `bit` is set, and otherwise zero.
    fn times_bit(&self, bit: u8) -> Self;
    /// Zero gives zero.
    fn inverse(&self) -> Self;
}

impl<M: ConstMontyParams<LIMBS>, const LIMBS: usize> Modular for ConstMontyForm<M, LIMBS>
where
    Self: Zeroize,
{
    const LEN: usize = Uint::<LIMBS>::BYTES;
    const ZERO: Self = Self::ZERO;
    const R: Self = Self::from_montgomery(*M::PARAMS.r2());

    fn reduce_be(bytes: &[u8]) -> Self {
        Self::new(&Zeroizing::new(read_be(bytes)))
    }

    fn reduce_wide_be(bytes: &[u8]) -> Self {
        let (high, low) = bytes.split_at(Self::LEN);
        // Either half may exceed the order, since its factor does not.
        let halves = Zeroizing::new([high, low].map(|half| Self::from_montgomery(read_be(half))));
        Self::dot([(halves[0], const { Self::square(&Self::R) }), (halves[1], Self::R)])
    }

    fn from_be(bytes: &[u8]) -> Option<Self> {
        let number = Zeroizing::new((bytes.len() == Self::LEN).then(|| read_be(bytes))?);
        number.ct_lt(M::PARAMS.modulus().as_ref()).to_bool().then(|| Self::new(&number))
    }

    fn write_be(&self, out: &mut [u8]) {
        write_le(&Zeroizing::new(self.retrieve()), out);
        out.reverse();
    }

    #[inline]
    fn from_montgomery(bytes: &[u8]) -> Option<Self> {
        let number = (bytes.len() == Self::LEN).then(|| read_le(bytes))?;
        number.ct_lt(M::PARAMS.modulus().as_ref()).to_bool().then(|| Self::from_montgomery(number))
    }

    #[inline]
    fn write_montgomery(&self, out: &mut [u8]) {
        write_le(self.as_montgomery(), out);
    }

    #[inline]
    fn from_uniform(low: &[u8], high: u128) -> Self {
        reduce::<M, LIMBS>(read_le(low).to_words())
            .plus(Self::from_montgomery(Uint::from_u128(high)))
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        let (sum, carry) = add(self.as_montgomery().as_words(), other.as_montgomery().as_words());
        let (less, borrow) = subtract(&sum, M::PARAMS.modulus().as_ref().as_words());
        Self::from_montgomery(restore(less, borrow & !carry, M::PARAMS.modulus().as_ref()))
    }

    #[inline(always)]
    fn minus(self, other: Self) -> Self {
        let (less, borrow) =
            subtract(self.as_montgomery().as_words(), other.as_montgomery().as_words());
        Self::from_montgomery(restore(less, borrow, M::PARAMS.modulus().as_ref()))
    }

    #[inline(always)]
    fn dot(terms: impl IntoIterator<Item = (Self, Self)>) -> Self {
        let (mut lows, mut carries, mut highs) = ([0; LIMBS], 0, Self::ZERO);
        for (a, b) in terms {
            let (low, high) = multiply(a.as_montgomery().as_words(), b.as_montgomery().as_words());
            let (sum, carry) = add(&lows, &low);
            (lows, carries) = (sum, carries + u64::from(carry));
            highs = highs.plus(Self::from_montgomery(Uint::from_words(high)));
        }
        reduce::<M, LIMBS>(lows).plus(highs).plus(Self::from_montgomery(Uint::from_u64(carries)))
    }

    #[inline]
    fn times_bit(&self, bit: u8) -> Self {
        Self::ZERO.ct_select(self, Choice::from_u8_lsb(bit))
    }

    fn inverse(&self) -> Self {
        self.invert().unwrap_or(Self::ZERO)
    }
}

#[inline(always)]
fn add<const LIMBS: usize>(a: &[u64; LIMBS], b: &[u64; LIMBS]) -> ([u64; LIMBS], bool) {
    let (mut sum, mut carry) = ([0; LIMBS], false);
    for at in 0..LIMBS {
        (sum[at], carry) = a[at].carrying_add(b[at], carry);
    }
    (sum, carry)
}

#[inline(always)]
fn subtract<const LIMBS: usize>(a: &[u64; LIMBS], b: &[u64; LIMBS]) -> ([u64; LIMBS], bool) {
    let (mut difference, mut borrow) = ([0; LIMBS], false);
    for at in 0..LIMBS {
        (difference[at], borrow) = a[at].borrowing_sub(b[at], borrow);
    }
    (difference, borrow)
}

/// The low half of a product, and the high one.
#[inline(always)]
fn multiply<const LIMBS: usize>(
    a: &[u64; LIMBS],
    b: &[u64; LIMBS],
) -> ([u64; LIMBS], [u64; LIMBS]) {
    let (mut low, mut high) = ([0; LIMBS], [0; LIMBS]);
    for at in 0..LIMBS {
        (low[at], high) = add_multiple(&high, a[at], b);
    }
    (low, high)
}

/// Montgomery's reduction, `words/R`. It may be the order itself, which a sum then reduces.
#[inline(always)]
fn reduce<M: ConstMontyParams<LIMBS>, const LIMBS: usize>(
    mut words: [u64; LIMBS],
) -> ConstMontyForm<M, LIMBS> {
    let order = M::PARAMS.modulus().as_ref().to_words();
    for _ in 0..LIMBS {
        words = add_multiple(&words, words[0].wrapping_mul(M::PARAMS.mod_neg_inv().0), &order).1;
    }
    ConstMontyForm::from_montgomery(Uint::from_words(words))
}

/// The lowest word of `sum + factor·words`, and the rest.
#[inline(always)]
fn add_multiple<const LIMBS: usize>(
    sum: &[u64; LIMBS],
    factor: u64,
    words: &[u64; LIMBS],
) -> (u64, [u64; LIMBS]) {
    let (lowest, mut carry) = factor.carrying_mul(words[0], sum[0]);
    let mut rest = [0; LIMBS];
    for at in 1..LIMBS {
        (rest[at - 1], carry) = factor.carrying_mul_add(words[at], sum[at], carry);
    }
    rest[LIMBS - 1] = carry;
    (lowest, rest)
}

/// Adds the order to a number that has gone below zero.
#[inline(always)]
fn restore<const LIMBS: usize>(
    words: [u64; LIMBS],
    is_negative: bool,
    order: &Uint<LIMBS>,
) -> Uint<LIMBS> {
    // Hidden from the optimiser, which might otherwise branch on it.
    let mask = std::hint::black_box(u64::from(is_negative).wrapping_neg());
    Uint::from_words(add(&words, &std::array::from_fn(|at| order.as_words()[at] & mask)).0)
}

fn read_be<const LIMBS: usize>(bytes: &[u8]) -> Uint<LIMBS> {
    assert!(bytes.len() <= Uint::<LIMBS>::BYTES, "the number is wider than the order");
    let mut words = [0; LIMBS];
    for (word, bytes) in words.iter_mut().zip(bytes.rchunks(8)) {
        *word = bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
    }
    Uint::from_words(words)
}

#[inline]
fn read_le<const LIMBS: usize>(bytes: &[u8]) -> Uint<LIMBS> {
    let words = &bytes.as_chunks().0[..LIMBS];
    Uint::from_words(std::array::from_fn(|at| u64::from_le_bytes(words[at])))
}

#[inline]
fn write_le<const LIMBS: usize>(number: &Uint<LIMBS>, out: &mut [u8]) {
    for (bytes, word) in out.as_chunks_mut().0[..LIMBS].iter_mut().zip(number.as_words()) {
        *bytes = word.to_le_bytes();
    }
}

#[cfg(test)]
mod tests {
    use crypto_bigint::modular::{ConstMontyForm, ConstMontyParams};
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::curve::group::{Ed25519, Group, P256, P384};

    fn check<M: ConstMontyParams<LIMBS>, const LIMBS: usize>(zero: ConstMontyForm<M, LIMBS>) {
        let rng = &mut rand_chacha::ChaCha8Rng::seed_from_u64(0);
        let least = ConstMontyForm::from_montgomery(Uint::ONE);
        let random = (0..20).map(|_| ConstMontyForm::new(&Uint::from_words(rng.random())));
        let numbers = Vec::from_iter([zero, least, -least].into_iter().chain(random));
        for (&a, &b) in numbers.iter().flat_map(|a| numbers.iter().map(move |b| (a, b))) {
            assert_eq!((a.plus(b), a.minus(b)), (a + b, a - b));
            assert_eq!(a * b + b * b, Modular::dot([(a, b), (b, b)]));
        }
        let len = Uint::<LIMBS>::BYTES;
        for wide in [vec![0xff; 2 * len], (0..2 * len).map(|_| rng.random()).collect()] {
            let [high, low] = [&wide[..len], &wide[len..]].map(ConstMontyForm::reduce_be);
            assert_eq!(high * ConstMontyForm::<M, LIMBS>::R + low, Modular::reduce_wide_be(&wide));
        }
        let squares = numbers.iter().fold(zero, |sum, number| sum + number * number);
        assert_eq!(squares, Modular::dot(numbers.iter().map(|it| (*it, *it))));
    }

    #[test]
    fn sums_differences_and_products_are_those_of_crypto_bigint() {
        check(<P256 as Group>::Number::ZERO);
        check(<P384 as Group>::Number::ZERO);
        check(<Ed25519 as Group>::Number::ZERO);
    }
}
