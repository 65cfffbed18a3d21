//! What an input has OpenSSL's stand-in do.

use std::ffi::c_int;

use serde::{Deserialize, Serialize};

use super::params::{Question, Setting};
use crate::mock_agent::Lie;

pub(super) const SELECT_PRIVATE_KEY: u8 = 1;
pub(super) const SELECT_PUBLIC_KEY: u8 = 2;

/// One call to the provider, on the latest key or context. A `u8` by a key is a selection.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Call {
    Lie(Lie),
    AskProvider(Vec<Question>),

    /// Shows these bytes to the decoders, in pieces of this length.
    Decode(Vec<u8>, u8),
    /// Decodes a reference to one of the agent's keys, perhaps with another public key in it.
    Load(u8, Option<Vec<u8>>),
    /// Makes a key of one of the types, from another provider's parameters.
    Import {
        key_type: u8,
        selection: u8,
        parts: Vec<Setting>,
    },
    CopyKey(u8),
    Export(u8),
    /// Compares the two latest keys.
    Match(u8),
    AskKey(Vec<Question>),
    SetKey(Vec<Setting>),
    /// Makes the oldest key the latest.
    NextKey,
    FreeKey,

    /// Makes a context for the key's type, by the name of its operation or else by its own.
    New {
        class: Class,
        is_relayed: bool,
    },
    Start {
        start: Start,
        has_key: bool,
        settings: Vec<Setting>,
    },
    Ask(Vec<Question>),
    Set(Vec<Setting>),
    SetPeer,
    Update(Vec<u8>),
    /// Asks for the length, and then for the result in so much room.
    Finish(Finish, u16),
    Copy,
    Next,
    Free,
}

/// A class of operation, with its number in `core_dispatch.h`.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Class {
    Exchange = 11,
    Signature = 12,
    Cipher = 13,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Start {
    Sign,
    SignMessage,
    /// With the name of a hash.
    DigestSign(Option<Vec<u8>>),
    Verify,
    Encrypt,
    Decrypt,
    Derive,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Finish {
    Sign(Vec<u8>),
    DigestSign(Vec<u8>),
    DigestSignFinal,
    Decrypt(Vec<u8>),
    Derive,
}

/// The numbers of the functions that every class has.
pub(super) struct Common {
    pub(super) free: c_int,
    pub(super) copy: c_int,
    pub(super) get: c_int,
    pub(super) set: c_int,
}

impl Class {
    pub(super) fn common(self) -> Common {
        match self {
            Self::Exchange => Common { free: 5, copy: 6, get: 9, set: 7 },
            Self::Signature => Common { free: 16, copy: 17, get: 18, set: 20 },
            Self::Cipher => Common { free: 6, copy: 7, get: 8, set: 10 },
        }
    }
}

impl Start {
    pub(super) fn function(&self) -> (Class, c_int) {
        match self {
            Self::Sign => (Class::Signature, 2),
            Self::SignMessage => (Class::Signature, 27),
            Self::DigestSign(_) => (Class::Signature, 8),
            Self::Verify => (Class::Signature, 4),
            Self::Encrypt => (Class::Cipher, 2),
            Self::Decrypt => (Class::Cipher, 4),
            Self::Derive => (Class::Exchange, 2),
        }
    }
}

impl Finish {
    pub(super) fn function(&self) -> (Class, c_int) {
        match self {
            Self::Sign(_) => (Class::Signature, 3),
            Self::DigestSign(_) => (Class::Signature, 11),
            Self::DigestSignFinal => (Class::Signature, 10),
            Self::Decrypt(_) => (Class::Cipher, 5),
            Self::Derive => (Class::Exchange, 3),
        }
    }

    pub(super) fn input(&self) -> Option<&[u8]> {
        match self {
            Self::Sign(input) | Self::DigestSign(input) | Self::Decrypt(input) => Some(input),
            Self::DigestSignFinal | Self::Derive => None,
        }
    }
}
