//! Which shares a resharing confines to HSMs, and the resharings that HSMs rule out.

use std::collections::BTreeSet;

use quorate_protocol::epoch::Placement;
use quorate_protocol::{Committee, NodeId};
use quorate_wire::catalog::{Catalog, Key};
use quorate_wire::pb::engine::State;
use tracing::warn;

use super::node_ids;
use crate::Error;
use crate::survey::Survey;

/// The nodes that are to keep their shares of a key in their HSMs.
#[derive(Clone, Debug, Default)]
pub struct Confining {
    /// With none, every share returns to software.
    pub nodes: Vec<String>,
    /// Allows fewer than a threshold of shares to stay in software, after which the key can never
    /// be reshared, recovered, rotated or backed up.
    pub is_for_good: bool,
}

/// Where the key is to be. Unless told otherwise, a node that stays keeps its share where it was.
pub(super) fn target(
    catalog: &Catalog,
    key: &Key,
    committee: &Committee,
    confining: Option<&Confining>,
) -> Result<Placement, Error> {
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
    if source.is_final() {
        return Err(Error::refused(
            format!(
                "{name} cannot be reshared: fewer than a threshold of its shares are outside HSMs"
            ),
            "it keeps working where it is; to leave these nodes, change to a new key",
        ));
    }
    survey.require_dealers(source, source.committee.shape().threshold())?;
    if target.is_final() && !confining.is_some_and(|it| it.is_for_good) {
        return Err(Error::refused(
            format!(
                "fewer than a threshold of the shares of {name} would be outside HSMs, so it could \
                 never again be reshared, recovered, rotated or backed up"
            ),
            "confine fewer shares, or take a backup and give `quorate key reshare` --for-good",
        ));
    }
    let lacks_hsm = |node: &&NodeId| {
        let engines = survey.answers.get(node).into_iter().flat_map(|it| &it.status.engines);
        let states = Vec::from_iter(engines.filter(|it| it.is_hsm).map(|it| it.state()));
        states.is_empty() || states.iter().any(|state| *state != State::InService)
    };
    match target.confined.iter().find(lacks_hsm) {
        Some(node) if key.suits_hsm() && target.committee.contains(*node) => Err(Error::refused(
            format!(
                "{} has no HSM, or one that is out of service",
                survey.catalog.node_name(*node)
            ),
            "add an [[hsm]] to its node.toml, or see `quorate status`; --no-hsm confines no share",
        )),
        _ => Ok(()),
    }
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
