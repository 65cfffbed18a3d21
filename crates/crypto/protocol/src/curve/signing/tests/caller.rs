//! A caller's steps, one node after another, for these tests and for the simulation.

use crate::NodeId;
use crate::curve::signing::{
    BATCH_EXCHANGES, Bytes, Refusal, Reply, Request, Slot, Slots, Step, route,
};

pub(crate) type RoundMessages = Vec<Vec<Bytes>>;

/// The number under which every test keeps its signer set.
pub(crate) const SIGNER_SET: u64 = 0;

pub(crate) trait Caller {
    /// Those that take each step, in rising order.
    fn participants(&self) -> Vec<NodeId>;

    fn ask(&mut self, node: NodeId, request: Request) -> Reply;

    fn replies(&mut self, session: u64, step: &Step, round_messages: &RoundMessages) -> Vec<Reply> {
        let participants = self.participants();
        let ask = |(at, node)| {
            let messages: Option<&Vec<_>> = round_messages.get(at);
            let request = Request {
                session,
                step: step.clone(),
                messages: messages.cloned().unwrap_or_default(),
            };
            self.ask(node, Request::from_bytes(&request.to_bytes()).unwrap())
        };
        participants.into_iter().enumerate().map(ask).collect()
    }

    fn round(
        &mut self,
        session: u64,
        step: &Step,
        round_messages: &RoundMessages,
    ) -> Result<RoundMessages, Refusal> {
        self.replies(session, step, round_messages).into_iter().collect()
    }

    fn exchange(
        &mut self,
        session: u64,
        step: &Step,
        round_messages: &RoundMessages,
    ) -> Result<RoundMessages, Refusal> {
        Ok(route(&self.round(session, step, round_messages)?).unwrap())
    }

    fn form_signer_set(&mut self) -> Result<(), Refusal> {
        self.round(SIGNER_SET, &Step::Abandon, &RoundMessages::new())?;
        let round_messages =
            self.exchange(SIGNER_SET, &Step::Join(self.participants()), &RoundMessages::new())?;
        self.round(SIGNER_SET, &Step::Continue, &round_messages).map(drop)
    }

    fn make_batch(&mut self, session: u64, batch: u32, size: u16) -> Result<Slots, Refusal> {
        let mut round_messages = self.exchange(
            session,
            &Step::Deal { signer_set: SIGNER_SET, batch, size },
            &RoundMessages::new(),
        )?;
        for _ in 1..BATCH_EXCHANGES {
            round_messages = self.exchange(session, &Step::Continue, &round_messages)?;
        }
        self.round(session, &Step::Continue, &round_messages)?;
        Ok(Slots { first: Slot { batch, index: 0 }, count: size })
    }

    fn reserve(&mut self, session: u64, slots: Slots) -> Result<RoundMessages, Refusal> {
        self.exchange(
            session,
            &Step::Reserve { signer_set: SIGNER_SET, slots },
            &RoundMessages::new(),
        )
    }

    /// Each member's part.
    fn sign_fast(
        &mut self,
        session: u64,
        slot: Slot,
        digest: &[u8],
        reservation: &RoundMessages,
    ) -> Result<Vec<Bytes>, Refusal> {
        let round_messages = self.exchange(
            session,
            &Step::bind(SIGNER_SET, slot, &digest.to_vec().into()),
            reservation,
        )?;
        Ok(self.round(session, &Step::Finish, &round_messages)?.concat())
    }

    /// Each signer with its offer.
    fn offer(&mut self, session: u64, message: &Bytes) -> Result<Vec<(NodeId, Bytes)>, Refusal> {
        let offers = self.round(session, &Step::Offer(message.clone()), &RoundMessages::new())?;
        Ok(self.participants().into_iter().zip(offers.concat()).collect())
    }

    /// Each signer's offer and part, after `exchanges` rounds of messages, of which FROST has none.
    fn sign_by_threshold(
        &mut self,
        session: u64,
        message: &Bytes,
        exchanges: usize,
    ) -> Result<[Vec<Bytes>; 2], Refusal> {
        let (signers, mut round_messages) = (self.offer(session, message)?, RoundMessages::new());
        let offers: Vec<_> = signers.iter().map(|(_, offer)| offer.clone()).collect();
        let mut step = if exchanges == 0 { Step::Begin(signers) } else { Step::Commit(signers) };
        if offers.len() == 1 {
            return Ok([offers.clone(), offers]);
        }
        for _ in 0..exchanges {
            (round_messages, step) =
                (self.exchange(session, &step, &round_messages)?, Step::Continue);
        }
        Ok([offers, self.round(session, &step, &round_messages)?.concat()])
    }
}
