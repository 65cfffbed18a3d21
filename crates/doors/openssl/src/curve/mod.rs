//! P-256, P-384, X25519 and Ed25519 keys.

mod derive;
mod ecdsa;
mod eddsa;

use std::ffi::CStr;

use pkcs8::SubjectPublicKeyInfoRef;
use pkcs8::der::asn1::{AnyRef, BitStringRef};
use pkcs8::der::{Decode, Encode};
use pkcs8::{AlgorithmIdentifierRef, ObjectIdentifier};
use quorate_agent_proto::{Operation, Whole};
use quorate_types::{Curve, RsaRestriction, oid};
use zeroize::Zeroizing;

pub(crate) use derive::Derive;
pub(crate) use ecdsa::Ecdsa;
pub(crate) use eddsa::Eddsa;

use crate::error::{Error, Result};
use crate::ffi::{Kind, Param};
use crate::key::{Key, Parts, PublicKey, part};
use crate::operation::{KeyType, Value};

/// P-256 and P-384, which OpenSSL takes for one type of key with a `group`.
pub(crate) struct Ec;

impl KeyType for Ec {
    const NAME: &CStr = c"EC";
    const DECODER_NAMES: &CStr = c"EC:2.25.53625304195467501027455747216787078311\
        :2.25.186480395807240573035116033820437359028";
    const OPERATION_NAME: &CStr = c"QUORATE-EC";
    const PARTS: &[Param] = Self::GETTABLE.split_at(5).1;
    const GETTABLE: &[Param] = &[
        Param::describe(c"bits", Kind::SIGNED),
        Param::describe(c"security-bits", Kind::SIGNED),
        Param::describe(c"max-size", Kind::SIGNED),
        Param::describe(c"default-digest", Kind::TEXT),
        Param::describe(c"encoded-pub-key", Kind::BYTES),
        Param::describe(c"group", Kind::TEXT),
        Param::describe(c"pub", Kind::BYTES),
        Param::END,
    ];

    fn public_key(spki: &[u8]) -> Option<PublicKey> {
        let (curve, point) = curve_and_point(spki)?;
        // The last is the longest signature in DER: three headers, and a sign before each number.
        let (group, bits, max_len) = match curve {
            Curve::P256 => ("prime256v1", 256, 72),
            Curve::P384 => ("secp384r1", 384, 104),
            Curve::X25519 | Curve::Ristretto255 | Curve::Gost256 | Curve::Ed25519 => return None,
        };
        let parts = vec![(c"group", Value::text(group)), (c"pub", point)];
        let (algorithm, curve, restriction) = (Self::NAME, Some(curve), RsaRestriction::None);
        Some(PublicKey {
            algorithm,
            curve,
            restriction,
            bits,
            security_bits: bits / 2,
            max_len,
            parts,
        })
    }

    /// A point may come compressed or not (SEC 1, section 2.3.3).
    fn same_key(one: &Parts, other: &Parts) -> bool {
        let compressed = |parts| match part(parts, c"pub")? {
            Value::Bytes(point) => match &point[..] {
                [form @ (2 | 3), x @ ..] => Some((form & 1, x)),
                [4 | 6 | 7, both @ .., last] => Some((last & 1, both.get(..point.len() / 2)?)),
                _ => None,
            },
            _ => None,
        };
        compressed(one).is_some_and(|point| Some(point) == compressed(other))
    }
}

pub(crate) struct X25519;

impl KeyType for X25519 {
    const NAME: &CStr = c"X25519";
    const DECODER_NAMES: &CStr = c"X25519:2.25.213918997313094863545374401930860812055";
    const OPERATION_NAME: &CStr = c"QUORATE-X25519";
    const PARTS: &[Param] = Self::GETTABLE.split_at(4).1;
    const GETTABLE: &[Param] = &[
        Param::describe(c"bits", Kind::SIGNED),
        Param::describe(c"security-bits", Kind::SIGNED),
        Param::describe(c"max-size", Kind::SIGNED),
        Param::describe(c"encoded-pub-key", Kind::BYTES),
        Param::describe(c"pub", Kind::BYTES),
        Param::END,
    ];

    fn public_key(spki: &[u8]) -> Option<PublicKey> {
        let (curve @ Curve::X25519, point) = curve_and_point(spki)? else { return None };
        let (parts, max_len) = (vec![(c"pub", point)], curve.field_len());
        let (algorithm, curve, restriction) = (Self::NAME, Some(curve), RsaRestriction::None);
        Some(PublicKey {
            algorithm,
            curve,
            restriction,
            bits: 253,
            security_bits: 128,
            max_len,
            parts,
        })
    }
}

pub(crate) struct Ed25519;

impl KeyType for Ed25519 {
    const NAME: &CStr = c"ED25519";
    const DECODER_NAMES: &CStr = c"ED25519:2.25.190362497834991018007578720689702342960";
    const OPERATION_NAME: &CStr = c"QUORATE-ED25519";
    const PARTS: &[Param] = Self::GETTABLE.split_at(4).1;
    const GETTABLE: &[Param] = &[
        Param::describe(c"bits", Kind::SIGNED),
        Param::describe(c"security-bits", Kind::SIGNED),
        Param::describe(c"max-size", Kind::SIGNED),
        Param::describe(c"mandatory-digest", Kind::TEXT),
        Param::describe(c"pub", Kind::BYTES),
        Param::END,
    ];

    fn public_key(spki: &[u8]) -> Option<PublicKey> {
        let (curve @ Curve::Ed25519, point) = curve_and_point(spki)? else { return None };
        let (parts, max_len) = (vec![(c"pub", point)], 2 * curve.field_len());
        let (algorithm, curve, restriction) = (Self::NAME, Some(curve), RsaRestriction::None);
        Some(PublicKey {
            algorithm,
            curve,
            restriction,
            bits: 256,
            security_bits: 128,
            max_len,
            parts,
        })
    }
}

/// Either kind of signature comes as two halves of one length.
fn ask_for_signature(
    key: &Key,
    operation: Operation,
    whole: Option<Whole<'_>>,
) -> Result<Zeroizing<Vec<u8>>> {
    let signature = key.ask_to_sign(operation, whole)?;
    if signature.len() != 2 * field_len(&key.public)? {
        return Err(Error::Internal("the agent's answer is not a signature for this key"));
    }
    Ok(signature)
}

fn algorithm_identifier(oid: ObjectIdentifier) -> Value {
    let der = AlgorithmIdentifierRef { oid, parameters: None }.to_der();
    Value::Bytes(der.expect("an OID is short"))
}

fn field_len(key: &PublicKey) -> Result<usize> {
    key.curve.map(Curve::field_len).ok_or(Error::Internal("the key is on no curve"))
}

fn curve_and_point(spki: &[u8]) -> Option<(Curve, Value)> {
    let spki = SubjectPublicKeyInfoRef::from_der(spki).ok()?;
    let (curve, point) = (Curve::of_spki(&spki)?, spki.subject_public_key.as_bytes()?);
    (point.len() == curve.point_len()).then(|| (curve, Value::Bytes(point.to_vec())))
}

/// The `SubjectPublicKeyInfo` of a peer of `key`. The agent checks the point.
fn peer_spki(key: &PublicKey, peer: &Parts) -> Result<Vec<u8>> {
    match part(peer, c"group") {
        group if group == part(&key.parts, c"group") => {}
        Some(Value::Text(group)) => {
            return Err(Error::invalid(format!(
                "the peer's key is on {group:?}, not on this key's curve"
            )));
        }
        _ => return Err(Error::invalid("the peer's key is not on this key's curve")),
    }
    let Some(Value::Bytes(point)) = part(peer, c"pub") else {
        return Err(Error::invalid("the peer has no public key"));
    };
    let (oid, parameters) = match key.curve {
        Some(Curve::P256) => (oid::EC, Some(AnyRef::from(&oid::P256))),
        Some(Curve::P384) => (oid::EC, Some(AnyRef::from(&oid::P384))),
        Some(Curve::X25519) => (oid::X25519, None),
        Some(Curve::Ristretto255 | Curve::Gost256 | Curve::Ed25519) | None => {
            return Err(Error::unsupported("key agreement with this type of key"));
        }
    };
    let algorithm = AlgorithmIdentifierRef { oid, parameters };
    BitStringRef::from_bytes(point)
        .and_then(|subject_public_key| {
            SubjectPublicKeyInfoRef { algorithm, subject_public_key }.to_der()
        })
        .map_err(|_| Error::invalid("the peer's public key is too long"))
}

#[cfg(test)]
mod tests {
    use quorate_agent_proto::Reference;

    use super::*;

    #[test]
    fn the_decoders_go_by_the_reference_files_oids() {
        for (names, oid) in [
            (Ec::DECODER_NAMES, Reference::P256_OID),
            (Ec::DECODER_NAMES, Reference::P384_OID),
            (X25519::DECODER_NAMES, Reference::X25519_OID),
            (Ed25519::DECODER_NAMES, Reference::ED25519_OID),
        ] {
            assert!(names.to_str().unwrap().split(':').any(|name| name == oid));
        }
    }
}
