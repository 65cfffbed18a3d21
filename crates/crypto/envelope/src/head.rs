//! What stands before an object's chunks.

use std::fmt;
use std::io::Read;

use crate::attributes::SealedAttributes;
use crate::record::{self, Format, Kind, Record};
use crate::{Error, Salt, Stamp, Wrap};

/// Enough bytes for any [`Head`].
pub const MAX_HEAD_LEN: usize = 524;

/// The start of a file or a stored object.
#[derive(Clone, Debug)]
pub enum Head {
    /// An object in one piece.
    Whole(Wrap, Body),
    /// A wrap that is stored apart from its body.
    Wrap(Wrap),
    /// A body whose wrap is detached.
    Body(Body),
    /// An object that is encrypted under its name, and is always in one piece.
    Named(Salt, Body),
}

/// A body's header.
#[derive(Clone, Debug)]
pub struct Body {
    pub(crate) id: ObjectId,
    pub(crate) has_context: bool,
    pub(crate) context_tag: [u8; 32],
    /// Present in format 2.
    pub(crate) attributes: Option<SealedAttributes>,
}

/// Pairs a body with its wrap. It is random, prints as hex, and stays through rotation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ObjectId(pub(crate) [u8; 8]);

impl Head {
    /// Leaves `input` at the first chunk.
    pub fn read(mut input: impl Read) -> Result<Self, Error> {
        let first = Record::read(&mut input)?.ok_or(Error::Foreign)?;
        if first.is(Kind::Wrap) {
            let wrap = first.parse(Kind::Wrap, Wrap::read).ok_or(Error::AlteredHeader)?;
            Ok(match Body::following(input)? {
                Some(body) => Self::Whole(wrap, body),
                None => Self::Wrap(wrap),
            })
        } else if first.is(Kind::Salt) {
            let salt = Salt::read(&first).ok_or(Error::AlteredHeader)?;
            match Body::following(input)?.ok_or(Error::Truncated)? {
                body if body.id == salt.object_id() => Ok(Self::Named(salt, body)),
                _ => Err(Error::AlteredHeader),
            }
        } else {
            Body::read(&first).map(Self::Body)
        }
    }

    /// The two parts of an object that has its wrap in front.
    pub fn whole(self) -> Result<(Wrap, Body), Error> {
        match self {
            Self::Whole(wrap, body) => Ok((wrap, body)),
            Self::Wrap(_) => Err(Error::BodyMissing),
            Self::Body(_) => Err(Error::WrapMissing),
            Self::Named(..) => Err(Error::Named),
        }
    }
}

impl Body {
    /// The id that pairs a wrap with its body.
    pub fn object_id(&self) -> ObjectId {
        self.id
    }

    /// Whether it says that it was made from a file in this state, and with this context. Whoever
    /// can write to the object can make it say so.
    pub fn is_of(&self, source: &Stamp, context: &[u8]) -> bool {
        self.attributes.as_ref().is_some_and(|it| it.stamp == source.digest(self.id, context))
    }

    fn format(&self) -> Format {
        if self.attributes.is_some() { Format::WithAttributes } else { Format::First }
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let flag = [self.has_context.into()];
        let mut fields = vec![&self.id.0[..], &flag, &self.context_tag];
        fields.extend(self.attributes.iter().flat_map(|it| [&it.stamp[..], &it.ciphertext]));
        record::encode_in(self.format(), Kind::Body, &fields)
    }

    /// Reads the header that follows a wrap or a salt. Gives `None` if the input has ended.
    fn following(mut input: impl Read) -> Result<Option<Self>, Error> {
        match Record::read(&mut input) {
            Ok(record) => record.as_ref().map(Self::read).transpose(),
            Err(Error::Foreign) if input.read(&mut [0])? == 0 => Err(Error::Truncated),
            Err(Error::Foreign) => Err(Error::AlteredHeader),
            Err(error) => Err(error),
        }
    }

    fn read(record: &Record) -> Result<Self, Error> {
        let body = record.parse(Kind::Body, |fields| {
            let id = ObjectId(fields.array()?);
            let has_context = fields.byte().filter(|flag| *flag <= 1)? == 1;
            let context_tag = fields.array()?;
            let attributes = match record.is_in(Format::WithAttributes) {
                true => Some(SealedAttributes::read(fields)?),
                false => None,
            };
            Some(Self { id, has_context, context_tag, attributes })
        });
        body.ok_or(Error::AlteredHeader)
    }
}

impl ObjectId {
    pub(crate) fn of(commitment: &[u8; 32]) -> Self {
        Self(*commitment.first_chunk().expect("it is longer"))
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}
