//! From an object's secret to the cipher of its chunks.

use std::fmt;

use aws_lc_rs::aead::{AES_256_GCM, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::hmac::{self, HMAC_SHA256};
use quorate_protocol::Secret;
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use crate::{Body, Error, KeyVersion, ObjectId};

const SALT: &[u8] = b"quorate object v1";

/// The key of one object. The nodes never see it, and no rotation changes it.
pub struct DataKey {
    /// HKDF's pseudorandom key.
    root: Zeroizing<[u8; 32]>,
    pub(crate) commitment: [u8; 32],
}

impl DataKey {
    pub(crate) fn derive(version: &KeyVersion, secret: &Secret) -> Self {
        let root = mac(SALT, &[secret.expose()]);
        Self { commitment: *expand(&root, b"commitment", &version.key_bytes()), root }
    }

    /// The key that `secret` gives, if it is the one that was committed to.
    pub(crate) fn open(version: &KeyVersion, secret: &Secret, commitment: &[u8]) -> Option<Self> {
        let key = Self::derive(version, secret);
        bool::from(key.commitment.ct_eq(commitment)).then_some(key)
    }

    /// The header of a body with this context, as yet without attributes, and its cipher. Each
    /// format has its own, so that nobody can strip an object of its attributes.
    pub(crate) fn bind(&self, has_attributes: bool, context: &[u8]) -> (Body, LessSafeKey) {
        let hashed = digest(&SHA256, context);
        let body = Body {
            id: ObjectId::of(&self.commitment),
            has_context: !context.is_empty(),
            context_tag: *expand(&self.root, b"context", hashed.as_ref()),
            attributes: None,
        };
        let label: &[u8] = if has_attributes { b"chunks v2" } else { b"chunks" };
        let key = UnboundKey::new(&AES_256_GCM, &*expand(&self.root, label, hashed.as_ref()));
        (body, LessSafeKey::new(key.expect("the key has 32 bytes")))
    }
}

impl fmt::Debug for DataKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("DataKey(..)")
    }
}

/// STREAM (Hoang, Reyhanitabar, Rogaway and Vizár, Crypto 2015). No key serves two objects, so the
/// nonce needs no random part.
pub(crate) fn nonce(index: u64, is_last: bool) -> Result<Nonce, Error> {
    let mut nonce = [0; 12];
    nonce[7..11].copy_from_slice(&u32::try_from(index).map_err(|_| Error::TooLong)?.to_be_bytes());
    nonce[11] = is_last.into();
    Ok(Nonce::assume_unique_for_key(nonce))
}

/// The first block of HKDF-Expand (RFC 5869, 2.3).
fn expand(root: &[u8; 32], label: &[u8], info: &[u8]) -> Zeroizing<[u8; 32]> {
    mac(root, &[label, info, &[1]])
}

fn mac(key: &[u8], parts: &[&[u8]]) -> Zeroizing<[u8; 32]> {
    let mut context = hmac::Context::with_key(&hmac::Key::new(HMAC_SHA256, key));
    parts.iter().for_each(|part| context.update(part));
    Zeroizing::new(context.sign().as_ref().try_into().expect("SHA-256 gives 32 bytes"))
}
