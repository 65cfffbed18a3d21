//! Taking keys out of use.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use quorate_catalog::{Action, Catalog, Key};
use quorate_wire::{pb, unix_time};

use super::batches::{action_len, batches};
use super::past::Restriction;
use super::{Admin, key_named};
use crate::Error;
use crate::error::Reason;
use crate::survey::{About, Survey};

/// The deleted keys and retired versions that have waited out their delay, and can be erased.
#[derive(Debug)]
pub struct Purge {
    doomed: Vec<(String, Option<u32>)>,
    /// The keys to erase, each as it was listed.
    keys: Vec<Arc<Key>>,
}

impl Purge {
    /// What a purge would erase: each a key's name and, unless the whole key goes, a version.
    pub fn doomed(&self) -> &[(String, Option<u32>)] {
        &self.doomed
    }
}

impl Admin {
    /// Stops all use of a key, and once `delay` has passed [`Self::purge`] erases it. It fails,
    /// though the change stands, unless every holder confirms.
    pub async fn delete_key(&self, name: &str, delay: Duration) -> Result<(), Error> {
        let unix_time = self.deadline(delay).await?;
        self.act_on_key(name, |key| Action::DeleteKey(pb::DeleteKey { id: key.id, unix_time }))
            .await
    }

    /// What [`Self::purge`] would erase: deleted keys and retired versions whose delay has passed.
    pub async fn purgeable(&self) -> Result<Purge, Error> {
        let survey = Survey::take(&self.cluster, About::NoKeys).await?;
        let Some(nodes_time) = survey.nodes_time() else {
            let absent = survey.absent(survey.catalog.nodes.keys());
            return Err(Error::TooFewNodes { answered: 0, needed: 1, absent });
        };
        // The earlier of the two, so that one fast clock erases nothing.
        let (catalog, now) = (survey.catalog, nodes_time.min(unix_time()));
        let has_come = |time: Option<u64>| time.is_some_and(|time| now >= time);
        let keys = catalog.keys_by_name().filter(|key| has_come(key.erasable_at));
        let versions =
            catalog.keys.values().filter(|it| has_come(it.retires_at) && !has_come(it.erasable_at));
        let keys = keys.map(|key| (key.clone(), None));
        let (keys, doomed) = keys
            .chain(versions.map(|key| (key.clone(), Some(key.version))))
            .map(|(key, version)| (key.clone(), (key.name.clone(), version)))
            .unzip();
        Ok(Purge { doomed, keys })
    }

    /// Erases those, for good. One admin is enough, and each node goes by its own clock.
    pub async fn purge(&self, purge: &Purge) -> Result<(), Error> {
        if purge.keys.is_empty() {
            return self.cluster.confirm_last(&Restriction::Erasure).await;
        }
        let catalog = self.cluster.catalog();
        let (mut erasures, mut staying) = (Vec::new(), Vec::new());
        for (key, (_, version)) in purge.keys.iter().zip(&purge.doomed) {
            erasures.push((
                key,
                match version {
                    Some(_) => {
                        staying.push(key_named(&catalog, &key.name)?);
                        Action::EraseVersion(pb::KeyAction { id: key.id.to_vec() })
                    }
                    None => Action::EraseKey(pb::KeyAction { id: key.family.to_vec() }),
                },
            ));
        }
        self.require_held(&staying).await?;
        for batch in batches(erasures, |it| action_len(&it.1)) {
            let plan = |survey: &Survey| {
                let check =
                    |(key, action): &(&Arc<Key>, Action)| match survey.catalog.keys.get(&key.id) {
                        Some(now) if now.erasure_time(action) == key.erasure_time(action) => {
                            Ok(action.clone())
                        }
                        _ => Err(Error::Refused(Reason::KeyChanged { key: key.name.clone() })),
                    };
                batch.iter().map(check).collect()
            };
            let holders: BTreeSet<_> =
                batch.iter().flat_map(|(key, _)| catalog.holders(key.family)).collect();
            self.commit(plan).await?.require(|node| holders.contains(&node))?;
        }
        Ok(())
    }

    /// When a delay that starts now ends. It goes by the nodes' clocks too, in case ours is slow.
    pub(super) async fn deadline(&self, delay: Duration) -> Result<u64, Error> {
        let nodes_time = Survey::take(&self.cluster, About::NoKeys).await?.nodes_time();
        Ok(unix_time().max(nodes_time.unwrap_or(0)).saturating_add(delay.as_secs()))
    }

    /// Undoes [`Self::delete_key`].
    pub async fn enable_key(&self, name: &str) -> Result<(), Error> {
        let plan = |survey: &Survey| {
            let id = key_named(&survey.catalog, name)?.family.to_vec();
            Ok(vec![Action::EnableKey(pb::KeyAction { id })])
        };
        self.commit_to_majority(plan).await?.warn();
        Ok(())
    }

    /// Has the nodes destroy their shares, for good. It fails, though the change stands, unless
    /// every holder confirms.
    pub async fn erase_key(&self, name: &str) -> Result<(), Error> {
        self.act_on_key(name, Action::EraseKey).await
    }

    async fn act_on_key(
        &self,
        name: &str,
        action: impl Fn(pb::KeyAction) -> Action,
    ) -> Result<(), Error> {
        // Resolved once, so that losing a race cannot turn the action on a new key of that name.
        self.cluster.sync().await?;
        let look = |catalog: &Catalog| {
            let family = key_named(catalog, name)?.family;
            Ok((family, catalog.holders(family)))
        };
        let found = self.find_unless_gone(look, |past| past.key_names.contains_key(name))?;
        let Some((family, holders)) = found else { return self.confirm_everywhere().await };
        let delivery =
            self.commit(|_| Ok(vec![action(pb::KeyAction { id: family.to_vec() })])).await?;
        delivery.require(|node| holders.contains(&node))
    }
}
