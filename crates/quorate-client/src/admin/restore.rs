//! Naming who can open a backup, and restoring from one.

use std::collections::{BTreeMap, BTreeSet};

use quorate_backup::{Archive, Identities, spell_recipient};
use quorate_protocol::Committee;
use quorate_wire::catalog::{
    self, Action, Catalog, Key, KeyState, Ledger, MAX_CHANGE_LEN, MAX_NAME_LEN, Operations, Reach,
};
use quorate_wire::{pb, printable};
use tracing::warn;

use super::birth::Announcement;
use super::deal::{BATCH_LEN, Dealing};
use super::{Admin, Placing, warn_of_weakness};
use crate::Error;
use crate::survey::{About, Survey};

/// Actions to a change, well within its limit of size.
const ACCESS_BATCH_LEN: usize = 1000;

/// What to take from a backup.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Restoring {
    /// If empty, every key that has not been erased in this very cluster.
    pub keys: Vec<String>,
    pub placing: Placing,
    /// Leaves out clients, grants, trust bundles and the backup's recipients.
    pub keys_only: bool,
}

/// What a restore did.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Restored {
    /// Names and version numbers.
    pub versions: Vec<(String, u32)>,
    /// What it did beside, in words.
    pub access: Vec<String>,
}

impl Admin {
    /// Lets any `threshold` of these age recipients open the backups that are made from now on.
    /// It fails, though the change stands, unless every node confirms.
    pub async fn set_recovery(&self, threshold: u8, recipients: &[String]) -> Result<(), Error> {
        let spell = |(text, number): (&String, _)| {
            spell_recipient(text).ok_or(quorate_backup::Error::Recipient(number))
        };
        let recipients = recipients.iter().zip(1..).map(spell).collect::<Result<_, _>>()?;
        let action = Action::SetRecovery(pb::Recovery { threshold: threshold.into(), recipients });
        self.commit(|_| Ok(vec![action.clone()])).await?.require(|_| true)
    }

    /// Deals the backup's keys to this cluster, under their old ids. Each is whole in this process
    /// for a moment. Nothing changes unless the whole backup opens, and if the restore is
    /// interrupted, repeating it finishes the job.
    pub async fn restore(
        &self,
        backup: &Archive,
        identities: &Identities,
        what: &Restoring,
    ) -> Result<Restored, Error> {
        let (opened, old) = (backup.open(identities)?, backup.catalog());
        for node in &opened.spoiled_by {
            warn!("{} put wrong shares in the backup; the others are enough", old.node_name(*node));
        }
        let catalog = Survey::take(&self.cluster, About::NoKeys).await?.catalog;
        let committee = what.placing.committee(&catalog, None)?;
        let lacking = what.lacking(backup, &catalog, &committee)?;

        for batch in batches(&lacking) {
            let redeal = |key: &&Key| {
                let dealt = opened.redeal(key, committee.shape())?;
                Ok(Dealing::new((Announcement::restoring(key), dealt), &catalog, &committee))
            };
            self.deal_batch(
                &batch.iter().map(redeal).collect::<Result<Vec<_>, Error>>()?,
                &committee,
            )
            .await?;
        }
        drop(opened);
        let threshold = committee.shape().threshold();
        if let Some(key) =
            lacking.iter().find(|key| key.placement().committee.shape().threshold() > threshold)
        {
            warn!(
                "{} had a higher threshold than {threshold}; `quorate key reshare` raises it",
                key.name
            );
        }
        for Key { name, version, .. } in
            lacking.iter().filter(|key| !key.placement().confined.is_empty())
        {
            warn!(
                "version {version} of {name} had shares in HSMs, and now has none; see `quorate key reshare --hsm`"
            );
        }
        lacking.first().inspect(|_| warn_of_weakness(&committee));

        let mut restored = Restored::default();
        restored.versions.extend(lacking.iter().rev().map(|key| (key.name.clone(), key.version)));
        // The backup's own cluster knows better who may use what.
        if !what.keys_only && old.cluster != catalog.cluster {
            let curtailed = self.cluster.with_ledger(curtailed_clients);
            let actions = access(old, &self.cluster.catalog(), &what.keys, &curtailed);
            let is_bundle = |action: &Action| matches!(action, Action::SetTrustBundle(_));
            for batch in actions
                .chunk_by(|a, b| !is_bundle(a) && !is_bundle(b))
                .flat_map(|it| it.chunks(ACCESS_BATCH_LEN))
            {
                self.commit(|_| Ok(batch.to_vec())).await?.warn();
            }
            let catalog = self.cluster.catalog();
            restored
                .access
                .extend(actions.iter().map(|action| catalog::describe(action, &[&catalog])));
        }
        if old.approvals > catalog.approvals {
            warn!(
                "a change took {} admins there; `quorate cluster set --approvals` requires that here",
                old.approvals
            );
        }
        Ok(restored)
    }
}

impl Restoring {
    /// Newest first, so that an old version is never a key's latest.
    fn lacking<'a>(
        &self,
        backup: &'a Archive,
        here: &Catalog,
        committee: &Committee,
    ) -> Result<Vec<&'a Key>, Error> {
        let old = backup.catalog();
        if let Some(name) = self.keys.iter().find(|name| old.key_named(name).is_none()) {
            let problem = format!("the backup has no key named {}", printable(name));
            return Err(Error::refused(problem, "`quorate backup check` lists its keys"));
        }
        for key in old.keys_by_name().filter(|key| key.placement().is_final()) {
            let problem = format!("the backup has no shares of {}, which were in HSMs", key.name);
            if self.keys.contains(&key.name) {
                return Err(Error::refused(problem, "use a backup from before they were confined"));
            } else if self.keys.is_empty() {
                warn!("{problem}");
            }
        }
        let mut lacking = Vec::new();
        for key in
            backup.versions().filter(|key| self.keys.is_empty() || self.keys.contains(&key.name))
        {
            let Key { name, version, .. } = key;
            if here.keys.get(&key.id).is_some_and(|present| present.state != KeyState::Pending) {
                continue;
            } else if self.keys.is_empty() && old.cluster == here.cluster && here.is_erased(key.id)
            {
                warn!(
                    "version {version} of {name} has been erased here; --key {name} brings it back"
                );
                continue;
            } else if here.key_named(name).is_some_and(|other| other.family != key.family) {
                let advice =
                    "nothing was changed; delete that key with --now, or choose others with --key";
                return Err(Error::refused(
                    format!("this cluster has another key named {name}"),
                    advice,
                ));
            }
            key.public.check_shape(committee.shape())?;
            lacking.push(key);
        }
        lacking.reverse();
        Ok(lacking)
    }
}

/// Runs of keys that fit one change, certificates and all.
fn batches<'a>(mut keys: &'a [&'a Key]) -> impl Iterator<Item = &'a [&'a Key]> {
    std::iter::from_fn(move || {
        let mut len = 0;
        let fits = |key: &&&Key| {
            len += key.certificates.iter().map(Vec::len).sum::<usize>();
            len < MAX_CHANGE_LEN / 2
        };
        let count = keys.iter().take(BATCH_LEN).take_while(fits).count();
        keys.split_off(..count.max(1))
    })
}

/// The clients from which admins have ever taken a right. An old backup must not give it back.
fn curtailed_clients(ledger: &Ledger) -> BTreeSet<Vec<u8>> {
    let client = |action| match action {
        Action::RevokeClient(pb::RevokeClient { identity: client })
        | Action::Withdraw(pb::Grant { client, .. }) => Some(client),
        _ => None,
    };
    ledger.actions_between([], [ledger.catalog().head]).into_iter().filter_map(client).collect()
}

/// What gives the old cluster's clients their rights `here`: with `keys`, only their grants on those.
fn access(
    old: &Catalog,
    here: &Catalog,
    keys: &[String],
    curtailed: &BTreeSet<Vec<u8>>,
) -> Vec<Action> {
    let is_whole = keys.is_empty();
    let mut actions = Vec::new();
    for (domain, bundle) in
        old.trust_bundles.iter().filter(|(it, _)| is_whole && !here.trust_bundles.contains_key(*it))
    {
        let (domain, certificates) = (domain.clone(), bundle.to_vec());
        actions.push(Action::SetTrustBundle(pb::SetTrustBundle { domain, certificates }));
    }
    let recovery = old.recovery.as_deref().filter(|_| is_whole && here.recovery.is_none());
    actions.extend(recovery.cloned().map(Action::SetRecovery));

    for (&identity, client) in old.clients.iter().filter(|(it, _)| !curtailed.contains(&it.0[..])) {
        let present = here.clients.get(&identity);
        let held: Vec<_> = present
            .into_iter()
            .flat_map(|it| it.grants())
            .map(|(reach, may, _)| (reach, may))
            .collect();
        let mut grants = BTreeMap::<_, Operations>::new();
        for (reach, may, terms) in client.grants() {
            let applies = match reach {
                Reach::Key(key) => {
                    here.latest(key).is_some_and(|key| is_whole || keys.contains(&key.name))
                }
                Reach::Pattern(_) => is_whole,
            };
            if applies && !terms.has_expired() && held.binary_search(&(reach.clone(), may)).is_err()
            {
                let operations = grants.entry((reach, terms)).or_default();
                *operations = operations.with(Operations::of(may));
            }
        }
        if present.is_none() && (is_whole || !grants.is_empty()) {
            let name = match here.client_named(&client.name) {
                Some(_) => format!("{0:.1$}-{2:.8}", client.name, MAX_NAME_LEN - 9, old.cluster),
                None => client.name.clone(),
            };
            let spiffe_id = client.spiffe_id.clone().unwrap_or_default();
            actions.push(Action::EnrolClient(pb::EnrolClient {
                name,
                identity: identity.to_vec(),
                spiffe_id,
            }));
            let suspend = Action::SuspendClient(pb::RevokeClient { identity: identity.to_vec() });
            actions.extend(client.is_suspended.then_some(suspend));
        }
        let grant = |((reach, terms), operations)| {
            Action::Grant(pb::Grant::new(identity, reach, operations, terms))
        };
        actions.extend(grants.into_iter().map(grant));
    }
    actions
}
