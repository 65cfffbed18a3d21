//! Messages as bytes: a version byte, the body's length in four big-endian bytes, and the body.
//!
//! A connection carries one request, then its response, any number of times. The header keeps this
//! layout in every version, so that each side can name the version that it cannot speak.

use std::time::Duration;

use postcard::ser_flavors::Size;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::{
    AccessToken, Error, MAX_BATCH, MAX_MESSAGE_LEN, Operation, Refusal, Request, Response,
};

/// The bytes before a frame's body.
pub const HEADER_LEN: usize = 5;
/// Room for a full batch, even of keys that spell out their curve or of refusals.
pub const MAX_BODY_LEN: usize = MAX_BATCH * 512;
/// The longer body of a request that has a whole message to sign.
pub const MAX_SIGNING_BODY_LEN: usize = MAX_MESSAGE_LEN + 1024;
pub(crate) const VERSION: u8 = 1;
/// The numbers of [`Operation::Ed25519Sign`] and [`Operation::HashAndSign`].
const WITH_WHOLE_MESSAGE: [u32; 2] = [5, 7];

/// Checks the version and size in a response's header, and says how many bytes follow it.
pub fn body_len(header: [u8; HEADER_LEN]) -> Result<usize, Error> {
    within(announced_len(header)?, MAX_BODY_LEN)
}

/// The same for a request, whose own limit depends on its operation.
pub fn request_len(header: [u8; HEADER_LEN]) -> Result<usize, Error> {
    within(announced_len(header)?, MAX_SIGNING_BODY_LEN)
}

/// Reads a request's body, which holds a token: the caller wipes it.
pub fn decode_request(body: &[u8]) -> Result<Request, Error> {
    check_request_len(body)?;
    let request: Request = decode(body)?;
    check_batch(&request.operation)?;
    Ok(request)
}

/// Writes a response, header included.
pub fn encode_response(response: &Response) -> Zeroizing<Vec<u8>> {
    encode(&borrowed(response))
}

/// The bytes of the successful [`Response`] to a batch, from one response for each peer.
pub fn encode_batch(responses: &[Response]) -> Zeroizing<Vec<u8>> {
    serialize(0, &responses.iter().map(borrowed).collect::<Vec<_>>())
}

pub(crate) fn encode_request(request: &Request) -> Result<Zeroizing<Vec<u8>>, Error> {
    let frame = encode(request);
    check_request_len(&frame[HEADER_LEN..])?;
    Ok(frame)
}

pub(crate) fn decode_response(body: &[u8]) -> Result<Response, Error> {
    decode(body).map(owned)
}

pub(crate) fn decode_batch(answer: &[u8]) -> Result<Vec<Response>, Error> {
    Ok(decode::<Vec<_>>(answer)?.into_iter().map(owned).collect())
}

pub(crate) fn check_batch(operation: &Operation) -> Result<(), Error> {
    match operation {
        Operation::DeriveBatch { peers } if peers.len() > MAX_BATCH => {
            Err(Error::BatchTooLong(peers.len()))
        }
        _ => Ok(()),
    }
}

fn borrowed(response: &Response) -> Result<&[u8], &Refusal> {
    response.as_ref().map(|bytes| bytes.as_slice())
}

fn owned(response: Result<&[u8], Refusal>) -> Response {
    response.map(|bytes| Zeroizing::new(bytes.to_vec()))
}

fn announced_len([version, len @ ..]: [u8; HEADER_LEN]) -> Result<usize, Error> {
    match version {
        VERSION => Ok(u32::from_be_bytes(len) as usize),
        other => Err(Error::ProtocolVersion(other)),
    }
}

/// It reads no further than the operation's number, since a long batch would take many times its
/// length in memory.
fn check_request_len(body: &[u8]) -> Result<usize, Error> {
    let has_whole_message = || {
        let start = postcard::from_bytes::<(AccessToken, &str, Duration, u32)>(body);
        start.is_ok_and(|(.., operation)| WITH_WHOLE_MESSAGE.contains(&operation))
    };
    let is_long = body.len() > MAX_BODY_LEN && has_whole_message();
    within(body.len(), if is_long { MAX_SIGNING_BODY_LEN } else { MAX_BODY_LEN })
}

fn within(len: usize, limit: usize) -> Result<usize, Error> {
    if len <= limit { Ok(len) } else { Err(Error::TooLarge(len, limit)) }
}

fn encode(message: &impl Serialize) -> Zeroizing<Vec<u8>> {
    let mut frame = serialize(HEADER_LEN, message);
    let len = u32::try_from(frame.len() - HEADER_LEN).unwrap_or(u32::MAX);
    frame[0] = VERSION;
    frame[1..HEADER_LEN].copy_from_slice(&len.to_be_bytes());
    frame
}

/// The message after `offset` zeros.
pub(crate) fn serialize(offset: usize, message: &impl Serialize) -> Zeroizing<Vec<u8>> {
    // Measured first, because a growing vector leaves copies of its secrets behind.
    let len = postcard::serialize_with_flavor(message, Size::default())
        .expect("every message has a known length");
    let mut bytes = Zeroizing::new(vec![0; offset + len]);
    postcard::to_slice(message, &mut bytes[offset..]).expect("the message was measured");
    bytes
}

pub(crate) fn decode<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, Error> {
    match postcard::take_from_bytes(body) {
        Ok((message, [])) => Ok(message),
        _ => Err(Error::Malformed),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{DecryptPadding, Hash, Peer, RefusalKind};

    fn request(operation: Operation) -> Request {
        let (token, timeout) = (AccessToken::from_bytes([0xaa; 32]), Duration::from_secs(2));
        Request { token, key_name: "www".into(), timeout, operation }
    }

    fn decrypt(padding: DecryptPadding) -> Operation {
        Operation::RsaDecrypt { padding, ciphertext: vec![0xcc] }
    }

    fn hash_and_sign(message: Vec<u8>) -> Operation {
        Operation::HashAndSign { hash: Hash::Sha256, message, pss_salt_len: Some(32) }
    }

    fn batch(len: usize) -> Operation {
        Operation::DeriveBatch {
            peers: vec![Peer { public_key: vec![0xbb], ukm: Some(vec![7]) }; len],
        }
    }

    #[test]
    fn requests_keep_their_bytes() {
        let sign =
            Operation::RsaSign { hash: Hash::Sha256, digest: vec![0xdd], pss_salt_len: Some(32) };
        let oaep =
            DecryptPadding::Oaep { hash: Hash::Sha512, mgf_hash: Hash::Sha1, label: vec![7] };
        let tls = DecryptPadding::TlsPremaster { client_version: 0x303, negotiated_version: None };
        for (operation, tail) in [
            (sign, "000201dd0120"),
            (decrypt(oaep), "01000400010701cc"),
            (decrypt(DecryptPadding::Pkcs1), "010101cc"),
            (decrypt(tls), "010283060001cc"),
            (Operation::Derive { peer: vec![0xbb], ukm: None }, "0201bb00"),
            (batch(1), "030101bb010107"),
            (Operation::Ed25519Sign { message: vec![0xdd] }, "0501dd"),
            (hash_and_sign(vec![0xdd]), "070201dd0120"),
        ] {
            let body = hex::decode(format!("{}037777770200{tail}", "aa".repeat(32))).unwrap();
            let frame = encode_request(&request(operation.clone())).unwrap();
            assert_eq!(*frame, [&[1, 0, 0, 0, body.len() as u8], &body[..]].concat());
            assert_eq!(decode_request(&body).unwrap().operation, operation);
        }
    }

    #[test]
    fn responses_keep_their_bytes() {
        let refusal = Refusal { kind: RefusalKind::Busy, message: "no".into() };
        for (response, sample) in
            [(Ok(vec![0xee].into()), "01000000030001ee"), (Err(refusal), "01000000050103026e6f")]
        {
            let frame = encode_response(&response);
            assert_eq!(hex::encode(&frame), sample);
            assert_eq!(decode_response(&frame[HEADER_LEN..]).unwrap(), response);
        }
    }

    #[test]
    fn a_batchs_answer_keeps_its_bytes() {
        let refusal = Refusal { kind: RefusalKind::BadRequest, message: "no".into() };
        let responses = [Ok(vec![0xee].into()), Err(refusal)];
        let answer = encode_batch(&responses);
        assert_eq!(hex::encode(&answer), "020001ee0102026e6f");
        assert_eq!(decode_batch(&answer).unwrap(), responses);
    }

    #[test]
    fn a_batch_past_the_limit_is_refused() {
        let read = |len| decode_request(&encode(&request(batch(len)))[HEADER_LEN..]);
        assert!(read(MAX_BATCH).is_ok());
        assert!(matches!(read(MAX_BATCH + 1), Err(Error::BatchTooLong(1025))));
    }

    #[test]
    fn the_header_alone_refuses_other_versions_and_large_bodies() {
        assert_eq!(body_len([1, 0, 8, 0, 0]).unwrap(), MAX_BODY_LEN);
        assert!(matches!(body_len([1, 0, 8, 0, 1]), Err(Error::TooLarge(524_289, _))));
        assert!(matches!(body_len([2, 0, 0, 0, 1]), Err(Error::ProtocolVersion(2))));
    }

    #[test]
    fn only_a_message_to_sign_may_be_long() {
        let read = |operation| decode_request(&encode(&request(operation))[HEADER_LEN..]);
        let long = || vec![1; MAX_MESSAGE_LEN];
        assert!(read(hash_and_sign(long())).is_ok());
        assert!(read(Operation::Ed25519Sign { message: long() }).is_ok());
        let digest = vec![1; MAX_BODY_LEN];
        assert!(matches!(read(Operation::EcdsaSign { digest }), Err(Error::TooLarge(..))));
    }

    #[test]
    fn cut_padded_unknown_and_overstated_bodies_are_refused() {
        let frame = encode_request(&request(decrypt(DecryptPadding::Pkcs1))).unwrap();
        let body = &frame[HEADER_LEN..];
        let before_operation = &body[..body.len() - 4];
        let mut bad: Vec<_> = (0..body.len()).map(|len| body[..len].to_vec()).collect();
        bad.push([body, &[0]].concat());
        bad.push([before_operation, &[99]].concat());
        bad.push([before_operation, &[1, 1], &[0xff; 8], &[0x7f]].concat());
        for body in bad {
            assert!(matches!(decode_request(&body), Err(Error::Malformed)));
        }
    }
}
