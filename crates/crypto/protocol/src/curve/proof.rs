//! Proofs of knowledge of a logarithm (Schnorr, 1989) and of equal logarithms (Chaum and Pedersen,
//! Crypto 1992). A node's proof covers a whole batch, by the steps of RFC 9497, 2.2, with our hash.

use rand_core::CryptoRng;

use super::PublicKey;
use super::exchange::point_count;
use super::group::{Group, in_group};
use super::scalar::Scalar;
use super::sharing::{Sharing, after_version};
use crate::Transcript;
use crate::curve::CurveKeys;
use crate::interpolation::check_index;
use crate::scheme::Invalid;

const WRONG: Invalid = Invalid("the proof does not hold");

impl PublicKey {
    /// Checks that `value` is the answer of share `index` to `points`. A good node always passes,
    /// and a value that is malformed or has torsion never does.
    pub fn check_proof(
        &self,
        public: &[u8],
        index: u8,
        points: &[u8],
        value: &[u8],
        proof: &[u8],
    ) -> Result<(), Invalid> {
        if self.curve().public_key_of(public)? != *self {
            return Err(Invalid("the sharing is not of this key"));
        }
        in_group!(self.curve(), G => {
            Statement::<G>::of_answer(public, index, points, value)?.verify(after_version(proof)?)
        })
    }
}

/// What a proof claims. The prover knows `s` with `key = s·G`, and for a `pair` `[M, Z]`, also `Z =
/// s·M`.
pub(super) struct Statement<G: Group> {
    /// Binds the points below, and what they are for.
    pub(super) digest: [u8; 32],
    pub(super) key: G::Point,
    pub(super) pair: Option<[G::Point; 2]>,
}

impl<G: Group> Statement<G> {
    /// The challenge and the response.
    pub(super) const PROOF_LEN: usize = 2 * Scalar::<G>::LEN;

    /// `ComputeComposites`: weights hashed from the whole batch fold it into one pair.
    pub(super) fn of_answer(
        public: &[u8],
        index: u8,
        points: &[u8],
        value: &[u8],
    ) -> Result<Self, Invalid> {
        let sharing = Sharing::<G>::read(public)?;
        check_index(sharing.shape, index)?;
        let count = point_count::<G>(points)? as u64;
        if value.len() != points.len() {
            return Err(Invalid("the partial result has the wrong length"));
        }
        let digest = Transcript::new("quorate curve proof v1").bytes(public).number(index.into());
        let digest = digest.bytes(points).bytes(value).finish();

        let weight = |position: u64| Scalar::derive(b"weight", &digest, &position.to_be_bytes());
        let weights: Vec<_> = (0..count).map(weight).collect();
        let fold = |bytes: &[u8]| {
            let points: Option<Vec<_>> =
                bytes.chunks(G::POINT_LEN).map(G::decode_checked).collect();
            let points = points.ok_or(Invalid("a point is malformed or has torsion"))?;
            Ok(G::sum_of_products(&points.iter().zip(&weights).collect::<Vec<_>>()))
        };
        let pair = Some([fold(points)?, fold(value)?]);
        Ok(Self { digest, key: sharing.points()?.at(index), pair })
    }

    /// Proves the statement: RFC 9497's `GenerateProof`.
    pub(super) fn prove(&self, secret: &Scalar<G>, rng: &mut dyn CryptoRng) -> Vec<u8> {
        // One nonce under two challenges gives up the secret. Deriving it from the secret and the
        // statement as well rules that out even if the generator repeats itself.
        let fresh = Scalar::<G>::random(rng).to_be();
        let nonce = Scalar::derive(&fresh, &secret.to_be(), &self.digest);
        let second = self.pair.as_ref().map(|[base, _]| G::mul(base, &nonce));
        let challenge = self.challenge(G::mul_generator(&nonce), second);
        let response = &nonce + &-&(&challenge * secret);
        [&*challenge.to_be(), &*response.to_be()].concat()
    }

    /// Checks a proof: RFC 9497's `VerifyProof`.
    pub(super) fn verify(&self, proof: &[u8]) -> Result<(), Invalid> {
        let (challenge, response) = proof.split_at_checked(Scalar::<G>::LEN).ok_or(WRONG)?;
        let (c, s) = Scalar::from_be(challenge).zip(Scalar::from_be(response)).ok_or(WRONG)?;
        let first = G::add(&G::mul_generator(&s), &G::mul(&self.key, &c));
        let second = self.pair.as_ref().map(|[m, z]| G::sum_of_products(&[(m, &s), (z, &c)]));
        if self.challenge(first, second) == c { Ok(()) } else { Err(WRONG) }
    }

    fn challenge(&self, first: G::Point, second: Option<G::Point>) -> Scalar<G> {
        let announcements: Vec<u8> = [first].iter().chain(&second).flat_map(G::encode).collect();
        Scalar::derive(b"challenge", &self.digest, &announcements)
    }
}
