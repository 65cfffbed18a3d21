//! One seed: a cluster, a spell of faults, and then calm, in which progress must resume.

use std::collections::BTreeSet;

use rand::RngExt;
use rand::seq::{IndexedRandom, IteratorRandom};

use super::admin::committee;
use super::disk::{Files, MemoryDisk};
use super::liar::{LIES, Lie};
use super::world::{World, node, number};
use crate::epoch::Alarm;
use crate::epoch::clock::millis;
use crate::epoch::message::Message;
use crate::{Committee, KeyId};

/// Thresholds and sizes. Small committees come often, since they are quick and the most common.
const SHAPES: [(usize, usize); 14] = [
    (1, 1),
    (1, 3),
    (2, 2),
    (3, 4),
    (2, 3),
    (2, 3),
    (2, 3),
    (2, 3),
    (2, 4),
    (2, 4),
    (2, 4),
    (2, 5),
    (3, 5),
    (3, 7),
];

/// One seed in this many has only keys that sign on curves, and signs between its faults.
const SIGNING_SEEDS: u64 = 11;

/// One seed in this many has a thief, and keeps its keys in one committee.
const THIEF_SEEDS: u64 = 3;

/// Returns every disk's last contents.
pub(super) fn run(seed: u64) -> Vec<Files> {
    let mut chaos = Chaos::new(seed);
    if seed % THIEF_SEEDS == 1 {
        chaos.rob();
    }
    for _ in 0..chaos.world.rng.random_range(6..24) {
        chaos.strike();
        chaos.use_copy();
        chaos.world.try_signing();
        // Short pauses land the next fault in the middle of a run.
        let pause = chaos.world.rng.random_range(1..1_200) >> chaos.world.rng.random_range(0..9);
        chaos.world.run(millis(pause));
        chaos.world.check_alarms();
        chaos.world.check_keyrings();
    }
    chaos.calm();
    chaos.check_progress();
    chaos.world.check_signing();
    chaos.world.machines.iter().map(|machine| machine.disk.platter().files.clone()).collect()
}

struct Chaos {
    world: World,
    nodes: usize,
    /// The disk that the victim had at some earlier time.
    snapshot: Option<Files>,
}

/// How many bad or lost members a committee's keys survive.
fn tolerance(committee: &Committee) -> usize {
    let shape = committee.shape();
    (shape.threshold() - 1).min(shape.default_quorum() - shape.threshold()).into()
}

impl Chaos {
    fn new(seed: u64) -> Self {
        let (threshold, size) = SHAPES[seed as usize % SHAPES.len()];
        let nodes = size + [0, 0, 0, 1, 3][seed as usize % 5].min(7 - size);
        let mut world = World::new(seed, nodes, millis(1_000));
        world.signing.is_on = seed % SIGNING_SEEDS == 4;
        let first = committee(threshold, 0..size);
        for at in (0..size).sample(&mut world.rng, tolerance(&first)) {
            match world.rng.random_range(0..8) {
                0 => {}
                1..=2 if world.machines.iter().all(|machine| !machine.victim) => {
                    world.machines[at].victim = true
                }
                _ => {
                    let count = world.rng.random_range(1..=3);
                    world.machines[at].lies = LIES.sample(&mut world.rng, count).copied().collect();
                }
            }
        }
        world.run(millis(5));
        for _ in 0..world.rng.random_range(1..=2) {
            world.create(&first);
        }
        world.roster_delay = millis(*[0, 50, 2_000].choose(&mut world.rng).unwrap());
        Self { world, nodes, snapshot: None }
    }

    fn strike(&mut self) {
        let key = self.world.roster.keys.keys().copied().choose(&mut self.world.rng);
        let world = &mut self.world;
        let at = world.rng.random_range(0..self.nodes);
        let disk = world.machines[at].disk.clone();
        match (world.rng.random_range(0..26), key) {
            (0..=3, _) => disk.platter().crash_after = Some(world.rng.random_range(0..10)),
            (4, _) => {
                world.stop(at);
                world.machines[at].restart_at =
                    Some(world.now + millis(world.rng.random_range(1..4_000)));
            }
            (5, _) => (0..self.nodes).for_each(|at| world.start(at)),
            (6, _) => {
                disk.platter().failure_rate = *[0.0, 0.1, 0.5].choose(&mut world.rng).unwrap()
            }
            (7, _) => {
                let full = !disk.platter().full;
                (0..self.nodes).for_each(|at| world.machines[at].disk.platter().full = false);
                disk.platter().full = full;
            }
            (8..=10, _) => {
                let mut rate = || *[0.0, 0.0, 0.03, 0.25].choose(&mut world.rng).unwrap();
                let rates = (rate(), rate(), rate());
                (world.network.loss, world.network.duplication, world.network.lateness) = rates;
            }
            (11..=12, _) if world.network.island.is_empty() => {
                let size = world.rng.random_range(1..=self.nodes.div_ceil(2));
                world.network.island =
                    (0..self.nodes).sample(&mut world.rng, size).into_iter().collect();
            }
            (11..=13, _) => world.network.island.clear(),
            (14, _) => world.machines[at].skew += millis(1 << world.rng.random_range(8..36)),
            (15..=18, _) if world.thief.is_some() => {}
            (15, _) if world.roster.keys.len() < 3 => {
                if let Some(committee) = self.bearable_committee() {
                    self.world.create(&committee);
                }
            }
            (16, Some(key)) if world.roster.keys.len() > 1 => world.delete(key),
            (17, Some(key)) => self.begin_move(key),
            (18, Some(key)) if self.has_arrived(key) => self.world.end_move(key),
            (19..=21, _) => self.harm_victim(),
            (_, Some(key)) => self.world.ask_refresh(key),
            (_, None) => {}
        }
    }

    /// Copies a good node, and then gives the real one the chance to complete two epochs.
    fn rob(&mut self) {
        let world = &mut self.world;
        let (&key, plan) = world.roster.keys.first_key_value().expect("one was just made");
        let members = plan.placements[0].committee.members().iter().map(|member| number(*member));
        let (good, bad): (Vec<_>, Vec<_>) = members.partition(|at| world.is_good(*at));
        let spare = good.len() + bad.len()
            - usize::from(plan.placements[0].committee.shape().default_quorum());
        for at in bad {
            let lies = &mut world.machines[at].lies;
            if !lies.is_empty() {
                lies.truncate(world.rng.random_range(0..=2));
                lies.push(Lie::FalseLinks);
            }
        }
        let age = world.rng.random_range(0..1_500);
        world.run(millis(age));
        let victim = *good.choose(&mut world.rng).unwrap();
        let others = good.iter().copied().filter(|at| *at != victim);
        let count = match world.rng.random_range(0..8) {
            0 => spare.saturating_sub(1),
            1 => spare + 1,
            _ => spare,
        };
        let dupes = BTreeSet::from_iter(others.sample(&mut world.rng, count));
        world.rob(victim, key, dupes.clone());
        // Otherwise the victim is soon left out of a run, and its dupes keep it from the next.
        if world.rng.random_ratio(3, 4) {
            world.network.filter = Some(Box::new(move |from, _, message| {
                dupes.contains(&from) && matches!(message, Message::Join(_) | Message::Plan(_))
            }));
        }
        // A fork that the dupes see early gets the victim quarantined before the copy is stale.
        let most_steps = if world.rng.random_ratio(1, 3) { 2 } else { 0 };
        for _ in 0..2 {
            let (before, end) = (world.epoch(victim, key), world.now + millis(2_000));
            (0..world.rng.random_range(0..=most_steps)).for_each(|_| world.advance_copy());
            world.ask_refresh(key);
            while world.epoch(victim, key) == before && world.now < end {
                world.run(millis(50));
            }
            if world.epoch(victim, key) == before {
                break;
            }
        }
        world.network.filter = None;
    }

    fn use_copy(&mut self) {
        let world = &mut self.world;
        let Some(&member) = world.gang().choose(&mut world.rng) else { return };
        match world.rng.random_range(0..8) {
            0 => world.advance_copy(),
            1 => world.forge_epoch(),
            2 => world.thief.as_mut().unwrap().is_lurking ^= true,
            3 => {
                let at = world.rng.random_range(0..self.nodes);
                if world.is_good(at) && at != world.gang()[0] {
                    world.thief.as_mut().unwrap().dupes.insert(at);
                }
            }
            _ => world.ask_dupes_for_recovery(member),
        }
    }

    fn bearable_committee(&mut self) -> Option<Committee> {
        let world = &mut self.world;
        (0..8).find_map(|_| {
            let (threshold, size) = *SHAPES.choose(&mut world.rng)?;
            let members = (0..self.nodes).sample(&mut world.rng, size);
            let faulty = members.iter().filter(|at| !world.is_good(**at)).count();
            let committee = (members.len() == size).then(|| committee(threshold, members))?;
            (faulty <= tolerance(&committee)).then_some(committee)
        })
    }

    fn begin_move(&mut self, key: KeyId) {
        let Some(to) = self.bearable_committee() else { return };
        let together: bool = self.world.rng.random();
        let keys = self.world.roster.keys.iter().filter(|(other, plan)| {
            (together || **other == key) && plan.placements.last().unwrap().number < 3
        });
        let keys: Vec<_> = keys.map(|(key, _)| *key).collect();
        self.world.begin_move(&keys, &to);
    }

    /// Whether a good node holds a certificate in the key's last placement.
    fn has_arrived(&self, key: KeyId) -> bool {
        let last = self.world.roster.keys[&key].placements.last().unwrap().number;
        let mut good = (0..self.nodes).filter(|at| self.world.is_good(*at));
        good.any(|at| self.world.certified(at, key).is_some_and(|held| held.placement == last))
    }

    fn harm_victim(&mut self) {
        let world = &mut self.world;
        let Some(at) = (0..self.nodes).find(|at| world.machines[*at].victim) else { return };
        let disk = world.machines[at].disk.clone();
        match (world.rng.random_range(0..4), self.snapshot.take()) {
            (0, _) => {
                disk.platter().files.clear();
                world.readmit(at);
            }
            (1, _) => {
                let mut platter = disk.platter();
                let files = platter.files.iter_mut().filter(|(name, _)| !name.starts_with("link-"));
                if let Some(last) =
                    files.choose(&mut world.rng).and_then(|(_, bytes)| bytes.last_mut())
                {
                    *last ^= 1;
                }
                drop(platter);
                world.start(at);
            }
            (2, Some(files)) => {
                world.audit.copied.insert(at);
                world.stop(at);
                disk.platter().files = files;
                world.start(at);
            }
            (_, Some(files)) => {
                world.audit.copied.insert(at);
                let copy = MemoryDisk::new(files, world.rng.random());
                world.add_machine(node(at), copy);
            }
            (_, None) => self.snapshot = Some(disk.platter().files.clone()),
        }
    }

    fn calm(&mut self) {
        let world = &mut self.world;
        let network = &mut world.network;
        (network.loss, network.duplication, network.lateness) = (0.0, 0.0, 0.0);
        network.island.clear();
        world.thief = None;
        (self.nodes..world.machines.len()).for_each(|copy| world.stop(copy));

        // Liars go on lying wherever the good members are a quorum without them.
        let placements = world.roster.keys.values().flat_map(|plan| &plan.placements);
        let needed = placements.map(|place| &place.committee).any(|committee| {
            let honest = committee
                .members()
                .iter()
                .filter(|member| world.machines[number(**member)].lies.is_empty());
            honest.count() < committee.shape().default_quorum().into()
        });
        for at in 0..self.nodes {
            let machine = &mut world.machines[at];
            let mut platter = machine.disk.platter();
            (platter.full, platter.failure_rate, platter.crash_after) = (false, 0.0, None);
            drop(platter);
            if needed && !machine.lies.is_empty() {
                (machine.lies, machine.victim) = (Vec::new(), true);
                world.audit.reformed.insert(at);
                world.start(at);
            }
        }
        for at in world.audit.copied.clone() {
            world.readmit(at);
        }
    }

    /// Every key gets a new epoch where it should be, and nothing else is left anywhere.
    fn check_progress(&mut self) {
        let world = &mut self.world;
        let honest: Vec<_> =
            (0..self.nodes).filter(|at| world.machines[*at].lies.is_empty()).collect();
        let targets: Vec<_> = world
            .roster
            .keys
            .iter()
            .map(|(key, plan)| {
                let epoch = honest.iter().filter_map(|at| world.epoch(*at, *key)).max();
                (*key, plan.placements.last().unwrap().clone(), epoch)
            })
            .collect();
        let is_settled = |world: &World, at: usize| {
            let keys = world.held(at);
            let mut here =
                targets.iter().filter(|(_, place, _)| place.committee.contains(node(at)));
            keys.len() == here.clone().count()
                && here.all(|(key, place, epoch)| {
                    keys.get(key).is_some_and(|held| {
                        held.oldest_placement == place.number
                            && held.certified.as_ref().is_some_and(|held| Some(held.epoch) > *epoch)
                    })
                })
                && !world.alarms(at).iter().any(|alarm| {
                    matches!(
                        alarm,
                        Alarm::DiskFailed { .. }
                            | Alarm::ShareMissing { .. }
                            | Alarm::RefreshPaused { .. }
                    )
                })
        };
        let is_done = |world: &World| {
            honest.iter().all(|at| world.machines[*at].manager.is_some() && is_settled(world, *at))
        };
        let long = world.now + millis(30_000);
        world.run_until(millis(60_000), |world| is_done(world) || world.now > long);
        if !is_done(world) {
            world.readmit_unreported();
        }
        world.run_until(millis(90_000), is_done);
        world.check_alarms();
    }
}
