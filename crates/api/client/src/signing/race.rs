//! One call for a signature: attempts by chosen sets of nodes, of which the first to sign wins.
//!
//! No attempt is given up for being slow. Another starts beside it if much quicker nodes are free.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use quorate_protocol::curve::signing::{Message, Signature};
use quorate_protocol::{NodeId, Shape};
use quorate_wire::pb::Refusal;
use tokio::time::{Instant, sleep_until};

use super::fast_path::FastPath;
use super::job::{AttemptError, Job};
use super::participants::Member;
use super::selection::{Candidate, HEDGE_DELAY, Trials, candidates, nearest};
use super::{census, threshold};
use crate::hedging::{Hedge, SHORTEST_PAUSE, Wake, pause};
use crate::probe::is_much_slower;
use crate::retries::{CallError, Retries};
use crate::whole::Whole;
use crate::{Error, Key};

/// How long a call keeps to the fast path if the nodes are overloaded, since the general path would
/// load them more.
const BUSY_GRACE: Duration = Duration::from_secs(1);

/// The state of one call.
pub(super) struct Race<'a> {
    key: &'a Key,
    message: &'a Message,
    whole: Option<Whole<'a>>,
    job: Job,
    hedge: Hedge,
    events: FuturesUnordered<BoxFuture<'a, Event>>,
    running: Vec<Attempt>,
    fast_path: Option<Arc<FastPath>>,
    /// What has failed on each [`Path`].
    trials: [Trials; 2],
    last_path: Option<Path>,
    /// No set that has failed is tried again before this.
    repeat_at: Instant,
    /// The latest failure of each node, and all the suspects.
    errors: AttemptError,
    last_fast_error: Option<AttemptError>,
    is_syncing: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Path {
    Fast,
    /// Exactly `k` nodes sign: ECDSA's general path, or FROST.
    Threshold,
}

#[derive(Clone, PartialEq, Eq)]
struct Attempt {
    path: Path,
    nodes: Vec<NodeId>,
}

enum Event {
    Ended(Attempt, Result<Signature, AttemptError>),
    Synced,
}

impl<'a> Race<'a> {
    pub(super) fn new(
        key: &'a Key,
        message: &'a Message,
        whole: Option<Whole<'a>>,
        job: Job,
    ) -> Self {
        Self {
            key,
            message,
            whole,
            hedge: Hedge::start(job.deadline),
            events: FuturesUnordered::new(),
            running: Vec::new(),
            fast_path: job.cluster.fast_paths.of(&job.facts),
            trials: Default::default(),
            last_path: None,
            repeat_at: Instant::now(),
            errors: AttemptError::default(),
            last_fast_error: None,
            is_syncing: false,
            job,
        }
    }

    pub(super) async fn run(mut self) -> Result<Signature, Error> {
        self.fast_path.iter().for_each(|fast_path| fast_path.probe_if_due(&self.job));
        while Instant::now() < self.hedge.deadline {
            if Instant::now() >= self.hedge.due {
                self.follow_catalog()?;
                self.start_attempt();
                if self.events.is_empty() {
                    break;
                }
                let alone = HEDGE_DELAY.saturating_sub(self.hedge.started.elapsed());
                self.hedge.defer(self.pause().max(alone));
            }
            let event = async {
                match self.events.next().await {
                    Some(event) => event,
                    None => std::future::pending().await,
                }
            };
            match self.hedge.wait(event).await {
                Wake::Event(Event::Ended(attempt, Ok(signature))) => {
                    self.note_winner(&attempt);
                    return Ok(signature);
                }
                Wake::Event(Event::Ended(attempt, Err(error))) => {
                    let delay = self.note_failure(&attempt, error);
                    self.hedge.defer(delay);
                    self.end_if_forbidden().await?;
                }
                Wake::Event(Event::Synced) => self.is_syncing = false,
                Wake::Due | Wake::Deadline => {}
            }
        }
        Err(census::explain(&self.job, self.errors).await)
    }

    /// A broken rule ends the call, unless the grant has changed since the nodes were asked.
    async fn end_if_forbidden(&mut self) -> Result<(), Error> {
        let Self { key, job, errors, .. } = self;
        let Some(error) = errors.failures.forbidden(&job.facts) else { return Ok(()) };
        let error = CallError::lasting(error, errors.catalog_sequence > job.catalog.sequence);
        Retries::new(key, job.deadline).recover(error, &job.catalog).await?;
        self.last_fast_error = None;
        self.follow_catalog()
    }

    /// What failed under an older catalog may work under this one.
    fn follow_catalog(&mut self) -> Result<(), Error> {
        if self.last_path.is_some() && self.job.cluster.catalog().head != self.job.catalog.head {
            (self.job.catalog, self.job.facts) = self.key.afresh()?;
            self.fast_path = self.job.cluster.fast_paths.of(&self.job.facts);
            (self.trials, self.errors) = Default::default();
            match self.key.disclose(self.whole, &self.job.catalog) {
                Some(whole) if self.job.disclosed.is_none() => {
                    // The attempts that have only the digest are about to be refused.
                    (self.events, self.running, self.is_syncing) = Default::default();
                    self.job.disclosed = Some(whole.attach());
                }
                Some(_) => {}
                None => self.job.disclosed = None,
            }
        }
        Ok(())
    }

    fn start_attempt(&mut self) {
        let all = candidates(&self.job);
        let Some((attempt, members)) = self.plan(&all) else { return };
        let (job, message) = (self.job.clone(), self.message);
        let fast_path = self.fast_path.clone().filter(|_| attempt.path == Path::Fast);
        self.last_path = Some(attempt.path);
        self.running.push(attempt.clone());
        let not_before = (self.tries(&attempt) > 0).then_some(self.repeat_at);
        let ended = async move {
            if let Some(time) = not_before {
                sleep_until(time).await;
            }
            let outcome = match fast_path {
                Some(fast_path) => fast_path.sign(&job, members, message).await,
                None => threshold::sign(&job, members, message).await,
            };
            Event::Ended(attempt, outcome)
        };
        self.events.push(ended.boxed());
    }

    fn plan(&self, all: &[Candidate]) -> Option<(Attempt, Vec<Member>)> {
        // A node that has left the committee may never answer.
        let lag = |node: &NodeId| {
            all.iter().find(|it| it.member.node == *node).map_or(BUSY_GRACE, |it| it.lag)
        };
        let to_beat = self.running.iter().filter_map(|it| it.nodes.iter().map(lag).max()).min();
        let is_quicker = |it: &&Candidate| to_beat.is_none_or(|lag| is_much_slower(lag, it.lag));
        let quicker = Vec::from_iter(all.iter().filter(is_quicker));
        let responsive = Vec::from_iter(quicker.iter().copied().filter(|it| it.is_responsive));

        let on = |path, eligible| Some(Attempt { path, nodes: self.choose(path, eligible)? });
        let is_suspended = self.fast_path.as_ref().is_some_and(|it| it.is_suspended());
        let is_early = !is_suspended && self.hedge.started.elapsed() < self.grace(all);
        // Later the paths take turns, since a refresh stops both and either may be the broken one.
        let paths = match self.last_path {
            Some(Path::Threshold) => [Path::Fast, Path::Threshold],
            Some(Path::Fast) | None => [Path::Threshold, Path::Fast],
        };
        let either = || paths.into_iter().filter_map(|path| on(path, &responsive));
        let attempt = (is_early.then(|| on(Path::Fast, &responsive)).flatten())
            .or_else(|| either().min_by_key(|attempt| self.tries(attempt) > 0))
            .or_else(|| on(Path::Threshold, &quicker))?;
        let member = |node: &NodeId| all.iter().find(|it| it.member.node == *node);
        let members = attempt.nodes.iter().filter_map(member).map(|it| it.member.clone()).collect();
        Some((attempt, members))
    }

    /// How long this call keeps to the fast path. One node that claims to be busy does not extend it.
    fn grace(&self, all: &[Candidate]) -> Duration {
        let failures = &self.errors.failures;
        let free =
            all.iter().filter(|it| it.lag < HEDGE_DELAY && !failures.is_busy(it.member.node));
        let threshold = self.job.facts.placement().committee.shape().threshold();
        if failures.any_busy() && free.count() < threshold.into() {
            BUSY_GRACE
        } else {
            HEDGE_DELAY
        }
    }

    fn tries(&self, attempt: &Attempt) -> u32 {
        self.trials[attempt.path as usize].tries(&attempt.nodes)
    }

    fn choose(&self, path: Path, eligible: &[&Candidate]) -> Option<Vec<NodeId>> {
        let (size, formed): (fn(Shape) -> u8, _) = match path {
            Path::Fast => (Shape::multipliers, self.fast_path.as_ref()?.signer_sets()),
            Path::Threshold => (Shape::threshold, Vec::new()),
        };
        let trials = &self.trials[path as usize];
        // While a key moves, we cannot tell which committee holds it.
        let sets = self.job.facts.placements.iter().filter_map(|at| {
            let shape = at.committee.shape();
            let members =
                eligible.iter().copied().filter(|it| at.committee.contains(it.member.node));
            let members = Vec::from_iter(members);
            let among = |eligible: &[&Candidate]| {
                trials.choose(
                    eligible.iter().map(|it| it.member.node).collect(),
                    size(shape),
                    &formed,
                )
            };
            let is_early = self.hedge.started.elapsed() < HEDGE_DELAY;
            let near = is_early.then(|| among(&nearest(&members, size(shape)))).flatten();
            near.or_else(|| among(&members)).filter(|_| path != Path::Fast || shape.threshold() > 1)
        });
        sets.min_by_key(|set| (trials.tries(set), trials.demerits_of(set)))
    }

    /// Returns how long to wait before the next attempt.
    fn note_failure(&mut self, attempt: &Attempt, error: AttemptError) -> Duration {
        self.running.retain(|other| other != attempt);
        let is_fast = attempt.path == Path::Fast;
        let is_overloaded = error.failures.any_busy() && self.hedge.started.elapsed() < BUSY_GRACE;
        let is_transient = error.is_transient() || is_fast && is_overloaded;
        self.trials[attempt.path as usize].note_failure(&attempt.nodes, &error, is_transient);
        if error.catalog_sequence > self.job.catalog.sequence && !self.is_syncing {
            let cluster = self.job.cluster.clone();
            self.events.push(async move { cluster.sync().map(|_| Event::Synced).await }.boxed());
            self.is_syncing = true;
        }
        // A grant's rate says nothing about the path.
        if is_fast && !error.failures.any_refused(Refusal::Limited) {
            self.last_fast_error = Some(error.clone());
        }
        self.errors.absorb(error);
        self.repeat_at = Instant::now() + self.pause();
        if is_transient { SHORTEST_PAUSE } else { Duration::ZERO }
    }

    /// Nodes can fail in each other's name, so the ones to avoid are those that the call had to do
    /// without.
    fn note_winner(&mut self, winner: &Attempt) {
        let outrun = self.running.iter().flat_map(|attempt| attempt.nodes.iter().copied());
        let involved = outrun.chain(self.trials.iter().flat_map(Trials::involved));
        involved.filter(|node| !winner.nodes.contains(node)).for_each(|it| self.job.note_lapse(it));
        if let (Path::Threshold, Some(fast_path), Some(error)) =
            (winner.path, &self.fast_path, self.last_fast_error.take())
        {
            fast_path.suspend(&self.job, &error);
        }
    }

    /// A quarter of the call so far.
    fn pause(&self) -> Duration {
        pause(self.hedge.started.elapsed() / 4)
    }
}
