//! The sums of a tile of neighbouring columns of a product, held in registers.
//!
//! A vector holds `SPAN` neighbouring limbs of each of `N` numbers, so a tile has `6·SPAN`
//! columns. A *row* is one limb of one factor times the limbs of the other that fall in the tile.

use std::hint::black_box;
use std::mem;
use std::ops::Range;

use super::floats::{BIAS_IN_RADIXES, Floats, LANES, Line, Sums, TILE};
use crate::vector::unroll;

/// The factors of a product.
pub(super) struct Factors<'a, const N: usize> {
    /// The limbs of one, of which there is an odd number.
    pub(super) limbs: &'a [[u64; N]],
    /// Line `i` holds the other's limbs from `i - MARGIN` up. For a square they are doubled.
    pub(super) shifted: &'a [Line],
}

pub(super) struct Columns<'a, S: Floats, const N: usize, const SPAN: usize> {
    s: S,
    sums: Sums<S::Vector>,
    carries: &'a mut Carries,
}

/// What only the end of a tile needs.
///
/// It is reached through `black_box`, or the compiler would keep it in registers and spill the sums.
#[derive(Clone, Copy, Default)]
pub(super) struct Carries {
    bias: Line,
    radix_inverse: Line,
    /// The last vectors of high halves and of carries, whose top limbs belong to the next.
    below: [Line; 2],
    /// What [`Columns::settle`] has moved out of this tile and into the next.
    settled: Line,
}

impl Carries {
    /// For the start of a product, in limbs of `bits`.
    pub(super) fn new(bits: usize) -> Self {
        let radix = (1u64 << bits) as f64;
        let [bias, radix_inverse] =
            [BIAS_IN_RADIXES * radix, 1.0 / radix].map(|it| Line([it.to_bits(); LANES]));
        Self { bias, radix_inverse, ..Self::default() }
    }
}

impl<'a, S: Floats, const N: usize, const SPAN: usize> Columns<'a, S, N, SPAN> {
    pub(super) const COUNT: usize = TILE * SPAN;
    /// The zero limbs on each side of a factor, into which a row may reach.
    pub(super) const MARGIN: usize = Self::COUNT;
    /// The shifted lines from a row's first to its last.
    const REACH: usize = SPAN * (TILE - 1) + 1;

    #[inline(always)]
    pub(super) fn new(s: S, carries: &'a mut Carries) -> Self {
        let sums = Sums { high: [s.load(&carries.bias); TILE], low: [s.constant(0.0); TILE] };
        Self { s, sums, carries }
    }

    /// Adds a product's columns below `end`, in its low half.
    #[inline(always)]
    pub(super) fn add_low_product(&mut self, factors: &Factors<'_, N>, end: usize) {
        // The last rows begin inside the tile. In the lowest tile, some of them do not exist.
        let partial = Self::COUNT - SPAN;
        let lines = &factors.shifted[Self::MARGIN + 1 - Self::COUNT..];
        self.add_full_rows(&factors.limbs[..end.saturating_sub(partial)], &lines[partial..]);
        let lines = &lines[..partial + Self::REACH];
        unroll!(for i in 0..TILE - 1 => unroll!(for place in 0..SPAN => {
            let from_end = partial - (SPAN * i + place);
            if let Some(limb) = factors.limbs.get(end.wrapping_sub(from_end)) {
                self.add_row(i + 1..TILE, limb, &lines[from_end - 1..]);
            }
        }));
    }

    /// Adds the rows below `end` of the columns that begin `start` limbs into a product's high half.
    #[inline(always)]
    pub(super) fn add_high_product(&mut self, factors: &Factors<'_, N>, start: usize, end: usize) {
        // The first rows end inside the tile.
        let partial = Self::COUNT - SPAN;
        let (limbs, top) = (&factors.limbs[start + 1..end], Self::MARGIN + factors.limbs.len());
        let lines = &factors.shifted[top - partial..][..partial + Self::REACH];
        unroll!(for i in 0..TILE - 1 => unroll!(for place in 0..SPAN => {
            let row = SPAN * i + place;
            let Some(limb) = limbs.get(row) else { return };
            self.add_row(0..i + 1, limb, &lines[partial - 1 - row..]);
        }));
        self.add_full_rows(&limbs[partial..], &factors.shifted[top - limbs.len()..]);
    }

    /// Adds a square's columns below an odd `end`, forming each product of two limbs once.
    #[inline(always)]
    pub(super) fn add_square(&mut self, factors: &Factors<'_, N>, end: usize) {
        let (s, half, len) = (self.s, Self::COUNT / 2, factors.limbs.len());
        // The last `half` rows before this one have their own limb's square in the tile.
        let end_row = end.div_ceil(2);
        let lines = &factors.shifted[Self::MARGIN - Self::COUNT + end_row..];
        match end > len {
            true => {
                self.add_high_product(factors, end - Self::COUNT - len, len.min(end_row - half))
            }
            false => {
                self.add_full_rows(&factors.limbs[..end_row.saturating_sub(half)], &lines[half..])
            }
        }
        let lines = &lines[..half + Self::REACH];
        unroll!(for i in 0..TILE => unroll!(for place in 0..SPAN => {
            let (column, from_end) = (SPAN * i + place, half - (SPAN * i + place) / 2);
            if column % 2 == 1 && let Some(limb) = factors.limbs.get(end_row.wrapping_sub(from_end)) {
                // The square must not count twice, and the lower limbs have had their rows.
                let mut weights = Line::default();
                unroll!(for lane in 0..LANES => {
                    let halves = (lane / N + 1).saturating_sub(place).min(2);
                    weights.0[lane] = (halves as f64 / 2.0).to_bits();
                });
                let weighted = s.product(s.repeat(limb), s.load(&weights));
                s.add_row::<SPAN>(&mut self.sums, i..i + 1, weighted, &lines[from_end - 1 + SPAN * i..]);
                self.add_row(i + 1..TILE, limb, &lines[from_end - 1..]);
            }
        }));
    }

    /// The last of `limbs` has its row at the start of `lines`, and each earlier one a line further.
    #[inline(always)]
    fn add_full_rows(&mut self, limbs: &[[u64; N]], lines: &[Line]) {
        self.s.add_rows::<N, SPAN, -1>(&mut self.sums, limbs, lines);
    }

    #[inline(always)]
    fn add_row(&mut self, which: Range<usize>, limb: &[u64; N], lines: &[Line]) {
        if !which.is_empty() {
            let lines = &lines[SPAN * which.start..];
            self.s.add_row::<SPAN>(&mut self.sums, which, self.s.repeat(limb), lines);
        }
    }

    /// Adds each of `digits` times its row of `table`, of which `width` lines are not zero.
    #[inline(always)]
    pub(super) fn add_folds(&mut self, digits: &[[u64; N]], table: &[[Line; TILE]], width: usize) {
        if width == TILE {
            return self.s.add_rows::<N, 1, { TILE as isize }>(
                &mut self.sums,
                digits,
                table.as_flattened(),
            );
        }
        for (digit, lines) in digits.iter().zip(table) {
            self.s.add_row::<1>(&mut self.sums, 0..width, self.s.repeat(digit), lines);
        }
    }

    /// Moves the high halves into the low sums of the next columns, to make room for more products.
    #[inline(always)]
    pub(super) fn settle(&mut self) {
        let (s, sums, carries) = (self.s, &mut self.sums, black_box(&mut *self.carries));
        let mut below = s.constant(0.0);
        unroll!(for i in 0..TILE => {
            let high = move_up::<S, N>(s, &mut below, take_high(s, &mut sums.high[i], carries));
            sums.low[i] = s.sum(sums.low[i], high);
        });
        carries.settled = s.store(s.shift_up(below, s.constant(0.0), N));
    }

    /// Writes the columns as limbs, and starts on the next tile.
    ///
    /// A carry moves up by one limb and no further, so a limb may exceed half the radix by as much.
    #[inline(always)]
    pub(super) fn finish(&mut self, out: &mut [Line; TILE]) {
        let (s, sums, carries) = (self.s, &mut self.sums, black_box(&mut *self.carries));
        let (bias, inverse) = (s.load(&carries.bias), s.load(&carries.radix_inverse));
        let (mut high_below, mut carry_below) =
            (s.load(&carries.below[0]), s.load(&carries.below[1]));
        unroll!(for i in 0..TILE => {
            let low = mem::replace(&mut sums.low[i], s.constant(0.0));
            let high = move_up::<S, N>(s, &mut high_below, take_high(s, &mut sums.high[i], carries));
            // The column may be too long for a double, but its carry need only be near.
            let carry = s.round(s.rounded_sum(low, high), bias);
            let limb = s.sum(s.difference(low, carry), high);
            out[i] = s.store(s.mul_add(move_up::<S, N>(s, &mut carry_below, carry), inverse, limb));
        });
        carries.below = [s.store(high_below), s.store(carry_below)];
        sums.low[0] = s.load(&mem::take(&mut carries.settled));
    }
}

/// Empties a high sum, and returns it in radixes, as the next column up counts it.
#[inline(always)]
fn take_high<S: Floats>(s: S, high: &mut S::Vector, carries: &Carries) -> S::Vector {
    let high = mem::replace(high, s.load(&carries.bias));
    s.mul_add(high, s.load(&carries.radix_inverse), s.constant(-BIAS_IN_RADIXES))
}

/// Moves a stream of vectors up by one limb. `below` holds the one before.
#[inline(always)]
fn move_up<S: Floats, const N: usize>(s: S, below: &mut S::Vector, vector: S::Vector) -> S::Vector {
    s.shift_up(mem::replace(below, vector), vector, N)
}
