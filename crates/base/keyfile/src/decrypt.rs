//! Takes the password off a PKCS#8 or traditional PEM key, or off a part of a PKCS#12 archive.

use aes::{Aes128, Aes192, Aes256};
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockCipherDecrypt, BlockModeDecrypt, InnerIvInit, KeyInit, StreamCipher};
use des::{Des, TdesEde2, TdesEde3};
use md5::{Digest, Md5};
use pkcs8::AlgorithmIdentifierRef;
use pkcs8::der::asn1::AnyRef;
use pkcs8::pkcs5::pbes1::{PBE_WITH_MD5_AND_DES_CBC_OID, PBE_WITH_SHA1_AND_DES_CBC_OID};
use pkcs8::pkcs5::pbes2::{self, Kdf};
use pkcs12::kdf::{Pkcs12KeyType, derive_key};
use pkcs12::pbe_params::Pkcs12PbeParams;
use rc2::Rc2;
use rc4::Rc4;
use sha1::Sha1;
use zeroize::Zeroizing;

use crate::Error;
use crate::budget::Budget;
use crate::error::DAMAGED_KEY;

/// Our limits, each some seconds of work and well above what any tool picks unasked.
pub(crate) const MAX_ITERATIONS: u32 = 10_000_000;
const MAX_SCRYPT_BYTES: u128 = 1 << 30;

pub(crate) const RARE_CIPHER: Error = Error::Foreign {
    format: "a key under an old or rare kind of encryption",
    convert: "pipe it in: `openssl pkey -provider legacy -provider default -in FILE | quorate key \
              import NAME -`",
};

type Plain = Result<Zeroizing<Vec<u8>>, Error>;

/// A password in both of the forms that keys are derived from.
pub(crate) struct Password<'a> {
    pub(crate) bytes: &'a [u8],
    /// In UTF-16, with a terminator (RFC 7292, appendix B.1).
    pub(crate) wide: Zeroizing<Vec<u8>>,
}

impl<'a> Password<'a> {
    /// As in OpenSSL, bytes that are not UTF-8 are taken for Latin-1.
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        match str::from_utf8(bytes) {
            Ok(text) => Self::with_units(bytes, text.encode_utf16()),
            Err(_) => Self::latin1(bytes),
        }
    }

    /// OpenSSL before 1.1 widened each byte, whatever the encoding.
    pub(crate) fn latin1(bytes: &'a [u8]) -> Self {
        Self::with_units(bytes, bytes.iter().map(|&byte| byte.into()))
    }

    fn with_units(bytes: &'a [u8], units: impl Iterator<Item = u16>) -> Self {
        Self { bytes, wide: Zeroizing::new(units.chain([0]).flat_map(u16::to_be_bytes).collect()) }
    }
}

/// An `EncryptedPrivateKeyInfo` (RFC 5958, section 3).
pub(crate) fn pkcs8(info: AnyRef<'_>, password: Option<&Password>, budget: &Budget) -> Plain {
    let [algorithm, data] = crate::ber::children(info).unwrap_or_default()[..] else {
        return Err(DAMAGED_KEY);
    };
    under(algorithm, data.value(), password, budget)
}

/// Decrypts by the password-based scheme that the `AlgorithmIdentifier` names.
pub(crate) fn under(
    algorithm: AnyRef<'_>,
    data: &[u8],
    password: Option<&Password>,
    budget: &Budget,
) -> Plain {
    let algorithm: AlgorithmIdentifierRef = algorithm.decode_as().map_err(|_| DAMAGED_KEY)?;
    let parameters = algorithm.parameters.ok_or(RARE_CIPHER)?;
    let decrypt: fn(&Derivation, &[u8]) -> Plain = match algorithm.oid {
        pbes2::PBES2_OID => return pbes2(parameters, data, password.map(|it| it.bytes), budget),
        PBE_WITH_MD5_AND_DES_CBC_OID => pbes1::<Md5>,
        PBE_WITH_SHA1_AND_DES_CBC_OID => pbes1::<Sha1>,
        pkcs12::PKCS_12_PBE_WITH_SHAAND3_KEY_TRIPLE_DES_CBC => pkcs12_cbc::<TdesEde3, 24>,
        pkcs12::PKCS_12_PBE_WITH_SHAAND2_KEY_TRIPLE_DES_CBC => pkcs12_cbc::<TdesEde2, 16>,
        pkcs12::PKCS_12_PBE_WITH_SHAAND128_BIT_RC2_CBC => pkcs12_cbc::<Rc2, 16>,
        pkcs12::PKCS_12_PBEWITH_SHAAND40_BIT_RC2_CBC => pkcs12_cbc::<Rc2, 5>,
        pkcs12::PKCS_12_PBE_WITH_SHAAND128_BIT_RC4 => pkcs12_rc4::<16>,
        pkcs12::PKCS_12_PBE_WITH_SHAAND40_BIT_RC4 => pkcs12_rc4::<5>,
        _ => return Err(RARE_CIPHER),
    };
    let Pkcs12PbeParams { salt, iterations } = parameters.decode_as().map_err(|_| DAMAGED_KEY)?;
    budget.spend(iterations.unsigned_abs(), MAX_ITERATIONS)?;
    let password = password.ok_or(Error::PasswordNeeded)?;
    decrypt(&Derivation { password, salt: salt.as_bytes(), iterations }, data)
}

/// A wrong key gives noise, and no error.
pub(crate) fn rc4(key: &[u8], data: &[u8]) -> Zeroizing<Vec<u8>> {
    let mut plain = Zeroizing::new(data.to_vec());
    Rc4::new_from_slice(key).expect("a key has 5 to 16 bytes").apply_keystream(&mut plain);
    plain
}

/// The body of a PEM block with this `DEK-Info` header (RFC 1421, section 4.6.1.3).
pub(crate) fn traditional(dek_info: &str, data: &[u8], password: Option<&[u8]>) -> Plain {
    let (cipher, iv) = dek_info.split_once(',').ok_or(DAMAGED_KEY)?;
    let iv = hex::decode(iv.trim()).map_err(|_| DAMAGED_KEY)?;
    let decrypt = match cipher.trim().to_ascii_uppercase().as_str() {
        "AES-128-CBC" => traditional_with::<Aes128>,
        "AES-192-CBC" => traditional_with::<Aes192>,
        "AES-256-CBC" => traditional_with::<Aes256>,
        "DES-EDE3-CBC" => traditional_with::<TdesEde3>,
        "DES-CBC" => traditional_with::<Des>,
        _ => return Err(RARE_CIPHER),
    };
    decrypt(&iv, data, password.ok_or(Error::PasswordNeeded)?)
}

fn pbes2(parameters: AnyRef<'_>, data: &[u8], password: Option<&[u8]>, budget: &Budget) -> Plain {
    let parameters: pbes2::Parameters = parameters.decode_as().map_err(|_| RARE_CIPHER)?;
    match &parameters.kdf {
        Kdf::Pbkdf2(kdf) => budget.spend(kdf.iteration_count, MAX_ITERATIONS)?,
        Kdf::Scrypt(kdf) => {
            let blocks = u128::from(kdf.block_size) * u128::from(kdf.parallelization);
            budget.spend(128 * blocks * u128::from(kdf.cost_parameter), MAX_SCRYPT_BYTES)?;
        }
        _ => return Err(RARE_CIPHER),
    }
    match parameters.decrypt(password.ok_or(Error::PasswordNeeded)?, data) {
        Ok(plain) => Ok(Zeroizing::new(plain)),
        Err(pkcs8::pkcs5::Error::DecryptFailed) => Err(Error::WrongPassword),
        Err(_) => Err(RARE_CIPHER),
    }
}

/// What the schemes before PBES2 derive a key from.
struct Derivation<'a> {
    password: &'a Password<'a>,
    salt: &'a [u8],
    iterations: i32,
}

impl Derivation<'_> {
    /// RFC 7292, appendix B.2.
    fn pkcs12(&self, purpose: Pkcs12KeyType, len: usize) -> Plain {
        let derived =
            derive_key::<Sha1>(&self.password.wide, self.salt, purpose, self.iterations, len);
        derived.map(Zeroizing::new).map_err(|_| DAMAGED_KEY)
    }
}

/// RFC 8018, section 6.1, which OpenSSL used by default before 1.1.
fn pbes1<D: Digest>(from: &Derivation, data: &[u8]) -> Plain {
    let first = D::new().chain_update(from.password.bytes).chain_update(from.salt).finalize();
    let derived = (1..from.iterations).fold(first, |previous, _| D::digest(previous));
    cbc::<Des>(&derived[..8], &derived[8..16], data)
}

/// RFC 7292, appendix C.
fn pkcs12_cbc<C: BlockCipherDecrypt + KeyInit, const KEY_LEN: usize>(
    from: &Derivation,
    data: &[u8],
) -> Plain {
    let key = from.pkcs12(Pkcs12KeyType::EncryptionKey, KEY_LEN)?;
    cbc::<C>(&key, &from.pkcs12(Pkcs12KeyType::Iv, C::block_size())?, data)
}

fn pkcs12_rc4<const KEY_LEN: usize>(from: &Derivation, data: &[u8]) -> Plain {
    Ok(rc4(&from.pkcs12(Pkcs12KeyType::EncryptionKey, KEY_LEN)?, data))
}

/// The key is OpenSSL's `EVP_BytesToKey` with MD5 and one round, salted with the start of the IV.
fn traditional_with<C: BlockCipherDecrypt + KeyInit>(
    iv: &[u8],
    data: &[u8],
    password: &[u8],
) -> Plain {
    let salt = iv.get(..8).ok_or(DAMAGED_KEY)?;
    let mut key = Zeroizing::new(Vec::with_capacity(32));
    while key.len() < C::key_size() {
        let previous = &key[key.len().saturating_sub(Md5::output_size())..];
        let next = Md5::new().chain_update(previous).chain_update(password).chain_update(salt);
        key.extend(next.finalize());
    }
    cbc::<C>(&key[..C::key_size()], iv, data)
}

fn cbc<C: BlockCipherDecrypt + KeyInit>(key: &[u8], iv: &[u8], data: &[u8]) -> Plain {
    if !data.len().is_multiple_of(C::block_size()) {
        return Err(DAMAGED_KEY);
    }
    let cipher = C::new_from_slice(key).map_err(|_| DAMAGED_KEY)?;
    let cipher = cbc::Decryptor::inner_iv_slice_init(cipher, iv).map_err(|_| DAMAGED_KEY)?;
    cipher.decrypt_padded_vec::<Pkcs7>(data).map(Zeroizing::new).map_err(|_| Error::WrongPassword)
}
