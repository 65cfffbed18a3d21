//! What reaches the nodes under each kind of grant, and what one of them can do with a refusal.

use quorate_client::{Client, Error, Hash, Home, SignInput, SignPadding};
use quorate_protocol::curve::signing::{Request, Step};
use quorate_wire::pb::use_reply::Outcome;
use quorate_wire::pb::use_request::Input;
use quorate_wire::pb::{Refusal, UseRequest, WholeMessage};

use super::DIGEST;
use crate::harness::{Cluster, eventually};
use crate::keys::raw::RUNTIME;
use crate::keys::relay::{Conduct, Relay};

const NOT_TLS: &[u8] = b"a document";

fn step(request: &UseRequest) -> Option<Step> {
    let Some(Input::Signing(bytes)) = &request.input else { return None };
    Some(Request::from_bytes(bytes).unwrap().step)
}

#[test]
fn nodes_see_a_message_only_if_the_grant_needs_it_and_one_of_them_cannot_forbid_it() {
    let Some(_) = quorate_testkit::program("openssl") else { return };
    let mut cluster = Cluster::start("--refresh 1h");
    let relay = Relay::before(&mut cluster, "node-2");
    let handshake = [&[b' '; 64][..], b"TLS 1.3, server CertificateVerify\0", &[7; 32]].concat();
    // It begins as DER does, so that the provider keeps as much of it as it ever will.
    cluster.write("long", vec![0x30; quorate_client::MAX_WHOLE_MESSAGE_LEN + 1]);
    let _context = RUNTIME.enter();
    let client = Client::open(&Home::new(cluster.path("dev/agent"))).unwrap();
    let host = cluster.with("QUORATE_HOME", "dev/agent");
    for name in ["rsa2048", "p256"] {
        cluster.run(&format!(
            "quorate key create {name} --type {name}; quorate key public {name} --out {name}.pub
            quorate key reference {name} --timeout 60s --out {name}.ref"
        ));
        let key = RUNTIME.block_on(client.key(name)).unwrap();
        let key = key.with_timeout(std::time::Duration::from_secs(60));
        let sign = |message: &[u8]| {
            let padding = SignPadding::Pss { salt_len: 32 };
            RUNTIME.block_on(key.sign_any(SignInput::Message(message), Hash::Sha256, padding))
        };
        // Signs until the relayed node has taken part, and says whether it was shown the message.
        let shows = |message| {
            relay.take_traffic();
            let requests = std::iter::repeat_with(|| {
                sign(message).unwrap();
                relay.take_traffic().requests
            });
            let has_digest = |request: &UseRequest| {
                matches!(step(request), None | Some(Step::Bind { .. } | Step::Offer(_)))
            };
            requests.take(1000).flatten().find(has_digest).unwrap().message.is_some()
        };
        let sign_long = [
            format!("openssl dgst -sign {name}.ref -out signature long"),
            format!("quorate sign --key {name} --in long --out signature"),
        ];
        assert!(!shows(NOT_TLS));
        for sign in &sign_long {
            host.run(&format!("{sign}; openssl dgst -verify {name}.pub -signature signature long"));
        }

        cluster.run(&format!("quorate grant add agent sign --key {name} --only tls"));
        sign(&handshake).unwrap();
        assert!(shows(&handshake));
        sign_long.iter().for_each(|sign| host.refuses(sign, DIGEST));
        let report = host.run(&format!("quorate doctor {name}.ref"));
        assert!(report.contains("gave OpenSSL a signature that verifies"), "{report}");

        assert!(matches!(sign(NOT_TLS), Err(Error::Forbidden { .. })));

        // The signer set that is asked to sign a message on the fast path.
        let set_for = |message: &[u8]| {
            let (mut found, is_about) = (None, |it: &WholeMessage| it.bytes == message);
            relay.take_traffic();
            eventually("the fast path is taken", || {
                assert_eq!(sign(message).is_ok(), message == handshake);
                let requests = relay.take_traffic().requests;
                let own = requests.iter().filter(|it| it.message.as_ref().is_some_and(is_about));
                found = own.rev().find_map(|request| match step(request) {
                    Some(Step::Bind { signer_set, .. }) => Some(signer_set),
                    _ => None,
                });
                found.is_some()
            });
            found
        };
        if name == "p256" {
            eventually("a set outlasts a refusal", || set_for(NOT_TLS) == set_for(&handshake));
            let first = set_for(NOT_TLS);
            (0..256).for_each(|_| drop(sign(NOT_TLS)));
            assert_ne!(set_for(&handshake), first);
        }

        relay.behave(Conduct::Alters(|reply| {
            reply.outcome = Some(Outcome::Refusal(Refusal::Forbidden.into()));
        }));
        assert!((0..1000).any(|_| sign(&handshake).map(|_| relay.was_asked()).unwrap()));
        relay.behave(Conduct::Faithful);

        // A digest is signed again as soon as the restriction ends.
        cluster.run(&format!("quorate grant add agent sign --key {name}"));
        host.run(&sign_long[0]);
    }

    // Where one node is trusted to sign, it is not trusted to forbid by a catalog that is out of date.
    for key_type in ["rsa2048", "p256"] {
        let name = format!("alone-{key_type}");
        cluster.run(&format!("quorate key create {name} --type {key_type} --threshold 1"));
        relay.behave(Conduct::Alters(|reply| {
            reply.outcome = Some(Outcome::Refusal(Refusal::Forbidden.into()));
            reply.catalog_sequence = 1;
        }));
        relay.take_traffic();
        eventually("the node that lags is asked", || {
            host.run(&format!("quorate sign --key {name} --out signature"));
            relay.was_asked()
        });
        relay.behave(Conduct::Faithful);
    }
}
