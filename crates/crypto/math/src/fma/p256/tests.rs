//! The field against the oracle: on the model always, and on the CPU if it has the instructions.

use crypto_bigint::U256;
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::*;
use crate::fma::model::Model;
use crate::testing::Inputs;
use crate::testing::curve::{self, Element as Oracle};
use crate::vector::model::on_model_and_cpu;

on_model_and_cpu!(
    crate::fma::Avx2:
    products_hold_at_their_bounds,
    neighbours_of_multiples_of_p_are_reduced,
);

/// The bound on the stored numbers here, which makes a sum of two the largest factor.
const HIGH: i64 = 8;

fn stored(lanes: [[i64; LIMBS]; LANES]) -> Stored {
    array::from_fn(|i| Line(lanes.map(|limbs| (limbs[i] as f64).to_bits())))
}

fn residue(limbs: [i64; LIMBS]) -> Oracle {
    let small = |size: u64| Oracle::new(&U256::from(size));
    limbs.iter().rfold(Oracle::ZERO, |sum, &limb| {
        let size = small(limb.unsigned_abs());
        sum * small(1 << LIMB_BITS) + if limb < 0 { -size } else { size }
    })
}

fn products_hold_at_their_bounds<S: Floats>(s: S) {
    let (f, mut rng) = (Fma(s), Inputs::new(0).0);
    let over_r = Oracle::new(&U256::from(2u8)).pow(&U256::from(288u16)).invert_vartime().unwrap();
    let (full, top) = ((1 << (LIMB_BITS - 1)) + 32, ((HIGH * STORED_UNIT) << 16) - 2);
    for round in 0..2000 {
        let mut limb = |i| {
            let largest = if i == LIMBS - 1 { top } else { full };
            let size =
                *[largest, largest - 1, rng.random_range(0..largest)].choose(&mut rng).unwrap();
            if rng.random_ratio(round % 3, 2) ^ rng.random_ratio(round % 5, 10) {
                -size
            } else {
                size
            }
        };
        let [a, b] = [(); 2].map(|()| [(); LANES].map(|()| array::from_fn(&mut limb)));
        let (x, y, mut out) = (stored(a), stored(b), [Stored::default(); 2]);
        f.run(
            #[inline(always)]
            || {
                let (x, y) = (Number::load(f, &x, HIGH), Number::load(f, &y, HIGH));
                (x.twice() * y.twice()).store(&mut out[0], 1);
                (x - y).square().store(&mut out[1], 1);
            },
        );
        for (lane, (a, b)) in a.map(residue).into_iter().zip(b.map(residue)).enumerate() {
            for (out, expected) in out.iter().zip([(a + a) * (b + b), (a - b) * (a - b)]) {
                assert_eq!(f.canonical(out)[lane], (expected * over_r).retrieve().to_words());
                let sizes = out.map(|line| to_integer(line.0[lane]).abs());
                assert!(sizes.iter().all(|&size| size <= full));
                assert!(sizes[LIMBS - 1] < PRODUCT_SIZE << 16);
            }
        }
    }
}

fn neighbours_of_multiples_of_p_are_reduced<S: Floats>(s: S) {
    assert_eq!(residue(P), Oracle::new(&curve::P));
    for multiple in -HIGH * STORED_UNIT..=HIGH * STORED_UNIT {
        for base in [P, [0, 0, 0, 0, 0, 1 << 16]] {
            let lanes = [-1, 0, 1, -(1 << 47)].map(|offset| {
                let mut limbs = base.map(|limb| multiple * limb);
                limbs[if offset < -1 { LIMBS - 2 } else { 0 }] += offset;
                limbs
            });
            let expected = lanes.map(|limbs| residue(limbs).retrieve().to_words());
            assert_eq!(Fma(s).canonical(&stored(lanes))[..LANES], expected);
        }
    }
}
