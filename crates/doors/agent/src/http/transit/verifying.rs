//! Verify, which needs only the public key.

use base64ct::{Base64, Base64UrlUnpadded};
use quorate_client::{Error, Hash, Key};
use quorate_protocol::curve::signing::ecdsa_from_der;
use quorate_protocol::rsa::SignPadding;
use serde_json::json;

use super::Outcome;
use super::fields::Fields;
use super::signing::{Padding, Signed, is_jws};

pub(super) async fn verify(key: &Key, hash: Option<Hash>, fields: Fields<'_>) -> Outcome {
    let is_jws = is_jws(fields)?;
    let read =
        if is_jws { Fields::versioned::<Base64UrlUnpadded> } else { Fields::versioned::<Base64> };
    let (version, signature) = read(fields, "signature")?;
    let key = &key.at_version(version).await?;
    if key.is_retired() {
        return Err(Error::Retired { key: key.name().into(), version, is_erased: false }.into());
    }
    let point = key.public_point().unwrap_or_default();
    let valid = match Signed::read(key, hash, fields)? {
        Signed::Rsa { public, hash, input, padding } => {
            match (padding, public.padding_of(hash, &input.digest(hash), &signature)) {
                (Padding::Pkcs1, Some(SignPadding::Pkcs1)) => true,
                (Padding::Pss { salt_len }, Some(SignPadding::Pss { salt })) => {
                    salt_len.is_none_or(|len| len == salt.len())
                }
                _ => false,
            }
        }
        Signed::Ecdsa { hash, input } => {
            let raw = if is_jws {
                Some(signature.to_vec())
            } else {
                ecdsa_from_der(&signature, point.len() / 2)
            };
            raw.is_some_and(|raw| key.verifies(&input.digest(hash), &raw))
        }
        Signed::Ed25519 { message } => key.verifies(&message, &signature),
    };
    Ok(json!({ "valid": valid }))
}
