use std::ffi::CStr;
use std::sync::Arc;

use quorate_agent_proto::{Client, Operation, Reference, Whole};
use quorate_types::{Curve, RsaRestriction};
use zeroize::Zeroizing;

use crate::curve::{Ec, Ed25519, X25519};
use crate::error::{Error, Result};
use crate::ffi::Jobs;
use crate::hash;
use crate::operation::{KeyType, Value};
use crate::rsa::{Rsa, RsaPss};

/// A loaded reference file.
pub(crate) struct Key {
    pub(crate) public: PublicKey,
    reference: Reference,
    client: Arc<Client>,
    jobs: Option<Jobs>,
}

/// A public key of any type, in OpenSSL's terms.
pub(crate) struct PublicKey {
    /// The name of its type, here and in the default provider.
    pub(crate) algorithm: &'static CStr,
    /// `None` for RSA.
    pub(crate) curve: Option<Curve>,
    pub(crate) restriction: RsaRestriction,
    pub(crate) bits: usize,
    pub(crate) security_bits: usize,
    /// The longest signature or ciphertext, in bytes.
    pub(crate) max_len: usize,
    /// What another provider needs in order to import it.
    pub(crate) parts: Vec<(&'static CStr, Value)>,
}

/// The named values that make up a public key.
pub(crate) type Parts = [(&'static CStr, Value)];

pub(crate) fn part<'a>(parts: &'a Parts, name: &CStr) -> Option<&'a Value> {
    parts.iter().find(|part| part.0 == name).map(|part| &part.1)
}

impl Key {
    /// Gives `None` for anything but a reference file. Does not need the agent.
    pub(crate) fn from_der(
        der: &[u8],
        client: &Arc<Client>,
        jobs: Option<Jobs>,
    ) -> Result<Option<Self>> {
        let reference = match Reference::from_der(der) {
            Err(quorate_agent_proto::Error::NotReference) => return Ok(None),
            outcome => outcome.map_err(Error::Reference)?,
        };
        let spki = &reference.public_key;
        let public = Rsa::public_key(spki)
            .or_else(|| RsaPss::public_key(spki))
            .or_else(|| Ec::public_key(spki))
            .or_else(|| X25519::public_key(spki))
            .or_else(|| Ed25519::public_key(spki))
            .ok_or(Error::Reference(quorate_agent_proto::Error::DamagedReference))?;
        Ok(Some(Self { public, reference, client: client.clone(), jobs }))
    }

    pub(crate) fn get(&self, name: &CStr) -> Option<Value> {
        let PublicKey { algorithm, bits, security_bits, max_len, parts, .. } = &self.public;
        match name.to_bytes() {
            b"bits" => Some(Value::size(*bits)),
            b"security-bits" => Some(Value::size(*security_bits)),
            b"max-size" => Some(Value::size(*max_len)),
            // An empty name says that the key takes no hash.
            b"mandatory-digest" if *algorithm == Ed25519::NAME => Some(Value::text("")),
            b"mandatory-digest" | b"default-digest" if part(parts, c"digest").is_some() => {
                part(parts, c"digest").cloned()
            }
            // As in the default provider, on P-384 too: a verifier that names no hash uses it.
            b"default-digest" => Some(Value::text(hash::DEFAULT.name())),
            b"encoded-pub-key" => part(parts, c"pub").cloned(),
            _ => part(parts, name).cloned(),
        }
    }

    pub(crate) fn ask_agent(&self, operation: Operation) -> Result<Zeroizing<Vec<u8>>> {
        self.call(operation).map_err(|cause| self.failure(cause))
    }

    /// Asks for a signature. `whole` is the message behind a digest in `operation`.
    pub(crate) fn ask_to_sign(
        &self,
        operation: Operation,
        whole: Option<Whole<'_>>,
    ) -> Result<Zeroizing<Vec<u8>>> {
        quorate_agent_proto::sign(operation, whole, |operation| self.call(operation))
            .map_err(|cause| self.failure(cause))
    }

    fn call(&self, operation: Operation) -> Result<Zeroizing<Vec<u8>>, quorate_agent_proto::Error> {
        let wait = |request, limit| match &self.jobs {
            Some(jobs) => jobs.wait(request, limit),
            None => request,
        };
        self.client.call_with(&self.reference, operation, wait)
    }

    fn failure(&self, cause: quorate_agent_proto::Error) -> Error {
        Error::Agent { key: self.reference.key_name.clone(), cause }
    }
}
