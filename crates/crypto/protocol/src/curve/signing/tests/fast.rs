//! Each rule of the fast path, broken.

use std::collections::BTreeSet;

use super::caller::{Caller, RoundMessages, SIGNER_SET};
use super::rig::{DIGEST, Rig, flipped, id};
use crate::curve::Curve;
use crate::curve::group::P256;
use crate::curve::scalar::Scalar;
use crate::curve::signing::ecdsa_steps::EcdsaState;
use crate::curve::signing::fast::{Prepared, Stage};
use crate::curve::signing::{
    BATCH_EXCHANGES, Blame, Refusal, Reply, Request, Slot, Slots, Step, route,
};
use crate::{Committee, SharingId};

type Number = Scalar<P256>;

const FIRST: Slot = Slot { batch: 1, index: 0 };

fn rig() -> Rig {
    Rig::new(Curve::P256, 2, 3)
}

fn bind(slot: Slot, digest: [u8; 32]) -> Step {
    Step::Bind { signer_set: SIGNER_SET, slot, digest }
}

fn all(refusal: Refusal) -> Vec<Reply> {
    vec![Err(refusal); 3]
}

fn shift(number: &mut Number, by: i64) {
    *number = &*number + &Number::from_public(by);
}

#[test]
fn any_signer_set_of_any_committee_signs_with_a_new_nonce_each_time() {
    let signer_sets: [(usize, usize, &[usize]); 4] = [
        (2, 3, &[0, 1, 2]),
        (2, 5, &[0, 3, 4]),
        (3, 7, &[1, 2, 4, 5, 6]),
        (8, 16, &[0, 1, 2, 3, 4, 5, 6, 8, 9, 10, 11, 12, 13, 14, 15]),
    ];
    let cases = [Curve::P256, Curve::P384].map(|curve| signer_sets.map(|it| (curve, it)));
    for (curve, (threshold, size, signer_set)) in cases.into_iter().flatten() {
        let mut rig = Rig { participants: signer_set.into(), ..Rig::new(curve, threshold, size) };
        let (slots, reservation) = rig.prepare(3);
        let sign = |slot| {
            let parts = rig.sign_fast(2, slot, rig.message(&DIGEST).bytes(), &reservation).unwrap();
            let (signature, misfits) = rig.combine_fast(&parts).unwrap();
            assert_eq!(misfits, []);
            signature[..32].to_vec()
        };
        assert_eq!(slots.iter().map(sign).collect::<BTreeSet<_>>().len(), 3);
    }
}

#[test]
fn a_digest_of_another_curves_length_is_refused() {
    for (curve, len) in [(Curve::P256, 48), (Curve::P384, 32), (Curve::P384, 49)] {
        let mut rig = Rig::new(curve, 2, 3);
        let (_, reservation) = rig.prepare(1);
        assert_eq!(rig.sign_fast(2, FIRST, &vec![1; len], &reservation), Err(Refusal::Malformed));
        assert_eq!(rig.offer(3, &vec![1; len].into()), Err(Refusal::Malformed));
    }
}

#[test]
fn a_signer_set_is_exactly_2k_minus_1_distinct_members() {
    let mut rig = Rig::new(Curve::P256, 2, 5);
    for members in [&[0, 1][..], &[0, 1, 1], &[0, 2, 1], &[1, 2, 3], &[0, 1, 9], &[0, 1, 2, 3]] {
        let step = Step::Join(members.iter().copied().map(id).collect());
        let reply = rig.ask(id(0), Request { session: SIGNER_SET, step, messages: Vec::new() });
        assert_eq!(reply, Err(Refusal::Malformed), "{members:?}");
    }
}

#[test]
fn a_triple_is_never_used_twice() {
    let mut rig = rig();
    let (slots, reservation) = rig.prepare(3);
    let [signed, abandoned, botched] = [0, 1, 2].map(|index| Slot { index, ..FIRST });
    rig.sign_fast(2, signed, &DIGEST, &reservation).unwrap();
    rig.round(2, &bind(abandoned, DIGEST), &reservation).unwrap();
    rig.round(2, &Step::Abandon, &RoundMessages::new()).unwrap();
    assert_eq!(
        rig.replies(2, &bind(botched, DIGEST), &RoundMessages::new()),
        all(Refusal::Malformed)
    );

    for slot in slots.iter() {
        for digest in [DIGEST, [2; 32]] {
            assert_eq!(rig.replies(3, &bind(slot, digest), &reservation), all(Refusal::Gone));
        }
    }
    // Nor can the batch's number, which is in the nonces of its messages, come again.
    assert_eq!(rig.make_batch(3, 1, 3), Err(Refusal::Malformed));
}

#[test]
fn a_part_is_released_once() {
    let mut rig = rig();
    let (_, reservation) = rig.prepare(1);
    let round_messages = rig.exchange(2, &bind(FIRST, DIGEST), &reservation).unwrap();
    rig.round(2, &Step::Finish, &round_messages).unwrap();
    assert_eq!(rig.replies(2, &Step::Finish, &round_messages), all(Refusal::Gone));
}

#[test]
fn different_digests_or_triples_for_different_nodes_release_nothing() {
    for odd in [bind(FIRST, [2; 32]), bind(Slot { index: 1, ..FIRST }, DIGEST)] {
        let mut rig = rig();
        let (_, reservation) = rig.prepare(2);
        let steps = [bind(FIRST, DIGEST), bind(FIRST, DIGEST), odd].into_iter().zip(reservation);
        let ask = |(at, (step, messages))| {
            rig.ask(id(at), Request { session: 2, step, messages }).unwrap()
        };
        let round_messages = route(&steps.enumerate().map(ask).collect::<RoundMessages>()).unwrap();
        assert_eq!(rig.replies(2, &Step::Finish, &round_messages), all(Refusal::Unverified));
    }
}

#[test]
fn different_keys_for_different_nodes_open_nothing() {
    let mut rig = rig();
    rig.nodes[2].key = 1;
    let (_, reservation) = rig.prepare(1);
    assert_eq!(rig.replies(2, &bind(FIRST, DIGEST), &reservation), all(Refusal::Unverified));
}

#[test]
fn triples_and_sessions_stay_with_their_key() {
    let mut rig = rig();
    let (slots, reservation) = rig.prepare(2);
    let round_messages = rig.exchange(2, &bind(FIRST, DIGEST), &reservation).unwrap();
    rig.nodes.iter_mut().for_each(|node| node.key = 1);
    let rest = Slots { first: Slot { index: 1, ..FIRST }, count: slots.count - 1 };
    assert_eq!(rig.replies(2, &Step::Finish, &round_messages), all(Refusal::Gone));
    assert_eq!(rig.reserve(3, rest), Err(Refusal::Gone));
    assert_eq!(rig.replies(3, &bind(rest.first, DIGEST), &reservation), all(Refusal::Gone));
}

#[test]
fn different_sharings_for_different_nodes_open_nothing() {
    let mut rig = rig();
    rig.form_signer_set().unwrap();
    let slots = rig.make_batch(1, 1, 1).unwrap();
    rig.nodes[2].sharing = SharingId([1; 32]);
    let reservation = rig.reserve(1, slots).unwrap();
    assert_eq!(rig.replies(2, &bind(FIRST, DIGEST), &reservation), all(Refusal::Unverified));
}

#[test]
fn triples_stay_with_their_sharing() {
    let mut rig = rig();
    let (_, reservation) = rig.prepare(1);
    rig.nodes.iter_mut().for_each(|node| node.sharing = SharingId([1; 32]));
    assert_eq!(rig.replies(2, &bind(FIRST, DIGEST), &reservation), all(Refusal::Gone));
}

#[test]
fn a_session_stays_with_its_sharing() {
    let mut rig = rig();
    let (_, reservation) = rig.prepare(1);
    let round_messages = rig.exchange(2, &bind(FIRST, DIGEST), &reservation).unwrap();
    rig.nodes.iter_mut().for_each(|node| node.sharing = SharingId([1; 32]));
    assert_eq!(rig.replies(2, &Step::Finish, &round_messages), all(Refusal::Gone));
}

#[test]
fn nodes_that_name_different_committees_form_no_signer_set() {
    let mut rig = rig();
    rig.nodes[2].committee = Committee::new(2, (0..4).map(id).collect()).unwrap();
    assert_eq!(rig.form_signer_set(), Err(Refusal::Unverified));
}

/// A share of a higher degree would be opened under a mask of a lower one.
#[test]
fn a_signer_set_serves_no_other_committee_of_its_members() {
    for (threshold, size) in [(3, 3), (2, 4)] {
        let mut rig = rig();
        let (_, reservation) = rig.prepare(1);
        let unmarked = rig.make_batch(2, 2, 1).unwrap();
        let other = Committee::new(threshold, (0..size).map(id).collect()).unwrap();
        rig.nodes.iter_mut().for_each(|node| node.committee = other.clone());
        assert_eq!(rig.replies(2, &bind(FIRST, DIGEST), &reservation), all(Refusal::Gone));
        assert_eq!(rig.reserve(2, unmarked), Err(Refusal::Gone));
        assert_eq!(rig.make_batch(2, 3, 1), Err(Refusal::Gone));
    }
}

#[test]
fn a_node_needs_the_word_of_all_the_others() {
    let mut rig = rig();
    let (slots, reservation) = rig.prepare(4);
    let spoilers: [(fn(&mut RoundMessages), _); 4] = [
        (|round_messages| round_messages[0].truncate(1), Refusal::Malformed),
        (|round_messages| round_messages[0][1] = round_messages[0][0].clone(), Refusal::Unverified),
        (|round_messages| round_messages[0][0] = round_messages[1][0].clone(), Refusal::Unverified),
        (
            |round_messages| round_messages[0][1] = flipped(&round_messages[0][1], 100),
            Refusal::Unverified,
        ),
    ];
    for (slot, (spoil, refusal)) in slots.iter().zip(spoilers) {
        let mut round_messages = rig.exchange(2, &bind(slot, DIGEST), &reservation).unwrap();
        spoil(&mut round_messages);
        assert_eq!(rig.replies(2, &Step::Finish, &round_messages)[0], Err(refusal));
    }
}

#[test]
fn a_shifted_share_of_r_or_of_any_opening_releases_nothing() {
    let shares: [fn(&mut Prepared<P256>) -> &mut Number; 4] = [
        |it| &mut it.for_nonce.a,
        |it| &mut it.for_nonce.c,
        |it| &mut it.for_key.a,
        |it| &mut it.for_key.b,
    ];
    for liar in 0..3 {
        let mut rig = rig();
        let (slots, reservation) = rig.prepare(4);
        for (slot, share) in slots.iter().zip(shares) {
            shift(
                share(rig.signer_set(liar).pool.lock().unwrap().slots.get_mut(&slot).unwrap()),
                1,
            );
            let round_messages = rig.exchange(2, &bind(slot, DIGEST), &reservation).unwrap();
            assert_eq!(rig.replies(2, &Step::Finish, &round_messages), all(Refusal::Failed));
        }
    }
}

/// Makes a batch of one, with `meddle` given what each member keeps of its own numbers in `round`.
fn batch_with(round: usize, meddle: impl Fn(usize, &mut [Number])) -> Result<(), Refusal> {
    let mut rig = rig();
    rig.form_signer_set().unwrap();
    let mut round_messages = rig.exchange(
        1,
        &Step::Deal { signer_set: SIGNER_SET, batch: 1, size: 1 },
        &RoundMessages::new(),
    )?;
    let outcome = (1..=BATCH_EXCHANGES).try_for_each(|sent| {
        for (at, node) in rig.nodes.iter().enumerate().filter(|_| sent == round) {
            let mut sessions = node.sessions.p256.0.lock().unwrap();
            let EcdsaState::Batch(batch) = &mut sessions.get_mut(&1).unwrap().state else {
                panic!()
            };
            meddle(at, &mut batch.own);
        }
        round_messages =
            route(&rig.round(1, &Step::Continue, &round_messages)?).unwrap_or_default();
        Ok(())
    });
    let stocked = (0..3).map(|at| rig.signer_set(at).pool.lock().unwrap().slots.len());
    assert_eq!(stocked.collect::<Vec<_>>(), [usize::from(outcome.is_ok()); 3]);
    outcome
}

#[test]
fn a_wrong_product_is_caught_before_any_triple_is_kept() {
    assert_eq!(batch_with(2, |_, _| ()), Ok(()));
    // With the weights 3, -3 and 1, this adds 3 to every member's share, as a member does who deals
    // a sound sharing of a wrong product. It may also try to hide that in the triple given up.
    for products in [&[0][..], &[1], &[2], &[3], &[0, 1]] {
        let add_three = |at: usize, own: &mut [Number]| {
            products.iter().for_each(|product| shift(&mut own[*product], [1, -1, 3][at]));
        };
        assert_eq!(batch_with(2, add_three), Err(Refusal::Failed), "{products:?}");
    }
}

#[test]
fn shares_that_lie_on_no_line_are_caught_before_any_triple_is_kept() {
    for (round, numbers) in [(1, 8), (2, 4)] {
        for (member, number) in (0..3).flat_map(|member| (0..numbers).map(move |it| (member, it))) {
            let meddle = |at, own: &mut [Number]| shift(&mut own[number], (at == member).into());
            assert_eq!(batch_with(round, meddle), Err(Refusal::Failed));
        }
    }
}

/// Makes a batch of one, with `meddle` given the stage of `member` before each exchange. Returns the
/// replies of exchange `last`, up to which all must go well.
fn replies_with(last: usize, member: usize, meddle: impl Fn(&mut Stage<P256>)) -> Vec<Reply> {
    let mut rig = rig();
    rig.form_signer_set().unwrap();
    let deal = Step::Deal { signer_set: SIGNER_SET, batch: 1, size: 1 };
    let mut round_messages = rig.exchange(1, &deal, &RoundMessages::new()).unwrap();
    for _ in 1..last {
        round_messages = rig.exchange(1, &Step::Continue, &round_messages).unwrap();
        let mut sessions = rig.nodes[member].sessions.p256.0.lock().unwrap();
        let EcdsaState::Batch(batch) = &mut sessions.get_mut(&1).unwrap().state else { panic!() };
        meddle(&mut batch.stage);
    }
    rig.replies(1, &Step::Continue, &round_messages)
}

/// A member that could choose its coin last would choose `α`, and so hide a wrong product.
#[test]
fn a_coin_other_than_the_one_committed_to_opens_nothing() {
    for liar in 0..3 {
        let mut replies = replies_with(3, liar, |stage| {
            if let Stage::Products { coin, .. } = stage {
                coin.0[0] ^= 1;
            }
        });
        assert!(replies.remove(liar).is_ok());
        assert_eq!(replies, all(Refusal::Failed)[1..]);
    }
}

/// A liar that commits to two coins gives good members different values of `α`, and can still make
/// each one's openings fit. Only the values that they name then differ.
#[test]
fn a_member_whose_challenge_differs_releases_no_check() {
    for member in 0..3 {
        let replies = replies_with(4, member, |stage| {
            if let Stage::Masked { challenge, .. } = stage {
                shift(challenge, 1);
            }
        });
        assert_eq!(replies[member], Err(Refusal::Failed));
    }
}

#[test]
fn a_restart_in_mid_session_leaves_nothing_to_replay() {
    let mut rig = rig();
    let (_, reservation) = rig.prepare(1);
    let round_messages = rig.exchange(2, &bind(FIRST, DIGEST), &reservation).unwrap();
    rig.clear_sessions(0, 1);
    assert_eq!(rig.replies(2, &Step::Finish, &round_messages)[0], Err(Refusal::Gone));
    assert_eq!(rig.replies(2, &bind(FIRST, [2; 32]), &reservation), all(Refusal::Gone));

    // The same numbers in a new signer set are other triples, under other keys.
    let (_, new_reservation) = rig.prepare(1);
    rig.round(2, &bind(FIRST, DIGEST), &new_reservation).unwrap();
    assert_eq!(rig.replies(2, &Step::Finish, &round_messages), all(Refusal::Unverified));
}

#[test]
fn triples_die_with_the_epoch() {
    let mut rig = rig();
    let (_, reservation) = rig.prepare(2);
    let round_messages = rig.exchange(2, &bind(FIRST, DIGEST), &reservation).unwrap();
    rig.turn_epoch();
    assert_eq!(rig.replies(2, &Step::Finish, &round_messages), all(Refusal::Gone));
    assert_eq!(
        rig.replies(2, &bind(Slot { index: 1, ..FIRST }, DIGEST), &reservation),
        all(Refusal::Gone)
    );
    for node in &rig.nodes {
        node.sessions.tidy(Some(&node.keyring), rig.now);
        assert_eq!(node.quota.used(), 0);
    }
}

#[test]
fn two_callers_cannot_share_a_signer_set() {
    let mut rig = rig();
    rig.clear_sessions(1, 2);
    assert_eq!(rig.form_signer_set(), Err(Refusal::Unverified));
}

#[test]
fn a_wrong_part_is_outvoted_and_named() {
    let mut rig = rig();
    let (_, reservation) = rig.prepare(1);
    let parts = rig.sign_fast(2, FIRST, &DIGEST, &reservation).unwrap();
    let (signature, _) = rig.combine_fast(&parts).unwrap();
    for (liar, byte) in (0..3).flat_map(|liar| [31, 63, 95].map(|byte| (liar, byte))) {
        let mut parts = parts.clone();
        parts[liar] = flipped(&parts[liar], byte);
        assert_eq!(rig.combine_fast(&parts), Ok((signature.clone(), vec![liar as u8 + 1])));
        parts[(liar + 1) % 3] = Vec::new().into();
        assert_eq!(rig.combine_fast(&parts), Err(Blame::Anyone));
    }
}
