//! Constant-time exponentiation and prime fields on AVX-512 IFMA, in 52-bit limbs.
//! See `docs/design/kernels.md`.

#[cfg(target_arch = "x86_64")]
mod avx512;
mod carries;
mod field;
mod lanes;
#[cfg(test)]
pub(crate) mod model;
mod pair;
mod simd;
mod single;
#[cfg(test)]
mod tests;

#[cfg(target_arch = "x86_64")]
pub(crate) use avx512::Avx512;
use pair::Pair;
use simd::LANES;
pub(crate) use simd::Simd;
use single::Single;

use crate::modexp::{Kernels, Method};
use crate::{Modulus, Residue};

/// The kernels for eight powers, for two and for one, and the fields for eight points.
#[derive(Clone, Copy)]
pub(crate) struct Ifma<S>(pub(crate) S);

impl<S: Simd> Kernels for Ifma<S> {
    const WIDTHS: &[usize] = &[LANES, 2, 1];
    const SHARE_WIDTHS: &[usize] = &[LANES, 1];

    fn class(modulus: &Modulus) -> usize {
        lanes::limbs(modulus)
    }

    fn cost(width: usize, modulus: &Modulus) -> usize {
        let alone = single::cost(modulus);
        match width {
            1 => alone,
            2 if single::vectors(modulus) <= pair::MAX_VECTORS => alone * 5 / 3,
            _ => lanes::cost(modulus),
        }
    }

    fn pass(self, width: usize, jobs: impl Method) -> Vec<Residue> {
        let (s, vectors) = (self.0, jobs.moduli().map(single::vectors).max());
        match (width, vectors.expect("a pass has a job")) {
            (1, 3) => jobs.run_on(|moduli| Single::<S, 3>::new(s, moduli[0])),
            (1, 4) => jobs.run_on(|moduli| Single::<S, 4>::new(s, moduli[0])),
            (1, 5) => jobs.run_on(|moduli| Single::<S, 5>::new(s, moduli[0])),
            (1, 6) => jobs.run_on(|moduli| Single::<S, 6>::new(s, moduli[0])),
            (1, 7) => jobs.run_on(|moduli| Single::<S, 7>::new(s, moduli[0])),
            (1, 8) => jobs.run_on(|moduli| Single::<S, 8>::new(s, moduli[0])),
            (1, 9) => jobs.run_on(|moduli| Single::<S, 9>::new(s, moduli[0])),
            (1, 10) => jobs.run_on(|moduli| Single::<S, 10>::new(s, moduli[0])),
            (2, 3) => jobs.run_on(|moduli| Pair::<S, 3>::new(s, moduli)),
            (2, pair::MAX_VECTORS) => {
                jobs.run_on(|moduli| Pair::<S, { pair::MAX_VECTORS }>::new(s, moduli))
            }
            _ => jobs.run_on(|moduli| lanes::Lanes::new(s, moduli)),
        }
    }
}
