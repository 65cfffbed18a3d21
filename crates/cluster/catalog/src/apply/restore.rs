//! Who can open a backup, and keys that come from one.

use std::collections::BTreeSet;
use std::sync::Arc;

use quorate_protocol::{KeyId, Shape};

use super::{claim_name, require};
use crate::pb;
use crate::{Catalog, ChangeError, Key};

/// Room for a post-quantum one.
const MAX_RECIPIENT_LEN: usize = 4096;

impl Catalog {
    pub(super) fn set_recovery(&mut self, action: &pb::Recovery) -> Result<(), ChangeError> {
        let pb::Recovery { threshold, recipients } = action;
        let rule = "a backup has 1 to 16 recipients, and a threshold of at most their number";
        require(Shape::new(*threshold as usize, recipients.len()).is_ok(), rule)?;
        let is_plain = |text: &String| {
            text.len() <= MAX_RECIPIENT_LEN
                && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
        };
        require(recipients.iter().all(is_plain), "a recipient is not one of age's")?;
        require(
            BTreeSet::from_iter(recipients).len() == recipients.len(),
            "a recipient is named twice",
        )?;
        self.recovery = Some(Arc::new(action.clone()));
        Ok(())
    }

    /// The lowest placement that is above every one so far, since a change raises any by less.
    pub fn unused_placement(&self) -> u64 {
        (self.sequence + 1) << u32::BITS
    }

    /// Leaves room for later moves, and for those that a merge brings from a longer branch.
    pub(super) fn check_placement(&self, number: u64) -> Result<(), ChangeError> {
        require(number >> u32::BITS <= self.sequence + (1 << 20), "the placement is out of range")
    }

    pub(super) fn restore_key(&mut self, action: &pb::RestoreKey) -> Result<(), ChangeError> {
        let mut key = Key {
            family: KeyId::try_from(&action.key[..])?,
            version: action.number,
            provenance: pb::Provenance::Restored,
            signs_from: action.signs_from,
            first_placement: action.placement,
            ..self.first_version(action.begin.as_ref().ok_or(ChangeError::Malformed)?)?
        };
        key.placements[0].number = action.placement;
        require(key.origin.is_some() && action.placement > 0, "a restored key is dealt afresh")?;
        self.check_placement(action.placement)?;
        let is_foreign = |id: &KeyId| {
            let other = self.family_of.get(id).filter(|family| **family != key.family);
            other.and_then(|family| self.families.get(family)).is_some_and(|ids| ids.contains(id))
        };
        let names_other_key = key.id != key.family && self.families.contains_key(&key.id);
        let is_known = |id| self.keys.contains_key(id) || self.erased.contains(id);
        let is_taken = (is_known(&key.id) || is_known(&key.family))
            && (names_other_key || is_foreign(&key.id) || is_foreign(&key.family));
        require(!is_taken, "the id belongs to another key")?;
        match self.latest(key.family) {
            Some(other) => {
                let is_alike = (&other.name, other.uses, other.public.wire_type())
                    == (&key.name, key.uses, key.public.wire_type());
                require(
                    is_alike && !other.is_resident(),
                    "the version does not fit the key that is here",
                )?;
            }
            None => {
                let name = claim_name("a key", &key.name, self.key_named(&key.name).is_some())?;
                self.key_names.insert(name, key.family);
            }
        }
        self.erased.remove(&key.id);
        self.families.entry(key.family).or_default().retain(|id| *id != key.id);
        self.add_version(key)
    }
}
