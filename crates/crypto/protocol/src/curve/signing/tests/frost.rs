//! Ed25519.

use curve25519_dalek::constants::{ED25519_BASEPOINT_POINT, EIGHT_TORSION};

use super::caller::{Caller, RoundMessages};
use super::rig::{Rig, flipped, id};
use crate::curve::Curve;
use crate::curve::CurveKeys;
use crate::curve::signing::{Blame, Message, Refusal, Step};

fn rig() -> Rig {
    Rig { participants: vec![0, 2], ..Rig::new(Curve::Ed25519, 2, 3) }
}

#[test]
fn any_k_nodes_sign_messages_of_any_length() {
    for (size, participants) in [(2, vec![0, 1]), (3, vec![1, 2]), (7, vec![0, 3, 6])] {
        let rig = Rig::new(Curve::Ed25519, participants.len(), size);
        let mut rig = Rig { participants, ..rig };
        for len in [0, 1, 100_000] {
            let message = rig.message(&vec![7; len]);
            let replies = rig.sign_by_threshold(1, message.bytes(), 0).unwrap();
            assert!(rig.combine(&message, &replies).is_ok());
        }
    }
}

#[test]
fn a_seed_has_the_public_key_of_rfc_8032() {
    let seed = hex::decode("9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60");
    let key = Curve::Ed25519.public_key_for(&seed.unwrap().into()).unwrap();
    assert_eq!(
        hex::encode(key.to_raw()),
        "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a"
    );
}

#[test]
fn a_nonce_is_consumed_by_its_first_use_whether_that_succeeds_or_not() {
    let mut rig = rig();
    let begin = Step::Begin(rig.offer(1, &vec![1].into()).unwrap());
    rig.round(1, &begin, &RoundMessages::new()).unwrap();
    assert_eq!(rig.replies(1, &begin, &RoundMessages::new()), [const { Err(Refusal::Gone) }; 2]);

    // The list of the earlier session lacks each signer's new commitments.
    let next = Step::Begin(rig.offer(1, &vec![2].into()).unwrap());
    assert_eq!(
        rig.replies(1, &begin, &RoundMessages::new()),
        [const { Err(Refusal::Malformed) }; 2]
    );
    assert_eq!(rig.replies(1, &next, &RoundMessages::new()), [const { Err(Refusal::Gone) }; 2]);
}

#[test]
fn a_commitment_outside_the_group_is_refused_and_its_signer_found() {
    let with_torsion = (ED25519_BASEPOINT_POINT + EIGHT_TORSION[1]).compress().to_bytes();
    let [identity, of_order_eight] = [0, 1].map(|at| EIGHT_TORSION[at].compress().to_bytes());
    for (bad, at) in
        [identity, of_order_eight, with_torsion, [0xff; 32]].into_iter().zip([0, 32, 32, 0])
    {
        let mut rig = rig();
        let message = rig.message(b"hello");
        let mut signers = rig.offer(1, message.bytes()).unwrap();
        let mut offer = signers[1].1.to_vec();
        assert!(message.allows_offer(&offer));
        offer[at..][..32].copy_from_slice(&bad);
        assert!(!message.allows_offer(&offer));
        signers[1] = (id(2), offer.into());
        let replies = rig.replies(1, &Step::Begin(signers), &RoundMessages::new());
        assert_eq!(replies[0], Err(Refusal::Failed));
    }
}

#[test]
fn a_wrong_share_names_its_signer_and_a_false_sharing_nobody() {
    let mut rig = rig();
    let message = rig.message(b"hello");
    let [offers, parts] = rig.sign_by_threshold(1, message.bytes(), 0).unwrap();
    assert_ne!(offers[0][..32], offers[0][32..64]);
    let unreduced = vec![vec![0xff; 32].into(), parts[1].clone()];
    assert_eq!(rig.combine(&message, &[offers.clone(), unreduced]), Err(Blame::Culprit(1)));
    let of_another_key = Message::new(&rig.keys[1], b"hello").unwrap();
    assert_eq!(rig.combine(&of_another_key, &[offers.clone(), parts.clone()]), Err(Blame::Anyone));
    let wrong_parts = vec![parts[0].clone(), flipped(&parts[1], 0)];
    assert_eq!(
        rig.combine(&message, &[offers.clone(), wrong_parts.clone()]),
        Err(Blame::Culprit(3))
    );
    let wrong_offers = vec![flipped(&offers[0], offers[0].len() - 2), offers[1].clone()];
    assert_eq!(rig.combine(&message, &[wrong_offers, wrong_parts]), Err(Blame::Anyone));
}
