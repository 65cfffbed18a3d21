//! The engines that run on the CPU, and their kinds of job.

use std::time::Duration;

use quorate_math::p256::{PointError, Product};
use quorate_math::{Power, Residue, curve25519};
use rustix::time::{ClockId, clock_gettime};

use crate::member::{Engine, Fault, Job, Kind};

/// Below this, a modulus is one of a key's primes.
const FULL_BITS: u32 = 2048;

pub(crate) type Encoded = Result<[u8; 65], PointError>;
/// A product in one of the groups on Curve25519.
pub(crate) type Product25519<'a> = (curve25519::Group, curve25519::Product<'a>);

/// What an engine on the CPU computes: modular powers, and products on P-256 and Curve25519.
pub(crate) trait Arithmetic: Send + Sync {
    fn pow(&self, jobs: &[Power<'_>]) -> Vec<Residue>;

    fn mul(&self, jobs: &[Product<'_>]) -> Vec<Encoded>;

    /// An engine with no kernel for this curve uses `curve25519-dalek`.
    fn mul_25519(
        &self,
        group: curve25519::Group,
        jobs: &[curve25519::Product<'_>],
    ) -> Vec<Option<[u8; 32]>> {
        quorate_math::Engine::portable().curve25519_mul(group, jobs)
    }

    fn share_widths(&self) -> &'static [usize] {
        &[1]
    }

    /// Ends its use outside the pool too.
    fn retire(&self) {}
}

impl Arithmetic for quorate_math::Engine {
    fn pow(&self, jobs: &[Power<'_>]) -> Vec<Residue> {
        quorate_math::Engine::pow(*self, jobs)
    }

    fn mul(&self, jobs: &[Product<'_>]) -> Vec<Encoded> {
        padded(self.lanes(), jobs, |jobs| self.p256_mul(jobs))
    }

    fn mul_25519(
        &self,
        group: curve25519::Group,
        jobs: &[curve25519::Product<'_>],
    ) -> Vec<Option<[u8; 32]>> {
        padded(self.lanes(), jobs, |jobs| self.curve25519_mul(group, jobs))
    }

    fn share_widths(&self) -> &'static [usize] {
        quorate_math::Engine::share_widths(*self)
    }

    fn retire(&self) {
        quorate_math::Engine::retire(*self);
    }
}

/// Fills the last pass, since a vector engine would hand a point or two to the portable one, and be no
/// second opinion on it.
fn padded<J: Copy, T>(lanes: usize, jobs: &[J], run: impl FnOnce(&[J]) -> Vec<T>) -> Vec<T> {
    let mut products =
        run(&Vec::from_iter(jobs.iter().copied().cycle().take(jobs.len().next_multiple_of(lanes))));
    products.truncate(jobs.len());
    products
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

impl Job<dyn Arithmetic> for Product25519<'_> {
    type Output = Option<[u8; 32]>;
    const SLICE: usize = <Product<'_> as Job<dyn Arithmetic>>::SLICE;

    fn kind(&self) -> Kind {
        Kind::Product25519
    }

    fn run(engine: &(dyn Arithmetic + 'static), jobs: &[Self]) -> Result<Vec<Self::Output>, Fault> {
        let runs = jobs.chunk_by(|a, b| a.0 == b.0);
        let products = runs
            .flat_map(|run| engine.mul_25519(run[0].0, &Vec::from_iter(run.iter().map(|it| it.1))));
        Ok(products.collect())
    }
}
