//! What all the nodes say of themselves at one moment. Up to `k-1` of them may be lying.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use futures_util::future::join_all;
use quorate_catalog::{CHANGE_VERSION, Catalog, ChangeHash, Key, Node};
use quorate_protocol::epoch::{LinkPublic, Placement};
use quorate_protocol::{Committee, KeyId, NodeId};
use quorate_wire::dial::within;
use quorate_wire::pb::alarm::Kind;
use quorate_wire::pb::status_request::Keys;
use quorate_wire::pb::{self, CertifiedSharing, HeldKey};
use quorate_wire::{printable, unix_time};

use crate::channel::reason;
use crate::cluster::Cluster;
use crate::error::Reason;
use crate::gather::{CALL_TIMEOUT, Needed};
use crate::timeouts::plus_keys;
use crate::{Absent, Error};

/// The most rounds of asking. Each learns of the nodes that the last one's changes added.
const MAX_ROUNDS: usize = 4;

/// Every node's status at one moment, or the reason for its silence.
pub(crate) struct Survey {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) answers: BTreeMap<NodeId, Answer>,
    silent: BTreeMap<NodeId, String>,
    /// The Unix time here when the last answer came.
    pub(crate) taken_at: u64,
}

/// One node's status, parsed.
pub(crate) struct Answer {
    /// The reply, with its lists of keys moved to the fields below.
    pub(crate) status: pb::StatusReply,
    pub(crate) tips: Vec<ChangeHash>,
    pub(crate) head: Option<ChangeHash>,
    keys: HashMap<KeyId, HeldKey>,
    pub(crate) general_keys: HashSet<KeyId>,
}

/// Which keys the nodes are asked about.
#[derive(Clone, Copy)]
pub(crate) enum About {
    NoKeys,
    Key(KeyId),
    AllKeys,
}

impl About {
    pub(crate) fn keys(ids: &[KeyId]) -> Self {
        match ids {
            [] => Self::NoKeys,
            [only] => Self::Key(*only),
            _ => Self::AllKeys,
        }
    }
}

impl Survey {
    /// Asks every node, and exchanges changes with those whose catalog differs from ours.
    pub(crate) async fn take(cluster: &Arc<Cluster>, about: About) -> Result<Self, Error> {
        Self::take_from(cluster, Needed::Reachable, about).await
    }

    /// As [`Self::take`], but once it has the `needed` answers it does not wait for silent nodes.
    pub(crate) async fn take_from(
        cluster: &Arc<Cluster>,
        needed: Needed<'_>,
        about: About,
    ) -> Result<Self, Error> {
        let mut survey = Self::ask_all(cluster, needed, about).await?;
        // A catalog that is far behind allows too little time for all the keys that there are now.
        if matches!(about, About::AllKeys)
            && survey.answers.is_empty()
            && survey.catalog.nodes.values().any(|node| cluster.channel(node).probe.is_up())
            && Box::pin(cluster.sync()).await.is_ok()
        {
            survey = Self::ask_all(cluster, needed, about).await?;
        }
        for _ in 1..MAX_ROUNDS {
            for (id, head) in survey.answers.iter().filter_map(|(id, it)| Some((id, it.head?))) {
                cluster.note_head(*id, head);
            }
            let ours: BTreeSet<_> = cluster.with_ledger(|ledger| ledger.tips().collect());
            let differs = |answer: &Answer| ours != answer.tips.iter().copied().collect();
            let unlike = survey.answers.iter().filter(|(_, answer)| differs(answer));
            join_all(unlike.map(|(id, _)| cluster.fetch_from(&survey.catalog.nodes[id]))).await;
            let now = cluster.catalog();
            let place = |node: &Arc<Node>| (node.id, node.address.clone(), node.identity);
            if now.nodes.values().map(place).eq(survey.catalog.nodes.values().map(place)) {
                survey.catalog = now;
                break;
            }
            survey = Self::ask_all(cluster, needed, about).await?;
        }
        Ok(survey)
    }

    async fn ask_all(cluster: &Cluster, needed: Needed<'_>, about: About) -> Result<Self, Error> {
        let keys = match about {
            About::NoKeys => None,
            About::Key(key) => Some(Keys::Key(key.to_vec())),
            About::AllKeys => Some(Keys::AllKeys(pb::Everything {})),
        };
        let catalog = cluster.catalog();
        let limit = match about {
            About::NoKeys | About::Key(_) => CALL_TIMEOUT,
            About::AllKeys => plus_keys(CALL_TIMEOUT, &catalog),
        };
        let ask = |node: &Arc<Node>| {
            let (channel, request) =
                (cluster.channel(node), pb::StatusRequest { keys: keys.clone() });
            (node.clone(), async move {
                channel.dialer.resolve().await;
                let call = async { channel.dialer.control().await?.status(request).await };
                within(limit, call).await
            })
        };
        let (mut answers, mut silent, mut denied) = (BTreeMap::new(), BTreeMap::new(), false);
        for (id, outcome) in cluster.gather(needed, catalog.nodes.values().map(ask).collect()).await
        {
            match outcome {
                Ok(response) => drop(answers.insert(id, Answer::new(response.into_inner()))),
                Err(status) => {
                    denied |= cluster.is_turned_away(&status);
                    silent.insert(id, reason(&status));
                }
            }
        }
        if denied && answers.is_empty() {
            return Err(Error::NotEnrolled);
        }
        Ok(Self { catalog, answers, silent, taken_at: unix_time() })
    }

    /// The nodes' heads, which a merge must cover. It fetches even those that a removed admin signed.
    pub(crate) async fn fetch_heads(&self, cluster: &Arc<Cluster>) -> Vec<ChangeHash> {
        let heads: Vec<_> =
            self.answers.iter().filter_map(|(id, it)| Some((id, it.head?))).collect();
        for (id, head) in &heads {
            if !cluster.with_ledger(|ledger| ledger.contains(*head)) {
                let _ = cluster.exchange(&self.catalog.nodes[*id], vec![*head]).await;
            }
        }
        heads.into_iter().map(|(_, head)| head).collect()
    }

    /// The Unix time that `k` nodes have reached, which no `k-1` liars can move ahead.
    pub(crate) fn nodes_time(&self) -> Option<u64> {
        let times = self.answers.values().map(|answer| answer.status.unix_time);
        let mut times: Vec<_> = times.filter(|time| *time > 0).collect();
        times.sort_by_key(|time| std::cmp::Reverse(*time));
        times.into_iter().take(self.catalog.highest_threshold().into()).next_back()
    }

    /// Fails if `k` nodes cannot read our changes. Fewer might be lying, and count as down.
    pub(crate) fn require_upgraded(&self) -> Result<(), Error> {
        let old = self.answers.iter().filter(|(_, it)| it.status.change_version < CHANGE_VERSION);
        let names = self.catalog.node_names(old.map(|(id, _)| *id));
        if names.is_empty() || names.len() < self.catalog.highest_threshold().into() {
            return Ok(());
        }
        Err(Error::Refused(Reason::Outdated { nodes: names.join(", ") }))
    }

    pub(crate) fn why_silent(&self, node: NodeId) -> Option<&str> {
        self.silent.get(&node).map(String::as_str)
    }

    /// What `node` says is wrong with its disk.
    pub(crate) fn disk_failure(&self, node: NodeId) -> Option<String> {
        let alarms = &self.answers.get(&node)?.status.alarms;
        let alarm = alarms.iter().find(|it| it.kind() == Kind::DiskFailed)?;
        Some(format!("its disk has failed: {}", printable(&alarm.detail)))
    }

    /// Lists the `nodes` that did not answer, each with its reason.
    pub(crate) fn absent<'a>(&self, nodes: impl IntoIterator<Item = &'a NodeId>) -> Absent {
        let entry = |id: &NodeId| Some((self.catalog.node_name(*id), self.silent.get(id)?.clone()));
        nodes.into_iter().filter_map(entry).collect()
    }

    /// Fails unless `needed` members of `committee` answered.
    pub(crate) fn require(&self, committee: &Committee, needed: u8) -> Result<(), Error> {
        self.require_among(committee.members(), needed)
    }

    /// As [`Self::require`], counting only the members whose shares are in software.
    pub(crate) fn require_dealers(&self, placement: &Placement, needed: u8) -> Result<(), Error> {
        let dealers = Vec::from_iter(placement.dealers());
        self.require_among(&dealers, needed)
    }

    fn require_among(&self, nodes: &[NodeId], needed: u8) -> Result<(), Error> {
        let absent = self.absent(nodes);
        let (answered, needed) = (nodes.len() - absent.0.len(), needed.into());
        if answered < needed {
            Err(Error::TooFewNodes { answered, needed, absent })
        } else {
            Ok(())
        }
    }

    pub(crate) fn held(&self, node: NodeId, key: KeyId) -> Option<&HeldKey> {
        self.answers.get(&node)?.keys.get(&key)
    }

    /// The members that hold a certified sharing of `key` under `placement`.
    pub(crate) fn certified(
        &self,
        key: KeyId,
        placement: &Placement,
    ) -> Vec<(NodeId, &CertifiedSharing)> {
        let certified = |node: &NodeId| Some((*node, self.held(*node, key)?.certified.as_ref()?));
        let all = placement.committee.members().iter().filter_map(certified);
        all.filter(|(_, sharing)| sharing.placement == placement.number).collect()
    }

    /// The `k`-th latest sharing that members report, which no `k-1` liars can move ahead.
    pub(crate) fn latest(&self, key: KeyId, placement: &Placement) -> Option<&CertifiedSharing> {
        let mut sharings = self.certified(key, placement);
        sharings.sort_by_key(|(_, sharing)| std::cmp::Reverse(sharing.epoch));
        let threshold = placement.committee.shape().threshold().into();
        sharings.into_iter().take(threshold).next_back().map(|(_, sharing)| sharing)
    }

    /// The newest placement under which `k` nodes hold the key, or failing that the oldest.
    pub(crate) fn serving<'a>(&self, key: &'a Key) -> &'a Placement {
        let held = key.placements.iter().rev().find(|at| self.is_held(key.id, at));
        held.unwrap_or(&key.placements[0])
    }

    /// How many members of the serving committee can use one and the same sharing, at most.
    pub(crate) fn holders(&self, key: &Key) -> usize {
        let mut held = self.certified(key.id, self.serving(key));
        held.retain(|(node, _)| self.held(*node, key.id).is_some_and(|it| !it.lacks_hsm));
        let alike =
            |sharing: &[u8]| held.iter().filter(|(_, other)| other.sharing == sharing).count();
        held.iter().map(|(_, each)| alike(&each.sharing)).max().unwrap_or(0)
    }

    /// Whether HSMs hold some shares, and fewer than `k` of the others may be left.
    pub(crate) fn is_stranded(&self, key: KeyId, placement: &Placement) -> bool {
        let may_hold = |node: &NodeId| {
            !self.answers.contains_key(node)
                || self.held(*node, key).is_some_and(|held| held.certified.is_some())
        };
        let threshold = placement.committee.shape().threshold().into();
        !placement.confined.is_empty() && placement.dealers().filter(may_hold).count() < threshold
    }

    /// Whether `k` members hold `key` under `placement`.
    pub(crate) fn is_held(&self, key: KeyId, placement: &Placement) -> bool {
        self.certified(key, placement).len() >= placement.committee.shape().threshold().into()
    }

    /// The commitments that most holders report. Good for advice, since nodes check for themselves.
    pub(crate) fn commitments(&self, key: &Key) -> Option<&[u8]> {
        let members = self.serving(key).committee.members().iter();
        let held = members.filter_map(|node| self.held(*node, key.id));
        let all: Vec<_> =
            held.map(|held| &held.commitments[..]).filter(|c| !c.is_empty()).collect();
        all.iter().copied().max_by_key(|one| all.iter().filter(|other| *other == one).count())
    }

    /// What `witness` takes to be the current link key of `node`.
    pub(crate) fn link(&self, witness: NodeId, node: NodeId) -> Option<LinkPublic> {
        let views = &self.answers.get(&witness)?.status.links;
        LinkPublic::from_bytes(&views.iter().find(|view| view.node == node.0)?.link).ok()
    }

    /// How many of `witnesses` take `link` to be the current link key of `node`.
    pub(crate) fn vouchers<'a>(
        &self,
        witnesses: impl IntoIterator<Item = &'a NodeId>,
        node: NodeId,
        link: &LinkPublic,
    ) -> usize {
        witnesses.into_iter().filter(|by| self.link(**by, node).as_ref() == Some(link)).count()
    }
}

impl Answer {
    fn new(mut status: pb::StatusReply) -> Self {
        let by_id = |held: HeldKey| Some((KeyId::try_from(&held.key[..]).ok()?, held));
        let tips = status.catalog_tips.iter().filter_map(|tip| tip[..].try_into().ok());
        let general_keys = std::mem::take(&mut status.general_keys);
        Self {
            general_keys: general_keys.iter().filter_map(|id| id[..].try_into().ok()).collect(),
            keys: std::mem::take(&mut status.keys).into_iter().filter_map(by_id).collect(),
            tips: tips.take(64).collect(),
            head: status.catalog_head[..].try_into().ok(),
            status,
        }
    }
}
