//! Signature encodings (RFC 8017, section 9).
//!
//! A node builds the block itself from a hash, a digest and a salt. That is what keeps a grant to
//! sign from decrypting.

use super::hash::{apply_mask, digest_parts};
use super::{Block, Error, Hash, PublicKey};

/// How a digest is padded for signing.
#[derive(Clone, Debug)]
pub enum SignPadding {
    Pkcs1,
    /// MGF1 uses the message's hash, unless the key names another.
    Pss {
        salt: Vec<u8>,
    },
}

impl PublicKey {
    /// The block whose root is the signature on `digest`.
    pub fn signature_block(
        &self,
        hash: Hash,
        digest: &[u8],
        padding: &SignPadding,
    ) -> Result<Block, Error> {
        let (expected, found) = (hash.digest_len(), digest.len());
        if found != expected {
            return Err(Error::DigestLength { hash: hash.name(), expected, found });
        }
        let kind = match padding {
            SignPadding::Pkcs1 => quorate_types::SignPadding::Pkcs1,
            SignPadding::Pss { salt } => quorate_types::SignPadding::Pss { salt_len: salt.len() },
        };
        if !self.restriction().allows(hash, kind) {
            return Err(Error::Restricted(self.restriction()));
        }
        let encoded = match padding {
            SignPadding::Pkcs1 => self.pkcs1(hash, digest),
            SignPadding::Pss { salt } => self.pss(hash, digest, salt)?,
        };
        Ok(Block(self.n().residue(&encoded).expect("an encoding is shorter than the modulus")))
    }

    /// The padding with which `signature` signs `digest`, if it does. The block is built again and
    /// compared whole, so that no parser decides.
    pub fn padding_of(&self, hash: Hash, digest: &[u8], signature: &[u8]) -> Option<SignPadding> {
        let block = self.raise_to_e(&self.element(signature)?).to_be_bytes();
        let pss = self.pss_salt(hash, &block).map(|salt| SignPadding::Pss { salt });
        let fits = |padding: &SignPadding| {
            self.signature_block(hash, digest, padding).is_ok_and(|it| it.to_bytes() == block)
        };
        [SignPadding::Pkcs1].into_iter().chain(pss).find(fits)
    }

    /// The longest PSS salt that fits beside `hash`.
    pub fn max_salt_len(&self, hash: Hash) -> usize {
        self.pss_len() - hash.digest_len() - 2
    }

    /// EMSA-PKCS1-v1_5 (9.2).
    fn pkcs1(&self, hash: Hash, digest: &[u8]) -> Vec<u8> {
        let prefix = digest_info_prefix(hash);
        let filler = vec![0xff; self.byte_len() - prefix.len() - digest.len() - 3];
        [&[0, 1], &filler[..], &[0], prefix, digest].concat()
    }

    /// EMSA-PSS-ENCODE (9.1.1), from step 3.
    fn pss(&self, hash: Hash, digest: &[u8], salt: &[u8]) -> Result<Vec<u8>, Error> {
        let (max, found) = (self.max_salt_len(hash), salt.len());
        let zeros = max.checked_sub(found).ok_or(Error::SaltLength { max, found })?;
        // Steps 5 and 6.
        let salted = digest_parts(hash, &[&[0; 8], digest, salt]);

        // Steps 7 to 11: `DB`, masked, with its leftmost bits cleared.
        let mut data = [&vec![0; zeros][..], &[1], salt].concat();
        apply_mask(self.restriction().pss_for(hash).mgf_hash, salted.as_ref(), &mut data);
        data[0] &= 0xff >> (8 * self.pss_len() - self.pss_bits());

        // Step 12. The encoding is a byte shorter than a modulus of 8m + 1 bits.
        let lead = vec![0; self.byte_len() - self.pss_len()];
        Ok([&lead, &data, salted.as_ref(), &[0xbc]].concat())
    }

    /// What would be the salt, if `block` were a PSS encoding (9.1.2, steps 5 to 11).
    fn pss_salt(&self, hash: Hash, block: &[u8]) -> Option<Vec<u8>> {
        let encoded = &block[block.len() - self.pss_len()..block.len() - 1];
        let (masked, salted) = encoded.split_at(encoded.len() - hash.digest_len());
        let mut data = masked.to_vec();
        apply_mask(self.restriction().pss_for(hash).mgf_hash, salted, &mut data);
        data[0] &= 0xff >> (8 * self.pss_len() - self.pss_bits());
        Some(data.split_off(data.iter().position(|&byte| byte != 0)? + 1))
    }

    fn pss_bits(&self) -> usize {
        self.bits() as usize - 1
    }

    fn pss_len(&self) -> usize {
        self.pss_bits().div_ceil(8)
    }
}

/// The DER of a `DigestInfo` up to the digest (9.2, note 1).
fn digest_info_prefix(hash: Hash) -> &'static [u8] {
    match hash {
        Hash::Sha1 => b"\x30\x21\x30\x09\x06\x05\x2b\x0e\x03\x02\x1a\x05\x00\x04\x14",
        Hash::Sha224 => {
            b"\x30\x2d\x30\x0d\x06\x09\x60\x86\x48\x01\x65\x03\x04\x02\x04\x05\x00\x04\x1c"
        }
        Hash::Sha256 => {
            b"\x30\x31\x30\x0d\x06\x09\x60\x86\x48\x01\x65\x03\x04\x02\x01\x05\x00\x04\x20"
        }
        Hash::Sha384 => {
            b"\x30\x41\x30\x0d\x06\x09\x60\x86\x48\x01\x65\x03\x04\x02\x02\x05\x00\x04\x30"
        }
        Hash::Sha512 => {
            b"\x30\x51\x30\x0d\x06\x09\x60\x86\x48\x01\x65\x03\x04\x02\x03\x05\x00\x04\x40"
        }
    }
}
