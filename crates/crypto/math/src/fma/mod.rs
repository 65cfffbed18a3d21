//! Constant-time exponentiation and prime fields on AVX2 with FMA, in signed limbs that are held in doubles.
//! See `docs/design/kernels.md`.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod columns;
mod field;
mod floats;
mod folds;
mod kernel;
mod limbs;
#[cfg(test)]
pub(crate) mod model;
#[cfg(target_arch = "x86_64")]
mod rows;
#[cfg(test)]
mod tests;

#[cfg(target_arch = "x86_64")]
pub(crate) use avx2::Avx2;
pub(crate) use floats::Floats;
use kernel::Folding;
use limbs::Format;

use crate::modexp::{Kernels, Method};
use crate::{Modulus, Residue};

/// The kernels for four powers, two and one, and the fields for four points.
#[derive(Clone, Copy)]
pub(crate) struct Fma<S>(pub(crate) S);

impl<S: Floats> Kernels for Fma<S> {
    const WIDTHS: &[usize] = &[4, 2, 1];

    fn class(modulus: &Modulus) -> usize {
        let Format { bits, reduced } = Format::of(modulus);
        bits << 8 | reduced
    }

    fn cost(width: usize, modulus: &Modulus) -> usize {
        let n = Format::of(modulus).len();
        // Fitted to times on Zen 3. The second term is the carries and the ends of rows.
        width * n * n + 15 * n
    }

    fn pass(self, width: usize, jobs: impl Method) -> Vec<Residue> {
        match width {
            1 => jobs.run_on(|moduli| Folding::<S, 1, 4>::new(self.0, moduli)),
            2 => jobs.run_on(|moduli| Folding::<S, 2, 2>::new(self.0, moduli)),
            _ => jobs.run_on(|moduli| Folding::<S, 4, 1>::new(self.0, moduli)),
        }
    }
}

/// Whether this thread rounds doubles to nearest, as these kernels need.
pub(crate) fn rounds_to_nearest() -> bool {
    let rounded =
        |fraction: f64| std::hint::black_box(1.0) + std::hint::black_box(fraction * f64::EPSILON);
    (rounded(0.25), rounded(0.75)) == (1.0, 1.0 + f64::EPSILON)
}
