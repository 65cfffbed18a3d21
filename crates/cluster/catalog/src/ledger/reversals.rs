//! The restrictions that a later change on their own branch has undone.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::graph::{Graph, Position};
use super::side_changes::SideChange;
use crate::pb;
use crate::subject::Subject;
use crate::{Action, Catalog, ProposalId};

/// What an action sets, so that a later one takes its place.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Slot {
    Subject(Subject),
    Retirement(Vec<u8>),
}

/// An index of the side changes that can undo an earlier restriction.
pub(super) struct Reversals<'a> {
    by_slot: BTreeMap<Slot, Vec<&'a SideChange>>,
    /// A proposal may stand on several branches, and be undone after any of its copies.
    copies: HashMap<ProposalId, Vec<Position>>,
    /// Each side change's range starts with itself, and holds the starts of those on its branch
    /// after it.
    spans: HashMap<Position, Range<usize>>,
}

impl<'a> Reversals<'a> {
    /// Ancestors come first in `side_changes`.
    pub(super) fn among(graph: &Graph, side_changes: &'a [SideChange], catalog: &Catalog) -> Self {
        let (mut by_slot, mut copies) =
            (BTreeMap::<_, Vec<&SideChange>>::new(), HashMap::<_, Vec<_>>::new());
        for side_change in side_changes {
            side_change
                .record
                .proposal
                .inspect(|id| copies.entry(*id).or_default().push(side_change.record.position));
            let is_timely = side_change.is_confirmed || side_change.record.proposal.is_none();
            let reversals =
                side_change.restrictions(graph).filter(|action| is_timely && reverses(action));
            for slot in reversals.flat_map(|action| slots(catalog, action)) {
                let listed = by_slot.entry(slot).or_default();
                if listed.last().is_none_or(|last| !std::ptr::eq(*last, side_change)) {
                    listed.push(side_change);
                }
            }
        }
        Self { by_slot, copies, spans: spans(graph, side_changes) }
    }

    /// `action` sets one thing only.
    pub(super) fn undo(
        &self,
        catalog: &Catalog,
        side_change: &SideChange,
        action: &Action,
    ) -> bool {
        let slot = can_be_undone(action).then(|| slots(catalog, action).pop()).flatten();
        let own = [side_change.record.position];
        let copies = side_change.record.proposal.map_or(&own[..], |id| &self.copies[&id]);
        slot.and_then(|slot| self.by_slot.get(&slot)).into_iter().flatten().any(|later| {
            let start = self.spans[&later.record.position].start;
            let follows = |at| self.spans[at].start < start && start < self.spans[at].end;
            copies.iter().any(follows) && later.outranks(side_change)
        })
    }
}

/// Splits an action, so that each part can be undone alone.
pub(super) fn one_slot_each(action: &Action) -> Vec<Action> {
    let each = |grant: &pb::Grant, kind: fn(pb::Grant) -> Action| {
        let operations =
            grant.parse().into_iter().flat_map(|(_, _, operations, _)| operations.iter());
        let part =
            |may: pb::Operation| kind(pb::Grant { operations: vec![may.into()], ..grant.clone() });
        operations.map(part).collect()
    };
    match action {
        Action::Grant(grant) => each(grant, Action::Grant),
        Action::Withdraw(grant) => each(grant, Action::Withdraw),
        &Action::Configure(pb::Configure { default_threshold, refresh_interval_ms, approvals }) => {
            [
                pb::Configure { default_threshold, ..Default::default() },
                pb::Configure { refresh_interval_ms, ..Default::default() },
                pb::Configure { approvals, ..Default::default() },
            ]
            .map(Action::Configure)
            .into()
        }
        _ => vec![action.clone()],
    }
}

fn slots(catalog: &Catalog, action: &Action) -> Vec<Slot> {
    match action {
        Action::RetireVersion(version) => vec![Slot::Retirement(version.id.clone())],
        _ => catalog.subjects(action).into_iter().map(Slot::Subject).collect(),
    }
}

fn reverses(action: &Action) -> bool {
    matches!(action, Action::ResumeClient(_) | Action::EnableKey(_)) || sets_terms(action)
}

fn can_be_undone(action: &Action) -> bool {
    match action {
        Action::SuspendClient(_) | Action::DisableKey(_) | Action::DeleteKey(_) => true,
        // Withdrawing from all keys also takes the grants on single keys.
        Action::Withdraw(grant) => !matches!(grant.scope, Some(pb::grant::Scope::AllKeys(_))),
        Action::Configure(settings) => settings.approvals.is_none(),
        _ => sets_terms(action),
    }
}

fn sets_terms(action: &Action) -> bool {
    matches!(
        action,
        Action::Grant(_)
            | Action::Configure(_)
            | Action::RetireVersion(_)
            | Action::SetQuorum(_)
            | Action::SetRecovery(_)
    )
}

/// Numbers the side changes depth first, so that one comparison shows whether one follows another.
fn spans(graph: &Graph, side_changes: &[SideChange]) -> HashMap<Position, Range<usize>> {
    let links = || {
        side_changes
            .iter()
            .map(|it| (it.record.position, graph.entries()[it.record.position].parent))
    };
    let mut sizes = HashMap::<Position, usize>::new();
    for (at, parent) in links().rev() {
        let size = *sizes.entry(at).or_insert(1);
        parent.inspect(|parent| *sizes.entry(*parent).or_insert(1) += size);
    }
    let (mut spans, mut free, mut free_for_roots) = (HashMap::new(), HashMap::new(), 0);
    for (at, parent) in links() {
        let next = parent.and_then(|parent| free.get_mut(&parent)).unwrap_or(&mut free_for_roots);
        let span = *next..*next + sizes[&at];
        *next = span.end;
        free.insert(at, span.start + 1);
        spans.insert(at, span);
    }
    spans
}
