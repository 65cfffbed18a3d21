//! Callers of the agent. Each request is fresh, and its result is checked without Quorate's code.

use std::error::Error;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use aws_lc_rs::agreement::{self, ECDH_P256, PrivateKey};
use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::signature::{self, UnparsedPublicKey, VerificationAlgorithm};
use base64ct::{Base64, Encoding};
use quorate_agent_proto::{Client, Hash, Operation, Reference};
use serde_json::{Value, json};

use crate::harness::Shell;
use crate::harness::site::HTTP_DOOR;

/// Between one caller's requests. It leaves most of a core idle, even in a debug build.
const PAUSE: Duration = Duration::from_millis(250);

static CLIENT: Client = Client::new();

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

pub(super) struct Load {
    name: &'static str,
    /// An error is a request that failed. A wrong result panics.
    request: Box<dyn Fn() -> Outcome + Sync>,
}

#[derive(Default)]
pub(super) struct Tally {
    name: &'static str,
    pub(super) right: u64,
    pub(super) failed: u64,
    slowest: Duration,
}

impl Load {
    /// Creates a key for each.
    pub(super) fn all(shell: &Shell) -> [Self; 5] {
        let reference = |name: &str, flags: &str| {
            shell.run(&format!("quorate key create {name} {flags}"));
            Reference::from_pem(
                shell.run(&format!("quorate key reference {name} --home agent | tee {name}.ref")),
            )
        };
        let rsa = reference("rsa", "--type rsa2048").unwrap();
        let ecdsa = reference("ecdsa", "--type p256").unwrap();
        let eddsa = reference("eddsa", "--type ed25519").unwrap();
        let ecdh = reference("ecdh", "--type p256 --use derive").unwrap();
        shell.run("quorate key create data --type p256 --use storage");
        let transit = Transit { token: shell.run("quorate token create --home agent --key data") };
        [
            Self { name: "RSA", request: Box::new(move || sign_rsa(&rsa)) },
            Self { name: "ECDSA", request: Box::new(move || sign_ecdsa(&ecdsa)) },
            Self { name: "Ed25519", request: Box::new(move || sign_ed25519(&eddsa)) },
            Self { name: "key agreement", request: Box::new(move || agree(&ecdh)) },
            Self { name: "unwrap", request: Box::new(move || transit.round_trip()) },
        ]
    }

    pub(super) fn repeat(&self, goes_on: impl Fn() -> bool) -> Tally {
        let mut tally = Tally { name: self.name, ..Tally::default() };
        while goes_on() {
            let started = Instant::now();
            match (self.request)() {
                Ok(()) => tally.right += 1,
                Err(error) => {
                    println!("{} failed after {:.1?}: {error}", self.name, started.elapsed());
                    tally.failed += 1;
                }
            }
            tally.slowest = tally.slowest.max(started.elapsed());
            thread::sleep(PAUSE);
        }
        tally
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, right, failed, slowest } = self;
        write!(f, "{name}: {right} right, {failed} failed, the slowest in {slowest:.1?}")
    }
}

fn sign_rsa(key: &Reference) -> Outcome {
    let operation = |message: Vec<u8>| Operation::RsaSign {
        hash: Hash::Sha256,
        digest: digest(&SHA256, &message).as_ref().into(),
        pss_salt_len: Some(32),
    };
    sign(key, operation, &signature::RSA_PSS_2048_8192_SHA256)
}

fn sign_ecdsa(key: &Reference) -> Outcome {
    let operation = |message: Vec<u8>| Operation::EcdsaSign {
        digest: digest(&SHA256, &message).as_ref().into(),
    };
    sign(key, operation, &signature::ECDSA_P256_SHA256_FIXED)
}

fn sign_ed25519(key: &Reference) -> Outcome {
    sign(key, |message| Operation::Ed25519Sign { message }, &signature::ED25519)
}

fn sign(
    key: &Reference,
    operation: fn(Vec<u8>) -> Operation,
    algorithm: &'static dyn VerificationAlgorithm,
) -> Outcome {
    let message: [u8; 32] = rand::random();
    let signature = CLIENT.call(key, operation(message.into()))?;
    let verdict = UnparsedPublicKey::new(algorithm, &key.public_key).verify(&message, &signature);
    assert!(verdict.is_ok(), "the key {} gave a wrong signature", key.key_name);
    Ok(())
}

fn agree(key: &Reference) -> Outcome {
    let ours = PrivateKey::generate(&ECDH_P256)?;
    let peer = ours.compute_public_key()?.as_der()?.as_ref().to_vec();
    let secret = CLIENT.call(key, Operation::Derive { peer, ukm: None })?;
    let theirs = agreement::UnparsedPublicKey::new(&ECDH_P256, &key.public_key);
    let expected = agreement::agree(&ours, theirs, Unspecified, |secret| Ok(secret.to_vec()))?;
    assert_eq!(*secret, expected, "the shared secret is wrong");
    Ok(())
}

struct Transit {
    token: String,
}

impl Transit {
    fn round_trip(&self) -> Outcome {
        let plaintext = Base64::encode_string(&rand::random::<[u8; 32]>());
        let sealed = self.post("encrypt", json!({ "plaintext": plaintext }))?;
        let opened = self.post("decrypt", json!({ "ciphertext": sealed["ciphertext"] }))?;
        assert_eq!(opened["plaintext"], plaintext, "the plaintext is wrong");
        Ok(())
    }

    /// On a connection of its own, so that whatever the door kept of each would show.
    fn post(&self, operation: &str, body: Value) -> Outcome<Value> {
        let (token, body) = (&self.token, body.to_string());
        let mut stream = TcpStream::connect(HTTP_DOOR)?;
        stream.set_read_timeout(Some(Duration::from_secs(60)))?;
        let request = format!(
            "POST /v1/transit/{operation}/data HTTP/1.0\r\nX-Vault-Token: {token}\r\n\
             Content-Length: {}\r\n\r\n{body}",
            body.len()
        );
        stream.write_all(request.as_bytes())?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply)?;
        let (_, body) = reply.split_once("\r\n\r\n").ok_or("the reply has no body")?;
        let data = serde_json::from_str::<Value>(body)?["data"].take();
        if data.is_null() { Err(body.into()) } else { Ok(data) }
    }
}
