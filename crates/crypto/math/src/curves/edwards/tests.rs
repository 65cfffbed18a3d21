//! Both fields' ladders against `curve25519-dalek`: on the models always, and on the CPU if it can.

use crypto_bigint::U256;
use curve25519_dalek::constants::EIGHT_TORSION;
use curve25519_dalek::{EdwardsPoint, RistrettoPoint, Scalar};
use rand::RngExt;

use super::*;
use crate::curves::field::MAX_LANES;
use crate::curves::on_each_field;
use crate::testing::Inputs;
use crate::testing::freed::{MARK, frees_a_mark};

on_each_field!(
    Prime25519:
    scalars_near_zero_and_the_order,
    random_bytes_decode_as_dalek_has_them,
    edge_encodings_fail_alone,
    torsion_never_meets_a_scalar,
    batches_of_any_length_keep_their_order,
    scalars_are_wiped,
);

const GROUPS: [Group; 2] = [Group::Edwards, Group::Ristretto];

type Case = (Vec<u8>, [u8; 32]);

fn check<F: Field<Prime = Prime25519>>(
    f: F,
    group: Group,
    cases: &[Case],
) -> Vec<Option<[u8; 32]>> {
    let jobs = Vec::from_iter(cases.iter().map(|(point, scalar)| Product { point, scalar }));
    let products = mul(f, group, &jobs);
    assert_eq!(products.len(), jobs.len());
    for (product, job) in products.iter().zip(&jobs) {
        assert_eq!(
            *product,
            job.on_dalek(group),
            "{group:?} {:02x?} {:02x?}",
            job.point,
            job.scalar
        );
    }
    products
}

fn random_case(group: Group, inputs: &mut Inputs) -> Case {
    let logarithm = Scalar::from_bytes_mod_order(inputs.0.random());
    let point = match group {
        Group::Edwards => EdwardsPoint::mul_base(&logarithm).compress().to_bytes(),
        Group::Ristretto => RistrettoPoint::mul_base(&logarithm).compress().to_bytes(),
    };
    (point.into(), inputs.0.random())
}

/// The numbers within `distance` of each of `centres`, modulo `2^256`.
fn neighbours(centres: &[U256], distance: u8) -> Vec<[u8; 32]> {
    let around = |&centre: &U256| {
        let first = centre.wrapping_sub(&distance.into());
        (0..=2 * distance).map(move |step| first.wrapping_add(&step.into()).to_le_bytes().into())
    };
    centres.iter().flat_map(around).collect()
}

fn scalars_near_zero_and_the_order<F: Field<Prime = Prime25519>>(f: F) {
    let order = U256::from_words(ORDER);
    let scalars = neighbours(&[U256::ZERO, order, order.shl(1), U256::ONE.shl(255)], 8);
    for group in GROUPS {
        let (point, _) = random_case(group, &mut Inputs::new(0));
        let cases = Vec::from_iter(scalars.iter().map(|&scalar| (point.clone(), scalar)));
        assert!(check(f, group, &cases).iter().all(Option::is_some));
    }
}

fn random_bytes_decode_as_dalek_has_them<F: Field<Prime = Prime25519>>(f: F) {
    let mut inputs = Inputs::new(1);
    for group in GROUPS {
        let case = |_| {
            let mut point: [u8; 32] = inputs.0.random();
            if group == Group::Ristretto {
                (point[0], point[31]) = (point[0] & 0xfe, point[31] & 0x7f);
            }
            (point.into(), inputs.0.random())
        };
        let products = check(f, group, &Vec::from_iter((0..160).map(case)));
        assert!(
            (20..140).contains(&products.iter().flatten().count()),
            "both outcomes are covered"
        );
    }
}

/// Small numbers, their aliases above `p`, both signs, and wrong lengths, each beside a good point.
fn edge_encodings_fail_alone<F: Field<Prime = Prime25519>>(f: F) {
    let (prime, sign, mut inputs) = (U256::from_words(PRIME), U256::ONE.shl(255), Inputs::new(2));
    let numbers = neighbours(&[U256::ZERO, prime, sign, prime | sign], 6);
    for group in GROUPS {
        let good = random_case(group, &mut inputs);
        let lengths = [vec![], good.0[..31].into(), [&good.0[..], &[0]].concat()];
        let points = numbers.iter().map(Vec::from).chain(lengths);
        check(f, group, &Vec::from_iter(points.flat_map(|point| [(point, good.1), good.clone()])));
    }
}

fn torsion_never_meets_a_scalar<F: Field<Prime = Prime25519>>(f: F) {
    let (point, scalar) = (EdwardsPoint::mul_base(&Scalar::from(7u8)), Inputs::new(3).0.random());
    let shifted_by_torsion = |point: EdwardsPoint| {
        let cases = EIGHT_TORSION.map(|torsion| ((point + torsion).compress().0.into(), scalar));
        check(f, Group::Edwards, &cases)
    };
    let expected =
        EdwardsPoint::mul_base(&(Scalar::from(56u8) * Scalar::from_bytes_mod_order(scalar)));
    assert_eq!(shifted_by_torsion(point), [Some(expected.compress().0); 8]);
    assert_eq!(shifted_by_torsion(EdwardsPoint::default()), [None; 8]);
}

fn batches_of_any_length_keep_their_order<F: Field<Prime = Prime25519>>(f: F) {
    let mut inputs = Inputs::new(4);
    for len in 0..=MAX_LANES + 3 {
        let group = GROUPS[len % 2];
        check(f, group, &Vec::from_iter((0..len).map(|_| random_case(group, &mut inputs))));
    }
}

fn scalars_are_wiped<F: Field<Prime = Prime25519>>(f: F) {
    for group in GROUPS {
        let (point, _) = random_case(group, &mut Inputs::new(5));
        let jobs = [Product { point: &point, scalar: &[MARK; 32] }; MAX_LANES];
        assert!(!frees_a_mark(|| mul(f, group, &jobs)));
    }
}
