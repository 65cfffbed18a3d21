//! Reports on a node's engines, and on keys with shares in HSMs.

use quorate_catalog::{Key, Operations};
use quorate_wire::pb::engine::State;
use quorate_wire::{pb, printable};
use serde::Serialize;

use super::words::EngineState;
use crate::survey::Survey;

/// The health of one of a node's arithmetic engines.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct EngineStatus {
    /// The node's name for the engine.
    pub name: String,
    /// Whether the engine is an HSM.
    pub hsm: bool,
    /// Whether it is in service.
    pub state: EngineState,
    /// How many results it has given since the node started.
    pub results: u64,
    /// How many of those results were checked.
    pub checked: u64,
}

/// What a key with shares in HSMs can do once all its nodes are up. A refresh needs no HSM.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct HsmStatus {
    /// The nodes whose shares are confined.
    pub nodes: Vec<String>,
    /// Whether it can be reshared and backed up, which both take a threshold of the other nodes.
    pub can_reshare: bool,
    /// Whether a share in software can be recovered, from a threshold of others like it.
    pub can_recover: bool,
    /// Whether it can be rotated. `None` unless it is a storage key.
    pub can_rotate: Option<bool>,
}

impl EngineStatus {
    pub(super) fn new(engine: &pb::Engine) -> Self {
        let &pb::Engine { is_hsm: hsm, results, checked, .. } = engine;
        let state = match engine.state() {
            State::InService => EngineState::Up,
            State::Failed => EngineState::Failed,
            State::Disabled => EngineState::Disabled,
            State::Unspecified => EngineState::Unknown,
        };
        Self { name: printable(&engine.name), hsm, state, results, checked }
    }
}

impl HsmStatus {
    pub(super) fn new(survey: &Survey, key: &Key) -> Option<Self> {
        let placement =
            Some(key.placement()).filter(|it| !it.confined.is_empty() && !key.is_resident())?;
        let (dealers, shape) = (placement.dealers().count(), placement.committee.shape());
        let is_free = !placement.is_final() && !survey.is_stranded(key.id, survey.serving(key));
        Some(Self {
            nodes: survey.catalog.node_names(placement.confined.iter().copied()),
            can_reshare: is_free,
            can_recover: is_free && dealers > shape.threshold().into(),
            can_rotate: (key.uses == Operations::STORAGE)
                .then(|| is_free && dealers >= shape.multipliers().into()),
        })
    }
}
