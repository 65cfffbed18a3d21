//! Exponentiation on vector kernels, apart from their arithmetic: which kernel takes which jobs,
//! the [`layout`] of numbers and the [`window`] and [`binary`] methods.

pub(crate) mod binary;
pub(crate) mod layout;
#[cfg(test)]
pub(crate) mod suite;
pub(crate) mod window;

use std::cmp::Reverse;

use self::window::Kernel;
use crate::{Modulus, Power, Residue};

/// The kernels take the primes of the smallest RSA key. A smaller modulus goes to AWS-LC.
pub(crate) const MIN_BITS: u32 = 1000;

/// More than the kernels' frames take, in which the compiler may have left copies of registers.
const STACK_BYTES: usize = 16 * 1024;

/// The kernels of one instruction set, each known by how many operands it takes.
pub(crate) trait Kernels: Copy {
    /// The widest comes first.
    const WIDTHS: &[usize];
    /// Those that save time on a modulus of 2048 bits or more.
    const SHARE_WIDTHS: &[usize] = Self::WIDTHS;

    /// Moduli of one class can share a pass.
    fn class(modulus: &Modulus) -> usize;
    /// The time of a pass for each bit of its longest exponent, however few jobs it has.
    fn cost(width: usize, modulus: &Modulus) -> usize;
    /// Runs from one to `width` jobs of one class.
    fn pass(self, width: usize, jobs: impl Method) -> Vec<Residue>;
}

/// Jobs, and the way to compute them on any kernel.
pub(crate) trait Method: Sized {
    /// One for each job.
    fn moduli(&self) -> impl Iterator<Item = &Modulus> + Clone;
    fn run<K: Kernel>(&self, kernel: &mut K) -> Vec<Residue>;

    /// Runs on the kernel that `new` makes for the moduli. Spare operands repeat a job.
    // Its own frame lies below the caller's, which wipes the stack.
    #[inline(never)]
    fn run_on<K: Kernel>(self, new: impl FnOnce(&[&Modulus]) -> K) -> Vec<Residue> {
        self.run(&mut new(&Vec::from_iter(self.moduli().cycle().take(K::OPERANDS))))
    }
}

/// One pass of this width, or none if the modulus is too small for the kernels.
pub(crate) fn products<K: Kernels>(
    kernels: K,
    width: usize,
    powers: binary::PublicPowers<'_>,
) -> Option<Vec<Residue>> {
    let products = (powers.modulus.bits() >= MIN_BITS).then(|| kernels.pass(width, powers));
    zeroize::zeroize_stack::<STACK_BYTES>();
    products
}

pub(crate) fn pow<K: Kernels>(kernels: K, jobs: &[Power<'_>]) -> Vec<Residue> {
    let mut results = vec![None; jobs.len()];
    for Pass { width, indexes } in plan::<K>(jobs) {
        let batch: Vec<_> = indexes.iter().map(|&index| jobs[index]).collect();
        for (index, power) in indexes.into_iter().zip(kernels.pass(width, &batch[..])) {
            results[index] = Some(power);
        }
        zeroize::zeroize_stack::<STACK_BYTES>();
    }
    let or_aws_lc =
        |(power, job): (Option<_>, &Power<'_>)| power.unwrap_or_else(|| job.on_aws_lc());
    results.into_iter().zip(jobs).map(or_aws_lc).collect()
}

struct Pass {
    width: usize,
    indexes: Vec<usize>,
}

/// The cheapest passes for the jobs that are large enough, from public sizes alone.
fn plan<K: Kernels>(jobs: &[Power<'_>]) -> Vec<Pass> {
    let class = |&index: &usize| K::class(jobs[index].modulus);
    let mut order = Vec::from_iter((0..jobs.len()).filter(|&i| jobs[i].modulus.bits() >= MIN_BITS));
    order.sort_by_key(|index| (class(index), Reverse(jobs[*index].exponent.bits())));

    let mut passes = Vec::new();
    for mut rest in order.chunk_by(|a, b| class(a) == class(b)) {
        // Entry `i` is the least cost of the last `i` jobs, and the width that it begins with.
        let mut best = vec![(0, 0)];
        for &longest in rest.iter().rev() {
            let Power { modulus, exponent, .. } = jobs[longest];
            let choices = K::WIDTHS.iter().map(|&width| {
                let (after, _) = best[best.len().saturating_sub(width)];
                (K::cost(width, modulus) * exponent.bits().max(1) + after, width)
            });
            best.push(choices.min_by_key(|&(cost, _)| cost).expect("there is a kernel"));
        }
        while !rest.is_empty() {
            let (_, width) = best[rest.len()];
            let indexes;
            (indexes, rest) = rest.split_at(width.min(rest.len()));
            passes.push(Pass { width, indexes: indexes.to_vec() });
        }
    }
    passes
}
