//! JSON Web Keys (RFC 7517, 7518 and 8037), as browsers, certbot and step write them.

use serde_json::{Map, Value};

use crate::curve::exact;
use crate::error::DAMAGED_KEY;
use crate::{Error, PrivateKey, RsaKey, wrapping};

/// Its `alg` and `use` are advice, and are not kept.
pub(crate) fn read(jwk: &Map<String, Value>) -> Result<PrivateKey, Error> {
    let word = |name| jwk.get(name).and_then(Value::as_str).unwrap_or_default();
    let bytes = |name| wrapping::base64(word(name)).filter(|it| !it.is_empty()).ok_or(DAMAGED_KEY);
    if word("kty") == "oct" {
        return Err(Error::KeyType("symmetric"));
    } else if !jwk.contains_key("d") {
        return Err(Error::PublicKey);
    }
    let d = bytes("d")?;
    let sec1 = || Ok::<_, Error>([&[4][..], &bytes("x")?[..], &bytes("y")?[..]].concat());
    let (key, public) = match (word("kty"), word("crv")) {
        ("RSA", _) => {
            return RsaKey::from_numbers(&bytes("n")?, &bytes("e")?, &d).map(PrivateKey::Rsa);
        }
        ("EC", "P-256") => (PrivateKey::P256(exact(&d)?), sec1()?),
        ("EC", "P-384") => (PrivateKey::P384(exact(&d)?), sec1()?),
        ("OKP", "Ed25519") => (PrivateKey::Ed25519(exact(&d)?), bytes("x")?.to_vec()),
        ("OKP", "X25519") => (PrivateKey::X25519(exact(&d)?), bytes("x")?.to_vec()),
        (_, curve) => {
            let name = ["P-521", "secp256k1", "Ed448", "X448"].into_iter().find(|it| *it == curve);
            return Err(name.map_or(Error::Damaged("the `kty` or `crv` of a JWK"), Error::KeyType));
        }
    };
    if key.public_half().is(&public) { Ok(key) } else { Err(Error::Inconsistent) }
}
