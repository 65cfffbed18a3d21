//! The encrypted-object format, and its update. `docs/design/object-format.md` specifies it.
//!
//! An object is a [`Wrap`] and a body. Anyone with a [`Recipient`] can write one. Reading it takes
//! a [`DataKey`], which the cluster gives blindly for the wrap. After a rotation an [`Updater`]
//! replaces the wrap, and the body stays as it is.
//!
//! A named object has a [`Salt`] in place of the wrap. Both writing and reading it take the
//! cluster, whose OPRF gives the data key for the salt and the object's name.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod attributes;
mod data_key;
mod decryptor;
mod encryptor;
mod error;
mod head;
mod named;
mod parallel;
mod recipient;
mod record;
mod token;
mod updater;
mod version;
mod wrap;

pub use attributes::{Attributes, FileKind, Stamp};
pub use data_key::DataKey;
pub use decryptor::Decryptor;
pub use encryptor::{Encryptor, Sealer};
pub use error::Error;
pub use head::{Body, Head, MAX_HEAD_LEN, ObjectId};
pub use named::{NamedSealer, Salt, SaltedName};
pub use parallel::Stopped;
pub use recipient::Recipient;
pub use token::UpdateToken;
pub use updater::{Standing, Updater};
pub use version::KeyVersion;
pub use wrap::Wrap;

/// The plaintext in every chunk but the last, which has less.
pub const CHUNK_LEN: usize = 64 << 10;

const CHUNK_HEADER_LEN: usize = 4;
const TAG_LEN: usize = 16;
/// A full chunk as it is stored.
const STRIDE: usize = CHUNK_HEADER_LEN + CHUNK_LEN + TAG_LEN;

/// The length of all the chunks for a plaintext of `len` bytes.
pub fn chunks_len(len: u64) -> u64 {
    len + (len / CHUNK_LEN as u64 + 1) * (STRIDE - CHUNK_LEN) as u64
}
