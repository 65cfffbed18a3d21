//! What gossip, rounds and recovery share.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use rand_chacha::ChaCha20Rng;
use rand_core::{Rng, SeedableRng};
use zeroize::Zeroizing;

use super::clock::{Clock, millis};
use super::folder::Folder;
use super::freshness::Freshness;
use super::gossip::Gossip;
use super::link::Links;
use super::message::Message;
use super::open_runs::OpenRuns;
use super::primitives::{Context, derive};
use super::store::{Batch, Share, Store};
use super::view::View;
use super::{Error, Hsm, Output, Roster};
use crate::codec::{Digest, Hidden, encode};
use crate::{CommitteeId, KeyId, NodeId, SharingId, Transcript};

/// The epoch manager's state, less that of rounds, recovery and key generation, which all work on
/// it.
pub(super) struct State {
    pub me: NodeId,
    pub roster: Roster,
    pub clock: Clock,
    pub rng: ChaCha20Rng,
    pub folder: Folder,
    pub hsm: Option<Box<dyn Hsm + Send>>,
    pub links: Links,
    pub freshness: Freshness,
    pub open_runs: OpenRuns,
    pub rotation: Rotation,
    pub store: Store,
    pub view: View,
    /// The keys that have had a share stored since [`Self::rebuild`], which may have been too late.
    pub newly_kept: BTreeSet<KeyId>,
    /// Rises whenever the view or the shares change.
    pub revision: u64,
    pub gossip: Gossip,
    pub misbehaved: BTreeMap<NodeId, &'static str>,
    /// Keys whose arithmetic failed with nobody to blame, and until when they sit out.
    pub benched: BTreeMap<KeyId, Duration>,
    /// Committees for which an admin has asked for a run, which skips any back-off.
    pub excused: BTreeSet<CommitteeId>,
    pub outputs: VecDeque<Output>,
}

/// Where the replacement of the link key stands. The next key waits for fresh entropy, or a copy of
/// the generator would predict it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rotation {
    Done,
    AwaitingEntropy,
    Due,
}

impl State {
    pub(super) fn send(&mut self, to: NodeId, message: &Message) {
        self.outputs.push_back(Output::Send { to, message: self.links.wrap(to, message) });
    }

    pub(super) fn notice(&mut self, text: String) {
        self.outputs.push_back(Output::Notice(text));
    }

    pub(super) fn can_write(&self) -> bool {
        self.folder.failure().is_none()
    }

    /// Records that `node` misbehaved. Only for a failed check of something that it signed itself.
    pub(super) fn blame(&mut self, node: NodeId, what: &'static str) {
        if self.misbehaved.insert(node, what).is_none() {
            self.notice(format!("node {node} misbehaved: {what}"));
        }
    }

    pub(super) fn bench(&mut self, key: KeyId, why: &str) {
        let pause = self.roster.interval.saturating_mul(4).clamp(millis(30_000), millis(600_000));
        self.benched.insert(key, self.clock.now + pause);
        self.revision += 1;
        self.notice(format!("key {key} sits out the next runs: {why}"));
    }

    /// Makes shares durable, and then usable.
    pub(super) fn keep(
        &mut self,
        mut shares: Vec<Share>,
        acknowledged: Option<(SharingId, Batch)>,
    ) -> Result<(), Error> {
        for share in &mut shares {
            self.confine(share.key, share.order.placement, &mut share.secret)?;
        }
        let kept: Vec<_> = shares.iter().map(|share| (share.key, share.sharing)).collect();
        self.store.put(shares, acknowledged, &mut self.folder, &mut self.rng)?;
        for (key, sharing) in &kept {
            self.newly_kept.insert(*key);
            if self.view.heads.get(key).is_some_and(|head| head.sharing == *sharing) {
                self.view.missing.remove(key);
            }
        }
        self.revision += 1;
        self.clock.wake_now();
        self.announce(kept.into_iter().map(|(key, _)| key).collect());
        Ok(())
    }

    /// Follows a change to the roster or to the certificates that concerns no key but these, and
    /// lets go of what it dooms.
    pub(super) fn rebuild(&mut self, mut keys: BTreeSet<KeyId>) {
        keys.extend(std::mem::take(&mut self.newly_kept));
        self.view.update(&keys, self.me, &self.roster, &self.store, self.clock.now);
        let doomed = |share: &Share| self.view.dooms(share, &self.roster);
        let discarded = self.store.discard(&keys, doomed, &self.view.current, &mut self.folder);
        keys.retain(|key| self.store.oldest_placement(*key).is_some());
        self.announce(keys.into_iter().collect());
        self.revision += 1;
        let runs = self.store.batches.iter().filter(|(id, _)| self.view.current.contains(id));
        let recipients: Vec<_> =
            runs.filter_map(|(_, run)| run.record.plan.recipient(self.me)).collect();
        let signed = recipients
            .iter()
            .filter(|recipient| recipient.signs)
            .map(|recipient| recipient.link.generation());
        self.links.certified_generation = signed.min();
        // What was sealed to the link key would give an erased share back. And a crash may have come
        // between a certificate and the new link key that it calls for.
        let link = &self.links.current().public;
        let is_spent = recipients.iter().any(|recipient| recipient.link == *link);
        if self.rotation == Rotation::Done && (discarded || is_spent) {
            self.replace_link();
        }
    }

    /// Has the node look at these keys again, and at no other: to go through all of them for each
    /// few that are recovered or dealt would take time in the square of their number.
    pub(super) fn announce(&mut self, keys: Vec<KeyId>) {
        if !keys.is_empty() {
            self.outputs.push_back(Output::HoldingsChanged(keys));
        }
    }

    pub(super) fn replace_link(&mut self) {
        if self.rotation != Rotation::AwaitingEntropy && !self.links.is_exposed() {
            self.rotation = Rotation::AwaitingEntropy;
            self.outputs.push_back(Output::LinkReplaced);
        }
    }

    /// Binds a sealed message to its purpose, cluster, run, sender and recipient.
    pub(super) fn sealing(&self, purpose: &str, run: Digest, from: NodeId, to: NodeId) -> Context {
        let fields = encode(&(purpose, self.roster.cluster, run, from, to));
        Transcript::new("quorate sealed message v1").bytes(fields).finish()
    }

    /// Moves the generator on, so that its state gives away nothing drawn before.
    pub(super) fn stir(&mut self, entropy: &[u8]) {
        let seed: Zeroizing<_> = derive(&Hidden::random(&mut self.rng), entropy);
        self.rng = ChaCha20Rng::from_seed(*seed);
    }

    pub(super) fn shuffle<T>(&mut self, items: &mut [T]) {
        items.sort_by_cached_key(|_| self.rng.next_u32());
    }
}
