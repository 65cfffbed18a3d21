//! Keys born split, with bad members and with a bad relay. `World::generate` itself checks that no
//! good node is proven guilty.

use super::*;
use crate::codec::{Array, Bytes, Digest};
use crate::curve::Curve;
use crate::epoch::generation::{Accusation, Reply, Request, RunPlan};
use crate::epoch::simulation::curve_keys::KeyGeneration;
use crate::epoch::simulation::world::{node, number};
use crate::epoch::{Alarm, Error};
use crate::scheme::Invalid;

#[test]
fn every_curve_is_generated_refreshed_moved_and_recovered() {
    for curve in [
        Curve::P256,
        Curve::P384,
        Curve::X25519,
        Curve::Ristretto255,
        Curve::Gost256,
        Curve::Ed25519,
    ] {
        let mut world = calm(7);
        let generation = world.generate(curve, &committee(2, 0..3), |_, _, _| ());
        world.check_generation(&generation, &[0, 1, 2]);
        let (key, old) = (generation.key, world.latest_share(0, generation.key));
        world.refresh(key, &[0, 1, 2]);
        assert!(!world.can_derive(&[&old, &world.latest_share(1, key)]));

        world.stop(6);
        world.begin_move(&[key], &committee(3, 0..7));
        world.run_until(TIMEOUT, |world| (0..6).all(|at| world.epoch(at, key) == Some(2)));
        world.drop_messages(|_, _, message| matches!(message, Message::Plan(_)));
        world.start(6);
        world.run_until(TIMEOUT, |world| world.epoch(6, key) == Some(2));
        assert!(world.derive_together(key, &[0, 4, 6]), "{curve}");
    }
}

#[test]
fn a_dealer_that_breaks_its_promise_is_proven_guilty() {
    assert_eq!(accusations(3, &[Lie::TwoDealings]), [proven(1)]);
}

#[test]
fn a_dealer_with_a_bad_proof_of_possession_is_proven_guilty() {
    assert_eq!(accusations(3, &[Lie::BadPossession]), [proven(1)]);
}

#[test]
fn a_dealer_whose_commitment_has_torsion_is_proven_guilty() {
    assert_eq!(accusations(3, &[Lie::Torsion]), [proven(1)]);
}

#[test]
fn a_dealer_that_signs_a_wrong_sub_share_is_proven_guilty() {
    assert_eq!(accusations(3, &[Lie::BadSubShare]), [proven(1)]);
}

#[test]
fn a_dealer_that_pads_its_sub_shares_is_proven_guilty() {
    assert_eq!(accusations(3, &[Lie::Padding]), [proven(1)]);
}

#[test]
fn a_sub_share_that_does_not_decrypt_makes_both_ends_suspects() {
    assert_eq!(accusations(3, &[Lie::Noise]), [suspect(1), suspect(0)]);
}

#[test]
fn a_true_accuser_stays_a_recipient_so_the_liar_is_not_needed() {
    assert_eq!(accusations(4, &[Lie::Noise, Lie::WithholdAcks]), [suspect(1), suspect(0)]);
}

#[test]
fn a_second_dealer_cannot_keep_a_true_accuser_out_of_the_quorum() {
    let mut world = calm(7);
    (1..3).for_each(|at| world.corrupt(at, &[Lie::Noise, Lie::WithholdAcks]));
    let generation = world.generate(Curve::X25519, &committee(3, 0..7), |_, _, _| ());
    assert_eq!(generation.generated.unwrap().stored_by, [0, 3, 4, 5, 6].map(node).into());
}

#[test]
fn a_false_complaint_costs_one_run() {
    assert_eq!(accusations(4, &[Lie::FalseComplaints]), [suspect(0), suspect(1)]);
}

#[test]
fn a_member_that_keeps_replacing_its_link_key_is_excluded() {
    for bad in 0..4 {
        let mut world = calm(4);
        let generation = world.generate(Curve::X25519, &committee(2, 0..4), replacing_link(bad));
        world.check_generation(&generation, &Vec::from_iter((0..4).filter(|at| *at != bad)));
        assert_eq!(generation.accusations, []);
    }
}

#[test]
fn false_evidence_proves_the_accuser_guilty() {
    assert_eq!(accusations(4, &[Lie::ForgedEvidence]), [proven(1)]);
    assert_eq!(accusations(4, &[Lie::HarmlessEvidence]), [proven(1)]);
}

#[test]
fn a_silent_dealer_is_left_out_even_after_runs_that_all_missed() {
    let mut world = calm(3);
    world.corrupt(1, &[Lie::Quit]);
    let mut requests = 0..;
    let generation = world.generate(Curve::X25519, &committee(2, 0..3), |_, _, request| {
        if let (Request::Commit(run_plan), Some(..12)) = (request, requests.next()) {
            run_plan.recipients.clear();
        }
    });
    world.check_generation(&generation, &[0, 1, 2]);
    assert_eq!(generation.accusations, []);
}

#[test]
fn a_crash_or_a_new_link_key_in_any_round_blames_nobody() {
    let faults: [fn(&mut World); 3] = [
        |world| world.start(1),
        |world| world.machines[1].disk.platter().crash_after = Some(1),
        |world| {
            world.with(1, |manager, _| manager.state.replace_link());
            world.run(millis(20));
        },
    ];
    for (fault, moment) in faults.into_iter().flat_map(|fault| (0..8).map(move |at| (fault, at))) {
        let (mut world, mut requests) = (calm(3), 0..);
        let generation = world.generate(Curve::X25519, &committee(2, 0..3), |world, _, _| {
            if requests.next() == Some(moment) {
                fault(world);
            }
            if world.machines[1].manager.is_none() {
                world.start(1);
            }
        });
        world.check_generation(&generation, &[0, 1, 2]);
        assert_eq!(generation.accusations, []);
    }
}

#[test]
fn another_relay_cannot_make_a_dealer_seem_to_withhold_its_dealing() {
    let (mut world, mut usurper, mut is_done) = (calm(4), None, false);
    world.stop(3);
    let fourth = (node(3), world.roster.nodes[&node(3)].link.clone());
    let generation =
        world.generate(Curve::X25519, &committee(2, 0..4), |world, _, request| match request {
            Request::Commit(run_plan) if !is_done => {
                let recipients = [&run_plan.recipients[..], std::slice::from_ref(&fourth)].concat();
                usurper = Some(RunPlan {
                    recipients,
                    dealers: (1..4).map(node).collect(),
                    ..run_plan.clone()
                });
            }
            _ => {
                if let Some(run_plan) = usurper.take() {
                    assert!(matches!(
                        world.ask(0, &Request::Commit(run_plan)),
                        Some(Ok(Reply::Listening))
                    ));
                    is_done = true;
                }
            }
        });
    world.check_generation(&generation, &[0, 1, 2]);
    assert_eq!(generation.accusations, []);
}

/// A complaint here would be judged by other promises, and so count against whoever made it.
#[test]
fn a_member_whose_run_another_relay_replayed_does_not_complain() {
    let (mut world, run_plan) = chartered(&[]);
    let promises = world.commit(&run_plan);
    let dealings = world.reveal(&run_plan, &promises);
    let Some(Ok(Reply::Promise(again))) = world.ask(2, &Request::Commit(run_plan.clone())) else {
        panic!()
    };
    world.reveal_one(2, &run_plan, vec![promises[0], promises[1], again]);
    assert_eq!(
        refusal(world.store(2, &run_plan, &dealings)),
        "a dealing is not the one that was promised"
    );
}

#[test]
fn members_that_were_shown_different_promises_store_nothing() {
    let (mut world, run_plan) = chartered(&[]);
    let promises = world.commit(&run_plan);
    // Node 2 deals again once it has seen node 0's dealing, and only node 1 is told of the new one.
    let first = world.reveal_one(0, &run_plan, promises.clone());
    let Some(Ok(Reply::Promise(again))) = world.ask(2, &Request::Commit(run_plan.clone())) else {
        panic!()
    };
    let others =
        [1, 2].map(|at| world.reveal_one(at, &run_plan, vec![promises[0], promises[1], again]));
    let dealings = [&[first][..], &others].concat();
    assert_eq!(
        refusal(world.store(0, &run_plan, &dealings)),
        "a dealing is not the one that was promised"
    );
    assert!(matches!(
        world.store(1, &run_plan, &dealings),
        Ok(Reply::Complaint { evidence: None, .. })
    ));
    assert!((0..2).all(|at| world.shares_on_disk(at, run_plan.key).is_empty()));
}

#[test]
fn a_dealing_is_revealed_once() {
    let (mut world, run_plan) = chartered(&[]);
    let promises = world.commit(&run_plan);
    world.reveal_one(0, &run_plan, promises.clone());
    let again = Request::Reveal { key: run_plan.key, run: run_plan.run(), promises };
    assert_eq!(refusal(world.ask(0, &again).unwrap()), "this run has already revealed");
}

#[test]
fn members_refuse_a_bad_dealing_that_the_relay_lets_through() {
    for (lie, why) in [
        (Lie::BadPossession, "the proof does not hold"),
        (Lie::Torsion, "a commitment has torsion"),
    ] {
        let (mut world, run_plan) = chartered(&[lie]);
        let promises = world.commit(&run_plan);
        let dealings = world.reveal(&run_plan, &promises);
        assert_eq!(refusal(world.store(0, &run_plan, &dealings)), why);
    }
}

#[test]
fn a_relay_cannot_swap_a_link_key() {
    let (mut world, mut run_plan) = chartered(&[]);
    run_plan.recipients[1].1 = run_plan.recipients[2].1.clone();
    assert!(matches!(world.ask(0, &Request::Commit(run_plan)), Some(Err(Error::StaleLink))));
}

#[test]
fn a_relay_cannot_offer_fewer_than_k_dealers() {
    let (mut world, run_plan) = chartered(&[]);
    for dealers in [vec![], vec![node(1)], vec![node(1), node(1)], vec![node(1), node(5)]] {
        let reply = world.ask(0, &Request::Commit(RunPlan { dealers, ..run_plan.clone() }));
        assert_eq!(refusal(reply.unwrap()), "the run's members or dealers are not the key's");
    }
}

#[test]
fn a_node_that_lies_in_the_refresh_of_a_curve_key_is_named() {
    for lie in [Lie::BadSubShare, Lie::Torsion] {
        let mut world = calm(3);
        let key = world.generate(Curve::X25519, &committee(2, 0..3), |_, _, _| ()).key;
        world.corrupt(2, &[lie]);
        // A liar that spoils its own sub-share sets the key aside until it is asked again.
        for _ in 0..12 {
            world.ask_refresh(key);
            world.run(millis(2_000));
        }
        assert!(world.epoch(0, key) > Some(0));
        let is_named =
            |alarm: &Alarm| matches!(alarm, Alarm::Misbehaved { node: bad, .. } if *bad == node(2));
        assert!((0..2).any(|at| world.alarms(at).iter().any(is_named)), "{lie:?}");
        assert!(world.derive_together(key, &[0, 1]));
        world.check_alarms();
    }
}

pub(super) fn calm(nodes: usize) -> World {
    let mut world = World::new(0, nodes, HOUR);
    world.run(millis(100));
    world
}

/// Has `bad` announce a new link key just after each run has named its last.
pub(super) fn replacing_link(bad: usize) -> impl FnMut(&mut World, usize, &mut Request) {
    move |world, _, request| {
        if matches!(request, Request::Commit(_)) {
            world.with(bad, |manager, _| manager.state.replace_link());
            world.run(millis(20));
        }
    }
}

/// Generates a 2-of-`size` key while node 1 lies.
fn accusations(size: usize, lies: &[Lie]) -> Vec<Accusation> {
    let mut world = calm(size);
    world.corrupt(1, lies);
    let generation = world.generate(Curve::X25519, &committee(2, 0..size), |_, _, _| ());
    world.check_generation(&generation, &(0..size).filter(|at| *at != 1).collect::<Vec<_>>());
    generation.accusations
}

pub(super) fn proven(at: usize) -> Accusation {
    Accusation { node: node(at), is_proven: true }
}

pub(super) fn suspect(at: usize) -> Accusation {
    Accusation { node: node(at), is_proven: false }
}

/// A 2-of-3 run for the test to relay, in which all deal and node 1 tells `lies`.
fn chartered(lies: &[Lie]) -> (World, RunPlan) {
    let mut world = calm(3);
    world.corrupt(1, lies);
    let run_plan = RunPlan {
        cluster: world.roster.cluster,
        key: world.announce_unborn(Curve::X25519, &committee(2, 0..3), None),
        nonce: Array([0; 16]),
        recipients: world.links().into_iter().collect(),
        dealers: (0..3).map(node).collect(),
        parent: None,
    };
    (world, run_plan)
}

#[track_caller]
pub(super) fn refusal(reply: Result<Reply, Error>) -> &'static str {
    let Err(Error::Generation(Invalid(why))) = reply else { panic!("it was not refused") };
    why
}

/// A dealer's commitments, and a sealed sub-share for each recipient.
pub(super) type Revealed = (Bytes, Vec<Bytes>);

impl World {
    pub(super) fn commit(&mut self, run_plan: &RunPlan) -> Vec<Digest> {
        let promise =
            |dealer: &_| match self.ask(number(*dealer), &Request::Commit(run_plan.clone())) {
                Some(Ok(Reply::Promise(promise))) => promise,
                _ => panic!("no promise"),
            };
        run_plan.dealers.iter().map(promise).collect()
    }

    pub(super) fn reveal(&mut self, run_plan: &RunPlan, promises: &[Digest]) -> Vec<Revealed> {
        (0..3).map(|at| self.reveal_one(at, run_plan, promises.to_vec())).collect()
    }

    fn reveal_one(&mut self, at: usize, run_plan: &RunPlan, promises: Vec<Digest>) -> Revealed {
        match self.ask(at, &Request::Reveal { key: run_plan.key, run: run_plan.run(), promises }) {
            Some(Ok(Reply::Revealed { commitments, sealed })) => (commitments, sealed),
            _ => panic!("no dealing"),
        }
    }

    fn store(&mut self, at: usize, run_plan: &RunPlan, all: &[Revealed]) -> Result<Reply, Error> {
        let dealings =
            all.iter().map(|(dealt, sealed)| (dealt.clone(), sealed[at].clone())).collect();
        self.ask(at, &Request::Store { key: run_plan.key, run: run_plan.run(), dealings }).unwrap()
    }

    /// Each of `holders` has a share of the pinned 2-of-n key that works with the first's.
    #[track_caller]
    pub(super) fn check_generation(&self, generation: &KeyGeneration, holders: &[usize]) {
        let origin = generation.generated.as_ref().expect("generation failed").origin;
        let share = |at: &usize| self.read_disk(*at).share(generation.key, origin).unwrap().clone();
        let shares: Vec<_> = holders.iter().map(share).collect();
        assert!(shares[1..].iter().all(|other| self.can_derive(&[&shares[0], other])));
    }

    pub(super) fn latest_share(&self, at: usize, key: KeyId) -> Share {
        let sharing = self.certified(at, key).unwrap().sharing;
        (**self.read_disk(at).share(key, sharing).unwrap()).clone()
    }

    pub(super) fn derive_together(&self, key: KeyId, holders: &[usize]) -> bool {
        let shares: Vec<_> = holders.iter().map(|at| self.latest_share(*at, key)).collect();
        self.can_derive(&shares.iter().collect::<Vec<_>>())
    }
}
