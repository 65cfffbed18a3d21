//! Stretching the keys of oblivious transfers.

use aes::Aes128Enc;
use aes::cipher::{Array, BlockCipherEncrypt, KeyInit};
use sha2::block_api::compress256;
use zeroize::Zeroizing;

pub(super) type Block = [u8; 16];

/// SHA-256's first state (FIPS 180-4, 5.3.3).
const INITIAL: [u32; 8] = [
    0x6a09_e667,
    0xbb67_ae85,
    0x3c6e_f372,
    0xa54f_f53a,
    0x510e_527f,
    0x9b05_688c,
    0x1f83_d9ab,
    0x5be0_cd19,
];
/// The outputs that take each stage together, so that the CPU can overlap their long chains.
pub(super) const GROUP: usize = 32;

/// A random function for one purpose of one multiplication: SHA-256 of the seed, an index and a key
/// gives an AES key and a first counter, and counter mode the output.
pub(super) struct Expander {
    /// The hash's state after the seed.
    state: [u32; 8],
    inputs: Zeroizing<[[u8; 64]; GROUP]>,
    hashes: Zeroizing<[[u32; 8]; GROUP]>,
}

impl Expander {
    /// The seed is padded to a whole block of the hash, so that each output costs only one more.
    pub(super) fn new(seed: &[u8; 32]) -> Self {
        let (mut state, mut block) = (INITIAL, [0; 64]);
        block[..32].copy_from_slice(seed);
        compress256(&mut state, &[block]);
        Self { state, inputs: [[0; 64]; GROUP].into(), hashes: Zeroizing::default() }
    }

    /// Gives each `len` blocks of `out` the output for the next index from `first`, and its key.
    /// One expander's keys must all have one length.
    pub(super) fn fill<const KEY: usize>(
        &mut self,
        first: usize,
        key_of: impl Fn(usize) -> [u8; KEY],
        out: &mut [Block],
        len: usize,
    ) {
        const { assert!(4 + KEY + 9 <= 64, "the input and its padding fit one block") };
        let Self { state, inputs, hashes } = self;
        for (first, out) in (first..).step_by(GROUP).zip(out.chunks_mut(GROUP * len)) {
            let count = out.len() / len;
            for (index, input) in (first..).zip(&mut inputs[..count]) {
                input[..4].copy_from_slice(&(index as u32).to_le_bytes());
                input[4..][..KEY].copy_from_slice(&key_of(index));
                // FIPS 180-4, 5.1.1.
                input[4 + KEY] = 0x80;
                input[56..].copy_from_slice(&(8 * (64 + 4 + KEY) as u64).to_be_bytes());
            }
            hashes.fill(*state);
            for (hash, input) in hashes.iter_mut().zip(&inputs[..count]) {
                compress256(hash, std::slice::from_ref(input));
            }
            for (hash, out) in hashes.iter_mut().zip(out.chunks_mut(len)) {
                *hash = hash.map(u32::swap_bytes);
                for (block, count) in out.iter_mut().zip(0..) {
                    *block = half(hash, 1).wrapping_add(count).to_le_bytes();
                }
            }
            for (hash, out) in hashes.iter().zip(out.chunks_mut(len)) {
                let cipher = Aes128Enc::new(&half(hash, 0).to_le_bytes().into());
                cipher.encrypt_blocks(Array::cast_slice_from_core_mut(out));
            }
        }
    }
}

/// One half of little-endian words.
fn half(words: &[u32; 8], which: usize) -> u128 {
    words[4 * which..][..4].iter().rfold(0, |half, &word| half << 32 | u128::from(word))
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::digest::{SHA256, digest};

    use super::*;

    #[test]
    fn each_output_is_keyed_by_the_hash_of_its_own_input() {
        let (seed, key_of) = ([7; 32], |index| [index as u8; 32]);
        let mut out = vec![Block::default(); 3 * (2 * GROUP + 5)];
        Expander::new(&seed).fill(9, key_of, &mut out, 3);
        for (index, out) in (9..).zip(out.chunks(3)) {
            let input = [&seed[..], &[0; 32], &(index as u32).to_le_bytes(), &key_of(index)];
            let hash = digest(&SHA256, &input.concat());
            let ([key, first], []) = hash.as_ref().as_chunks::<16>() else { unreachable!() };
            for (block, count) in out.iter().zip(0..) {
                let mut expected = (u128::from_le_bytes(*first) + count).to_le_bytes().into();
                Aes128Enc::new(key.into()).encrypt_block(&mut expected);
                assert_eq!(block[..], expected[..]);
            }
        }
    }
}
