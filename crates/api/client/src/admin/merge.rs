//! Ending a fork without stranding a key.

use std::collections::HashSet;

use quorate_catalog::{
    Action, Catalog, ChangeHash, Key, KeyState, Ledger, MAX_NAME_LEN, MergeEffect, describe,
};
use quorate_protocol::{KeyId, NodeId};
use quorate_wire::{pb, unix_time};
use serde::Serialize;
use tracing::{info, warn};

use super::Admin;
use super::commit::sign;
use super::nodes::vouches;
use super::operator::risks;
use crate::Error;
use crate::cluster::Cluster;
use crate::error::Reason;
use crate::gather::Needed;
use crate::survey::{About, Survey};

/// How many branches' catalogs are searched for names and versions.
const MAX_CATALOGS: usize = 64;

/// One side of a fork.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Branch {
    /// The hash of its last change.
    pub tip: String,
    /// What was done on it since the fork, in words.
    pub actions: Vec<String>,
}

/// What a merge takes from the branches that it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Carry {
    /// Take their restrictions, their new nodes, and the keys that they created, rotated or
    /// reshared.
    KeysAndNodes,
    /// Take only their restrictions, for a branch that is not to be trusted. A key that it created
    /// or reshared may be lost.
    OnlyRevocations,
}

/// The actions by which a merge repeats work from other branches.
struct Work<'a> {
    survey: &'a Survey,
    merged: Catalog,
    actions: Vec<Action>,
}

impl Admin {
    /// The branches of the catalog, the one in force here first. More than one is a fork.
    pub async fn branches(&self) -> Result<Vec<Branch>, Error> {
        let survey = Survey::take(&self.cluster, About::NoKeys).await?;
        let heads = survey.fetch_heads(&self.cluster).await;
        Ok(self.cluster.with_ledger(|ledger| {
            let words = Words::of(ledger);
            let mut branches = ledger.branches(&heads);
            let own = ledger.bases().next().map(|base| base.head);
            branches.sort_by_key(|branch| Some(branch.tip) != own);
            let in_words = |it: &quorate_catalog::Branch| Branch {
                tip: it.tip.to_string(),
                actions: words.lines("", &it.actions),
            };
            branches.iter().map(in_words).collect()
        }))
    }

    /// Ends a fork, keeping the branch whose tip starts with `keep`, and the restrictions of all.
    /// Returns what it dropped, in words.
    pub async fn merge(&self, keep: &str, carry: Carry) -> Result<Vec<String>, Error> {
        let survey = Survey::take(&self.cluster, About::AllKeys).await?;
        let heads = survey.fetch_heads(&self.cluster).await;
        let is_merged = |ledger: &Ledger| {
            let keep = keep.trim().to_lowercase();
            !ledger.is_forked()
                && heads.iter().all(|head| *head == ledger.catalog().head)
                && ledger.history().any(|change| change.hash().to_string().starts_with(&keep))
        };
        if self.cluster.with_ledger(is_merged) {
            info!("the catalog has not forked");
            return Ok(Vec::new());
        }
        let plan = |ledger: &Ledger| {
            let change = plan(ledger, &survey, &heads, keep, carry)?;
            let (effect, words) = (ledger.merge_effect(&change)?, Words::of(ledger));
            let (carried, dropped) =
                (words.lines("", &effect.carried), words.lines("", &effect.dropped));
            Ok::<_, Error>((
                ledger.catalog_at(hash(&change.previous)),
                change,
                effect,
                carried,
                dropped,
            ))
        };
        let (base, change, effect, carried, dropped) = self.cluster.with_ledger(plan)?;
        let base = base.expect("the branch was just found");
        self.name_in(&base)?;
        self.name_in(&effect.catalog)?;
        carried.iter().for_each(|action| info!("to carry over: {action}"));
        dropped.iter().for_each(|action| info!("to drop: {action}"));
        let taken = match carry {
            Carry::KeysAndNodes => "their restrictions, their new nodes and their work on keys",
            Carry::OnlyRevocations => {
                "their restrictions, losing any key that they created or reshared"
            }
        };
        let mut acts =
            vec![format!("keep branch {:.12}, and of the others only {taken}", base.head)];
        acts.extend(risks(&base, &Vec::from_iter(change.kinds().cloned())));
        self.obtain_consent(&acts)?;

        let delivery = match approvals_to_merge(&self.cluster, &base) {
            1 => {
                self.deliver(&survey, Needed::All, sign(&self.signer, &change)?, base.head).await?
            }
            _ => {
                let waiting = self.find_waiting(&change, &base).await?;
                self.propose(&survey, Needed::All, change, &base, waiting).await?
            }
        };
        let confirmed = delivery.require(|_| true);
        if confirmed.is_err() {
            dropped.iter().for_each(|action| warn!("dropped: {action}"));
        }
        confirmed.map(|()| dropped)
    }
}

/// Each node holds a merge to the rule of its own branch.
pub(super) fn approvals_to_merge(cluster: &Cluster, base: &Catalog) -> u8 {
    let (in_force, heads) = (cluster.catalog(), cluster.heads());
    let at_nodes = cluster.with_ledger(|ledger| {
        heads.values().filter_map(|head| Some(ledger.catalog_at(*head)?.approvals)).max()
    });
    let possible = at_nodes.unwrap_or(1).min(in_force.admins.len().try_into().unwrap_or(u8::MAX));
    possible.max(base.approvals).max(in_force.approvals)
}

/// All that a merge decides, for those who approve it.
pub(super) fn describe_merge(
    ledger: &Ledger,
    base: &Catalog,
    merge: &pb::Change,
) -> Option<Vec<String>> {
    let MergeEffect { kept, carried, dropped, .. } = ledger.merge_effect(merge).ok()?;
    let words = Words::of(ledger);
    let mut lines = vec![format!("keep the branch {:.12}, and end the others", base.head)];
    lines.extend(words.lines("keep: ", &kept));
    lines.extend(base.describe(merge));
    lines.extend(words.lines("carry over: ", &carried));
    lines.extend(words.lines("drop: ", &dropped));
    Some(lines)
}

/// Describes actions in words. It holds every catalog of a fork, since what an action removes may
/// be named only on another branch.
struct Words(Vec<Catalog>);

impl Words {
    fn of(ledger: &Ledger) -> Self {
        let forks = ledger.branches(&[]).into_iter().take(1).map(|branch| branch.fork);
        Self(ledger.bases().chain(forks.filter_map(|hash| ledger.catalog_at(hash))).collect())
    }

    fn lines(&self, prefix: &str, actions: &[Action]) -> Vec<String> {
        let catalogs: Vec<_> = self.0.iter().collect();
        let line = |action| format!("{prefix}{}", describe(action, &catalogs));
        let mut lines: Vec<_> = actions.iter().map(line).collect();
        lines.dedup();
        lines
    }
}

fn hash(bytes: &[u8]) -> ChangeHash {
    bytes.try_into().expect("a draft names its parent")
}

fn plan(
    ledger: &Ledger,
    survey: &Survey,
    heads: &[ChangeHash],
    keep: &str,
    carry: Carry,
) -> Result<pb::Change, Error> {
    let (tips, keep) =
        (ledger.branches(heads).into_iter().map(|it| it.tip), keep.trim().to_lowercase());
    let tips: Vec<_> = tips.collect();
    let mut named = tips.iter().filter(|tip| tip.to_string().starts_with(&keep));
    let (Some(&kept), None) = (named.next(), named.next()) else {
        return Err(Error::Refused(Reason::NoSuchBranch));
    };
    let (mut change, mut done) = ledger.draft_merge(kept, heads, unix_time())?;
    let mut merged = ledger.catalog_at(kept).expect("it is a tip");
    merged.sequence = change.sequence;
    let mut work = Work { survey, merged, actions: Vec::new() };
    if carry == Carry::KeysAndNodes {
        // Any one admin can abandon a key on a branch of its own, whatever became of it on another.
        let pinned = |action: &Action| {
            if let Action::PinKey(pin) = action { Some(pin.id.clone()) } else { None }
        };
        let pinned: HashSet<_> = done.iter().filter_map(pinned).collect();
        done.retain(|action| !matches!(action, Action::AbortKey(key) if pinned.contains(&key.id)));
        done.into_iter().for_each(|action| work.repeat(action));
        let catalogs = tips.iter().take(MAX_CATALOGS).filter_map(|tip| ledger.catalog_at(*tip));
        work.check_versions(&catalogs.collect::<Vec<_>>(), &ledger.actions_between([], tips))?;
    }
    // Each side may be meeting the other's new nodes for the first time.
    let actions =
        work.actions.into_iter().chain(vouches(survey, &work.merged).into_values().flatten());
    change.actions = actions.map(|kind| pb::Action { kind: Some(kind) }).collect();
    Ok(change)
}

impl Work<'_> {
    fn repeat(&mut self, mut action: Action) {
        if self.adapt(&mut action) && self.merged.try_apply(&action) {
            self.actions.push(action);
        }
    }

    /// Where one branch has pinned a key or a rotation that another cannot keep, it must stay if its
    /// shares have, since it may be in use, and go if they have not.
    fn check_versions(&self, tips: &[Catalog], history: &[Action]) -> Result<(), Error> {
        let aborted = |action: &Action| {
            if let Action::AbortKey(key) = action {
                KeyId::try_from(&key.id[..]).ok()
            } else {
                None
            }
        };
        let aborted: HashSet<_> = history.iter().filter_map(aborted).collect();
        let versions = tips.iter().flat_map(|tip| tip.keys.values());
        for key in versions.filter(|key| key.state != KeyState::Pending) {
            let is_pinned = |catalog: &Catalog| catalog.has_pinned(key.family, key.id);
            let is_kept = is_pinned(&self.merged);
            let is_abandoned = |tip: &Catalog| tip.is_erased(key.id) && !is_pinned(tip);
            let is_redealt = self.merged.keys.get(&key.id).is_some_and(|it| it.dealer.is_some());
            let is_disputed = match key.is_rotation() {
                _ if is_redealt => true,
                true => {
                    self.merged.latest(key.family).is_some()
                        && (!is_kept || tips.iter().any(is_abandoned))
                }
                false => aborted.contains(&key.id) && is_abandoned(&self.merged),
            };
            if is_disputed && is_kept != self.may_be_held(key) {
                let (version, name) = (key.version, &key.name);
                return Err(match is_kept {
                    true => {
                        Error::Refused(Reason::MergeKeepsLostVersion { version, name: name.into() })
                    }
                    false => {
                        Error::Refused(Reason::MergeLosesVersion { version, name: name.into() })
                    }
                });
            }
        }
        Ok(())
    }

    fn may_be_held(&self, key: &Key) -> bool {
        let may_hold = |node: &NodeId| {
            self.survey.why_silent(*node).is_some() || self.survey.held(*node, key.id).is_some()
        };
        let threshold = key.placements[0].committee.shape().threshold().into();
        key.holders().into_iter().filter(may_hold).count() >= threshold
    }

    /// Says whether shares may have followed `action`, and fits it to the branch that is kept.
    fn adapt(&self, action: &mut Action) -> bool {
        match action {
            Action::BeginKey(begin) if self.merged.key_named(&begin.name).is_some() => {
                let Ok(id) = KeyId::try_from(&begin.id[..]) else { return false };
                let name = format!("{0:.1$}-{id:.8}", begin.name, MAX_NAME_LEN - 9);
                warn!("both branches have a key {}, so the other becomes {name}", begin.name);
                begin.name = name;
                true
            }
            // Callers name a signing version by its number alone.
            Action::RotateKey(pb::RotateKey { begin: Some(begin), key, number, .. }) => {
                let Ok(family) = KeyId::try_from(&key[..]) else { return false };
                let is_new = self.merged.versions(family).all(|it| begin.id != it.id.0);
                let last = self.merged.versions(family).max_by_key(|it| it.version);
                if let Some(last) = last.filter(|last| is_new && last.version >= *number) {
                    let next = last.version.saturating_add(1);
                    warn!(
                        "version {number} of {} from another branch becomes version {next}",
                        last.name
                    );
                    *number = next;
                }
                true
            }
            // Readmission on one branch must not undo removal on the other.
            Action::AdmitNode(admit) => self.merged.former_nodes.values().all(|former| {
                admit.id != former.id.0 || self.merged.nodes.contains_key(&former.id)
            }),
            // A key that still has its shares is only taken out of use, until admins erase it again.
            Action::EraseKey(_) | Action::EraseVersion(_) => {
                !self.merged.finished_by(action).into_iter().any(|key| self.may_be_held(key))
            }
            Action::BeginKey(_)
            | Action::RestoreKey(_)
            | Action::RedealKey(_)
            | Action::PinKey(_)
            | Action::AbortKey(_)
            | Action::BeginVersion(_)
            | Action::MoveKey(_)
            | Action::SettleKey(_) => true,
            _ => false,
        }
    }
}
