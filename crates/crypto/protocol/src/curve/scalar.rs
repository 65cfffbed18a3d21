//! Numbers modulo a group's order. They may be secret, so they are wiped and time does not
//! depend on them.

use std::iter::Sum;
use std::ops::{Add, Deref, Mul, Neg, Sub};

use rand_core::CryptoRng;
use zeroize::{Zeroize, Zeroizing};

use super::group::Group;
use super::modular::Modular;
use crate::kdf::hkdf;

/// The length of the widest group's scalars.
const MAX_LEN: usize = 48;

/// A number modulo the order of `G`.
#[derive(Clone, PartialEq)]
pub(super) struct Scalar<G: Group>(pub(super) G::Number);

/// An encoded scalar of any group.
#[derive(Clone)]
pub(super) struct ScalarBytes {
    bytes: Zeroizing<[u8; MAX_LEN]>,
    len: usize,
}

impl<G: Group> Scalar<G> {
    pub(super) const LEN: usize = G::Number::LEN;

    pub(super) fn random(rng: &mut dyn CryptoRng) -> Self {
        let wide = &mut Zeroizing::new([0; 2 * MAX_LEN])[..2 * Self::LEN];
        rng.fill_bytes(wide);
        Self::from_wide(wide)
    }

    /// Uniform, by HKDF-SHA-256.
    pub(super) fn derive(salt: &[u8], key: &[u8], info: &[u8]) -> Self {
        Self::from_wide(&hkdf(salt, key, info, 2 * Self::LEN))
    }

    /// Converts a public integer. Its time shows the sign.
    pub(super) fn from_public(number: impl Into<i128>) -> Self {
        let number = number.into();
        let magnitude = Self::reduce_be(&number.unsigned_abs().to_be_bytes());
        if number < 0 { -&magnitude } else { magnitude }
    }

    /// Takes exactly [`Self::LEN`] bytes, below the order.
    pub(super) fn from_be(bytes: &[u8]) -> Option<Self> {
        G::Number::from_be(bytes).map(Self)
    }

    pub(super) fn from_le(bytes: &[u8]) -> Option<Self> {
        Self::from_be(&reversed(bytes))
    }

    /// Takes at most [`Self::LEN`] bytes.
    pub(super) fn reduce_be(bytes: &[u8]) -> Self {
        Self(G::Number::reduce_be(bytes))
    }

    pub(super) fn reduce_le(bytes: &[u8]) -> Self {
        Self::reduce_be(&reversed(bytes))
    }

    pub(super) fn to_be(&self) -> ScalarBytes {
        let mut bytes = Zeroizing::new([0; MAX_LEN]);
        self.0.write_be(&mut bytes[..Self::LEN]);
        ScalarBytes { bytes, len: Self::LEN }
    }

    pub(super) fn to_le(&self) -> ScalarBytes {
        let mut encoded = self.to_be();
        encoded.bytes[..Self::LEN].reverse();
        encoded
    }

    pub(super) fn is_zero(&self) -> bool {
        self.0 == G::Number::ZERO
    }

    /// Zero gives zero.
    pub(super) fn invert(&self) -> Self {
        Self(self.0.inverse())
    }

    /// Inverts numbers of which none is zero, for one inversion (Montgomery, 1987).
    pub(super) fn invert_all(scalars: &mut [Self]) {
        let mut product = Self::from_public(1);
        let mut products_before = Vec::with_capacity(scalars.len());
        for scalar in scalars.iter() {
            products_before.push(product.clone());
            product = &product * scalar;
        }
        let mut inverse = product.invert();
        for (scalar, before) in scalars.iter_mut().zip(&products_before).rev() {
            (*scalar, inverse) = (&inverse * before, &inverse * scalar);
        }
    }

    /// Takes twice [`Self::LEN`] bytes.
    pub(super) fn from_wide_le(bytes: &[u8]) -> Self {
        Self::from_wide(&reversed(bytes))
    }

    /// Reduces a wide number. Twice the order's length leaves no bias to speak of.
    fn from_wide(bytes: &[u8]) -> Self {
        Self(G::Number::reduce_wide_be(bytes))
    }
}

fn reversed(bytes: &[u8]) -> Zeroizing<Vec<u8>> {
    Zeroizing::new(bytes.iter().rev().copied().collect())
}

impl ScalarBytes {
    /// The bytes, for code that knows the group.
    pub(super) fn as_array<const LEN: usize>(&self) -> &[u8; LEN] {
        self[..].try_into().expect("the scalar is of this group")
    }
}

impl Deref for ScalarBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

impl<G: Group> Add for &Scalar<G> {
    type Output = Scalar<G>;

    fn add(self, other: Self) -> Scalar<G> {
        Scalar(self.0.plus(other.0))
    }
}

impl<G: Group> Sub for &Scalar<G> {
    type Output = Scalar<G>;

    fn sub(self, other: Self) -> Scalar<G> {
        Scalar(self.0.minus(other.0))
    }
}

impl<G: Group> Mul for &Scalar<G> {
    type Output = Scalar<G>;

    fn mul(self, other: Self) -> Scalar<G> {
        Scalar(Modular::dot([(self.0, other.0)]))
    }
}

impl<G: Group> Neg for &Scalar<G> {
    type Output = Scalar<G>;

    fn neg(self) -> Scalar<G> {
        Scalar(-self.0)
    }
}

impl<G: Group> Sum for Scalar<G> {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self(G::Number::ZERO), |sum, term| &sum + &term)
    }
}

impl<G: Group> Drop for Scalar<G> {
    fn drop(&mut self) {
        self.0.zeroize();
    }
}
