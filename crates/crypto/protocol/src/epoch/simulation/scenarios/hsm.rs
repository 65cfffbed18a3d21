//! A key on four nodes, of which the last confines its share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{HOUR, TIMEOUT, cluster};
use crate::curve::{self, Curve};
use crate::epoch::clock::millis;
use crate::epoch::message::Message;
use crate::epoch::simulation::admin::committee;
use crate::epoch::simulation::disk::MemoryDisk;
use crate::epoch::simulation::world::{World, node};
use crate::epoch::{EpochManager, Hsm};
use crate::{KeyId, Secret};

struct FakeHsm {
    is_present: bool,
}

impl Hsm for FakeHsm {
    fn store(&mut self, _: KeyId, _: u64, _: &Secret) -> Result<(), String> {
        self.is_present.then_some(()).ok_or_else(|| "it is gone".into())
    }
}

/// Fills the node's disk as it takes its first key, and counts them.
struct Spoiler(MemoryDisk, Arc<AtomicUsize>);

impl Hsm for Spoiler {
    fn store(&mut self, _: KeyId, _: u64, _: &Secret) -> Result<(), String> {
        self.0.platter().full = self.1.fetch_add(1, Ordering::Relaxed) == 0;
        Ok(())
    }
}

fn begin_confining(is_present: bool) -> (World, KeyId) {
    let (mut world, members) = (World::new(0, 4, HOUR), committee(2, 0..4));
    // The audit would try to derive with the part that is on disk.
    world.audit.off = true;
    let key = world.generate(Curve::P256, &members, |_, _, _| ()).key;
    world.with(3, |manager, _| manager.set_hsm(Box::new(FakeHsm { is_present })));
    world.roster.quorums.insert(members.id(), 4);
    world.begin_move(&[key], &members);
    world.roster.keys.get_mut(&key).unwrap().placements[1].confined.insert(node(3));
    world.publish();
    (world, key)
}

fn has_moved(world: &World, at: usize, key: KeyId) -> bool {
    world.certified(at, key).is_some_and(|held| held.placement == 1)
}

fn lose_shares(world: &mut World, at: usize) {
    world.stop(at);
    world.machines[at].disk.platter().files.retain(|name, _| !name.starts_with("shares-"));
    world.start(at);
}

#[test]
fn no_share_is_acknowledged_or_written_until_the_hsm_has_its_part() {
    let (mut world, key) = begin_confining(false);
    world.run(millis(3_000));
    assert!((0..4).all(|at| !has_moved(&world, at, key)));
    assert_eq!(world.epochs_on_disk(3, key), [0]);

    world.with(3, |manager, _| manager.set_hsm(Box::new(FakeHsm { is_present: true })));
    world.run_until(TIMEOUT, |world| (0..4).all(|at| has_moved(world, at, key)));
    world.with(3, |manager, _| manager.set_hsm(Box::new(FakeHsm { is_present: false })));
    world.refresh(key, &[0, 1, 2, 3]);
    let [share] = &world.shares_on_disk(3, key)[..] else { panic!("an old share is left") };
    let loaded = curve::Share::load(Curve::P256, &share.public, share.index, &share.secret.0);
    assert!(loaded.unwrap().anchor().is_some());
}

#[test]
fn a_write_that_is_repeated_takes_no_second_key() {
    let ((mut world, key), stored) = (begin_confining(false), Arc::<AtomicUsize>::default());
    let disk = world.machines[3].disk.clone();
    world.with(3, |manager, _| manager.set_hsm(Box::new(Spoiler(disk.clone(), stored.clone()))));
    world.run_until(TIMEOUT, |_| disk.platter().full);
    disk.platter().full = false;
    world.run_until(TIMEOUT, |world| (0..4).all(|at| has_moved(world, at, key)));
    assert_eq!(stored.load(Ordering::Relaxed), 1);
}

#[test]
fn a_share_that_the_hsm_refuses_costs_no_other_of_the_same_run() {
    let (mut world, members) = (World::new(0, 4, HOUR), committee(2, 0..4));
    world.audit.off = true;
    let keys = [(); 2].map(|()| world.generate(Curve::P256, &members, |_, _, _| ()).key);
    world.with(3, |manager, _| manager.set_hsm(Box::new(FakeHsm { is_present: false })));
    world.drop_messages(|_, _, message| matches!(message, Message::Recover(_)));
    world.begin_move(&keys, &members);
    world.roster.keys.get_mut(&keys[0]).unwrap().placements[1].confined.insert(node(3));
    world.publish();
    world.run_until(TIMEOUT, |world| has_moved(world, 3, keys[1]));
    assert!(!has_moved(&world, 3, keys[0]));

    world.with(3, |manager, _| manager.set_hsm(Box::new(FakeHsm { is_present: true })));
    world.run_until(TIMEOUT, |world| has_moved(world, 3, keys[0]));
}

#[test]
fn a_refresh_waits_for_a_slow_member_that_confines_but_not_for_long() {
    let (mut world, key) = begin_confining(true);
    world.run_until(TIMEOUT, |world| (0..4).all(|at| has_moved(world, at, key)));
    world.roster.quorums.clear();
    world.end_move(key);
    world.run(millis(1_000));

    let lapses: [fn(usize, usize, &Message) -> bool; 2] = [
        |from, to, _| from == 3 || to == 3,
        |_, to, message| to == 3 && matches!(message, Message::Deal(_)),
    ];
    for lapse in lapses {
        let before = world.epoch(3, key);
        world.drop_messages(lapse);
        world.ask_refresh(key);
        world.run(millis(2_000));
        world.network.filter = None;
        world.run_until(TIMEOUT, |world| (0..4).all(|at| world.epoch(at, key) > before));
        world.run(millis(1_000));
    }

    world.drop_messages(lapses[1]);
    assert!(world.refresh(key, &[0, 1, 2]) < millis(10_000));
}

#[test]
fn a_member_that_confines_cannot_renew_the_wait_by_refreshing_other_keys() {
    for starves_the_confined_key in [true, false] {
        let (mut world, confined) = begin_confining(true);
        world.run_until(TIMEOUT, |world| (0..4).all(|at| has_moved(world, at, confined)));
        world.roster.quorums.clear();
        world.end_move(confined);
        let other = world.generate(Curve::P256, &committee(2, 0..4), |_, _, _| ()).key;
        let key = if starves_the_confined_key { confined } else { other };
        world.roster.interval = millis(1_000);
        world.publish();

        // So it refuses every plan with that key, and in its own turn plans the rest alone.
        let mut partial = world.roster.clone();
        partial.keys.remove(&key);
        world.with(3, |manager, now| manager.set_roster(partial, now));
        let before = world.epoch(0, key).unwrap();
        world.run_until(millis(40_000), |world| world.epoch(0, key) > Some(before + 1));
    }
}

#[test]
fn a_software_share_is_recovered_and_a_confined_one_is_given_to_nobody() {
    let (mut world, key) = begin_confining(true);
    world.run_until(TIMEOUT, |world| (0..4).all(|at| has_moved(world, at, key)));
    world.end_move(key);
    world.drop_messages(|_, to, message| {
        assert!(to != 3 || !matches!(message, Message::Recover(_)), "it cannot help");
        false
    });
    for _ in 0..8 {
        lose_shares(&mut world, 0);
        world.run_until(TIMEOUT, |world| has_moved(world, 0, key));
    }

    // A thief at the node asks as if its share were in software.
    world.machines[3].roster.keys.get_mut(&key).unwrap().placements[0].confined.clear();
    lose_shares(&mut world, 3);
    world.run(millis(5_000));
    assert!(!has_moved(&world, 3, key));

    world.roster = world.machines[3].roster.clone();
    world.publish();
    world.run_until(TIMEOUT, |world| has_moved(world, 3, key));
}

#[test]
fn an_unfinished_key_does_not_keep_an_idle_node_from_renewing_its_link_key() {
    let (mut world, _) = cluster(2, 3, 4);
    world.announce(&committee(2, 0..4));
    world.publish();
    let renews = [0, 3].map(|at| {
        let before = world.manager(at).state.links.current().public.clone();
        world.with(at, EpochManager::renew_idle_link);
        world.run(millis(100));
        world.manager(at).state.links.current().public != before
    });
    assert_eq!(renews, [false, true]);
}
