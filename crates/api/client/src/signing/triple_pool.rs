//! A signer set's triples, made and reserved ahead of need in amounts that double with use.
//!
//! So a key that signs once sets aside one slot, and a busy one never waits.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use quorate_protocol::KeyId;
use quorate_protocol::curve::signing::{MAX_BATCH_SIZE, Slot, Slots};

use super::job::{AttemptError, Job, Task};
use super::participants::RoundMessages;
use super::signer_set::SignerSet;

const FIRST_BATCH_SIZE: u16 = 8;

/// The slots of a signer set's unused triples. The triples themselves stay at the nodes.
#[derive(Default)]
pub(super) struct TriplePool {
    free: Supply<()>,
    last_batch: u32,
    /// Each lot comes with the messages of its reservation.
    reserved: HashMap<KeyId, Supply<RoundMessages>>,
}

/// A stock of slots, in lots that each come with a `T`, and its next refill.
#[derive(Default)]
struct Supply<T> {
    lots: VecDeque<(Slots, T)>,
    last_order: u16,
    /// The refill under way. One that has failed stays, so that the next call to need it ends the
    /// signer set.
    order: Option<Task<()>>,
}

impl<T: Clone> Supply<T> {
    /// Up to `count` consecutive slots.
    fn take(&mut self, count: u16) -> Option<(Slots, T)> {
        let (lot, with) = self.lots.front_mut()?;
        if lot.count <= count {
            return self.lots.pop_front();
        }
        let taken = Slots { first: lot.first, count };
        (lot.first.index, lot.count) = (lot.first.index + count, lot.count - count);
        Some((taken, with.clone()))
    }

    /// How many to order now, if any.
    fn shortage(&mut self, is_waited_for: bool, least: u16) -> Option<u16> {
        let left: u16 = self.lots.iter().map(|(lot, _)| lot.count).sum();
        (self.order.is_none() && (is_waited_for || left < self.last_order / 2)).then(|| {
            self.last_order = (2 * self.last_order).clamp(least, MAX_BATCH_SIZE);
            self.last_order
        })
    }

    fn deliver(&mut self, lot: Slots, with: T) {
        self.lots.push_back((lot, with));
        self.order = None;
    }
}

impl SignerSet {
    pub(super) async fn take_slot(
        self: &Arc<Self>,
        job: &Job,
    ) -> Result<(Slot, RoundMessages), AttemptError> {
        loop {
            let order = {
                let mut pool = self.pool.lock().unwrap();
                let supply = pool.reserved.entry(job.facts.id).or_default();
                let taken = supply.take(1);
                if let Some(count) = supply.shortage(taken.is_none(), 1) {
                    supply.order = Some(job.spawn(|job| self.clone().set_aside(job, count)));
                }
                match taken {
                    Some((slots, round_messages)) => return Ok((slots.first, round_messages)),
                    None => supply.order.clone().expect("a shortage is ordered"),
                }
            };
            order.await?;
        }
    }

    /// Waits until the signer set has shown that it can make triples.
    pub(super) async fn test_batch(self: &Arc<Self>, job: &Job) -> Result<(), AttemptError> {
        self.take_free(job, 1).await.map(drop)
    }

    async fn set_aside(self: Arc<Self>, job: Job, count: u16) -> Result<(), AttemptError> {
        let slots = self.take_free(&job, count).await?;
        let round_messages = self.reserve(&job, slots).await?;
        self.pool
            .lock()
            .unwrap()
            .reserved
            .entry(job.facts.id)
            .or_default()
            .deliver(slots, round_messages);
        Ok(())
    }

    async fn take_free(self: &Arc<Self>, job: &Job, count: u16) -> Result<Slots, AttemptError> {
        loop {
            let order = {
                let TriplePool { free, last_batch, .. } = &mut *self.pool.lock().unwrap();
                let taken = free.take(count);
                if let Some(size) = free.shortage(taken.is_none(), FIRST_BATCH_SIZE) {
                    *last_batch += 1;
                    let slots = Slots { first: Slot { batch: *last_batch, index: 0 }, count: size };
                    free.order = Some(job.spawn(|job| self.clone().make(job, slots)));
                }
                match taken {
                    Some((slots, ())) => return Ok(slots),
                    None => free.order.clone().expect("a shortage is ordered"),
                }
            };
            order.await?;
        }
    }

    async fn make(self: Arc<Self>, job: Job, slots: Slots) -> Result<(), AttemptError> {
        self.make_batch(&job, slots.first.batch, slots.count).await?;
        self.pool.lock().unwrap().free.deliver(slots, ());
        Ok(())
    }
}
