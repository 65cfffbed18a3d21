//! Carrying through a number whose limbs lie across the lanes.

use std::mem;

use super::simd::{LANES, LIMB_MASK, Simd, shift_up};

/// What a number's lower vectors pass on to the next.
pub(super) struct Carries<S: Simd> {
    s: S,
    /// The bits above each limb of the last vector.
    excess: S::Vector,
    /// Above its low [`LANES`] bits is the carry of one that rippled out of that vector.
    ripple: u32,
}

impl<S: Simd> Carries<S> {
    #[inline(always)]
    pub(super) fn new(s: S) -> Self {
        Self { s, excess: s.splat(0), ripple: 0 }
    }

    /// Turns the next vector of sums into 52-bit limbs.
    #[inline(always)]
    pub(super) fn settle(&mut self, sums: S::Vector) -> S::Vector {
        let (s, full) = (self.s, self.s.splat(LIMB_MASK));
        let below = mem::replace(&mut self.excess, s.carry(sums));
        let sums = s.add(s.and(sums, full), shift_up(s, below, self.excess, 1));
        // What remains is a carry of one out of some lanes, which passes through those that are
        // all ones. With a bit for each lane, that is how a scalar addition carries.
        let overflowing = u32::from(s.greater(sums, full));
        let passing = u32::from(s.equal(sums, full));
        self.ripple = (overflowing << 1).wrapping_add(passing).wrapping_add(self.ripple >> LANES);
        s.and(s.add(sums, s.keep((self.ripple ^ passing) as u8, s.splat(1))), full)
    }

    /// The carry out of the last vector, in lane 0.
    #[inline(always)]
    pub(super) fn rest(&self) -> S::Vector {
        let Self { s, excess, ripple } = *self;
        s.add(shift_up(s, excess, s.splat(0), 1), s.keep((ripple >> LANES) as u8, s.splat(1)))
    }
}
