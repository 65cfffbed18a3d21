//! Products modulo `2^255 - 19`, in six limbs of 43 and 42 bits by turns.
//!
//! Each limb is stored times its place value, so that products line up without shifts. `R` is 1.

use super::{LIMBS, Limbs, Reduction, Stored};
use crate::curves::field::{Plain, Prime25519};
use crate::fma::floats::{BIAS_IN_RADIXES, Floats, Line, Sums};
use crate::vector::unroll;

const STARTS: [usize; LIMBS + 1] = [0, 43, 85, 128, 170, 213, 255];
/// What brings a value from above the top limb round to the lowest.
const WRAP: f64 = 19.0 / power_of_two(255);

impl Reduction for Prime25519 {
    const MIN_POINTS: usize = 3;
    const R_SQUARED: Plain = [1, 0, 0, 0];
    const STARTS: [usize; LIMBS + 1] = STARTS;
    const P: [i64; LIMBS] = [-19, 0, 0, 0, 0, 1 << 42];
    const MAX_WEIGHTS: [u32; 2] = [4, 12];
    const CARRY_WRAPS: bool = true;

    fn scale(limb: usize) -> f64 {
        power_of_two(STARTS[limb])
    }

    /// In units of its high sum's spacing, a column's products come to at most `78·2^41` times the
    /// factors' weights, where there is room for `2^51`. The top column's do not wrap, and come to
    /// `6·2^41` times the weights, so 19 times its high sum fits a double.
    #[inline(always)]
    fn product<S: Floats, const IS_SQUARE: bool>(s: S, a: &Stored, b: &Stored) -> Limbs<S> {
        let zero = s.constant(0.0);
        let (mut sums, mut wrapped) =
            (Sums { high: [zero; _], low: [zero; _] }, [Line::default(); LIMBS]);
        unroll!(for i in 0..LIMBS => {
            sums.high[i] = s.constant(bias(i));
            if i > 0 {
                wrapped[i] = s.store(s.product(s.load(&b[i]), s.constant(WRAP)));
                // The low sum starts by cancelling the bias of the high sum below it.
                sums.low[i] = s.constant(-bias(i - 1));
            }
        });
        unroll!(for i in 0..LIMBS => {
            let limb = s.load(&a[i]);
            let doubled = s.sum(limb, limb);
            unroll!(for j in 0..LIMBS => if !IS_SQUARE || i <= j {
                let (column, lines) = ((i + j) % LIMBS, if i + j < LIMBS { b } else { &wrapped });
                let factor = if IS_SQUARE && i < j { doubled } else { limb };
                s.add_row::<1>(&mut sums, column..column + 1, factor, &lines[j..]);
            });
        });
        let mut columns = sums.low;
        let top = s.difference(sums.high[LIMBS - 1], s.constant(bias(LIMBS - 1)));
        columns[0] = s.mul_add(top, s.constant(WRAP), columns[0]);
        unroll!(for i in 0..LIMBS - 1 => columns[i + 1] = s.sum(columns[i + 1], sums.high[i]));
        Self::carried(s, columns)
    }

    #[inline(always)]
    fn carried<S: Floats>(s: S, limbs: Limbs<S>) -> Limbs<S> {
        let (mut out, mut carries) = (limbs, limbs);
        unroll!(for i in 0..LIMBS => {
            carries[i] = s.round(limbs[i], s.constant(bias(i)));
            out[i] = s.difference(limbs[i], carries[i]);
        });
        out[0] = s.mul_add(carries[LIMBS - 1], s.constant(WRAP), out[0]);
        unroll!(for i in 0..LIMBS - 1 => out[i + 1] = s.sum(out[i + 1], carries[i]));
        out
    }
}

/// The bias that rounds to the place value above `limb`.
#[inline(always)]
const fn bias(limb: usize) -> f64 {
    BIAS_IN_RADIXES * power_of_two(STARTS[limb + 1])
}

#[inline(always)]
const fn power_of_two(exponent: usize) -> f64 {
    f64::from_bits((1023 + exponent as u64) << 52)
}
