//! An operator's tasks on a cluster with very many keys, beside the same with a tenth as many.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use quorate::failure::Outcome;
use quorate_client::admin::{NewKey, Placing};
use quorate_client::{Client, Operations};
use quorate_fs::FolderLock;
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256, PKCS_RSA_SHA256, RsaKeySize};
use rustix::process::Signal;
use tracing::info;

use super::ecdsa::ECDSA;
use super::operator::Operator;
use super::report::{Figure, Section, Target};
use super::rig::{NODES, REQUEST_TIMEOUT, count_signatures, key_name, pss};
use super::usage::{Service, highest};
use super::{Effort, broken};

/// Growth counts as linear if a key costs about the same among ten times as many.
const LINEAR: Target = Target::AtMost(12.5);
const WAIT_LIMIT: Duration = Duration::from_secs(1800);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
enum Kind {
    P256,
    Rsa2048,
}

/// A task's name, its unit, and what it took in each round.
type Cost = (&'static str, &'static str, Vec<f64>);

/// `keys` is the larger number of curve keys. There are a tenth as many RSA keys.
pub(super) async fn measure(keys: u32, effort: Effort) -> Outcome<Section> {
    let mut figures = Vec::new();
    let kinds = [("p256", Kind::P256, keys), ("rsa2048", Kind::Rsa2048, keys / 10)];
    for (name, kind, many) in kinds.into_iter().take(effort.pick(2, 1)) {
        let small = costs(kind, many / 10, effort).await?;
        for ((task, unit, large), (.., small)) in costs(kind, many, effort).await?.iter().zip(small)
        {
            let name = format!("{many} {name} keys, {task}");
            figures.push(Figure::beside(name, unit, large, &small).target(LINEAR));
        }
    }
    let notes = vec![
        "The baseline is the same task on a fresh cluster with a tenth as many keys.".into(),
        "All three nodes and the command share this machine's cores.".into(),
    ];
    Ok(Section { figures, notes })
}

async fn costs(kind: Kind, keys: u32, effort: Effort) -> Outcome<Vec<Cost>> {
    let (mut operator, mut costs) = (Operator::start().await?, Vec::new());
    let mut note = |task, unit, samples: Vec<f64>| {
        info!("{keys} keys, {task}: {:.0} {unit}", samples[0]);
        costs.push((task, unit, samples));
    };
    let keyholder = age::pq::Identity::generate().to_public().to_string();
    operator.run(&["recovery", "set", "--threshold", "1", &keyholder]).await?;
    fs::write(operator.path("message"), "hello")?;

    note("importing them", "ms", vec![import(&operator, kind, keys).await?]);
    let key = key_name(0);
    for (task, rounds, command) in [
        ("`key refresh`", 1, &["key", "refresh", &key][..]),
        ("`sign`", 3, &["sign", "--key", &key, "--in", "message", "--out", "signature"]),
        ("`status`", 3, &["status"]),
        ("`backup`", 1, &["backup", "--out", "backup"]),
    ] {
        let mut samples = Vec::new();
        for _ in 0..effort.pick(rounds, 1) {
            samples.push(operator.run(command).await?);
        }
        note(task, "ms", samples);
    }
    let peak =
        |number| Service::running_in(&operator.cluster.node_dir(number))?.peak_resident_bytes();
    note("a node's peak memory", "MB", vec![highest(1..=NODES, peak)? / 1e6]);
    note("the agent's peak memory", "MB", vec![agent_memory(&operator, kind, keys).await? / 1e6]);
    note("a node's start", "ms", vec![restart(&mut operator).await?]);
    note("recovering a lost disk", "ms", vec![lose_disk(&mut operator).await?]);
    let join = operator.cluster.start_new_node(NODES + 1, None).await?.to_string();
    note("`node replace`", "ms", vec![operator.run(&["node", "replace", "node-3", &join]).await?]);
    Ok(costs)
}

/// The RSA keys are all one, since finding primes would take longer than all the rest.
async fn import(operator: &Operator, kind: Kind, keys: u32) -> Outcome<f64> {
    let rsa = KeyPair::generate_rsa_for(&PKCS_RSA_SHA256, RsaKeySize::_2048).map_err(broken)?;
    let new_key = |number| {
        let der = match kind {
            Kind::P256 => {
                KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).map_err(broken)?.serialize_der()
            }
            Kind::Rsa2048 => rsa.serialize_der(),
        };
        Ok(NewKey::read(&key_name(number), Operations::SIGN, &der, None)?)
    };
    let keys = (0..keys).map(new_key).collect::<Outcome<_>>()?;
    let (client, started) = (Client::open(&operator.cluster.home())?, Instant::now());
    operator.cluster.admin(&client)?.deal(keys, &Placing::default()).await?;
    Ok(millis_since(started))
}

/// An idle agent follows the catalog only now and then, so it is first made to use the newest key.
async fn agent_memory(operator: &Operator, kind: Kind, keys: u32) -> Outcome<f64> {
    let (home, name) = (operator.cluster.home(), key_name(keys - 1));
    let (agent, key) = (home.agent()?, Client::open(&home)?.key(&name).await?);
    let (reference, _) = quorate_agent::issue_reference(&agent, &key, "-", REQUEST_TIMEOUT)?;
    let request = match kind {
        Kind::P256 => ECDSA,
        Kind::Rsa2048 => pss,
    };
    count_signatures(&Arc::default(), &Arc::new(reference), request, 1, Duration::ZERO).await?;
    Service::running_in(agent.dir())?.peak_resident_bytes()
}

async fn restart(operator: &mut Operator) -> Outcome<f64> {
    let dir = operator.cluster.node_dir(1);
    kill(&dir).await?;
    fs::remove_file(dir.join("log"))?;
    let started = Instant::now();
    operator.cluster.start_node(&dir).await?;
    await_log(&dir, "is serving on").await?;
    Ok(millis_since(started))
}

async fn lose_disk(operator: &mut Operator) -> Outcome<f64> {
    let dir = operator.cluster.node_dir(2);
    kill(&dir).await?;
    fs::remove_dir_all(&dir)?;
    let join = operator.cluster.start_new_node(2, None).await?.to_string();
    let started = Instant::now();
    operator.run(&["node", "readmit", "node-2", &join]).await?;
    await_log(&dir, "every missing share is recovered").await?;
    Ok(millis_since(started))
}

async fn kill(dir: &Path) -> Outcome {
    Service::running_in(dir)?.signal(Signal::KILL)?;
    wait("a node to end", || FolderLock::holder(dir).is_none()).await
}

async fn await_log(dir: &Path, words: &str) -> Outcome {
    let is_logged = || fs::read_to_string(dir.join("log")).is_ok_and(|log| log.contains(words));
    wait(&format!("a node to log `{words}`"), is_logged).await
}

async fn wait(what: &str, is_done: impl Fn() -> bool) -> Outcome {
    let started = Instant::now();
    while !is_done() {
        if started.elapsed() > WAIT_LIMIT {
            return Err(broken(format!("gave up waiting for {what}")));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

fn millis_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}
