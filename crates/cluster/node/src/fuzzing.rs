//! A seal that is quick to open, for the `seal` fuzz target.

use std::fs;
use std::path::PathBuf;

use age::scrypt::{Identity, Recipient};

use crate::seal::{self, FILE, HEADER, Passphrase, Seal};

const PASSPHRASE: &str = "secret";
const KEY: [u8; 32] = [7; 32];
const WORK_FACTOR: u8 = 1;
/// Files under the seal. Each holds its own name.
const PROTECTED: [&str; 3] = ["identity.pem", "link-1.key", "shares-1.key"];

/// A sealed folder, one of whose files each input replaces.
pub struct SealedFolder {
    dir: PathBuf,
    seal: Seal,
    key_file: Vec<u8>,
    /// Kept, because making one runs scrypt in order to time it.
    identity: Identity,
}

impl SealedFolder {
    pub fn new(dir: PathBuf) -> Self {
        let mut recipient = Recipient::new(PASSPHRASE.into());
        recipient.set_work_factor(WORK_FACTOR);
        let key_file = age::encrypt(&recipient, &KEY).unwrap();
        quorate_fs::create_private_dir(&dir).unwrap();
        fs::write(dir.join(FILE), &key_file).unwrap();
        let passphrase = Passphrase::new(PASSPHRASE.as_bytes()).unwrap();
        let seal = Seal::open(&dir, Some(&passphrase), None).unwrap();
        let mut identity = Identity::new(PASSPHRASE.into());
        identity.set_max_work_factor(WORK_FACTOR + 1);
        Self { dir, seal, key_file, identity }
    }

    /// The first byte chooses a protected file, or else the seal's own.
    pub fn seeds(&self) -> Vec<Vec<u8>> {
        let mut seeds = vec![[&[u8::MAX], &self.key_file[..]].concat()];
        for (name, at) in PROTECTED.into_iter().zip(0..) {
            let path = self.dir.join(name);
            self.seal.write(&path, name.as_bytes()).unwrap();
            let forms = [fs::read(path).unwrap(), name.as_bytes().to_vec()];
            seeds.extend(forms.map(|file| [vec![at], file].concat()));
        }
        seeds
    }

    /// Returns whether the file gave what the node had stored in it.
    pub fn check(&self, bytes: &[u8]) -> bool {
        let Some((&at, file)) = bytes.split_first() else { return false };
        match PROTECTED.get(usize::from(at)) {
            Some(name) => self.check_protected(name, file),
            None => self.check_key(file),
        }
    }

    fn check_key(&self, file: &[u8]) -> bool {
        let path = self.dir.join(FILE);
        fs::write(&path, file).unwrap();
        let Ok(key) = seal::decrypt_key(&path, &self.identity) else { return false };
        assert!(key[..] == KEY, "a forged seal was taken");
        true
    }

    fn check_protected(&self, name: &str, file: &[u8]) -> bool {
        let path = self.dir.join(name);
        fs::write(&path, file).unwrap();
        let opened = self.seal.read(&path).unwrap();
        let is_genuine = opened == name.as_bytes();
        assert!(is_genuine || opened == file, "a forged or renamed file was opened");

        assert_eq!(Seal::default().read(&path).unwrap(), file);
        let without_seal = Seal::check_present(&self.dir.join("empty"), &path);
        assert_eq!(without_seal.is_err(), file.starts_with(HEADER));

        // What a start does to the file leaves it sealed, and loses nothing.
        self.seal.catch_up(&path).unwrap();
        assert!(fs::read(&path).unwrap().starts_with(HEADER));
        assert_eq!(self.seal.read(&path).unwrap(), opened);
        is_genuine
    }
}
