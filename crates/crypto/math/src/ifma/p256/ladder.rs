//! Scalar multiplication with Booth's signed digits in `-16..=16`, a scalar to each lane.
//!
//! The addition formula fails on equal points and on the identity. A scalar `k` above `n/2` is
//! replaced by `n - k` and its point negated, so each step adds `d·P` to `32a·P` with
//! `0 ≤ 32a < n/2 + 32`. Then `32a ≡ ±d (mod n)` only if `a` and `d` are both zero: two points
//! other than the identity are never equal or opposite. And `a` is zero only while all digits so
//! far were, so masks made from the digits find every identity.

use subtle::{Choice, ConditionallySelectable};
use zeroize::Zeroizing;

use super::field::LIMBS;
use super::point::{Jacobian, StoredPoint};
use crate::ifma::simd::{LANES, Line, Simd};
use crate::modexp::window::scan;
use crate::p256::{ORDER, reduce_scalar, subtract};
use crate::vector::zero_lines;
use crate::words;

const WINDOW: usize = 5;
const MAX_DIGIT: usize = 1 << (WINDOW - 1);
const TABLE_LEN: usize = MAX_DIGIT * 3 * LIMBS;
/// The number of digits, which covers 255 bits and a sign.
const DIGITS: usize = 256usize.div_ceil(WINDOW);

/// Multiplies `point`, and returns all ones in the lanes whose product is the identity.
///
/// Such a lane is left with meaningless coordinates, as is one whose point is off the curve.
pub(super) fn multiply<S: Simd>(
    s: S,
    point: &mut StoredPoint,
    scalars: [&[u8; 32]; LANES],
) -> Line {
    let scalars = Scalars::new(scalars);
    negate(s, point, &scalars.negated);

    let mut table = zero_lines(TABLE_LEN);
    fill_table(s, table.as_chunks_mut().0.as_chunks_mut().0, point);

    sum_digits(s, point, &scalars, |point, position| {
        if position < DIGITS - 1 {
            double(s, point, WINDOW);
        }
        &table
    })
}

/// A table for each digit of one point, which spares every doubling when many scalars share it.
///
/// Step `i` adds `2^(5i)` times what the ladder does, so its argument above holds here too.
pub(super) struct Comb(Vec<Line>);

impl Comb {
    pub(super) fn new<S: Simd>(s: S, mut point: StoredPoint) -> Self {
        let mut tables = vec![Line::default(); DIGITS * TABLE_LEN];
        for table in tables.chunks_mut(TABLE_LEN) {
            fill_table(s, table.as_chunks_mut().0.as_chunks_mut().0, &point);
            double(s, &mut point, WINDOW);
        }
        Self(tables)
    }

    /// As [`multiply`], for this point.
    pub(super) fn multiply<S: Simd>(
        &self,
        s: S,
        product: &mut StoredPoint,
        scalars: [&[u8; 32]; LANES],
    ) -> Line {
        let scalars = Scalars::new(scalars);
        let table = |_: &mut StoredPoint, position| &self.0[position * TABLE_LEN..][..TABLE_LEN];
        let is_identity = sum_digits(s, product, &scalars, table);
        negate(s, product, &scalars.negated);
        is_identity
    }
}

/// Adds up each digit's entry of the table that `prepare` gives, from the highest digit down.
fn sum_digits<'a, S: Simd>(
    s: S,
    point: &mut StoredPoint,
    scalars: &Scalars,
    prepare: impl Fn(&mut StoredPoint, usize) -> &'a [Line],
) -> Line {
    let (mut term, mut is_identity) = (StoredPoint::default(), Line([u64::MAX; LANES]));
    for position in (0..DIGITS).rev() {
        let digit = Digit::new(s, &scalars.window(position));
        scan::<S, LIMBS>(s, term.as_flattened_mut(), prepare(point, position), &digit.index);
        negate(s, &mut term, &digit.negative);
        accumulate(s, point, &mut is_identity, &term, &digit.zero);
    }
    is_identity
}

struct Scalars {
    /// Twice the smaller of `k` and `n - k`: Booth's lowest window starts with a zero bit.
    doubled: Zeroizing<[[u64; 4]; LANES]>,
    /// All ones where that was `n - k`.
    negated: Zeroizing<Line>,
}

impl Scalars {
    fn new(scalars: [&[u8; 32]; LANES]) -> Self {
        let mut all = Self { doubled: Zeroizing::default(), negated: Zeroizing::default() };
        for (lane, scalar) in scalars.into_iter().enumerate() {
            let k = reduce_scalar(scalar);
            let (opposite, _) = subtract(&ORDER, &k);
            let negated: Choice = words::is_below(&opposite[..], &k[..]);
            all.negated.0[lane] = u64::conditional_select(&0, &u64::MAX, negated);
            let mut carry = 0;
            for (i, doubled) in all.doubled[lane].iter_mut().enumerate() {
                let word = u64::conditional_select(&k[i], &opposite[i], negated);
                (*doubled, carry) = (word << 1 | carry, word >> 63);
            }
        }
        all
    }

    /// A digit's five bits, and the one below them.
    fn window(&self, position: usize) -> Line {
        Line(self.doubled.each_ref().map(|k| words::field(k, WINDOW * position, WINDOW + 1)))
    }
}

#[derive(Default)]
struct Digit {
    /// The magnitude less one.
    index: Line,
    negative: Line,
    zero: Line,
}

impl Digit {
    /// The digit is half the window, rounded up, less 32 if the window's top bit is set.
    fn new<S: Simd>(s: S, window: &Line) -> Self {
        let mut digit = Self::default();
        s.run(
            #[inline(always)]
            || {
                let (window, one) = (s.load(window), s.splat(1));
                let negative = s.hidden_equal(s.shift_right::<{ WINDOW as u32 }>(window), one);
                let half = s.shift_right::<1>(s.add(window, one));
                let magnitude = s.select(negative, s.sub(s.splat(1 << WINDOW), half), half);
                digit.index = s.store(s.sub(magnitude, one));
                digit.negative = s.store(negative);
                digit.zero = s.store(s.hidden_equal(magnitude, s.splat(0)));
            },
        );
        digit
    }
}

/// Entry `i` becomes `(i + 1)·point`.
fn fill_table<S: Simd>(s: S, table: &mut [StoredPoint], point: &StoredPoint) {
    let never = Line::default();
    table[0] = *point;
    for multiple in 2..=table.len() {
        if multiple % 2 == 0 {
            table[multiple - 1] = table[multiple / 2 - 1];
            double(s, &mut table[multiple - 1], 1);
        } else {
            table[multiple - 1] = table[multiple - 2];
            accumulate(s, &mut table[multiple - 1], &mut { never }, point, &never);
        }
    }
}

fn double<S: Simd>(s: S, point: &mut StoredPoint, times: usize) {
    s.run(
        #[inline(always)]
        || {
            for _ in 0..times {
                Jacobian::load(s, point).double().store(point);
            }
        },
    );
}

/// Adds `term` to `sum`. Either may be the identity if its mask says so.
fn accumulate<S: Simd>(
    s: S,
    sum: &mut StoredPoint,
    sum_is_identity: &mut Line,
    term: &StoredPoint,
    term_is_identity: &Line,
) {
    s.run(
        #[inline(always)]
        || {
            let (a, b) = (Jacobian::load(s, sum), Jacobian::load(s, term));
            let (no_a, no_b) = (s.load(sum_is_identity), s.load(term_is_identity));
            b.when(no_a, a.when(no_b, a.add_distinct(b))).store(sum);
            *sum_is_identity = s.store(s.and(no_a, no_b));
        },
    );
}

fn negate<S: Simd>(s: S, point: &mut StoredPoint, mask: &Line) {
    s.run(
        #[inline(always)]
        || Jacobian::load(s, point).negate_when(s, s.load(mask)).store(point),
    );
}
