//! The groups of NIST's curves, on AWS-LC.
//!
//! A scalar is big-endian, as long as the order, and taken modulo it. Time does not depend on it
//! unless a method's name ends in `_public`.
//!
//! ```
//! use quorate_math::nist::{P384, Point};
//!
//! let (a, b) = ([1; 48], [2; 48]);
//! assert_eq!(Point::<P384>::mul_generator(&a).mul(&b), Point::mul_generator(&b).mul(&a));
//! ```

use std::fmt;

use subtle::{Choice, ConditionallySelectable};
use zeroize::{Zeroize, Zeroizing};

use crate::aws_lc::{EcPoint, Named};

/// One of NIST's curves (SP 800-186, 3.2.1).
#[expect(private_bounds, reason = "no other crate can add a curve")]
pub trait Curve: Named + Clone + Eq {
    /// The bytes of a scalar, and of a coordinate.
    const LEN: usize;
    type Scalar: AsRef<[u8]>;
    /// A point in the uncompressed form.
    type Encoded: for<'a> TryFrom<&'a [u8]>;
    /// A number as long as the order, least significant word first.
    type Words: AsRef<[u64]> + AsMut<[u64]> + Default + Zeroize;
    const ORDER: Self::Words;
}

/// The curve of SP 800-186, 3.2.1.3.
#[derive(Clone, PartialEq, Eq)]
pub struct P256;

/// The curve of SP 800-186, 3.2.1.4.
#[derive(Clone, PartialEq, Eq)]
pub struct P384;

impl Curve for P256 {
    const LEN: usize = 32;
    type Scalar = [u8; 32];
    type Encoded = [u8; 65];
    type Words = [u64; 4];
    const ORDER: [u64; 4] =
        [0xf3b9_cac2_fc63_2551, 0xbce6_faad_a717_9e84, u64::MAX, 0xffff_ffff_0000_0000];
}

impl Curve for P384 {
    const LEN: usize = 48;
    type Scalar = [u8; 48];
    type Encoded = [u8; 97];
    type Words = [u64; 6];
    const ORDER: [u64; 6] = [
        0xecec_196a_ccc5_2973,
        0x581a_0db2_48b0_a77a,
        0xc763_4d81_f437_2ddf,
        u64::MAX,
        u64::MAX,
        u64::MAX,
    ];
}

/// Any element of the group, the identity too. It may be secret, and is wiped on drop.
#[derive(Clone)]
pub struct Point<C: Curve> {
    point: EcPoint<C>,
    /// The uncompressed form, if the point was read from it.
    source: Option<Zeroizing<Vec<u8>>>,
}

/// Bytes that are not a point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PointError {
    #[error("the point has the wrong length for its curve")]
    Length,
    /// The point is off the curve, its first byte does not suit its length, or a coordinate is not
    /// below `p`.
    #[error("the point is not on its curve")]
    NotOnCurve,
}

pub(crate) const UNCOMPRESSED: u8 = 4;

impl<C: Curve> Point<C> {
    /// The point at infinity.
    pub fn identity() -> Self {
        Self::of(EcPoint::identity())
    }

    /// The standard base point `G`.
    pub fn generator() -> Self {
        Self::of(EcPoint::generator())
    }

    /// Reads and validates a compressed or uncompressed point (SEC 1, 2.3.4), never the identity.
    pub fn decode(sec1: &[u8]) -> Result<Self, PointError> {
        let has_its_form = match sec1 {
            [form, x @ ..] if x.len() == C::LEN => matches!(form, 2 | 3),
            [form, both @ ..] if both.len() == 2 * C::LEN => *form == UNCOMPRESSED,
            _ => return Err(PointError::Length),
        };
        let point = has_its_form.then(|| EcPoint::decode(sec1)).flatten();
        let source = (sec1[0] == UNCOMPRESSED).then(|| sec1.to_vec().into());
        Ok(Self { point: point.ok_or(PointError::NotOnCurve)?, source })
    }

    /// The uncompressed form, which the identity lacks. It costs a field inversion, unless the point
    /// was read from that form.
    pub fn encode(&self) -> Option<C::Encoded> {
        if let Some(source) = &self.source {
            return source[..].try_into().ok();
        }
        let mut longest = Zeroizing::new([0; 1 + 2 * P384::LEN]);
        self.point.encode(&mut *longest)?.try_into().ok()
    }

    /// `k·G`.
    pub fn mul_generator(k: &C::Scalar) -> Self {
        Self::of(EcPoint::mul_generator(reduce::<C>(k).as_ref()))
    }

    /// `k` times this point.
    pub fn mul(&self, k: &C::Scalar) -> Self {
        Self::of(self.point.mul(reduce::<C>(k).as_ref()))
    }

    /// Double-and-add, which branches on `k`.
    pub fn mul_small_public(&self, k: u64) -> Self {
        let Some(top) = k.checked_ilog2() else { return Self::identity() };
        let mut multiple = self.point.clone();
        for bit in (0..top).rev() {
            multiple.double();
            if k >> bit & 1 == 1 {
                multiple.add(&self.point);
            }
        }
        Self::of(multiple)
    }

    /// Right for all operands, but the time may show whether they were equal.
    pub fn add(&self, other: &Self) -> Self {
        let mut sum = self.point.clone();
        sum.add(&other.point);
        Self::of(sum)
    }

    pub fn negate(&self) -> Self {
        let mut negative = self.point.clone();
        negative.negate();
        Self::of(negative)
    }

    pub fn is_identity(&self) -> bool {
        self.point.is_identity()
    }

    fn of(point: EcPoint<C>) -> Self {
        Self { point, source: None }
    }
}

impl<C: Curve> PartialEq for Point<C> {
    fn eq(&self, other: &Self) -> bool {
        self.point == other.point
    }
}

impl<C: Curve> Eq for Point<C> {}

impl Point<P256> {
    /// `P256_XMD:SHA-256_SSWU_RO_` (RFC 9380, 8.2). `domain` must not be empty.
    pub fn hash(domain: &[u8], message: &[u8]) -> Self {
        Self::of(EcPoint::hash(domain, message))
    }
}

impl<C: Curve> fmt::Debug for Point<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Point").finish_non_exhaustive()
    }
}

/// One subtraction is enough, because the order's top bit is set.
pub(crate) fn reduce<C: Curve>(be: &C::Scalar) -> Zeroizing<C::Words> {
    let [mut scalar, mut less] = [(); 2].map(|()| Zeroizing::new(C::Words::default()));
    let (given, mut borrow) = (be.as_ref().as_rchunks().1.iter().rev(), false);
    let words = scalar.as_mut().iter_mut().zip(less.as_mut());
    for ((word, less), (bytes, &order)) in words.zip(given.zip(C::ORDER.as_ref())) {
        *word = u64::from_be_bytes(*bytes);
        (*less, borrow) = word.borrowing_sub(order, borrow);
    }
    for (word, less) in scalar.as_mut().iter_mut().zip(less.as_ref()) {
        word.conditional_assign(less, !Choice::from(u8::from(borrow)));
    }
    scalar
}
