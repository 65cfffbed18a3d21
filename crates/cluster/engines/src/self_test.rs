//! Known answers for an engine on the CPU. They also give the first measure of its speed.

use aws_lc_rs::digest::{SHA256, digest};
use quorate_math::p256::{Point, Product};
use quorate_math::{Exponent, Modulus, Power, Residue, curve25519};

use crate::arithmetic::Arithmetic;
use crate::member::{Fault, Job, Member};

/// The bytes of a modulus, and the SHA-256 of the eight powers, worked out with Python's integers.
/// Each size has kernels of its own. The commonest comes last, since it is the one to be timed.
const POWERS: [(usize, &str); 5] = [
    (128, "4df44bf906698011707d54b249764971c005ae3734f8a1bd90be1b290c20c289"),
    (192, "89b876e4491fa6251f617f322856337f6df631ee9010a1d83f11053a1a1589e0"),
    (384, "1d48d3e4e061fe3780f460fd747e51b7a8ae044af9e8f32e112b1d5563ba6d2d"),
    (512, "04f457ef46c729bc15dda1f454f2a3a5793b3f75e6f275fa5b03acbfffa9b884"),
    (256, "d48df59a6f7035ea79f6ded48207b4ffcb1c7883dcf08c0462e79492f9a29382"),
];
const PRODUCTS: &str = "e4818f992ed6faf196b2a62dc8f1da3de3d96ef6b562fe458becf8983d03a23b";
/// Each group's generator, and the SHA-256 of its eight products.
const PRODUCTS_25519: [(curve25519::Group, &str, &str); 2] = [
    (
        curve25519::Group::Edwards,
        "5866666666666666666666666666666666666666666666666666666666666666",
        "32618a867e7af10defeff8ada6f73c44e76c8c48747cc673685de008546f8161",
    ),
    (
        curve25519::Group::Ristretto,
        "e2f2ae0a6abc4e71a884a961c500515f58e30b6aa582dd8db6a65945e08d2d76",
        "d3a00cfa56c47181a8304a19f02e1735a8daab4ac352594cd2e623430444cfbb",
    ),
];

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

    PRODUCTS_25519.into_iter().try_for_each(|(group, generator, expected)| {
        let point = &hex::decode(generator).expect("it is in hex");
        let jobs = Vec::from_iter(
            scalars.iter().map(|scalar| (group, curve25519::Product { point, scalar })),
        );
        check(member, &jobs, |product| product.map(Vec::from).unwrap_or_default(), expected)
    })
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
