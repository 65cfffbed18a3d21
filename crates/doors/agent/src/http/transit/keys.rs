//! A key as Vault describes one.

use quorate_client::{Curve, Key, KeyType, Operations};
use serde_json::{Map, Value, json};

use super::Outcome;
use super::export::{Format, to_pem};
use super::fields::Fields;
use crate::Jwk;

pub(super) async fn describe(key: &Key) -> Outcome {
    let signs = key.uses().overlaps(Operations::SIGN);
    let versions = versions(key).await?;
    // Clients take the latest for the one that signs, so a version that is only published is not it.
    let latest = versions.iter().find(|version| version.is_current()).unwrap_or(key);
    let oldest = versions.first().unwrap_or(key);
    let entry = |key: &Key| (key.version().to_string(), describe_version(key));
    Ok(json!({
        "name": key.name(),
        "type": type_name(key),
        "keys": versions.iter().map(entry).collect::<Map<_, _>>(),
        "latest_version": latest.version(),
        "min_available_version": if oldest.version() > 1 { oldest.version() } else { 0 },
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
        "imported_key": latest.was_imported(),
        "auto_rotate_period": 0,
    }))
}

/// The versions that clients may use, oldest first.
pub(super) async fn versions(key: &Key) -> Outcome<Vec<Key>> {
    let mut versions = key.versions().await?;
    versions.retain(|version| !version.is_retired());
    Ok(versions)
}

/// A warning for a caller who meant to make a key of another type.
pub(super) fn other_type(key: &Key, fields: Fields<'_>) -> Option<String> {
    let (name, actual) = (key.name(), type_name(key));
    let differs = fields.setting("type").is_some_and(|wanted| wanted != actual);
    differs.then(|| format!("the key {name} exists, and its type is {actual}"))
}

/// A storage key goes by the cipher of its objects.
pub(super) fn type_name(key: &Key) -> String {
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

/// The catalog has no time of creation, so each version is dated at the start of Unix time.
fn describe_version(key: &Key) -> Value {
    if key.uses() == Operations::STORAGE {
        return 0.into();
    }
    let name = match key.key_type() {
        KeyType::Curve(Curve::P256) => "P-256".into(),
        KeyType::Curve(Curve::P384) => "P-384".into(),
        _ => type_name(key),
    };
    let chain = Vec::from_iter(key.certificates().iter().map(|der| to_pem("CERTIFICATE", der)));
    json!({
        "name": name,
        "public_key": Format::Usual.encode(key),
        "certificate_chain": chain.concat().trim_end(),
        "creation_time": "1970-01-01T00:00:00Z",
        "hybrid_public_key": "",
        "kid": Jwk::of(key).as_ref().map(Jwk::id),
    })
}
