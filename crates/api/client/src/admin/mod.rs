//! Changing the catalog. Every change is checked here, signed, and checked again by each node.

mod access;
mod attestation;
mod batches;
mod chain;
mod cluster_file;
mod commit;
mod confine;
mod confirm;
mod creation;
mod deal;
mod found;
mod generate;
mod keys;
mod making;
mod merge;
mod moves;
mod new_key;
mod nodes;
mod operator;
mod past;
mod proposals;
mod refresh;
mod repair;
mod repeat;
mod resident;
mod restore;
mod retire;
mod review;
mod rotate;
mod rotate_signing;
mod token_file;
mod trust;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use quorate_catalog::{Action, Catalog, Key, Ledger, Node};
use quorate_protocol::Committee;
use quorate_wire::{pb, printable};

pub use self::access::Scope;
pub use self::cluster_file::{ClusterFile, Plan, Removal, Revival};
pub use self::confine::Confining;
pub use self::found::Founding;
pub use self::keys::Purge;
pub use self::merge::{Branch, Carry};
pub use self::moves::Departure;
pub use self::new_key::NewKey;
pub use self::operator::{Meter, Operator};
use self::past::Past;
pub use self::proposals::{Ending, Progress, Proposal};
pub use self::restore::{Restored, Restoring};
pub use self::retire::Retirement;
pub use self::review::{GrantState, ListedGrant};
pub use self::rotate_signing::Rotated;
use crate::cluster::Cluster;
use crate::{Client, Error, Signer};

/// How often a command that waits for the nodes looks at them.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const PROPOSAL_LIFE: Duration = Duration::from_secs(4 * 3600);

/// A client with an admin's SSH key.
///
/// Its methods converge. One that finds its work done signs nothing and succeeds, and one that finds
/// its proposal waiting joins that.
pub struct Admin {
    cluster: Arc<Cluster>,
    signer: Signer,
    proposal_life: Duration,
    waits_for_approvals: bool,
    operator: Option<Box<dyn Operator>>,
    has_changed: AtomicBool,
}

/// Where a key is to be held.
#[derive(Clone, Debug, Default)]
pub struct Placing {
    /// How many nodes must take part in each use. By default, the cluster's setting for a new key,
    /// and otherwise the key's present one.
    pub threshold: Option<u8>,
    /// The names of the nodes that hold shares. If empty, all nodes for a new key, and otherwise
    /// the key's present ones.
    pub nodes: Vec<String>,
}

impl Admin {
    /// An admin that signs changes with `signer`, and sends them over the client's connections.
    pub fn new(client: &Client, signer: Signer) -> Self {
        Self {
            cluster: client.cluster.clone(),
            signer,
            proposal_life: PROPOSAL_LIFE,
            waits_for_approvals: true,
            operator: None,
            has_changed: AtomicBool::new(false),
        }
    }

    /// Where a change takes several admins, each method proposes it and waits this long for them.
    #[must_use]
    pub fn with_proposal_life(self, proposal_life: Duration) -> Self {
        Self { proposal_life, ..self }
    }

    /// Has each method end with [`Error::Proposed`] where it would wait for other admins. Call it again
    /// once they have approved, and it does the rest of its job.
    #[must_use]
    pub fn without_waiting(self) -> Self {
        Self { waits_for_approvals: false, ..self }
    }

    /// Whether any call so far has found something to do.
    pub fn has_changed_anything(&self) -> bool {
        self.has_changed.load(Ordering::Relaxed)
    }

    fn note_change(&self) {
        self.has_changed.store(true, Ordering::Relaxed);
    }

    /// Has `operator` consent to risky steps and follow long ones.
    #[must_use]
    pub fn with_operator(self, operator: impl Operator + 'static) -> Self {
        Self { operator: Some(Box::new(operator)), ..self }
    }

    /// Looks in the catalog in force and then on each branch, since a revocation may have to name
    /// what only one side of a fork has.
    fn find<T>(&self, look: impl Fn(&Catalog) -> Result<T, Error>) -> Result<T, Error> {
        look(&self.cluster.catalog()).or_else(|error| {
            let elsewhere = |ledger: &Ledger| ledger.bases().find_map(|base| look(&base).ok());
            self.cluster
                .with_ledger(|it| it.is_forked().then(|| elsewhere(it)))
                .flatten()
                .ok_or(error)
        })
    }

    /// As [`Self::find`], for something that is to be removed. If it is gone and `was_there`, there is
    /// nothing to sign, but a mistyped name stays an error.
    fn find_unless_gone<T>(
        &self,
        look: impl Fn(&Catalog) -> Result<T, Error>,
        was_there: impl Fn(&Past) -> bool,
    ) -> Result<Option<T>, Error> {
        match self.find(look) {
            Err(Error::Unknown { .. } | Error::UnknownKey(_)) if was_there(&self.past()) => {
                Ok(None)
            }
            found => found.map(Some),
        }
    }

    /// Ends the repeat of a revocation, which is complete only once every node has it.
    async fn confirm_everywhere(&self) -> Result<(), Error> {
        self.commit(|_| Ok(Vec::new())).await?.require(|_| true)
    }

    /// Sets how many admins a change takes. It fails, though the change stands, unless every node
    /// confirms.
    pub async fn require_approvals(&self, admins: u8) -> Result<(), Error> {
        let settings = pb::Configure { approvals: Some(admins.into()), ..Default::default() };
        self.commit(|_| Ok(vec![Action::Configure(settings)])).await?.require(|_| true)
    }

    /// Sets the threshold of new keys, the time between refreshes, or both.
    pub async fn configure(
        &self,
        default_threshold: Option<u8>,
        refresh_interval: Option<Duration>,
    ) -> Result<(), Error> {
        self.commit_to_majority(|_| Ok(vec![configure(default_threshold, refresh_interval)]))
            .await?
            .warn();
        Ok(())
    }
}

impl Placing {
    fn committee(
        &self,
        catalog: &Catalog,
        present: Option<&Committee>,
    ) -> Result<Committee, Error> {
        let members = match (&self.nodes[..], present) {
            ([], Some(present)) => present.members().to_vec(),
            ([], None) => catalog.nodes.keys().copied().collect(),
            (names, _) => node_ids(catalog, names)?,
        };
        let usual =
            present.map_or(catalog.default_threshold, |present| present.shape().threshold());
        Ok(Committee::new(self.threshold.unwrap_or(usual).into(), members)?)
    }
}

/// Says what a committee of this shape does not promise.
fn warn_of_weakness(committee: &Committee) {
    let (k, n) = (committee.shape().threshold(), committee.shape().nodes());
    if k == 1 {
        tracing::warn!("with a threshold of 1, each node holds the whole key");
    } else if n < 2 * k - 1 {
        tracing::warn!(
            "a {k}-of-{n} key survives only {} bad or lost nodes; {} nodes would survive {}",
            n - k,
            2 * k - 1,
            k - 1
        );
    }
}

fn configure(default_threshold: Option<u8>, refresh_interval: Option<Duration>) -> Action {
    let millis = |interval: Duration| interval.as_millis().try_into().unwrap_or(u64::MAX);
    Action::Configure(pb::Configure {
        default_threshold: default_threshold.map(u32::from),
        refresh_interval_ms: refresh_interval.map(millis),
        approvals: None,
    })
}

fn key_named<'a>(catalog: &'a Catalog, name: &str) -> Result<&'a Arc<Key>, Error> {
    catalog.key_named(name).ok_or_else(|| Error::UnknownKey(printable(name)))
}

fn node_named<'a>(catalog: &'a Catalog, name: &str) -> Result<&'a Arc<Node>, Error> {
    catalog.node_named(name).ok_or_else(|| Error::unknown("node", name))
}

fn node_ids(catalog: &Catalog, names: &[String]) -> Result<Vec<quorate_protocol::NodeId>, Error> {
    names.iter().map(|name| Ok(node_named(catalog, name.trim())?.id)).collect()
}
