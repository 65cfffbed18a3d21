//! Which shares a resharing confines to HSMs, and the resharings that HSMs rule out.

use std::collections::BTreeSet;
use std::time::Duration;

use quorate_catalog::{Catalog, Key};
use quorate_protocol::epoch::Placement;
use quorate_protocol::{Committee, KeyId, NodeId};
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::{Admin, POLL_INTERVAL, node_ids};
use crate::Error;
use crate::error::Reason;
use crate::survey::About;
use crate::survey::Survey;

const CONFINEMENT_TIMEOUT: Duration = Duration::from_secs(5);

/// The nodes that are to keep their shares of a key in their HSMs.
#[derive(Clone, Debug, Default)]
pub struct Confining {
    /// The nodes' names. With none, every share returns to software.
    pub nodes: Vec<String>,
    /// Allows fewer than a threshold of shares to stay in software, now or after a refresh that some
    /// nodes miss. The key can then never be reshared, recovered, rotated or backed up.
    pub is_for_good: bool,
}

impl Admin {
    /// A move ends with its quorum, which need not include the nodes that confine.
    pub(super) async fn await_confinement(&self, ids: &[KeyId]) -> Result<(), Error> {
        let give_up = Instant::now() + CONFINEMENT_TIMEOUT;
        loop {
            let survey = Survey::take(&self.cluster, About::keys(ids)).await?;
            let mut keys = ids.iter().filter_map(|id| survey.catalog.keys.get(id));
            let lacking = keys.find_map(|key| {
                let ready = survey.certified(key.id, key.placement());
                let lacks = |node: &&NodeId| ready.iter().all(|(other, _)| other != *node);
                Some((survey.catalog.node_name(*key.placement().confined.iter().find(lacks)?), key))
            });
            let Some((node, key)) = lacking else { return Ok(()) };
            if Instant::now() >= give_up {
                return Err(Error::Refused(Reason::NotConfined { key: key.name.clone(), node }));
            }
            sleep(POLL_INTERVAL).await;
        }
    }
}

/// Where the key is to be. Unless told otherwise, a node that stays keeps its share where it was.
pub(super) fn target(
    catalog: &Catalog,
    key: &Key,
    committee: &Committee,
    confining: Option<&Confining>,
) -> Result<Placement, Error> {
    if key.is_resident() {
        return super::resident::target(key, committee, confining.is_some());
    }
    let confined: BTreeSet<_> = match confining {
        Some(confining) => node_ids(catalog, &confining.nodes)?.into_iter().collect(),
        None => {
            key.placement().confined.iter().copied().filter(|it| committee.contains(*it)).collect()
        }
    };
    Ok(Placement { number: 0, committee: committee.clone(), confined })
}

pub(super) fn check_move(
    survey: &Survey,
    key: &Key,
    target: &Placement,
    confining: Option<&Confining>,
) -> Result<(), Error> {
    let (name, source) = (&key.name, survey.serving(key));
    if survey.is_stranded(key.id, source) {
        return Err(Error::Refused(Reason::CannotReshare { name: name.into() }));
    }
    survey.require_dealers(source, source.committee.shape().threshold())?;
    let is_for_good = confining.is_some_and(|it| it.is_for_good);
    if target.is_final() && !is_for_good {
        return Err(Error::Refused(Reason::WouldBeFinal { name: name.into() }));
    } else if let Some(risk) =
        risk_of_stranding(&survey.catalog, name, target).filter(|_| !is_for_good)
    {
        return Err(Error::Refused(risk));
    }
    require_hsms(survey, key, target)
}

/// A quorum could go ahead without a node whose HSM is out, and that node would be left with no share.
pub(super) fn require_hsms(survey: &Survey, key: &Key, target: &Placement) -> Result<(), Error> {
    let lacks_hsm =
        |node: &&NodeId| survey.answers.get(node).is_none_or(|it| !it.status.can_confine);
    match target.confined.iter().find(lacks_hsm) {
        Some(node) if key.suits_hsm() && target.committee.contains(*node) => {
            Err(Error::Refused(Reason::NoHsm { node: survey.catalog.node_name(*node) }))
        }
        _ => Ok(()),
    }
}

/// Nodes that miss a refresh recover only from a threshold of shares in software, so every quorum
/// must have that many.
pub(super) fn risk_of_stranding(
    catalog: &Catalog,
    name: &str,
    placement: &Placement,
) -> Option<Reason> {
    let (quorum, shape) = (catalog.quorum(&placement.committee), placement.committee.shape());
    let safe = placement.confined.len() + usize::from(shape.threshold());
    (!placement.is_final() && usize::from(quorum) < safe)
        .then(|| Reason::CouldStrand { safe, name: name.into() })
}

pub(super) fn warn_of_dependence(name: &str, target: &Placement) {
    let is_tight = target.dealers().count() == usize::from(target.committee.shape().threshold());
    if is_tight && !target.confined.is_empty() {
        warn!(
            "if any share of {name} outside an HSM is lost, the key can no longer be reshared, \
             recovered or backed up; keep a backup"
        );
    }
}
