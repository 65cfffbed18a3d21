//! Fixed secrets against random ones. The fixed ones are as unlike a random value as can be.
//!
//! Each control passes one byte of each secret to a routine that is meant for public values.

use quorate_math::curve25519::{self, Group};
use quorate_math::p256::{Point, Product};
use quorate_math::{Engine, Exponent, Modulus, Power, Residue};
use rand::{Rng, RngExt};

use crate::dudect::Trials;

/// Each window repeats the same code, so a short exponent gives more samples and hides less.
const EXPONENT_LEN: usize = 16;
/// The fewest scalars for which an engine builds a table.
const TABLE_BATCH: usize = 64;

struct Secrets {
    base: Residue,
    exponent: Exponent,
    last_byte: u8,
}

pub(crate) fn rsa(trials: &mut Trials, engine: Engine) {
    // The smallest stands for the primes of a whole key.
    for bits in [1024, 2048, 3072, 4096] {
        let modulus = &random_modulus(bits);
        let secrets = |is_fixed| {
            let (base, exponent) =
                (number(modulus.byte_len(), is_fixed), number(EXPONENT_LEN, is_fixed));
            Secrets {
                base: modulus.reduce(&base),
                exponent: Exponent::new(&exponent, 8 * EXPONENT_LEN as u32).expect("it fits"),
                last_byte: exponent[EXPONENT_LEN - 1],
            }
        };
        for &lanes in engine.widths() {
            trials.run(
                &format!("{}, {bits} bits, {lanes} at a time", engine.name()),
                |is_fixed| Vec::from_iter((0..lanes).map(|_| secrets(is_fixed))),
                |all| {
                    let jobs = all.iter().map(|it| Power {
                        modulus,
                        base: &it.base,
                        exponent: &it.exponent,
                    });
                    engine.pow(&jobs.collect::<Vec<_>>())
                },
                |all| {
                    Vec::from_iter(
                        all.iter().map(|it| modulus.pow_public(&it.base, &[it.last_byte])),
                    )
                },
            );
        }
    }
}

/// The check of a root, in which only the exponent is public.
pub(crate) fn rsa_check(trials: &mut Trials, engine: Engine) {
    for bits in [2048, 3072, 4096] {
        let modulus = &random_modulus(bits);
        let root = |is_fixed: bool| {
            let be = number(modulus.byte_len(), is_fixed);
            (modulus.reduce(&be), be[be.len() - 1])
        };
        trials.run(
            &format!("{}, check, {bits} bits, {} at a time", engine.name(), engine.lanes()),
            |is_fixed| Vec::from_iter((0..engine.lanes()).map(|_| root(is_fixed))),
            |all| engine.pow_public(modulus, &Vec::from_iter(all.iter().map(|it| &it.0)), 65537),
            |all| modulus.pow_public(&all[0].0, &[all[0].1]),
        );
    }
}

pub(crate) fn p256(trials: &mut Trials, engine: Engine) {
    let base = Point::mul_generator(&rand::rng().random());
    let point = &base.encode().expect("it is not the identity");
    let leak = |scalars: &Vec<[u8; 32]>| {
        Vec::from_iter(scalars.iter().map(|scalar| base.mul_small_public(scalar[31].into())))
    };
    trials.run(
        &format!("{}, P-256, {} at a time", engine.name(), engine.lanes()),
        |is_fixed| scalars(engine.lanes(), is_fixed),
        |all| engine.p256_mul(&Vec::from_iter(all.iter().map(|scalar| Product { point, scalar }))),
        leak,
    );
    // AWS-LC has a table of its own for the generator.
    let own = (engine.lanes() == 1).then_some((Point::generator(), 1));
    for (base, count) in own.into_iter().chain([(base.clone(), TABLE_BATCH)]) {
        trials.run(
            &format!("{}, P-256 table, {count} at a time", engine.name()),
            |is_fixed| scalars(count, is_fixed),
            |all| engine.p256_mul_base(&base, &Vec::from_iter(all.iter())),
            leak,
        );
    }
}

pub(crate) fn curve25519(trials: &mut Trials, engine: Engine) {
    let other = Point::generator();
    for group in [Group::Edwards, Group::Ristretto] {
        let products = |point: &[u8], scalars: &[[u8; 32]]| {
            let jobs = scalars.iter().map(|scalar| curve25519::Product { point, scalar });
            engine.curve25519_mul(group, &Vec::from_iter(jobs))
        };
        let mut candidates = std::iter::repeat_with(|| number(32, false));
        let point = candidates.find(|it| products(it, &[[1; 32]])[0].is_some()).expect("endless");
        let little_endian = |mut scalar: [u8; 32]| {
            scalar.reverse();
            scalar
        };
        trials.run(
            &format!("{}, {group:?}, {} at a time", engine.name(), engine.lanes()),
            |is_fixed| {
                Vec::from_iter(scalars(engine.lanes(), is_fixed).into_iter().map(little_endian))
            },
            |all| products(&point, all),
            |all| Vec::from_iter(all.iter().map(|scalar| other.mul_small_public(scalar[0].into()))),
        );
    }
}

fn scalars(count: usize, is_fixed: bool) -> Vec<[u8; 32]> {
    (0..count).map(|_| number(32, is_fixed).try_into().expect("32 bytes")).collect()
}

/// The fixed number is one, whose leading zeros show in a ladder that waits at the identity.
pub(crate) fn number(len: usize, is_fixed: bool) -> Vec<u8> {
    let mut be = vec![0; len];
    match is_fixed {
        true => be[len - 1] = 1,
        false => rand::rng().fill_bytes(&mut be),
    }
    be
}

fn random_modulus(bits: usize) -> Modulus {
    let mut be = number(bits / 8, false);
    be[0] |= 0x80;
    be[bits / 8 - 1] |= 1;
    Modulus::new(&be).expect("it is odd, and of a supported size")
}
