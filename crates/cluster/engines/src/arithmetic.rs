//! The engines that run on the CPU, and their two kinds of job.

use std::time::Duration;

use quorate_math::p256::{PointError, Product};
use quorate_math::{Power, Residue};
use rustix::time::{ClockId, clock_gettime};

use crate::member::{Engine, Fault, Job, Kind};

/// Below this, a modulus is one of a key's primes.
const FULL_BITS: u32 = 2048;

pub(crate) type Encoded = Result<[u8; 65], PointError>;

/// What an engine on the CPU computes: modular powers and P-256 products.
pub(crate) trait Arithmetic: Send + Sync {
    fn pow(&self, jobs: &[Power<'_>]) -> Vec<Residue>;

    fn mul(&self, jobs: &[Product<'_>]) -> Vec<Encoded>;

    fn widths(&self) -> &'static [usize] {
        &[1]
    }

    /// Ends its use outside the pool too.
    fn retire(&self) {}
}

impl Arithmetic for quorate_math::Engine {
    fn pow(&self, jobs: &[Power<'_>]) -> Vec<Residue> {
        quorate_math::Engine::pow(*self, jobs)
    }

    /// Fills one pass, since a vector engine would hand a point or two to AWS-LC, and be no second
    /// opinion on it.
    fn mul(&self, jobs: &[Product<'_>]) -> Vec<Encoded> {
        let padded = jobs.iter().cycle().take(jobs.len().max(self.lanes()));
        let mut products = self.p256_mul(&Vec::from_iter(padded.copied()));
        products.truncate(jobs.len());
        products
    }

    fn widths(&self) -> &'static [usize] {
        quorate_math::Engine::widths(*self)
    }

    fn retire(&self) {
        quorate_math::Engine::retire(*self);
    }
}

impl Engine for dyn Arithmetic {
    /// The thread's own, which a busy machine does not stretch.
    fn clock() -> Duration {
        clock_gettime(ClockId::ThreadCPUTime).try_into().expect("CPU time is not negative")
    }

    fn retire(&self) {
        Arithmetic::retire(self);
    }
}

impl Job<dyn Arithmetic> for Power<'_> {
    type Output = Residue;
    const SLICE: usize = 16;

    fn kind(&self) -> Kind {
        if self.modulus.bits() < FULL_BITS { Kind::ShortPower } else { Kind::Power }
    }

    fn weight(&self) -> f64 {
        f64::from(self.modulus.bits()).powi(2) * self.exponent.bits().max(1) as f64
    }

    fn run(engine: &(dyn Arithmetic + 'static), jobs: &[Self]) -> Result<Vec<Residue>, Fault> {
        Ok(engine.pow(jobs))
    }
}

impl Job<dyn Arithmetic> for Product<'_> {
    type Output = Encoded;
    /// Some tens of times the cost of starting a thread.
    const SLICE: usize = 128;

    fn run(engine: &(dyn Arithmetic + 'static), jobs: &[Self]) -> Result<Vec<Encoded>, Fault> {
        Ok(engine.mul(jobs))
    }
}
