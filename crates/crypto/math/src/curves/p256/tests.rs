//! Both fields' ladders against the oracle and AWS-LC: on the models always, and on the CPU if it can.

use crypto_bigint::U256;
use rand::seq::SliceRandom;

use super::*;
use crate::curves::field::MAX_LANES;
use crate::curves::on_each_field;
use crate::testing::Inputs;
use crate::testing::curve::{Affine, Case, N, P, bad_points, bytes, point_with_small_y};
use crate::testing::freed::{MARK, frees_a_mark};

on_each_field!(
    Prime256:
    scalars_that_break_incomplete_formulas,
    every_digit_in_every_window,
    edge_coordinates_go_in_and_come_out,
    bad_points_spoil_no_other_lane_or_pass,
    batches_of_any_length_keep_their_order,
    tables_and_results_are_wiped,
);

/// Neighbours that share a point go through the comb as well.
fn check<F: Field<Prime = Prime256>>(f: F, cases: &[Case]) {
    let jobs: Vec<_> = cases.iter().map(Case::job).collect();
    let outcomes = mul(f, &jobs);
    assert_eq!(outcomes.len(), cases.len());
    for (outcome, case) in outcomes.into_iter().zip(cases) {
        assert_eq!(outcome, case.expected, "{:02x?} times {:02x?}", case.point, case.scalar);
        assert_eq!(outcome, case.job().on_aws_lc());
    }
    for run in cases.chunk_by(|a, b| a.point == b.point).filter(|run| run.len() > 1) {
        let scalars: Vec<_> = run.iter().map(|case| &case.scalar).collect();
        let expected: Vec<_> = run.iter().map(|case| case.expected).collect();
        assert_eq!(mul_base(f, &run[0].point, &scalars), expected);
    }
}

/// Quicker than the oracle, for long lists.
fn by_aws_lc(point: Affine, scalar: [u8; 32]) -> Case {
    let point = point.encode().to_vec();
    Case { expected: Product { point: &point, scalar: &scalar }.on_aws_lc(), point, scalar }
}

/// A plain ladder meets the identity near zero, and a doubling at `n - 2d` for a last digit `-d`.
/// This one negates even scalars, and reduces at `n`.
fn scalars_that_break_incomplete_formulas<F: Field<Prime = Prime256>>(f: F) {
    let point = Affine::random(&mut Inputs::new(1));
    let mut cases = vec![];
    for centre in [U256::ZERO, N, N.shr(1), U256::ONE.shl(255), U256::ONE.shl(254)] {
        for distance in (0..=66u8).map(U256::from) {
            let scalars = [centre.wrapping_add(&distance), centre.wrapping_sub(&distance)];
            cases.extend(scalars.map(|k| Case::new(point, &k)));
        }
    }
    check(f, &cases);
}

/// Odd scalars with five other bits, which make any one digit, and scalars made of long runs.
fn every_digit_in_every_window<F: Field<Prime = Prime256>>(f: F) {
    let mut inputs = Inputs::new(2);
    let point = Affine::random(&mut inputs);
    let alone =
        |shift| (0..32u8).map(move |bits| bytes(&(U256::from(bits).shl(shift) | U256::ONE)));
    let runs = (0..64).map(|_| inputs.runs(256).try_into().unwrap());
    let scalars = (1..256).step_by(5).flat_map(alone).chain(runs);
    check(f, &scalars.map(|k| by_aws_lc(point, k)).collect::<Vec<_>>());
}

fn edge_coordinates_go_in_and_come_out<F: Field<Prime = Prime256>>(f: F) {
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
    check(f, &cases);
}

/// Passes share an inversion, and a bad point or a zero scalar can end with `Z = 0`.
fn bad_points_spoil_no_other_lane_or_pass<F: Field<Prime = Prime256>>(f: F) {
    let mut inputs = Inputs::new(4);
    let good: Vec<_> = (0..2 * MAX_LANES + 3).map(|_| Case::random(&mut inputs)).collect();
    let mut bad = bad_points(&mut inputs);
    check(f, &bad);
    bad.push(Case::new(Affine::random(&mut inputs), &U256::ZERO));
    for (round, bad) in bad.iter().enumerate() {
        let mut cases = good.clone();
        cases[round % good.len()] = bad.clone();
        check(f, &cases);
    }
    let mut all = [good, bad].concat();
    all.shuffle(&mut inputs.0);
    check(f, &all);
}

fn batches_of_any_length_keep_their_order<F: Field<Prime = Prime256>>(f: F) {
    let mut inputs = Inputs::new(5);
    let cases: Vec<_> = (0..100).map(|_| Case::random(&mut inputs)).collect();
    for len in (0..=2 * MAX_LANES + 2).chain([cases.len()]) {
        check(f, &cases[..len]);
    }
}

fn tables_and_results_are_wiped<F: Field<Prime = Prime256>>(f: F) {
    let marked = U256::from_be_slice(&[MARK; 32]);
    let above = (0..u8::MAX).map(|step| marked.wrapping_add(&step.into()));
    let target = above.filter_map(|x| Affine::lift(&x)).next().unwrap();
    let half = Case::new(target.add(target), &N.shr(1).wrapping_add(&U256::ONE));
    assert_eq!(half.expected, Ok(target.encode()));
    let secret = Case::new(target.add(target), &marked);
    // The outcomes are the caller's to wipe.
    let mut outcomes = vec![];
    assert!(!frees_a_mark(|| outcomes = mul(f, &[half.job(), secret.job()])));
    assert_eq!(outcomes, [half.expected, secret.expected]);
    let mut outcomes = vec![];
    assert!(!frees_a_mark(|| outcomes = mul_base(f, &half.point, &[&half.scalar, &secret.scalar])));
    assert_eq!(outcomes, [half.expected, secret.expected]);

    let mut point = [f.interleave(|_| marked.to_words()); 3];
    let scalars = Scalars::new(&ORDER, |_| reduce_scalar(&secret.scalar));
    assert!(!frees_a_mark(|| ladder::multiply(Weierstrass(f), &mut point, &scalars)));
}
