//! Taking an old version of a key out of use.

use std::sync::Arc;
use std::time::Duration;

use quorate_catalog::{Action, Key};
use quorate_wire::pb;

use super::{Admin, key_named};
use crate::Error;
use crate::error::Reason;
use crate::key::numbered;
use crate::survey::{About, Survey};

/// What is to become of a version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Retirement {
    /// Nodes refuse it after this long, by their own clocks. They keep its shares, since a clock
    /// may be wrong.
    After(Duration),
    /// Nodes erase its shares, for good.
    Now,
    /// Undoes [`Self::After`], even once the time has come.
    Cancelled,
}

impl Admin {
    /// Retires a version that is not the key's latest. It fails, though the change stands, unless
    /// every holder confirms.
    pub async fn retire(&self, name: &str, version: u32, how: Retirement) -> Result<(), Error> {
        // Resolved once, so that losing a race cannot turn the action on a new key of that name.
        self.cluster.sync().await?;
        let catalog = self.cluster.catalog();
        let latest = key_named(&catalog, name)?;
        let mut found = match numbered(&catalog, latest, version) {
            Err(Error::Retired { .. }) if how == Retirement::Cancelled => {
                return Err(Error::Refused(Reason::VersionErased { version, name: name.into() }));
            }
            Err(Error::Retired { .. }) => return self.confirm_everywhere().await,
            found => found?,
        };
        if how == Retirement::Cancelled && found.iter().all(|key| key.retires_at.is_none()) {
            return Ok(());
        } else if found.iter().any(|key| key.id == latest.id) {
            return Err(Error::Refused(Reason::LatestVersion { version, name: name.into() }));
        }

        if how == Retirement::Now {
            self.require_held(&[latest]).await?;
        }
        // Of two that a merge has left with one number, a token leads on from only one.
        let is_parent = |key: &&Arc<Key>| {
            let mut successions = catalog.pinned_versions(key.family).flat_map(|it| it.succession);
            successions.any(|succession| succession.parent == key.id)
        };
        if found.iter().any(is_parent) {
            found.retain(is_parent);
        }

        let unix_time = match how {
            Retirement::After(delay) => Some(self.deadline(delay).await?),
            _ => None,
        };
        let act = |key: &Key| match key.id.to_vec() {
            id if how == Retirement::Now => Action::EraseVersion(pb::KeyAction { id }),
            id => Action::RetireVersion(pb::RetireVersion { id, unix_time }),
        };
        let actions: Vec<_> = found.into_iter().map(|key| act(key)).collect();
        let holders = catalog.holders(latest.family);
        self.commit(|_| Ok(actions.clone())).await?.require(|node| holders.contains(&node))
    }

    /// An old version may go only while its key's latest works.
    pub(super) async fn require_held(&self, latest: &[&Arc<Key>]) -> Result<(), Error> {
        if latest.is_empty() {
            return Ok(());
        }
        let ids = Vec::from_iter(latest.iter().map(|key| key.id));
        let survey = Survey::take(&self.cluster, About::keys(&ids)).await?;
        match latest.iter().find(|key| !survey.is_held(key.id, survey.serving(key))) {
            Some(key) => Err(Error::Refused(Reason::LatestNotHeld { key: key.name.clone() })),
            None => Ok(()),
        }
    }
}
