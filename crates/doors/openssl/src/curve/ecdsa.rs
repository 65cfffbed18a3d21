//! ECDSA on P-256 and P-384.

use pkcs8::ObjectIdentifier;
use pkcs8::der::Encode;
use pkcs8::der::asn1::UintRef;
use quorate_agent_proto::{Hash, Operation, Whole};
use zeroize::Zeroizing;

use super::{algorithm_identifier, ask_for_signature};
use crate::error::{Error, Result};
use crate::ffi::{Kind, Param};
use crate::hash::{Algorithm, Hashing};
use crate::key::{Key, PublicKey};
use crate::operation::{DigestSigner, Settings, Signer, Value};

#[derive(Clone, Default)]
pub(crate) struct Ecdsa(Hashing);

impl DigestSigner for Ecdsa {
    fn hashing(&mut self) -> &mut Hashing {
        &mut self.0
    }
}

impl Signer for Ecdsa {
    fn sign(
        &self,
        key: &Key,
        digest: &[u8],
        whole: Option<Whole<'_>>,
    ) -> Result<Zeroizing<Vec<u8>>> {
        if let Some(hash) = self.0.algorithm() {
            hash.check_len(digest)?;
        }
        let signature =
            ask_for_signature(key, Operation::EcdsaSign { digest: digest.to_vec() }, whole)?;
        // RFC 3279, section 2.2.3.
        let numbers = signature.chunks(signature.len() / 2).map(UintRef::new);
        let der = numbers.collect::<Result<Vec<_>, _>>().and_then(|numbers| numbers.to_der());
        Ok(der.expect("the numbers are short").into())
    }
}

impl Settings for Ecdsa {
    const SETTABLE: &[Param] = &[
        Param::describe(c"digest", Kind::TEXT),
        Param::describe(c"nonce-type", Kind::UNSIGNED),
        Param::END,
    ];
    const GETTABLE: &[Param] = &[
        Param::describe(c"algorithm-id", Kind::BYTES),
        Param::describe(c"digest", Kind::TEXT),
        Param::END,
    ];

    fn set(&mut self, param: &Param) -> Result<()> {
        match param.name().to_bytes() {
            b"digest" => self.0.choose(&param.text()?),
            b"nonce-type" if param.integer::<u32>()? != 0 => {
                Err(Error::unsupported("deterministic ECDSA, which needs the whole key"))
            }
            _ => Ok(()),
        }
    }

    fn get(&self, _: &PublicKey, param: &Param) -> Result<Option<Value>> {
        let hash = self.0.algorithm();
        Ok(match param.name().to_bytes() {
            b"algorithm-id" => {
                let hash = hash.ok_or_else(|| Error::invalid("a signature algorithm needs a hash"));
                Some(algorithm_identifier(ecdsa_with(hash?.id)))
            }
            b"digest" => Some(Value::text(hash.map_or("", Algorithm::name))),
            _ => None,
        })
    }
}

/// RFC 3279, section 2.2.3, and RFC 5758, section 3.2.
fn ecdsa_with(hash: Hash) -> ObjectIdentifier {
    ObjectIdentifier::new_unwrap(match hash {
        Hash::Sha1 => "1.2.840.10045.4.1",
        Hash::Sha224 => "1.2.840.10045.4.3.1",
        Hash::Sha256 => "1.2.840.10045.4.3.2",
        Hash::Sha384 => "1.2.840.10045.4.3.3",
        Hash::Sha512 => "1.2.840.10045.4.3.4",
    })
}
