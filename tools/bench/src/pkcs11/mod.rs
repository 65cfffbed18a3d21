//! What the PKCS#11 module adds to a signature, and how it copes with many keys and many threads.

pub(crate) mod signers;

use std::ops::Range;
use std::time::Instant;

use quorate::failure::Outcome;
use quorate::libraries;
use quorate::pkcs11::Module;
use quorate::signature::Algorithm;
use quorate_agent_proto::{Client, Pin};
use quorate_client::admin::{NewKey, Placing};
use quorate_client::{Curve, Operations};

pub(super) use self::signers::{Signers, serve_as_signer};
use super::report::{Figure, Section, Spread, Target};
use super::rig::{CROWD, REQUEST_TIMEOUT, Rig, key_name};
use super::usage::micros;
use super::{Effort, broken};

const MESSAGE: &[u8] = b"quorate bench";
const FEW_KEYS: u32 = 10;

pub(super) async fn measure(effort: Effort) -> Outcome<Section> {
    let path = libraries::path(libraries::PKCS11)?;
    if !path.exists() {
        return Ok(Section::skipped("the module is not beside this program"));
    }
    let (module, rig) = (Module::load(&path)?, Rig::start().await?);
    let figures = vec![
        signing(&module, &rig, effort).await?,
        threads(&rig, effort).await?,
        finding(&module, &rig, effort).await?,
    ];
    let notes = [
        "A signature: RSA-2048, one at a time. Baseline: the call that the provider makes.",
        "Threads: each has a session of its own. Baseline: as many processes, of one thread each.",
        "Finding: a private key by its label. Baseline: another cluster, with 10 keys.",
    ];
    Ok(Section { figures, notes: notes.map(String::from).into() })
}

async fn signing(module: &Module, rig: &Rig, effort: Effort) -> Outcome<Figure> {
    let (session, client) = (module.log_in(&pin_of(rig)?)?, Client::new());
    let key = session.private_key(rig.key.name())?;
    let through_module = || session.sign(key, Algorithm::Rsa, MESSAGE);
    let direct = || client.call(&rig.reference, Algorithm::Rsa.operation(MESSAGE)).map_err(broken);
    let (mut ours, mut baseline) = (Vec::new(), Vec::new());
    for _ in 0..effort.pick(21, 1) {
        ours.push(median_micros(effort, through_module).await?);
        baseline.push(median_micros(effort, direct).await?);
    }
    Ok(Figure::beside("a signature", "µs", &ours, &baseline).target(Target::AtMost(1.1)))
}

async fn threads(rig: &Rig, effort: Effort) -> Outcome<Figure> {
    let (pin, count) = (pin_of(rig)?, effort.pick(CROWD, 4));
    let mut threads = Signers::start(&pin, 1, count).await?;
    let mut processes = Signers::start(&pin, count, 1).await?;
    let (mut ours, mut baseline) = (Vec::new(), Vec::new());
    for _ in 0..effort.pick(9, 1) {
        ours.push(threads.rate(effort.window(1000)).await?);
        baseline.push(processes.rate(effort.window(1000)).await?);
    }
    let figure = Figure::beside(format!("signatures, {count} threads"), "/s", &ours, &baseline);
    Ok(figure.target(Target::AtLeast(1.0)))
}

async fn finding(module: &Module, small: &Rig, effort: Effort) -> Outcome<Figure> {
    let (large, many) = (Rig::start().await?, effort.pick(10_000, 20));
    add_curve_keys(small, 1..FEW_KEYS).await?;
    add_curve_keys(&large, 1..many).await?;
    let mut sides = [(pin_of(&large)?, many, Vec::new()), (pin_of(small)?, FEW_KEYS, Vec::new())];
    for _ in 0..effort.pick(21, 1) {
        for (pin, keys, medians) in &mut sides {
            let session = module.log_in(pin)?;
            let find = || session.private_key(&key_name(rand::random_range(1..*keys)));
            medians.push(median_micros(effort, find).await?);
        }
    }
    let [(.., ours), (.., baseline)] = sides;
    let figure = Figure::beside(format!("finding one key of {many}"), "µs", &ours, &baseline);
    Ok(figure.target(Target::AtMost(2.0)))
}

/// Fills the cluster with curve keys, which are dealt much faster than RSA keys.
async fn add_curve_keys(rig: &Rig, numbers: Range<u32>) -> Outcome {
    let new_key = |number| {
        let scalar = rand::random::<[u8; 32]>().to_vec().into();
        NewKey::from_scalar(&key_name(number), Operations::DERIVE, Curve::X25519, scalar)
    };
    let keys = numbers.map(new_key).collect::<Result<_, _>>()?;
    Ok(rig.admin.deal(keys, &Placing::default()).await?)
}

pub(super) fn pin_of(rig: &Rig) -> Outcome<Pin> {
    Ok(quorate_agent::issue_pin(&rig.cluster.home().agent()?, None, "-", REQUEST_TIMEOUT)?.0)
}

async fn median_micros<T>(effort: Effort, call: impl Fn() -> Outcome<T>) -> Outcome<f64> {
    // Lets a request to stop be heard.
    tokio::task::yield_now().await;
    let time = |_| {
        let started = Instant::now();
        call().map(|_| micros(started.elapsed()))
    };
    Ok(Spread::of(&(0..effort.pick(101, 11)).map(time).collect::<Outcome<Vec<_>>>()?).median)
}
