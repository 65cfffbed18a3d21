//! Sign, and the parameters that it shares with verify.

use base64ct::{Base64, Base64UrlUnpadded};
use quorate_client::{Error, Hash, Key, SignInput, SignPadding, SignatureAlgorithm};
use quorate_protocol::rsa;
use quorate_wire::printable;

use super::fields::{Bytes, Fields, versioned, wrong};
use super::{Failure, Outcome};

/// What is signed, and how.
pub(super) enum Signed {
    Rsa { public: rsa::PublicKey, hash: Hash, input: Input, padding: Padding },
    Ecdsa { hash: Hash, input: Input },
    Ed25519 { message: Bytes },
}

/// A message, or with `prehashed` its digest.
pub(super) struct Input {
    bytes: Bytes,
    is_digest: bool,
}

pub(super) enum Padding {
    Pkcs1,
    /// PSS. With no length, the salt is the longest when signing, and any when verifying.
    Pss {
        salt_len: Option<usize>,
    },
}

pub(super) async fn sign(key: &Key, hash: Option<Hash>, fields: Fields<'_>) -> Outcome {
    let (key, is_jws) = (fields.key_version(key).await?, is_jws(fields)?);
    let signed = Signed::read(&key, hash, fields)?;
    let (input, hash, padding) = match &signed {
        Signed::Rsa { public, hash, input, padding } => {
            let padding = match padding {
                Padding::Pkcs1 => SignPadding::Pkcs1,
                Padding::Pss { salt_len } => {
                    SignPadding::Pss { salt_len: salt_len.unwrap_or(public.max_salt_len(*hash)) }
                }
            };
            (input.to_sign(), *hash, padding)
        }
        Signed::Ecdsa { hash, input } => (input.to_sign(), *hash, SignPadding::Pkcs1),
        Signed::Ed25519 { message } => {
            (SignInput::Message(message), Hash::Sha512, SignPadding::Pkcs1)
        }
    };
    let signature = key.sign_any(input, hash, padding).await?;
    let signature = if is_jws { signature.into_raw() } else { signature.into_x509() };
    let reply = if is_jws { versioned::<Base64UrlUnpadded> } else { versioned::<Base64> };
    Ok(reply("signature", &key, &signature))
}

impl Signed {
    /// `key` is for signing. A hash in the path outranks one among the parameters.
    pub(super) fn read(key: &Key, hash: Option<Hash>, fields: Fields<'_>) -> Outcome<Self> {
        let input = Input { bytes: fields.bytes("input")?, is_digest: fields.flag("prehashed")? };
        let hash = || {
            let name = fields.setting("hash_algorithm").or_else(|| fields.setting("algorithm"));
            hash.map_or_else(|| hash_named(name.as_deref().unwrap_or("sha2-256")), Ok)
        };
        match key.key_type().signature_algorithm() {
            Some(SignatureAlgorithm::Ed25519) if input.is_digest => {
                Err(Failure::invalid("`prehashed` is unsupported for Ed25519"))
            }
            Some(SignatureAlgorithm::Ed25519) => Ok(Self::Ed25519 { message: input.bytes }),
            Some(SignatureAlgorithm::Ecdsa) => Ok(Self::Ecdsa { hash: hash()?, input }),
            None => Err(Failure::invalid("the key does not sign")),
            Some(SignatureAlgorithm::Rsa) => {
                let public = rsa::PublicKey::from_spki(&key.public_key().unwrap_or_default());
                let (public, hash) = (public.map_err(Error::from)?, hash()?);
                Ok(Self::Rsa { public, hash, input, padding: Padding::read(hash, fields)? })
            }
        }
    }
}

impl Input {
    pub(super) fn to_sign(&self) -> SignInput<'_> {
        if self.is_digest {
            SignInput::Digest(&self.bytes)
        } else {
            SignInput::Message(&self.bytes)
        }
    }
}

impl Padding {
    pub(super) fn read(hash: Hash, fields: Fields<'_>) -> Outcome<Self> {
        let salt_len = match fields.setting("salt_length").map(|it| it.to_lowercase()).as_deref() {
            None | Some("auto" | "0") => None,
            Some("hash" | "-1") => Some(hash.digest_len()),
            Some(len) => {
                Some(len.parse().map_err(|_| wrong("salt_length", "auto, hash or a length"))?)
            }
        };
        match fields.setting("signature_algorithm").as_deref() {
            None | Some("pss") => Ok(Self::Pss { salt_len }),
            Some("pkcs1v15") => Ok(Self::Pkcs1),
            Some(_) => Err(wrong("signature_algorithm", "pss or pkcs1v15")),
        }
    }
}

/// Whether a signature is in unpadded base64url and, for ECDSA, is `r` and `s` with no DER.
pub(super) fn is_jws(fields: Fields<'_>) -> Outcome<bool> {
    match fields.setting("marshaling_algorithm").as_deref() {
        None | Some("asn1") => Ok(false),
        Some("jws") => Ok(true),
        Some(_) => Err(wrong("marshaling_algorithm", "asn1 or jws")),
    }
}

pub(super) fn hash_named(name: &str) -> Outcome<Hash> {
    match name {
        "sha1" => Ok(Hash::Sha1),
        "sha2-224" => Ok(Hash::Sha224),
        "sha2-256" => Ok(Hash::Sha256),
        "sha2-384" => Ok(Hash::Sha384),
        "sha2-512" => Ok(Hash::Sha512),
        _ => Err(Failure::invalid(format!(
            "the hash {} is unsupported; hint: use sha1, sha2-224, sha2-256, sha2-384 or sha2-512",
            printable(name)
        ))),
    }
}
