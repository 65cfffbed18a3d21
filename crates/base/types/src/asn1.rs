//! Writing DER, for keys and the structures around them. Every buffer is wiped, since some hold
//! secrets. Each function panics past DER's limit of 4 GiB.

use pkcs8::der::asn1::{AnyRef, UintRef};
use pkcs8::der::{Encode, Tag, TagNumber};
use zeroize::Zeroizing;

/// One encoded value.
pub type Der = Zeroizing<Vec<u8>>;

const FITS: &str = "the value is shorter than 4 GiB";

/// Any value that has an encoding of its own.
pub fn encode(value: &impl Encode) -> Der {
    value.to_der().expect(FITS).into()
}

/// This content under this tag.
pub fn tagged(tag: Tag, content: &[u8]) -> Der {
    encode(&AnyRef::new(tag, content).expect(FITS))
}

/// An encoded value as the field `[number] EXPLICIT`.
pub fn explicit(number: u32, value: &[u8]) -> Der {
    tagged(Tag::ContextSpecific { constructed: true, number: TagNumber(number) }, value)
}

/// An `INTEGER` that is not negative.
pub fn integer(big_endian: &[u8]) -> Der {
    encode(&UintRef::new(big_endian).expect(FITS))
}

/// A `SEQUENCE` of encoded fields.
pub fn sequence(fields: &[Der]) -> Der {
    let fields = Vec::from_iter(fields.iter().map(|field| field.as_slice()));
    tagged(Tag::Sequence, &Der::new(fields.concat()))
}
