//! The one way to sign with each type of key that every verifier knows.

use aws_lc_rs::signature::{self, UnparsedPublicKey, VerificationAlgorithm};
use pkcs8::der::{Any, Decode};
use pkcs8::spki::AlgorithmIdentifierOwned;
use pkcs8::{ObjectIdentifier, SubjectPublicKeyInfoRef};
use quorate_agent_proto::{Hash, Operation};
use quorate_protocol::rsa;
use quorate_types::{Curve, PssParameters, RsaRestriction, SignPadding, oid};
use x509_cert::der::oid::db::rfc5912;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Algorithm {
    /// PKCS#1 v1.5 over SHA-256.
    Rsa,
    /// For a key that is restricted to PSS, with its own parameters or else over SHA-256.
    RsaPss(PssParameters),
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
        if let Some(restriction) = RsaRestriction::of_algorithm(spki.algorithm) {
            let pss = restriction.pss_for(restriction.default_hash());
            return Some(if restriction.is_pss() { Self::RsaPss(pss) } else { Self::Rsa });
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
            Self::RsaPss(pss) => pss.hash,
            Self::EcdsaP384 => Hash::Sha384,
            Self::Ed25519 => Hash::Sha512,
        }
    }

    /// Only RSA has one.
    pub fn padding(self) -> SignPadding {
        match self {
            Self::RsaPss(PssParameters { salt_len, .. }) => SignPadding::Pss { salt_len },
            Self::Rsa | Self::EcdsaP256 | Self::EcdsaP384 | Self::Ed25519 => SignPadding::Pkcs1,
        }
    }

    pub fn identifier(self) -> AlgorithmIdentifierOwned {
        let (oid, parameters): (ObjectIdentifier, _) = match self {
            Self::Rsa => (rfc5912::SHA_256_WITH_RSA_ENCRYPTION, Some(Any::null())),
            Self::RsaPss(pss) => {
                return Decode::from_der(&pss.to_algorithm()).expect("it was just encoded");
            }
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
            Self::RsaPss(pss) => {
                Operation::RsaSign { hash, digest, pss_salt_len: Some(pss.salt_len) }
            }
            Self::EcdsaP256 | Self::EcdsaP384 => Operation::EcdsaSign { digest },
            Self::Ed25519 => Operation::Ed25519Sign { message: message.to_vec() },
        }
    }

    /// From the form that nodes, agents and PKCS#11 give to that of X.509 and OpenSSL.
    pub fn encode(self, signature: &[u8]) -> Vec<u8> {
        match self {
            Self::EcdsaP256 | Self::EcdsaP384 => quorate_client::ecdsa_to_der(signature),
            Self::Rsa | Self::RsaPss(_) | Self::Ed25519 => signature.to_vec(),
        }
    }

    /// `signature` is as [`Self::encode`] gives it.
    pub fn verifies(self, public_key: &[u8], message: &[u8], signature: &[u8]) -> bool {
        let algorithm: &dyn VerificationAlgorithm = match self {
            Self::Rsa => &signature::RSA_PKCS1_2048_8192_SHA256,
            // AWS-LC verifies only the usual parameters.
            Self::RsaPss(PssParameters { hash, .. }) => {
                return rsa::PublicKey::from_spki(public_key).is_ok_and(|key| {
                    key.padding_of(hash, &hash.digest(message), signature).is_some()
                });
            }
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
