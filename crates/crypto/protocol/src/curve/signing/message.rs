//! The caller's side: what is signed, and from the nodes' parts to a verified signature.

use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};

use super::{Bytes, ecdsa, fast, frost, general};
use crate::Shape;
use crate::curve::group::{P256, P384};
use crate::curve::{Curve, Error, PublicKey};
use crate::scheme::Invalid;

/// The longest message for Ed25519, all of which every signer must see.
pub const MAX_MESSAGE_LEN: usize = 16 << 20;

/// What one key is to sign.
pub struct Message {
    pub(super) key: PublicKey,
    bytes: Bytes,
}

/// ECDSA's `r` and `s`, or Ed25519's `R` and `S`.
pub type Signature = Vec<u8>;

/// Why parts gave no signature.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Blame {
    /// The part with this index failed a check of its own.
    Culprit(u8),
    Anyone,
}

impl Message {
    /// Prepares `input` for signing: for ECDSA a digest of any length, and for Ed25519 the message
    /// itself.
    pub fn new(key: &PublicKey, input: &[u8]) -> Result<Self, Error> {
        let bytes: Bytes = match key.curve() {
            Curve::P256 | Curve::P384 if input.is_empty() => return Err(Error::EmptyDigest),
            Curve::P256 => ecdsa::truncate::<P256>(input).into(),
            Curve::P384 => ecdsa::truncate::<P384>(input).into(),
            Curve::Ed25519 if input.len() > MAX_MESSAGE_LEN => return Err(Error::MessageLength),
            Curve::Ed25519 => input.into(),
            Curve::X25519 | Curve::Ristretto255 | Curve::Gost256 => {
                return Err(Invalid("keys on this curve do not sign").into());
            }
        };
        Ok(Self { key: key.clone(), bytes })
    }

    /// What the nodes see.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// Makes a verified signature from the `(index, part)` of each member of a signer set. Beside
    /// the signature come the indexes of any parts that do not fit the `k` that gave it.
    pub fn combine_fast(
        &self,
        shape: Shape,
        parts: &[(u8, &[u8])],
    ) -> Result<(Signature, Vec<u8>), Blame> {
        match self.key.curve() {
            Curve::P256 => fast::combine::<P256>(self, shape, parts),
            Curve::P384 => fast::combine::<P384>(self, shape, parts),
            Curve::Ed25519 | Curve::X25519 | Curve::Ristretto255 | Curve::Gost256 => {
                Err(Blame::Anyone)
            }
        }
    }

    /// Whether a good signer could have made this offer. Nodes refuse a list with any other in it.
    pub fn allows_offer(&self, offer: &[u8]) -> bool {
        match self.key.curve() {
            Curve::Ed25519 => frost::is_offer(offer),
            Curve::P256 | Curve::P384 => offer.len() == general::OFFER_LEN,
            Curve::X25519 | Curve::Ristretto255 | Curve::Gost256 => false,
        }
    }

    /// Makes a verified signature from the `(index, offer, part)` of each of `k` signers. A lone
    /// signer's offer is its part.
    pub fn combine(&self, signers: &[(u8, &[u8], &[u8])]) -> Result<Signature, Blame> {
        match (self.key.curve(), signers) {
            (_, [(index, _, whole)]) => {
                self.verified(whole.to_vec()).or(Err(Blame::Culprit(*index)))
            }
            (Curve::Ed25519, _) => frost::aggregate(self, signers),
            (Curve::P256, _) => self.verified(general::combine::<P256>(self, signers)?),
            (Curve::P384, _) => self.verified(general::combine::<P384>(self, signers)?),
            (Curve::X25519 | Curve::Ristretto255 | Curve::Gost256, _) => Err(Blame::Anyone),
        }
    }

    /// Whether the signature is valid. AWS-LC judges, until a P-256 key is busy enough to have tables.
    pub fn verifies(&self, signature: &[u8]) -> bool {
        let (key, bytes) = (self.key.encoded_point(), &*self.bytes);
        match self.key.curve() {
            Curve::Ed25519 => {
                UnparsedPublicKey::new(&ED25519, key).verify(bytes, signature).is_ok()
            }
            Curve::P256 => {
                self.key.verifier.accepts(key, bytes, signature)
                    || ecdsa::verifies::<P256>(key, bytes, signature)
            }
            Curve::P384 => ecdsa::verifies::<P384>(key, bytes, signature),
            Curve::X25519 | Curve::Ristretto255 | Curve::Gost256 => false,
        }
    }

    pub(super) fn verified(&self, signature: Signature) -> Result<Signature, Blame> {
        if self.verifies(&signature) { Ok(signature) } else { Err(Blame::Anyone) }
    }
}
