//! The valid changes, and how they descend from each other. Validity rests on ancestors alone, so
//! nothing here depends on a clock, on the order of arrival or on what is in force.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use ssh_key::public::KeyData;

use super::side_changes::{Order, SideChanges};
use crate::change::{hashes, keys_of};
use crate::pb::{self, SignedChange};
use crate::{Action, Catalog, ChangeError, ChangeHash, ProposalId, is_revocation};

/// A catalog is kept for one change in so many, which bounds the work of finding any other.
const CHECKPOINT_INTERVAL: u64 = 256;

/// A change's place in the order of arrival, in which ancestors come first.
pub(super) type Position = usize;

/// Every valid change that a ledger holds, with its parents.
#[derive(Clone, Debug)]
pub(crate) struct Graph {
    entries: Vec<Arc<Entry>>,
    positions: HashMap<ChangeHash, Position>,
    /// The changes that no other follows or merges.
    leaves: BTreeSet<Position>,
    /// The catalog after each leaf, merge and checkpoint.
    catalogs: HashMap<Position, Catalog>,
    /// The changes that abandon each hash.
    abandoners: HashMap<ChangeHash, Vec<Position>>,
}

/// One change of the graph.
#[derive(Debug)]
pub(super) struct Entry {
    pub hash: ChangeHash,
    pub sequence: u64,
    pub signed: SignedChange,
    pub parent: Option<Position>,
    /// The tips that it merges.
    merged: Vec<Position>,
    /// The tips that a merge of version 1 ends, by hash, since they may arrive later.
    ended: Vec<ChangeHash>,
    version: u32,
    /// One admin made it, on a branch where most changes take several.
    pub is_lone: bool,
}

/// A valid change, decoded, with the admins who stand behind it.
#[derive(Clone, Debug)]
pub(super) struct Record {
    pub position: Position,
    pub change: pb::Change,
    /// The change's approvers or, if it has no approval, whoever signed it.
    pub signers: BTreeSet<KeyData>,
    pub proposal: Option<ProposalId>,
}

/// Whether signatures need checking. They do, except in a file that only we write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trust {
    None,
    OwnCache,
}

impl Graph {
    pub(crate) fn found(signed: SignedChange) -> Result<Self, ChangeError> {
        let catalog = Catalog::found(&signed.parse()?)?;
        signed.verify(|key| catalog.is_admin(key))?;
        let (hash, merged, ended) = (catalog.head, Vec::new(), Vec::new());
        let entry = Entry {
            hash,
            sequence: 0,
            signed,
            parent: None,
            merged,
            ended,
            version: 0,
            is_lone: false,
        };
        Ok(Self {
            entries: vec![Arc::new(entry)],
            positions: HashMap::from([(hash, 0)]),
            leaves: BTreeSet::from([0]),
            catalogs: HashMap::from([(0, catalog)]),
            abandoners: HashMap::new(),
        })
    }

    /// Verifies a change and adds it. One that is already here changes nothing.
    pub(crate) fn insert(&mut self, signed: SignedChange, trust: Trust) -> Result<(), ChangeError> {
        self.insert_with(signed, trust, |graph, parent| graph.catalog_at(parent))
    }

    /// As [`Self::insert`], for a history that is given up at its first fault. So the parent's
    /// catalog is changed in place, where a copy would take most of the time.
    pub(crate) fn replay(
        mut self,
        signed: SignedChange,
        trust: Trust,
    ) -> Result<Self, ChangeError> {
        self.insert_with(signed, trust, |graph, parent| {
            let catalog = graph.catalog_at(parent);
            graph.forget_catalog(parent);
            catalog
        })?;
        Ok(self)
    }

    fn insert_with(
        &mut self,
        signed: SignedChange,
        trust: Trust,
        catalog_at: fn(&mut Self, Position) -> Catalog,
    ) -> Result<(), ChangeError> {
        if self.positions.contains_key(&signed.hash()) {
            return Ok(());
        }
        let (change, position) = (signed.parse()?, self.entries.len());
        let (parent, _) = self.parents(&change)?;
        let before = catalog_at(self, parent);
        let (entry, catalog) = self.verify(signed, &change, before, trust)?;
        for lost in hashes(&change.abandons)? {
            self.abandoners.entry(lost).or_default().push(position);
        }
        for &before in entry.parent.iter().chain(&entry.merged) {
            self.leaves.remove(&before);
            self.forget_catalog(before);
        }
        self.positions.insert(entry.hash, position);
        self.leaves.insert(position);
        self.catalogs.insert(position, catalog);
        self.entries.push(Arc::new(entry));
        Ok(())
    }

    /// Drops the catalog of a change that is no longer a leaf, unless it is a merge or a checkpoint.
    fn forget_catalog(&mut self, position: Position) {
        let Entry { sequence, merged, .. } = &*self.entries[position];
        if merged.is_empty() && !sequence.is_multiple_of(CHECKPOINT_INTERVAL) {
            self.catalogs.remove(&position);
        }
    }

    /// Returns the catalog after a valid change, given the one `before` it.
    pub(super) fn verify(
        &self,
        signed: SignedChange,
        change: &pb::Change,
        before: Catalog,
        trust: Trust,
    ) -> Result<(Entry, Catalog), ChangeError> {
        let (parent, merged) = self.parents(change)?;
        if trust == Trust::None {
            signed.verify(|key| before.is_admin(key))?;
            signed.check_author(change)?;
            before.check_approval(change)?;
        }
        let approvals = before.approvals;
        let (catalog, _) = self.apply(before, change)?;
        let ends_branches = change.version == 1 && (change.is_placed() || approvals == 1);
        let entry = Entry {
            hash: catalog.head,
            sequence: change.sequence,
            signed,
            parent: Some(parent),
            merged,
            ended: if ends_branches { hashes(&change.abandons)? } else { Vec::new() },
            version: change.version,
            is_lone: change.approval.is_none() && approvals > 1,
        };
        Ok((entry, catalog))
    }

    /// The catalog after `change`, whoever signed it, and the restrictions that it carries over.
    pub(super) fn apply(
        &self,
        before: Catalog,
        change: &pb::Change,
    ) -> Result<(Catalog, Vec<Action>), ChangeError> {
        if change.version < before.version {
            return Err(ChangeError::Older);
        }
        let on_branch = self.check_branch(&before, change);
        let kept = change.merge.is_some().then(|| before.clone());
        let mut catalog = before.into_after(change)?;
        on_branch?;
        let Some(kept) = kept else { return Ok((catalog, Vec::new())) };
        let side_changes = self.merged_by(&kept, change)?;
        let carried = side_changes.restrict(self, &mut catalog);
        carried.iter().for_each(|action| catalog.touch(action, true));
        let (head, spent) = (catalog.head, side_changes.all().filter_map(|it| it.record.proposal));
        spent.for_each(|id| _ = catalog.spent.entry(id).or_insert(head));
        Ok((catalog, carried))
    }

    /// The changes that a merge takes in, as the kept branch judges them.
    pub(super) fn merged_by(
        &self,
        kept: &Catalog,
        merge: &pb::Change,
    ) -> Result<SideChanges, ChangeError> {
        let (parent, tips) = self.parents(merge)?;
        let listed = merge.merge.as_ref().map_or(&[][..], |it| &it.confirmed);
        let (confirmed, mut side_changes) =
            (BTreeSet::from_iter(hashes(listed)?), SideChanges::new(kept, Order::Shared));
        for position in self.between([parent], tips) {
            let is_confirmed = confirmed.contains(&self.entries[position].hash);
            side_changes.judge(self, self.record(position), |_, _, _| is_confirmed);
        }
        Ok(side_changes)
    }

    /// Checks that a proposal was made on this branch, and that its subject is as it was then.
    fn check_branch(&self, before: &Catalog, change: &pb::Change) -> Result<(), ChangeError> {
        let Some(approval) = &change.approval else { return Ok(()) };
        let after = self.position(approval.after[..].try_into()?);
        let after = after.filter(|after| self.leads_to(*after, self.positions[&before.head]));
        let since = self.entries[after.ok_or(ChangeError::OtherBranch)?].sequence;
        match change.version > 1 && before.outdates(change, since) {
            true => Err(ChangeError::Outdated),
            false => Ok(()),
        }
    }

    pub(super) fn parents(
        &self,
        change: &pb::Change,
    ) -> Result<(Position, Vec<Position>), ChangeError> {
        if change.cluster != self.catalogs[&0].cluster.0 || change.sequence == 0 {
            return Err(ChangeError::OtherCluster);
        }
        let find = |hash: &Vec<u8>| self.position(hash[..].try_into()?).ok_or(ChangeError::Gap);
        let tips = change.merge.iter().flat_map(|merge| &merge.tips);
        let (parent, merged) =
            (find(&change.previous)?, tips.map(find).collect::<Result<Vec<_>, _>>()?);
        // Only a placed approval says which branch is kept.
        let is_sound = change.sequence
            == self.next_sequence(merged.iter().copied().chain([parent]))
            && (change.merge.is_none()
                || !merged.is_empty() && change.is_placed() == change.approval.is_some());
        is_sound.then_some((parent, merged)).ok_or(ChangeError::Malformed)
    }

    pub(super) fn next_sequence(&self, parents: impl IntoIterator<Item = Position>) -> u64 {
        parents.into_iter().map(|at| self.entries[at].sequence + 1).max().unwrap_or(0)
    }

    pub(super) fn entries(&self) -> &[Arc<Entry>] {
        &self.entries
    }

    pub(super) fn leaves(&self) -> impl DoubleEndedIterator<Item = Position> {
        self.leaves.iter().copied()
    }

    pub(super) fn position(&self, hash: ChangeHash) -> Option<Position> {
        self.positions.get(&hash).copied()
    }

    pub(super) fn change(&self, position: Position) -> pb::Change {
        self.entries[position].signed.parse().expect("this change parsed before")
    }

    pub(super) fn record(&self, position: Position) -> Record {
        Record::new(position, self.change(position), &self.entries[position].signed)
    }

    pub(super) fn kept_catalog(&self, position: Position) -> Option<&Catalog> {
        self.catalogs.get(&position)
    }

    pub(super) fn catalog_at(&self, position: Position) -> Catalog {
        let since: Vec<_> =
            self.branch(position).take_while(|at| !self.catalogs.contains_key(at)).collect();
        let start = self.branch(position).nth(since.len()).expect("the first catalog is kept");
        let step = |catalog: Catalog, at: &Position| catalog.into_after(&self.change(*at));
        let catalog = since.iter().rev().try_fold(self.catalogs[&start].clone(), step);
        catalog.expect("these changes applied before")
    }

    /// A change, its parent, and so on. At a merge it follows the branch that was kept.
    pub(super) fn branch(&self, tip: Position) -> impl Iterator<Item = Position> {
        std::iter::successors(Some(tip), |at| self.entries[*at].parent)
    }

    /// Whether `start` is on the [branch](Self::branch) of `tip`.
    pub(super) fn leads_to(&self, start: Position, tip: Position) -> bool {
        self.branch(tip).find(|at| *at <= start) == Some(start)
    }

    /// The tips of the branches that a change ends.
    pub(super) fn merged(&self, position: Position) -> impl Iterator<Item = Position> {
        self.ended(position).chain(self.entries[position].merged.iter().copied())
    }

    fn ended(&self, position: Position) -> impl Iterator<Item = Position> {
        let known = self.entries[position].ended.iter().filter_map(|tip| self.position(*tip));
        known.filter(|at| self.entries[*at].version == 1)
    }

    pub(super) fn is_merge(&self, position: Position) -> bool {
        self.merged(position).next().is_some()
    }

    /// Marks `tips` and all their ancestors, on merged branches too.
    pub(super) fn ancestry(&self, tips: impl IntoIterator<Item = Position>) -> Vec<bool> {
        // A merge of version 1 counts only on the branch itself, or it could hide a change from one
        // that takes it in.
        let (tips, mut is_seen) = (Vec::from_iter(tips), vec![false; self.entries.len()]);
        let mut own = Vec::new();
        for tip in &tips {
            own.extend(
                self.branch(*tip).take_while(|at| !std::mem::replace(&mut is_seen[*at], true)),
            );
        }
        let ended = self.mark(own.into_iter().flat_map(|at| self.ended(at)), |at| self.ended(at));
        self.required_by(tips).into_iter().zip(ended).map(|(one, other)| one || other).collect()
    }

    /// Marks what a ledger that has `tips` must have too.
    pub(super) fn required_by(&self, tips: impl IntoIterator<Item = Position>) -> Vec<bool> {
        self.mark(tips, |at| self.entries[at].merged.iter().copied())
    }

    fn mark<I: Iterator<Item = Position>>(
        &self,
        tips: impl IntoIterator<Item = Position>,
        merged: impl Fn(Position) -> I,
    ) -> Vec<bool> {
        let (mut marked, mut next) = (vec![false; self.entries.len()], Vec::from_iter(tips));
        while let Some(at) = next.pop() {
            if !std::mem::replace(&mut marked[at], true) {
                next.extend(merged(at).chain(self.entries[at].parent));
            }
        }
        marked
    }

    /// What `ends` require and `starts` do not, in an order that every ledger agrees on.
    pub(super) fn between(
        &self,
        starts: impl IntoIterator<Item = Position>,
        ends: impl IntoIterator<Item = Position>,
    ) -> Vec<Position> {
        let (unwanted, wanted) = (self.required_by(starts), self.required_by(ends));
        let mut found: Vec<_> =
            (0..wanted.len()).filter(|at| wanted[*at] && !unwanted[*at]).collect();
        found.sort_by_key(|at| (self.entries[*at].sequence, self.entries[*at].hash));
        found
    }

    /// Whether the same admins have replaced a change that lost a race, with no revocation lost.
    pub(super) fn is_replaced(&self, lost: &Record, counts: impl Fn(Position) -> bool) -> bool {
        let abandoners =
            self.abandoners.get(&self.entries[lost.position].hash).into_iter().flatten();
        abandoners.filter(|at| counts(**at)).map(|at| self.record(*at)).any(|won| {
            #[cfg(test)]
            if crate::tests::model::Rules::AbandonsHides.govern(&won.change.cluster) {
                return true;
            }
            (won.proposal, &won.signers) == (lost.proposal, &lost.signers)
                && (won.change.actions == lost.change.actions
                    || !lost.change.kinds().any(is_revocation))
        })
    }

    /// The last change that was the only tip. It is the head of a history that comes without one.
    pub(super) fn last_sole_tip(&self) -> Position {
        let (mut tips, mut head) = (BTreeSet::new(), 0);
        for (position, entry) in self.entries.iter().enumerate() {
            tips.insert(position);
            entry.parent.iter().chain(&entry.merged).for_each(|at| _ = tips.remove(at));
            tips.retain(|&tip| {
                let hash = self.entries[tip].hash;
                let mut by =
                    self.abandoners.get(&hash).into_iter().flatten().filter(|at| **at <= position);
                !by.any(|at| {
                    self.entries[*at].ended.contains(&hash)
                        || self.is_replaced(&self.record(tip), |by| by == *at)
                })
            });
            if tips.len() == 1 {
                head = tips.first().copied().unwrap_or(head);
            }
        }
        head
    }
}

impl Record {
    pub(super) fn new(position: Position, change: pb::Change, signed: &SignedChange) -> Self {
        let signatures = change.approval.as_ref().map_or(&signed.signatures, |it| &it.signatures);
        Self { position, signers: keys_of(signatures), proposal: change.proposal_id(), change }
    }
}
