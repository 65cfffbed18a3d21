//! Reduction modulo `p = 2^256 - 2^224 + 2^192 + 2^96 - 1`.

use super::{LIMB, LIMBS, Limbs, Reduction};
use crate::curves::field::{Plain, Prime256};
use crate::ifma::simd::{LIMB_MASK, Simd};
use crate::vector::unroll;

const P: [u64; LIMBS] = [LIMB_MASK, (1 << 44) - 1, 0, 1 << 36, (1 << 48) - (1 << 16)];

impl Reduction for Prime256 {
    const MIN_POINTS: usize = 2;
    const R_SQUARED: Plain = [
        0x0000_0000_0000_0300,
        0xffff_fbff_ffff_ff00,
        0xffff_ffff_ffff_feff,
        0x0000_04ff_ffff_fdff,
    ];
    const P: [u64; LIMBS] = P;
    const HEADROOM: i64 = 16;

    /// Let `t` be the top limb over `2^48`, rounded down, so `|t| ≤ 2^14`. The value is
    /// `t·2^256 + r`, where the lower limbs put `r` within `2^219` of `0..2^256`. Taking `t·p` away
    /// leaves `r + t·(2^256 - p)`, and that is less than `2^239` above `2^256`. It would be
    /// negative only for a `t` below 1, which a value of at least `2p` rules out.
    #[inline(always)]
    fn fold<S: Simd>(s: S, mut limbs: Limbs<S>) -> Limbs<S> {
        let t = s.shift_right::<48>(limbs[4]);
        limbs[0] = s.add(limbs[0], t);
        limbs[1] = s.sub(limbs[1], s.shift_left::<44>(t));
        limbs[3] = s.sub(limbs[3], s.shift_left::<36>(t));
        limbs[4] = s.add(s.and(limbs[4], s.splat((1 << 48) - 1)), s.shift_left::<16>(t));
        limbs
    }

    /// As `p` is -1 modulo `2^52`, a limb's low bits are its own digit of `q`. Dropping them and
    /// adding that digit times `p + 1`, which has three limbs that are not zero, adds digit times
    /// `p`.
    #[inline(always)]
    fn clear_low_half<S: Simd>(s: S, t: &mut [S::Vector; 2 * LIMBS]) {
        let p_plus_one = [(1, P[1] + 1), (3, P[3]), (4, P[4])];
        unroll!(for i in 0..LIMBS => {
            unroll!(for term in 0..3 => {
                let (j, limb) = (i + p_plus_one[term].0, s.splat(p_plus_one[term].1));
                t[j] = s.add_low(t[j], t[i], limb);
                t[j + 1] = s.add_high(t[j + 1], t[i], limb);
            });
            t[i + 1] = s.add(t[i + 1], s.shift_right::<LIMB>(t[i]));
        });
    }
}
