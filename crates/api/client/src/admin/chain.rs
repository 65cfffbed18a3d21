//! Giving a key its certificates.

use quorate_catalog::{Action, Ledger};
use quorate_wire::pb;

use super::commit::require_majority;
use super::{Admin, key_named};
use crate::Error;
use crate::certificates::certified_version;
use crate::survey::Survey;

impl Admin {
    /// Replaces a key's certificates with its chain among `certificates`, which are DER and in any
    /// order, and returns the chain's length. They go to the version that one of them is for.
    /// No signature or date is checked. This ends any renewal.
    pub async fn attach_chain(&self, name: &str, certificates: &[Vec<u8>]) -> Result<usize, Error> {
        self.cluster.sync().await?;
        let catalog = self.cluster.catalog();
        let (key, chain) = certified_version(&catalog, key_named(&catalog, name)?, certificates)?;
        let action = pb::SetChain { id: key.id.to_vec(), certificates: chain };
        let knows_renewals = self.cluster.learn_renewals().await;
        let plan = |survey: &Survey| {
            let is_served = survey.catalog.keys.get(&key.id).is_some_and(|key| {
                key.certificates == action.certificates && self.cluster.renewals.of(key).is_none()
            });
            match is_served && knows_renewals && !self.cluster.with_ledger(Ledger::is_forked) {
                true => require_majority(survey).map(|()| Vec::new()),
                false => Ok(vec![Action::SetChain(action.clone())]),
            }
        };
        self.commit_to_majority(plan).await?.warn();
        Ok(action.certificates.len())
    }
}
