//! A private key of any type, and the unencrypted structures that hold one.

use std::fmt;

use pkcs1::RsaPublicKeyRef;
use pkcs8::der::asn1::AnyRef;
use pkcs8::der::{Decode, Tag, Tagged};
use pkcs8::{AlgorithmIdentifierRef, ObjectIdentifier};
use quorate_types::{RsaRestriction, oid};
use zeroize::Zeroizing;

use crate::error::DAMAGED_KEY;
use crate::{Error, RsaKey, curve};

/// A whole private key, as it was read from a file.
pub enum PrivateKey {
    Rsa(RsaKey),
    /// A big-endian scalar.
    P256(Zeroizing<[u8; 32]>),
    /// A big-endian scalar.
    P384(Zeroizing<[u8; 48]>),
    /// The 32 bytes of RFC 7748, clamped or not.
    X25519(Zeroizing<[u8; 32]>),
    /// A big-endian scalar for GOST R 34.10-2012 on the CryptoPro-A curve, of unchecked range.
    Gost256(Zeroizing<[u8; 32]>),
    /// The seed of RFC 8032, section 5.1.5, which is hashed to give the scalar.
    Ed25519(Zeroizing<[u8; 32]>),
}

impl PrivateKey {
    /// `None` if this has the shape of no private key.
    pub(crate) fn from_der(der: &[u8]) -> Option<Result<Self, Error>> {
        use Tag::{Integer, OctetString, Sequence};
        let fields = Vec::<AnyRef>::from_der(der).ok()?;
        Some(match fields.iter().map(Tagged::tag).collect::<Vec<_>>()[..] {
            [Integer, Sequence, OctetString, ..] => Self::from_pkcs8(der, &fields),
            [Integer, OctetString, ..] => {
                let parameters = tagged(&fields, 0).and_then(|der| AnyRef::from_der(der).ok());
                curve::nist(der, parameters)
            }
            [Integer, Integer, Integer, Integer, Integer, Integer] => Err(Error::KeyType("DSA")),
            [Integer, Integer, Integer, Integer, Integer, Integer, ..] => {
                RsaKey::from_pkcs1(der).map(Self::Rsa)
            }
            _ => return None,
        })
    }

    /// The forms that the bit string of its `SubjectPublicKeyInfo` can take, worked out once.
    pub(crate) fn public_half(&self) -> PublicHalf<'_> {
        match self {
            Self::Rsa(key) => PublicHalf::Rsa(key),
            _ => PublicHalf::Point(curve::public_encodings(self)),
        }
    }

    /// Whether both come from one key. This compares a file with itself, so time tells nothing.
    pub(crate) fn is_copy_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Rsa(a), Self::Rsa(b)) => {
                a.has_public_key(b.modulus(), b.public_exponent()) && a.restriction == b.restriction
            }
            (Self::P256(a), Self::P256(b))
            | (Self::X25519(a), Self::X25519(b))
            | (Self::Ed25519(a), Self::Ed25519(b))
            | (Self::Gost256(a), Self::Gost256(b)) => a == b,
            (Self::P384(a), Self::P384(b)) => a == b,
            _ => false,
        }
    }

    /// RFC 5958, section 2.
    fn from_pkcs8(der: &[u8], fields: &[AnyRef<'_>]) -> Result<Self, Error> {
        /// The first byte of every OID under 2.25, whose next arc is too long for `ObjectIdentifier`.
        const UUID_ARC: u8 = 2 * 40 + 25;
        let algorithm: Vec<AnyRef> = fields[1].decode_as().map_err(|_| DAMAGED_KEY)?;
        let (oid, parameters) = (algorithm.first().ok_or(DAMAGED_KEY)?, algorithm.get(1).copied());
        if oid.value().first() == Some(&UUID_ARC) {
            return Err(Error::Reference);
        }
        let oid: ObjectIdentifier = oid.decode_as().map_err(|_| DAMAGED_KEY)?;
        let key = match oid {
            oid::RSA => Self::Rsa(RsaKey::from_pkcs1(fields[2].value())?),
            oid::RSA_PSS => {
                let mut key = RsaKey::from_pkcs1(fields[2].value())?;
                key.restriction =
                    RsaRestriction::of_algorithm(AlgorithmIdentifierRef { oid, parameters })
                        .ok_or(Error::KeyType(
                            "RSA-PSS with a hash other than SHA-1 and SHA-224 to SHA-512",
                        ))?;
                Self::Rsa(key)
            }
            oid::EC => curve::nist(der, parameters)?,
            oid::X25519 => Self::X25519(curve::rfc8410(fields[2].value())?),
            oid::ED25519 => Self::Ed25519(curve::rfc8410(fields[2].value())?),
            oid::GOST_256 => return curve::gost256(fields[2].value(), parameters),
            other => return Err(Error::KeyType(type_name(&other.to_string()))),
        };
        match tagged(fields, 1) {
            None => Ok(key),
            Some([0, public @ ..]) if key.public_half().is(public) => Ok(key),
            // A whole BIT STRING inside the tag, as older releases of the `ring` crate wrote it.
            Some([3, 33, 0, public @ ..]) if key.public_half().is(public) => Ok(key),
            Some(_) => Err(Error::Inconsistent),
        }
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Rsa(_) => "Rsa(..)",
            Self::P256(_) => "P256(..)",
            Self::P384(_) => "P384(..)",
            Self::X25519(_) => "X25519(..)",
            Self::Gost256(_) => "Gost256(..)",
            Self::Ed25519(_) => "Ed25519(..)",
        })
    }
}

pub(crate) enum PublicHalf<'a> {
    Rsa(&'a RsaKey),
    Point(Vec<Vec<u8>>),
}

impl PublicHalf<'_> {
    pub(crate) fn is(&self, subject_public_key: &[u8]) -> bool {
        match self {
            Self::Rsa(key) => RsaPublicKeyRef::from_der(subject_public_key).is_ok_and(|public| {
                key.has_public_key(public.modulus.as_bytes(), public.public_exponent.as_bytes())
            }),
            Self::Point(encodings) => encodings.iter().any(|point| point == subject_public_key),
        }
    }
}

/// The content of the optional field `[number]`.
fn tagged<'a>(fields: &[AnyRef<'a>], number: u32) -> Option<&'a [u8]> {
    let is_it = |tag: Tag| tag.is_context_specific() && tag.number().value() == number;
    fields.iter().find(|field| is_it(field.tag())).map(|field| field.value())
}

fn type_name(algorithm: &str) -> &'static str {
    match algorithm {
        "1.2.840.10040.4.1" => "DSA",
        "1.2.840.113549.1.3.1" | "1.2.840.10046.2.1" => "Diffie-Hellman",
        "1.3.101.111" => "X448",
        "1.3.101.113" => "Ed448",
        "1.2.643.2.2.19" | "1.2.643.2.2.98" => "GOST R 34.10-2001",
        "1.2.643.7.1.1.1.2" => "512-bit GOST",
        "2.16.840.1.101.3.4.3.17" | "2.16.840.1.101.3.4.3.18" | "2.16.840.1.101.3.4.3.19" => {
            "ML-DSA"
        }
        _ if algorithm.starts_with("2.16.840.1.101.3.4.4.") => "ML-KEM",
        _ => "unknown",
    }
}
