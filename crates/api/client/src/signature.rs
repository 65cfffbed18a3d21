//! Signing with a key of any type.

use quorate_types::RsaRestriction;
use quorate_wire::pb::Operation;

use crate::whole::Whole;
use crate::{Error, Hash, Key, SignPadding, SignatureAlgorithm, ecdsa_to_der};

/// What [`Key::sign_any`] signs.
#[derive(Clone, Copy, Debug)]
pub enum SignInput<'a> {
    /// A whole message. The nodes see it if the key is Ed25519 or the grant is restricted, and
    /// otherwise only its digest.
    Message(&'a [u8]),
    /// A message's digest, which neither Ed25519 nor a restricted grant can sign.
    Digest(&'a [u8]),
}

/// A verified signature.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Signature {
    /// As long as the modulus.
    Rsa(Vec<u8>),
    /// `r` and then `s`, each as long as the curve's order.
    Ecdsa(Vec<u8>),
    /// As in RFC 8032.
    Ed25519([u8; 64]),
}

impl Key {
    /// What an RSA key that was imported as RSA-PSS is held to. Other keys have no restriction.
    pub fn restriction(&self) -> RsaRestriction {
        self.facts.public.restriction()
    }

    /// As [`Self::public_key`], but an RSA-PSS key is given as plain RSA, which more programs read.
    pub fn unrestricted_public_key(&self) -> Option<Vec<u8>> {
        match self.facts.public.as_rsa() {
            Some(key) => Some(key.clone().restricted_to(RsaRestriction::None).to_spki()),
            None => self.public_key(),
        }
    }

    /// Signs as this key's type does. Ed25519 ignores `hash`, and only RSA has a `padding`.
    pub async fn sign_any(
        &self,
        input: SignInput<'_>,
        hash: Hash,
        padding: SignPadding,
    ) -> Result<Signature, Error> {
        let digest = || match input {
            SignInput::Message(message) => hash.digest(message),
            SignInput::Digest(digest) => digest.to_vec(),
        };
        let whole = match input {
            SignInput::Message(bytes) => Some(Whole { bytes, hash }),
            SignInput::Digest(_) => None,
        };
        match (self.key_type().signature_algorithm(), input) {
            (Some(SignatureAlgorithm::Rsa), _) => {
                self.sign_rsa(hash, &digest(), padding, whole).await.map(Signature::Rsa)
            }
            (Some(SignatureAlgorithm::Ecdsa), _) => self
                .sign_by(SignatureAlgorithm::Ecdsa, &digest(), whole)
                .await
                .map(Signature::Ecdsa),
            (Some(SignatureAlgorithm::Ed25519), SignInput::Message(message)) => {
                self.sign_ed25519(message).await.map(Signature::Ed25519)
            }
            (Some(SignatureAlgorithm::Ed25519), SignInput::Digest(_)) | (None, _) => {
                self.usable_for(Operation::Sign, None)
            }
        }
    }
}

impl Signature {
    /// The form of PKCS#11 and JWS, in which ECDSA's numbers have a fixed length.
    pub fn into_raw(self) -> Vec<u8> {
        match self {
            Self::Rsa(bytes) | Self::Ecdsa(bytes) => bytes,
            Self::Ed25519(bytes) => bytes.into(),
        }
    }

    /// The form of X.509, TLS and OpenSSL, in which ECDSA's numbers are in DER.
    pub fn into_x509(self) -> Vec<u8> {
        match self {
            Self::Ecdsa(bytes) => ecdsa_to_der(&bytes),
            Self::Rsa(_) | Self::Ed25519(_) => self.into_raw(),
        }
    }
}
