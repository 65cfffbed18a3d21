//! From coordinates to points and back: validation, inversion and full reduction, in lanes.

use std::array;

use super::field::{Element, Stored};
use super::point::{Jacobian, StoredPoint};
use crate::ifma::simd::{LANES, LIMB_BITS, Line, Simd};
use crate::vector::zero_lines;
use crate::words;

/// The curve's `b` (SP 800-186, 3.2.1.3), least significant word first.
const B: [u64; 4] =
    [0x3bce_3c3e_27d2_604b, 0x651d_06b0_cc53_b0f6, 0xb3eb_bd55_7698_86bc, 0x5ac6_35d8_aa3a_93e7];
/// `2^520 mod p`.
const R_SQUARED: [u64; 4] =
    [0x0000_0000_0000_0300, 0xffff_fbff_ffff_ff00, 0xffff_ffff_ffff_feff, 0x0000_04ff_ffff_fdff];
const ONE: [u64; 4] = [1, 0, 0, 0];

pub(super) fn interleave(numbers: [[u64; 4]; LANES]) -> Stored {
    array::from_fn(|i| {
        Line(numbers.each_ref().map(|it| words::field(it, LIMB_BITS * i, LIMB_BITS)))
    })
}

/// Makes a point of any `x` and `y` below `2^256`. Returns all ones in the lanes on the curve.
pub(super) fn lift<S: Simd>(s: S, out: &mut StoredPoint, x: &Stored, y: &Stored) -> Line {
    let r_squared = interleave([R_SQUARED; LANES]);
    let (b, one) = (interleave([B; LANES]), interleave([ONE; LANES]));
    let [x, y, b, one] = [x, y, &b, &one].map(|number| product(s, number, &r_squared));
    let mut on_curve = Line::default();
    s.run(
        #[inline(always)]
        || {
            let (x, y, b, one) = (load(s, &x), load(s, &y), load(s, &b), load(s, &one));
            let x_squared_less_3 = (x.square().reduce() - one.twice() - one).carry();
            let difference = (y.square() - x_squared_less_3 * x).reduce() - b;
            on_curve = s.store(difference.is_zero());
            Jacobian { x, w: y.twice().carry(), z: one }.store(out);
        },
    );
    on_curve
}

/// Gives the lanes in `mask` the coordinates `(0, 0, 1/R)`, which [`normalise`] turns into zeros.
pub(super) fn blank<S: Simd>(s: S, point: &mut StoredPoint, mask: &Line) {
    let blank = [Stored::default(), Stored::default(), interleave([ONE; LANES])];
    s.run(
        #[inline(always)]
        || Jacobian::load(s, &blank).when(s.load(mask), Jacobian::load(s, point)).store(point),
    );
}

/// Replaces each `X` and `W` with the plain affine `x` and `y`, below `p`.
///
/// All points share one inversion by Montgomery's trick, so a zero `Z` would spoil its whole lane.
pub(super) fn normalise<S: Simd>(s: S, points: &mut [StoredPoint]) {
    let Some([.., first_z]) = points.first() else { return };
    let mut running = *first_z;
    let mut earlier = zero_lines(running.len() * (points.len() - 1));
    let earlier: &mut [Stored] = earlier.as_chunks_mut().0;
    for (earlier, [.., z]) in earlier.iter_mut().zip(&points[1..]) {
        *earlier = running;
        running = product(s, &running, z);
    }
    let mut inverse = invert(s, &running);
    for (earlier, point) in earlier.iter().zip(&mut points[1..]).rev() {
        scale(s, point, &product(s, &inverse, earlier));
        inverse = product(s, &inverse, &point[2]);
    }
    scale(s, &mut points[0], &inverse);
}

fn scale<S: Simd>(s: S, point: &mut StoredPoint, z_inverse: &Stored) {
    // `(p + 1)/2`. A factor that is not in Montgomery form takes the product out of it.
    let half = interleave([[0, 1 << 31, 1 << 63, 0x7fff_ffff_8000_0000]; LANES]);
    let squared = product(s, z_inverse, z_inverse);
    let for_x = product(s, &squared, &interleave([ONE; LANES]));
    let for_w = product(s, &squared, &product(s, z_inverse, &half));
    s.run(
        #[inline(always)]
        || {
            let Jacobian { x, w, .. } = Jacobian::load(s, point);
            (x * load(s, &for_x)).reduce().canonical().store(&mut point[0], 1);
            (w * load(s, &for_w)).reduce().canonical().store(&mut point[1], 1);
        },
    );
}

/// The power `p - 2`, whose bits are 32 ones, 31 zeros, a one, 96 zeros, 94 ones, a zero and a one.
fn invert<S: Simd>(s: S, a: &Stored) -> Stored {
    let append = |power: &Stored, bits, low: &Stored| product(s, &squares(s, power, bits), low);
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

/// Every number that this file stores is at most this many times `p`.
const HIGH: i64 = 2;

#[inline(always)]
fn load<S: Simd>(s: S, stored: &Stored) -> Element<S> {
    Element::load(s, stored, HIGH)
}

fn product<S: Simd>(s: S, a: &Stored, b: &Stored) -> Stored {
    let mut out = Stored::default();
    s.run(
        #[inline(always)]
        || (load(s, a) * load(s, b)).finish().store(&mut out, HIGH),
    );
    out
}

fn squares<S: Simd>(s: S, a: &Stored, times: usize) -> Stored {
    let mut out = *a;
    s.run(
        #[inline(always)]
        || {
            for _ in 0..times {
                load(s, &out).square().finish().store(&mut out, HIGH);
            }
        },
    );
    out
}
