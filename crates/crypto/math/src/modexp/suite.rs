//! The checks that every set of [`Kernels`] must pass.

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};

use super::binary::PublicPowers;
use super::{Kernels, MIN_BITS, plan, pow};
use crate::testing::freed::{MARK, frees_a_mark};
use crate::testing::{Case, Inputs, all_ones};
use crate::{Engine, Exponent, Modulus, Power, Residue};

/// Edge operands on the kernel of `width`, filled to every degree, for moduli of one class.
pub(crate) fn edge_powers<K: Kernels>(kernels: K, width: usize, sizes: &[u32]) {
    let mut inputs = Inputs::new(sizes[0]);
    let mut cases = edge_cases(&mut inputs, sizes);
    cases.shuffle(&mut inputs.0);
    let (mut rest, mut filled) = (&cases[..], 1);
    while let Some(batch) = rest.split_off(..filled.min(rest.len())).filter(|it| !it.is_empty()) {
        check_powers(batch, |jobs| kernels.pass(width, jobs));
        filled = width.min(filled + 1);
    }
}

/// Exponents as long as shares, on every kernel.
pub(crate) fn full_length_powers<K: Kernels>(kernels: K, bits: u32) {
    let mut inputs = Inputs::new(bits);
    let cases = [331, 200].map(|extra| {
        let modulus = inputs.modulus(bits);
        let base = inputs.residue(&modulus);
        Case::new(&modulus, &base, &inputs.uniform(bits + extra), bits + extra)
    });
    for &width in K::WIDTHS {
        check_powers(&cases[..width.min(2)], |jobs| kernels.pass(width, jobs));
    }
}

/// Batches of any length and mix of sizes, drawn from each seed, against the oracle and AWS-LC.
pub(crate) fn mixed_batches<K: Kernels>(kernels: K) {
    for (seed, len) in (0..).zip((0..=17).chain([40, 100])) {
        let mut inputs = Inputs::new(seed);
        let any = inputs.0.random_range(MIN_BITS..=Modulus::MAX_BITS);
        let case = |_| {
            let sizes = [128, MIN_BITS - 1, 1024, 2047, 2048, 2048, 2049, 3000, any, any];
            let size = *sizes.choose(&mut inputs.0).unwrap();
            let (modulus, bits) = (inputs.modulus(size), inputs.0.random_range(20..40));
            Case::new(&modulus, &inputs.residue(&modulus), &inputs.uniform(bits), bits)
        };
        let cases = Vec::from_iter((0..len).map(case));
        check_powers(&cases, |jobs| pow(kernels, jobs));
        check_powers(&cases, |jobs| Engine::portable().pow(jobs));
    }
}

/// Neither the base nor the modulus, which may be a key's prime, stays in freed memory.
pub(crate) fn wiping<K: Kernels>(kernels: K) {
    // Modulo all ones, Montgomery form only rotates a number, so tables show the mark too.
    for modulus in [128, 192, 256].map(|len| [vec![0xff; len], vec![MARK; len]]).as_flattened() {
        let modulus = &Modulus::new(modulus).unwrap();
        let base = &modulus.residue(&vec![MARK; modulus.byte_len() - 1]).unwrap();
        let job = Power { modulus, base, exponent: &Exponent::new(&[1], 20).unwrap() };
        for &width in K::WIDTHS {
            assert!(!frees_a_mark(|| kernels.pass(width, &[job][..])));
        }
        let powers = PublicPowers { modulus, bases: &[&[base]], exponents: &[1] };
        assert!(!frees_a_mark(|| kernels.pass(1, powers)));
    }
}

/// The widths of the passes for jobs whose moduli and exponents have these sizes.
pub(crate) fn planned_widths<K: Kernels>(sizes: &[(u32, u32)]) -> Vec<usize> {
    let operands = Vec::from_iter(sizes.iter().map(|&(modulus_bits, exponent_bits)| {
        let modulus = Modulus::new(&all_ones(modulus_bits)).unwrap();
        (modulus.one(), modulus, Exponent::new(&[], exponent_bits).unwrap())
    }));
    let jobs = operands.iter().map(|(base, modulus, exponent)| Power { modulus, base, exponent });
    plan::<K>(&Vec::from_iter(jobs)).iter().map(|pass| pass.width).collect()
}

/// Every edge base of every edge modulus, with edge exponents in turn.
fn edge_cases(inputs: &mut Inputs, sizes: &[u32]) -> Vec<Case> {
    let mut cases = Vec::new();
    for modulus in sizes.iter().flat_map(|&bits| inputs.edge_moduli(bits)).collect::<Vec<_>>() {
        for base in inputs.edge_residues(&modulus) {
            let bits = *[0, 1, 4, 5, 6, 20, 63, 64, 65, 71].choose(&mut inputs.0).unwrap();
            let exponents = [
                vec![],
                all_ones(bits),
                all_ones(bits / 2),
                inputs.uniform(bits),
                inputs.uniform(bits),
            ];
            cases.push(Case::new(&modulus, &base, &exponents[cases.len() % 5], bits));
        }
    }
    cases
}

fn check_powers(cases: &[Case], pow: impl FnOnce(&[Power<'_>]) -> Vec<Residue>) {
    let jobs: Vec<_> = cases.iter().map(Case::job).collect();
    let expected: Vec<_> = cases.iter().map(|case| case.expected.clone()).collect();
    assert_eq!(pow(&jobs), expected, "{jobs:?}");
}
