//! ECDSA and Ed25519, judged by OpenSSL.

mod authority;
mod bars;
mod callers;
mod commands;
mod liars;
mod many;
mod nginx;
mod raw;
mod thief;

use quorate_testkit::program;

use crate::harness::Cluster;

/// OpenSSL without our provider.
const STOCK: &str = "OPENSSL_CONF=/dev/null openssl";
const P256: &str = "EC -pkeyopt ec_paramgen_curve:P-256";

fn cluster(flags: &str) -> Option<Cluster> {
    program("openssl").map(|_| Cluster::start(flags))
}

impl Cluster {
    /// Has the nodes generate a key, and writes `NAME.pub`.
    fn create_signer(&self, name: &str, flags: &str) {
        self.run(&format!(
            "quorate key create {name} {flags}; quorate key public {name} --out {name}.pub"
        ));
    }

    /// Imports a new key of OpenSSL's, of which `NAME.key` and `NAME.pub` stay.
    fn import_signer(&self, name: &str, algorithm: &str) {
        self.run(&format!(
            "{STOCK} genpkey -algorithm {algorithm} -out {name}.key
            {STOCK} pkey -in {name}.key -pubout -out {name}.pub
            quorate key import {name} {name}.key"
        ));
    }

    /// Checks a signature of `quorate sign` against `NAME.pub`, and returns the command's messages.
    #[track_caller]
    fn assert_verifies(&self, name: &str) -> String {
        self.write("message", rand::random::<u64>().to_string());
        self.run(&format!(
            "quorate sign --key {name} --in message --out signature 2>&1
            {STOCK} pkeyutl -verify -pubin -inkey {name}.pub -rawin -in message -sigfile signature >&2"
        ))
    }

    fn engine(&self, name: &str) -> String {
        let shown = self.json(&format!("quorate key show {name} --json"));
        shown["signing"]["engine"].as_str().unwrap().into()
    }
}
