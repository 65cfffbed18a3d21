//! How wraps, salts, recipients and tokens name a version of a key.

use quorate_protocol::curve::Curve;

use crate::record::Fields;

const CURVES: [(u8, Curve); 2] = [(1, Curve::P256), (3, Curve::Ristretto255)];

/// One version of one key, for storage or for the OPRF.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyVersion {
    pub(crate) curve: Curve,
    pub(crate) key_id: [u8; 16],
    pub(crate) name: String,
    pub(crate) number: u32,
    pub(crate) id: [u8; 16],
}

impl KeyVersion {
    /// Gives `None` if no such key can have this curve or this name.
    #[doc(hidden)]
    pub fn new(
        (name, key_id): (&str, [u8; 16]),
        (number, id): (u32, [u8; 16]),
        curve: Curve,
    ) -> Option<Self> {
        Self { curve, key_id, name: name.into(), number, id }.checked()
    }

    /// The key's curve.
    #[doc(hidden)]
    pub fn curve(&self) -> Curve {
        self.curve
    }

    /// The key's name, which has only letters, digits, dots, dashes and underscores.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The key's id, which is the same for all its versions.
    pub fn key_id(&self) -> [u8; 16] {
        self.key_id
    }

    /// The version's number, counted from 1.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// The version's id, which is never given to another version, of this key or any other.
    pub fn id(&self) -> [u8; 16] {
        self.id
    }

    /// The fields that no rotation changes.
    pub(crate) fn key_bytes(&self) -> Vec<u8> {
        let (tag, _) = CURVES.iter().find(|(_, it)| *it == self.curve).expect("it was checked");
        [&[*tag][..], &self.key_id, &[self.name.len() as u8], self.name.as_bytes()].concat()
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        [&self.key_bytes()[..], &self.number.to_be_bytes(), &self.id].concat()
    }

    pub(crate) fn read(fields: &mut Fields) -> Option<Self> {
        let (tag, key_id, name_len) = (fields.byte()?, fields.array()?, fields.byte()?);
        let &(_, curve) = CURVES.iter().find(|(it, _)| *it == tag)?;
        let name = str::from_utf8(fields.bytes(name_len.into())?).ok()?.to_owned();
        let (number, id) = (u32::from_be_bytes(fields.array()?), fields.array()?);
        Self { curve, key_id, name, number, id }.checked()
    }

    fn checked(self) -> Option<Self> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
        let is_sound = (1..=253).contains(&self.name.len())
            && self.name.bytes().all(is_plain)
            && CURVES.iter().any(|(_, curve)| *curve == self.curve);
        is_sound.then_some(self)
    }
}
