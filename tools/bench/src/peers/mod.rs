//! SoftHSM2 with whole keys, and CIRCL's threshold RSA and OPRF.

pub(super) mod softhsm;

use std::process::Stdio;

use quorate::failure::Outcome;
use quorate::libraries;
use quorate_client::{Curve, Operations};
use tokio::process::Command;

use super::ecdsa::ECDSA;
use super::okms::Committee;
use super::report::{Figure, Section, each};
use super::rig::Rig;
use super::{Effort, broken, modexp, openssl};

/// `make bench` builds it from tools/bench/circl, and puts it beside this program.
const CIRCL: &str = "circl-bench";
/// As in that program.
const BATCH: usize = 64;

pub(super) async fn measure(effort: Effort) -> Outcome<Section> {
    let rig = Rig::start().await?;
    let (mut figures, softhsm) = beside_softhsm(&rig, effort).await?;
    let (more, circl) = beside_circl(&rig, effort).await?;
    figures.extend(more);
    Ok(Section { figures, notes: vec![softhsm.into(), circl.into()] })
}

async fn beside_softhsm(rig: &Rig, effort: Effort) -> Outcome<(Vec<Figure>, &'static str)> {
    let signer =
        rig.reference_to(rig.generate(Curve::P256, Operations::SIGN).await?.name()).await?;
    let (mut ours, mut theirs, window) = (Vec::new(), Vec::new(), effort.window(1000));
    for _ in 0..effort.pick(5, 1) {
        let spells = [rig.sign(1, window).await?, rig.sign_with(&signer, ECDSA, 1, window).await?];
        ours.push(spells.map(|spell| spell.wait()));
        theirs.extend(softhsm::times(effort).await?);
    }
    let names = ["SoftHSM2: a lone RSA-2048 signature", "SoftHSM2: a lone ECDSA signature"];
    let note = match theirs.is_empty() {
        true => "No baseline: SoftHSM2 is not installed.",
        false => "SoftHSM2: the wait for the agent. Baseline: C_Sign with a whole key in a token.",
    };
    Ok((figures(names, &ours, &theirs), note))
}

async fn beside_circl(rig: &Rig, effort: Effort) -> Outcome<(Vec<Figure>, &'static str)> {
    let (program, (share, block)) = (libraries::path(CIRCL)?, rig.like_a_nodes_share()?);
    let oprf = |curve| Committee::deal(curve, 2, 3)?.serving(BATCH, effort);
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..effort.pick(5, 1) {
        let rsa = 1e6 / modexp::our_rate(&[share.power(&block)], effort.window(200));
        ours.push([rsa, oprf(Curve::P256)?, oprf(Curve::Ristretto255)?]);
        if program.exists() {
            theirs.push(numbers_from(&mut openssl::stock(&program)).await?);
        }
    }
    let names = [
        "CIRCL: a partial RSA-2048 signature",
        "CIRCL: an OPRF element, p256",
        "CIRCL: an OPRF element, ristretto255",
    ];
    let note = match theirs.is_empty() {
        true => "No baseline: circl-bench, which `make bench` builds, is not beside this program.",
        false => "CIRCL: a node's CPU, with no transport. Baseline: tss/rsa unblinded, and oprf.",
    };
    Ok((figures(names, &ours, &theirs), note))
}

fn figures<const N: usize>(
    names: [&str; N],
    ours: &[[f64; N]],
    theirs: &[[f64; N]],
) -> Vec<Figure> {
    let figure = |(at, name): (usize, _)| {
        Figure::beside_any(name, "µs", &each(ours, |it| it[at]), &each(theirs, |it| it[at]))
    };
    names.into_iter().enumerate().map(figure).collect()
}

async fn numbers_from<const N: usize>(command: &mut Command) -> Outcome<[f64; N]> {
    let output = command.stdout(Stdio::piped()).spawn()?.wait_with_output().await?;
    let text = String::from_utf8_lossy(&output.stdout);
    let numbers: Vec<_> = text.split_whitespace().map_while(|word| word.parse().ok()).collect();
    numbers.try_into().map_err(|_| broken(format!("a baseline ended with {}", output.status)))
}
