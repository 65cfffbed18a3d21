//! Certificates, CRLs and OCSP responses, and what they have in common.

pub(super) mod certificate;
pub(super) mod crl;
pub(super) mod ocsp;
pub(super) mod oids;
mod subject;

use std::collections::BTreeSet;

use der::asn1::{AnyRef, ObjectIdentifier};
use der::referenced::OwnedToRef;
use der::{Decode, Encode, Reader, SliceReader, Tag, Tagged};
use quorate_types::{Hash, RsaRestriction, oid};
use x509_cert::AlgorithmIdentifier;
use x509_cert::ext::Extension;
use x509_cert::serial_number::SerialNumber;

use super::scheme::OTHER_ALGORITHM;
use super::{Kind, Policy, Rule, Scheme, Verdict, require};

const INTEGER: u8 = 0x02;
const UTC_TIME: u8 = 0x17;
const GENERALIZED_TIME: u8 = 0x18;
const SEQUENCE: u8 = 0x30;

/// Tells the three apart by the tags of their first fields, in which no two agree.
pub(super) fn kind_of(message: &[u8]) -> Option<Kind> {
    let outer = AnyRef::from_der(message).ok().filter(|it| it.tag() == Tag::Sequence)?;
    let tags = elements(outer.value()).map_while(|field| Some(field?[0]));
    match Vec::from_iter(tags.take(4))[..] {
        [0xa0, INTEGER, SEQUENCE, SEQUENCE] | [INTEGER, SEQUENCE, SEQUENCE, SEQUENCE] => {
            Some(Kind::X509)
        }
        [INTEGER, SEQUENCE, SEQUENCE, UTC_TIME | GENERALIZED_TIME]
        | [SEQUENCE, SEQUENCE, UTC_TIME | GENERALIZED_TIME, ..] => Some(Kind::Crl),
        [0xa1 | 0xa2, GENERALIZED_TIME, SEQUENCE, ..] => Some(Kind::Ocsp),
        _ => None,
    }
}

/// Each value in the content of a SEQUENCE, with its header. Stop at `None`, which is a bad one.
fn elements(mut content: &[u8]) -> impl Iterator<Item = Option<&[u8]>> {
    let first = |bytes| SliceReader::new(bytes).and_then(|mut it| it.tlv_bytes()).ok();
    std::iter::from_fn(move || {
        (!content.is_empty()).then(|| content.split_off(..first(content)?.len()))
    })
}

/// Decodes only what encodes back to the same bytes, so that no verifier can read it otherwise.
fn strict<'a, T: Decode<'a> + Encode>(bytes: &'a [u8], what: &str) -> Verdict<T> {
    let is_same = |value: &T| value.to_der().is_ok_and(|again| again == bytes);
    T::from_der(bytes).ok().filter(is_same).ok_or_else(|| format!("{what} is not in strict DER"))
}

fn check_algorithm(named: &AlgorithmIdentifier, scheme: Scheme) -> Verdict {
    let by_hash = |hash, [sha256, sha384, sha512]: [&str; 3]| match hash {
        Hash::Sha256 => oids::is(named.oid, sha256),
        Hash::Sha384 => oids::is(named.oid, sha384),
        Hash::Sha512 => oids::is(named.oid, sha512),
        Hash::Sha1 | Hash::Sha224 => false,
    };
    let fits = match scheme {
        Scheme::Pkcs1(hash) => {
            by_hash(hash, oids::PKCS1) && named.parameters.as_ref().is_none_or(|it| it.is_null())
        }
        Scheme::Pss(parameters) => {
            RsaRestriction::of_algorithm(named.owned_to_ref())
                == Some(RsaRestriction::PssWith(parameters))
        }
        Scheme::Ecdsa(_, hash) => by_hash(hash, oids::ECDSA) && named.parameters.is_none(),
        Scheme::Ed25519 => named.oid == oid::ED25519 && named.parameters.is_none(),
    };
    require(fits, OTHER_ALGORITHM)
}

/// Each extension's name and value. Refuses a repeat, and any that is neither `usual` nor listed.
fn extensions<'a>(
    policy: &Policy,
    list: Option<&'a Vec<Extension>>,
    usual: &[&str],
) -> Verdict<Vec<(String, &'a [u8])>> {
    require(list.is_none_or(|list| !list.is_empty()), "its list of extensions is empty")?;
    let mut seen = BTreeSet::<ObjectIdentifier>::new();
    let read = |extension: &'a Extension| {
        let (name, value) = (oids::EXTENSIONS.name(extension.extn_id), &extension.extn_value);
        if !seen.insert(extension.extn_id) {
            return Err(format!("it repeats the extension {name}"));
        } else if !usual.contains(&&*name) && !policy.lists(Rule::Extensions, &name) {
            return Err(format!("the extension {name} is not in {}", Rule::Extensions));
        } else if name != "nonce" {
            strict::<AnyRef<'_>>(value.as_bytes(), &name)?;
        }
        Ok((name, value.as_bytes()))
    };
    list.into_iter().flatten().map(read).collect()
}

fn serial(number: &SerialNumber) -> Verdict<String> {
    require(number.as_bytes().first().is_some_and(|it| *it < 0x80), "a serial is negative")?;
    Ok(unsigned(number.as_bytes()))
}

/// A positive INTEGER's bytes, as OpenSSL prints them.
fn unsigned(bytes: &[u8]) -> String {
    hex::encode_upper(bytes.strip_prefix(&[0]).filter(|rest| !rest.is_empty()).unwrap_or(bytes))
}
