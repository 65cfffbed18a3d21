//! `SubjectPublicKeyInfo` for NIST's curves (RFC 5480), X25519 and Ed25519 (RFC 8410) and GOST (RFC 9215).

use pkcs8::der::asn1::{AnyRef, BitStringRef, OctetStringRef};
use pkcs8::der::{self, Decode, Encode};
use pkcs8::{AlgorithmIdentifierRef, ObjectIdentifier as Oid, SubjectPublicKeyInfoRef};
use quorate_types::oid::{EC, ED25519, GOST_256, GOST_SETS, P256, P384, RSA, STREEBOG_256, X25519};

use super::{Curve, Error};

/// Other algorithms and curves, by the names that an error gives them.
const OTHERS: [(Oid, &str); 14] = [
    (RSA, "rsa"),
    (Oid::new_unwrap("1.2.840.113549.1.1.10"), "rsa-pss"),
    (Oid::new_unwrap("1.3.101.111"), "x448"),
    (ED25519, "ed25519"),
    (Oid::new_unwrap("1.3.101.113"), "ed448"),
    (Oid::new_unwrap("1.3.132.0.10"), "secp256k1"),
    (Oid::new_unwrap("1.3.132.0.33"), "p224"),
    (Oid::new_unwrap("1.3.132.0.35"), "p521"),
    (Oid::new_unwrap("1.2.643.2.2.19"), "gost2001"),
    (Oid::new_unwrap("1.2.643.7.1.1.1.2"), "gost512"),
    (Oid::new_unwrap("1.2.643.2.2.35.2"), "gost on CryptoPro-B"),
    (Oid::new_unwrap("1.2.643.2.2.35.3"), "gost on CryptoPro-C"),
    (Oid::new_unwrap("1.2.643.2.2.36.1"), "gost on CryptoPro-XchB"),
    (Oid::new_unwrap("1.2.643.7.1.2.1.1.1"), "gost on TC 26's set A"),
];

/// The raw key inside, provided that it is on `expected`.
pub(super) fn read(expected: Curve, der: &[u8]) -> Result<&[u8], Error> {
    let info = SubjectPublicKeyInfoRef::from_der(der).map_err(|_| Error::MalformedKey)?;
    let other = |found: String| Error::OtherKeyType { expected, found };
    let curve = match (info.algorithm.oid, info.algorithm.parameters) {
        (X25519, None) => Curve::X25519,
        (EC, Some(parameters)) => match parameters.decode_as() {
            Ok(P256) => Curve::P256,
            Ok(P384) => Curve::P384,
            Ok(curve) => return Err(other(name(curve))),
            Err(_) => return Err(other("ec with explicit parameters".into())),
        },
        (GOST_256, Some(parameters)) => match parameters.decode_as::<Vec<Oid>>().as_deref() {
            Ok([set, ..]) if GOST_SETS.contains(set) => Curve::Gost256,
            Ok([set, ..]) => return Err(other(name(*set))),
            _ => return Err(Error::MalformedKey),
        },
        (X25519 | EC | GOST_256, _) => return Err(Error::MalformedKey),
        (algorithm, _) => return Err(other(name(algorithm))),
    };
    if curve != expected {
        return Err(other(curve.to_string()));
    }
    let key = info.subject_public_key.as_bytes().ok_or(Error::MalformedKey)?;
    match curve {
        Curve::Gost256 => <&OctetStringRef>::from_der(key)
            .map(OctetStringRef::as_bytes)
            .map_err(|_| Error::MalformedKey),
        Curve::P256 | Curve::P384 | Curve::X25519 | Curve::Ristretto255 | Curve::Ed25519 => Ok(key),
    }
}

pub(super) fn write(curve: Curve, raw: &[u8]) -> Option<Vec<u8>> {
    let encode = || -> der::Result<_> {
        let (oid, parameters, key) = match curve {
            Curve::P256 => (EC, Some(P256.to_der()?), raw.to_vec()),
            Curve::P384 => (EC, Some(P384.to_der()?), raw.to_vec()),
            Curve::X25519 => (X25519, None, raw.to_vec()),
            Curve::Ed25519 => (ED25519, None, raw.to_vec()),
            Curve::Ristretto255 => return Ok(None),
            Curve::Gost256 => {
                let parameters = [GOST_SETS[0], STREEBOG_256].to_der()?;
                (GOST_256, Some(parameters), OctetStringRef::new(raw)?.to_der()?)
            }
        };
        let parameters = parameters.as_deref().map(AnyRef::from_der).transpose()?;
        let algorithm = AlgorithmIdentifierRef { oid, parameters };
        let subject_public_key = BitStringRef::from_bytes(&key)?;
        SubjectPublicKeyInfoRef { algorithm, subject_public_key }.to_der().map(Some)
    };
    encode().expect("a point and a few identifiers have an encoding")
}

fn name(oid: Oid) -> String {
    let known = OTHERS.iter().find(|(other, _)| *other == oid);
    known.map_or_else(|| oid.to_string(), |(_, name)| name.to_string())
}
