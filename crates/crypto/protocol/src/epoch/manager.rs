//! The state machine that a node drives.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use rand_chacha::ChaCha20Rng;
use rand_core::SeedableRng;

use super::clock::{Clock, millis};
use super::folder::{Folder, Owner, Scan};
use super::freshness::Freshness;
use super::generation::Sessions;
use super::gossip::Gossip;
use super::link::{Links, Received};
use super::message::{BASE_MESSAGE_LEN, Message, room_for};
use super::recovery::{Helper, Recovery};
use super::round::Rounds;
use super::state::{Rotation, State};
use super::store::Store;
use super::upkeep::Upkeep;
use super::view::View;
use super::{
    Alarm, Certified, Disk, Error, Holding, Hsm, KeyReport, Keyring, Output, Report, Roster,
    RosterUpdate, dealer,
};
use crate::{CommitteeId, KeyId, NodeId};

/// Keeps one node's shares: stores, refreshes, moves, recovers and erases them.
///
/// After any call, take what [`Self::poll`] gives, and call [`Self::tick`] once
/// [`Self::next_tick`] has come. `now` is a monotonic time from any origin, and may leap forward.
pub struct EpochManager {
    pub(super) state: State,
    pub(super) rounds: BTreeMap<CommitteeId, Rounds>,
    recovery: Recovery,
    helper: Helper,
    sessions: Sessions,
    upkeep: Upkeep,
    max_message_len: usize,
}

impl EpochManager {
    /// Opens a folder that [`reset_link`](super::reset_link) has prepared. On an error the folder
    /// is untouched. A damaged share file is no error: it raises an alarm, and recovery follows.
    pub fn open(
        me: NodeId,
        roster: Roster,
        disk: Box<dyn Disk + Send>,
        seed: [u8; 32],
        now: Duration,
    ) -> Result<Self, Error> {
        let scan = Scan::read(&*disk, Owner { cluster: roster.cluster, node: me })?;
        let mut folder = Folder::new(disk, &scan);
        let links = Links::load(&scan, &mut folder)?;
        let freshness = Freshness::load(&scan, &mut folder);
        let store = Store::load(&scan, &mut folder, now);
        let upkeep = Upkeep::new(&folder, now);
        let keys = BTreeSet::from_iter(roster.ids());
        let max_message_len = BASE_MESSAGE_LEN + room_for(&keys, &roster);
        let state = State {
            me,
            roster,
            clock: Clock { now, wake: now },
            rng: ChaCha20Rng::from_seed(seed),
            folder,
            hsm: None,
            links,
            freshness,
            open_runs: Default::default(),
            rotation: Rotation::Done,
            store,
            view: View::default(),
            newly_kept: BTreeSet::new(),
            revision: 0,
            gossip: Gossip::default(),
            misbehaved: BTreeMap::new(),
            benched: BTreeMap::new(),
            excused: BTreeSet::new(),
            outputs: VecDeque::new(),
        };
        let (rounds, recovery, helper, sessions) = Default::default();
        let mut manager =
            Self { state, rounds, recovery, helper, sessions, upkeep, max_message_len };
        manager.adopt_roster(keys);

        let state = &mut manager.state;
        // Nothing says how old the shares are.
        let held: Vec<_> = state.store.shares().map(|share| share.key).collect();
        for key in held {
            state.view.ask(key, now);
        }
        Ok(manager)
    }

    /// Gives the manager its HSM. Without one, it acknowledges no share that the roster confines.
    pub fn set_hsm(&mut self, hsm: Box<dyn Hsm + Send>) {
        self.state.hsm = Some(hsm);
    }

    /// Takes time only for the keys that have changed.
    pub fn update_roster(&mut self, update: RosterUpdate, now: Duration) {
        self.advance_to(now);
        self.max_message_len += room_for(&update.changed, &update.roster);
        self.max_message_len -= room_for(&update.changed, &self.state.roster);
        let keys = self.state.roster.update(update);
        self.adopt_roster(keys);
    }

    /// The longest message that a good node sends under the roster. The transport refuses longer ones.
    pub fn max_message_len(&self) -> usize {
        self.max_message_len
    }

    /// `from` is proved only by the peer's long-term identity, which carries no authority here.
    /// Messages may be lost, repeated or reordered.
    pub fn receive(&mut self, from: NodeId, message: &[u8], now: Duration) {
        self.advance_to(now);
        let state = &mut self.state;
        match state.links.unwrap(from, message, state.clock.now, &mut state.rng) {
            Received::Authentic(message) => self.dispatch(from, message),
            Received::Reply(reply) => state.send(from, &reply),
            Received::CaughtUp => state.gossip.tell([&from]),
            Received::Nothing => {}
        }
    }

    /// Does what is due, though never more than a few keys' arithmetic for each committee.
    pub fn tick(&mut self, now: Duration) {
        self.advance_to(now);
        let state = &mut self.state;
        state.clock.wake = state.clock.now + millis(60_000);
        let generation = state.links.current().public.generation();
        self.upkeep.tick(state);
        if generation != state.links.current().public.generation() {
            self.helper = Helper::default();
        }
        self.helper.expire(state);
        self.sessions.expire(state);

        // A copy that knows itself for one only goes on talking, so that every peer finds out.
        if !state.links.is_exposed() {
            state.review_links();
            if let Some(record) = state.learn_certificate() {
                state.review_links();
                state.forget_old_steps();
                if let Some(rounds) = self.rounds.get_mut(&record.plan.committee) {
                    rounds.succeed(&record, state);
                }
            }
            self.helper.tick(state);
            self.rounds.values_mut().for_each(|rounds| rounds.tick(state));
            let is_running = |id| self.rounds.get(&id).is_some_and(Rounds::is_running);
            self.recovery.tick(is_running, state);
            let reached = self.rounds.iter().map(|(id, rounds)| (*id, rounds.round));
            state.links.note_rounds(reached.collect(), state.clock.now);
        }
        self.upkeep.finish_tick(state);
        state.send_statuses();
        state.stir(&[]);
    }

    /// When [`Self::tick`] is next due, which may be in the past.
    pub fn next_tick(&self) -> Duration {
        self.state.clock.wake
    }

    /// Starts an epoch for the key and its committee's other keys, once a quorum has been asked.
    pub fn refresh(&mut self, key: KeyId, now: Duration) {
        self.advance_to(now);
        let state = &mut self.state;
        let place = state.roster.keys.get(&key).and_then(|plan| plan.placements.last());
        if let Some(rounds) = place.and_then(|place| self.rounds.get_mut(&place.committee.id())) {
            rounds.hurry(state);
        }
    }

    /// The link keys that go with [`Self::holdings`] of the same moment. There are none while an
    /// epoch turns.
    pub fn keyring(&self) -> Option<Keyring> {
        Keyring::of(&self.state)
    }

    /// Verifies and stores each [`dealer::sealed_share`], or none, and returns their receipts.
    pub fn accept_sealed_shares(
        &mut self,
        sealed_shares: &[impl AsRef<[u8]>],
        now: Duration,
    ) -> Result<Vec<Vec<u8>>, Error> {
        self.advance_to(now);
        dealer::accept(&mut self.state, sealed_shares)
    }

    /// Replaces the link key of a node that has no pinned key, for which no epoch does so.
    pub fn renew_idle_link(&mut self, now: Duration) {
        self.advance_to(now);
        let state = &mut self.state;
        if state.view.heads.is_empty() && state.view.missing.is_empty() {
            state.replace_link();
        }
    }

    /// Opens what [`seal_whole_key`](super::seal_whole_key) sealed to this node.
    pub fn open_whole_key(&self, key: KeyId, sealed: &[u8]) -> Result<crate::Secret, Error> {
        super::handover::open(&self.state, key, sealed)
    }

    /// Answers one request of a [`generation::Relay`](super::generation::Relay).
    pub fn generate(&mut self, request: &[u8], now: Duration) -> Result<Vec<u8>, Error> {
        self.advance_to(now);
        self.sessions.handle(request, &mut self.state)
    }

    /// Supplies fresh entropy. It must follow each [`Output::LinkReplaced`]: the next link key
    /// waits for it.
    pub fn reseed(&mut self, entropy: [u8; 32]) {
        self.state.stir(&entropy);
        if self.state.rotation == Rotation::AwaitingEntropy {
            self.state.rotation = Rotation::Due;
            self.state.clock.wake_now();
        }
    }

    /// Takes the next thing for the node to do.
    pub fn poll(&mut self) -> Option<Output> {
        self.state.outputs.pop_front()
    }

    /// The keys of which the node has any share on disk, certified or not.
    pub fn keys(&self) -> impl Iterator<Item = KeyId> {
        self.state.store.keys()
    }

    /// The shares of one key that the node may serve: of the latest certified sharing, and of any
    /// later ones that this node acknowledged.
    pub fn holdings_of(&self, key: KeyId) -> impl Iterator<Item = Holding> {
        let State { store, view, roster, me, .. } = &self.state;
        store.shares_of(key).filter_map(|share| {
            let head = view.heads.get(&share.key);
            let outranked = head.is_some_and(|head| share.order < head.order);
            (roster.keys.contains_key(&share.key) && !outranked).then(|| Holding {
                key: share.key,
                sharing: share.sharing,
                epoch: share.order.epoch,
                certified: head.is_some_and(|head| head.sharing == share.sharing),
                placement: share.order.placement,
                index: share.index,
                public: share.public.0.clone(),
                share: share.secret.0.clone(),
                is_confined: roster.confines(share.key, share.order.placement, *me),
            })
        })
    }

    /// Those of every key.
    pub fn holdings(&self) -> Vec<Holding> {
        self.keys().flat_map(|key| self.holdings_of(key)).collect()
    }

    /// Describes the node's shares of one of its [keys](Self::keys), for `status`.
    pub fn key_report(&self, key: KeyId) -> Option<KeyReport> {
        let State { store, view, .. } = &self.state;
        let held = view.heads.get(&key).filter(|head| store.share(key, head.sharing).is_some());
        let certified = held.map(|head| Certified {
            sharing: head.sharing,
            placement: head.order.placement,
            epoch: head.order.epoch,
            since: head.since,
        });
        Some(KeyReport { certified, oldest_placement: store.oldest_placement(key)? })
    }

    /// Describes the node's link keys and alarms, for `status`.
    pub fn report(&self, now: Duration) -> Report {
        let state = &self.state;
        let nodes = state.roster.nodes.keys().copied().chain([state.me]);
        let nodes = nodes.filter(|node| !state.is_doubted(*node));
        let links = nodes.filter_map(|node| Some((node, state.links.of(node)?.clone()))).collect();

        let mut alarms = state.links.alarms();
        alarms.extend(self.rounds.values().filter_map(|rounds| rounds.alarm(state, now)));
        alarms
            .extend(state.misbehaved.iter().map(|(&node, &what)| Alarm::Misbehaved { node, what }));
        alarms.extend(self.upkeep.alarms(state, now));
        Report { links, alarms }
    }

    fn advance_to(&mut self, now: Duration) {
        self.state.clock.now = self.state.clock.now.max(now);
        self.state.clock.wake_now();
    }

    fn adopt_roster(&mut self, keys: BTreeSet<KeyId>) {
        let state = &mut self.state;
        let readmitted = state.links.readmitted(&state.roster);
        let admitted = state.links.admit(&state.roster, state.clock.now);
        state.recall_links();
        let stays = |node: &NodeId| state.roster.nodes.contains_key(node);
        state.gossip.admit(&admitted, stays);
        state.misbehaved.retain(|node, _| stays(node) && !admitted.contains(node));

        let audiences = |view: &View| -> BTreeSet<(CommitteeId, NodeId)> {
            let groups = view.groups.iter();
            groups.flat_map(|(id, group)| group.audience.iter().map(|node| (*id, *node))).collect()
        };
        let before = audiences(&state.view);
        state.rebuild(keys);
        readmitted.into_iter().for_each(|node| state.anchor_readmitted(node));
        state.review_links();
        // Nodes that a committee newly concerns have yet to hear of its certificates.
        state.gossip.tell(audiences(&state.view).difference(&before).map(|(_, node)| node));

        self.rounds.retain(|id, _| state.view.groups.contains_key(id));
        state.gossip.round_statuses.retain(|id, _| state.view.groups.contains_key(id));
        for id in state.view.groups.keys() {
            self.rounds.entry(*id).or_insert_with(|| Rounds::new(*id, state));
        }
    }

    fn dispatch(&mut self, from: NodeId, message: Message) {
        let state = &mut self.state;
        let Some(link) = state.links.of(from).cloned().filter(|_| !state.links.is_exposed()) else {
            return;
        };
        match message {
            Message::Status(status) => {
                for round_status in &status.round_statuses {
                    if let Some(rounds) = self.rounds.get_mut(&round_status.committee) {
                        rounds.receive_round_status(from, round_status);
                    }
                }
                state.receive_status(from, link, status);
            }
            Message::Fetch(id) => state.receive_fetch(from, id),
            Message::Record(record) => state.receive_record(record),
            Message::Join(join) => {
                if let Some(rounds) = self.rounds.get_mut(&join.committee) {
                    rounds.receive_join(from, link, join, state);
                }
            }
            Message::Plan(plan) => {
                if let Some(rounds) = self.rounds.get_mut(&plan.committee) {
                    rounds.receive_plan(from, plan, state);
                }
            }
            Message::Deal(deal) => {
                if let Some(rounds) = self.rounds.get_mut(&deal.committee) {
                    rounds.receive_deal(from, link, deal, state);
                }
            }
            Message::Recover(request) => self.helper.receive_request(from, link, request, state),
            Message::Seed(seed) => self.helper.receive_seed(from, link, &seed, state),
            Message::Contribution(part) => self.recovery.receive(from, &part, state),
            Message::Challenge(_) | Message::Answer(_) => {}
        }
    }
}
