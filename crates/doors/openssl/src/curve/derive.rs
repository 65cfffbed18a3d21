//! Key agreement. The agent gives the shared secret, and a KDF is applied here.

use quorate_agent_proto::Operation;
use zeroize::Zeroizing;

use super::{field_len, peer_spki};
use crate::error::{Error, Result};
use crate::ffi::{Kind, Param};
use crate::hash::Algorithm;
use crate::key::{Key, Parts, PublicKey};
use crate::operation::{Deriver, Settings, Value};

const X963: &str = "X963KDF";
/// Our limit on the KDF's output. CMS asks for one key of at most 32 bytes.
const MAX_KDF_LEN: usize = 1 << 20;

#[derive(Clone, Default)]
pub(crate) struct Derive {
    peer: Option<Vec<u8>>,
    use_kdf: bool,
    kdf_hash: Option<&'static Algorithm>,
    kdf_len: usize,
    shared_info: Vec<u8>,
}

impl Deriver for Derive {
    fn set_peer(&mut self, key: &PublicKey, peer: &Parts) -> Result<()> {
        self.peer = None;
        self.peer = Some(peer_spki(key, peer)?);
        Ok(())
    }

    fn secret_len(&self, key: &PublicKey) -> Result<usize> {
        self.kdf_hash()?.map_or_else(|| field_len(key), |_| Ok(self.kdf_len))
    }

    fn derive(&self, key: &Key) -> Result<Zeroizing<Vec<u8>>> {
        let peer = self.peer.clone().ok_or_else(|| Error::invalid("no peer's key was given"))?;
        let kdf_hash = self.kdf_hash()?;
        let secret = key.ask_agent(Operation::Derive { peer, ukm: None })?;
        if secret.len() != field_len(&key.public)? {
            return Err(Error::Internal("the agent's answer is not a secret for this key"));
        }
        Ok(match kdf_hash {
            Some(hash) => self.x963(hash, &secret),
            None => secret,
        })
    }
}

impl Derive {
    /// `None` if the host wants the plain secret.
    fn kdf_hash(&self) -> Result<Option<&'static Algorithm>> {
        if self.use_kdf && (self.kdf_hash.is_none() || self.kdf_len == 0) {
            return Err(Error::invalid("the X9.63 KDF needs a hash and a length"));
        }
        Ok(self.kdf_hash.filter(|_| self.use_kdf))
    }

    /// SEC 1, section 3.6.1.
    fn x963(&self, hash: &Algorithm, secret: &[u8]) -> Zeroizing<Vec<u8>> {
        let mut output = Zeroizing::new(vec![0; self.kdf_len.next_multiple_of(hash.len)]);
        let mut state = hash.start();
        for (counter, block) in (1u32..).zip(output.chunks_mut(hash.len)) {
            for piece in [secret, &counter.to_be_bytes(), &self.shared_info] {
                state.update(piece);
            }
            state.finalize_into_reset(block).expect("the block is as long as a digest");
        }
        output.truncate(self.kdf_len);
        output
    }
}

impl Settings for Derive {
    const SETTABLE: &[Param] = &[
        Param::describe(c"kdf-ukm", Kind::BYTES),
        // Both modes are the same on a curve whose cofactor is 1.
        Param::describe(c"ecdh-cofactor-mode", Kind::SIGNED),
        Param::describe(c"kdf-type", Kind::TEXT),
        Param::describe(c"kdf-digest", Kind::TEXT),
        Param::describe(c"kdf-outlen", Kind::UNSIGNED),
        Param::END,
    ];
    const GETTABLE: &[Param] = Self::SETTABLE.split_at(2).1;

    fn set(&mut self, param: &Param) -> Result<()> {
        match param.name().to_bytes() {
            b"kdf-type" => match param.text()?.as_str() {
                name @ ("" | X963) => self.use_kdf = name == X963,
                other => return Err(Error::unsupported(format!("the KDF {other:?}: use {X963}"))),
            },
            b"kdf-digest" => self.kdf_hash = Some(Algorithm::named(&param.text()?)?),
            b"kdf-outlen" => match param.integer()? {
                len @ ..=MAX_KDF_LEN => self.kdf_len = len,
                _ => return Err(Error::unsupported("deriving more than 1 MiB")),
            },
            b"kdf-ukm" => self.shared_info = param.bytes()?.to_vec(),
            _ => {}
        }
        Ok(())
    }

    fn get(&self, _: &PublicKey, param: &Param) -> Result<Option<Value>> {
        Ok(match param.name().to_bytes() {
            b"kdf-type" => Some(Value::text(if self.use_kdf { X963 } else { "" })),
            b"kdf-digest" => Some(Value::text(self.kdf_hash.map_or("", Algorithm::name))),
            b"kdf-outlen" => Some(Value::size(self.kdf_len)),
            _ => None,
        })
    }
}
