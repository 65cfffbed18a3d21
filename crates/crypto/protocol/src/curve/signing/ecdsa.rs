//! What ECDSA's two paths share (FIPS 186-5, 6.4).

use aws_lc_rs::digest::{self, Digest, SHA256, SHA384};
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED, ECDSA_P384_SHA384_FIXED, EcdsaVerificationAlgorithm, UnparsedPublicKey,
};
use pkcs8::der::asn1::UintRef;
use pkcs8::der::{Decode, Encode};
use rand_core::CryptoRng;
use zeroize::Zeroizing;

use crate::codec;
use crate::curve::Share;
use crate::curve::group::{Group, P256, P384};
use crate::curve::scalar::Scalar;

/// A group in which keys sign by ECDSA.
pub(super) trait Ecdsa: Group {
    /// AWS-LC's verifier, and a hash whose digests are as long as the order.
    const VERIFIER: (&EcdsaVerificationAlgorithm, &digest::Algorithm);
}

impl Ecdsa for P256 {
    const VERIFIER: (&EcdsaVerificationAlgorithm, &digest::Algorithm) =
        (&ECDSA_P256_SHA256_FIXED, &SHA256);
}

impl Ecdsa for P384 {
    const VERIFIER: (&EcdsaVerificationAlgorithm, &digest::Algorithm) =
        (&ECDSA_P384_SHA384_FIXED, &SHA384);
}

/// An ECDSA signature as OpenSSL, TLS and X.509 write it (RFC 3279, 2.2.3).
pub fn ecdsa_to_der(signature: &[u8]) -> Vec<u8> {
    let (r, s) = signature.split_at(signature.len() / 2);
    let encode = || [UintRef::new(r)?, UintRef::new(s)?].to_der();
    encode().expect("two short numbers have an encoding")
}

/// The inverse of [`ecdsa_to_der`], for a curve whose order has `len` bytes.
pub fn ecdsa_from_der(der: &[u8], len: usize) -> Option<Vec<u8>> {
    let numbers: [UintRef<'_>; 2] = Vec::from_der(der).ok()?.try_into().ok()?;
    let [r, s] = numbers.map(|number| {
        Some([&vec![0; len.checked_sub(number.as_bytes().len())?], number.as_bytes()].concat())
    });
    Some([r?, s?].concat())
}

/// As many leftmost bits as the order has, or all of a shorter digest as a number (6.4.1, step 2).
pub(super) fn truncate<G: Ecdsa>(digest: &[u8]) -> Vec<u8> {
    let kept = &digest[..digest.len().min(Scalar::<G>::LEN)];
    [&vec![0; Scalar::<G>::LEN - kept.len()], kept].concat()
}

/// Reads what [`truncate`] gave.
pub(super) fn read_digest<G: Ecdsa>(digest: &[u8]) -> Option<Scalar<G>> {
    (digest.len() == Scalar::<G>::LEN).then(|| Scalar::reduce_be(digest))
}

/// Whether AWS-LC accepts `r` and `s` for a truncated digest.
pub(super) fn verifies<G: Ecdsa>(key: &[u8], digest: &[u8], signature: &[u8]) -> bool {
    let (algorithm, hash) = G::VERIFIER;
    let verify = |digest| UnparsedPublicKey::new(algorithm, key).verify_digest(&digest, signature);
    Digest::import_less_safe(digest, hash).and_then(verify).is_ok()
}

/// An ordinary signature, for `k = 1`, where the share is the key.
pub(super) fn sign_alone<G: Ecdsa>(
    share: &Share,
    digest: &Scalar<G>,
    rng: &mut dyn CryptoRng,
) -> Vec<u8> {
    // Hedged, so that a generator that repeats itself does not give the key away.
    let nonce = Scalar::derive(&codec::Digest::random(rng).0, &share.scalar, &digest.to_be());
    let r = r_of::<G>(&G::encode(&G::mul_generator(&nonce))).expect("the nonce is not zero");
    let w = digest + &(&r * &Scalar::reduce_be(&share.scalar));
    signature(&r, &w, &nonce)
}

/// The `x` coordinate of an encoded point, modulo the order. None where no signature can be made.
pub(super) fn r_of<G: Ecdsa>(point: &[u8]) -> Option<Scalar<G>> {
    Some(Scalar::reduce_be(&point[1..=Scalar::<G>::LEN])).filter(|r| !r.is_zero())
}

/// `r` and then `s = w/divisor`.
pub(super) fn signature<G: Ecdsa>(r: &Scalar<G>, w: &Scalar<G>, divisor: &Scalar<G>) -> Vec<u8> {
    write_numbers(&[r.clone(), w * &divisor.invert()], &[]).to_vec()
}

pub(super) fn write_numbers<G: Ecdsa>(numbers: &[Scalar<G>], tail: &[u8]) -> Zeroizing<Vec<u8>> {
    let len = numbers.len() * Scalar::<G>::LEN + tail.len();
    let mut bytes = Zeroizing::new(Vec::with_capacity(len));
    numbers.iter().for_each(|number| bytes.extend_from_slice(&number.to_be()));
    bytes.extend_from_slice(tail);
    bytes
}

pub(super) fn read_numbers<G: Ecdsa>(bytes: &[u8]) -> Option<Vec<Scalar<G>>> {
    bytes.chunks(Scalar::<G>::LEN).map(Scalar::from_be).collect()
}
