//! `sign --jwt`: a JSON Web Token in the compact form of RFC 7515.

use base64ct::{Base64UrlUnpadded, Encoding};
use quorate_agent::Jwk;
use quorate_client::{Curve, Hash, Key, KeyType, SignInput, SignPadding};
use serde_json::{Map, Value, json};

use crate::failure::{Failure, Outcome};

/// Far more than a server takes in a header.
pub(super) const MAX_CLAIMS_LEN: usize = 1 << 20;

/// The header and the signature come from one look-up of the key, so no rotation can part them.
pub(super) async fn sign(
    key: &Key,
    claims: &[u8],
    hash: Hash,
    padding: SignPadding,
) -> Outcome<String> {
    if claims.len() > MAX_CLAIMS_LEN {
        return Err(Failure::new("the claims are longer than 1 MiB", "check --in"));
    }
    let claims = quorate_fs::text_or_binary(claims);
    let claims = claims.trim_ascii();
    if let Err(error) = serde_json::from_slice::<Map<String, Value>>(claims) {
        let problem = format!("the claims are not a JSON object, at line {}", error.line());
        return Err(Failure::new(
            problem,
            r#"write them as in {"sub": "alice", "exp": 1900000000}"#,
        ));
    }
    let (algorithm, jwk) =
        algorithm(key.key_type(), hash, padding).zip(Jwk::of(key)).ok_or_else(|| {
            let problem = format!(
                "a JWT has no algorithm for this hash and a key of type {}",
                key.key_type()
            );
            Failure::new(problem, "use a signing key, and leave out --hash")
        })?;
    // RFC 7518, section 3.5, fixes the parameters of PSS, whatever the key would choose.
    let padding = match padding {
        SignPadding::Pss { .. } if key.restriction().pss_for(hash).mgf_hash != hash => {
            let problem = format!("a JWT has no algorithm for {}", key.restriction());
            return Err(Failure::new(problem, "use another key"));
        }
        SignPadding::Pss { .. } => SignPadding::Pss { salt_len: hash.digest_len() },
        SignPadding::Pkcs1 => padding,
    };
    let header = json!({ "alg": algorithm, "kid": jwk.id(), "typ": "JWT" }).to_string();
    let signed = [header.as_bytes(), claims].map(Base64UrlUnpadded::encode_string).join(".");
    let signature = key.sign_any(SignInput::Message(signed.as_bytes()), hash, padding).await?;
    Ok(format!("{signed}.{}\n", Base64UrlUnpadded::encode_string(&signature.into_raw())))
}

/// As RFC 7518 and RFC 8037 name them.
fn algorithm(key_type: KeyType, hash: Hash, padding: SignPadding) -> Option<String> {
    let bits = 8 * hash.digest_len();
    match (key_type, padding) {
        (KeyType::Curve(Curve::Ed25519), _) => Some("EdDSA".into()),
        (KeyType::Curve(Curve::P256 | Curve::P384), _) => {
            (hash == key_type.default_hash()).then(|| format!("ES{bits}"))
        }
        (KeyType::Rsa { .. }, SignPadding::Pkcs1) => (bits >= 256).then(|| format!("RS{bits}")),
        (KeyType::Rsa { .. }, SignPadding::Pss { .. }) => {
            (bits >= 256).then(|| format!("PS{bits}"))
        }
        (KeyType::Curve(Curve::X25519 | Curve::Ristretto255 | Curve::Gost256), _) => None,
    }
}
