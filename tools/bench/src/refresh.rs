//! How long refreshing one key takes, and what frequent refreshes take from signing.

use std::time::{Duration, Instant};

use quorate::failure::Outcome;
use quorate_client::Key;

use super::Effort;
use super::report::{Figure, Section, Target};
use super::rig::{CROWD, Rig, THRESHOLD};

/// The refresh interval whose toll is measured.
const INTERVAL: Duration = Duration::from_secs(5);

pub(super) async fn measure(effort: Effort) -> Outcome<Section> {
    let rig = Rig::start().await?;
    let [refreshes, changes] = times(&rig, &rig.key, effort.pick(41, 3), effort).await?;
    let latency = Figure::beside("latency, one key", "ms", &refreshes, &changes);
    let mut figures = vec![latency.target(Target::AtMost(10.0))];
    figures.extend(toll(&rig, effort).await?);
    let notes = [
        "Latency: until every node has the new epoch. Baseline: a signed change of one setting.",
        "Signing: spells under load with one forced refresh in each. Baseline: spells with none.",
        "CPU share: the nodes' CPU for one refresh, over what nodes and agent use in 5 s of load.",
    ];
    Ok(Section { figures, notes: notes.map(String::from).into() })
}

/// The milliseconds of each round's refresh, and of its change. The changes alternate between two
/// values, so only an even number of rounds can be followed by more.
pub(super) async fn times(
    rig: &Rig,
    key: &Key,
    rounds: u8,
    effort: Effort,
) -> Outcome<[Vec<f64>; 2]> {
    let (mut refreshes, mut changes) = (Vec::new(), Vec::new());
    for round in 0..rounds {
        let started = Instant::now();
        key.refresh().await?;
        refreshes.push(started.elapsed().as_secs_f64() * 1e3);
        // What follows either, such as erasing old files, must not slow the other.
        tokio::time::sleep(effort.window(50)).await;

        // The default for new keys, so the key that we have is untouched.
        let started = Instant::now();
        rig.admin.configure(Some(THRESHOLD + 1 - round % 2), None).await?;
        changes.push(started.elapsed().as_secs_f64() * 1e3);
        tokio::time::sleep(effort.window(50)).await;
    }
    Ok([refreshes, changes])
}

/// The target is below the noise in throughput, so the CPU that refreshes use is given too.
async fn toll(rig: &Rig, effort: Effort) -> Outcome<[Figure; 2]> {
    let window = effort.window(INTERVAL.as_millis() as u64);
    let (mut with, mut without, mut shares) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..effort.pick(3, 1) {
        let calm = rig.sign(CROWD, window).await?;
        without.push(calm.rate());
        // Forced, since the timer would put anything from none to two in a spell.
        let refresh = async {
            tokio::time::sleep(window / 10).await;
            rig.key.refresh().await
        };
        let (spell, refreshed) = tokio::join!(rig.sign(CROWD, window), refresh);
        refreshed?;
        with.push(spell?.rate());

        let refreshing = rig.refresh_cost(effort.pick(30, 3)).await?.div_duration_f64(INTERVAL);
        let signing = (calm.node_cpu + calm.agent_cpu).div_duration_f64(calm.elapsed);
        shares.push(100.0 * refreshing / signing);
    }
    let name = format!("signing, a refresh in {window:?}");
    Ok([
        Figure::beside(name, "/s", &with, &without).target(Target::AtLeast(0.99)),
        Figure::alone(format!("CPU share, a refresh in {INTERVAL:?}"), "%", &shares)
            .target(Target::AtMost(1.0)),
    ])
}
