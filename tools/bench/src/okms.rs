//! Figures 7, 8, 9 and 11 of the oblivious-KMS paper, on P-256. Figure 10 is the `wraps` group.

use std::hint::black_box;

use quorate::failure::Outcome;
use quorate_client::{Curve, Operations};
use quorate_math::Engine;
use quorate_protocol::curve::CurveKeys;
use quorate_protocol::curve::{self, Exchange, PublicKey, Share, Suite, Unwrapping};
use quorate_protocol::{Secret, Shape};

use super::curves::OPENSSL_P256;
use super::door::{self, Connections, Server};
use super::report::{Figure, Section};
use super::rig::Rig;
use super::usage::cpu_for_each;
use super::{Effort, broken, openssl};

const CURVE: Curve = Curve::P256;
const INPUT: &[u8] = b"the name of an object";
/// Figure 8: `k`, `n` and microseconds.
const INTERPOLATIONS: [(usize, usize, f64); 5] =
    [(1, 1, 81.68), (3, 5, 155.99), (5, 9, 236.72), (5, 15, 236.66), (6, 11, 280.04)];
/// As in figure 11.
pub(super) const CALLERS: usize = 80;

/// A name, the paper's microseconds, and ours in one round.
type Row = (String, f64, f64);

/// A key, and the last `k` of its shares, whose Lagrange coefficients are the largest.
pub(super) struct Committee {
    key: PublicKey,
    shares: Vec<(u8, Share)>,
}

pub(super) async fn measure(effort: Effort) -> Outcome<Section> {
    let (mut rounds, mut whole) = (Vec::new(), Vec::new());
    for _ in 0..effort.pick(5, 1) {
        rounds.push(arithmetic(effort)?);
        whole.push(openssl::agreement_cost(OPENSSL_P256).await?);
    }
    let figure = |(at, (name, paper, _)): (usize, &Row)| {
        let ours: Vec<_> = rounds.iter().map(|rows| rows[at].2).collect();
        Figure::beside(name, "µs", &ours, &whole).paper(*paper)
    };
    let mut figures: Vec<_> = rounds[0].iter().enumerate().map(figure).collect();
    figures.extend(requests(effort).await?);
    let notes = vec![
        "Figures 7 to 9: one thread's CPU for one object, with no transport and no batch.".into(),
        "Baseline: the CPU time of one P-256 ECDH with a whole key, from `openssl speed`.".into(),
        format!("Figure 11: {CALLERS} callers at the HTTP door. Baseline: its static page."),
    ];
    Ok(Section { figures, notes })
}

fn arithmetic(effort: Effort) -> Outcome<Vec<Row>> {
    let (lone, window, rng) = (Committee::deal(CURVE, 1, 1)?, effort.window(100), &mut rand::rng());
    let hash = || Suite::P256.hash_to_group(INPUT).map_err(broken);
    let (peers, wrap) = ([hash()?], lone.key.wrap(1, rng).remove(0).0);
    let mut begin_checked = || Exchange::evaluate(&lone.key, &peers, rng).map_err(broken);
    let begin_plain = || Unwrapping::begin(CURVE, &[&wrap], &mut rand::rng()).map_err(broken);
    let (checked, plain) = (begin_checked()?, begin_plain()?);

    let hashing = cpu_for_each(window, hash)?;
    let answer = lone.answer(checked.points())?;
    let finish_checked =
        || lone.key.combine(lone.header(), &checked, &[(1, &answer)]).map_err(broken);
    let verified = cpu_for_each(window, begin_checked)? + cpu_for_each(window, finish_checked)?;
    let unverified = cpu_for_each(window, begin_plain)? + lone.combining(&plain, effort)?;
    let serving = |points| cpu_for_each(window, || lone.answer(points));

    let row = |name: &str, paper, ours| (name.to_owned(), paper, ours);
    let mut rows = vec![
        row("7: hashing to the curve", 58.26, hashing),
        row("7: the client, verifying", 402.86, hashing + verified),
        row("7: the client, not verifying", 212.92, hashing + unverified),
    ];
    for (k, n, paper) in INTERPOLATIONS {
        let ours = Committee::deal(CURVE, k, n)?.combining(&plain, effort)?;
        rows.push(row(&format!("8: interpolating and unblinding, {k} of {n}"), paper, ours));
    }
    rows.push(row("9: a node, with the check point", 136.13, serving(checked.points())?));
    rows.push(row("9: a node, without it", 68.07, serving(plain.points())?));
    Ok(rows)
}

async fn requests(effort: Effort) -> Outcome<Vec<Figure>> {
    let (rig, window, mut figures) = (Rig::start().await?, effort.window(1000), Vec::new());
    let unwrap = door::evaluation(&rig, &rig.generate(CURVE, Operations::STORAGE).await?).await?;
    let page = Server::door_of(&rig).page("openapi.json");
    for has_tls in [false, true] {
        let tls = if has_tls { Some(door::require_tls(&rig).await?) } else { None };
        let (unwrap, page) = (unwrap.over(tls.as_ref()), page.over(tls.as_ref()));
        for (how, connections, paper) in [
            ("with keep-alive", Connections::Kept, 32_094.0),
            ("without it", Connections::Fresh, 6_349.0),
        ] {
            let (mut ours, mut theirs) = (Vec::new(), Vec::new());
            for _ in 0..effort.pick(5, 1) {
                ours.push(unwrap.rate_by_clock(CALLERS, connections, window).await?);
                theirs.push(page.rate_by_clock(CALLERS, connections, window / 2).await?);
            }
            let name = format!("11: unwraps{}, {how}", if has_tls { " over TLS" } else { "" });
            figures
                .push(Figure::beside(name, "/s", &ours, &theirs).paper(has_tls.then_some(paper)));
        }
    }
    Ok(figures)
}

impl Committee {
    pub(super) fn deal(curve: Curve, k: usize, n: usize) -> Outcome<Self> {
        // In range whichever end comes first.
        let private = Secret::from([&[1][..], &rand::random::<[u8; 30]>(), &[1]].concat());
        let shape = Shape::new(k, n).map_err(broken)?;
        let dealt = curve.deal_key(&private, shape, &mut rand::rng()).map_err(broken)?;
        let load = |(index, share)| {
            Ok((index, Share::load(curve, &dealt.public, index, share).map_err(broken)?))
        };
        let shares = (1..).zip(&dealt.shares).skip(n - k).map(load).collect::<Outcome<_>>()?;
        Ok(Self { key: curve.public_key_for(&private).map_err(broken)?, shares })
    }

    /// Microseconds of one node's CPU for each point of a request with so many.
    pub(super) fn serving(&self, points: usize, effort: Effort) -> Outcome<f64> {
        let wraps = self.key.wrap(points, &mut rand::rng()).into_iter();
        let request: Vec<_> = wraps.flat_map(|(wrap, _)| wrap).collect();
        Ok(cpu_for_each(effort.window(200), || self.answer(&request))? / points as f64)
    }

    fn combining(&self, request: &Unwrapping, effort: Effort) -> Outcome<f64> {
        let answer =
            |(index, share): &(u8, Share)| Ok((*index, evaluate(share, request.points())?));
        let answers = self.shares.iter().map(answer).collect::<Outcome<Vec<_>>>()?;
        let partials: Vec<_> = answers.iter().map(|(index, it)| (*index, &it[..])).collect();
        cpu_for_each(effort.window(100), || {
            request.combine(self.header(), &partials).map_err(broken)
        })
    }

    fn answer(&self, points: &[u8]) -> Outcome<Vec<u8>> {
        evaluate(&self.shares[0].1, points)
    }

    fn header(&self) -> &[u8] {
        self.shares[0].1.header()
    }
}

fn evaluate(share: &Share, points: &[u8]) -> Outcome<Vec<u8>> {
    curve::evaluate(Engine::detect(), &[(share, black_box(points))]).remove(0).map_err(broken)
}
