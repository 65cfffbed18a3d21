//! The arithmetic of ECDSA's general path, with choice bits and inputs that are all zero or random.

use std::convert::Infallible;

use quorate_math::nist::{P384, Point};
use quorate_protocol::curve::Curve;
use quorate_protocol::curve::signing::{Rehearsal, rehearse};
use rand_core::{Rng, TryCryptoRng, TryRng};

use crate::dudect::Trials;

/// Gives zeros if it is fixed, in the same time as it otherwise gives random bytes.
struct Secrets {
    mask: u8,
}

struct Input {
    parties: Box<dyn Rehearsal>,
    secrets: Secrets,
}

pub(crate) fn all(trials: &mut Trials) {
    let generator = Point::<P384>::generator();
    let leak = |it: &Input| generator.mul_small_public(it.secrets.mask.into());
    for curve in [Curve::P256, Curve::P384] {
        let input = |is_fixed| {
            let mut secrets = Secrets { mask: if is_fixed { 0 } else { 0xff } };
            Input { parties: rehearse(curve, &mut secrets, rand::random()).unwrap(), secrets }
        };
        let name = |step| format!("DKLs23, {curve}, {step}");
        trials.run(&name("Bob extends"), input, |it| it.parties.extend(&mut it.secrets), leak);
        let multiply = |Input { parties, .. }: &mut Input| parties.multiply(&parties.messages()[1]);
        trials.run(&name("Alice multiplies"), input, multiply, leak);
        let finish = |Input { parties, .. }: &mut Input| parties.finish(&parties.messages()[2]);
        trials.run(&name("Bob finishes"), input, finish, leak);
        if curve == Curve::P256 {
            let transfer =
                |Input { parties, .. }: &mut Input| parties.transfer(&parties.messages()[0]);
            trials
                .run("DKLs23, base transfers", input, transfer, |it| [(); 128].map(|()| leak(it)));
        }
    }
    let scalar = |is_fixed| {
        let mut scalar = [0; 48];
        Secrets { mask: if is_fixed { 0 } else { 0xff } }.fill_bytes(&mut scalar);
        scalar[47] |= 1;
        scalar
    };
    let leak = |it: &[u8; 48]| generator.mul_small_public(it[47].into());
    trials.run("aws-lc, P-384", scalar, |it| generator.mul(it), leak);
    trials.run("aws-lc, P-384 table", scalar, |it| Point::<P384>::mul_generator(it), leak);
}

impl TryCryptoRng for Secrets {}

impl TryRng for Secrets {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        rand_core::utils::next_word_via_fill(self)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        rand_core::utils::next_word_via_fill(self)
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        rand::fill(bytes);
        bytes.iter_mut().for_each(|byte| *byte &= self.mask);
        Ok(())
    }
}
