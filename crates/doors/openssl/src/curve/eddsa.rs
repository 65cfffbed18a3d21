//! Pure Ed25519. It hashes the message along with the nonce, so the agent gets all of it.

use quorate_agent_proto::{Operation, Whole};
use zeroize::Zeroizing;

use super::{algorithm_identifier, ask_for_signature};
use crate::error::{Error, Result};
use crate::ffi::{Kind, Param};
use crate::key::{Key, PublicKey};
use crate::operation::{Settings, Signer, Value};

#[derive(Clone, Default)]
pub(crate) struct Eddsa;

impl Signer for Eddsa {
    fn sign(&self, key: &Key, message: &[u8], _: Option<Whole<'_>>) -> Result<Zeroizing<Vec<u8>>> {
        ask_for_signature(key, Operation::Ed25519Sign { message: message.to_vec() }, None)
    }
}

impl Settings for Eddsa {
    const SETTABLE: &[Param] = &[
        Param::describe(c"instance", Kind::TEXT),
        Param::describe(c"context-string", Kind::BYTES),
        Param::END,
    ];
    const GETTABLE: &[Param] = &[Param::describe(c"algorithm-id", Kind::BYTES), Param::END];

    fn set(&mut self, param: &Param) -> Result<()> {
        let is_pure = match param.name().to_bytes() {
            b"instance" => param.text()?.eq_ignore_ascii_case("Ed25519"),
            b"context-string" => param.bytes()?.is_empty(),
            _ => true,
        };
        if is_pure { Ok(()) } else { Err(Error::unsupported("any variant but pure Ed25519")) }
    }

    fn get(&self, _: &PublicKey, param: &Param) -> Result<Option<Value>> {
        Ok((param.name() == c"algorithm-id")
            .then(|| algorithm_identifier(quorate_types::oid::ED25519)))
    }
}
