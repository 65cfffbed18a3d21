//! PKCS#12 archives (RFC 7292), and the PKCS#7 bundles whose structure they borrow.

use aws_lc_rs::{hmac as lc_hmac, pbkdf2};
use hmac::digest::block_api::BlockSizeUser;
use hmac::digest::{Digest, FixedOutputReset};
use hmac::{KeyInit, Mac, SimpleHmac};
use pkcs8::der::asn1::AnyRef;
use pkcs8::der::{Decode, Encode, Tagged};
use pkcs8::pkcs5::pbes2::{Kdf, Pbkdf2Prf};
use pkcs8::{AlgorithmIdentifierRef, ObjectIdentifier};
use pkcs12::kdf::{Pkcs12KeyType, derive_key};
use zeroize::Zeroizing;

use crate::Error;
use crate::MAX_COPIES;
use crate::ber::{self, Der};
use crate::budget::Budget;
use crate::decrypt::{self, MAX_ITERATIONS, Password};

const DATA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.7.1");
const SIGNED_DATA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.7.2");
const ENCRYPTED_DATA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.7.6");
/// Tools write two or three.
const MAX_SAFES: usize = 16;
/// Safes within safes, which no common tool writes. [`ber`] does not see those under a primitive tag.
const MAX_NESTING: usize = 8;

const DAMAGED: Error = Error::Damaged("the PKCS#12 archive");
const RARE: Error = Error::Foreign {
    format: "a PKCS#12 archive of an old or rare kind",
    convert: "pipe it in: `openssl pkcs12 -legacy -nodes -in FILE | quorate key import NAME -`",
};

/// What an archive holds, in DER.
#[derive(Default)]
pub(crate) struct Bags {
    pub(crate) keys: Vec<Der>,
    pub(crate) certificates: Vec<Vec<u8>>,
}

/// `pfx` is the outermost structure's fields.
pub(crate) fn open(
    pfx: &[AnyRef<'_>],
    password: Option<&[u8]>,
    budget: &Budget,
) -> Result<Bags, Error> {
    let given = password.map(Password::new);
    let widened = password.filter(|it| !it.is_ascii()).map(Password::latin1);
    // An archive says in one of two ways that it has no password.
    let none = [Password::new(b""), Password { bytes: b"", wide: Zeroizing::default() }];
    for candidate in given.into_iter().chain(none).chain(widened) {
        match open_with(pfx, &candidate, budget) {
            Err(Error::WrongPassword) => {}
            Err(Error::Foreign { .. }) => return Err(RARE),
            outcome => return outcome,
        }
    }
    Err(if password.is_some() { Error::WrongPassword } else { Error::PasswordNeeded })
}

/// The certificates of a PKCS#7 `SignedData` (RFC 5652, section 5.1), or `None` for anything else.
pub(crate) fn bundled_certificates(content_info: AnyRef<'_>) -> Option<Vec<Vec<u8>>> {
    let (SIGNED_DATA, signed) = typed(content_info).ok()? else { return None };
    let set = *ber::children(signed)?.get(3).filter(|it| it.tag().is_context_specific())?;
    ber::children(set)?.iter().map(|certificate| certificate.to_der().ok()).collect()
}

fn open_with(pfx: &[AnyRef<'_>], password: &Password, budget: &Budget) -> Result<Bags, Error> {
    let (DATA, content) = typed(*pfx.get(1).ok_or(DAMAGED)?)? else { return Err(RARE) };
    if let Some(mac) = pfx.get(2) {
        check_mac(*mac, content.value(), password, budget)?;
    }
    let (der, _) = ber::to_der(content.value()).map_err(|_| DAMAGED)?;
    let (safes, mut bags) = (Vec::<AnyRef>::from_der(&der).map_err(|_| DAMAGED)?, Bags::default());
    if safes.len() > MAX_SAFES {
        return Err(RARE);
    }
    for safe in safes {
        let der = match typed(safe)? {
            (DATA, plain) => ber::to_der(plain.value()).map_err(|_| DAMAGED)?.0,
            (ENCRYPTED_DATA, encrypted) => decrypted_safe(encrypted, password, budget)?,
            _ => return Err(RARE),
        };
        bags.add(AnyRef::from_der(&der).map_err(|_| DAMAGED)?, 0, password, budget)?;
    }
    Ok(bags)
}

impl Bags {
    /// Section 4.2. Revocation lists and Java's secret keys are passed over.
    fn add(
        &mut self,
        safe: AnyRef<'_>,
        nesting: usize,
        password: &Password,
        budget: &Budget,
    ) -> Result<(), Error> {
        if nesting > MAX_NESTING {
            return Err(DAMAGED);
        }
        for bag in fields(safe)? {
            match typed(bag)? {
                (pkcs12::PKCS_12_KEY_BAG_OID, key) => {
                    self.keys.push(key.to_der().map_err(|_| DAMAGED)?.into());
                }
                (pkcs12::PKCS_12_PKCS8_KEY_BAG_OID, key) => {
                    self.keys.push(whole_value(&decrypt::pkcs8(key, Some(password), budget)?)?);
                }
                (pkcs12::PKCS_12_CERT_BAG_OID, bag) => {
                    if let (pkcs12::PKCS_12_X509_CERT_OID, certificate) = typed(bag)? {
                        self.certificates.push(certificate.value().to_vec());
                    }
                }
                (pkcs12::PKCS_12_SAFE_CONTENTS_BAG_OID, inner) => {
                    self.add(inner, nesting + 1, password, budget)?;
                }
                _ => {}
            }
            if self.keys.len() > MAX_COPIES {
                return Err(Error::SeveralKeys);
            }
        }
        Ok(())
    }
}

/// An `EncryptedData` (RFC 5652, section 8).
fn decrypted_safe(
    encrypted: AnyRef<'_>,
    password: &Password,
    budget: &Budget,
) -> Result<Der, Error> {
    let [_version, info, ..] = fields(encrypted)?[..] else { return Err(DAMAGED) };
    let [_type, algorithm, content] = fields(info)?[..] else { return Err(DAMAGED) };
    // Its tag is implicit, so BER's pieces have not been joined.
    let pieces = if content.tag().is_constructed() { fields(content)? } else { vec![content] };
    let data: Vec<_> = pieces.iter().flat_map(|piece| piece.value()).copied().collect();
    whole_value(&decrypt::under(algorithm, &data, Some(password), budget)?)
}

/// With no MAC, only this shows that a password was wrong.
fn whole_value(plain: &[u8]) -> Result<Der, Error> {
    match ber::to_der(plain) {
        Ok((der, [])) if der[0] == 0x30 => Ok(der),
        _ => Err(Error::WrongPassword),
    }
}

/// A `MacData` (section 4).
fn check_mac(
    mac: AnyRef<'_>,
    data: &[u8],
    password: &Password,
    budget: &Budget,
) -> Result<(), Error> {
    let mac = fields(mac)?;
    let [info, salt, ..] = mac[..] else { return Err(DAMAGED) };
    let [algorithm, tag] = fields(info)?[..] else { return Err(DAMAGED) };
    let algorithm: AlgorithmIdentifierRef = algorithm.decode_as().map_err(|_| DAMAGED)?;
    let iterations: u32 = mac.get(2).map_or(Ok(1), |it| it.decode_as()).map_err(|_| DAMAGED)?;
    let verifies = match algorithm.oid.to_string().as_str() {
        "1.2.840.113549.1.5.14" => {
            let parameters = algorithm.parameters.ok_or(DAMAGED)?;
            return pbmac1(parameters, password.bytes, data, tag.value(), budget);
        }
        "1.2.840.113549.2.5" => verifies::<md5::Md5>,
        "1.3.14.3.2.26" => verifies::<sha1::Sha1>,
        "2.16.840.1.101.3.4.2.1" => verifies::<sha2::Sha256>,
        "2.16.840.1.101.3.4.2.2" => verifies::<sha2::Sha384>,
        "2.16.840.1.101.3.4.2.3" => verifies::<sha2::Sha512>,
        "2.16.840.1.101.3.4.2.4" => verifies::<sha2::Sha224>,
        "2.16.840.1.101.3.4.2.5" => verifies::<sha2::Sha512_224>,
        "2.16.840.1.101.3.4.2.6" => verifies::<sha2::Sha512_256>,
        _ => return Err(RARE),
    };
    budget.spend(iterations, MAX_ITERATIONS)?;
    verifies(password, salt.value(), iterations as i32, data, tag.value())
}

/// Appendix B.4.
fn verifies<D: Digest + FixedOutputReset + BlockSizeUser>(
    password: &Password,
    salt: &[u8],
    iterations: i32,
    data: &[u8],
    tag: &[u8],
) -> Result<(), Error> {
    let len = <D as Digest>::output_size();
    let key = derive_key::<D>(&password.wide, salt, Pkcs12KeyType::Mac, iterations, len);
    let key = Zeroizing::new(key.map_err(|_| DAMAGED)?);
    let mac = SimpleHmac::<D>::new_from_slice(&key).map_err(|_| DAMAGED)?;
    mac.chain_update(data).verify_slice(tag).map_err(|_| Error::WrongPassword)
}

/// RFC 9579, which OpenSSL uses under FIPS.
fn pbmac1(
    parameters: AnyRef<'_>,
    password: &[u8],
    data: &[u8],
    tag: &[u8],
    budget: &Budget,
) -> Result<(), Error> {
    let algorithms = |hash| match hash {
        Pbkdf2Prf::HmacWithSha256 => Ok((pbkdf2::PBKDF2_HMAC_SHA256, lc_hmac::HMAC_SHA256)),
        Pbkdf2Prf::HmacWithSha384 => Ok((pbkdf2::PBKDF2_HMAC_SHA384, lc_hmac::HMAC_SHA384)),
        Pbkdf2Prf::HmacWithSha512 => Ok((pbkdf2::PBKDF2_HMAC_SHA512, lc_hmac::HMAC_SHA512)),
        _ => Err(RARE),
    };
    let [kdf, mac] = fields(parameters)?[..] else { return Err(DAMAGED) };
    let Ok(Kdf::Pbkdf2(kdf)) = kdf.decode_as() else { return Err(RARE) };
    let mac = mac.decode_as::<AlgorithmIdentifierRef>().ok().and_then(|it| it.try_into().ok());
    let (prf, mac) = (algorithms(kdf.prf)?.0, algorithms(mac.ok_or(RARE)?)?.1);
    let len = kdf.key_length.filter(|len| (1..=128).contains(len)).ok_or(DAMAGED)?;
    budget.spend(kdf.iteration_count, MAX_ITERATIONS)?;
    let iterations = kdf.iteration_count.try_into().map_err(|_| DAMAGED)?;
    let mut key = Zeroizing::new(vec![0; len.into()]);
    pbkdf2::derive(prf, iterations, kdf.salt.as_ref(), password, &mut key);
    lc_hmac::verify(&lc_hmac::Key::new(mac, &key), data, tag).map_err(|_| Error::WrongPassword)
}

/// The type of a `ContentInfo` or a bag, and what stands under its `[0]`.
fn typed(value: AnyRef<'_>) -> Result<(ObjectIdentifier, AnyRef<'_>), Error> {
    let [kind, content, ..] = fields(value)?[..] else { return Err(DAMAGED) };
    kind.decode_as().ok().zip(AnyRef::from_der(content.value()).ok()).ok_or(DAMAGED)
}

fn fields(value: AnyRef<'_>) -> Result<Vec<AnyRef<'_>>, Error> {
    ber::children(value).ok_or(DAMAGED)
}
