//! A node whose answers are altered on their way to the caller.

use std::time::Duration;

use quorate_client::{Client, Home};
use quorate_protocol::curve::signing::{Bytes, Refusal, read_reply, write_reply};
use quorate_wire::pb::use_reply::Outcome;
use quorate_wire::pb::{self, UseReply};

use super::cluster;
use crate::keys::raw::RUNTIME;
use crate::keys::relay::{Conduct, Relay};

/// Shorter than a caller waits for any one step, and longer than it waits for them all.
const STALL: Duration = Duration::from_millis(90);

/// Alters a reply that has `count` messages, the first of `len` bytes.
fn spoil(reply: &mut UseReply, count: usize, len: usize) {
    let Some(Outcome::Partial(partial)) = &mut reply.outcome else { return };
    let Some(Ok(mut messages)) = read_reply(&partial.value) else { return };
    if messages.len() == count && messages[0].len() == len {
        let mut bytes = messages[0].to_vec();
        bytes[len - 2] ^= 1;
        messages[0] = Bytes::from(bytes);
        partial.value = write_reply(&Ok(messages));
    }
}

#[test]
fn a_wrong_part_is_passed_over_and_its_node_is_named() {
    let Some(mut cluster) = cluster("") else { return };
    let relay = Relay::before(&mut cluster, "node-2");
    cluster.create_signer("www", "--type p256");
    cluster.create_signer("edwards", "--type ed25519");

    relay.behave(Conduct::Alters(|reply| spoil(reply, 1, 96)));
    assert!(cluster.assert_verifies("www").contains("node-2 gave a wrong answer for the key www"));
    relay.behave(Conduct::Alters(|reply| spoil(reply, 1, 32)));
    let mut messages = std::iter::repeat_with(|| cluster.assert_verifies("edwards")).take(30);
    assert!(messages.find(|it| !it.is_empty()).unwrap().contains("node-2 gave a wrong answer"));

    // A message that its reader cannot verify shows nobody's guilt, and forces the general path.
    relay.behave(Conduct::Alters(|reply| spoil(reply, 2, 3 * 32 + 65 + 16)));
    let messages = cluster.assert_verifies("www");
    assert!(
        messages.contains("uses the general engine") && !messages.contains("wrong"),
        "{messages}"
    );
}

/// Says `Gone` in place of a signer's last reply, which for FROST is 32 bytes and for the general
/// path two numbers and a point.
fn withhold_part(key_is_ecdsa: bool, reply: &mut UseReply) {
    let Some(Outcome::Partial(partial)) = &mut reply.outcome else { return };
    let Some(Ok(messages)) = read_reply(&partial.value) else { return };
    if matches!(&messages[..], [part] if part.len() == if key_is_ecdsa { 64 + 65 } else { 32 }) {
        partial.value = write_reply(&Err(Refusal::Gone));
    }
}

#[test]
fn a_signer_that_stalls_every_step_and_then_gives_up_fails_no_call_and_is_avoided() {
    let Some(mut cluster) = cluster("--nodes 4 --threshold 2") else { return };
    let relay = Relay::before(&mut cluster, "node-2");
    // Too few nodes for the fast path, and one to spare for the general one.
    cluster.create_signer("general", "--type p256 --threshold 3");
    cluster.create_signer("edwards", "--type ed25519 --threshold 3");
    cluster.assert_verifies("general");
    let _context = RUNTIME.enter();
    let conducts = [
        ("general", Conduct::SlowAndAlters(STALL, |it| withhold_part(true, it))),
        ("general", Conduct::Alters(|reply| withhold_part(true, reply))),
        ("edwards", Conduct::SlowAndAlters(STALL, |it| withhold_part(false, it))),
        ("edwards", Conduct::Alters(|reply| withhold_part(false, reply))),
    ];
    for (name, conduct) in conducts {
        let client = Client::open(&Home::new(cluster.path("dev/admin"))).unwrap();
        let key = RUNTIME.block_on(client.key(name)).unwrap();
        let sign = || {
            let input = quorate_client::SignInput::Message(b"hello");
            let (hash, padding) =
                (quorate_client::Hash::Sha256, quorate_client::SignPadding::Pkcs1);
            RUNTIME.block_on(key.sign_any(input, hash, padding)).unwrap();
        };
        relay.behave(conduct);
        let meets_it = |_: &_| {
            sign();
            relay.was_asked()
        };
        let meetings = (0..24).filter(meets_it).count();
        assert!((1..12).contains(&meetings), "{name}: {meetings}");
    }
}

#[test]
fn one_node_that_claims_a_limit_or_writes_too_much_fails_no_call() {
    let Some(mut cluster) = cluster("") else { return };
    let relay = Relay::before(&mut cluster, "node-2");
    cluster.create_signer("www", "--type p256");
    cluster.create_signer("edwards", "--type ed25519");
    cluster.run("quorate grant remove agent sign --all-keys; quorate grant add agent sign --all-keys --rate 1000/s");
    let agent = cluster.with("QUORATE_HOME", cluster.path("dev/agent"));
    for refusal in [
        |reply: &mut UseReply| reply.outcome = Some(Outcome::Refusal(pb::Refusal::Limited.into())),
        |reply: &mut UseReply| reply.outcome = Some(Outcome::Refusal(pb::Refusal::Busy.into())),
    ] {
        relay.behave(Conduct::Alters(refusal));
        agent.run("echo | quorate sign --key www --out signature");
        assert!(relay.was_asked());
    }

    relay.behave(Conduct::Alters(|reply| {
        if let Some(Outcome::Partial(partial)) = &mut reply.outcome
            && let Some(Ok(messages)) = read_reply(&partial.value)
        {
            let padded = messages.iter().map(|it| Bytes::from([it, &[0; 1 << 16][..]].concat()));
            partial.value = write_reply(&Ok(padded.collect()));
        }
    }));
    let mut messages = std::iter::repeat_with(|| cluster.assert_verifies("edwards")).take(30);
    assert!(messages.find(|it| !it.is_empty()).unwrap().contains("node-2 gave a wrong answer"));
}
