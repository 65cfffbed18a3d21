//! The wait for an RSA-2048 signature by committee, and the planner's model that fits it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use quorate_client::admin::{Admin, NewKey, Placing};
use quorate_client::{Client, Hash, Key, Operations, SignPadding};
use quorate_protocol::Shape;

use super::cluster::{self, NODES, REQUEST_TIMEOUT};
use super::report::{Figure, Section, Spread};
use super::{Effort, broken, openssl};
use crate::commands::plan::latency::Model;
use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::terminal::Consent;

const MOST_NODES: usize = 16;

/// Measures nodes on this machine, which `program` runs.
pub async fn measure(program: PathBuf, callers: usize, effort: Effort) -> Outcome<Section> {
    let (_dir, cluster) = cluster::start(program, effort.pick(10, NODES), &[]).await?;
    let client = Client::open(&cluster.home())?;
    fit(&client, &cluster.admin(&client)?, callers, effort).await
}

pub(super) async fn of_own(context: &Context, callers: usize, effort: Effort) -> Outcome<Section> {
    let client = context.client()?;
    fit(&client, &context.admin_of(&client)?.with_operator(Consent::GIVEN), callers, effort).await
}

async fn fit(client: &Client, admin: &Admin, callers: usize, effort: Effort) -> Outcome<Section> {
    let up = client.status().await?.nodes.into_iter().filter(|node| node.up);
    let nodes: Vec<_> = up.map(|node| node.name).take(MOST_NODES).collect();
    if nodes.len() < 2 {
        return Err(Failure::new("fewer than two nodes are up", "see `quorate status`"));
    }
    let (mut figures, mut samples) = (Vec::new(), Vec::new());
    for (n, k) in committees(nodes.len()) {
        let shape = Shape::new(k, n).map_err(broken)?;
        let name = format!("bench-{}", hex::encode(rand::random::<[u8; 6]>()));
        let placing = Placing { threshold: Some(shape.threshold()), nodes: nodes[..n].into() };
        admin.deal(vec![NewKey::generate_rsa(&name, Operations::SIGN, 2048)?], &placing).await?;
        let rounds = rounds(client, &name, callers, effort).await;
        admin.erase_key(&name).await?;
        let [ours, whole] = rounds?;
        samples.push((shape, Spread::of(&ours).median));
        figures.push(Figure::beside(format!("{k} of {n}"), "ms", &ours, &whole));
    }
    let notes = vec![
        format!(
            "The median wait for an RSA-2048 signature through the library, {callers} at a time."
        ),
        openssl::SIGNING_METHOD.into(),
        format!("For `quorate plan best`: --latency-model={}", Model::fit(&samples)),
    ];
    Ok(Section { figures, notes })
}

/// The ends and the middle of the range of `n`, and of `k` for each.
fn committees(nodes: usize) -> impl Iterator<Item = (usize, usize)> {
    let up_to = |most: usize| BTreeSet::from([2, most.midpoint(2), most]);
    up_to(nodes).into_iter().flat_map(move |n| up_to(n).into_iter().map(move |k| (n, k)))
}

/// Milliseconds in each round: ours, and OpenSSL's.
async fn rounds(
    client: &Client,
    name: &str,
    callers: usize,
    effort: Effort,
) -> Outcome<[Vec<f64>; 2]> {
    let key = client.key(name).await?.with_timeout(REQUEST_TIMEOUT);
    waits(&key, Duration::ZERO).await?;
    let (mut ours, whole) = (Vec::new(), openssl::signing_cost().await? / 1e3);
    for _ in 0..effort.pick(3, 1) {
        let waits = try_join_all((0..callers).map(|_| waits(&key, effort.window(700)))).await?;
        ours.push(Spread::of(&waits.concat()).median);
    }
    let whole = vec![whole; ours.len()];
    Ok([ours, whole])
}

/// The milliseconds of each signature that one caller makes in `window`, and of at least one.
pub async fn waits(key: &Key, window: Duration) -> Outcome<Vec<f64>> {
    let (end, mut waits) = (Instant::now() + window, Vec::new());
    while waits.is_empty() || Instant::now() < end {
        let started = Instant::now();
        key.sign(Hash::Sha256, &rand::random::<[u8; 32]>(), SignPadding::Pkcs1).await?;
        waits.push(started.elapsed().as_secs_f64() * 1e3);
    }
    Ok(waits)
}
