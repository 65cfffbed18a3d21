//! Folders that are damaged, foreign, newer or old, and sealed shares that are wrong.

use super::*;
use crate::epoch::simulation::disk::{Files, MemoryDisk};
use crate::epoch::simulation::world::node;
use crate::epoch::{
    Admission, Alarm, EpochManager, Error, KeyPlan, LinkPublic, Placement, Roster, dealer,
    reset_link,
};
use crate::{ClusterId, SharingId};

/// Opens node 0's folder as it is after `change`, and checks that an error leaves it untouched.
fn open_changed(
    world: &World,
    at: usize,
    roster: Roster,
    change: impl FnOnce(&mut Files),
) -> Result<EpochManager, Error> {
    let mut files = world.machines[0].disk.platter().files.clone();
    change(&mut files);
    let disk = MemoryDisk::new(files.clone(), 0);
    let opened = EpochManager::open(node(at), roster, Box::new(disk.clone()), [0; 32], world.now);
    assert!(disk.platter().files == files);
    opened
}

#[test]
fn a_foreign_or_newer_folder_is_refused_untouched() {
    let (mut world, key) = cluster(2, 3, 3);
    world.refresh(key, &[0, 1, 2]);
    let roster = || world.roster.clone();
    let elsewhere = Roster { cluster: ClusterId([8; 16]), ..roster() };
    assert!(matches!(open_changed(&world, 0, elsewhere, |_| ()), Err(Error::ForeignCluster(_))));
    assert!(matches!(open_changed(&world, 1, roster(), |_| ()), Err(Error::ForeignNode(_))));
    for name in world.file_names(0, "") {
        let opened =
            open_changed(&world, 0, roster(), |files| files.get_mut(&name).unwrap()[4] += 1);
        assert!(matches!(opened, Err(Error::NewerFormat { name: found }) if found == name));
    }
}

#[test]
fn any_damaged_file_but_the_link_key_raises_an_alarm_and_heals() {
    for (prefix, which) in
        [("shares-", 0), ("shares-", 1), ("certificate-", 0), ("peers", 0), ("fresh-links", 0)]
    {
        let (mut world, key) = cluster(2, 3, 3);
        world.refresh(key, &[0, 1, 2]);
        world.machines[0].victim = true;
        let name = world.file_names(0, prefix).remove(which);
        world.machines[0].disk.platter().files.get_mut(&name).unwrap()[40] ^= 1;
        world.start(0);
        world.run_until(millis(2_000), |world| world.epoch(0, key) >= Some(1));
        assert_eq!(world.alarms(0), [Alarm::DamagedFile { name }]);

        world.run(HOUR / 5);
        world.start(0);
        assert_eq!((world.alarms(0), world.file_names(0, "shares-").len()), (vec![], 2));
    }
}

#[test]
fn a_damaged_link_key_asks_for_a_reset_which_keeps_the_shares() {
    let (mut world, key) = cluster(3, 3, 3);
    world.refresh(key, &[0, 1, 2]);
    world.machines[0].disk.platter().files.get_mut("link-1.key").unwrap().pop();
    assert!(matches!(
        open_changed(&world, 0, world.roster.clone(), |_| ()),
        Err(Error::DamagedLink)
    ));
    world.readmit(0);
    assert_eq!(world.epoch(0, key), Some(1));
    world.refresh(key, &[0, 1, 2]);
}

#[test]
fn no_share_is_on_disk_in_the_clear_and_old_ciphertext_is_useless() {
    let (mut world, key) = cluster(2, 3, 3);
    let old = world.machines[0].disk.platter().files.clone();
    let share = world.shares_on_disk(0, key).remove(0).secret;
    assert!(
        !old.values().any(|file| file.windows(share.expose().len()).any(|at| at == share.expose()))
    );

    world.refresh(key, &[0, 1, 2]);
    let unwiped = old.into_iter().filter(|(name, _)| !name.ends_with(".key"));
    world.machines[0].disk.platter().files.extend(unwiped);
    assert_eq!(world.epochs_on_disk(0, key), [1]);
    assert_eq!(world.machines[0].disk.platter().leaked_keys, 0);
}

#[test]
fn a_wrong_sealed_share_or_receipt_is_refused() {
    let (mut world, _) = cluster(2, 3, 4);
    let (key, mut dealt) = world.announce(&committee(2, 0..3));
    let good = world.sealed_share(key, &dealt, 0);
    let accept = |world: &mut World, at, sealed_share: &[u8]| {
        world.with(at, |manager, now| manager.accept_sealed_shares(&[sealed_share], now)).unwrap()
    };
    assert!(matches!(accept(&mut world, 0, &good), Err(Error::UnknownKey)));
    world.publish();
    assert!(matches!(accept(&mut world, 3, &good), Err(Error::UnknownKey)));

    let (_, other) = world.announce(&committee(2, 0..3));
    dealt.shares.swap(0, 1);
    for wrong in [world.sealed_share(key, &dealt, 0), world.sealed_share(key, &other, 0)] {
        assert!(matches!(accept(&mut world, 0, &wrong), Err(Error::SealedShare(_))));
    }
    assert!((0..good.len()).all(|len| accept(&mut world, 0, &good[..len]).is_err()));
    world.machines[0].disk.platter().full = true;
    assert!(matches!(accept(&mut world, 0, &good), Err(Error::Disk { .. })));
    assert!(!world.held(0).contains_key(&key));

    world.machines[0].disk.platter().full = false;
    let spoiled =
        world.with(0, |manager, now| manager.accept_sealed_shares(&[&good[..], &good[1..]], now));
    assert!(spoiled.unwrap().is_err() && !world.held(0).contains_key(&key));
    let twice = world.with(0, |manager, now| manager.accept_sealed_shares(&[&good, &good], now));
    let [_, receipt] = twice.unwrap().unwrap().try_into().unwrap();
    assert!(world.manager(0).state.store.is_swept());
    let (link, origin) =
        (&world.roster.nodes[&node(0)].link, world.roster.keys[&key].origin.unwrap());
    let check = |node| dealer::check_receipt(world.roster.cluster, origin, node, link, &receipt);
    assert!(check(node(0)).is_ok() && check(node(1)).is_err());
}

#[test]
fn a_link_key_survives_its_encoding_and_nothing_else_passes_for_one() {
    let mut world = World::new(0, 0, HOUR);
    let link = reset_link(&mut MemoryDisk::new(Files::new(), 0), &mut world.rng).unwrap();
    let mut bytes = link.to_bytes();
    assert_eq!(LinkPublic::from_bytes(&bytes), Ok(link));
    assert!((0..bytes.len()).all(|len| LinkPublic::from_bytes(&bytes[..len]).is_err()));
    bytes[0] += 1;
    assert!(LinkPublic::from_bytes(&bytes).is_err());
}

/// A sample that must never be regenerated: node 0 of 2-of-3, with epoch 65
/// certified and epoch 66 acknowledged.
#[test]
fn a_folder_in_the_first_format_still_opens() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/src/epoch/simulation/scenarios/format-1");
    let files: Files = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap())
        .map(|entry| {
            (entry.file_name().into_string().unwrap(), std::fs::read(entry.path()).unwrap())
        })
        .collect();
    let mut roster = World::new(0, 0, HOUR).roster;
    for at in 0..3 {
        let link = LinkPublic::from_bytes(&files[&format!("admitted-{at}")]).unwrap();
        roster.nodes.insert(node(at), Admission { sequence: 0, link });
    }
    let plan = KeyPlan {
        first_placement: 0,
        succession: None,
        scheme: std::sync::Arc::new(crate::rsa::tiny_key(0).0),
        origin: Some(SharingId([0; 32])),
        pinned: true,
        placements: vec![Placement::new(0, committee(2, 0..3))],
    };
    roster.keys.insert(KeyId::try_from(&files["key-id"][..]).unwrap(), plan);

    let disk = Box::new(MemoryDisk::new(files, 0));
    let manager = EpochManager::open(node(0), roster, disk, [0; 32], Duration::ZERO).unwrap();
    let mut held: Vec<_> =
        manager.holdings().iter().map(|held| (held.epoch, held.certified)).collect();
    held.sort_unstable();
    assert_eq!(held, [(65, true), (66, false)]);
    let report = manager.report(Duration::ZERO);
    assert_eq!(report.alarms, []);
    assert_eq!(report.links.values().map(LinkPublic::generation).collect::<Vec<_>>(), [65; 3]);
}
