//! Reduction modulo `p = 2^255 - 19`.

use super::{LIMB, LIMBS, Limbs, Reduction, propagate};
use crate::curves::field::{Plain, Prime25519};
use crate::ifma::simd::{LIMB_MASK, Simd};
use crate::vector::unroll;
use crate::words;

/// The bits of the top limb that lie below `2^255`.
const TOP_BITS: u32 = 47;

impl Reduction for Prime25519 {
    const MIN_POINTS: usize = 3;
    const R_SQUARED: Plain = [(19 * 32) * (19 * 32), 0, 0, 0];
    const P: [u64; LIMBS] = [LIMB_MASK - 18, LIMB_MASK, LIMB_MASK, LIMB_MASK, (1 << TOP_BITS) - 1];
    const HEADROOM: i64 = 32;

    /// Once carried, the value is `t·2^255 + r` with `r` below `2^255`, and `r + 19t` is below `2p`.
    #[inline(always)]
    fn fold<S: Simd>(s: S, limbs: Limbs<S>) -> Limbs<S> {
        let mut limbs = propagate(s, limbs);
        limbs[0] = s.add_low(limbs[0], s.shift_right::<TOP_BITS>(limbs[4]), s.splat(19));
        limbs[4] = s.and(limbs[4], s.splat((1 << TOP_BITS) - 1));
        limbs
    }

    /// The digit `q` makes `19q` match a column's low bits, so taking it away leaves only the carry.
    #[inline(always)]
    fn clear_low_half<S: Simd>(s: S, t: &mut [S::Vector; 2 * LIMBS]) {
        let (zero, top) = (s.splat(0), s.splat(1 << TOP_BITS));
        let factor = s.splat(const { words::montgomery_factor(19u64.wrapping_neg()) });
        unroll!(for i in 0..LIMBS => {
            let q = s.add_low(zero, t[i], factor);
            let carried = s.add(t[i + 1], s.shift_right::<LIMB>(t[i]));
            t[i + 1] = s.sub(carried, s.add_high(zero, q, s.splat(19)));
            t[i + 4] = s.add_low(t[i + 4], q, top);
            t[i + 5] = s.add_high(t[i + 5], q, top);
        });
    }
}
