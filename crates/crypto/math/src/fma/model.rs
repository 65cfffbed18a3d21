//! [`Floats`] in plain Rust.
//!
//! It is stricter than the hardware: it panics if it loses a bit that the kernel means to keep.

use std::array::from_fn;
use std::ops::Range;

use super::floats::{Floats, LANES, Line, Sums, TILE};
use crate::vector::model::Integers;

pub(crate) type Model = Integers<Line, LANES>;

type Vector = [u64; LANES];

impl Floats for Model {
    #[inline(never)]
    fn repeat(self, lanes: &[u64]) -> Vector {
        from_fn(|i| lanes[i % lanes.len()])
    }

    #[inline(never)]
    fn shift_up(self, below: Vector, vector: Vector, lanes: usize) -> Vector {
        from_fn(|i| [below, vector].as_flattened()[LANES + i - lanes])
    }

    #[inline(never)]
    fn rounded_sum(self, a: Vector, b: Vector) -> Vector {
        each([a, b], |[a, b]| a + b)
    }

    #[inline(never)]
    fn sum(self, a: Vector, b: Vector) -> Vector {
        each([a, b], |[a, b]| exact_sum(a, b))
    }

    #[inline(never)]
    fn difference(self, a: Vector, b: Vector) -> Vector {
        each([a, b], |[a, b]| exact_sum(a, -b))
    }

    #[inline(never)]
    fn product(self, a: Vector, b: Vector) -> Vector {
        each([a, b], |[a, b]| exact_product(a, b))
    }

    #[inline(never)]
    fn mul_add(self, a: Vector, b: Vector, c: Vector) -> Vector {
        each([a, b, c], |[a, b, c]| exact_sum(exact_product(a, b), c))
    }

    #[inline(never)]
    fn add_row<const STRIDE: usize>(
        self,
        sums: &mut Sums<Vector>,
        which: Range<usize>,
        factor: Vector,
        lines: &[Line],
    ) {
        for (index, i) in which.enumerate() {
            let (a, b, old) = (factor, lines[STRIDE * index].0, sums.high[i]);
            let new = each([a, b, old], |[a, b, old]| a.mul_add(b, old));
            // With one exponent they differ exactly, and the rest is at most half the radix.
            assert!(new.map(|it| it >> 52) == old.map(|it| it >> 52), "a high sum left its range");
            let rest = each([a, b, old, new], |[a, b, old, new]| a.mul_add(b, old - new));
            (sums.high[i], sums.low[i]) = (new, self.sum(sums.low[i], rest));
        }
    }

    fn add_rows<const N: usize, const STRIDE: usize, const STEP: isize>(
        self,
        sums: &mut Sums<Vector>,
        factors: &[[u64; N]],
        lines: &[Line],
    ) {
        for (index, factor) in factors.iter().enumerate() {
            let row = if STEP < 0 { factors.len() - 1 - index } else { index };
            let lines = &lines[STEP.unsigned_abs() * row..];
            self.add_row::<STRIDE>(sums, 0..TILE, self.repeat(factor), lines);
        }
    }
}

fn each<const N: usize>(vectors: [Vector; N], operation: impl Fn([f64; N]) -> f64) -> Vector {
    from_fn(|i| operation(vectors.map(|vector| f64::from_bits(vector[i]))).to_bits())
}

fn exact_sum(a: f64, b: f64) -> f64 {
    let sum = a + b;
    assert!(sum - a == b && sum - b == a, "a sum was rounded");
    sum
}

fn exact_product(a: f64, b: f64) -> f64 {
    assert!(a.mul_add(b, -(a * b)) == 0.0, "a product was rounded");
    a * b
}
