//! A key on four nodes, of which the last confines its share.

use super::{HOUR, PATIENCE};
use crate::curve::{self, Curve};
use crate::epoch::Hsm;
use crate::epoch::clock::millis;
use crate::epoch::simulation::admin::committee;
use crate::epoch::simulation::world::{World, node};
use crate::{KeyId, Secret};

struct Token {
    is_present: bool,
}

impl Hsm for Token {
    fn store(&mut self, _: KeyId, _: u64, _: &Secret) -> Result<(), String> {
        self.is_present.then_some(()).ok_or_else(|| "it is gone".into())
    }
}

fn begin_confining(is_present: bool) -> (World, KeyId) {
    let (mut world, members) = (World::new(0, 4, HOUR), committee(2, 0..4));
    // The audit would try to derive with the part that is on disk.
    world.audit.off = true;
    let key = world.generate(Curve::P256, &members, |_, _, _| ()).key;
    world.with(3, |keeper, _| keeper.set_hsm(Box::new(Token { is_present })));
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

    world.with(3, |keeper, _| keeper.set_hsm(Box::new(Token { is_present: true })));
    world.run_until(PATIENCE, |world| (0..4).all(|at| has_moved(world, at, key)));
    world.with(3, |keeper, _| keeper.set_hsm(Box::new(Token { is_present: false })));
    world.refresh(key, &[0, 1, 2, 3]);
    let [share] = &world.shares_on_disk(3, key)[..] else { panic!("an old share is left") };
    let loaded = curve::Share::load(Curve::P256, &share.public, share.index, &share.secret.0);
    assert!(loaded.unwrap().anchor().is_some());
}

#[test]
fn a_software_share_is_recovered_and_a_confined_one_is_given_to_nobody() {
    let (mut world, key) = begin_confining(true);
    world.run_until(PATIENCE, |world| (0..4).all(|at| has_moved(world, at, key)));
    world.end_move(key);
    lose_shares(&mut world, 0);
    world.run_until(PATIENCE, |world| has_moved(world, 0, key));

    // A thief at the node asks as if its share were in software.
    world.machines[3].roster.keys.get_mut(&key).unwrap().placements[0].confined.clear();
    lose_shares(&mut world, 3);
    world.run(millis(5_000));
    assert!(!has_moved(&world, 3, key));

    world.roster = world.machines[3].roster.clone();
    world.publish();
    world.run_until(PATIENCE, |world| has_moved(world, 3, key));
}
