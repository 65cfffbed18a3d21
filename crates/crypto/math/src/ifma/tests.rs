//! The kernels against the oracle: on the model always, and on the CPU if it has the instructions.

use crypto_bigint::{BoxedUint, ConcatenatingMul};
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::lanes::Lanes;
use super::model::Model;
use super::simd::{LIMB_BITS, LIMB_MASK, Line};
use super::*;
use crate::modexp::window::Kernel;
use crate::modexp::{layout, suite};
use crate::testing::{Inputs, all_ones, from_bits, number, odd, remainder};
use crate::vector::model::on_model_and_cpu;
use crate::words;

/// The smallest and the largest modulus for each number of vectors, and for each number of tiles.
const SINGLE_CLASSES: [[u32; 2]; 8] = [
    [1000, 1241],
    [1242, 1657],
    [1658, 2073],
    [2074, 2489],
    [2490, 2905],
    [2906, 3321],
    [3322, 3737],
    [3738, 4096],
];
const LANE_CLASSES: [[u32; 2]; 7] = [
    [1000, 1038],
    [1039, 1558],
    [1559, 2078],
    [2079, 2598],
    [2599, 3118],
    [3119, 3638],
    [3639, 4096],
];

on_model_and_cpu!(
    crate::ifma::Avx512:
    carries_cross_any_run_of_lanes,
    one_operand_products_stay_in_bounds,
    lane_products_stay_in_bounds,
    one_operand_powers_of_edge_operands,
    paired_powers_of_edge_operands,
    lane_powers_of_edge_operands,
    full_length_exponents,
    mixed_batches_keep_their_order,
    tables_and_scratch_are_wiped,
);

/// Random limbs almost never make a carry ripple, so these are built to.
fn carries_cross_any_run_of_lanes<S: Simd>(s: S) {
    fn check<S: Simd, const V: usize>(s: S, lanes: &[u64]) {
        let mut carries = super::carries::Carries::new(s);
        let out: [Line; V] =
            std::array::from_fn(|v| s.store(carries.settle(s.load(&Line(lanes.as_chunks().0[v])))));
        let left = s.store(carries.rest());
        let mut carry = 0;
        for (limb, lane) in out.iter().flat_map(|line| line.0).zip(lanes) {
            assert_eq!(limb, (lane + carry) & LIMB_MASK, "{lanes:x?}");
            carry = (lane + carry) >> LIMB_BITS;
        }
        assert_eq!(left.0, [carry, 0, 0, 0, 0, 0, 0, 0], "{lanes:x?}");
    }
    let mut rng = Inputs::new(0).0;
    let others =
        [0, 1, LIMB_MASK - 1, LIMB_MASK + 1, 2 * LIMB_MASK, 2 * LIMB_MASK + 1, (1 << 61) - 1];
    for round in 0..3000 {
        let lanes: [u64; 80] = std::array::from_fn(|_| match rng.random_ratio(1, 1 + round % 60) {
            true => *others.choose(&mut rng).unwrap(),
            false => LIMB_MASK,
        });
        check::<S, 5>(s, &lanes);
        check::<S, 8>(s, &lanes);
        check::<S, 10>(s, &lanes);
    }
}

/// Operands up to `multiple·N`, the most that a kernel accepts.
fn extreme_operands(inputs: &mut Inputs, modulus: &Modulus, multiple: u64) -> [BoxedUint; 6] {
    let largest = bound(modulus, multiple).wrapping_sub(BoxedUint::one());
    let bits = largest.bit_width() - 1;
    let [one, ones, runs, uniform] =
        [vec![1], all_ones(bits), inputs.runs(bits), inputs.uniform(bits)].map(|be| number(&be));
    [BoxedUint::zero(), one, ones, runs, uniform, largest]
}

fn bound(modulus: &Modulus, multiple: u64) -> BoxedUint {
    odd(modulus).concatenating_mul(&BoxedUint::from(multiple))
}

/// Checks that `limbs` are `a·b/2^r_bits`, and below `multiple·N`.
fn check_product(
    modulus: &Modulus,
    [a, b]: [&BoxedUint; 2],
    limbs: &[u64],
    r_bits: usize,
    multiple: u64,
) {
    assert!(limbs.iter().all(|&limb| limb <= LIMB_MASK));
    let result = BoxedUint::from_words(words::pack(limbs.iter().copied(), LIMB_BITS, 66).to_vec());
    assert!(result < bound(modulus, multiple), "{modulus:?}");
    let r = number(&from_bits(r_bits as u32 + 1, |bit| bit == r_bits as u32));
    let [left, right] = [result.concatenating_mul(&r), a.concatenating_mul(b)];
    assert_eq!(remainder(&left, modulus), remainder(&right, modulus), "{modulus:?}");
}

fn one_operand_products_stay_in_bounds<S: Simd>(s: S) {
    fn check<S: Simd, const V: usize>(s: S) {
        let mut inputs = Inputs::new(V as u32);
        for modulus in SINGLE_CLASSES[V - 3].map(|bits| inputs.edge_moduli(bits)).as_flattened() {
            assert_eq!(single::vectors(modulus), V);
            let mut kernel = Single::<S, V>::new(s, modulus);
            let operands = extreme_operands(&mut inputs, modulus, 128);
            for (a, b) in operands.iter().flat_map(|a| operands.iter().map(move |b| (a, b))) {
                let mut x = kernel.lay_out([a.as_words()].into_iter());
                let y = kernel.lay_out([b.as_words()].into_iter());
                match std::ptr::eq(a, b) {
                    true => kernel.square(&mut x),
                    false => kernel.multiply(&mut x, &y),
                }
                let limbs: Vec<u64> = x.iter().flat_map(|line| line.0).collect();
                check_product(modulus, [a, b], &limbs, kernel.r_bits(), 8 * V as u64 + 2);
            }
        }
    }
    for check in [
        check::<S, 3>,
        check::<S, 4>,
        check::<S, 5>,
        check::<S, 6>,
        check::<S, 7>,
        check::<S, 8>,
        check::<S, 9>,
        check::<S, 10>,
    ] {
        check(s);
    }
}

fn lane_products_stay_in_bounds<S: Simd>(s: S) {
    let mut inputs = Inputs::new(0);
    for class in LANE_CLASSES {
        let moduli = class.map(|bits| inputs.edge_moduli(bits));
        let moduli: [&Modulus; LANES] = std::array::from_fn(|lane| &moduli.as_flattened()[lane]);
        let mut kernel = Lanes::new(s, &moduli);
        let operands = moduli.map(|modulus| extreme_operands(&mut inputs, modulus, 2));
        let lines: [_; 6] =
            std::array::from_fn(|i| kernel.lay_out(operands.iter().map(|of| of[i].as_words())));
        for (i, j) in (0..6).flat_map(|i| (0..6).map(move |j| (i, j))) {
            let mut x = lines[i].clone();
            match i == j {
                true => kernel.square(&mut x),
                false => kernel.multiply(&mut x, &lines[j]),
            }
            for (lane, modulus) in moduli.into_iter().enumerate() {
                let limbs: Vec<u64> = layout::limbs_of(&x, lane, LANES).collect();
                let factors = [&operands[lane][i], &operands[lane][j]];
                check_product(modulus, factors, &limbs, kernel.r_bits(), 2);
            }
        }
    }
}

fn one_operand_powers_of_edge_operands<S: Simd>(s: S) {
    SINGLE_CLASSES.iter().for_each(|class| suite::edge_powers(Ifma(s), 1, class));
}

fn paired_powers_of_edge_operands<S: Simd>(s: S) {
    // The last has moduli that alone would take three vectors and four.
    for sizes in [SINGLE_CLASSES[0], SINGLE_CLASSES[1], LANE_CLASSES[1]] {
        suite::edge_powers(Ifma(s), 2, &sizes);
    }
}

fn lane_powers_of_edge_operands<S: Simd>(s: S) {
    LANE_CLASSES.iter().for_each(|class| suite::edge_powers(Ifma(s), LANES, class));
}

fn full_length_exponents<S: Simd>(s: S) {
    for bits in [1024, 2048, 3072, 4096] {
        suite::full_length_powers(Ifma(s), bits);
    }
}

fn mixed_batches_keep_their_order<S: Simd>(s: S) {
    suite::mixed_batches(Ifma(s));
}

fn tables_and_scratch_are_wiped<S: Simd>(s: S) {
    suite::wiping(Ifma(s));
}

#[test]
fn lanes_are_used_only_when_they_save_time() {
    let widths = suite::planned_widths::<Ifma<Model>>;
    for bits in [2048, 3072, 4096] {
        let share = (bits, bits + 200);
        assert_eq!(widths(&[share; 5]), [1; 5]);
        assert_eq!(widths(&[share; 17]), [8, 8, 1]);
        assert_eq!(widths(&[&[share; 8][..], &[(bits, 20_000)]].concat()), [1, 8]);
    }
    assert_eq!(widths(&[[(2048, 2248), (4096, 2248)]; 4].concat()), [1; 8]);
    assert_eq!(widths(&[(999, 999); 8]), []);
    assert_eq!(widths(&[(1024, 1024); 10]), [8, 2]);
    assert_eq!(widths(&[(1536, 1536); 2]), [2]);
    assert_eq!(widths(&[(1024, 1024); 3]), [2, 1]);
    assert_eq!(widths(&[(1024, 1024); 4]), [8]);
}
