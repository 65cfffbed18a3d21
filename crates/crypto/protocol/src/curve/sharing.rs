//! The stored forms of a sharing. Lengths are in bytes.
//!
//! ```text
//! header    version:1  group:1  k:1  n:1
//! public    header  k commitments, from the constant up
//! share     version:1  index:1  value, big-endian and as long as the order
//! ```
//!
//! Sub-shares and recovery contributions have the form of a share, with their recipient's index.

use super::commitments::Commitments;
use super::group::Group;
use super::scalar::Scalar;
use crate::interpolation::{check_index, least_weights};
use crate::scheme::Invalid;
use crate::{Secret, Shape};

pub(super) const VERSION: u8 = 1;
pub(super) const HEADER_LEN: usize = 4;

const MALFORMED: Invalid = Invalid("the description of the sharing is malformed");
const OTHER_NODE: Invalid = Invalid("the share is meant for another node");

/// What `public` says. Most steps need few of its points or none, so they stay encoded.
pub(super) struct Sharing<'a, G: Group> {
    pub(super) shape: Shape,
    pub(super) commitments: &'a [u8],
    group: std::marker::PhantomData<G>,
}

/// The value of a polynomial at the index of one node.
pub(super) struct Value<G: Group> {
    pub(super) index: u8,
    pub(super) scalar: Scalar<G>,
}

pub(super) fn read_header<G: Group>(header: &[u8]) -> Result<Shape, Invalid> {
    let &[tag, threshold, nodes] = after_version(header)? else { return Err(MALFORMED) };
    if tag != G::TAG {
        return Err(Invalid("the sharing is on another curve"));
    }
    Shape::new(threshold.into(), nodes.into()).map_err(|_| MALFORMED)
}

pub(super) fn write_public<G: Group>(shape: Shape, commitments: &[u8]) -> Vec<u8> {
    [&[VERSION, G::TAG, shape.threshold(), shape.nodes()], commitments].concat()
}

impl<'a, G: Group> Sharing<'a, G> {
    pub(super) fn read(public: &'a [u8]) -> Result<Self, Invalid> {
        let (header, commitments) = public.split_at_checked(HEADER_LEN).ok_or(MALFORMED)?;
        let shape = read_header::<G>(header)?;
        if commitments.len() != usize::from(shape.threshold()) * G::POINT_LEN {
            return Err(MALFORMED);
        }
        Ok(Self { shape, commitments, group: std::marker::PhantomData })
    }

    /// The commitment to the key, which no refresh or resharing changes.
    pub(super) fn constant(&self) -> &'a [u8] {
        &self.commitments[..G::POINT_LEN]
    }

    /// Decodes the commitments of a sharing that was built from checked dealings, or has passed
    /// [`Self::checked_points`].
    pub(super) fn points(&self) -> Result<Commitments<G>, Invalid> {
        Commitments::read(self.commitments, self.shape.threshold())
    }

    pub(super) fn checked_points(&self) -> Result<Commitments<G>, Invalid> {
        let points = self.points()?;
        points.check_torsion()?;
        match G::is_identity(&points.0[0]) {
            true => Err(Invalid("the shared key is zero")),
            false => Ok(points),
        }
    }
}

impl<G: Group> Value<G> {
    pub(super) fn read(secret: &Secret) -> Result<Self, Invalid> {
        const OUT_OF_RANGE: Invalid = Invalid("the share is out of range");
        let (&index, value) = after_version(secret.expose())?.split_first().ok_or(OUT_OF_RANGE)?;
        Ok(Self { index, scalar: Scalar::from_be(value).ok_or(OUT_OF_RANGE)? })
    }

    pub(super) fn to_secret(&self) -> Secret {
        [&[VERSION, self.index][..], &*self.scalar.to_be()].concat().into()
    }

    /// The value, provided that it is meant for the node at `index`.
    pub(super) fn at(self, shape: Shape, index: u8) -> Result<Scalar<G>, Invalid> {
        check_index(shape, index)?;
        if self.index == index { Ok(self.scalar) } else { Err(OTHER_NODE) }
    }

    /// Adds up values that are all meant for one node.
    pub(super) fn sum(
        mut terms: impl Iterator<Item = Result<Self, Invalid>>,
    ) -> Result<Secret, Invalid> {
        let mut sum = terms.next().ok_or(Invalid("there is nothing to add up"))??;
        for term in terms {
            let term = term?;
            if term.index != sum.index {
                return Err(OTHER_NODE);
            }
            sum.scalar = &sum.scalar + &term.scalar;
        }
        Ok(sum.to_secret())
    }

    /// The value at zero of the polynomial that has these values at the indexes of `dealers`.
    pub(super) fn interpolate(
        shape: Shape,
        dealers: &[u8],
        values: impl Iterator<Item = Result<Self, Invalid>>,
    ) -> Result<Secret, Invalid> {
        Self::sum(values.zip(lagrange(shape, dealers)).map(|(value, weight)| {
            value.map(|Self { index, scalar }| Self { index, scalar: &scalar * &weight })
        }))
    }
}

/// `λ_i(0)` for each of the distinct `indexes`.
pub(super) fn lagrange<G: Group>(shape: Shape, indexes: &[u8]) -> Vec<Scalar<G>> {
    let (scale, weights) = least_weights(shape, indexes);
    let inverse = Scalar::from_public(scale).invert();
    weights.into_iter().map(|weight| &Scalar::from_public(weight) * &inverse).collect()
}

pub(super) fn after_version(bytes: &[u8]) -> Result<&[u8], Invalid> {
    match bytes.split_first() {
        Some((&VERSION, rest)) => Ok(rest),
        Some((0, _)) | None => Err(Invalid("the curve sharing is in no known format")),
        Some(_) => Err(Invalid("the curve sharing is in a newer format")),
    }
}
