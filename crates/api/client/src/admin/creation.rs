//! What is announced of a new key, and to which link keys its first shares may go.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use quorate_catalog::{Action, Catalog, Key, KeyState, Operations, PublicKey};
use quorate_protocol::epoch::LinkPublic;
use quorate_protocol::{Committee, KeyId, NodeId, SharingId};
use quorate_wire::IdentityKey;
use quorate_wire::pb::{self, Provenance};

use crate::error::Reason;
use crate::survey::Survey;
use crate::{Absent, Curve, Error, tang};

/// How long the nodes get to agree on each other's link keys, which change every epoch.
pub(super) const LINK_TIMEOUT: Duration = Duration::from_secs(5);
/// Why a member that has no [`current_link`] is left out.
pub(super) const UNVOUCHED: &str = "the other nodes do not vouch for it";

/// A new key's public facts.
pub(super) struct Announcement {
    pub(super) id: KeyId,
    pub(super) name: String,
    pub(super) uses: Operations,
    pub(super) public: PublicKey,
    pub(super) provenance: Provenance,
    pub(super) certificates: Vec<Vec<u8>>,
    /// The sharing, if it is already dealt.
    pub(super) origin: Option<SharingId>,
    /// The SSH key of the admin who may deal it again with no approval, if one may.
    pub(super) dealer: Option<String>,
    /// Set if it is to live whole in HSMs.
    pub(super) residence: Option<pb::Residence>,
    /// What it was in a backup, if it comes from one.
    former: Option<Key>,
    pub(super) rotation: Option<Rotation>,
}

/// What makes a new key the next version of a signing key or an unlock key.
#[derive(Clone, Copy)]
pub(super) struct Rotation {
    pub(super) family: KeyId,
    pub(super) number: u32,
    /// The seconds from its pin until it takes over.
    pub(super) delay: u64,
    /// The seconds by which this machine's clock is behind the nodes'.
    pub(super) lag: u64,
}

impl Announcement {
    pub(super) fn new(
        name: &str,
        uses: Option<Operations>,
        public: PublicKey,
        provenance: Provenance,
    ) -> Self {
        Self {
            id: KeyId(rand::random()),
            name: name.to_owned(),
            uses: uses.unwrap_or(public.possible_uses()[0]),
            public,
            provenance,
            certificates: Vec::new(),
            origin: None,
            dealer: None,
            residence: None,
            former: None,
            rotation: None,
        }
    }

    pub(super) fn restoring(key: &Key) -> Self {
        let new = Self::new(&key.name, Some(key.uses), key.public.clone(), Provenance::Restored);
        Self {
            id: key.id,
            certificates: key.certificates.clone(),
            former: Some(key.clone()),
            ..new
        }
    }

    /// What the catalog has in its place.
    pub(super) fn find_in<'a>(&self, catalog: &'a Catalog) -> Option<&'a Arc<Key>> {
        match (&self.former, self.rotation) {
            (Some(_), _) => catalog.keys.get(&self.id),
            (_, Some(it)) => catalog.versions(it.family).find(|key| key.version == it.number),
            (None, None) => catalog.key_named(&self.name),
        }
    }

    /// A resident key has no `origin`.
    pub(super) fn pin(&self, public: &PublicKey, origin: impl Into<Option<SharingId>>) -> Action {
        let sharing = origin.into().map(SharingId::to_vec).unwrap_or_default();
        let public_key = public.to_bytes();
        let signs_from = match self.rotation.filter(|rotation| rotation.delay > 0) {
            Some(it) => quorate_wire::unix_time().saturating_add(it.lag).saturating_add(it.delay),
            None => self.former.as_ref().map_or(0, |former| former.signs_from),
        };
        let advertisement = match (&self.former, public.as_curve()) {
            // Users may have pinned its thumbprint.
            (Some(former), _) => former.advertisement.clone(),
            (None, Some(key)) if self.uses == Operations::UNLOCK => tang::sign_once(&key.to_raw()),
            (None, _) => Vec::new(),
        };
        let id = self.id.to_vec();
        Action::PinKey(pb::PinKey { id, public_key, sharing, signs_from, advertisement })
    }

    /// An upper bound on the bytes that it adds to either change: these fields, and ids, numbers
    /// and framing.
    pub(super) fn max_len(&self, committee: &Committee) -> usize {
        let chain: usize = self.certificates.iter().map(|it| it.len() + 4).sum();
        chain
            + self.name.len()
            + self.public.to_bytes().len()
            + 18 * committee.members().len()
            + self.dealer.as_ref().map_or(0, |dealer| dealer.len() + 40)
            + if self.uses == Operations::UNLOCK { 340 } else { 200 }
    }

    /// What a restored version must have again from the moment that it is pinned.
    pub(super) fn restrictions(&self) -> impl Iterator<Item = Action> {
        let key = self.former.as_ref();
        let disabled = key.filter(|key| key.state == KeyState::Disabled);
        let disable =
            disabled.map(|key| Action::DisableKey(pb::KeyAction { id: key.family.to_vec() }));
        let retire = |time| {
            Action::RetireVersion(pb::RetireVersion { id: self.id.to_vec(), unix_time: Some(time) })
        };
        disable.into_iter().chain(key.and_then(|key| key.retires_at).map(retire))
    }

    pub(super) fn begin(
        &self,
        committee: &Committee,
        catalog: &Catalog,
        relay: IdentityKey,
    ) -> Action {
        let begin = pb::BeginKey {
            id: self.id.to_vec(),
            name: self.name.clone(),
            uses: self.uses.to_wire(),
            key_type: self.public.wire_type().into(),
            public_key: self.public.to_bytes(),
            committee: Some(committee.into()),
            sharing: self.origin.map(SharingId::to_vec).unwrap_or_default(),
            provenance: self.provenance.into(),
            certificates: self.certificates.clone(),
            relay: match (self.origin, &self.dealer) {
                (Some(_), None) => Vec::new(),
                _ => relay.to_vec(),
            },
            dealer: self.dealer.clone().unwrap_or_default(),
            residence: self.residence.clone(),
        };
        if let Some(Rotation { family, number, delay, .. }) = self.rotation {
            let (begin, key) = (Some(begin), family.to_vec());
            return Action::RotateKey(pb::RotateKey { begin, key, number, delay });
        }
        let Some(former) = &self.former else { return Action::BeginKey(begin) };
        Action::RestoreKey(pb::RestoreKey {
            begin: Some(begin),
            key: former.family.to_vec(),
            number: former.version,
            placement: catalog.unused_placement(),
            signs_from: former.signs_from,
        })
    }
}

/// Refuses to give one private key both to an unlock key and to a key of another use.
pub(super) fn check_one_use<'a>(
    catalog: &'a Catalog,
    new: impl Iterator<Item = &'a Announcement>,
) -> Result<(), Error> {
    let mut given = BTreeMap::new();
    let facts = |name, uses, public: &PublicKey| {
        let point = public.as_curve().filter(|key| key.curve() == Curve::P256)?.to_bytes();
        Some((point, uses == Operations::UNLOCK, name))
    };
    for (point, unlocks, name) in new.filter_map(|key| facts(&key.name, key.uses, &key.public)) {
        given.insert((point, unlocks), name);
    }
    if given.is_empty() {
        return Ok(());
    }
    // Only a key of the other kind can clash, and encoding every key's point is slow.
    let kinds = BTreeSet::from_iter(given.keys().map(|(_, unlocks)| *unlocks));
    let held =
        catalog.keys.values().filter(|key| kinds.contains(&(key.uses != Operations::UNLOCK)));
    let held = held.filter_map(|key| facts(&key.name, key.uses, &key.public));
    let new = given.iter().map(|((point, unlocks), name)| (point.clone(), *unlocks, *name));
    for (point, unlocks, other) in held.chain(new) {
        if let Some(&name) = given.get(&(point, !unlocks)) {
            let (name, other) = (name.clone(), other.clone());
            return Err(Error::Refused(Reason::SameAsUnlockKey { name, other }));
        }
    }
    Ok(())
}

/// The link key that `node` claims, if enough other members agree that one of them is good. A thief
/// with an old copy of the node has its TLS identity, but cannot open what is sealed to this.
pub(super) fn current_link(
    survey: &Survey,
    committee: &Committee,
    node: NodeId,
) -> Option<LinkPublic> {
    let shape = committee.shape();
    let others = committee.members().iter().filter(|other| **other != node);
    let needed = shape.threshold().min(shape.nodes() - 1).min(survey.catalog.quorum(committee) - 1);
    survey.link(node, node).filter(|link| survey.vouchers(others, node, link) >= needed.into())
}

/// Who is to blame that some members of `committee` took no part, given the `reasons` for each.
/// A member whose disk has failed can make the others seem at fault: it cannot keep up with their
/// link keys, and uses up the runs that they allow.
pub(super) fn at_fault(
    survey: &Survey,
    committee: &Committee,
    mut reasons: BTreeMap<NodeId, String>,
) -> Absent {
    let members = committee.members().iter();
    let broken: Vec<_> = members.filter_map(|id| Some((*id, survey.disk_failure(*id)?))).collect();
    if !broken.is_empty() {
        let is_up = |node: &NodeId| survey.answers.contains_key(node);
        let sound = committee.members().iter().filter(|node| is_up(node)).count() - broken.len();
        let explains_all = sound < usize::from(survey.catalog.quorum(committee));
        reasons.retain(|node, why| !is_up(node) || !(explains_all || why == UNVOUCHED));
        reasons.extend(broken);
    }
    reasons.into_iter().map(|(node, why)| (survey.catalog.node_name(node), why)).collect()
}
