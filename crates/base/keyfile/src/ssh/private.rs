//! Private SSH keys that sign in this process.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeyPair, KeyPairComponents, PublicKeyComponents};
use aws_lc_rs::signature::RSA_PKCS1_SHA512;
use crypto_bigint::BoxedUint;
use signature::Signer;
use ssh_encoding::{Decode, Decoder};
use ssh_key::cipher::Tag;
use ssh_key::private::{KeypairData, RsaKeypair};
use ssh_key::public::{KeyData, RsaPublicKey};
use ssh_key::{Algorithm, Cipher, HashAlg, Kdf, Mpint, PublicKey, Signature};
use zeroize::Zeroizing;

use crate::budget::Budget;
use crate::error::DAMAGED_KEY;
use crate::{Error, RsaKey};

/// About a minute of work. The default of ssh-keygen is 16 or 24, and the cautious choose 100.
const MAX_BCRYPT_ROUNDS: u32 = 10_000;

pub(super) enum LocalKey {
    /// An RSA key, held in AWS-LC, whose private operations are known to be constant-time.
    Rsa(KeyPair),
    Curve(Box<KeypairData>),
}

impl LocalKey {
    pub(super) fn from_rsa(key: &RsaKey) -> Result<Self, Error> {
        KeyPair::from_der(key.pkcs1()).map(Self::Rsa).map_err(|_| DAMAGED_KEY)
    }

    pub(super) fn from_pair(pair: KeypairData) -> Result<Self, Error> {
        Ok(match pair {
            KeypairData::Rsa(pair) => Self::Rsa(rsa_pair(&pair).ok_or(DAMAGED_KEY)?),
            pair => Self::Curve(Box::new(pair)),
        })
    }

    pub(super) fn sign(&self, data: &[u8]) -> Option<Signature> {
        match self {
            Self::Curve(key) => key.try_sign(data).ok(),
            Self::Rsa(key) => {
                let mut signature = vec![0; key.public_modulus_len()];
                key.sign(&RSA_PKCS1_SHA512, &SystemRandom::new(), data, &mut signature).ok()?;
                Signature::new(Algorithm::Rsa { hash: Some(HashAlg::Sha512) }, signature).ok()
            }
        }
    }
}

pub(super) fn rsa_public(key: &RsaKey) -> Result<PublicKey, Error> {
    let number = |bytes| Mpint::from_bytes(bytes).map_err(|_| DAMAGED_KEY);
    let (e, n) = (number(key.public_exponent())?, number(key.modulus())?);
    Ok(KeyData::Rsa(RsaPublicKey::new(e, n).map_err(|_| DAMAGED_KEY)?).into())
}

/// The fields of OpenSSH's PROTOCOL.key.
///
/// They are read one by one because `ssh_key::PrivateKey` does not tell a wrong passphrase from a
/// damaged key.
pub(super) struct OpenSshFile {
    pub(super) public: KeyData,
    cipher: Cipher,
    kdf: Kdf,
    private: Zeroizing<Vec<u8>>,
    tag: Option<Tag>,
}

impl OpenSshFile {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let fields = bytes.strip_prefix(b"openssh-key-v1\0").ok_or(DAMAGED_KEY)?;
        let reader = &mut Decoder::from_bytes(fields).map_err(|_| DAMAGED_KEY)?;
        let cipher = Cipher::decode(reader).map_err(|_| Error::NotSshKey)?;
        let file = Self::parse_rest(cipher, reader).map_err(|_| DAMAGED_KEY)?;
        match file.kdf {
            Kdf::Bcrypt { rounds, .. } if rounds > MAX_BCRYPT_ROUNDS => Err(Error::KdfCost),
            _ => Ok(file),
        }
    }

    pub(super) fn charge(&self, budget: &Budget) -> Result<(), Error> {
        match self.kdf {
            Kdf::Bcrypt { rounds, .. } => budget.spend(rounds, MAX_BCRYPT_ROUNDS),
            _ => Ok(()),
        }
    }

    pub(super) fn is_encrypted(&self) -> bool {
        self.cipher.is_some()
    }

    /// The key and its comment.
    pub(super) fn unlock(mut self, passphrase: &[u8]) -> Result<(KeypairData, String), Error> {
        let garbled = if self.is_encrypted() { Error::WrongPassphrase } else { DAMAGED_KEY };
        if self.is_encrypted() {
            let derived = self.kdf.derive_key_and_iv(self.cipher, passphrase);
            let (key, iv) = derived.map_err(|_| Error::WrongPassphrase)?;
            let decrypted = self.cipher.decrypt(&key, &iv, &mut self.private, self.tag);
            decrypted.map_err(|_| Error::WrongPassphrase)?;
        }
        // The section opens with one random number, twice.
        let rest = match self.private.split_first_chunk::<8>() {
            Some((check, rest)) if check[..4] == check[4..] => rest,
            _ => return Err(garbled),
        };
        let reader = &mut Decoder::from_bytes(rest).map_err(|_| DAMAGED_KEY)?;
        let pair = KeypairData::decode(reader);
        Ok((pair.map_err(|_| DAMAGED_KEY)?, String::decode(reader).unwrap_or_default()))
    }

    fn parse_rest(cipher: Cipher, reader: &mut Decoder<&[u8]>) -> ssh_key::Result<Self> {
        let kdf = Kdf::decode(reader)?;
        if u32::decode(reader)? != 1 {
            return Err(ssh_key::Error::FormatEncoding);
        }
        let public = reader.read_prefixed(KeyData::decode)?;
        let private = Zeroizing::new(Vec::decode(reader)?);
        let mut tag = Tag::default();
        let has_tag = reader.read(&mut tag).is_ok();
        Ok(Self { public, cipher, kdf, private, tag: has_tag.then_some(tag) })
    }
}

/// OpenSSH stores no CRT exponents, so they are computed here, in constant time.
pub(super) fn rsa_pair(pair: &RsaKeypair) -> Option<KeyPair> {
    let (public, private) = (pair.public(), pair.private());
    let n = public.n().as_bytes();
    let precision = u32::try_from(n.len() * 8).ok().filter(|&bits| bits <= 4096)?;
    let wide = |number: &Mpint| {
        BoxedUint::from_be_slice(number.as_bytes(), precision).ok().map(Zeroizing::new)
    };
    let d = wide(private.d())?;
    let crt_exponent = |prime: &Mpint| {
        let order = Zeroizing::new(wide(prime)?.wrapping_sub(BoxedUint::one()));
        let order = Zeroizing::new(order.to_nz().into_option()?);
        Some(Zeroizing::new(Zeroizing::new(d.rem(&*order)).to_be_bytes()))
    };
    let (dp, dq) = (crt_exponent(private.p())?, crt_exponent(private.q())?);
    KeyPair::from_components(&KeyPairComponents {
        public_key: PublicKeyComponents { n, e: public.e().as_bytes() },
        d: private.d().as_bytes(),
        p: private.p().as_bytes(),
        q: private.q().as_bytes(),
        dP: &dp[..],
        dQ: &dq[..],
        qInv: private.iqmp().as_bytes(),
    })
    .ok()
}
