//! Sealing a node's secrets under a passphrase or an HSM.
//!
//! `seal.age` holds a random key, as an age file with a passphrase, and `seal.hsm` holds the same key
//! under a key in an HSM. That key encrypts the identity and the small key files, without which the
//! rest of the folder gives nothing away.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use age::secrecy::SecretString;
use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use quorate_engines::Hsm;
use quorate_fs::{At, FileError};
use zeroize::Zeroizing;

use crate::Error;

pub(crate) const FILE: &str = "seal.age";
const HSM_FILE: &str = "seal.hsm";
pub(crate) const HEADER: &[u8] = b"quorate-sealed 1\n";
/// scrypt then takes 128 MiB, once at each start.
const WORK_FACTOR: u8 = 17;
const MAX_WORK_FACTOR: u8 = 22;

/// What opens a sealed folder.
#[derive(Clone)]
pub struct Passphrase(SecretString);

/// The key that encrypts a folder's secrets. If the folder is not sealed, files pass through as
/// they are.
#[derive(Clone, Default)]
pub(crate) struct Seal(Option<Arc<RandomizedNonceKey>>);

impl Passphrase {
    /// Takes UTF-8 text that is not blank.
    pub fn new(bytes: &[u8]) -> Result<Self, Error> {
        let text = str::from_utf8(bytes).ok().filter(|text| !text.trim().is_empty());
        text.map(|text| Self(text.into())).ok_or(Error::BadPassphrase)
    }
}

impl Seal {
    /// Either of the two opens the folder, and one that is new to it does so from then on.
    pub(crate) fn open(
        dir: &Path,
        passphrase: Option<&Passphrase>,
        hsm: Option<&Hsm>,
    ) -> Result<Self, Error> {
        let hsm_file = dir.join(HSM_FILE);
        let (has_passphrase, has_hsm) = (dir.join(FILE).exists(), hsm_file.exists());
        let failed = |hsm: &Hsm, cause| Error::SealingHsm { name: hsm.name(), cause };
        let key = match (passphrase, hsm) {
            (Some(passphrase), _) if has_passphrase => read_key(dir, passphrase)?,
            (_, Some(hsm)) if has_hsm => {
                hsm.unseal(&fs::read(&hsm_file).at(&hsm_file)?).map_err(|it| failed(hsm, it))?
            }
            _ if has_passphrase => return Err(Error::Sealed),
            _ if has_hsm => return Err(Error::SealedByHsm),
            (None, None) => return Ok(Self(None)),
            _ => Zeroizing::new(rand::random::<[u8; 32]>().to_vec()),
        };
        if let Some(hsm) = hsm.filter(|_| !has_hsm) {
            quorate_fs::write(
                &hsm_file,
                &hsm.seal(&key).map_err(|it| failed(hsm, it))?,
                quorate_fs::PRIVATE,
            )?;
        }
        if let Some(passphrase) = passphrase.filter(|_| !has_passphrase) {
            write_key(dir, &key, passphrase)?;
        }
        let key = RandomizedNonceKey::new(&AES_256_GCM_SIV, &key);
        Ok(Self(Some(Arc::new(
            key.map_err(|_| FileError::invalid(&dir.join(FILE), "it holds no key"))?,
        ))))
    }

    pub(crate) fn has_passphrase(dir: &Path) -> bool {
        dir.join(FILE).exists()
    }

    /// Refuses a sealed file whose seal is gone, before a new seal could make that permanent.
    pub(crate) fn check_present(dir: &Path, file: &Path) -> Result<(), Error> {
        let is_sealed = fs::read(file).is_ok_and(|bytes| Zeroizing::new(bytes).starts_with(HEADER));
        let has_seal = [FILE, HSM_FILE].iter().any(|name| dir.join(name).exists());
        if is_sealed && !has_seal { Err(Error::SealMissing) } else { Ok(()) }
    }

    pub(crate) fn change_passphrase(
        dir: &Path,
        old: &Passphrase,
        new: &Passphrase,
    ) -> Result<(), Error> {
        let key = read_key(dir, old)?;
        let path = dir.join(FILE);
        Ok(replace_and_wipe(&path, || write_key(dir, &key, new))?)
    }

    pub(crate) fn write(&self, path: &Path, bytes: &[u8]) -> Result<(), FileError> {
        let Some(key) = &self.0 else { return quorate_fs::write(path, bytes, quorate_fs::PRIVATE) };
        let mut body = Zeroizing::new(bytes.to_vec());
        let nonce =
            key.seal_in_place_append_tag(name_of(path), &mut *body).expect("a key file is short");
        quorate_fs::write(path, &[HEADER, nonce.as_ref(), &body].concat(), quorate_fs::PRIVATE)
    }

    /// A file that does not open comes back as it is, for its reader to find damaged.
    pub(crate) fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let bytes = fs::read(path)?;
        let open = || {
            let (nonce, body) = bytes.strip_prefix(HEADER)?.split_first_chunk::<NONCE_LEN>()?;
            let mut body = Zeroizing::new(body.to_vec());
            Some(
                self.0
                    .as_ref()?
                    .open_in_place(Nonce::from(nonce), name_of(path), &mut body)
                    .ok()?
                    .to_vec(),
            )
        };
        Ok(open().unwrap_or(bytes))
    }

    /// Seals a file from before the folder had a seal.
    pub(crate) fn catch_up(&self, path: &Path) -> Result<(), FileError> {
        if self.0.is_none() {
            return Ok(());
        }
        let bytes = Zeroizing::new(fs::read(path).at(path)?);
        if bytes.starts_with(HEADER) {
            Ok(())
        } else {
            replace_and_wipe(path, || self.write(path, &bytes))
        }
    }
}

/// Overwrites the blocks of an open file.
pub(crate) fn wipe(mut file: File) -> io::Result<()> {
    io::copy(&mut io::repeat(0).take(file.metadata()?.len()), &mut file)?;
    file.sync_data()
}

fn replace_and_wipe(
    path: &Path,
    replace: impl FnOnce() -> Result<(), FileError>,
) -> Result<(), FileError> {
    let old = File::options().write(true).open(path).at(path)?;
    replace()?;
    wipe(old).at(path)
}

fn name_of(path: &Path) -> Aad<&[u8]> {
    Aad::from(path.file_name().unwrap_or_default().as_encoded_bytes())
}

fn read_key(dir: &Path, passphrase: &Passphrase) -> Result<Zeroizing<Vec<u8>>, Error> {
    let mut identity = age::scrypt::Identity::new(passphrase.0.clone());
    identity.set_max_work_factor(MAX_WORK_FACTOR);
    decrypt_key(&dir.join(FILE), &identity)
}

pub(crate) fn decrypt_key(
    path: &Path,
    identity: &age::scrypt::Identity,
) -> Result<Zeroizing<Vec<u8>>, Error> {
    match age::decrypt(identity, &fs::read(path).at(path)?) {
        Ok(key) => Ok(Zeroizing::new(key)),
        Err(age::DecryptError::DecryptionFailed) => Err(Error::WrongPassphrase),
        Err(_) => Err(FileError::invalid(path, "it is damaged").into()),
    }
}

fn write_key(dir: &Path, key: &[u8], passphrase: &Passphrase) -> Result<(), FileError> {
    let mut recipient = age::scrypt::Recipient::new(passphrase.0.clone());
    recipient.set_work_factor(WORK_FACTOR);
    let file = age::encrypt(&recipient, key).expect("any passphrase encrypts");
    quorate_fs::write(&dir.join(FILE), &file, quorate_fs::PRIVATE)
}
