//! A signer that cheats in the general path, at each of its checks.

use std::ops::Range;

use super::caller::{Caller, RoundMessages};
use super::general::{begin, rig, sign};
use super::rig::{Rig, id};
use crate::curve::Curve;
use crate::curve::group::{Group, P256};
use crate::curve::scalar::Scalar;
use crate::curve::signing::channel::Channel;
use crate::curve::signing::ecdsa_steps::EcdsaState;
use crate::curve::signing::general::Round;
use crate::curve::signing::{Refusal, Reply, Step};

// Where the fields of a body lie, counted back from its end.
const ADJUSTMENT: Range<usize> = 0..32;
const GAMMA_V: Range<usize> = 32..97;
const GAMMA_U: Range<usize> = 97..162;
const KEY_POINT: Range<usize> = 162..227;
const SALT: Range<usize> = 227..259;
const NONCE_POINT: Range<usize> = 259..324;
const MU: Range<usize> = 324..356;
const ETA: Range<usize> = 356..388;

type Spoil = fn(&mut Vec<u8>);

fn field(body: &mut [u8], from_end: Range<usize>) -> &mut [u8] {
    let len = body.len();
    &mut body[len - from_end.end..len - from_end.start]
}

fn flip(body: &mut [u8], from_end: Range<usize>) {
    field(body, from_end)[0] ^= 1;
}

fn shift(body: &mut [u8], from_end: Range<usize>) {
    let point = field(body, from_end);
    let generator = P256::mul_generator(&Scalar::from_public(1));
    point.copy_from_slice(&P256::encode(&P256::add(&P256::decode(point).unwrap(), &generator)));
}

impl Rig {
    fn with_channel<T>(
        &self,
        at: usize,
        session: u64,
        peer: usize,
        f: impl Fn(&Channel) -> T,
    ) -> T {
        match &self.nodes[at].sessions.p256.0.lock().unwrap()[&session].state {
            EcdsaState::Committed(it) => f(it.channel(peer)),
            EcdsaState::Multiplied(it) => f(it.committed.channel(peer)),
            _ => panic!("the node has no channels"),
        }
    }

    /// Has the last signer alter what it wrote to the first.
    fn spoil(&self, session: u64, round: Round, messages: &mut RoundMessages, spoil: Spoil) {
        let (cheat, len) = (self.nodes.len() - 1, round.body_len::<P256>());
        let message = &mut messages[0][cheat - 1];
        let open = |channel: &Channel| channel.open(round.nonce(), &[], message, len).unwrap();
        let mut body = self.with_channel(0, session, cheat - 1, open);
        spoil(&mut body);
        *message = self.with_channel(cheat, session, 0, |it| it.seal(round.nonce(), &[], &[&body]));
    }

    /// The first signer's first refusal, or else its part.
    fn cheat(&mut self, session: u64, round: Round, spoil: Spoil) -> Reply {
        let mut messages = begin(self, session);
        if let Round::Commit = round {
            self.spoil(session, round, &mut messages, spoil);
        }
        let mut messages = self.exchange(session, &Step::Continue, &messages)?;
        if let Round::Multiply = round {
            self.spoil(session, round, &mut messages, spoil);
        }
        self.replies(session, &Step::Continue, &messages).remove(0)
    }
}

#[test]
fn a_cheat_at_any_check_gets_no_part_and_it_alone_is_barred() {
    let cheats: [(&str, Round, Spoil); 10] = [
        ("commitment", Round::Commit, |body| body[0] ^= 1),
        ("column", Round::Commit, |body| body[32] ^= 1),
        ("column's hash", Round::Commit, |body| flip(body, 0..1)),
        ("correction", Round::Multiply, |body| body[0] ^= 1),
        ("eta", Round::Multiply, |body| flip(body, ETA)),
        ("mu", Round::Multiply, |body| flip(body, MU)),
        ("salt", Round::Multiply, |body| flip(body, SALT)),
        ("key", Round::Multiply, |body| shift(body, KEY_POINT)),
        ("gamma u", Round::Multiply, |body| shift(body, GAMMA_U)),
        ("gamma v", Round::Multiply, |body| shift(body, GAMMA_V)),
    ];
    for (size, (name, round, spoil)) in cheats.into_iter().flat_map(|it| [(2, it), (3, it)]) {
        let (mut rig, cheat) = (Rig::new(Curve::P256, size, size), id(size - 1));
        rig.pair_participants();
        assert!(rig.cheat(1, round, |_| ()).is_ok());
        assert_eq!(rig.cheat(2, round, spoil), Err(Refusal::Barred(cheat)), "{name}");
        let victim = &rig.nodes[0];
        assert_eq!(victim.pairs.barred(), [cheat].into());
        assert!(!victim.pairs.peers(Some(&victim.keyring)).contains(&cheat));
    }
}

#[test]
fn a_cheat_in_the_extension_gets_no_multiplication() {
    let mut rig = rig();
    let mut messages = begin(&mut rig, 1);
    rig.spoil(1, Round::Commit, &mut messages, |body| flip(body, 0..1));
    assert_eq!(rig.replies(1, &Step::Continue, &messages)[0], Err(Refusal::Barred(id(1))));
}

#[test]
fn an_extension_of_another_session_is_a_cheat() {
    let mut rig = rig();
    let ([earlier, mut messages], round) = ([1, 2].map(|it| begin(&mut rig, it)), Round::Commit);
    let open = |it: &Channel| it.open(round.nonce(), &[], &earlier[0][0], round.body_len::<P256>());
    let body = rig.with_channel(0, 1, 0, open).unwrap();
    messages[0][0] = rig.with_channel(1, 2, 0, |it| it.seal(round.nonce(), &[], &[&body]));
    assert_eq!(rig.replies(2, &Step::Continue, &messages)[0], Err(Refusal::Barred(id(1))));
}

#[test]
fn a_malformed_message_meets_no_secret_and_bars_nobody() {
    let cheats: [(Round, Spoil); 8] = [
        (Round::Commit, |body| body.push(0)),
        (Round::Multiply, |body| body.truncate(100)),
        (Round::Multiply, |body| body[..32].fill(0xff)),
        (Round::Multiply, |body| field(body, ETA).fill(0xff)),
        (Round::Multiply, |body| field(body, ADJUSTMENT).fill(0xff)),
        (Round::Multiply, |body| field(body, NONCE_POINT).fill(0)),
        (Round::Multiply, |body| field(body, KEY_POINT)[64] ^= 1),
        (Round::Multiply, |body| field(body, GAMMA_U).fill(0)),
    ];
    for (round, spoil) in cheats {
        let mut rig = rig();
        assert_eq!(rig.cheat(1, round, spoil), Err(Refusal::Failed));
        sign(&mut rig).unwrap();
    }
}

#[test]
fn a_signer_that_multiplies_by_another_share_gets_no_part() {
    let mut rig = rig();
    let [own, other] = &mut rig.nodes[1].shares;
    own.scalar = other.scalar.clone();
    assert_eq!(rig.cheat(1, Round::Commit, |_| ()), Err(Refusal::Failed));
}

/// Without the share of zero, `pk_i` would be the same in every session.
#[test]
fn a_signer_multiplies_by_a_fresh_share_each_time() {
    let mut rig = rig();
    let [first, second] = [1, 2].map(|session| {
        let messages = begin(&mut rig, session);
        let message = rig.exchange(session, &Step::Continue, &messages).unwrap()[0].remove(0);
        let (nonce, len) = (Round::Multiply.nonce(), Round::Multiply.body_len::<P256>());
        let mut body =
            rig.with_channel(0, session, 0, |it| it.open(nonce, &[], &message, len).unwrap());
        field(&mut body, KEY_POINT).to_vec()
    });
    assert_ne!(first, second);
}

#[test]
fn after_one_failure_no_session_shows_another_outcome() {
    let mut rig = rig();
    let (passing, mut failing) = (begin(&mut rig, 2), begin(&mut rig, 3));
    rig.spoil(3, Round::Commit, &mut failing, |body| flip(body, 0..1));
    let [passing_later, mut failing_later] = [4, 5].map(|session| begin(&mut rig, session));
    rig.spoil(5, Round::Commit, &mut failing_later, |body| flip(body, 0..1));

    assert_eq!(rig.cheat(6, Round::Multiply, |body| flip(body, MU)), Err(Refusal::Barred(id(1))));
    for (session, messages) in [(2, passing), (3, failing)] {
        assert_eq!(
            rig.replies(session, &Step::Continue, &messages)[0],
            Err(Refusal::Barred(id(1)))
        );
    }
    rig.nodes[0].pairs.unbar(id(1));
    rig.pair_participants();
    for (session, messages) in [(4, passing_later), (5, failing_later)] {
        assert_eq!(rig.replies(session, &Step::Continue, &messages)[0], Err(Refusal::Gone));
    }
    sign(&mut rig).unwrap();
}

#[test]
fn a_bar_outlasts_the_epoch() {
    let mut rig = rig();
    assert_eq!(rig.cheat(2, Round::Multiply, |body| flip(body, MU)), Err(Refusal::Barred(id(1))));
    rig.turn_epoch();
    assert_eq!(sign(&mut rig), Err(Refusal::Barred(id(1))));
    let victim = &rig.nodes[0];
    let greeting = victim.pairs.greet(&victim.keyring, id(1), &mut rig.rng);
    assert_eq!(greeting.err(), Some(Refusal::Barred(id(1))));
}
