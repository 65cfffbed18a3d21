//! Building with Go, and the Go module's own tests.

use std::path::Path;
use std::process::Command;

use super::{cluster_with_sites, revoke};
use crate::harness::Shell;

pub(super) const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../..");

/// Builds the program in `folder` of the repository. Without Go, the test is skipped.
pub(crate) fn build(folder: &str, program: &Path) -> Option<()> {
    succeed(go(folder)?.args(["build", "-o"]).arg(program));
    Some(())
}

/// Not through a `Shell`, whose empty home has none of Go's caches.
fn go(folder: &str) -> Option<Command> {
    let mut go = Command::new(quorate_testkit::program("go")?);
    go.current_dir(Path::new(ROOT).join(folder)).env("CGO_ENABLED", "0");
    Some(go)
}

#[track_caller]
pub(super) fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    let said = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{command:?}:\n{}", String::from_utf8_lossy(&said));
}

#[test]
fn the_modules_tests_pass_with_a_real_cluster() {
    let Some(mut go) = go("clients/go") else { return };
    // Go checks the certificates' dates.
    let Some(cluster) = cluster_with_sites(&Shell::new().on_real_clock()) else { return };
    cluster.run(
        "quorate key reference p256 --out revoked.key --timeout 60s
        printf 'sixteen bytes...' | openssl pkeyutl -encrypt -certin -inkey rsa2048.crt \
            -pkeyopt rsa_padding_mode:oaep -pkeyopt rsa_oaep_md:sha256 -pkeyopt rsa_mgf1_md:sha1 \
            -out two-hashes.enc
        for name in rsa2048 p256 ed25519; do
            quorate key create ca-$name --type $name
            quorate key reference ca-$name --out ca-$name.key --timeout 60s
            quorate grant add agent sign --key ca-$name --only x509,crl --names '*.example.com' --max-life 1d
        done",
    );
    revoke(&cluster, "revoked.key");
    go.args(["test", "-count=1", "-vet=off", "-tags=cluster", "."]);
    succeed(go.env("QUORATE_TEST_SITES", cluster.path("")));
}
