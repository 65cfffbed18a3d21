//! What a bad caller gets from real nodes.

use quorate_protocol::curve::signing::{
    BATCH_EXCHANGES, Bytes, Refusal, Reply, Request, Slot, Slots, Step, route,
};
use quorate_wire::pb;

use super::cluster;
use super::raw::{Stream, catalog};
use crate::harness::{Cluster, eventually};

type RoundMessages = Vec<Vec<Bytes>>;

pub(super) const SIGNER_SET: u64 = 0;
const DONE: [Reply; 3] = [const { Ok(Vec::new()) }; 3];

pub(super) struct SignerSet {
    pub(super) members: [Stream; 3],
    pub(super) reservation: RoundMessages,
}

fn bind(index: u16, digest: u8) -> Step {
    Step::Bind { signer_set: SIGNER_SET, slot: Slot { batch: 1, index }, digest: [digest; 32] }
}

impl SignerSet {
    /// With triples for four signatures.
    pub(super) fn form(cluster: &Cluster, caller: &str) -> Self {
        let mut members =
            ["node-1", "node-2", "node-3"].map(|node| Stream::open(cluster, caller, node));
        members.sort_by_key(|member| member.node);
        let join = Step::Join(members.iter().map(|member| member.node).collect());
        let mut signer_set = Self { members, reservation: RoundMessages::new() };
        let round_messages = signer_set.exchange(SIGNER_SET, [&join; 3], &RoundMessages::new());
        assert_eq!(signer_set.round(SIGNER_SET, [&Step::Continue; 3], &round_messages), DONE);
        let mut round_messages = signer_set.exchange(
            1,
            [&Step::Deal { signer_set: SIGNER_SET, batch: 1, size: 4 }; 3],
            &RoundMessages::new(),
        );
        for _ in 1..BATCH_EXCHANGES {
            round_messages = signer_set.exchange(1, [&Step::Continue; 3], &round_messages);
        }
        assert_eq!(signer_set.round(1, [&Step::Continue; 3], &round_messages), DONE);
        let slots = Slots { first: Slot { batch: 1, index: 0 }, count: 4 };
        signer_set.reservation = signer_set.exchange(
            1,
            [&Step::Reserve { signer_set: SIGNER_SET, slots }; 3],
            &RoundMessages::new(),
        );
        signer_set
    }

    pub(super) fn round(
        &mut self,
        session: u64,
        steps: [&Step; 3],
        round_messages: &RoundMessages,
    ) -> [Reply; 3] {
        [0, 1, 2].map(|at| {
            self.members[at].ask(
                session,
                steps[at].clone(),
                round_messages.get(at).map_or(&[], |it| it),
            )
        })
    }

    fn exchange(
        &mut self,
        session: u64,
        steps: [&Step; 3],
        round_messages: &RoundMessages,
    ) -> RoundMessages {
        route(&self.round(session, steps, round_messages).map(Result::unwrap)).unwrap()
    }
}

#[test]
fn a_caller_that_breaks_a_rule_of_the_fast_path_gets_no_part() {
    let Some(mut cluster) = cluster("") else { return };
    cluster.create_signer("www", "--type p256");
    let mut signer_set = SignerSet::form(&cluster, "dev/admin");
    let (reservation, finish) = (signer_set.reservation.clone(), [&Step::Finish; 3]);
    let round_messages = signer_set.exchange(2, [&bind(0, 1); 3], &reservation);
    assert!(signer_set.round(2, finish, &round_messages).iter().all(Result::is_ok));
    assert_eq!(
        signer_set.round(2, [&bind(0, 2); 3], &reservation),
        [const { Err(Refusal::Gone) }; 3]
    );

    let round_messages =
        signer_set.exchange(2, [&bind(1, 1), &bind(1, 1), &bind(1, 2)], &reservation);
    assert_eq!(
        signer_set.round(2, finish, &round_messages),
        [const { Err(Refusal::Unverified) }; 3]
    );

    // No other stream reaches these triples, not even the same caller's.
    let name = signer_set.members[0].name.clone();
    for caller in ["dev/agent", "dev/admin"] {
        let taken = Stream::open(&cluster, caller, &name).ask(2, bind(2, 1), &reservation[0]);
        assert_eq!(taken, Err(Refusal::Gone));
    }

    let round_messages = signer_set.exchange(2, [&bind(2, 1); 3], &reservation);
    cluster.kill(&name);
    cluster.start_again(&name);
    signer_set.members[0] = Stream::open(&cluster, "dev/admin", &name);
    assert_eq!(signer_set.members[0].ask(2, Step::Finish, &round_messages[0]), Err(Refusal::Gone));
    assert_eq!(
        signer_set.round(3, [&bind(2, 2); 3], &reservation),
        [const { Err(Refusal::Gone) }; 3]
    );

    // The restart brings a new epoch, which the last triples do not outlive.
    cluster.run("quorate key refresh www");
    assert_eq!(
        signer_set.round(4, [&bind(3, 1); 3], &reservation),
        [const { Err(Refusal::Gone) }; 3]
    );
}

#[test]
fn a_step_whose_digest_is_not_that_of_its_message_is_refused() {
    let Some(cluster) = cluster("") else { return };
    cluster.create_signer("www", "--type p256");
    let mut stream = Stream::open(&cluster, "dev/agent", "node-1");
    let digest: [u8; 32] = quorate_client::Hash::Sha512.digest(b"this")[..32].try_into().unwrap();
    let (signer_set, slot) = (SIGNER_SET, Slot { batch: 1, index: 0 });
    for (session, step) in (1..).zip([
        Step::Offer(digest.to_vec().into()),
        Step::Bind { signer_set, slot, digest },
        Step::BindWide { signer_set, slot, digest: digest.to_vec().into() },
    ]) {
        let step = Request { session, step, messages: Vec::new() }.to_bytes();
        for (shown, refusal) in [("that", Some(pb::Refusal::Malformed)), ("this", None)] {
            let message = pb::WholeMessage { bytes: shown.into(), hash: pb::Hash::Sha512.into() };
            stream.send_with(step.clone(), Some(message));
            assert_eq!(stream.receive().err(), refusal);
        }
    }
}

#[test]
fn every_step_needs_a_grant_and_a_key_for_signing() {
    let Some(cluster) = cluster("") else { return };
    cluster.create_signer("www", "--type p256");
    cluster.run("quorate key create agree --type p256 --use derive");
    let mut stream = Stream::open(&cluster, "dev/agent", "node-1");
    let www = stream.key.clone();
    let mut refusal = |key: &[u8], step: Vec<u8>| {
        stream.key = key.to_vec();
        stream.send(step);
        stream.receive().err()
    };
    let check = || Request { session: 1, step: Step::CheckReady, messages: Vec::new() }.to_bytes();
    assert_eq!(refusal(&www, check()), None);
    assert_eq!(refusal(&www, vec![9, 9]), Some(pb::Refusal::Malformed));
    assert_eq!(
        refusal(&catalog(&cluster).key_named("agree").unwrap().id.0, check()),
        Some(pb::Refusal::WrongUse)
    );
    cluster.run("quorate grant remove agent sign --all-keys");
    assert_eq!(refusal(&www, check()), Some(pb::Refusal::Denied));
    cluster
        .with("QUORATE_HOME", cluster.path("dev/agent"))
        .fails("echo | quorate sign --key www", "no grant");
}

#[test]
fn a_caller_that_piles_up_runs_is_refused_alone_until_its_stream_ends() {
    let Some(cluster) = cluster("") else { return };
    cluster.create_signer("www", "--type ed25519 --threshold 3");
    let offer = Step::Offer(vec![1; 4 << 20].into());
    let mut stream = Stream::open(&cluster, "dev/agent", "node-1");
    let offer_on = |stream: &mut Stream, session| {
        stream.send(Request { session, step: offer.clone(), messages: Vec::new() }.to_bytes());
        matches!(stream.receive(), Ok(Ok(_)))
    };
    assert_eq!((0..20).position(|session| !offer_on(&mut stream, session)), Some(15));
    let mut another = Stream::open(&cluster, "dev/agent", "node-1");
    assert!(!offer_on(&mut another, 0));
    cluster.assert_verifies("www");
    drop(stream);
    eventually("the quota is back", || offer_on(&mut another, 0));
}
