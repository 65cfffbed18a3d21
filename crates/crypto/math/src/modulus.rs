use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use subtle::ConstantTimeEq;

use crate::aws_lc::Montgomery;
use crate::words::{self, Words};
use crate::{Engine, Error, Exponent, Power, inverse};

/// Up to this length a public exponent is cheaper bit by bit than with a table of powers.
const SHORT_EXPONENT_BITS: usize = 64;

/// An odd modulus of public size. Clones are cheap.
///
/// # Panics
///
/// Every method that takes a [`Residue`] panics if it was made by a modulus of another value.
#[derive(Clone)]
pub struct Modulus(Arc<Shared>);

struct Shared {
    words: Words,
    bits: u32,
    // Built on first use, so that idle keys stay small.
    montgomery: OnceLock<Montgomery>,
    /// `R² mod N` for each kernel that has been used, by the bits of its `R`.
    r_squared: Mutex<Vec<(usize, Words)>>,
}

/// A number below its [`Modulus`]. It is wiped on drop and compared in constant time.
#[derive(Clone)]
pub struct Residue {
    modulus: Modulus,
    words: Words,
}

/// A [`Residue`] in Montgomery form, by which it costs half as much to multiply.
#[derive(Clone, Debug)]
pub struct Factor(Residue);

impl Modulus {
    /// The shortest modulus that is accepted.
    pub const MIN_BITS: u32 = 64;
    /// The longest modulus that is accepted.
    pub const MAX_BITS: u32 = 4096;

    /// Reads a big-endian number. Leading zeros are ignored.
    pub fn new(be: &[u8]) -> Result<Self, Error> {
        let bits = u32::try_from(words::significant_bits(be))
            .ok()
            .filter(|bits| (Self::MIN_BITS..=Self::MAX_BITS).contains(bits))
            .ok_or(Error::ModulusSize)?;
        let words = words::from_be_bytes(be, bits as usize).ok_or(Error::ModulusSize)?;
        if words[0] & 1 == 0 {
            return Err(Error::EvenModulus);
        }
        Ok(Self(Arc::new(Shared {
            words,
            bits,
            montgomery: OnceLock::new(),
            r_squared: Mutex::default(),
        })))
    }

    /// The position of the highest set bit, counting from 1.
    pub fn bits(&self) -> u32 {
        self.0.bits
    }

    /// The length of the modulus, and of every encoded residue.
    pub fn byte_len(&self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    /// The modulus in [`Self::byte_len`] big-endian bytes.
    pub fn to_be_bytes(&self) -> Vec<u8> {
        words::to_be_bytes(self.words(), self.byte_len())
    }

    /// Reads a big-endian number of any length, refusing one that is not below the modulus.
    pub fn residue(&self, be: &[u8]) -> Result<Residue, Error> {
        words::from_be_bytes(be, self.bits() as usize)
            .filter(|value| words::is_below(value, self.words()).into())
            .map(|value| self.wrap(value))
            .ok_or(Error::NotReduced)
    }

    /// Reduces a big-endian number, in a time that depends on its length alone.
    pub fn reduce(&self, be: &[u8]) -> Residue {
        let value = words::from_be_bytes(be, 8 * be.len()).expect("a byte has eight bits");
        self.reduce_words(&value)
    }

    /// The residue 1.
    pub fn one(&self) -> Residue {
        let mut one = words::zero(self.words().len());
        one[0] = 1;
        self.wrap(one)
    }

    /// Adds in constant time.
    pub fn add(&self, a: &Residue, b: &Residue) -> Residue {
        self.wrap(words::add_modulo(self.words_of(a), self.words_of(b), self.words()))
    }

    /// Multiplies in constant time.
    pub fn mul(&self, a: &Residue, b: &Residue) -> Residue {
        self.mul_by(a, &self.factor(b))
    }

    /// Prepares a number for many multiplications.
    pub fn factor(&self, a: &Residue) -> Factor {
        Factor(self.wrap(self.montgomery().to_form(self.words_of(a))))
    }

    /// Multiplies in constant time.
    pub fn mul_by(&self, a: &Residue, Factor(b): &Factor) -> Residue {
        self.wrap(self.montgomery().mul_by_form(self.words_of(a), self.words_of(b)))
    }

    /// Squares in constant time.
    pub fn square(&self, a: &Factor) -> Factor {
        Factor(self.mul_by(&a.0, a))
    }

    /// Raises to a public power. Time depends on the exponent, never on the base.
    pub fn pow_public(&self, base: &Residue, exponent_be: &[u8]) -> Residue {
        let bits = words::significant_bits(exponent_be);
        if bits > SHORT_EXPONENT_BITS {
            let exponent = Exponent::of_any_size(exponent_be, bits).expect("it was just measured");
            return self.pow_secret(base, &exponent);
        }
        let base = self.words_of(base);
        let exponent = exponent_be.iter().fold(0, |value, &byte| value << 8 | u64::from(byte));
        match exponent.try_into() {
            Ok(nonzero) => self.wrap(self.montgomery().pow_short(base, nonzero)),
            Err(_) => self.one(),
        }
    }

    /// Raises to a secret power in constant time, on the fastest engine that this CPU has.
    pub fn pow_secret(&self, base: &Residue, exponent: &Exponent) -> Residue {
        Engine::detect().pow(&[Power { modulus: self, base, exponent }]).remove(0)
    }

    /// The inverse of `a`, unless it shares a factor with the modulus.
    ///
    /// Time depends on `a`, so a secret must be blinded first.
    pub fn invert_public(&self, a: &Residue) -> Option<Residue> {
        inverse::invert(self.words_of(a), self.words()).map(|inverse| self.wrap(inverse))
    }

    pub(crate) fn reduce_words(&self, value: &[u64]) -> Residue {
        self.wrap(self.montgomery().reduce(value))
    }

    pub(crate) fn words(&self) -> &[u64] {
        &self.0.words
    }

    pub(crate) fn words_of<'a>(&self, residue: &'a Residue) -> &'a [u64] {
        assert!(residue.modulus == *self, "the residue belongs to another modulus");
        &residue.words
    }

    /// `words` must be below the modulus and as long.
    pub(crate) fn wrap(&self, words: Words) -> Residue {
        Residue { modulus: self.clone(), words }
    }

    pub(crate) fn montgomery(&self) -> &Montgomery {
        self.0.montgomery.get_or_init(|| Montgomery::new(self.words()))
    }

    /// `R² mod N`, for `R = 2^r_bits`.
    pub(crate) fn r_squared(&self, r_bits: usize) -> Words {
        let mut known = self.0.r_squared.lock().unwrap();
        let index = known.iter().position(|&(bits, _)| bits == r_bits).unwrap_or_else(|| {
            let mut power = words::zero(2 * r_bits / 64 + 1);
            power[2 * r_bits / 64] = 1 << (2 * r_bits % 64);
            known.push((r_bits, self.montgomery().reduce(&power)));
            known.len() - 1
        });
        known[index].1.clone()
    }
}

impl PartialEq for Modulus {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.words() == other.words()
    }
}

impl Eq for Modulus {}

impl fmt::Debug for Modulus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Modulus").field("bits", &self.bits()).finish_non_exhaustive()
    }
}

impl Residue {
    /// Big-endian, padded to the length of the modulus. The caller wipes it if it is secret.
    pub fn to_be_bytes(&self) -> Vec<u8> {
        words::to_be_bytes(&self.words, self.modulus.byte_len())
    }
}

impl PartialEq for Residue {
    fn eq(&self, other: &Self) -> bool {
        self.modulus == other.modulus && bool::from(self.words.ct_eq(&other.words))
    }
}

impl Eq for Residue {}

impl fmt::Debug for Residue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Residue").finish_non_exhaustive()
    }
}
