//! The vector operations that the kernels are written in.

use crate::vector::{self, Vectors, unroll, vector_line};

pub(crate) const LANES: usize = 8;
/// The width of IFMA's multiplier.
pub(super) const LIMB_BITS: usize = 52;
pub(super) const LIMB_MASK: u64 = (1 << LIMB_BITS) - 1;

vector_line!(LANES, 64);

pub(super) type Lines = vector::Lines<Line>;

/// Operations on eight 64-bit lanes. Bit `i` of a `u8` mask stands for lane `i`.
pub(crate) trait Simd: Vectors<Line = Line> {
    /// Lanes are signed, and no difference or left shift may overflow.
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn shift_left<const BITS: u32>(self, a: Self::Vector) -> Self::Vector;
    /// Keeps the sign.
    fn shift_right<const BITS: u32>(self, a: Self::Vector) -> Self::Vector;
    /// The bits above the low 52, of lanes that are not negative.
    fn carry(self, a: Self::Vector) -> Self::Vector;
    /// `sum` plus the low 52 bits of `a·b`. Only the low 52 bits of each factor count.
    fn add_low(self, sum: Self::Vector, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `sum` plus the high 52 bits of the same product.
    fn add_high(self, sum: Self::Vector, a: Self::Vector, b: Self::Vector) -> Self::Vector;

    /// Lane `i` becomes lane `indexes[i]` of the sixteen in `low` and `high`.
    fn permute(self, low: Self::Vector, high: Self::Vector, indexes: Self::Vector) -> Self::Vector;
    /// Zeroes the lanes that are not in `mask`.
    fn keep(self, mask: u8, a: Self::Vector) -> Self::Vector;
    fn equal(self, a: Self::Vector, b: Self::Vector) -> u8;
    fn greater(self, a: Self::Vector, b: Self::Vector) -> u8;
    /// The same value, about which the optimiser may assume nothing.
    fn opaque(self, a: Self::Vector) -> Self::Vector;
}

/// Moves `vector` up by `lanes`, filling in from the top of `below`.
#[inline(always)]
pub(super) fn shift_up<S: Simd>(
    s: S,
    below: S::Vector,
    vector: S::Vector,
    lanes: usize,
) -> S::Vector {
    let mut indexes = Line::default();
    unroll!(for lane in 0..LANES => indexes.0[lane] = (LANES + lane - lanes) as u64);
    s.permute(below, vector, s.load(&indexes))
}
