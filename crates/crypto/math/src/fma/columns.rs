//! The sums of a tile of neighbouring columns of a product, held in registers.
//!
//! A vector holds `SPAN` neighbouring limbs of each of `4/SPAN` numbers, so a tile has `6·SPAN`
//! columns. A *row* is one limb of one factor times the limbs of the other that fall in the tile.

use std::ops::Range;

use super::floats::{Floats, LANES, Line, Sums, TILE, flatten};
use crate::vector::unroll;

/// The factors of a product, which have `len` limbs each.
pub(super) struct Factors<'a> {
    pub(super) x: &'a [Line],
    /// Line `i` holds the other factor's limbs from `i - MARGIN` up. For a square they are doubled.
    pub(super) shifted: &'a [Line],
    pub(super) len: isize,
}

pub(super) struct Columns<S: Floats, const SPAN: usize> {
    s: S,
    sums: Sums<S::Vector>,
    radix: Radix,
    /// What the last tile left for this one: high halves of the product and of the fold, and carries.
    below: [S::Vector; 3],
}

/// Constants for one width of limb.
#[derive(Clone, Copy)]
pub(super) struct Radix {
    /// The middle of the doubles that are one radix apart.
    bias: f64,
    inverse: f64,
}

impl Radix {
    pub(super) fn new(bits: usize) -> Self {
        let radix = (1u64 << bits) as f64;
        Self { bias: BIAS_IN_RADIXES * radix, inverse: 1.0 / radix }
    }
}

const BIAS_IN_RADIXES: f64 = (3u64 << 51) as f64;

impl<S: Floats, const SPAN: usize> Columns<S, SPAN> {
    pub(super) const COUNT: usize = TILE * SPAN;
    /// The zero limbs on each side of a factor, into which a row may reach.
    pub(super) const MARGIN: usize = Self::COUNT;
    /// The lanes that hold one limb of every number.
    const LIMB: usize = LANES / SPAN;

    #[inline(always)]
    pub(super) fn new(s: S, radix: Radix) -> Self {
        let (zero, bias) = (s.constant(0.0), s.constant(radix.bias));
        Self { s, sums: Sums { high: [bias; TILE], low: [zero; TILE] }, radix, below: [zero; 3] }
    }

    /// Adds the columns from `first` up of a product.
    #[inline(always)]
    pub(super) fn add_product(&mut self, factors: &Factors<'_>, first: isize) {
        let full_end = first + SPAN as isize;
        self.add_leading_rows(factors, first, full_end.min(factors.len));
        if full_end < factors.len {
            unroll!(for i in 0..TILE => if i > 0 {
                let start = first + (SPAN * i) as isize;
                let rows = start.max(0)..factors.len.min(start + SPAN as isize);
                self.add_rows(factors, first, rows, i..TILE);
            });
        }
    }

    /// Adds the columns from an odd `first` up of a square, forming each product of two limbs once.
    #[inline(always)]
    pub(super) fn add_square(&mut self, factors: &Factors<'_>, first: isize) {
        let (s, diagonal) = (self.s, (first + 1) >> 1);
        self.add_leading_rows(factors, first, diagonal);
        // Each further row starts at its own limb's square, which must not count twice.
        unroll!(for i in 0..TILE => unroll!(for place in 0..SPAN => {
            let column = SPAN * i + place;
            let row = diagonal + column as isize / 2;
            if column % 2 == 1 && (0..factors.len).contains(&row) {
                let limb = s.repeat(&flatten(factors.x)[Self::LIMB * row as usize..][..Self::LIMB]);
                let lines = &factors.shifted[(Self::MARGIN as isize + first - row) as usize..];
                let mut weights = Line::default();
                unroll!(for lane in 0..LANES => {
                    let above = (lane / Self::LIMB + 1).saturating_sub(place).min(2);
                    weights.0[lane] = (above as f64 / 2.0).to_bits();
                });
                s.add_row::<SPAN>(&mut self.sums, i..i + 1, s.product(limb, s.load(&weights)), lines);
                s.add_row::<SPAN>(&mut self.sums, i + 1..TILE, limb, lines);
            }
        }));
    }

    /// Adds the rows below `end`, all of which reach the tile's lowest column.
    #[inline(always)]
    fn add_leading_rows(&mut self, factors: &Factors<'_>, first: isize, end: isize) {
        // The first row that reaches the vector `i`.
        let reaching = |i: usize| first + (SPAN * i) as isize + 1 - factors.len;
        if reaching(TILE - 1) > 0 {
            unroll!(for i in 0..TILE - 1 => {
                let rows = reaching(i).max(0)..reaching(i + 1).min(end);
                self.add_rows(factors, first, rows, 0..i + 1);
            });
        }
        self.add_rows(factors, first, reaching(TILE - 1).max(0)..end, 0..TILE);
    }

    #[inline(always)]
    fn add_rows(
        &mut self,
        factors: &Factors<'_>,
        first: isize,
        rows: Range<isize>,
        which: Range<usize>,
    ) {
        if rows.is_empty() {
            return;
        }
        let (s, reach) = (self.s, SPAN * (TILE - 1) + 1);
        let limbs =
            &flatten(factors.x)[Self::LIMB * rows.start as usize..Self::LIMB * rows.end as usize];
        let lowest = (Self::MARGIN as isize + first + 1 - rows.end) as usize;
        let lines = &factors.shifted[lowest..][..rows.len() + reach - 1];
        for (limb, lines) in limbs.chunks_exact(Self::LIMB).zip(lines.windows(reach).rev()) {
            s.add_row::<SPAN>(&mut self.sums, which.clone(), s.repeat(limb), lines);
        }
    }

    /// Adds each limb of `digits` times its row of `table`, of which `width` lines are not zero.
    #[inline(always)]
    pub(super) fn add_folds(&mut self, digits: &[u64], table: &[[Line; TILE]], width: usize) {
        for (digit, lines) in digits.chunks_exact(Self::LIMB).zip(table) {
            self.s.add_row::<1>(&mut self.sums, 0..width, self.s.repeat(digit), lines);
        }
    }

    /// Moves the high halves into the low sums of the next columns, to make room for more products.
    #[inline(always)]
    pub(super) fn settle(&mut self) {
        unroll!(for i in 0..TILE => {
            let high = self.take_high(i, 0);
            self.sums.low[i] = self.s.sum(self.sums.low[i], high);
        });
    }

    /// Writes the columns as limbs, and starts on the next tile.
    ///
    /// A carry moves up by one limb and no further, so a limb may exceed half the radix by as much.
    #[inline(always)]
    pub(super) fn finish(&mut self, out: &mut [Line; TILE]) {
        let s = self.s;
        let (bias, inverse) = (s.constant(self.radix.bias), s.constant(self.radix.inverse));
        unroll!(for i in 0..TILE => {
            let (low, high) = (self.sums.low[i], self.take_high(i, 1));
            // The column may be too long for a double, but its carry need only be near.
            let carry = s.difference(s.rounded_sum(s.rounded_sum(low, high), bias), bias);
            let limb = s.sum(s.difference(low, carry), high);
            out[i] = s.store(s.mul_add(self.move_up(carry, 2), inverse, limb));
            self.sums.low[i] = s.constant(0.0);
        });
    }

    /// Empties the high sum `i`, and returns the high halves that belong to its columns.
    #[inline(always)]
    fn take_high(&mut self, i: usize, stream: usize) -> S::Vector {
        let (s, Radix { bias, inverse }) = (self.s, self.radix);
        let high = s.mul_add(self.sums.high[i], s.constant(inverse), s.constant(-BIAS_IN_RADIXES));
        self.sums.high[i] = s.constant(bias);
        self.move_up(high, stream)
    }

    /// Moves a stream of vectors up by one limb.
    #[inline(always)]
    fn move_up(&mut self, vector: S::Vector, stream: usize) -> S::Vector {
        self.s.shift_up(std::mem::replace(&mut self.below[stream], vector), vector, Self::LIMB)
    }
}
