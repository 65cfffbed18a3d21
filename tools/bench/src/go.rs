//! The Go module, beside the provider's call and beside many processes.

use std::path::Path;
use std::time::Duration;

use quorate::failure::Outcome;
use quorate::libraries;
use quorate_agent_proto::Reference;
use quorate_client::{Curve, Operations};

use super::ecdsa::ECDSA;
use super::pkcs11::{Signers, pin_of};
use super::report::{Figure, Section, Target, each};
use super::rig::{CROWD, Rig, THRESHOLD};
use super::usage::micros;
use super::{Effort, openssl};

/// `make bench` builds it from tools/bench/go, and puts it beside this program.
const PROGRAM: &str = "go-bench";

pub(super) async fn measure(effort: Effort) -> Outcome<Section> {
    let program = libraries::path(PROGRAM)?;
    if !program.exists() || !libraries::path(libraries::PKCS11)?.exists() {
        return Ok(Section::skipped("go-bench or the PKCS#11 module is not beside this program"));
    }
    let rig = Rig::start().await?;
    let figures = [lone(&program, &rig, effort).await?, crowd(&program, &rig, effort).await?];
    let notes = [
        "A signature: one at a time. Baseline: the call that the provider makes.",
        "Goroutines: RSA-2048. Baseline: as many processes, each with the PKCS#11 module.",
    ];
    Ok(Section {
        figures: figures.into_iter().flatten().collect(),
        notes: notes.map(String::from).into(),
    })
}

async fn lone(program: &Path, rig: &Rig, effort: Effort) -> Outcome<[Figure; 2]> {
    let p256 = rig.reference_to(rig.generate(Curve::P256, Operations::SIGN).await?.name()).await?;
    let mut rsa = goroutines(program, rig, &rig.reference, 1).await?;
    let mut ecdsa = goroutines(program, rig, &p256, 1).await?;
    let (mut rounds, window) = (Vec::new(), effort.window(400));
    for _ in 0..effort.pick(15, 1) {
        rounds.push([
            [1e6 / rsa.rate(window).await?, rig.sign(1, window).await?.wait()],
            [1e6 / ecdsa.rate(window).await?, rig.sign_with(&p256, ECDSA, 1, window).await?.wait()],
        ]);
    }
    Ok([(0, "an RSA-2048 signature"), (1, "an ECDSA signature")].map(|(at, name)| {
        let [ours, baseline] = [0, 1].map(|side| each(&rounds, |round| round[at][side]));
        Figure::beside(name, "µs", &ours, &baseline).target(Target::AtMost(1.1))
    }))
}

async fn crowd(program: &Path, rig: &Rig, effort: Effort) -> Outcome<[Figure; 2]> {
    let (count, window) = (effort.pick(CROWD, 4), effort.window(1000));
    let mut go = goroutines(program, rig, &rig.reference, count).await?;
    let mut processes = Signers::start(&pin_of(rig)?, count, 1).await?;
    let (mut ours, mut baseline) = (Vec::new(), Vec::new());
    for _ in 0..effort.pick(9, 1) {
        ours.push(rate_and_cost(rig, &mut go, window).await?);
        baseline.push(rate_and_cost(rig, &mut processes, window).await?);
    }
    let figure = |at: usize, what, unit| {
        let [ours, baseline] = [&ours, &baseline].map(|rounds| each(rounds, |round| round[at]));
        Figure::beside(format!("{what}, {count} goroutines"), unit, &ours, &baseline)
    };
    Ok([
        figure(0, "signatures", "/s").target(Target::AtLeast(1.0)),
        figure(1, "node CPU", "µs").target(Target::AtMost(1.1)),
    ])
}

/// Signatures a second, and a node's CPU for its part of one, which falls as the lanes fill.
async fn rate_and_cost(rig: &Rig, signers: &mut Signers, window: Duration) -> Outcome<[f64; 2]> {
    let before = rig.node_cpu()?;
    let (signatures, elapsed) = signers.sign_for(window).await?;
    let node_cpu = micros(rig.node_cpu()? - before) / f64::from(THRESHOLD);
    Ok([signatures / elapsed.as_secs_f64(), node_cpu / signatures])
}

/// Returns once each goroutine has signed.
async fn goroutines(
    program: &Path,
    rig: &Rig,
    reference: &Reference,
    count: usize,
) -> Outcome<Signers> {
    let file = rig.path("go.key");
    std::fs::write(&file, reference.to_pem())?;
    let mut signers = Signers::spawn(openssl::stock(program).arg(file).arg(count.to_string()), 1)?;
    signers.sign_for(Duration::ZERO).await?;
    Ok(signers)
}
