//! Signatures as SSH encodes them: RFC 8332 for RSA, RFC 5656 for ECDSA and RFC 8709 for Ed25519.

use quorate_client::{Curve, Hash, Key, KeyType, SignInput, SignPadding, Signature};
use ssh_encoding::{Encode, Mpint};

use super::string;

const RSA_SHA2_256: u32 = 2;
const RSA_SHA2_512: u32 = 4;

pub(super) async fn make(key: &Key, data: &[u8], flags: u32) -> Result<Vec<u8>, String> {
    if flags & !(RSA_SHA2_256 | RSA_SHA2_512) != 0 {
        return Err(format!("the caller's flags, {flags:#x}, are unsupported"));
    }
    let (algorithm, hash) = match key.key_type() {
        KeyType::Curve(Curve::Ed25519) => ("ssh-ed25519", Hash::Sha512),
        KeyType::Curve(Curve::P256) => ("ecdsa-sha2-nistp256", Hash::Sha256),
        KeyType::Curve(Curve::P384) => ("ecdsa-sha2-nistp384", Hash::Sha384),
        KeyType::Rsa { .. } if flags & RSA_SHA2_256 != 0 => ("rsa-sha2-256", Hash::Sha256),
        KeyType::Rsa { .. } if flags & RSA_SHA2_512 != 0 => ("rsa-sha2-512", Hash::Sha512),
        KeyType::Rsa { .. } => {
            return Err("the caller asks for RSA with SHA-1; hint: allow rsa-sha2-512".into());
        }
        KeyType::Curve(Curve::X25519 | Curve::Ristretto255 | Curve::Gost256) => {
            return Err("the key does not sign".into());
        }
    };
    let signature = key.sign_any(SignInput::Message(data), hash, SignPadding::Pkcs1).await;
    let signature = match signature.map_err(|error| format!("{error}; hint: {}", error.hint()))? {
        Signature::Ecdsa(halves) => halves.chunks(halves.len() / 2).flat_map(mpint).collect(),
        Signature::Rsa(bytes) => bytes,
        Signature::Ed25519(bytes) => bytes.into(),
    };
    Ok([string(algorithm.as_bytes()), string(&signature)].concat())
}

fn mpint(number: &[u8]) -> Vec<u8> {
    Mpint::from_bytes(number).and_then(|it| it.encode_vec()).expect("half a signature is short")
}

#[cfg(test)]
mod tests {
    /// Few signatures have a leading zero, so a real client seldom meets one.
    #[test]
    fn a_number_has_a_leading_zero_only_to_stay_positive() {
        assert_eq!(super::mpint(&[0, 0, 0x7f, 1]), [0, 0, 0, 2, 0x7f, 1]);
        assert_eq!(super::mpint(&[0, 0, 0x80, 1]), [0, 0, 0, 3, 0, 0x80, 1]);
    }
}
