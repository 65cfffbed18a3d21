//! What a key is and can do, in AWS's words.

use quorate_client::{Curve, Hash, Key, KeyType, Operations, SignPadding};
use serde::{Deserialize, Serialize};

pub(super) const ECDH: &str = "ECDH";
/// Every other origin tells a client that the material is imported for a time, or held elsewhere.
pub(super) const ORIGIN: &str = "AWS_KMS";

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum EncryptionAlgorithm {
    #[serde(rename = "SYMMETRIC_DEFAULT")]
    Symmetric,
    #[serde(rename = "RSAES_OAEP_SHA_1")]
    OaepSha1,
    #[serde(rename = "RSAES_OAEP_SHA_256")]
    OaepSha256,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scheme {
    Pkcs1,
    Pss,
    Curve(Curve),
}

/// In AWS's order, since cosign takes a key's first.
const SIGNING_ALGORITHMS: [(&str, Scheme, Hash); 9] = [
    ("RSASSA_PKCS1_V1_5_SHA_256", Scheme::Pkcs1, Hash::Sha256),
    ("RSASSA_PKCS1_V1_5_SHA_384", Scheme::Pkcs1, Hash::Sha384),
    ("RSASSA_PKCS1_V1_5_SHA_512", Scheme::Pkcs1, Hash::Sha512),
    ("RSASSA_PSS_SHA_256", Scheme::Pss, Hash::Sha256),
    ("RSASSA_PSS_SHA_384", Scheme::Pss, Hash::Sha384),
    ("RSASSA_PSS_SHA_512", Scheme::Pss, Hash::Sha512),
    ("ECDSA_SHA_256", Scheme::Curve(Curve::P256), Hash::Sha256),
    ("ECDSA_SHA_384", Scheme::Curve(Curve::P384), Hash::Sha384),
    ("ED25519_SHA_512", Scheme::Curve(Curve::Ed25519), Hash::Sha512),
];

pub(super) fn is_symmetric(key: &Key) -> bool {
    key.uses().overlaps(Operations::STORAGE)
}

/// `KeySpec` and `KeyUsage`, if AWS has such a key. One that signs and decrypts goes by the first.
pub(super) fn spec_and_usage(key: &Key) -> Option<(String, &'static str)> {
    let spec = match key.key_type() {
        _ if is_symmetric(key) => "SYMMETRIC_DEFAULT".into(),
        KeyType::Rsa { .. }
            if key.restriction().is_pss() && signing_algorithms(key).count() == 0 =>
        {
            return None;
        }
        KeyType::Rsa { bits } => format!("RSA_{bits}"),
        KeyType::Curve(Curve::P256) => "ECC_NIST_P256".into(),
        KeyType::Curve(Curve::P384) => "ECC_NIST_P384".into(),
        KeyType::Curve(Curve::Ed25519) => "ECC_NIST_EDWARDS25519".into(),
        KeyType::Curve(Curve::X25519 | Curve::Ristretto255 | Curve::Gost256) => return None,
    };
    let usages = [
        (Operations::SIGN, "SIGN_VERIFY"),
        (Operations::STORAGE.with(Operations::DECRYPT), "ENCRYPT_DECRYPT"),
        (Operations::DERIVE, "KEY_AGREEMENT"),
    ];
    usages.into_iter().find(|(uses, _)| key.uses().overlaps(*uses)).map(|(_, usage)| (spec, usage))
}

/// The id of the KMS key. There, an id stands for one public key for good, but for every version of
/// a symmetric key.
pub(super) fn id(key: &Key) -> [u8; 16] {
    if is_symmetric(key) { key.id() } else { key.version_id() }
}

pub(super) fn encryption_algorithms(key: &Key) -> &'static [EncryptionAlgorithm] {
    if is_symmetric(key) {
        &[EncryptionAlgorithm::Symmetric]
    } else if key.uses().overlaps(Operations::DECRYPT) {
        &[EncryptionAlgorithm::OaepSha1, EncryptionAlgorithm::OaepSha256]
    } else {
        &[]
    }
}

pub(super) fn signing_algorithms(key: &Key) -> impl Iterator<Item = (&'static str, Scheme, Hash)> {
    let (signs, restriction) = (key.uses().overlaps(Operations::SIGN), key.restriction());
    let fits = move |scheme: Scheme, hash: Hash| match (key.key_type(), scheme) {
        (KeyType::Rsa { .. }, Scheme::Pkcs1 | Scheme::Pss) => {
            restriction.allows(hash, scheme.padding(hash))
                && restriction.pss_for(hash).mgf_hash == hash
        }
        (KeyType::Curve(curve), _) => scheme == Scheme::Curve(curve),
        (KeyType::Rsa { .. }, Scheme::Curve(_)) => false,
    };
    SIGNING_ALGORITHMS.into_iter().filter(move |it| signs && fits(it.1, it.2))
}

impl Scheme {
    /// AWS's salt is as long as the digest.
    pub(super) fn padding(self, hash: Hash) -> SignPadding {
        match self {
            Self::Pss => SignPadding::Pss { salt_len: hash.digest_len() },
            Self::Pkcs1 | Self::Curve(_) => SignPadding::Pkcs1,
        }
    }
}
