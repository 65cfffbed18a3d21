//! When a committee runs, and who coordinates.
//!
//! Each committee counts rounds, and its members coordinate them in turn. A node joins the round
//! that `k` members have reached, and starts that round's timer once a quorum has. So bad nodes can
//! neither push the count nor hurry good ones past a good coordinator.

mod attempt;
mod dealing;
mod grace_period;
mod job;
mod outcome;
mod pace;
mod planner;
mod receiving;
mod recent;
mod run;

use std::time::Duration;

use self::attempt::{Attempt, End};
use self::grace_period::GracePeriod;
use self::outcome::Outcome;
use self::pace::Pace;
use self::planner::Planner;
use super::clock::{doubled, millis, work};
use super::gossip::SILENCE;
use super::message::{Deal, Join, RoundStatus};
use super::record::{Plan, Record};
use super::state::State;
use super::{Alarm, LinkPublic};
use crate::{Committee, CommitteeId, NodeId};

/// The furthest that fewer than `k` members can draw this node in one failed round.
const MAX_JUMP: u64 = 1 << 16;
/// Timeouts double at most this often.
const MAX_SLOWNESS: u32 = 6;

/// One committee's rounds, as seen by a member or by a holder of keys that move to it.
pub(super) struct Rounds {
    id: CommitteeId,
    committee: Committee,
    /// The round that this node is in, or last was in.
    pub round: u64,
    attempt: Option<Attempt>,
    outcome: Option<Outcome>,
    pace: Pace,
    planner: Planner,
    grace_period: GracePeriod,
    /// A later round that too many members have gone on to for any earlier one to succeed.
    jump: Option<u64>,
    failures: u32,
    slowness: u32,
    closed_at: Duration,
    /// Keys that a refresh left behind must not keep the committee trying without pause.
    rest_until: Duration,
    rests: u32,
    /// The members whose part in the last failed round was missing.
    missed: Vec<NodeId>,
}

/// What an attempt needs to know of its committee.
struct Setting<'a> {
    id: CommitteeId,
    committee: &'a Committee,
    round: u64,
    quorum: usize,
    work: Duration,
    slowness: u32,
}

impl Setting<'_> {
    fn coordinator(&self) -> NodeId {
        coordinator(self.committee, self.round)
    }

    fn timeout(&self, work: Duration) -> Duration {
        timeout(work, self.slowness)
    }

    fn silence(&self) -> Duration {
        silence(self.work, self.slowness)
    }
}

/// Machines differ far more in speed than networks do in delay.
fn timeout(work: Duration, slowness: u32) -> Duration {
    doubled(millis(600), slowness.min(3)) + doubled(work * 3, slowness)
}

/// The silence after which a member is taken to be down.
fn silence(work: Duration, slowness: u32) -> Duration {
    SILENCE + doubled(work / 8, slowness)
}

fn coordinator(committee: &Committee, round: u64) -> NodeId {
    committee.members()[(round % u64::from(committee.shape().nodes())) as usize]
}

impl Rounds {
    pub(super) fn new(id: CommitteeId, state: &State) -> Self {
        let plans = state.store.batches.values().map(|batch| &batch.record.plan);
        let stored = plans.filter(|plan| plan.committee == id).map(|plan| plan.round);
        Self {
            id,
            committee: state.view.groups[&id].committee.clone(),
            round: stored.fold(state.links.saved_round(id), u64::max),
            attempt: None,
            outcome: None,
            pace: Pace::default(),
            planner: Planner::default(),
            grace_period: GracePeriod::default(),
            jump: None,
            failures: 0,
            slowness: 0,
            closed_at: Duration::ZERO,
            rest_until: Duration::ZERO,
            rests: 0,
            missed: Vec::new(),
        }
    }

    pub(super) fn tick(&mut self, state: &mut State) {
        if !self.attempt.as_ref().is_some_and(Attempt::is_computing) {
            self.follow(state);
        }
        if self.attempt.is_none() && self.wants_to_open(state) {
            self.round = self.jump.unwrap_or(self.round.saturating_add(1));
            self.open(state);
        }
        let setting = self.setting(state, &self.committee);
        if let Some(attempt) = &mut self.attempt
            && let Some(end) =
                attempt.tick(&setting, &self.pace, &mut self.planner, &mut self.outcome, state)
        {
            self.fail(end, state);
        }
        self.outcome.take_if(|outcome| outcome.settle(self.id, &mut self.grace_period, state));
        if self.grace_period.is_running(state.clock.now) {
            self.planner.forgive(self.round);
        }
        if let Some(round_status) = state.gossip.round_statuses.get(&self.id) {
            self.planner.observe(state.me, round_status);
        }
    }

    /// An admin's request overrides every pause.
    pub(super) fn hurry(&mut self, state: &mut State) {
        self.pace.request(self.id, state);
        (self.rest_until, self.rests, self.failures) = (Duration::ZERO, 0, 0);
    }

    pub(super) fn is_running(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.planned_at().is_some())
    }

    pub(super) fn receive_round_status(&mut self, from: NodeId, round_status: &RoundStatus) {
        self.planner.observe(from, round_status);
        if let Some(attempt) = self.attempt.as_mut().filter(|_| round_status.round == self.round) {
            attempt.receive_round_status(from, round_status);
        }
        if let Some(outcome) = &mut self.outcome {
            outcome.observe(from, round_status);
        }
    }

    pub(super) fn receive_join(
        &mut self,
        from: NodeId,
        link: LinkPublic,
        join: Join,
        state: &mut State,
    ) {
        if join.round == self.round
            && let Some(attempt) = &mut self.attempt
        {
            attempt.repeat_plan(from, state);
        }
        if state.view.groups[&self.id].audience.contains(&from) {
            self.planner.receive_join(from, link, join);
        }
    }

    pub(super) fn receive_plan(&mut self, from: NodeId, plan: Plan, state: &mut State) {
        let setting = self.setting(state, &self.committee);
        let signs_refresh = plan.source.is_none() && plan.signer(state.me).is_some();
        if let Some(attempt) = &mut self.attempt
            && plan.round == self.round
            && from == setting.coordinator()
            && (!signs_refresh || plan.items.iter().all(|item| self.pace.allows(item.key, state)))
        {
            attempt.receive_plan(plan, &setting, state);
        }
    }

    pub(super) fn receive_deal(
        &mut self,
        from: NodeId,
        link: LinkPublic,
        deal: Deal,
        state: &State,
    ) {
        if let Some(attempt) = &mut self.attempt
            && deal.round == self.round
            && state.view.groups[&self.id].audience.contains(&from)
        {
            attempt.deals.insert(from, (link, deal));
        }
    }

    /// Follows the certificate for one of this committee's runs.
    pub(super) fn succeed(&mut self, record: &Record, state: &mut State) {
        let now = state.clock.now;
        let work = self.setting(state, &self.committee).work;
        self.failures = 0;
        self.missed.clear();
        self.grace_period.succeed(&record.plan, &state.view.groups[&self.id].keys);
        self.planner.succeed(&record.plan);
        self.pace.succeed(record, state);
        if record.plan.source.is_none() {
            (self.rest_until, self.rests) = (now, 0);
            if state.view.groups[&self.id].refresh_due().is_some_and(|due| due <= now) {
                self.rest(state);
            }
        }
        if record.plan.round < self.round {
            return;
        }
        if let Some(planned_at) = self.attempt.as_ref().and_then(Attempt::planned_at) {
            let took = now - planned_at;
            let ample = |slowness: &u32| timeout(work, *slowness) >= took * 2;
            // On a slow link a member's statuses can wait behind its dealings for most of the run.
            let outlasts = |slowness: &u32| silence(work, *slowness) >= took;
            let mut enough = (0..MAX_SLOWNESS).filter(ample).filter(outlasts);
            self.slowness = enough.next().unwrap_or(MAX_SLOWNESS);
        }
        // A slow member finishes its sums, which spares it a recovery.
        match &mut self.attempt {
            Some(attempt) if attempt.is_computing() && record.plan.round == self.round => {
                attempt.certified = true;
            }
            _ => {
                self.round = record.plan.round;
                self.close(state);
            }
        }
    }

    pub(super) fn alarm(&self, state: &State, now: Duration) -> Option<Alarm> {
        let group = &state.view.groups[&self.id];
        let due = group.refresh_due().into_iter().chain(group.move_due()).min()?;
        let setting = self.setting(state, &self.committee);
        let members = self.committee.members().iter();
        let up = members.filter(|node| state.is_heard_within(**node, setting.silence())).count();
        // Without a quorum there is no run to wait for, however many keys it would have.
        let allowed = if up < setting.quorum { setting.silence() } else { Duration::MAX };
        if now < due.saturating_add(allowed.min(millis(3_000) + setting.work * 8)) {
            return None;
        }
        if group.move_due().is_none() && self.is_early(state, now) {
            return None;
        }
        let holds_up = |node: &NodeId| {
            if *node == state.me {
                return !state.can_write() || !state.view.missing.is_empty();
            }
            !state.is_alive(*node)
                || state.status_of(*node).is_some_and(|status| status.hindered)
                || (self.is_behind(*node, state) && self.committee.contains(*node))
        };
        let nodes = match group.move_due() {
            Some(_) => group.audience.iter().copied().collect(),
            None => self.committee.members().to_vec(),
        };
        let absent: Vec<_> = nodes.into_iter().filter(holds_up).collect();
        let waiting_for = if absent.is_empty() { self.missed.clone() } else { absent };
        Some(Alarm::RefreshPaused { committee: self.id, waiting_for })
    }

    /// Whether this node wants a refresh ahead of the interval, as after a restart, and a quorum is
    /// up but does not.
    fn is_early(&self, state: &State, now: Duration) -> bool {
        let group = &state.view.groups[&self.id];
        let mut ages = group.keys.iter().map(|key| now.saturating_sub(state.view.heads[key].since));
        let alive = || self.committee.members().iter().filter(|node| state.is_alive(**node));
        let come = alive().filter(|node| **node == state.me || !self.is_behind(**node, state));
        ages.all(|age| age < state.roster.interval)
            && (come.count() + 1..=alive().count()).contains(&group.quorum.into())
    }

    fn is_behind(&self, node: NodeId, state: &State) -> bool {
        state
            .round_status_of(node, self.id)
            .is_none_or(|round_status| round_status.round < self.round)
    }

    fn setting<'a>(&self, state: &State, committee: &'a Committee) -> Setting<'a> {
        let group = &state.view.groups[&self.id];
        let (quorum, work) = (group.quorum.into(), work(group.keys.len(), committee.shape()));
        Setting { id: self.id, committee, round: self.round, quorum, work, slowness: self.slowness }
    }

    /// The other members' round statuses, from the highest round down.
    fn round_statuses<'a>(&self, state: &'a State) -> Vec<(NodeId, &'a RoundStatus)> {
        let members = self.committee.members().iter();
        let mut round_statuses: Vec<_> = members
            .filter_map(|node| Some((*node, state.round_status_of(*node, self.id)?)))
            .collect();
        round_statuses.sort_by_key(|(_, round_status)| std::cmp::Reverse(round_status.round));
        round_statuses
    }

    /// Goes to the round that `k` others have reached, since one of them is good. A member that would
    /// sign nothing there goes only to keep up with a quorum, so that no round gathers in vain.
    fn follow(&mut self, state: &mut State) {
        let round_statuses = self.round_statuses(state);
        let threshold = usize::from(self.committee.shape().threshold());
        let Some(round) =
            round_statuses.get(threshold - 1).map(|(_, round_status)| round_status.round)
        else {
            return;
        };
        let open = round_statuses
            .iter()
            .any(|(_, round_status)| round_status.round == round && round_status.open);
        let running = round_statuses
            .iter()
            .filter(|(_, round_status)| round_status.round >= round && round_status.open)
            .count();
        let group = &state.view.groups[&self.id];
        if self.committee.contains(state.me)
            && group.move_due().is_none()
            && running < group.quorum.into()
            && !self.pace.allows_any(state)
        {
            return;
        }
        // Members that restart may count from lower down, where a mere dealer must follow them.
        let steps_back = round < self.round
            && open
            && !self.committee.contains(state.me)
            && state.clock.reached(self.closed_at + millis(5_000));
        if round > self.round || steps_back {
            self.round = round;
            self.close(state);
            if open {
                self.open(state);
            }
        }
    }

    fn wants_to_open(&self, state: &mut State) -> bool {
        let group = &state.view.groups[&self.id];
        let work = work(group.keys.len(), self.committee.shape());
        let (refresh_due, move_due) = (group.refresh_due(), group.move_due());
        let pause = match self.failures {
            0 => Duration::ZERO,
            failures => doubled(millis(10) + work / 8, failures).min(millis(500) + work * 4),
        };
        if !self.committee.contains(state.me)
            || state.gossip.is_fetching(self.id)
            || !state.clock.reached(self.closed_at + pause)
            || self.others_are_at_it(work, state)
        {
            return false;
        }
        if move_due.is_some() {
            return true;
        }
        // The few runs for keys left behind would be wasted while the quorum is recovering them.
        let rest_until = match self.rests > 0 && self.lacks_shares(state) {
            true => self.pace.next_epoch(state),
            false => self.rest_until.min(self.pace.next_epoch(state)),
        };
        self.pace.allows_any(state)
            && (self.jump.is_some()
                || refresh_due.is_some_and(|due| state.clock.reached(due.max(rest_until))))
    }

    /// Whether fewer than a quorum say that they have all their shares.
    fn lacks_shares(&self, state: &State) -> bool {
        let is_whole = |node: &&NodeId| match **node == state.me {
            true => state.view.missing.is_empty(),
            false => state.status_of(**node).is_some_and(|status| !status.hindered),
        };
        let whole = self.committee.members().iter().filter(is_whole).count();
        whole < state.view.groups[&self.id].quorum.into()
    }

    /// A member that is out of a round waits for those still in it. Otherwise its round status for
    /// the next, with those of `k-1` bad nodes, would call everybody away.
    fn others_are_at_it(&self, work: Duration, state: &mut State) -> bool {
        let round_statuses = self.round_statuses(state).into_iter();
        let working = round_statuses
            .filter(|(_, round_status)| round_status.round == self.round && round_status.open);
        let mut silent_at: Vec<_> =
            working.filter_map(|(node, _)| state.silent_at(node, millis(500) + work)).collect();
        silent_at.sort_unstable_by(|a, b| b.cmp(a));
        let threshold = usize::from(self.committee.shape().threshold());
        silent_at.get(threshold - 1).is_some_and(|time| !state.clock.reached(*time))
    }

    fn open(&mut self, state: &mut State) {
        self.jump = None;
        self.attempt = Some(Attempt::new(&self.setting(state, &self.committee), state));
    }

    fn fail(&mut self, end: End, state: &mut State) {
        let attempt = self.attempt.as_ref().expect("only an attempt can end");
        if !attempt.certified {
            self.failures += 1;
            self.missed = attempt.missed(&self.setting(state, &self.committee), state);
        }
        if end == End::TimedOut {
            self.slowness = MAX_SLOWNESS.min(self.slowness + 1);
        }
        if self.rests > 0 && attempt.planned_at().is_none() {
            self.rest(state);
        }
        self.close(state);
        let spare = self.committee.members().len() - self.setting(state, &self.committee).quorum;
        let needed =
            self.round_statuses(state).get(spare).map(|(_, round_status)| round_status.round);
        self.jump = needed
            .filter(|round| *round > self.round)
            .map(|round| round.min(self.round.saturating_add(MAX_JUMP)));
    }

    fn rest(&mut self, state: &State) {
        self.rests += 1;
        let rest = doubled(millis(125) + self.setting(state, &self.committee).work, self.rests);
        self.rest_until = state.clock.now + rest;
    }

    fn close(&mut self, state: &mut State) {
        let attempt = self.attempt.take().map(|attempt| attempt.round_status);
        let last = attempt.filter(|round_status| round_status.round == self.round);
        let (plan, verdict) =
            last.map_or((None, None), |round_status| (round_status.plan, round_status.verdict));
        let (committee, round) = (self.id, self.round);
        publish(
            RoundStatus { committee, round, open: false, plan, lacks: Vec::new(), verdict },
            state,
        );
        self.jump = None;
        self.closed_at = state.clock.now;
        state.clock.wake_now();
    }
}

fn publish(round_status: RoundStatus, state: &mut State) {
    state.gossip.tell(&state.view.groups[&round_status.committee].audience);
    state.gossip.round_statuses.insert(round_status.committee, round_status);
}
