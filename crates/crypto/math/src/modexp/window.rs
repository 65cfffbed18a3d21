//! Fixed-window exponentiation, shared by all kernels.

use zeroize::Zeroizing;

use super::{Method, layout};
use crate::vector::{Lines, VectorLine, Vectors, unroll, zero_lines};
use crate::words::{self, Words};
use crate::{Modulus, Power, Residue};

/// Montgomery multiplication on numbers whose limbs are [interleaved](layout::interleave).
///
/// Results are congruent to `x·y/R` and small enough to be operands, but may exceed the modulus.
pub(crate) trait Kernel {
    type Line: VectorLine;
    /// The numbers that are multiplied at once, each with its own modulus.
    const OPERANDS: usize;
    /// Exponent bits for each multiplication.
    const WINDOW: usize;

    /// The lines that those numbers take together.
    fn lines(&self) -> usize;
    /// `R` is two to this power.
    fn r_bits(&self) -> usize;
    /// The limbs of a number below the modulus.
    fn encode(&self, number: &[u64]) -> Words;
    /// The residue of a result.
    fn decode(&self, modulus: &Modulus, limbs: impl Iterator<Item = u64>) -> Residue;

    fn multiply(&mut self, x: &mut [Self::Line], y: &[Self::Line]);
    fn square(&mut self, x: &mut [Self::Line]);
    /// Calls [`scan`] with a run of lines that suits the layout.
    fn select(&self, out: &mut [Self::Line], table: &[Self::Line], indexes: &Self::Line);

    /// Encodes and interleaves one number for each operand.
    fn lay_out<'a>(&self, numbers: impl Iterator<Item = &'a [u64]>) -> Lines<Self::Line> {
        layout::interleave(&Vec::from_iter(numbers.map(|it| self.encode(it))), self.lines())
    }

    /// The limbs of one operand of what [`Self::lay_out`] made.
    fn limbs_of(lines: &[Self::Line], operand: usize) -> impl Iterator<Item = u64> {
        layout::limbs_of(lines, operand, Self::OPERANDS)
    }
}

impl Method for &[Power<'_>] {
    fn moduli(&self) -> impl Iterator<Item = &Modulus> + Clone {
        self.iter().map(|job| job.modulus)
    }

    fn run<K: Kernel>(&self, kernel: &mut K) -> Vec<Residue> {
        pow(self, kernel)
    }
}

/// Runs up to `K::OPERANDS` jobs.
///
/// The same operations touch the same addresses for all exponents of one stated size.
fn pow<K: Kernel>(jobs: &[Power<'_>], kernel: &mut K) -> Vec<Residue> {
    let operands = Vec::from_iter(jobs.iter().cycle().take(K::OPERANDS));
    let one = kernel.lay_out(operands.iter().map(|_| &[1][..]));
    let table = table_of_powers(kernel, &operands, &one);
    let (mut power, mut factor) = (one.clone(), one.clone());
    let mut digits = Zeroizing::new(K::Line::default());

    let bits = jobs.iter().fold(1, |bits, job| bits.max(job.exponent.bits()));
    for (round, start) in (0..bits).step_by(K::WINDOW).rev().enumerate() {
        for (lane, digit) in digits.lanes_mut().iter_mut().enumerate() {
            *digit = words::field(operands[lane % K::OPERANDS].exponent.words(), start, K::WINDOW);
        }
        kernel.select(&mut factor, &table, &digits);
        if round == 0 {
            power.copy_from_slice(&factor);
            continue;
        }
        for _ in 0..K::WINDOW {
            kernel.square(&mut power);
        }
        kernel.multiply(&mut power, &factor);
    }
    kernel.multiply(&mut power, &one);
    let result =
        |(index, job): (usize, &Power<'_>)| kernel.decode(job.modulus, K::limbs_of(&power, index));
    jobs.iter().enumerate().map(result).collect()
}

/// `base^i·R` for every digit `i`, one after another.
fn table_of_powers<K: Kernel>(
    kernel: &mut K,
    operands: &[&Power<'_>],
    one: &[K::Line],
) -> Lines<K::Line> {
    let base = kernel.lay_out(operands.iter().map(|job| job.modulus.words_of(job.base)));
    let r_squared =
        Vec::from_iter(operands.iter().map(|job| job.modulus.r_squared(kernel.r_bits())));
    let r_squared = kernel.lay_out(r_squared.iter().map(|number| &number[..]));
    let len = kernel.lines();
    let mut table = zero_lines(len << K::WINDOW);
    for digit in 0..1 << K::WINDOW {
        let (earlier, rest) = table.split_at_mut(digit * len);
        let (entry, power) = (&mut rest[..len], |digit: usize| &earlier[digit * len..][..len]);
        if digit < 2 {
            entry.copy_from_slice([one, &base][digit]);
            kernel.multiply(entry, &r_squared);
        } else if digit % 2 == 0 {
            entry.copy_from_slice(power(digit / 2));
            kernel.square(entry);
        } else {
            entry.copy_from_slice(power(digit - 1));
            kernel.multiply(entry, power(1));
        }
    }
    table
}

/// Gives each lane of `out` the entry that its index names, reading all of the table.
///
/// An entry is as long as `out`, which is a multiple of `RUN` lines. An index that names no entry
/// gives zeros.
pub(crate) fn scan<S: Vectors, const RUN: usize>(
    s: S,
    out: &mut [S::Line],
    table: &[S::Line],
    indexes: &S::Line,
) {
    scan_runs::<S, RUN>(s, out, table, |_| *indexes);
}

/// As [`scan`], with other indexes for each run of `RUN` lines.
pub(crate) fn scan_runs<S: Vectors, const RUN: usize>(
    s: S,
    out: &mut [S::Line],
    table: &[S::Line],
    indexes_of: impl Fn(usize) -> S::Line,
) {
    let (out, table) = (out.as_chunks_mut::<RUN>().0, table.as_chunks::<RUN>().0);
    s.run(
        #[inline(always)]
        || {
            let runs = out.len();
            for (run, out) in out.iter_mut().enumerate() {
                let indexes = s.load(&indexes_of(run));
                let (mut found, mut index) = ([s.splat(0); RUN], s.splat(0));
                for entry in table.chunks_exact(runs) {
                    let mask = s.hidden_equal(index, indexes);
                    unroll!(for i in 0..RUN => {
                        found[i] = s.or(found[i], s.and(mask, s.load(&entry[run][i])));
                    });
                    index = s.add(index, s.splat(1));
                }
                unroll!(for i in 0..RUN => out[i] = s.store(found[i]));
            }
        },
    );
}
