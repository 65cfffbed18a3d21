//! Costs, counted in messages, writes and simulated time. A message takes a millisecond.

use std::cell::RefCell;
use std::rc::Rc;

use super::*;
use crate::epoch::Roster;
use crate::epoch::message::Join;
use crate::epoch::simulation::liar::LIES;
use crate::epoch::simulation::stand_in;
use crate::epoch::simulation::world::node;

const MINUTE: Duration = millis(60_000);

#[test]
fn a_refresh_takes_five_hops_and_six_synced_operations() {
    let (mut world, key) = cluster(2, 3, 3);
    for epoch in 1..=6 {
        let syncs = world.machines[0].disk.platter().syncs;
        world.ask_refresh(key);
        world.run(millis(5));
        assert!((0..3).all(|at| world.epoch(at, key) == Some(epoch)));
        world.run(millis(20));
        assert_eq!(world.machines[0].disk.platter().syncs - syncs, 6);
    }
}

#[test]
fn one_second_epochs_keep_time_through_restarts_and_an_absence() {
    let (mut world, key) = cluster(2, 4, 4);
    world.roster.interval = millis(1_000);
    world.publish();
    world.run(millis(20_500));
    assert_eq!(world.epoch(0, key), Some(20));
    world.stop(3);
    world.run(millis(20_000));
    assert!(world.epoch(0, key) >= Some(37));

    for (step, at) in (0..3).cycle().take(12).enumerate() {
        let before = world.epoch(0, key);
        world.ask_refresh(key);
        world.run(millis(step as u64 / 2));
        world.start(at);
        world.run_until(millis(1_000), |world| (0..3).all(|at| world.epoch(at, key) > before));
    }
}

#[test]
fn one_restart_brings_neither_an_epoch_nor_an_alarm_and_a_restart_of_all_brings_one() {
    for (threshold, size) in [(2, 2), (2, 3), (2, 4)] {
        let (mut world, key) = cluster(threshold, size, size);
        let all = Vec::from_iter(0..size);
        world.refresh(key, &all);
        world.start(1);
        world.run(MINUTE);
        assert!((0..size).all(|at| world.epoch(at, key) == Some(1) && world.alarms(at).is_empty()));
        assert!(world.refresh(key, &all) < millis(20));

        (0..size).for_each(|at| world.start(at));
        world.run(MINUTE);
        assert!((0..size).all(|at| world.epoch(at, key) == Some(3) && world.alarms(at).is_empty()));
    }
}

#[test]
fn bad_nodes_cannot_shorten_the_interval() {
    stand_in::switch(true);
    let tricks: [fn(&mut World, usize, KeyId); 4] = [
        |world, at, _| world.start(at),
        |world, at, key| world.with(at, |manager, now| manager.refresh(key, now)).unwrap(),
        |world, at, _| world.machines[at].skew += HOUR,
        |world, at, _| {
            world.machines[at].disk.platter().files.retain(|name, _| !name.starts_with("shares-"));
            world.start(at);
        },
    ];
    for (threshold, size) in [(2, 3), (2, 4), (3, 5)] {
        for (number, trick) in tricks.into_iter().enumerate() {
            let (mut world, key) = every_minute(threshold, size);
            (1..threshold).for_each(|at| world.machines[at].victim = true);
            for _ in 0..65 {
                (1..threshold).for_each(|at| trick(&mut world, at, key));
                world.run(millis(2_000));
            }
            assert_eq!(world.epoch(0, key), Some(2), "trick {number}, {threshold} of {size}");
        }
    }
}

#[test]
fn no_lie_shortens_the_interval() {
    stand_in::switch(true);
    for (size, lie) in [3, 4].into_iter().flat_map(|size| LIES.map(|lie| (size, lie))) {
        let (mut world, key) = every_minute(2, size);
        let keys = [key, world.deal(&committee(2, 0..size))];
        world.corrupt(1, &[lie, Lie::SkipsRounds]);
        world.forget_interval(1);
        world.run(MINUTE + millis(30_000));
        assert!(keys.iter().all(|key| world.epoch(0, *key) <= Some(1)), "{lie:?} among {size}");
    }
}

/// A move that cannot finish keeps the rounds turning, so the bad node often coordinates.
#[test]
fn members_do_not_sign_an_early_refresh_that_a_coordinator_plans() {
    stand_in::switch(true);
    let (mut world, key) = cluster(2, 3, 5);
    let stuck = world.deal(&committee(2, 3..5));
    world.refresh(key, &[0, 1, 2]);
    (3..5).for_each(|at| world.stop(at));
    world.begin_move(&[stuck], &committee(2, 0..3));
    world.forget_interval(1);

    let joins = Rc::new(RefCell::new(Vec::new()));
    let caught = joins.clone();
    world.drop_messages(move |from, to, message| match message {
        Message::Join(join) if to == 1 => {
            caught.borrow_mut().push((node(from), Join { wants_refresh: true, ..join.clone() }));
            true
        }
        _ => false,
    });
    world.network.tape = Some(Vec::new());
    for _ in 0..500 {
        world.run(millis(20));
        for (from, join) in joins.take() {
            world.with(1, |manager, _| {
                let link = manager.state.links.of(from).unwrap().clone();
                let rounds = manager.rounds.get_mut(&join.committee).unwrap();
                rounds.receive_join(from, link, join, &mut manager.state);
                manager.state.clock.wake_now();
            });
        }
    }
    let tape = world.network.tape.take().unwrap();
    assert!(tape.iter().any(|packet| matches!(packet.message(), Some(Message::Plan(_)))));
    assert_eq!(world.epoch(0, key), Some(1));
}

#[test]
fn a_key_that_a_run_left_out_follows_alone() {
    stand_in::switch(true);
    let (mut world, first) = every_minute(2, 3);
    let keys = [first, world.deal(&committee(2, 0..3))];
    let epochs = |world: &World| keys.map(|key| world.epoch(0, key).unwrap());
    world.corrupt(2, &[Lie::HideKeys]);
    world.run_until(MINUTE * 2, |world| epochs(world) != [0, 0]);
    world.corrupt(2, &[]);
    world.run(millis(5_000));
    assert_eq!(epochs(&world), [1, 1]);
}

#[test]
fn a_member_that_no_admin_asked_keeps_up_without_a_recovery() {
    let (mut world, key) = cluster(2, 4, 4);
    world.refresh(key, &[0, 1, 2, 3]);
    world.drop_messages(|_, _, message| matches!(message, Message::Recover(_)));
    for epoch in 2..=5 {
        (0..3).for_each(|at| world.with(at, |manager, now| manager.refresh(key, now)).unwrap());
        world.run(millis(1_000));
        assert!((0..4).all(|at| world.epoch(at, key) == Some(epoch)));
    }
}

#[test]
fn a_request_during_a_recovery_refreshes_every_key_once() {
    stand_in::switch(true);
    for delay in [0, 15, 40] {
        let (mut world, first) = cluster(2, 3, 3);
        world.audit.off = true;
        let keys: Vec<_> = (0..130).map(|_| world.deal(&committee(2, 0..3))).collect();
        world.refresh(first, &[0, 1, 2]);
        world.stop(2);
        world.machines[2].disk.platter().files.clear();
        world.readmit(2);
        world.run(millis(delay));
        world.ask_refresh(first);
        world.run(millis(10_000));
        for held in [0, 1, 2].map(|at| world.held(at)) {
            assert!(keys.iter().all(|key| held[key].certified.as_ref().unwrap().epoch == 2));
        }
    }
}

#[test]
fn an_idle_node_sends_each_peer_one_message_in_five_seconds_and_writes_nothing() {
    let (mut world, key) = cluster(2, 3, 3);
    world.refresh(key, &[0, 1, 2]);
    world.run(millis(10_000));
    let before = (world.network.sent, world.machines[0].disk.platter().syncs);
    world.run(millis(100_000));
    assert_eq!((world.network.sent - 6 * 20, world.machines[0].disk.platter().syncs), before);
}

#[test]
fn a_sealed_share_costs_the_same_however_many_came_before_and_all_join_one_batch() {
    stand_in::switch(true);
    let (mut world, first) = cluster(2, 3, 3);
    world.audit.off = true;
    let mut costs = Vec::new();
    for _ in 0..200 {
        let before = world.machines[0].disk.platter().bytes_written;
        world.deal(&committee(2, 0..3));
        costs.push(world.machines[0].disk.platter().bytes_written - before);
    }
    assert!(costs[199] <= costs[0] + 16);
    world.network.tape = Some(Vec::new());
    world.refresh(first, &[0, 1, 2]);
    assert!(world.held(0).values().all(|key| key.certified == world.certified(0, first)));
    assert_eq!(world.file_names(0, "shares-").len(), 2);
    let limit = world.manager(0).max_message_len();
    assert!(world.network.tape.unwrap().iter().all(|packet| packet.bytes.len() < limit));
}

#[test]
fn a_slow_machine_gets_longer_timeouts_and_finishes() {
    stand_in::switch(true);
    let (mut world, key) = cluster(2, 3, 3);
    for _ in 0..40 {
        world.deal(&committee(2, 0..3));
    }
    // Each tick of node 1 that works on keys takes two seconds: 25 times the estimate.
    world.machines[1].slice_time = millis(2_000);
    world.ask_refresh(key);
    world.run_until(TIMEOUT * 5, |world| world.epoch(0, key) >= Some(1));
}

#[test]
fn the_folder_stays_bounded_over_ten_thousand_epochs() {
    stand_in::switch(true);
    let (mut world, key) = cluster(2, 3, 3);
    world.audit.off = true;
    world.roster.interval = millis(1_000);
    world.publish();
    while world.epoch(0, key) < Some(10_000) {
        world.run(millis(97_000));
        let platter = world.machines[0].disk.platter();
        let bytes: usize = platter.files.values().map(Vec::len).sum();
        assert!(
            platter.files.len() <= 14 && bytes < 80_000,
            "{bytes} bytes in {:?}",
            platter.files.keys()
        );
    }
    let platter = world.machines[0].disk.platter();
    assert!(platter.bytes_written / 10_000 < 12_000 && platter.leaked_keys == 0);
}

fn every_minute(threshold: usize, size: usize) -> (World, KeyId) {
    let (mut world, key) = cluster(threshold, size, size);
    world.roster.interval = MINUTE;
    world.publish();
    (world, key)
}

impl World {
    /// Makes one node want an epoch at all times.
    fn forget_interval(&mut self, at: usize) {
        let roster = crate::epoch::simulation::liar::roster(&self.machines[at]);
        let roster = Roster { interval: millis(1), ..roster };
        self.with(at, |manager, now| manager.set_roster(roster, now));
    }
}
