//! Extending the base transfers to hundreds: "SoftSpokenOT" (Roy, 2022), figure 9, over one bit.
//! Step numbers are those of `docs/design/dkls23.md`.

use std::hint::black_box;

use polyval::Polyval;
use polyval::universal_hash::UniversalHash;
use rand_core::CryptoRng;
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use super::base_ot::{COUNT, Received, Sent, bit};
use super::expander::{Block, Expander};
use super::pairs::Unchecked;
use crate::Transcript;

/// The bits of a block, which are the rows that it takes part in.
const BITS: usize = 128;

/// Names one multiplication, and so its session, its pair and who is Alice.
pub(super) type MultiplicationId = [u8; 32];

/// One side's rows of the extended transfers, with `Q_j = T_j ⊕ β_j·Δ`.
pub(super) struct Rows {
    pub rows: Zeroizing<Vec<u128>>,
    /// Binds every message of the transfers.
    pub transcript: [u8; 32],
}

/// Bob's result: the rows `T_j`, and his choices `β`.
pub(super) struct Chosen {
    pub rows: Rows,
    choices: Zeroizing<Vec<Block>>,
}

/// Bob's message: each column `u_i`, then `h(β)`, then each `h(t_i^0)`.
pub(super) const fn message_len(rows: usize) -> usize {
    (COUNT * column_len(rows) + 1 + COUNT) * size_of::<Block>()
}

/// The last block only masks the check.
const fn column_len(rows: usize) -> usize {
    rows / BITS + 1
}

/// Steps 1 to 4.
pub(super) fn extend(
    Sent(keys): &Sent,
    id: &MultiplicationId,
    rows: usize,
    rng: &mut dyn CryptoRng,
) -> (Chosen, Vec<u8>) {
    let (len, mut expander) = (column_len(rows), columns_of(id));
    let mut choices = Zeroizing::new(vec![Block::default(); len]);
    rng.fill_bytes(choices.as_flattened_mut());

    let mut columns = Zeroizing::new(vec![Block::default(); COUNT * len]);
    let mut message = vec![Block::default(); message_len(rows) / size_of::<Block>()];
    let (masked, hashes) = message.split_at_mut(COUNT * len);
    expander.fill(0, |index| keys[index][0], &mut columns, len);
    expander.fill(0, |index| keys[index][1], masked, len);
    for (column, masked) in columns.chunks(len).zip(masked.chunks_mut(len)) {
        for (masked, (own, choice)) in masked.iter_mut().zip(column.iter().zip(choices.iter())) {
            *masked = (word(masked) ^ word(own) ^ word(choice)).to_le_bytes();
        }
    }
    let check = Check::new(id, masked);
    for (hash, column) in hashes.iter_mut().zip(choices.chunks(len).chain(columns.chunks(len))) {
        *hash = check.hash(column).to_le_bytes();
    }
    let rows = Rows { rows: transpose(&columns), transcript: check.transcript(hashes) };
    (Chosen { rows, choices }, message.into_flattened())
}

/// Step 5: Alice's rows `Q_j`, from a message of [`message_len`].
pub(super) fn receive(
    Received { choices, keys }: &Received,
    id: &MultiplicationId,
    rows: usize,
    message: &[u8],
) -> Unchecked<Rows> {
    assert_eq!(message.len(), message_len(rows));
    let (len, mut expander) = (column_len(rows), columns_of(id));
    let (masked, hashes) = message.as_chunks().0.split_at(COUNT * len);
    let (check, mut errors) = (Check::new(id, masked), 0);

    let mut columns = Zeroizing::new(vec![Block::default(); COUNT * len]);
    expander.fill(0, |index| keys[index], &mut columns, len);
    for (index, (column, masked)) in columns.chunks_mut(len).zip(masked.chunks(len)).enumerate() {
        // Hidden from the optimiser, which might otherwise branch on it.
        let is_chosen = black_box(u128::from(bit(**choices, index)).wrapping_neg());
        for (own, masked) in column.iter_mut().zip(masked) {
            *own = (word(own) ^ word(masked) & is_chosen).to_le_bytes();
        }
        errors |= check.hash(column) ^ word(&hashes[1 + index]) ^ word(&hashes[0]) & is_chosen;
    }
    let rows = Rows { rows: transpose(&columns), transcript: check.transcript(hashes) };
    Unchecked::new(rows, errors.ct_eq(&0))
}

impl Chosen {
    pub(super) fn choice(&self, row: usize) -> u8 {
        self.choices.as_flattened()[row / 8] >> (row % 8) & 1
    }
}

/// The linear hash `h` of step 3. POLYVAL of one block is a product in GF(2^128).
struct Check {
    seed: [u8; 32],
    challenges: Vec<Polyval>,
}

impl Check {
    fn new(id: &MultiplicationId, masked: &[Block]) -> Self {
        let seed = Transcript::new("quorate ot check v1").bytes(id).bytes(masked.as_flattened());
        let (seed, len) = (seed.finish(), masked.len() / COUNT - 1);
        let mut keys = vec![Block::default(); len];
        Expander::new(&seed).fill(0, |_| [], &mut keys, len);
        Self { seed, challenges: keys.iter().map(|key| Polyval::new(key.into())).collect() }
    }

    fn hash(&self, column: &[Block]) -> u128 {
        let products = self.challenges.iter().zip(column).map(|(challenge, block)| {
            let mut product = challenge.clone();
            product.update(&[(*block).into()]);
            word(&product.finalize().into())
        });
        products.fold(word(&column[self.challenges.len()]), |sum, product| sum ^ product)
    }

    fn transcript(&self, hashes: &[Block]) -> [u8; 32] {
        let transcript = Transcript::new("quorate ot extension v1").bytes(self.seed);
        transcript.bytes(hashes.as_flattened()).finish()
    }
}

fn columns_of(id: &MultiplicationId) -> Expander {
    Expander::new(&Transcript::new("quorate ot columns v1").bytes(id).finish())
}

/// The rows of all but the columns' last blocks. Column `i` gives bit `i` of each.
fn transpose(columns: &[Block]) -> Zeroizing<Vec<u128>> {
    let len = columns.len() / COUNT;
    let mut rows = Zeroizing::new(vec![0; (len - 1) * BITS]);
    for (at, square) in rows.chunks_mut(BITS).enumerate() {
        for (row, column) in square.iter_mut().zip(columns.chunks(len)) {
            *row = word(&column[at]);
        }
        // Swaps the two corners off the diagonal, in squares of each size (Eklundh, 1972).
        let mut low_halves = u128::MAX;
        for half in [64, 32, 16, 8, 4, 2, 1] {
            low_halves ^= low_halves << half;
            for band in square.chunks_mut(2 * half) {
                let (upper, lower) = band.split_at_mut(half);
                for (upper, lower) in upper.iter_mut().zip(lower) {
                    let difference = (*upper >> half ^ *lower) & low_halves;
                    (*upper, *lower) = (*upper ^ difference << half, *lower ^ difference);
                }
            }
        }
    }
    rows
}

fn word(block: &Block) -> u128 {
    u128::from_le_bytes(*block)
}

#[cfg(test)]
mod tests {
    use rand_chacha::ChaCha8Rng;
    use rand_core::SeedableRng;

    use super::*;
    use crate::curve::signing::general::base_ot::tests::transfer;

    const ID: MultiplicationId = [2; 32];

    #[test]
    fn rows_differ_by_delta_just_where_bob_chose_and_no_two_multiplications_share_any() {
        let ((sent, received), mut seen) = (transfer(), std::collections::BTreeSet::new());
        for (id, count) in [(ID, 512), ([3; 32], 640)] {
            let (bobs, message) = extend(&sent, &id, count, &mut ChaCha8Rng::seed_from_u64(0));
            let alices = receive(&received, &id, count, &message).passed().unwrap();
            assert_eq!((alices.rows.len(), alices.transcript), (count, bobs.rows.transcript));
            for (row, (q, t)) in alices.rows.iter().zip(bobs.rows.rows.iter()).enumerate() {
                assert_eq!(q ^ t, *received.choices * u128::from(bobs.choice(row)));
                assert!(seen.insert(*t));
            }
        }
    }

    /// Bob uses other choices in one column, and hashes as if he had not. He passes only if Alice's
    /// bit of `Δ` ignores that column, so each bit that he learns costs him an even chance of a bar.
    #[test]
    fn a_column_of_other_choices_passes_only_by_guessing_a_bit_of_delta() {
        let (sent, received) = transfer();
        let (len, rng) = (column_len(512), &mut ChaCha8Rng::seed_from_u64(0));
        let (bobs, honest) = extend(&sent, &ID, 512, rng);
        for index in 0..COUNT {
            let mut message = honest.as_chunks::<16>().0.to_vec();
            let (masked, hashes) = message.split_at_mut(COUNT * len);
            masked[index * len + index % len][0] ^= 1;
            let check = Check::new(&ID, masked);
            hashes[0] = check.hash(&bobs.choices).to_le_bytes();
            for (at, [zero, _]) in sent.0.iter().enumerate() {
                let mut column = vec![Block::default(); len];
                columns_of(&ID).fill(at, |_| *zero, &mut column, len);
                hashes[1 + at] = check.hash(&column).to_le_bytes();
            }
            let outcome = receive(&received, &ID, 512, message.as_flattened()).passed();
            assert_eq!(outcome.is_none(), bit(*received.choices, index) == 1, "{index}");
        }
    }

    /// If the challenges were known first, an error that they cancel would pass.
    #[test]
    fn the_challenges_depend_on_every_column() {
        let (sent, received) = transfer();
        let (len, rng) = (column_len(512), &mut ChaCha8Rng::seed_from_u64(0));
        let mut message = extend(&sent, &ID, 512, rng).1.as_chunks::<16>().0.to_vec();
        let mut error = vec![Block::default(); len];
        error[0][0] = 1;
        error[len - 1] = Check::new(&ID, &message[..COUNT * len]).hash(&error).to_le_bytes();
        let index = received.choices.trailing_zeros() as usize;
        for (block, error) in message[index * len..].iter_mut().zip(&error) {
            *block = (word(block) ^ word(error)).to_le_bytes();
        }
        assert!(receive(&received, &ID, 512, message.as_flattened()).passed().is_none());
    }
}
