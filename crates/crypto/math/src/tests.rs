//! The public interface against the oracle.

use crypto_bigint::ConcatenatingMul;

use crate::testing::freed::{MARK, frees_a_mark};
use crate::testing::{Case, Inputs, all_ones, number, number_of, odd, remainder};
use crate::{Engine, Error, Exponent, Modulus};

const SIZES: [u32; 14] = [64, 65, 124, 127, 128, 129, 186, 521, 1024, 2047, 2048, 2049, 3000, 4096];

fn for_each_modulus(mut check: impl FnMut(&Modulus, &mut Inputs)) {
    for bits in SIZES {
        let mut inputs = Inputs::new(bits);
        for modulus in inputs.edge_moduli(bits) {
            check(&modulus, &mut inputs);
        }
    }
}

#[test]
fn moduli_are_odd_and_of_a_supported_size() {
    for be in [vec![], vec![0; 16], all_ones(63), all_ones(4097)] {
        assert_eq!(Modulus::new(&be), Err(Error::ModulusSize));
    }
    assert_eq!(Modulus::new(&[0xfe; 16]), Err(Error::EvenModulus));

    let padded = Modulus::new(&[vec![0; 600], all_ones(2049)].concat()).unwrap();
    assert_eq!((padded.bits(), padded.byte_len()), (2049, 257));
    assert_eq!(padded.to_be_bytes(), all_ones(2049));
    assert_eq!(padded, Modulus::new(&all_ones(2049)).unwrap());
    assert_ne!(padded, Modulus::new(&all_ones(2050)).unwrap());
}

#[test]
fn residues_are_below_the_modulus_and_padded() {
    for_each_modulus(|modulus, inputs| {
        let len = modulus.byte_len();
        let high_byte = [vec![1], vec![0; len + 20]].concat();
        for be in [modulus.to_be_bytes(), all_ones(modulus.bits() + 1), high_byte] {
            assert_eq!(modulus.residue(&be), Err(Error::NotReduced));
        }
        assert_eq!(modulus.one().to_be_bytes(), [vec![0; len - 1], vec![1]].concat());
        assert_ne!(modulus.one(), modulus.residue(&[]).unwrap());
        for residue in inputs.edge_residues(modulus) {
            assert_eq!(modulus.residue(&[vec![0; 9], residue.to_be_bytes()].concat()), Ok(residue));
        }
    });
}

#[test]
fn exponents_fit_their_stated_size() {
    for bits in [0, 1, 7, 8, 63, 64, 65, 128, Exponent::MAX_BITS] {
        assert!(Exponent::new(&[vec![0; 9], all_ones(bits)].concat(), bits).is_ok());
        assert_eq!(Exponent::new(&all_ones(bits + 1), bits).err(), Some(Error::ExponentOverflow));
    }
    assert_eq!(Exponent::new(&[1], Exponent::MAX_BITS + 1).err(), Some(Error::ExponentSize));
}

#[test]
fn secrets_have_no_readable_debug() {
    let modulus = Modulus::new(&all_ones(64)).unwrap();
    assert_eq!(format!("{:?}", modulus.one()), "Residue { .. }");
    assert_eq!(format!("{:?}", Exponent::new(&[77], 9).unwrap()), "Exponent { bits: 9, .. }");
}

#[test]
fn secrets_are_wiped_before_their_memory_is_freed() {
    let modulus = Modulus::new(&all_ones(2048)).unwrap();
    let secret = modulus.residue(&[MARK; 256]).unwrap();
    assert!(frees_a_mark(|| secret.to_be_bytes()), "an unwiped copy is noticed");

    assert!(!frees_a_mark(|| secret.clone()));
    assert!(!frees_a_mark(|| Exponent::new(&[MARK; 256], 2048)));
    assert!(!frees_a_mark(|| Exponent::new(&[MARK; 256], 2000)));
    assert!(!frees_a_mark(|| modulus.reduce(&[MARK; 512])));
    assert!(!frees_a_mark(|| modulus.mul(&secret, &modulus.one())));
    assert!(!frees_a_mark(|| modulus.pow_public(&secret, &[3])));
}

#[test]
#[should_panic(expected = "another modulus")]
fn a_residue_of_another_modulus_is_refused() {
    let [ours, theirs, ..] = Inputs::new(0).edge_moduli(128);
    ours.mul(&ours.one(), &theirs.one());
}

#[test]
fn reduction_matches_the_oracle() {
    for_each_modulus(|modulus, inputs| {
        let full = 8 * modulus.byte_len() as u32;
        for bits in [0, 1, full, full + 1, full + 64, 2 * full, 5 * full] {
            for be in [all_ones(bits), inputs.runs(bits), inputs.uniform(bits)] {
                assert_eq!(modulus.reduce(&be), remainder(&number(&be), modulus), "{modulus:?}");
            }
        }
        assert_eq!(modulus.reduce(&modulus.to_be_bytes()), modulus.residue(&[]).unwrap());
    });
}

#[test]
fn products_match_the_oracle() {
    for_each_modulus(|modulus, inputs| {
        for a in &inputs.edge_residues(modulus) {
            for b in &inputs.edge_residues(modulus) {
                let product = number_of(modulus, a).concatenating_mul(&number_of(modulus, b));
                assert_eq!(modulus.mul(a, b), remainder(&product, modulus), "{modulus:?}");
            }
        }
    });
}

#[test]
fn powers_match_the_oracle() {
    for_each_modulus(|modulus, inputs| {
        let small = [0u32, 1, 2, 3, 12, 65537].map(|exponent| exponent.to_be_bytes().to_vec());
        let large = [vec![], all_ones(64), all_ones(65), inputs.uniform(150)];
        for base in &inputs.edge_residues(modulus) {
            for exponent in small.iter().chain(&large) {
                let case = Case::new(modulus, base, exponent, 8 * exponent.len() as u32);
                let powers = [
                    modulus.pow_public(base, exponent),
                    modulus.pow_secret(base, case.job().exponent),
                    Engine::portable().pow(&[case.job()]).remove(0),
                ];
                assert_eq!(powers.map(|power| power == case.expected), [true; 3], "{modulus:?}");
            }
        }
    });
}

#[test]
fn a_mask_hides_the_engines_that_it_names() {
    let names = |mask| Vec::from_iter(Engine::unmasked(mask).map(Engine::name));
    let all = names("");
    assert_eq!(names("aws-lc,ifma,avx2"), all);
    assert_eq!(names("avx512-ifma, avx2-fma"), [""; 0]);
    for name in &all {
        assert_eq!(names(name), Vec::from_iter(all.iter().copied().filter(|it| it != name)));
    }
}

#[test]
fn public_exponents_may_be_longer_than_secret_ones() {
    let mut inputs = Inputs::new(0);
    let modulus = inputs.modulus(128);
    let base = inputs.residue(&modulus);
    let squared = (0..40_000).fold(base.clone(), |power, _| modulus.mul(&power, &power));
    assert_eq!(modulus.pow_public(&base, &[vec![1], vec![0; 5_000]].concat()), squared);
}

#[test]
fn inverses_match_the_oracle() {
    let mut found = [0, 0];
    for_each_modulus(|modulus, inputs| {
        for a in (0..6).flat_map(|_| inputs.edge_residues(modulus)) {
            let expected = number_of(modulus, &a).invert_odd_mod(&odd(modulus)).into_option();
            found[usize::from(expected.is_some())] += 1;
            let expected = expected.map(|inverse| remainder(&inverse, modulus));
            assert_eq!(modulus.invert_public(&a), expected, "{modulus:?}");
        }
    });
    assert!(found.iter().all(|&count| count > 500), "both outcomes are covered: {found:?}");
}

#[test]
fn sums_wrap_at_the_modulus() {
    use crate::testing::{Inputs, number, odd};

    let mut inputs = Inputs::new(0);
    for modulus in [64, 1023, 2048].map(|bits| inputs.edge_moduli(bits)).as_flattened() {
        let edges = inputs.edge_residues(modulus);
        for (a, b) in edges.iter().flat_map(|a| edges.iter().map(move |b| (a, b))) {
            let [x, y, sum] = [a, b, &modulus.add(a, b)].map(|it| number(&it.to_be_bytes()));
            assert_eq!(sum, x.concatenating_add(&y).rem(odd(modulus).as_nz_ref()));
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
#[allow(unsafe_code)]
fn powers_are_right_in_every_rounding_mode() {
    unsafe extern "C" {
        safe fn fesetround(mode: std::ffi::c_int) -> std::ffi::c_int;
    }

    let modulus = &Inputs::new(0).edge_moduli(2048)[0];
    let (bases, exponent) =
        (Inputs::new(1).edge_residues(modulus), &Exponent::new(&[0xff; 16], 128).unwrap());
    let jobs = Vec::from_iter(bases.iter().map(|base| crate::Power { modulus, base, exponent }));
    let expected = Engine::portable().pow(&jobs);
    // Down, up and toward zero, as x86-64 numbers them.
    for (mode, engine) in
        [0x400, 0x800, 0xc00].into_iter().flat_map(|it| Engine::available().map(move |by| (it, by)))
    {
        assert_eq!(fesetround(mode), 0);
        let (is_noticed, found) = (!crate::fma::rounds_to_nearest(), engine.pow(&jobs));
        assert_eq!(fesetround(0), 0);
        assert!(is_noticed && found == expected, "{mode:x} on {}", engine.name());
    }
}

#[test]
fn products_of_public_powers_are_the_same_on_every_engine() {
    for_each_modulus(|modulus, inputs| {
        let (edges, other) = (inputs.edge_residues(modulus), inputs.residue(modulus));
        let exponents = [[0, 0], [0, 1], [65537, 131_070], [u64::MAX, 3]];
        for (base, [a, b]) in edges
            .iter()
            .zip(exponents.into_iter().cycle())
            .chain(exponents.map(|pair| (&other, pair)))
        {
            let power = |base, it: u64| Case::new(modulus, base, &it.to_be_bytes(), 64).expected;
            let expected = modulus.mul(&power(base, a), &power(&other, b));
            for engine in Engine::available() {
                assert_eq!(engine.product_public(modulus, &[(base, a), (&other, b)]), expected);
                assert_eq!(engine.product_public(modulus, &[]), modulus.one());
            }
        }
    });
}

#[test]
fn public_powers_are_the_same_in_lanes_and_alone() {
    for_each_modulus(|modulus, inputs| {
        let mut bases = Vec::from_iter(inputs.edge_residues(modulus));
        bases.resize_with(14, || inputs.residue(modulus));
        let bases = Vec::from_iter(&bases);
        for (count, exponent) in [(14, 65537u64), (9, 3), (8, 0), (0, 3)] {
            let alone = |base: &&_| modulus.pow_public(base, &exponent.to_be_bytes());
            let expected = Vec::from_iter(bases[..count].iter().map(alone));
            for engine in Engine::available() {
                assert_eq!(engine.pow_public(modulus, &bases[..count], exponent), expected);
            }
        }
    });
}
