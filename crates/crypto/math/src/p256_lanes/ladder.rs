//! Scalar multiplication with odd digits from -31 to 31, a scalar to each lane (Joye and Tunstall,
//! "Exponent recoding and regular exponentiation algorithms", 2009).
//!
//! No digit is zero and the highest is always 1, so every step adds two real points, whatever the
//! scalar. A sum that waited at the identity would compute on zeros, which some CPUs do faster.
//!
//! An even scalar `k` is replaced by `n - k`, and its product negated. After digit `i` the sum is
//! `a·P` for `a = (k >> 5i) | 1`, made by adding `d·P` to `(a - d)·P`. The addition formula fails on
//! equal or opposite points, which takes `a ≡ 2d` or `a ≡ 0 (mod n)`, and so an `a` near `n`: the
//! last step. There `a = n + 2d` would need `d ≡ 15 (mod 64)`, which puts `a` above `n`. That leaves
//! `a = n`, the zero scalar, whose lane is marked.

use std::hint::black_box;

use subtle::{Choice, ConditionallySelectable, ConstantTimeEq};
use zeroize::Zeroizing;

use super::field::{Field, MAX_LANES, Plain};
use super::point::{Jacobian, StoredPoint};
use crate::p256::{ORDER, reduce_scalar, subtract};
use crate::vector::VectorLine;
use crate::words;

const WINDOW: usize = 5;
const TABLE_LEN: usize = 1 << (WINDOW - 1);
/// The digits below the highest, which stands at bit 255.
const DIGITS: usize = 255 / WINDOW;

/// Entry `i` is `2i + 1` times a point.
type Table<F> = Zeroizing<Vec<StoredPoint<F>>>;

/// Multiplies `point`. A lane whose scalar is zero, or whose point is off the curve, is left with
/// meaningless coordinates.
pub(super) fn multiply<F: Field>(f: F, point: &mut StoredPoint<F>, scalars: &Scalars<F>) {
    let table = odd_multiples(f, point);
    for position in (0..DIGITS).rev() {
        double(f, point, WINDOW);
        add_digit(f, point, &table, scalars, position);
    }
    negate(f, point, &scalars.was_even);
}

/// A table for each digit of one public point, which spares every doubling when many scalars share it.
///
/// Step `i` adds `2^(5i)` times what the ladder does, so the argument above holds here too.
pub(super) struct Comb<F: Field> {
    tables: Vec<Table<F>>,
    /// The multiple for the highest digit.
    highest: StoredPoint<F>,
}

impl<F: Field> Comb<F> {
    pub(super) fn new(f: F, mut point: StoredPoint<F>) -> Self {
        let next_table = |_| {
            let table = odd_multiples(f, &point);
            double(f, &mut point, WINDOW);
            table
        };
        Self { tables: (0..DIGITS).map(next_table).collect(), highest: point }
    }

    /// As [`multiply`], for this point.
    pub(super) fn multiply(&self, f: F, product: &mut StoredPoint<F>, scalars: &Scalars<F>) {
        *product = self.highest;
        for (position, table) in self.tables.iter().enumerate().rev() {
            add_digit(f, product, table, scalars, position);
        }
        negate(f, product, &scalars.was_even);
    }
}

pub(super) struct Scalars<F: Field> {
    /// Whichever of `k` and `n - k` is odd.
    odd: Zeroizing<[Plain; MAX_LANES]>,
    /// All ones where that was `n - k`.
    was_even: Zeroizing<F::Line>,
    /// All ones where `k` is a multiple of `n`.
    pub(super) is_zero: F::Line,
}

impl<F: Field> Scalars<F> {
    pub(super) fn new<'a>(of_lane: impl Fn(usize) -> &'a [u8; 32]) -> Self {
        let (odd, was_even, is_zero) = Default::default();
        let mut all = Self { odd, was_even, is_zero };
        let mask = |choice| u64::conditional_select(&0, &u64::MAX, choice);
        for lane in 0..F::LANES {
            let k = reduce_scalar(of_lane(lane));
            let ((opposite, _), is_even) = (subtract(&ORDER, &k), Choice::from(!k[0] as u8 & 1));
            all.odd[lane] =
                std::array::from_fn(|i| u64::conditional_select(&k[i], &opposite[i], is_even));
            all.was_even.lanes_mut()[lane] = mask(is_even);
            all.is_zero.lanes_mut()[lane] = mask(k.ct_eq(&[0; 4]));
        }
        all
    }
}

/// The digit is six bits of the scalar, the lowest of them set, less 32.
fn add_digit<F: Field>(
    f: F,
    sum: &mut StoredPoint<F>,
    table: &Table<F>,
    scalars: &Scalars<F>,
    position: usize,
) {
    let (mut indexes, mut is_negative) = <(F::Line, F::Line)>::default();
    for (lane, k) in scalars.odd[..F::LANES].iter().enumerate() {
        let upper_bits = words::field(k, WINDOW * position + 1, WINDOW);
        // Hidden, so that the optimiser cannot turn the mask into a branch.
        let mask = black_box((upper_bits >> (WINDOW - 1)).wrapping_sub(1));
        indexes.lanes_mut()[lane] = (upper_bits ^ mask) % TABLE_LEN as u64;
        is_negative.lanes_mut()[lane] = mask;
    }
    let mut term = StoredPoint::<F>::default();
    f.scan(&mut term, table.as_flattened(), &indexes);
    negate(f, &mut term, &is_negative);
    add(f, sum, &term);
}

fn odd_multiples<F: Field>(f: F, point: &StoredPoint<F>) -> Table<F> {
    let (mut table, mut twice) = (Zeroizing::new(vec![*point; TABLE_LEN]), *point);
    double(f, &mut twice, 1);
    for i in 1..TABLE_LEN {
        table[i] = table[i - 1];
        add(f, &mut table[i], &twice);
    }
    table
}

fn double<F: Field>(f: F, point: &mut StoredPoint<F>, times: usize) {
    f.run(
        #[inline(always)]
        || {
            for _ in 0..times {
                Jacobian::load(f, point).double().store(point);
            }
        },
    );
}

fn add<F: Field>(f: F, sum: &mut StoredPoint<F>, term: &StoredPoint<F>) {
    f.run(
        #[inline(always)]
        || Jacobian::load(f, sum).add_distinct(Jacobian::load(f, term)).store(sum),
    );
}

fn negate<F: Field>(f: F, point: &mut StoredPoint<F>, mask: &F::Line) {
    f.run(
        #[inline(always)]
        || Jacobian::load(f, point).negate_when(f, mask).store(point),
    );
}
