//! The one way in which a user's file becomes text.

use std::path::Path;

use zeroize::Zeroizing;

use crate::{At, FileError};

/// Takes UTF-8, or the encoding that a byte order mark names. Other bytes become U+FFFD.
pub fn decode_text(bytes: &[u8]) -> Zeroizing<String> {
    encoding_rs::UTF_8.decode(bytes).0.into_owned().into()
}

/// Reads a whole file with [`decode_text`].
pub fn read_text(path: &Path) -> Result<Zeroizing<String>, FileError> {
    Ok(decode_text(&Zeroizing::new(std::fs::read(path).at(path)?)))
}

/// For a file that may be text or binary: as [`decode_text`] gives it, unless that would lose a byte.
pub fn text_or_binary(bytes: &[u8]) -> Zeroizing<Vec<u8>> {
    let text = decode_text(bytes);
    if text.contains(char::REPLACEMENT_CHARACTER) { bytes } else { text.as_bytes() }.to_vec().into()
}
