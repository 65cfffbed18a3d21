//! Products in batches, in the two groups of prime order on Curve25519.

use curve25519_dalek::Scalar;
use curve25519_dalek::edwards::CompressedEdwardsY;
use curve25519_dalek::ristretto::CompressedRistretto;
use curve25519_dalek::traits::IsIdentity;
use zeroize::Zeroizing;

/// How a point is encoded, and how it is brought into the group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    /// RFC 8032's points. Each is first multiplied by 8, so that no torsion meets a scalar.
    Edwards,
    /// The ristretto255 of RFC 9496.
    Ristretto,
}

/// One job for [`Engine::curve25519_mul`](crate::Engine::curve25519_mul).
#[derive(Clone, Copy)]
pub struct Product<'a> {
    /// Not yet checked.
    pub point: &'a [u8],
    /// Little-endian, and taken modulo the order.
    pub scalar: &'a [u8; 32],
}

impl Product<'_> {
    pub(crate) fn on_dalek(&self, group: Group) -> Option<[u8; 32]> {
        let scalar = Zeroizing::new(Scalar::from_bytes_mod_order(*self.scalar));
        match group {
            Group::Edwards => {
                let point =
                    CompressedEdwardsY::from_slice(self.point).ok()?.decompress_rfc8032()?;
                let point = Some(point.mul_by_cofactor()).filter(|it| !it.is_identity())?;
                Some(Zeroizing::new(point * *scalar).compress().to_bytes())
            }
            Group::Ristretto => {
                let point = CompressedRistretto::from_slice(self.point).ok()?.decompress();
                let point = point.filter(|it| !it.is_identity())?;
                Some(Zeroizing::new(point * *scalar).compress().to_bytes())
            }
        }
    }
}
