//! The caller's request: blinded points and a check point, as in section 5.2 of "Updatable
//! Oblivious Key Management for Storage Systems" (Jarecki, Krawczyk and Resch, CCS 2019).

use std::fmt;

use rand_core::CryptoRng;

use super::group::{Group, in_group};
use super::scalar::{Scalar, ScalarBytes};
use super::{Curve, Error, PublicKey, spki};
use crate::Secret;
use crate::scheme::Invalid;

/// The most peers in one exchange.
pub const MAX_BATCH: usize = 1024;

/// The most bytes of GOST's UKM.
const UKM_LEN: usize = 32;

/// A peer's public key, checked to give a secret that is not all zero.
#[derive(Clone, Debug)]
pub struct Peer {
    curve: Curve,
    point: Secret,
    /// GOST's UKM, little-endian. It is 1 on curves that have none.
    ukm: [u8; UKM_LEN],
}

impl Peer {
    /// Reads a DER `SubjectPublicKeyInfo`. GOST needs a `ukm`, and no other curve takes one.
    pub fn from_spki(curve: Curve, der: &[u8], ukm: Option<&[u8]>) -> Result<Self, Error> {
        Self::from_raw(curve, spki::read(curve, der)?, ukm)
    }

    /// Reads a point of SEC 1 for NIST's curves, the `u` of RFC 7748 for X25519, an element of RFC 9496
    /// for ristretto255, or little-endian `x` and `y` for GOST.
    pub fn from_raw(curve: Curve, bytes: &[u8], ukm: Option<&[u8]>) -> Result<Self, Error> {
        in_group!(curve, G => Self::read::<G>(bytes, ukm))
    }

    fn read<G: Group>(bytes: &[u8], ukm: Option<&[u8]>) -> Result<Self, Error> {
        Self::new::<G>(&G::read_peer(bytes)?, ukm)
    }

    pub(super) fn new<G: Group>(point: &G::Point, ukm: Option<&[u8]>) -> Result<Self, Error> {
        if G::is_identity(point) {
            return Err(Error::LowOrder);
        }
        let digits = match (G::CURVE, ukm) {
            (Curve::Gost256, ukm) => ukm.ok_or(Error::UkmMissing)?,
            (curve, Some(_)) => return Err(Error::UkmUnwanted(curve)),
            (_, None) => &[1],
        };
        if !(1..=UKM_LEN).contains(&digits.len()) {
            return Err(Error::UkmLength { found: digits.len() });
        }
        let mut ukm = [0; UKM_LEN];
        ukm[..digits.len()].copy_from_slice(digits);
        if Scalar::<G>::reduce_le(&ukm).is_zero() {
            return Err(Error::UkmZero);
        }
        Ok(Self { curve: G::CURVE, point: G::encode(point).into(), ukm })
    }
}

/// The caller's secrets for one batch of peers.
pub struct Exchange {
    pub(super) key: PublicKey,
    points: Vec<u8>,
    /// Each `r_j`, or none if the points came blinded.
    pub(super) blinds: Vec<ScalarBytes>,
    /// Each `c_j`, and then `d`.
    pub(super) weights: Vec<ScalarBytes>,
    pub(super) purpose: Purpose,
}

/// What an exchange is for, which decides whether its points are blinded and what its results are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Agreement,
    Evaluation,
    Proxy,
}

impl Exchange {
    /// Blinds each peer's `P_j` as `a_j = r_j·P_j`, and adds the check point `d·G + Σ c_j·a_j`.
    pub fn begin(key: &PublicKey, peers: &[Peer], rng: &mut dyn CryptoRng) -> Result<Self, Error> {
        Self::new(Purpose::Agreement, key, peers, rng)
    }

    /// As [`Self::begin`], but each result is a whole element, as RFC 9497 serialises it.
    pub fn evaluate(
        key: &PublicKey,
        points: &[Peer],
        rng: &mut dyn CryptoRng,
    ) -> Result<Self, Error> {
        Self::new(Purpose::Evaluation, key, points, rng)
    }

    /// As [`Self::evaluate`], for points that someone else has blinded. Nodes see them as they are.
    pub fn proxy(key: &PublicKey, points: &[Peer], rng: &mut dyn CryptoRng) -> Result<Self, Error> {
        Self::new(Purpose::Proxy, key, points, rng)
    }

    fn new(
        purpose: Purpose,
        key: &PublicKey,
        peers: &[Peer],
        rng: &mut dyn CryptoRng,
    ) -> Result<Self, Error> {
        check_batch(peers.len())?;
        let expected = key.curve();
        if let Some(peer) = peers.iter().find(|peer| peer.curve != expected) {
            return Err(Error::OtherKeyType { expected, found: peer.curve.to_string() });
        }
        Ok(in_group!(expected, G => Self::build::<G>(purpose, key, peers, rng)))
    }

    /// All that nodes see: one uniformly random point for each peer, and one more.
    pub fn points(&self) -> &[u8] {
        &self.points
    }

    fn build<G: Group>(
        purpose: Purpose,
        key: &PublicKey,
        peers: &[Peer],
        rng: &mut dyn CryptoRng,
    ) -> Self {
        let is_proxy = purpose == Purpose::Proxy;
        let mut draw = |count| (0..count).map(|_| Scalar::<G>::random(rng)).collect::<Vec<_>>();
        let blinds = draw(if is_proxy { 0 } else { peers.len() });
        let weights = draw(peers.len() + 1);

        let decode = |peer: &Peer| G::decode(peer.point.expose()).expect("a peer was checked");
        let points: Vec<_> = peers.iter().map(decode).collect();
        // The UKM rides on the blind, and stays when that is taken off.
        let factors: Vec<_> =
            blinds.iter().zip(peers).map(|(r, peer)| r * &Scalar::reduce_le(&peer.ukm)).collect();
        // Taking `c_j·a_j` as `(c_j·r_j)·P_j` lets all the products run at once.
        let weighted: Vec<_> = factors.iter().zip(&weights).map(|(r, c)| r * c).collect();
        let [apart, summed] = [&factors, if is_proxy { &weights } else { &weighted }]
            .map(|scalars| points.iter().zip(scalars).collect::<Vec<_>>());
        let (blinded, sum) = G::products_and_sum(&apart, &summed);

        let mut points: Vec<u8> = match is_proxy {
            true => peers.iter().flat_map(|peer| peer.point.expose()).copied().collect(),
            false => blinded.iter().flat_map(G::encode).collect(),
        };
        points.extend(G::encode(&G::add(&sum, &G::mul_generator(&weights[peers.len()]))));
        let [blinds, weights] = [blinds, weights].map(|s| s.iter().map(Scalar::to_be).collect());
        Self { key: key.clone(), points, blinds, weights, purpose }
    }
}

impl fmt::Debug for Exchange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exchange").field("peers", &(self.weights.len() - 1)).finish_non_exhaustive()
    }
}

pub(super) fn check_batch(len: usize) -> Result<(), Error> {
    (1..=MAX_BATCH).contains(&len).then_some(()).ok_or(Error::BatchLength { found: len })
}

/// How many points a request has, if it is no longer than a full batch with its check point.
pub(super) fn point_count<G: Group>(points: &[u8]) -> Result<usize, Invalid> {
    match (points.len() / G::POINT_LEN, points.len() % G::POINT_LEN) {
        (count, _) if count > MAX_BATCH + 1 => Err(Invalid("the request has too many points")),
        (count @ 1.., 0) => Ok(count),
        _ => Err(Invalid("the request is not a whole number of points")),
    }
}
