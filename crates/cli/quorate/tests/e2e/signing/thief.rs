//! Promise 12, against a thief who has a CA host's agent, its tokens and one node.
//!
//! The agent and the tokens give no more than the agent's identity, with which these tests call the
//! nodes. The bad node would do anything, so every good one must refuse on its own.

use std::collections::BTreeSet;
use std::time::Duration;

use quorate_client::{Client, Hash, Home, SignInput, SignPadding};
use quorate_protocol::NodeId;
use quorate_protocol::curve::signing::{Bytes, Refusal::Gone, Refusal::Unverified};
use quorate_protocol::curve::signing::{Reply, Request, Slot, Step, route};
use quorate_wire::pb::use_reply::Outcome;
use quorate_wire::pb::use_request::Input;
use quorate_wire::pb::{self, Refusal, UseRequest, WholeMessage};
use x509_cert::Certificate;
use x509_cert::der::{Decode, Encode};

use super::callers::{SIGNER_SET, SignerSet};
use super::raw::{Stream, catalog};
use super::{P256, STOCK, cluster};
use crate::harness::{Cluster, eventually};
use crate::keys::raw::{self, Got, RUNTIME, decryption, dialer, signing};

const RULES: &str = "--only x509 --names '*.example.com' --max-life 90d";
const SESSION: u64 = 9;
const NODES: [&str; 3] = ["node-1", "node-2", "node-3"];
const FORBIDDEN: Got = Got::Refused(Refusal::Forbidden);
const DENIED: Got = Got::Refused(Refusal::Denied);

impl Cluster {
    /// Imports a new CA key, and restricts the agent, which has a grant on all keys.
    fn import_authority(&self, name: &str, algorithm: &str, flags: &str) {
        self.run(&format!(
            "{STOCK} req -x509 -newkey {algorithm} -nodes -keyout {name}.key -out {name}.crt -subj /CN=CA
            quorate key import {name} {name}.key {flags}
            quorate grant add agent sign --key {name} {RULES}"
        ));
    }

    /// The signed part of a certificate that OpenSSL makes with its own copy of the key.
    fn certificate(&self, key: &str, host: &str, flags: &str) -> Vec<u8> {
        self.run(&format!(
            "{STOCK} req -new -key {key}.key -subj /CN={host} -addext basicConstraints=CA:TRUE |
                {STOCK} x509 -req -CA {key}.crt -CAkey {key}.key -outform DER -out issued {flags}"
        ));
        Certificate::from_der(&self.read("issued")).unwrap().tbs_certificate().to_der().unwrap()
    }

    /// Signs as an honest agent would, and has OpenSSL verify.
    fn issue(&self, key: &str, message: &[u8]) {
        let signature = RUNTIME.block_on(async {
            let client = Client::open(&Home::new(self.path("dev/agent")))?;
            let input = SignInput::Message(message);
            let key = client.key(key).await?.with_timeout(Duration::from_secs(60));
            key.sign_any(input, Hash::Sha256, SignPadding::Pkcs1).await
        });
        self.write("signed", message);
        self.write("signature", signature.unwrap().into_x509());
        self.run(&format!(
            "{STOCK} pkeyutl -verify -certin -inkey {key}.crt -rawin -in signed -sigfile signature"
        ));
    }

    /// The hash of each thing that the nodes have on record.
    fn issued(&self, flags: &str) -> Vec<String> {
        let rows = self.json(&format!("quorate audit issued --json {flags}"));
        let hashes = rows.as_array().unwrap().iter().map(|row| row["sha256"].as_str().unwrap());
        Vec::from_iter(hashes.map(String::from))
    }
}

fn shown(message: &[u8]) -> Option<WholeMessage> {
    Some(WholeMessage { bytes: message.to_vec().into(), hash: pb::Hash::Sha256.into() })
}

fn rsa_request(base: &UseRequest, signed: &[u8], message: Option<WholeMessage>) -> UseRequest {
    let digest = Hash::Sha256.digest(signed);
    let parts = pb::RsaSign { hash: pb::Hash::Sha256.into(), digest, pss_salt: None };
    UseRequest { input: Some(Input::RsaSign(parts)), message, ..base.clone() }
}

/// A SHA-256 digest as ECDSA takes it on a curve with scalars of `len` bytes.
fn scalar(message: &[u8], len: usize) -> Bytes {
    [vec![0; len - 32], Hash::Sha256.digest(message)].concat().into()
}

fn ask(
    stream: &mut Stream,
    step: Step,
    messages: &[Bytes],
    shown: Option<WholeMessage>,
) -> Result<Reply, Refusal> {
    stream
        .send_with(Request { session: SESSION, step, messages: messages.into() }.to_bytes(), shown);
    stream.receive()
}

fn refusal(stream: &mut Stream, step: Step, shown: Option<WholeMessage>) -> Option<Refusal> {
    ask(stream, step, &[], shown).err()
}

/// Opens an Ed25519 session, and gives the step that ends it, in which another node's offer is made up.
fn offer_to(stream: &mut Stream, other: NodeId, message: &[u8]) -> Step {
    let offer = stream.ask(SESSION, Step::Offer(message.to_vec().into()), &[]).unwrap().remove(0);
    let mut signers = vec![(stream.node, offer.clone()), (other, offer)];
    signers.sort_by_key(|(node, _)| *node);
    Step::Begin(signers)
}

#[test]
fn a_thief_gets_nothing_outside_the_policy_and_all_that_is_issued_is_on_record() {
    let Some(cluster) = cluster("--refresh 1h") else { return };
    let p384 = "EC -pkeyopt ec_paramgen_curve:P-384";
    // The length of a curve key's input, which is 0 where that is the message.
    let keys = [
        ("rsa", "rsa:2048", "--use sign,decrypt", None),
        ("rsa-whole", "rsa:2048", "--use sign,decrypt --threshold 1", None),
        ("www", P256, "", Some(32)),
        ("p256-whole", P256, "--threshold 1", Some(32)),
        ("p384", p384, "", Some(48)),
        ("ed25519", "ed25519", "", Some(0)),
    ];
    keys.iter().for_each(|(name, kind, flags, _)| cluster.import_authority(name, kind, flags));
    let mut issued = Vec::new();
    for (name, _, _, input_len) in keys {
        let good = cluster.certificate(name, "a.example.com", "");
        let bad = [
            cluster.certificate(name, "a.other.com", ""),
            cluster.certificate(name, "a.example.com", "-copy_extensions copy"),
            b"anything".into(),
        ];
        for node in NODES {
            match input_len {
                None => refuses_rsa(&cluster, node, name, &good, &bad),
                Some(len) => refuses_curve(&cluster, node, name, len, &good, &bad),
            }
        }
        cluster.issue(name, &good);
        issued.push(good);
    }
    let pair = ["b.example.com", "c.example.com"].map(|host| cluster.certificate("www", host, ""));
    lies_on_both_paths(&cluster, &pair);
    pair.iter().for_each(|message| cluster.issue("www", message));
    issued.extend(pair);

    // Two nodes can only take the general path.
    cluster.kill("node-3");
    for name in ["www", "p384"] {
        issued.push(cluster.certificate(name, "d.example.com", ""));
        cluster.issue(name, issued.last().unwrap());
    }
    cluster.fails("quorate audit issued", "node-3");
    let serial = cluster.run("openssl x509 -inform DER -in issued -noout -serial | cut -d= -f2");
    ["node-1", "node-2"].iter().for_each(|node| cluster.kill(node));
    let hashes = Vec::from_iter(issued.iter().map(|it| hex::encode(Hash::Sha256.digest(it))));
    let listed = cluster.issued("--dir dev/node-1 dev/node-2 dev/node-3");
    assert_eq!(
        (listed.len(), BTreeSet::from_iter(&listed)),
        (hashes.len(), hashes.iter().collect())
    );
    let last = cluster.run("quorate audit issued --key p384 --dir dev/node-1 | tail -1");
    assert!(last.contains(&serial) && last.ends_with("d.example.com"), "{last}");
}

fn refuses_rsa(cluster: &Cluster, node: &str, key: &str, good: &[u8], bad: &[Vec<u8>]) {
    let (base, mut stream) = (signing(cluster, key), raw::Stream::open(cluster, "dev/agent", node));
    for bad in bad {
        assert_eq!(stream.ask(&rsa_request(&base, bad, shown(bad))), FORBIDDEN);
        assert_eq!(stream.ask(&rsa_request(&base, bad, None)), FORBIDDEN);
        let lie = rsa_request(&base, bad, shown(good));
        assert_eq!(stream.ask(&lie), Got::Refused(Refusal::Malformed));
    }
    let raw_block = Some(Input::RsaDecrypt(vec![1; 256]));
    assert_eq!(stream.ask(&UseRequest { input: raw_block, message: shown(good), ..base }), DENIED);
}

fn refuses_curve(
    cluster: &Cluster,
    node: &str,
    key: &str,
    len: usize,
    good: &[u8],
    bad: &[Vec<u8>],
) {
    let mut stream = Stream::open(cluster, "dev/agent", node);
    stream.key = catalog(cluster).key_named(key).unwrap().id.to_vec();
    let (forbidden, malformed) = (Some(Refusal::Forbidden), Some(Refusal::Malformed));
    for bad in bad {
        let input = if len == 0 { bad.clone().into() } else { scalar(bad, len) };
        let slot = Slot { batch: 1, index: 0 };
        for step in [Step::bind(SIGNER_SET, slot, &input), Step::Offer(input)] {
            assert_eq!(refusal(&mut stream, step.clone(), None), forbidden);
            assert_eq!(refusal(&mut stream, step.clone(), shown(good)), malformed);
            assert!(refusal(&mut stream, step, shown(bad)).is_some());
            for next in [Step::Begin(Vec::new()), Step::Commit(Vec::new()), Step::Finish] {
                assert_eq!(stream.ask(SESSION, next, &[]), Err(Gone));
            }
        }
    }
}

/// Both messages are allowed, and neither a slot nor a session may serve the two.
fn lies_on_both_paths(cluster: &Cluster, [one, other]: &[Vec<u8>; 2]) {
    let mut set = SignerSet::form(cluster, "dev/agent");
    let bind = |set: &mut SignerSet, index, messages: [&[u8]; 3]| {
        [0, 1, 2].map(|at| {
            let step = Step::bind(SIGNER_SET, Slot { batch: 1, index }, &scalar(messages[at], 32));
            ask(&mut set.members[at], step, &set.reservation[at], shown(messages[at])).unwrap()
        })
    };
    let bound = route(&bind(&mut set, 0, [one; 3]).map(Result::unwrap)).unwrap();
    assert!(set.round(SESSION, [&Step::Finish; 3], &bound).iter().all(Result::is_ok));
    assert_eq!(bind(&mut set, 0, [other; 3]), [const { Err(Gone) }; 3]);
    let bound = route(&bind(&mut set, 1, [one, one, other]).map(Result::unwrap)).unwrap();
    assert_eq!(set.round(SESSION, [&Step::Finish; 3], &bound), [const { Err(Unverified) }; 3]);

    let stream = &mut set.members[0];
    let mut offer = |it: &[u8]| ask(stream, Step::Offer(scalar(it, 32)), &[], shown(it)).unwrap();
    assert!(offer(one).is_ok() && offer(other).is_err());
    assert_eq!(stream.ask(SESSION, Step::Commit(Vec::new()), &[]), Err(Gone));
}

#[test]
fn a_restriction_outlasts_rotation_expiry_removal_lending_and_a_failed_disk() {
    let Some(mut cluster) = cluster("--refresh 1h") else { return };
    cluster.import_authority("www", P256, "");
    cluster.import_authority("ca", "rsa:2048", "--use sign,decrypt");
    let grant = |flags: &str| format!("quorate grant add agent sign --key ca {flags}");
    let (good, base) = (cluster.certificate("ca", "a.example.com", ""), signing(&cluster, "ca"));
    let got = |cluster: &Cluster, request: &UseRequest| {
        raw::Stream::open(cluster, "dev/agent", "node-1").ask(request)
    };
    let allowed = rsa_request(&base, &good, shown(&good));

    cluster.run("quorate key rotate www");
    eventually("the node has the new version", || {
        catalog(&cluster).key_named("www").unwrap().version == 2
    });
    let mut stream = Stream::open(&cluster, "dev/agent", "node-1");
    assert_eq!(refusal(&mut stream, Step::Offer(scalar(b"", 32)), None), Some(Refusal::Forbidden));

    // A loan brings its own key, whichever one it names.
    cluster.run("quorate grant add agent lend --all-keys");
    let public_key = catalog(&cluster).key_named("ca").unwrap().public.to_bytes();
    let loan = Some(pb::Loan { public_key, private_exponent: vec![3; 256] });
    for request in [base.clone(), UseRequest { loan, ..base.clone() }] {
        let reply = RUNTIME.block_on(async {
            let mut keys = dialer(&cluster, "dev/agent", "node-1").keys().await?;
            keys.lend(futures_util::stream::iter([request])).await?.into_inner().message().await
        });
        assert!(matches!(reply.unwrap().unwrap().outcome, Some(Outcome::Refusal(_))));
    }

    // A session from before the restriction ends with it, and what the rate refuses is not issued.
    cluster.import_authority("ed", "ed25519", "");
    cluster.run("quorate grant add agent sign --key ed");
    stream.key = catalog(&cluster).key_named("ed").unwrap().id.to_vec();
    let peer = catalog(&cluster).node_named("node-2").unwrap().id;
    eventually("the node has the grant", || {
        refusal(&mut stream, Step::Offer(vec![1].into()), None).is_none()
    });
    stream.ask(SESSION, Step::Abandon, &[]).unwrap();
    let begin = offer_to(&mut stream, peer, b"anything");
    cluster.run(&format!("quorate grant add agent sign --key ed {RULES} --rate 1/day"));
    assert_eq!(stream.ask(SESSION, begin, &[]), Err(Gone));
    let verdicts = ["a.example.com", "b.example.com"].map(|host| {
        let message = cluster.certificate("ed", host, "");
        stream.ask(SESSION, Step::Abandon, &[]).unwrap();
        let begin = offer_to(&mut stream, peer, &message);
        ask(&mut stream, begin, &[], None).map(|reply| reply.is_ok())
    });
    assert_eq!((verdicts, cluster.issued("").len()), ([Ok(true), Err(Refusal::Limited)], 1));

    cluster.kill("node-1");
    cluster.fails(&grant("--only tls"), "not confirmed by node-1");
    cluster.run("mv dev/node-1/audit log; touch dev/node-1/audit");
    cluster.start_again("node-1");
    eventually("every node confirms", || cluster.output(&grant(RULES)).status.success());
    assert_eq!(got(&cluster, &allowed), Got::Refused(Refusal::Busy));
    cluster.run("rm dev/node-1/audit; mv log dev/node-1/audit");
    eventually("the node writes again", || got(&cluster, &allowed) == Got::Partial);

    cluster.run(&grant(&format!("{RULES} --expires 3s")));
    eventually("the grant has expired", || got(&cluster, &allowed) == DENIED);
    let is_shut = |cluster: &Cluster| {
        [&base, &decryption(cluster, "ca")].map(|request| got(cluster, request)) == [DENIED; 2]
    };
    assert!(is_shut(&cluster));
    cluster.run("quorate export --out expired.toml; quorate grant remove agent sign --key ca");
    assert!(is_shut(&cluster));
    assert_eq!(cluster.run("quorate grant list --key ca --client agent --json"), "[]");

    // A file declares all of it, and lifts a restriction only when told to.
    cluster.run(
        "quorate export --out fenced.toml; grep -v '^only = ..none' fenced.toml > lifted.toml",
    );
    assert_eq!(
        cluster.json("quorate apply --file fenced.toml --prune --json")["result"],
        "unchanged"
    );
    cluster.fails("quorate apply --file lifted.toml", "--reinstate");
    let fenced = String::from_utf8(cluster.read("fenced.toml")).unwrap();
    let without = Vec::from_iter(fenced.split("\n\n").filter(|table| !table.contains("none")));
    cluster.write("wide.toml", without.join("\n\n"));
    cluster.fails("quorate apply --file wide.toml --prune", "--reinstate");
    cluster.run("quorate apply --file wide.toml --prune --reinstate");
    assert_eq!([&base, &decryption(&cluster, "ca")].map(|it| got(&cluster, it)), [Got::Partial; 2]);
    assert!(
        cluster
            .run("quorate audit issued 2>&1")
            .contains("agent signed with ca under no restriction")
    );
    cluster
        .run("quorate apply --file expired.toml --reinstate; quorate export | cmp - expired.toml");
    assert!(is_shut(&cluster));
}
