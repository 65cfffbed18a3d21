use std::sync::Arc;

use quorate_catalog::{Catalog, KeyState};
use quorate_protocol::KeyId;
use quorate_wire::{printable, unix_time};

use crate::cluster::Cluster;
use crate::{Error, Home, Key};

/// A caller's connections to a cluster. Clones share them.
#[derive(Clone, Debug)]
pub struct Client {
    pub(crate) cluster: Arc<Cluster>,
}

impl Client {
    /// Reads `home`. Nodes are dialled when needed, so this works while they are down.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    pub fn open(home: &Home) -> Result<Self, Error> {
        Ok(Self { cluster: Cluster::open(home)? })
    }

    /// Has the arithmetic of long batches run in [`tokio::task::block_in_place`], so that it delays no
    /// other task. Use it only where that is allowed: on a multi-threaded runtime, outside any `LocalSet`.
    #[must_use]
    pub fn offloading_batches(self) -> Self {
        self.cluster.offload_batches();
        self
    }

    /// Finds a usable key, at the version that its name stands for now: that which signs, or for
    /// other uses the latest. After the first call this asks the nodes only about unknown names.
    pub async fn key(&self, name: &str) -> Result<Key, Error> {
        self.find(name, None).await
    }

    /// As [`Self::key`], but only if the name belongs to the key with this [`Key::id`].
    pub async fn key_with_id(&self, name: &str, id: [u8; 16]) -> Result<Key, Error> {
        self.find(name, Some(KeyId(id))).await
    }

    async fn find(&self, name: &str, id: Option<KeyId>) -> Result<Key, Error> {
        let find = |catalog: &Catalog| match catalog.key_named(name) {
            Some(key) if id.is_some_and(|id| id != key.family) => Err(Error::Replaced(name.into())),
            Some(key) if key.state == KeyState::Active => {
                Ok(catalog.current(key.family, unix_time()).unwrap_or(key).clone())
            }
            Some(key) if key.state == KeyState::Disabled => Err(Error::Deleted(name.into())),
            _ => Err(Error::UnknownKey(printable(name))),
        };
        let known = find(&self.cluster.catalog());
        let facts = if known.is_ok() && self.cluster.has_tried_to_sync() {
            known?
        } else {
            let synced = self.cluster.sync().await;
            // If no node answered, "no such key" would be a guess.
            find(&self.cluster.catalog()).or_else(|unknown| synced.and(Err(unknown)))?
        };
        Ok(Key::new(&self.cluster, facts))
    }
}
