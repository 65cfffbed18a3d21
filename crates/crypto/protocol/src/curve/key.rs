//! Public keys, and splitting a private key that is whole.

use rand_core::CryptoRng;

use super::commitments::{Split, split};
use super::group::{Group, in_group};
use super::scalar::Scalar;
use super::sharing::{Sharing, VERSION, Value, after_version, lagrange, write_public};
use super::signing::Verifier;
use super::{Curve, Error, spki};
use crate::interpolation::check_exactly_k;
use crate::scheme::{Dealt, Invalid};
use crate::{Secret, Shape};

/// The public key of a split key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey {
    curve: Curve,
    /// The shared number times the generator: in the group, and not the identity.
    point: Vec<u8>,
    pub(super) verifier: Verifier,
}

/// What a [`Curve`] does with keys and points.
pub trait CurveKeys {
    /// The key that `public` is a sharing of.
    fn public_key_of(self, public: &[u8]) -> Result<PublicKey, Invalid>;

    /// Takes 32 bytes, or 48 for P-384: big-endian for NIST's curves and GOST, as in RFC 7748 (clamped or not) for X25519,
    /// little-endian for ristretto255, and the seed of RFC 8032 for Ed25519. An Ed25519 key that
    /// has no seed comes expanded, in 64 bytes: its little-endian scalar, and a half that is ignored.
    fn public_key_for(self, private: &Secret) -> Result<PublicKey, Error>;

    /// Splits a private key, given as for [`Self::public_key_for`].
    fn deal_key(
        self,
        private: &Secret,
        shape: Shape,
        rng: &mut dyn CryptoRng,
    ) -> Result<Dealt, Error>;

    /// The number that `k` shares, by rising index, stand for: big-endian, whatever the curve.
    fn assemble(self, public: &[u8], shares: &[(u8, &Secret)]) -> Result<Secret, Invalid>;

    /// Puts `k` shares together, by rising index, and splits the key afresh.
    fn redeal(
        self,
        public: &[u8],
        shares: &[(u8, &Secret)],
        shape: Shape,
        rng: &mut dyn CryptoRng,
    ) -> Result<Dealt, Invalid>;

    /// Whether `bytes` are a point of the group other than the identity, as a wrap must be.
    fn accepts_wrap(self, bytes: &[u8]) -> bool;
}

impl CurveKeys for Curve {
    fn public_key_of(self, public: &[u8]) -> Result<PublicKey, Invalid> {
        in_group!(self, G => {
            let sharing = Sharing::<G>::read(public)?;
            sharing.checked_points()?;
            Ok(PublicKey::of_valid(self, sharing.constant().to_vec()))
        })
    }

    fn public_key_for(self, private: &Secret) -> Result<PublicKey, Error> {
        let point = in_group!(self, G => G::encode(&G::mul_generator(&read_private(private)?)));
        Ok(PublicKey::of_valid(self, point))
    }

    fn deal_key(
        self,
        private: &Secret,
        shape: Shape,
        rng: &mut dyn CryptoRng,
    ) -> Result<Dealt, Error> {
        in_group!(self, G => {
            let Split { commitments, values: shares, .. } = split::<G>(Some(&read_private(private)?), shape, rng);
            Ok(Dealt { public: write_public::<G>(shape, &commitments), shares })
        })
    }

    fn assemble(self, public: &[u8], shares: &[(u8, &Secret)]) -> Result<Secret, Invalid> {
        in_group!(self, G => Ok(assemble::<G>(public, shares)?.to_be().to_vec().into()))
    }

    fn redeal(
        self,
        public: &[u8],
        shares: &[(u8, &Secret)],
        shape: Shape,
        rng: &mut dyn CryptoRng,
    ) -> Result<Dealt, Invalid> {
        in_group!(self, G => {
            let Split { commitments, values: shares, .. } = split::<G>(Some(&assemble(public, shares)?), shape, rng);
            Ok(Dealt { public: write_public::<G>(shape, &commitments), shares })
        })
    }

    fn accepts_wrap(self, bytes: &[u8]) -> bool {
        in_group!(self, G => G::decode_checked(bytes).is_some_and(|point| !G::is_identity(&point)))
    }
}

impl PublicKey {
    fn of_valid(curve: Curve, point: Vec<u8>) -> Self {
        Self { curve, point, verifier: Verifier::default() }
    }

    /// Reads what [`Self::to_bytes`] wrote.
    pub fn from_bytes(curve: Curve, bytes: &[u8]) -> Result<Self, Error> {
        in_group!(curve, G => {
            let [G::TAG, point @ ..] = after_version(bytes)? else {
                return Err(Invalid("the key is on another curve").into());
            };
            match G::decode_checked(point) {
                None => Err(Error::OffCurve(curve)),
                Some(point) if G::is_identity(&point) => Err(Error::LowOrder),
                Some(_) => Ok(Self::of_valid(curve, point.to_vec())),
            }
        })
    }

    /// Reads a point as it travels between callers and nodes: uncompressed, on NIST's curves.
    pub fn from_point(curve: Curve, point: &[u8]) -> Result<Self, Error> {
        Self::from_bytes(curve, &[&[VERSION, in_group!(curve, G => G::TAG)], point].concat())
    }

    /// What [`Self::combine`] needs to know of any sharing of this shape.
    pub fn header(&self, shape: Shape) -> Vec<u8> {
        in_group!(self.curve, G => write_public::<G>(shape, &[]))
    }

    /// The stored form: a version, the group and the point. Unlike X25519's `u`, it keeps the sign
    /// that verifying needs.
    pub fn to_bytes(&self) -> Vec<u8> {
        [&[VERSION, in_group!(self.curve, G => G::TAG)], &self.point[..]].concat()
    }

    pub fn curve(&self) -> Curve {
        self.curve
    }

    /// What [`Peer::from_raw`](super::Peer::from_raw) reads.
    pub fn to_raw(&self) -> Vec<u8> {
        in_group!(self.curve, G => G::standard_key(&self.point::<G>()))
    }

    /// The `SubjectPublicKeyInfo`, as OpenSSL or its GOST engine writes it. There is no such form
    /// for ristretto255.
    pub fn to_spki(&self) -> Option<Vec<u8>> {
        spki::write(self.curve, &self.to_raw())
    }

    pub(super) fn encoded_point(&self) -> &[u8] {
        &self.point
    }

    pub(super) fn point<G: Group>(&self) -> G::Point {
        G::decode(&self.point).expect("the point was checked when the key was made")
    }
}

pub(super) fn assemble<G: Group>(
    public: &[u8],
    shares: &[(u8, &Secret)],
) -> Result<Scalar<G>, Invalid> {
    let (sharing, indexes) =
        (Sharing::<G>::read(public)?, Vec::from_iter(shares.iter().map(|it| it.0)));
    check_exactly_k(sharing.shape, &indexes)?;
    let mut key = Scalar::from_public(0_u64);
    for (&(index, share), weight) in shares.iter().zip(lagrange(sharing.shape, &indexes)) {
        key = &key + &(&Value::<G>::read(share)?.at(sharing.shape, index)? * &weight);
    }
    let fits = G::encode(&G::mul_generator(&key)) == sharing.constant();
    fits.then_some(key).ok_or(Invalid("the shares are not those of the key"))
}

fn read_private<G: Group>(private: &Secret) -> Result<Scalar<G>, Error> {
    let scalar = G::read_private(private.expose());
    scalar.filter(|scalar| !scalar.is_zero()).ok_or(Error::PrivateKey(G::CURVE))
}
