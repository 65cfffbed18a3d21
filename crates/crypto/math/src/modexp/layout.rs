//! Numbers as limbs, and limbs as the lanes of vectors.

use crate::vector::{Lines, VectorLine, zero_lines};
use crate::words::{self, Words};
use crate::{Modulus, Residue};

/// The lowest `len` limbs of `number`, each of `width` bits.
pub(crate) fn split(number: &[u64], width: usize, len: usize) -> Words {
    Words::new((0..len).map(|index| words::field(number, width * index, width)).collect())
}

/// Finishes the reduction of a kernel's result, which is at most a word longer than the modulus.
pub(crate) fn join(modulus: &Modulus, limbs: impl Iterator<Item = u64>, width: usize) -> Residue {
    modulus.reduce_words(&words::pack(limbs, width, modulus.words().len() + 1))
}

/// Fills `len` lines with the lowest limb of every number, then the next of each, and so on.
///
/// So one number lies across the lanes, and as many numbers as lanes have a lane each.
pub(crate) fn interleave<L: VectorLine>(numbers: &[Words], len: usize) -> Lines<L> {
    let mut lines = zero_lines::<L>(len);
    for (first, limbs) in numbers.iter().enumerate() {
        for (index, &limb) in (first..).step_by(numbers.len()).zip(limbs.iter()) {
            lines[index / L::LANES].lanes_mut()[index % L::LANES] = limb;
        }
    }
    lines
}

/// The limbs of the number at `index`, out of `count` that are interleaved.
pub(crate) fn limbs_of<L: VectorLine>(
    lines: &[L],
    index: usize,
    count: usize,
) -> impl Iterator<Item = u64> {
    lines.iter().flat_map(L::lanes).copied().skip(index).step_by(count)
}

/// `rows` numbers of `len` limbs, of which number `i` is `2^(width·(i - rows)) mod N`.
///
/// Multiplying limb `i` of a product by number `i` divides it by `2^(width·rows)`, and no limb waits
/// for another as in Montgomery's reduction. The table is cheap beside an exponentiation, and
/// keeping it would take up to 50 KB for each key.
pub(crate) fn fold_table(modulus: &Modulus, width: usize, len: usize, rows: usize) -> Words {
    let (factor, mask) = (words::montgomery_factor(modulus.words()[0]), (1 << width) - 1);
    let (modulus, one) = (split(modulus.words(), width, len), split(&[1], width, len));
    let (mut table, wide) = (words::zero(rows * len), u128::from);
    let mut next = &one[..];
    // Each row is one Montgomery step from the next.
    for row in table.rchunks_exact_mut(len) {
        let digit = wide(factor.wrapping_mul(next[0]) & mask);
        let mut carry = ((digit * wide(modulus[0]) + wide(next[0])) >> width) as u64;
        for (limb, (&n, &above)) in row.iter_mut().zip(modulus.iter().zip(next).skip(1)) {
            let sum = digit * wide(n) + wide(above + carry);
            (*limb, carry) = (sum as u64 & mask, (sum >> width) as u64);
        }
        row[len - 1] = carry;
        next = row;
    }
    table
}
