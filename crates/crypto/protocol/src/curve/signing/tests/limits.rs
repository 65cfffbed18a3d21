//! What a caller can make a node hold, and what it may ask to have signed.

use super::caller::{Caller, RoundMessages, SIGNER_SET};
use super::rig::{DIGEST, Rig, id};
use crate::curve::signing::sessions::IDLE_TIMEOUT;
use crate::curve::signing::{
    MAX_BATCH_SIZE, MAX_MESSAGE_LEN, Message, Refusal, Request, Slot, Step, read_reply, write_reply,
};
use crate::curve::{Curve, Error};

fn request(session: u64, step: Step) -> Request {
    Request { session, step, messages: Vec::new() }
}

#[test]
fn a_stalled_session_is_freed_and_a_signer_set_is_not() {
    let mut rig = Rig::new(Curve::P256, 2, 3);
    rig.form_signer_set().unwrap();
    let idle = rig.nodes[0].quota.used();
    let slots = rig.make_batch(1, 1, 1).unwrap();
    let reservation = rig.reserve(1, slots).unwrap();
    let round_messages = rig
        .exchange(
            1,
            &Step::Bind { signer_set: SIGNER_SET, slot: slots.first, digest: DIGEST },
            &reservation,
        )
        .unwrap();
    rig.round(2, &Step::Deal { signer_set: SIGNER_SET, batch: 2, size: 8 }, &RoundMessages::new())
        .unwrap();
    rig.offer(3, &DIGEST.to_vec().into()).unwrap();

    rig.now += IDLE_TIMEOUT;
    assert_eq!(rig.replies(1, &Step::Finish, &round_messages), [const { Err(Refusal::Gone) }; 3]);
    rig.nodes[0].sessions.tidy(Some(&rig.nodes[0].keyring), rig.now);
    assert_eq!(rig.nodes[0].quota.used(), idle);
    rig.make_batch(1, 3, 1).unwrap();
}

#[test]
fn half_open_sessions_stop_at_the_quota_which_a_closed_stream_gives_back() {
    for (curve, len, fewest) in [(Curve::P256, 32, 10_000), (Curve::Ed25519, MAX_MESSAGE_LEN, 3)] {
        let mut rig = Rig::new(curve, 2, 3);
        let offer = Step::Offer(vec![1; len].into());
        let refused = (0..20_000).find_map(|session| {
            Some((session, rig.ask(id(0), request(session, offer.clone())).err()?))
        });
        let (count, refusal) = refused.unwrap();
        assert!(count >= fewest && refusal == Refusal::Busy, "{count} {refusal}");
        rig.clear_sessions(0, 1);
        assert_eq!(rig.nodes[0].quota.used(), 0);
    }
}

#[test]
fn batches_are_bounded_in_size_and_in_sum() {
    let mut rig = Rig::new(Curve::P256, 2, 3);
    rig.form_signer_set().unwrap();
    let _held_elsewhere = rig.nodes[0].quota.charge(63 << 20).unwrap();
    let mut deal = |batch: u32, size| {
        rig.ask(id(0), request(batch.into(), Step::Deal { signer_set: SIGNER_SET, batch, size }))
            .err()
    };
    assert_eq!([deal(1, 0), deal(1, MAX_BATCH_SIZE + 1)], [const { Some(Refusal::Malformed) }; 2]);
    assert_eq!(
        [1, 2, 3, 4].map(|batch| deal(batch, MAX_BATCH_SIZE)),
        [None, None, None, Some(Refusal::Busy)]
    );
}

#[test]
fn a_digest_is_cut_or_padded_to_the_order_and_a_message_has_a_limit() {
    let rig = Rig::new(Curve::P256, 1, 1);
    let long: Vec<u8> = (1..=64).collect();
    assert_eq!(**rig.message(&long).bytes(), long[..32]);
    assert_eq!(**rig.message(&long[..20]).bytes(), [&[0; 12], &long[..20]].concat());
    assert_eq!(Message::new(&rig.keys[0], &[]).err(), Some(Error::EmptyDigest));
    let rig = Rig::new(Curve::P384, 1, 1);
    assert_eq!(**rig.message(&long).bytes(), long[..48]);
    assert_eq!(**rig.message(&long[..32]).bytes(), [&[0; 16], &long[..32]].concat());
    let rig = Rig::new(Curve::Ed25519, 1, 1);
    let too_long = Message::new(&rig.keys[0], &vec![0; MAX_MESSAGE_LEN + 1]);
    assert_eq!(too_long.err(), Some(Error::MessageLength));
}

#[test]
fn the_first_wire_format_stays() {
    let step = Step::Bind { signer_set: 3, slot: Slot { batch: 4, index: 5 }, digest: [6; 32] };
    let bytes = Request { session: 2, step, messages: vec![vec![7].into()] }.to_bytes();
    assert_eq!(bytes, [&[1, 2, 4, 3, 4, 5][..], &[6; 32], &[1, 1, 7]].concat());
    assert!(Request::from_bytes(&[&[2], &bytes[1..]].concat()).is_none());
    assert_eq!(write_reply(&Ok(vec![vec![7].into()])), [1, 0, 1, 1, 7]);
    assert_eq!(read_reply(&[1, 1, 4]), Some(Err(Refusal::Failed)));
}
