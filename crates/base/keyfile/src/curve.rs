//! Private keys on curves.

use aws_lc_rs::agreement::{self, ECDH_P256, ECDH_P384, X25519};
use aws_lc_rs::encoding::{AsBigEndian, EcPrivateKeyBin, EcPublicKeyCompressedBin};
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use pkcs8::ObjectIdentifier;
use pkcs8::der::asn1::{AnyRef, OctetStringRef, UintRef};
use pkcs8::der::{Decode, Tag, Tagged};
use quorate_types::oid;
use zeroize::Zeroizing;

use crate::error::DAMAGED_KEY;
use crate::{Error, PrivateKey};

/// A whole SEC1 or PKCS#8 structure, and the curve that it claims. AWS-LC checks the scalar's
/// range and a public key stored with it, and recognises the curves in explicit parameters.
pub(crate) fn nist(der: &[u8], parameters: Option<AnyRef<'_>>) -> Result<PrivateKey, Error> {
    let parameters = parameters.ok_or(Error::KeyType("EC on an unnamed curve"))?;
    let p256 = || nist_scalar(&ECDH_P256, der).map(PrivateKey::P256);
    let p384 = || nist_scalar(&ECDH_P384, der).map(PrivateKey::P384);
    if parameters.tag() == Tag::Sequence {
        return p256().or_else(p384).ok_or(Error::ExplicitCurve);
    }
    match oid(parameters)? {
        oid::P256 => p256().ok_or(Error::Inconsistent),
        oid::P384 => p384().ok_or(Error::Inconsistent),
        other => Err(Error::KeyType(curve_name(&other.to_string()))),
    }
}

fn nist_scalar<const LEN: usize>(
    curve: &'static agreement::Algorithm,
    der: &[u8],
) -> Option<Zeroizing<[u8; LEN]>> {
    let key = agreement::PrivateKey::from_private_key_der(curve, der).ok()?;
    let scalar: EcPrivateKeyBin = key.as_be_bytes().ok()?;
    exact(scalar.as_ref()).ok()
}

/// A `CurvePrivateKey` (RFC 8410, section 7).
pub(crate) fn rfc8410(der: &[u8]) -> Result<Zeroizing<[u8; 32]>, Error> {
    exact(<&OctetStringRef>::from_der(der).map_err(|_| DAMAGED_KEY)?.as_bytes())
}

/// The `privateKey` of a PKCS#8 structure, in the encodings that OpenSSL's GOST engine has written.
pub(crate) fn gost256(key: &[u8], parameters: Option<AnyRef<'_>>) -> Result<PrivateKey, Error> {
    let parameters: Vec<AnyRef> =
        parameters.ok_or(DAMAGED_KEY)?.decode_as().map_err(|_| DAMAGED_KEY)?;
    let set = oid(*parameters.first().ok_or(DAMAGED_KEY)?)?;
    if !oid::GOST_SETS.contains(&set) {
        return Err(Error::KeyType(gost_curve_name(&set.to_string())));
    }
    const MASKED: Error = Error::Foreign {
        format: "a masked GOST key",
        convert: "pipe it in: `openssl pkey -engine gost -in FILE | quorate key import NAME -`",
    };
    let little_endian = |bytes| exact(bytes).map(reversed);
    // The length decides before the first byte does, as in the engine: bare bytes have no tag.
    let scalar = match key {
        _ if key.len() == 32 => little_endian(key)?,
        [_, ..] if key.len().is_multiple_of(32) => return Err(MASKED),
        [0x30, ..] => return Err(MASKED),
        [0x02, ..] => {
            let number = UintRef::from_der(key).map_err(|_| DAMAGED_KEY)?.as_bytes();
            let mut scalar = Zeroizing::new([0; 32]);
            let zeros = scalar.len().checked_sub(number.len()).ok_or(DAMAGED_KEY)?;
            scalar[zeros..].copy_from_slice(number);
            scalar
        }
        _ => little_endian(<&OctetStringRef>::from_der(key).map_err(|_| DAMAGED_KEY)?.as_bytes())?,
    };
    Ok(PrivateKey::Gost256(scalar))
}

/// The ways to write a key's public point. There are none for GOST, which AWS-LC lacks.
pub(crate) fn public_encodings(key: &PrivateKey) -> Vec<Vec<u8>> {
    let (curve, secret) = match key {
        PrivateKey::P256(secret) => (&ECDH_P256, secret.as_slice()),
        PrivateKey::P384(secret) => (&ECDH_P384, secret.as_slice()),
        PrivateKey::X25519(secret) => (&X25519, secret.as_slice()),
        PrivateKey::Ed25519(seed) => {
            let pair = Ed25519KeyPair::from_seed_unchecked(seed.as_slice());
            return pair.iter().map(|pair| pair.public_key().as_ref().to_vec()).collect();
        }
        PrivateKey::Rsa(_) | PrivateKey::Gost256(_) => return Vec::new(),
    };
    let private = agreement::PrivateKey::from_private_key(curve, secret);
    let Some(public) = private.ok().and_then(|private| private.compute_public_key().ok()) else {
        return Vec::new();
    };
    let compressed: Option<EcPublicKeyCompressedBin> = public.as_be_bytes().ok();
    let compressed = compressed.map(|point| point.as_ref().to_vec());
    [public.as_ref().to_vec()].into_iter().chain(compressed).collect()
}

pub(crate) fn exact<const LEN: usize>(bytes: &[u8]) -> Result<Zeroizing<[u8; LEN]>, Error> {
    bytes.try_into().map(Zeroizing::new).map_err(|_| DAMAGED_KEY)
}

fn reversed(mut bytes: Zeroizing<[u8; 32]>) -> Zeroizing<[u8; 32]> {
    bytes.reverse();
    bytes
}

fn oid(field: AnyRef<'_>) -> Result<ObjectIdentifier, Error> {
    field.decode_as().map_err(|_| DAMAGED_KEY)
}

fn curve_name(oid: &str) -> &'static str {
    match oid {
        "1.2.840.10045.3.1.1" => "P-192",
        "1.3.132.0.33" => "P-224",
        "1.3.132.0.35" => "P-521",
        "1.3.132.0.10" => "secp256k1",
        "1.2.156.10197.1.301" => "SM2",
        _ if oid.starts_with("1.3.36.3.3.2.8.1.1.") => "EC on a Brainpool curve",
        _ => "EC on a curve other than P-256 and P-384",
    }
}

fn gost_curve_name(oid: &str) -> &'static str {
    match oid {
        "1.2.643.2.2.35.2" | "1.2.643.7.1.2.1.1.3" => "GOST on CryptoPro-B",
        "1.2.643.2.2.35.3" | "1.2.643.2.2.36.1" | "1.2.643.7.1.2.1.1.4" => "GOST on CryptoPro-C",
        "1.2.643.7.1.2.1.1.1" => "GOST on TC 26's curve A",
        _ => "GOST on a curve other than CryptoPro-A",
    }
}
