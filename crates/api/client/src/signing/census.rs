//! Saying why a call got no signature.

use futures_util::future::join_all;
use quorate_catalog::Operations;
use quorate_protocol::curve::signing::Step;
use quorate_wire::pb::Refusal;
use tokio::time::{Instant, timeout_at};

use super::job::{AttemptError, Job};
use super::participants::{RoundMessages, Session, round};
use super::selection::{Candidate, HEDGE_DELAY, candidates};
use crate::Error;
use crate::channel::ChannelError;
use crate::failures::NodeFailure;

/// The error for a call that has failed. Attempts end at their first failure, so this asks the other
/// holders whether they would have answered.
pub(super) async fn explain(job: &Job, mut errors: AttemptError) -> Error {
    let (all, now) = (candidates(job), Instant::now());
    let unknown = Vec::from_iter(all.iter().filter(|it| !errors.failures.has(it.member.node)));
    let check = async |Candidate { member, .. }: &Candidate| {
        let (members, session) = (std::slice::from_ref(member), Session::new(job, &[]));
        let no_op = round(job, members, &session, Step::Abandon, RoundMessages::new());
        let answer = match now < job.deadline {
            true => timeout_at(job.deadline.min(now + HEDGE_DELAY), no_op).await.ok(),
            false => member.channel.silence(now).is_zero().then(|| Ok(Vec::new())),
        };
        answer.map_or(Some(NodeFailure::Silent), |answer| answer.err()?.failures.take(member.node))
    };
    let mut answered = 0;
    for (candidate, failure) in
        unknown.iter().zip(join_all(unknown.iter().map(|it| check(it))).await)
    {
        match failure {
            Some(failure) => errors.failures.note(candidate.member.node, failure),
            None => answered += 1,
        }
    }

    let (AttemptError { failures, suspects, .. }, key) = (errors, job.facts.name.clone());
    let needed = job.facts.placement().committee.shape().threshold().into();
    if !suspects.is_empty() {
        Error::WrongAnswers { suspects: job.catalog.node_names(suspects) }
    } else if failures.any_failed(|why| matches!(why, ChannelError::NotEnrolled)) {
        Error::NotEnrolled
    } else if failures.any_refused(Refusal::Denied) {
        Error::Denied { key, wanted: Operations::SIGN }
    } else if job.facts.retires_at.is_some() && failures.any_refused(Refusal::Retired) {
        Error::Retired { key, version: job.facts.version, is_erased: false }
    } else if failures.any_refused(Refusal::Limited) {
        Error::Limited(key)
    } else if failures.any_busy() || failures.iter().next().is_none() {
        Error::Busy
    } else {
        let answered = usize::min(answered, needed - 1);
        Error::TooFewNodes { answered, needed, absent: job.describe(&failures) }
    }
}
