//! SSH keys, with which admins sign changes in OpenSSH's SSHSIG format.

mod agent;
mod certificate;
pub(crate) mod import;
mod private;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use ssh_key::private::Ed25519Keypair;
use ssh_key::public::KeyData;
use ssh_key::{HashAlg, LineEnding, PublicKey, SshSig};
use zeroize::Zeroizing;

use self::agent::Agent;
pub use self::certificate::Certificate;
use self::private::{LocalKey, OpenSshFile};
use crate::contents::Contents;
pub use crate::error::Error;
use crate::{MAX_FILE_LEN, armor};

/// A key that can sign, in this process or in ssh-agent.
pub struct Signer {
    public: PublicKey,
    holder: Holder,
}

enum Holder {
    Local(LocalKey),
    Agent(Agent),
}

impl Signer {
    /// Opens a private key file, or a public key file whose key is in the agent at `SSH_AUTH_SOCK`.
    ///
    /// `passphrase` is called only for an encrypted key that the agent does not hold.
    pub fn open(
        path: &Path,
        passphrase: impl FnOnce() -> io::Result<Zeroizing<String>>,
    ) -> Result<Self, Error> {
        Self::open_with(path, Agent::from_environment(), passphrase)
    }

    /// The key that verifies this signer's signatures.
    pub fn public_key(&self) -> &PublicKey {
        &self.public
    }

    /// Returns only a signature that [`PublicKey::verify`] accepts. An agent may wait for its user.
    pub fn sign(&self, namespace: &str, message: &[u8]) -> Result<SshSig, Error> {
        let hash = HashAlg::Sha512;
        let data = SshSig::signed_data(namespace, hash, message).map_err(|_| Error::Signing)?;
        let signature = match &self.holder {
            Holder::Local(key) => key.sign(&data).ok_or(Error::Signing)?,
            Holder::Agent(agent) => agent.sign(&self.public, &data)?,
        };
        SshSig::new(self.public.key_data().clone(), namespace, hash, signature)
            .and_then(|signed| self.public.verify(namespace, message, &signed).map(|()| signed))
            .map_err(|_| Error::Signing)
    }

    fn open_with(
        path: &Path,
        agent: Option<Agent>,
        passphrase: impl FnOnce() -> io::Result<Zeroizing<String>>,
    ) -> Result<Self, Error> {
        let bytes = read_file(path)?;
        let passphrase = || passphrase().map_err(Error::Prompt);
        let Some(block) = armor::blocks(&armor::text(&bytes)?)?.into_iter().next() else {
            let public = read_public(&bytes).map_err(|error| match error {
                Error::NotSshPublicKey => Error::NotSshKey,
                other => other,
            })?;
            return Self::through(agent, public);
        };
        if block.tag() != "OPENSSH PRIVATE KEY" {
            return Self::open_pem(path, &bytes, agent, passphrase);
        }

        let file = OpenSshFile::parse(&Zeroizing::new(block.into_contents()))?;
        let public = accepted(file.public.clone().into())?;
        if matches!(file.public, KeyData::SkEd25519(_) | KeyData::SkEcdsaSha2NistP256(_)) {
            return Self::through(agent, public);
        }
        let mut secret = Zeroizing::default();
        if file.is_encrypted() {
            if let Some(agent) = agent.filter(|agent| agent.surely_holds(&public)) {
                return Ok(Self { public, holder: Holder::Agent(agent) });
            }
            secret = passphrase()?;
        }
        let (pair, comment) = file.unlock(secret.as_bytes())?;
        let key = LocalKey::from_pair(pair)?;
        Ok(Self { public: PublicKey::new(public.into(), comment), holder: Holder::Local(key) })
    }

    /// An RSA key as ssh-keygen wrote it before 2018, and as cloud providers still do.
    fn open_pem(
        path: &Path,
        bytes: &[u8],
        agent: Option<Agent>,
        passphrase: impl FnOnce() -> Result<Zeroizing<String>, Error>,
    ) -> Result<Self, Error> {
        let contents = Contents::read(bytes, None);
        if matches!(contents, Err(Error::PasswordNeeded)) {
            // This format hides the public key too, so look beside it, as ssh does.
            let beside = read_file(&path.with_added_extension("pub"));
            if let (Some(agent), Ok(public)) = (agent, beside.and_then(|bytes| read_public(&bytes)))
                && agent.surely_holds(&public)
            {
                return Ok(Self { public, holder: Holder::Agent(agent) });
            }
            let secret = passphrase()?;
            return Self::from_contents(Contents::read(bytes, Some(secret.as_bytes())));
        }
        Self::from_contents(contents)
    }

    fn from_contents(contents: Result<Contents<'_>, Error>) -> Result<Self, Error> {
        let (key, _) = contents.and_then(Contents::into_key).map_err(|error| match error {
            Error::WrongPassword => Error::WrongPassphrase,
            Error::KeyType(_) | Error::ExplicitCurve | Error::NoKey => Error::NotSshKey,
            other => other,
        })?;
        let crate::PrivateKey::Rsa(key) = key else { return Err(Error::NotSshKey) };
        if key.restriction().is_pss() {
            return Err(Error::SshKeyType("RSA-PSS"));
        }
        let public = accepted(private::rsa_public(&key)?)?;
        Ok(Self { public, holder: Holder::Local(LocalKey::from_rsa(&key)?) })
    }

    fn through(agent: Option<Agent>, public: PublicKey) -> Result<Self, Error> {
        let agent = agent.ok_or(Error::NoAgent)?;
        if agent.holds(&public)? == Some(false) {
            return Err(Error::NotInAgent);
        }
        Ok(Self { public, holder: Holder::Agent(agent) })
    }
}

/// Reads a `.pub` file. It refuses keys whose signatures [`PublicKey::verify`] could not check.
pub fn read_public(bytes: &[u8]) -> Result<PublicKey, Error> {
    let text = armor::text(bytes)?;
    let mut lines =
        text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let (Some(line), None) = (lines.next(), lines.next()) else {
        return Err(Error::NotSshPublicKey);
    };
    let line = line.split_whitespace().collect::<Vec<_>>().join(" ");
    let key = PublicKey::from_openssh(&line).ok().filter(|key| !key.key_data().is_certificate());
    accepted(key.ok_or(Error::NotSshPublicKey)?)
}

/// The text of a new, unencrypted Ed25519 private key file.
pub fn generate() -> Zeroizing<String> {
    let mut seed = Zeroizing::new([0; 32]);
    aws_lc_rs::rand::fill(&mut *seed).expect("the system's random generator works");
    let key = ssh_key::PrivateKey::from(Ed25519Keypair::from_seed(&seed));
    key.to_openssh(LineEnding::LF).expect("an Ed25519 key always encodes")
}

fn accepted(key: PublicKey) -> Result<PublicKey, Error> {
    match key.key_data() {
        KeyData::Ed25519(_) | KeyData::Ecdsa(_) => Ok(key),
        KeyData::SkEd25519(_) | KeyData::SkEcdsaSha2NistP256(_) => Ok(key),
        KeyData::Rsa(rsa) => match rsa.key_size() {
            ..2048 => Err(Error::SshKeyType("RSA under 2048 bits")),
            4097.. => Err(Error::SshKeyType("RSA over 4096 bits")),
            _ => Ok(key),
        },
        KeyData::Dsa(_) => Err(Error::SshKeyType("DSA")),
        _ => Err(Error::SshKeyType("a certificate or an unknown algorithm")),
    }
}

fn read_file(path: &Path) -> Result<Zeroizing<Vec<u8>>, Error> {
    // Room for any real key, so that growing leaves no copy behind.
    let mut bytes = Zeroizing::new(Vec::with_capacity(16 << 10));
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_LEN as u64 + 1).read_to_end(&mut bytes))
        .map_err(|cause| Error::Read { path: path.to_owned(), cause })?;
    Ok(bytes)
}
