//! Tables 1 to 4 of the HERMES paper: where a signature's time goes, and how long a refresh takes.

use std::time::Duration;

use futures_util::future::try_join_all;
use quorate::failure::Outcome;
use quorate_math::Engine;

use super::report::{Figure, Section, Spread, each};
use super::rig::{NODES, REQUEST_TIMEOUT, Rig};
use super::usage::cpu_for_each;
use super::{Effort, broken, latency, refresh};

const KEY: &str = "site";
const CROWDS: [usize; 3] = [1, 10, 100];
/// Tables 1 to 3: `(n, k)`, the milliseconds of combining for one client, and of the network for
/// each crowd.
const SPLITS: [((u8, u8), f64, [f64; 3]); 4] = [
    ((2, 2), 1.78, [2.77, 19.42, 121.05]),
    ((10, 2), 0.52, [4.97, 9.72, 11.77]),
    ((10, 6), 2.36, [5.07, 16.30, 69.74]),
    ((10, 10), 1.93, [1.56, 14.09, 113.15]),
];
/// Table 4: milliseconds for 2 to 10 nodes.
const REFRESHES: [f64; 9] = [17.59, 23.60, 29.51, 37.89, 43.65, 49.82, 54.64, 57.34, 61.28];

pub(super) async fn measure(effort: Effort) -> Outcome<Section> {
    let (rig, mut figures) = (Rig::with(effort.pick(10, NODES), &[]).await?, Vec::new());
    for &(committee, combining, network) in effort.pick(&SPLITS[..], &SPLITS[..1]) {
        rig.import(KEY, &rig.whole_key, committee).await?;
        figures.extend(split(&rig, committee, (combining, network), effort).await?);
        rig.admin.erase_key(KEY).await?;
    }
    for (n, paper) in (2..=rig.nodes.len() as u8).zip(REFRESHES) {
        rig.import(KEY, &rig.whole_key, (n, n)).await?;
        let key = rig.client.key(KEY).await?.with_timeout(REQUEST_TIMEOUT);
        let [refreshes, changes] = refresh::times(&rig, &key, effort.pick(8, 2), effort).await?;
        let name = format!("({n},{n}), a refresh");
        figures.push(Figure::beside(name, "ms", &refreshes, &changes).paper(paper));
        rig.admin.erase_key(KEY).await?;
    }
    let notes = [
        "Committees are (n,k), with RSA-2048. Combining: one thread's CPU, its check included.",
        "Network: the rest of the median wait for a signature. Baseline for both: all that wait.",
        "A refresh: until every node has the new epoch. Baseline: a signed change of one setting.",
    ];
    Ok(Section { figures, notes: notes.map(String::from).into() })
}

async fn split(
    rig: &Rig,
    (n, k): (u8, u8),
    (papers_combining, papers_network): (f64, [f64; 3]),
    effort: Effort,
) -> Outcome<Vec<Figure>> {
    let key = rig.client.key(KEY).await?.with_timeout(REQUEST_TIMEOUT);
    let (combining, mut figures) = (combining(rig, (n, k), effort)?, Vec::new());
    // Opens the connections, and builds the tables that a key's first use builds.
    try_join_all((0..n).map(|_| latency::waits(&key, Duration::ZERO))).await?;
    for (callers, paper) in CROWDS.into_iter().zip(papers_network).take(effort.pick(3, 2)) {
        let mut whole = Vec::new();
        for _ in 0..effort.pick(3, 1) {
            let waits = (0..callers).map(|_| latency::waits(&key, effort.window(300)));
            whole.push(Spread::of(&try_join_all(waits).await?.concat()).median);
        }
        let figure = |part: &str, time: &dyn Fn(&f64) -> f64| {
            let name = format!("({n},{k}), {callers} at a time: {part}");
            Figure::beside(name, "ms", &each(&whole, time), &whole)
        };
        if callers == 1 {
            figures.push(figure("combining", &|_| combining).paper(papers_combining));
        }
        figures.push(figure("network", &|wait| wait - combining).paper(paper));
    }
    Ok(figures)
}

/// Milliseconds, for the last `k` shares, whose Lagrange coefficients are the largest.
fn combining(rig: &Rig, (n, k): (u8, u8), effort: Effort) -> Outcome<f64> {
    let (public, shares, block) = rig.deal_apart((n, k))?;
    let powers: Vec<_> = shares.iter().map(|share| share.power(&block)).collect();
    let partials = Engine::detect().pow(&powers);
    let partials: Vec<_> = partials.iter().map(|it| it.to_be_bytes()).collect();
    let last: Vec<_> =
        (1..=n).zip(partials.iter().map(Vec::as_slice)).skip((n - k).into()).collect();
    let combine = || public.combine(shares[0].header(), &block, &last).map_err(broken);
    Ok(cpu_for_each(effort.window(200), combine)? / 1e3)
}
