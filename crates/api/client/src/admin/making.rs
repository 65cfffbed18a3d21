//! Making keys: the two changes around their first shares.
//!
//! The first announces the keys, so that their nodes accept shares. The second pins them, once a
//! quorum has signed receipts. Until then they cannot be used. A repeat of the command takes up the
//! keys that an earlier run announced, and so needs no new approval.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, TryLockError};
use std::sync::Arc;

use quorate_catalog::{Action, Catalog, Key, KeyState, Operations, PublicKey};
use quorate_protocol::epoch::dealer;
use quorate_protocol::scheme::Dealt;
use quorate_protocol::{Committee, NodeId, Secret, rsa};
use quorate_types::KeyType;
use quorate_wire::IdentityKey;
use quorate_wire::pb::{self, Provenance};
use tokio::time::sleep;
use tracing::{info, warn};

use super::commit::{require_majority, without_comment};
use super::creation::{Announcement, check_one_use};
use super::{Admin, NewKey, POLL_INTERVAL, Placing, warn_of_weakness};
use crate::Error;
use crate::gather::Needed;
use crate::survey::{About, Survey};

/// A key on its way to its committee.
pub(super) struct Making {
    pub(super) key: Announcement,
    pub(super) committee: Committee,
    /// Its shares, if it has been whole in this process. Otherwise the nodes generate it.
    pub(super) dealt: Option<Dealt>,
    /// The whole key, if that is on its way into HSMs.
    pub(super) private: Option<Secret>,
    /// Whether any key of its type will do, since nobody has asked for a particular one.
    pub(super) is_fresh: bool,
}

/// Pins, by the nodes that signed for their shares. A node attests to a change only if it holds
/// every share that the change pins.
pub(super) type Pins = BTreeMap<BTreeSet<NodeId>, Vec<Action>>;

impl Admin {
    /// Makes a key, unless there is such a one. An RSA key is whole in this process until it is
    /// dealt, and any other is made as by [`Self::generate`]. With no `uses`, it gets the default of
    /// its type. If it is interrupted, repeating it finishes the job.
    pub async fn create(
        &self,
        name: &str,
        key_type: KeyType,
        uses: impl Into<Option<Operations>>,
        placing: &Placing,
    ) -> Result<(), Error> {
        let key = Making::announce(name, key_type, uses.into())?;
        let survey = Survey::take_from(&self.cluster, Needed::Majority, About::NoKeys).await?;
        if let Some(made) = find_made(&survey, &key, true, placing)? {
            return Box::pin(self.cluster.confirm_pins(&[made])).await;
        }
        let committee = placing.committee(&survey.catalog, None)?;
        let mut making = Making::fresh(key, committee.clone());
        making.generate_if_rsa(&survey.catalog)?;
        self.bring_forth(&mut [making], &committee).await?;
        warn_of_weakness(&committee);
        Ok(())
    }

    /// Announces keys of one committee, makes their shares and pins them. If that fails none is
    /// left, unless it would take an approval to announce them again.
    pub(super) async fn bring_forth(
        &self,
        keys: &mut [Making],
        committee: &Committee,
    ) -> Result<(), Error> {
        keys.iter_mut().for_each(|making| self.name_dealer(making));
        let begin = |survey: &Survey| {
            check_one_use(&survey.catalog, keys.iter().map(|making| &making.key))?;
            let begin = |key: &Making| key.begin(&survey.catalog, self.cluster.identity.key());
            let actions = keys.iter().map(begin).collect::<Result<Vec<_>, _>>()?.concat();
            survey.require(committee, survey.catalog.quorum(committee))?;
            Ok(actions)
        };
        let _ = self.commit_approved(Needed::Quorum(committee), begin, None).await?;

        let outcome = Box::pin(self.finish_keys(keys)).await;
        let catalog = self.cluster.catalog();
        let begun = keys.iter().filter_map(|making| catalog.keys.get(&making.key.id));
        let aborts = Vec::from_iter(begun.filter(|it| is_pending(it)).map(abort));
        if outcome.is_err() && catalog.approvals == 1 && !aborts.is_empty() {
            // If this fails too, the next key of that name clears the remains.
            let _ = self.commit_to_majority(|_| Ok(aborts.clone())).await;
        }
        outcome
    }

    /// Makes the shares of keys that this run or an earlier one has announced, and pins them.
    pub(super) async fn finish_keys(&self, keys: &mut [Making]) -> Result<(), Error> {
        let Some(first) = keys.first() else { return Ok(()) };
        let _turn = self.take_turn().await;
        let needed = Needed::Quorum(&first.committee);
        let survey = Survey::take_from(&self.cluster, needed, About::NoKeys).await?;
        let mut open = BTreeMap::<Committee, Vec<&Making>>::new();
        let mut made = Vec::new();
        for making in keys {
            if !making.take_up(&survey.catalog, self.cluster.identity.key())? {
                made.push(survey.catalog.keys[&making.key.id].clone());
            } else if making.key.residence.is_some() {
                Box::pin(self.finish_resident(making)).await?;
            } else {
                open.entry(making.committee.clone()).or_default().push(making);
            }
        }
        Box::pin(self.cluster.confirm_pins(&made)).await?;
        for (committee, keys) in open {
            let (dealt, generated): (Vec<_>, Vec<_>) =
                keys.iter().partition(|making| making.dealt.is_some());
            let mut pins = Box::pin(self.generate_shares(&generated, &committee, &survey)).await?;
            if !dealt.is_empty() {
                let redeals =
                    Vec::from_iter(dealt.iter().flat_map(|it| it.redeal(&survey.catalog)));
                if !redeals.is_empty() {
                    let redeal = |_: &Survey| Ok(redeals.clone());
                    let _ = self.commit_approved(Needed::Quorum(&committee), redeal, None).await?;
                }
                let stored_by = Box::pin(self.deal_shares(&dealt, &committee)).await?;
                pins.entry(stored_by).or_default().extend(dealt.iter().flat_map(|it| it.pin()));
            }
            for (stored_by, pins) in pins {
                self.pin(&pins, &committee, &stored_by).await?;
            }
            let shape = committee.shape();
            for Making { key, .. } in keys {
                if key.uses == Operations::STORAGE && shape.nodes() < shape.multipliers() {
                    warn!("{} cannot rotate on fewer than {} nodes", key.name, shape.multipliers());
                }
            }
        }
        Ok(())
    }

    /// Where announcing a whole key takes an approval, has that cover dealing it again. Its shares are
    /// never stored, so a repeat of the command must split it anew.
    pub(super) fn name_dealer(&self, making: &mut Making) {
        let can_be_had_again =
            making.is_fresh || making.key.provenance != Provenance::GeneratedByAdmin;
        if making.dealt.is_some() && can_be_had_again && self.cluster.catalog().approvals > 1 {
            making.key.dealer = Some(without_comment(self.signer.public_key()));
        }
    }

    pub(super) async fn pin(
        &self,
        pins: &[Action],
        committee: &Committee,
        stored_by: &BTreeSet<NodeId>,
    ) -> Result<(), Error> {
        let pin = |_: &Survey| Ok(pins.to_vec());
        let delivery = self.commit_approved(Needed::Quorum(committee), pin, None).await?;
        let serving = stored_by.iter().filter(|node| !delivery.unconfirmed.contains_key(node));
        // Until a node has the pin, any one admin can have it erase its share.
        if serving.count() < self.cluster.catalog().quorum(committee).into() {
            return delivery.require(|node| stored_by.contains(&node));
        }
        delivery.warn();
        Ok(())
    }

    /// Waits until no other command of this home is making shares. A command and its repeat may both
    /// have waited for one approval, and would end each other's runs.
    async fn take_turn(&self) -> Option<File> {
        let (folder, mut has_said_so) = (File::open(self.cluster.home.dir()).ok()?, false);
        while matches!(folder.try_lock(), Err(TryLockError::WouldBlock)) {
            if !std::mem::replace(&mut has_said_so, true) {
                info!("waiting for another command of this home, which is making keys");
            }
            sleep(POLL_INTERVAL / 4).await;
        }
        Some(folder)
    }
}

impl Making {
    /// What to announce of a key that has yet to be generated. Until [`Self::generate_if_rsa`], an
    /// RSA key has a modulus that only stands for its size.
    pub(super) fn announce(
        name: &str,
        key_type: KeyType,
        uses: Option<Operations>,
    ) -> Result<Announcement, Error> {
        let (public, provenance) = match key_type {
            KeyType::Curve(curve) => (PublicKey::Unborn(curve), Provenance::GeneratedByNodes),
            KeyType::Rsa { bits: bits @ (2048 | 3072 | 4096) } => {
                let public = rsa::PublicKey::new(&vec![0xff; bits as usize / 8], &[1, 0, 1])?;
                (PublicKey::Rsa(public), Provenance::GeneratedByAdmin)
            }
            KeyType::Rsa { bits } => return Err(quorate_keyfile::Error::Generate { bits }.into()),
        };
        let mut key = Announcement::new(name, uses, public, provenance);
        key.origin = key.public.as_rsa().map(|_| quorate_protocol::SharingId([0; 32]));
        Ok(key)
    }

    /// A key from [`Self::announce`].
    pub(super) fn fresh(key: Announcement, committee: Committee) -> Self {
        Self { key, committee, dealt: None, private: None, is_fresh: true }
    }

    /// A key that is to live whole in HSMs.
    pub(super) fn resident(
        key: Announcement,
        committee: Committee,
        private: Option<Secret>,
    ) -> Self {
        let is_fresh = key.provenance == Provenance::GeneratedInHsm;
        Self { key, committee, dealt: None, private, is_fresh }
    }

    /// A whole key that has been split.
    pub(super) fn split(
        (key, dealt): (Announcement, Dealt),
        catalog: &Catalog,
        committee: &Committee,
    ) -> Self {
        let mut making = Self {
            key,
            committee: committee.clone(),
            dealt: Some(dealt),
            private: None,
            is_fresh: false,
        };
        making.name_sharing(catalog);
        making
    }

    /// Generates and splits a fresh RSA key, which the nodes cannot do.
    pub(super) fn generate_if_rsa(&mut self, catalog: &Catalog) -> Result<(), Error> {
        if let KeyType::Rsa { bits } = self.key.public.key_type() {
            let whole = NewKey::generate_rsa(&self.key.name, self.key.uses, bits)?;
            let (Announcement { public, .. }, dealt) = whole.split(self.committee.shape())?;
            (self.key.public, self.dealt) = (public, Some(dealt));
            self.name_sharing(catalog);
        }
        Ok(())
    }

    /// The actions that announce it from the client `relay`: none, if an earlier run has done so.
    pub(super) fn begin(
        &self,
        catalog: &Catalog,
        relay: IdentityKey,
    ) -> Result<Vec<Action>, Error> {
        let begin = self.key.begin(&self.committee, catalog, relay);
        Ok(match self.key.find_in(catalog) {
            Some(key) if key.state == KeyState::Disabled => {
                return Err(Error::Deleted(key.name.clone()));
            }
            Some(key) if self.is_or_can_finish(key, relay) => Vec::new(),
            Some(key) if is_pending(key) => vec![abort(key), begin],
            Some(_) if self.key.rotation.is_some() => {
                return Err(Error::Refused(crate::error::Reason::RotationOvertaken));
            }
            _ => vec![begin],
        })
    }

    /// Takes the id under which the catalog has announced it, and says whether it still lacks a pin.
    fn take_up(&mut self, catalog: &Catalog, relay: IdentityKey) -> Result<bool, Error> {
        let key = self.key.find_in(catalog).filter(|key| self.is_or_can_finish(key, relay));
        let changed = || crate::error::Reason::KeyChanged { key: self.key.name.clone() };
        let key = key.ok_or_else(|| Error::Refused(changed()))?;
        self.key.id = key.id;
        self.name_sharing(catalog);
        Ok(is_pending(key))
    }

    fn is_or_can_finish(&self, key: &Key, relay: IdentityKey) -> bool {
        difference(key, &self.key, self.is_fresh).is_none()
            && key.placement().committee == self.committee
            && match (is_pending(key), &key.public) {
                (false, _) => true,
                (true, PublicKey::Unborn(_)) => key.relay == Some(relay),
                (true, _) if key.dealer.is_some() || key.is_resident() => {
                    key.relay == Some(relay) && key.provenance == self.key.provenance
                }
                (true, _) => key.origin == self.key.origin,
            }
    }

    fn name_sharing(&mut self, catalog: &Catalog) {
        let origin =
            |it: &Dealt| dealer::origin(catalog.cluster, self.key.id, &self.committee, &it.public);
        self.key.origin = self.dealt.as_ref().map(origin);
    }

    /// What has the nodes accept these shares, if the catalog names those of an earlier run.
    fn redeal(&self, catalog: &Catalog) -> Option<Action> {
        let Announcement { id, public, origin, .. } = &self.key;
        let sharing = origin.filter(|_| catalog.keys[id].origin != *origin)?.to_vec();
        Some(Action::RedealKey(pb::RedealKey {
            id: id.to_vec(),
            public_key: public.to_bytes(),
            sharing,
        }))
    }

    /// What puts a dealt key into use.
    fn pin(&self) -> impl Iterator<Item = Action> {
        let pin = self.key.origin.map(|origin| self.key.pin(&self.key.public, origin));
        pin.into_iter().chain(self.key.restrictions())
    }
}

/// This key, if the cluster has it in use already. It fails if another has the name. Only what
/// `placing` spells out must be the same, since the defaults change with the cluster.
pub(super) fn find_made(
    survey: &Survey,
    wanted: &Announcement,
    is_fresh: bool,
    placing: &Placing,
) -> Result<Option<Arc<Key>>, Error> {
    let catalog = &survey.catalog;
    let Some(key) = catalog.key_named(&wanted.name).filter(|key| key.state == KeyState::Active)
    else {
        return Ok(None);
    };
    // A key that has been imported is still that key once it has rotated.
    let key =
        catalog.pinned_versions(key.family).find(|it| it.public == wanted.public).unwrap_or(key);
    let present = &key.placement().committee;
    let is_elsewhere = placing.committee(catalog, Some(present))? != *present;
    let elsewhere = || format!("is held by {}", catalog.committee_name(present));
    match difference(key, wanted, is_fresh).or_else(|| is_elsewhere.then(elsewhere)) {
        Some(difference) => Err(Error::KeyExists { name: key.name.clone(), difference }),
        None => require_majority(survey).map(|()| Some(key.clone())),
    }
}

/// How `key` differs from the one that is `wanted`, in words.
fn difference(key: &Key, wanted: &Announcement, is_fresh: bool) -> Option<String> {
    let (key_type, is_adopted) = (key.public.key_type(), key.provenance == Provenance::Adopted);
    if (key_type, key.uses) != (wanted.public.key_type(), wanted.uses) {
        Some(format!("is of type {key_type}, for {}", key.uses))
    } else if key.is_resident() != wanted.residence.is_some() {
        Some(if key.is_resident() { "lives whole in HSMs" } else { "has shares" }.into())
    } else if is_adopted != (wanted.provenance == Provenance::Adopted) {
        Some(if is_adopted { "was adopted" } else { "was not adopted" }.into())
    } else if is_adopted && key.hsm_label.as_ref() != wanted.residence.as_ref().map(|it| &it.label)
    {
        Some("has another label".into())
    } else if is_fresh {
        (key.provenance == Provenance::Imported).then(|| "was imported".into())
    } else {
        (key.public != wanted.public).then(|| "has another public key".into())
    }
}

fn is_pending(key: &Key) -> bool {
    key.state == KeyState::Pending
}

fn abort(key: &Arc<Key>) -> Action {
    Action::AbortKey(pb::KeyAction { id: key.id.to_vec() })
}
