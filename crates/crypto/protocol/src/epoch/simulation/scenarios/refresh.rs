//! No lost key: acknowledgements, certificates, erasure and recovery.

use std::sync::Arc;

use super::*;
use crate::epoch::Alarm;
use crate::epoch::simulation::liar::{Crooked, LIES};
use crate::epoch::simulation::stand_in;
use crate::epoch::simulation::world::node;

#[test]
fn shares_of_different_epochs_do_not_combine() {
    let (mut world, key) = cluster(2, 3, 3);
    let old = world.shares_on_disk(0, key).remove(0);
    world.refresh(key, &[0, 1, 2]);
    let [first, second] = [0, 1].map(|at| world.shares_on_disk(at, key).remove(0));
    assert_eq!(world.epochs_on_disk(0, key), [1]);
    assert!(world.can_sign(&[&first, &second]));
    assert!(!world.can_sign(&[&old, &second]));
    assert!(!world.can_sign(&[&second, &old]));
}

#[test]
fn a_failed_write_acknowledges_nothing_and_is_made_good_under_the_same_transcript() {
    let (mut world, key) = cluster(2, 3, 3);
    world.machines[2].disk.platter().full = true;
    world.ask_refresh(key);
    world.run(millis(20_000));
    assert!(matches!(world.alarms(2)[..], [Alarm::RefreshPaused { .. }, Alarm::DiskFailed { .. }]));
    assert!(
        matches!(&world.alarms(0)[..], [Alarm::RefreshPaused { waiting_for, .. }] if *waiting_for == [node(2)])
    );
    assert_eq!((world.epoch(0, key), world.epochs_on_disk(0, key)), (Some(0), vec![0, 1]));
    let pending = world.shares_on_disk(0, key)[1].sharing;

    world.machines[2].disk.platter().full = false;
    world.run_until(millis(1_000), |world| (0..3).all(|at| world.epoch(at, key) == Some(1)));
    assert_eq!(world.certified(2, key).unwrap().sharing, pending);
    assert_eq!(world.alarms(2), []);
}

#[test]
fn a_power_cut_between_any_two_writes_loses_nothing() {
    for writes in 0..10 {
        let (mut world, key) = cluster(2, 3, 3);
        (0..3).for_each(|at| world.machines[at].disk.platter().crash_after = Some(writes));
        world.ask_refresh(key);
        world.run_until(TIMEOUT, |world| {
            world.machines.iter().any(|machine| machine.manager.is_none())
                || world.now > millis(200)
        });
        (0..3).for_each(|at| world.stop(at));
        (0..3).for_each(|at| world.start(at));
        assert!(world.refresh(key, &[0, 1, 2]) < millis(1_000));
    }
}

#[test]
fn acknowledged_sharings_outlast_timeouts_and_restarts_and_stay_few() {
    stand_in::switch(true);
    let (mut world, key) = cluster(2, 3, 3);
    world.corrupt(2, &[Lie::Stall]);
    world.ask_refresh(key);
    world.run(millis(10_000));
    let early = world.shares_on_disk(0, key);
    assert!(early.len() > 2);
    world.start(0);
    world.run(HOUR);
    let late = world.shares_on_disk(0, key);
    assert!(early.iter().all(|kept| late.iter().any(|share| share.sharing == kept.sharing)));
    assert!(late.len() <= 1 + 3 * 14, "{} sharings", late.len());
    assert_eq!(world.manager(0).holdings().iter().filter(|held| held.certified).count(), 1);

    world.corrupt(2, &[]);
    world.refresh(key, &[0, 1, 2]);
    world.run(millis(5_000));
    world.refresh(key, &[0, 1, 2]);
    assert_eq!(world.shares_on_disk(0, key).len(), 1);
}

#[test]
fn a_node_acknowledges_only_in_rising_order() {
    let (mut world, key) = cluster(2, 3, 3);
    let mut later = world.shares_on_disk(0, key).remove(0);
    (later.sharing.0[0], later.order.epoch, later.order.attempt) = (!later.sharing.0[0], 1, 5);
    world.with(0, |manager, _| manager.state.keep(vec![later], None).unwrap());
    world.refresh(key, &[0, 1, 2]);
    assert!(world.manager(0).state.view.heads[&key].order.attempt > 5);
}

#[test]
fn a_certificate_spares_other_attempts_at_its_epoch() {
    let (mut world, key) = cluster(2, 3, 3);
    world.machines[2].disk.platter().crash_after = Some(0);
    world.refresh(key, &[0, 1, 2]);
    assert_eq!(world.epochs_on_disk(0, key), [1, 1]);
    world.refresh(key, &[0, 1, 2]);
    assert_eq!(world.epochs_on_disk(0, key), [2]);
}

#[test]
fn a_certificate_that_only_one_node_saw_spreads_after_the_keys_have_changed() {
    let (mut world, key) = cluster(2, 3, 3);
    world.drop_messages(|from, to, message| {
        to != 0
            && (acknowledges(message)
                || from == 0
                    && matches!(message, Message::Status(status) if !status.sharings.is_empty()))
    });
    world.refresh(key, &[0]);
    let certified = world.certified(0, key).unwrap().sharing;
    assert_eq!(world.epochs_on_disk(1, key), [0, 1]);
    world.stop(2);
    world.network.filter = None;
    world.start(1);
    world.run_until(TIMEOUT, |world| world.certified(1, key).unwrap().sharing == certified);
}

#[test]
fn without_a_quorum_refresh_pauses_until_an_admin_lowers_it() {
    let (mut world, key) = cluster(2, 3, 3);
    world.stop(2);
    world.ask_refresh(key);
    world.run(millis(30_000));
    let id = committee(2, 0..3).id();
    assert_eq!(
        world.alarms(0),
        [Alarm::RefreshPaused { committee: id, waiting_for: vec![node(2)] }]
    );
    assert_eq!(world.epochs_on_disk(0, key), [0]);

    world.roster.quorums.insert(id, 2);
    world.publish();
    world.run_until(millis(2_000), |world| world.epoch(0, key) == Some(1));
    assert_eq!(world.alarms(0), []);
}

#[test]
fn a_coordinator_cannot_lower_the_quorum() {
    let (mut world, key) = cluster(2, 3, 3);
    world.stop(2);
    for at in [0, 1] {
        // Each in turn believes in a quorum that the other has never heard of.
        let mut roster = world.roster.clone();
        roster.quorums.insert(committee(2, 0..3).id(), 2);
        world.start(2);
        world.drop_messages(|from, _, message| from == 2 && matches!(message, Message::Join(_)));
        world.with(at, |manager, now| manager.set_roster(roster, now));
        world.ask_refresh(key);
        world.run(millis(1_000));
        world.update_roster(at);
        assert!(world.manager(1 - at).holdings().iter().all(|held| {
            let batch = world.manager(1 - at).state.store.batches.get(&held.sharing);
            batch.is_none_or(|batch| batch.record.plan.quorum == 3)
        }));
    }
}

#[test]
fn only_a_signed_delete_erases_a_key_even_from_a_shared_file() {
    let (mut world, key) = cluster(2, 3, 3);
    let other = world.deal(&committee(2, 0..3));
    world.refresh(key, &[0, 1, 2]);
    assert_eq!(world.certified(0, key), world.certified(0, other));

    let plan = world.roster.keys.remove(&key).unwrap();
    world.publish();
    world.start(0);
    world.refresh(other, &[0, 1, 2]);
    assert_eq!(world.epochs_on_disk(0, key), [1]);

    world.roster.keys.insert(key, plan);
    world.publish();
    world.refresh(key, &[0, 1, 2]);
    world.delete(key);
    world.run(millis(1));
    assert_eq!((world.shares_on_disk(0, key).len(), world.shares_on_disk(0, other).len()), (0, 1));
    assert!(!world.held(0).contains_key(&key));
    assert_eq!(world.machines[0].disk.platter().leaked_keys, 0);
}

#[test]
fn an_unpinned_key_is_not_refreshed() {
    let (mut world, pinned) = cluster(2, 3, 3);
    let (key, dealt) = world.announce(&committee(2, 0..3));
    world.publish();
    assert!((0..3).all(|at| world.hand_over(key, &dealt, at)));
    world.ask_refresh(key);
    world.refresh(pinned, &[0, 1, 2]);
    assert_eq!((world.epoch(0, key), world.epochs_on_disk(0, key)), (None, vec![0]));
}

#[test]
fn no_lie_stops_a_committee_that_can_do_without_the_liar() {
    stand_in::switch(true);
    for lie in LIES {
        let (mut world, key) = cluster(2, 4, 4);
        world.corrupt(1, &[lie, Lie::WithholdAcks]);
        for _ in 0..8 {
            world.refresh(key, &[0, 2, 3]);
        }
        world.check_alarms();
        let round_statuses = &world.manager(0).state.gossip.round_statuses;
        assert!(
            round_statuses.values().all(|round_status| round_status.round < 100),
            "{lie:?} burned rounds"
        );
    }
}

#[test]
fn a_coordinator_chooses_neither_the_epoch_nor_the_placement() {
    stand_in::switch(true);
    let (mut world, key) = cluster(2, 4, 4);
    world.corrupt(1, &[Lie::FalsePlan]);
    for _ in 0..200 {
        world.refresh(key, &[0, 2, 3]);
        let shares = world.shares_on_disk(0, key);
        assert!(shares.iter().all(|share| share.order.placement == 0 && share.order.epoch < 1_000));
    }
}

#[test]
fn a_cheating_dealer_is_named_and_leaves_nothing_on_disk() {
    let (mut world, key) = cluster(2, 3, 3);
    world.corrupt(2, &[Lie::BadSubShare]);
    for _ in 0..12 {
        world.refresh(key, &[0, 1]);
        assert_eq!(world.shares_on_disk(0, key).len(), 1);
    }
    let alarms = [world.alarms(0), world.alarms(1)].concat();
    assert!(
        alarms
            .iter()
            .any(|alarm| matches!(alarm, Alarm::Misbehaved { node: bad, .. } if *bad == node(2)))
    );
    world.check_alarms();
}

#[test]
fn a_node_that_skips_rounds_cannot_make_the_others_spin() {
    stand_in::switch(true);
    let (mut world, key) = cluster(2, 4, 4);
    world.corrupt(1, &[Lie::SkipsRounds, Lie::FarFutureRounds]);
    world.refresh(key, &[0, 2, 3]);
    world.run(millis(100_000));
    assert!(
        world
            .manager(0)
            .state
            .gossip
            .round_statuses
            .values()
            .all(|round_status| round_status.round < 50)
    );
}

#[test]
fn a_member_that_sits_a_long_run_out_does_not_help_a_liar_end_it() {
    stand_in::switch(true);
    let (mut world, key) = cluster(2, 7, 7);
    world.audit.off = true;
    for _ in 0..40 {
        world.deal(&committee(2, 0..7));
    }
    world.machines.iter_mut().for_each(|machine| machine.slice_time = millis(60));
    world.corrupt(0, &[Lie::FarFutureRounds]);
    world.machines[6].disk.platter().full = true;
    world.with(6, |manager, _| manager.state.replace_link());
    world.refresh(key, &[1, 2, 3, 4, 5]);
    assert_eq!(world.manager(1).state.view.heads[&key].order.attempt, 1);
}

#[test]
fn a_broken_key_and_a_lost_share_do_not_stall_the_other_keys() {
    let (mut world, key) = cluster(3, 3, 3);
    world.audit.off = true;
    let broken = world.deal(&committee(3, 0..3));
    let plan = world.roster.keys.get_mut(&broken).unwrap();
    plan.scheme = Arc::new(Crooked { honest: plan.scheme.clone(), lies: Vec::new(), broken: true });
    let (lacking, dealt) = world.announce(&committee(3, 0..3));
    world.roster.keys.get_mut(&lacking).unwrap().pinned = true;
    world.roster.interval = millis(1_000);
    world.publish();
    assert!((0..2).all(|at| world.hand_over(lacking, &dealt, at)));

    world.run(millis(20_000));
    let epoch = world.epoch(0, key).unwrap();
    assert!((15..25).contains(&epoch), "{epoch} epochs");
    assert_eq!((world.epoch(0, broken), world.epoch(0, lacking)), (Some(0), Some(0)));
    assert!(world.alarms(2).contains(&Alarm::ShareMissing { keys: 1 }));
}

#[test]
fn a_node_that_was_away_recovers_past_a_lying_helper() {
    let (mut world, key) = cluster(2, 5, 5);
    let more: Vec<_> = (0..40).map(|_| world.deal(&committee(2, 0..5))).collect();
    world.stop(4);
    world.refresh(key, &[0, 1, 2, 3]);
    world.refresh(key, &[0, 1, 2, 3]);
    world.corrupt(0, &[Lie::BadRecovery]);
    world.drop_messages(|_, _, message| matches!(message, Message::Plan(_)));
    world.start(4);
    world.run_until(TIMEOUT, |world| more.iter().all(|key| world.epoch(4, *key) == Some(2)));
    let shares = [4, 1].map(|at| world.shares_on_disk(at, more[0]).pop().unwrap());
    assert!(world.can_sign(&[&shares[0], &shares[1]]));
}

#[test]
fn a_wiped_node_needs_an_admin_and_then_recovers() {
    let (mut world, key) = cluster(2, 3, 3);
    world.refresh(key, &[0, 1, 2]);
    world.machines[2].victim = true;
    world.stop(2);
    let mut disk = world.machines[2].disk.clone();
    disk.platter().files.clear();
    crate::epoch::reset_link(&mut disk, &mut world.rng).unwrap();
    world.start(2);
    world.run(millis(10_000));
    assert_eq!(world.epoch(2, key), None);
    let unverifiable = Alarm::LinkUnverifiable { node: node(2) };
    assert!(world.alarms(0).contains(&unverifiable) && world.alarms(2).contains(&unverifiable));

    world.readmit(2);
    world.run_until(millis(2_000), |world| world.epoch(2, key) == Some(1));
    assert!((0..3).all(|at| world.alarms(at).is_empty()));
}
