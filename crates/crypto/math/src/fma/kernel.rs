//! Products modulo `N` of one, two or four pairs of numbers, each with its own `N`.

use super::columns::{Columns, Factors, Radix};
use super::floats::{Floats, LANES, Line, TILE, flatten};
use super::limbs::Format;
use crate::modexp::layout;
use crate::modexp::window::{self, Kernel};
use crate::vector::{Lines, unroll, zero_lines};
use crate::words::Words;
use crate::{Modulus, Residue};

/// The kernel whose vectors hold `SPAN` limbs of each number.
pub(super) struct Folding<S, const SPAN: usize> {
    s: S,
    format: Format,
    /// The fold table in tiles: the highest tile of every row, then the next lower, and so on.
    pub(super) table: Lines<Line>,
    /// See [`Factors::shifted`].
    shifted: Lines<Line>,
    /// The limbs of a product's low half, as they are folded.
    digits: Lines<Line>,
}

impl<S: Floats, const SPAN: usize> Kernel for Folding<S, SPAN> {
    type Line = Line;
    const OPERANDS: usize = LANES / SPAN;
    const WINDOW: usize = if SPAN == 1 { 4 } else { 5 };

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

impl<S: Floats, const SPAN: usize> Folding<S, SPAN> {
    /// The limbs in a tile.
    const BLOCK: usize = Columns::<S, SPAN>::COUNT;
    const MARGIN: usize = Columns::<S, SPAN>::MARGIN;

    pub(super) fn new(s: S, moduli: &[&Modulus]) -> Self {
        let format = Format::of(moduli[0]);
        assert!(moduli.iter().all(|modulus| Format::of(modulus) == format));
        let padded = format.reduced.next_multiple_of(Self::BLOCK);
        let tiled_table = |modulus: &&Modulus| {
            let mut rows = layout::fold_table(modulus, format.bits, format.reduced, Self::BLOCK);
            let mut tiled = crate::words::zero(padded * Self::BLOCK);
            for (index, row) in rows.chunks_exact_mut(format.reduced).enumerate() {
                format.balance(row);
                let tiles = tiled.rchunks_exact_mut(Self::BLOCK * Self::BLOCK);
                for (limbs, tile) in row.chunks(Self::BLOCK).zip(tiles) {
                    tile[index * Self::BLOCK..][..limbs.len()].copy_from_slice(limbs);
                }
            }
            tiled
        };
        let tables = Vec::from_iter(moduli.iter().map(tiled_table));
        let lines = TILE * format.len().div_ceil(Self::BLOCK);
        Self {
            s,
            format,
            table: layout::interleave(&tables, padded * TILE),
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
        let Self { s, format, table, shifted, digits } = self;
        let (block, limb, len) = (Self::BLOCK, LANES / SPAN, format.len());
        let (table, tiles) = (table.as_chunks::<TILE>().0, digits.len() / TILE);
        // The low half ends with a tile, so it begins with this many empty columns.
        let empty = tiles * block - len;
        let top_width = format.reduced.div_ceil(SPAN) - (table.len() / block - 1) * TILE;
        let mut columns = Columns::<S, SPAN>::new(*s, Radix::new(format.bits));
        for tile in 0..2 * tiles {
            let (start, factors) = (tile * block, Factors { x, shifted, len: len as isize });
            match IS_SQUARE {
                true => columns.add_square(&factors, start as isize - empty as isize),
                false => columns.add_product(&factors, start as isize - empty as isize),
            }
            if 2 * len > 62 {
                columns.settle();
            }

            // The digit just below this tile meets the table's last row.
            let oldest = start as isize - table.len() as isize;
            let from = oldest.max(empty as isize) as usize;
            let to = start.min(tiles * block);
            if from < to {
                let split = (oldest + block as isize).clamp(from as isize, to as isize) as usize;
                let rows = &table[(from as isize - oldest) as usize..];
                let (top_rows, rows) = rows.split_at(split - from);
                let (top, rest) =
                    flatten(digits)[limb * from..limb * to].split_at(limb * (split - from));
                unroll!(for i in 0..TILE => if top_width == i + 1 {
                    columns.add_folds(top, top_rows, i + 1);
                });
                columns.add_folds(rest, rows, TILE);
            }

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
