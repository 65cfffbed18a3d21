//! Drafting a merge, and saying what one would do.

use std::collections::BTreeSet;

use super::Ledger;
use super::graph::Position;
use super::head::needs_no_confirmation;
use super::side_changes::{SideChange, Standing};
use crate::apply::Weight;
use crate::pb;
use crate::{Action, Catalog, ChangeError, ChangeHash};

/// More than these take a further merge.
const MAX_TIPS: usize = 4096;

/// One side of a fork.
#[derive(Clone, Debug)]
pub struct Branch {
    pub tip: ChangeHash,
    /// The last change that all branches share.
    pub fork: ChangeHash,
    /// What was done on it since, oldest first.
    pub actions: Vec<Action>,
}

/// What a merge does beside its own actions.
#[derive(Clone, Debug)]
pub struct MergeEffect {
    pub catalog: Catalog,
    /// What the kept branch has done, and some other has not.
    pub kept: Vec<Action>,
    /// The restrictions that come over from the others.
    pub carried: Vec<Action>,
    pub dropped: Vec<Action>,
}

impl Ledger {
    /// The live branches, and any others that end in `more`.
    pub fn branches(&self, more: &[ChangeHash]) -> Vec<Branch> {
        let tips: Vec<_> = self.tips_with(more).into_iter().map(|at| self.hash(at)).collect();
        let positions = || tips.iter().filter_map(|tip| self.graph.position(*tip));
        let fork = self.fork_point(positions());
        let branch = |tip: &ChangeHash| Branch {
            tip: *tip,
            fork,
            actions: self.actions_between([fork], [*tip]),
        };
        tips.iter().map(branch).collect()
    }

    /// A merge of those branches that keeps `keep`, with no actions yet, and what confirmed changes
    /// have done on the others.
    pub fn draft_merge(
        &self,
        keep: ChangeHash,
        more: &[ChangeHash],
        now: u64,
    ) -> Result<(pb::Change, Vec<Action>), ChangeError> {
        let kept = self.graph.position(keep).ok_or(ChangeError::Gap)?;
        // Our own head too, which may lie behind a tip or off every one.
        let mut tips = vec![self.head];
        tips.extend(self.tips_with(more).into_iter().filter(|at| ![kept, self.head].contains(at)));
        let mut confirmed = self.all_confirmed();
        let beside: BTreeSet<_> = self.graph.between([kept], tips.clone()).into_iter().collect();
        confirmed.retain(|at| beside.contains(at));
        let is_worth_listing = |at: &&Position| {
            !needs_no_confirmation(&self.graph.change(**at), self.graph.entries()[**at].is_lone)
        };
        let merge = pb::Merge {
            tips: tips.iter().map(|at| self.hash(*at).to_vec()).collect(),
            confirmed: confirmed
                .iter()
                .filter(is_worth_listing)
                .map(|at| self.hash(*at).to_vec())
                .collect(),
        };
        let base = self.graph.catalog_at(kept);
        let change = pb::Change {
            sequence: self.graph.next_sequence(tips.into_iter().chain([kept])),
            merge: Some(merge),
            ..pb::Change::after(&base, &[], now)
        };
        let side_changes = self.graph.merged_by(&base, &change)?;
        let done =
            side_changes.all().filter(|it| it.counts() && confirmed.contains(&it.record.position));
        let actions = done.flat_map(|it| it.record.change.kinds().cloned()).collect();
        Ok((change, actions))
    }

    /// Works out what `merge` would do, without applying it.
    pub fn merge_effect(&self, merge: &pb::Change) -> Result<MergeEffect, ChangeError> {
        let base = self.check_merge(merge)?;
        let (catalog, carried) = self.graph.apply(base.clone(), merge)?;
        let (kept, tips) = self.graph.parents(merge)?;
        let fork = self.fork_point(tips.into_iter().chain([kept, self.head]));
        let is_dropped = |action: &&Action| {
            !matches!(action, Action::VouchLink(_))
                && carried.iter().chain(merge.kinds()).all(|it| it != *action)
        };
        let side_changes = self.graph.merged_by(&base, merge)?;
        let is_new = |proposal: Option<_>| proposal.is_none_or(|id| base.outcome(id).is_none());
        let beside = side_changes
            .all()
            .filter(|it| is_new(it.record.proposal))
            .flat_map(|it| it.record.change.kinds());
        let dropped = beside.filter(is_dropped).cloned().collect();
        Ok(MergeEffect {
            catalog,
            kept: self.actions_between([fork], [base.head]),
            carried,
            dropped,
        })
    }

    /// Returns the catalog that it keeps.
    pub(super) fn check_merge(&self, merge: &pb::Change) -> Result<Catalog, ChangeError> {
        let (kept, _) = self.graph.parents(merge)?;
        if merge.merge.is_none() {
            return Err(ChangeError::Malformed);
        } else if !self.may_keep(kept) {
            return Err(ChangeError::Rule(
                "that branch holds a merge by too few admins, and cannot be kept",
            ));
        }
        let base = self.graph.catalog_at(kept);
        let (mut merged, _) = self.graph.apply(base.clone(), merge)?;
        // The proposer chose what is listed as confirmed. It could shed a restriction by leaving
        // that out, or by listing an expired change that undoes it.
        let mut ours = merge.clone();
        ours.merge.get_or_insert_default().confirmed =
            self.all_confirmed().into_iter().map(|at| self.hash(at).to_vec()).collect();
        let (_, due) = self.graph.apply(base.clone(), &ours)?;
        let weight = Weight { is_full: true, is_confirmed: true };
        if due.iter().any(|action| !merged.restrict(action, weight).is_empty()) {
            return Err(ChangeError::Rule(
                "the merge leaves out a restriction that has taken effect",
            ));
        }
        self.check_kept_admins(&base, merge, &merged).map(|()| base)
    }

    /// The kept admins judge the other branches, and may be fewer or laxer than those in force.
    fn check_kept_admins(
        &self,
        base: &Catalog,
        merge: &pb::Change,
        merged: &Catalog,
    ) -> Result<(), ChangeError> {
        let (kept, _) = self.graph.parents(merge)?;
        let fork = self.catalog_at(self.fork_point([kept, self.head].into_iter()));
        let mut earlier = fork.iter().flat_map(|fork| fork.admins.values()).map(|it| it.key_data());
        if earlier.any(|admin| merged.is_admin(admin) && !self.in_force.is_admin(admin)) {
            return Err(ChangeError::Rule(
                "that branch would bring back an admin who has been removed, so keep another",
            ));
        }
        let is_overrated = |theirs: &SideChange| {
            let ours = self.side_changes.get(theirs.record.position);
            let taken = |action, is_full| {
                let weight = Weight { is_full, is_confirmed: theirs.is_confirmed };
                self.in_force.clone().restrict(action, weight)
            };
            theirs.standing == Standing::Full
                && ours.is_some_and(|ours| ours.standing < Standing::Full)
                && theirs.record.change.kinds().any(|it| taken(it, true) != taken(it, false))
        };
        match self.graph.merged_by(base, merge)?.all().any(is_overrated) {
            true => Err(ChangeError::Rule(
                "that branch would put in force what too few admins signed, so keep another",
            )),
            false => Ok(()),
        }
    }

    fn tips_with(&self, more: &[ChangeHash]) -> Vec<Position> {
        let is_covered = self.graph.required_by(self.tips.iter().copied());
        let more = more.iter().filter_map(|hash| self.graph.position(*hash));
        let more: BTreeSet<_> = more.filter(|at| !is_covered[*at]).collect();
        self.tips.iter().copied().take(MAX_TIPS).chain(more).collect()
    }

    /// The last change that is on the branch of every one of `tips`.
    fn fork_point(&self, tips: impl Iterator<Item = Position>) -> ChangeHash {
        let mut ends: BTreeSet<_> = tips.collect();
        while let (2.., Some(&last)) = (ends.len(), ends.last()) {
            ends.remove(&last);
            ends.extend(self.graph.entries()[last].parent);
        }
        self.hash(ends.pop_first().unwrap_or(self.head))
    }

    /// Every confirmed change, including the head's own branch and what its merges have listed.
    fn all_confirmed(&self) -> BTreeSet<Position> {
        let mut all = self.confirmed.clone();
        for at in self.graph.branch(self.head) {
            all.insert(at);
            let merge = self.graph.is_merge(at).then(|| self.graph.change(at).merge).flatten();
            let listed = merge.into_iter().flat_map(|merge| merge.confirmed);
            all.extend(listed.filter_map(|hash| self.graph.position(hash[..].try_into().ok()?)));
        }
        all
    }
}
