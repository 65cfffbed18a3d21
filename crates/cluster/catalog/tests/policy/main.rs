//! What a restricted grant allows, on messages that OpenSSL and ssh-keygen make and read.

mod jwt;
mod rules;
mod ssh;
mod status;
mod tls;
mod x509;

use std::process::{Command, Output};
use std::time::UNIX_EPOCH;

use der::asn1::AnyRef;
use der::{Decode, Encode};
use quorate_catalog::{BadRule, Issuance, Policy, Rule, Scheme};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tempfile::TempDir;

type Verdict = Result<Option<Issuance>, String>;

/// Reads flags as `grant add` does, except that a value runs up to the next flag.
fn try_policy(flags: &str) -> Result<Policy, BadRule> {
    Policy::new(flags.split(" --").map(|flag| {
        let (name, values) = flag.trim_start_matches("--").split_once(' ').unwrap();
        let rule = Rule::ALL.into_iter().find(|rule| rule.name() == name).unwrap();
        (rule, values.split(move |c| c == ',' && rule.splits_at_commas()))
    }))
}

fn policy(flags: &str) -> Policy {
    try_policy(flags).unwrap()
}

fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap().as_secs()
}

/// With no `words` the message must pass. Otherwise its refusal must hold them.
#[track_caller]
fn expect(verdict: Verdict, words: &str, case: &str) {
    match verdict {
        Ok(_) => assert!(words.is_empty(), "`{case}` passes, despite `{words}`"),
        Err(rule) => assert!(!words.is_empty() && rule.contains(words), "`{case}`: {rule}"),
    }
}

/// The first element of a SEQUENCE, which is the signed part of a certificate or a CRL.
fn signed_part(der: &[u8]) -> Vec<u8> {
    Vec::<AnyRef<'_>>::from_der(der).unwrap()[0].to_der().unwrap()
}

fn replaced(bytes: &[u8], from: &[u8], to: &[u8]) -> Vec<u8> {
    let at = bytes.windows(from.len()).position(|window| window == from).unwrap();
    [&bytes[..at], to, &bytes[at + from.len()..]].concat()
}

/// The first `count` changes of one byte that `policy` lets through, each with its record.
fn accepted_mutants(policy: &Policy, message: &[u8], count: usize) -> Vec<(Vec<u8>, Issuance)> {
    let mut rng = StdRng::seed_from_u64(12);
    let accepted = (0..100 * count).filter_map(|_| {
        let mut mutant = message.to_vec();
        mutant[rng.random_range(0..message.len())] ^= 1 << rng.random_range(0..8);
        let issued = policy.check(&mutant, Scheme::Ed25519, now()).ok()??;
        Some((mutant, issued))
    });
    accepted.take(count).collect()
}

struct Folder(TempDir);

impl Folder {
    fn with(program: &str) -> Option<Self> {
        quorate_testkit::program(program).map(|_| Self(tempfile::tempdir().unwrap()))
    }

    fn output(&self, script: &str) -> Output {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).env("TZ", "UTC").current_dir(&self.0).output().unwrap()
    }

    #[track_caller]
    fn run(&self, script: &str) -> Vec<u8> {
        let output = self.output(script);
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.0.path().join(name), bytes).unwrap();
    }
}
