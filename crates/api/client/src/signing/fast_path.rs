//! When to use the fast path: it backs off after a failure, until a signer set works again.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use quorate_catalog::Key;
use quorate_protocol::Committee;
use quorate_protocol::curve::Curve;
use quorate_protocol::curve::signing::{Message, Signature};
use quorate_wire::pb::Refusal;
use tokio::time::Instant;
use tracing::info;

use super::job::{AttemptError, Job, Task, spawn};
use super::signer_set::SignerSet;
use crate::key::DEFAULT_TIMEOUT;

/// How long a call waits for an epoch to turn before it takes the general path.
const GRACE: Duration = Duration::from_secs(1);
/// Back-offs double while failures keep coming, or a node could make calls fail between probes.
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
const BACKOFF_RESET: Duration = Duration::from_secs(60);
const PROBE_INTERVAL: Duration = Duration::from_millis(500);
/// A call that comes this long after a back-off has ended tries for itself, rather than by a probe.
const STALE_AFTER: Duration = Duration::from_secs(2);
/// How often a signer set that works is compared with the nodes outside it.
const REVIEW_INTERVAL: Duration = Duration::from_millis(250);

/// A [`FastPath`] for the keys of each committee, and one for those that move between the same
/// ones.
#[derive(Default)]
pub(crate) struct FastPaths(Mutex<HashMap<(Curve, Vec<Committee>), Arc<FastPath>>>);

/// The signer set with which one committee's ECDSA keys sign, and the back-off after it fails.
#[derive(Default)]
pub(super) struct FastPath(Mutex<State>);

#[derive(Default)]
struct State {
    signer_set: Option<Task<Arc<SignerSet>>>,
    next_review: Option<Instant>,
    backoff_until: Option<Instant>,
    /// When the last back-off began, and its length.
    last_backoff: Option<(Instant, Duration)>,
}

impl FastPaths {
    /// None for a key that the fast path can never serve.
    pub(super) fn of(&self, key: &Key) -> Option<Arc<FastPath>> {
        let committees = key.placements.iter().map(|at| &at.committee);
        let mut shapes = committees.clone().map(Committee::shape);
        let fits = key.is_for_ecdsa()
            && shapes.any(|it| it.threshold() > 1 && it.multipliers() <= it.nodes());
        let id = (key.public.curve().filter(|_| fits)?, committees.cloned().collect());
        Some(self.0.lock().unwrap().entry(id).or_default().clone())
    }

    pub(crate) fn clear(&self) {
        self.0.lock().unwrap().clear();
    }
}

impl fmt::Debug for FastPaths {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FastPaths").finish_non_exhaustive()
    }
}

impl FastPath {
    /// None if the job is for the general path.
    pub(super) async fn sign(
        self: Arc<Self>,
        job: &Job,
        message: &Message,
    ) -> Option<Result<Signature, AttemptError>> {
        if self.is_backing_off(job) {
            return None;
        }
        let signer_set = self.signer_set(job);
        let attempt_error = match async {
            job.wait_for(signer_set.clone()).await?.sign(job, message).await
        }
        .await
        {
            Ok(signature) => {
                self.review(&signer_set, job);
                return Some(Ok(signature));
            }
            Err(attempt_error) => attempt_error,
        };
        // One node can claim this falsely, so it must be the client's own grant that has a rate.
        if attempt_error.failures.any_refused(Refusal::Limited) && job.has_rate() {
            return Some(Err(AttemptError { is_retryable: false, ..attempt_error }));
        }
        // A caller in a hurry shows nothing about the nodes.
        if Instant::now() >= job.deadline && job.started.elapsed() < GRACE {
            return Some(Err(attempt_error));
        }
        self.discard(&signer_set);
        // An overloaded node would fare worse on the general path.
        let is_retryable = attempt_error.is_retryable || attempt_error.failures.any_busy();
        if is_retryable && job.started.elapsed() < GRACE.min((job.deadline - job.started) / 4) {
            return Some(Err(AttemptError { is_retryable, ..attempt_error }));
        }
        if self.back_off() {
            let error = job.explain(attempt_error).error;
            info!("{} uses the general engine for now: {error}; {}", job.facts.name, error.hint());
        }
        None
    }

    fn signer_set(&self, job: &Job) -> Task<Arc<SignerSet>> {
        self.lock().signer_set.get_or_insert_with(|| spawn(SignerSet::form(job.detached()))).clone()
    }

    /// Forms a quicker signer set in the background, if there is one. Calls keep this one until it
    /// works.
    fn review(self: &Arc<Self>, signer_set: &Task<Arc<SignerSet>>, job: &Job) {
        let (mut state, now) = (self.lock(), Instant::now());
        if state.next_review.is_some_and(|at| now < at) {
            return;
        }
        state.next_review = Some(now + REVIEW_INTERVAL);
        if !matches!(signer_set.peek(), Some(Ok(signer_set)) if signer_set.has_faster_candidate(job))
        {
            return;
        }
        state.next_review = Some(now + DEFAULT_TIMEOUT);
        let job = Job { started: now, is_retry: false, failed_nodes: Vec::new(), ..job.detached() };
        let (this, old) = (self.clone(), signer_set.clone());
        tokio::spawn(async move {
            let new = spawn(SignerSet::form(job.clone()));
            if async { new.clone().await?.test_batch(&job).await }.await.is_ok() {
                let mut state = this.lock();
                if state.signer_set.as_ref().is_some_and(|current| current.ptr_eq(&old)) {
                    state.signer_set = Some(new);
                }
            }
        });
    }

    fn discard(&self, signer_set: &Task<Arc<SignerSet>>) {
        self.lock().signer_set.take_if(|current| current.ptr_eq(signer_set));
    }

    /// Starts a back-off, and returns whether none was running.
    fn back_off(&self) -> bool {
        let (mut state, now) = (self.lock(), Instant::now());
        if state.backoff_until.is_some() {
            return false;
        }
        let recent = state.last_backoff.filter(|(at, _)| now < *at + BACKOFF_RESET);
        let length = recent.map_or(FIRST_BACKOFF, |(_, length)| LONGEST_BACKOFF.min(2 * length));
        (state.backoff_until, state.last_backoff) = (Some(now + length), Some((now, length)));
        true
    }

    /// When a back-off is over, calls go on with the general path while a probe tries the fast one.
    fn is_backing_off(self: &Arc<Self>, job: &Job) -> bool {
        let (mut state, now) = (self.lock(), Instant::now());
        state.backoff_until.take_if(|until| now > *until + STALE_AFTER);
        if state.backoff_until.is_some_and(|until| now >= until) {
            state.backoff_until = Some(now + DEFAULT_TIMEOUT);
            tokio::spawn(self.clone().probe(Job {
                started: now,
                is_retry: true,
                ..job.detached()
            }));
        }
        state.backoff_until.is_some()
    }

    async fn probe(self: Arc<Self>, job: Job) {
        let signer_set = self.signer_set(&job);
        if async { signer_set.clone().await?.test_batch(&job).await }.await.is_ok() {
            info!("{} is back on the fast engine", job.facts.name);
            self.lock().backoff_until = None;
        } else {
            self.discard(&signer_set);
            self.lock().backoff_until = Some(Instant::now() + PROBE_INTERVAL);
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }
}
