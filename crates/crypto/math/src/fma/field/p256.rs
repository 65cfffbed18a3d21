//! Products modulo `p = 2^256 - 2^224 + 2^192 + 2^96 - 1`, in six limbs of 48 bits.
//!
//! Montgomery's `R` is `2^288`. That leaves so much room that only the limbs need watching, and in
//! this radix `p` has a multiplier in just two of them.

use std::mem;

use super::{LIMBS, Limbs, Reduction, Stored};
use crate::curves::field::{Plain, Prime256};
use crate::fma::floats::{BIAS_IN_RADIXES, Floats, LANES, Line, Sums};
use crate::vector::unroll;

const RADIX: f64 = (1u64 << 48) as f64;
const BIAS: f64 = BIAS_IN_RADIXES * RADIX;
const P: [i64; LIMBS] = [-1, 0, 1, 0, 1 - (1 << 32), 1 << 16];
const P_TOP: [Line; 2] =
    [Line([(P[4] as f64).to_bits(); LANES]), Line([(P[5] as f64).to_bits(); LANES])];

impl Reduction for Prime256 {
    const MIN_POINTS: usize = 3;
    const R_SQUARED: Plain = [
        0x0000_0005_0000_0002,
        0xffff_fffe_0000_0003,
        0xffff_fffb_ffff_fff9,
        0xffff_fffc_ffff_fffc,
    ];
    const STARTS: [usize; LIMBS + 1] = [0, 48, 96, 144, 192, 240, 256];
    const P: [i64; LIMBS] = P;
    const MAX_WEIGHTS: [u32; 2] = [2, 4];
    const CARRY_WRAPS: bool = false;

    fn scale(_: usize) -> f64 {
        1.0
    }

    /// As `p` is -1 modulo the radix, a low column is its own digit of `q` in `(a·b + q·p)/R`, and needs no carry first.
    /// A column has at most five products that are not tiny, each at most four times `2^94`, where a
    /// high sum has room for 32. In units of `2^47`, the digits come to at most 33 and the high columns
    /// to 40, where a double has room for 64. So `q` is below `17R`, and the result below `18p`.
    #[inline(always)]
    fn product<S: Floats, const IS_SQUARE: bool>(s: S, a: &Stored, b: &Stored) -> Limbs<S> {
        let (bias, mut columns) = (s.constant(BIAS), [s.constant(0.0); 2 * LIMBS]);
        let mut below = bias;
        unroll!(for half in 0..2 => {
            // Each low sum starts by cancelling the bias of the high sum below it.
            let sums = &mut Sums { high: [bias; LIMBS], low: [s.constant(-BIAS_IN_RADIXES); LIMBS] };
            let first = LIMBS * half;
            unroll!(for i in 0..LIMBS => {
                let limb = s.load(&a[i]);
                if IS_SQUARE {
                    add_row(s, sums, first, limb, &a[i..=i], 2 * i);
                    add_row(s, sums, first, s.sum(limb, limb), &a[i + 1..], 2 * i + 1);
                } else {
                    add_row(s, sums, first, limb, b, i);
                }
            });
            if half == 1 {
                unroll!(for i in 0..LIMBS => add_row(s, sums, first, columns[i], &P_TOP, i + 4));
            }
            unroll!(for i in 0..LIMBS => {
                let (k, high) = (first + i, mem::replace(&mut below, sums.high[i]));
                columns[k] = s.mul_add(high, s.constant(1.0 / RADIX), sums.low[i]);
                if (2..2 + LIMBS).contains(&k) {
                    columns[k] = s.sum(columns[k], columns[k - 2]);
                }
                if half == 0 {
                    add_row(s, sums, first, columns[k], &P_TOP, k + 4);
                }
            });
        });
        let [.., c0, c1, c2, c3, c4, c5] = columns;
        Self::carried(s, [c0, c1, c2, c3, c4, c5])
    }

    #[inline(always)]
    fn carried<S: Floats>(s: S, limbs: Limbs<S>) -> Limbs<S> {
        let (bias, mut out) = (s.constant(BIAS), limbs);
        let mut carries = limbs;
        unroll!(for i in 0..LIMBS - 1 => {
            carries[i] = s.round(limbs[i], bias);
            out[i] = s.difference(limbs[i], carries[i]);
        });
        unroll!(for i in 0..LIMBS - 1 => {
            out[i + 1] = s.mul_add(carries[i], s.constant(1.0 / RADIX), out[i + 1]);
        });
        out
    }
}

/// Adds `factor·limbs` from `column` up, as far as it meets the `sums` that begin at column `first`.
#[inline(always)]
fn add_row<S: Floats>(
    s: S,
    sums: &mut Sums<S::Vector>,
    first: usize,
    factor: S::Vector,
    limbs: &[Line],
    column: usize,
) {
    let (from, to) = (column.max(first), (column + limbs.len()).min(first + LIMBS));
    if from < to {
        s.add_row::<1>(sums, from - first..to - first, factor, &limbs[from - column..]);
    }
}
