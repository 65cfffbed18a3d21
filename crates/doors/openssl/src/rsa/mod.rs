//! RSA keys.

mod decrypt;
pub(crate) mod encoding;
mod sign;

use std::ffi::CStr;

use pkcs8::SubjectPublicKeyInfoRef;
use pkcs8::der::Decode;
use pkcs8::der::asn1::UintRef;
use quorate_types::{PssParameters, RsaRestriction};

pub(crate) use decrypt::Decrypt;
pub(crate) use sign::Sign;

use crate::error::{Error, Result};
use crate::ffi::{Kind, Param};
use crate::hash::Algorithm;
use crate::key::{Parts, PublicKey, part};
use crate::operation::{KeyType, Value};

pub(crate) struct Rsa;

impl KeyType for Rsa {
    const NAME: &CStr = c"RSA";
    const DECODER_NAMES: &CStr = c"RSA:2.25.154227267908184857939741617782959222296";
    const OPERATION_NAME: &CStr = c"QUORATE-RSA";
    const PARTS: &[Param] = Self::GETTABLE.split_at(4).1;
    const GETTABLE: &[Param] = &[
        Param::describe(c"bits", Kind::SIGNED),
        Param::describe(c"security-bits", Kind::SIGNED),
        Param::describe(c"max-size", Kind::SIGNED),
        Param::describe(c"default-digest", Kind::TEXT),
        Param::describe(c"n", Kind::UNSIGNED),
        Param::describe(c"e", Kind::UNSIGNED),
        Param::END,
    ];

    fn public_key(spki: &[u8]) -> Option<PublicKey> {
        public_key(spki).filter(|key| key.algorithm == Self::NAME)
    }
}

/// An RSA key that is restricted to PSS, which OpenSSL takes for a type of its own.
pub(crate) struct RsaPss;

impl KeyType for RsaPss {
    const NAME: &CStr = c"RSA-PSS";
    const DECODER_NAMES: &CStr = c"RSA-PSS:2.25.243740125959747794411969557890562155538";
    const OPERATION_NAME: &CStr = Rsa::OPERATION_NAME;
    const PARTS: &[Param] = Self::GETTABLE.split_at(5).1;
    const GETTABLE: &[Param] = &[
        Param::describe(c"bits", Kind::SIGNED),
        Param::describe(c"security-bits", Kind::SIGNED),
        Param::describe(c"max-size", Kind::SIGNED),
        Param::describe(c"default-digest", Kind::TEXT),
        Param::describe(c"mandatory-digest", Kind::TEXT),
        Param::describe(c"n", Kind::UNSIGNED),
        Param::describe(c"e", Kind::UNSIGNED),
        Param::describe(c"digest", Kind::TEXT),
        Param::describe(c"mgf1-digest", Kind::TEXT),
        Param::describe(c"saltlen", Kind::SIGNED),
        Param::END,
    ];

    fn public_key(spki: &[u8]) -> Option<PublicKey> {
        public_key(spki).filter(|key| key.algorithm == Self::NAME)
    }

    /// As in OpenSSL, a certificate may give the key other parameters.
    fn same_key(one: &Parts, other: &Parts) -> bool {
        [c"n", c"e"].iter().all(|name| part(one, name) == part(other, name))
    }
}

fn public_key(spki: &[u8]) -> Option<PublicKey> {
    let spki = SubjectPublicKeyInfoRef::from_der(spki).ok()?;
    let restriction = RsaRestriction::of_algorithm(spki.algorithm)?;
    let [n, e] = Vec::<UintRef<'_>>::from_der(spki.subject_public_key.as_bytes()?).ok()?[..] else {
        return None;
    };
    let (n, e) = (n.as_bytes(), e.as_bytes());
    let bits = n.len() * 8 - n.first()?.leading_zeros() as usize;
    let security_bits = match bits {
        // SP 800-56B, appendix D.
        ..2048 => return None,
        2048..3072 => 112,
        3072..4096 => 128,
        4096.. => 152,
    };
    let mut parts = vec![(c"n", Value::number(n)), (c"e", Value::number(e))];
    if let Some(PssParameters { hash, mgf_hash, salt_len }) = restriction.parameters() {
        parts.extend([
            (c"digest", Value::text(Algorithm::with_id(hash).name())),
            (c"mgf1-digest", Value::text(Algorithm::with_id(mgf_hash).name())),
            (c"saltlen", Value::Number((salt_len as u32).to_ne_bytes().into())),
        ]);
    }
    let algorithm = if restriction.is_pss() { RsaPss::NAME } else { Rsa::NAME };
    let (curve, max_len) = (None, n.len());
    Some(PublicKey { algorithm, curve, restriction, bits, security_bits, max_len, parts })
}

/// OpenSSL's padding modes, with the values of its `RSA_*_PADDING`.
#[derive(Clone, Copy, Default, PartialEq)]
enum Padding {
    #[default]
    Pkcs1 = 1,
    None = 3,
    Oaep = 4,
    Pss = 6,
    TlsPremaster = 7,
}

impl Padding {
    /// Hosts give a mode by name or by number.
    fn read(param: &Param, allowed: &[Self]) -> Result<Self> {
        let given = param.text_or_integer()?;
        let is_given = |mode: &&Self| given == mode.name() || given.parse() == Ok(**mode as u8);
        let mode = allowed.iter().find(is_given).copied();
        mode.ok_or_else(|| {
            Error::unsupported(format!("the padding mode {given:?} in this operation"))
        })
    }

    fn value_for(self, param: &Param) -> Value {
        if param.is_text() { Value::text(self.name()) } else { Value::size(self as usize) }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Pkcs1 => "pkcs1",
            Self::None => "none",
            Self::Oaep => "oaep",
            Self::Pss => "pss",
            Self::TlsPremaster => "tls",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_decoder_goes_by_the_reference_files_oid() {
        use quorate_agent_proto::Reference;
        for (names, oid) in [
            (Rsa::DECODER_NAMES, Reference::RSA_OID),
            (RsaPss::DECODER_NAMES, Reference::RSA_PSS_OID),
        ] {
            assert!(names.to_str().unwrap().split(':').any(|name| name == oid));
        }
    }
}
