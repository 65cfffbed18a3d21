//! Seeded inputs and an independent oracle, `crypto-bigint`, for this crate's tests.

pub(crate) mod curve;
pub(crate) mod freed;
pub(crate) mod primes;

use crypto_bigint::modular::{BoxedMontyForm, BoxedMontyParams};
use crypto_bigint::{BoxedUint, NonZero, Odd};
use rand::{Rng, RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{Exponent, Modulus, Power, Residue};

pub(crate) struct Inputs(pub(crate) ChaCha8Rng);

impl Inputs {
    pub(crate) fn new(seed: u32) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed.into()))
    }

    /// A uniform number below `2^bits`.
    pub(crate) fn uniform(&mut self, bits: u32) -> Vec<u8> {
        let mut be = vec![0; bits.div_ceil(8) as usize];
        self.0.fill_bytes(&mut be);
        be.iter().zip(all_ones(bits)).map(|(byte, mask)| byte & mask).collect()
    }

    /// A number below `2^bits` made of long runs of zeros and ones, which provoke long carries.
    pub(crate) fn runs(&mut self, bits: u32) -> Vec<u8> {
        let mut set = self.0.random();
        from_bits(bits, |_| {
            set ^= self.0.random_ratio(1, 150);
            set
        })
    }

    pub(crate) fn modulus(&mut self, bits: u32) -> Modulus {
        modulus_like(&self.uniform(bits), bits)
    }

    /// The smallest and the largest modulus of this length, and two others.
    pub(crate) fn edge_moduli(&mut self, bits: u32) -> [Modulus; 4] {
        [from_bits(bits, |_| false), all_ones(bits), self.runs(bits), self.uniform(bits)]
            .map(|be| modulus_like(&be, bits))
    }

    pub(crate) fn residue(&mut self, modulus: &Modulus) -> Residue {
        modulus.reduce(&self.uniform(modulus.bits() + 64))
    }

    pub(crate) fn edge_residues(&mut self, modulus: &Modulus) -> [Residue; 8] {
        let mut minus_one = modulus.to_be_bytes();
        *minus_one.last_mut().unwrap() -= 1;
        let bits = modulus.bits() - 1;
        let top_bit = from_bits(bits + 1, |bit| bit == bits);
        let (runs, uniform) = (self.runs(bits), self.residue(modulus).to_be_bytes());
        [vec![], vec![1], vec![2], minus_one, all_ones(bits), top_bit, runs, uniform]
            .map(|be| modulus.residue(&be).unwrap())
    }
}

/// An exponentiation that owns its operands.
pub(crate) struct Case {
    modulus: Modulus,
    base: Residue,
    exponent: Exponent,
    pub(crate) expected: Residue,
}

impl Case {
    pub(crate) fn new(modulus: &Modulus, base: &Residue, exponent: &[u8], bits: u32) -> Self {
        let parameters = BoxedMontyParams::new_vartime(odd(modulus));
        let power = BoxedMontyForm::new(number_of(modulus, base), &parameters);
        let power = power.pow_bounded_exp(&number(exponent), bits).retrieve();
        Self {
            modulus: modulus.clone(),
            base: base.clone(),
            exponent: Exponent::new(exponent, bits).unwrap(),
            expected: remainder(&power, modulus),
        }
    }

    pub(crate) fn job(&self) -> Power<'_> {
        Power { modulus: &self.modulus, base: &self.base, exponent: &self.exponent }
    }
}

pub(crate) fn all_ones(bits: u32) -> Vec<u8> {
    from_bits(bits, |_| true)
}

pub(crate) fn from_bits(bits: u32, mut is_set: impl FnMut(u32) -> bool) -> Vec<u8> {
    let mut bytes = vec![0; bits.div_ceil(8) as usize];
    for bit in 0..bits {
        bytes[bit as usize / 8] |= u8::from(is_set(bit)) << (bit % 8);
    }
    bytes.reverse();
    bytes
}

pub(crate) fn number(be: &[u8]) -> BoxedUint {
    BoxedUint::from_be_slice(be, 8 * be.len().max(1) as u32).unwrap()
}

pub(crate) fn number_of(modulus: &Modulus, residue: &Residue) -> BoxedUint {
    BoxedUint::from_words(modulus.words_of(residue).iter().copied())
}

pub(crate) fn odd(modulus: &Modulus) -> Odd<BoxedUint> {
    Odd::new(number(&modulus.to_be_bytes())).unwrap()
}

pub(crate) fn remainder(value: &BoxedUint, modulus: &Modulus) -> Residue {
    let divisor = NonZero::new(number(&modulus.to_be_bytes())).unwrap();
    modulus.residue(&value.rem_vartime(&divisor).to_be_bytes()).unwrap()
}

fn modulus_like(be: &[u8], bits: u32) -> Modulus {
    let ends = from_bits(bits, |bit| bit == 0 || bit == bits - 1);
    Modulus::new(&be.iter().zip(ends).map(|(byte, end)| byte | end).collect::<Vec<_>>()).unwrap()
}
