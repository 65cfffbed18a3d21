//! The catalog: nodes, admins, clients, grants and each key's public facts.
//!
//! It is the sum of a history of changes signed by admins. A [`Ledger`] verifies that history and
//! decides what is in force, by the rules in `docs/design/catalog.md`.

#![forbid(unsafe_code)]

mod apply;
mod approval;
mod census;
mod change;
mod describe;
mod error;
mod file;
mod grants;
mod identity;
mod key;
mod ledger;
mod operations;
mod policy;
mod public_key;
mod restricted;
mod roster;
mod spiffe;
mod subject;
#[cfg(test)]
mod tests;
pub mod ticket;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use imbl::{OrdMap, OrdSet};
pub use quorate_protocol::MAX_KEYS;
use quorate_protocol::epoch::Admission;
use quorate_protocol::{ClusterId, Committee, CommitteeId, KeyId, NodeId};
use ssh_key::public::KeyData;

pub use self::approval::{MAX_CLOCK_SKEW, PROPOSAL_NAMESPACE, ProposalId};
use self::census::Census;
pub use self::change::{
    Action, CHANGE_VERSION, ChangeHash, MAX_CHANGE_LEN, MAX_SIGNATURES, NAMESPACE, is_revocation,
};
pub use self::describe::{describe, subject, timestamp};
pub use self::error::ChangeError;
pub use self::file::{LedgerCache, LedgerFile};
pub use self::grants::{ALL_KEYS, Client, MAX_PATTERNS, Rate, Reach, Terms};
pub use self::identity::IdentityKey;
pub use self::key::{Key, KeyState};
pub use self::ledger::{Branch, Evidence, Ledger, MergeEffect, OwnShares, Page, Received};
pub use self::operations::Operations;
pub use self::policy::{BadRule, Issuance, Kind, Policy, Rule, Scheme};
pub use self::public_key::PublicKey;
use self::restricted::Twins;
pub use self::spiffe::{SpiffeId, check_domain};
use self::subject::{Subject, Touched};

/// The messages of `proto/`, which admins sign and ledgers store.
#[allow(clippy::large_enum_variant)]
pub mod pb {
    include!(concat!(env!("OUT_DIR"), "/quorate.v1.rs"));
}

/// The most nodes in a cluster. A committee has far fewer.
pub const MAX_CLUSTER_NODES: usize = 256;
/// The most admins that a change can be made to take.
pub const MAX_APPROVALS: u8 = 16;
/// The most nodes that vote in Raft.
pub const MAX_VOTERS: usize = 7;
/// The greatest length of a key's certificates, in bytes of DER.
pub const MAX_CHAIN_LEN: usize = 256 << 10;
/// The greatest length of a name, which is that of a DNS name.
pub const MAX_NAME_LEN: usize = 253;
/// The shortest epoch that admins may set.
pub const MIN_REFRESH_INTERVAL: Duration = Duration::from_secs(1);
/// The longest epoch that admins may set.
pub const MAX_REFRESH_INTERVAL: Duration = Duration::from_secs(7 * 24 * 3600);

/// The state after some change. Cloning takes constant time.
#[derive(Clone, Debug)]
pub struct Catalog {
    pub cluster: ClusterId,
    pub head: ChangeHash,
    pub sequence: u64,
    /// The version of the change at the head. It never falls, so that the rules of an older one
    /// stay behind.
    pub version: u32,
    pub default_threshold: u8,
    pub refresh_interval: Duration,
    pub admins: OrdMap<String, Arc<ssh_key::PublicKey>>,
    /// How many of them a change takes.
    pub approvals: u8,
    /// The proposals that have taken effect, and where.
    spent: OrdMap<ProposalId, ChangeHash>,
    /// The proposals that admins have cancelled, and which admins.
    cancelled: OrdMap<ProposalId, BTreeSet<KeyData>>,
    touched: OrdMap<Subject, Touched>,
    pub recovery: Option<Arc<pb::Recovery>>,
    /// The certificates of each SPIFFE trust domain's authorities.
    pub trust_bundles: OrdMap<String, Arc<[Vec<u8>]>>,
    pub nodes: OrdMap<NodeId, Arc<Node>>,
    /// Identities that a node once had.
    pub former_nodes: OrdMap<IdentityKey, FormerNode>,
    pub voters: BTreeSet<NodeId>,
    /// The last change to the nodes or voters. Raft starts afresh whenever it moves.
    pub raft_generation: ChangeHash,
    pub clients: OrdMap<IdentityKey, Client>,
    /// Every version of every key.
    pub keys: OrdMap<KeyId, Arc<Key>>,
    key_names: OrdMap<String, KeyId>,
    /// Each key's versions, oldest first: erased ones too, but not those that were aborted.
    families: OrdMap<KeyId, Vec<KeyId>>,
    /// The key that each version was last added to.
    family_of: OrdMap<KeyId, KeyId>,
    twins: Twins,
    erased: OrdSet<KeyId>,
    /// For each version that is or was resident, the nodes that are to destroy it once it is erased.
    keepers: OrdMap<KeyId, BTreeSet<NodeId>>,
    quorums: OrdMap<CommitteeId, u8>,
    /// Taken when first needed, and dropped by every action.
    census: Arc<OnceLock<Census>>,
}

/// A node of the cluster, as the admins admitted it.
#[derive(Clone, Debug)]
pub struct Node {
    pub id: NodeId,
    pub name: String,
    pub address: String,
    pub identity: IdentityKey,
    pub admission: Admission,
    /// The sequence number of the last change that unbarred it.
    pub pardoned_at: u64,
}

/// A node's identity that has been removed or replaced, and until which change it counted.
#[derive(Clone, Copy, Debug)]
pub struct FormerNode {
    pub id: NodeId,
    /// The change that took the identity away.
    pub until: u64,
}

impl Catalog {
    /// The key's [latest](Self::latest) version.
    pub fn key_named(&self, name: &str) -> Option<&Arc<Key>> {
        self.latest(*self.key_names.get(name)?)
    }

    /// The names of keys in order, from `first` on.
    pub fn key_names_from(&self, first: &str) -> impl Iterator<Item = &str> {
        self.key_names.range(first.to_owned()..).map(|(name, _)| name.as_str())
    }

    /// The latest version of each key, in the order of their names.
    pub fn keys_by_name(&self) -> impl Iterator<Item = &Arc<Key>> {
        self.key_names.values().filter_map(|family| self.latest(*family))
    }

    /// The newest version that is pinned, or the first while none is.
    pub fn latest(&self, family: KeyId) -> Option<&Arc<Key>> {
        self.pinned_versions(family)
            .max_by_key(|key| key.version)
            .or_else(|| self.versions(family).next())
    }

    /// The version that the key's name stands for at the Unix time `now`: the newest whose
    /// [time has come](Key::signs_from) and that is not retired, or else the next in line.
    pub fn current(&self, family: KeyId, now: u64) -> Option<&Arc<Key>> {
        let latest = self.latest(family)?;
        if latest.signs_from <= now {
            return Some(latest);
        }
        let usable = || self.pinned_versions(family).filter(|key| !key.is_retired(now));
        let due = usable().filter(|key| key.signs_from <= now).max_by_key(|key| key.version);
        due.or_else(|| usable().min_by_key(|key| key.signs_from)).or(Some(latest))
    }

    /// The key that has, or once had, this version.
    pub fn family_of(&self, version: KeyId) -> Option<KeyId> {
        self.family_of.get(&version).copied()
    }

    /// Oldest first, with those that are still being made.
    pub fn versions(&self, family: KeyId) -> impl Iterator<Item = &Arc<Key>> {
        self.families.get(&family).into_iter().flatten().filter_map(|id| self.keys.get(id))
    }

    /// A key's versions, less any that is still being made.
    pub fn pinned_versions(&self, family: KeyId) -> impl Iterator<Item = &Arc<Key>> {
        self.versions(family).filter(|key| key.state != KeyState::Pending)
    }

    /// Whether `id` is, or was until it was erased, a pinned version of a key that still exists.
    pub fn has_pinned(&self, family: KeyId, id: KeyId) -> bool {
        self.families.get(&family).is_some_and(|ids| ids.contains(&id))
            && self.keys.get(&id).is_none_or(|key| key.state != KeyState::Pending)
    }

    /// Whether admins have erased this version.
    pub fn is_erased(&self, id: KeyId) -> bool {
        self.erased.contains(&id)
    }

    /// Every node that may hold a share of any version.
    pub fn holders(&self, family: KeyId) -> BTreeSet<NodeId> {
        self.versions(family).flat_map(|key| key.holders()).collect()
    }

    /// Finds a node by its name.
    pub fn node_named(&self, name: &str) -> Option<&Arc<Node>> {
        self.nodes.values().find(|node| node.name == name)
    }

    /// Finds a node by its present identity.
    pub fn node_with(&self, identity: IdentityKey) -> Option<&Arc<Node>> {
        self.nodes.values().find(|node| node.identity == identity)
    }

    /// A node's name, or the start of its id once it has been removed.
    pub fn node_name(&self, id: NodeId) -> String {
        self.nodes.get(&id).map_or_else(|| format!("{id:.8}"), |node| node.name.clone())
    }

    /// The nodes' names, sorted so that `node-2` comes before `node-10`.
    pub fn node_names(&self, ids: impl IntoIterator<Item = NodeId>) -> Vec<String> {
        let mut names: Vec<_> = ids.into_iter().map(|id| self.node_name(id)).collect();
        // Shorter first, so that node-2 comes before node-10.
        names.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        names
    }

    /// A committee in words, such as `2 of node-1,node-2,node-3`.
    pub fn committee_name(&self, committee: &Committee) -> String {
        let names = self.node_names(committee.members().iter().copied());
        format!("{} of {}", committee.shape().threshold(), names.join(","))
    }

    /// Finds a client and its identity by its name.
    pub fn client_named(&self, name: &str) -> Option<(IdentityKey, &Client)> {
        let found = self.clients.iter().find(|(_, client)| client.name == name);
        found.map(|(identity, client)| (*identity, client))
    }

    /// Whether this SSH key is an admin's.
    pub fn is_admin(&self, key: &KeyData) -> bool {
        self.admin_with(key).is_some()
    }

    /// The name of the admin with this SSH key.
    pub fn admin_with(&self, key: &KeyData) -> Option<&str> {
        self.admins.iter().find(|(_, admin)| admin.key_data() == key).map(|(name, _)| &**name)
    }

    /// The change in which a proposal took effect.
    pub fn outcome(&self, proposal: ProposalId) -> Option<ChangeHash> {
        self.spent.get(&proposal).copied()
    }

    /// The clients that were tied to this admin, or that have its name.
    pub fn homes_of(&self, admin: &str) -> impl Iterator<Item = IdentityKey> {
        let is_home = move |client: &Client| client.admin.as_ref().unwrap_or(&client.name) == admin;
        self.clients
            .iter()
            .filter(move |(_, client)| is_home(client))
            .map(|(identity, _)| *identity)
    }

    /// The node that has or had this identity.
    pub fn node_once_with(&self, identity: IdentityKey) -> Option<NodeId> {
        let former = self.former_nodes.get(&identity).map(|former| former.id);
        self.node_with(identity).map(|node| node.id).or(former)
    }

    /// How many members must acknowledge a new sharing.
    pub fn quorum(&self, committee: &Committee) -> u8 {
        let signed = self.quorums.get(&committee.id()).copied();
        signed.unwrap_or_else(|| committee.shape().default_quorum())
    }

    /// The highest threshold in use. Of so many nodes, one is good.
    pub fn highest_threshold(&self) -> u8 {
        self.census().highest_threshold.unwrap_or(self.default_threshold)
    }

    /// The committees that hold an ECDSA key which is in use.
    pub fn ecdsa_committees(&self) -> &BTreeSet<Committee> {
        &self.census().ecdsa_committees
    }

    fn census(&self) -> &Census {
        self.census.get_or_init(|| Census::of(self.keys.values().map(Arc::as_ref)))
    }
}

/// Checks the name of a key, node, client or admin. Such names are safe in any log or path.
pub fn check_name(name: &str) -> Result<(), ChangeError> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
    let is_valid = name.len() <= MAX_NAME_LEN
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(is_allowed);
    is_valid.then_some(()).ok_or_else(|| ChangeError::BadName(quorate_types::printable(name)))
}
