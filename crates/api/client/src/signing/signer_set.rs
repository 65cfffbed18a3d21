//! The fast path: `2k-1` nodes that prepare triples for this caller, and sign with them.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use quorate_protocol::Shape;
use quorate_protocol::curve::signing::{BATCH_EXCHANGES, Message, Signature, Slots, Step};

use super::job::{AttemptError, Job};
use super::participants::{Member, Participants, RoundMessages, Session, value};
use super::triple_pool::TriplePool;
use crate::Verdict;

/// The nodes keep the triples of a forbidden signature, within the caller's quota, until the signer
/// set ends. It ends after this many.
const MAX_STRANDED_SLOTS: u32 = 256;

/// The `2k-1` nodes that make triples and sign together, until any step fails, as all do when an
/// epoch ends.
pub(super) struct SignerSet {
    participants: Participants,
    session: Session,
    pub(super) pool: Mutex<TriplePool>,
    stranded_slots: AtomicU32,
}

impl SignerSet {
    pub(super) async fn form(job: Job, members: Vec<Member>) -> Result<Arc<Self>, AttemptError> {
        let check = Session::new(&job, &[]);
        let (participants, _) =
            Participants::gather(&job, members, Shape::multipliers, &check, Step::CheckReady)
                .await?;
        let session = Session::new(&job, &participants.members);
        let round_messages = participants
            .exchange(&job, &session, Step::Join(participants.nodes()), RoundMessages::new())
            .await?;
        participants.round(&job, &session, Step::Continue, round_messages).await?;
        Ok(Arc::new(Self {
            participants,
            session,
            pool: Mutex::default(),
            stranded_slots: 0.into(),
        }))
    }

    /// Counts a forbidden signature, and says whether the set may go on.
    pub(super) fn outlasts_refusal(&self) -> bool {
        self.stranded_slots.fetch_add(1, Ordering::Relaxed) < MAX_STRANDED_SLOTS
    }

    pub(super) async fn make_batch(
        &self,
        job: &Job,
        batch: u32,
        size: u16,
    ) -> Result<(), AttemptError> {
        let (participants, session) =
            (&self.participants, Session::new(job, &self.participants.members));
        let deal = Step::Deal { signer_set: self.session.number, batch, size };
        let mut round_messages =
            participants.exchange(job, &session, deal, RoundMessages::new()).await?;
        for _ in 1..BATCH_EXCHANGES {
            round_messages =
                participants.exchange(job, &session, Step::Continue, round_messages).await?;
        }
        participants.round(job, &session, Step::Continue, round_messages).await?;
        session.end();
        Ok(())
    }

    /// Gives the messages that each signature from these slots starts with.
    pub(super) async fn reserve(
        &self,
        job: &Job,
        slots: Slots,
    ) -> Result<RoundMessages, AttemptError> {
        let step = Step::Reserve { signer_set: self.session.number, slots };
        self.participants.exchange(job, &Session::new(job, &[]), step, RoundMessages::new()).await
    }

    pub(super) async fn sign(
        self: &Arc<Self>,
        job: &Job,
        message: &Message,
    ) -> Result<Signature, AttemptError> {
        let (slot, round_messages) = self.take_slot(job).await?;
        let (participants, session) =
            (&self.participants, Session::new(job, &self.participants.members));
        let bind = Step::bind(self.session.number, slot, message.bytes());
        let round_messages = participants.exchange(job, &session, bind, round_messages).await?;
        let written = participants.round(job, &session, Step::Finish, round_messages).await?;
        session.end();

        let values: Vec<_> = written.iter().map(|messages| value(messages)).collect();
        let parts: Vec<_> =
            values.iter().enumerate().map(|(at, it)| (participants.index(at), &**it)).collect();
        let combined = message.combine_fast(participants.committee.shape(), &parts);
        let (signature, misfits) = combined.map_err(|_| participants.accuse(job, None))?;
        match misfits[..] {
            [] => {}
            // Liars whose errors cancel would make at least two good members look wrong.
            [culprit] => drop(participants.accuse(job, Some(culprit))),
            _ => job.blame(&participants.nodes(), Verdict::Suspect),
        }
        Ok(signature)
    }
}
