//! What ties together the lines that several nodes write for one use.

use aws_lc_rs::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

/// What a caller draws at random for one use, and sends to each node. No log holds it.
pub type Salt = [u8; 16];

/// A salted hash of what a key was used on.
///
/// The salt keeps a reader of the log from trying guesses at the input. The node does the hashing,
/// so that a caller cannot pass off uses on different inputs as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct UseId([u8; 16]);

impl UseId {
    /// None if the caller sent no [`Salt`].
    pub fn new(salt: &[u8], input: &[u8]) -> Option<Self> {
        let mut hash = Context::new(&SHA256);
        hash.update(b"quorate use id v1");
        hash.update(<&Salt>::try_from(salt).ok()?);
        hash.update(input);
        hash.finish().as_ref().first_chunk().copied().map(Self)
    }
}

impl From<UseId> for String {
    fn from(id: UseId) -> Self {
        hex::encode(id.0)
    }
}

impl TryFrom<String> for UseId {
    type Error = hex::FromHexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        hex::FromHex::from_hex(text).map(Self)
    }
}
