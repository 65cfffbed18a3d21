//! Rotating a storage key.
//!
//! Objects must never be moved to a version that may yet be abandoned, and a version must never be
//! pinned without its token. So the token is synced to disk marked uncommitted, then the version
//! is pinned, and the token is marked committed only when a quorum serves that version.

use std::path::Path;
use std::time::Duration;

use quorate_catalog::{Action, Catalog, Key, KeyState, Ledger, Operations};
use quorate_envelope::UpdateToken;
use quorate_protocol::KeyId;
use quorate_protocol::curve::Delta;
use quorate_protocol::epoch::generation::Collector;
use quorate_wire::pb;
use tokio::time::{Instant, sleep};

use super::confine::require_hsms;
use super::generate::KeyGeneration;
use super::moves::unready;
use super::token_file::{pinned_token, save, save_new};
use super::{Admin, POLL_INTERVAL, key_named};
use crate::Error;
use crate::error::Reason;
use crate::gather::Needed;
use crate::storage::recipient;
use crate::survey::{About, Survey};
use crate::timeouts::plus_keys;

const HOLDERS_TIMEOUT: Duration = Duration::from_secs(10);

impl Admin {
    /// Makes the next version of a storage key, writes to `token_file` the token that brings
    /// objects forward to it, and returns its number. No node learns the token, and the old version
    /// goes on working. If it is interrupted, repeating it with the same file finishes the job.
    pub async fn rotate(&self, name: &str, token_file: &Path) -> Result<u32, Error> {
        self.cluster.sync().await?;
        let catalog = self.cluster.catalog();
        let parent = key_named(&catalog, name)?;
        let (token, actions) = match pinned_token(&catalog, parent, token_file)? {
            // The pin may have got no further than this machine, and any command takes it along.
            Some(token) => (token, Vec::new()),
            None => {
                let (token, pin) = Box::pin(self.prepare(parent, token_file)).await?;
                (token, vec![Action::PinKey(pin)])
            }
        };
        self.commit_to_majority(|_| Ok(actions.clone())).await?.warn();
        self.await_version(parent, KeyId(token.target().id())).await?;
        let token = token.committed();
        save(&token, token_file)?;
        Ok(token.target().number())
    }

    /// Erases what an interrupted rotation has left on the nodes. Its token, if any, is useless.
    pub async fn abandon_rotation(&self, name: &str) -> Result<(), Error> {
        let plan = |survey: &Survey| {
            let aborts = aborts(&survey.catalog, key_named(&survey.catalog, name)?);
            if aborts.is_empty() {
                return Err(Error::Refused(Reason::NoRotation { name: name.into() }));
            }
            Ok(aborts)
        };
        self.commit_to_majority(plan).await?.warn();
        Ok(())
    }

    /// Waits until a quorum serves a pinned version, unless it has since been retired. Only that
    /// shows that no rival change has had its shares erased.
    pub(super) async fn await_version(&self, parent: &Key, id: KeyId) -> Result<(), Error> {
        let give_up = Instant::now() + plus_keys(HOLDERS_TIMEOUT, &self.cluster.catalog());
        loop {
            let survey = Survey::take_from(&self.cluster, Needed::Majority, About::Key(id)).await?;
            if self.cluster.with_ledger(Ledger::is_forked) {
                return Err(Error::Forked);
            }
            let catalog = &survey.catalog;
            let lacking =
                catalog.keys.get(&id).map(|key| unready(&survey, key)).unwrap_or_default();
            if lacking.is_empty() {
                let is_pinned = catalog.has_pinned(parent.family, id);
                return is_pinned.then_some(()).ok_or(Error::Refused(Reason::RotationAbandoned));
            } else if Instant::now() >= give_up {
                let waiting_for = catalog.node_names(lacking);
                return Err(Error::Unfinished { what: "the rotation", waiting_for });
            }
            sleep(POLL_INTERVAL / 4).await;
        }
    }

    /// Has the nodes store the next version, and saves its token. If it fails, neither is left.
    async fn prepare(
        &self,
        parent: &Key,
        token_file: &Path,
    ) -> Result<(UpdateToken, pb::PinKey), Error> {
        let from = check_rotatable(parent)?;
        let (id, number) = (KeyId(rand::random()), parent.version + 1);
        let (committee, collector) =
            (&parent.placement().committee, Collector::new(&mut rand::rng()));
        let begin = |survey: &Survey| {
            let latest = key_named(&survey.catalog, &parent.name)?;
            if (latest.id, &latest.placements) != (parent.id, &parent.placements) {
                return Err(Error::Refused(Reason::RotationOvertaken));
            }
            let needed = survey.catalog.quorum(committee).max(committee.shape().multipliers());
            survey.require(committee, needed)?;
            survey.require_dealers(parent.placement(), committee.shape().multipliers())?;
            require_hsms(survey, parent, parent.placement())?;
            // Shares that were never pinned have not been refreshed, so they are not taken up again.
            let mut actions = aborts(&survey.catalog, parent);
            actions.push(Action::BeginVersion(pb::BeginVersion {
                id: id.to_vec(),
                key: parent.family.to_vec(),
                number,
                parent: parent.id.to_vec(),
                committee: Some(committee.into()),
                collector: collector.public().to_vec(),
                relay: self.cluster.identity.key().to_vec(),
            }));
            Ok(actions)
        };
        let _ = self.commit_to_majority(begin).await?;

        let (name, rotation) = (&parent.name, Some((parent, &collector)));
        let prepared = async {
            let generation = KeyGeneration { name, id, curve: from.curve(), committee, rotation };
            let (to, generated) = self.relay(&generation).await?;
            let delta = Delta::from_shares(from, &to, committee.shape(), &generated.factor)?;
            let source = recipient(parent, (parent.version, parent.id), from);
            let token =
                UpdateToken::uncommitted(source, recipient(parent, (number, id), &to), delta);
            save_new(&token, token_file, &self.cluster.catalog(), parent)?;
            let (public_key, sharing) = (to.to_bytes(), generated.origin.to_vec());
            Ok((token, pb::PinKey { id: id.to_vec(), public_key, sharing, ..Default::default() }))
        };
        let prepared = prepared.await;
        if prepared.is_err() {
            let abort = Action::AbortKey(pb::KeyAction { id: id.to_vec() });
            // If this fails too, the next rotation clears the remains.
            let _ = self.commit_to_majority(|_| Ok(vec![abort.clone()])).await;
        }
        prepared
    }
}

fn check_rotatable(key: &Key) -> Result<&quorate_protocol::curve::PublicKey, Error> {
    let (name, shape) = (&key.name, key.placement().committee.shape());
    match (key.state, key.public.as_curve().filter(|_| key.uses == Operations::STORAGE)) {
        (KeyState::Pending, _) => Err(Error::UnknownKey(name.clone())),
        (KeyState::Disabled, _) => Err(Error::Deleted(name.clone())),
        _ if key.is_made_anew() => {
            Err(Error::Refused(Reason::TokenUnwanted { name: name.into(), uses: key.uses }))
        }
        (_, None) => {
            Err(Error::Refused(Reason::DoesNotRotate { name: name.into(), uses: key.uses }))
        }
        _ if key.is_resident() => {
            Err(Error::Refused(Reason::NoShares { name: name.into(), operation: "rotate" }))
        }
        _ if key.is_moving() => Err(Error::Refused(Reason::MoveUnfinished { name: name.into() })),
        _ if shape.nodes() < shape.multipliers() => Err(Error::Refused(Reason::TooFewToRotate {
            threshold: shape.threshold(),
            needed: shape.multipliers(),
            name: name.into(),
            nodes: shape.nodes(),
        })),
        _ if key.placement().dealers().count() < shape.multipliers().into() => {
            Err(Error::Refused(Reason::TooConfinedToRotate {
                name: name.into(),
                needed: shape.multipliers(),
            }))
        }
        (_, Some(public)) => Ok(public),
    }
}

/// What ends the key's unfinished rotations.
fn aborts(catalog: &Catalog, key: &Key) -> Vec<Action> {
    let unfinished =
        catalog.versions(key.family).filter(|version| version.is_unfinished_rotation());
    unfinished.map(|version| Action::AbortKey(pb::KeyAction { id: version.id.to_vec() })).collect()
}
