//! Adding, removing, replacing and readmitting nodes.

use std::collections::BTreeMap;
use std::time::Duration;

use quorate_catalog::{Action, Catalog, Key, KeyState, Node};
use quorate_protocol::{Committee, NodeId};
use quorate_wire::pb;
use tokio::time::{Instant, sleep};

use super::found::{admit, greet};
use super::{Admin, Departure, POLL_INTERVAL, node_named};
use crate::error::Reason;
use crate::survey::{About, Survey};
use crate::timeouts::plus_keys;
use crate::{Error, JoinString};

const VOUCH_TIMEOUT: Duration = Duration::from_secs(2);

impl Admin {
    /// Adds a node, which holds nothing until keys are dealt or moved to it, and returns its name.
    /// If it is interrupted, repeating it finishes the job.
    pub async fn add_node(&self, node: &JoinString) -> Result<String, Error> {
        self.admit(node, |_| Ok(NodeId(rand::random()))).await
    }

    /// Takes the admin's word that `node` is the node called `name`, with a lost, rolled-back or
    /// copied disk. It lifts any quarantine, and the node then recovers its shares from the others.
    pub async fn readmit_node(&self, name: &str, node: &JoinString) -> Result<(), Error> {
        match self.admit(node, |catalog| Ok(node_named(catalog, name)?.id)).await? {
            admitted if admitted == name => Ok(()),
            other => Err(Error::Refused(Reason::JoinStringUsed { other })),
        }
    }

    /// Moves a node's keys to their other nodes, joined by `successor` if there is one, at the same
    /// thresholds, and then removes it. If it is interrupted, repeating it finishes the job.
    pub async fn remove_node(
        &self,
        name: &str,
        successor: Option<&JoinString>,
        departure: Departure,
    ) -> Result<(), Error> {
        self.cluster.sync().await?;
        let catalog = self.cluster.catalog();
        let is_done = || {
            self.past().node_names.contains(name)
                && successor.is_none_or(|node| catalog.node_once_with(node.identity).is_some())
        };
        let leaving = match node_named(&catalog, name) {
            Err(_) if is_done() => return self.confirm_everywhere().await,
            found => found?.id,
        };
        let successor = match successor {
            Some(node) => Some(self.add_node(node).await?),
            None => None,
        };
        let catalog = self.cluster.catalog();
        let successor = successor.map(|name| node_named(&catalog, &name)).transpose()?;

        let mut moves = Vec::new();
        let held = catalog.keys.values().filter(|key| key.holders().contains(&leaving));
        for key in held.filter(|key| key.state != KeyState::Pending) {
            let present = &key.placement().committee;
            let mut members = present.members().to_vec();
            if present.contains(leaving) {
                members.extend(successor.map(|node| node.id).filter(|id| !present.contains(*id)));
                members.retain(|member| *member != leaving);
            }
            let target =
                Committee::new(present.shape().threshold().into(), members).map_err(|_| {
                    Error::Refused(Reason::NodeNeeded { name: name.into(), key: key.name.clone() })
                })?;
            moves.push((key.id, target));
        }
        self.move_keys(&moves, None, departure).await?;

        let plan = |survey: &Survey| {
            let unfinished =
                survey.catalog.keys.values().filter(|key| {
                    key.state == KeyState::Pending && key.holders().contains(&leaving)
                });
            let aborts =
                unfinished.map(|key| Action::AbortKey(pb::KeyAction { id: key.id.to_vec() }));
            Ok(aborts
                .chain([Action::RemoveNode(pb::RemoveNode { id: leaving.to_vec() })])
                .collect())
        };
        self.commit(plan).await?.require(|node| node != leaving)
    }

    /// Records that a node is now reached at `address`.
    pub async fn set_node_address(&self, name: &str, address: &str) -> Result<(), Error> {
        let plan = |survey: &Survey| {
            let id = node_named(&survey.catalog, name)?.id.to_vec();
            Ok(vec![Action::SetAddress(pb::SetAddress { id, address: address.into() })])
        };
        self.commit_to_majority(plan).await?.warn();
        Ok(())
    }

    /// Lets other nodes sign with one that they barred for failing a check of the general path.
    pub async fn unbar_node(&self, name: &str) -> Result<(), Error> {
        let plan = |survey: &Survey| {
            let id = node_named(&survey.catalog, name)?.id.to_vec();
            let mut alarms = survey.answers.values().flat_map(|answer| &answer.status.alarms);
            let may_be_barred = survey.answers.len() < survey.catalog.nodes.len()
                || alarms.any(|it| it.kind() == pb::alarm::Kind::Barred && it.nodes.contains(&id));
            Ok(Vec::from_iter(may_be_barred.then_some(Action::UnbarNode(pb::UnbarNode { id }))))
        };
        self.commit_to_majority(plan).await?.warn();
        Ok(())
    }

    async fn admit(
        &self,
        node: &JoinString,
        id: impl Fn(&Catalog) -> Result<NodeId, Error>,
    ) -> Result<String, Error> {
        let _ = self.cluster.sync().await;
        if self.cluster.catalog().node_with(node.identity).is_none() {
            let greeting = greet(&self.cluster.identity, node).await?;
            // A slip here would shut out a healthy node, or strand the shares of a reset one.
            let id = |catalog: &Catalog| match (id(catalog)?, catalog.node_named(&greeting.name)) {
                (id, Some(named)) if named.id != id => {
                    Err(Error::Refused(Reason::AlreadyMember { node: greeting.name.clone() }))
                }
                (id, _) => Ok(id),
            };
            if !greeting.has_shares {
                self.consent_to_loss(id(&self.cluster.catalog())?).await?;
            }
            let vouches = self.gather_vouches().await?;
            let plan = |survey: &Survey| {
                let id = id(&survey.catalog)?;
                // A readmitted node keeps its name, whatever its new folder says.
                let name = survey.catalog.nodes.get(&id).map_or(&greeting.name, |node| &node.name);
                let greeting = pb::Greeting { name: name.clone(), ..greeting.clone() };
                let mut actions = vouches.clone();
                actions.retain(|vouch| survey.catalog.as_ref().clone().try_apply(vouch));
                actions.push(admit(id, node, greeting));
                Ok(actions)
            };
            let _ = self.commit(plan).await?;
        }
        self.hand_catalog_to(node).await?;
        let admitted =
            self.cluster.catalog().node_with(node.identity).map(|node| node.name.clone());
        admitted.ok_or(Error::Refused(Reason::NodeRemoved))
    }

    /// Asks before an empty folder takes the place of a node whose shares the others cannot restore.
    async fn consent_to_loss(&self, node: NodeId) -> Result<(), Error> {
        if !self.cluster.catalog().nodes.contains_key(&node) {
            return Ok(());
        }
        let survey = Survey::take(&self.cluster, About::AllKeys).await?;
        let is_stranded = |key: &&std::sync::Arc<Key>| {
            let placement = survey.serving(key);
            let mut others = survey.certified(key.id, placement);
            others.retain(|(other, _)| *other != node);
            key.state != KeyState::Pending
                && !key.is_resident()
                && placement.committee.contains(node)
                && others.len() < placement.committee.shape().threshold().into()
        };
        let name = survey.catalog.node_name(node);
        let loss = |key: &std::sync::Arc<Key>| {
            format!(
                "put an empty folder in place of {name}, though too few other nodes hold {} to \
                 recover its share, so that the key may be lost",
                key.name
            )
        };
        self.obtain_consent(
            &survey.catalog.keys.values().filter(is_stranded).map(loss).collect::<Vec<_>>(),
        )
    }

    /// Looks more than once, since the nodes disagree for a moment in every epoch.
    async fn gather_vouches(&self) -> Result<Vec<Action>, Error> {
        let give_up = Instant::now() + plus_keys(VOUCH_TIMEOUT, &self.cluster.catalog());
        let mut gathered = BTreeMap::new();
        loop {
            let survey = Survey::take(&self.cluster, About::NoKeys).await?;
            let found = vouches(&survey, &survey.catalog).into_iter();
            gathered.extend(found.filter_map(|(node, vouch)| Some((node, vouch?))));
            let is_whole = survey.answers.keys().all(|node| gathered.contains_key(node));
            if is_whole || Instant::now() >= give_up {
                return Ok(gathered.into_values().collect());
            }
            sleep(POLL_INTERVAL).await;
        }
    }
}

/// For each node of `catalog`, pins the newest link key that a threshold of nodes, and most of those
/// that answered, have seen it reach. A newcomer cannot follow a chain from its start, which is
/// long gone.
pub(super) fn vouches(survey: &Survey, catalog: &Catalog) -> BTreeMap<NodeId, Option<Action>> {
    let thresholds = catalog.keys.values().map(|key| key.placement().committee.shape().threshold());
    let needed = usize::from(thresholds.max().unwrap_or(1)).max(survey.answers.len() / 2 + 1);
    let witnesses = || survey.answers.keys();
    let vouch = |node: &Node| {
        let views = witnesses().filter_map(|witness| survey.link(*witness, node.id));
        let agreed = views.filter(|link| survey.vouchers(witnesses(), node.id, link) >= needed);
        let link = agreed.max_by_key(|link| link.generation())?.to_bytes();
        let admission = node.admission.sequence;
        Some(Action::VouchLink(pb::VouchLink { id: node.id.to_vec(), link, admission }))
    };
    catalog.nodes.values().map(|node| (node.id, vouch(node))).collect()
}
