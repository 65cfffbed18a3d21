//! From a mechanism, its parameters and an input to a request that nodes accept.

use cryptoki_sys::*;
use quorate_agent_proto::{DecryptPadding, MAX_MESSAGE_LEN, Operation};
use quorate_types::SignPadding;

use crate::Result;
use crate::hash::Algorithm;
use crate::key::Key;
use crate::mechanism::{Family, Mechanism, Parameters};

/// ECDSA uses only as many bytes as the curve's order has. The limit is ours.
const MAX_ECDSA_DIGEST_LEN: usize = 1024;
/// RFC 8017, section 9.2, step 3.
const MIN_PKCS1_PADDING_LEN: usize = 11;

/// A way to sign or decrypt, whose parameters have been checked.
pub(crate) enum Scheme {
    /// PKCS#1 v1.5. With no hash, the input is a `DigestInfo`.
    RsaPkcs1(Option<&'static Algorithm>),
    RsaPss {
        hash: &'static Algorithm,
        salt_len: usize,
    },
    Ecdsa,
    Ed25519,
    Decrypt(DecryptPadding),
}

impl Scheme {
    /// `usage` is `CKF_SIGN` or `CKF_DECRYPT`.
    pub(crate) fn new(
        mechanism: &Mechanism,
        parameters: Parameters,
        key: &Key,
        usage: CK_FLAGS,
    ) -> Result<Self> {
        mechanism.check(key, usage)?;
        Ok(match (mechanism.family, parameters) {
            (Family::RsaPkcs1, Parameters::None) if usage == CKF_SIGN => {
                Self::RsaPkcs1(mechanism.hash)
            }
            (Family::RsaPkcs1, Parameters::None) => Self::Decrypt(DecryptPadding::Pkcs1),
            (Family::RsaPss, Parameters::Pss(pss)) => Self::pss(mechanism, pss, key)?,
            (Family::RsaOaep, Parameters::Oaep { hash, mgf, label }) => {
                let (hash, mgf_hash) = Algorithm::with_mgf(hash, mgf)?;
                Self::Decrypt(DecryptPadding::Oaep { hash: hash.id, mgf_hash: mgf_hash.id, label })
            }
            (Family::Ecdsa, Parameters::None) => Self::Ecdsa,
            (Family::EdDsa, Parameters::None) => Self::Ed25519,
            _ => return Err(CKR_MECHANISM_PARAM_INVALID),
        })
    }

    fn pss(mechanism: &Mechanism, pss: CK_RSA_PKCS_PSS_PARAMS, key: &Key) -> Result<Self> {
        let ((hash, mgf_hash), salt_len) =
            (Algorithm::with_mgf(pss.hashAlg, pss.mgf)?, pss.sLen as usize);
        let is_allowed = mechanism.hash.is_none_or(|it| it.id == hash.id)
            && mgf_hash.id == key.restriction().pss_for(hash.id).mgf_hash
            && key.restriction().allows(hash.id, SignPadding::Pss { salt_len });
        // RFC 8017, section 9.1.1, step 3.
        let fits =
            salt_len.saturating_add(hash.len + 2) <= key.bits().saturating_sub(1).div_ceil(8);
        (is_allowed && fits)
            .then_some(Self::RsaPss { hash, salt_len })
            .ok_or(CKR_MECHANISM_PARAM_INVALID)
    }

    /// Refuses an input, or the start of one, that is already too long.
    pub(crate) fn check_len(&self, key: &Key, len: usize) -> Result {
        let max = match self {
            Self::RsaPkcs1(_) => key.output_len().saturating_sub(MIN_PKCS1_PADDING_LEN),
            Self::RsaPss { hash, .. } => hash.len,
            Self::Ecdsa => MAX_ECDSA_DIGEST_LEN,
            Self::Ed25519 => MAX_MESSAGE_LEN,
            Self::Decrypt(_) => key.output_len(),
        };
        if len <= max { Ok(()) } else { Err(self.bad_len()) }
    }

    /// `input` is the digest, if the mechanism hashes.
    pub(crate) fn request(&self, key: &Key, input: &[u8]) -> Result<Operation> {
        self.check_len(key, input.len())?;
        let rsa_sign = |hash: &Algorithm, digest: &[u8], pss_salt_len| Operation::RsaSign {
            hash: hash.id,
            digest: digest.to_vec(),
            pss_salt_len,
        };
        Ok(match self {
            Self::RsaPkcs1(Some(hash)) => rsa_sign(hash, input, None),
            Self::RsaPkcs1(None) => {
                let (hash, digest) = Algorithm::of_digest_info(input).ok_or(CKR_DATA_INVALID)?;
                rsa_sign(hash, digest, None)
            }
            Self::RsaPss { hash, salt_len } if input.len() == hash.len => {
                rsa_sign(hash, input, Some(*salt_len))
            }
            Self::Ecdsa if !input.is_empty() => Operation::EcdsaSign { digest: input.to_vec() },
            Self::Ed25519 => Operation::Ed25519Sign { message: input.to_vec() },
            Self::Decrypt(padding) if input.len() == key.output_len() => {
                Operation::RsaDecrypt { padding: padding.clone(), ciphertext: input.to_vec() }
            }
            Self::RsaPss { .. } | Self::Ecdsa | Self::Decrypt(_) => return Err(self.bad_len()),
        })
    }

    pub(crate) fn decrypts(&self) -> bool {
        matches!(self, Self::Decrypt(_))
    }

    /// The code for an input of the right length that is wrong.
    pub(crate) fn bad_input(&self) -> CK_RV {
        if self.decrypts() { CKR_ENCRYPTED_DATA_INVALID } else { CKR_DATA_INVALID }
    }

    fn bad_len(&self) -> CK_RV {
        if self.decrypts() { CKR_ENCRYPTED_DATA_LEN_RANGE } else { CKR_DATA_LEN_RANGE }
    }
}
