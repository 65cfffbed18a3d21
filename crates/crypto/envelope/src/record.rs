//! The frame around every wrap, salt, body header, recipient and token, and its form as a line of text.
//!
//! ```text
//! "QUORATE\0"  format:1  kind:1  length:2  fields  checksum:8
//! ```
//!
//! The checksum tells damage from a wrong key. It does not authenticate.

use std::io::Read;

use aws_lc_rs::digest::{SHA256, digest};
use zeroize::Zeroizing;

use crate::Error;

const MAGIC: &[u8; 8] = b"QUORATE\0";
const PREFIX_LEN: usize = MAGIC.len() + 4;
const CHECKSUM_LEN: usize = 8;

/// Only a body is ever in the second format, so a wrap is updated alike whichever it leads to. Only
/// a salt is in the third.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    First = 1,
    WithAttributes = 2,
    Named = 3,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Wrap = 1,
    Body = 2,
    Recipient = 3,
    Token = 4,
    Salt = 5,
}

pub(crate) struct Record {
    bytes: Zeroizing<Vec<u8>>,
}

/// The fields of a record that are still to be read.
pub(crate) struct Fields<'a>(pub(crate) &'a [u8]);

pub(crate) fn encode(kind: Kind, fields: &[&[u8]]) -> Vec<u8> {
    encode_in(Format::First, kind, fields)
}

pub(crate) fn encode_in(format: Format, kind: Kind, fields: &[&[u8]]) -> Vec<u8> {
    let len: usize = fields.iter().map(|field| field.len()).sum();
    let mut bytes = Vec::with_capacity(PREFIX_LEN + len + CHECKSUM_LEN);
    bytes
        .extend(MAGIC.iter().chain(&[format as u8, kind as u8]).chain(&(len as u16).to_be_bytes()));
    fields.iter().for_each(|field| bytes.extend_from_slice(field));
    bytes.extend_from_slice(&digest(&SHA256, &bytes).as_ref()[..CHECKSUM_LEN]);
    bytes
}

impl Record {
    /// Reads one record and no further. Gives `None` if the input has ended.
    pub(crate) fn read(mut input: impl Read) -> Result<Option<Self>, Error> {
        let mut bytes = Zeroizing::new(Vec::with_capacity(PREFIX_LEN));
        input.by_ref().take(PREFIX_LEN as u64).read_to_end(&mut bytes)?;
        let len = match bytes.strip_prefix(MAGIC) {
            None if bytes.is_empty() => return Ok(None),
            None if MAGIC.starts_with(&bytes) && bytes.len() > 3 => return Err(Error::Truncated),
            None => return Err(Error::Foreign),
            Some(&[format, ..]) if format > 3 => return Err(Error::NewerFormat(format)),
            Some(&[2, kind, ..]) if kind != Kind::Body as u8 => return Err(Error::NewerFormat(2)),
            Some(&[3, kind, ..]) if kind != Kind::Salt as u8 => return Err(Error::NewerFormat(3)),
            Some(&[1..=3, _, high @ 0..4, low]) => usize::from(u16::from_be_bytes([high, low])),
            Some([_, _, _, _]) => return Err(Error::AlteredHeader),
            Some(_) => return Err(Error::Truncated),
        };
        bytes.reserve_exact(len + CHECKSUM_LEN);
        if input.take((len + CHECKSUM_LEN) as u64).read_to_end(&mut bytes)? < len + CHECKSUM_LEN {
            return Err(Error::Truncated);
        }
        let (covered, checksum) = bytes.split_at(PREFIX_LEN + len);
        match digest(&SHA256, covered).as_ref().starts_with(checksum) {
            true => Ok(Some(Self { bytes })),
            false => Err(Error::AlteredHeader),
        }
    }

    pub(crate) fn is_in(&self, format: Format) -> bool {
        self.bytes[MAGIC.len()] == format as u8
    }

    pub(crate) fn is(&self, kind: Kind) -> bool {
        self.bytes[MAGIC.len() + 1] == kind as u8
    }

    /// What `read` makes of the fields, if they are of this kind and it takes them all.
    pub(crate) fn parse<T>(
        &self,
        kind: Kind,
        read: impl FnOnce(&mut Fields) -> Option<T>,
    ) -> Option<T> {
        let mut fields = Fields(&self.bytes[PREFIX_LEN..self.bytes.len() - CHECKSUM_LEN]);
        self.is(kind).then(|| read(&mut fields))?.filter(|_| fields.0.is_empty())
    }
}

impl<'a> Fields<'a> {
    pub(crate) fn bytes(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.try_into().ok()
    }

    pub(crate) fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }
}

pub(crate) fn to_line(what: &str, record: &[u8]) -> String {
    format!("quorate-{what}:{}\n", hex::encode(record))
}

/// Every record of this kind in `text`, of which there is at least one. Other text is passed over,
/// and so is a line that is commented out.
pub(crate) fn from_lines<T>(
    text: &[u8],
    (kind, what): (Kind, &'static str),
    read: impl Fn(&mut Fields) -> Option<T>,
) -> Result<Vec<T>, Error> {
    let text = Zeroizing::new(String::from_utf8_lossy(text).to_lowercase());
    let label = format!("quorate-{what}:");
    let lines = text.split(['\r', '\n']).filter_map(|line| line.split('#').next());
    let parse = |rest: &str| {
        let digits = rest.trim_start().split(|c: char| !c.is_ascii_alphanumeric()).next();
        let bytes = hex::decode(digits.unwrap_or_default()).map(Zeroizing::new);
        match bytes.map(|bytes| Record::read(&bytes[..])) {
            Ok(Ok(Some(record))) => record.parse(kind, &read).ok_or(Error::Damaged(what)),
            Ok(Err(newer @ Error::NewerFormat(_))) => Err(newer),
            _ => Err(Error::Damaged(what)),
        }
    };
    let found = lines.flat_map(|line| line.split(&label).skip(1)).map(parse);
    let found = found.collect::<Result<Vec<_>, _>>()?;
    if found.is_empty() { Err(Error::Absent(what)) } else { Ok(found) }
}
