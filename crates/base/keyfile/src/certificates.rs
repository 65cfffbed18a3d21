//! Certificates for a key whose private half is elsewhere.

use pkcs8::SubjectPublicKeyInfoRef;

use crate::contents::Contents;
use crate::key::PublicHalf;
use crate::{Error, chain};

/// Every certificate in a file, which is DER, PKCS#7, or PEM among keys and other text.
pub fn read_certificates(bytes: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
    let contents = Contents::read(bytes, None).map_err(|error| match error {
        Error::PasswordNeeded => Error::EncryptedBundle,
        Error::NoKey => Error::NoCertificate,
        other => other,
    })?;
    contents.into_certificates()
}

/// The chain in `heap` for a `SubjectPublicKeyInfo`, as [`crate::KeyFile::chain`], and the number of
/// other certificates.
pub fn chain_for(public_key: &[u8], heap: &[Vec<u8>]) -> Result<(Vec<Vec<u8>>, usize), Error> {
    let key = SubjectPublicKeyInfoRef::try_from(public_key).map_err(|_| Error::NoPublicKey)?;
    let bytes = key.subject_public_key.raw_bytes();
    let mut encodings = vec![bytes.to_vec()];
    // A certificate may hold a P-256 or P-384 point compressed (SEC 1, section 2.3.3).
    if let ([4, .., last], len @ (65 | 97)) = (bytes, bytes.len()) {
        encodings.push([&[2 | (last & 1)], &bytes[1..=len / 2]].concat());
    }
    chain::of(&PublicHalf::Point(encodings), heap)
}
