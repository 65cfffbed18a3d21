//! Setting up a pair.

use super::caller::Caller;
use super::general::{begin, sign};
use super::rig::{Rig, id};
use crate::Transcript;
use crate::curve::Curve;
use crate::curve::signing::{Refusal, Step, UnconfirmedPair};

/// Each node's pair, and its confirmation.
type Made = [(UnconfirmedPair, Vec<u8>); 2];

fn rig() -> Rig {
    Rig::new(Curve::P256, 2, 2)
}

/// `relay` has the two second messages on their way.
fn transfer(
    rig: &mut Rig,
    relay: impl FnOnce(&mut Vec<u8>, &mut Vec<u8>),
) -> Result<Made, Refusal> {
    let ([a, b], rng) = ([0, 1].map(|at| &rig.nodes[at]), &mut rig.rng);
    let (a_greeting, to_b) = a.pairs.greet(&a.keyring, id(1), rng)?;
    let (b_greeting, to_a) = b.pairs.greet(&b.keyring, id(0), rng)?;
    let (a_setup, mut from_a) = a_greeting.hear(&a.keyring, &to_a)?.begin(&a.keyring, rng)?;
    let (b_setup, mut from_b) = b_greeting.hear(&b.keyring, &to_b)?.begin(&b.keyring, rng)?;
    relay(&mut from_a, &mut from_b);
    Ok([
        a.pairs.transfer(a_setup, &a.keyring, &from_b)?,
        b.pairs.transfer(b_setup, &b.keyring, &from_a)?,
    ])
}

fn keep(rig: &Rig, [(a, to_b), (b, to_a)]: Made) -> Result<(), Refusal> {
    rig.nodes[0].pairs.keep(a, &to_a)?;
    rig.nodes[1].pairs.keep(b, &to_b)
}

#[test]
fn two_nodes_sign_with_a_pair_that_they_have_set_up() {
    let mut rig = rig();
    let made = transfer(&mut rig, |_, _| ()).unwrap();
    assert_eq!(sign(&mut rig), Err(Refusal::Unpaired(vec![id(1)])));
    keep(&rig, made).unwrap();
    sign(&mut rig).unwrap();
}

#[test]
fn a_message_of_another_set_up_or_direction_is_refused_and_leaves_the_pair() {
    let (mut rig, mut old) = (rig(), Vec::new());
    let made = transfer(&mut rig, |_, from_b| old.clone_from(from_b)).unwrap();
    let old_confirmation = made[1].1.clone();
    keep(&rig, made).unwrap();
    assert_eq!(transfer(&mut rig, |_, from_b| *from_b = old).err(), Some(Refusal::Unverified));
    assert_eq!(transfer(&mut rig, std::mem::swap).err(), Some(Refusal::Unverified));
    sign(&mut rig).unwrap();

    let [(a, _), (b, own)] = transfer(&mut rig, |_, _| ()).unwrap();
    assert_eq!(sign(&mut rig), Err(Refusal::Unpaired(vec![id(1)])));
    assert_eq!(rig.nodes[0].pairs.keep(a, &old_confirmation), Err(Refusal::Unverified));
    assert_eq!(rig.nodes[1].pairs.keep(b, &own), Err(Refusal::Unverified));
}

#[test]
fn a_set_up_under_way_does_not_get_round_a_bar() {
    let mut rig = rig();
    let [mut spoiled, under_way] = [(); 2].map(|()| transfer(&mut rig, |_, _| ()).unwrap());
    spoiled[1].0.spoil();
    keep(&rig, spoiled).unwrap();
    assert_eq!(sign(&mut rig), Err(Refusal::Barred(id(1))));
    assert_eq!(keep(&rig, under_way), Err(Refusal::Barred(id(1))));
}

/// Many slips would still sign, and give up the key: a mask of zero, a pad that serves twice, or an
/// id that leaves something out. Any of them changes these messages.
#[test]
fn every_message_of_a_seeded_set_up_and_signature_stays_as_it_is() {
    let hashes = [Curve::P256, Curve::P384].map(|curve| {
        let (mut rig, mut all) = (Rig::new(curve, 2, 2), Vec::new());
        let made =
            transfer(&mut rig, |from_a, from_b| all.extend([from_a.clone(), from_b.clone()]));
        keep(&rig, made.unwrap()).unwrap();
        let first = begin(&mut rig, 1);
        let second = rig.exchange(1, &Step::Continue, &first).unwrap();
        let parts = rig.round(1, &Step::Continue, &second).unwrap();
        all.extend([first, second, parts].concat().concat().iter().map(|message| message.to_vec()));
        hex::encode(&all.iter().fold(Transcript::new("test"), Transcript::bytes).finish()[..16])
    });
    assert_eq!(hashes, ["9353cdb220da1834ef61237360764ce6", "85c2591b2ad855f28cf61d5bf067e97e"]);
}
