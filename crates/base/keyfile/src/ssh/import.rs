//! An OpenSSH key file as a key to import.

use ssh_key::private::{EcdsaKeypair, KeypairData};
use ssh_key::public::{EcdsaPublicKey, KeyData};

use super::accepted;
use super::private::{OpenSshFile, rsa_pair, rsa_public};
use crate::curve::exact;
use crate::error::DAMAGED_KEY;
use crate::{Error, PrivateKey, RsaKey};

/// The inner error stands for a key of a type that is of no use. That takes no password to tell.
pub(crate) fn read(
    bytes: &[u8],
    password: Option<&[u8]>,
) -> Result<Result<PrivateKey, Error>, Error> {
    let file = OpenSshFile::parse(bytes)?;
    let public = file.public.clone();
    if let Some(name) = unusable_type(&public) {
        return Ok(Err(Error::KeyType(name)));
    }
    if file.is_encrypted() && password.is_none() {
        return Err(Error::PasswordNeeded);
    }
    let (pair, _comment) =
        file.unlock(password.unwrap_or_default()).map_err(|error| match error {
            Error::WrongPassphrase => Error::WrongPassword,
            other => other,
        })?;
    let key = match &pair {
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
    if belong_together(&key, &public) { Ok(Ok(key)) } else { Err(Error::Inconsistent) }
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
