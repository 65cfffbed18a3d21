//! The hashes that nodes accept, and a message on its way through one.

use pkcs8::ObjectIdentifier;
use quorate_agent_proto::{Hash, KeptMessage, Whole};
use sha2::digest::DynDigest;

use crate::error::{Error, Result};

pub(crate) struct Algorithm {
    pub(crate) id: Hash,
    pub(crate) len: usize,
    pub(crate) oid: ObjectIdentifier,
    /// The hash's names in OpenSSL, the usual way first.
    names: [&'static str; 3],
    start: fn() -> Box<dyn DynDigest>,
}

pub(crate) static ALL: [Algorithm; 5] = [
    Algorithm::of::<sha1::Sha1>(Hash::Sha1, ["SHA1", "SHA-1", "SSL3-SHA1"]),
    Algorithm::of::<sha2::Sha224>(Hash::Sha224, ["SHA2-224", "SHA-224", "SHA224"]),
    Algorithm::of::<sha2::Sha256>(Hash::Sha256, ["SHA2-256", "SHA-256", "SHA256"]),
    Algorithm::of::<sha2::Sha384>(Hash::Sha384, ["SHA2-384", "SHA-384", "SHA384"]),
    Algorithm::of::<sha2::Sha512>(Hash::Sha512, ["SHA2-512", "SHA-512", "SHA512"]),
];
pub(crate) static SHA1: &Algorithm = &ALL[0];
pub(crate) static DEFAULT: &Algorithm = &ALL[2];

impl Algorithm {
    pub(crate) fn named(name: &str) -> Result<&'static Self> {
        let has_name = |hash: &&Self| {
            hash.names.iter().any(|known| known.eq_ignore_ascii_case(name))
                || ObjectIdentifier::new(name) == Ok(hash.oid)
        };
        ALL.iter().find(has_name).ok_or_else(|| {
            Error::unsupported(format!(
                "the hash {name:?}: use SHA-1, SHA-224, SHA-256, SHA-384 or SHA-512"
            ))
        })
    }

    pub(crate) fn with_id(id: Hash) -> &'static Self {
        ALL.iter().find(|hash| hash.id == id).expect("every hash is listed")
    }

    pub(crate) fn name(&self) -> &'static str {
        self.names[0]
    }

    pub(crate) fn start(&self) -> Box<dyn DynDigest> {
        (self.start)()
    }

    pub(crate) fn check_len(&self, digest: &[u8]) -> Result<()> {
        let (name, len, given) = (self.name(), self.len, digest.len());
        if given != len {
            return Err(Error::invalid(format!("a {name} digest has {len} bytes, not {given}")));
        }
        Ok(())
    }

    const fn of<D>(id: Hash, names: [&'static str; 3]) -> Self
    where
        D: DynDigest
            + sha2::digest::OutputSizeUser
            + sha2::digest::const_oid::AssociatedOid
            + Default
            + 'static,
    {
        let len = size_of::<sha2::digest::Output<D>>();
        Self { id, len, oid: D::OID, names, start: || Box::new(D::default()) }
    }
}

/// The hash that the host has named for a signature, and the message so far if it sends one.
#[derive(Clone, Default)]
pub(crate) struct Hashing {
    algorithm: Option<&'static Algorithm>,
    message: Option<(Box<dyn DynDigest>, KeptMessage)>,
}

impl Hashing {
    pub(crate) fn algorithm(&self) -> Option<&'static Algorithm> {
        self.algorithm
    }

    pub(crate) fn choose(&mut self, name: &str) -> Result<()> {
        let chosen = Algorithm::named(name)?;
        if self.message.is_some() && self.algorithm.is_some_and(|hash| hash.id != chosen.id) {
            return Err(Error::invalid("the hash cannot change once a message is begun"));
        }
        self.algorithm = Some(chosen);
        Ok(())
    }

    pub(crate) fn start(&mut self, name: Option<&str>) -> Result<()> {
        let chosen = name.map_or(Ok(DEFAULT), Algorithm::named)?;
        let message = Some((chosen.start(), KeptMessage::default()));
        *self = Self { algorithm: Some(chosen), message };
        Ok(())
    }

    pub(crate) fn update(&mut self, piece: &[u8]) -> Result<()> {
        let (hasher, kept) = self.message.as_mut().ok_or_else(not_started)?;
        hasher.update(piece);
        kept.extend(piece);
        Ok(())
    }

    /// The digest of the message so far, and that message if it was kept. It may go on afterwards.
    pub(crate) fn digest(&self) -> Result<(Box<[u8]>, Option<Whole<'_>>)> {
        let (hasher, kept) = self.message.as_ref().ok_or_else(not_started)?;
        Ok((hasher.clone().finalize(), self.algorithm.and_then(|hash| kept.whole(hash.id))))
    }
}

fn not_started() -> Error {
    Error::invalid("the signature was not set up for a message")
}
