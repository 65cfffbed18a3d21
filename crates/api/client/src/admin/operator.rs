//! The person behind an admin's command, and the steps that they must agree to first.

use std::pin::Pin;

use quorate_catalog::{Action, Catalog, Key, KeyState, Operations, timestamp};
use quorate_protocol::KeyId;
use quorate_wire::pb;

use super::Admin;
use crate::Error;

/// More are counted, and not spelled out.
const MAX_SHOWN: usize = 8;

/// Whoever an [`Admin`] acts for. Without one, calling a method is consent to it.
pub trait Operator: Send + Sync {
    /// Asks for consent before anything is signed that is hard to undo or weakens a key. `act`
    /// completes the sentence "This will ...".
    fn consent(&self, act: &str) -> Result<(), Error>;

    /// A future that ends when the operator gives up waiting for a proposal, which is then
    /// withdrawn.
    fn interrupted(&self) -> Pin<Box<dyn Future<Output = ()> + Send + '_>> {
        Box::pin(std::future::pending())
    }

    /// Reports that work begins on `total` key versions, with a word such as "restoring".
    fn meter(&self, _activity: &'static str, _total: usize) -> Meter {
        Box::new(drop)
    }
}

/// A progress callback. It is told how many key versions are done so far, and is dropped when the
/// work ends.
pub type Meter = Box<dyn Fn(usize) + Send + Sync>;

impl Admin {
    pub(super) fn meter(&self, activity: &'static str, total: usize) -> Meter {
        match &self.operator {
            Some(operator) if total > 0 => operator.meter(activity, total),
            _ => Box::new(drop),
        }
    }

    pub(super) fn obtain_consent(&self, acts: &[String]) -> Result<(), Error> {
        let Some(operator) = self.operator.as_ref().filter(|_| !acts.is_empty()) else {
            return Ok(());
        };
        let (shown, rest) = acts.split_at(acts.len().min(MAX_SHOWN));
        let more = (!rest.is_empty()).then(|| format!("take {} more such steps", rest.len()));
        operator.consent(&shown.iter().cloned().chain(more).collect::<Vec<_>>().join("; and "))
    }
}

/// What is dangerous in these actions, in words.
pub(super) fn risks(catalog: &Catalog, actions: &[Action]) -> Vec<String> {
    let mut risks: Vec<_> = actions.iter().filter_map(|action| risk(catalog, action)).collect();
    risks.dedup();
    risks
}

pub(super) fn lower_threshold(name: &str, from: u8, to: u32) -> Option<String> {
    let whole = if to == 1 { ", so that each of its nodes holds the whole key" } else { "" };
    (to < from.into()).then(|| format!("lower the threshold of {name} from {from} to {to}{whole}"))
}

fn risk(catalog: &Catalog, action: &Action) -> Option<String> {
    let latest = |id: &[u8]| catalog.latest(id.try_into().ok()?);
    let version = |id: &[u8]| {
        let key = catalog.keys.get(&KeyId::try_from(id).ok()?)?;
        (key.state != KeyState::Pending).then_some(key)
    };
    let in_words = |key: &Key| format!("version {} of {}", key.version, key.name);
    match action {
        Action::EraseKey(key) if latest(&key.id)?.provenance == pb::Provenance::Adopted => {
            Some(format!(
                "drop the key {} from the cluster, and leave it in its HSMs",
                latest(&key.id)?.name
            ))
        }
        Action::EraseKey(key) => {
            Some(format!("destroy the key {} for good", latest(&key.id)?.name))
        }
        Action::DeleteKey(pb::DeleteKey { id, .. }) => {
            Some(format!("stop all use of the key {}", latest(id)?.name))
        }
        Action::EraseVersion(key) => {
            let key = version(&key.id)?;
            let loss = match key.uses {
                Operations::SIGN => "programs still at it sign no more, and it leaves the JWKS",
                Operations::UNLOCK => "disks still bound to it unlock no more",
                _ => "objects still at it open no more",
            };
            Some(format!("destroy {}, so that {loss}", in_words(key)))
        }
        Action::RetireVersion(key) => {
            let (what, time) = (in_words(version(&key.id)?), timestamp(key.unix_time?));
            let loss = match version(&key.id)?.uses {
                Operations::UNLOCK => ", so that disks still bound to it unlock no more",
                _ => "",
            };
            Some(format!("stop all use of {what} from {time}{loss}"))
        }
        Action::MoveKey(target) => {
            risk_of_move(catalog, version(&target.id).filter(|key| !key.is_resident())?, target)
        }
        Action::Configure(settings) => {
            let (from, to) = (catalog.default_threshold, settings.default_threshold?);
            lower_threshold("each new key", from, to)
        }
        Action::SetQuorum(pb::SetQuorum { committee: Some(committee), quorum: Some(quorum) }) => {
            let shape =
                quorate_protocol::Shape::new(committee.threshold as usize, committee.members.len());
            (*quorum < shape.ok()?.default_quorum().into()).then(|| {
                "lower the quorum, so that a node that acknowledges shares and then loses or \
                 withholds them can destroy the committee's keys"
                    .into()
            })
        }
        Action::SetVoters(_) => {
            Some("replace the voters; an admin who is using the old ones will cause a fork".into())
        }
        _ => None,
    }
}

fn risk_of_move(catalog: &Catalog, key: &Key, action: &pb::MoveKey) -> Option<String> {
    let (present, target) = (key.placement(), action.committee.as_ref()?);
    let threshold = present.committee.shape().threshold();
    lower_threshold(&key.name, threshold, target.threshold).or_else(|| {
        let leaving =
            present.confined.iter().filter(|node| !target.members.contains(&node.to_vec()));
        let names = catalog.node_names(leaving.copied()).join(", ");
        (!names.is_empty() && action.confined.len() < present.confined.len()).then(|| {
            format!("leave {} with fewer shares in HSMs, without that of {names}", key.name)
        })
    })
}
