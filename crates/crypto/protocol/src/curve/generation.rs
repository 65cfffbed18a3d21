//! Pedersen's key generation (Eurocrypt 1991) with Schnorr proofs of possession, as in figure 1 of
//! FROST (Komlo and Goldberg, SAC 2020).
//!
//! A dealing is a version byte, the proof for its constant, and `k` commitments.

use std::marker::PhantomData;

use rand_core::CryptoRng;

use super::commitments::{Commitments, Split, split};
use super::group::Group;
use super::proof::Statement;
use super::scalar::Scalar;
use super::sharing::{Sharing, VERSION, Value, after_version, write_public};
use crate::scheme::{Dealing, Generation, Invalid};
use crate::{Secret, Shape, Transcript};

/// Key generation in the group `G`. Step numbers are those of the FROST paper's figure 1.
pub(super) struct Pedersen<G>(pub(super) PhantomData<G>);

impl<G: Group> Generation for Pedersen<G> {
    fn deal(&self, shape: Shape, context: &[u8; 32], rng: &mut dyn CryptoRng) -> Dealing {
        // Round 1, steps 1 and 3: a random polynomial and its commitments. Its values are the
        // sub-shares of round 2, step 1.
        let secret = Scalar::<G>::random(rng);
        let Split { commitments, values: sub_shares, .. } = split(Some(&secret), shape, rng);
        let public = write_public::<G>(shape, &commitments);
        // Round 1, step 2: a proof of knowledge of the constant.
        let proof = possession(context, &public, G::mul_generator(&secret)).prove(&secret, rng);
        Dealing { commitments: [vec![VERSION], proof, commitments].concat(), sub_shares }
    }

    /// Round 1, step 5: verifies the proof of knowledge.
    fn check_dealing(
        &self,
        shape: Shape,
        context: &[u8; 32],
        commitments: &[u8],
    ) -> Result<(), Invalid> {
        let (proof, commitments) = parts::<G>(commitments)?;
        let public = write_public::<G>(shape, commitments);
        let constant = Sharing::<G>::read(&public)?.checked_points()?.0.swap_remove(0);
        possession::<G>(context, &public, constant).verify(proof)
    }

    /// Round 2, step 2: verifies a sub-share against its dealer's commitments.
    fn check_sub_share(
        &self,
        shape: Shape,
        commitments: &[u8],
        recipient: u8,
        sub_share: &Secret,
    ) -> Result<(), Invalid> {
        read::<G>(shape, commitments)?.check(shape, recipient, sub_share)
    }

    /// Round 2, step 4: sums the commitments, from which the key and each public share follow.
    fn public(&self, shape: Shape, commitments: &[&[u8]]) -> Result<Vec<u8>, Invalid> {
        // Among fewer, every dealer might be bad.
        if commitments.len() < shape.threshold().into() {
            return Err(Invalid("fewer nodes take part than the threshold"));
        }
        let terms = commitments.iter().map(|bytes| read::<G>(shape, bytes));
        let sum = Commitments::sum(&terms.collect::<Result<Vec<_>, _>>()?, shape.threshold());
        Ok(write_public::<G>(shape, &sum.to_bytes()))
    }

    /// Round 2, step 3: sums the sub-shares.
    fn share(&self, sub_shares: &[&Secret]) -> Result<Secret, Invalid> {
        Value::<G>::sum(sub_shares.iter().map(|sub_share| Value::read(sub_share)))
    }
}

fn possession<G: Group>(context: &[u8; 32], public: &[u8], constant: G::Point) -> Statement<G> {
    let digest = Transcript::new("quorate curve possession v1").bytes(context).bytes(public);
    Statement { digest: digest.finish(), key: constant, pair: None }
}

pub(super) fn parts<G: Group>(dealing: &[u8]) -> Result<(&[u8], &[u8]), Invalid> {
    let parts = after_version(dealing)?.split_at_checked(Statement::<G>::PROOF_LEN);
    parts.ok_or(Invalid("the dealing is too short"))
}

pub(super) fn read<G: Group>(shape: Shape, dealing: &[u8]) -> Result<Commitments<G>, Invalid> {
    Commitments::read(parts::<G>(dealing)?.1, shape.threshold())
}
