//! Scalar multiplication with odd digits from -31 to 31, a scalar to each lane (Joye and Tunstall,
//! "Exponent recoding and regular exponentiation algorithms", 2009).
//!
//! No digit is zero and the highest is always 1, so every step adds two real points, whatever the
//! scalar. A sum that waited at the identity would compute on zeros, which some CPUs do faster.
//!
//! An even scalar `k` is replaced by its odd distance from the order `n`. After digit `i` the sum is
//! `a·P` for `a = (k >> 5i) | 1`, made by adding `d·P` to `(a - d)·P`, where `d = (a mod 64) - 32`.

use std::array;
use std::hint::black_box;

use subtle::{Choice, ConditionallySelectable};
use zeroize::Zeroizing;

use super::field::{Field, MAX_LANES, Plain};
use crate::p256::subtract;
use crate::vector::VectorLine;
use crate::words;

pub(super) const WINDOW: usize = 5;
const TABLE_LEN: usize = 1 << (WINDOW - 1);
/// The digits below the highest, which stands at bit 255.
const DIGITS: usize = 255 / WINDOW;

/// A point of `N` coordinates in each lane.
pub(super) type Point<F, const N: usize> = [<F as Field>::Stored; N];
/// Entry `i` is `2i + 1` times a point.
type Table<F, const N: usize> = Zeroizing<Vec<Point<F, N>>>;

/// A curve's formulas over a field, each as a kernel of its own.
pub(super) trait Curve<F: Field, const N: usize>: Copy {
    fn field(self) -> F;
    fn double(self, point: &mut Point<F, N>, times: usize);
    fn add(self, sum: &mut Point<F, N>, term: &Point<F, N>);
    /// Negates the lanes where `mask` is all ones.
    fn negate(self, point: &mut Point<F, N>, mask: &F::Line);
}

pub(super) fn multiply<F: Field, const N: usize>(
    curve: impl Curve<F, N>,
    point: &mut Point<F, N>,
    scalars: &Scalars<F>,
) {
    multiply_short(curve, point, scalars, DIGITS);
}

/// For odd scalars below `2^(5·digits + 1)`.
pub(super) fn multiply_short<F: Field, const N: usize>(
    curve: impl Curve<F, N>,
    point: &mut Point<F, N>,
    scalars: &Scalars<F>,
    digits: usize,
) {
    let table = odd_multiples(curve, point);
    for position in (0..digits).rev() {
        curve.double(point, WINDOW);
        scalars.add_digit(curve, point, &table, position);
    }
    curve.negate(point, &scalars.is_negated);
}

/// A table for each digit of one public point, which spares every doubling when many scalars share it.
///
/// Step `i` adds `2^(5i)` times what the ladder does.
pub(super) struct Comb<F: Field, const N: usize> {
    tables: Vec<Table<F, N>>,
    /// The multiple for the highest digit.
    highest: Point<F, N>,
}

impl<F: Field, const N: usize> Comb<F, N> {
    pub(super) fn new(curve: impl Curve<F, N>, mut point: Point<F, N>) -> Self {
        let next_table = |_| {
            let table = odd_multiples(curve, &point);
            curve.double(&mut point, WINDOW);
            table
        };
        Self { tables: (0..DIGITS).map(next_table).collect(), highest: point }
    }

    pub(super) fn multiply(&self, curve: impl Curve<F, N>, scalars: &Scalars<F>) -> Point<F, N> {
        let mut product = self.highest;
        for (position, table) in self.tables.iter().enumerate().rev() {
            scalars.add_digit(curve, &mut product, table, position);
        }
        curve.negate(&mut product, &scalars.is_negated);
        product
    }
}

pub(super) struct Scalars<F: Field> {
    /// Whichever of `k`, `k - n` and `n - k` is odd and not negative.
    odd: Zeroizing<[Plain; MAX_LANES]>,
    /// All ones where that was `n - k`.
    is_negated: Zeroizing<F::Line>,
}

impl<F: Field> Scalars<F> {
    pub(super) fn new(order: &Plain, of_lane: impl Fn(usize) -> Zeroizing<Plain>) -> Self {
        let mut all = Self { odd: Zeroizing::default(), is_negated: Zeroizing::default() };
        let select = |a: &Plain, b: &Plain, is_b| -> Plain {
            array::from_fn(|i| u64::conditional_select(&a[i], &b[i], is_b))
        };
        for lane in 0..F::LANES {
            let k = of_lane(lane);
            let ((excess, is_below), (shortfall, _)) = (subtract(&k, order), subtract(order, &k));
            let is_even = Choice::from(!k[0] as u8 & 1);
            all.odd[lane] = select(&k, &select(&excess, &shortfall, is_below), is_even);
            all.is_negated.lanes_mut()[lane].conditional_assign(&u64::MAX, is_even & is_below);
        }
        all
    }

    fn add_digit<const N: usize>(
        &self,
        curve: impl Curve<F, N>,
        sum: &mut Point<F, N>,
        table: &Table<F, N>,
        position: usize,
    ) {
        let (mut indexes, mut is_negative) = <(F::Line, F::Line)>::default();
        for (lane, k) in self.odd[..F::LANES].iter().enumerate() {
            let upper_bits = words::field(k, WINDOW * position + 1, WINDOW);
            // Hidden, so that the optimiser cannot turn the mask into a branch.
            let mask = black_box((upper_bits >> (WINDOW - 1)).wrapping_sub(1));
            indexes.lanes_mut()[lane] = (upper_bits ^ mask) % TABLE_LEN as u64;
            is_negative.lanes_mut()[lane] = mask;
        }
        let mut term = [F::Stored::default(); N];
        curve.field().scan(&mut term, table.as_flattened(), &indexes);
        curve.negate(&mut term, &is_negative);
        curve.add(sum, &term);
    }
}

fn odd_multiples<F: Field, const N: usize>(
    curve: impl Curve<F, N>,
    point: &Point<F, N>,
) -> Table<F, N> {
    let (mut table, mut twice) = (Zeroizing::new(vec![*point; TABLE_LEN]), *point);
    curve.double(&mut twice, 1);
    for i in 1..TABLE_LEN {
        table[i] = table[i - 1];
        curve.add(&mut table[i], &twice);
    }
    table
}
