//! Tokens that lack a resident key, hold another, vanish, hang or lie.

use quorate_math::p256::Point;
use quorate_testkit::program;
use quorate_wire::pb::use_request::Input;
use quorate_wire::pb::{Refusal, UseRequest};

use super::super::faults::{await_recovery, unreliable_token};
use super::super::softhsm::{token, tool};
use super::{assert_agrees, assert_verifies, cluster, generate};
use crate::harness::eventually;
use crate::keys::raw::{Got, RUNTIME, Stream, signing};

const SIGN: &str = "echo hello | quorate sign --key www";
const OUT: &str = "its engine or HSM is out of service";

#[test]
fn a_token_that_fails_gives_an_error_and_an_alarm_and_no_wrong_answer() {
    let Some(mut cluster) = program("cc").and_then(|_| cluster("--nodes 1")) else { return };
    let flaky = unreliable_token(&cluster) + "shares = false\nsessions = 1\ntimeout_ms = 1000\n";
    cluster.reconfigure("node-1", &flaky);
    cluster.import_site("www", "--hsm node-1");
    cluster.run(
        "quorate key create signer --type p256 --hsm node-1
        quorate key create exchange --type p256 --use derive --hsm node-1
        quorate key create soft --type p256 --use oprf",
    );
    cluster.fails("quorate key reshare soft --hsm node-1 --for-good", "node-1 has no HSM");
    assert_agrees(&cluster, "exchange", "P-256");
    cluster.run("quorate key create disks --type p256 --use unlock --hsm node-1; quorate key rotate disks --now");
    let disks = RUNTIME.block_on(cluster.library_client().key("disks")).unwrap();
    let product = RUNTIME.block_on(disks.unlock(&Point::generator().encode().unwrap()));
    assert_eq!(Some(product.unwrap().to_vec()), disks.public_point());
    disks.advertisement().unwrap();
    let off_the_curve = Some(Input::Derive([&[4][..], &[1; 64]].concat()));
    let request = UseRequest { input: off_the_curve, ..signing(&cluster, "exchange") };
    let got = Stream::open(&cluster, "dev/admin", "node-1").ask(&request);
    assert_eq!(got, Got::Refused(Refusal::Malformed));

    cluster.write("ponder", "");
    let slow = cluster.spawn("quorate key create slow --type p256 --hsm node-1", "slow.log");
    eventually("the token is generating", || cluster.path("pondering").exists());
    cluster.fails(SIGN, "busy");
    assert!(!cluster.alarm_kinds().contains("engine-failed"));
    cluster.run("rm ponder");
    assert_eq!(slow.end().0, Some(0));

    let label = cluster.show_key("www")["resident"]["label"].as_str().unwrap().to_owned();
    cluster.run(&tool("flaky", &format!("--delete-object --type privkey --label '{label}'")));
    cluster.fails(SIGN, "its HSM lacks the key");
    cluster.await_alarm("hsm-key-missing", "www is missing: hsm-flaky: it does not hold the key");
    cluster.await_alarm("key-unusable", "no node can serve www from an HSM");
    generate(&cluster, "flaky", &label, "--key-type rsa:2048");
    cluster.await_alarm("hsm-key-missing", "holds another key under the label");
    cluster.fails(SIGN, "holds another under its label");
    assert_verifies(&cluster, "signer");
    cluster.run("quorate key import www www.key --hsm node-1");
    cluster.await_health();

    for (fault, words) in [("gone", "no token with that label"), ("hang", "did not answer within")]
    {
        cluster.write(fault, "");
        cluster.fails(SIGN, OUT);
        cluster.await_alarm("engine-failed", words);
        cluster.run("echo a | quorate oprf --key soft");
        cluster.run(&format!("rm {fault}"));
        await_recovery(&cluster);
        cluster.assert_signs("www");
    }

    for command in [
        SIGN,
        "echo hello | quorate sign --key signer",
        "quorate derive --key exchange --peer peer.pem",
    ] {
        cluster.await_health();
        cluster.write("lie", "");
        cluster.fails(command, OUT);
        cluster.await_alarm("engine-wrong", "hsm-flaky is disabled: it returned a wrong value");
        assert!(!cluster.alarm_kinds().contains("wrong-answer"));
        cluster.run("rm lie");
        cluster.reconfigure("node-1", &flaky);
    }

    cluster.reconfigure("node-1", &(flaky + &token(&cluster, "spare")));
    cluster.await_alarm("hsm-key-missing", "www is missing: hsm-spare");
    cluster.run("quorate key import www www.key --hsm node-1; touch gone");
    cluster.assert_signs("www");
    cluster.reconfigure("node-1", "");
    cluster.await_alarm("hsm-key-missing", "node.toml names no HSM for whole keys");
}
