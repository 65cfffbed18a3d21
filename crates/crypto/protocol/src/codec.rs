//! How messages and files are encoded: postcard, with byte strings copied whole.

use std::ops::Deref;
use std::sync::Arc;

use rand_core::CryptoRng;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::scheme::Invalid;
use crate::{ClusterId, CommitteeId, KeyId, NodeId, Secret, SharingId};

const ENCODES: &str = "postcard encodes every type of this module";

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect(ENCODES)
}

/// Allocates once, since a growing buffer would leave copies behind.
pub(crate) fn encode_secret(value: &impl Serialize) -> Secret {
    let size = postcard::ser_flavors::Size::default();
    let mut bytes = vec![0; postcard::serialize_with_flavor(value, size).expect(ENCODES)];
    postcard::to_slice(value, &mut bytes).expect(ENCODES);
    bytes.into()
}

pub(crate) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Invalid> {
    match postcard::take_from_bytes(bytes) {
        Ok((value, [])) => Ok(value),
        _ => Err(Invalid("malformed encoding")),
    }
}

/// Encodes a value that travels alone, behind its format's version.
pub(crate) fn encode_versioned(version: u8, value: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(value, vec![version]).expect(ENCODES)
}

pub(crate) fn decode_versioned<'a, T: Deserialize<'a>>(
    version: u8,
    bytes: &'a [u8],
) -> Result<T, Invalid> {
    match bytes.split_first() {
        Some((found, rest)) if *found == version => decode(rest),
        _ => Err(Invalid("unknown format version")),
    }
}

/// Public bytes of a fixed length, encoded as one string.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Array<const N: usize>(pub [u8; N]);

pub(crate) type Digest = Array<32>;
pub(crate) type Nonce = Array<16>;
pub(crate) type Signature = Array<64>;

impl<const N: usize> Array<N> {
    pub(crate) fn random(rng: &mut dyn CryptoRng) -> Self {
        let mut bytes = [0; N];
        rng.fill_bytes(&mut bytes);
        Self(bytes)
    }
}

/// Public bytes that are cheap to clone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bytes(pub(crate) Arc<[u8]>);

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes.into())
    }
}

impl From<&[u8]> for Bytes {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

/// A secret that may be encoded, on its way to being encrypted or into a key file.
#[derive(Clone, Debug)]
pub(crate) struct Hidden(pub Secret);

impl Hidden {
    pub(crate) fn random(rng: &mut dyn CryptoRng) -> Self {
        let mut bytes = vec![0; 32];
        rng.fill_bytes(&mut bytes);
        Self(bytes.into())
    }

    pub(crate) fn expose(&self) -> &[u8] {
        self.0.expose()
    }
}

macro_rules! as_byte_string {
    ($([$($generics:tt)*] $type:ty, $view:expr, $parse:expr;)*) => {$(
        #[doc(hidden)]
        impl<$($generics)*> Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let view: fn(&Self) -> &[u8] = $view;
                serializer.serialize_bytes(view(self))
            }
        }

        #[doc(hidden)]
        impl<'de, $($generics)*> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let parse: fn(&[u8]) -> Option<Self> = $parse;
                parse(Deserialize::deserialize(deserializer)?)
                    .ok_or_else(|| D::Error::custom("wrong length"))
            }
        }
    )*};
}

as_byte_string! {
    [const N: usize] Array<N>, |array| &array.0, |bytes| bytes.try_into().ok().map(Self);
    [] Bytes, |bytes| bytes, |bytes| Some(Self(bytes.into()));
    [] Hidden, Self::expose, |bytes| Some(Self(bytes.to_vec().into()));
    [] ClusterId, |id| &id.0, |bytes| bytes.try_into().ok();
    [] CommitteeId, |id| &id.0, |bytes| bytes.try_into().ok();
    [] KeyId, |id| &id.0, |bytes| bytes.try_into().ok();
    [] NodeId, |id| &id.0, |bytes| bytes.try_into().ok();
    [] SharingId, |id| &id.0, |bytes| bytes.try_into().ok();
}
