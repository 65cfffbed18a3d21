//! Keys that have been put together from a backup, to be written out or brought forward.

use crypto_bigint::{CtSelect, U256};
use rand_core::CryptoRng;
use zeroize::Zeroizing;

use super::commitments::{Split, split};
use super::group::{Group, X25519, in_group};
use super::key::assemble;
use super::scalar::Scalar;
use super::sharing::write_public;
use super::{Curve, Delta, PublicKey};
use crate::curve::CurveKeys;
use crate::scheme::{Dealt, Invalid};
use crate::{Secret, Shape};

const OTHER_KEY: Invalid = Invalid("the shares are not those of the key");

impl PublicKey {
    /// The private key, from `k` shares by rising index, as long as the order: big-endian for NIST's curves and GOST,
    /// clamped as in RFC 7748 for X25519, and the little-endian scalar for ristretto255 and Ed25519.
    pub fn private_key(&self, public: &[u8], shares: &[(u8, &Secret)]) -> Result<Secret, Invalid> {
        let curve = self.curve();
        if curve.public_key_of(public)? != *self {
            return Err(OTHER_KEY);
        }
        match curve {
            Curve::X25519 => Ok(clamped(&assemble(public, shares)?)?.to_vec().into()),
            Curve::P256 | Curve::P384 | Curve::Gost256 => curve.assemble(public, shares),
            Curve::Ristretto255 | Curve::Ed25519 => {
                in_group!(curve, G => Ok(assemble::<G>(public, shares)?.to_le().to_vec().into()))
            }
        }
    }
}

impl Delta {
    /// From `k` shares of a version `s`, by rising index, a 1-of-1 sharing of the next one, `s/Δ`,
    /// provided that its public key is `to`.
    pub fn next_version(
        &self,
        (public, shares): (&[u8], &[(u8, &Secret)]),
        to: &PublicKey,
        rng: &mut dyn CryptoRng,
    ) -> Result<Dealt, Invalid> {
        let shape = Shape::new(1, 1).expect("it is a shape");
        in_group!(to.curve(), G => {
            let next = &assemble::<G>(public, shares)? * &Scalar::reduce_be(&self.to_bytes()).invert();
            if G::encode(&G::mul_generator(&next)) != to.encoded_point() {
                return Err(OTHER_KEY);
            }
            let Split { commitments, values: shares, .. } = split::<G>(Some(&next), shape, rng);
            Ok(Dealt { public: write_public::<G>(shape, &commitments), shares })
        })
    }
}

/// An X25519 key is 8 times a number in `[2^251, 2^252)`, which is what an import shares. Nodes
/// generate any number, but its negative gives the same results, and one of the two is in that
/// range, except with a chance near `2^-126`.
fn clamped(shared: &Scalar<X25519>) -> Result<Zeroizing<[u8; 32]>, Invalid> {
    let [plus, minus] =
        [shared, &-shared].map(|it| Zeroizing::new(U256::from_be_slice(&it.to_be())));
    let eighth = Zeroizing::new(minus.ct_select(&plus, plus.bit(251)));
    if !eighth.bit(251).to_bool() {
        return Err(Invalid("no X25519 key gives the same results"));
    }
    Ok(Zeroizing::new(Zeroizing::new(eighth.shl_vartime(3)).to_le_bytes().into()))
}
