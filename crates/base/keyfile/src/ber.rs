//! BER, in which Firefox, Bouncy Castle and others write PKCS#12, and the DER that parsers want.

use pkcs8::der::asn1::AnyRef;
use pkcs8::der::{Decode, Encode, Length};
use zeroize::Zeroizing;

use crate::Error;

/// Several times the nesting of any certificate or archive.
const MAX_DEPTH: usize = 40;
const CONSTRUCTED: u8 = 0x20;
const OCTET_STRING: u8 = 0x04;

pub(crate) type Der = Zeroizing<Vec<u8>>;

/// The first value, with definite lengths and each `OCTET STRING` in one piece, and what follows it.
pub(crate) fn to_der(bytes: &[u8]) -> Result<(Der, &[u8]), Error> {
    let (tag, content, rest) = split(bytes, MAX_DEPTH)?;
    let mut der = Der::default();
    append(&mut der, tag, &content);
    Ok((der, rest))
}

/// The values inside a constructed one.
pub(crate) fn children(parent: AnyRef<'_>) -> Option<Vec<AnyRef<'_>>> {
    let (mut found, mut rest) = (Vec::new(), parent.value());
    while !rest.is_empty() {
        let (child, after) = AnyRef::from_der_partial(rest).ok()?;
        found.push(child);
        rest = after;
    }
    Some(found)
}

/// X.690, section 8.1.
fn split(bytes: &[u8], depth: usize) -> Result<(u8, Der, &[u8]), Error> {
    let [tag, first, ref rest @ ..] = *bytes else { return Err(Error::Truncated) };
    let is_indefinite = first == 0x80;
    if depth == 0 || tag & 0x1f == 0x1f || first > 0x88 || is_indefinite && tag & CONSTRUCTED == 0 {
        return Err(Error::Damaged("an ASN.1 structure"));
    }
    let (mut inside, after) = match first {
        0x80 => (rest, &[][..]),
        ..0x80 => rest.split_at_checked(first.into()).ok_or(Error::Truncated)?,
        _ => {
            let (len, rest) =
                rest.split_at_checked(usize::from(first - 0x80)).ok_or(Error::Truncated)?;
            let len = len.iter().fold(0, |len, byte| len << 8 | u64::from(*byte));
            len.try_into()
                .ok()
                .and_then(|len| rest.split_at_checked(len))
                .ok_or(Error::Truncated)?
        }
    };
    if tag & CONSTRUCTED == 0 {
        return Ok((tag, inside.to_vec().into(), after));
    }
    let (is_string, mut content) = (tag == CONSTRUCTED | OCTET_STRING, Der::default());
    while if is_indefinite { !inside.starts_with(&[0, 0]) } else { !inside.is_empty() } {
        let (tag, child, rest) = split(inside, depth - 1)?;
        match is_string {
            true => content.extend(child.iter()),
            false => append(&mut content, tag, &child),
        }
        inside = rest;
    }
    let after = if is_indefinite { &inside[2..] } else { after };
    Ok((if is_string { OCTET_STRING } else { tag }, content, after))
}

fn append(der: &mut Der, tag: u8, content: &[u8]) {
    let len = Length::try_from(content.len()).and_then(|len| len.to_der());
    der.push(tag);
    der.extend(len.expect("a file is far below DER's size limit"));
    der.extend(content);
}
