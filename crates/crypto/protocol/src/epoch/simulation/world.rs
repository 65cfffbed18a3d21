//! Machines, a network and a clock, all driven by one seed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::audit::Audit;
use super::disk::{Files, MemoryDisk};
use super::liar::{self, Lie};
use super::published::Published;
use super::signing::Signing;
use super::thief::Thief;
use crate::codec::Digest;
use crate::epoch::clock::millis;
use crate::epoch::link::Envelope;
use crate::epoch::message::Message;
use crate::epoch::record::Plan;
use crate::epoch::round::Rounds;
use crate::epoch::{Admission, Alarm, EpochManager, KeyReport, Output, Report, Roster, reset_link};
use crate::rsa::PublicKey;
use crate::{ClusterId, KeyId, NodeId, curve};

pub(super) fn node(number: usize) -> NodeId {
    NodeId([number as u8 + 1; 16])
}

pub(super) fn number(node: NodeId) -> usize {
    usize::from(node.0[0]) - 1
}

/// Machine `i` runs node `i`. Those after the last node run copies.
pub(super) struct Machine {
    pub node: NodeId,
    pub disk: MemoryDisk,
    pub manager: Option<EpochManager>,
    /// The catalog as far as it has reached this machine.
    pub roster: Roster,
    pub roster_at: Option<Duration>,
    pub restart_at: Option<Duration>,
    /// Added to the time. Each start draws a new one.
    pub skew: Duration,
    /// How long a tick takes that leaves more work to do.
    pub slice_time: Duration,
    busy_until: Duration,
    pub lies: Vec<Lie>,
    /// Whether its disk has been, or will be, wiped, damaged, rolled back or copied.
    pub victim: bool,
    pub published: Published,
}

#[derive(Default)]
pub(super) struct Network {
    pub loss: f64,
    pub duplication: f64,
    /// The share of messages that take up to three seconds.
    pub lateness: f64,
    /// Machines that reach only each other.
    pub island: BTreeSet<usize>,
    /// Drops the messages that it says yes to, given sender and recipient.
    pub filter: Option<Filter>,
    /// Keeps every message sent.
    pub tape: Option<Vec<Packet>>,
    pub sent: usize,
    queue: BTreeMap<(Duration, usize), Packet>,
}

type Filter = Box<dyn FnMut(usize, usize, &Message) -> bool>;

#[derive(Clone)]
pub(super) struct Packet {
    pub from: usize,
    pub to: usize,
    pub bytes: Vec<u8>,
}

impl Packet {
    pub(super) fn message(&self) -> Option<Message> {
        Envelope::parse(&self.bytes).map(|(envelope, ..)| envelope.message)
    }
}

pub(super) struct World {
    pub rng: ChaCha8Rng,
    pub now: Duration,
    pub machines: Vec<Machine>,
    pub network: Network,
    /// The catalog as the admin last signed it.
    pub roster: Roster,
    /// How long a change may take to reach a machine.
    pub roster_delay: Duration,
    pub keys: BTreeMap<KeyId, PublicKey>,
    pub curve_keys: BTreeMap<KeyId, curve::PublicKey>,
    /// What liars have seen, which they share.
    pub plans: Vec<(Digest, Plan)>,
    pub audit: Audit,
    pub signing: Signing,
    pub thief: Option<Thief>,
}

impl World {
    pub(super) fn new(seed: u64, nodes: usize, interval: Duration) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let disks: Vec<_> =
            (0..nodes).map(|_| MemoryDisk::new(Files::new(), rng.random())).collect();
        let admissions = disks.iter().enumerate().map(|(at, disk)| {
            let link = reset_link(&mut disk.clone(), &mut rng).unwrap();
            (node(at), Admission { sequence: 0, link })
        });
        let roster = Roster {
            cluster: ClusterId([7; 16]),
            interval,
            nodes: admissions.collect(),
            keys: BTreeMap::new(),
            erased: BTreeSet::new(),
            quorums: BTreeMap::new(),
        };
        let mut world = Self {
            rng,
            now: Duration::ZERO,
            machines: Vec::new(),
            network: Network::default(),
            roster,
            roster_delay: Duration::ZERO,
            keys: BTreeMap::new(),
            curve_keys: BTreeMap::new(),
            plans: Vec::new(),
            audit: Audit::default(),
            signing: Signing::default(),
            thief: None,
        };
        for (at, disk) in disks.into_iter().enumerate() {
            world.add_machine(node(at), disk);
        }
        world
    }

    pub(super) fn add_machine(&mut self, node: NodeId, disk: MemoryDisk) -> usize {
        let (at, roster) = (self.machines.len(), self.roster.clone());
        self.machines.push(Machine {
            node,
            disk,
            manager: None,
            roster,
            roster_at: None,
            restart_at: None,
            skew: Duration::ZERO,
            slice_time: Duration::ZERO,
            busy_until: Duration::ZERO,
            lies: Vec::new(),
            victim: at != number(node),
            published: Published::default(),
        });
        self.start(at);
        at
    }

    pub(super) fn start(&mut self, at: usize) {
        self.stop(at);
        let machine = &mut self.machines[at];
        machine.skew = millis(self.rng.random_range(0..1_000_000));
        let (roster, disk) = (liar::roster(machine), Box::new(machine.disk.clone()));
        let now = self.now + machine.skew;
        let manager =
            EpochManager::open(machine.node, roster, disk, self.rng.random(), now).unwrap();
        (machine.published, machine.manager) = (Published::of(&manager), Some(manager));
        self.with(at, |_, _| ());
    }

    pub(super) fn stop(&mut self, at: usize) {
        let machine = &mut self.machines[at];
        (machine.manager, machine.restart_at) = (None, None);
        machine.disk.platter().power_cycle();
        self.signing.forget(at);
    }

    /// Calls a running epoch manager, and then does what its node would. A crash loses every effect
    /// but those on the disk.
    pub(super) fn with<T>(
        &mut self,
        at: usize,
        call: impl FnOnce(&mut EpochManager, Duration) -> T,
    ) -> Option<T> {
        let machine = &mut self.machines[at];
        let result = call(machine.manager.as_mut()?, self.now + machine.skew);
        liar::meddle(machine);
        let crashed = machine.disk.platter().crashed;
        if crashed {
            self.stop(at);
            self.machines[at].restart_at = Some(self.now + millis(self.rng.random_range(1..800)));
        }
        while let Some(output) = self.machines[at].manager.as_mut().and_then(EpochManager::poll) {
            match output {
                Output::Send { to, message } => {
                    for bytes in liar::tamper(self, at, to, message) {
                        if !self.intercept(at, to, &bytes) {
                            self.transmit(at, to, &bytes);
                        }
                    }
                }
                Output::LinkReplaced => {
                    self.machines[at].manager.as_mut().unwrap().reseed(self.rng.random());
                }
                Output::HoldingsChanged(keys) => {
                    let Machine { published, manager, .. } = &mut self.machines[at];
                    published.update(manager.as_ref().unwrap(), keys);
                }
                Output::Notice(_) => {}
            }
        }
        let Machine { published, manager, lies, .. } = &mut self.machines[at];
        if let Some(manager) = manager.as_ref().filter(|_| lies.is_empty() && !self.audit.off) {
            published.check(manager);
        }
        self.inspect(at);
        self.watch_victim(at);
        (!crashed).then_some(result)
    }

    pub(super) fn manager(&self, at: usize) -> &EpochManager {
        self.machines[at].manager.as_ref().expect("the machine is running")
    }

    pub(super) fn report(&self, at: usize) -> Report {
        self.manager(at).report(self.now + self.machines[at].skew)
    }

    pub(super) fn held(&self, at: usize) -> BTreeMap<KeyId, KeyReport> {
        let manager = self.manager(at);
        manager.keys().map(|key| (key, manager.key_report(key).unwrap())).collect()
    }

    pub(super) fn alarms(&self, at: usize) -> Vec<Alarm> {
        self.report(at).alarms
    }

    pub(super) fn deliver(&mut self, packet: &Packet) {
        let from = self.machines[packet.from].node;
        self.with(packet.to, |manager, now| manager.receive(from, &packet.bytes, now));
    }

    pub(super) fn run(&mut self, duration: Duration) {
        let end = self.now + duration;
        let mut at_one_instant = 0;
        while let Some((time, event)) = self.next_event().filter(|(time, _)| *time <= end) {
            at_one_instant = if time > self.now { 0 } else { at_one_instant + 1 };
            assert!(at_one_instant < 100_000, "an epoch manager spins");
            self.now = self.now.max(time);
            match event {
                Event::Packet => {
                    let (_, packet) = self.network.queue.pop_first().unwrap();
                    self.deliver(&packet);
                }
                Event::Tick(at) => self.tick(at),
                Event::Restart(at) => self.start(at),
                Event::Roster(at) => self.update_roster(at),
            }
        }
        self.now = end;
    }

    /// Returns how long it took.
    #[track_caller]
    pub(super) fn run_until(&mut self, limit: Duration, done: impl Fn(&Self) -> bool) -> Duration {
        let start = self.now;
        while !done(self) {
            assert!(self.now - start < limit, "no progress in {limit:?}:\n{}", self.describe());
            self.run(millis(5) + (self.now - start) / 20);
        }
        self.now - start
    }

    pub(super) fn update_roster(&mut self, at: usize) {
        let machine = &mut self.machines[at];
        (machine.roster, machine.roster_at) = (self.roster.clone(), None);
        let roster = liar::roster(machine);
        self.with(at, |manager, now| manager.set_roster(roster, now));
    }

    fn tick(&mut self, at: usize) {
        let has_more = self.with(at, |manager, now| {
            manager.tick(now);
            manager.next_tick() <= now && manager.rounds.values().any(Rounds::is_running)
        });
        if has_more == Some(true) {
            self.machines[at].busy_until = self.now + self.machines[at].slice_time;
        }
    }

    fn next_event(&self) -> Option<(Duration, Event)> {
        let mut next = self.network.queue.first_key_value().map(|(key, _)| (key.0, Event::Packet));
        for (at, machine) in self.machines.iter().enumerate() {
            let tick = machine
                .manager
                .as_ref()
                .map(|manager| manager.next_tick().saturating_sub(machine.skew));
            for (time, event) in [
                (tick.map(|time| time.max(machine.busy_until)), Event::Tick(at)),
                (machine.restart_at, Event::Restart(at)),
                (machine.roster_at, Event::Roster(at)),
            ] {
                if let Some(time) = time.filter(|time| next.is_none_or(|next| *time < next.0)) {
                    next = Some((time, event));
                }
            }
        }
        next
    }

    pub(super) fn transmit(&mut self, from: usize, node: NodeId, bytes: &[u8]) {
        let network = &mut self.network;
        for to in (0..self.machines.len()).filter(|to| self.machines[*to].node == node) {
            let packet = Packet { from, to, bytes: bytes.to_vec() };
            if let Some(tape) = &mut network.tape {
                tape.push(packet.clone());
            }
            network.sent += 1;
            let filtered = network.filter.as_mut().is_some_and(|filter| {
                packet.message().is_some_and(|message| filter(from, to, &message))
            });
            if filtered || network.island.contains(&from) != network.island.contains(&to) {
                continue;
            }
            let copies = 1 + usize::from(self.rng.random_bool(network.duplication));
            for copy in 0..copies {
                if self.rng.random_bool(network.loss) {
                    continue;
                }
                let late = self.rng.random_bool(network.lateness);
                let delay = millis(if late {
                    self.rng.random_range(1..3_000) >> self.rng.random_range(0..10)
                } else {
                    1
                });
                network.queue.insert((self.now + delay, 2 * network.sent + copy), packet.clone());
            }
        }
    }

    fn describe(&self) -> String {
        let running = (0..self.machines.len()).filter(|at| self.machines[*at].manager.is_some());
        let lines = running.map(|at| {
            let (keys, alarms) = (self.held(at), self.alarms(at));
            let round_statuses = self.manager(at).state.gossip.round_statuses.values();
            let rounds: Vec<_> = round_statuses
                .map(|round_status| (round_status.committee, round_status.round, round_status.open))
                .collect();
            let links = self.manager(at).state.describe_links();
            format!(
                "{at}: {:?} {rounds:?} {keys:?} {alarms:?}\n   {links}\n",
                self.machines[at].lies
            )
        });
        lines.collect()
    }
}

#[derive(Clone, Copy)]
enum Event {
    Packet,
    Tick(usize),
    Restart(usize),
    Roster(usize),
}
