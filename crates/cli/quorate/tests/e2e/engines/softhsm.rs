//! Tokens of SoftHSM2, in the test's own folder.

use quorate_testkit::program;

use super::QUIET;
use crate::harness::{Cluster, Shell};

pub(super) const MODULE: &str = "/usr/lib/softhsm/libsofthsm2.so";
pub(super) const PIN: &str = "pin-of-the-test";

/// A shell with an empty folder of tokens, and their PIN in the file `pin`.
pub(super) fn shell() -> Option<Shell> {
    program("softhsm2-util").and(program("pkcs11-tool"))?;
    let shell = Shell::new();
    shell.run(&format!(
        r"mkdir tokens; echo directories.tokendir = $PWD/tokens > softhsm2.conf; printf '{PIN}\r\n' > pin"
    ));
    Some(shell.with("SOFTHSM2_CONF", shell.path("softhsm2.conf")))
}

/// Makes a token, and returns its table for the `node.toml` in `dev/NODE`.
pub(super) fn token(shell: &Shell, label: &str) -> String {
    shell.run(&format!(
        "softhsm2-util --init-token --free --label {label} --pin {PIN} --so-pin 0000"
    ));
    table(label)
}

pub(super) fn table(label: &str) -> String {
    format!("[[hsm]]\nmodule = '{MODULE}'\ntoken = '{label}'\npin_file = '../../pin'\n")
}

pub(super) fn tool(label: &str, flags: &str) -> String {
    format!("pkcs11-tool --module {MODULE} --token-label {label} --login --pin {PIN} {flags}")
}

/// What OpenSC lists of a token's private keys.
pub(super) fn keys(shell: &Shell, label: &str) -> String {
    shell.run(&tool(label, "--list-objects --type privkey"))
}

pub(super) fn key_count(shell: &Shell, label: &str) -> usize {
    keys(shell, label).matches("Private Key Object").count()
}

/// A cluster with the P-256 storage key `data`, and the object `object`.
pub(super) fn cluster_with_data(flags: &str) -> Option<Cluster> {
    let cluster = Cluster::start_in(&shell()?, &format!("{QUIET} {flags}"));
    cluster.run(
        "quorate key create data --type p256 --use storage
        echo secret | quorate encrypt --key data --out object",
    );
    Some(cluster)
}

#[track_caller]
pub(super) fn assert_decrypts(shell: &Shell) {
    assert_eq!(shell.run("quorate decrypt --in object"), "secret");
}
