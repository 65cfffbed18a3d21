//! Numbers as signed limbs in doubles, and how many a modulus needs.

use super::floats::BIAS_IN_RADIXES;
use crate::modexp::layout;
use crate::words::Words;
use crate::{Modulus, Residue};

/// An operand may be `2^EXCESS_BITS` times the radix times the modulus, in size.
pub(super) const EXCESS_BITS: usize = 4;
/// The modulus leaves this many bits of its limbs free, so that products of operands shrink again.
const SPARE_BITS: usize = EXCESS_BITS + 3;
/// With more limbs than this, 47 bits each would overflow a column's sums.
const MAX_WIDE_LIMBS: usize = 49;

/// The limbs for one size of modulus.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Format {
    /// The radix is `2^bits`.
    pub(super) bits: usize,
    /// The limbs of a number below the modulus.
    pub(super) reduced: usize,
}

impl Format {
    pub(super) fn of(modulus: &Modulus) -> Self {
        let with =
            |bits| Self { bits, reduced: (modulus.bits() as usize + SPARE_BITS).div_ceil(bits) };
        if with(47).len() <= MAX_WIDE_LIMBS { with(47) } else { with(46) }
    }

    /// The limbs of an operand. An odd number spares the squaring a second case.
    pub(super) fn len(self) -> usize {
        (self.reduced + 1) | 1
    }

    pub(super) fn r_bits(self) -> usize {
        self.bits * self.len()
    }

    pub(super) fn encode(self, number: &[u64]) -> Words {
        let mut limbs = layout::split(number, self.bits, self.len());
        balance(&mut limbs, self.bits);
        limbs
    }

    /// The residue of an operand, which may be negative.
    pub(super) fn decode(self, modulus: &Modulus, limbs: impl Iterator<Item = u64>) -> Residue {
        let n = layout::split(modulus.words(), self.bits, self.len());
        let offset = [0].iter().chain(n.iter()).map(|&limb| (limb << EXCESS_BITS) as i64);
        let unsigned = limbs.zip(offset).scan(0, |carry, (limb, offset)| {
            let sum = to_integer(limb) + offset + *carry;
            *carry = sum >> self.bits;
            Some(sum as u64 & ((1 << self.bits) - 1))
        });
        layout::join(modulus, unsigned, self.bits)
    }
}

/// Turns unsigned limbs into doubles of at most half the radix in size. The top bit must be free.
pub(super) fn balance(limbs: &mut [u64], bits: usize) {
    let mut carry = 0;
    for limb in limbs {
        let sum = *limb as i64 + carry;
        carry = (sum + (1 << (bits - 1))) >> bits;
        *limb = ((sum - (carry << bits)) as f64).to_bits();
    }
}

/// The value of a limb. The bias leaves it in the low bits, where a cast would test its range.
pub(super) fn to_integer(limb: u64) -> i64 {
    (f64::from_bits(limb) + BIAS_IN_RADIXES).to_bits() as i64 - BIAS_IN_RADIXES.to_bits() as i64
}
