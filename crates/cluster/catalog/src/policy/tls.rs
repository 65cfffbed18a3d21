//! What a party to a TLS handshake signs.

use super::disguise::is_disguise;
use super::fields::Fields;
use super::scheme::OTHER_ALGORITHM;
use super::{Scheme, Verdict, require};

const RANDOM_LEN: usize = 32;
const NAMED_CURVE: u8 = 3;
const UNCOMPRESSED: u8 = 4;

pub(super) fn is_handshake(message: &[u8]) -> bool {
    is_certificate_verify(message) || (is_key_exchange(message) && !is_disguise(message))
}

pub(super) fn check(message: &[u8], scheme: Scheme) -> Verdict {
    let fits = match (scheme, is_certificate_verify(message)) {
        (Scheme::Pkcs1(_), true) => false,
        (Scheme::Ecdsa(..), false) => true,
        _ => scheme.is_usual(),
    };
    require(fits, OTHER_ALGORITHM)
}

/// RFC 8446, 4.4.3.
fn is_certificate_verify(message: &[u8]) -> bool {
    let transcript_hash = message.strip_prefix(&[b' '; 64]).and_then(|rest| {
        rest.strip_prefix(b"TLS 1.3, server CertificateVerify\0")
            .or_else(|| rest.strip_prefix(b"TLS 1.3, client CertificateVerify\0"))
    });
    transcript_hash.is_some_and(|hash| matches!(hash.len(), 32 | 48))
}

/// Both randoms, and then the server's parameters.
fn is_key_exchange(message: &[u8]) -> bool {
    match message.get(2 * RANDOM_LEN..) {
        Some([NAMED_CURVE, rest @ ..]) if is_ecdhe(Fields(rest)) == Some(true) => true,
        Some(parameters) => is_dhe(Fields(parameters)) == Some(true),
        None => false,
    }
}

/// RFC 8422, 5.4, with the groups of RFC 7027 too.
fn is_ecdhe(mut fields: Fields<'_>) -> Option<bool> {
    let is_point = match (fields.number(2)?, fields.counted(1)?) {
        (23 | 26, [UNCOMPRESSED, both @ ..]) => both.len() == 2 * 32,
        (24 | 27, [UNCOMPRESSED, both @ ..]) => both.len() == 2 * 48,
        (28, [UNCOMPRESSED, both @ ..]) => both.len() == 2 * 64,
        (25, [UNCOMPRESSED, both @ ..]) => both.len() == 2 * 66,
        (29, x25519) => x25519.len() == 32,
        (30, x448) => x448.len() == 56,
        _ => false,
    };
    Some(is_point && fields.is_done())
}

/// RFC 5246, 7.4.3, with a modulus of 2,048 to 8,192 bits.
fn is_dhe(mut fields: Fields<'_>) -> Option<bool> {
    let (prime, generator, public) = (fields.counted(2)?, fields.counted(2)?, fields.counted(2)?);
    let is_modulus = (256..=1024).contains(&prime.len()) && prime[0] != 0 && prime.last()? & 1 == 1;
    let is_element = |number: &[u8]| (1..=prime.len()).contains(&number.len());
    Some(is_modulus && is_element(generator) && is_element(public) && fields.is_done())
}
