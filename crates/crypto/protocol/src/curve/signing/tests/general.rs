//! The general path, with good signers and a caller that may not be.

use super::caller::{Caller, RoundMessages};
use super::rig::{DIGEST, Rig, flipped, id};
use crate::curve::Curve;
use crate::curve::group::{Group, P256};
use crate::curve::scalar::Scalar;
use crate::curve::signing::{Blame, Bytes, Refusal, Request, Signature, Step, route};

pub(super) fn rig() -> Rig {
    let mut rig = Rig::new(Curve::P256, 2, 2);
    rig.pair_participants();
    rig
}

pub(super) fn sign(rig: &mut Rig) -> Result<Signature, Refusal> {
    let message = rig.message(&DIGEST);
    rig.round(1, &Step::Abandon, &RoundMessages::new())?;
    let replies = rig.sign_by_threshold(1, message.bytes(), 2)?;
    Ok(rig.combine(&message, &replies).unwrap())
}

/// The messages of the first round.
pub(super) fn begin(rig: &mut Rig, session: u64) -> RoundMessages {
    let signers = rig.offer(session, rig.message(&DIGEST).bytes()).unwrap();
    rig.exchange(session, &Step::Commit(signers), &RoundMessages::new()).unwrap()
}

#[test]
fn any_k_nodes_sign_on_each_curve_once_they_have_pairs() {
    for curve in [Curve::P256, Curve::P384] {
        for (size, participants) in
            [(3, vec![0, 2]), (5, vec![1, 2, 4]), (16, vec![0, 3, 7, 8, 15])]
        {
            let (rig, peers) = (Rig::new(curve, participants.len(), size), &participants[1..]);
            let unpaired = Refusal::Unpaired(peers.iter().copied().map(id).collect());
            let mut rig = Rig { participants, ..rig };
            assert_eq!(sign(&mut rig), Err(unpaired));
            rig.pair_participants();
            assert_ne!(sign(&mut rig).unwrap(), sign(&mut rig).unwrap());
        }
    }
}

#[test]
fn the_caller_refuses_parts_with_two_nonces_or_the_wrong_sign() {
    let mut rig = rig();
    let message = rig.message(&DIGEST);
    let [offers, parts] = rig.sign_by_threshold(1, message.bytes(), 2).unwrap();
    let with = |at: usize, bytes: &[u8]| {
        let mut part = parts[1].to_vec();
        part[at..][..bytes.len()].copy_from_slice(bytes);
        rig.combine(&message, &[offers.clone(), vec![parts[0].clone(), part.into()]])
    };
    assert!(with(0, &[]).is_ok());
    let negated = P256::encode(&P256::negate(&P256::decode(&parts[1][64..]).unwrap()));
    assert_eq!(with(64, &negated), Err(Blame::Anyone));
    let u = |part: &Bytes| Scalar::<P256>::reduce_be(&part[..32]);
    let cancelling = -&u(&parts[0]);
    assert_eq!(with(0, &cancelling.to_be()), Err(Blame::Anyone));
    assert_eq!(
        with(0, &(&(&cancelling + &cancelling) - &u(&parts[1])).to_be()),
        Err(Blame::Anyone)
    );
    assert_eq!(with(32, &[0xff; 32]), Err(Blame::Culprit(2)));
}

#[test]
fn a_caller_cannot_have_a_good_node_barred() {
    let mut rig = rig();
    let [first, second, third] = [2, 3, 4].map(|session| begin(&mut rig, session));
    let altered = vec![vec![flipped(&first[0][0], 100)], first[0].clone()];
    assert_eq!(rig.replies(2, &Step::Continue, &altered), [const { Err(Refusal::Unverified) }; 2]);
    assert_eq!(rig.replies(3, &Step::Continue, &third), [const { Err(Refusal::Unverified) }; 2]);
    assert_ne!(second, third);
    rig.round(4, &Step::Continue, &third).unwrap();
    assert_eq!(rig.replies(4, &Step::Continue, &third), [const { Err(Refusal::Unverified) }; 2]);
    assert!(rig.nodes.iter().all(|node| node.pairs.barred().is_empty()));
    sign(&mut rig).unwrap();
}

#[test]
fn signers_must_be_told_one_digest_and_a_session_has_a_new_id() {
    let mut rig = rig();
    let mut offer = |at: usize| {
        let request = Request {
            session: 1,
            step: Step::Offer(vec![at as u8; 32].into()),
            messages: Vec::new(),
        };
        (id(at), rig.ask(id(at), request).unwrap().remove(0))
    };
    let begin = Step::Commit(vec![offer(0), offer(1)]);
    let round_messages = route(&rig.round(1, &begin, &RoundMessages::new()).unwrap()).unwrap();
    assert_eq!(
        rig.replies(1, &Step::Continue, &round_messages),
        [const { Err(Refusal::Unverified) }; 2]
    );

    rig.offer(1, &DIGEST.to_vec().into()).unwrap();
    assert_eq!(
        rig.replies(1, &begin, &RoundMessages::new()),
        [const { Err(Refusal::Malformed) }; 2]
    );
}

#[test]
fn signers_with_other_keys_sharings_or_callers_open_nothing_of_each_other() {
    let differences: [fn(&mut Rig); 3] = [
        |rig| rig.nodes[1].key = 1,
        |rig| rig.nodes[1].sharing.0[0] ^= 1,
        |rig| rig.clear_sessions(1, 2),
    ];
    for differ in differences {
        let mut rig = rig();
        differ(&mut rig);
        let first = begin(&mut rig, 1);
        assert_eq!(
            rig.replies(1, &Step::Continue, &first),
            [const { Err(Refusal::Unverified) }; 2]
        );
    }
}

#[test]
fn no_nonce_is_shown_before_every_commitment_has_come_and_each_peer_is_charged() {
    let mut rig = Rig::new(Curve::P256, 3, 3);
    rig.pair_participants();
    let mut first = begin(&mut rig, 1);
    assert!(rig.nodes[0].quota.used() >= 2 * (32 << 10));
    first[0].pop();
    assert_eq!(rig.replies(1, &Step::Continue, &first)[0], Err(Refusal::Malformed));
}

#[test]
fn pairs_die_with_the_epoch() {
    let mut rig = rig();
    let under_way = begin(&mut rig, 2);
    rig.turn_epoch();
    assert_eq!(rig.round(2, &Step::Continue, &under_way), Err(Refusal::Gone));
    assert_eq!(sign(&mut rig), Err(Refusal::Unpaired(vec![id(1)])));
    assert!(rig.nodes.iter().all(|node| node.pairs.peers(Some(&node.keyring)).is_empty()));
}

#[test]
fn with_a_threshold_of_one_any_node_signs_alone() {
    for curve in [Curve::P256, Curve::P384, Curve::Ed25519] {
        let mut rig = Rig { participants: vec![1], ..Rig::new(curve, 1, 2) };
        assert_ne!(sign(&mut rig).unwrap(), sign(&mut rig).unwrap());
    }
}
