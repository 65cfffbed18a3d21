//! What P-256 has beyond the other [`nist`] curves: products in batches, and tables.

pub(crate) mod comb;
mod field;
#[cfg(test)]
mod tests;

use subtle::Choice;
use zeroize::Zeroizing;

pub use self::comb::Comb;
pub use crate::nist::PointError;
pub(crate) use crate::nist::UNCOMPRESSED;
use crate::nist::{self, Curve, P256};

pub type Point = nist::Point<P256>;

/// One job for [`Engine::p256_mul`](crate::Engine::p256_mul).
#[derive(Clone, Copy)]
pub struct Product<'a> {
    /// Uncompressed SEC 1, not yet checked.
    pub point: &'a [u8],
    pub scalar: &'a [u8; 32],
}

impl Product<'_> {
    pub(crate) fn on_aws_lc(&self) -> Result<[u8; 65], PointError> {
        self.coordinates()?;
        Ok(Point::decode(self.point)?.mul(self.scalar).encode().unwrap_or([0; 65]))
    }

    /// `x` and `y`, of which only the form has been checked.
    pub(crate) fn coordinates(&self) -> Result<[&[u8; 32]; 2], PointError> {
        match self.point.split_first().map(|(&form, rest)| (form, rest.as_chunks())) {
            Some((UNCOMPRESSED, ([x, y], []))) => Ok([x, y]),
            Some((_, ([_, _], []))) => Err(PointError::NotOnCurve),
            _ => Err(PointError::Length),
        }
    }
}

pub(crate) const ORDER: [u64; 4] = P256::ORDER;

pub(crate) fn reduce_scalar(be: &[u8; 32]) -> Zeroizing<[u64; 4]> {
    nist::reduce::<P256>(be)
}

/// `a - b` modulo `2^256`, and whether `a < b`.
pub(crate) fn subtract(a: &[u64; 4], b: &[u64; 4]) -> (Zeroizing<[u64; 4]>, Choice) {
    let (mut difference, mut borrow) = (Zeroizing::new([0; 4]), false);
    for (word, (a, &b)) in difference.iter_mut().zip(a.iter().zip(b)) {
        (*word, borrow) = a.borrowing_sub(b, borrow);
    }
    (difference, Choice::from(u8::from(borrow)))
}

pub(crate) fn to_words(be: &[u8; 32]) -> [u64; 4] {
    std::array::from_fn(|i| u64::from_be_bytes(be.as_chunks().0[3 - i]))
}
