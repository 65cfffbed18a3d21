//! From a reference file, through OpenSSL and the provider.

use std::io::{self, Write};
use std::path::Path;
use std::process::Command;

use quorate_agent_proto::{Client, KeyQuery, Pin, Reference};
use quorate_wire::printable;

use super::agent::{self, Challenge};
use super::report::Report;
use crate::failure::{Failure, Outcome};
use crate::reference_file::{self, REWRITE};
use crate::signature::Algorithm;

const FILE: &str = "reference file";

pub(super) fn follow(report: &mut Report, file: &Path) -> Outcome {
    let reference = report.check(FILE, reference_file::read(file))?;
    let Reference { key_name, public_key, agent, agent_uid, token, timeout } = reference.clone();
    report.pass(FILE, format!("names the key {key_name}"));

    let pin = Pin { agent, agent_uid, token, timeout };
    let Some(key) = agent::search(report, &pin, KeyQuery::Named(key_name.clone()))?.pop() else {
        let what = format!("no key {}", printable(&key_name));
        return Err(agent::blame_key(report, &what, |it| Client::new().call(&reference, it)));
    };
    if key.public_key != public_key {
        let failure = Failure::new("the public key in the file is not the cluster's", REWRITE);
        return Err(report.blame("key", failure));
    }
    let challenge = agent::try_nodes(report, &key, |it| Client::new().call(&reference, it))?;

    let providers = match Command::new("openssl").args(["list", "-providers"]).output() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            report.skip("provider", "the openssl command is not installed");
            return Ok(());
        }
        output => output?.stdout,
    };
    if !String::from_utf8_lossy(&providers).lines().any(|line| line.trim() == "quorate") {
        return Err(report.blame("provider", not_loaded()));
    }
    match challenge {
        Some(challenge) => {
            report.check("provider", sign_with_openssl(file, &challenge))?;
            report.pass("provider", "gave OpenSSL a signature that verifies");
        }
        None => report.pass("provider", "is loaded by OpenSSL"),
    }
    Ok(())
}

fn not_loaded() -> Failure {
    let message = match std::env::var_os("OPENSSL_CONF") {
        Some(path) => format!("OpenSSL does not load it under OPENSSL_CONF={path:?}"),
        None => "OpenSSL does not load it, and OPENSSL_CONF is not set".into(),
    };
    let hint = "save what `quorate openssl-config` prints, and name that file in OPENSSL_CONF";
    Failure::new(message, hint)
}

fn sign_with_openssl(file: &Path, challenge: &Challenge) -> Outcome {
    // For Ed25519, OpenSSL wants an input whose length it can tell.
    let mut message = tempfile::NamedTempFile::new()?;
    message.write_all(&challenge.message)?;
    let mut command = Command::new("openssl");
    command.args(["pkeyutl", "-sign", "-rawin", "-in"]).arg(message.path());
    command.arg("-inkey").arg(std::path::absolute(file)?);
    if challenge.algorithm != Algorithm::Ed25519 {
        command.args(["-digest", challenge.algorithm.hash().name()]);
    }
    let output = command.output()?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(Failure::new(
            format!("OpenSSL cannot sign: {}", printable(said.lines().next().unwrap_or_default())),
            "compare the configuration with what `quorate openssl-config` prints, and the file \
             with what `quorate key reference` writes",
        ));
    }
    challenge.verify(&output.stdout)
}
