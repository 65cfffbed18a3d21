//! A product of powers with short public exponents, which share their squarings (Straus, 1964).

use super::Method;
use super::window::Kernel;
use crate::{Modulus, Residue};

/// Bases of one modulus, each with its exponent. Time depends on the exponents, never on the bases.
#[derive(Clone, Copy)]
pub(crate) struct PublicPowers<'a> {
    pub(crate) modulus: &'a Modulus,
    pub(crate) terms: &'a [(&'a Residue, u64)],
}

impl Method for PublicPowers<'_> {
    fn moduli(&self) -> impl Iterator<Item = &Modulus> + Clone {
        [self.modulus].into_iter()
    }

    fn run<K: Kernel>(&self, kernel: &mut K) -> Vec<Residue> {
        let Self { modulus, terms } = *self;
        let lay_out = |kernel: &K, number: &[u64]| kernel.lay_out([number].into_iter());
        let r_squared = lay_out(kernel, &modulus.r_squared(kernel.r_bits()));
        let mut scaled = |number: &[u64]| {
            let mut lines = lay_out(kernel, number);
            kernel.multiply(&mut lines, &r_squared);
            lines
        };
        let bases = Vec::from_iter(terms.iter().map(|(base, _)| scaled(modulus.words_of(base))));
        let mut product = scaled(&[1]);

        let any = terms.iter().fold(0, |any, (_, exponent)| any | exponent);
        for bit in (0..u64::BITS - any.leading_zeros()).rev() {
            kernel.square(&mut product);
            for (base, _) in bases.iter().zip(terms).filter(|(_, term)| term.1 >> bit & 1 == 1) {
                kernel.multiply(&mut product, base);
            }
        }
        let one = lay_out(kernel, &[1]);
        kernel.multiply(&mut product, &one);
        vec![kernel.decode(modulus, K::limbs_of(&product, 0))]
    }
}
