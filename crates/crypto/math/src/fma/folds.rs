//! The table through which a product's low half folds upwards, and the part of it that each tile needs.
//!
//! A *digit* is a finished limb of the low half. That half ends with a whole tile, so the lowest
//! digits may be empty.

use std::ops::Range;

use super::limbs::{Format, balance};
use crate::Modulus;
use crate::modexp::layout;
use crate::words::{self, Words};

/// The products of two limbs that a high sum always has room for.
const MAX_TERMS: usize = 63;

/// The digits that fold into one tile.
pub(super) struct Folds {
    /// Those that meet the table's highest tile, which may be narrow, and then the others.
    pub(super) digits: [Range<usize>; 2],
    /// The table's row for the first of them. Each further digit takes the next.
    pub(super) row: usize,
    /// Whether the product's terms and these together could overflow a high sum.
    pub(super) is_crowded: bool,
}

/// The [fold table](layout::fold_table) for tiles of `block` limbs, cut into rows of one tile: the
/// highest tile of every number, then the next lower, and so on.
pub(super) fn table(modulus: &Modulus, block: usize) -> Words {
    let Format { bits, reduced } = Format::of(modulus);
    let mut numbers = layout::fold_table(modulus, bits, reduced, block);
    let mut rows = words::zero(reduced.next_multiple_of(block) * block);
    for (index, number) in numbers.chunks_exact_mut(reduced).enumerate() {
        balance(number, bits);
        for (limbs, rows) in number.chunks(block).zip(rows.rchunks_exact_mut(block * block)) {
            rows[index * block..][..limbs.len()].copy_from_slice(limbs);
        }
    }
    rows
}

/// The folds for each tile of a product, lowest first.
pub(super) fn schedule(format: Format, block: usize) -> Vec<Folds> {
    let (len, rows) = (format.len(), format.reduced.next_multiple_of(block));
    let half = len.next_multiple_of(block);
    let of_tile = |start: usize| {
        // The digit just below the tile meets the table's last row.
        let to = start.min(half);
        let from = start.saturating_sub(rows).max(half - len).min(to);
        let split = (start + block).saturating_sub(rows).clamp(from, to);
        let from_middle = if start < half { half - start - block } else { start - half };
        Folds {
            digits: [from..split, split..to],
            row: (from + rows).saturating_sub(start),
            is_crowded: len - from_middle + (to - from) > MAX_TERMS,
        }
    };
    (0..2 * half).step_by(block).map(of_tile).collect()
}
