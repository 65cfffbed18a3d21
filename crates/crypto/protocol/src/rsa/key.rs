//! The public key, and the numbers that it admits.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use num_bigint::BigUint;
use pkcs8::der::asn1::{BitStringRef, UintRef};
use pkcs8::der::{self, Decode, Encode};
use pkcs8::{AlgorithmIdentifierRef, SubjectPublicKeyInfoRef};
use quorate_math::{Modulus, Residue};
use quorate_types::RsaRestriction;

use super::Error;
use crate::kdf::hkdf;
use crate::{Shape, Transcript};

pub(super) const MODULUS_BITS: RangeInclusive<u64> = 2048..=4096;

/// Random bytes drawn past the modulus's length, so that the remainder is all but uniform.
const REDUCTION_MARGIN: usize = 16;

/// An RSA public key. Clones share one copy.
#[derive(Clone)]
pub struct PublicKey(Arc<Numbers>, RsaRestriction);

struct Numbers {
    modulus: Modulus,
    exponent: BigUint,
    base: OnceLock<Residue>,
}

/// The number that nodes raise to their shares: an encoded digest or a blinded ciphertext.
///
/// Using it with any key but the one that built it is a bug, and panics.
#[derive(Clone, Debug)]
pub struct Block(pub(super) Residue);

impl PublicKey {
    /// Takes a modulus of 2048 to 4096 bits, and any odd exponent from 3 up to the modulus.
    pub fn new(n_be: &[u8], e_be: &[u8]) -> Result<Self, Error> {
        let (modulus, exponent) = (BigUint::from_bytes_be(n_be), BigUint::from_bytes_be(e_be));
        if !MODULUS_BITS.contains(&modulus.bits()) {
            return Err(Error::UnsupportedSize { bits: modulus.bits() });
        }
        Self::of_any_size(&modulus, exponent)
    }

    /// The same numbers, for only these uses.
    #[must_use]
    pub fn restricted_to(self, restriction: RsaRestriction) -> Self {
        Self(self.0, restriction)
    }

    /// The uses for which this key builds a [`Block`].
    pub fn restriction(&self) -> RsaRestriction {
        self.1
    }

    /// Reads a DER `SubjectPublicKeyInfo`.
    pub fn from_spki(der: &[u8]) -> Result<Self, Error> {
        const MALFORMED: Error = Error::PublicKey("it is malformed");
        let info = SubjectPublicKeyInfoRef::from_der(der).map_err(|_| MALFORMED)?;
        let restriction = RsaRestriction::of_algorithm(info.algorithm)
            .filter(|it| info.algorithm.to_der() == Ok(it.to_algorithm()))
            .ok_or(Error::PublicKey("its algorithm is neither rsaEncryption nor RSASSA-PSS"))?;
        let numbers = info.subject_public_key.as_bytes().ok_or(MALFORMED)?;
        match Vec::<UintRef>::from_der(numbers).as_deref() {
            Ok([n, e]) => Ok(Self::new(n.as_bytes(), e.as_bytes())?.restricted_to(restriction)),
            _ => Err(MALFORMED),
        }
    }

    /// The key as a DER `SubjectPublicKeyInfo`.
    pub fn to_spki(&self) -> Vec<u8> {
        let encode = || -> der::Result<_> {
            let (n, e) = (self.modulus(), self.exponent());
            let numbers = [UintRef::new(&n)?, UintRef::new(&e)?].to_der()?;
            let subject_public_key = BitStringRef::from_bytes(&numbers)?;
            let algorithm = self.1.to_algorithm();
            let algorithm = AlgorithmIdentifierRef::from_der(&algorithm)?;
            SubjectPublicKeyInfoRef { algorithm, subject_public_key }.to_der()
        };
        encode().expect("two integers of at most 4096 bits have an encoding")
    }

    /// The length of the modulus.
    pub fn bits(&self) -> u32 {
        self.n().bits()
    }

    /// The length of a signature, a ciphertext and a partial.
    pub fn byte_len(&self) -> usize {
        self.n().byte_len()
    }

    /// Big-endian, with no leading zero.
    pub fn modulus(&self) -> Vec<u8> {
        self.n().to_be_bytes()
    }

    /// Big-endian, with no leading zero.
    pub fn exponent(&self) -> Vec<u8> {
        self.e().to_bytes_be()
    }

    /// Checks that the exponent is coprime to `2·n!`, without which partials cannot be combined.
    pub fn check_shape(&self, shape: Shape) -> Result<(), Error> {
        match (3..=shape.nodes()).find(|&factor| self.e() % factor == BigUint::ZERO) {
            Some(factor) => Err(Error::ExponentNotCoprime {
                exponent: self.e().to_string(),
                nodes: shape.nodes(),
                most_nodes: factor - 1,
            }),
            None => Ok(()),
        }
    }

    pub(super) fn of_any_size(modulus: &BigUint, exponent: BigUint) -> Result<Self, Error> {
        if !exponent.bit(0) || exponent.bits() < 2 || exponent >= *modulus {
            return Err(Error::PublicKey("the exponent must be odd, from 3 up to the modulus"));
        }
        let modulus = Modulus::new(&modulus.to_bytes_be())
            .map_err(|_| Error::PublicKey("the modulus must be odd"))?;
        Ok(Self(
            Arc::new(Numbers { modulus, exponent, base: OnceLock::new() }),
            RsaRestriction::None,
        ))
    }

    pub(super) fn n(&self) -> &Modulus {
        &self.0.modulus
    }

    pub(super) fn e(&self) -> &BigUint {
        &self.0.exponent
    }

    /// The base `g` of every commitment. A dealer who knew a root of it could commit to fractions,
    /// and leave an absent node with no integer to recover, so it is a hash. The commitments do give
    /// away its `e`-th root, but a polynomial that is whole at `k` nodes has denominators that
    /// divide `D`, and [`Self::check_shape`] keeps `e` coprime to that.
    pub(super) fn base(&self) -> &Residue {
        self.0.base.get_or_init(|| {
            let seed = self.transcript("quorate rsa base v1").finish();
            self.n().reduce(&hkdf(&[], &seed, &[], self.uniform_len()))
        })
    }

    /// How many random bytes reduce to a uniform residue.
    pub(super) fn uniform_len(&self) -> usize {
        self.byte_len() + REDUCTION_MARGIN
    }

    pub(super) fn transcript(&self, label: &'static str) -> Transcript {
        Transcript::new(label).bytes(self.modulus()).bytes(self.exponent())
    }

    /// The public operation, in time that does not depend on `value`.
    pub(super) fn raise_to_e(&self, value: &Residue) -> Residue {
        self.n().pow_public(value, &self.exponent())
    }

    /// As [`Self::raise_to_e`], in shared lanes.
    pub(super) fn raise_all_to_e(&self, values: &[&Residue]) -> Vec<Residue> {
        match u64::try_from(self.e()) {
            Ok(e) => quorate_math::Engine::detect().pow_public(self.n(), values, e),
            Err(_) => values.iter().map(|value| self.raise_to_e(value)).collect(),
        }
    }

    /// Raises to a public exponent.
    pub(super) fn pow(&self, base: &Residue, exponent: u128) -> Residue {
        let leading_zeros = (exponent | 1).leading_zeros() as usize / 8;
        self.n().pow_public(base, &exponent.to_be_bytes()[leading_zeros..])
    }

    /// Reads a public number of exactly the modulus's length. Zero is refused, which leaves only
    /// units to anybody who cannot factor the modulus.
    pub(super) fn element(&self, bytes: &[u8]) -> Option<Residue> {
        let plausible = bytes.len() == self.byte_len() && bytes.iter().any(|&byte| byte != 0);
        plausible.then(|| self.n().residue(bytes).ok())?
    }
}

impl PartialEq for PublicKey {
    fn eq(&self, other: &Self) -> bool {
        self.n() == other.n() && self.e() == other.e() && self.1 == other.1
    }
}

impl Eq for PublicKey {}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PublicKey").field("bits", &self.bits()).finish_non_exhaustive()
    }
}

impl Block {
    /// Big-endian, padded to the modulus's length.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.to_be_bytes()
    }
}
