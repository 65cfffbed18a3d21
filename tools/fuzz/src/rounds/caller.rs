//! A caller's steps in each protocol, and what must hold of its signatures and its blame.

use aws_lc_rs::digest::{SHA256, SHA384, digest};
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED, ECDSA_P384_SHA384_FIXED, ED25519, UnparsedPublicKey,
    VerificationAlgorithm,
};
use quorate_protocol::curve::Curve;
use quorate_protocol::curve::signing::{
    BATCH_EXCHANGES, Blame, Bytes, Message, Request, Signature, Slot, Slots, Step, route,
};

use super::signers::{Protocol, Signers};

// The numbers of the sessions.
const SIGNER_SET: u64 = 0;
const BATCH: u64 = 1;
const SIGNATURE: u64 = 2;

/// For each signer, a message from each other one.
type RoundMessages = Vec<Vec<Bytes>>;

impl Signers<'_> {
    /// Tries for `count` signatures, and returns whether all came about.
    pub(super) fn sign(&mut self, count: u16) -> bool {
        let slots = Slots { first: Slot { batch: 1, index: 0 }, count };
        let reservation = match self.setup.protocol {
            Protocol::Fast => self.prepare(slots),
            Protocol::General | Protocol::Frost => Some(RoundMessages::new()),
        };
        let Some(reservation) = reservation else { return false };
        let signed = slots.iter().filter_map(|slot| self.sign_once(slot, &reservation));
        signed.count() == usize::from(count)
    }

    fn sign_once(&mut self, slot: Slot, reservation: &[Vec<Bytes>]) -> Option<()> {
        let (key, text) = (&self.setup.key, slot.index.to_be_bytes());
        let hashed = |hash| digest(hash, &text).as_ref().to_vec();
        let (algorithm, input): (&'static dyn VerificationAlgorithm, _) = match key.curve() {
            Curve::P256 => (&ECDSA_P256_SHA256_FIXED, hashed(&SHA256)),
            Curve::P384 => (&ECDSA_P384_SHA384_FIXED, hashed(&SHA384)),
            _ => (&ED25519, text.to_vec()),
        };
        let message = Message::new(key, &input).unwrap();
        let session = SIGNATURE + u64::from(slot.index);
        let signature = match self.setup.protocol {
            Protocol::Fast => self.sign_fast(session, &message, slot, reservation)?,
            Protocol::General | Protocol::Frost => self.sign_by_threshold(session, &message)?,
        };
        let verdict = UnparsedPublicKey::new(algorithm, key.to_raw()).verify(&text, &signature);
        assert!(verdict.is_ok(), "a wrong signature was taken");
        Some(())
    }

    /// Forms the signer set and makes triples. Gives the messages of their reservation.
    fn prepare(&mut self, slots: Slots) -> Option<RoundMessages> {
        let seeds = self.exchange(SIGNER_SET, &Step::Join(self.setup.nodes.clone()), &[])?;
        self.round(SIGNER_SET, &Step::Continue, &seeds);
        let (signer_set, batch, size) = (SIGNER_SET, slots.first.batch, slots.count);
        let mut messages = self.exchange(BATCH, &Step::Deal { signer_set, batch, size }, &[])?;
        for _ in 1..BATCH_EXCHANGES {
            messages = self.exchange(BATCH, &Step::Continue, &messages)?;
        }
        self.round(BATCH, &Step::Continue, &messages);
        self.exchange(BATCH, &Step::Reserve { signer_set, slots }, &[])
    }

    fn sign_fast(
        &mut self,
        session: u64,
        message: &Message,
        slot: Slot,
        reservation: &[Vec<Bytes>],
    ) -> Option<Signature> {
        let bind = Step::bind(SIGNER_SET, slot, message.bytes());
        let openings = self.exchange(session, &bind, reservation)?;
        let parts = self.values(session, &Step::Finish, &openings)?;
        let parts: Vec<_> = parts.iter().zip(1u8..).map(|(part, at)| (at, &part[..])).collect();
        let combined = message.combine_fast(self.setup.committee.shape(), &parts);
        assert!(combined.is_ok() || self.is_caller_bad, "the good signers' parts do not sign");
        let (signature, misfits) = combined.ok()?;
        misfits.into_iter().for_each(|index| self.blame(index.into()));
        Some(signature)
    }

    fn sign_by_threshold(&mut self, session: u64, message: &Message) -> Option<Signature> {
        let offers = self.values(session, &Step::Offer(message.bytes().clone()), &[])?;
        for (offer, index) in offers.iter().zip(1..) {
            if !message.allows_offer(offer) {
                self.blame(index);
            }
        }
        let named: Vec<_> = self.setup.nodes.iter().copied().zip(offers.clone()).collect();
        let parts = if self.setup.protocol == Protocol::Frost {
            self.values(session, &Step::Begin(named), &[])?
        } else {
            let extensions = self.exchange(session, &Step::Commit(named), &[])?;
            let products = self.exchange(session, &Step::Continue, &extensions)?;
            self.values(session, &Step::Continue, &products)?
        };
        let signers = offers.iter().zip(&parts).zip(1u8..);
        let signers: Vec<_> =
            signers.map(|((offer, part), at)| (at, &offer[..], &part[..])).collect();
        let combined = message.combine(&signers);
        if let Err(Blame::Culprit(index)) = combined {
            self.blame(index.into());
        }
        combined.ok()
    }

    fn round(
        &mut self,
        session: u64,
        step: &Step,
        messages: &[Vec<Bytes>],
    ) -> Vec<Option<Vec<Bytes>>> {
        let positions = 0..self.setup.nodes.len();
        let ask = |at: usize| {
            let messages = messages.get(at).cloned().unwrap_or_default();
            self.ask(at, &Request { session, step: step.clone(), messages })
        };
        positions.map(ask).collect()
    }

    /// A round in which the signers write to each other.
    fn exchange(
        &mut self,
        session: u64,
        step: &Step,
        messages: &[Vec<Bytes>],
    ) -> Option<RoundMessages> {
        let written: Option<Vec<_>> = self.round(session, step, messages).into_iter().collect();
        route(&written?).inspect_err(|position| self.blame(position + 1)).ok()
    }

    /// A round in which each signer gives the caller one value. The bad signer's may be empty.
    fn values(&mut self, session: u64, step: &Step, messages: &[Vec<Bytes>]) -> Option<Vec<Bytes>> {
        let replies = self.round(session, step, messages);
        let value = |(at, reply): (usize, Option<Vec<Bytes>>)| {
            reply.into_iter().flatten().next().or_else(|| (at == self.bad).then(Bytes::default))
        };
        replies.into_iter().enumerate().map(value).collect()
    }

    /// A caller that breaks the rules can make itself believe anything.
    fn blame(&self, index: usize) {
        assert!(index == self.bad + 1 || self.is_caller_bad, "a good signer was blamed");
    }
}
