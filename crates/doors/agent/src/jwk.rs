//! Public keys as JSON Web Keys: RFC 7517, with RFC 7518 for RSA and ECDSA, and RFC 8037 for the rest.

use std::collections::BTreeMap;

use base64ct::{Base64UrlUnpadded, Encoding};
use quorate_client::{Curve, Hash, Key, KeyType, Operations};
use quorate_protocol::rsa;
use serde::Serialize;

/// The public half of one version of a key.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Jwk(BTreeMap<&'static str, String>);

/// The versions of a key that a verifier should accept.
#[derive(Clone, Debug, Serialize)]
pub struct JwkSet {
    keys: Vec<Jwk>,
}

impl Jwk {
    /// `None` if JOSE has no such type of key.
    pub fn of(key: &Key) -> Option<Self> {
        let encode = Base64UrlUnpadded::encode_string;
        let on_curve = |kind: &str, name: &str, coordinates: &[&[u8]]| {
            let numbers = ["x", "y"].into_iter().zip(coordinates.iter().map(|it| encode(it)));
            BTreeMap::from_iter(numbers.chain([("kty", kind.into()), ("crv", name.into())]))
        };
        let point = key.public_point().unwrap_or_default();
        let halves = || Vec::from_iter(point[1..].chunks(point.len() / 2));
        // An RSA key has no one algorithm: it may sign with any hash and either padding.
        let (mut members, algorithm) = match key.key_type() {
            KeyType::Rsa { .. } => {
                let key = rsa::PublicKey::from_spki(&key.public_key()?).ok()?;
                let number = |bytes: Vec<u8>| {
                    encode(&bytes[bytes.iter().take_while(|it| **it == 0).count()..])
                };
                let (n, e) = (number(key.modulus()), number(key.exponent()));
                (BTreeMap::from([("kty", "RSA".into()), ("n", n), ("e", e)]), None)
            }
            KeyType::Curve(Curve::P256) => (on_curve("EC", "P-256", &halves()), Some("ES256")),
            KeyType::Curve(Curve::P384) => (on_curve("EC", "P-384", &halves()), Some("ES384")),
            KeyType::Curve(Curve::Ed25519) => {
                (on_curve("OKP", "Ed25519", &[&point]), Some("EdDSA"))
            }
            KeyType::Curve(Curve::X25519) => (on_curve("OKP", "X25519", &[&point]), None),
            KeyType::Curve(Curve::Ristretto255 | Curve::Gost256) => return None,
        };
        // RFC 7638 hashes exactly these members, sorted and with no spaces.
        let thumbprint = Hash::Sha256.digest(&serde_json::to_vec(&members).ok()?);
        members.insert("kid", encode(&thumbprint));
        if key.uses().overlaps(Operations::SIGN) {
            members.insert("use", "sig".into());
            members.extend(algorithm.map(|name| ("alg", name.into())));
        }
        Some(Self(members))
    }

    /// The `kid`: the thumbprint of RFC 7638, which depends on the public key alone.
    pub fn id(&self) -> &str {
        &self.0["kid"]
    }
}

impl JwkSet {
    /// Puts the version that signs first, for verifiers that try only one, and leaves out the retired.
    pub fn of(versions: impl IntoIterator<Item = Key>) -> Self {
        let mut versions = Vec::from_iter(versions.into_iter().filter(|key| !key.is_retired()));
        versions.sort_by_cached_key(|key| !key.is_current());
        Self { keys: versions.iter().filter_map(Jwk::of).collect() }
    }
}
