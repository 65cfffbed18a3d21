//! Reports on keys that live whole in HSMs.

use quorate_catalog::Key;
use quorate_wire::pb::Provenance;
use serde::Serialize;

use crate::survey::Survey;

/// A key that lives whole in HSMs. It cannot be refreshed, split, backed up or exported.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ResidentStatus {
    /// The label of its private key in the tokens.
    pub label: String,
    /// Whether it was there before, so that erasing it leaves it in the tokens.
    pub adopted: bool,
    /// The nodes that are up, and have it in an HSM that is in service.
    pub served_by: Vec<String>,
    /// Whether it is a signing or an unlock key, whose next version an HSM can generate.
    pub can_rotate: bool,
}

impl ResidentStatus {
    pub(super) fn new(survey: &Survey, key: &Key) -> Option<Self> {
        let label = key.hsm_label.clone()?;
        let holders = survey.certified(key.id, key.placement()).into_iter().map(|(node, _)| node);
        Some(Self {
            label,
            adopted: key.provenance == Provenance::Adopted,
            served_by: survey.catalog.node_names(holders),
            can_rotate: key.is_made_anew(),
        })
    }
}
