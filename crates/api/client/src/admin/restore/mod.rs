//! Naming who can open a backup, and restoring from one.
//!
//! Anyone can make a backup, and put any id, name or identity in it. So a restore gives a backup's
//! author no say over a key that was here before, unless the operator asks for its recipients.

mod access;
mod selection;

use std::collections::BTreeSet;

use quorate_backup::{Archive, Identities, spell_recipient};
use quorate_catalog::{Action, Key};
use quorate_envelope::UpdateToken;
use quorate_wire::pb;
use tracing::warn;

use self::selection::{Lacking, Selection};
use super::batches::{action_len, batches};
use super::creation::Announcement;
use super::making::Making;
use super::{Admin, Placing, warn_of_weakness};
use crate::Error;
use crate::gather::Needed;
use crate::survey::{About, Survey};
use crate::warnings::warn_of_each;

/// What to take from a backup.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Restoring {
    /// The names of the keys to restore. If empty, every key that this cluster has not erased.
    pub keys: Vec<String>,
    /// Where the keys go: by default to all nodes, each with the threshold that it had.
    pub placing: Placing,
    /// Tokens of rotations since the backup. The version that each leads to is restored too.
    pub tokens: Vec<UpdateToken>,
    /// Leaves out clients and grants.
    pub keys_only: bool,
    /// Lets the backup's recipients open this cluster's backups, which hold all of its keys.
    pub recipients: bool,
    /// Trusts the backup's SPIFFE authorities, in the domains that this cluster does not use.
    pub trust_bundles: bool,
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
    ///
    /// `fingerprint` is the one that was noted down when the backup was made. One that is read from
    /// `backup` itself proves nothing.
    pub async fn restore(
        &self,
        backup: &Archive,
        fingerprint: &str,
        identities: &Identities,
        what: &Restoring,
    ) -> Result<Restored, Error> {
        backup.check_fingerprint(fingerprint)?;
        let meter = self.meter("checking", backup.versions().count());
        let (mut opened, old) = (backup.open_with_progress(identities, meter)?, backup.catalog());
        opened.bring_forward(&what.tokens)?;
        for node in &opened.spoiled_by {
            warn!("{} put wrong shares in the backup; the others are enough", old.node_name(*node));
        }
        let here = Survey::take_from(&self.cluster, Needed::Majority, About::NoKeys).await?.catalog;
        let (history, is_own) = self.cluster.with_ledger(|ledger| {
            (ledger.actions_between([], [ledger.catalog().head]), ledger.descends_from(old.head))
        });
        let selection = Selection::new(backup, &opened, what, &here, &history, is_own);
        let lacking = selection.lacking()?;
        let recovery = access::recovery(old, &here, what)?;
        self.obtain_consent(&Vec::from_iter(lacking.iter().flat_map(|it| selection.risks(it))))?;
        // The backup's own cluster knows better who may use what.
        let has_clients = !what.keys_only && old.cluster != here.cluster;
        let families = has_clients.then(|| selection.restored_families(&lacking));

        let (meter, mut done) = (self.meter("restoring", lacking.len()), 0);
        for alike in lacking.chunk_by(|a, b| a.committee == b.committee) {
            let redeal = |Lacking { key, committee }: &Lacking| {
                let dealt = opened.redeal(key, committee.shape())?;
                Ok(Making::split((Announcement::restoring(key), dealt), &here, committee))
            };
            let on_progress = |dealt| meter(done + dealt);
            self.deal_in_batches(alike.iter().map(redeal), &alike[0].committee, on_progress)
                .await?;
            done += alike.len();
        }
        drop((opened, meter));
        warn_of_placements(&lacking);

        let here = self.cluster.catalog();
        let mut actions = access::trust_bundles(old, &here, what);
        actions.extend(recovery);
        actions.extend(families.iter().flat_map(|it| access::clients(old, &here, it, &history)));
        for batch in batches(actions.clone(), action_len) {
            self.commit_to_majority(|_| Ok(batch.clone())).await?.warn();
        }

        let here = self.cluster.catalog();
        if here.recovery.is_none() {
            warn!("nobody could open a backup of this cluster; see --recipients");
        }
        if old.approvals > here.approvals {
            warn!(
                "a change took {} admins there; `quorate cluster set --approvals` requires that here",
                old.approvals
            );
        }
        let mut versions: Vec<_> =
            lacking.into_iter().map(|it| (it.key.name, it.key.version)).collect();
        versions.sort();
        let access =
            actions.iter().map(|action| quorate_catalog::describe(action, &[&here])).collect();
        Ok(Restored { versions, access })
    }
}

fn warn_of_placements(restored: &[Lacking]) {
    let keys = restored.iter().map(|it| &it.key);
    let once_confined = keys.filter(|key| !key.placement().confined.is_empty());
    warn_of_each(once_confined.map(|Key { name, version, .. }| {
        format!(
            "version {version} of {name} had shares in HSMs, and now has none; see `quorate key reshare --hsm`"
        )
    }));
    let committees = BTreeSet::from_iter(restored.iter().map(|it| &it.committee));
    committees.into_iter().for_each(warn_of_weakness);
}
