//! Messages of other protocols that are dressed as a TLS 1.2 key exchange.
//!
//! There the caller chooses the first 64 bytes and most of the rest, which is room for a whole
//! certificate. So these tests are as lenient as the most lenient verifier. About one honest
//! handshake in 100 million meets one by chance.

use super::fields::Fields;

const INTEGER: u64 = 2;
const SEQUENCE: u64 = 16;
const SET: u64 = 17;
const IA5_STRING: u64 = 22;
const GENERALIZED_TIME: u64 = 24;

pub(super) fn is_disguise(message: &[u8]) -> bool {
    is_asn1(Fields(message)) == Some(true) || is_ssh(message) || is_token(message)
}

/// The start of a value in BER.
struct Header {
    is_universal: bool,
    number: u64,
    /// `None` if the value runs up to an end mark.
    len: Option<usize>,
}

/// One SEQUENCE or SET, whose first two fields are such as signed structures begin with. Some
/// verifiers pass over whatever follows the fields that they know.
fn is_asn1(mut fields: Fields<'_>) -> Option<bool> {
    if !matches!(fields.0.first()?, 0x30 | 0x31 | 0x3f) {
        return None;
    }
    let outer = header(&mut fields)?;
    if !matches!(outer.number, SEQUENCE | SET) || outer.len.is_some_and(|len| len != fields.0.len())
    {
        return None;
    }
    for usual in [&[INTEGER, SEQUENCE][..], &[INTEGER, SEQUENCE, IA5_STRING, GENERALIZED_TIME]] {
        let Header { is_universal, number, len } = header(&mut fields)?;
        let is_usual = if is_universal { usual.contains(&number) } else { number <= 2 };
        match len {
            Some(len) if is_usual => _ = fields.0.split_off(..len)?,
            _ => return Some(is_usual),
        }
        if fields.is_done() {
            break;
        }
    }
    Some(true)
}

/// X.690, 8.1.2 and 8.1.3, with any number of leading zeros. Only universal and context tags.
fn header(fields: &mut Fields<'_>) -> Option<Header> {
    let first = fields.number(1).filter(|first| first & 0x40 == 0)?;
    let (mut number, mut has_more) = (first & 0x1f, first & 0x1f == 0x1f);
    if has_more {
        number = 0;
    }
    while has_more {
        let byte = fields.number(1)?;
        (number, has_more) = (number << 7 | byte & 0x7f, byte >= 0x80);
    }
    let len = match fields.number(1)? {
        0x80 => None,
        short @ ..0x80 => Some(short),
        long => Some(fields.number(long as usize - 0x80)?),
    };
    Some(Header { is_universal: first < 0x80, number, len: len.map(|len| len as usize) })
}

/// A certificate or a login has one of these words, after a first field of less than 16 MiB.
fn is_ssh(message: &[u8]) -> bool {
    let has = |word: &[u8]| message.windows(word.len()).any(|window| window == word);
    let words: [&[u8]; 3] = [b"-cert-v", b"publickey", b"hostbased"];
    message.starts_with(b"SSHSIG") || (message.starts_with(&[0]) && words.into_iter().any(has))
}

/// Base64 that holds a JWS header's `alg`, before a dot. Decoders skip what is not in their
/// alphabet, and JSON may be in UTF-16 or UTF-32, or have the letters escaped.
fn is_token(message: &[u8]) -> bool {
    const MARKS: [&[u8; 5]; 6] =
        [b"\"alg\"", b"a\0l\0g", b"a\0\0\0l", b"\\u006", b"\\\0u\x000", b"\\\0\0\0u"];
    let dot = message.iter().position(|byte| *byte == b'.').unwrap_or(0);
    // Some verifiers take JSON without its quotes. An honest exchange is text once in 2^80 times.
    if dot > 0 && str::from_utf8(message).is_ok() {
        return true;
    }
    let mut bits = 0u64;
    message[..dot].iter().filter_map(|byte| sextet(*byte)).any(|sextet| {
        bits = bits << 6 | u64::from(sextet);
        [0, 2, 4].into_iter().any(|shift| {
            let [_, _, _, last @ ..] = (bits >> shift).to_be_bytes();
            MARKS.contains(&&last)
        })
    })
}

fn sextet(byte: u8) -> Option<u8> {
    match byte {
        b'A'..=b'Z' => Some(byte - b'A'),
        b'a'..=b'z' => Some(byte - b'a' + 26),
        b'0'..=b'9' => Some(byte - b'0' + 52),
        b'-' | b'+' => Some(62),
        b'_' | b'/' => Some(63),
        _ => None,
    }
}
