//! Eight exponentiations at once: line `i` holds limb `i` of each, with its own modulus.
//!
//! Products are formed column by column from tiles of 10 by 10 limbs. A tile's 20 sums, 10 limbs of
//! one factor and one limb of the other fill 31 of the 32 registers, whatever the modulus's size.
//!
//! Bounds, for `n ≤ 80` limbs and `R = 2^(52n) ≥ 4N`. Operands below `2N` give a result below
//! `4N²/R + N ≤ 2N`, so nothing is ever subtracted. A column sums at most `2n` halves of limb
//! products, as many again in the reduction, and a carry: less than `321·2^52 < 2^61`.

use std::array;

use super::simd::{LANES, LIMB_BITS, LIMB_MASK, Line, Lines, Simd};
use crate::modexp::layout;
use crate::modexp::window::{self, Kernel};
use crate::vector::{Vectors, unroll, zero_lines};
use crate::words::{self, Words};
use crate::{Modulus, Residue};

const TILE: usize = 10;
const SPARE_BITS: usize = 2;

type Tile = [Line; TILE];
/// The running sums of one column of tiles, then of the next.
type Sums<S> = [<S as Vectors>::Vector; 2 * TILE];

/// Moduli with the same number of limbs can share a pass.
pub(super) fn limbs(modulus: &Modulus) -> usize {
    (modulus.bits() as usize + SPARE_BITS).div_ceil(LIMB_BITS).next_multiple_of(TILE)
}

/// Vector multiplications for each exponent bit: one squaring and a share of a product.
pub(super) fn cost(modulus: &Modulus) -> usize {
    let n = limbs(modulus);
    3 * n * n + 4 * n * n / WINDOW
}

/// A wider window's table would not fit the first-level cache.
const WINDOW: usize = 4;

pub(super) struct Lanes<S> {
    s: S,
    moduli: Lines,
    /// `-1/N` modulo `2^52`, in the low bits.
    factors: Line,
    /// A double-length product, its carries not yet propagated.
    product: Lines,
    /// The multiple of `N` that clears the product's low half.
    quotient: Lines,
}

impl<S: Simd> Kernel for Lanes<S> {
    type Line = Line;
    const OPERANDS: usize = LANES;
    const WINDOW: usize = WINDOW;

    fn lines(&self) -> usize {
        self.moduli.len()
    }

    fn r_bits(&self) -> usize {
        LIMB_BITS * self.lines()
    }

    fn encode(&self, number: &[u64]) -> Words {
        layout::split(number, LIMB_BITS, self.lines())
    }

    fn decode(&self, modulus: &Modulus, limbs: impl Iterator<Item = u64>) -> Residue {
        // A result is below `2N`, so it needs no general reduction.
        let len = modulus.words().len();
        let mut result = words::pack(limbs, LIMB_BITS, len + 1);
        let carry = result[len] != 0;
        words::subtract_excess(&mut result[..len], carry, modulus.words());
        modulus.wrap(Words::new(result[..len].into()))
    }

    fn multiply(&mut self, x: &mut [Line], y: &[Line]) {
        let (s, out) = (self.s, self.product.as_chunks_mut().0);
        s.run(
            #[inline(always)]
            || product(s, out, x.as_chunks().0, y.as_chunks().0),
        );
        self.reduce(x);
    }

    fn square(&mut self, x: &mut [Line]) {
        let (s, out) = (self.s, self.product.as_chunks_mut().0);
        s.run(
            #[inline(always)]
            || square(s, out, x.as_chunks().0),
        );
        self.reduce(x);
    }

    fn select(&self, out: &mut [Line], table: &[Line], indexes: &Line) {
        window::scan::<S, TILE>(self.s, out, table, indexes);
    }
}

impl<S: Simd> Lanes<S> {
    pub(super) fn new(s: S, moduli: &[&Modulus]) -> Self {
        let len = limbs(moduli[0]);
        assert!(moduli.iter().all(|modulus| limbs(modulus) == len));
        let split = moduli.iter().map(|modulus| layout::split(modulus.words(), LIMB_BITS, len));
        Self {
            s,
            moduli: layout::interleave(&Vec::from_iter(split), len),
            factors: Line(array::from_fn(|i| words::montgomery_factor(moduli[i].words()[0]))),
            product: zero_lines(2 * len),
            quotient: zero_lines(len),
        }
    }

    /// Montgomery's reduction of `self.product`.
    fn reduce(&mut self, out: &mut [Line]) {
        let Self { s, moduli, factors, product, quotient } = self;
        let (s, n, quotient) = (*s, moduli.as_chunks().0, quotient.as_chunks_mut().0);
        let (low, high) = product.as_chunks().0.split_at(n.len());
        s.run(
            #[inline(always)]
            || {
                let mut sums = [s.splat(0); 2 * TILE];
                for (column, tile) in low.iter().enumerate() {
                    add_tile(s, &mut sums, tile);
                    add_column(s, &mut sums, &quotient[..column], &n[1..=column]);
                    clear_column(s, &mut sums, &mut quotient[column], &n[0], factors);
                    next_column(s, &mut sums);
                }
                for (column, (tile, out)) in
                    high.iter().zip(out.as_chunks_mut::<TILE>().0).enumerate()
                {
                    add_tile(s, &mut sums, tile);
                    add_column(s, &mut sums, &quotient[column + 1..], &n[column + 1..]);
                    unroll!(for i in 0..TILE => {
                        sums[i + 1] = s.add(sums[i + 1], s.carry(sums[i]));
                        out[i] = s.store(s.and(sums[i], s.splat(LIMB_MASK)));
                    });
                    next_column(s, &mut sums);
                }
            },
        );
    }
}

#[inline(always)]
fn product<S: Simd>(s: S, out: &mut [Tile], a: &[Tile], b: &[Tile]) {
    let mut sums = [s.splat(0); 2 * TILE];
    for (column, out) in out.iter_mut().enumerate() {
        let tiles = (column + 1).saturating_sub(a.len())..a.len().min(column + 1);
        add_column(s, &mut sums, &a[tiles.clone()], &b[tiles]);
        unroll!(for i in 0..TILE => out[i] = s.store(sums[i]));
        next_column(s, &mut sums);
    }
}

/// Forms each product of two different limbs once, doubles the sums, and adds the limbs' squares.
#[inline(always)]
fn square<S: Simd>(s: S, out: &mut [Tile], a: &[Tile]) {
    let mut sums = [s.splat(0); 2 * TILE];
    for (column, out) in out.iter_mut().enumerate() {
        let (first, end) = ((column + 1).saturating_sub(a.len()), a.len().min(column + 1));
        add_column(s, &mut sums, &a[first..column.div_ceil(2)], &a[column / 2 + 1..end]);
        let middle = &a[column / 2];
        if column % 2 == 0 {
            let limbs = load_tile(s, middle);
            unroll!(for row in 0..TILE => add_row(s, &mut sums, &limbs, row + 1, limbs[row], row));
        }
        let limbs = &middle[column % 2 * TILE / 2..];
        unroll!(for i in 0..TILE / 2 => {
            let (limb, even, odd) = (s.load(&limbs[i]), sums[2 * i], sums[2 * i + 1]);
            out[2 * i] = s.store(s.add_low(s.add(even, even), limb, limb));
            out[2 * i + 1] = s.store(s.add_high(s.add(odd, odd), limb, limb));
        });
        next_column(s, &mut sums);
    }
}

/// Adds the multiple of `n` that makes the column zero, and carries into the next.
///
/// Each digit waits for the one before, and the CPU starts the oldest work first. So a row begins
/// with what the next digit needs, and asks for that digit before the bulk of its own products.
#[inline(always)]
fn clear_column<S: Simd>(s: S, sums: &mut Sums<S>, quotient: &mut Tile, n: &Tile, factors: &Line) {
    let n = load_tile(s, n);
    quotient[0] = s.store(s.add_low(s.splat(0), sums[0], s.load(factors)));
    unroll!(for row in 0..TILE => {
        let digit = s.load(&quotient[row]);
        // Adding digit·n[0] rounds this sum up to a multiple of 2^52, so its carry is known early.
        let carry = s.carry(s.add(sums[row], s.splat(LIMB_MASK)));
        sums[row + 1] = s.add(s.add_low(sums[row + 1], n[1], digit), s.add_high(carry, n[0], digit));
        sums[row + 2] = s.add_high(sums[row + 2], n[1], digit);
        if let Some(next) = quotient.get_mut(row + 1) {
            *next = s.store(s.add_low(s.splat(0), sums[row + 1], s.load(factors)));
        }
        add_row(s, sums, &n, 2, digit, row);
    });
}

/// Adds the products of the tiles of `a`, first to last, with those of `b`, last to first.
#[inline(always)]
fn add_column<S: Simd>(s: S, sums: &mut Sums<S>, a: &[Tile], b: &[Tile]) {
    for (a, b) in a.iter().zip(b.iter().rev()) {
        let b = load_tile(s, b);
        unroll!(for row in 0..TILE => add_row(s, sums, &b, 0, s.load(&a[row]), row));
    }
}

/// Adds `factor` times the limbs from `first` up, moved up by `row` places.
#[inline(always)]
fn add_row<S: Simd>(
    s: S,
    sums: &mut Sums<S>,
    limbs: &[S::Vector; TILE],
    first: usize,
    factor: S::Vector,
    row: usize,
) {
    unroll!(for i in 0..TILE => if i >= first {
        sums[row + i] = s.add_low(sums[row + i], limbs[i], factor);
    });
    unroll!(for i in 0..TILE => if i >= first {
        sums[row + i + 1] = s.add_high(sums[row + i + 1], limbs[i], factor);
    });
}

#[inline(always)]
fn add_tile<S: Simd>(s: S, sums: &mut Sums<S>, tile: &Tile) {
    unroll!(for i in 0..TILE => sums[i] = s.add(sums[i], s.load(&tile[i])));
}

#[inline(always)]
fn next_column<S: Simd>(s: S, sums: &mut Sums<S>) {
    unroll!(for i in 0..TILE => (sums[i], sums[TILE + i]) = (sums[TILE + i], s.splat(0)));
}

#[inline(always)]
fn load_tile<S: Simd>(s: S, tile: &Tile) -> [S::Vector; TILE] {
    let mut limbs = [s.splat(0); TILE];
    unroll!(for i in 0..TILE => limbs[i] = s.load(&tile[i]));
    limbs
}
