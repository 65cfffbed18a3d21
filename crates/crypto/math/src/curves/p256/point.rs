//! A point to each lane, in Jacobian coordinates and Montgomery form, with `W = 2Y` in place of `Y`.
//!
//! The formulas are `dbl-2001-b` and `add-2007-bl` of Bernstein and Lange's Explicit-Formulas
//! Database. Keeping `2Y` absorbs most of their small factors, for which a field may have no room.
//! A comment such as `≤ 4` bounds a value in multiples of `p`, on IFMA's field, which has the least.
//!
//! The addition fails on equal or opposite points. In the ladder that takes `a ≡ 2d` or `a ≡ 0` modulo
//! the order `n`, and so an `a` near `n`: the last step. There `a = n + 2d` would need `d ≡ 15 (mod 64)`,
//! which puts `a` above `n`. That leaves `a = n`, the zero scalar, whose lane is blanked.

use crate::curves::field::{Element, Field, Linear, Wide};
use crate::curves::ladder::{Curve, Point};

/// `X`, `W` and `Z`, which are at most [`HIGH`] times `p`.
pub(super) type StoredPoint<F> = Point<F, 3>;
pub(super) const HIGH: [i64; 3] = [2, 4, 2];

/// The curve over a field.
#[derive(Clone, Copy)]
pub(super) struct Weierstrass<F>(pub(super) F);

impl<F: Field> Curve<F, 3> for Weierstrass<F> {
    fn field(self) -> F {
        self.0
    }

    fn double(self, point: &mut StoredPoint<F>, times: usize) {
        self.0.run(
            #[inline(always)]
            || {
                for _ in 0..times {
                    Jacobian::load(self.0, point).double().store(point);
                }
            },
        );
    }

    fn add(self, sum: &mut StoredPoint<F>, term: &StoredPoint<F>) {
        self.0.run(
            #[inline(always)]
            || Jacobian::load(self.0, sum).add_distinct(Jacobian::load(self.0, term)).store(sum),
        );
    }

    fn negate(self, [_, w, _]: &mut StoredPoint<F>, mask: &F::Line) {
        self.0.run(
            #[inline(always)]
            || F::Element::load(self.0, w, HIGH[1]).negate_when(self.0, mask).store(w, HIGH[1]),
        );
    }
}

#[derive(Clone, Copy)]
pub(super) struct Jacobian<F: Field> {
    pub(super) x: F::Element,
    pub(super) w: F::Element,
    pub(super) z: F::Element,
}

impl<F: Field> Jacobian<F> {
    #[inline(always)]
    pub(super) fn load(f: F, [x, w, z]: &StoredPoint<F>) -> Self {
        Self {
            x: F::Element::load(f, x, HIGH[0]),
            w: F::Element::load(f, w, HIGH[1]),
            z: F::Element::load(f, z, HIGH[2]),
        }
    }

    #[inline(always)]
    pub(super) fn store(self, [x, w, z]: &mut StoredPoint<F>) {
        self.x.store(x, HIGH[0]);
        self.w.store(w, HIGH[1]);
        self.z.store(z, HIGH[2]);
    }

    /// Right for every point: the order is odd, and a zero `Z` stays zero.
    #[inline(always)]
    pub(super) fn double(self) -> Self {
        let Self { x, w, z } = self;
        let delta = z.square().reduce(); // ≤ 2
        let gamma = w.square().finish(); // 4Y², ≤ 2
        let z = (w * z).finish(); // ≤ 2
        let third = (x - delta).carry() * (x + delta).carry(); // 4 by 4
        let alpha = (third.twice() + third).finish(); // ≤ 4
        let beta = (x * gamma).reduce(); // 4XY², ≤ 2
        let x = (alpha.square().reduce() - beta.twice()).fold();
        let gamma_squared = gamma.square();
        let w = ((alpha * (beta - x).carry()).twice() - gamma_squared).finish(); // ≤ 3 + 1
        Self { x, w, z }
    }

    /// Wrong if the points are equal, or if either is the identity.
    #[inline(always)]
    pub(super) fn add_distinct(self, other: Self) -> Self {
        let (Self { x: x1, w: w1, z: z1 }, Self { x: x2, w: w2, z: z2 }) = (self, other);
        // Products are ≤ 2 unless marked. Neighbours are independent, so that they overlap.
        let (z1z1, z2z2) = (z1.square().finish(), z2.square().finish());
        let (w1z2, w2z1) = ((w1 * z2).finish(), (w2 * z1).finish());
        let (u1, u2) = ((x1 * z2z2).finish(), (x2 * z1z1).reduce());
        let h = (u2 - u1).carry(); // ≤ 4
        let (s1, s2) = ((w1z2 * z2z2).finish(), (w2z1 * z1z1).reduce());
        let r = (s2 - s1).carry(); // ≤ 4
        let i = h.square().twice().twice().finish(); // ≤ 5
        let z1z2 = (z1 * z2).finish();
        let (j, v) = ((h * i).finish(), (u1 * i).reduce()); // j ≤ 3
        let x = (r.square().reduce() - j - v.twice()).fold();
        let z = (z1z2 * h).twice().finish();
        let s1j = s1 * j;
        let w = (r * (v - x).carry() - s1j).twice().finish(); // ≤ 3 + 1
        Self { x, w, z }
    }

    #[inline(always)]
    pub(super) fn when(self, mask: &F::Line, otherwise: Self) -> Self {
        Self {
            x: self.x.when(mask, otherwise.x),
            w: self.w.when(mask, otherwise.w),
            z: self.z.when(mask, otherwise.z),
        }
    }
}
