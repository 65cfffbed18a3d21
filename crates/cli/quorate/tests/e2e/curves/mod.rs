//! Curve keys: generation, import and key agreement, judged by OpenSSL.

mod agreement;
mod batches;
mod formats;
mod liars;
mod refusals;
mod requests;
pub(crate) mod traitor;

use base64ct::{Base64, Encoding};
use quorate_testkit::{program, skip};

use crate::harness::{Cluster, Shell};

/// A type of key that OpenSSL can agree on secrets with.
#[derive(Clone, Copy)]
struct Kind {
    name: &'static str,
    algorithm: &'static str,
    /// What every `openssl` command needs for it.
    engine: &'static str,
}

const P256: Kind =
    Kind { name: "p256", algorithm: "EC -pkeyopt ec_paramgen_curve:P-256", engine: "" };
const P384: Kind =
    Kind { name: "p384", algorithm: "EC -pkeyopt ec_paramgen_curve:P-384", engine: "" };
const X25519: Kind = Kind { name: "x25519", algorithm: "X25519", engine: "" };
const GOST256: Kind =
    Kind { name: "gost256", algorithm: "gost2012_256 -pkeyopt paramset:A", engine: "-engine gost" };

/// OpenSSL without our provider.
const STOCK: &str = "OPENSSL_CONF=/dev/null openssl";

/// What comes before the 32 bytes of an X25519 key in DER (RFC 8410).
const X25519_SPKI: &str = "302a300506032b656e032100";
const X25519_PKCS8: &str = "302e020100300506032b656e04220420";

impl Kind {
    /// A cluster that refreshes only when told to, or `None` if OpenSSL cannot judge this kind.
    fn cluster(self, flags: &str) -> Option<Cluster> {
        program("openssl")?;
        if !Shell::new().output(&self.genpkey()).status.success() {
            skip(&format!("OpenSSL cannot make a key of type {}", self.name));
            return None;
        }
        Some(Cluster::start(&format!("--refresh 1h {flags}")))
    }

    /// Has OpenSSL make `NAME.key` and `NAME.pub`.
    fn make(self, shell: &Shell, name: &str) {
        let (genpkey, engine) = (self.genpkey(), self.engine);
        shell.run(&format!("{genpkey} -out {name}.key; {STOCK} pkey {engine} -in {name}.key -pubout -out {name}.pub"));
    }

    /// Imports a new key of OpenSSL's, whose files stay.
    fn import(self, shell: &Shell, name: &str, flags: &str) {
        self.make(shell, name);
        shell.run(&format!("quorate key import {name} {name}.key --use derive {flags}"));
    }

    /// Has the nodes generate a key, writes `NAME.pub`, and returns the command's messages.
    fn create(self, shell: &Shell, name: &str, flags: &str) -> String {
        shell.run(&format!(
            "quorate key create {name} --type {} --use derive {flags} 2>&1
            quorate key public {name} --out {name}.pub",
            self.name
        ))
    }

    /// Checks a key against a new peer, for which OpenSSL derives from `NAME.pub`. Returns the
    /// messages of `quorate derive`.
    #[track_caller]
    fn assert_agrees(self, shell: &Shell, name: &str) -> String {
        self.make(shell, "peer");
        let (ours, theirs) = self.ukm_flags();
        let engine = self.engine;
        shell.run(&format!(
            "{STOCK} pkeyutl {engine} -derive -inkey peer.key -peerkey {name}.pub {theirs} -out whole"
        ));
        let output = shell.output(&format!("quorate derive --key {name} --peer peer.pub {ours}"));
        let messages = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "the key {name}: {messages}");
        assert_eq!(output.stdout, shell.read("whole"), "the key {name}: {messages}");
        messages
    }

    /// A new UKM, as `quorate derive` and `openssl pkeyutl` take it.
    fn ukm_flags(self) -> (String, String) {
        if self.name != GOST256.name {
            return Default::default();
        }
        let ukm = hex::encode(rand::random::<[u8; 8]>());
        (format!("--ukm {ukm}"), format!("-pkeyopt ukmhex:{ukm} -pkeyopt vko:256"))
    }

    fn genpkey(self) -> String {
        format!("{STOCK} genpkey {} -algorithm {}", self.engine, self.algorithm)
    }
}

/// What OpenSSL derives from two files on P-256, P-384 or X25519.
fn whole_secret(shell: &Shell, key: &str, peer: &str) -> Vec<u8> {
    shell.run(&format!("{STOCK} pkeyutl -derive -inkey {key} -peerkey {peer} -out whole"));
    shell.read("whole")
}

/// The DER in a PEM file.
fn der(shell: &Shell, file: &str) -> Vec<u8> {
    Base64::decode_vec(&shell.run(&format!("grep -v '^-' {file} | tr -d '\\n'"))).unwrap()
}

fn write_hex(shell: &Shell, file: &str, parts: &[&str]) {
    shell.write(file, hex::decode(parts.concat()).unwrap());
}
