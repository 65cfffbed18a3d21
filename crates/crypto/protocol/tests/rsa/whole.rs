//! The private operation with a whole key.

use std::collections::BTreeSet;

use quorate_math::Engine;
use quorate_protocol::rsa::{self, Dealt, Error, Hash, Share, SignPadding};

use crate::support::{WholeKey, rng, shape};

fn block(judge: &WholeKey) -> rsa::Block {
    judge.key.signature_block(Hash::Sha256, &[7; 32], &SignPadding::Pkcs1).unwrap()
}

#[test]
fn two_primes_are_found_and_any_key_signs_as_openssl_does() {
    let kinds =
        [(2048, "65537", 2), (2050, "3", 2), (2048, "0x10000000000000001", 2), (3072, "65537", 3)];
    for (bits, exponent, primes) in kinds {
        let Some(judge) = WholeKey::generate(bits, exponent, primes) else { return };
        let (key, block) = (rsa::WholeKey::new(&judge.key, &judge.d).unwrap(), block(&judge));
        let extraction = key.begin(&block, &mut rng()).unwrap();
        let powers = Vec::from_iter(extraction.powers());
        let sizes = Vec::from_iter(powers.iter().map(|power| power.modulus.bits()));
        assert_eq!(sizes, if primes == 2 { vec![bits / 2; 2] } else { vec![bits] });
        let expected = judge.pkeyutl(&[7; 32], "-sign -pkeyopt digest:sha256");
        assert_eq!(extraction.finish(&Engine::detect().pow(&powers)), Some(expected));
    }
}

#[test]
fn no_base_repeats_and_a_wrong_half_gives_nothing() {
    let Some(judge) = WholeKey::usual() else { return };
    let (key, block) = (rsa::WholeKey::new(&judge.key, &judge.d).unwrap(), block(&judge));
    let (rng, mut bases, mut roots) = (&mut rng(), BTreeSet::new(), BTreeSet::new());
    for round in 0..70 {
        let extraction = key.begin(&block, rng).unwrap();
        let powers = Vec::from_iter(extraction.powers());
        assert!(bases.insert(powers[0].base.to_be_bytes()));
        let mut halves = Engine::detect().pow(&powers);
        roots.insert(extraction.finish(&halves).unwrap());
        halves[round % 2] = powers[round % 2].modulus.one();
        assert_eq!(extraction.finish(&halves), None);
    }
    assert_eq!(roots.len(), 1);
}

#[test]
fn a_wrong_half_in_a_batch_fails_alone() {
    let Some(judge) = WholeKey::usual() else { return };
    let (key, block) = (rsa::WholeKey::new(&judge.key, &judge.d).unwrap(), block(&judge));
    let rng = &mut rng();
    let all = Vec::from_iter((0..9).map(|_| key.begin(&block, rng).unwrap()));
    let halves = |it: &rsa::Extraction| Engine::detect().pow(&Vec::from_iter(it.powers()));
    let root = all[0].finish(&halves(&all[0])).unwrap();
    for wrong in 0..all.len() {
        let mut results = Vec::from_iter(all.iter().map(halves));
        results[wrong].swap(0, 1);
        let jobs = Vec::from_iter(all.iter().zip(results.iter().map(Vec::as_slice)));
        let expected = (0..all.len()).map(|at| (at != wrong).then(|| root.clone()));
        assert_eq!(rsa::Extraction::finish_all(&jobs), Vec::from_iter(expected));
    }
}

#[test]
fn only_a_threshold_of_one_gives_the_exponent_and_another_is_refused() {
    let Some(judge) = WholeKey::usual() else { return };
    let exponent = |threshold| {
        let Dealt { public, shares } =
            judge.key.deal(&judge.d, shape(threshold, 3), &mut rng()).unwrap();
        Share::load(&judge.key, &public, 2, &shares[1]).unwrap().whole_exponent()
    };
    assert!(exponent(1).unwrap().expose().ends_with(judge.d.expose()));
    assert!(exponent(2).is_none());
    for wrong in [vec![], vec![1], vec![0xff; 256], vec![1; 300]] {
        assert_eq!(
            rsa::WholeKey::new(&judge.key, &wrong.into()).err(),
            Some(Error::PrivateExponent)
        );
    }
}
