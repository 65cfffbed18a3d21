//! Resharing keys to another committee.
//!
//! One change names the new committee, the nodes reshare by themselves, and a second change ends
//! the move once the departing nodes have erased their shares.

use std::collections::BTreeSet;
use std::time::Duration;

use quorate_catalog::{Action, Catalog, Key};
use quorate_protocol::epoch::Placement;
use quorate_protocol::{Committee, KeyId, NodeId};
use quorate_wire::pb;
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::batches::{action_len, batches};
use super::confine::{self, Confining};
use super::refresh::run_timeout;
use super::{Admin, POLL_INTERVAL, Placing, key_named, warn_of_weakness};
use crate::Error;
use crate::error::Reason;
use crate::survey::{About, Survey};
use crate::timeouts::{plus_keys, survey_pause};

/// How long a departing node that is up gets to erase, once the new committee holds the key.
const ERASURE_TIMEOUT: Duration = Duration::from_secs(10);

/// What to do about a departing node that does not confirm that it erased its share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    /// Fail, and leave the move to be finished later.
    MustConfirm,
    /// Record in the catalog that it did not, and finish.
    WriteOff,
}

impl Admin {
    /// Moves a key, with all its versions, to another threshold or set of nodes. The public key
    /// stays, and the key keeps working throughout.
    ///
    /// If it is interrupted, repeating it finishes the job.
    pub async fn reshare(
        &self,
        name: &str,
        placing: &Placing,
        departure: Departure,
    ) -> Result<(), Error> {
        self.move_key(name, placing, None, departure).await
    }

    /// As [`Self::reshare`], and says which nodes keep their new shares in HSMs. It reshares even if
    /// nothing is to change, which replaces a share that an HSM has lost.
    pub async fn confine(
        &self,
        name: &str,
        placing: &Placing,
        confining: &Confining,
        departure: Departure,
    ) -> Result<(), Error> {
        self.move_key(name, placing, Some(confining), departure).await
    }

    async fn move_key(
        &self,
        name: &str,
        placing: &Placing,
        confining: Option<&Confining>,
        departure: Departure,
    ) -> Result<(), Error> {
        self.cluster.sync().await?;
        let catalog = self.cluster.catalog();
        let key = key_named(&catalog, name)?;
        let target = placing.committee(&catalog, Some(&key.placement().committee))?;
        if catalog.versions(key.family).any(|version| version.is_unfinished_rotation()) {
            return Err(Error::Refused(Reason::RotationUnfinished { name: name.into() }));
        }
        let moves: Vec<_> =
            catalog.versions(key.family).map(|it| (it.id, target.clone())).collect();
        self.move_keys(&moves, confining, departure).await
    }

    pub(super) async fn move_keys(
        &self,
        moves: &[(KeyId, Committee)],
        confining: Option<&Confining>,
        departure: Departure,
    ) -> Result<(), Error> {
        let catalog = self.cluster.catalog();
        let moves = aim(&catalog, moves, confining)?;
        let is_renewal = |(id, target): &(KeyId, Placement)| {
            confining.is_some() && !target.confined.is_empty() && !catalog.keys[id].is_moving()
        };
        let mut due = moves.clone();
        due.retain(|each| is_due(&catalog, each) || is_renewal(each));
        Box::pin(self.check_resident_moves(&due)).await?;
        let ids: Vec<_> = moves.iter().map(|(id, _)| *id).collect();
        let survey = Survey::take(&self.cluster, About::keys(&ids)).await?;
        for batch in batches(begin_moves(&survey, &due, confining)?, action_len) {
            let _ = self.commit_to_majority(|_| Ok(batch.clone())).await?;
        }
        due.retain(|(id, _)| !catalog.keys[id].is_resident());
        due.sort_by(|(_, a), (_, b)| a.committee.cmp(&b.committee));
        due.dedup_by(|(_, a), (_, b)| a == b);
        for (id, target) in &due {
            warn_of_weakness(&target.committee);
            confine::warn_of_dependence(&catalog.keys[id].name, target);
        }

        for batch in batches(self.await_moves(&ids, departure).await?, action_len) {
            let _ = self.commit_to_majority(|_| Ok(batch.clone())).await?;
        }
        if moves.iter().any(|each| is_due(&self.cluster.catalog(), each)) {
            return Err(Error::Refused(Reason::MovedElsewhere));
        }
        if confining.is_some() {
            self.await_confinement(&ids).await?;
        }
        Ok(())
    }

    /// Waits until the new committees hold the keys, and returns what ends the moves.
    async fn await_moves(&self, ids: &[KeyId], departure: Departure) -> Result<Vec<Action>, Error> {
        let (catalog, started) = (self.cluster.catalog(), Instant::now());
        let give_up = started + run_timeout(&catalog);
        let erasure_timeout = plus_keys(ERASURE_TIMEOUT, &catalog);
        let (mut arrived_at, meter) = (None, self.meter("resharing", ids.len()));
        loop {
            let survey = Survey::take(&self.cluster, About::keys(ids)).await?;
            let keys = ids.iter().filter_map(|id| survey.catalog.keys.get(id));
            let moving: Vec<_> = keys.filter(|key| key.is_moving()).collect();
            let awaited: Vec<_> = moving.iter().map(|key| unready(&survey, key)).collect();
            meter(ids.len() - awaited.iter().filter(|nodes| !nodes.is_empty()).count());
            let unready: BTreeSet<_> = awaited.into_iter().flatten().collect();
            let unerased: BTreeSet<_> =
                moving.iter().flat_map(|key| unerased(&survey, key)).collect();

            if !unready.is_empty() && Instant::now() >= give_up {
                let waiting_for = survey.catalog.node_names(unready);
                return Err(Error::Unfinished { what: "the resharing", waiting_for });
            }
            if unready.is_empty()
                && (arrived_at.get_or_insert_with(Instant::now).elapsed() >= erasure_timeout
                    || unerased.iter().all(|node| survey.why_silent(*node).is_some()))
            {
                if !unerased.is_empty() && departure == Departure::MustConfirm {
                    return Err(Error::NotErased(survey.catalog.node_names(unerased)));
                }
                let settle = |key: &&std::sync::Arc<Key>| pb::SettleKey {
                    id: key.id.to_vec(),
                    placement: key.placement().number,
                    written_off: self::unerased(&survey, key)
                        .into_iter()
                        .map(NodeId::to_vec)
                        .collect(),
                };
                return Ok(moving.iter().map(settle).map(Action::SettleKey).collect());
            }
            sleep(survey_pause(started.elapsed(), catalog.keys.len()).max(POLL_INTERVAL)).await;
        }
    }
}

/// Where each version is to be, in or out of HSMs.
pub(super) fn aim(
    catalog: &Catalog,
    moves: &[(KeyId, Committee)],
    confining: Option<&Confining>,
) -> Result<Vec<(KeyId, Placement)>, Error> {
    let aim = |(id, committee): &(KeyId, Committee)| {
        let target = confine::target(catalog, catalog.keys.get(id)?, committee, confining);
        Some(target.map(|target| (*id, target)))
    };
    moves.iter().filter_map(aim).collect()
}

/// Whether the catalog has yet to name this placement for the version.
pub(super) fn is_due(catalog: &Catalog, (id, target): &(KeyId, Placement)) -> bool {
    let present = catalog.keys.get(id).map(|key| key.placement());
    present.is_some_and(|it| it.committee != target.committee || it.confined != target.confined)
}

/// The actions that begin these moves, unless one of them could not finish.
pub(super) fn begin_moves(
    survey: &Survey,
    due: &[(KeyId, Placement)],
    confining: Option<&Confining>,
) -> Result<Vec<Action>, Error> {
    due.iter().try_for_each(|(id, target)| check_move(survey, *id, target, confining))?;
    // Random, so that it differs from any rival's. A retry keeps it, since a bad
    // leader may have set the nodes to work on the change that lost.
    let keys = due.iter().filter_map(|(id, _)| survey.catalog.keys.get(id));
    let highest = keys.map(|key| key.placement().number).max().unwrap_or(0);
    let placement = highest + rand::random_range(1..=u64::from(u32::MAX));
    let action = |(id, target): &(KeyId, Placement)| {
        Action::MoveKey(pb::MoveKey {
            id: id.to_vec(),
            committee: Some((&target.committee).into()),
            placement,
            confined: target.confined.iter().map(|node| node.to_vec()).collect(),
        })
    };
    Ok(due.iter().map(action).collect())
}

/// Refuses, before anything is signed, a move that could not finish.
fn check_move(
    survey: &Survey,
    id: KeyId,
    placement: &Placement,
    confining: Option<&Confining>,
) -> Result<(), Error> {
    let Some(key) = survey.catalog.keys.get(&id).filter(|key| !key.is_resident()) else {
        return Ok(());
    };
    let target = &placement.committee;
    survey.require(target, survey.catalog.quorum(target))?;
    confine::check_move(survey, key, placement, confining)?;

    let Some(public) = key.public.as_rsa() else { return Ok(()) };
    public.check_shape(target.shape())?;
    if let Some(commitments) = survey.commitments(key) {
        public.check_reshare(commitments, target.shape())?;
        if let Some(size) = public.size(commitments).ok().filter(|size| size.near_cap()) {
            warn!(
                "each resharing lengthens the shares of {}, which have {} of at most {} bits; \
                     plan to replace the key",
                key.name, size.bits, size.cap
            );
        }
    }
    Ok(())
}

/// The new members that lack the key, unless a quorum of them holds it.
pub(super) fn unready(survey: &Survey, key: &Key) -> Vec<NodeId> {
    let (placement, mut lacking) = (key.placement(), Vec::new());
    let ready = survey.certified(key.id, placement);
    if ready.len() < survey.catalog.quorum(&placement.committee).into() {
        lacking.extend(placement.committee.members());
        lacking.retain(|node| ready.iter().all(|(other, _)| other != node));
    }
    lacking
}

/// The departing nodes that have not said that their old shares are gone.
fn unerased(survey: &Survey, key: &Key) -> Vec<NodeId> {
    let placement = key.placement();
    let has_erased = |node: &NodeId| {
        let held = survey.held(*node, key.id);
        survey.answers.contains_key(node)
            && held.is_none_or(|held| held.oldest_placement >= placement.number)
    };
    let departing = key.holders().into_iter().filter(|node| !placement.committee.contains(*node));
    departing.filter(|node| !has_erased(node)).collect()
}
