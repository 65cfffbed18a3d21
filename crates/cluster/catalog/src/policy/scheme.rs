//! How a message is to be signed.

use quorate_types::{Curve, Hash, KeyType, PssParameters, SignPadding};

use super::{Verdict, require};
use crate::PublicKey;

/// A signature algorithm with all its parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Pkcs1(Hash),
    Pss(PssParameters),
    Ecdsa(Curve, Hash),
    Ed25519,
}

pub(super) const OTHER_ALGORITHM: &str =
    "the message is for another signature algorithm than the one asked for";

impl Scheme {
    /// What `key` signs by, when a caller names this hash and padding.
    pub fn of(key: &PublicKey, hash: Option<Hash>, padding: Option<SignPadding>) -> Option<Self> {
        match (key.key_type(), hash, padding) {
            (KeyType::Rsa { .. }, Some(hash), Some(SignPadding::Pkcs1)) => Some(Self::Pkcs1(hash)),
            (KeyType::Rsa { .. }, Some(hash), Some(SignPadding::Pss { salt_len })) => {
                Some(Self::Pss(PssParameters { salt_len, ..key.restriction().pss_for(hash) }))
            }
            (KeyType::Curve(curve @ (Curve::P256 | Curve::P384)), Some(hash), None) => {
                Some(Self::Ecdsa(curve, hash))
            }
            (KeyType::Curve(Curve::Ed25519), None, None) => Some(Self::Ed25519),
            _ => None,
        }
    }

    /// With a collision, the signature on an allowed message would fit a forbidden one.
    pub(super) fn check_strength(self) -> Verdict {
        let hash = match self {
            Self::Pkcs1(hash) | Self::Pss(PssParameters { hash, .. }) | Self::Ecdsa(_, hash) => {
                hash
            }
            Self::Ed25519 => return Ok(()),
        };
        require(hash.digest_len() >= 32, "the hash must be SHA-256, SHA-384 or SHA-512")
    }

    /// Whether the parameters are those that TLS 1.3, SSH and JWS fix: a curve with the hash of its
    /// size, and PSS with one hash and a salt as long.
    pub(super) fn is_usual(self) -> bool {
        match self {
            Self::Pkcs1(_) | Self::Ed25519 => true,
            Self::Pss(it) => it.mgf_hash == it.hash && it.salt_len == it.hash.digest_len(),
            Self::Ecdsa(curve, hash) => hash == KeyType::Curve(curve).default_hash(),
        }
    }
}
