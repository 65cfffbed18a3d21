use std::fmt;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use pkcs1::RsaPrivateKeyRef;
use pkcs8::PrivateKeyInfoRef;
use pkcs8::der::asn1::UintRef;
use pkcs8::der::{Decode, Encode};
use quorate_types::RsaRestriction;
use zeroize::Zeroizing;

use crate::Error;
use crate::error::DAMAGED_KEY;

/// A whole RSA key. Numbers are big-endian, without leading zeros.
///
/// Neither its size nor whether its numbers belong together has been checked.
pub struct RsaKey {
    pkcs1: Zeroizing<Vec<u8>>,
    pub(crate) restriction: RsaRestriction,
}

impl RsaKey {
    /// A new key of 2048, 3072 or 4096 bits, with the exponent 65537.
    pub fn generate(bits: u32) -> Result<Self, Error> {
        let size = match bits {
            2048 => KeySize::Rsa2048,
            3072 => KeySize::Rsa3072,
            4096 => KeySize::Rsa4096,
            _ => return Err(Error::Generate { bits }),
        };
        let pair = KeyPair::generate(size).ok();
        pair.as_ref().and_then(Self::from_pair).ok_or(Error::Generate { bits })
    }

    /// The modulus `n`, big-endian.
    pub fn modulus(&self) -> &[u8] {
        self.fields().modulus.as_bytes()
    }

    /// The exponent `e`, big-endian.
    pub fn public_exponent(&self) -> &[u8] {
        self.fields().public_exponent.as_bytes()
    }

    /// The secret exponent `d`, big-endian.
    pub fn private_exponent(&self) -> &[u8] {
        self.fields().private_exponent.as_bytes()
    }

    /// The uses to which its file holds it.
    pub fn restriction(&self) -> RsaRestriction {
        self.restriction
    }

    pub(crate) fn from_pkcs1(der: &[u8]) -> Result<Self, Error> {
        RsaPrivateKeyRef::from_der(der).map_err(|_| DAMAGED_KEY)?;
        Ok(Self { pkcs1: Zeroizing::new(der.to_vec()), restriction: RsaRestriction::None })
    }

    /// For a format that may lack the primes, which sharing does not need. They are left at zero.
    pub(crate) fn from_numbers(n: &[u8], e: &[u8], d: &[u8]) -> Result<Self, Error> {
        let zero = &[0][..];
        let numbers = [zero, n, e, d, zero, zero, zero, zero, zero].into_iter().map(UintRef::new);
        let der = numbers.collect::<Result<Vec<_>, _>>().and_then(|numbers| numbers.to_der());
        Self::from_pkcs1(&Zeroizing::new(der.map_err(|_| DAMAGED_KEY)?))
    }

    pub(crate) fn restrict_to_pss(&mut self) {
        if !self.restriction.is_pss() {
            self.restriction = RsaRestriction::Pss;
        }
    }

    pub(crate) fn from_pair(pair: &KeyPair) -> Option<Self> {
        let der = pair.as_der().ok()?;
        let info = PrivateKeyInfoRef::from_der(der.as_ref()).ok()?;
        Self::from_pkcs1(info.private_key.as_bytes()).ok()
    }

    pub(crate) fn pkcs1(&self) -> &[u8] {
        &self.pkcs1
    }

    pub(crate) fn has_public_key(&self, modulus: &[u8], exponent: &[u8]) -> bool {
        self.modulus() == modulus && self.public_exponent() == exponent
    }

    fn fields(&self) -> RsaPrivateKeyRef<'_> {
        RsaPrivateKeyRef::from_der(&self.pkcs1).expect("it parsed when the key was made")
    }
}

impl fmt::Debug for RsaKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RsaKey").finish_non_exhaustive()
    }
}
