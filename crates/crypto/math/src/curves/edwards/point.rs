//! The curve `-x² + y² = 1 + d·x²·y²` in extended coordinates `X`, `Y`, `Z` and `T = XY/Z`.
//!
//! The formulas are those of Hisil, Wong, Carter and Dawson, "Twisted Edwards curves revisited"
//! (2008), sections 3.1 and 3.3. They hold for every point.

use crate::curves::field::{Element, Field, Linear, Plain, Wide};
use crate::curves::ladder::{Curve, Point};
use crate::curves::stored::{self, OPERAND_HIGH as HIGH};

/// `d = -121665/121666`.
const D: Plain =
    [0x75eb_4dca_1359_78a3, 0x0070_0a4d_4141_d8ab, 0x8cc7_4079_7779_e898, 0x5203_6cee_2b6f_fe73];

pub(super) type Extended<F> = Point<F, 4>;

/// The curve over a field.
#[derive(Clone, Copy)]
pub(super) struct Edwards<'a, F: Field> {
    f: F,
    d: &'a F::Stored,
}

/// The curve's `d`, for [`Edwards::new`].
pub(super) fn coefficient<F: Field>(f: F) -> F::Stored {
    stored::import(f, |_| D)
}

impl<'a, F: Field> Edwards<'a, F> {
    pub(super) fn new(f: F, d: &'a F::Stored) -> Self {
        Self { f, d }
    }

    #[inline(always)]
    fn load(self, stored: &F::Stored) -> F::Element {
        F::Element::load(self.f, stored, HIGH)
    }
}

impl<F: Field> Curve<F, 4> for Edwards<'_, F> {
    fn field(self) -> F {
        self.f
    }

    fn double(self, point: &mut Extended<F>, times: usize) {
        self.f.run(
            #[inline(always)]
            || {
                for left in (0..times).rev() {
                    let (x, y, z) =
                        (self.load(&point[0]), self.load(&point[1]), self.load(&point[2]));
                    let (a, b, c) = (x.square().reduce(), y.square().reduce(), z.square().reduce());
                    let e = a + b - (x + y).carry().square().reduce();
                    // Only an addition reads `T`.
                    store::<F>([e, c.twice() + a - b, a - b, a + b], point, left == 0);
                }
            },
        );
    }

    fn add(self, sum: &mut Extended<F>, [x2, y2, z2, t2]: &Extended<F>) {
        self.f.run(
            #[inline(always)]
            || {
                let (x1, y1) = (self.load(&sum[0]), self.load(&sum[1]));
                let (x2, y2) = (self.load(x2), self.load(y2));
                let t = (self.load(t2) * self.load(self.d).twice().carry()).finish();
                let a = ((y1 - x1).carry() * (y2 - x2).carry()).reduce();
                let b = ((y1 + x1).carry() * (y2 + x2).carry()).reduce();
                let c = (self.load(&sum[3]) * t).reduce();
                let d = (self.load(&sum[2]) * self.load(z2)).reduce().twice();
                store::<F>([b - a, d - c, d + c, b + a], sum, true);
            },
        );
    }

    fn negate(self, [x, _, _, t]: &mut Extended<F>, mask: &F::Line) {
        self.f.run(
            #[inline(always)]
            || {
                self.load(x).negate_when(self.f, mask).store(x, HIGH);
                self.load(t).negate_when(self.f, mask).store(t, HIGH);
            },
        );
    }
}

/// Writes the point with `x = e/g` and `y = h/f`, where both formulas end.
#[inline(always)]
fn store<F: Field>([e, f, g, h]: [F::Element; 4], [x, y, z, t]: &mut Extended<F>, with_t: bool) {
    let (e, f, g, h) = (e.carry(), f.carry(), g.carry(), h.carry());
    (e * f).finish().store(x, HIGH);
    (g * h).finish().store(y, HIGH);
    (f * g).finish().store(z, HIGH);
    if with_t {
        (e * h).finish().store(t, HIGH);
    }
}
