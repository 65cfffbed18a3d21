//! Checks a coordinator's plan, and carries out this node's part of it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::Setting;
use super::dealing::Dealer;
use super::job::{Deals, Job, Progress, Task};
use super::receiving::Receiver;
use super::recent::RecentLinks;
use crate::epoch::link::LinkSecret;
use crate::epoch::message::{RoundStatus, Verdict};
use crate::epoch::record::{Item, Plan};
use crate::epoch::state::State;
use crate::scheme::Step;
use crate::{Committee, NodeId};

/// One execution of a plan at this node, as a dealer, a recipient or both.
pub(super) struct Run {
    job: Job,
    dealer: Option<Dealer>,
    receiver: Option<Receiver>,
    /// The latest that each peer said of this round.
    round_statuses: BTreeMap<NodeId, RoundStatus>,
}

impl std::ops::Deref for Run {
    type Target = Job;

    fn deref(&self) -> &Job {
        &self.job
    }
}

impl Run {
    /// `link` is this node's key in the plan, if the node did offer it. Gives nothing if the node
    /// cannot do what the plan expects of it.
    pub(super) fn new(
        plan: Plan,
        link: Option<Arc<LinkSecret>>,
        setting: &Setting,
        state: &mut State,
    ) -> Option<Self> {
        let source = &state.view.groups.get(&plan.source.unwrap_or(plan.committee))?.committee;
        if plan.cluster != state.roster.cluster || !is_well_formed(&plan, setting.committee, source)
        {
            state.blame(setting.coordinator(), "it sent a malformed plan");
            return None;
        }
        let deals = plan.dealers.contains(&state.me);
        let tasks: Vec<_> = plan.items.iter().map(|item| task(&plan, item, state)).collect();
        let holds_all =
            tasks.iter().all(|task| task.as_ref().is_some_and(|task| task.share.is_some()));
        if usize::from(plan.quorum) < setting.quorum
            || (deals && !holds_all)
            || (link.is_none() && setting.coordinator() != state.me && !deals)
        {
            return None;
        }

        let shape = setting.committee.shape();
        let job = Job {
            digest: plan.digest(),
            step: if plan.source.is_some() { Step::Reshare(shape) } else { Step::Refresh },
            committee: setting.committee.clone(),
            source: source.clone(),
            tasks,
            plan,
        };
        let (dealer, receiver) = (deals.then(|| Dealer::new(&job)), link.map(Receiver::new));
        Some(Self { job, dealer, receiver, round_statuses: BTreeMap::new() })
    }

    pub(super) fn tick(
        &mut self,
        deals: &mut Deals,
        links: &RecentLinks,
        state: &mut State,
    ) -> Progress {
        if let Some(dealer) = &mut self.dealer {
            let worked = dealer.deal(&self.job, state);
            dealer.send(&self.job, links, self.receiver.as_mut(), state);
            if worked {
                return Progress { worked, ..Progress::default() };
            }
        }
        match &mut self.receiver {
            Some(receiver) => receiver.tick(&self.job, deals, links, state),
            None => Progress::default(),
        }
    }

    pub(super) fn receive_round_status(&mut self, from: NodeId, round_status: &RoundStatus) {
        if let Some(dealer) =
            self.dealer.as_mut().filter(|_| round_status.plan == Some(self.job.digest))
        {
            dealer.receive_round_status(from, round_status);
        }
        if self.job.plan.recipient(from).is_some() {
            self.round_statuses.insert(from, round_status.clone());
        }
    }

    pub(super) fn is_computing(&self) -> bool {
        self.receiver.as_ref().is_some_and(Receiver::is_computing)
    }

    /// The dealers that this node still waits for.
    pub(super) fn lacking(&self) -> Vec<NodeId> {
        self.receiver.as_ref().map(|receiver| receiver.lacking(&self.job)).unwrap_or_default()
    }

    /// The signers whose link keys this node cannot confirm.
    pub(super) fn doubted(&self, links: &RecentLinks) -> Vec<NodeId> {
        let signers = self
            .plan
            .signers()
            .filter(|recipient| links.confirm(recipient.node, &recipient.link).is_none());
        signers.map(|recipient| recipient.node).collect()
    }

    /// Whether too few signers remain for a certificate.
    pub(super) fn is_hopeless(&self, own: Option<&Verdict>, state: &State) -> bool {
        let remaining =
            self.plan.signers().filter(|recipient| !self.is_out(recipient.node, own, state));
        self.dealer.as_ref().is_some_and(Dealer::has_failed)
            || remaining.count() < self.plan.quorum.into()
    }

    /// Why this node gives up a hopeless run: the signers that left it without a reason.
    pub(super) fn give_up_verdict(&self, state: &State) -> Verdict {
        let signers = self.plan.signers().map(|recipient| recipient.node);
        Verdict::Complaint {
            dealers: Vec::new(),
            signers: signers.filter(|node| self.has_quit(*node, state)).collect(),
        }
    }

    /// Whether a dealer has left without dealing to this node.
    pub(super) fn is_deserted(&self, state: &State) -> bool {
        self.lacking().into_iter().any(|dealer| self.has_left(dealer, state))
    }

    /// Whether a dealer that this node waits for, or too many signers, have said nothing for
    /// `silence`. A large run's timeout would take far longer to show that they are down.
    pub(super) fn is_stranded(&self, silence: Duration, state: &State) -> bool {
        let is_up = |node: NodeId| state.is_heard_within(node, silence);
        !self.lacking().into_iter().all(is_up)
            || self.plan.signers().filter(|it| is_up(it.node)).count() < self.plan.quorum.into()
    }

    /// The nodes that held the run up, as far as this one can tell.
    pub(super) fn missed(&self, own: Option<&Verdict>, state: &State) -> Vec<NodeId> {
        let lacking = self.lacking();
        if !lacking.is_empty() {
            return lacking;
        }
        let batch = match own {
            Some(Verdict::Complaint { dealers, signers }) => {
                return [&dealers[..], signers].concat();
            }
            Some(Verdict::Ready { id, .. }) => state.store.batches.get(id),
            _ => None,
        };
        let did_its_part = |node: &NodeId| match batch {
            Some(batch) => batch.acks.contains_key(node),
            None => *node == state.me || matches!(self.verdict(*node), Some(Verdict::Ready { .. })),
        };
        self.plan
            .signers()
            .map(|recipient| recipient.node)
            .filter(|node| !did_its_part(node))
            .collect()
    }

    fn verdict(&self, node: NodeId) -> Option<&Verdict> {
        self.round_statuses.get(&node)?.verdict.as_ref()
    }

    fn has_left(&self, node: NodeId, state: &State) -> bool {
        state
            .round_status_of(node, self.plan.committee)
            .is_some_and(|round_status| round_status.has_left(self.plan.round))
    }

    fn has_quit(&self, node: NodeId, state: &State) -> bool {
        self.verdict(node).is_none() && self.has_left(node, state)
    }

    fn is_out(&self, node: NodeId, own: Option<&Verdict>, state: &State) -> bool {
        if node == state.me {
            return self.receiver.is_none() || disagrees(own, None);
        }
        // A signer that was ready may yet acknowledge, whatever round it is in.
        disagrees(self.verdict(node), own) || self.has_quit(node, state)
    }
}

fn is_well_formed(plan: &Plan, committee: &Committee, source: &Committee) -> bool {
    plan.dealers.len() == usize::from(source.shape().threshold())
        && plan.dealers.is_sorted_by(|a, b| a < b)
        && plan.dealers.iter().all(|node| source.contains(*node))
        && plan.recipients.is_sorted_by(|a, b| a.node < b.node)
        && plan.recipients.iter().all(|recipient| committee.contains(recipient.node))
        && plan.signers().count() >= plan.quorum.into()
        && !plan.items.is_empty()
        && plan.items.is_sorted_by(|a, b| a.key < b.key)
}

/// A run starts from the latest sharing that this node knows to be certified, adds one to its epoch,
/// and ends where this node's own roster says. So a coordinator chooses none of those.
fn task(plan: &Plan, item: &Item, state: &State) -> Option<Task> {
    let head = state.view.heads.get(&item.key)?;
    let share = state.share_for_run(item.key, head).cloned();
    let agreed = item.parent == head.sharing
        && Some(item.epoch) == head.order.epoch.checked_add(1)
        && (plan.committee, item.placement) == head.destination
        && plan.source == head.is_moving().then_some(head.holders)
        && !state.benched.contains_key(&item.key)
        && (share.is_some() || head.is_moving());
    let scheme = state.roster.keys[&item.key].scheme.clone();
    agreed.then(|| Task { scheme, parent: head.clone(), share })
}

/// Whether a verdict rules its sender out of a quorum with this node's.
fn disagrees(theirs: Option<&Verdict>, own: Option<&Verdict>) -> bool {
    match (theirs, own) {
        (Some(Verdict::Complaint { .. }), _) => true,
        (Some(Verdict::Ready { id: theirs, .. }), Some(Verdict::Ready { id, .. })) => theirs != id,
        _ => false,
    }
}
