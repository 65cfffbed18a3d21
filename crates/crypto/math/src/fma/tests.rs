//! The kernels against the oracle: on the model always, and on the CPU if it has the instructions.

use std::ops::RangeInclusive;

use rand::RngExt;

use super::floats::{LANES, TILE};
use super::limbs::EXCESS_BITS;
use super::model::Model;
use super::*;
use crate::modexp::window::Kernel;
use crate::modexp::{MIN_BITS, layout, suite};
use crate::testing::{Inputs, all_ones, from_bits};
use crate::vector::model::on_model_and_cpu;
use crate::words::Words;

on_model_and_cpu!(
    crate::fma::Avx2:
    products_of_the_largest_operands_stay_in_bounds,
    powers_of_edge_operands,
    mixed_batches_keep_their_order,
    tables_and_scratch_are_wiped,
);

/// The most that a carry adds to a limb's half of the radix.
const CARRY: f64 = 256.0;

/// The sizes of modulus for each format.
fn classes() -> Vec<RangeInclusive<u32>> {
    let format = |&bits: &u32| Format::of(&Modulus::new(&all_ones(bits)).unwrap());
    let sizes = Vec::from_iter((MIN_BITS..=Modulus::MAX_BITS).map(|bits| (bits, format(&bits))));
    sizes.chunk_by(|a, b| a.1 == b.1).map(|run| run[0].0..=run[run.len() - 1].0).collect()
}

/// The size of the top limb of the largest operand, for a modulus of `bits`.
fn top_limb(format: Format, bits: u32) -> f64 {
    2f64.powi((bits as usize + EXCESS_BITS) as i32 - (format.bits * (format.reduced - 1)) as i32)
}

/// An operand whose limbs are all as large as they may be, with the signs that `is_negative` gives.
fn largest_operand(modulus: &Modulus, mut is_negative: impl FnMut(usize) -> bool) -> Words {
    let format = Format::of(modulus);
    let size = |i: usize| match i.cmp(&format.reduced) {
        std::cmp::Ordering::Less => 2f64.powi(format.bits as i32 - 1) + CARRY - i as f64,
        std::cmp::Ordering::Equal => top_limb(format, modulus.bits() - 1) - 1.0,
        std::cmp::Ordering::Greater => 0.0,
    };
    let limb = |i| if is_negative(i) { -size(i) } else { size(i) };
    Words::new((0..format.len()).map(limb).map(f64::to_bits).collect())
}

fn products_of_the_largest_operands_stay_in_bounds<S: Floats>(s: S) {
    fn check<S: Floats, const N: usize, const SPAN: usize>(
        s: S,
        moduli: &[Modulus],
        inputs: &mut Inputs,
    ) {
        let format = Format::of(&moduli[0]);
        let moduli = Vec::from_iter(&moduli[LANES - N..]);
        let mut kernel = Folding::<S, N, SPAN>::new(s, &moduli);
        let operands = [0, 1, 2, 3].map(|signs| {
            let mut is_negative = |i| [false, true, i % 2 == 0, inputs.0.random()][signs];
            let limbs = moduli.iter().map(|modulus| largest_operand(modulus, &mut is_negative));
            layout::interleave(&Vec::from_iter(limbs), kernel.lines())
        });
        let r_bits = format.r_bits() as u32;
        let r = from_bits(r_bits + 1, |bit| bit == r_bits);
        for (i, j) in (0..4).flat_map(|i| (0..=4).map(move |j| (i, j))) {
            let (a, mut x) = (&operands[i], operands[i].clone());
            match operands.get(j) {
                Some(b) => kernel.multiply(&mut x, b),
                None => kernel.square(&mut x),
            }
            for (index, modulus) in moduli.iter().enumerate() {
                let [a, b, product] = [a, operands.get(j).unwrap_or(a), &x]
                    .map(|lines| format.decode(modulus, layout::limbs_of(lines, index, N)));
                assert_eq!(modulus.mul(&product, &modulus.reduce(&r)), modulus.mul(&a, &b));
                let limbs = layout::limbs_of(&x, index, N).map(|it| f64::from_bits(it).abs());
                let limbs = Vec::from_iter(limbs);
                let (low, high) = limbs.split_at(format.reduced);
                assert!(low.iter().all(|&limb| limb <= 2f64.powi(format.bits as i32 - 1) + CARRY));
                assert!(high[0] <= top_limb(format, modulus.bits()), "{modulus:?}");
                assert!(high[1..].iter().all(|&limb| limb == 0.0), "{modulus:?}");
            }
        }
    }
    let mut inputs = Inputs::new(0);
    for class in classes() {
        let moduli = inputs.edge_moduli(*class.end());
        for check in [check::<S, 1, 4>, check::<S, 2, 2>, check::<S, 4, 1>] {
            check(s, &moduli, &mut inputs);
        }
    }
}

/// No operands can make every digit as large as it may be, so this counts each column's terms.
#[test]
fn every_column_has_room_for_the_worst_case() {
    for class in classes() {
        let format = Format::of(&Modulus::new(&all_ones(*class.end())).unwrap());
        let (len, radix) = (format.len(), 2f64.powi(format.bits as i32));
        let limb = radix / 2.0 + CARRY;
        for block in [TILE, 2 * TILE, 4 * TILE] {
            let empty = len.next_multiple_of(block) - len;
            for (tile, folds) in folds::schedule(format, block).iter().enumerate() {
                let in_column = |column| {
                    (0..len).filter(|i| (empty + i..empty + i + len).contains(&column)).count()
                };
                let product =
                    (tile * block..(tile + 1) * block).map(in_column).max().unwrap() as f64;
                let folded = folds.digits.iter().map(|digits| digits.len() as f64).sum::<f64>();
                let at_once = if folds.is_crowded { product.max(folded) } else { product + folded };
                assert!(at_once * (limb * limb + radix) < 2f64.powi(51) * radix, "{format:?}");
                let settled = len as f64 * (limb * limb / radix + 1.0);
                assert!((product + folded) * radix / 2.0 + settled < 2f64.powi(53), "{format:?}");
            }
        }
    }
}

/// The classes of the usual keys and their primes, and those on each side of the change of radix.
fn powers_of_edge_operands<S: Floats>(s: S) {
    let sizes = [1024, 1536, 2048, 2249, 2250, 3072, 4096];
    for class in classes().iter().filter(|class| sizes.iter().any(|bits| class.contains(bits))) {
        for &width in Fma::<S>::WIDTHS {
            suite::edge_powers(Fma(s), width, &[*class.start(), *class.end()]);
        }
    }
}

fn mixed_batches_keep_their_order<S: Floats>(s: S) {
    suite::mixed_batches(Fma(s));
}

fn tables_and_scratch_are_wiped<S: Floats>(s: S) {
    suite::wiping(Fma(s));
}

/// The model would take minutes over the larger sizes.
#[test]
fn full_length_exponents() {
    suite::full_length_powers(Fma(Model::default()), 1024);
    #[cfg(target_arch = "x86_64")]
    if let Some(cpu) = Avx2::detect() {
        for bits in [1024, 1536, 2048, 3072, 4096] {
            suite::full_length_powers(Fma(cpu), bits);
        }
    }
}

#[test]
fn each_number_of_jobs_gets_the_cheapest_kernels() {
    let widths = suite::planned_widths::<Fma<Model>>;
    for size in [(1024, 1024), (2048, 2248), (3072, 3272), (4096, 4296)] {
        assert_eq!(widths(&[size]), [1]);
        assert_eq!(widths(&[size; 2]), [2]);
        assert_eq!(widths(&[size; 3]), [2, 1]);
        assert_eq!(widths(&[size; 9]), [4, 4, 1]);
        assert_eq!(widths(&[size, size, (size.0, 20_000), size, size]), [1, 4]);
    }
    assert_eq!(widths(&[[(2048, 2248), (4096, 2248)]; 2].concat()).len(), 2);
    assert_eq!(widths(&[(999, 999); 4]), []);
}
