//! Which step of ECDSA's two paths may follow which.

use std::sync::Arc;

use super::ecdsa::{read_digest, sign_alone};
use super::fast::{Batch, Bound, Joining, SignerSet};
use super::general::{Committed, Multiplied, Offered, Vole};
use super::sessions::{Outcome, State, Turn, done};
use super::{Refusal, Slot, Step};
use crate::epoch::Keyring;

/// Where a session stands. The first four are the fast path's, and the rest the general path's.
pub(super) enum EcdsaState<G: Vole> {
    Joining(Joining),
    SignerSet(Arc<SignerSet<G>>),
    Batch(Box<Batch<G>>),
    Bound(Box<Bound<G>>),
    Offered(Offered<G>),
    Committed(Box<Committed<G>>),
    Multiplied(Box<Multiplied<G>>),
}

impl<G: Vole> State for EcdsaState<G> {
    fn start(step: Step, mut turn: Turn<'_, Self>) -> Outcome<Self> {
        let Turn { caller, context, .. } = turn;
        match step {
            Step::CheckReady => context.keyring().map(|_| (None, Vec::new())),
            Step::Join(members) if !context.is_alone() => {
                let (joining, messages) =
                    Joining::new(&caller.id, context, &members, &mut turn.rng())?;
                Ok((Some(Self::Joining(joining)), messages))
            }
            Step::Deal { signer_set, batch, size } => {
                let signer_set = turn.signer_set(signer_set)?;
                let (batch, messages) =
                    Batch::deal(signer_set, batch, size, &caller.quota, &mut turn.rng())?;
                Ok((Some(Self::Batch(batch.into())), messages))
            }
            Step::Reserve { signer_set, slots } => {
                Ok((None, turn.signer_set(signer_set)?.reserve(context, slots)?))
            }
            Step::Bind { signer_set, slot, digest } => turn.bind(signer_set, slot, &digest),
            Step::BindWide { signer_set, slot, digest } => turn.bind(signer_set, slot, &digest),
            Step::Offer(digest) => {
                let digest = read_digest(&digest).ok_or(Refusal::Malformed)?;
                if context.is_alone() {
                    return done(sign_alone(context.share, &digest, &mut turn.rng()));
                }
                let (offered, nonce) = Offered::new(digest, &mut turn.rng());
                Ok((Some(Self::Offered(offered)), vec![nonce]))
            }
            _ => Err(Refusal::Malformed),
        }
    }

    fn advance(self, step: Step, mut turn: Turn<'_, Self>) -> Outcome<Self> {
        let Turn { caller, context, messages, .. } = turn;
        match (self, step) {
            (Self::Joining(joining), Step::Continue) => {
                let signer_set = joining.finish(context.keyring()?, messages)?;
                Ok((Some(Self::SignerSet(signer_set.into())), Vec::new()))
            }
            (Self::Batch(batch), Step::Continue) => {
                let (batch, messages) = batch.advance(messages, &mut turn.rng())?;
                Ok((batch.map(|batch| Self::Batch(batch.into())), messages))
            }
            (Self::Bound(bound), Step::Finish) => done(bound.finish(messages)?),
            (Self::Offered(offered), Step::Commit(signers)) => {
                let (next, messages) =
                    offered.commit(caller, context, &signers, &mut turn.rng())?;
                Ok((Some(Self::Committed(next.into())), messages))
            }
            (Self::Committed(committed), Step::Continue) => {
                let (next, messages) =
                    committed.multiply(&caller.pairs, messages, &mut turn.rng())?;
                Ok((Some(Self::Multiplied(next.into())), messages))
            }
            (Self::Multiplied(multiplied), Step::Continue) => {
                done(multiplied.finish(&caller.pairs, context.share.public_point(), messages)?)
            }
            _ => Err(Refusal::Malformed),
        }
    }

    fn is_alive(&self, keyring: Option<&Keyring>, is_idle: bool) -> bool {
        let participants = match self {
            Self::SignerSet(signer_set) => return signer_set.participants.is_current(keyring),
            Self::Offered(_) => return !is_idle,
            Self::Joining(joining) => &joining.participants,
            Self::Batch(batch) => &batch.signer_set.participants,
            Self::Bound(bound) => &bound.signer_set.participants,
            Self::Committed(committed) => &committed.participants,
            Self::Multiplied(multiplied) => &multiplied.committed.participants,
        };
        !is_idle && participants.is_current(keyring)
    }
}

impl<G: Vole> Turn<'_, EcdsaState<G>> {
    fn bind(&self, signer_set: u64, slot: Slot, digest: &[u8]) -> Outcome<EcdsaState<G>> {
        let signer_set = self.signer_set(signer_set)?;
        let (bound, messages) = Bound::new(signer_set, self.context, slot, digest, self.messages)?;
        Ok((Some(EcdsaState::Bound(bound.into())), messages))
    }

    fn signer_set(&self, session: u64) -> Result<Arc<SignerSet<G>>, Refusal> {
        match self.table.0.lock().unwrap().get(&session).map(|session| &session.state) {
            Some(EcdsaState::SignerSet(it)) if it.serves(self.context) => Ok(it.clone()),
            _ => Err(Refusal::Gone),
        }
    }
}
