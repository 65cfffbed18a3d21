//! Making sure with a key's nodes of what is about to be written to.
//!
//! Encrypting and updating use no node, so nothing else would notice a catalog that is out of date.
//! A version that `k` holders have not erased, by the changes that they hand over, was still usable
//! when they were asked.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use quorate_catalog::{Catalog, ChangeHash, KeyState};
use quorate_envelope::KeyVersion;
use quorate_protocol::{KeyId, NodeId};
use quorate_wire::unix_time;
use serde::Serialize;
use tonic::{Code, Status};

use crate::channel::reason;
use crate::{Client, Error, Key};

const UNCONFIRMED: &str = "has changes that this client cannot read, or that too few nodes confirm";

/// What a cluster has of one version of a key that objects need, which is known by its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum VersionState {
    /// The nodes decrypt with it.
    Held,
    /// The nodes refuse the version, but keep its shares.
    Retired,
    /// Likewise, because its key has been deleted.
    Deleted,
    /// The version is gone for good.
    Erased,
    /// The cluster holds the key, but never had this version: a restored copy made it, or it is
    /// later than the backup that this cluster was restored from.
    Unknown,
    /// The cluster never had the key.
    UnknownKey,
}

/// The ids of a key and of one of its versions.
type VersionId = (KeyId, KeyId);

impl Client {
    /// As [`Self::key`], but it fails unless a quorum of the key's nodes confirms which version is
    /// the latest. Use it to encrypt.
    pub async fn current_key(&self, name: &str) -> Result<Key, Error> {
        let latest = |catalog: &Catalog| catalog.key_named(name).map(|key| (key.family, key.id));
        self.hear_quorum(|catalog| vec![latest(catalog)]).await?;
        match self.known_keys().named(name) {
            Some(key) => Ok(key),
            None => self.key(name).await,
        }
    }

    /// Brings [`Self::version_state`] up to date for `versions`. It fails unless a quorum of each
    /// key's nodes answers.
    pub async fn confirm_versions(&self, versions: &[KeyVersion]) -> Result<(), Error> {
        self.hear_quorum(|_| versions.iter().map(|it| Some(ids(it))).collect()).await?;
        // The quickest nodes may not have heard of a rotation yet.
        let is_known = |catalog: &Catalog| {
            versions.iter().all(|it| state(catalog, it) != VersionState::Unknown)
        };
        self.cluster.learn(is_known).await
    }

    /// The state of a version by this client's copy of the catalog. It asks no node.
    pub fn version_state(&self, version: &KeyVersion) -> VersionState {
        state(&self.cluster.catalog(), version)
    }

    /// Whether `version` could have come from a rotation that this client has yet to hear of.
    pub fn may_be_new(&self, version: &KeyVersion) -> bool {
        let (catalog, (family, _)) = (self.cluster.catalog(), ids(version));
        catalog.latest(family).is_some_and(|latest| latest.version < version.number())
    }

    /// Fetches changes from every node at once, until a quorum has vouched for each of `versions`.
    /// Both those and the nodes are looked up again after each answer, which may change them.
    async fn hear_quorum(
        &self,
        versions: impl Fn(&Catalog) -> Vec<Option<VersionId>>,
    ) -> Result<(), Error> {
        let (mut asked, mut fetches) = (BTreeSet::new(), FuturesUnordered::new());
        let (mut heads, mut failures) = (BTreeMap::new(), BTreeMap::new());
        loop {
            let catalog = self.cluster.catalog();
            let call_error = |version: Option<VersionId>| {
                let key = version.and_then(|(family, _)| catalog.latest(family));
                let id = version.map(|(_, id)| id);
                let vouching = heads.iter().filter(|(_, head)| self.is_borne_out(**head, id));
                let heard = vouching.map(|(node, _)| *node).collect();
                call_error(&catalog, key.map(|key| &**key), &heard).map(|counts| (counts, heard))
            };
            let Some(((answered, needed), heard)) =
                versions(&catalog).into_iter().find_map(call_error)
            else {
                return Ok(());
            };
            for node in catalog.nodes.values() {
                if asked.insert((node.id, node.address.clone())) {
                    let (cluster, node) = (self.cluster.clone(), node.clone());
                    fetches.push(async move { (cluster.fetch_from(&node).await, node) });
                }
            }
            match fetches.next().await {
                Some((Ok(head), node)) => drop(heads.insert(node.id, head)),
                Some((Err(status), node)) => drop(failures.insert(node.id, status)),
                None if heads.is_empty() && failures.values().any(is_denial) => {
                    return Err(Error::NotEnrolled);
                }
                None => {
                    let why = |id| failures.get(id).map_or(UNCONFIRMED.into(), reason);
                    let absent = catalog.nodes.iter().filter(|(id, _)| !heard.contains(*id));
                    let absent = absent.map(|(id, node)| (node.name.clone(), why(id))).collect();
                    return Err(Error::TooFewNodes { answered, needed, absent });
                }
            }
        }
    }

    /// Whether a node with this `head` bears out what the client knows of the version `id`. It does
    /// not if its changes were unreadable, or erase the version and are not in force here.
    fn is_borne_out(&self, head: Option<ChangeHash>, id: Option<KeyId>) -> bool {
        let erases = |catalog: &Catalog| id.is_some_and(|id| catalog.is_erased(id));
        let Some(head) = head else { return false };
        self.cluster.with_ledger(|ledger| {
            let ours = ledger.catalog();
            head == ours.head
                || ledger.catalog_at(head).is_some_and(|it| !erases(&it) || erases(ours))
        })
    }
}

fn is_denial(status: &Status) -> bool {
    status.code() == Code::PermissionDenied
}

/// How many have answered and how many must, if that is too few. Either committee of a key that is
/// moving will do, and for a key that is not in the catalog it takes a majority of all nodes.
fn call_error(
    catalog: &Catalog,
    key: Option<&quorate_catalog::Key>,
    heard: &BTreeSet<NodeId>,
) -> Option<(usize, usize)> {
    let counts = match key {
        None => vec![(heard.len(), catalog.nodes.len() / 2 + 1)],
        Some(key) => Vec::from_iter(key.placements.iter().map(|placed| {
            let answered = heard.iter().filter(|node| placed.committee.contains(**node)).count();
            (answered, placed.committee.shape().threshold().into())
        })),
    };
    counts.last().copied().filter(|_| counts.iter().all(|(answered, needed)| answered < needed))
}

fn ids(version: &KeyVersion) -> VersionId {
    (KeyId(version.key_id()), KeyId(version.id()))
}

fn state(catalog: &Catalog, version: &KeyVersion) -> VersionState {
    let (family, id) = ids(version);
    match catalog.keys.get(&id).filter(|_| catalog.has_pinned(family, id)) {
        Some(key) if key.state == KeyState::Disabled => VersionState::Deleted,
        Some(key) if key.is_retired(unix_time()) => VersionState::Retired,
        Some(_) => VersionState::Held,
        None if catalog.is_erased(id) => VersionState::Erased,
        None if catalog.latest(family).is_some() || catalog.is_erased(family) => {
            VersionState::Unknown
        }
        None => VersionState::UnknownKey,
    }
}
