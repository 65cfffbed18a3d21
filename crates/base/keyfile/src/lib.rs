//! Reads private keys, peers' public keys and SSH keys as people keep them.
//!
//! This crate wipes the secrets that it holds. Its parsers make passing copies that only a
//! program with a wiping allocator is rid of.

#![forbid(unsafe_code)]

mod age;
mod armor;
mod ber;
mod budget;
mod certificates;
mod chain;
mod contents;
mod curve;
mod decrypt;
mod error;
mod foreign;
mod jwk;
mod key;
mod microsoft;
mod peer;
mod pfx;
mod rsa;
pub mod ssh;
mod wireguard;
mod wrapping;

pub use armor::read_blocks;
pub use certificates::{chain_for, read_certificates};
pub use error::Error;
pub use key::PrivateKey;
pub use peer::{PeerKey, read_public};
pub use rsa::RsaKey;

use contents::Contents;

/// Copies of one key that a file may hold.
const MAX_COPIES: usize = 4;

/// The longest file that is read: several times a key bundled with every public root certificate.
pub const MAX_FILE_LEN: usize = 4 << 20;

/// A private key and the certificates that came with it.
#[derive(Debug)]
pub struct KeyFile {
    pub key: PrivateKey,
    /// DER, leaf first. Put together by names and key identifiers, and not validated. A GOST key
    /// is given none.
    pub chain: Vec<Vec<u8>>,
    /// How many other certificates the file holds.
    pub ignored_certificates: usize,
    /// Whether the key stood in JSON, in base64 or in a string, beside whatever else is kept there.
    pub is_embedded: bool,
}

/// Reads PKCS#1, SEC1, PKCS#8 or PKCS#12, as DER or as PEM among certificates and other text, an
/// OpenSSH or PuTTY key, a JWK, Microsoft's PVK, blob or XML, an age identity, or a WireGuard key,
/// alone or in its configuration. A lone public WireGuard key looks just the same. A key file may
/// also stand in base64, or in a string of another file.
///
/// A password that the file does not need is ignored. After [`Error::PasswordNeeded`], ask for one
/// and call again.
pub fn read(bytes: &[u8], password: Option<&[u8]>) -> Result<KeyFile, Error> {
    let contents = Contents::read(bytes, password)?;
    let is_embedded = contents.is_embedded;
    let (key, certificates) = contents.into_key()?;
    let (chain, ignored_certificates) = chain::of(&key.public_half(), &certificates)?;
    Ok(KeyFile { key, chain, ignored_certificates, is_embedded })
}

/// The first line, without its line ending or a byte order mark. Spaces count.
pub fn password_from_file(bytes: &[u8]) -> &[u8] {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let line = bytes.split(|&byte| byte == b'\n').next().unwrap_or_default();
    line.strip_suffix(b"\r").unwrap_or(line)
}
