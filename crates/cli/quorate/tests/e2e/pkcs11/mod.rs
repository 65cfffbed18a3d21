//! The PKCS#11 module with a real agent, the certificates that it shows, and `quorate doctor`.

mod certificates;
mod doctor;
mod mixed;
mod opensc;
mod pins;
mod programs;

use quorate_testkit::program;

use crate::harness::{Cluster, Shell};

/// The types that every program is tried with. Each is also its key's name.
const SIGNERS: [&str; 3] = ["rsa2048", "p256", "p384"];

const TOOL: &str = r#"pkcs11-tool --module "$QUORATE_PKCS11_MODULE""#;
const LOGIN: &str = "--login --pin env:QUORATE_PKCS11_PIN";

/// A new key of each of `types`, named after it, with its public half in `NAME.pem`.
/// `None` if a program is missing.
fn cluster_with(shell: &Shell, programs: &[&str], types: &[&str]) -> Option<Cluster> {
    programs.iter().chain(&["openssl"]).try_for_each(|name| program(name).map(drop))?;
    let cluster = Cluster::start_in(shell, "");
    for name in types {
        cluster.run(&format!(
            "quorate key create {name} --type {name}; quorate key public {name} --out {name}.pem"
        ));
    }
    cluster.write("message", "to be signed");
    Some(cluster)
}

/// The same shell with `KEY` set, and a PIN for that key alone which no loaded machine outlasts.
fn with_key(shell: &Shell, name: &str) -> Shell {
    let pin = shell.run(&format!("quorate token pin --key {name} --timeout 60s"));
    shell.with("KEY", name).with("QUORATE_PKCS11_PIN", pin)
}

/// Makes `root.crt`, and below it `issuer.crt`.
fn make_authority(shell: &Shell) {
    shell.run(
        "new='openssl req -x509 -newkey ec -pkeyopt group:P-256 -nodes -config /dev/null
            -addext basicConstraints=critical,CA:TRUE'
        $new -subj /CN=Root -keyout root.key -out root.crt
        $new -subj /CN=Issuer -keyout issuer.key -out issuer.crt -CA root.crt -CAkey root.key",
    );
}

/// Has the authority issue `NAME.crt` for the key's public half, and attaches the chain.
fn certify(shell: &Shell, name: &str) {
    shell.run(&format!(
        "openssl x509 -new -subj /CN={name} -force_pubkey {name}.pem -CA issuer.crt -CAkey issuer.key > {name}.crt
        quorate key attach {name} {name}.crt issuer.crt root.crt"
    ));
}

/// The commands under a heading of the manual.
fn recipe(heading: &str) -> &'static str {
    let manual = include_str!("../../../../../../docs/guide/pkcs11.md");
    let (_, section) = manual.split_once(&format!("### {heading}\n")).unwrap();
    section.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0
}
