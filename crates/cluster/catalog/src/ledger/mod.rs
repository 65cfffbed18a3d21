//! The verified history of changes, and what of it is in force.
//! `docs/design/catalog.md` has the rules.
//!
//! [`graph`] decides whether a change is valid, [`side_changes`] what standing it has off the
//! head's branch, and [`head`] whether it is confirmed and the head moves on. [`intake`] limits
//! what is stored.

mod graph;
mod head;
mod intake;
mod merge;
mod pages;
mod reversals;
mod side_changes;

use std::collections::{BTreeMap, BTreeSet};

use quorate_protocol::NodeId;

pub(super) use self::graph::Graph;
use self::graph::Position;
pub(super) use self::graph::Trust;
pub use self::head::{Evidence, OwnShares};
use self::intake::Backlog;
pub use self::intake::Received;
pub use self::merge::{Branch, MergeEffect};
pub use self::pages::Page;
use self::side_changes::{Order, SideChanges};
use super::{Action, Catalog, ChangeError, ChangeHash, ProposalId};
use crate::pb::{self, SignedChange};

/// How many branches are tried for a revocation.
const MAX_BASES: usize = 64;

/// The history of changes, and the catalog that is in force by it.
#[derive(Clone, Debug)]
pub struct Ledger {
    graph: Graph,
    /// The last change that is in force whole, and the catalog after it.
    head: Position,
    at_head: Catalog,
    /// The confirmed changes that are not the head's ancestors. Once confirmed, a change stays so.
    confirmed: BTreeSet<Position>,
    /// The rest follows from those.
    side_changes: SideChanges,
    backlog: Backlog,
    /// The nodes' heads when the ledger last settled.
    heard: Option<BTreeMap<NodeId, ChangeHash>>,
    tips: Vec<Position>,
    in_force: Catalog,
}

impl Ledger {
    /// Starts from a founding change. It vouches for itself, so the caller must have it, or the
    /// hash of a later change, from someone it trusts.
    pub fn found(signed: SignedChange) -> Result<Self, ChangeError> {
        Ok(Self::at(Graph::found(signed)?, Some(0), BTreeSet::new()))
    }

    /// Adds one page of a whole history to `so_far`, which is `None` before the first page. It
    /// takes each valid change on trust, so the caller must check the head, or choose one with
    /// [`Self::anchored`].
    pub fn continued(so_far: Option<Self>, page: Vec<SignedChange>) -> Result<Self, ChangeError> {
        let mut changes = page.into_iter();
        let graph = match so_far {
            Some(ledger) => ledger.graph,
            None => Graph::found(changes.next().ok_or(ChangeError::Gap)?)?,
        };
        let graph = changes.try_fold(graph, |graph, signed| graph.replay(signed, Trust::None))?;
        Ok(Self::at(graph, None, BTreeSet::new()))
    }

    /// The same history with its head at a change that an admin has vouched for.
    pub fn anchored(self, head: ChangeHash) -> Option<Self> {
        Self::stored(self.graph, Some(head), [])
    }

    /// Rebuilds a ledger from its file. With no `head`, the history is from before heads were
    /// recorded.
    pub(super) fn stored(
        graph: Graph,
        head: Option<ChangeHash>,
        confirmed: impl IntoIterator<Item = ChangeHash>,
    ) -> Option<Self> {
        let head = match head {
            Some(hash) => Some(graph.position(hash)?),
            None => None,
        };
        let confirmed = confirmed.into_iter().filter_map(|hash| graph.position(hash)).collect();
        Some(Self::at(graph, head, confirmed))
    }

    fn at(graph: Graph, head: Option<Position>, mut confirmed: BTreeSet<Position>) -> Self {
        let head = head.unwrap_or_else(|| {
            confirmed.extend(0..graph.entries().len());
            graph.last_sole_tip()
        });
        let at_head = graph.catalog_at(head);
        let (side_changes, in_force) =
            (SideChanges::new(&at_head, Order::Arrival), at_head.clone());
        let mut ledger = Self {
            graph,
            head,
            at_head,
            confirmed,
            side_changes,
            backlog: Backlog::default(),
            heard: None,
            tips: Vec::new(),
            in_force,
        };
        ledger.review(&Evidence::none());
        ledger
    }

    /// What is in force: the head's catalog, less what live branches restrict.
    pub fn catalog(&self) -> &Catalog {
        &self.in_force
    }

    /// Whether there is a live change that the head has not taken in.
    pub fn is_forked(&self) -> bool {
        self.tips != [self.head]
    }

    /// The last change of each live branch.
    pub fn tips(&self) -> impl Iterator<Item = ChangeHash> {
        self.tips.iter().map(|at| self.hash(*at))
    }

    /// The catalog after a change, without what other branches restrict.
    pub fn catalog_at(&self, hash: ChangeHash) -> Option<Catalog> {
        Some(self.graph.catalog_at(self.graph.position(hash)?))
    }

    /// The catalogs that a revocation may follow, the head's own branch first.
    pub fn bases(&self) -> impl Iterator<Item = Catalog> {
        let own = self.tips.iter().copied().find(|tip| self.continues_head(*tip));
        let others =
            self.tips.iter().copied().filter(move |tip| Some(*tip) != own && *tip != self.head);
        let all = own.into_iter().chain([self.head]).chain(others).take(MAX_BASES);
        all.map(|at| self.graph.catalog_at(at))
    }

    /// Whether the change is stored, on any branch.
    pub fn contains(&self, hash: ChangeHash) -> bool {
        self.graph.position(hash).is_some()
    }

    /// Whether a change is the head or one of its ancestors.
    pub fn descends_from(&self, hash: ChangeHash) -> bool {
        self.graph.position(hash).is_some_and(|at| self.graph.ancestry([self.head])[at])
    }

    /// Whether a change has its whole effect. Off the head's branch only a revocation can.
    pub fn is_in_force(&self, hash: ChangeHash) -> bool {
        let Some(at) = self.graph.position(hash) else { return false };
        self.graph.leads_to(at, self.head) || {
            let change = self.graph.change(at);
            change.only_revokes() && change.kinds().all(|action| self.in_force.reflects(action))
        }
    }

    /// Whether a change is stored, and waits for the clock, the shares or the word of other nodes.
    pub fn awaits_confirmation(&self, hash: ChangeHash) -> bool {
        let side_change = self.graph.position(hash).and_then(|at| self.side_changes.get(at));
        side_change.is_some_and(|side_change| {
            let (at, is_unconfirmed) = (side_change.record.position, !side_change.is_confirmed);
            side_change.counts() && (is_unconfirmed || self.graph.leads_to(self.head, at))
        })
    }

    /// Every change, ancestors first.
    pub fn changes(&self) -> impl ExactSizeIterator<Item = &SignedChange> {
        self.graph.entries().iter().map(|entry| &entry.signed)
    }

    /// The head and its ancestors, in the order of [`Self::changes`].
    pub fn history(&self) -> impl Iterator<Item = &SignedChange> {
        let all = self.changes().zip(self.graph.ancestry([self.head]));
        all.filter_map(|(signed, is_ancestor)| is_ancestor.then_some(signed))
    }

    /// The changes on the head's branch that are not `earlier` or its ancestors there, oldest first.
    pub fn adopted_since(&self, earlier: ChangeHash) -> Vec<&SignedChange> {
        let earlier = self.graph.position(earlier).unwrap_or(0);
        let new = self.graph.branch(self.head).take_while(|at| !self.graph.leads_to(*at, earlier));
        let mut new: Vec<_> = new.map(|at| &self.graph.entries()[at].signed).collect();
        new.reverse();
        new
    }

    pub(super) fn confirmed(&self) -> impl Iterator<Item = ChangeHash> {
        self.confirmed.iter().map(|at| self.hash(*at))
    }

    /// Changes whenever what is stored of the ledger does.
    pub fn revision(&self) -> (usize, ChangeHash, usize) {
        (self.changes().len(), self.at_head.head, self.confirmed.len())
    }

    /// The catalog after a change that follows `base`, whoever signs it.
    pub fn preview(&self, base: &Catalog, change: &pb::Change) -> Result<Catalog, ChangeError> {
        Ok(self.graph.apply(base.clone(), change)?.0)
    }

    /// Checks that a proposal could still take effect, and returns the catalog that it would follow.
    pub fn check_proposal(&self, change: &pb::Change, now: u64) -> Result<Catalog, ChangeError> {
        self.in_force.check_proposal(change, now)?;
        if change.is_placed() {
            return self.check_merge(change);
        }
        let after = change
            .approval
            .as_ref()
            .and_then(|it| self.graph.position(it.after[..].try_into().ok()?));
        // A revocation holds on any branch, so nothing that is piled on its own can keep it out.
        let base = match after
            .filter(|at| change.only_revokes() && self.side_changes.get(*at).is_some())
        {
            Some(beside) => self.graph.catalog_at(beside),
            None => self.at_head.clone(),
        };
        let (sequence, previous) = (base.sequence + 1, base.head.to_vec());
        self.preview(&base, &pb::Change { sequence, previous, ..change.clone() }).map(|_| base)
    }

    /// The change by which a proposal has taken effect.
    pub fn outcome(&self, proposal: ProposalId) -> Option<ChangeHash> {
        let copies = self
            .side_changes
            .all()
            .filter(|it| it.record.proposal == Some(proposal) && it.is_live());
        let beside = copies.map(|it| self.hash(it.record.position)).next();
        self.at_head.outcome(proposal).or(beside)
    }

    /// The actions that lead to one of `ends` and to none of `starts`, oldest first.
    pub fn actions_between(
        &self,
        starts: impl IntoIterator<Item = ChangeHash>,
        ends: impl IntoIterator<Item = ChangeHash>,
    ) -> Vec<Action> {
        let find = |hash| self.graph.position(hash);
        let between = self
            .graph
            .between(starts.into_iter().filter_map(find), ends.into_iter().filter_map(find));
        let changes = between.into_iter().map(|at| self.graph.change(at));
        changes.flat_map(|change| change.actions).filter_map(|action| action.kind).collect()
    }

    fn hash(&self, position: Position) -> ChangeHash {
        self.graph.entries()[position].hash
    }
}
