//! [`Simd`] in plain Rust, so that the kernels are tested on every CPU.
//!
//! It is stricter than the hardware in one way: a result that overflows its signed lane panics.

use std::array::from_fn;

use super::simd::{LANES, LIMB_BITS, LIMB_MASK, Line, Simd};
use crate::vector::model::{Integers, signed_sum};

pub(crate) type Model = Integers<Line, LANES>;

type Vector = [u64; LANES];

// Inlining these into the unrolled kernels would only make the tests slow to compile.
impl Simd for Model {
    #[inline(never)]
    fn sub(self, a: Vector, b: Vector) -> Vector {
        from_fn(|i| (a[i] as i64).strict_sub(b[i] as i64) as u64)
    }

    #[inline(never)]
    fn shift_left<const BITS: u32>(self, a: Vector) -> Vector {
        a.map(|lane| (lane as i64).strict_mul(1 << BITS) as u64)
    }

    #[inline(never)]
    fn shift_right<const BITS: u32>(self, a: Vector) -> Vector {
        a.map(|lane| (lane as i64 >> BITS) as u64)
    }

    #[inline(never)]
    fn carry(self, a: Vector) -> Vector {
        a.map(|lane| lane >> LIMB_BITS)
    }

    #[inline(never)]
    fn add_low(self, sum: Vector, a: Vector, b: Vector) -> Vector {
        from_fn(|i| signed_sum(sum[i], product(a[i], b[i]) as u64 & LIMB_MASK))
    }

    #[inline(never)]
    fn add_high(self, sum: Vector, a: Vector, b: Vector) -> Vector {
        from_fn(|i| signed_sum(sum[i], (product(a[i], b[i]) >> LIMB_BITS) as u64))
    }

    #[inline(never)]
    fn permute(self, low: Vector, high: Vector, indexes: Vector) -> Vector {
        indexes.map(|index| [low, high].as_flattened()[index as usize])
    }

    #[inline(never)]
    fn keep(self, mask: u8, a: Vector) -> Vector {
        from_fn(|i| a[i] * u64::from(mask >> i & 1))
    }

    #[inline(never)]
    fn equal(self, a: Vector, b: Vector) -> u8 {
        (0..LANES).map(|i| u8::from(a[i] == b[i]) << i).sum()
    }

    #[inline(never)]
    fn greater(self, a: Vector, b: Vector) -> u8 {
        (0..LANES).map(|i| u8::from(a[i] > b[i]) << i).sum()
    }

    #[inline(never)]
    fn opaque(self, a: Vector) -> Vector {
        a
    }
}

fn product(a: u64, b: u64) -> u128 {
    u128::from(a & LIMB_MASK) * u128::from(b & LIMB_MASK)
}
