//! RSA keys as Windows and .NET write them: a `PRIVATEKEYBLOB`, a PVK file, or `RSAKeyValue` in XML.

use sha1::{Digest, Sha1};
use zeroize::Zeroizing;

use crate::error::DAMAGED_KEY;
use crate::{Error, PrivateKey, RsaKey, decrypt, wrapping};

/// A blob's type, version and algorithm, which a PVK file leaves unencrypted.
const BLOB_HEADER_LEN: usize = 8;

/// `None` if these bytes begin neither a blob nor a PVK file.
pub(crate) fn binary(bytes: &[u8], password: Option<&[u8]>) -> Option<Result<PrivateKey, Error>> {
    Some(match bytes {
        [0x1e, 0xf1, 0xb5, 0xb0, rest @ ..] => pvk(rest, password),
        [7, 2, 0, 0, _, _, 0, 0, rest @ ..] => blob(rest).unwrap_or(Err(DAMAGED_KEY)),
        [6, 2, 0, 0, _, _, 0, 0, ..] => Err(Error::PublicKey),
        _ => return None,
    })
}

/// What `RSA.ToXmlString` writes, or `None` if the text has no such thing.
pub(crate) fn xml(text: &str) -> Option<Result<PrivateKey, Error>> {
    let element = |name: &str| {
        let (content, _) = text.split_once(&format!("<{name}>"))?.1.split_once('<')?;
        Some(wrapping::base64(content).ok_or(DAMAGED_KEY))
    };
    let (n, e) = (element("Modulus")?, element("Exponent")?);
    let d = element("D").unwrap_or(Err(Error::PublicKey));
    let key = match text.matches("<D>").count() {
        0 | 1 => d.and_then(|d| RsaKey::from_numbers(&n?, &e?, &d)),
        _ => Err(Error::SeveralKeys),
    };
    Some(key.map(PrivateKey::Rsa))
}

fn pvk(mut rest: &[u8], password: Option<&[u8]>) -> Result<PrivateKey, Error> {
    let header = [(); 5].map(|()| number(&mut rest));
    let [_reserved, _use, Some(is_encrypted), Some(salt_len), Some(_len)] = header else {
        return Err(Error::Truncated);
    };
    let salt = rest.split_off(..salt_len).ok_or(Error::Truncated)?;
    let body = rest.get(BLOB_HEADER_LEN..).ok_or(Error::Truncated)?;
    if is_encrypted == 0 {
        return blob(body).unwrap_or(Err(DAMAGED_KEY));
    }
    let hash = Sha1::new().chain_update(salt).chain_update(password.ok_or(Error::PasswordNeeded)?);
    let hash = Zeroizing::new(hash.finalize().to_vec());
    // Nothing says whether the key was cut to 40 bits for export.
    let mut keys =
        [16, 5].into_iter().map(|len| Zeroizing::new([&hash[..len], &[0; 16][len..]].concat()));
    keys.find_map(|key| blob(&decrypt::rc4(&key, body))).unwrap_or(Err(Error::WrongPassword))
}

/// What follows a blob's header, or `None` if it lacks the magic number. Numbers are little-endian.
fn blob(mut rest: &[u8]) -> Option<Result<PrivateKey, Error>> {
    match rest.split_off(..4)? {
        b"RSA2" => {}
        b"DSS2" => return Some(Err(Error::KeyType("DSA"))),
        _ => return None,
    }
    let mut numbers = || {
        let bits = number(&mut rest)?;
        // The primes and the three numbers of the CRT lie between `n` and `d`.
        let lens = [4, bits.div_ceil(8), 5 * bits.div_ceil(16), bits.div_ceil(8)];
        let [e, n, _, d] = lens.map(|len| {
            Some(Zeroizing::new(rest.split_off(..len)?.iter().rev().copied().collect::<Vec<_>>()))
        });
        Some(RsaKey::from_numbers(&n?, &e?, &d?).map(PrivateKey::Rsa))
    };
    Some(numbers().unwrap_or(Err(Error::Truncated)))
}

fn number(rest: &mut &[u8]) -> Option<usize> {
    u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?).try_into().ok()
}
