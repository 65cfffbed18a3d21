//! Rotating a key, and retiring its old versions.
//!
//! Nothing here asks that a new version follow the latest, since a merge must keep every version
//! that objects may have been moved to, or that may have signed.

use quorate_protocol::KeyId;
use quorate_protocol::epoch::{Placement, Succession};

use super::require;
use crate::pb::{self, Provenance};
use crate::{Catalog, ChangeError, Key, KeyState, Operations, PublicKey};

impl Catalog {
    pub(super) fn begin_version(&mut self, action: &pb::BeginVersion) -> Result<(), ChangeError> {
        let committee = self.committee(action.committee.as_ref())?;
        let latest = self.pinned_versions(action.key[..].try_into()?).last();
        let latest = latest.ok_or(ChangeError::Unknown("a key"))?;
        let parent = KeyId::try_from(&action.parent[..])?;
        require(latest.uses == Operations::STORAGE, "only a storage key rotates with a token")?;
        require(!latest.is_resident(), "a key in HSMs has no shares to multiply")?;
        require(self.has_pinned(latest.family, parent), "the parent is not a version of the key")?;
        let shape = committee.shape();
        require(shape.nodes() >= shape.multipliers(), "a rotation takes 2k-1 nodes")?;
        let confined = latest.placement().confined.iter().copied();
        let confined = confined.filter(|node| committee.contains(*node)).collect();
        let key = Key {
            id: action.id[..].try_into()?,
            version: action.number,
            succession: Some(Succession { parent, collector: action.collector[..].try_into()? }),
            retires_at: None,
            public: PublicKey::from_bytes(latest.public.wire_type(), &[])?,
            state: KeyState::Pending,
            relay: action.relay[..].try_into().ok(),
            origin: None,
            first_placement: 0,
            placements: vec![Placement { number: 0, committee, confined }],
            written_off: Vec::new(),
            certificates: Vec::new(),
            ..Key::clone(latest)
        };
        self.add_version(key)
    }

    pub(super) fn rotate_key(&mut self, action: &pb::RotateKey) -> Result<(), ChangeError> {
        let latest = self.pinned_versions(action.key[..].try_into()?).last();
        let latest = latest.ok_or(ChangeError::Unknown("a key"))?;
        require(latest.is_made_anew(), "only a signing key or an unlock key is made anew")?;
        let signs = latest.uses.overlaps(Operations::SIGN);
        require(signs || action.delay == 0, "only a signing key waits for its time")?;
        let new = self.first_version(action.begin.as_ref().ok_or(ChangeError::Malformed)?)?;
        let is_alike =
            (new.uses, new.public.wire_type()) == (latest.uses, latest.public.wire_type());
        require(is_alike, "a version has the type and the uses of its key")?;
        let keeps_restriction = new.public.restriction() == latest.public.restriction();
        require(keeps_restriction, "a version has the restriction of its key")?;
        require(new.is_resident() == latest.is_resident(), "a version is in HSMs if its key is")?;
        let is_new = matches!(
            new.provenance,
            Provenance::GeneratedByAdmin
                | Provenance::GeneratedByNodes
                | Provenance::GeneratedInHsm
        );
        require(is_new && action.number > 1, "a rotation generates a later version")?;
        let (family, name) = (latest.family, latest.name.clone());
        let is_free = self.versions(family).all(|other| other.version != action.number);
        require(is_free, "the key has a version with that number")?;
        self.add_version(Key { family, name, version: action.number, delay: action.delay, ..new })
    }

    pub(super) fn retire_version(&mut self, action: &pb::RetireVersion) -> Result<(), ChangeError> {
        let key = self.old_version(&action.id)?;
        key.retires_at = action.unix_time;
        key.erasure_needs_approval &= key.erasable_at.is_some();
        Ok(())
    }

    pub(super) fn erase_version(&mut self, action: &pb::KeyAction) -> Result<(), ChangeError> {
        let id = self.old_version(&action.id)?.id;
        self.keys.remove(&id);
        self.erased.insert(id);
        Ok(())
    }

    fn old_version(&mut self, id: &[u8]) -> Result<&mut Key, ChangeError> {
        let family = self.pinned_key_mut(id)?.family;
        let is_latest = self.latest(family).is_some_and(|latest| latest.id.0 == id);
        require(!is_latest, "a key's latest version cannot be retired")?;
        self.pinned_key_mut(id)
    }
}
