//! The signer sets that a committee's keys share, and leaving the fast path while it fails.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use quorate_catalog::Key;
use quorate_protocol::curve::Curve;
use quorate_protocol::curve::signing::{Message, Signature};
use quorate_protocol::{Committee, NodeId};
use tokio::time::Instant;
use tracing::info;

use super::job::{AttemptError, Job, Task};
use super::participants::{Member, nodes};
use super::selection::candidates;
use super::signer_set::SignerSet;

const PROBE_INTERVAL: Duration = Duration::from_millis(500);
/// How many signer sets are kept: the usual one, and one that replaces it while a member is slow.
const MAX_SIGNER_SETS: usize = 2;

/// A [`FastPath`] for the keys of each curve and committee, and one for those that move between the
/// same committees.
#[derive(Default)]
pub(crate) struct FastPaths(Mutex<HashMap<Placed, Arc<FastPath>>>);

type Placed = (Curve, Vec<Committee>);

/// The signer sets with which some ECDSA keys sign.
#[derive(Default)]
pub(super) struct FastPath(Mutex<State>);

#[derive(Default)]
struct State {
    /// Each with its members, the newest first.
    signer_sets: Vec<(Vec<NodeId>, Task<Arc<SignerSet>>)>,
    is_suspended: bool,
    probed_at: Option<Instant>,
}

impl FastPaths {
    /// None for a key that the fast path can never serve.
    pub(super) fn of(&self, key: &Key) -> Option<Arc<FastPath>> {
        let committees = key.placements.iter().map(|at| &at.committee);
        let mut shapes = committees.clone().map(Committee::shape);
        let fits = key.is_for_ecdsa()
            && shapes.any(|it| it.threshold() > 1 && it.multipliers() <= it.nodes());
        let placed = (key.public.curve().filter(|_| fits)?, committees.cloned().collect());
        Some(self.0.lock().unwrap().entry(placed).or_default().clone())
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
    pub(super) async fn sign(
        &self,
        job: &Job,
        members: Vec<Member>,
        message: &Message,
    ) -> Result<Signature, AttemptError> {
        self.with_signer_set(job, members, |it| async move { it.sign(job, message).await }).await
    }

    /// The members of each signer set that is formed or forming.
    pub(super) fn signer_sets(&self) -> Vec<Vec<NodeId>> {
        self.lock().signer_sets.iter().map(|(nodes, _)| nodes.clone()).collect()
    }

    /// Sends calls to the general path first, which has just worked where this one failed.
    pub(super) fn suspend(self: &Arc<Self>, job: &Job, error: &AttemptError) {
        if !std::mem::replace(&mut self.lock().is_suspended, true) {
            info!("{} uses the general engine for now: {}", job.facts.name, error.describe(job));
        }
        self.probe_if_due(job);
    }

    pub(super) fn is_suspended(&self) -> bool {
        self.lock().is_suspended
    }

    /// While the path is suspended, finds out in the background whether it works again.
    pub(super) fn probe_if_due(self: &Arc<Self>, job: &Job) {
        let mut state = self.lock();
        if state.is_suspended && state.probed_at.is_none_or(|at| at.elapsed() >= PROBE_INTERVAL) {
            state.probed_at = Some(Instant::now());
            tokio::spawn(self.clone().probe(job.detached()));
        }
    }

    async fn probe(self: Arc<Self>, job: Job) {
        let committee = &job.facts.placement().committee;
        let size = committee.shape().multipliers().into();
        let all = candidates(&job).into_iter().filter(|it| it.is_responsive).map(|it| it.member);
        let mut members = Vec::from_iter(all.filter(|it| committee.contains(it.node)).take(size));
        members.sort_by_key(|member| member.node);
        let job = &job;
        let test = |it: Arc<SignerSet>| async move { it.test_batch(job).await };
        if members.len() == size
            && self.with_signer_set(job, members, test).await.is_ok()
            && std::mem::take(&mut self.lock().is_suspended)
        {
            info!("{} is back on the fast engine", job.facts.name);
        }
    }

    /// Forms the signer set if need be, and discards it if anything fails. A forbidden message seldom
    /// does, or whoever sends such messages would cost the other keys their triples.
    async fn with_signer_set<T, Work: Future<Output = Result<T, AttemptError>>>(
        &self,
        job: &Job,
        members: Vec<Member>,
        work: impl FnOnce(Arc<SignerSet>) -> Work,
    ) -> Result<T, AttemptError> {
        let task = self.signer_set(job, members);
        let outcome = async { work(task.clone().await?).await }.await;
        let outlasts = |error: &AttemptError| {
            error.failures.forbidden(&job.facts).is_some()
                && matches!(task.peek(), Some(Ok(signer_set)) if signer_set.outlasts_refusal())
        };
        if outcome.as_ref().is_err_and(|error| !outlasts(error)) {
            self.lock().signer_sets.retain(|(_, other)| !other.ptr_eq(&task));
        }
        outcome
    }

    fn signer_set(&self, job: &Job, members: Vec<Member>) -> Task<Arc<SignerSet>> {
        let (signer_sets, nodes) = (&mut self.lock().signer_sets, nodes(&members));
        if let Some((_, task)) = signer_sets.iter().find(|(other, _)| *other == nodes) {
            return task.clone();
        }
        let task = job.spawn(|job| SignerSet::form(job, members));
        signer_sets.insert(0, (nodes, task.clone()));
        signer_sets.truncate(MAX_SIGNER_SETS);
        task
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }
}
