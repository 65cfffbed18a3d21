//! The arithmetic of the data path, for each kind of key.

use std::ops::Range;
use std::sync::Arc;

use quorate_engines::{Pool, Scrutiny, Withheld};
use quorate_math::Engine;
use quorate_protocol::{curve, rsa};
use quorate_wire::pb::{self, Refusal};
use rand::SeedableRng;
use rand::rngs::{StdRng, SysRng};

use crate::shares::Share;
use crate::whole::Whole;

/// One operation that a caller is entitled to.
pub(crate) struct Work {
    /// A lent key has none.
    pub(crate) share: Option<Arc<Share>>,
    pub(crate) task: Task,
    pub(crate) prove: bool,
}

/// The arithmetic of one request, with the secret that it needs.
pub(crate) enum Task {
    Rsa(Arc<rsa::Share>, rsa::Block),
    /// A whole RSA key, which gives the result itself rather than a partial.
    Root(Arc<Whole>, rsa::Block),
    /// Blinded points, not yet checked.
    Curve(Arc<curve::Share>, Vec<u8>),
}

type Value = Result<Vec<u8>, Refusal>;

/// The products of several requests on one curve, and which of them go to each.
struct Products<'a, J> {
    jobs: Vec<J>,
    requests: Vec<(Range<usize>, &'a mut Value)>,
}

/// Does several callers' work in the same lanes. Work with a bad input fails alone.
pub(crate) fn perform(pool: &Pool, batch: &[&Work]) -> Vec<Result<pb::Partial, Refusal>> {
    let scrutiny = if batch.iter().any(|it| it.prove) { Scrutiny::Full } else { Scrutiny::Usual };
    let mut values: Vec<Value> = vec![Err(Refusal::Malformed); batch.len()];
    let (mut powers, mut roots) = (Vec::new(), Vec::new());
    let (mut of_powers, mut of_roots) = (Vec::new(), Vec::new());
    let (mut on_p256, mut on_25519) = (Products::new(), Products::new());
    for (work, value) in batch.iter().zip(&mut values) {
        match &work.task {
            Task::Rsa(share, block) => {
                powers.push(share.power(block));
                of_powers.push(value);
            }
            Task::Root(whole, block) => {
                let Some(key) = whole.key() else { continue };
                roots.push((key, block));
                of_roots.push(value);
            }
            Task::Curve(share, points) => match (share.p256_products(points), share.anchor()) {
                (None, _) => match share.curve25519_products(points) {
                    Some(Ok(own)) => on_25519.add(own, value),
                    Some(Err(_)) => {}
                    None => *value = on_another_curve(share, points),
                },
                (Some(Err(_)), _) => {}
                (Some(Ok(own)), Some(anchor)) => {
                    let sums = pool.mul_confined(anchor, &Vec::from_iter(own), scrutiny);
                    *value = sums.map_err(withheld).and_then(|it| it.or(Err(Refusal::Malformed)));
                }
                (Some(Ok(own)), None) => on_p256.add(own, value),
            },
        }
    }

    let powers = pool.pow(&powers, scrutiny).map_err(withheld);
    for (at, value) in of_powers.into_iter().enumerate() {
        *value = powers.as_ref().map(|all| all[at].to_be_bytes()).map_err(|why| *why);
    }
    for (root, value) in pool.roots(&roots).into_iter().zip(of_roots) {
        *value = root.map_err(withheld);
    }
    on_p256.answer(|jobs| Ok(pool.mul(jobs, scrutiny)?.into_iter().map(Result::ok).collect()));
    on_25519.answer(|jobs| pool.mul_25519(jobs, scrutiny));
    let finish = |(work, value): (&&Work, Value)| work.partial(value?).ok_or(Refusal::Malformed);
    batch.iter().zip(values).map(finish).collect()
}

impl<'a, J> Products<'a, J> {
    fn new() -> Self {
        Self { jobs: Vec::new(), requests: Vec::new() }
    }

    fn add(&mut self, own: impl ExactSizeIterator<Item = J>, value: &'a mut Value) {
        self.requests.push((self.jobs.len()..self.jobs.len() + own.len(), value));
        self.jobs.extend(own);
    }

    fn answer<const LEN: usize>(
        self,
        run: impl FnOnce(&[J]) -> Result<Vec<Option<[u8; LEN]>>, Withheld>,
    ) {
        let products = run(&self.jobs).map_err(withheld);
        for (own, value) in self.requests {
            *value = products.as_ref().map_err(|why| *why).and_then(|all| {
                let points = all[own].iter().copied().collect::<Option<Vec<_>>>();
                points.map(Vec::into_flattened).ok_or(Refusal::Malformed)
            });
        }
    }
}

/// Answers on P-384 or GOST's curve. Each has one implementation, so the pool has no choice to make.
fn on_another_curve(share: &curve::Share, points: &[u8]) -> Value {
    curve::evaluate(Engine::portable(), &[(share, points)]).remove(0).or(Err(Refusal::Malformed))
}

fn withheld(Withheld: Withheld) -> Refusal {
    Refusal::NoEngine
}

impl Work {
    pub(crate) fn needs_hsm(&self) -> bool {
        matches!(&self.task, Task::Curve(share, _) if share.anchor().is_some())
    }

    fn partial(&self, value: Vec<u8>) -> Option<pb::Partial> {
        let header = match &self.task {
            Task::Rsa(share, _) => share.header(),
            Task::Root(..) => &[],
            Task::Curve(share, _) => share.header(),
        };
        let mut partial = pb::Partial { header: header.to_vec(), value, ..Default::default() };
        let Some(held) = &self.share else { return Some(partial) };
        (partial.sharing, partial.placement, partial.epoch) =
            (held.sharing.to_vec(), held.placement, held.epoch);
        if self.prove {
            // Seeded afresh: a thief who could foresee a proof's nonce would learn the share.
            let rng = &mut StdRng::try_from_rng(&mut SysRng).ok()?;
            partial.proof = match &self.task {
                Task::Rsa(share, block) => share.prove(block, &partial.value, rng).ok()?,
                Task::Curve(share, points) if !self.needs_hsm() => {
                    share.prove(points, &partial.value, rng).ok()?
                }
                // Its commitments still count towards judging the others' proofs.
                _ => Vec::new(),
            };
            partial.commitments = held.commitments.to_vec();
        }
        Some(partial)
    }
}
