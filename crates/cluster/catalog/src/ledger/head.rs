//! Confirming changes, and moving the head.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use quorate_protocol::NodeId;

use super::Ledger;
use super::graph::{Position, Record};
use super::intake::Backlog;
use super::side_changes::{Order, SideChange, SideChanges, Standing};
use crate::pb;
use crate::{Action, Catalog, ChangeHash, Key, is_revocation};

/// What the holder of a ledger knows beyond the changes themselves.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    /// The Unix time of the ledger's holder.
    pub now: Option<u64>,
    /// The head that each other node reports.
    pub heads: &'a BTreeMap<NodeId, ChangeHash>,
    /// A node's own. A client has none.
    pub shares: Option<&'a dyn OwnShares>,
    /// A change that the holder has just signed itself.
    pub own: Option<ChangeHash>,
    /// Changes to store whoever signed them, since a merge is to end their branches.
    pub wanted: &'a [ChangeHash],
}

/// What a node can tell from the shares that it holds.
pub trait OwnShares {
    /// Whether they show that `action` may pin or settle `key`, or that it may not.
    fn bear_out(&self, action: &Action, key: &Key) -> Option<bool>;
}

impl Evidence<'static> {
    /// A clock, and nothing else.
    pub fn at(now: u64) -> Self {
        Self { now: Some(now), ..Self::none() }
    }

    pub(super) fn none() -> Self {
        static NO_HEADS: BTreeMap<NodeId, ChangeHash> = BTreeMap::new();
        Self { now: None, heads: &NO_HEADS, shares: None, own: None, wanted: &[] }
    }
}

impl Evidence<'_> {
    /// What the holder's own clock and shares say of a change by which one admin finishes a job.
    fn bears_out(&self, catalog: &Catalog, change: &pb::Change) -> Option<bool> {
        let of_key = |action, key: &Key| match key.erasure_time(action) {
            Some(time) if self.now? >= time => Some(true),
            // A client erases nothing, so it may go by the nodes' clocks.
            Some(_) => self.shares.map(|_| false),
            // A pin that is out of time may only be late, so it is left to the other nodes' reports.
            None => (self.shares?.bear_out(action, key))
                .filter(|holds| !holds || self.now.is_some_and(|now| key.is_timely(action, now))),
        };
        let each =
            |action| catalog.finished_by(action).into_iter().map(move |key| of_key(action, key));
        let verdicts: BTreeSet<_> = change.kinds().flat_map(each).collect();
        if verdicts.contains(&Some(false)) {
            Some(false)
        } else {
            (!verdicts.contains(&None)).then_some(true)
        }
    }
}

impl Ledger {
    /// Whether settling again could change anything. Time alone confirms only one admin's erasure.
    pub(super) fn may_learn_from(&self, evidence: &Evidence) -> bool {
        let is_next_and_lone = |side_change: &SideChange| {
            let entry = &self.graph.entries()[side_change.record.position];
            entry.is_lone
                && entry.parent == Some(self.head)
                && !needs_no_confirmation(&side_change.record.change, true)
        };
        let has_changed = self.heard.as_ref() != Some(evidence.heads);
        self.side_changes.all().any(|side_change| has_changed || is_next_and_lone(side_change))
    }

    pub(super) fn settle(&mut self, evidence: &Evidence) {
        self.heard = Some(evidence.heads.clone());
        loop {
            let endorsed = self.review(evidence);
            if !self.step(evidence, &endorsed) && !self.adopt_merge() {
                return;
            }
        }
    }

    /// Judges all that is off the head, and returns the changes that enough admins have built on.
    pub(super) fn review(&mut self, evidence: &Evidence) -> BTreeSet<Position> {
        let is_behind = self.graph.ancestry([self.head]);
        let beside = (0..is_behind.len()).filter(|at| !is_behind[*at]);
        let known = |at| self.side_changes.get(at).map(|side_change| side_change.record.clone());
        let records: Vec<_> =
            beside.map(|at| known(at).unwrap_or_else(|| self.graph.record(at))).collect();
        self.confirmed.retain(|at| !is_behind[*at]);

        let mut witnesses = BTreeMap::<Position, Vec<NodeId>>::new();
        for (node, head) in
            evidence.heads.iter().filter(|(id, _)| self.at_head.nodes.contains_key(*id))
        {
            let branch =
                self.graph.position(*head).into_iter().flat_map(|at| self.graph.branch(at));
            branch
                .take_while(|at| !is_behind[*at])
                .for_each(|at| witnesses.entry(at).or_default().push(*node));
        }
        let needed = if witnesses.is_empty() { u8::MAX } else { self.at_head.highest_threshold() };

        let endorsed = loop {
            let mut side_changes = SideChanges::new(&self.at_head, Order::Arrival);
            for record in &records {
                let witnesses = witnesses.get(&record.position).map_or(&[][..], Vec::as_slice);
                side_changes.judge(&self.graph, record.clone(), |record, standing, rules| {
                    self.confirmed.contains(&record.position)
                        || witnesses.len() >= needed.into()
                        || self.is_timely(record, standing, rules, evidence)
                        || self.is_finished(record, witnesses, evidence)
                });
            }
            self.side_changes = side_changes;
            let confirmed = self.side_changes.all().filter(|it| it.is_confirmed);
            self.confirmed.extend(confirmed.map(|it| it.record.position));
            let endorsed = self.endorsed();
            if endorsed.is_subset(&self.confirmed) {
                break endorsed;
            }
            self.confirmed.extend(endorsed);
        };
        self.backlog = Backlog::default();
        for SideChange { record, standing, .. } in
            self.side_changes.all().filter(|side_change| side_change.counts())
        {
            self.backlog.charge(record, *standing, &self.graph.entries()[record.position].signed);
        }
        self.in_force = self.at_head.clone();
        self.side_changes.restrict(&self.graph, &mut self.in_force);
        self.tips = self.live_tips();
        if !self.tips.iter().any(|tip| self.continues_head(*tip)) {
            self.tips.insert(0, self.head);
        }
        endorsed
    }

    fn is_timely(
        &self,
        record: &Record,
        standing: Standing,
        rules: &Catalog,
        evidence: &Evidence,
    ) -> bool {
        let (change, entry) = (&record.change, &self.graph.entries()[record.position]);
        if needs_no_confirmation(change, entry.is_lone) {
            true
        } else if change.approval.is_some() {
            evidence.now.is_some_and(|now| !change.has_expired(now))
                && !self.is_cancelled(record, rules)
        } else {
            evidence.own == Some(entry.hash) || !entry.is_lone && standing == Standing::Full
        }
    }

    /// An admin whom a merge leaves out cannot cancel it. That admin may have kept its removal from
    /// this ledger, by signing it and then taking the signature back.
    fn is_cancelled(&self, record: &Record, rules: &Catalog) -> bool {
        let by_one_who_stays = || {
            let admins = self.graph.catalog_at(record.position).admins;
            admins.values().any(|it| rules.has_cancelled(it.key_data(), record.proposal))
        };
        rules.is_cancelled(&record.change) && (record.change.merge.is_none() || by_one_who_stays())
    }

    /// Whether the job that one admin's change after the head finishes is really done. Each key's
    /// own nodes speak for it.
    fn is_finished(&self, record: &Record, witnesses: &[NodeId], evidence: &Evidence) -> bool {
        let entry = &self.graph.entries()[record.position];
        let is_witnessed = |key: &Key| {
            let committee = &key.placement().committee;
            witnesses.iter().filter(|node| committee.contains(**node)).count()
                >= committee.shape().threshold().into()
        };
        let keys = || record.change.kinds().flat_map(|action| self.at_head.finished_by(action));
        entry.is_lone
            && entry.parent == Some(self.head)
            && evidence
                .bears_out(&self.at_head, &record.change)
                .unwrap_or_else(|| keys().all(is_witnessed))
    }

    /// Admins sign only after a change that they have in force. A revocation shows nothing, since
    /// they put it on whichever branch it fits.
    fn endorsed(&self) -> BTreeSet<Position> {
        let mut endorsed = BTreeSet::new();
        for side_change in self.side_changes.all().filter(|it| it.is_authoritative()) {
            let (change, entry) =
                (&side_change.record.change, &self.graph.entries()[side_change.record.position]);
            let seen =
                change.approval.as_ref().map_or(&change.previous, |approval| &approval.after);
            let seen = seen[..].try_into().ok().and_then(|hash| self.graph.position(hash));
            if !entry.is_lone && !change.only_revokes() {
                let mut earlier = seen.into_iter().flat_map(|at| self.graph.branch(at));
                earlier.find(|at| self.side_changes.get(*at).is_none() || !endorsed.insert(*at));
            }
        }
        endorsed
    }

    fn live_tips(&self) -> Vec<Position> {
        let mut live = HashSet::new();
        for side_change in self.side_changes.all() {
            let (at, entry) =
                (side_change.record.position, &self.graph.entries()[side_change.record.position]);
            // It has no expiry, and may undo what came before it on its branch.
            let goes_on =
                side_change.record.proposal.is_none() && !entry.is_lone && side_change.counts();
            if side_change.is_live() || goes_on && entry.parent.is_some_and(|it| live.contains(&it))
            {
                live.insert(at);
            }
        }
        let (mut tips, mut covered) = (Vec::new(), HashSet::new());
        for side_change in self.side_changes.all().rev() {
            let at = side_change.record.position;
            if !covered.contains(&at) {
                if !live.contains(&at) {
                    continue;
                }
                tips.push(at);
            }
            covered.extend(self.graph.entries()[at].parent);
            // A merge that follows the head is valid by the head's own rules, and by what they allow.
            if self.graph.is_merge(at)
                && (side_change.is_authoritative()
                    || side_change.is_confirmed && self.graph.leads_to(self.head, at))
            {
                covered.extend(self.graph.merged(at));
            }
        }
        tips.reverse();
        tips
    }

    /// Whether confirmed changes lead from the head to `tip`.
    pub(super) fn continues_head(&self, tip: Position) -> bool {
        self.graph.branch(tip).find(|at| !self.confirmed.contains(at)) == Some(self.head)
    }

    /// Moves the head along the changes that every live branch passes through.
    fn step(&mut self, evidence: &Evidence, endorsed: &BTreeSet<Position>) -> bool {
        let (start, tips) = (self.head, self.live_tips());
        let path_to = |tip: Position| {
            let since = self.graph.branch(tip).take_while(|at| *at > start);
            since.collect::<BTreeSet<_>>()
        };
        if !tips.iter().all(|tip| self.graph.leads_to(start, *tip)) {
            return false;
        }
        let common = tips.into_iter().map(path_to).reduce(|one, other| &one & &other);
        for at in common.unwrap_or_default() {
            let Some(SideChange { record, standing, is_confirmed, .. }) = self.side_changes.get(at)
            else {
                break;
            };
            let may_lead = match self.graph.entries()[at].is_lone {
                false => *standing == Standing::Full,
                true => {
                    let is_contradicted =
                        evidence.bears_out(&self.at_head, &record.change) == Some(false);
                    *standing > Standing::None && (!is_contradicted || endorsed.contains(&at))
                }
            };
            if !(may_lead && *is_confirmed) {
                break;
            }
            // The graph has that of every merge and leaf, and sharing it saves a copy of each key.
            self.at_head = match self.graph.kept_catalog(at) {
                Some(kept) => kept.clone(),
                None => self.at_head.after(&record.change).expect("this change applied before"),
            };
            self.head = at;
        }
        self.head != start
    }

    /// Moves the head to a merge that covers it, whichever branch that keeps.
    fn adopt_merge(&mut self) -> bool {
        let merges = self.side_changes.all().rev().filter(|it| it.is_authoritative());
        let mut merges = merges.map(|it| it.record.position).filter(|at| self.graph.is_merge(*at));
        let Some(merge) =
            merges.find(|at| self.may_keep(*at) && self.graph.ancestry([*at])[self.head])
        else {
            return false;
        };
        (self.head, self.at_head) = (merge, self.graph.catalog_at(merge));
        true
    }

    /// A merge by too few admins may have left out revocations, which no later one would bring back.
    pub(super) fn may_keep(&self, tip: Position) -> bool {
        let merges = self.graph.branch(tip).take_while(|at| *at > 0 && !self.is_shared(*at));
        merges.filter(|at| self.graph.is_merge(*at)).all(|at| self.had_enough_admins(at))
    }

    /// Whether enough admins signed a merge, even if it is spent or one has since taken that back.
    fn had_enough_admins(&self, merge: Position) -> bool {
        let record = self.graph.record(merge);
        // One approval can go into several changes, and the head's branch may have another of them.
        let is_twin = record.proposal.is_some_and(|id| {
            let outcome = self.at_head.outcome(id).and_then(|hash| self.graph.position(hash));
            outcome.is_some_and(|at| self.graph.change(at).proposal_id() == Some(id))
        });
        let rules = Catalog { approvals: self.in_force.approvals, ..self.at_head.clone() };
        let afresh =
            SideChanges::new(&rules, Order::Arrival).standing(&Record { proposal: None, ..record });
        is_twin
            || afresh == Standing::Full
            || self
                .side_changes
                .get(merge)
                .is_some_and(|side_change| side_change.standing == Standing::Full)
    }

    fn is_shared(&self, position: Position) -> bool {
        self.side_changes.get(position).is_none() && self.graph.leads_to(position, self.head)
    }
}

/// Whether a change only stops things, in a way that erases nothing that has been used.
pub(super) fn needs_no_confirmation(change: &pb::Change, is_lone: bool) -> bool {
    let is_harmless = |action: &Action| match action {
        Action::DeleteKey(_) | Action::RetireVersion(_) => false,
        Action::AbortKey(_) => is_lone,
        _ => is_revocation(action),
    };
    change.merge.is_none() && (is_lone || change.only_revokes()) && change.kinds().all(is_harmless)
}
