//! Key agreement: a node's CPU for a point, a caller's wait, and the cost of refreshing many keys.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use quorate::failure::Outcome;
use quorate_client::admin::{NewKey, Placing};
use quorate_client::{Curve, Key, Operations, PeerKey};
use quorate_protocol::curve::MAX_BATCH;
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256};
use tracing::info;

use super::report::{Figure, Section, Spread, Target};
use super::rig::{CROWD, NODES, Rig, THRESHOLD};
use super::usage::micros;
use super::{Effort, broken, openssl};

pub(super) const OPENSSL_P256: &str = "ecdhp256";
const OPENSSL_X25519: &str = "ecdhx25519";
/// Callers with full batches: enough that the nodes have work while a caller checks an answer.
const BATCH_CALLERS: usize = 4;

pub(super) async fn measure(effort: Effort) -> Outcome<Section> {
    let mut figures = agreement(Curve::P256, OPENSSL_P256, effort).await?;
    figures.extend(agreement(Curve::X25519, OPENSSL_X25519, effort).await?);
    figures.push(refresh(effort).await?);
    let notes = vec![
        format!(
            "Node CPU: that of all {NODES} nodes, over {THRESHOLD} parts for each point. A request \
             has a point for each peer, and one to check the answer by."
        ),
        format!("Batches come from {BATCH_CALLERS} callers, and single exchanges from {CROWD}."),
        "A lone exchange: the wait for a verified secret through the library.".into(),
        "Refresh: the mean CPU of the nodes, each key a sharing of its own of the same key.".into(),
        "Baseline: the CPU time of one agreement with a whole key, from `openssl speed`.".into(),
    ];
    Ok(Section { figures, notes })
}

async fn agreement(curve: Curve, baseline: &str, effort: Effort) -> Outcome<Vec<Figure>> {
    let (rig, name) = (Rig::start().await?, curve.name());
    let key = rig.generate(curve, Operations::DERIVE).await?;
    // Opens the connections.
    exchange_until(key.clone(), 1, Instant::now() + Duration::from_millis(100)).await?;

    let (window, batch_len) = (effort.window(2000), effort.pick(MAX_BATCH, 64));
    let [mut lone, mut whole, mut batched, mut single] = [const { Vec::new() }; 4];
    for _ in 0..effort.pick(5, 1) {
        let waits = exchange_until(key.clone(), 1, Instant::now() + window / 2).await?;
        lone.push(Spread::of(&waits).median);
        whole.push(openssl::agreement_cost(baseline).await?);
        batched.push(point_cost(&rig, &key, BATCH_CALLERS, batch_len, window).await?);
        single.push(point_cost(&rig, &key, CROWD, 1, window).await?);
    }

    let figure =
        |what: &str, ours: &[f64]| Figure::beside(format!("{name}, {what}"), "µs", ours, &whole);
    let per_point = |load: &str, ours: &[f64]| {
        let figure = figure(&format!("node CPU a point, {load}"), ours);
        match curve {
            Curve::P256 => figure.ifma_target(Target::AtMost(0.3)),
            _ if load.starts_with("batches") => {
                figure.engine_target(Target::AtMost(0.35), Target::AtMost(1.0))
            }
            _ => figure,
        }
    };
    Ok(vec![
        per_point(&format!("batches of {batch_len}"), &batched),
        per_point("single exchanges", &single),
        figure("a lone exchange", &lone).ifma_target(Target::AtMost(15.0)),
    ])
}

/// Microseconds of a node's CPU for each point, while `callers` ask for `peers` secrets at a time.
async fn point_cost(
    rig: &Rig,
    key: &Key,
    callers: usize,
    peers: usize,
    window: Duration,
) -> Outcome<f64> {
    let (before, end) = (rig.node_cpu()?, Instant::now() + window);
    let call = |_| tokio::spawn(exchange_until(key.clone(), peers, end));
    let mut requests = 0;
    for waits in join_all((0..callers).map(call)).await {
        requests += waits.map_err(broken)??.len();
    }
    let parts = requests * (peers + 1) * usize::from(THRESHOLD);
    Ok(micros(rig.node_cpu()? - before) / parts as f64)
}

/// Makes one request after another, at least one, and returns the microseconds that each took.
async fn exchange_until(
    key: Key,
    peers: usize,
    end: Instant,
) -> Result<Vec<f64>, quorate_client::Error> {
    // Any point serves as the peer, since each is blinded afresh.
    let point = key.public_point().expect("it is a curve key");
    let (peers, mut waits) = (vec![PeerKey::point(&point); peers], Vec::new());
    while waits.is_empty() || Instant::now() < end {
        let started = Instant::now();
        key.derive_batch(&peers).await?.into_iter().try_for_each(|secret| secret.map(drop))?;
        waits.push(micros(started.elapsed()));
    }
    Ok(waits)
}

async fn refresh(effort: Effort) -> Outcome<Figure> {
    let (rig, keys) = (Rig::start().await?, effort.pick(10_000, 100));
    let whole_key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).map_err(broken)?;
    let copy = |number| {
        NewKey::read(
            &format!("p256-{number}"),
            Operations::DERIVE,
            whole_key.serialized_der(),
            None,
        )
    };
    info!("dealing {keys} keys");
    rig.admin.deal((0..keys).map(copy).collect::<Result<_, _>>()?, &Placing::default()).await?;

    let (mut ours, mut whole) = (Vec::new(), Vec::new());
    for _ in 0..effort.pick(3, 1) {
        ours.push(micros(rig.refresh_cost(1).await? / keys / u32::from(NODES)));
        whole.push(openssl::agreement_cost(OPENSSL_P256).await?);
    }
    let name = format!("p256, node CPU a key, refreshing {keys}");
    Ok(Figure::beside(name, "µs", &ours, &whole).ifma_target(Target::AtMost(3.0)))
}
