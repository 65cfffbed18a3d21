use quorate_protocol::Secret;
use quorate_protocol::curve::CurveKeys;

use crate::record::{self, Fields, Kind};
use crate::{DataKey, KeyVersion, ObjectId};

/// The small part of an object that leads to its data key, and the only part that rotation changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wrap {
    pub(crate) version: KeyVersion,
    /// Checked to be in the group, and not the identity.
    pub(crate) point: Vec<u8>,
    pub(crate) commitment: [u8; 32],
}

impl Wrap {
    /// The version that the cluster must hold for the object to open.
    pub fn version(&self) -> &KeyVersion {
        &self.version
    }

    /// The id that pairs this wrap with its body.
    pub fn object_id(&self) -> ObjectId {
        ObjectId::of(&self.commitment)
    }

    /// Fewer than 512 bytes, and as many after an update as before.
    pub fn to_bytes(&self) -> Vec<u8> {
        record::encode(Kind::Wrap, &[&self.version.to_bytes(), &self.point, &self.commitment])
    }

    /// The paper's `w`: uncompressed for P-256. It must be blinded before any node sees it.
    pub fn point(&self) -> &[u8] {
        &self.point
    }

    /// The data key, if `element` is the key times [`Self::point`], as RFC 9497 serialises it.
    pub fn open(&self, element: &Secret) -> Option<DataKey> {
        DataKey::open(&self.version, element, &self.commitment)
    }

    pub(crate) fn read(fields: &mut Fields) -> Option<Self> {
        let version = KeyVersion::read(fields)?;
        let point =
            fields.bytes(version.curve.point_len()).filter(|it| version.curve.accepts_wrap(it))?;
        Some(Self { version, point: point.to_vec(), commitment: fields.array()? })
    }
}
