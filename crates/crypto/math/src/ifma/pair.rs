//! Two exponentiations by turns, each on a [`Single`] of its own, as for the primes of one signature.
//!
//! A short product leaves the multipliers idle while its carries settle, and the other operand's work
//! fills that time. Longer products keep them busy alone.

use super::simd::{LANES, Line, Lines, Simd};
use super::single::Single;
use crate::modexp::layout;
use crate::modexp::window::{self, Kernel};
use crate::vector::zero_lines;
use crate::words::Words;
use crate::{Modulus, Residue};

/// The most vectors for which a pair is quicker than two lone passes.
pub(super) const MAX_VECTORS: usize = 4;

/// Two numbers of `V` lines, one after the other.
pub(super) struct Pair<S, const V: usize> {
    s: S,
    members: [Single<S, V>; 2],
}

impl<S: Simd, const V: usize> Pair<S, V> {
    pub(super) fn new(s: S, moduli: &[&Modulus]) -> Self {
        Self { s, members: [0, 1].map(|operand| Single::new(s, moduli[operand])) }
    }

    fn reduce(&mut self, out: &mut [Line]) {
        self.members.iter_mut().zip(out.chunks_exact_mut(V)).for_each(|(it, out)| it.reduce(out));
    }
}

impl<S: Simd, const V: usize> Kernel for Pair<S, V> {
    type Line = Line;
    const OPERANDS: usize = 2;
    const WINDOW: usize = Single::<S, V>::WINDOW;

    fn lines(&self) -> usize {
        2 * V
    }

    fn r_bits(&self) -> usize {
        self.members[0].r_bits()
    }

    fn encode(&self, number: &[u64]) -> Words {
        self.members[0].encode(number)
    }

    fn decode(&self, modulus: &Modulus, limbs: impl Iterator<Item = u64>) -> Residue {
        self.members[0].decode(modulus, limbs)
    }

    fn multiply(&mut self, x: &mut [Line], y: &[Line]) {
        let factors = x.chunks_exact(V).zip(y.chunks_exact(V));
        self.members.iter_mut().zip(factors).for_each(|(it, (x, y))| it.form_product(x, y));
        self.reduce(x);
    }

    fn square(&mut self, x: &mut [Line]) {
        self.members.iter_mut().zip(x.chunks_exact(V)).for_each(|(it, x)| it.form_square(x));
        self.reduce(x);
    }

    fn select(&self, out: &mut [Line], table: &[Line], indexes: &Line) {
        let indexes_of = |operand: usize| Line([indexes.0[operand]; LANES]);
        window::scan_runs::<S, V>(self.s, out, table, indexes_of);
    }

    fn lay_out<'a>(&self, numbers: impl Iterator<Item = &'a [u64]>) -> Lines {
        let mut lines = zero_lines(2 * V);
        for (own, number) in lines.chunks_exact_mut(V).zip(numbers) {
            own.copy_from_slice(&self.members[0].lay_out([number].into_iter()));
        }
        lines
    }

    fn limbs_of(lines: &[Line], operand: usize) -> impl Iterator<Item = u64> {
        layout::limbs_of(&lines[operand * V..][..V], 0, 1)
    }
}
