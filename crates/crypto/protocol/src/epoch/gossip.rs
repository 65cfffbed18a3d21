//! Spreads acknowledgements and certificates.
//!
//! A node that acknowledged a run has checked the link keys that its plan pins, so it accepts a
//! quorum of their signatures from anybody, at any time. Any other node cannot tell those keys from
//! ones stolen long ago. It waits until `k` members vouch for the run under fresh keys.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use quorate_rate::TokenBucket;

use super::LinkPublic;
use super::clock::millis;
use super::message::{Message, RoundStatus, Sharing, Status};
use super::record::Record;
use super::state::State;
use super::store::Batch;
use crate::{CommitteeId, NodeId, SharingId};

const HEARTBEAT: Duration = millis(5_000);
/// The silence after which rounds do not wait for a node unless they need it.
pub(super) const SILENCE: Duration = millis(12_000);
/// The most sharings in a status. A healthy node has one for each committee.
const MAX_SHARINGS: usize = 1024;

/// What this node has heard from each peer, and the transcripts that it is fetching.
#[derive(Default)]
pub(super) struct Gossip {
    peers: BTreeMap<NodeId, Peer>,
    /// This node's own.
    pub round_statuses: BTreeMap<CommitteeId, RoundStatus>,
    /// Transcripts that were asked for, and when to ask again.
    fetching: BTreeMap<SharingId, (CommitteeId, Duration)>,
    fetched: BTreeMap<SharingId, Arc<Record>>,
    /// Certified runs that this roster gives no use for.
    dismissed: BTreeSet<SharingId>,
}

/// What one peer last said, when it is next sent a status, and the limits on answering it.
#[derive(Default)]
struct Peer {
    heard: Option<Heard>,
    send_at: Duration,
    replies: TokenBucket,
    fetches: TokenBucket,
}

/// A peer's latest status, the link key that signed it, and when it came.
struct Heard {
    status: Status,
    link: LinkPublic,
    time: Duration,
}

impl Gossip {
    /// Starts afresh with the `admitted` peers.
    pub(super) fn admit(&mut self, admitted: &[NodeId], stays: impl Fn(&NodeId) -> bool) {
        self.peers.retain(|node, _| stays(node));
        self.peers.extend(admitted.iter().map(|node| (*node, Peer::default())));
        self.dismissed.clear();
    }

    pub(super) fn tell<'a>(&mut self, nodes: impl IntoIterator<Item = &'a NodeId>) {
        for node in nodes {
            if let Some(peer) = self.peers.get_mut(node) {
                peer.send_at = Duration::ZERO;
            }
        }
    }

    pub(super) fn is_fetching(&self, committee: CommitteeId) -> bool {
        self.fetching.values().any(|(of, _)| *of == committee)
    }
}

impl State {
    pub(super) fn status_of(&self, node: NodeId) -> Option<&Status> {
        self.heard(node).map(|heard| &heard.status)
    }

    pub(super) fn round_status_of(
        &self,
        node: NodeId,
        committee: CommitteeId,
    ) -> Option<&RoundStatus> {
        let round_status = self
            .status_of(node)?
            .round_statuses
            .iter()
            .find(|round_status| round_status.committee == committee)?;
        let is_member = self.view.groups.get(&committee)?.committee.contains(node);
        (!is_member || self.is_genuine(node, committee)).then_some(round_status)
    }

    pub(super) fn is_alive(&self, node: NodeId) -> bool {
        self.is_heard_within(node, SILENCE)
    }

    pub(super) fn is_heard_within(&self, node: NodeId, silence: Duration) -> bool {
        node == self.me || self.silent_at(node, silence).is_some_and(|time| self.clock.now < time)
    }

    /// When `node` will have said nothing for `silence`.
    pub(super) fn silent_at(&self, node: NodeId, silence: Duration) -> Option<Duration> {
        self.heard(node).map(|heard| heard.time + silence)
    }

    /// Whether `witness` knows the same link key of `node` as this node does.
    pub(super) fn reports_same_link(&self, witness: NodeId, node: NodeId) -> bool {
        let known = self.latest_word(witness).zip(self.links.fingerprint(node));
        known.is_some_and(|(status, known)| {
            status.links.iter().find(|(of, _)| *of == node) == Some(&(node, known))
        })
    }

    /// A word given under a key that has since been replaced no longer counts, so a thief cannot
    /// collect `k` of them one node at a time.
    fn latest_word(&self, node: NodeId) -> Option<&Status> {
        let heard = self.heard(node).filter(|heard| self.links.of(node) == Some(&heard.link));
        heard.map(|heard| &heard.status)
    }

    fn vouched_by(&self, node: NodeId) -> impl Iterator<Item = &Sharing> {
        let sharings = self.latest_word(node).into_iter().flat_map(|status| &status.sharings);
        sharings.filter(|said| said.certified)
    }

    pub(super) fn vouches(&self, node: NodeId, id: SharingId) -> bool {
        self.vouched_by(node).any(|sharing| sharing.id == id)
    }

    fn heard(&self, node: NodeId) -> Option<&Heard> {
        self.links.of(node).and(self.gossip.peers.get(&node)?.heard.as_ref())
    }

    pub(super) fn receive_status(&mut self, from: NodeId, link: LinkPublic, mut status: Status) {
        status.sharings.truncate(MAX_SHARINGS);
        status.round_statuses.truncate(MAX_SHARINGS);
        status.links.truncate(MAX_SHARINGS);
        for (node, seen) in std::mem::take(&mut status.seen).iter().take(self.roster.nodes.len()) {
            self.links.compare(from, *node, seen);
        }
        self.links.confirm(from, status.known);
        let mut behind = status.hello;
        for sharing in &status.sharings {
            let Some(batch) = self.store.batches.get_mut(&sharing.id) else { continue };
            behind |= batch.certified && !sharing.certified;
            for (node, ack) in sharing.acks.iter().filter(|_| !batch.certified) {
                if !batch.acks.contains_key(node)
                    && batch.record.is_acknowledged(sharing.id, *node, ack)
                {
                    batch.acks.insert(*node, *ack);
                }
            }
        }
        behind |= status.round_statuses.iter().any(|round_status| {
            let own = self.gossip.round_statuses.get(&round_status.committee);
            round_status.open && own.is_some_and(|own| own.has_left(round_status.round))
        });
        let time = self.clock.now;
        let peer = self.gossip.peers.entry(from).or_default();
        peer.heard = Some(Heard { status, link, time });
        if behind && peer.replies.allow(time, millis(100), 3) {
            peer.send_at = Duration::ZERO;
        }
    }

    pub(super) fn receive_fetch(&mut self, from: NodeId, id: SharingId) {
        let Some(record) = self.store.batches.get(&id).map(|batch| batch.record.clone()) else {
            return;
        };
        let gap = millis(10 + record.plan.items.len() as u64 / 20);
        if self.gossip.peers.entry(from).or_default().fetches.allow(self.clock.now, gap, 4) {
            self.send(from, &Message::Record((*record).clone()));
        }
    }

    pub(super) fn receive_record(&mut self, record: Record) {
        let id = record.id();
        if self.gossip.fetching.get(&id).is_some_and(|(of, _)| *of == record.plan.committee) {
            self.gossip.fetched.insert(id, Arc::new(record));
        }
    }

    /// Makes one new certificate durable, if there is one, and returns its run if that is of use.
    pub(super) fn learn_certificate(&mut self) -> Option<Arc<Record>> {
        let vouched = self.vouched();
        self.gossip.dismissed.retain(|id| vouched.contains_key(id));
        self.gossip.fetching.retain(|id, _| vouched.contains_key(id));
        self.gossip.fetched.retain(|id, _| vouched.contains_key(id));
        if !self.can_write() {
            return None;
        }
        let (id, batch) = self.acknowledged_by_quorum(&vouched).or_else(|| self.fetch(vouched))?;
        let record = batch.record.clone();
        self.store.certify(id, batch, &mut self.folder).ok()?;
        self.gossip.fetching.remove(&id);
        self.rebuild(record.plan.items.iter().map(|item| item.key).collect());
        self.clock.wake_now();
        if !self.view.current.contains(&id) {
            self.gossip.dismissed.insert(id);
            return None;
        }
        let group = &self.view.groups[&record.plan.committee];
        self.gossip.tell(&group.audience);
        if group.committee.contains(self.me) {
            self.replace_link();
        }
        Some(record)
    }

    fn acknowledged_by_quorum(&self, vouched: &Vouched) -> Option<(SharingId, Batch)> {
        let mut pending = self.store.batches.iter().filter(|(_, batch)| !batch.certified);
        let (id, batch) = pending.find(|(id, batch)| {
            let plan = &batch.record.plan;
            batch.acks.len() >= usize::from(plan.quorum)
                || vouched.get(id).is_some_and(|(committee, _)| *committee == plan.committee)
        })?;
        Some((*id, batch.clone()))
    }

    /// The runs that `k` members of their committee vouch for, and that are news.
    fn vouched(&self) -> Vouched {
        let mut words: BTreeMap<_, BTreeSet<NodeId>> = BTreeMap::new();
        for &node in self.gossip.peers.keys() {
            for sharing in self.vouched_by(node).filter(|said| !self.store.is_certified(said.id)) {
                words.entry((sharing.id, sharing.committee)).or_default().insert(node);
            }
        }
        let trusted = words.into_iter().filter_map(|((id, of), nodes)| {
            let committee = &self.view.groups.get(&of)?.committee;
            let counts =
                |node: &NodeId| committee.contains(*node) && self.fresh(*node, of).is_some();
            let members: Vec<_> = nodes.into_iter().filter(counts).collect();
            (members.len() >= committee.shape().threshold().into()).then_some((id, (of, members)))
        });
        trusted.collect()
    }

    fn fetch(&mut self, vouched: Vouched) -> Option<(SharingId, Batch)> {
        if let Some((id, record)) = self.gossip.fetched.pop_first() {
            let since = self.clock.now;
            return Some((id, Batch { record, acks: BTreeMap::new(), certified: false, since }));
        }
        for (id, (committee, mut members)) in vouched {
            let asked = self.gossip.fetching.get(&id);
            if !self.gossip.dismissed.contains(&id)
                && asked.is_none_or(|(_, again)| self.clock.reached(*again))
            {
                self.shuffle(&mut members);
                self.send(members[0], &Message::Fetch(id));
                let again = self.clock.after(millis(150 + self.view.heads.len() as u64 / 10));
                self.gossip.fetching.insert(id, (committee, again));
            }
        }
        None
    }

    pub(super) fn send_statuses(&mut self) {
        let peers = self.gossip.peers.iter().filter(|(_, peer)| self.clock.reached(peer.send_at));
        for node in peers.map(|(node, _)| *node).collect::<Vec<_>>() {
            let status = self.status_for(node);
            // A stranger is greeted more often, since it may be starting up.
            let delay = if self.heard(node).is_some() { HEARTBEAT } else { HEARTBEAT / 5 };
            self.gossip.peers.entry(node).or_default().send_at = self.clock.after(delay);
            if let Some(status) = status {
                self.send(node, &Message::Status(status));
            }
        }
    }

    fn status_for(&self, node: NodeId) -> Option<Status> {
        let link = self.links.of(node)?;
        let concerns = |committee: &CommitteeId| {
            self.view.groups.get(committee).is_some_and(|group| group.audience.contains(&node))
        };
        let mut batches: Vec<_> = self.store.batches.iter().collect();
        batches.retain(|(id, batch)| {
            concerns(&batch.record.plan.committee)
                && (!batch.certified || self.view.current.contains(id))
        });
        batches.sort_by_key(|(_, batch)| std::cmp::Reverse((batch.certified, batch.since)));
        let sharings = batches.into_iter().take(MAX_SHARINGS).map(|(id, batch)| Sharing {
            id: *id,
            committee: batch.record.plan.committee,
            certified: batch.certified,
            acks: batch.acks.clone(),
        });
        let round_statuses = self
            .gossip
            .round_statuses
            .values()
            .filter(|round_status| concerns(&round_status.committee));
        let others = self.gossip.peers.keys().filter(|other| **other != node);
        let seen = others.clone().filter_map(|it| Some((*it, self.links.signed(*it)?.clone())));
        let reported = others.filter(|other| self.may_report(**other));
        let links = reported.filter_map(|other| Some((*other, self.links.fingerprint(*other)?)));
        Some(Status {
            known: link.generation(),
            hello: self.heard(node).is_none_or(|heard| heard.link != *link),
            hindered: !self.can_write() || !self.view.missing.is_empty(),
            sharings: sharings.collect(),
            round_statuses: round_statuses.cloned().collect(),
            links: links.collect(),
            seen: seen.collect(),
        })
    }
}

type Vouched = BTreeMap<SharingId, (CommitteeId, Vec<NodeId>)>;
