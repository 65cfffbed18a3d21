//! RSA's paddings.

use serde::{Deserialize, Serialize};

use crate::Hash;

/// How an RSA signature encodes its digest (RFC 8017).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignPadding {
    /// RSASSA-PKCS1-v1_5.
    Pkcs1,
    /// RSASSA-PSS, with a fresh salt, and MGF1 over the message's hash unless the key names another.
    Pss {
        /// The salt's length in bytes.
        salt_len: usize,
    },
}

/// How a ciphertext's message was padded.
// The order of the variants and fields is the wire format of the agent's socket.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DecryptPadding {
    /// RSAES-OAEP (RFC 8017, section 7.1).
    Oaep {
        /// The hash of the label.
        hash: Hash,
        /// The hash of MGF1.
        mgf_hash: Hash,
        /// The label, which is usually empty.
        label: Vec<u8>,
    },
    /// PKCS#1 v1.5 with implicit rejection: bad padding yields a pseudorandom message, not an error.
    Pkcs1,
    /// Always yields 48 bytes, which are pseudorandom if the padding, length or version is wrong
    /// (RFC 5246, section 7.4.7.1).
    TlsPremaster {
        /// The version that the client offered.
        client_version: u16,
        /// Accepted as well, for clients that put it in place of the version that they offered.
        negotiated_version: Option<u16>,
    },
}
