//! The stream of requests to one node, and how much we would like to use it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use quorate_wire::MAX_SIGN_REPLY_LEN;
use quorate_wire::dial::Dialer;
use quorate_wire::pb::{UseReply, UseRequest};
use quorate_wire::requests::{Attachment, encode};
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::Instant;
use tonic::{Code, Status};

use crate::Verdict;
use crate::outbox::{Outbox, Outgoing, Queued};
use crate::probe::Probe;

const MAX_WAITING: usize = 4096;
/// The bytes of the requests that have yet to be sent, apart from the messages that they share.
const MAX_QUEUED_LEN: usize = 16 << 20;
const REDIAL_INTERVAL: Duration = Duration::from_millis(250);
/// A node that was late counts as having this many more requests waiting, for this long.
const LATE_HANDICAP: (usize, Duration) = (4, Duration::from_secs(1));
/// How many waiting requests each step of a node's [`Probe::slowness`] counts as.
const SLOW_HANDICAP: usize = 16;
/// How long a signer that a call had to do without is put back. It doubles if that soon recurs.
const FIRST_LAPSE: Duration = Duration::from_secs(1);
const LONGEST_LAPSE: Duration = Duration::from_secs(32);
/// Meanwhile it counts as this slow, which is about what it costs a call to replace it.
const LAPSE_SLOWNESS: usize = 4;
/// How long a reply's latency says something about the next.
const LATENCY_LIFETIME: Duration = Duration::from_secs(1);
/// How long a node that may have lied is asked only when nobody else is left.
const SHUN_TIME: Duration = Duration::from_secs(60);

/// One stream of requests to one node, and the record by which the node is ranked against others.
#[derive(Debug)]
pub(crate) struct NodeChannel {
    pub(crate) dialer: Arc<Dialer>,
    pub(crate) probe: Arc<Probe>,
    traffic: Traffic,
    room: Arc<Semaphore>,
    next_id: AtomicU64,
    state: Mutex<State>,
}

/// What a channel carries: requests for partials, signing steps, or uses of a lent key.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Traffic {
    Partials,
    Signing,
    Loan,
}

#[derive(Debug, Default)]
struct State {
    stream: Option<mpsc::Sender<Queued>>,
    /// A request stays here after its caller has left, so a silent node soon looks loaded.
    waiting: BTreeMap<u64, (Instant, Weak<Waiter>)>,
    /// How long the last reply took.
    latency: Duration,
    answered_at: Option<Instant>,
    last_asked: Option<Instant>,
    failed_at: Option<Instant>,
    late_at: Option<Instant>,
    /// When the last lapse began, and its length.
    lapse: Option<(Instant, Duration)>,
    shunned_at: Option<Instant>,
    is_culprit: bool,
}

/// A request and the way back to its caller. Dropping it frees both, and withdraws what is unsent.
pub(crate) struct Asked {
    _request: Arc<Outgoing>,
    _waiter: Arc<Waiter>,
}

/// Where a reply goes, and the caller's number for the question.
#[derive(Debug)]
pub(crate) struct Waiter {
    pub(crate) question: usize,
    pub(crate) answers: mpsc::UnboundedSender<(usize, Answer)>,
}

/// A node's reply, or why none will come.
pub(crate) type Answer = Result<UseReply, ChannelError>;

/// Why no reply will come.
#[derive(Clone, Debug)]
pub(crate) enum ChannelError {
    Unreachable(String),
    /// The stream broke after it had opened, so a new one may well work.
    Lost(String),
    NotEnrolled,
    Overloaded,
}

impl Waiter {
    fn answer(&self, answer: Answer) {
        let _ = self.answers.send((self.question, answer));
    }
}

impl NodeChannel {
    pub(crate) fn new(dialer: Arc<Dialer>, probe: Arc<Probe>, traffic: Traffic) -> Self {
        let room = Semaphore::new(MAX_QUEUED_LEN).into();
        // The id 0 is for requests whose reply is of no interest.
        let next_id = AtomicU64::new(1);
        Self { dialer, probe, traffic, room, next_id, state: Mutex::default() }
    }

    /// Lower is better: trusted, up, quick and least loaded, then asked longest ago. Ranking a
    /// channel that is down also redials it, which is how a node that has come back gets its share
    /// again.
    pub(crate) fn rank(self: &Arc<Self>, now: Instant) -> impl Ord + use<> {
        let mut state = self.lock();
        let within = |at: Option<Instant>, span| at.is_some_and(|at| now < at + span);
        if state.failed_at.is_some() && !within(state.failed_at, REDIAL_INTERVAL) {
            self.stream(&mut state);
        }
        let (handicap, span) = LATE_HANDICAP;
        let load = state.waiting.len() + if within(state.late_at, span) { handicap } else { 0 };
        let slowness = self.probe.slowness();
        let cost = match self.traffic {
            // No spare can stand in for a signer, so a slow one holds up every round.
            Traffic::Signing => match state.lapse {
                Some((at, length)) if now < at + length => (slowness.max(LAPSE_SLOWNESS), load),
                _ => (slowness, load),
            },
            Traffic::Partials | Traffic::Loan => (0, load + SLOW_HANDICAP * slowness),
        };
        (within(state.shunned_at, SHUN_TIME), state.failed_at.is_some(), cost, state.last_asked)
    }

    /// Sends a request. While the result is kept, the waiter gets exactly one answer, unless the node
    /// stays up and silent. With `None` it has had it.
    #[must_use = "dropping it withdraws the request"]
    pub(crate) fn ask(
        self: &Arc<Self>,
        request: UseRequest,
        attachment: Option<&Attachment>,
        waiter: Waiter,
    ) -> Option<Asked> {
        self.probe.note_use();
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let encoded = encode(UseRequest { id, ..request }, attachment);
        let len = encoded.0.len().min(MAX_QUEUED_LEN) as u32;
        let room = self.room.clone().try_acquire_many_owned(len).ok();
        let message = attachment.map(|it| it.message().clone());
        let request = room.map(|room| Arc::new(Outgoing::new(encoded, message, room)));
        let waiter = Arc::new(waiter);

        let mut state = self.lock();
        state.last_asked = Some(Instant::now());
        if let Some(request) = request.filter(|_| state.waiting.len() < MAX_WAITING) {
            let queued = Queued::Asked(id, Arc::downgrade(&request));
            // If it is closed the stream is ending, and its task is about to answer all who wait.
            if !matches!(self.stream(&mut state).try_send(queued), Err(TrySendError::Full(_))) {
                state.waiting.insert(id, (Instant::now(), Arc::downgrade(&waiter)));
                return Some(Asked { _request: request, _waiter: waiter });
            }
        }
        waiter.answer(Err(ChannelError::Overloaded));
        None
    }

    /// Sends a request whose reply is of no interest, and only on a stream that is open.
    pub(crate) fn tell(&self, request: UseRequest) {
        let (bytes, _) = encode(UseRequest { id: 0, ..request }, None);
        if let Some(stream) = &self.lock().stream {
            let _ = stream.try_send(Queued::Told(bytes));
        }
    }

    pub(crate) fn is_down(&self) -> bool {
        self.lock().failed_at.is_some()
    }

    pub(crate) fn latency(&self) -> Duration {
        self.lock().latency
    }

    /// Whether it is being avoided for a wrong answer that was proven.
    pub(crate) fn is_culprit(&self) -> bool {
        let state = self.lock();
        state.is_culprit && state.shunned_at.is_some_and(|at| at.elapsed() < SHUN_TIME)
    }

    /// How long its oldest request has waited.
    pub(crate) fn silence(&self, now: Instant) -> Duration {
        self.lock().waiting.values().next().map_or(Duration::ZERO, |(asked_at, _)| now - *asked_at)
    }

    /// How long a request is likely to take, at least.
    pub(crate) fn lag(&self, now: Instant) -> Duration {
        let (silence, state) = (self.silence(now), self.lock());
        let is_recent = state.answered_at.is_some_and(|at| now < at + LATENCY_LIFETIME);
        if is_recent { silence.max(state.latency) } else { silence }
    }

    /// Ranks the node as slow for a while, since a call has had to do without it.
    pub(crate) fn note_lapse(&self) {
        let (lapse, now) = (&mut self.lock().lapse, Instant::now());
        *lapse = match *lapse {
            Some((at, length)) if now < at + length => return,
            Some((at, length)) if now < at + 3 * length => {
                Some((now, LONGEST_LAPSE.min(2 * length)))
            }
            _ => Some((now, FIRST_LAPSE)),
        };
    }

    pub(crate) fn note_late(&self) {
        self.lock().late_at = Some(Instant::now());
    }

    /// Returns whether the verdict is news, so that a node that lies in every answer does not cost
    /// a log line and a write for each.
    pub(crate) fn shun(&self, verdict: Verdict) -> bool {
        let (mut state, is_culprit) = (self.lock(), verdict == Verdict::Culprit);
        let is_shunned = state.shunned_at.is_some_and(|at| at.elapsed() < SHUN_TIME);
        let is_new = !is_shunned || (is_culprit && !state.is_culprit);
        if is_new {
            (state.shunned_at, state.is_culprit) = (Some(Instant::now()), is_culprit);
        }
        is_new
    }

    fn stream<'a>(self: &Arc<Self>, state: &'a mut State) -> &'a mpsc::Sender<Queued> {
        state.stream.get_or_insert_with(|| {
            let (stream, requests) = mpsc::channel(MAX_WAITING);
            tokio::spawn(run(self.clone(), requests));
            stream
        })
    }

    fn fail(&self, status: &Status, failure: fn(String) -> ChannelError) {
        let failure = match status.code() {
            Code::PermissionDenied => {
                // A new connection may show a renewed SVID.
                self.dialer.hang_up();
                ChannelError::NotEnrolled
            }
            _ => failure(reason(status)),
        };
        let mut state = self.lock();
        state.stream = None;
        state.failed_at = Some(Instant::now());
        std::mem::take(&mut state.waiting)
            .into_values()
            .filter_map(|(_, waiter)| waiter.upgrade())
            .for_each(|waiter| waiter.answer(Err(failure.clone())));
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

async fn run(channel: Arc<NodeChannel>, queue: mpsc::Receiver<Queued>) {
    // Held weakly, so that dropping the channel ends the requests, and with them this task.
    let (weak, owner) = (Arc::downgrade(&channel), Arc::downgrade(&channel));
    let outbox = Outbox::new(queue, move |id| {
        if let Some(channel) = owner.upgrade() {
            channel.lock().waiting.remove(&id);
        }
    });
    let opened = async {
        let mut keys = channel.dialer.keys_sending(outbox).await?;
        let none = tokio_stream::empty::<UseRequest>();
        match channel.traffic {
            Traffic::Partials => keys.r#use(none).await,
            Traffic::Loan => keys.lend(none).await,
            Traffic::Signing => keys.max_decoding_message_size(MAX_SIGN_REPLY_LEN).sign(none).await,
        }
    };
    let mut replies = match opened.await {
        Ok(response) => response.into_inner(),
        Err(status) => return channel.fail(&status, ChannelError::Unreachable),
    };
    channel.lock().failed_at = None;
    drop(channel);
    loop {
        let reply = replies.message().await;
        let Some(channel) = weak.upgrade() else { return };
        match reply.and_then(|reply| reply.ok_or_else(|| Status::unavailable("the stream ended"))) {
            Ok(reply) => {
                let mut state = channel.lock();
                if let Some((asked_at, waiter)) = state.waiting.remove(&reply.id) {
                    let now = Instant::now();
                    (state.latency, state.answered_at) = (now - asked_at, Some(now));
                    if let Some(waiter) = waiter.upgrade() {
                        waiter.answer(Ok(reply));
                    }
                }
            }
            Err(status) => return channel.fail(&status, ChannelError::Lost),
        }
    }
}

/// Why a call failed, in words that are safe to print.
pub(crate) fn reason(status: &Status) -> String {
    quorate_wire::printable(status.message())
}

/// A node's words, if it has refused this client's SVID.
pub(crate) fn svid_refusal(status: &Status) -> Option<String> {
    let is_refusal = status.message().starts_with(quorate_wire::spiffe::REFUSAL);
    (is_refusal && status.code() == Code::PermissionDenied).then(|| reason(status))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use quorate_wire::Identity;
    use quorate_wire::pb::use_request::Input;

    use super::*;

    #[tokio::test]
    async fn requests_for_a_node_that_takes_none_are_limited_and_go_with_their_callers() {
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let identity = Identity::parse(Identity::generate().as_bytes(), Path::new("")).unwrap();
        let dialer =
            Dialer::new(&identity, &silent.local_addr().unwrap().to_string(), identity.key());
        let channel = Arc::new(NodeChannel::new(dialer.into(), Arc::default(), Traffic::Signing));
        let (answers, mut heard) = mpsc::unbounded_channel();
        let ask = |question: usize| {
            let input = Some(Input::Signing(vec![0; MAX_QUEUED_LEN / 5]));
            let waiter = Waiter { question, answers: answers.clone() };
            channel.ask(UseRequest { input, ..UseRequest::default() }, None, waiter)
        };
        let asked = Vec::from_iter((0..5).map(ask));
        assert!(matches!(heard.try_recv(), Ok((4, Err(ChannelError::Overloaded)))));
        drop(asked);
        assert_eq!(channel.room.available_permits(), MAX_QUEUED_LEN);
        assert_eq!(answers.strong_count(), 1);
    }
}
