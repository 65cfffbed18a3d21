//! The mechanisms on offer.
//!
//! `CKM_RSA_X_509` is not among them. Nodes build each block themselves from a digest, so that a
//! grant to sign never decrypts, and a ready PSS block does not give its digest away.

use cryptoki_sys::*;
use quorate_types::RsaRestriction;

use crate::Result;
use crate::hash::{Algorithm, SHA1, SHA224, SHA256, SHA384, SHA512};
use crate::key::Key;

pub(crate) struct Mechanism {
    pub(crate) id: CK_MECHANISM_TYPE,
    pub(crate) family: Family,
    /// What the module hashes the input with, unless the host has done that.
    pub(crate) hash: Option<&'static Algorithm>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Family {
    RsaPkcs1,
    RsaPss,
    RsaOaep,
    Ecdsa,
    EdDsa,
    Ecdh,
    Digest,
}

/// A copy of what the host's `CK_MECHANISM` points to, not yet checked.
pub(crate) enum Parameters {
    None,
    Pss(CK_RSA_PKCS_PSS_PARAMS),
    Oaep { hash: CK_MECHANISM_TYPE, mgf: CK_RSA_PKCS_MGF_TYPE, label: Vec<u8> },
    Ecdh { kdf: CK_EC_KDF_TYPE, has_shared_data: bool, peer: Vec<u8> },
}

pub(crate) static ALL: [Mechanism; 26] = [
    Family::RsaPkcs1.plain(CKM_RSA_PKCS),
    Family::RsaPkcs1.hashing(CKM_SHA1_RSA_PKCS, SHA1),
    Family::RsaPkcs1.hashing(CKM_SHA224_RSA_PKCS, SHA224),
    Family::RsaPkcs1.hashing(CKM_SHA256_RSA_PKCS, SHA256),
    Family::RsaPkcs1.hashing(CKM_SHA384_RSA_PKCS, SHA384),
    Family::RsaPkcs1.hashing(CKM_SHA512_RSA_PKCS, SHA512),
    Family::RsaPss.plain(CKM_RSA_PKCS_PSS),
    Family::RsaPss.hashing(CKM_SHA1_RSA_PKCS_PSS, SHA1),
    Family::RsaPss.hashing(CKM_SHA224_RSA_PKCS_PSS, SHA224),
    Family::RsaPss.hashing(CKM_SHA256_RSA_PKCS_PSS, SHA256),
    Family::RsaPss.hashing(CKM_SHA384_RSA_PKCS_PSS, SHA384),
    Family::RsaPss.hashing(CKM_SHA512_RSA_PKCS_PSS, SHA512),
    Family::RsaOaep.plain(CKM_RSA_PKCS_OAEP),
    Family::Ecdsa.plain(CKM_ECDSA),
    Family::Ecdsa.hashing(CKM_ECDSA_SHA1, SHA1),
    Family::Ecdsa.hashing(CKM_ECDSA_SHA224, SHA224),
    Family::Ecdsa.hashing(CKM_ECDSA_SHA256, SHA256),
    Family::Ecdsa.hashing(CKM_ECDSA_SHA384, SHA384),
    Family::Ecdsa.hashing(CKM_ECDSA_SHA512, SHA512),
    Family::EdDsa.plain(CKM_EDDSA),
    Family::Ecdh.plain(CKM_ECDH1_DERIVE),
    Family::Digest.hashing(CKM_SHA_1, SHA1),
    Family::Digest.hashing(CKM_SHA224, SHA224),
    Family::Digest.hashing(CKM_SHA256, SHA256),
    Family::Digest.hashing(CKM_SHA384, SHA384),
    Family::Digest.hashing(CKM_SHA512, SHA512),
];

impl Mechanism {
    pub(crate) fn with_id(id: CK_MECHANISM_TYPE) -> Result<&'static Self> {
        ALL.iter().find(|mechanism| mechanism.id == id).ok_or(CKR_MECHANISM_INVALID)
    }

    /// Whether this mechanism can put `key` to a use, which is one of [`Self::uses`].
    pub(crate) fn check(&self, key: &Key, usage: CK_FLAGS) -> Result {
        if self.uses() & usage == 0 {
            Err(CKR_MECHANISM_INVALID)
        } else if !self.family.key_types().contains(&key.key_type) {
            Err(CKR_KEY_TYPE_INCONSISTENT)
        } else if !key.allows(usage) {
            Err(CKR_KEY_FUNCTION_NOT_PERMITTED)
        } else if !self.keeps_to(key.restriction()) {
            Err(CKR_MECHANISM_INVALID)
        } else {
            Ok(())
        }
    }

    pub(crate) fn suits(&self, key: &Key) -> bool {
        [CKF_SIGN, CKF_DECRYPT, CKF_DERIVE].iter().any(|usage| self.check(key, *usage).is_ok())
    }

    pub(crate) fn info(&self) -> CK_MECHANISM_INFO {
        const NIST: CK_FLAGS = CKF_EC_F_P | CKF_EC_NAMEDCURVE | CKF_EC_UNCOMPRESS;
        // `CKF_HW` says that the work is not done in the library. OpenSC signs with no others.
        let (min, max, flags) = match self.family {
            Family::RsaPkcs1 | Family::RsaPss | Family::RsaOaep => (2048, 4096, CKF_HW),
            Family::Ecdsa => (256, 384, CKF_HW | NIST),
            Family::EdDsa => (255, 255, CKF_HW | CKF_EC_F_P | CKF_EC_NAMEDCURVE),
            Family::Ecdh => (255, 384, CKF_HW | NIST),
            Family::Digest => (0, 0, 0),
        };
        CK_MECHANISM_INFO { ulMinKeySize: min, ulMaxKeySize: max, flags: flags | self.uses() }
    }

    fn keeps_to(&self, restriction: RsaRestriction) -> bool {
        let hashes = self.hash.zip(restriction.parameters());
        (self.family == Family::RsaPss || !restriction.is_pss())
            && hashes.is_none_or(|(ours, its)| ours.id == its.hash)
    }

    fn uses(&self) -> CK_FLAGS {
        match self.family {
            Family::RsaPkcs1 if self.hash.is_none() => CKF_SIGN | CKF_DECRYPT,
            Family::RsaPkcs1 | Family::RsaPss | Family::Ecdsa | Family::EdDsa => CKF_SIGN,
            Family::RsaOaep => CKF_DECRYPT,
            Family::Ecdh => CKF_DERIVE,
            Family::Digest => CKF_DIGEST,
        }
    }
}

impl Family {
    const fn plain(self, id: CK_MECHANISM_TYPE) -> Mechanism {
        Mechanism { id, family: self, hash: None }
    }

    const fn hashing(self, id: CK_MECHANISM_TYPE, hash: &'static Algorithm) -> Mechanism {
        Mechanism { id, family: self, hash: Some(hash) }
    }

    fn key_types(self) -> &'static [CK_KEY_TYPE] {
        match self {
            Self::RsaPkcs1 | Self::RsaPss | Self::RsaOaep => &[CKK_RSA],
            Self::Ecdsa => &[CKK_EC],
            Self::EdDsa => &[CKK_EC_EDWARDS],
            Self::Ecdh => &[CKK_EC, CKK_EC_MONTGOMERY],
            Self::Digest => &[],
        }
    }
}
