//! From coordinates to points and back: validation, inversion and full reduction, in lanes.

use zeroize::Zeroizing;

use super::point::{Jacobian, StoredPoint};
use crate::curves::field::{Element, Field, Linear, MAX_LANES, Plain, Wide};
use crate::curves::stored::{self, HIGH, ONE, constant, import, is_zero, product};

/// The curve's `b` (SP 800-186, 3.2.1.3), least significant word first.
const B: Plain =
    [0x3bce_3c3e_27d2_604b, 0x651d_06b0_cc53_b0f6, 0xb3eb_bd55_7698_86bc, 0x5ac6_35d8_aa3a_93e7];

/// Makes a point of any `x` and `y` below `2^256`, and tells which lanes are on the curve.
pub(super) fn lift<F: Field>(
    f: F,
    out: &mut StoredPoint<F>,
    of_lane: impl Fn(usize) -> [Plain; 2],
) -> [bool; MAX_LANES] {
    let [x, y] = [0, 1].map(|axis| import(f, |lane| of_lane(lane)[axis]));
    let [b, one] = [B, ONE].map(|number| import(f, |_| number));
    let mut difference = F::Stored::default();
    f.run(
        #[inline(always)]
        || {
            let (x, y, b, one) = (load(f, &x), load(f, &y), load(f, &b), load(f, &one));
            let x_squared_less_3 = (x.square().reduce() - one.twice() - one).carry();
            ((y.square() - x_squared_less_3 * x).reduce() - b)
                .fold()
                .store(&mut difference, 2 * HIGH);
            Jacobian::<F> { x, w: y.twice().carry(), z: one }.store(out);
        },
    );
    is_zero(f, &difference)
}

/// Gives the lanes in `mask` the coordinates `(0, 0, 1/R)`, which [`normalise`] turns into zeros.
pub(super) fn blank<F: Field>(f: F, point: &mut StoredPoint<F>, mask: &F::Line) {
    let blank = [F::Stored::default(), F::Stored::default(), constant(f, ONE)];
    f.run(
        #[inline(always)]
        || Jacobian::load(f, &blank).when(mask, Jacobian::load(f, point)).store(point),
    );
}

/// Replaces each `X` and `W` with the affine `x` and `y`, out of Montgomery form.
///
/// All points share one inversion by Montgomery's trick, so a zero `Z` would spoil its whole lane.
pub(super) fn normalise<F: Field>(f: F, points: &mut [StoredPoint<F>]) {
    let Some([.., first_z]) = points.first() else { return };
    let mut running = *first_z;
    let mut earlier = Zeroizing::new(vec![running; points.len() - 1]);
    for (earlier, [.., z]) in earlier.iter_mut().zip(&points[1..]) {
        *earlier = running;
        running = product(f, &running, z);
    }
    let mut inverse = invert(f, &running);
    for (earlier, point) in earlier.iter().zip(&mut points[1..]).rev() {
        scale(f, point, &product(f, &inverse, earlier));
        inverse = product(f, &inverse, &point[2]);
    }
    scale(f, &mut points[0], &inverse);
}

fn scale<F: Field>(f: F, point: &mut StoredPoint<F>, z_inverse: &F::Stored) {
    // `(p + 1)/2`. A factor that is not in Montgomery form takes the product out of it.
    let half = constant(f, [0, 1 << 31, 1 << 63, 0x7fff_ffff_8000_0000]);
    let squared = product(f, z_inverse, z_inverse);
    let for_x = product(f, &squared, &constant(f, ONE));
    let for_w = product(f, &squared, &product(f, z_inverse, &half));
    f.run(
        #[inline(always)]
        || {
            let Jacobian { x, w, .. } = Jacobian::load(f, point);
            (x * load(f, &for_x)).finish().store(&mut point[0], HIGH);
            (w * load(f, &for_w)).finish().store(&mut point[1], HIGH);
        },
    );
}

/// The power `p - 2`, whose bits are 32 ones, 31 zeros, a one, 96 zeros, 94 ones, a zero and a one.
fn invert<F: Field>(f: F, a: &F::Stored) -> F::Stored {
    let append = |power: &F::Stored, bits, low: &F::Stored| stored::append(f, power, bits, low);
    let ones_2 = append(a, 1, a);
    let ones_3 = append(&ones_2, 1, a);
    let ones_6 = append(&ones_3, 3, &ones_3);
    let ones_12 = append(&ones_6, 6, &ones_6);
    let ones_15 = append(&ones_12, 3, &ones_3);
    let ones_30 = append(&ones_15, 15, &ones_15);
    let ones_32 = append(&ones_30, 2, &ones_2);
    let rest = [(32, a), (96 + 32, &ones_32), (32, &ones_32), (30, &ones_30), (2, a)];
    rest.into_iter().fold(ones_32, |power, (bits, low)| append(&power, bits, low))
}

#[inline(always)]
fn load<F: Field>(f: F, stored: &F::Stored) -> F::Element {
    F::Element::load(f, stored, HIGH)
}
