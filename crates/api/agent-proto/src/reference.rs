//! The file that takes a key file's place.
//!
//! It is a PKCS#8 `PrivateKeyInfo`, because programs that sort a PEM file's blocks by label accept
//! nothing else. Its algorithm is an OID of ours, one for each type of key, and its `privateKey` is:
//!
//! ```text
//! Reference ::= SEQUENCE {
//!     version    INTEGER (1),
//!     keyName    UTF8String,
//!     publicKey  OCTET STRING,  -- a SubjectPublicKeyInfo
//!     agent      UTF8String,
//!     agentUid   INTEGER,
//!     token      OCTET STRING (SIZE (32)),
//!     timeoutMs  INTEGER }
//! ```

use std::time::Duration;

use pkcs8::SubjectPublicKeyInfoRef;
use pkcs8::der::asn1::{AnyRef, OctetStringRef};
use pkcs8::der::{self, Decode, Reader, SliceReader, Tag, pem};
use quorate_types::asn1::{Der, encode, sequence, tagged};
use quorate_types::{Curve, RsaRestriction};
use zeroize::Zeroizing;

use crate::{AccessToken, Address, Error};

const VERSION: u32 = 1;
const PEM_LABEL: &str = "PRIVATE KEY";

/// [`Reference::RSA_OID`] and its kin as DER content, since `ObjectIdentifier` holds arcs of only
/// 32 bits.
const RSA_OID: &[u8] = &[
    0x69, 0x81, 0xe8, 0x87, 0x8b, 0xd8, 0xd7, 0xfc, 0x82, 0x88, 0x95, 0x80, 0xdf, 0xd4, 0xae, 0x85,
    0xce, 0xc6, 0xdc, 0x18,
];
const RSA_PSS_OID: &[u8] = &[
    0x69, 0x82, 0xee, 0xde, 0xd2, 0x81, 0xce, 0xbe, 0x82, 0xb6, 0xad, 0xa2, 0x85, 0xa1, 0xfd, 0xd1,
    0xa7, 0xb9, 0xc8, 0x12,
];
const P256_OID: &[u8] = &[
    0x69, 0xd0, 0xd7, 0xed, 0xe8, 0x85, 0xa8, 0xea, 0x82, 0xbd, 0x90, 0xad, 0xae, 0x94, 0xc9, 0xad,
    0x8d, 0xf9, 0x27,
];
const P384_OID: &[u8] = &[
    0x69, 0x82, 0x98, 0xca, 0xe8, 0xd7, 0xaf, 0xac, 0xa2, 0xbe, 0xb3, 0x8d, 0xe5, 0xb9, 0xc5, 0xf4,
    0xff, 0x96, 0xd3, 0x34,
];
const X25519_OID: &[u8] = &[
    0x69, 0x82, 0xc1, 0xef, 0xa6, 0xb7, 0xba, 0xc7, 0xfa, 0xa9, 0xc1, 0x97, 0xff, 0x94, 0x88, 0xb6,
    0xdb, 0xc7, 0xae, 0x17,
];
const ED25519_OID: &[u8] = &[
    0x69, 0x82, 0x9e, 0xb6, 0xbd, 0xf1, 0xb9, 0xbc, 0x82, 0x99, 0xb9, 0x98, 0xda, 0xbf, 0xca, 0xa3,
    0xbe, 0xf2, 0xa2, 0x30,
];
const OIDS: [&[u8]; 6] = [RSA_OID, RSA_PSS_OID, P256_OID, P384_OID, X25519_OID, ED25519_OID];

/// All that a program needs in order to use one key through an agent.
#[derive(Clone, Debug)]
pub struct Reference {
    pub key_name: String,
    /// A DER `SubjectPublicKeyInfo`, so that the key loads while the agent is down.
    pub public_key: Vec<u8>,
    pub agent: Address,
    /// Anyone can bind a free address, so the token goes only to this user.
    pub agent_uid: u32,
    pub token: AccessToken,
    /// The limit on each call. It is stored in whole milliseconds, from one to 49 days' worth.
    pub timeout: Duration,
}

impl Reference {
    /// Marks a reference to an RSA key. It is a UUID under the arc that X.667 leaves to everyone.
    pub const RSA_OID: &str = "2.25.154227267908184857939741617782959222296";
    /// The object identifier that marks a reference to an RSA key that is restricted to PSS.
    pub const RSA_PSS_OID: &str = "2.25.243740125959747794411969557890562155538";
    /// The object identifier that marks a reference to a P-256 key.
    pub const P256_OID: &str = "2.25.53625304195467501027455747216787078311";
    /// The object identifier that marks a reference to a P-384 key.
    pub const P384_OID: &str = "2.25.186480395807240573035116033820437359028";
    /// The object identifier that marks a reference to an X25519 key.
    pub const X25519_OID: &str = "2.25.213918997313094863545374401930860812055";
    /// The object identifier that marks a reference to an Ed25519 key.
    pub const ED25519_OID: &str = "2.25.190362497834991018007578720689702342960";

    /// Whether a reference file can stand for this `SubjectPublicKeyInfo`: RSA, P-256, P-384,
    /// X25519 or Ed25519.
    pub fn supports(public_key: &[u8]) -> bool {
        oid_for(public_key).is_some()
    }

    /// Check [`Self::supports`] first: the file for any other key is of no use to OpenSSL.
    pub fn to_pem(&self) -> Zeroizing<String> {
        let der = self.to_der();
        let text = pem::encode_string(PEM_LABEL, pem::LineEnding::LF, &der);
        Zeroizing::new(text.expect("the label is valid"))
    }

    /// Reads the text of a reference file.
    pub fn from_pem(text: impl AsRef<[u8]>) -> Result<Self, Error> {
        let mut buffer = Zeroizing::new(vec![0; text.as_ref().len()]);
        match pem::decode(text.as_ref(), &mut buffer) {
            Ok((PEM_LABEL, der)) => Self::from_der(der),
            _ => Err(Error::NotReference),
        }
    }

    /// Anything without one of our OIDs, such as an ordinary key, is [`Error::NotReference`].
    pub fn from_der(der: &[u8]) -> Result<Self, Error> {
        let (oid, body) = match algorithm_and_body(der) {
            Ok((oid, body)) if OIDS.contains(&oid) => (oid, body),
            _ => return Err(Error::NotReference),
        };
        let damaged = |_| Error::DamagedReference;
        let mut fields = AnyRef::from_der(body)
            .and_then(|body| SliceReader::new(body.value()))
            .map_err(damaged)?;
        let reference = match fields.decode().map_err(damaged)? {
            VERSION => Self::read_fields(fields).map_err(damaged)?,
            other => return Err(Error::ReferenceVersion(other)),
        };
        if reference.oid() == oid { Ok(reference) } else { Err(Error::DamagedReference) }
    }

    fn oid(&self) -> &'static [u8] {
        oid_for(&self.public_key).unwrap_or(RSA_OID)
    }

    fn read_fields(mut fields: SliceReader<'_>) -> der::Result<Self> {
        let invalid = |tag: Tag| der::Error::from(tag.value_error());
        let reference = Self {
            key_name: fields.decode()?,
            public_key: octets(&mut fields)?.to_vec(),
            agent: fields.decode::<String>()?.parse().map_err(|_| invalid(Tag::Utf8String))?,
            agent_uid: fields.decode()?,
            token: AccessToken::from_bytes(
                octets(&mut fields)?.try_into().map_err(|_| invalid(Tag::OctetString))?,
            ),
            timeout: Duration::from_millis(fields.decode::<u32>()?.into()),
        };
        fields.finish()?;
        Ok(reference)
    }

    fn to_der(&self) -> Der {
        let timeout_ms = self.timeout.as_millis().clamp(1, u32::MAX.into()) as u32;
        let body = sequence(&[
            encode(&VERSION),
            encode(&self.key_name),
            tagged(Tag::OctetString, &self.public_key),
            encode(&self.agent.to_string()),
            encode(&self.agent_uid),
            tagged(Tag::OctetString, self.token.expose()),
            encode(&timeout_ms),
        ]);
        let algorithm = sequence(&[tagged(Tag::ObjectIdentifier, self.oid())]);
        sequence(&[encode(&0u8), algorithm, tagged(Tag::OctetString, &body)])
    }
}

fn oid_for(public_key: &[u8]) -> Option<&'static [u8]> {
    let spki = SubjectPublicKeyInfoRef::from_der(public_key).ok()?;
    match Curve::of_spki(&spki) {
        None => RsaRestriction::of_algorithm(spki.algorithm)
            .map(|restriction| if restriction.is_pss() { RSA_PSS_OID } else { RSA_OID }),
        Some(Curve::P256) => Some(P256_OID),
        Some(Curve::P384) => Some(P384_OID),
        Some(Curve::X25519) => Some(X25519_OID),
        Some(Curve::Ed25519) => Some(ED25519_OID),
        Some(Curve::Ristretto255 | Curve::Gost256) => None,
    }
}

fn algorithm_and_body(private_key_info: &[u8]) -> der::Result<(&[u8], &[u8])> {
    AnyRef::from_der(private_key_info)?.sequence(|fields| {
        let _pkcs8_version: u8 = fields.decode()?;
        let oid = fields.sequence(AnyRef::decode)?;
        Ok((oid.value(), octets(fields)?))
    })
}

fn octets<'a>(reader: &mut SliceReader<'a>) -> der::Result<&'a [u8]> {
    Ok(reader.decode::<&OctetStringRef>()?.as_bytes())
}
