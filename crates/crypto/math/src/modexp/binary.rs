//! Products of powers with short public exponents, which share their squarings (Straus, 1964).

use std::iter::repeat_n;

use super::Method;
use super::window::Kernel;
use crate::vector::Lines;
use crate::{Modulus, Residue};

/// Products modulo one number, each of its own bases to the same exponents. Time depends on the
/// exponents, never on the bases.
#[derive(Clone, Copy)]
pub(crate) struct PublicPowers<'a> {
    pub(crate) modulus: &'a Modulus,
    /// For each product, a base for each exponent.
    pub(crate) bases: &'a [&'a [&'a Residue]],
    pub(crate) exponents: &'a [u64],
}

impl Method for PublicPowers<'_> {
    fn moduli(&self) -> impl Iterator<Item = &Modulus> + Clone {
        self.bases.iter().map(|_| self.modulus)
    }

    fn run<K: Kernel>(&self, kernel: &mut K) -> Vec<Residue> {
        let Self { modulus, bases, exponents } = *self;
        let for_all = |kernel: &K, number: &[u64]| kernel.lay_out(repeat_n(number, K::OPERANDS));
        let (r_squared, one) =
            (for_all(kernel, &modulus.r_squared(kernel.r_bits())), for_all(kernel, &[1]));
        let scaled = Vec::from_iter((0..exponents.len()).map(|term| {
            let operands = bases.iter().cycle().take(K::OPERANDS);
            let mut lines = kernel.lay_out(operands.map(|it| modulus.words_of(it[term])));
            kernel.multiply(&mut lines, &r_squared);
            lines
        }));

        // It stays empty until the first factor, which spares the products with one.
        let mut product = None::<Lines<K::Line>>;
        for bit in (0..u64::BITS).rev() {
            product.iter_mut().for_each(|product| kernel.square(product));
            for (base, _) in scaled.iter().zip(exponents).filter(|(_, it)| *it >> bit & 1 == 1) {
                match &mut product {
                    Some(product) => kernel.multiply(product, base),
                    None => product = Some(base.clone()),
                }
            }
        }
        let Some(mut product) = product else { return vec![modulus.one(); bases.len()] };
        kernel.multiply(&mut product, &one);
        (0..bases.len()).map(|at| kernel.decode(modulus, K::limbs_of(&product, at))).collect()
    }
}
