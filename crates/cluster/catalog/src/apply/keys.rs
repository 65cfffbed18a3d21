//! Actions on keys and their committees.

use std::sync::Arc;

use quorate_protocol::KeyId;
use quorate_protocol::epoch::Placement;

use super::{claim_name, require, resident};
use crate::change::{node_ids, ssh_key};
use crate::pb;
use crate::{Catalog, ChangeError, Key, KeyState, MAX_CHAIN_LEN, MAX_KEYS, Operations, PublicKey};

const NOT_PINNED: &str = "the key has not been dealt in full";
/// An uncompressed P-256 point, and a signature.
const ADVERTISEMENT_LEN: usize = 65 + 64;

impl Catalog {
    pub(super) fn begin_key(&mut self, action: &pb::BeginKey) -> Result<(), ChangeError> {
        let name = claim_name("a key", &action.name, self.key_named(&action.name).is_some())?;
        let key = self.first_version(action)?;
        self.key_names.insert(name, key.id);
        self.add_version(key)
    }

    pub(super) fn first_version(&self, action: &pb::BeginKey) -> Result<Key, ChangeError> {
        let id = KeyId::try_from(&action.id[..])?;
        let key_type = action.key_type.try_into().map_err(|_| ChangeError::Newer)?;
        let public = PublicKey::from_bytes(key_type, &action.public_key)?;
        let uses = Operations::from_wire(&action.uses)?;
        let committee = self.committee(action.committee.as_ref())?;
        let hsm_label = self.hsm_label(action, &public, &committee)?;
        let is_resident = hsm_label.is_some();
        if !is_resident {
            public.check_shape(committee.shape())?;
        }
        if !public.possible_uses().contains(&uses) {
            let possible: Vec<_> =
                public.possible_uses().iter().map(|each| format!("`{each}`")).collect();
            return Err(ChangeError::Use {
                key_type: public.key_type(),
                possible: possible.join(" or "),
            });
        }
        let origin = match public {
            PublicKey::Unborn(_) => None,
            _ if is_resident => None,
            _ => Some(action.sharing[..].try_into()?),
        };
        let was_whole = action.provenance() != pb::Provenance::GeneratedByNodes;
        require(was_whole || origin.is_none(), "a dealt key has been whole")?;
        let dealer =
            Some(&action.dealer[..]).filter(|it| !it.is_empty()).map(ssh_key).transpose()?;
        require(dealer.is_none() || origin.is_some(), "only a dealt key has a dealer")?;
        Ok(Key {
            id,
            family: id,
            version: 1,
            succession: None,
            signs_from: 0,
            delay: 0,
            retires_at: None,
            erasable_at: None,
            erasure_needs_approval: false,
            name: action.name.clone(),
            uses,
            public,
            state: KeyState::Pending,
            provenance: action.provenance.try_into().map_err(|_| ChangeError::Newer)?,
            was_whole_on_nodes: committee.shape().threshold() == 1
                && (!is_resident || action.provenance() == pb::Provenance::Imported),
            hsm_label,
            relay: action.relay[..].try_into().ok(),
            dealer: dealer.map(Arc::new),
            origin,
            first_placement: 0,
            placements: vec![if is_resident { resident::in_hsms } else { Placement::new }(
                0, committee,
            )],
            written_off: Vec::new(),
            certificates: action.certificates.clone(),
            attached_in: self.head,
            advertisement: Vec::new(),
        })
    }

    pub(super) fn add_version(&mut self, key: Key) -> Result<(), ChangeError> {
        let is_used = self.keys.contains_key(&key.id) || self.erased.contains(&key.id);
        require(!is_used, "a key id is reused")?;
        require(self.keys.len() < MAX_KEYS, "a cluster holds at most 100,000 keys and versions")?;
        let versions = self.families.entry(key.family).or_default();
        let is_later =
            |id: &KeyId| self.keys.get(id).is_some_and(|other| other.version > key.version);
        let is_restored = key.provenance == pb::Provenance::Restored && key.succession.is_none();
        let at = versions.iter().position(is_later).filter(|_| is_restored);
        versions.insert(at.unwrap_or(versions.len()), key.id);
        self.family_of.insert(key.id, key.family);
        self.note_keepers(&key);
        self.keys.insert(key.id, Arc::new(key));
        Ok(())
    }

    pub(super) fn redeal_key(&mut self, action: &pb::RedealKey) -> Result<(), ChangeError> {
        let key = self.key_mut(&action.id)?;
        require(key.dealer.is_some(), "the key is pinned, or has no dealer")?;
        let public = PublicKey::from_bytes(key.public.wire_type(), &action.public_key)?;
        let is_generated = key.provenance == pb::Provenance::GeneratedByAdmin
            && public.as_rsa().is_some()
            && public.key_type() == key.public.key_type()
            && public.restriction() == key.public.restriction();
        require(is_generated || public == key.public, "that is not the key that was announced")?;
        public.check_shape(key.placement().committee.shape())?;
        (key.public, key.origin) = (public, Some(action.sharing[..].try_into()?));
        Ok(())
    }

    pub(super) fn pin_key(&mut self, action: &pb::PinKey) -> Result<(), ChangeError> {
        // A key that was deleted in the middle of its rotation stays so.
        let family = self.key_mut(&action.id)?.family;
        let sibling = self.pinned_versions(family).next().map(|it| (it.state, it.erasable_at));
        let key = self.key_mut(&action.id)?;
        require(key.state == KeyState::Pending, "the key is already pinned")?;
        if key.is_resident() {
            resident::pin(key, action)?;
        } else if key.origin.is_none() {
            key.public = PublicKey::from_bytes(key.public.wire_type(), &action.public_key)?;
            key.origin = Some(action.sharing[..].try_into()?);
        }
        let is_same = !action.public_key.is_empty()
            && key.public.to_bytes() == action.public_key
            && (action.sharing.is_empty() || key.origin == Some(action.sharing[..].try_into()?));
        require(is_same, "the pinned key is not the one dealt")?;
        let signs = key.uses.overlaps(Operations::SIGN);
        require(signs || action.signs_from == 0, "only a signing key waits for its time")?;
        let is_as_announced = match key.delay {
            0 => action.signs_from == key.signs_from,
            delay => action.signs_from >= delay,
        };
        require(is_as_announced, "the version was announced to sign from another time")?;
        let len = if key.uses == Operations::UNLOCK { ADVERTISEMENT_LEN } else { 0 };
        require(action.advertisement.len() == len, "an unlock key, and no other, is advertised")?;
        key.advertisement = action.advertisement.clone();
        (key.signs_from, key.dealer) = (action.signs_from, None);
        (key.state, key.erasable_at) = sibling.unwrap_or((KeyState::Active, None));
        let public = key.public.clone();
        self.twins.note(family, &public);
        Ok(())
    }

    pub(super) fn set_chain(&mut self, action: &pb::SetChain) -> Result<(), ChangeError> {
        let len: usize = action.certificates.iter().map(Vec::len).sum();
        require(len <= MAX_CHAIN_LEN, "a certificate chain holds at most 256 KiB")?;
        let head = self.head;
        let key = self.pinned_key_mut(&action.id)?;
        (key.certificates, key.attached_in) = (action.certificates.clone(), head);
        Ok(())
    }

    pub(super) fn set_key_state(
        &mut self,
        id: &[u8],
        state: KeyState,
        erasable_at: Option<u64>,
    ) -> Result<(), ChangeError> {
        let family = KeyId::try_from(id)?;
        self.families.get(&family).ok_or(ChangeError::Unknown("a key"))?;
        let pinned: Vec<_> = self.pinned_versions(family).map(|key| key.id).collect();
        require(!pinned.is_empty(), NOT_PINNED)?;
        for id in pinned {
            let key = self.key_mut(&id.0)?;
            (key.state, key.erasable_at) = (state, erasable_at);
            key.erasure_needs_approval &= key.retires_at.is_some();
        }
        Ok(())
    }

    pub(super) fn erase_key(&mut self, action: &pb::KeyAction) -> Result<(), ChangeError> {
        let family = KeyId::try_from(&action.id[..])?;
        let is_version = self.keys.get(&family).is_some_and(|key| key.family != family);
        require(!is_version, "that id names a version, not a key")?;
        for id in self.families.remove(&family).unwrap_or_else(|| vec![family]) {
            self.erased.insert(id);
            if let Some(key) = self.keys.remove(&id) {
                self.key_names.remove(&key.name);
            }
        }
        Ok(())
    }

    pub(super) fn abort_key(&mut self, action: &pb::KeyAction) -> Result<(), ChangeError> {
        let &mut Key { id, family, state, .. } = self.key_mut(&action.id)?;
        require(state == KeyState::Pending, "the key is already pinned")?;
        // Any one admin can show this to a node that has missed the pin, and that may reach the only
        // copy of a key in use.
        if self.approvals > 1 {
            self.keepers.remove(&id);
        }
        if self.versions(family).all(|version| version.id == id) {
            return self.erase_key(&pb::KeyAction { id: family.to_vec() });
        }
        self.families.entry(family).or_default().retain(|version| *version != id);
        self.keys.remove(&id);
        self.erased.insert(id);
        Ok(())
    }

    pub(super) fn move_key(&mut self, action: &pb::MoveKey) -> Result<(), ChangeError> {
        let committee = self.committee(action.committee.as_ref())?;
        self.check_placement(action.placement)?;
        let key = self.pinned_key_mut(&action.id)?;
        if key.is_resident() {
            return self.move_resident_key(action, committee);
        }
        key.public.check_shape(committee.shape())?;
        let (number, confined) = (action.placement, node_ids(&action.confined)?);
        let rule = "only a P-256 key for derive, oprf or storage can have shares in an HSM";
        require(confined.is_empty() || key.suits_hsm(), rule)?;
        let are_members = confined.iter().all(|node| committee.contains(*node));
        require(are_members, "only a node that holds the key can confine a share of it")?;
        key.was_whole_on_nodes |= committee.shape().threshold() == 1;
        let placement = Placement { number, committee, confined: confined.into_iter().collect() };
        match key.placements.binary_search_by_key(&number, |placement| placement.number) {
            Ok(_) | Err(0) => return Err(ChangeError::Rule("the key has been moved again since")),
            Err(position) => key.placements.insert(position, placement),
        }
        Ok(())
    }

    pub(super) fn settle_key(&mut self, action: &pb::SettleKey) -> Result<(), ChangeError> {
        let key = self.pinned_key_mut(&action.id)?;
        require(key.placement().number == action.placement, "the key has been moved again since")?;
        key.placements = vec![key.placement().clone()];
        key.written_off.extend(node_ids(&action.written_off)?);
        Ok(())
    }

    pub(super) fn set_quorum(&mut self, action: &pb::SetQuorum) -> Result<(), ChangeError> {
        let committee = self.committee(action.committee.as_ref())?;
        let possible = committee.shape().threshold().into()..=committee.shape().nodes().into();
        match action.quorum {
            Some(quorum) => {
                let rule = "a quorum lies between the threshold and the number of nodes";
                require(possible.contains(&quorum), rule)?;
                self.quorums.insert(committee.id(), quorum as u8)
            }
            None => self.quorums.remove(&committee.id()),
        };
        Ok(())
    }

    pub(super) fn key_mut(&mut self, id: &[u8]) -> Result<&mut Key, ChangeError> {
        let key = self.keys.get_mut(&KeyId::try_from(id)?);
        key.map(Arc::make_mut).ok_or(ChangeError::Unknown("a key"))
    }

    pub(super) fn pinned_key_mut(&mut self, id: &[u8]) -> Result<&mut Key, ChangeError> {
        let key = self.key_mut(id)?;
        require(key.state != KeyState::Pending, NOT_PINNED)?;
        Ok(key)
    }
}
