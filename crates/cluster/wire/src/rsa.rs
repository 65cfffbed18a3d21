//! Hashes and RSA requests, between their wire form and the protocol's.

use quorate_protocol::rsa::{Hash, SignPadding};

use crate::pb;

const HASHES: [(Hash, pb::Hash); 5] = [
    (Hash::Sha1, pb::Hash::Sha1),
    (Hash::Sha224, pb::Hash::Sha224),
    (Hash::Sha256, pb::Hash::Sha256),
    (Hash::Sha384, pb::Hash::Sha384),
    (Hash::Sha512, pb::Hash::Sha512),
];

impl From<Hash> for pb::Hash {
    fn from(hash: Hash) -> Self {
        HASHES.iter().find(|(ours, _)| *ours == hash).map_or(Self::Unspecified, |(_, wire)| *wire)
    }
}

impl pb::Hash {
    /// The hash, unless it is not a listed one.
    pub fn listed(self) -> Option<Hash> {
        HASHES.iter().find(|(_, wire)| *wire == self).map(|(hash, _)| *hash)
    }
}

impl pb::RsaSign {
    /// The wire form of a request to sign `digest`.
    pub fn new(hash: Hash, digest: &[u8], padding: SignPadding) -> Self {
        Self {
            hash: pb::Hash::from(hash).into(),
            digest: digest.to_vec(),
            pss_salt: match padding {
                SignPadding::Pkcs1 => None,
                SignPadding::Pss { salt } => Some(salt),
            },
        }
    }

    /// The hash, digest and padding, unless the hash is not a listed one.
    pub fn into_parts(self) -> Option<(Hash, Vec<u8>, SignPadding)> {
        let hash = self.hash().listed()?;
        let padding = self.pss_salt.map_or(SignPadding::Pkcs1, |salt| SignPadding::Pss { salt });
        Some((hash, self.digest, padding))
    }
}

impl std::fmt::Debug for pb::Loan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Loan(..)")
    }
}

impl Drop for pb::Loan {
    fn drop(&mut self) {
        zeroize::Zeroize::zeroize(&mut self.private_exponent);
    }
}
