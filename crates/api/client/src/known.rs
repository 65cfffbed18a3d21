//! Searching the client's own copy of the catalog.

use std::ops::Bound;
use std::sync::Arc;

use quorate_catalog::{Catalog, KeyState, Operations};
use quorate_protocol::KeyId;
use quorate_wire::pb::Provenance;
use quorate_wire::unix_time;

use crate::cluster::Cluster;
use crate::{Client, Error, Key};

/// The usable keys that a client knew of at one moment. Searching them asks no node.
#[derive(Clone, Debug)]
pub struct KnownKeys {
    cluster: Arc<Cluster>,
    catalog: Arc<Catalog>,
}

impl Client {
    /// A snapshot of the usable keys in this client's copy of the catalog. It asks no node.
    pub fn known_keys(&self) -> KnownKeys {
        KnownKeys { cluster: self.cluster.clone(), catalog: self.cluster.catalog() }
    }

    /// Learns of the latest changes now, and not within seconds. It fails if no node answers.
    pub async fn catch_up(&self) -> Result<(), Error> {
        self.cluster.sync().await
    }
}

impl KnownKeys {
    /// The usable key of this name, at the version that the name stands for.
    pub fn named(&self, name: &str) -> Option<Key> {
        self.usable(self.catalog.current(self.catalog.key_named(name)?.family, unix_time())?)
    }

    /// As [`Self::named`] for each name in order, from `first` on.
    pub fn named_from(&self, first: &str) -> impl Iterator<Item = Key> {
        self.catalog.key_names_from(first).filter_map(|name| self.named(name))
    }

    /// The version with this [`Key::version_id`], if it is usable.
    pub fn version(&self, id: [u8; 16]) -> Option<Key> {
        self.usable(self.catalog.keys.get(&KeyId(id))?)
    }

    /// The usable versions of the key with this [`Key::id`], oldest first.
    pub fn versions(&self, id: [u8; 16]) -> impl Iterator<Item = Key> {
        self.catalog.versions(KeyId(id)).filter_map(|facts| self.usable(facts))
    }

    /// The [`Key::id`] of the key that has, or once had, the version with this id.
    pub fn key_id(&self, version_id: [u8; 16]) -> Option<[u8; 16]> {
        Some(self.catalog.family_of(KeyId(version_id))?.0)
    }

    /// Lists the usable versions of all keys in the order of [`Key::version_id`], from the start or
    /// from just after one.
    pub fn after(&self, version_id: Option<[u8; 16]>) -> impl Iterator<Item = Key> {
        let start = version_id.map_or(Bound::Unbounded, |id| Bound::Excluded(KeyId(id)));
        self.catalog
            .keys
            .range((start, Bound::Unbounded))
            .filter_map(|(_, facts)| self.usable(facts))
    }

    fn usable(&self, facts: &Arc<quorate_catalog::Key>) -> Option<Key> {
        let is_usable = facts.state == KeyState::Active && !facts.is_retired(unix_time());
        is_usable.then(|| Key::new(&self.cluster, facts.clone()))
    }
}

impl Key {
    /// The uses of this key for which this client has a grant.
    pub fn granted_uses(&self) -> Operations {
        let granted = self.cluster.catalog().granted(
            self.cluster.identity.key(),
            self.facts.family,
            unix_time(),
        );
        self.facts.uses.without(Operations::ALL.without(granted))
    }

    /// Whether this version came from a key file.
    pub fn was_imported(&self) -> bool {
        self.facts.provenance == Provenance::Imported
    }

    /// Whether the key was ever in one place, as an imported key or an RSA key was.
    pub fn was_whole(&self) -> bool {
        self.facts.provenance != Provenance::GeneratedByNodes
    }
}
