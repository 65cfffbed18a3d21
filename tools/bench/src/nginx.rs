//! The CPU that a signature costs behind stock nginx, whose blocking workers share few wake-ups.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::Ed25519KeyPair;
use quorate::failure::Outcome;
use quorate_agent_proto::Reference;
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256};

use super::handshake::{Contenders, Program};
use super::report::Target::AtMost;
use super::report::{Figure, Section};
use super::rig::{NODES, Rig, THRESHOLD};
use super::{Effort, broken, openssl};

const CLIENTS: u16 = 32;
const HOGS: usize = 16;

/// One way of signing behind nginx.
struct Case<'a> {
    name: &'a str,
    key: &'a KeyPair,
    reference: &'a Reference,
    /// How many nodes take part in a signature.
    signers: u8,
    hogs: usize,
}

/// Threads that spin until it is dropped.
struct Hogs(Arc<AtomicBool>);

pub(super) async fn measure(effort: Effort) -> Outcome<Section> {
    let rig = Rig::start().await?;
    let ecdsa = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).map_err(broken)?;
    // OpenSSL 3.0 cannot read the second version of PKCS#8, which rcgen would write.
    let ed25519 = Ed25519KeyPair::generate_pkcs8v1(&SystemRandom::new()).map_err(broken)?;
    let ed25519 = KeyPair::try_from(ed25519.as_ref()).map_err(broken)?;
    if let Err(skipped) =
        Contenders::start(&rig, Program::Nginx, &rig.whole_key, &rig.reference).await?
    {
        return Ok(Section { figures: Vec::new(), notes: vec![skipped] });
    }
    let copy = rig.import("copy", &rig.whole_key, (1, 1)).await?;
    let fast = rig.import("fast", &ecdsa, (NODES, THRESHOLD)).await?;
    let general = rig.import("general", &ecdsa, (THRESHOLD, THRESHOLD)).await?;
    let frost = rig.import("frost", &ed25519, (NODES, THRESHOLD)).await?;
    let case = |name, key, reference, signers| Case { name, key, reference, signers, hogs: 0 };

    let share = case("RSA-2048", &rig.whole_key, &rig.reference, THRESHOLD);
    let [node, agent] = share.cpu(&rig, openssl::signing_cost, effort).await?;
    let mut figures = vec![
        node.engine_target(AtMost(1.6), AtMost(2.4)),
        agent.engine_target(AtMost(0.5), AtMost(0.3)),
    ];
    let server = case("RSA-2048 key server", &rig.whole_key, &copy, 1);
    let [node, agent] = server.cpu(&rig, openssl::signing_cost, effort).await?;
    figures.extend([node.target(AtMost(1.0)), agent]);

    let fast = case("ECDSA, fast", &ecdsa, &fast, NODES);
    let [node, agent] = fast.cpu(&rig, openssl::ecdsa_cost, effort).await?;
    figures.extend([node.target(AtMost(10.0)), agent.target(AtMost(8.0))]);
    let busy = Case { name: "ECDSA on a busy host", hogs: HOGS, ..fast };
    let [node, _] = busy.cpu(&rig, openssl::ecdsa_cost, effort).await?;
    figures.push(node.target(AtMost(20.0)));
    let general = case("ECDSA, general", &ecdsa, &general, THRESHOLD);
    let [node, agent] = general.cpu(&rig, openssl::ecdsa_cost, effort).await?;
    figures.extend([node.target(AtMost(60.0)), agent]);

    let frost = case("Ed25519", &ed25519, &frost, THRESHOLD);
    figures.extend(
        frost.cpu(&rig, openssl::ed25519_cost, effort).await?.map(|it| it.target(AtMost(10.0))),
    );
    let notes = vec![
        format!(
            "16 nginx workers and {CLIENTS} clients, with a full TLS 1.3 handshake for each connection."
        ),
        "Node CPU: the mean of the nodes that take part.".into(),
        format!("A busy host has {HOGS} more threads that spin, and all nodes up."),
        "Baseline: one signature with the whole key, from `openssl speed`.".into(),
    ];
    Ok(Section { figures, notes })
}

impl Case<'_> {
    /// A node's CPU for each handshake, and the agent's.
    async fn cpu(
        &self,
        rig: &Rig,
        baseline: impl AsyncFn() -> Outcome<f64>,
        effort: Effort,
    ) -> Outcome<[Figure; 2]> {
        let contenders = Contenders::start(rig, Program::NginxWorkers, self.key, self.reference);
        let contenders = contenders.await?.map_err(broken)?;
        let [mut node, mut agent, mut whole] = [const { Vec::new() }; 3];
        for _ in 0..effort.pick(5, 1) {
            let hogs = Hogs::start(self.hogs);
            let served = contenders.serve_split(CLIENTS, effort.window(2000)).await?;
            drop(hogs);
            node.push(served.node_cpu / f64::from(self.signers));
            agent.push(served.agent_cpu);
            whole.push(baseline().await?);
        }
        Ok([("node", node), ("agent", agent)].map(|(role, ours)| {
            Figure::beside(format!("{}, {role} CPU", self.name), "µs", &ours, &whole)
        }))
    }
}

impl Hogs {
    fn start(count: usize) -> Self {
        let is_over = Arc::new(AtomicBool::new(false));
        for is_over in std::iter::repeat_n(is_over.clone(), count) {
            std::thread::spawn(
                move || while !std::hint::black_box(is_over.load(Ordering::Relaxed)) {},
            );
        }
        Self(is_over)
    }
}

impl Drop for Hogs {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
