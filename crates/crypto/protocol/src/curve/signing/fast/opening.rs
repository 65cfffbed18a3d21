//! Sharing among the members of a signer set, and opening with every member's share checked.

use rand_core::CryptoRng;

use crate::Shape;
use crate::curve::scalar::Scalar;
use crate::curve::sharing::lagrange;
use crate::curve::signing::ecdsa::Ecdsa;
use crate::interpolation::least_weights_at;

/// The interpolation weights of one signer set. Every list of shares has one for each member, in
/// order.
pub(super) struct Openings<G: Ecdsa> {
    indexes: Vec<Scalar<G>>,
    threshold: usize,
    /// The weights from the first `k` shares to the secret, and to each further share.
    secret: Relation<G>,
    further: Vec<Relation<G>>,
    /// The weights from all the shares of a product, of degree `2k-2`, to its secret.
    product: Vec<Scalar<G>>,
}

/// `scale·value = Σ weights·shares`, in integers so small that they cost a point little.
struct Relation<G: Ecdsa> {
    scale: u64,
    weights: Vec<i128>,
    /// Each weight over the scale.
    fractions: Vec<Scalar<G>>,
}

impl<G: Ecdsa> Openings<G> {
    pub(super) fn new(shape: Shape, indexes: &[u8]) -> Self {
        let (first, further) = indexes.split_at(shape.threshold().into());
        Self {
            indexes: indexes.iter().copied().map(Scalar::from_public).collect(),
            threshold: first.len(),
            secret: Relation::new(shape, first, 0),
            further: further.iter().map(|&at| Relation::new(shape, first, at)).collect(),
            product: lagrange(shape, indexes),
        }
    }

    /// Shares each of `secrets`. Row `i` of the result is for member `i`.
    pub(super) fn deal(
        &self,
        secrets: &[Scalar<G>],
        rng: &mut dyn CryptoRng,
    ) -> Vec<Vec<Scalar<G>>> {
        let mut rows: Vec<_> =
            self.indexes.iter().map(|_| Vec::with_capacity(secrets.len())).collect();
        let mut random = Vec::with_capacity(self.threshold);
        for secret in secrets {
            random.clear();
            random.extend((1..self.threshold).map(|_| Scalar::random(rng)));
            for (row, x) in rows.iter_mut().zip(&self.indexes) {
                let mut rising = std::iter::once(secret).chain(&random);
                let top = rising.next_back().expect("there is the secret").clone();
                row.push(rising.rfold(top, |sum, next| &(&sum * x) + next));
            }
        }
        rows
    }

    /// The secret of each column, provided that all its shares lie on one polynomial of degree `k-1`.
    pub(super) fn open(&self, rows: &[Vec<Scalar<G>>]) -> Option<Vec<Scalar<G>>> {
        let open = |at: usize| {
            let mut further = self.further.iter().zip(&rows[self.threshold..]);
            let fits = further.all(|(to, row)| weigh(&to.fractions, rows, at) == row[at]);
            fits.then(|| weigh(&self.secret.fractions, rows, at))
        };
        (0..rows[0].len()).map(open).collect()
    }

    /// As [`Self::open`] in the group, but it gives the secret times the number beside it.
    pub(super) fn open_point(&self, shares: &[G::Point]) -> Option<(G::Point, Scalar<G>)> {
        let mut further = self.further.iter().zip(&shares[self.threshold..]);
        let fits = further.all(|(to, share)| {
            G::weigh_public(&to.weights, shares) == G::mul_small_public(share, to.scale)
        });
        let Relation { scale, weights, .. } = &self.secret;
        fits.then(|| (G::weigh_public(weights, shares), Scalar::from_public(*scale)))
    }

    /// From every member's sub-share of its local product, a share of degree `k-1`, for each column.
    pub(super) fn reduce(&self, rows: &[Vec<Scalar<G>>]) -> Vec<Scalar<G>> {
        (0..rows[0].len()).map(|at| weigh(&self.product, rows, at)).collect()
    }
}

impl<G: Ecdsa> Relation<G> {
    fn new(shape: Shape, from: &[u8], to: u8) -> Self {
        let (scale, weights) = least_weights_at(shape, from, to);
        let inverse = Scalar::from_public(scale).invert();
        let fractions = weights.iter().map(|&weight| &Scalar::from_public(weight) * &inverse);
        Self { scale, fractions: fractions.collect(), weights }
    }
}

fn weigh<G: Ecdsa>(weights: &[Scalar<G>], rows: &[Vec<Scalar<G>>], column: usize) -> Scalar<G> {
    weights.iter().zip(rows).map(|(weight, row)| weight * &row[column]).sum()
}
