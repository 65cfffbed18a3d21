//! One round of asking: whom to ask, when to ask a spare, and when to give up.

use std::time::Duration;

use quorate_audit::Salt;
use quorate_catalog::{Catalog, Key};
use quorate_protocol::NodeId;
use quorate_wire::pb::use_reply::Outcome;
use quorate_wire::pb::{Partial, Refusal};
use tokio::time::{Instant, timeout_at};

use super::questions::{Question, Questions};
use super::tally::Tally;
use super::{Call, Problem, Solved};
use crate::channel::{Answer, ChannelError};
use crate::failures::{NodeFailure, NodeFailures};
use crate::hedging::{Hedge, Wake};
use crate::retries::CallError;
use crate::{Error, Verdict};

/// How long nodes get before spares are asked, while no reply has shown what is usual.
const FIRST_HEDGE_DELAY: Duration = Duration::from_millis(250);
/// The shortest wait before a spare is asked. Once one node has replied, the others get three times
/// as long as it took, and at least this.
const MIN_HEDGE_DELAY: Duration = Duration::from_millis(15);
/// How long a finished result waits for the proofs that would name a liar.
const PROOF_TIMEOUT: Duration = Duration::from_millis(300);

/// One try at a [`Call`]: it asks `k` nodes, and spares as replies go missing or turn out wrong.
pub(super) struct Attempt<'a, P: Problem> {
    call: &'a Call<'a>,
    catalog: &'a Catalog,
    key: &'a Key,
    questions: Questions<'a>,
    tally: Tally<'a, P>,
    failures: NodeFailures,
    catalog_is_behind: bool,
}

impl<'a, P: Problem> Attempt<'a, P> {
    pub(super) fn new(
        call: &'a Call<'a>,
        catalog: &'a Catalog,
        key: &'a Key,
        salt: Salt,
        problem: P,
    ) -> Self {
        Self {
            call,
            catalog,
            key,
            questions: Questions::new(call, catalog, key, salt),
            tally: Tally::new(problem),
            failures: NodeFailures::default(),
            catalog_is_behind: false,
        }
    }

    pub(super) async fn run(mut self) -> Result<Solved<P::Root>, CallError> {
        self.gather().await;
        if self.tally.has_root() {
            self.await_proofs().await;
        }
        let suspects = self.report_faults();
        if !self.tally.has_root() {
            return Err(self.call_error(suspects));
        }
        if self.catalog_is_behind {
            self.call.key.cluster.sync_soon();
        }
        let by = self.tally.used().map(|node| self.catalog.nodes[&node].clone()).collect();
        Ok(Solved { root: self.tally.into_root().expect("the tally has a root"), by })
    }

    async fn gather(&mut self) {
        let mut hedge = Hedge::start(self.call.deadline);
        let Hedge { started, deadline, .. } = hedge;
        // Nodes that disagree about the epoch may agree by then, however long the silent ones take.
        // It grows with each attempt, or one node that always disagrees would starve slow good ones.
        let start_afresh = started + FIRST_HEDGE_DELAY.max(started - self.call.started);
        // When even the fastest node is slow they are all loaded, and spares would only add to it.
        let usual = self
            .questions
            .channels()
            .values()
            .map(|channel| channel.latency())
            .min()
            .unwrap_or_default();
        let allowed = deadline - started;
        let mut hedge_delay = FIRST_HEDGE_DELAY.min(allowed / 4).max((2 * usual).min(allowed / 2));
        hedge.defer(hedge_delay);
        while !self.tally.has_root() {
            if self.ask_whoever_is_needed() {
                hedge.defer(hedge_delay);
            }
            if self.questions.pending().is_empty()
                || (self.failures.any_busy() && self.is_hopeless())
                || self.failures.forbidden(self.key).is_some()
            {
                return;
            }
            let wake = hedge.wait(self.questions.next_answer()).await;
            if let Wake::Event((question, answer)) = wake {
                let is_first = self.tally.groups().is_empty();
                self.note(&question, answer);
                if is_first && !self.tally.groups().is_empty() {
                    hedge_delay = MIN_HEDGE_DELAY.max(3 * started.elapsed());
                    hedge.due = hedge.due.min(started + hedge_delay);
                }
                continue;
            }
            self.questions.mark_late();
            let is_stuck =
                self.straddles() && !self.questions.has_spares() && Instant::now() >= start_afresh;
            // A hopeless attempt gets this far so that its error tells good nodes from absent ones.
            if matches!(wake, Wake::Deadline) || is_stuck || self.is_hopeless() {
                return;
            }
            hedge.defer(FIRST_HEDGE_DELAY);
        }
    }

    /// Returns whether it asked anyone.
    fn ask_whoever_is_needed(&mut self) -> bool {
        let before = self.questions.count();
        for group in self.tally.groups() {
            let is_older = |node: NodeId| {
                let mut own = self.tally.groups().iter().filter(|other| other.contains(node));
                let age = (group.placement, group.epoch);
                !group.contains(node) && own.any(|other| (other.placement, other.epoch) <= age)
            };
            // After a wrong result, everyone proves its value. And a node that answered from an
            // older sharing may hold this one too, still waiting for its certificate.
            let prove = !group.spoiled_by.is_empty();
            for &node in group.committee.members().iter().filter(|node| prove || is_older(**node)) {
                self.questions.ask(Question { node, sharing: group.sharing.clone(), prove });
            }
        }
        // While a key moves, we cannot tell which committee holds it.
        self.questions.top_up(match self.key.is_moving() {
            true => usize::MAX,
            false => self.tally.fewest_missing().unwrap_or(self.threshold()),
        });
        self.questions.count() > before
    }

    fn note(&mut self, question: &Question, answer: Answer) {
        let is_older = answer.as_ref().is_ok_and(|it| it.catalog_sequence < self.catalog.sequence);
        let outcome = answer.map(|reply| {
            self.catalog_is_behind |= reply.catalog_sequence > self.catalog.sequence;
            (reply.outcome, reply.rule)
        });
        let failure = match outcome {
            Ok((Some(Outcome::Partial(partial)), _)) => match self.count(question, partial) {
                Some(()) => return,
                None => NodeFailure::Refused(Refusal::NoShare),
            },
            Ok((Some(Outcome::Refusal(code)), rule)) => NodeFailure::refusal(code, &rule, is_older),
            Ok((None, _)) => NodeFailure::Refused(Refusal::Unspecified),
            Err(channel_error) => NodeFailure::Failed(channel_error),
        };
        self.failures.note(question.node, failure);
    }

    /// Counts a partial if it answers the question, under a placement that has its sender.
    fn count(&mut self, Question { node, sharing, .. }: &Question, partial: Partial) -> Option<()> {
        let is_on_topic =
            !partial.sharing.is_empty() && (sharing.is_empty() || *sharing == partial.sharing);
        let placement = self.key.placements.iter().find(|at| at.number == partial.placement);
        let committee = &placement.filter(|_| is_on_topic)?.committee;
        let index = committee.index_of(*node)?;
        let points = self.key.public.curve().map_or(1, |it| partial.value.len() / it.point_len());
        self.call.key.cluster.compute(points, || self.tally.add(*node, index, committee, partial));
        Some(())
    }

    /// Waits a little for the proofs of those whose values did not combine.
    async fn await_proofs(&mut self) {
        let until = self.call.deadline.min(Instant::now() + PROOF_TIMEOUT);
        while self.questions.is_owed_a_proof()
            && self.tally.verdicts().iter().any(|(_, verdict)| *verdict == Verdict::Suspect)
            && let Ok((question, answer)) = timeout_at(until, self.questions.next_answer()).await
        {
            self.note(&question, answer);
        }
    }

    /// Records who lied or may have, and returns their names.
    fn report_faults(&self) -> Vec<String> {
        let verdicts = self.tally.verdicts();
        // A refresh can take away the sharing that proofs were asked for. The retry will tell more.
        let is_cut_short = !self.tally.has_root() && self.straddles();
        let is_fair =
            |(_, verdict): &&(NodeId, Verdict)| *verdict == Verdict::Culprit || !is_cut_short;
        for &(node, verdict) in verdicts.iter().filter(is_fair) {
            self.call.key.cluster.blame(&self.catalog.nodes[&node], &self.key.name, verdict);
        }
        self.catalog.node_names(verdicts.into_iter().map(|(node, _)| node))
    }

    fn threshold(&self) -> usize {
        let thresholds = self.key.placements.iter().map(|at| at.committee.shape().threshold());
        thresholds.min().unwrap_or(1).into()
    }

    fn has_answered(&self, node: NodeId) -> bool {
        self.tally.groups().iter().any(|group| group.contains(node))
    }

    fn is_hopeless(&self) -> bool {
        let pending = self.questions.pending();
        let may_help = |node: &&NodeId| {
            pending.contains(node) || self.has_answered(**node) || !self.failures.has(**node)
        };
        self.questions.channels().keys().filter(may_help).count() < self.threshold()
    }

    /// Whether the nodes seem to be between epochs: they name several sharings, or one has none.
    fn straddles(&self) -> bool {
        self.tally.groups().len() > 1 || self.failures.any_refused(Refusal::NoShare)
    }

    fn call_error(&self, suspects: Vec<String>) -> CallError {
        if let Some(error) = self.failures.forbidden(self.key) {
            return CallError::lasting(error, self.catalog_is_behind);
        }
        let (failures, nobody_answered) = (&self.failures, self.tally.groups().is_empty());
        let error = if !suspects.is_empty() {
            Error::WrongAnswers { suspects }
        } else if nobody_answered
            && failures.any_failed(|why| matches!(why, ChannelError::NotEnrolled))
        {
            Error::NotEnrolled
        } else if nobody_answered && failures.any_refused(Refusal::Denied) {
            Error::Denied { key: self.key.name.clone(), wanted: self.call.wanted }
        } else if self.key.retires_at.is_some() && failures.any_refused(Refusal::Retired) {
            self.call.key.retired(false)
        } else if failures.any_refused(Refusal::Limited) {
            Error::Limited(self.key.name.clone())
        } else if self.failures.any_busy() {
            Error::Busy
        } else {
            self.too_few_nodes()
        };
        let is_retryable = self.straddles()
            || failures.any_refused(Refusal::Forbidden)
            || failures.any_failed(|why| matches!(why, ChannelError::Lost(_)));
        CallError { error, is_retryable, catalog_is_behind: self.catalog_is_behind }
    }

    fn too_few_nodes(&self) -> Error {
        let fullest = self.tally.groups().iter().max_by_key(|group| group.len());
        let why = |node: NodeId| match self.failures.describe(node) {
            _ if fullest.is_some_and(|group| group.contains(node)) => None,
            _ if self.has_answered(node) => Some("it answered from another epoch".into()),
            failure => failure.or_else(|| Some(NodeFailure::Silent.to_string())),
        };
        let absentee = |node: &NodeId| Some((self.catalog.node_name(*node), why(*node)?));
        Error::TooFewNodes {
            answered: fullest.map_or(0, |group| group.len()),
            needed: fullest.map_or(self.threshold(), |group| group.threshold()),
            absent: self.questions.channels().keys().filter_map(absentee).collect(),
        }
    }
}
