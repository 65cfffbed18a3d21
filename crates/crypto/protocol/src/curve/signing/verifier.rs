//! Verifying ECDSA under a busy P-256 key, from tables that spare every doubling.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use quorate_math::p256::{Comb, Point};

use super::ecdsa::{read_digest, read_numbers};
use crate::curve::group::P256;
use crate::curve::scalar::Scalar;

/// Tables repay their making after a few dozen signatures. More keeps them for the busy keys.
const USES_BEFORE_TABLES: usize = 256;
/// The keys of one process that may have tables, which then take 23 MB.
const MAX_TABLES: usize = 256;

static TABLES: AtomicUsize = AtomicUsize::new(0);

/// What the clones of one public key keep in order to verify faster. It is no part of the key's value.
#[derive(Clone, Default)]
pub(in crate::curve) struct Verifier(Arc<Cache>);

#[derive(Default)]
struct Cache {
    uses: AtomicUsize,
    tables: OnceLock<(Comb, Place)>,
}

/// One of the [`MAX_TABLES`] that a counter allows, until it is dropped.
struct Place(&'static AtomicUsize);

impl Verifier {
    /// True only for a valid signature. False says nothing: there may be no tables, and they miss
    /// the one signature in 2^128 whose `x` is not below the order.
    pub(super) fn accepts(&self, key: &[u8], digest: &[u8], signature: &[u8]) -> bool {
        self.0.tables(key).and_then(|tables| verify(tables, digest, signature)).unwrap_or(false)
    }
}

/// FIPS 186-5, 6.4.2.
fn verify(tables: &Comb, digest: &[u8], signature: &[u8]) -> Option<bool> {
    // Step 1.
    let [r, s] = &read_numbers::<P256>(signature)?[..] else { return None };
    if r.is_zero() || s.is_zero() {
        return None;
    }
    // Steps 4 and 5.
    let (e, inverse) = (read_digest::<P256>(digest)?, Scalar(s.0.invert_vartime().into_option()?));
    let bytes = |number: &Scalar<P256>| <[u8; 32]>::try_from(&*number.to_be()).ok();
    // Steps 6 to 9.
    Some(tables.sum_has_x_public(&bytes(&(&e * &inverse))?, &bytes(&(r * &inverse))?, &bytes(r)?))
}

impl Cache {
    fn tables(&self, key: &[u8]) -> Option<&Comb> {
        if self.uses.fetch_add(1, Relaxed) < USES_BEFORE_TABLES {
            return None;
        }
        if self.tables.get().is_none() {
            let place = Place::take(&TABLES)?;
            let _ = self.tables.set((Comb::new(&Point::decode(key).ok()?)?, place));
        }
        self.tables.get().map(|(tables, _)| tables)
    }
}

impl Place {
    fn take(taken: &'static AtomicUsize) -> Option<Self> {
        let one_more = |count| (count < MAX_TABLES).then_some(count + 1);
        taken.fetch_update(Relaxed, Relaxed, one_more).ok().map(|_| Self(taken))
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl PartialEq for Verifier {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Verifier {}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verifier").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::curve::group::Group;
    use crate::curve::signing::ecdsa::{r_of, signature, verifies};

    #[test]
    fn places_run_out_and_come_back() {
        static TAKEN: AtomicUsize = AtomicUsize::new(0);
        let mut places = Vec::from_iter((0..2 * MAX_TABLES).filter_map(|_| Place::take(&TAKEN)));
        assert_eq!(places.len(), MAX_TABLES);
        places.pop();
        assert!(Place::take(&TAKEN).is_some());
    }

    #[test]
    fn a_valid_s_is_refused_in_any_other_encoding() {
        let [secret, nonce, s] = [5, 7, 1].map(Scalar::<P256>::from_public);
        let tables = Comb::new(&P256::mul_generator(&secret)).unwrap();
        let r = r_of::<P256>(&P256::encode(&P256::mul_generator(&nonce))).unwrap();
        let digest = (&nonce - &(&r * &secret)).to_be();
        let with = |s: &[u8]| verify(&tables, &digest, &[&r.to_be()[..], s].concat());
        let mut order_and_one = (-&s).to_be().to_vec();
        order_and_one[31] += 2;
        assert_eq!(
            [&s.to_be(), &order_and_one[..], &s.to_be()[1..]].map(with),
            [Some(true), None, None]
        );
    }

    #[test]
    fn tables_judge_every_signature_as_aws_lc_does() {
        let rng = &mut rand_chacha::ChaCha8Rng::seed_from_u64(0);
        let point = |scalar: &Scalar<P256>| P256::encode(&P256::mul_generator(scalar)).to_vec();
        // With the keys 1 and -1, terms of the two tables can double or cancel each other.
        for secret in [Scalar::from_public(1), Scalar::from_public(-1), Scalar::random(rng)] {
            let (key, verifier) = (point(&secret), Verifier::default());
            let mut accepted = 0;
            for round in 0..USES_BEFORE_TABLES / 8 + 30 {
                let nonce = Scalar::random(rng);
                let r = r_of::<P256>(&point(&nonce)).unwrap();
                let e =
                    [Scalar::random(rng), Scalar::from_public(0), &r * &secret][round % 3].clone();
                let good = signature(&r, &(&e + &(&r * &secret)), &nonce);
                let mut flipped = good.clone();
                flipped[rng.random_range(0..64)] ^= 1 << rng.random_range(0..8);
                let (digest, cancelling) = (e.to_be(), (-&(&r * &secret)).to_be());
                let cases = [
                    (&*digest, good.clone()),
                    (&*digest, flipped),
                    (&*cancelling, good.clone()),
                    (&*digest, [&good[..32], &[0; 32]].concat()),
                    (&*digest, [&[0; 32], &good[32..]].concat()),
                    (&*digest, [&good[..32], &[0xff; 32]].concat()),
                    (&*digest, good[..63].to_vec()),
                    (&*digest, [&good[..], &good[32..]].concat()),
                ];
                for (digest, signature) in cases {
                    let has_tables = round >= USES_BEFORE_TABLES / 8;
                    let expected = has_tables && verifies::<P256>(&key, digest, &signature);
                    assert_eq!(verifier.accepts(&key, digest, &signature), expected, "{round}");
                    accepted += usize::from(expected);
                }
            }
            assert_eq!(accepted, 30);
        }
    }
}
