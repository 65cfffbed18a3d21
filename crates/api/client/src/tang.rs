//! Unlock keys, which play the server's part in Tang's McCallum-Relyea exchange.
//!
//! Tang's clients want a signed advertisement, and an unlock key cannot sign. So each version's is
//! signed once, by a key that is made for that and then destroyed, and is kept in the catalog.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED, ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair,
    UnparsedPublicKey,
};
use base64ct::{Base64UrlUnpadded, Encoding};
use quorate_math::p256;
use quorate_protocol::curve::{Exchange, Peer};
use quorate_wire::pb::Operation;
use quorate_wire::pb::use_request::Input;

use crate::error::Reason;
use crate::{Error, Hash, Key};

/// A point of P-256, uncompressed as in SEC 1.
pub type Point = [u8; 65];

// Stored signatures cover these and the layout in `Advertisement::new`, so none may ever change.
const HEADER: &str = r#"{"alg":"ES256","cty":"jwk-set+json"}"#;
const FOR_VERIFYING: &str = r#""alg":"ES256","key_ops":["verify"],"#;
const FOR_EXCHANGE: &str = r#""alg":"ECMR","key_ops":["deriveKey"],"#;

/// What Tang's clients bind a disk with: one version's public key, signed.
#[derive(Clone, Debug)]
pub struct Advertisement {
    signer: Point,
    /// The header and the payload of the JWS, in base64url.
    signed: [String; 2],
    signature: Vec<u8>,
}

impl Key {
    /// Multiplies `point` by an unlock key, and verifies the result. The nodes see neither.
    pub async fn unlock(&self, point: &Point) -> Result<Point, Error> {
        let key = self.usable_for(Operation::Unlock, self.facts.public.as_curve())?;
        let peer = Peer::from_raw(key.curve(), point, None)?;
        let exchange = Exchange::evaluate(key, &[peer], &mut rand::rng())?;
        let input = Input::Unlock(exchange.points().to_vec());
        let solved = self.solve(Operation::Unlock, input, (key, &exchange)).await?;
        let product = p256::Point::decode(solved.root.into_secrets()[0].expose());
        Ok(product.ok().and_then(|it| it.encode()).expect("a verified product is a point"))
    }

    /// The advertisement of this version of an unlock key, verified, unless it is retired. It asks no
    /// node.
    pub fn advertisement(&self) -> Result<Advertisement, Error> {
        let key = self.usable_for(Operation::Unlock, self.public_point())?;
        if self.is_retired() {
            return Err(self.retired(false));
        }
        Advertisement::read(&key, &self.facts.advertisement)
            .ok_or_else(|| Error::Refused(Reason::BadAdvertisement { name: self.name().into() }))
    }

    /// Whether this is the version of an unlock key that Tang's clients name by `thumbprint`.
    pub fn has_thumbprint(&self, thumbprint: &str) -> bool {
        let key = self.usable_for(Operation::Unlock, self.public_point());
        key.is_ok_and(|key| is_thumbprint_of(&key, thumbprint))
    }
}

impl Advertisement {
    /// The JWS, in the flattened JSON form that Tang serves.
    pub fn to_jws(&self) -> String {
        let ([header, payload], signature) = (&self.signed, base64(&self.signature));
        format!(r#"{{"payload":"{payload}","protected":"{header}","signature":"{signature}"}}"#)
    }

    /// The signer's thumbprint, with SHA-256.
    pub fn thumbprint(&self) -> String {
        thumbprint(&self.signer, Hash::Sha256)
    }

    /// Whether `thumbprint` is the signer's, with any hash that Tang takes.
    pub fn is_signed_by(&self, thumbprint: &str) -> bool {
        is_thumbprint_of(&self.signer, thumbprint)
    }

    fn new(key: &[u8], signer: Point, signature: &[u8]) -> Self {
        let (verifying, exchange) = (jwk(FOR_VERIFYING, &signer), jwk(FOR_EXCHANGE, key));
        let payload = format!(r#"{{"keys":[{verifying},{exchange}]}}"#);
        let signed = [HEADER, &payload].map(|text| base64(text.as_bytes()));
        Self { signer, signed, signature: signature.into() }
    }

    fn read(key: &[u8], stored: &[u8]) -> Option<Self> {
        let (signer, signature) = stored.split_first_chunk()?;
        let read = Self::new(key, *signer, signature);
        let signer = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, signer);
        signer.verify(read.signed.join(".").as_bytes(), signature).is_ok().then_some(read)
    }
}

/// The JWK with which Tang answers a recovery.
pub fn to_jwk(point: &Point) -> String {
    jwk(FOR_EXCHANGE, point)
}

/// Signs the advertisement of `key`, and returns what the catalog keeps of it. The signer's private
/// key never leaves AWS-LC, which wipes it.
pub(crate) fn sign_once(key: &[u8]) -> Vec<u8> {
    let signer = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).expect("AWS-LC works");
    let point = Point::try_from(signer.public_key().as_ref()).expect("it is uncompressed");
    let input = Advertisement::new(key, point, &[]).signed.join(".");
    let signature = signer.sign(&SystemRandom::new(), input.as_bytes()).expect("AWS-LC works");
    [&point[..], signature.as_ref()].concat()
}

fn is_thumbprint_of(point: &[u8], text: &str) -> bool {
    let fits = |hash: &Hash| (4 * hash.digest_len()).div_ceil(3) == text.len();
    Hash::ALL.into_iter().find(fits).is_some_and(|hash| thumbprint(point, hash) == text)
}

/// RFC 7638.
fn thumbprint(point: &[u8], hash: Hash) -> String {
    base64(&hash.digest(jwk("", point).as_bytes()))
}

fn jwk(purpose: &str, point: &[u8]) -> String {
    let [x, y] = [&point[1..33], &point[33..]].map(base64);
    format!(r#"{{{purpose}"crv":"P-256","kty":"EC","x":"{x}","y":"{y}"}}"#)
}

fn base64(bytes: &[u8]) -> String {
    Base64UrlUnpadded::encode_string(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What a catalog holds for the key whose public point is the generator.
    const SAMPLE: &str = include_str!("tang-sample-v1.hex");

    #[test]
    fn a_stored_advertisement_verifies_for_its_own_key_alone() {
        let generator = p256::Point::generator();
        let [own, other] = [generator.encode(), generator.negate().encode()].map(Option::unwrap);
        for stored in [hex::decode(SAMPLE.trim()).unwrap(), sign_once(&own)] {
            assert!(Advertisement::read(&own, &stored).is_some());
            assert!(Advertisement::read(&other, &stored).is_none());
        }
    }
}
