//! Reports on the cluster, for people and, as JSON, for scripts.

mod access;
mod alarms;
mod backup;
mod clocks;
mod engines;
mod expiry;
mod keys;
mod reach;
mod resident;
mod signing;
mod words;

use std::collections::BTreeMap;
use std::time::Duration;

use quorate_catalog::{KeyState, Node};
use quorate_protocol::{Committee, NodeId};
use quorate_wire::printable;
use serde::Serialize;
use tokio::time::sleep;

pub use self::access::{Access, AdminInfo, ClientInfo, GrantInfo, RecoveryInfo, TrustInfo};
pub use self::alarms::Alarm;
pub use self::engines::{EngineStatus, HsmStatus};
pub use self::keys::{CertificateStatus, KeyDetails, KeyStatus, VersionStatus};
pub use self::reach::{NodeReach, Reach};
pub use self::resident::ResidentStatus;
pub use self::signing::SigningStatus;
pub use self::words::{AlarmKind, EngineState, KeyPhase, Origin, SigningPath, VersionPhase};
use crate::gather::Needed;
use crate::survey::{About, Survey};
use crate::{Client, Error};

/// The pause before asking again: long enough for a certificate or a change that is on its way to
/// reach every node.
const SECOND_LOOK: Duration = Duration::from_millis(250);

/// The state of the whole cluster, as `quorate status` shows it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// The cluster's id, in hex.
    pub cluster: String,
    /// The sequence number of the latest change that this client has in force.
    pub catalog_sequence: u64,
    /// The threshold of a new key that is given none.
    pub default_threshold: u8,
    /// The interval between refreshes of shares.
    pub refresh_seconds: f64,
    /// The Raft leader that most voters name.
    pub leader: Option<String>,
    /// Every node of the catalog, up or not.
    pub nodes: Vec<NodeStatus>,
    /// Every committee that holds a key.
    pub committees: Vec<CommitteeStatus>,
    /// Every key, by name.
    pub keys: Vec<KeyStatus>,
    /// What needs an operator. Empty in a healthy cluster.
    pub alarms: Vec<Alarm>,
}

/// One node, as the catalog lists it and as it describes itself. What only the node can say is
/// `None` or empty while it is down.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NodeStatus {
    /// The node's name in the catalog.
    pub name: String,
    /// The host and port at which it is dialled.
    pub address: String,
    /// Whether it votes in Raft.
    pub voter: bool,
    /// Whether it answered.
    pub up: bool,
    /// Why it is not up.
    pub error: Option<String>,
    /// The time of a round trip, as in [`NodeReach::latency`].
    pub latency_seconds: Option<f64>,
    /// The release that it runs.
    pub software: Option<String>,
    /// The engine that it prefers.
    pub engine: Option<String>,
    /// The health of each of its engines.
    pub engines: Vec<EngineStatus>,
    /// The keys that callers have lent to it, and that are in its memory now.
    pub lent_keys: Option<u32>,
    /// The sequence number of its catalog, which shows whether it is behind.
    pub catalog_sequence: Option<u64>,
}

/// A set of nodes and a threshold, whose keys are refreshed together.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CommitteeStatus {
    /// How many members must take part in each use of a key.
    pub threshold: u8,
    /// The members' names.
    pub nodes: Vec<String>,
    /// The acknowledgements that a refresh needs.
    pub quorum: u8,
    /// How many key versions it holds.
    pub keys: usize,
    /// The least of its keys' [`KeyStatus::spare_nodes`].
    pub spare_nodes: i32,
    /// The latest epoch of any of its keys. `None` if no node that answered holds a share.
    pub epoch: Option<u64>,
    /// The age of its oldest shares, as far as the nodes have counted since they started.
    pub epoch_age_seconds: Option<f64>,
}

impl CommitteeStatus {
    /// The committee in words, such as `2 of node-1,node-2,node-3`.
    pub fn name(&self) -> String {
        format!("{} of {}", self.threshold, self.nodes.join(","))
    }
}

impl Client {
    /// Asks every node. Nodes that are down are part of the report, not an error.
    pub async fn status(&self) -> Result<Status, Error> {
        let survey = self.steady_survey(Needed::Reachable, About::AllKeys).await?;
        self.cluster.learn_renewals().await;
        let (catalog, reach) = (&survey.catalog, self.measure_reach().await);
        let keys: Vec<_> = catalog.keys_by_name().map(|key| KeyStatus::new(&survey, key)).collect();
        let names = catalog.node_names(catalog.nodes.keys().copied());
        let nodes = names.iter().filter_map(|name| catalog.node_named(name));
        let leader = leader(&survey);
        Ok(Status {
            cluster: catalog.cluster.to_string(),
            catalog_sequence: catalog.sequence,
            default_threshold: catalog.default_threshold,
            refresh_seconds: catalog.refresh_interval.as_secs_f64(),
            leader: leader.map(|id| catalog.node_name(id)),
            nodes: nodes.map(|node| NodeStatus::new(&survey, &reach, node)).collect(),
            committees: committees(&survey),
            alarms: alarms::gather(&self.cluster, &survey, &reach, &keys, leader.is_some()),
            keys,
        })
    }

    /// Looks twice if the nodes disagree, since they do so for a moment in every epoch.
    async fn steady_survey(&self, needed: Needed<'_>, about: About) -> Result<Survey, Error> {
        let survey = Survey::take_from(&self.cluster, needed, about).await?;
        let catalog = &survey.catalog;
        let is_split = |key: &std::sync::Arc<quorate_catalog::Key>| {
            let held = survey.certified(key.id, key.placement());
            held.windows(2).any(|pair| pair[0].1.sharing != pair[1].1.sharing)
        };
        let is_behind =
            survey.answers.values().any(|a| a.status.catalog_sequence != catalog.sequence);
        let is_any_split = match about {
            About::NoKeys => false,
            About::Key(id) => catalog.keys.get(&id).is_some_and(is_split),
            About::AllKeys => catalog.keys.values().any(is_split),
        };
        if !is_behind && !is_any_split {
            return Ok(survey);
        }
        sleep(SECOND_LOOK).await;
        Survey::take_from(&self.cluster, needed, about).await
    }
}

impl NodeStatus {
    fn new(survey: &Survey, reach: &Reach, node: &Node) -> Self {
        let latency = reach.nodes.iter().find(|it| it.name == node.name).and_then(|it| it.latency);
        let status = survey.answers.get(&node.id).map(|answer| &answer.status);
        Self {
            name: node.name.clone(),
            address: node.address.clone(),
            voter: survey.catalog.voters.contains(&node.id),
            up: status.is_some(),
            error: survey.why_silent(node.id).map(str::to_owned),
            latency_seconds: status.and(latency).map(|latency| latency.as_secs_f64()),
            software: status.map(|status| printable(&status.software)),
            engine: status.map(|status| printable(&status.engine)),
            engines: status
                .iter()
                .flat_map(|it| &it.engines)
                .take(16)
                .map(EngineStatus::new)
                .collect(),
            lent_keys: status.map(|status| status.lent_keys),
            catalog_sequence: status.map(|status| status.catalog_sequence),
        }
    }
}

fn leader(survey: &Survey) -> Option<NodeId> {
    let voters = &survey.catalog.voters;
    let is_leader = |candidate: &NodeId| {
        let answers = voters.iter().filter_map(|voter| survey.answers.get(voter));
        2 * answers.filter(|answer| answer.status.leader == candidate.0).count() > voters.len()
    };
    survey.answers.keys().copied().find(is_leader)
}

fn committees(survey: &Survey) -> Vec<CommitteeStatus> {
    let mut all = BTreeMap::<&Committee, CommitteeStatus>::new();
    for key in survey.catalog.keys.values().filter(|key| !key.is_resident()) {
        let placement = survey.serving(key);
        let committee = &placement.committee;
        let status = all.entry(committee).or_insert_with(|| CommitteeStatus {
            threshold: committee.shape().threshold(),
            nodes: survey.catalog.node_names(committee.members().iter().copied()),
            quorum: survey.catalog.quorum(committee),
            keys: 0,
            spare_nodes: (committee.shape().nodes() - committee.shape().threshold()).into(),
            epoch: None,
            epoch_age_seconds: None,
        });
        status.keys += 1;
        if key.state != KeyState::Pending {
            let spare = survey.holders(key) as i32 - i32::from(status.threshold);
            status.spare_nodes = status.spare_nodes.min(spare);
        }
        status.epoch =
            status.epoch.max(survey.latest(key.id, placement).map(|latest| latest.epoch));
        // An epoch lasts until its last holder lets go.
        let ages = survey
            .certified(key.id, placement)
            .into_iter()
            .map(|(_, held)| held.age_ms as f64 / 1e3);
        status.epoch_age_seconds = ages.chain(status.epoch_age_seconds).reduce(f64::max);
    }
    all.into_values().collect()
}
