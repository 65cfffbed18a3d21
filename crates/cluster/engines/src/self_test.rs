//! Known answers for an engine on the CPU. They also give the first measure of its speed.

use aws_lc_rs::digest::{SHA256, digest};
use quorate_math::p256::{Point, Product};
use quorate_math::{Exponent, Modulus, Power, Residue, curve25519};

use crate::arithmetic::Arithmetic;
use crate::member::{Fault, Job, Member};

/// The bytes of a modulus, and the SHA-256 of the eight powers, worked out with Python's integers.
const POWERS: [(usize, &str); 2] = [
    (128, "4df44bf906698011707d54b249764971c005ae3734f8a1bd90be1b290c20c289"),
    (256, "d48df59a6f7035ea79f6ded48207b4ffcb1c7883dcf08c0462e79492f9a29382"),
];
const PRODUCTS: &str = "e4818f992ed6faf196b2a62dc8f1da3de3d96ef6b562fe458becf8983d03a23b";
const PRODUCTS_25519: &str = "32618a867e7af10defeff8ada6f73c44e76c8c48747cc673685de008546f8161";

pub(crate) fn run(member: &Member<dyn Arithmetic>) -> Result<(), Fault> {
    for (len, expected) in POWERS {
        let modulus = [vec![0xc1], pattern(0, len - 2), vec![1]].concat();
        let modulus = &Modulus::new(&modulus).expect("it is odd");
        let exponent = |seed| Exponent::new(&pattern(seed, 8), 64).expect("it has 64 bits");
        let operands =
            Vec::from_iter((1..=8).map(|it| (modulus.reduce(&pattern(it, len)), exponent(it))));
        let jobs = operands.iter().map(|(base, exponent)| Power { modulus, base, exponent });
        check(member, &Vec::from_iter(jobs), Residue::to_be_bytes, expected)?;
    }
    let point = &Point::generator().encode().expect("it is not the identity");
    let scalars: Vec<[u8; 32]> =
        (1..=8).map(|seed| pattern(seed, 32).try_into().expect("it has 32 bytes")).collect();
    let jobs = Vec::from_iter(scalars.iter().map(|scalar| Product { point, scalar }));
    check(member, &jobs, |product| product.map(Vec::from).unwrap_or_default(), PRODUCTS)?;

    // The generator of RFC 8032.
    let point = &[&[0x58][..], &[0x66; 31]].concat();
    let job = |scalar| (curve25519::Group::Edwards, curve25519::Product { point, scalar });
    let jobs = Vec::from_iter(scalars.iter().map(job));
    check(member, &jobs, |product| product.map(Vec::from).unwrap_or_default(), PRODUCTS_25519)
}

/// Each size of batch takes another path through an engine.
fn check<J: Job<dyn Arithmetic>>(
    member: &Member<dyn Arithmetic>,
    jobs: &[J],
    encode: impl Fn(&J::Output) -> Vec<u8>,
    expected: &str,
) -> Result<(), Fault> {
    // The first call builds the modulus's tables, and the last times the same without.
    let mut parts = Vec::new();
    for len in [1, 2, jobs.len(), 1] {
        parts.push(member.time(&jobs[..len])?);
    }
    let all = &parts[2];
    let found = digest(&SHA256, &Vec::from_iter(all.iter().flat_map(encode)));
    match hex::encode(found) == expected && parts.iter().all(|part| all.starts_with(part)) {
        true => Ok(()),
        false => Err(Fault::Wrong("it failed its self-test".into())),
    }
}

fn pattern(seed: usize, len: usize) -> Vec<u8> {
    (0..len).map(|i| (seed + 7 * i * i + 13 * i) as u8).collect()
}
