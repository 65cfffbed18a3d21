//! The keys and certificates that one socket offers.

use std::path::PathBuf;

use quorate_client::{Client, Home, Key, Operations, SignatureAlgorithm};
use quorate_keyfile::ssh::Certificate;
use quorate_protocol::rsa;
use ssh_key::public::{EcdsaPublicKey, Ed25519PublicKey, KeyData, RsaPublicKey};
use ssh_key::{Mpint, PublicKey};
use tracing::warn;

use crate::catalog_sync::CatalogSync;
use crate::{KeyList, SshSettings};

/// A public key or a certificate, as the protocol encodes it.
type Blob = Vec<u8>;

pub(super) struct Identities {
    client: Client,
    keys: KeyList,
    certificates: Vec<PathBuf>,
    catalog_sync: CatalogSync,
}

impl Identities {
    pub(super) fn new(settings: SshSettings, home: &Home, client: &Client) -> Self {
        let certificates = settings.certificates.iter().map(|it| home.dir().join(it)).collect();
        Self {
            client: client.clone(),
            keys: settings.keys,
            certificates,
            catalog_sync: CatalogSync::default(),
        }
    }

    /// Each with its key's name. The files are read each time, so a renewal needs no restart.
    pub(super) async fn all(&self) -> Vec<(Blob, String)> {
        self.catalog_sync.catch_up(&self.client).await;
        let mut all: Vec<_> = self.usable().map(|(blob, key)| (blob, key.name().into())).collect();
        for path in &self.certificates {
            let skip =
                |why: String| warn!("skipping the SSH certificate {}: {why}", path.display());
            let explain = |error: quorate_keyfile::Error| {
                skip(format!("{error}; hint: {}", error.hint()));
            };
            for certificate in Certificate::read_all(path).map_err(explain).unwrap_or_default() {
                match all.iter().find(|(blob, _)| *blob == certificate.key) {
                    Some((_, name)) => all.push((certificate.blob, String::clone(name))),
                    None => skip("it is for none of the door's keys".into()),
                }
            }
        }
        all
    }

    /// The key that `blob` is, or certifies.
    pub(super) async fn find(&self, blob: &[u8]) -> Option<Key> {
        let wanted = Certificate::from_blob(blob).map_or_else(|| blob.into(), |it| it.key);
        let search = || self.usable().find(|(blob, _)| *blob == wanted).map(|(_, key)| key);
        if let Some(key) = search() {
            return Some(key);
        }
        self.catalog_sync.catch_up(&self.client).await;
        search()
    }

    /// The versions that can sign, in the order in which `ssh` tries them: those that the names stand
    /// for, as the door lists them, and then the others, which servers and certificates may still name.
    fn usable(&self) -> impl Iterator<Item = (Blob, Key)> {
        let known = self.client.known_keys();
        let mut keys: Vec<_> = match self.keys.names() {
            Some(names) => {
                let named = names.iter().filter_map(|name| known.named(name));
                named.flat_map(|key| known.versions(key.id())).collect()
            }
            None => known.after(None).collect(),
        };
        keys.sort_by_cached_key(|key| !key.is_current());
        let signers = keys.into_iter().filter(|key| key.granted_uses().overlaps(Operations::SIGN));
        signers.filter_map(|key| Some((ssh_public_key(&key)?.to_bytes().ok()?, key)))
    }
}

/// The public half of `key` with its name as the comment, if SSH has that type of key.
pub fn ssh_public_key(key: &Key) -> Option<PublicKey> {
    let data: KeyData = match key.key_type().signature_algorithm()? {
        SignatureAlgorithm::Ecdsa => {
            EcdsaPublicKey::from_sec1_bytes(&key.public_point()?).ok()?.into()
        }
        SignatureAlgorithm::Ed25519 => {
            Ed25519PublicKey(key.public_point()?.try_into().ok()?).into()
        }
        // SSH signs only by PKCS#1 v1.5.
        SignatureAlgorithm::Rsa if key.restriction().is_pss() => return None,
        SignatureAlgorithm::Rsa => {
            let key = rsa::PublicKey::from_spki(&key.public_key()?).ok()?;
            let number = |bytes: Vec<u8>| Mpint::from_bytes(&bytes).ok();
            RsaPublicKey::new(number(key.exponent())?, number(key.modulus())?).ok()?.into()
        }
    };
    Some(PublicKey::new(data, key.name()))
}
