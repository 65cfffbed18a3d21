//! A key as Vault describes one.

use base64ct::{Base64, Encoding};
use pkcs8::der::pem::{self, LineEnding};
use quorate_client::{Curve, Key, KeyType, Operations};
use serde_json::{Map, Value, json};

use super::fields::Fields;
use super::{Failure, Outcome};
use crate::Jwk;

pub(super) async fn describe(key: &Key) -> Outcome {
    let signs = key.uses().overlaps(Operations::SIGN);
    let mut versions = key.versions().await?;
    versions.retain(|version| !(signs && version.is_retired()));
    // Clients take the latest for the one that signs, so a version that is only published is not it.
    let latest = versions.iter().find(|version| version.is_current()).unwrap_or(key);
    let oldest = versions.first().unwrap_or(key);
    let entry = |key: &Key| (key.version().to_string(), describe_version(key));
    Ok(json!({
        "name": key.name(),
        "type": type_name(key),
        "keys": versions.iter().map(entry).collect::<Map<_, _>>(),
        "latest_version": latest.version(),
        "min_available_version": oldest.version(),
        "min_decryption_version": oldest.version(),
        "min_encryption_version": 0,
        "supports_signing": signs,
        "supports_encryption": !signs,
        "supports_decryption": !signs,
        "supports_derivation": false,
        "derived": false,
        "exportable": false,
        "allow_plaintext_backup": false,
        "deletion_allowed": false,
    }))
}

/// Clients write a key to make sure that it exists, and Vault then leaves it as it is.
pub(super) async fn confirm(key: &Key, fields: Fields<'_>) -> Outcome {
    let (name, actual) = (key.name(), type_name(key));
    if fields.setting("type").is_some_and(|wanted| wanted != actual) {
        return Err(Failure::invalid(format!("the key {name} exists, and its type is {actual}")));
    }
    describe(key).await
}

/// A storage key goes by the cipher of its objects.
fn type_name(key: &Key) -> String {
    match key.key_type() {
        _ if key.uses() == Operations::STORAGE => "aes256-gcm96".into(),
        KeyType::Curve(Curve::P256) => "ecdsa-p256".into(),
        KeyType::Curve(Curve::P384) => "ecdsa-p384".into(),
        KeyType::Rsa { bits } => format!("rsa-{bits}"),
        KeyType::Curve(
            curve @ (Curve::X25519 | Curve::Ristretto255 | Curve::Gost256 | Curve::Ed25519),
        ) => curve.to_string(),
    }
}

fn describe_version(key: &Key) -> Value {
    let (name, public_key) = match key.key_type() {
        KeyType::Curve(Curve::P256) => ("P-256".into(), as_pem(key)),
        KeyType::Curve(Curve::P384) => ("P-384".into(), as_pem(key)),
        KeyType::Rsa { .. } => (type_name(key), as_pem(key)),
        KeyType::Curve(
            curve @ (Curve::X25519 | Curve::Ristretto255 | Curve::Gost256 | Curve::Ed25519),
        ) => (curve.to_string(), key.public_point().map(|point| Base64::encode_string(&point))),
    };
    let mut entry = json!({ "name": name, "public_key": public_key });
    if let Some(jwk) = Jwk::of(key).filter(|_| key.uses().overlaps(Operations::SIGN)) {
        entry["kid"] = jwk.id().into();
    }
    entry
}

fn as_pem(key: &Key) -> Option<String> {
    pem::encode_string("PUBLIC KEY", LineEnding::LF, &key.public_key()?).ok()
}
