//! The types of key, and how each signs.

use std::fmt;

use pkcs8::SubjectPublicKeyInfoRef;

use crate::{Hash, oid};

/// The type of a key. It displays as the command line names it, such as `rsa2048` or `x25519`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyType {
    /// An RSA key.
    Rsa {
        /// The length of the modulus.
        bits: u32,
    },
    /// A key on an elliptic curve.
    Curve(Curve),
}

/// The group of a curve key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Curve {
    /// NIST P-256.
    P256,
    /// NIST P-384.
    P384,
    /// Curve25519 for key agreement (RFC 7748).
    X25519,
    /// The group of prime order of RFC 9496.
    Ristretto255,
    /// GOST R 34.10-2012 on the CryptoPro-A parameters.
    Gost256,
    /// Edwards25519 for signatures (RFC 8032).
    Ed25519,
}

/// How keys of one type sign.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignatureAlgorithm {
    /// Signs a digest, with a [`SignPadding`](crate::SignPadding).
    Rsa,
    /// Signs a digest.
    Ecdsa,
    /// Signs the whole message.
    Ed25519,
}

impl KeyType {
    /// How keys of this type sign, if they can.
    pub fn signature_algorithm(self) -> Option<SignatureAlgorithm> {
        match self {
            Self::Rsa { .. } => Some(SignatureAlgorithm::Rsa),
            Self::Curve(curve) => curve.signature_algorithm(),
        }
    }

    /// The hash to sign with where neither the caller nor a protocol names one. RFC 5480,
    /// section 4, pairs P-384 with SHA-384.
    pub fn default_hash(self) -> Hash {
        use Curve::{Ed25519, Gost256, P256, P384, Ristretto255, X25519};
        match self {
            Self::Curve(P384) => Hash::Sha384,
            Self::Rsa { .. } | Self::Curve(P256 | X25519 | Ristretto255 | Gost256 | Ed25519) => {
                Hash::Sha256
            }
        }
    }
}

impl fmt::Display for KeyType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rsa { bits } => write!(f, "rsa{bits}"),
            Self::Curve(curve) => curve.fmt(f),
        }
    }
}

impl serde::Serialize for KeyType {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Curve {
    /// The curve that a public key names, by RFC 5480 or RFC 8410. GOST keys name theirs otherwise.
    pub fn of_spki(spki: &SubjectPublicKeyInfoRef<'_>) -> Option<Self> {
        match spki.algorithm.oids().ok()? {
            (oid::EC, Some(oid::P256)) => Some(Self::P256),
            (oid::EC, Some(oid::P384)) => Some(Self::P384),
            (oid::X25519, None) => Some(Self::X25519),
            (oid::ED25519, None) => Some(Self::Ed25519),
            _ => None,
        }
    }

    /// How keys on this curve sign, if they can.
    pub fn signature_algorithm(self) -> Option<SignatureAlgorithm> {
        match self {
            Self::P256 | Self::P384 => Some(SignatureAlgorithm::Ecdsa),
            Self::Ed25519 => Some(SignatureAlgorithm::Ed25519),
            Self::X25519 | Self::Ristretto255 | Self::Gost256 => None,
        }
    }

    /// The name that `--type` takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::P256 => "p256",
            Self::P384 => "p384",
            Self::X25519 => "x25519",
            Self::Ristretto255 => "ristretto255",
            Self::Gost256 => "gost256",
            Self::Ed25519 => "ed25519",
        }
    }

    /// The bytes of a coordinate, and so of a shared secret. A private key and each half of a
    /// signature are as long.
    pub const fn field_len(self) -> usize {
        match self {
            Self::P384 => 48,
            Self::P256 | Self::X25519 | Self::Ristretto255 | Self::Gost256 | Self::Ed25519 => 32,
        }
    }

    /// The bytes of one point between a caller and a node.
    pub const fn point_len(self) -> usize {
        match self {
            Self::P256 => 65,
            Self::P384 => 97,
            Self::X25519 | Self::Ristretto255 | Self::Ed25519 => 32,
            Self::Gost256 => 64,
        }
    }
}

impl fmt::Display for Curve {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
