//! Products modulo `N` of one, two or four pairs of numbers, each with its own `N`.
//!
//! Let `β = 2^b` be the radix and `n` the limbs of an operand, so that `R = β^n`. The product is formed
//! a tile of columns at a time. Each finished tile of its low half, of `k ≤ 24` limbs `t[i]`, folds into
//! the columns above it as the sum of `t[i]·(β^(i - k) mod N)`. Unlike Montgomery's digits, these
//! limbs do not wait for each other.
//!
//! Values. An operand is at most `16βN` in size, and `128βN ≤ R`. So the product over `R` is at most
//! `2βN`. The last tile's fold adds about `k·(β/2)·N`, and earlier ones far less: under `15βN` in all.
//!
//! Sums. A limb is at most `β/2 + 256` in size, and a high sum has room for `2^(53 - b)` products of
//! limbs of `β/2`, which is more than `n`. A low sum gains `β/2` from each of `2n` products and, when it
//! is settled, `β/4` from each of `n` high halves. That is within `2^53` for `n ≤ 49` limbs of 47 bits,
//! and for `n ≤ 101` of 46.

use super::columns::{Carries, Columns, Factors};
use super::floats::{Floats, LANES, Line, TILE, limbs};
use super::folds::{self, Folds};
use super::limbs::Format;
use crate::modexp::layout;
use crate::modexp::window::{self, Kernel};
use crate::vector::{Lines, unroll, zero_lines};
use crate::words::Words;
use crate::{Modulus, Residue};

/// The kernel whose vectors hold `SPAN` limbs of each of `N` numbers.
pub(super) struct Folding<S, const N: usize, const SPAN: usize> {
    s: S,
    format: Format,
    /// As they are at the start of each product.
    carries: Carries,
    /// One for each tile of a product.
    folds: Vec<Folds>,
    /// Every modulus's [`folds::table`], interleaved.
    table: Lines<Line>,
    /// See [`Factors::shifted`].
    shifted: Lines<Line>,
    /// The limbs of a product's low half, as they are folded.
    digits: Lines<Line>,
}

impl<S: Floats, const N: usize, const SPAN: usize> Kernel for Folding<S, N, SPAN> {
    type Line = Line;
    const OPERANDS: usize = N;
    const WINDOW: usize = 5;

    fn lines(&self) -> usize {
        self.digits.len()
    }

    fn r_bits(&self) -> usize {
        self.format.r_bits()
    }

    fn encode(&self, number: &[u64]) -> Words {
        self.format.encode(number)
    }

    fn decode(&self, modulus: &Modulus, limbs: impl Iterator<Item = u64>) -> Residue {
        self.format.decode(modulus, limbs)
    }

    fn multiply(&mut self, x: &mut [Line], y: &[Line]) {
        self.s.run(
            #[inline(always)]
            || {
                self.write_shifted::<false>(y);
                self.reduced_product::<false>(x);
            },
        );
    }

    fn square(&mut self, x: &mut [Line]) {
        self.s.run(
            #[inline(always)]
            || {
                self.write_shifted::<true>(x);
                self.reduced_product::<true>(x);
            },
        );
    }

    fn select(&self, out: &mut [Line], table: &[Line], indexes: &Line) {
        window::scan::<S, TILE>(self.s, out, table, indexes);
    }
}

impl<S: Floats, const N: usize, const SPAN: usize> Folding<S, N, SPAN> {
    /// The limbs in a tile.
    const BLOCK: usize = Columns::<S, N, SPAN>::COUNT;
    const MARGIN: usize = Columns::<S, N, SPAN>::MARGIN;

    pub(super) fn new(s: S, moduli: &[&Modulus]) -> Self {
        const { assert!(N * SPAN == LANES) };
        let format = Format::of(moduli[0]);
        assert!(moduli.iter().all(|modulus| Format::of(modulus) == format));
        let tables =
            Vec::from_iter(moduli.iter().map(|modulus| folds::table(modulus, Self::BLOCK)));
        let lines = TILE * format.len().div_ceil(Self::BLOCK);
        Self {
            s,
            format,
            carries: Carries::new(format.bits),
            folds: folds::schedule(format, Self::BLOCK),
            table: layout::interleave(&tables, tables[0].len() / SPAN),
            shifted: zero_lines(SPAN * lines + 3 * Self::MARGIN),
            digits: zero_lines(lines),
        }
    }

    #[inline(always)]
    fn write_shifted<const DOUBLED: bool>(&mut self, y: &[Line]) {
        let (s, zero) = (self.s, self.s.constant(0.0));
        let out = self.shifted[Self::MARGIN + 1 - SPAN..].as_chunks_mut::<SPAN>().0;
        let (out, mut below) = (&mut out[..=y.len()], zero);
        for (out, line) in out.iter_mut().zip(y) {
            let limbs = s.load(line);
            let limbs = if DOUBLED { s.sum(limbs, limbs) } else { limbs };
            write_shifts(s, out, below, limbs);
            below = limbs;
        }
        write_shifts(s, &mut out[y.len()], below, zero);
    }

    /// Replaces `x` with its product with the shifted factor, over `R`.
    #[inline(always)]
    fn reduced_product<const IS_SQUARE: bool>(&mut self, x: &mut [Line]) {
        let Self { s, format, carries, folds, table, shifted, digits } = self;
        let (len, table, tiles) = (format.len(), table.as_chunks::<TILE>().0, folds.len() / 2);
        let top_width = (format.reduced.div_ceil(SPAN) - 1) % TILE + 1;
        let mut carries = *carries;
        let mut columns = Columns::<S, N, SPAN>::new(*s, &mut carries);
        for (tile, Folds { digits: [top, rest], row, is_crowded }) in folds.iter().enumerate() {
            // The low half ends with a tile, so the first may begin with empty columns.
            let end = len + Self::BLOCK * (tile + 1) - Self::BLOCK * tiles;
            let factors = Factors { limbs: &limbs(x)[..len], shifted };
            if IS_SQUARE {
                columns.add_square(&factors, end);
            } else if tile < tiles {
                columns.add_low_product(&factors, end);
            } else {
                columns.add_high_product(&factors, end - Self::BLOCK - len, len);
            }
            if *is_crowded {
                columns.settle();
            }

            let (mut rows, known) = (&table[*row..], limbs(digits));
            if !top.is_empty() {
                let top_rows = rows.split_off(..top.len()).expect("each digit has a row");
                unroll!(for i in 0..TILE => if top_width == i + 1 {
                    columns.add_folds(&known[top.clone()], top_rows, i + 1);
                });
            }
            columns.add_folds(&known[rest.clone()], rows, TILE);

            // No later tile reads the limbs of `x` that this one replaces.
            let out = if tile < tiles {
                &mut digits[tile * TILE..]
            } else {
                &mut x[(tile - tiles) * TILE..]
            };
            columns.finish(out.first_chunk_mut().expect("numbers are whole tiles"));
        }
    }
}

#[inline(always)]
fn write_shifts<S: Floats, const SPAN: usize>(
    s: S,
    out: &mut [Line; SPAN],
    below: S::Vector,
    limbs: S::Vector,
) {
    unroll!(for i in 0..SPAN => {
        out[i] = s.store(s.shift_up(below, limbs, (SPAN - 1 - i) * LANES / SPAN));
    });
}
