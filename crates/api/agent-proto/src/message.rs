//! What callers and the agent say to each other.
//!
//! The order of fields and variants is the wire format (postcard). To extend it, append a variant:
//! an older peer then refuses the message rather than misreading it.

use std::fmt;
use std::time::Duration;

use quorate_types::{DecryptPadding, Hash};
use serde::{Deserialize, Serialize};
use zeroize::{ZeroizeOnDrop, Zeroizing};

use crate::KeyQuery;

/// The most peers in one [`Operation::DeriveBatch`].
pub const MAX_BATCH: usize = 1024;
/// The longest message that is signed whole.
pub const MAX_MESSAGE_LEN: usize = 16 << 20;

/// One use of one key.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub token: AccessToken,
    /// The key's name or, with a PIN's token, its id in hex.
    pub key_name: String,
    /// How long the agent may take. The caller waits a little longer, to hear why it failed.
    pub timeout: Duration,
    pub operation: Operation,
}

/// A signature, a plaintext or a shared secret, or why there is none.
pub type Response = Result<Zeroizing<Vec<u8>>, Refusal>;

/// What a request asks of its key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Operation {
    /// PKCS#1 v1.5 without a salt length, else PSS with a fresh salt and MGF1 over `hash`.
    RsaSign {
        hash: Hash,
        digest: Vec<u8>,
        pss_salt_len: Option<usize>,
    },
    RsaDecrypt {
        padding: DecryptPadding,
        ciphertext: Vec<u8>,
    },
    /// Key agreement with `peer`, a DER `SubjectPublicKeyInfo`. Only GOST takes a `ukm`.
    Derive {
        peer: Vec<u8>,
        ukm: Option<Vec<u8>>,
    },
    /// Several key agreements. The answer is made by [`crate::frame::encode_batch`], so that each
    /// peer can fail alone.
    DeriveBatch {
        peers: Vec<Peer>,
    },
    /// A digest of any length. The answer is `r` and then `s`, of 32 bytes each on P-256 and 48
    /// on P-384.
    EcdsaSign {
        digest: Vec<u8>,
    },
    /// Pure Ed25519 (RFC 8032), which takes the whole message.
    Ed25519Sign {
        #[serde(with = "in_one_piece")]
        message: Vec<u8>,
    },
    /// Searches the token's keys, so it names none. Its answer is made by [`crate::KeyPage::encode`].
    FindKeys(KeyQuery),
    /// As [`Self::RsaSign`] or [`Self::EcdsaSign`], by the key's type, on the digest of `message`.
    /// Only this satisfies a restricted grant.
    HashAndSign {
        hash: Hash,
        #[serde(with = "in_one_piece")]
        message: Vec<u8>,
        pss_salt_len: Option<usize>,
    },
}

/// The other side of one key agreement in a batch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peer {
    /// A DER `SubjectPublicKeyInfo`.
    pub public_key: Vec<u8>,
    pub ukm: Option<Vec<u8>>,
}

/// The agent's reason for not doing what was asked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub kind: RefusalKind,
    pub message: String,
}

impl Refusal {
    /// Whether a restricted grant is the cause. That has no kind of its own, since callers that are
    /// older than such grants must be able to read it.
    pub fn is_by_restricted_grant(&self) -> bool {
        self.kind == RefusalKind::Denied && self.message.starts_with("the grant on the key ")
    }
}

/// The class of a refusal, by which callers choose their own error codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RefusalKind {
    /// The token or the agent's grant does not allow this.
    Denied,
    UnknownKey,
    BadRequest,
    /// A queue is full.
    Busy,
    /// Too few nodes answered.
    Unavailable,
    /// The ciphertext does not decrypt.
    Decryption,
    Failed,
}

/// The bearer's right to use one key, or a set of them, through one agent.
#[derive(Clone, Serialize, Deserialize, ZeroizeOnDrop)]
pub struct AccessToken([u8; 32]);

impl AccessToken {
    /// Takes the token's 32 secret bytes.
    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    /// The secret bytes, which the caller must not log.
    pub fn expose(&self) -> &[u8; 32] {
        &self.0
    }
}

impl fmt::Debug for AccessToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AccessToken(..)")
    }
}

/// The same bytes as a list would have, without a call for each.
mod in_one_piece {
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(bytes)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
        <&[u8]>::deserialize(from).map(Vec::from)
    }
}
