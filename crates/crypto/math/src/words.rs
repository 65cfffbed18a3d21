//! Numbers as 64-bit words, least significant first. Time depends on lengths alone unless noted.

use subtle::{Choice, ConditionallySelectable, ConstantTimeEq};
use zeroize::Zeroizing;

pub(crate) type Words = Zeroizing<Box<[u64]>>;

pub(crate) fn zero(len: usize) -> Words {
    Zeroizing::new(vec![0; len].into())
}

/// Reads a big-endian number into as many words as `bits` needs, or `None` if it is longer.
pub(crate) fn from_be_bytes(be: &[u8], bits: usize) -> Option<Words> {
    let mut words = zero(bits.div_ceil(64));
    let (excess, kept) = be.split_at(be.len().saturating_sub(8 * words.len()));
    for (word, bytes) in words.iter_mut().zip(kept.rchunks(8)) {
        *word = bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
    }
    let overflow = excess.iter().fold(field(&words, bits, 63), |any, &byte| any | u64::from(byte));
    bool::from(overflow.ct_eq(&0)).then_some(words)
}

pub(crate) fn to_be_bytes(words: &[u64], len: usize) -> Vec<u8> {
    let mut be = vec![0; len];
    for (bytes, word) in be.rchunks_mut(8).zip(words) {
        bytes.copy_from_slice(&word.to_be_bytes()[8 - bytes.len()..]);
    }
    be
}

/// The `width` bits from bit `start` up, for a `width` below 64. Bits past the end are zero.
pub(crate) fn field(words: &[u64], start: usize, width: usize) -> u64 {
    let word = |index: usize| u128::from(words.get(index).copied().unwrap_or(0));
    let pair = word(start / 64 + 1) << 64 | word(start / 64);
    (pair >> (start % 64)) as u64 & ((1 << width) - 1)
}

/// Joins limbs of `width` bits into `len` words, which must be enough for the value.
pub(crate) fn pack(limbs: impl Iterator<Item = u64>, width: usize, len: usize) -> Words {
    let mut words = zero(len);
    pack_into(&mut words, limbs, width);
    words
}

/// As [`pack`], into words that are zero.
pub(crate) fn pack_into(words: &mut [u64], limbs: impl Iterator<Item = u64>, width: usize) {
    for (start, limb) in (0..).step_by(width).zip(limbs) {
        deposit(words, start, limb);
    }
}

/// Sets the bits of `limb` from bit `start` up. Bits past the end are dropped.
pub(crate) fn deposit(words: &mut [u64], start: usize, limb: u64) {
    let pair = u128::from(limb) << (start % 64);
    for (word, part) in words.iter_mut().skip(start / 64).zip([pair, pair >> 64]) {
        *word |= part as u64;
    }
}

/// `-1/odd` modulo `2^64`. Each of Newton's steps doubles the three bits that start out right.
pub(crate) const fn montgomery_factor(odd: u64) -> u64 {
    let (mut inverse, mut bits) = (odd, 3);
    while bits < 64 {
        (inverse, bits) =
            (inverse.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(inverse))), 2 * bits);
    }
    inverse.wrapping_neg()
}

/// Whether `a < b`, for numbers of one length.
pub(crate) fn is_below(a: &[u64], b: &[u64]) -> Choice {
    let borrow = a.iter().zip(b).fold(false, |borrow, (a, &b)| a.borrowing_sub(b, borrow).1);
    Choice::from(u8::from(borrow))
}

/// `a + b`, for numbers that are below `modulus` and as long.
pub(crate) fn add_modulo(a: &[u64], b: &[u64], modulus: &[u64]) -> Words {
    let (mut sum, mut carry) = (zero(modulus.len()), false);
    for (word, (a, &b)) in sum.iter_mut().zip(a.iter().zip(b)) {
        (*word, carry) = a.carrying_add(b, carry);
    }
    subtract_excess(&mut sum, carry, modulus);
    sum
}

/// Reduces a number below twice the modulus. `carry` is its bit above these words.
pub(crate) fn subtract_excess(number: &mut [u64], carry: bool, modulus: &[u64]) {
    let (is_over, mut borrow) = (Choice::from(u8::from(carry)) | !is_below(number, modulus), false);
    for (word, excess) in number.iter_mut().zip(modulus) {
        (*word, borrow) = word.borrowing_sub(u64::conditional_select(&0, excess, is_over), borrow);
    }
}

/// The length of a public big-endian number. Time depends on the value.
pub(crate) fn significant_bits(be: &[u8]) -> usize {
    let Some(first) = be.iter().position(|&byte| byte != 0) else { return 0 };
    8 * (be.len() - first) - be[first].leading_zeros() as usize
}
