//! The kernel against the oracle and AWS-LC: on the model always, and on the CPU if it can.

use crypto_bigint::{U256, U320};
use rand::seq::{IndexedRandom, SliceRandom};

use super::field::Element;
use super::*;
use crate::ifma::model::Model;
use crate::ifma::simd::LIMB_MASK;
use crate::testing::Inputs;
use crate::testing::curve::{self, Affine, Case, N, P, bad_points, bytes, point_with_small_y};
use crate::testing::freed::{MARK, frees_a_mark};
use crate::vector::model::on_model_and_cpu;

on_model_and_cpu!(
    crate::ifma::Avx512:
    field_operations_hold_at_their_bounds,
    scalars_that_break_incomplete_formulas,
    every_digit_in_every_window,
    edge_coordinates_go_in_and_come_out,
    bad_points_spoil_no_other_lane_or_pass,
    batches_of_any_length_keep_their_order,
    tables_and_results_are_wiped,
);

/// Neighbours that share a point go through the comb as well.
fn check<S: Simd>(s: S, cases: &[Case]) {
    let jobs: Vec<_> = cases.iter().map(Case::job).collect();
    let outcomes = mul(s, &jobs);
    assert_eq!(outcomes.len(), cases.len());
    for (outcome, case) in outcomes.into_iter().zip(cases) {
        assert_eq!(outcome, case.expected, "{:02x?} times {:02x?}", case.point, case.scalar);
        assert_eq!(outcome, case.job().on_aws_lc());
    }
    for run in cases.chunk_by(|a, b| a.point == b.point).filter(|run| run.len() > 1) {
        let scalars: Vec<_> = run.iter().map(|case| &case.scalar).collect();
        let expected: Vec<_> = run.iter().map(|case| case.expected).collect();
        assert_eq!(mul_base(s, &run[0].point, &scalars), expected);
    }
}

/// Quicker than the oracle, for long lists.
fn by_aws_lc(point: Affine, scalar: [u8; 32]) -> Case {
    let point = point.encode().to_vec();
    Case { expected: Product { point: &point, scalar: &scalar }.on_aws_lc(), point, scalar }
}

fn field_operations_hold_at_their_bounds<S: Simd>(s: S) {
    let (p, mut inputs) = (P.resize::<{ U320::LIMBS }>(), Inputs::new(0));
    let mut values = vec![];
    for multiple in 0..16u8 {
        let (start, power) = (p.wrapping_mul(&U320::from(multiple)), U320::from(multiple).shl(256));
        let end = start.wrapping_add(&p);
        values.extend([start, start.wrapping_add(&U320::ONE), end.wrapping_sub(&U320::ONE), end]);
        values.extend([power, power.saturating_sub(&U320::ONE)]);
        values.push(U320::from_be_slice(&inputs.runs(320)).shr(61));
    }
    let stored = |values: [U320; LANES]| -> Stored {
        array::from_fn(|i| {
            Line(values.map(|v| words::field(v.as_words(), LIMB_BITS * i, LIMB_BITS)))
        })
    };
    let residue = |value: U320| curve::Element::new(&value.rem(&P.to_nz().unwrap()));
    let over_r = residue(U320::ONE.shl(260)).invert_vartime().unwrap();

    for _ in 0..500 {
        let [a, b] = [(); 2].map(|()| array::from_fn(|_| *values.choose(&mut inputs.0).unwrap()));
        let (x, y, mut out) = (stored(a), stored(b), [Stored::default(); 4]);
        s.run(
            #[inline(always)]
            || {
                let (x, y) = (Element::load(s, &x, 16), Element::load(s, &y, 16));
                x.canonical().store(&mut out[0], 1);
                (x - y.twice()).canonical().store(&mut out[1], 1);
                (x * y).reduce().canonical().store(&mut out[2], 1);
                (x.square() - (x * y).twice()).reduce().canonical().store(&mut out[3], 1);
            },
        );
        assert!(out.as_flattened().iter().flat_map(|line| line.0).all(|limb| limb <= LIMB_MASK));
        for lane in 0..LANES {
            let (a, b) = (residue(a[lane]), residue(b[lane]));
            let expected = [a, a - b - b, a * b * over_r, a * (a - b - b) * over_r];
            for (out, expected) in out.iter().zip(expected) {
                let limbs = words::pack(out.iter().map(|line| line.0[lane]), LIMB_BITS, 5);
                assert_eq!(limbs[..], expected.retrieve().resize::<5>().as_words()[..]);
            }
        }
    }
}

/// A plain ladder meets the identity near zero, and a doubling at `n - 2d` for a last digit `-d`.
/// This one changes sign at `n/2`, and reduces at `n`.
fn scalars_that_break_incomplete_formulas<S: Simd>(s: S) {
    let point = Affine::random(&mut Inputs::new(1));
    let mut cases = vec![];
    for centre in [U256::ZERO, N, N.shr(1), U256::ONE.shl(255), U256::ONE.shl(254)] {
        for distance in (0..=66u8).map(U256::from) {
            let scalars = [centre.wrapping_add(&distance), centre.wrapping_sub(&distance)];
            cases.extend(scalars.map(|k| Case::new(point, &k)));
        }
    }
    check(s, &cases);
}

/// Digits that stand alone, after any number of zeros, and scalars made of long runs.
fn every_digit_in_every_window<S: Simd>(s: S) {
    let mut inputs = Inputs::new(2);
    let point = Affine::random(&mut inputs);
    let alone = |shift| (1..=32u8).map(move |digit| bytes(&U256::from(digit).shl(shift)));
    let runs = (0..64).map(|_| inputs.runs(256).try_into().unwrap());
    let scalars = (0..256).step_by(5).flat_map(alone).chain(runs);
    check(s, &scalars.map(|k| by_aws_lc(point, k)).collect::<Vec<_>>());
}

fn edge_coordinates_go_in_and_come_out<S: Simd>(s: S) {
    let mut inputs = Inputs::new(3);
    let near_ends = (0..8u8).map(U256::from).flat_map(|x| [x, P.wrapping_sub(&x)]);
    let near_limbs = (1..5).flat_map(|i| [U256::ONE.shl(52 * i), U256::MAX.shr(256 - 52 * i)]);
    let points = near_ends.chain(near_limbs).filter_map(|x| Affine::lift(&x));
    let mut cases = vec![];
    for point in points.chain([point_with_small_y()]).flat_map(|point| [point, point.negate()]) {
        let k = U256::from_be_slice(&inputs.uniform(256));
        let inverse = k.invert_odd_mod(&N.to_odd().unwrap()).unwrap();
        let back = Case::new(point.mul(&k), &inverse);
        assert_eq!(back.expected, Ok(point.encode()));
        cases.extend([
            Case::new(point, &U256::ONE),
            Case::new(point, &k),
            back,
            Case::new(point, &N),
        ]);
    }
    check(s, &cases);
}

/// Passes share an inversion, and a bad point or a zero scalar can end with `Z = 0`.
fn bad_points_spoil_no_other_lane_or_pass<S: Simd>(s: S) {
    let mut inputs = Inputs::new(4);
    let good: Vec<_> = (0..2 * LANES + 3).map(|_| Case::random(&mut inputs)).collect();
    let mut bad = bad_points(&mut inputs);
    check(s, &bad);
    bad.push(Case::new(Affine::random(&mut inputs), &U256::ZERO));
    for (round, bad) in bad.iter().enumerate() {
        let mut cases = good.clone();
        cases[round % good.len()] = bad.clone();
        check(s, &cases);
    }
    let mut all = [good, bad].concat();
    all.shuffle(&mut inputs.0);
    check(s, &all);
}

fn batches_of_any_length_keep_their_order<S: Simd>(s: S) {
    let mut inputs = Inputs::new(5);
    let cases: Vec<_> = (0..100).map(|_| Case::random(&mut inputs)).collect();
    for len in (0..=2 * LANES + 2).chain([cases.len()]) {
        check(s, &cases[..len]);
    }
}

fn tables_and_results_are_wiped<S: Simd>(s: S) {
    let marked = U256::from_be_slice(&[MARK; 32]);
    let above = (0..u8::MAX).map(|step| marked.wrapping_add(&step.into()));
    let target = above.filter_map(|x| Affine::lift(&x)).next().unwrap();
    let half = Case::new(target.add(target), &N.shr(1).wrapping_add(&U256::ONE));
    assert_eq!(half.expected, Ok(target.encode()));
    let secret = Case::new(target.add(target), &marked);
    // The outcomes are the caller's to wipe.
    let mut outcomes = vec![];
    assert!(!frees_a_mark(|| outcomes = mul(s, &[half.job(), secret.job()])));
    assert_eq!(outcomes, [half.expected, secret.expected]);
    let mut outcomes = vec![];
    assert!(!frees_a_mark(|| outcomes = mul_base(s, &half.point, &[&half.scalar, &secret.scalar])));
    assert_eq!(outcomes, [half.expected, secret.expected]);

    let mut point = [affine::interleave([marked.to_words(); LANES]); 3];
    assert!(!frees_a_mark(|| ladder::multiply(s, &mut point, [&bytes(&U256::ONE); LANES])));
}
