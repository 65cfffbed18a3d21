//! What a curve's formulas need of an instruction set: numbers modulo `p`, one to each lane.

use std::ops::{Add, Mul, Sub};

use zeroize::Zeroize;

use crate::vector::VectorLine;

/// The lanes of the widest [`Field`].
pub(crate) const MAX_LANES: usize = 8;

/// A number below `2^256`, least significant word first.
pub(crate) type Plain = [u64; 4];

/// `2^256 - 2^224 + 2^192 + 2^96 - 1`.
#[derive(Clone, Copy)]
pub(crate) struct Prime256;

/// `2^255 - 19`.
#[derive(Clone, Copy)]
pub(crate) struct Prime25519;

/// The [`Field`] of a prime on an instruction set.
#[derive(Clone, Copy)]
pub(crate) struct Modulo<P, E>(pub(crate) P, pub(crate) E);

/// Arithmetic modulo a prime `p`, in Montgomery form.
pub(crate) trait Field: Copy {
    type Prime;
    type Line: VectorLine;
    /// An [`Element`] in memory.
    type Stored: Copy + Default + Zeroize;
    type Element: Element<Self>;

    const LANES: usize = Self::Line::LANES;
    /// A pass costs the same however few lanes are filled. Fewer points are cheaper one by one.
    const MIN_POINTS: usize;
    /// `R² mod p`.
    const R_SQUARED: Plain;

    /// See [`Vectors::run`](crate::vector::Vectors::run).
    fn run(self, kernel: impl FnOnce());
    /// Stores the number that `of_lane` gives for each lane, as it is.
    fn interleave(self, of_lane: impl Fn(usize) -> Plain) -> Self::Stored;
    /// Each lane's number, reduced below `p`.
    fn canonical(self, stored: &Self::Stored) -> [Plain; MAX_LANES];
    /// See [`scan`](crate::modexp::window::scan).
    fn scan(self, out: &mut [Self::Stored], table: &[Self::Stored], indexes: &Self::Line);
}

/// Sums and differences, whose carries wait until they are asked for.
///
/// Each operation derives bounds on its result and asserts them. They follow from the formula and never
/// from the data, so one run checks them for all inputs, and the optimiser removes them.
pub(crate) trait Linear: Copy + Add<Output = Self> + Sub<Output = Self> {
    #[inline(always)]
    fn twice(self) -> Self {
        self + self
    }
}

/// A number in registers. `high` bounds a stored one, in a multiple of `p` that the field chooses.
pub(crate) trait Element<F: Field>: Linear + Mul<Output = Self::Wide> {
    type Wide: Wide<F>;

    fn load(field: F, stored: &F::Stored, high: i64) -> Self;
    fn store(self, out: &mut F::Stored, high: i64);
    fn square(self) -> Self::Wide;
    /// Makes a number fit to be a factor, or to be stored.
    fn carry(self) -> Self;
    /// As [`Self::carry`], for a result that is at most `2p` where that matters.
    fn fold(self) -> Self;
    /// This number in the lanes where `mask` is all ones, and `otherwise` where it is zero.
    fn when(self, mask: &F::Line, otherwise: Self) -> Self;

    #[inline(always)]
    fn negate_when(self, field: F, mask: &F::Line) -> Self {
        (Self::load(field, &F::Stored::default(), 0) - self).carry().when(mask, self)
    }
}

/// Products, of which several may share one reduction.
pub(crate) trait Wide<F: Field>: Linear {
    /// Divides by `R`.
    fn reduce(self) -> F::Element;

    #[inline(always)]
    fn finish(self) -> F::Element {
        self.reduce().carry()
    }
}
