//! One node's part in one round: it joins, gets a plan, and sees the run through or gives up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use quorate_rate::TokenBucket;

use super::job::Deals;
use super::outcome::Outcome;
use super::pace::Pace;
use super::planner::Planner;
use super::recent::{RECENT_LINKS, RecentLinks};
use super::run::Run;
use super::{Setting, coordinator, publish};
use crate::NodeId;
use crate::codec::Nonce;
use crate::epoch::clock::{between_scans, doubled, millis, work};
use crate::epoch::link::LinkSecret;
use crate::epoch::message::{Claim, Join, Message, RoundStatus, Verdict};
use crate::epoch::record::Plan;
use crate::epoch::state::{Rotation, State};

/// Uncertified runs of one coordinator that a node acknowledges before it backs off.
const FREE_ATTEMPTS: usize = 2;

/// How a round ended for this node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    /// Nothing more can come of the round.
    Over,
    TimedOut,
}

/// This node's state in one round of one committee.
pub(super) struct Attempt {
    pub round_status: RoundStatus,
    /// The deals received so far, which may overtake the plan.
    pub deals: Deals,
    /// The others finished without this node.
    pub certified: bool,
    nonce: Nonce,
    /// What the last join was made from.
    joined: Option<(u64, u64, bool, bool)>,
    rejoin_at: Duration,
    /// The link keys that this node offered to receive under.
    offered: Vec<Arc<LinkSecret>>,
    links: RecentLinks,
    gathered_at: Option<Duration>,
    repeat_at: Duration,
    repeats: u32,
    plan_repeats: BTreeMap<NodeId, TokenBucket>,
    stage: Stage,
}

/// Whether this node awaits the plan, runs it, or has refused it.
enum Stage {
    Waiting,
    Running { run: Box<Run>, planned_at: Duration, active_at: Duration },
    Refused,
}

impl Attempt {
    pub(super) fn new(setting: &Setting, state: &mut State) -> Self {
        let (committee, round) = (setting.id, setting.round);
        let round_status =
            RoundStatus { committee, round, open: true, plan: None, lacks: vec![], verdict: None };
        publish(round_status.clone(), state);
        Self {
            round_status,
            deals: BTreeMap::new(),
            certified: false,
            nonce: Nonce::random(&mut state.rng),
            joined: None,
            rejoin_at: Duration::ZERO,
            offered: Vec::new(),
            links: RecentLinks::default(),
            gathered_at: None,
            repeat_at: state.clock.after(millis(150)),
            repeats: 0,
            plan_repeats: BTreeMap::new(),
            stage: Stage::Waiting,
        }
    }

    pub(super) fn planned_at(&self) -> Option<Duration> {
        let Stage::Running { planned_at, .. } = self.stage else { return None };
        Some(planned_at)
    }

    /// Whether the node has every dealing, and needs only time.
    pub(super) fn is_computing(&self) -> bool {
        matches!(&self.stage, Stage::Running { run, .. } if run.is_computing())
    }

    pub(super) fn tick(
        &mut self,
        setting: &Setting,
        pace: &Pace,
        planner: &mut Planner,
        outcome: &mut Option<Outcome>,
        state: &mut State,
    ) -> Option<End> {
        self.gather(setting, state);
        if state.clock.reached(self.repeat_at) {
            self.repeat(setting, state);
        }
        if matches!(self.stage, Stage::Waiting) {
            self.join(setting, pace, planner, state);
            if let Some(end) = self.await_plan(setting, planner, state) {
                return Some(end);
            }
        }
        let (run, planned_at, active_at) = match &mut self.stage {
            Stage::Waiting => return None,
            Stage::Refused => return Some(End::Over),
            Stage::Running { run, planned_at, active_at } => (run, *planned_at, active_at),
        };

        let progress = run.tick(&mut self.deals, &self.links, state);
        if let Some(new) = progress.outcome {
            *outcome = Some(new);
        }
        if let Some(verdict) = progress.verdict {
            self.round_status.verdict = Some(verdict);
            publish(self.round_status.clone(), state);
        }
        if progress.worked {
            // The clock stands still within a tick, so the wait starts at the next one.
            *active_at = Duration::MAX;
            state.clock.wake_now();
            return None;
        }
        *active_at = state.clock.now.min(*active_at);
        // News of a link key takes no work, so there is no need to wait out the round for it.
        let signers = run.doubted(&self.links);
        if self.round_status.verdict.is_none()
            && !signers.is_empty()
            && state.clock.reached(planned_at + setting.timeout(Duration::ZERO) / 2)
        {
            self.round_status.verdict = Some(Verdict::Complaint { dealers: Vec::new(), signers });
            publish(self.round_status.clone(), state);
        }
        let timeout = setting.timeout(work(run.plan.items.len(), setting.committee.shape()));
        if self.certified || run.is_hopeless(self.round_status.verdict.as_ref(), state) {
            self.round_status.verdict.get_or_insert_with(|| run.give_up_verdict(state));
            return Some(End::Over);
        }
        let silence = setting.silence();
        let timed_out = state.clock.reached(*active_at + timeout)
            || (state.clock.now >= planned_at + silence && run.is_stranded(silence, state));
        let deserted = run.is_deserted(state);
        if (timed_out || deserted) && self.round_status.verdict.is_none() {
            self.round_status.verdict = Some(Verdict::Complaint {
                dealers: run.lacking(),
                signers: run.doubted(&self.links),
            });
        }
        timed_out.then_some(End::TimedOut).or(deserted.then_some(End::Over))
    }

    pub(super) fn receive_plan(&mut self, plan: Plan, setting: &Setting, state: &mut State) {
        if !matches!(self.stage, Stage::Waiting) {
            return;
        }
        self.gathered_at.get_or_insert(state.clock.now);
        self.gather(setting, state);
        let recipient = plan.recipient(state.me).filter(|recipient| recipient.nonce == self.nonce);
        let link = recipient
            .and_then(|recipient| self.offered.iter().find(|own| own.public == recipient.link));
        self.stage = match Run::new(plan, link.cloned(), setting, state) {
            Some(run) => {
                self.round_status.plan = Some(run.digest);
                state.gossip.round_statuses.insert(setting.id, self.round_status.clone());
                let now = state.clock.now;
                Stage::Running { run: Box::new(run), planned_at: now, active_at: now }
            }
            None => Stage::Refused,
        };
        self.offered.clear();
        self.repeats = 0;
        self.repeat_at = state.clock.after(millis(150) + setting.work / 4);
    }

    pub(super) fn receive_round_status(&mut self, from: NodeId, round_status: &RoundStatus) {
        if let Stage::Running { run, .. } = &mut self.stage {
            run.receive_round_status(from, round_status);
        }
    }

    /// Answers a join that comes after the plan.
    pub(super) fn repeat_plan(&mut self, to: NodeId, state: &mut State) {
        if let Stage::Running { run, .. } = &self.stage
            && coordinator(&state.view.groups[&run.plan.committee].committee, run.plan.round)
                == state.me
        {
            let gap = millis(100 + run.plan.items.len() as u64 / 10);
            if self.plan_repeats.entry(to).or_default().allow(state.clock.now, gap, 1) {
                state.send(to, &Message::Plan(run.plan.clone()));
            }
        }
    }

    pub(super) fn missed(&self, setting: &Setting, state: &State) -> Vec<NodeId> {
        match &self.stage {
            Stage::Running { run, .. } => run.missed(self.round_status.verdict.as_ref(), state),
            _ => [setting.coordinator()].into_iter().filter(|node| *node != state.me).collect(),
        }
    }

    fn gather(&mut self, setting: &Setting, state: &State) {
        let here = |round_status: &RoundStatus| round_status.round >= setting.round;
        let members = setting.committee.members().iter().copied();
        let come = |node: &NodeId| {
            *node == state.me || state.round_status_of(*node, setting.id).is_some_and(here)
        };
        if self.gathered_at.is_none() && members.filter(come).count() < setting.quorum {
            return;
        }
        // A join from before a long wait may have found the coordinator down.
        self.joined.take_if(|_| self.gathered_at.is_none() && self.repeats > 0);
        self.gathered_at.get_or_insert(state.clock.now);
        self.links.update(setting.id, state);
    }

    /// Says again what may have been lost.
    fn repeat(&mut self, setting: &Setting, state: &mut State) {
        match &self.stage {
            Stage::Running { run, .. } => self.round_status.lacks = run.lacking(),
            _ if self.gathered_at.is_some() => self.joined = None,
            _ => {}
        }
        publish(self.round_status.clone(), state);
        self.repeats += 1;
        let delay = match self.gathered_at {
            Some(_) => millis(150) + setting.work / 4,
            None => doubled(millis(150), self.repeats).min(millis(2_000)),
        };
        self.repeat_at = state.clock.after(delay);
    }

    fn join(&mut self, setting: &Setting, pace: &Pace, planner: &mut Planner, state: &mut State) {
        let receives = setting.committee.contains(state.me)
            && state.can_write()
            && (state.excused.contains(&setting.id) || !is_backing_off(setting, state));
        let link = state.links.current().clone();
        let next_epoch = pace.next_epoch(state);
        let is_rested = state.clock.reached(next_epoch);
        let basis = Some((state.revision, link.public.generation(), receives, is_rested));
        if self.joined == basis
            || (receives && state.rotation != Rotation::Done)
            || !state.clock.reached(self.rejoin_at)
        {
            return;
        }
        self.joined = basis;
        self.rejoin_at = state.clock.now + between_scans(state.view.groups[&setting.id].keys.len());
        self.offered.retain(|old| self.gathered_at.is_some() && old.public != link.public);
        self.offered.truncate(RECENT_LINKS - 1);
        if receives {
            self.offered.insert(0, link.clone());
        }

        let group = &state.view.groups[&setting.id];
        // A round for a move is no reason to refresh the other keys early.
        let soon = state.clock.now.saturating_add(state.roster.interval / 4);
        let wants_refresh = group.keys.iter().any(|key| pace.allows(*key, state))
            && (group.move_due().is_none() || group.refresh_due().is_some_and(|due| due <= soon));
        let mut claims: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for key in group.keys.iter().filter(|key| !state.benched.contains_key(key)) {
            let head = &state.view.heads[key];
            let held = state.share_for_run(*key, head).is_some();
            if head.is_moving() || (held && (!wants_refresh || pace.allows(*key, state))) {
                claims.entry((head.sharing, head.destination.1, held)).or_default().push(*key);
            }
        }
        let claim = |((parent, placement, held), keys)| Claim { parent, placement, held, keys };
        let join = Join {
            committee: setting.id,
            round: setting.round,
            nonce: self.nonce,
            receives,
            wants_refresh,
            claims: claims.into_iter().map(claim).collect(),
        };
        match setting.coordinator() {
            node if node == state.me => planner.receive_join(node, link.public.clone(), join),
            node => state.send(node, &Message::Join(join)),
        }
    }

    fn await_plan(
        &mut self,
        setting: &Setting,
        planner: &mut Planner,
        state: &mut State,
    ) -> Option<End> {
        let gathered_at = self.gathered_at?;
        let coordinator = setting.coordinator();
        let members = setting.committee.members();
        let round_statuses =
            || members.iter().filter_map(|node| state.round_status_of(*node, setting.id));
        let staying = members.len()
            - round_statuses().filter(|round_status| round_status.has_left(setting.round)).count();
        let theirs = state.round_status_of(coordinator, setting.id);
        if staying < setting.quorum
            || theirs.is_some_and(|round_status| round_status.has_left(setting.round))
        {
            return Some(End::Over);
        }
        // Stragglers get a moment, and longer if a large run has kept them busy.
        let grace = doubled(millis(100), setting.slowness.min(3)) + setting.work / 4;
        let timeout = setting.timeout(setting.work / 4);
        if coordinator != state.me {
            let absent = theirs.is_none_or(|round_status| round_status.round < setting.round);
            if absent && (!state.is_alive(coordinator) || state.clock.reached(gathered_at + grace))
            {
                return Some(End::Over);
            }
            let is_down = !absent && !state.is_heard_within(coordinator, setting.silence());
            return (is_down || state.clock.reached(gathered_at + timeout))
                .then_some(End::TimedOut);
        }

        // Members that are running a plan got it from this node before it restarted.
        let planned = round_statuses().filter(|round_status| {
            round_status.round == setting.round && round_status.plan.is_some()
        });
        if planned.count() > members.len() - setting.quorum {
            return Some(End::Over);
        }
        let ready =
            planner.has_heard_all(setting, state) || state.clock.reached(gathered_at + grace);
        if let Some(plan) = ready.then(|| planner.plan(setting, state)).flatten() {
            let message = Message::Plan(plan.clone());
            for node in planner.joined(setting.round).filter(|node| *node != coordinator) {
                state.send(node, &message);
            }
            self.receive_plan(plan, setting, state);
            return None;
        }
        state.clock.reached(gathered_at + timeout / 2).then_some(End::Over)
    }
}

/// Each acknowledged sharing must be kept until a later one is certified. So the wait doubles with
/// each that a coordinator leaves uncertified, and their number grows only with the logarithm of
/// time. Counting by coordinator keeps a bad one from using up a good one's turn.
fn is_backing_off(setting: &Setting, state: &mut State) -> bool {
    let pending = state.store.batches.values().filter(|batch| {
        let plan = &batch.record.plan;
        !batch.certified
            && plan.committee == setting.id
            && usize::from(plan.quorum) == setting.quorum
            && coordinator(setting.committee, plan.round) == setting.coordinator()
    });
    let times: Vec<_> = pending.map(|batch| batch.since).collect();
    let (Some(excess), Some(last)) = (times.len().checked_sub(FREE_ATTEMPTS), times.iter().max())
    else {
        return false;
    };
    !state.clock.reached(last.saturating_add(doubled(millis(1_000) + setting.work, excess as u32)))
}
