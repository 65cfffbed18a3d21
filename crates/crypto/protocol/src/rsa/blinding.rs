//! Decryption that shows the nodes neither the ciphertext nor the message.

use quorate_math::Residue;
use rand_core::CryptoRng;
use zeroize::Zeroizing;

use super::{Block, DecryptPadding, Error, PublicKey, Root};
use crate::Secret;

/// The caller's half of one decryption.
#[derive(Debug)]
pub struct Unblinder {
    key: PublicKey,
    ciphertext: Residue,
    inverse: Residue,
}

impl PublicKey {
    /// Multiplies `ciphertext` by `r^e` for a fresh `r`, which makes it a uniform number.
    pub fn blind(
        &self,
        ciphertext: &[u8],
        rng: &mut dyn CryptoRng,
    ) -> Result<(Block, Unblinder), Error> {
        let ciphertext = self.ciphertext(ciphertext)?;
        let (factor, inverse) = self.blinding_pair(rng)?;
        let block = Block(self.n().mul(&ciphertext, &factor));
        Ok((block, Unblinder { key: self.clone(), ciphertext, inverse }))
    }

    /// `r^e` and `1/r`, for a fresh `r`.
    pub(super) fn blinding_pair(
        &self,
        rng: &mut dyn CryptoRng,
    ) -> Result<(Residue, Residue), Error> {
        let (n, factor, cover) = (self.n(), self.random_residue(rng), self.random_residue(rng));
        // Inversion takes variable time, so it sees only a product that is independent of `factor`.
        let covered = n.invert_public(&n.mul(&factor, &cover)).ok_or(Error::Blinding)?;
        Ok((self.raise_to_e(&factor), n.mul(&covered, &cover)))
    }

    /// A node's view of a decryption request. Its root could be anything, a signature included.
    pub fn blinded_block(&self, bytes: &[u8]) -> Result<Block, Error> {
        Ok(Block(self.ciphertext(bytes)?))
    }

    fn ciphertext(&self, bytes: &[u8]) -> Result<Residue, Error> {
        if self.restriction().is_pss() {
            return Err(Error::Restricted(self.restriction()));
        } else if bytes.len() != self.byte_len() {
            return Err(Error::CiphertextLength { expected: self.byte_len(), found: bytes.len() });
        }
        self.element(bytes).ok_or(Error::CiphertextRange)
    }

    fn random_residue(&self, rng: &mut dyn CryptoRng) -> Residue {
        let mut bytes = Zeroizing::new(vec![0; self.uniform_len()]);
        rng.fill_bytes(&mut bytes);
        self.n().reduce(&bytes)
    }
}

impl Unblinder {
    /// Removes the blinding from the root of the blinded block, and then the padding.
    pub fn finish(self, root: Root, padding: &DecryptPadding) -> Result<Secret, Error> {
        let root = self.key.element(&root.into_bytes()).ok_or(Error::ForeignRoot)?;
        let padded = self.key.n().mul(&root, &self.inverse);
        // Implicit rejection would pass a mixed-up root off as a message.
        if self.key.raise_to_e(&padded) != self.ciphertext {
            return Err(Error::ForeignRoot);
        }
        super::unpad(
            padding,
            &mut Zeroizing::new(padded.to_be_bytes()),
            &self.ciphertext.to_be_bytes(),
        )
    }
}
