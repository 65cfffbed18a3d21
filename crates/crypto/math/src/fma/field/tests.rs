//! The fields against the oracle: on the model always, and on the CPU if it has the instructions.

use crypto_bigint::U256;
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::*;
use crate::curves::field::{Prime256, Prime25519};
use crate::fma::model::Model;
use crate::testing::Inputs;
use crate::testing::primes::{Oracle, Value};
use crate::vector::model::on_model_and_cpu;

on_model_and_cpu!(
    crate::fma::Avx2:
    products_hold_at_their_bounds,
    neighbours_of_multiples_of_p_are_reduced,
);

/// The top limb of the largest product modulo P-256's prime, and of a carried one modulo the other.
const TOP_256: i64 = 18 << 16;
const TOP_25519: i64 = (1 << 41) + CARRY;
/// More than a carry adds to a limb.
const CARRY: i64 = 1 << 14;

fn stored<P: Reduction>(lanes: [[i64; LIMBS]; LANES]) -> Stored {
    array::from_fn(|i| Line(lanes.map(|limbs| (limbs[i] as f64 * P::scale(i)).to_bits())))
}

fn value<P: Reduction + Oracle>(limbs: [i64; LIMBS]) -> Value<P> {
    let small = |size: u64| Value::<P>::new(&U256::from(size));
    (0..LIMBS).rfold(Value::<P>::ZERO, |sum, i| {
        let size = small(limbs[i].unsigned_abs());
        sum * small(1 << width::<P>(i)) + if limbs[i] < 0 { -size } else { size }
    })
}

fn products_hold_at_their_bounds<S: Floats>(s: S) {
    check_products(Modulo(Prime256, Fma(s)), 288, [MAX_SIZE / 2 * TOP_256, TOP_256]);
    check_products(Modulo(Prime25519, Fma(s)), 0, [TOP_25519; 2]);
}

/// `tops` bound the top limb of a carried factor, and of a result.
fn check_products<S: Floats, P: Reduction + Oracle>(
    f: Modulo<P, Fma<S>>,
    r_bits: usize,
    tops: [i64; 2],
) {
    let (mut rng, over_r) = (Inputs::new(0).0, P::power_of_two(r_bits).invert_vartime().unwrap());
    let largest = |i, top| if i == LIMBS - 1 { top } else { (1 << (width::<P>(i) - 1)) + CARRY };
    let [factor, product] = P::MAX_WEIGHTS;
    for round in 0..1000 {
        let mut limbs = |weight: u32| {
            array::from_fn(|i| {
                let most = i64::from(weight) * largest(i, tops[0]);
                let size = *[most, most - 1, rng.random_range(0..most)].choose(&mut rng).unwrap();
                let is_negative = rng.random_ratio(round % 3, 2) ^ rng.random_ratio(round % 5, 10);
                if is_negative { -size } else { size }
            })
        };
        let numbers = [factor, product / factor, product.isqrt()]
            .map(|weight| [weight; LANES].map(&mut limbs));
        let ([x, y, z], mut out) = (numbers.map(stored::<P>), [Stored::default(); 2]);
        let s = f.1.0;
        f.run(
            #[inline(always)]
            || {
                out[0] = store(s, P::product::<S, false>(s, &x, &y));
                out[1] = store(s, P::product::<S, true>(s, &z, &z));
            },
        );
        for lane in 0..LANES {
            let [a, b, c] = numbers.map(|lanes| value::<P>(lanes[lane]));
            for (out, expected) in out.iter().zip([a * b, c * c]) {
                assert_eq!(f.canonical(out)[lane], (expected * over_r).retrieve().to_words());
                let size = |i: usize| f64::from_bits(out[i].0[lane]).abs() / P::scale(i);
                assert!((0..LIMBS).all(|i| size(i) <= largest(i, tops[1]) as f64));
            }
        }
    }
}

fn neighbours_of_multiples_of_p_are_reduced<S: Floats>(s: S) {
    fn check<S: Floats, P: Reduction + Oracle>(f: Modulo<P, Fma<S>>, most: i64) {
        let power_of_two = [0, 0, 0, 0, 0, 1 << width::<P>(LIMBS - 1)];
        for (multiple, base) in (-most..=most).flat_map(|it| [(it, P::P), (it, power_of_two)]) {
            let lanes = [(0, -1), (0, 0), (0, 1), (LIMBS - 2, -(1 << 41))].map(|(i, offset)| {
                let mut limbs = base.map(|limb| multiple * limb);
                limbs[i] += offset;
                limbs
            });
            let expected = lanes.map(|limbs| value::<P>(limbs).retrieve().to_words());
            assert_eq!(f.canonical(&stored::<P>(lanes))[..LANES], expected);
        }
    }
    check(Modulo(Prime256, Fma(s)), 18 * MAX_SIZE);
    check(Modulo(Prime25519, Fma(s)), 2);
}
