//! What `--only tls` adds to the CPU that a handshake's signature costs the nodes.

use quorate::failure::Outcome;
use quorate_agent_proto::{Hash, Operation};
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256, PKCS_RSA_SHA256};
use tokio::process::Command;

use super::report::{Figure, Section, Target};
use super::rig::{CROWD, NODES, Request, Rig, THRESHOLD};
use super::usage::micros;
use super::{Effort, broken};

pub(super) async fn measure(effort: Effort) -> Outcome<Section> {
    let (rig, window) = (Rig::start().await?, effort.window(1000));
    let signers: [(_, _, Request); 2] = [
        ("RSA-2048", &PKCS_RSA_SHA256, |transcript| handshake(&transcript, Some(32))),
        ("fast ECDSA", &PKCS_ECDSA_P256_SHA256, |transcript| handshake(&transcript, None)),
    ];
    let mut figures = Vec::new();
    for (number, (name, algorithm, request)) in signers.into_iter().enumerate() {
        let [restricted, open] = ["tls", "any"].map(|kind| format!("{kind}-{number}"));
        let mut keys = Vec::new();
        for name in [&restricted, &open] {
            let key = KeyPair::generate_for(algorithm).map_err(broken)?;
            keys.push(rig.import(name, &key, (NODES, THRESHOLD)).await?);
        }
        restrict(&rig, &restricted).await?;
        for key in &keys {
            rig.sign_with(key, request, CROWD, window / 4).await?;
        }
        let mut costs = [Vec::new(), Vec::new()];
        for round in 0..effort.pick(11, 1) {
            // Each goes first in turn, so that a drift in the machine's speed favours neither.
            for side in [round % 2, 1 - round % 2] {
                let spell = rig.sign_with(&keys[side], request, CROWD, window).await?;
                costs[side].push(micros(spell.node_cpu) / spell.signatures);
            }
        }
        let figure =
            Figure::beside(format!("node CPU with --only tls, {name}"), "µs", &costs[0], &costs[1]);
        figures.push(figure.target(Target::AtMost(1.03)));
    }
    let notes = vec![format!(
        "All nodes' CPU for one TLS 1.3 CertificateVerify, with {CROWD} callers. The baseline is \
         another key of that type, under a grant with no restriction."
    )];
    Ok(Section { figures, notes })
}

/// What the provider asks for a server's CertificateVerify (RFC 8446, section 4.4.3).
fn handshake(transcript: &[u8], pss_salt_len: Option<usize>) -> Operation {
    let message = [&[b' '; 64], &b"TLS 1.3, server CertificateVerify\0"[..], transcript].concat();
    Operation::HashAndSign { hash: Hash::Sha256, message, pss_salt_len }
}

async fn restrict(rig: &Rig, key: &str) -> Outcome {
    let mut command = Command::new(crate::quorate_program()?);
    command.args(["grant", "add", "agent", "sign", "--key", key, "--only", "tls"]);
    let output = command.env("QUORATE_HOME", rig.cluster.home().dir()).output().await?;
    let failure = || broken(String::from_utf8_lossy(&output.stderr));
    output.status.success().then_some(()).ok_or_else(failure)
}
