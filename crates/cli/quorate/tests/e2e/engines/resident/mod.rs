//! Keys that live whole in HSMs.

mod authority;
mod faults;
mod life;
mod programs;
mod scale;

use quorate_protocol::NodeId;
use quorate_protocol::epoch::LinkPublic;
use quorate_testkit::program;
use quorate_wire::pb;

use super::QUIET;
use super::softhsm::{self, tool};
use crate::harness::{Cluster, Shell};
use crate::keys::raw::{RUNTIME, dialer};

const PAGE: &str = include_str!("../../../../../../../docs/operate/hsm-keys.md");

fn cluster(flags: &str) -> Option<Cluster> {
    program("openssl")?;
    Some(Cluster::start_in(&softhsm::shell()?, &format!("{QUIET} {flags}")))
}

/// Has OpenSC generate a key in a token, as its owner would have before the cluster existed.
fn generate(shell: &Shell, token: &str, label: &str, flags: &str) {
    let id = hex::encode(rand::random::<[u8; 4]>());
    shell.run(&tool(token, &format!("--keypairgen --id {id} --label '{label}' {flags}")));
}

/// Has OpenSSL verify a signature by the key.
#[track_caller]
fn assert_verifies(shell: &Shell, key: &str) {
    shell.run(&format!(
        "echo {} > message; quorate key public {key} --out public.pem
        quorate sign --key {key} --hash sha256 --in message --out signature
        openssl dgst -sha256 -verify public.pem -signature signature message",
        rand::random::<u64>()
    ));
}

/// Compares the key's side of an agreement with OpenSSL's, for a new peer on `curve`.
#[track_caller]
fn assert_agrees(shell: &Shell, key: &str, curve: &str) {
    shell.run(&format!(
        "openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:{curve} -out peer.key
        openssl pkey -in peer.key -pubout -out peer.pem; quorate key public {key} --out public.pem
        quorate derive --key {key} --peer peer.pem --out ours
        openssl pkeyutl -derive -inkey peer.key -peerkey public.pem | cmp - ours"
    ));
}

fn status_of(shell: &Shell, node: &str) -> pb::StatusReply {
    let dialer = dialer(shell, "dev/admin", node);
    let call = async { dialer.control().await?.status(pb::StatusRequest::default()).await };
    RUNTIME.block_on(call).unwrap().into_inner()
}

/// Each node's link key, as `witness` knows it.
fn links(shell: &Shell, witness: &str) -> Vec<(NodeId, LinkPublic)> {
    let read = |it: &pb::LinkView| {
        (it.node[..].try_into().unwrap(), LinkPublic::from_bytes(&it.link).unwrap())
    };
    status_of(shell, witness).links.iter().map(read).collect()
}

/// How many results each of a node's HSMs has given, which must all have been checked.
#[track_caller]
fn results(shell: &Shell, node: usize) -> Vec<u64> {
    let hsms = shell.engines(node).into_iter().filter(|engine| engine["hsm"] == true);
    let hsms = hsms.inspect(|hsm| assert_eq!(hsm["results"], hsm["checked"]));
    hsms.map(|hsm| hsm["results"].as_u64().unwrap()).collect()
}
