//! An OpenSSH or PuTTY key file as a key to import.

use ssh_key::private::{EcdsaKeypair, KeypairData};
use ssh_key::public::{EcdsaPublicKey, KeyData};
use zeroize::Zeroizing;

use super::accepted;
use super::private::{OpenSshFile, rsa_pair, rsa_public};
use crate::budget::Budget;
use crate::curve::exact;
use crate::error::DAMAGED_KEY;
use crate::{Error, PrivateKey, RsaKey};

/// Memory in KiB times passes: some seconds of work. PuTTY picks 8 MiB and a few dozen passes.
const MAX_ARGON2_WORK: u64 = 8 << 20;
/// Past these, `ssh_key` gives an error that would be taken for a wrong password.
const MAX_ARGON2_KIB: u64 = 1 << 20;
const MAX_ARGON2_PASSES: u64 = 1 << 10;

/// The inner error stands for a key of a type that is of no use. That takes no password to tell.
pub(crate) fn read(
    bytes: &[u8],
    password: Option<&[u8]>,
    budget: &Budget,
) -> Result<Result<PrivateKey, Error>, Error> {
    let file = OpenSshFile::parse(bytes)?;
    let public = file.public.clone();
    if let Some(name) = unusable_type(&public) {
        return Ok(Err(Error::KeyType(name)));
    }
    if file.is_encrypted() && password.is_none() {
        return Err(Error::PasswordNeeded);
    }
    file.charge(budget)?;
    let (pair, _comment) =
        file.unlock(password.unwrap_or_default()).map_err(|error| match error {
            Error::WrongPassphrase => Error::WrongPassword,
            other => other,
        })?;
    convert(&pair, &public).map(Ok)
}

/// A `.ppk` file, or `None` if the text has none. The errors are as those of [`read`].
pub(crate) fn putty(
    text: &str,
    password: Option<&[u8]>,
    budget: &Budget,
) -> Option<Result<Result<PrivateKey, Error>, Error>> {
    let lines = text.split(['\r', '\n']).map(str::trim_start).filter(|line| !line.is_empty());
    let mut lines: Vec<_> =
        lines.skip_while(|line| !line.starts_with("PuTTY-User-Key-File-")).collect();
    if lines.first()?.ends_with("ssh-ed448") {
        return Some(Ok(Err(Error::KeyType("Ed448"))));
    }
    Some(match lines.iter().position(|line| line.starts_with("Private-MAC:")) {
        Some(last) if lines[last..].iter().any(|line| line.starts_with("PuTTY-")) => {
            Err(Error::SeveralKeys)
        }
        Some(last) => {
            lines.truncate(last + 1);
            // The MAC covers the comment, where spaces at the end may be PuTTY's or an editor's.
            let tidy = |keeps_comment: bool| {
                let is_kept = |line: &str| {
                    line.starts_with("Comment:") && (keeps_comment || line.trim_end() == "Comment:")
                };
                let lines =
                    lines.iter().map(|line| if is_kept(line) { *line } else { line.trim_end() });
                Zeroizing::new(lines.collect::<Vec<_>>().join("\n"))
            };
            let (trimmed, spaced) = (tidy(false), tidy(true));
            match unlock_putty(&trimmed, password, budget) {
                Err(_) if spaced != trimmed => unlock_putty(&spaced, password, budget),
                outcome => outcome,
            }
        }
        None => Err(Error::Truncated),
    })
}

fn charge_argon2(text: &str, budget: &Budget) -> Result<(), Error> {
    // A header may be repeated.
    let highest = |header: &str| {
        let values = text.lines().filter_map(|line| line.strip_prefix(header));
        values.filter_map(|value| value.trim().parse::<u64>().ok()).max().unwrap_or(0)
    };
    let (memory, passes) = (highest("Argon2-Memory:"), highest("Argon2-Passes:"));
    if memory > MAX_ARGON2_KIB || passes > MAX_ARGON2_PASSES {
        return Err(Error::KdfCost);
    }
    budget.spend(memory * passes, MAX_ARGON2_WORK)
}

fn unlock_putty(
    text: &str,
    password: Option<&[u8]>,
    budget: &Budget,
) -> Result<Result<PrivateKey, Error>, Error> {
    charge_argon2(text, budget)?;
    let is_encrypted = !text.contains("\nEncryption: none\n");
    if is_encrypted && password.is_none() {
        return Err(Error::PasswordNeeded);
    }
    let password = password.map(|it| String::from_utf8_lossy(it).into_owned());
    let file = ssh_key::PrivateKey::from_ppk(text, password);
    let file = file.map_err(|_| if is_encrypted { Error::WrongPassword } else { DAMAGED_KEY })?;
    let public = file.public_key().key_data();
    match unusable_type(public) {
        Some(name) => Ok(Err(Error::KeyType(name))),
        None => convert(file.key_data(), public).map(Ok),
    }
}

fn convert(pair: &KeypairData, public: &KeyData) -> Result<PrivateKey, Error> {
    let key = match pair {
        KeypairData::Ed25519(pair) => PrivateKey::Ed25519(exact(pair.private.as_ref())?),
        KeypairData::Ecdsa(EcdsaKeypair::NistP256 { private, .. }) => {
            PrivateKey::P256(exact(private.as_slice())?)
        }
        KeypairData::Ecdsa(EcdsaKeypair::NistP384 { private, .. }) => {
            PrivateKey::P384(exact(private.as_slice())?)
        }
        KeypairData::Rsa(pair) => {
            let key = rsa_pair(pair).as_ref().and_then(RsaKey::from_pair);
            PrivateKey::Rsa(key.ok_or(Error::Inconsistent)?)
        }
        _ => return Err(DAMAGED_KEY),
    };
    if belong_together(&key, public) { Ok(key) } else { Err(Error::Inconsistent) }
}

fn unusable_type(public: &KeyData) -> Option<&'static str> {
    match public {
        KeyData::Ecdsa(EcdsaPublicKey::NistP521(_)) => Some("P-521"),
        KeyData::SkEd25519(_) | KeyData::SkEcdsaSha2NistP256(_) => Some("a FIDO security key"),
        _ => match accepted(public.clone().into()) {
            Err(Error::SshKeyType(name)) => Some(name),
            _ => None,
        },
    }
}

fn belong_together(key: &PrivateKey, public: &KeyData) -> bool {
    match (key, public) {
        (PrivateKey::Rsa(key), _) => rsa_public(key).is_ok_and(|ours| ours.key_data() == public),
        (PrivateKey::P256(_) | PrivateKey::P384(_), KeyData::Ecdsa(point)) => {
            key.public_half().is(point.as_sec1_bytes())
        }
        (PrivateKey::Ed25519(_), KeyData::Ed25519(point)) => key.public_half().is(&point.0),
        _ => false,
    }
}
