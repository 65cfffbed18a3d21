//! The operations on four doubles that the kernel is written in.
#![allow(unsafe_code)]

use std::ops::Range;
use std::slice;

use crate::vector::{Vectors, vector_line};

pub(crate) const LANES: usize = 4;
/// The sums that are formed at once. They take 12 of the 16 registers.
pub(super) const TILE: usize = 6;
/// The middle of the doubles that are 1 apart. Times a radix, it is the bias of [`Sums`].
pub(super) const BIAS_IN_RADIXES: f64 = (3u64 << 51) as f64;

vector_line!(LANES, 32);

/// The limbs of `N` interleaved numbers, lowest first.
#[inline(always)]
pub(super) fn limbs<const N: usize>(lines: &[Line]) -> &[[u64; N]] {
    // SAFETY: a line is an array of `LANES` words with no padding, and the borrow is kept.
    unsafe { slice::from_raw_parts(lines.as_ptr().cast(), LANES * lines.len()) }.as_chunks().0
}

/// Sums of products, each held exactly as `high + low`.
///
/// `high` includes a bias, which keeps it among the doubles that are one limb's radix apart. So
/// adding a product to it rounds off the product's low limb, which goes to `low` instead.
pub(crate) struct Sums<V> {
    pub(super) high: [V; TILE],
    pub(super) low: [V; TILE],
}

/// Operations on four doubles, which round to nearest.
///
/// Every value is zero or at least `2^-255` in size, so none takes a CPU's slow path for subnormals.
pub(crate) trait Floats: Vectors<Line = Line> {
    /// Repeats one, two or four `lanes` to fill a vector.
    fn repeat(self, lanes: &[u64]) -> Self::Vector;
    /// Moves `vector` up by as many as four `lanes`, filling in from the top of `below`.
    fn shift_up(self, below: Self::Vector, vector: Self::Vector, lanes: usize) -> Self::Vector;

    /// `a + b`, which may be rounded. The results of the next four must be exact.
    fn rounded_sum(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn sum(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn difference(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn product(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a·b + c`.
    fn mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;

    /// Adds `factor` times every `STRIDE`th line, from the first, to the sums in `which`.
    fn add_row<const STRIDE: usize>(
        self,
        sums: &mut Sums<Self::Vector>,
        which: Range<usize>,
        factor: Self::Vector,
        lines: &[Line],
    );

    /// Adds a row to all the sums for each of `factors`. The rows begin `STEP` lines apart,
    /// and the first or, for a negative `STEP`, the last begins with `lines`.
    fn add_rows<const N: usize, const STRIDE: usize, const STEP: isize>(
        self,
        sums: &mut Sums<Self::Vector>,
        factors: &[[u64; N]],
        lines: &[Line],
    );

    /// The nearest multiple of the radix that `bias` belongs to.
    #[inline(always)]
    fn round(self, a: Self::Vector, bias: Self::Vector) -> Self::Vector {
        self.difference(self.rounded_sum(a, bias), bias)
    }

    #[inline(always)]
    fn constant(self, value: f64) -> Self::Vector {
        self.splat(value.to_bits())
    }
}
