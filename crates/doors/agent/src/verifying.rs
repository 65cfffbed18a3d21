//! Verifying a signature, which needs only the public key.

use quorate_client::{Hash, Key, SignInput, SignPadding, SignatureAlgorithm};
use quorate_protocol::curve::signing::ecdsa_from_der;
use quorate_protocol::rsa;

/// An ECDSA signature is `r` and then `s`, unless `is_der`. An RSA signature counts only if the
/// caller `accepts` the padding that it turns out to have.
pub(crate) fn verifies(
    key: &Key,
    (input, hash): (SignInput<'_>, Hash),
    (signature, is_der): (&[u8], bool),
    accepts: impl FnOnce(SignPadding) -> bool,
) -> bool {
    let digest = || match input {
        SignInput::Message(message) => hash.digest(message),
        SignInput::Digest(digest) => digest.to_vec(),
    };
    match (key.key_type().signature_algorithm(), input) {
        (Some(SignatureAlgorithm::Rsa), _) => {
            let public = rsa::PublicKey::from_spki(&key.public_key().unwrap_or_default()).ok();
            let padding = public.and_then(|it| it.padding_of(hash, &digest(), signature));
            padding.is_some_and(|padding| match padding {
                rsa::SignPadding::Pkcs1 => accepts(SignPadding::Pkcs1),
                rsa::SignPadding::Pss { salt } => {
                    accepts(SignPadding::Pss { salt_len: salt.len() })
                }
            })
        }
        (Some(SignatureAlgorithm::Ecdsa), _) if is_der => {
            let raw = ecdsa_from_der(signature, key.public_point().unwrap_or_default().len() / 2);
            raw.is_some_and(|raw| key.verifies(&digest(), &raw))
        }
        (Some(SignatureAlgorithm::Ecdsa), _) => key.verifies(&digest(), signature),
        (Some(SignatureAlgorithm::Ed25519), SignInput::Message(message)) => {
            key.verifies(message, signature)
        }
        (Some(SignatureAlgorithm::Ed25519), SignInput::Digest(_)) | (None, _) => false,
    }
}
