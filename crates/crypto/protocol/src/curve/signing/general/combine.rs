//! The caller's step: DKLs23, Protocol 3.6, step 10, with the checks of Segev (2026), 4a and 4c.

use crate::curve::scalar::Scalar;
use crate::curve::signing::ecdsa::{Ecdsa, r_of, read_numbers, write_numbers};
use crate::curve::signing::{Blame, Message};

/// `r` and `s = Σw / Σu`, from each signer's `(index, offer, part)`.
pub(in crate::curve::signing) fn combine<G: Ecdsa>(
    message: &Message,
    signers: &[(u8, &[u8], &[u8])],
) -> Result<Vec<u8>, Blame> {
    let mut parts = Vec::new();
    for &(index, _, part) in signers {
        let read = part.split_at_checked(2 * Scalar::<G>::LEN).and_then(|(numbers, point)| {
            Some((read_numbers::<G>(numbers)?, G::decode(point)?, point))
        });
        parts.push(read.ok_or(Blame::Culprit(index))?);
    }
    let (_, nonce_point, encoded) = parts.first().ok_or(Blame::Anyone)?;
    let is_agreed = parts.iter().all(|(.., other)| other == encoded);
    let r = r_of::<G>(encoded).filter(|_| is_agreed).ok_or(Blame::Anyone)?;
    let [u, w] = [0, 1].map(|at| parts.iter().map(|part| part.0[at].clone()).sum::<Scalar<G>>());
    let s = &w * &u.invert();

    // A verifier would accept `-s` too, which a signer could bring about.
    let digest = G::mul_generator(&Scalar::reduce_be(message.bytes()));
    let key = message.key.point::<G>();
    match G::sum_of_products(&[(nonce_point, &s), (&key, &-&r)]) == digest {
        true => Ok(write_numbers(&[r, s], &[]).to_vec()),
        false => Err(Blame::Anyone),
    }
}
