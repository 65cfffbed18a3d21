//! Key agreement.

use quorate_protocol::Secret;
use quorate_protocol::curve::{self, Curve, Exchange, MAX_BATCH, Peer};
use quorate_wire::pb::Operation;
use quorate_wire::pb::use_request::Input;

use crate::{Error, Key};

/// The other side's public key, not yet checked.
#[derive(Clone, Copy, Debug)]
pub struct PeerKey<'a> {
    bytes: &'a [u8],
    is_spki: bool,
    ukm: Option<&'a [u8]>,
}

impl<'a> PeerKey<'a> {
    /// A SubjectPublicKeyInfo, in DER.
    pub fn spki(der: &'a [u8]) -> Self {
        Self { bytes: der, is_spki: true, ukm: None }
    }

    /// A bare point, in the form of [`Key::public_point`].
    pub fn point(bytes: &'a [u8]) -> Self {
        Self { bytes, is_spki: false, ukm: None }
    }

    /// Adds the user keying material that GOST needs, and no other type takes.
    #[must_use]
    pub fn with_ukm(self, ukm: Option<&'a [u8]>) -> Self {
        Self { ukm, ..self }
    }

    fn check(&self, curve: Curve) -> Result<Peer, curve::Error> {
        let parse = if self.is_spki { Peer::from_spki } else { Peer::from_raw };
        parse(curve, self.bytes, self.ukm)
    }
}

impl Key {
    /// Agrees on a secret with `peer`: ECDH on P-256 or P-384, X25519, or GOST's 256-bit VKO. The
    /// nodes see neither the peer nor the secret.
    pub async fn derive(&self, peer: PeerKey<'_>) -> Result<Secret, Error> {
        self.derive_batch(&[peer]).await?.pop().expect("a result for each peer")
    }

    /// As [`Self::derive`] for up to 1,024 peers, in one round trip. A bad peer key fails alone.
    pub async fn derive_batch(
        &self,
        peers: &[PeerKey<'_>],
    ) -> Result<Vec<Result<Secret, Error>>, Error> {
        let key = self.usable_for(Operation::Derive, self.facts.public.as_curve())?;
        if peers.len() > MAX_BATCH {
            return Err(curve::Error::BatchLength { found: peers.len() }.into());
        }
        let mut good = Vec::with_capacity(peers.len());
        let check = |peer: &PeerKey| peer.check(key.curve()).map(|peer| good.push(peer));
        let verdicts: Vec<_> = peers.iter().map(check).collect();

        let mut secrets = Vec::new().into_iter();
        if !good.is_empty() {
            let exchange = self
                .cluster
                .compute(good.len(), || Exchange::begin(key, &good, &mut rand::rng()))?;
            let input = Input::Derive(exchange.points().to_vec());
            let solved = self.solve(Operation::Derive, input, (key, &exchange)).await?;
            secrets = solved.root.into_secrets().into_iter();
        }
        let answer = |verdict: Result<(), curve::Error>| {
            verdict?;
            Ok(secrets.next().expect("a secret for each good peer"))
        };
        Ok(verdicts.into_iter().map(answer).collect())
    }
}
