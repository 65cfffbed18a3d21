//! The two hashes of RFC 9497's base mode. [`Exchange::evaluate`](super::Exchange) goes between.

use aws_lc_rs::digest::{self, Algorithm, SHA256, SHA512};
use curve25519_dalek::RistrettoPoint;
use quorate_math::p256::Point;
use zeroize::Zeroizing;

use super::group::{P256, Ristretto255};
use super::{Curve, Error, Peer};
use crate::Secret;

/// RFC 9497 writes the length in two bytes.
pub const MAX_OPRF_INPUT_LEN: usize = u16::MAX as usize;

/// A ciphersuite of RFC 9497, section 4.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suite {
    P256,
    Ristretto255,
}

impl Suite {
    /// The suite for keys on this curve, if we have one.
    pub fn of(curve: Curve) -> Result<Self, Error> {
        match curve {
            Curve::P256 => Ok(Self::P256),
            Curve::Ristretto255 => Ok(Self::Ristretto255),
            Curve::P384 | Curve::X25519 | Curve::Gost256 | Curve::Ed25519 => {
                Err(Error::NoSuite(curve))
            }
        }
    }

    /// The RFC's name for the suite, which enters its hashes.
    pub fn identifier(self) -> &'static str {
        match self {
            Self::P256 => "P256-SHA256",
            Self::Ristretto255 => "ristretto255-SHA512",
        }
    }

    /// Maps an input to an element: the RFC's `HashToGroup`.
    pub fn hash_to_group(self, input: &[u8]) -> Result<Peer, Error> {
        length(input)?;
        // The zero is the mode (3.1).
        let domain = format!("HashToGroup-OPRFV1-\0-{}", self.identifier());
        match self {
            Self::P256 => Peer::new::<P256>(&Point::hash(domain.as_bytes(), input), None),
            Self::Ristretto255 => {
                let uniform = expand_message(domain.as_bytes(), input);
                let uniform = uniform.expose().try_into().expect("SHA-512 gives 64 bytes");
                let point = Zeroizing::new(RistrettoPoint::from_uniform_bytes(uniform));
                Peer::new::<Ristretto255>(&point, None)
            }
        }
    }

    /// The hash that ends `Finalize` (3.3.1), given the unblinded element.
    pub fn finalize(self, input: &[u8], element: &Secret) -> Result<Secret, Error> {
        let (algorithm, element) =
            (if self == Self::P256 { &SHA256 } else { &SHA512 }, element.expose());
        Ok(hash(algorithm, &[&length(input)?, input, &length(element)?, element, b"Finalize"]))
    }
}

/// `expand_message_xmd` (RFC 9380, 5.3.1) with SHA-512, for the 64 bytes of one block.
fn expand_message(domain: &[u8], message: &[u8]) -> Secret {
    let domain_len = [domain.len() as u8];
    let first = hash(&SHA512, &[&[0; 128], message, &[0, 64, 0], domain, &domain_len]);
    hash(&SHA512, &[first.expose(), &[1], domain, &domain_len])
}

fn length(bytes: &[u8]) -> Result<[u8; 2], Error> {
    u16::try_from(bytes.len()).map(u16::to_be_bytes).map_err(|_| Error::InputLength)
}

fn hash(algorithm: &'static Algorithm, parts: &[&[u8]]) -> Secret {
    let mut context = digest::Context::new(algorithm);
    parts.iter().for_each(|part| context.update(part));
    context.finish().as_ref().to_vec().into()
}
