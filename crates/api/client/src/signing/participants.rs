//! The nodes that take the steps of a session together.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use quorate_audit::Salt;
use quorate_protocol::curve::signing::{Bytes, Refusal, Request, Step, read_reply, route};
use quorate_protocol::{Committee, KeyId, NodeId, Shape};
use quorate_wire::pb::use_reply::Outcome;
use quorate_wire::pb::use_request::Input;
use quorate_wire::pb::{self, UseRequest};
use quorate_wire::requests::Attachment;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::job::{AttemptError, Job};
use crate::Verdict;
use crate::channel::{Answer, NodeChannel, Waiter};
use crate::failures::NodeFailure;

/// The nodes that take the steps of one session, and between which this caller carries messages.
pub(super) struct Participants {
    /// The participants, by rising node id.
    pub(super) members: Vec<Member>,
    pub(super) committee: Committee,
}

/// One participant, and the channel to it.
#[derive(Clone)]
pub(super) struct Member {
    pub(super) node: NodeId,
    pub(super) channel: Arc<NodeChannel>,
}

/// The number under which nodes hold the state of a signer set, a batch or a signature. Dropping it
/// tells them to forget that state.
pub(super) struct Session {
    pub(super) number: u64,
    key: KeyId,
    salt: Salt,
    holders: Vec<Member>,
}

/// What each member wrote, or is to read.
pub(super) type RoundMessages = Vec<Vec<Bytes>>;

/// A node's reply to a step that it took, and the sharing of the key that it used.
pub(super) struct StepReply {
    sharing: Vec<u8>,
    placement: u64,
    catalog_sequence: u64,
    messages: Vec<Bytes>,
}

impl Session {
    pub(super) fn new(job: &Job, holders: &[Member]) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self {
            number: NEXT.fetch_add(1, Ordering::Relaxed),
            key: job.facts.id,
            salt: job.salt,
            holders: holders.to_vec(),
        }
    }

    /// Ends a session whose last step has left nothing to forget.
    pub(super) fn end(mut self) {
        self.holders.clear();
    }

    fn input(&self, step: Step, messages: Vec<Bytes>) -> Input {
        Input::Signing(Request { session: self.number, step, messages }.to_bytes())
    }

    fn request(&self, input: Option<Input>, deadline: Instant) -> UseRequest {
        UseRequest {
            key: self.key.to_vec(),
            audit_salt: self.salt.into(),
            timeout_ms: (deadline - Instant::now()).as_millis() as u32,
            input,
            ..Default::default()
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        for holder in &self.holders {
            let input = self.input(Step::Abandon, Vec::new());
            holder.channel.tell(self.request(Some(input), Instant::now()));
        }
    }
}

impl Participants {
    /// Has `members` take the first step of a session, and checks that they hold one sharing, for
    /// which there must be `size` of them.
    pub(super) async fn gather(
        job: &Job,
        members: Vec<Member>,
        size: fn(Shape) -> u8,
        session: &Session,
        step: Step,
    ) -> Result<(Self, RoundMessages), AttemptError> {
        let replies = round(job, &members, session, step, RoundMessages::new()).await?;
        let StepReply { sharing, placement, .. } = &replies[0];
        let are_alike =
            replies.iter().all(|it| (&it.sharing, &it.placement) == (sharing, placement));
        let placed = job.facts.placements.iter().find(|at| are_alike && at.number == *placement);
        let committee = placed.map(|at| at.committee.clone()).filter(|committee| {
            members.len() == usize::from(size(committee.shape()))
                && members.iter().all(|member| committee.contains(member.node))
        });
        let Some(committee) = committee else {
            let catalog_sequence = replies.iter().map(|it| it.catalog_sequence).max().unwrap_or(0);
            let mut error = AttemptError { catalog_sequence, ..AttemptError::default() };
            for member in &members {
                error.failures.note(member.node, NodeFailure::Refused(pb::Refusal::NoShare));
            }
            return Err(error);
        };
        Ok((Self { members, committee }, replies.into_iter().map(|it| it.messages).collect()))
    }

    pub(super) fn nodes(&self) -> Vec<NodeId> {
        nodes(&self.members)
    }

    pub(super) fn index(&self, position: usize) -> u8 {
        self.committee.index_of(self.members[position].node).expect("members are of the committee")
    }

    /// What each member wrote in a [`round`].
    pub(super) async fn round(
        &self,
        job: &Job,
        session: &Session,
        step: Step,
        round_messages: RoundMessages,
    ) -> Result<RoundMessages, AttemptError> {
        let is_check = |(_, it): (_, &_)| matches!(it, &NodeFailure::Declined(Refusal::Failed));
        match round(job, &self.members, session, step, round_messages).await {
            Ok(replies) => Ok(replies.into_iter().map(|reply| reply.messages).collect()),
            Err(error) if error.failures.iter().any(is_check) => Err(self.accuse(job, None)),
            Err(error) => Err(error),
        }
    }

    /// As [`Self::round`], and sorts the replies by who is to read them.
    pub(super) async fn exchange(
        &self,
        job: &Job,
        session: &Session,
        step: Step,
        round_messages: RoundMessages,
    ) -> Result<RoundMessages, AttemptError> {
        let written = self.round(job, session, step, round_messages).await?;
        let routed =
            route(&written).map_err(|writer| self.accuse(job, Some(self.index(writer))))?;
        are_of_one_length(written.iter().flatten())
            .then_some(routed)
            .ok_or_else(|| self.accuse(job, None))
    }

    /// Blames the member with this index, or failing that suspects them all.
    pub(super) fn accuse(&self, job: &Job, culprit: Option<u8>) -> AttemptError {
        let mut suspects = self.nodes();
        suspects.retain(|node| culprit.is_none() || self.committee.index_of(*node) == culprit);
        job.blame(&suspects, culprit.map_or(Verdict::Suspect, |_| Verdict::Culprit));
        AttemptError { suspects: suspects.into_iter().collect(), ..AttemptError::default() }
    }
}

/// Has every member take `step`, with its messages if there are any. It ends at the first failure,
/// and otherwise waits as long as its caller does. If a member cites a rule, it hears whether others
/// do too.
pub(super) async fn round(
    job: &Job,
    members: &[Member],
    session: &Session,
    step: Step,
    mut round_messages: RoundMessages,
) -> Result<Vec<StepReply>, AttemptError> {
    let (sender, mut answers) = mpsc::unbounded_channel();
    round_messages.resize(members.len(), Vec::new());
    let has_digest = matches!(step, Step::Bind { .. } | Step::BindWide { .. } | Step::Offer(_));
    let disclosed = job.disclosed.as_ref().filter(|_| has_digest);
    // Ed25519 has its whole message in the step, so there the step is the attachment.
    let offer = match &step {
        Step::Offer(message) if !job.facts.is_for_ecdsa() => {
            Some(Attachment::offer(session.number, message.clone()))
        }
        _ => None,
    };
    let mut asked = Vec::new();
    for (question, (member, messages)) in members.iter().zip(round_messages).enumerate() {
        let input = offer.is_none().then(|| session.input(step.clone(), messages));
        let (request, answers) = (session.request(input, job.deadline), sender.clone());
        let attachment = offer.as_ref().or(disclosed);
        asked.push(member.channel.ask(request, attachment, Waiter { question, answers }));
    }
    let mut replies = Vec::from_iter(members.iter().map(|_| None));
    let mut errors = None::<AttemptError>;
    for _ in members {
        let (position, answer) = answers.recv().await.expect("this holds a sender");
        match read(job, members[position].node, answer) {
            Ok(reply) => replies[position] = Some(reply),
            Err(error) => {
                let cites_rule =
                    error.failures.iter().any(|(_, it)| matches!(it, NodeFailure::Forbidden(_)));
                let errors = errors.get_or_insert_default();
                errors.absorb(error);
                if !cites_rule || errors.failures.forbidden(&job.facts).is_some() {
                    break;
                }
            }
        }
    }
    drop(asked);
    errors.map_or_else(|| Ok(replies.into_iter().flatten().collect()), Err)
}

fn read(job: &Job, node: NodeId, answer: Answer) -> Result<StepReply, AttemptError> {
    let catalog_sequence = answer.as_ref().map_or(0, |reply| reply.catalog_sequence);
    let failure = match answer.map(|reply| (reply.outcome, reply.rule)) {
        Ok((Some(Outcome::Partial(pb::Partial { sharing, placement, value, .. })), _)) => {
            match read_reply(&value).unwrap_or(Err(Refusal::Malformed)) {
                Ok(messages) => {
                    return Ok(StepReply { sharing, placement, catalog_sequence, messages });
                }
                Err(refusal) => NodeFailure::Declined(refusal),
            }
        }
        Ok((Some(Outcome::Refusal(code)), rule)) => {
            NodeFailure::refusal(code, &rule, catalog_sequence < job.catalog.sequence)
        }
        Ok((None, _)) => NodeFailure::Refused(pb::Refusal::Unspecified),
        Err(channel_error) => NodeFailure::Failed(channel_error),
    };
    let mut error = AttemptError { catalog_sequence, ..AttemptError::default() };
    error.failures.note(node, failure);
    Err(error)
}

/// Good nodes write messages of one length in each round. Relaying a longer one would let its writer
/// fill the queue to its reader.
pub(super) fn are_of_one_length<'a>(mut messages: impl Iterator<Item = &'a Bytes>) -> bool {
    let len = messages.next().map(|first| first.len());
    messages.all(|message| Some(message.len()) == len)
}

pub(super) fn nodes(members: &[Member]) -> Vec<NodeId> {
    members.iter().map(|member| member.node).collect()
}

/// The one value in a member's reply. Any other reply reads as an empty one, which fails its check.
pub(super) fn value(messages: &[Bytes]) -> Bytes {
    if let [value] = messages { value.clone() } else { Bytes::default() }
}
