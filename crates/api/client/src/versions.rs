//! Keys that stay at one version, whatever their name comes to stand for.

use quorate_catalog::{Catalog, KeyState};
use quorate_protocol::KeyId;
use quorate_wire::unix_time;

use crate::error::Reason;
use crate::{Client, Error, Key};

impl Client {
    /// As [`Self::key`], but the version with this number, if one is given.
    pub async fn key_at(&self, name: &str, version: Option<u32>) -> Result<Key, Error> {
        let key = self.key(name).await?;
        match version {
            Some(version) => key.at_version(version).await,
            None => Ok(key),
        }
    }

    /// The version with this [`Key::version_id`], if its key still has this name.
    pub async fn version_with_id(&self, name: &str, id: [u8; 16]) -> Result<Key, Error> {
        let family = self.family_of(KeyId(id)).await?;
        let key = self.key_with_id(name, family.0).await?;
        match self.cluster.catalog().keys.get(&KeyId(id)) {
            Some(facts) if facts.state == KeyState::Active => {
                Ok(Key { facts: facts.clone(), ..key })
            }
            _ => Err(Error::Refused(Reason::VersionGone { name: name.into() })),
        }
    }

    /// The version with this [`Key::version_id`].
    pub async fn version_by_id(&self, id: [u8; 16]) -> Result<Key, Error> {
        self.version_with_id(self.key_of_version(id).await?.name(), id).await
    }

    /// As [`Self::key`], for the key that has, or once had, the version with this id.
    pub async fn key_of_version(&self, id: [u8; 16]) -> Result<Key, Error> {
        let family = self.family_of(KeyId(id)).await?;
        let latest = self.cluster.catalog().latest(family).cloned();
        let latest = latest.ok_or_else(|| Error::UnknownKey(family.to_string()))?;
        self.key_with_id(&latest.name, family.0).await
    }

    /// An id that the cluster never had is taken for a first version's.
    async fn family_of(&self, id: KeyId) -> Result<KeyId, Error> {
        let is_known = |catalog: &Catalog| {
            catalog
                .keys
                .get(&id)
                .map_or(catalog.is_erased(id), |key| key.state != KeyState::Pending)
        };
        self.cluster.learn(is_known).await?;
        Ok(self.cluster.catalog().family_of(id).unwrap_or(id))
    }
}

impl Key {
    /// Whether this version was retired, as far as was known when it was looked up.
    pub fn is_retired(&self) -> bool {
        self.facts.is_retired(unix_time())
    }

    /// Whether the key's name stands for this version now, by this client's copy of the catalog.
    pub fn is_current(&self) -> bool {
        let catalog = self.cluster.catalog();
        catalog.current(self.facts.family, unix_time()).is_some_and(|it| it.id == self.facts.id)
    }
}
