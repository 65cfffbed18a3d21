//! Many keys: work that grows no faster than their number, and waits that do not grow with it.

use super::*;
use crate::Committee;
use crate::epoch::Alarm;
use crate::epoch::simulation::stand_in;
use crate::epoch::simulation::world::{node, number};

const KEYS: usize = 960;

/// Deals the keys in one batch, to each of the committees in turn.
fn crowded(nodes: usize, committees: &[Committee]) -> (World, Vec<KeyId>) {
    stand_in::switch(true);
    let mut world = World::new(0, nodes, HOUR);
    world.audit.off = true;
    let each = committees.iter().cycle().take(KEYS);
    let dealt = Vec::from_iter(each.map(|committee| world.announce(committee)));
    world.publish();
    for at in 0..nodes {
        let sealed = Vec::from_iter(dealt.iter().map(|(key, it)| world.sealed_share(*key, it, at)));
        world.with(at, |manager, now| manager.accept_sealed_shares(&sealed, now).unwrap());
    }
    world.roster.keys.values_mut().for_each(|plan| plan.pinned = true);
    world.publish();
    world.run(millis(100));
    world.network.tape = Some(Vec::new());
    (world, dealt.into_iter().map(|(key, _)| key).collect())
}

fn sent(world: &World) -> impl Iterator<Item = Message> {
    world.network.tape.iter().flatten().filter_map(|packet| packet.message())
}

#[test]
fn a_lost_disk_is_recovered_in_full_requests_with_one_look_at_each_key() {
    let (mut world, _) = crowded(4, &[committee(2, 0..4), committee(3, 0..4)]);
    world.stop(3);
    world.machines[3].disk.platter().files.clear();
    world.readmit(3);
    world.run_until(TIMEOUT, |world| world.manager(3).keys().count() == KEYS);
    assert_eq!(world.machines[3].published.looks, KEYS);
    // Two files for each request.
    let files = world.file_names(3, "shares-").len();
    assert!(files <= 2 * (KEYS / 32 + 2), "{files} files");
}

#[test]
fn a_new_key_makes_a_node_look_at_no_other() {
    let (mut world, _) = crowded(3, &[committee(2, 0..3)]);
    let before = world.machines[0].published.looks;
    world.deal(&committee(2, 0..3));
    // When it is dealt, and when it is pinned.
    assert_eq!(world.machines[0].published.looks - before, 2);
}

#[test]
fn a_dealer_that_dies_holds_up_a_large_run_only_until_its_silence_shows() {
    let (mut world, keys) = crowded(4, &[committee(2, 0..4)]);
    world.drop_messages(|_, _, message| matches!(message, Message::Deal(_)));
    world.ask_refresh(keys[0]);
    let dealer = |world: &World| {
        sent(world).find_map(|message| match message {
            Message::Plan(plan) => Some(number(plan.dealers[0])),
            _ => None,
        })
    };
    world.run_until(TIMEOUT, |world| dealer(world).is_some());
    let dead = dealer(&world).unwrap();
    world.stop(dead);
    (world.network.filter, world.network.tape) = (None, None);
    // The run's own timeout is 29 s.
    world.run_until(millis(20_000), |world| world.epoch((dead + 1) % 4, keys[0]) == Some(1));
}

#[test]
fn without_a_quorum_the_alarm_does_not_wait_for_a_large_run() {
    let (mut world, keys) = crowded(3, &[committee(2, 0..3)]);
    world.stop(2);
    world.ask_refresh(keys[0]);
    // A run would be given 80 s.
    world.run(millis(15_000));
    let (committee, waiting_for) = (committee(2, 0..3).id(), vec![node(2)]);
    assert_eq!(world.alarms(0), [Alarm::RefreshPaused { committee, waiting_for }]);
}
