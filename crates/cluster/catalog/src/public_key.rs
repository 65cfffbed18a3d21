//! A key's type and public half.

use std::sync::Arc;

use quorate_protocol::curve::{self, Curve};
use quorate_protocol::scheme::Scheme;
use quorate_protocol::{Shape, rsa};
use quorate_types::{KeyType, RsaRestriction};

use super::{ChangeError, Operations};
use crate::pb;

/// The public half of a key of any type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PublicKey {
    Rsa(rsa::PublicKey),
    Curve(curve::PublicKey),
    /// The nodes have yet to generate it.
    Unborn(Curve),
}

impl PublicKey {
    /// The inverse of [`Self::wire_type`] and [`Self::to_bytes`].
    pub fn from_bytes(key_type: pb::KeyType, bytes: &[u8]) -> Result<Self, ChangeError> {
        let curve = match key_type {
            pb::KeyType::Rsa => {
                return rsa::PublicKey::from_spki(bytes)
                    .map(Self::Rsa)
                    .map_err(ChangeError::unusable_key);
            }
            pb::KeyType::P256 => Curve::P256,
            pb::KeyType::P384 => Curve::P384,
            pb::KeyType::X25519 => Curve::X25519,
            pb::KeyType::Ristretto255 => Curve::Ristretto255,
            pb::KeyType::Gost256 => Curve::Gost256,
            pb::KeyType::Ed25519 => Curve::Ed25519,
        };
        if bytes.is_empty() {
            return Ok(Self::Unborn(curve));
        }
        curve::PublicKey::from_bytes(curve, bytes)
            .map(Self::Curve)
            .map_err(ChangeError::unusable_key)
    }

    /// The key's type, as the wire numbers it.
    pub fn wire_type(&self) -> pb::KeyType {
        match self.curve() {
            None => pb::KeyType::Rsa,
            Some(Curve::P256) => pb::KeyType::P256,
            Some(Curve::P384) => pb::KeyType::P384,
            Some(Curve::X25519) => pb::KeyType::X25519,
            Some(Curve::Ristretto255) => pb::KeyType::Ristretto255,
            Some(Curve::Gost256) => pb::KeyType::Gost256,
            Some(Curve::Ed25519) => pb::KeyType::Ed25519,
        }
    }

    /// The form that changes carry.
    pub fn to_bytes(&self) -> Vec<u8> {
        match self {
            Self::Rsa(key) => key.to_spki(),
            Self::Curve(key) => key.to_bytes(),
            Self::Unborn(_) => Vec::new(),
        }
    }

    /// The SubjectPublicKeyInfo, for the types that have one.
    pub fn to_spki(&self) -> Option<Vec<u8>> {
        match self {
            Self::Rsa(key) => Some(key.to_spki()),
            Self::Curve(key) => key.to_spki(),
            Self::Unborn(_) => None,
        }
    }

    /// The key, if it is an RSA key.
    pub fn as_rsa(&self) -> Option<&rsa::PublicKey> {
        if let Self::Rsa(key) = self { Some(key) } else { None }
    }

    /// The key, if it is on a curve and has been generated.
    pub fn as_curve(&self) -> Option<&curve::PublicKey> {
        if let Self::Curve(key) = self { Some(key) } else { None }
    }

    /// What an RSA-PSS key is held to. Other keys have no restriction.
    pub fn restriction(&self) -> RsaRestriction {
        self.as_rsa().map_or(RsaRestriction::None, rsa::PublicKey::restriction)
    }

    /// The same numbers, held to the restriction of `other`.
    #[must_use]
    pub fn restricted_like(self, other: &Self) -> Self {
        match self {
            Self::Rsa(key) => Self::Rsa(key.restricted_to(other.restriction())),
            Self::Curve(_) | Self::Unborn(_) => self,
        }
    }

    /// The key's type.
    pub fn key_type(&self) -> KeyType {
        match self {
            Self::Rsa(key) => KeyType::Rsa { bits: key.bits() },
            Self::Curve(key) => KeyType::Curve(key.curve()),
            Self::Unborn(curve) => KeyType::Curve(*curve),
        }
    }

    /// What a key of this type can be for, the default first. Only RSA can be for two things.
    pub fn possible_uses(&self) -> &'static [Operations] {
        use Operations as Use;
        const BOTH: Use = Use::SIGN.with(Use::DECRYPT);
        match self.curve() {
            None if self.restriction().is_pss() => &[Use::SIGN],
            None => &[Use::SIGN, Use::DECRYPT, BOTH],
            Some(Curve::P256) => &[Use::SIGN, Use::DERIVE, Use::OPRF, Use::STORAGE, Use::UNLOCK],
            Some(Curve::P384) => &[Use::SIGN, Use::DERIVE],
            Some(Curve::Ed25519) => &[Use::SIGN],
            Some(Curve::Ristretto255) => &[Use::OPRF, Use::STORAGE],
            Some(Curve::X25519 | Curve::Gost256) => &[Use::DERIVE],
        }
    }

    /// Refuses a threshold and number of nodes that this key cannot be shared among.
    pub fn check_shape(&self, shape: Shape) -> Result<(), ChangeError> {
        self.as_rsa()
            .map_or(Ok(()), |key| key.check_shape(shape))
            .map_err(ChangeError::unusable_key)
    }

    /// The arithmetic with which epochs share this key.
    pub fn scheme(&self) -> Arc<dyn Scheme> {
        match self {
            Self::Rsa(key) => Arc::new(key.clone()),
            Self::Curve(key) => Arc::new(key.curve()),
            Self::Unborn(curve) => Arc::new(*curve),
        }
    }

    /// The key's curve, or `None` for RSA.
    pub fn curve(&self) -> Option<Curve> {
        match self {
            Self::Rsa(_) => None,
            Self::Curve(key) => Some(key.curve()),
            Self::Unborn(curve) => Some(*curve),
        }
    }
}
