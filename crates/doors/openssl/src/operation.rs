//! What a type of key implements for `ffi` to offer it to OpenSSL.

use std::ffi::CStr;

use quorate_agent_proto::Whole;
use zeroize::Zeroizing;

use crate::error::Result;
use crate::ffi::Param;
use crate::hash::Hashing;
use crate::key::{Key, Parts, PublicKey};

/// A type of key that the provider offers.
///
/// Lists of parameters, here and below, are made of [`Param::describe`] and end with
/// [`Param::END`].
pub(crate) trait KeyType {
    /// Hosts recognise a key by this name, so it is the one that the default provider uses.
    const NAME: &'static CStr;
    /// `NAME`, then the OIDs of its reference files, by which OpenSSL 3.5 picks a decoder.
    const DECODER_NAMES: &'static CStr;
    /// A name of our own, so that our operations never compete with the default provider's.
    const OPERATION_NAME: &'static CStr;
    /// What [`Key::get`] answers, and which of that makes up the public key.
    const GETTABLE: &'static [Param];
    const PARTS: &'static [Param];

    /// Reads a reference's `SubjectPublicKeyInfo`, unless that is of another type.
    fn public_key(spki: &[u8]) -> Option<PublicKey>;

    /// Compares two keys that are on the same curve, if on any.
    fn same_key(one: &Parts, other: &Parts) -> bool {
        one == other
    }
}

/// The state of one private operation, which the host sets and reads by name.
pub(crate) trait Settings: Clone + Default {
    const SETTABLE: &'static [Param];
    const GETTABLE: &'static [Param];

    /// Ignores names that it does not know, as OpenSSL expects.
    fn set(&mut self, param: &Param) -> Result<()>;
    fn get(&self, key: &PublicKey, param: &Param) -> Result<Option<Value>>;
}

/// The settings of one signature, which has the agent sign by them.
pub(crate) trait Signer: Settings {
    /// Signs a digest if this is a [`DigestSigner`], and otherwise a whole message. `whole` is the
    /// message behind a digest, if the host gave that.
    fn sign(&self, key: &Key, input: &[u8], whole: Option<Whole<'_>>)
    -> Result<Zeroizing<Vec<u8>>>;
}

/// A signer whose messages may arrive in pieces, and are hashed here.
pub(crate) trait DigestSigner: Signer {
    fn hashing(&mut self) -> &mut Hashing;
}

pub(crate) trait Decrypter: Settings {
    fn max_plaintext_len(&self, key: &PublicKey) -> usize;
    fn decrypt(&self, key: &Key, ciphertext: &[u8]) -> Result<Zeroizing<Vec<u8>>>;
}

pub(crate) trait Deriver: Settings {
    fn set_peer(&mut self, key: &PublicKey, peer: &Parts) -> Result<()>;
    fn secret_len(&self, key: &PublicKey) -> Result<usize>;
    fn derive(&self, key: &Key) -> Result<Zeroizing<Vec<u8>>>;
}

/// A parameter's value on its way to OpenSSL.
#[derive(Clone, PartialEq)]
pub(crate) enum Value {
    /// Unsigned, in the machine's byte order.
    Number(Vec<u8>),
    Text(String),
    Bytes(Vec<u8>),
    /// Text that is given by its address.
    Constant(&'static CStr),
}

impl Value {
    pub(crate) fn number(big_endian: &[u8]) -> Self {
        let significant = big_endian.iter().copied().skip_while(|&byte| byte == 0);
        Self::Number(swap_byte_order(significant.collect()))
    }

    pub(crate) fn size(size: usize) -> Self {
        Self::number(&size.to_be_bytes())
    }

    pub(crate) fn text(text: impl ToString) -> Self {
        Self::Text(text.to_string())
    }
}

/// Converts a number between big-endian and the machine's order, either way.
pub(crate) fn swap_byte_order(mut bytes: Vec<u8>) -> Vec<u8> {
    if cfg!(target_endian = "little") {
        bytes.reverse();
    }
    bytes
}
