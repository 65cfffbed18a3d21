//! Constant-time exponentiation and prime fields on AVX-512 IFMA, in 52-bit limbs.
//! See `docs/design/kernels.md`.

#[cfg(target_arch = "x86_64")]
mod avx512;
mod field;
mod lanes;
#[cfg(test)]
pub(crate) mod model;
mod simd;
mod single;
#[cfg(test)]
mod tests;

#[cfg(target_arch = "x86_64")]
pub(crate) use avx512::Avx512;
use simd::LANES;
pub(crate) use simd::Simd;

use crate::modexp::{Kernels, window};
use crate::{Modulus, Power, Residue};

/// The kernels for eight powers and for one, and the fields for eight points.
#[derive(Clone, Copy)]
pub(crate) struct Ifma<S>(pub(crate) S);

impl<S: Simd> Kernels for Ifma<S> {
    const WIDTHS: &[usize] = &[LANES, 1];

    fn class(modulus: &Modulus) -> usize {
        lanes::limbs(modulus)
    }

    fn cost(width: usize, modulus: &Modulus) -> usize {
        if width == 1 { single::cost(modulus) } else { lanes::cost(modulus) }
    }

    fn pass(self, width: usize, jobs: &[Power<'_>]) -> Vec<Residue> {
        match width {
            1 => single::pow(self.0, jobs),
            _ => window::pow(jobs, |moduli| lanes::Lanes::new(self.0, moduli)),
        }
    }
}
