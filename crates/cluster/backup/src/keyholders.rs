//! The age recipients who can open a backup together, and their identities.

use std::io::Read;

use quorate_protocol::Secret;
use zeroize::Zeroizing;

use crate::Error;

/// The private keys of some of the recipients.
#[derive(Default)]
pub struct Identities(Vec<Box<dyn age::Identity + Send + Sync>>);

impl Identities {
    /// Adds those in a file, whatever other text it has.
    pub fn read(&mut self, file: &[u8]) -> Result<(), Error> {
        let (text, before) =
            (Zeroizing::new(quorate_fs::decode_text(file).to_uppercase()), self.0.len());
        for word in text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-') {
            if let Ok(identity) = word.parse::<age::x25519::Identity>() {
                self.0.push(Box::new(identity));
            } else if let Ok(identity) = word.parse::<age::pq::Identity>() {
                self.0.push(Box::new(identity));
            }
        }
        (self.0.len() > before).then_some(()).ok_or(Error::Identity)
    }

    pub(crate) fn decrypt(&self, envelope: &[u8]) -> Option<Secret> {
        // Anything else could ask for a passphrase's worth of work.
        let file = age::Decryptor::new_buffered(envelope).ok().filter(|file| !file.is_scrypt())?;
        let mut plaintext = Zeroizing::new(Vec::with_capacity(envelope.len()));
        let identities = self.0.iter().map(|identity| &**identity as &dyn age::Identity);
        file.decrypt(identities).ok()?.read_to_end(&mut plaintext).ok()?;
        Some(plaintext.to_vec().into())
    }
}

/// A recipient as the catalog holds it, if backups can be encrypted to it.
pub fn spell_recipient(typed: &str) -> Option<String> {
    let text = typed.trim().to_lowercase();
    encrypt(&text, &Vec::new().into()).map(|_| text)
}

#[expect(deprecated, reason = "most installed versions of age make only X25519 keys")]
pub(crate) fn encrypt(recipient: &str, secret: &Secret) -> Option<Vec<u8>> {
    match recipient.parse::<age::x25519::Recipient>() {
        Ok(recipient) => age::encrypt(&recipient, secret.expose()).ok(),
        Err(_) => {
            age::encrypt(&recipient.parse::<age::pq::Recipient>().ok()?, secret.expose()).ok()
        }
    }
}
