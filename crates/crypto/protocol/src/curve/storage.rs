//! The arithmetic of figure 4 of "Updatable Oblivious Key Management for Storage Systems"
//! (Jarecki, Krawczyk and Resch, CCS 2019). A wrap is `w = r·G`, and its secret is the element
//! `r·Y = s·w`. Wraps stay encoded, so that a batch passes straight through the lanes.

use std::fmt;

use quorate_math::Engine;
use rand_core::CryptoRng;
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use super::combine::{combine, unblinds};
use super::exchange::check_batch;
use super::group::{Group, in_group};
use super::scalar::{Scalar, ScalarBytes};
use super::sharing::{Value, lagrange};
use super::{Agreed, Curve, Error, PublicKey};
use crate::interpolation::dealers;
use crate::scheme::Step;
use crate::{Secret, Shape};

impl PublicKey {
    /// Fresh wraps, each with its secret (figure 4, encryption).
    pub fn wrap(&self, count: usize, rng: &mut dyn CryptoRng) -> Vec<(Vec<u8>, Secret)> {
        in_group!(self.curve(), G => {
            let randoms: Vec<_> = (0..count).map(|_| Scalar::<G>::random(rng)).collect();
            let generator = G::mul_generator(&Scalar::from_public(1));
            let [wraps, secrets] = [generator, self.point::<G>()].map(|it| {
                spot_checked(G::multiples(&it, &randoms), |at| G::encode(&G::mul(&it, &randoms[at])))
            });
            let pair = |(wrap, secret): (&Secret, &Secret)| {
                (wrap.expose().to_vec(), G::element(secret.expose()))
            };
            wraps.iter().zip(&secrets).map(pair).collect()
        })
    }

    /// The public key as RFC 9497 serialises an element.
    pub fn to_element(&self) -> Vec<u8> {
        in_group!(self.curve(), G => G::element(self.encoded_point()).expose().to_vec())
    }
}

/// A blinded request for the secrets of some wraps. It has no check point, so the caller must
/// authenticate each result before using it.
pub struct Unwrapping {
    curve: Curve,
    points: Vec<u8>,
    blinds: Vec<ScalarBytes>,
}

impl Unwrapping {
    /// Blinds each wrap (figure 4, decryption, step 1).
    pub fn begin(curve: Curve, wraps: &[&[u8]], rng: &mut dyn CryptoRng) -> Result<Self, Error> {
        check_batch(wraps.len())?;
        in_group!(curve, G => {
            let blinds: Vec<_> = wraps.iter().map(|_| Scalar::<G>::random(rng)).collect();
            let blinded = multiply::<G>(wraps.iter().copied(), &blinds)?;
            let points = blinded.iter().flat_map(Secret::expose).copied().collect();
            Ok(Self { curve, points, blinds: blinds.iter().map(Scalar::to_be).collect() })
        })
    }

    /// All that nodes see: one uniformly random point for each wrap.
    pub fn points(&self) -> &[u8] {
        &self.points
    }

    /// Interpolates and unblinds the first `k` well-formed `(index, partial)` pairs, as the
    /// client of figure 6 does in its last step. Here the caller applies the Lagrange weights.
    pub fn combine(&self, header: &[u8], partials: &[(u8, &[u8])]) -> Result<Agreed, Error> {
        in_group!(self.curve, G => combine::<G>(header, &self.points, partials, |scale, points| {
            let encoded: Vec<_> = points.iter().map(G::encode).collect();
            let unblinds = unblinds::<G>(&self.blinds, scale);
            let secrets = multiply(encoded.iter().map(Vec::as_slice), &unblinds).ok()?;
            Some(secrets.iter().map(|secret| G::element(secret.expose())).collect())
        }))
    }
}

impl fmt::Debug for Unwrapping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Unwrapping").field("wraps", &self.blinds.len()).finish_non_exhaustive()
    }
}

/// `Δ = s/s'`, which turns a wrap for the key `s` into one for `s'` with the same secret.
#[derive(Clone)]
pub struct Delta {
    curve: Curve,
    scalar: ScalarBytes,
}

impl Delta {
    /// `1/ρ`, from `k` or more shares of `ρ` by rising index, provided that `to` is `ρ·from`
    /// (section 5.1).
    pub fn from_shares(
        from: &PublicKey,
        to: &PublicKey,
        shape: Shape,
        shares: &[(u8, Secret)],
    ) -> Result<Self, Error> {
        let indexes = dealers(Step::Refresh, shape, shares)?;
        let delta = in_group!(from.curve(), G => {
            let term = |((index, share), weight): (&(u8, Secret), Scalar<G>)| {
                Ok(&Value::<G>::read(share)?.at(shape, *index)? * &weight)
            };
            let terms = shares.iter().zip(lagrange(shape, &indexes)).map(term);
            terms.sum::<Result<Scalar<G>, Error>>()?.invert().to_be()
        });
        Self::from_bytes(from, to, &delta)
    }

    /// Reads what [`Self::to_bytes`] wrote, provided that it leads from the one key to the other.
    pub fn from_bytes(from: &PublicKey, to: &PublicKey, bytes: &[u8]) -> Result<Self, Error> {
        in_group!(from.curve(), G => {
            let leads = |delta: &Scalar<G>| {
                to.curve() == G::CURVE && G::mul(&to.point::<G>(), delta) == from.point::<G>()
            };
            let delta = Scalar::<G>::from_be(bytes).filter(leads).ok_or(Error::WrongToken)?;
            Ok(Self { curve: G::CURVE, scalar: delta.to_be() })
        })
    }

    /// `Δ` as a big-endian number.
    pub fn to_bytes(&self) -> Zeroizing<Vec<u8>> {
        Zeroizing::new(self.scalar.to_vec())
    }

    /// Does the work of this one and then of `next`, which is on the same curve, in one step.
    #[must_use]
    pub fn then(&self, next: &Self) -> Self {
        let scalar = in_group!(self.curve, G => {
            (&Scalar::<G>::reduce_be(&self.scalar) * &Scalar::reduce_be(&next.scalar)).to_be()
        });
        Self { curve: self.curve, scalar }
    }

    /// Undoes this one.
    #[must_use]
    pub fn inverse(&self) -> Self {
        let scalar =
            in_group!(self.curve, G => Scalar::<G>::reduce_be(&self.scalar).invert().to_be());
        Self { curve: self.curve, scalar }
    }

    /// `Δ·w` for each wrap (figure 4, key rotation and update).
    pub fn apply(&self, wraps: &[&[u8]]) -> Result<Vec<Vec<u8>>, Error> {
        let updated = in_group!(self.curve, G => {
            let delta = Scalar::<G>::reduce_be(&self.scalar);
            let plainly = |at: usize| G::encode(&G::mul(&G::decode(wraps[at]).unwrap_or_else(G::identity), &delta));
            spot_checked(multiply(wraps.iter().copied(), std::iter::repeat(&delta))?, plainly)
        });
        Ok(updated.iter().map(|wrap| wrap.expose().to_vec()).collect())
    }
}

impl fmt::Debug for Delta {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Delta(..)")
    }
}

/// Nothing else checks a wrap until its object is needed, and a caller's vector engine has passed no
/// self-test. So one product of a batch is made again without it, and if they differ all are.
fn spot_checked(products: Vec<Secret>, plainly: impl Fn(usize) -> Vec<u8>) -> Vec<Secret> {
    // A lone product never goes through lanes. The length of a batch varies the lane that is checked.
    let at = products.len() / 2;
    match at == 0 || bool::from(Zeroizing::new(plainly(at)).ct_eq(products[at].expose())) {
        true => products,
        false => (0..products.len()).map(|at| plainly(at).into()).collect(),
    }
}

/// Each encoded point times its scalar, encoded. The identity is refused.
fn multiply<'a, G: Group>(
    points: impl Iterator<Item = &'a [u8]>,
    scalars: impl IntoIterator<Item = &'a Scalar<G>>,
) -> Result<Vec<Secret>, Error> {
    let products = G::answer(Engine::detect(), &points.zip(scalars).collect::<Vec<_>>());
    let products: Vec<_> = products.into_iter().map(|product| product.map(Secret::from)).collect();
    products.into_iter().collect::<Option<_>>().ok_or(Error::OffCurve(G::CURVE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_from_a_faulty_engine_is_made_again() {
        let checked = spot_checked(vec![vec![9].into(); 3], |at| vec![at as u8]);
        assert_eq!(Vec::from_iter(checked.iter().map(|it| it.expose()[0])), [0, 1, 2]);
    }
}
