//! Resharing.

use super::*;
use crate::epoch::Alarm;
use crate::epoch::simulation::world::node;

impl World {
    fn wait_for_placement(&mut self, key: KeyId, members: std::ops::Range<usize>, number: u64) {
        self.run_until(TIMEOUT, |world| {
            members
                .clone()
                .all(|at| world.certified(at, key).is_some_and(|held| held.placement == number))
        });
        self.run(millis(50));
    }
}

#[test]
fn keys_move_together_to_a_disjoint_committee_with_only_k_old_holders() {
    let (mut world, key) = cluster(2, 3, 8);
    let other = world.deal(&committee(2, 0..3));
    world.refresh(key, &[0, 1, 2]);
    world.stop(0);
    world.begin_move(&[key, other], &committee(3, 3..8));
    world.wait_for_placement(key, 3..8, 1);
    assert_eq!(world.epoch(3, key), Some(2));
    assert_eq!(world.certified(3, key), world.certified(3, other));
    assert!(
        (1..3).all(|at| world.held(at).is_empty() && world.file_names(at, "shares-").is_empty())
    );

    // Written off, and then back with nobody to hear it from.
    world.end_move(key);
    world.network.island.insert(0);
    world.start(0);
    world.run(millis(10));
    assert_eq!((world.epochs_on_disk(0, key), world.epochs_on_disk(0, other)), (vec![], vec![1]));
    assert_eq!(world.held(0)[&other].oldest_placement, 0);
}

#[test]
fn old_holders_keep_their_shares_until_the_new_committee_has_a_certificate() {
    let (mut world, key) = cluster(2, 3, 6);
    world.corrupt(3, &[Lie::FalseCertificates]);
    world.begin_move(&[key], &committee(2, 3..6));
    world.run(millis(1));
    world.machines[5].disk.platter().full = true;
    world.run(millis(10_000));
    assert_eq!(world.epochs_on_disk(4, key), [1]);
    assert!((0..3).all(|at| world.epoch(at, key) == Some(0)));
    assert!(
        matches!(&world.alarms(0)[..], [Alarm::RefreshPaused { waiting_for, .. }] if *waiting_for == [node(5)])
    );

    // The admin gives up on that committee.
    world.begin_move(&[key], &committee(2, 0..3));
    world.wait_for_placement(key, 0..3, 2);
    assert_eq!(world.epochs_on_disk(4, key), []);
}

#[test]
fn a_move_goes_round_a_cheating_old_holder() {
    for lie in [Lie::BadSubShare, Lie::WrongSecret, Lie::WrongParent, Lie::TwoDealings, Lie::Snub] {
        for liar in 0..3 {
            let (mut world, key) = cluster(2, 3, 6);
            world.corrupt(liar, &[lie]);
            world.begin_move(&[key], &committee(2, 3..6));
            world.wait_for_placement(key, 3..6, 1);
            world.check_alarms();
        }
    }
}

#[test]
fn a_holder_that_deals_from_anything_but_its_certified_share_is_named() {
    for lie in [Lie::WrongSecret, Lie::WrongParent] {
        let (mut world, key) = cluster(2, 3, 6);
        world.stop(0);
        world.corrupt(1, &[lie]);
        world.begin_move(&[key], &committee(2, 3..6));
        world.run(millis(1_000));
        let [Alarm::Misbehaved { node: bad, what }] = world.alarms(3)[..] else {
            panic!("{lie:?} went unnoticed")
        };
        assert_eq!((bad, what.contains("not certified")), (node(1), lie == Lie::WrongParent));
        assert_eq!(world.epochs_on_disk(3, key), []);
    }
}

#[test]
fn holders_deal_only_to_the_committee_that_their_own_roster_names() {
    let (mut world, key) = cluster(2, 3, 6);
    let mut forged = world.roster.clone();
    let placement = crate::epoch::Placement::new(1, committee(2, 3..6));
    forged.keys.get_mut(&key).unwrap().placements.push(placement);
    world.network.tape = Some(Vec::new());
    for at in [0, 3, 4, 5] {
        world.with(at, |manager, now| manager.set_roster(forged.clone(), now));
    }
    world.run(millis(10_000));
    let tape = world.network.tape.take().unwrap();
    assert!(!tape.iter().any(|packet| matches!(packet.message(), Some(Message::Deal(_)))));
}

#[test]
fn a_node_can_move_its_keys_off_a_full_disk() {
    let (mut world, key) = cluster(2, 2, 4);
    world.machines[0].disk.platter().full = true;
    world.begin_move(&[key], &committee(2, 2..4));
    world.wait_for_placement(key, 2..4, 1);
    world.end_move(key);
    world.run(millis(1_000));
    assert!(world.held(0).is_empty());
}

#[test]
fn a_node_that_gives_up_a_share_gives_up_the_link_key_that_went_with_it() {
    let (mut world, key) = cluster(2, 3, 6);
    world.begin_move(&[key], &committee(2, 3..6));
    world.wait_for_placement(key, 3..6, 1);
    assert!((0..3).all(|at| !world.file_names(at, "link-").contains(&"link-0.key".into())));

    world.end_move(key);
    let before = world.file_names(3, "link-");
    world.delete(key);
    world.run_until(TIMEOUT, |world| world.held(3).is_empty());
    assert!(world.file_names(3, "link-").iter().all(|name| !before.contains(name)));
}
