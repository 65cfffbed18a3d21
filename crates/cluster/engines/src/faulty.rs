//! An engine that lies, for tests. A release build does not have it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use quorate_math::p256::{Point, Product};
use quorate_math::{Power, Residue};

use crate::arithmetic::{Arithmetic, Encoded};

/// Holds the `n` for which a node's first engine corrupts every `n`-th result.
const VARIABLE: &str = "QUORATE_TEST_FAULTY_ENGINE";

/// An engine that spoils one result in each `period`.
pub(crate) struct Faulty {
    honest: Arc<dyn Arithmetic>,
    period: u64,
    results: AtomicU64,
}

impl Faulty {
    pub(crate) fn wrap(honest: Arc<dyn Arithmetic>, period: u64) -> Arc<dyn Arithmetic> {
        Arc::new(Self { honest, period, results: AtomicU64::new(0) })
    }

    pub(crate) fn if_asked_for(honest: Arc<dyn Arithmetic>) -> Arc<dyn Arithmetic> {
        match std::env::var(VARIABLE).ok().and_then(|period| period.parse().ok()) {
            Some(period) => Self::wrap(honest, period),
            None => honest,
        }
    }

    fn is_due(&self) -> bool {
        (self.results.fetch_add(1, Ordering::Relaxed) + 1).is_multiple_of(self.period)
    }
}

impl Arithmetic for Faulty {
    fn pow(&self, jobs: &[Power<'_>]) -> Vec<Residue> {
        let spoil = |(power, job): (Residue, &Power<'_>)| match self.is_due() {
            true => job.modulus.add(&power, &job.modulus.one()),
            false => power,
        };
        self.honest.pow(jobs).into_iter().zip(jobs).map(spoil).collect()
    }

    /// The wrong result is on the curve.
    fn mul(&self, jobs: &[Product<'_>]) -> Vec<Encoded> {
        let spoil = |product: Encoded| match self.is_due() {
            true => Ok(Point::decode(&product?)?.negate().encode().expect("it was decoded")),
            false => product,
        };
        self.honest.mul(jobs).into_iter().map(spoil).collect()
    }

    fn share_widths(&self) -> &'static [usize] {
        self.honest.share_widths()
    }
}
