//! OpenSSH certificates, read only so far as to tell whose they are.

use std::path::Path;

use base64ct::{Base64, Encoding};
use ssh_encoding::{Decode, Decoder, Encode};

use crate::{Error, armor};

const SUFFIX: &str = "-cert-v01@openssh.com";

/// A whole certificate for an RSA, P-256, P-384 or Ed25519 key. Its signature is not checked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Certificate {
    pub blob: Vec<u8>,
    /// The blob of the public key that it certifies.
    pub key: Vec<u8>,
}

impl Certificate {
    /// Reads one from each line that has one, whatever other text there is.
    pub fn read_all(path: &Path) -> Result<Vec<Self>, Error> {
        let (text, mut all) = (armor::text(&super::read_file(path)?)?, Vec::new());
        let lines = text.split(['\r', '\n']).filter(|line| !line.trim_start().starts_with('#'));
        for line in lines {
            let is_type = |word: &&str| word.to_ascii_lowercase().ends_with(SUFFIX);
            let mut words = line.split_whitespace();
            if words.find(is_type).is_some() {
                let blob = words.next().and_then(|word| Base64::decode_vec(word).ok());
                all.push(
                    blob.as_deref().and_then(Self::from_blob).ok_or(Error::BadSshCertificate)?,
                );
            }
        }
        if all.is_empty() { Err(Error::NoSshCertificate) } else { Ok(all) }
    }

    /// Parses a certificate in SSH's wire encoding. `None` if it is malformed or for another type
    /// of key.
    pub fn from_blob(blob: &[u8]) -> Option<Self> {
        let mut rest = blob;
        let name = String::decode(&mut Decoder::from_bytes(take(&mut rest, 0, 1)?).ok()?).ok()?;
        let key_type = name.strip_suffix(SUFFIX)?;
        let key_fields = match key_type {
            "ssh-rsa" | "ecdsa-sha2-nistp256" | "ecdsa-sha2-nistp384" => 2,
            "ssh-ed25519" => 1,
            _ => return None,
        };
        let _nonce = take(&mut rest, 0, 1)?;
        let mut key = Vec::new();
        key_type.encode(&mut key).ok()?;
        key.extend(take(&mut rest, 0, key_fields)?);
        // The serial number, kind, id and principals.
        take(&mut rest, 8 + 4, 2)?;
        // Two times, two lists of options, a reserved field, and the CA's key and signature.
        take(&mut rest, 8 + 8, 5)?;
        rest.is_empty().then(|| Self { blob: blob.into(), key })
    }
}

/// Splits off `fixed_len` bytes and the `strings` that follow them.
fn take<'a>(rest: &mut &'a [u8], fixed_len: usize, strings: usize) -> Option<&'a [u8]> {
    let mut after = Decoder::from_bytes(rest.get(fixed_len..)?).ok()?;
    for _ in 0..strings {
        Vec::<u8>::decode(&mut after).ok()?;
    }
    rest.split_off(..rest.len() - after.remaining_len())
}
