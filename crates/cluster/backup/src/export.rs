//! A backup's key, whole, in the form that other programs read.

use pkcs8::SubjectPublicKeyInfoRef;
use pkcs8::der::{Decode, Tag};
use quorate_catalog::{Key, PublicKey};
use quorate_protocol::Secret;
use quorate_protocol::curve::{self, Curve};
use quorate_protocol::rsa::{self, Prime, PrivateNumbers};
use quorate_types::asn1::{Der, encode, explicit, integer, sequence, tagged};

use crate::opened::OTHER_KEY;
use crate::{Error, Opened};

/// A private key, in each form that it has.
pub struct Exported {
    /// A `PrivateKeyInfo` (RFC 5208). There is none for ristretto255, nor for Ed25519, whose PKCS#8
    /// holds a seed that shares do not give.
    pub pkcs8: Option<Secret>,
    /// A curve key's bare bytes, as [`curve::PublicKey::private_key`] gives them.
    pub raw: Option<Secret>,
}

impl Opened {
    /// The version of a key with this number, or its latest.
    pub fn find(&self, name: &str, number: Option<u32>) -> Result<&Key, Error> {
        let is_wanted = |key: &&Key| key.name == name && number.is_none_or(|it| it == key.version);
        let found = self.versions().filter(is_wanted).max_by_key(|key| key.version);
        found
            .ok_or_else(|| Error::UnknownVersion { key: name.into(), version: number.unwrap_or(1) })
    }

    /// Puts one of its versions together.
    pub fn export(&self, key: &Key) -> Result<Exported, Error> {
        let (commitments, shares) = self.sharing(key);
        let (private, raw) = match &key.public {
            PublicKey::Rsa(public) => {
                let numbers =
                    public.private_numbers(commitments, &shares).map_err(|_| OTHER_KEY)?;
                (Some(rsa_private_key(public, &numbers)), None)
            }
            PublicKey::Curve(public) => {
                let raw = public.private_key(commitments, &shares).map_err(|_| OTHER_KEY)?;
                (curve_private_key(public, raw.expose()), Some(raw))
            }
            PublicKey::Unborn(_) => return Err(OTHER_KEY),
        };
        let wrap = |(private, spki): (Der, Vec<u8>)| private_key_info(&private, &spki);
        let pkcs8 = private.zip(key.public.to_spki()).map(wrap);
        Ok(Exported { pkcs8: pkcs8.map(|der| der.to_vec().into()), raw })
    }
}

/// Wraps a private key in PKCS#8, under the algorithm that its public key names.
fn private_key_info(private: &[u8], spki: &[u8]) -> Der {
    let spki = SubjectPublicKeyInfoRef::from_der(spki).expect("we encoded it");
    sequence(&[integer(&[0]), encode(&spki.algorithm), tagged(Tag::OctetString, private)])
}

/// RFC 8017, appendix A.1.2.
fn rsa_private_key(public: &rsa::PublicKey, numbers: &PrivateNumbers) -> Der {
    let [p, q, others @ ..] = &numbers.primes[..] else {
        unreachable!("a modulus has at least two primes");
    };
    let secrets = |it: &[&Secret]| Vec::from_iter(it.iter().map(|number| integer(number.expose())));
    let version = u8::from(!others.is_empty());
    let mut fields =
        vec![integer(&[version]), integer(&public.modulus()), integer(&public.exponent())];
    let d = &numbers.exponent;
    fields.extend(secrets(&[d, &p.value, &q.value, &p.exponent, &q.exponent, &p.coefficient]));
    if !others.is_empty() {
        let info = |it: &Prime| sequence(&secrets(&[&it.value, &it.exponent, &it.coefficient]));
        fields.push(sequence(&Vec::from_iter(others.iter().map(info))));
    }
    sequence(&fields)
}

fn curve_private_key(public: &curve::PublicKey, raw: &[u8]) -> Option<Der> {
    Some(match public.curve() {
        // RFC 5915, section 3.
        Curve::P256 | Curve::P384 => {
            let point = tagged(Tag::BitString, &[&[0], &public.to_raw()[..]].concat());
            sequence(&[integer(&[1]), tagged(Tag::OctetString, raw), explicit(1, &point)])
        }
        // RFC 8410, section 7.
        Curve::X25519 => tagged(Tag::OctetString, raw),
        // Bare and little-endian, as OpenSSL's GOST engine writes it.
        Curve::Gost256 => Der::new(raw.iter().rev().copied().collect()),
        Curve::Ristretto255 | Curve::Ed25519 => return None,
    })
}
