//! Reviewing who may use what.

use std::collections::BTreeMap;

use quorate_catalog::{Catalog, Key, KeyState, Operations, Policy, Reach, Terms};
use quorate_wire::unix_time;
use serde::{Serialize, Serializer};

use super::key_named;
use crate::{Client, Error};

/// The operations that one client was granted in one scope, on the same terms.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ListedGrant {
    /// The client's name.
    pub client: String,
    /// As the command line writes them.
    pub operations: String,
    /// The key that it names, unless it goes by a pattern.
    pub key: Option<String>,
    /// Its pattern, which is `*` for all keys.
    pub pattern: Option<String>,
    /// The Unix time at which it ends, if it does.
    pub expires_at: Option<u64>,
    /// The limit on uses, as `--rate` takes it.
    pub rate: Option<String>,
    /// What alone it may sign, if it is restricted. It serializes as each rule's values, by name.
    #[serde(serialize_with = "rules")]
    pub only: Option<Policy>,
    /// Whether it counts now.
    pub state: GrantState,
}

/// Whether a grant counts, or why not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum GrantState {
    /// The nodes honour it.
    InForce,
    /// Its time has passed.
    Expired,
    /// Its client is suspended.
    Suspended,
    /// Its key is deleted, or still being made.
    KeyNotInUse,
}

impl Client {
    /// Every grant, by client.
    pub async fn grants(&self) -> Result<Vec<ListedGrant>, Error> {
        self.cluster.sync().await?;
        Ok(list(&self.cluster.catalog(), None))
    }

    /// Who can use this key now: the grants in force that name it or whose patterns fit it, with
    /// only those operations that it is for, and that no restricted grant overrules.
    pub async fn grants_on(&self, key: &str) -> Result<Vec<ListedGrant>, Error> {
        self.cluster.sync().await?;
        let catalog = self.cluster.catalog();
        let mut grants = list(&catalog, Some(key_named(&catalog, key)?));
        grants.retain(|grant| grant.state == GrantState::InForce);
        Ok(grants)
    }
}

impl std::fmt::Display for GrantState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::InForce => "in force",
            Self::Expired => "expired",
            Self::Suspended => "suspended",
            Self::KeyNotInUse => "key not in use",
        })
    }
}

fn rules<S: Serializer>(policy: &Option<Policy>, to: S) -> Result<S::Ok, S::Error> {
    match policy {
        Some(policy) => to.collect_map(policy.rules().map(|(rule, values)| (rule.name(), values))),
        None => to.serialize_none(),
    }
}

/// A client's grants, with the operations of one scope and the same terms together.
pub(super) fn grouped(
    client: &quorate_catalog::Client,
) -> impl Iterator<Item = (Reach, Operations, Terms)> + use<> {
    let mut alike = BTreeMap::<_, Operations>::new();
    for (reach, operation, terms) in client.grants() {
        let operations = alike.entry((reach, terms)).or_default();
        *operations = operations.with(Operations::of(operation));
    }
    alike.into_iter().map(|((reach, terms), operations)| (reach, operations, terms))
}

fn list(catalog: &Catalog, only: Option<&Key>) -> Vec<ListedGrant> {
    let (mut listed, now) = (Vec::new(), unix_time());
    for client in catalog.clients.values() {
        for (reach, mut operations, terms) in grouped(client) {
            if let Some(key) = only {
                let pointless = operations.without(key.uses.with(Operations::UPKEEP));
                let is_overruled = |may: &_| catalog.overrules(client, key, *may, &reach);
                let overruled = operations.iter().filter(is_overruled).map(Operations::of);
                operations = operations.without(overruled.fold(pointless, Operations::with));
                if operations.is_empty() || terms.is_fence() || !reach.covers(key) {
                    continue;
                }
            }
            let (key, pattern) = match reach {
                Reach::Pattern(text) => (None, Some(text)),
                Reach::Key(id) if let Some(key) = catalog.latest(id) => (Some(&**key), None),
                Reach::Key(_) => continue,
            };
            let state = match key.or(only) {
                _ if terms.has_expired(now) => GrantState::Expired,
                _ if client.is_suspended => GrantState::Suspended,
                Some(key) if key.state != KeyState::Active => GrantState::KeyNotInUse,
                _ => GrantState::InForce,
            };
            listed.push(ListedGrant {
                client: client.name.clone(),
                operations: operations.to_string(),
                key: key.map(|key| key.name.clone()),
                pattern,
                expires_at: terms.expires_at,
                rate: terms.rate.map(|rate| rate.to_string()),
                only: terms.only,
                state,
            });
        }
    }
    listed.sort_by(|a, b| (&a.client, &a.key, &a.pattern).cmp(&(&b.client, &b.key, &b.pattern)));
    listed
}
