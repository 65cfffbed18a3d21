//! The one way to sign with each type of key that every verifier knows.

use aws_lc_rs::signature::{self, UnparsedPublicKey, VerificationAlgorithm};
use pkcs8::der::Any;
use pkcs8::spki::AlgorithmIdentifierOwned;
use pkcs8::{ObjectIdentifier, SubjectPublicKeyInfoRef};
use quorate_agent_proto::{Hash, Operation};
use quorate_types::{Curve, oid};
use x509_cert::der::oid::db::rfc5912;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Algorithm {
    /// PKCS#1 v1.5 over SHA-256.
    Rsa,
    /// Over SHA-256.
    EcdsaP256,
    /// Over SHA-384.
    EcdsaP384,
    Ed25519,
}

impl Algorithm {
    /// The algorithm for a `SubjectPublicKeyInfo`, if keys of its type can sign.
    pub fn of(public_key: &[u8]) -> Option<Self> {
        let spki = SubjectPublicKeyInfoRef::try_from(public_key).ok()?;
        if spki.algorithm.oid == oid::RSA {
            return Some(Self::Rsa);
        }
        match Curve::of_spki(&spki)? {
            Curve::P256 => Some(Self::EcdsaP256),
            Curve::P384 => Some(Self::EcdsaP384),
            Curve::Ed25519 => Some(Self::Ed25519),
            Curve::X25519 | Curve::Ristretto255 | Curve::Gost256 => None,
        }
    }

    /// Ed25519's is part of the signature scheme, so its callers do not apply it.
    pub fn hash(self) -> Hash {
        match self {
            Self::Rsa | Self::EcdsaP256 => Hash::Sha256,
            Self::EcdsaP384 => Hash::Sha384,
            Self::Ed25519 => Hash::Sha512,
        }
    }

    pub fn identifier(self) -> AlgorithmIdentifierOwned {
        let (oid, parameters): (ObjectIdentifier, _) = match self {
            Self::Rsa => (rfc5912::SHA_256_WITH_RSA_ENCRYPTION, Some(Any::null())),
            Self::EcdsaP256 => (rfc5912::ECDSA_WITH_SHA_256, None),
            Self::EcdsaP384 => (rfc5912::ECDSA_WITH_SHA_384, None),
            Self::Ed25519 => (oid::ED25519, None),
        };
        AlgorithmIdentifierOwned { oid, parameters }
    }

    /// What asks an agent to sign `message`.
    pub fn operation(self, message: &[u8]) -> Operation {
        let (hash, digest) = (self.hash(), self.hash().digest(message));
        match self {
            Self::Rsa => Operation::RsaSign { hash, digest, pss_salt_len: None },
            Self::EcdsaP256 | Self::EcdsaP384 => Operation::EcdsaSign { digest },
            Self::Ed25519 => Operation::Ed25519Sign { message: message.to_vec() },
        }
    }

    /// From the form that nodes, agents and PKCS#11 give to that of X.509 and OpenSSL.
    pub fn encode(self, signature: &[u8]) -> Vec<u8> {
        match self {
            Self::EcdsaP256 | Self::EcdsaP384 => quorate_client::ecdsa_to_der(signature),
            Self::Rsa | Self::Ed25519 => signature.to_vec(),
        }
    }

    /// `signature` is as [`Self::encode`] gives it.
    pub fn verifies(self, public_key: &[u8], message: &[u8], signature: &[u8]) -> bool {
        let algorithm: &dyn VerificationAlgorithm = match self {
            Self::Rsa => &signature::RSA_PKCS1_2048_8192_SHA256,
            Self::EcdsaP256 => &signature::ECDSA_P256_SHA256_ASN1,
            Self::EcdsaP384 => &signature::ECDSA_P384_SHA384_ASN1,
            Self::Ed25519 => &signature::ED25519,
        };
        SubjectPublicKeyInfoRef::try_from(public_key).is_ok_and(|key| {
            let key = UnparsedPublicKey::new(algorithm, key.subject_public_key.raw_bytes());
            key.verify(message, signature).is_ok()
        })
    }
}
