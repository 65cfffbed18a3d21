//! A whole key, for as long as it takes to split it.

use quorate_catalog::{Operations, PublicKey};
use quorate_keyfile::{KeyFile, PrivateKey, RsaKey};
use quorate_protocol::curve::Curve;
use quorate_protocol::curve::CurveKeys;
use quorate_protocol::scheme::Dealt;
use quorate_protocol::{Secret, Shape, rsa};
use quorate_wire::pb::Provenance;

use super::creation::Announcement;
use crate::Error;

/// A whole key, on its way into the cluster.
pub struct NewKey {
    pub(super) announcement: Announcement,
    pub(super) private: Secret,
}

impl NewKey {
    /// Reads a key file in any format that `quorate key import` does, with any certificates.
    /// With no `uses`, it gets the default of its type.
    pub fn read(
        name: &str,
        uses: impl Into<Option<Operations>>,
        file: &[u8],
        password: Option<&[u8]>,
    ) -> Result<Self, Error> {
        let KeyFile { key, chain, ignored_certificates, .. } =
            quorate_keyfile::read(file, password)?;
        if ignored_certificates > 0 {
            tracing::warn!(
                "left out {ignored_certificates} certificate(s) not in this key's chain"
            );
        }
        let (public, private) = halves(&key)?;
        let mut announcement = Announcement::new(name, uses.into(), public, Provenance::Imported);
        announcement.certificates = chain;
        Ok(Self { announcement, private })
    }

    /// Takes a private key as RFC 9497 serialises a scalar: big-endian for P-256 and P-384, and
    /// little-endian for ristretto255 and Ed25519, in 48 bytes for P-384 and otherwise 32. With no
    /// `uses`, it gets the default of its type.
    pub fn from_scalar(
        name: &str,
        uses: impl Into<Option<Operations>>,
        curve: Curve,
        private: Secret,
    ) -> Result<Self, Error> {
        // Bare, these 32 bytes would be taken for a seed.
        let private = match curve {
            Curve::Ed25519 if private.expose().len() == 32 => {
                [private.expose(), &[0; 32]].concat().into()
            }
            _ => private,
        };
        let public = PublicKey::Curve(curve.public_key_for(&private)?);
        let announcement = Announcement::new(name, uses.into(), public, Provenance::Imported);
        Ok(Self { announcement, private })
    }

    /// Makes an RSA key of 2048, 3072 or 4096 bits. It is whole in this process until it is dealt.
    pub fn generate_rsa(
        name: &str,
        uses: impl Into<Option<Operations>>,
        bits: u32,
    ) -> Result<Self, Error> {
        let (public, private) = halves(&PrivateKey::Rsa(RsaKey::generate(bits)?))?;
        let announcement =
            Announcement::new(name, uses.into(), public, Provenance::GeneratedByAdmin);
        Ok(Self { announcement, private })
    }

    /// The SubjectPublicKeyInfo, in DER.
    pub fn public_key(&self) -> Option<Vec<u8>> {
        self.announcement.public.to_spki()
    }

    /// Consumes the whole key, which is wiped before any share leaves.
    pub(super) fn split(self, shape: Shape) -> Result<(Announcement, Dealt), Error> {
        let dealt = match &self.announcement.public {
            PublicKey::Rsa(key) => key.deal(&self.private, shape, &mut rand::rng())?,
            PublicKey::Curve(key) => {
                key.curve().deal_key(&self.private, shape, &mut rand::rng())?
            }
            PublicKey::Unborn(_) => unreachable!("a whole key has a public half"),
        };
        Ok((self.announcement, dealt))
    }
}

fn halves(key: &PrivateKey) -> Result<(PublicKey, Secret), Error> {
    let (curve, scalar) = match key {
        PrivateKey::Rsa(key) => {
            let public = rsa::PublicKey::new(key.modulus(), key.public_exponent())?
                .restricted_to(key.restriction());
            return Ok((PublicKey::Rsa(public), key.private_exponent().to_vec().into()));
        }
        PrivateKey::P256(scalar) => (Curve::P256, scalar.as_slice()),
        PrivateKey::P384(scalar) => (Curve::P384, scalar.as_slice()),
        PrivateKey::X25519(scalar) => (Curve::X25519, scalar.as_slice()),
        PrivateKey::Ed25519(seed) => (Curve::Ed25519, seed.as_slice()),
        PrivateKey::Gost256(scalar) => (Curve::Gost256, scalar.as_slice()),
    };
    let private = Secret::from(scalar.to_vec());
    Ok((PublicKey::Curve(curve.public_key_for(&private)?), private))
}
