//! Stretching the keys of oblivious transfers.

use aes::Aes128Enc;
use aes::cipher::{Array, BlockCipherEncrypt, KeyInit};
use sha2::{Digest, Sha256};

pub(super) type Block = [u8; 16];

/// A random function for one purpose of one multiplication: SHA-256 gives an AES key and a first
/// counter, and counter mode the output.
pub(super) struct Expander(Sha256);

impl Expander {
    /// The seed is padded to a whole block of the hash, so that each output costs only one more.
    pub(super) fn new(seed: &[u8; 32]) -> Self {
        Self(Sha256::new_with_prefix(seed).chain_update([0; 32]))
    }

    /// One expander's keys must all have one length.
    pub(super) fn fill(&self, index: usize, key: &[u8], out: &mut [Block]) {
        let hash = self.0.clone().chain_update((index as u32).to_le_bytes()).chain_update(key);
        let hash: [u8; 32] = hash.finalize().into();
        let ([key, first], []) = hash.as_chunks() else { unreachable!("it has two halves") };
        let first = u128::from_le_bytes(*first);
        for (block, count) in out.iter_mut().zip(0..) {
            *block = first.wrapping_add(count).to_le_bytes();
        }
        Aes128Enc::new(key.into()).encrypt_blocks(Array::cast_slice_from_core_mut(out));
    }
}
