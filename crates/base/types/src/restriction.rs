//! What an RSA key's own algorithm identifier lets it do (RFC 4055, section 3).

use std::fmt;

use pkcs8::der::asn1::{AnyRef, Null};
use pkcs8::der::{Decode, Tag, Tagged};
use pkcs8::{AlgorithmIdentifierRef, ObjectIdentifier, SubjectPublicKeyInfoRef};

use crate::asn1::{encode, explicit, sequence};
use crate::{Hash, SignPadding, oid};

/// The uses to which an RSA key is held. It is part of the public key, and so goes wherever that does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RsaRestriction {
    /// `rsaEncryption`: any signature, and decryption.
    None,
    /// `id-RSASSA-PSS`: only PSS signatures.
    Pss,
    /// `id-RSASSA-PSS` with parameters: only PSS signatures with these hashes, and no shorter salt.
    PssWith(PssParameters),
}

/// `RSASSA-PSS-params` (RFC 8017, appendix A.2.3).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PssParameters {
    /// The hash of the message.
    pub hash: Hash,
    /// The hash of MGF1.
    pub mgf_hash: Hash,
    /// The salt's length in bytes.
    pub salt_len: usize,
}

impl RsaRestriction {
    /// `None` unless this is a DER `SubjectPublicKeyInfo` of an RSA key with hashes that nodes have.
    pub fn of_spki(der: &[u8]) -> Option<Self> {
        Self::of_algorithm(SubjectPublicKeyInfoRef::from_der(der).ok()?.algorithm)
    }

    /// As [`Self::of_spki`], for the algorithm of a public or a private key.
    pub fn of_algorithm(algorithm: AlgorithmIdentifierRef<'_>) -> Option<Self> {
        match (algorithm.oid, algorithm.parameters.filter(|it| !it.is_null())) {
            (oid::RSA, None) => Some(Self::None),
            (oid::RSA_PSS, None) => Some(Self::Pss),
            (oid::RSA_PSS, Some(parameters)) => PssParameters::read(parameters).map(Self::PssWith),
            _ => None,
        }
    }

    /// The key's `AlgorithmIdentifier`, in DER.
    pub fn to_algorithm(self) -> Vec<u8> {
        match self {
            Self::None => sequence(&[encode(&oid::RSA), encode(&Null)]).to_vec(),
            Self::Pss => sequence(&[encode(&oid::RSA_PSS)]).to_vec(),
            Self::PssWith(parameters) => parameters.to_algorithm(),
        }
    }

    /// Whether the key makes only PSS signatures.
    pub fn is_pss(self) -> bool {
        self != Self::None
    }

    /// The parameters that the key insists on, if any.
    pub fn parameters(self) -> Option<PssParameters> {
        if let Self::PssWith(parameters) = self { Some(parameters) } else { None }
    }

    /// The PSS that this key uses with `hash` unless it is told another length of salt. OpenSSL
    /// verifies with exactly the length that a key names.
    pub fn pss_for(self, hash: Hash) -> PssParameters {
        let usual = PssParameters { hash, mgf_hash: hash, salt_len: hash.digest_len() };
        self.parameters().map_or(usual, |own| PssParameters { hash, ..own })
    }

    /// The hash to sign with where the caller names none.
    pub fn default_hash(self) -> Hash {
        self.parameters().map_or(Hash::Sha256, |own| own.hash)
    }

    /// The padding to sign with where the caller names none.
    pub fn default_padding(self, hash: Hash) -> SignPadding {
        match self {
            Self::None => SignPadding::Pkcs1,
            Self::Pss | Self::PssWith(_) => {
                SignPadding::Pss { salt_len: self.pss_for(hash).salt_len }
            }
        }
    }

    /// Whether the key may sign in this way.
    pub fn allows(self, hash: Hash, padding: SignPadding) -> bool {
        match (self, padding) {
            (Self::None, _) | (Self::Pss, SignPadding::Pss { .. }) => true,
            (Self::PssWith(own), SignPadding::Pss { salt_len }) => {
                hash == own.hash && salt_len >= own.salt_len
            }
            (Self::Pss | Self::PssWith(_), SignPadding::Pkcs1) => false,
        }
    }
}

impl fmt::Display for RsaRestriction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("any use of RSA"),
            Self::Pss => f.write_str("PSS signatures"),
            Self::PssWith(PssParameters { hash, mgf_hash, salt_len }) => write!(
                f,
                "PSS signatures with {}, MGF1 with {} and a salt of at least {salt_len} bytes",
                hash.name(),
                mgf_hash.name()
            ),
        }
    }
}

impl PssParameters {
    const DEFAULT: Self = Self { hash: Hash::Sha1, mgf_hash: Hash::Sha1, salt_len: 20 };

    /// The `AlgorithmIdentifier` of such a signature. DER leaves out fields that have their default.
    pub fn to_algorithm(self) -> Vec<u8> {
        let named = |hash: Hash| sequence(&[encode(&hash.oid()), encode(&Null)]);
        let mut fields = Vec::new();
        if self.hash != Self::DEFAULT.hash {
            fields.push(explicit(0, &named(self.hash)));
        }
        if self.mgf_hash != Self::DEFAULT.mgf_hash {
            fields.push(explicit(1, &sequence(&[encode(&oid::MGF1), named(self.mgf_hash)])));
        }
        if self.salt_len != Self::DEFAULT.salt_len {
            fields.push(explicit(2, &encode(&(self.salt_len as u64))));
        }
        sequence(&[encode(&oid::RSA_PSS), sequence(&fields)]).to_vec()
    }

    fn read(parameters: AnyRef<'_>) -> Option<Self> {
        let hash = |oid: ObjectIdentifier| Hash::ALL.into_iter().find(|hash| hash.oid() == oid);
        let mut read = Self::DEFAULT;
        for field in parameters.decode_as::<Vec<AnyRef>>().ok()? {
            let Tag::ContextSpecific { number, .. } = field.tag() else { return None };
            let algorithm = || AlgorithmIdentifierRef::from_der(field.value()).ok();
            match number.value() {
                0 => read.hash = hash(algorithm()?.oid)?,
                1 => {
                    let inner = algorithm().filter(|it| it.oid == oid::MGF1)?.parameters?;
                    read.mgf_hash = hash(inner.decode_as::<AlgorithmIdentifierRef>().ok()?.oid)?;
                }
                2 => read.salt_len = u16::from_der(field.value()).ok()?.into(),
                3 if u8::from_der(field.value()) == Ok(1) => {}
                _ => return None,
            }
        }
        Some(read)
    }
}
