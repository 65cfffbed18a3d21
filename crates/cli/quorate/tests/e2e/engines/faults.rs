//! HSMs and settings that are not as they should be.

use quorate_testkit::program;

use super::softhsm::{self, MODULE, assert_decrypts, cluster_with_data, key_count, table, token};
use crate::harness::{Cluster, Shell, eventually};

/// Makes the token `flaky`, behind the module of `unreliable.c`.
pub(super) fn unreliable_token(shell: &Shell) -> String {
    shell.write("unreliable.c", include_str!("unreliable.c"));
    // A copy, so that it shares no state with the module of the other tokens.
    shell.run(&format!(
        r#"cp {MODULE} inner.so; cc -shared -fPIC -DMODULE='"./inner.so"' unreliable.c -o unreliable.so"#
    ));
    token(shell, "flaky").replace(MODULE, "../../unreliable.so")
}

pub(super) fn await_recovery(cluster: &Cluster) {
    eventually("the HSM is back", || !cluster.alarm_kinds().contains("engine-failed"));
}

#[test]
fn an_hsm_that_vanishes_or_hangs_comes_back_and_one_that_lies_does_not() {
    let Some(mut cluster) = program("cc").and_then(|_| cluster_with_data("")) else { return };
    cluster.reconfigure("node-3", &(unreliable_token(&cluster) + "timeout_ms = 1000"));
    cluster.run(
        "quorate key reshare data --hsm node-3; quorate key create soft --type p256 --use oprf",
    );
    cluster.kill("node-1");

    for (fault, words) in
        [("gone", "no token with that label"), ("hang", "did not answer within 1000 ms")]
    {
        cluster.write(fault, "");
        cluster.fails("quorate decrypt --in object", "its engine or HSM is out of service");
        cluster.await_alarm("engine-failed", words);
        cluster.await_alarm("key-unusable", "shares of data");
        cluster.run(&format!("echo a | quorate oprf --key soft; rm {fault}"));
        await_recovery(&cluster);
        assert_decrypts(&cluster);
    }

    cluster.write("lie", "");
    cluster.fails("quorate decrypt --in object", "its engine or HSM is out of service");
    cluster.await_alarm("engine-wrong", "hsm-flaky is disabled: it returned a wrong value");
    cluster.start_again("node-1");
    cluster.run("rm lie; quorate key refresh data");
    assert_decrypts(&cluster);
    assert_eq!(cluster.engines(2).pop().unwrap()["state"], "disabled");
    assert!(!cluster.alarm_kinds().contains("wrong-answer"));

    cluster.reconfigure("node-3", "");
    cluster.await_alarm("hsm-key-missing", "node.toml names no HSM");
    assert_eq!(cluster.show_key("data")["spare_nodes"], 0);
}

#[test]
fn an_hsm_that_cannot_take_a_new_share_fails_the_command_and_serves_its_old_ones() {
    let Some(mut cluster) = program("cc").and_then(|_| cluster_with_data("--nodes 4")) else {
        return;
    };
    cluster.reconfigure("node-4", &(token(&cluster, "roomy") + &unreliable_token(&cluster)));
    cluster.run(
        "quorate key reshare data --hsm node-4; quorate key create more --type p256 --use oprf
        touch full",
    );
    let confine = "quorate key reshare more --hsm node-4";
    cluster.fails(confine, "node-4 has no share of it in its HSM");
    assert!(!cluster.alarm_kinds().contains("engine-failed"));
    assert_eq!(cluster.show_key("data")["spare_nodes"], 2);
    cluster.kill("node-4");
    assert!(key_count(&cluster, "roomy") <= 2, "only the last try may have left a key");

    cluster.run("rm full; touch gone");
    cluster.start_again("node-4");
    cluster.fails("quorate key rotate data --token never", "one that is out of service");
    cluster.run("rm gone");
    await_recovery(&cluster);
    cluster.run(confine);
    cluster.await_health();
}

#[test]
fn a_token_that_appears_late_is_found_and_its_neighbour_serves_meanwhile() {
    let Some(mut cluster) = cluster_with_data("--nodes 1") else { return };
    let early = token(&cluster, "early");
    cluster.reconfigure("node-1", &early);
    cluster.run("quorate key reshare data --hsm node-1 --for-good");
    cluster.reconfigure("node-1", &(early + &table("late")));
    cluster.await_alarm("engine-failed", "no token with that label");
    token(&cluster, "late");
    eventually("the token is found", || {
        assert_decrypts(&cluster);
        !cluster.alarm_kinds().contains("engine-failed")
    });
}

#[test]
fn a_device_error_during_login_is_not_a_wrong_pin_unless_it_cost_a_try() {
    let Some(mut cluster) = program("cc").and_then(|_| cluster_with_data("--nodes 1")) else {
        return;
    };
    let flaky = unreliable_token(&cluster);
    cluster.write("glitch", "");
    cluster.reconfigure("node-1", &flaky);
    cluster.await_alarm("engine-failed", "C_Login failed with DeviceError");
    cluster.run("rm glitch");
    await_recovery(&cluster);

    cluster.run("rm logins; touch vague; echo wrong-pin > pin");
    cluster.reconfigure("node-1", &flaky);
    cluster.await_alarm("engine-failed", "refused the PIN");
    assert_eq!(cluster.run("cat logins"), "login");

    // The token's flag for a low count is now set, so a further lost try no longer shows in it.
    cluster.kill("node-1");
    cluster.run("rm logins dev/node-1/pin-refused-flaky");
    cluster.configure("dev/node-1", &format!("{flaky}seal = true"));
    cluster.fails("quorate node run --dir dev/node-1", "C_Login failed");
    assert_eq!(cluster.run("cat logins"), "login");
}

/// The faults are what SoftHSM2 shows a process while another logs in to the same token.
#[test]
fn a_login_by_another_process_neither_stops_a_start_nor_interrupts_service() {
    let Some(mut cluster) = program("cc").and_then(|_| cluster_with_data("--nodes 1")) else {
        return;
    };
    let flaky = unreliable_token(&cluster) + "sessions = 32\n";
    cluster.reconfigure("node-1", &flaky);
    cluster.run("quorate key create signer --type p256 --hsm node-1");
    for seal in ["", "seal = true"] {
        cluster.run("touch blink unread");
        cluster.reconfigure("node-1", &format!("{flaky}{seal}"));
        cluster.await_health();
        cluster.run("test ! -e blink; test ! -e unread");
    }

    // Some sessions have yet to be opened.
    cluster.run("touch hidden; echo hello | quorate sign --key signer --out signature");
    assert!(!cluster.alarm_kinds().contains("engine-failed"));
}

#[test]
fn a_wrong_pin_is_tried_once_and_other_mistakes_are_named() {
    let Some(mut cluster) = program("cc").and_then(|_| cluster_with_data("--nodes 1")) else {
        return;
    };
    let flaky = unreliable_token(&cluster);
    cluster.run("mv pin right; echo wrong-pin > pin");
    for _ in 0..2 {
        cluster.reconfigure("node-1", &flaky);
        cluster.await_alarm("engine-failed", "refused the PIN");
    }
    assert_decrypts(&cluster);
    cluster.fails("quorate key reshare data --hsm node-1 --for-good", "out of service");
    assert_eq!(cluster.run("cat logins; ! grep -r wrong-pin dev *.log"), "login");
    cluster.run("mv right pin; rm dev/node-1/pin-refused-flaky");
    await_recovery(&cluster);
    assert_eq!(cluster.run("cat logins"), "login\nlogin");

    cluster.run("echo slots.mechanisms = CKM_AES_GCM >> softhsm2.conf");
    let unloadable = table("other").replace(MODULE, "../../pin");
    cluster.reconfigure("node-1", &[table("flaky"), table("absent"), unloadable].concat());
    for words in [
        "lacks the mechanism CKM_ECDH1_DERIVE",
        "no token with that label",
        "cannot load its module",
    ] {
        cluster.await_alarm("engine-failed", words);
    }

    cluster.kill("node-1");
    for (lines, words) in [
        ("cross_check = 1.5", "from 0 to 1"),
        ("cross_check = nan", "from 0 to 1"),
        ("exclude_engines = ['ifma']", "takes names from"),
        (
            "exclude_engines = ['avx512-ifma', 'avx2-fma', 'aws-lc', 'rust-crypto']",
            "every engine is excluded",
        ),
        (&table("flaky").repeat(2), "a label of its own"),
        (&(table("flaky") + "pin = '1234'"), "unknown field"),
    ] {
        cluster.configure("dev/node-1", lines);
        cluster.fails("quorate node run --dir dev/node-1", words);
    }
}

#[test]
fn a_login_that_outlasts_the_process_is_not_repeated() {
    let Some(shell) = program("cc").and_then(|_| softhsm::shell()) else { return };
    shell.run("quorate node init --dir dev/node-1 --name node-1 --advertise 127.0.0.1:1");
    shell.configure("dev/node-1", &(unreliable_token(&shell) + "seal = true"));
    shell.run("echo wrong > pin; touch stall");
    shell.fails("quorate node run --dir dev/node-1", "did not answer within");
    shell.fails("quorate node run --dir dev/node-1", "pin-refused-flaky");
    assert_eq!(shell.run("cat logins"), "login");
}
