//! RSA signatures. Nodes build the padded block themselves, so that a grant to sign cannot decrypt:
//! whatever the host has prepared is taken apart into a hash and a digest, or refused.

use quorate_agent_proto::{Operation, Whole};
use quorate_types::{PssParameters, SignPadding};
use zeroize::Zeroizing;

use super::{Padding, encoding};
use crate::error::{Error, Result};
use crate::ffi::{Kind, Param};
use crate::hash::{self, Algorithm, Hashing};
use crate::key::{Key, PublicKey};
use crate::operation::{DigestSigner, Settings, Signer, Value};

/// The settings of one RSA signature, by which its input is reduced to a hash and a digest. Where
/// the host sets none, the key decides.
#[derive(Clone, Default)]
pub(crate) struct Sign {
    padding: Option<Padding>,
    hashing: Hashing,
    mgf_hash: Option<&'static Algorithm>,
    salt_len: Option<SaltLen>,
}

/// The length of PSS salt that the host asked for.
#[derive(Clone, Copy)]
enum SaltLen {
    /// Always fits, since keys have 2048 bits or more.
    Digest,
    Max,
    Exactly(usize),
}

impl DigestSigner for Sign {
    fn hashing(&mut self) -> &mut Hashing {
        &mut self.hashing
    }
}

impl Signer for Sign {
    fn sign(
        &self,
        key: &Key,
        input: &[u8],
        whole: Option<Whole<'_>>,
    ) -> Result<Zeroizing<Vec<u8>>> {
        let (hash, digest) = self.hash_and_digest(&key.public, input)?;
        hash.check_len(digest)?;
        let pss_salt_len = self.pss(&key.public)?.map(|pss| pss.salt_len);
        let operation = Operation::RsaSign { hash: hash.id, digest: digest.to_vec(), pss_salt_len };
        key.ask_to_sign(operation, whole)
    }
}

impl Sign {
    fn hash_and_digest<'a>(
        &self,
        key: &PublicKey,
        input: &'a [u8],
    ) -> Result<(&'static Algorithm, &'a [u8])> {
        match (self.padding(key), self.hashing.algorithm()) {
            (Padding::Pkcs1, None) => encoding::parse_digest_info(input).ok_or_else(|| {
                Error::unsupported("signing bytes that are not a DigestInfo: name the hash, as with -pkeyopt digest:sha256")
            }),
            // A ready PSS block is refused too: the agent draws the salt, so the signature would
            // not be the one that was asked for.
            (Padding::None, _) => encoding::strip_pkcs1_padding(input, key.max_len)
                .and_then(encoding::parse_digest_info)
                .ok_or_else(|| Error::unsupported("raw RSA on anything but a PKCS#1 v1.5 signature block: choose the padding pkcs1 or pss")),
            _ => Ok((self.hash(key), input)),
        }
    }

    fn padding(&self, key: &PublicKey) -> Padding {
        self.padding.unwrap_or(if key.restriction.is_pss() { Padding::Pss } else { Padding::Pkcs1 })
    }

    /// SHA-1 is what OpenSSL assumes for PSS when neither the host nor the key names a hash.
    fn hash(&self, key: &PublicKey) -> &'static Algorithm {
        let own = key.restriction.parameters().map(|it| Algorithm::with_id(it.hash));
        self.hashing.algorithm().or(own).unwrap_or(hash::SHA1)
    }

    /// What nodes use for MGF1.
    fn mgf_hash(&self, key: &PublicKey) -> &'static Algorithm {
        Algorithm::with_id(key.restriction.pss_for(self.hash(key).id).mgf_hash)
    }

    /// `None` for any other padding.
    fn pss(&self, key: &PublicKey) -> Result<Option<PssParameters>> {
        let (hash, mgf_hash) = (self.hash(key).id, self.mgf_hash(key).id);
        let restricted = || Error::invalid(format!("the key is restricted to {}", key.restriction));
        if self.padding(key) != Padding::Pss {
            return if key.restriction.is_pss() { Err(restricted()) } else { Ok(None) };
        }
        let salt_len = self.salt_len(key)?;
        if self.mgf_hash.is_some_and(|asked| asked.id != mgf_hash) {
            return Err(match key.restriction.parameters() {
                Some(_) => restricted(),
                None => {
                    Error::unsupported("PSS with one hash for the message and another for MGF1")
                }
            });
        } else if !key.restriction.allows(hash, SignPadding::Pss { salt_len }) {
            return Err(restricted());
        }
        Ok(Some(PssParameters { hash, mgf_hash, salt_len }))
    }

    fn salt_len(&self, key: &PublicKey) -> Result<usize> {
        let hash = self.hash(key);
        // RFC 8017, section 9.1.1, step 3.
        let max = (key.bits - 1).div_ceil(8) - hash.len - 2;
        let usual = SaltLen::Exactly(key.restriction.pss_for(hash.id).salt_len);
        match self.salt_len.unwrap_or(usual) {
            SaltLen::Digest => Ok(hash.len),
            SaltLen::Max => Ok(max),
            SaltLen::Exactly(len) if len <= max => Ok(len),
            SaltLen::Exactly(len) => Err(Error::invalid(format!(
                "a salt of {len} bytes is over this key's limit of {max}"
            ))),
        }
    }

    fn algorithm_identifier(&self, key: &PublicKey) -> Result<Vec<u8>> {
        match (self.pss(key)?, self.padding(key), self.hashing.algorithm()) {
            (Some(pss), ..) => Ok(pss.to_algorithm()),
            (None, Padding::Pkcs1, Some(hash)) => Ok(encoding::pkcs1_algorithm(hash)),
            _ => Err(Error::invalid("a signature algorithm needs a hash and a padding")),
        }
    }
}

impl Settings for Sign {
    const SETTABLE: &[Param] = Self::GETTABLE.split_at(1).1;
    const GETTABLE: &[Param] = &[
        Param::describe(c"algorithm-id", Kind::BYTES),
        Param::describe(c"pad-mode", Kind::TEXT),
        Param::describe(c"digest", Kind::TEXT),
        Param::describe(c"mgf1-digest", Kind::TEXT),
        Param::describe(c"saltlen", Kind::TEXT),
        Param::END,
    ];

    fn set(&mut self, param: &Param) -> Result<()> {
        match param.name().to_bytes() {
            b"pad-mode" => {
                const MODES: [Padding; 3] = [Padding::Pkcs1, Padding::Pss, Padding::None];
                self.padding = Some(Padding::read(param, &MODES)?);
            }
            b"digest" => self.hashing.choose(&param.text()?)?,
            b"mgf1-digest" => self.mgf_hash = Some(Algorithm::named(&param.text()?)?),
            b"saltlen" => self.salt_len = Some(SaltLen::read(param)?),
            _ => {}
        }
        Ok(())
    }

    fn get(&self, key: &PublicKey, param: &Param) -> Result<Option<Value>> {
        Ok(Some(match param.name().to_bytes() {
            b"algorithm-id" => Value::Bytes(self.algorithm_identifier(key)?),
            b"pad-mode" => self.padding(key).value_for(param),
            b"digest" => Value::text(self.hash(key).name()),
            b"mgf1-digest" => Value::text(self.mgf_hash.unwrap_or(self.mgf_hash(key)).name()),
            // The length rather than the mode, which the host might resolve differently.
            b"saltlen" if param.is_text() => Value::text(self.salt_len(key)?),
            b"saltlen" => Value::size(self.salt_len(key)?),
            _ => return Ok(None),
        }))
    }
}

impl SaltLen {
    /// The negative numbers are OpenSSL's `RSA_PSS_SALTLEN_*`.
    fn read(param: &Param) -> Result<Self> {
        match param.text_or_integer()?.as_str() {
            "digest" | "-1" | "auto-digestmax" | "-4" => Ok(Self::Digest),
            "auto" | "-2" | "max" | "-3" => Ok(Self::Max),
            other => other
                .parse()
                .map(Self::Exactly)
                .map_err(|_| Error::invalid(format!("{other:?} is not a salt length"))),
        }
    }
}
