//! The rules for keys that live whole in HSMs.

use std::sync::Arc;

use quorate_protocol::curve::Curve;
use quorate_protocol::epoch::Placement;
use quorate_protocol::{Committee, KeyId, NodeId};

use super::require;
use crate::change::node_ids;
use crate::pb::{self, Provenance};
use crate::{Catalog, ChangeError, Key, PublicKey};

const LABEL_FORMAT: &str = "quorate-key-1";
/// How the labels of the keys behind confined shares begin.
const SHARE_LABELS: &str = "quorate-share-";
const MAX_LABEL_LEN: usize = 255;
const THRESHOLD_RULE: &str = "a key that lives in HSMs has a threshold of 1";

impl Catalog {
    /// Every version that lives whole in HSMs.
    pub fn resident_keys(&self) -> impl Iterator<Item = &Arc<Key>> {
        self.keepers.keys().filter_map(|id| self.keys.get(id)).filter(|key| key.is_resident())
    }

    /// Whether `node` is to destroy the objects with this label: those of an erased key that the
    /// cluster made, and that the node has served.
    pub fn dooms_label(&self, label: &str, node: NodeId) -> bool {
        let id = label.strip_prefix(&self.own_labels()).and_then(|id| hex::decode(id).ok());
        id.and_then(|id| KeyId::try_from(&id[..]).ok()).is_some_and(|id| {
            self.is_erased(id) && self.keepers.get(&id).is_some_and(|nodes| nodes.contains(&node))
        })
    }

    /// The label of the key that `action` begins, if that is to live in HSMs.
    pub(super) fn hsm_label(
        &self,
        action: &pb::BeginKey,
        public: &PublicKey,
        committee: &Committee,
    ) -> Result<Option<String>, ChangeError> {
        let provenance = action.provenance();
        let Some(pb::Residence { label }) = &action.residence else {
            let is_from_hsm =
                matches!(provenance, Provenance::GeneratedInHsm | Provenance::Adopted);
            return require(!is_from_hsm, "a key from an HSM stays in it").map(|()| None);
        };
        let suits = matches!(public.curve(), None | Some(Curve::P256 | Curve::P384));
        require(suits, "only an RSA, P-256 or P-384 key can live in HSMs")?;
        require(committee.shape().threshold() == 1, THRESHOLD_RULE)?;
        let is_born = !matches!(public, PublicKey::Unborn(_));
        let is_sound = match provenance {
            Provenance::GeneratedInHsm => label.is_empty(),
            Provenance::Imported => label.is_empty() && is_born,
            Provenance::Adopted => is_born,
            _ => false,
        };
        let rule = "a key in HSMs is generated there, imported or adopted, and has no shares";
        require(is_sound && action.sharing.is_empty(), rule)?;
        if provenance != Provenance::Adopted {
            return Ok(Some(format!("{}{}", self.own_labels(), hex::encode(&action.id))));
        }
        let is_plain =
            (1..=MAX_LABEL_LEN).contains(&label.len()) && !label.contains(char::is_control);
        require(is_plain, "a label has 1 to 255 bytes, and no control character")?;
        let is_ours = label.starts_with(&self.own_labels()) || label.starts_with(SHARE_LABELS);
        require(
            !is_ours,
            "the nodes destroy a key with that label, so give it another before it is adopted",
        )?;
        Ok(Some(label.clone()))
    }

    /// Records that the key's present nodes have served it.
    pub(super) fn note_keepers(&mut self, key: &Key) {
        if key.is_resident() {
            let members = key.placement().committee.members().iter();
            let keepers = members.filter(|_| key.provenance != Provenance::Adopted);
            self.keepers.entry(key.id).or_default().extend(keepers);
        }
    }

    /// No share has to follow, so the move ends at once.
    pub(super) fn move_resident_key(
        &mut self,
        action: &pb::MoveKey,
        committee: Committee,
    ) -> Result<(), ChangeError> {
        require(committee.shape().threshold() == 1, THRESHOLD_RULE)?;
        let placement = in_hsms(action.placement, committee);
        let stays = placement.confined.iter().eq(&node_ids(&action.confined)?);
        require(stays, "the key cannot leave its HSMs")?;
        let key = self.pinned_key_mut(&action.id)?;
        require(placement.number > key.placement().number, "the key has been moved again since")?;
        key.placements = vec![placement];
        let key = key.clone();
        self.note_keepers(&key);
        Ok(())
    }

    /// How the labels of the keys that this cluster puts into tokens begin. Clusters may share a token.
    fn own_labels(&self) -> String {
        format!("{LABEL_FORMAT} {} ", self.cluster)
    }
}

/// A placement with nothing in software, and so nothing to deal or to back up.
pub(super) fn in_hsms(number: u64, committee: Committee) -> Placement {
    Placement { number, confined: committee.members().iter().copied().collect(), committee }
}

/// Takes the public half of a key that an HSM has generated, if it is of the kind announced.
pub(super) fn pin(key: &mut Key, action: &pb::PinKey) -> Result<(), ChangeError> {
    if key.provenance == Provenance::GeneratedInHsm {
        let public = PublicKey::from_bytes(key.public.wire_type(), &action.public_key)?;
        let kind = |it: &PublicKey| (it.key_type(), it.restriction());
        require(kind(&public) == kind(&key.public), "that is not the key that was announced")?;
        key.public = public;
    }
    Ok(())
}
