//! From partials to a verified root (Shoup, "combining shares").

use num_bigint::BigUint;
use quorate_math::{Engine, Residue};

use super::commitments::weighted_product;
use super::sharing::Header;
use super::{Block, Error, PublicKey};
use crate::interpolation::{factorial, least_weights, subsets, usable};

/// A number whose `e`-th power was checked to be the block: a signature, or a blinded plaintext.
#[derive(Debug)]
pub struct Root {
    value: Residue,
    used: Vec<u8>,
}

impl Root {
    /// Big-endian, padded to the modulus's length.
    pub fn into_bytes(self) -> Vec<u8> {
        self.value.to_be_bytes()
    }

    /// The indexes of the `k` partials that gave it. This does not show that any other was wrong.
    pub fn used(&self) -> &[u8] {
        &self.used
    }
}

impl PublicKey {
    /// Combines `k` of the `(index, partial)` pairs into a verified root.
    ///
    /// It tries the first `k`, then every subset of the first `k + 1`, and so on, up to 256 subsets.
    /// Malformed partials and repeats of an index are passed over.
    pub fn combine(
        &self,
        header: &[u8],
        block: &Block,
        partials: &[(u8, &[u8])],
    ) -> Result<Root, Error> {
        let (header, x) = (Header::read(header)?, &block.0);
        let usable = usable(header.shape, partials, |partial| self.element(partial));
        let (needed, found) = (header.shape.threshold(), usable.len() as u8);
        if found < needed {
            return Err(Error::TooFewPartials { needed, found });
        }

        let attempt = |(used, partials): (Vec<u8>, Vec<&Residue>)| {
            let value = self.interpolate(&header, x, &used, &partials)?;
            (self.raise_to_e(&value) == *x).then_some(Root { value, used })
        };
        subsets(header.shape, &usable).find_map(attempt).ok_or(Error::WrongPartials)
    }

    /// Verifies what the node at `index` computed with the whole key.
    pub fn accept_root(&self, block: &Block, index: u8, root: &[u8]) -> Option<Root> {
        let value = self.element(root).filter(|value| self.raise_to_e(value) == block.0)?;
        Some(Root { value, used: vec![index] })
    }

    /// The root `y` of `x`, if these `k` partials are right.
    ///
    /// With the weights `L·λ_i`, where `L` is `D` less their common factor, `w = ∏ x_i^(2·L·λ_i)` is
    /// `y^e'` for `e' = 4·D·L·scale`. Choosing `b·e - a·e' = 1` with both positive gives
    /// `y = x^b·(1/w)^a`, so that the one inversion serves the negative weights too.
    fn interpolate(
        &self,
        header: &Header,
        x: &Residue,
        indexes: &[u8],
        partials: &[&Residue],
    ) -> Option<Residue> {
        let (n, e, delta) = (self.n(), self.e(), u128::from(factorial(header.shape)));
        let (least, weights) = least_weights(header.shape, indexes);

        let e_prime: BigUint = &header.scale * (4 * delta * u128::from(least));
        let a = e - e_prime.modinv(e)?;
        let b = (&a * e_prime + 1u8) / e;

        let negated = weights.iter().map(|weight| -weight);
        let product = weighted_product(self, partials.iter().copied().zip(negated))?;
        let a = a << 1u8;
        Some(match (u64::try_from(&a), u64::try_from(&b)) {
            (Ok(a), Ok(b)) => Engine::detect().product_public(n, &[(&product, a), (x, b)]),
            _ => {
                n.mul(&n.pow_public(&product, &a.to_bytes_be()), &n.pow_public(x, &b.to_bytes_be()))
            }
        })
    }
}
