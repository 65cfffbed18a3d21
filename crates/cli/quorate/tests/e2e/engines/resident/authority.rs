//! Who may have a node make, find and use a resident key.

use std::collections::HashMap;

use prost::Message;
use quorate_catalog::Action;
use quorate_protocol::epoch::{LinkPublic, seal_whole_key};
use quorate_protocol::{ClusterId, KeyId, NodeId};
use quorate_wire::pb::hold_request::Source;
use quorate_wire::pb::{self, Refusal};
use tonic::Code;

use super::super::softhsm::{self, key_count, token};
use super::{assert_verifies, cluster, generate, links, results, status_of};
use crate::authority::strict;
use crate::harness::eventually;
use crate::keys::raw::{Got, RUNTIME, Stream, dialer, signing};

#[test]
fn each_way_in_takes_one_approval_and_a_node_does_only_what_was_approved() {
    let Some(mut cluster) = softhsm::shell().and_then(|_| strict()) else { return };
    cluster.run(&format!(
        "mkdir -p tokens .config/softhsm2; echo {} > pin
        echo directories.tokendir = $PWD/tokens > .config/softhsm2/softhsm2.conf
        openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out copy.key",
        softhsm::PIN
    ));
    let shared = token(&cluster, "shared");
    generate(&cluster, "shared", "old", "--key-type rsa:2048");
    for node in ["node-1", "node-2"] {
        cluster.reconfigure(node, &shared);
    }
    for (command, words) in [
        ("create new --type p256 --hsm node-1", "any 1 of node-1, generated whole in their HSM"),
        ("import copy copy.key --hsm node-1", "imported whole into their HSMs"),
        ("adopt old --label old --hsm node-1", "by the label `old`, with the public key sha256:"),
    ] {
        let read = cluster.with_approval(&format!("quorate key {command}"));
        assert!(read.contains(words), "{read}");
        assert_verifies(&cluster, command.split(' ').nth(1).unwrap());
    }

    // node-2 reaches the token, and has not been given the keys.
    let request = signing(&cluster, "old");
    let ask = |caller, node| Stream::open(&cluster, caller, node).ask(&request);
    assert_eq!(ask("web", "node-1"), Got::Partial);
    assert_eq!(ask("web", "node-2"), Got::Refused(Refusal::NoShare));
    assert_eq!(ask("bob", "node-1"), Got::Refused(Refusal::Denied));

    let (copy, new) = (signing(&cluster, "copy").key, signing(&cluster, "new").key);
    let id = hex::decode(cluster.status()["cluster"].as_str().unwrap()).unwrap();
    let routes = [("web", "node-1"), ("bob", "node-1"), ("bob", "node-2")];
    let dialers = HashMap::from(routes.map(|route| (route, dialer(&cluster, route.0, route.1))));
    let control = |caller, node| RUNTIME.block_on(dialers[&(caller, node)].control()).unwrap();
    for label in ["old", "other"] {
        let request = pb::Residence { label: label.into() };
        let found = RUNTIME.block_on(control("web", "node-1").find_key(request));
        assert_eq!(found.unwrap_err().code(), Code::PermissionDenied);
    }
    // Only equal refusals share a line of the log, so a flood of these must not differ by label.
    eventually("the refusals are on record, without their labels", || {
        cluster.run("cat dev/node-1/audit/*.jsonl").contains(r#""detail":"find""#)
    });
    let hold = |(caller, node), key: &[u8], source| {
        let request = pb::HoldRequest { key: key.into(), source };
        RUNTIME.block_on(control(caller, node).hold_key(request)).unwrap_err().message().to_owned()
    };
    let (member, generate) = (("bob", "node-1"), Some(Source::Generate(pb::Everything {})));
    assert!(hold(("web", "node-1"), &new, None).contains("only an admin's home"));
    assert!(hold(member, &new, generate).contains("does not let it"));
    assert!(
        hold(("bob", "node-2"), &copy, Some(Source::Sealed(Vec::new())))
            .contains("does not let it")
    );

    let key = (ClusterId::try_from(&id[..]).unwrap(), KeyId::try_from(&copy[..]).unwrap());
    let is_refused = |links: &[(NodeId, LinkPublic)], words| {
        links.iter().any(|(node, link)| {
            let sealed = seal_whole_key(key, (*node, link), &vec![7; 32].into(), &mut rand::rng());
            hold(member, &copy, Some(Source::Sealed(sealed))).contains(words)
        })
    };
    eventually("another key is refused", || {
        is_refused(&links(&cluster, "node-1"), "not the key in the catalog")
    });
    let old = links(&cluster, "node-1");
    cluster.run("quorate key refresh www");
    eventually("the old link key is refused", || {
        old.chunks(1).all(|link| is_refused(link, "since replaced"))
    });
    assert_eq!(key_count(&cluster, "shared"), 3);

    // One admin pins a key on the nodes' word, which they give only for what their tokens hold.
    let public_key = |key: &[u8]| {
        let request = pb::HoldRequest { key: key.into(), source: None };
        RUNTIME
            .block_on(control("bob", "node-1").hold_key(request))
            .unwrap()
            .into_inner()
            .public_key
    };
    let attests = |public_key| {
        let pin = Action::PinKey(pb::PinKey { id: new.clone(), public_key, ..Default::default() });
        let previous = status_of(&cluster, "node-1").catalog_head;
        let bytes =
            pb::Change { previous, ..pb::Change::founding(key.0, &[pin], 0) }.encode_to_vec();
        RUNTIME.block_on(control("bob", "node-1").testify(pb::Bytes { bytes })).is_ok()
    };
    assert_eq!([public_key(&new), public_key(&copy)].map(attests), [true, false]);
}

#[test]
fn a_restricted_grant_binds_a_resident_key_and_what_it_issues_is_on_record() {
    let Some(mut cluster) = cluster("--nodes 1") else { return };
    cluster.reconfigure("node-1", &token(&cluster, "only"));
    cluster.run("openssl genpkey -algorithm ed25519 -out leaf.key");
    for key in ["rsa2048", "p256"] {
        cluster.run(&format!(
            "quorate key create {key} --type {key} --hsm node-1; quorate key reference {key} --out {key}.ref
            openssl req -x509 -key {key}.ref -subj /CN=CA -out ca.crt
            quorate grant add agent sign --key {key} --only x509 --names '*.example.com' --max-life 90d"
        ));
        let issue = |name: &str| {
            format!(
                "openssl req -new -key leaf.key -subj /CN={name} -addext subjectAltName=DNS:{name} |
                openssl x509 -req -CA ca.crt -CAkey {key}.ref -copy_extensions copy -out leaf.crt"
            )
        };
        cluster
            .run(&format!("{}; openssl verify -CAfile ca.crt leaf.crt", issue("www.example.com")));
        let before = results(&cluster, 0);
        cluster.refuses(&issue("www.example.org"), "fits none of --names");
        assert_eq!(results(&cluster, 0), before);
        let refusals = format!("quorate audit query --dir dev/node-1 --key {key}");
        eventually("the node itself has refused", || cluster.run(&refusals).contains("forbidden"));
        let issued = cluster.run(&format!("quorate audit issued --dir dev/node-1 --key {key}"));
        assert!(issued.contains("www.example.com") && !issued.contains("example.org"), "{issued}");
    }
}
