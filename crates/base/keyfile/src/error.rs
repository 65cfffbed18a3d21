use std::io;
use std::path::PathBuf;

use crate::MAX_FILE_LEN;

pub(crate) const DAMAGED_KEY: Error = Error::Damaged("the private key");

/// Why a key could not be read or used. No message repeats anything from the file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("the file is empty")]
    Empty,
    #[error("the file is longer than {} MiB", MAX_FILE_LEN >> 20)]
    TooLong,
    #[error("the file is cut short")]
    Truncated,
    #[error("{0} in the file is damaged")]
    Damaged(&'static str),
    #[error("the file holds no private key in any format that Quorate knows")]
    NoKey,
    #[error("the file holds a public key, not a private key")]
    PublicKey,
    #[error("the file holds a certificate but no private key")]
    Certificate,
    #[error("the file holds a certificate request, not a private key")]
    CertificateRequest,
    #[error("the file is a Quorate reference, which names a key and does not hold it")]
    Reference,
    #[error("the file holds more than one private key")]
    SeveralKeys,
    #[error("the key's type is {0}, which cannot be imported")]
    KeyType(&'static str),
    #[error("the key spells out a curve other than P-256 and P-384, or is damaged")]
    ExplicitCurve,
    #[error("the private key is damaged or does not match the public key stored with it")]
    Inconsistent,
    #[error("the file is {format}, which is not read as it is")]
    Foreign { format: &'static str, convert: &'static str },
    #[error("the file is encrypted and no password was given")]
    PasswordNeeded,
    #[error("the file is encrypted with age")]
    AgeEncrypted,
    #[error("the password is wrong")]
    WrongPassword,
    #[error("the file asks for an unreasonable amount of work to check its password")]
    KdfCost,
    #[error("cannot generate an RSA key of {bits} bits")]
    Generate { bits: u32 },

    #[error("the file holds a private key or a reference to one, not a public key")]
    PrivateKey,
    #[error("the file holds no public key in a supported format")]
    NoPublicKey,
    #[error("the file holds more than one public key")]
    SeveralPublicKeys,

    #[error("the file holds no certificate")]
    NoCertificate,
    #[error("the file holds a certificate request, not a certificate")]
    NotYetCertified,
    #[error("the file holds an encrypted private key")]
    EncryptedBundle,

    #[error("cannot read {path:?}: {cause}")]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot ask for the SSH key's passphrase: {0}")]
    Prompt(io::Error),
    #[error("the SSH key's passphrase is wrong")]
    WrongPassphrase,
    #[error("the file is not an SSH key in a supported format")]
    NotSshKey,
    #[error("the file is not one SSH public key")]
    NotSshPublicKey,
    #[error("the file holds no SSH certificate")]
    NoSshCertificate,
    #[error(
        "an SSH certificate in the file is damaged, or not for an RSA, P-256, P-384 or Ed25519 key"
    )]
    BadSshCertificate,
    #[error("SSH keys of this kind ({0}) are not accepted")]
    SshKeyType(&'static str),
    #[error("this SSH key can sign only through ssh-agent, and SSH_AUTH_SOCK is not set")]
    NoAgent,
    #[error("this SSH key can sign only through ssh-agent, which does not hold it")]
    NotInAgent,
    #[error("ssh-agent {0}")]
    Agent(String),
    #[error("the SSH key made no valid signature")]
    Signing,
}

impl Error {
    /// What to try next.
    pub fn hint(&self) -> &'static str {
        match self {
            Self::Empty | Self::TooLong | Self::Read { .. } => "check that this is the right file",
            Self::Truncated | Self::Damaged(_) | Self::Inconsistent => {
                "copy the whole file again from where it is kept"
            }
            Self::NoKey => {
                "give a PKCS#1, SEC1, PKCS#8 or PKCS#12 file, in PEM or DER, an OpenSSH or \
                 PuTTY key, a JWK, an age identity, or a WireGuard configuration or private key \
                 (a bare base64 key cannot be told from a public one)"
            }
            Self::PublicKey | Self::Certificate | Self::CertificateRequest => {
                "give the file with the private key, often named *.key, privkey.pem, *.p12 or *.pfx"
            }
            Self::Reference => {
                "its key is already in a cluster; to import it, give the original file"
            }
            Self::SeveralKeys => {
                "put the key that you want, and its certificates, in a file of their own"
            }
            Self::KeyType(_) | Self::ExplicitCurve => {
                "give an RSA, P-256, P-384, Ed25519, X25519 or 256-bit GOST (CryptoPro-A) \
                 key, or make one with `quorate key create`"
            }
            Self::Foreign { convert, .. } => convert,
            Self::PasswordNeeded => "put the password in a file and give it with --password-file",
            Self::AgeEncrypted => "pipe it in: `age --decrypt FILE | quorate key import NAME -`",
            Self::WrongPassword => {
                "check the password; from a password file, the whole first line counts, spaces too"
            }
            Self::KdfCost => {
                "if you trust the file, save it again with `openssl pkey -aes256`, with \
                 `openssl pkcs12 -legacy` if it is PKCS#12, or with `puttygen` if it is PuTTY's"
            }
            Self::Generate { .. } => "choose 2048, 3072 or 4096 bits",
            Self::PrivateKey => {
                "give the peer's public key, as `openssl pkey -pubout` or `wg pubkey` prints it"
            }
            Self::NoPublicKey => {
                "give a PUBLIC KEY or a certificate, in PEM or DER, or a WireGuard public key (a \
                 bare base64 key cannot be told from a private one)"
            }
            Self::SeveralPublicKeys => "put the peer's key or certificate in a file of its own",
            Self::NoCertificate | Self::NotYetCertified => {
                "give the certificate that the CA issued, in PEM or DER"
            }
            Self::EncryptedBundle => {
                "put the certificates in a file of their own, from PKCS#12 with `openssl pkcs12 -nokeys`"
            }
            Self::Prompt(_) => "run this in a terminal, or first load the key with `ssh-add`",
            Self::WrongPassphrase => "try again, or first load the key with `ssh-add`",
            Self::NotSshKey => {
                "give a key made by ssh-keygen, or load the key with `ssh-add` and give its .pub file"
            }
            Self::NotSshPublicKey => "give the key's .pub file; `ssh-keygen -y -f KEY` prints it",
            Self::NoSshCertificate | Self::BadSshCertificate => {
                "give the *-cert.pub file that `ssh-keygen -s` wrote, with its long line unbroken"
            }
            Self::SshKeyType(_) => "use Ed25519, ECDSA, or RSA of 2048 to 4096 bits",
            Self::NoAgent | Self::NotInAgent => {
                "load the key into a running ssh-agent with `ssh-add`, or give a private key file"
            }
            Self::Agent(_) => "check that `ssh-add -l` lists the key, and confirm its use if asked",
            Self::Signing => "check the key with `ssh-keygen -Y sign`",
        }
    }
}
