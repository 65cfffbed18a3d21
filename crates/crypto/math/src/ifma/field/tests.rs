//! The fields against the oracle: on the model always, and on the CPU if it has the instructions.

use crypto_bigint::U320;
use rand::seq::IndexedRandom;

use super::*;
use crate::curves::field::{Prime256, Prime25519, Wide as _};
use crate::ifma::model::Model;
use crate::testing::Inputs;
use crate::testing::primes::{Oracle, Value};
use crate::vector::model::on_model_and_cpu;

on_model_and_cpu!(crate::ifma::Avx512: field_operations_hold_at_their_bounds);

fn field_operations_hold_at_their_bounds<S: Simd>(s: S) {
    check(Modulo(Prime256, Ifma(s)));
    check(Modulo(Prime25519, Ifma(s)));
}

fn check<S: Simd, P: Reduction + Oracle>(f: Modulo<P, Ifma<S>>) {
    let (p, mut inputs) = (P::prime().resize::<{ U320::LIMBS }>(), Inputs::new(0));
    let mut values = vec![];
    for multiple in 0..P::HEADROOM as u8 {
        let (start, power) =
            (p.wrapping_mul(&U320::from(multiple)), U320::from(multiple).shl(p.bit_width()));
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
    let residue = |value: U320| Value::<P>::new(&value.rem(&P::prime().to_nz().unwrap()));
    let over_r = P::power_of_two(260).invert_vartime().unwrap();

    for _ in 0..500 {
        let [a, b] = [(); 2].map(|()| array::from_fn(|_| *values.choose(&mut inputs.0).unwrap()));
        let (x, y, mut out) = (stored(a), stored(b), [Stored::default(); 4]);
        f.run(
            #[inline(always)]
            || {
                let (x, y) = (Element::load(f, &x, P::HEADROOM), Element::load(f, &y, P::HEADROOM));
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
