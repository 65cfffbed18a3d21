//! What the vector kernels of every instruction set have in common.

#[cfg(test)]
pub(crate) mod model;

use zeroize::{DefaultIsZeroes, Zeroizing};

/// A vector in memory, aligned to its size.
pub(crate) trait VectorLine: DefaultIsZeroes {
    const LANES: usize;

    fn lanes(&self) -> &[u64];
    fn lanes_mut(&mut self) -> &mut [u64];
}

/// Defines `Line`, a [`VectorLine`] of `$lanes` that takes `$bytes`.
macro_rules! vector_line {
    ($lanes:expr, $bytes:literal) => {
        /// A vector in memory.
        #[derive(Clone, Copy, Default)]
        #[repr(C, align($bytes))]
        pub(crate) struct Line(pub(super) [u64; $lanes]);

        const _: () = assert!(8 * $lanes == $bytes);

        impl zeroize::DefaultIsZeroes for Line {}

        impl $crate::vector::VectorLine for Line {
            const LANES: usize = $lanes;

            fn lanes(&self) -> &[u64] {
                &self.0
            }

            fn lanes_mut(&mut self) -> &mut [u64] {
                &mut self.0
            }
        }
    };
}
pub(crate) use vector_line;

pub(crate) type Lines<L> = Zeroizing<Box<[L]>>;

pub(crate) fn zero_lines<L: VectorLine>(len: usize) -> Lines<L> {
    Zeroizing::new(vec![L::default(); len].into())
}

/// Operations on 64-bit integer lanes. A value of the type is the permission to use them.
pub(crate) trait Vectors: Copy {
    type Vector: Copy;
    type Line: VectorLine;

    /// Runs `kernel` as a function of its own, compiled for these instructions.
    ///
    /// The closure and all that it calls must be `#[inline(always)]`. Anything else is compiled
    /// for the baseline CPU, where each operation becomes a function call.
    fn run(self, kernel: impl FnOnce());

    fn splat(self, value: u64) -> Self::Vector;
    fn load(self, line: &Self::Line) -> Self::Vector;
    fn store(self, vector: Self::Vector) -> Self::Line;

    /// Lanes are signed, and no sum may overflow.
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn and(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn or(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// The bits of `a` where `mask` has ones, and those of `b` elsewhere.
    fn select(self, mask: Self::Vector, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// All ones in the lanes that are equal.
    ///
    /// If it knew this for a mask, the optimiser could load only the chosen lanes.
    fn hidden_equal(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
}

/// Defines methods that need nothing but the CPU's features to be safe. The type that they belong
/// to must be made only once those features have been detected.
#[cfg(target_arch = "x86_64")]
macro_rules! intrinsics {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $output:ty = $intrinsic:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $type),*) -> $output {
            // SAFETY: `self` exists only if `detect` found the features.
            unsafe { $intrinsic }
        }
    )*};
}
#[cfg(target_arch = "x86_64")]
pub(crate) use intrinsics;

/// A `for` loop from zero to a constant of at most 11, written out in full.
///
/// An array of vectors stays in registers only if every index is a constant, and the optimiser
/// unrolls a loop only when it sees fit.
macro_rules! unroll {
    (for $index:ident in 0..$end:expr => $body:expr) => {{
        const { assert!($end < 12) };
        unroll!($index, $end, $body, 0 1 2 3 4 5 6 7 8 9 10);
    }};
    ($index:ident, $end:expr, $body:expr, $($value:literal)*) => {$(
        if const { $value < $end } {
            // The remainder keeps lints from finding bad indexes in the rounds that are left out.
            let $index: usize = const { $value % $end };
            $body;
        }
    )*};
}
pub(crate) use unroll;
