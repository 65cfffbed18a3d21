//! Verify, which needs only the public key.

use base64ct::{Base64, Base64UrlUnpadded};
use quorate_client::{Error, Hash, Key, SignPadding};
use serde_json::json;

use super::Outcome;
use super::fields::Fields;
use super::signing::{Padding, Signed, is_jws};
use crate::verifying::verifies;

pub(super) async fn verify(key: &Key, hash: Option<Hash>, fields: Fields<'_>) -> Outcome {
    let is_jws = is_jws(fields)?;
    let read =
        if is_jws { Fields::versioned::<Base64UrlUnpadded> } else { Fields::versioned::<Base64> };
    let (version, signature) = read(fields, "signature")?;
    let key = &key.at_version(version).await?;
    if key.is_retired() {
        return Err(Error::Retired { key: key.name().into(), version, is_erased: false }.into());
    }
    let signature = (&signature[..], !is_jws);
    let valid = match Signed::read(key, hash, fields)? {
        Signed::Rsa { hash, input, padding, .. } => {
            verifies(key, (input.to_sign(), hash), signature, |found| match (padding, found) {
                (Padding::Pkcs1, SignPadding::Pkcs1) => true,
                (Padding::Pss { salt_len: wanted }, SignPadding::Pss { salt_len }) => {
                    wanted.is_none_or(|len| len == salt_len)
                }
                _ => false,
            })
        }
        Signed::Ecdsa { hash, input } => {
            verifies(key, (input.to_sign(), hash), signature, |_| false)
        }
        Signed::Ed25519 { message } => key.verifies(&message, signature.0),
    };
    Ok(json!({ "valid": valid }))
}
