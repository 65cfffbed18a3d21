//! Starting an epoch by hand, and the quorum that one needs.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use quorate_catalog::{Action, Catalog, KeyState, Operations};
use quorate_protocol::epoch::Placement;
use quorate_protocol::{Committee, KeyId, NodeId};
use quorate_wire::dial::within;
use quorate_wire::{pb, unix_time};
use tokio::time::{Instant, sleep};
use tonic::{Code, Status};
use tracing::info;

use super::confine::risk_of_stranding;
use super::{Admin, key_named};
use crate::channel::reason;
use crate::cluster::Cluster;
use crate::error::Reason;
use crate::gather::{CALL_TIMEOUT, Needed};
use crate::survey::{About, Survey};
use crate::timeouts::survey_pause;
use crate::warnings::warn_of_each;
use crate::{Error, Key};

/// When a refresh first says what it waits for, and how often after that.
const FIRST_NOTICE: Duration = Duration::from_secs(1);
const NOTICE_INTERVAL: Duration = Duration::from_secs(5);
/// How long the members beyond a quorum get to catch up.
const STRAGGLER_TIMEOUT: Duration = Duration::from_secs(2);

/// How long to wait for a run, which takes in every key of its committee.
pub(super) fn run_timeout(catalog: &Catalog) -> Duration {
    Duration::from_secs(30) + Duration::from_millis(200) * catalog.keys.len() as u32
}

impl Key {
    /// Replaces the shares of every key of this key's committee. Once all are in a new epoch, it
    /// returns this key's. It needs a grant to refresh, and no admin.
    pub async fn refresh(&self) -> Result<u64, Error> {
        let (cluster, id) = (&self.cluster, self.facts.id);
        if self.facts.is_resident() {
            return Err(Error::Refused(Reason::NoShares {
                name: self.name().into(),
                operation: "refresh",
            }));
        }
        let usual = Needed::Quorum(&self.facts.placement().committee);
        let mut survey = Survey::take_from(cluster, usual, About::AllKeys).await?;
        let catalog = survey.catalog.clone();
        let key = catalog.keys.get(&id).ok_or_else(|| Error::UnknownKey(self.name().into()))?;
        if !catalog.granted(cluster.identity.key(), id, unix_time()).overlaps(Operations::REFRESH) {
            return Err(Error::Denied { key: key.name.clone(), wanted: Operations::REFRESH });
        }
        let committee = &key.placement().committee;
        let quorum = catalog.quorum(committee);
        survey.require(committee, quorum)?;
        let mut refresh = Refresh::new(&catalog, id, committee, &survey);

        let started = Instant::now();
        let (mut give_up, mut notice_at) =
            (started + run_timeout(&catalog), started + FIRST_NOTICE);
        loop {
            refresh.request(cluster, &survey).await;
            sleep(survey_pause(started.elapsed(), catalog.keys.len())).await;
            survey = Survey::take_from(cluster, Needed::Quorum(committee), About::AllKeys).await?;
            let (left, now) = (refresh.keys_left(&survey, quorum), Instant::now());
            if left == 0 {
                give_up = give_up.min(now + STRAGGLER_TIMEOUT);
                let mut behind = refresh.members_behind(&survey);
                if now >= give_up || behind.all(|node| survey.why_silent(node).is_some()) {
                    let latest = survey.latest(id, key.placement());
                    return Ok(latest.ok_or_else(|| Error::UnknownKey(key.name.clone()))?.epoch);
                }
            } else if now >= give_up || refresh.is_refused(quorum) || refresh.has_lost_key(&survey)
            {
                let waiting_for = refresh.causes(&survey);
                return Err(Error::Unfinished { what: "the refresh", waiting_for });
            } else if now >= notice_at {
                notice_at = now + NOTICE_INTERVAL;
                let (all, causes) = (refresh.keys.len(), refresh.causes(&survey).join(", "));
                info!("{left} of {all} keys to go: waiting for {causes}");
            }
        }
    }
}

/// A refresh of one committee, as its caller follows it.
struct Refresh<'a> {
    catalog: &'a Catalog,
    /// The key that the request names, and the grant covers.
    named: KeyId,
    committee: &'a Committee,
    /// The committee's keys, each with its epoch before the request.
    keys: Vec<(KeyId, &'a Placement, u64)>,
    requests: BTreeMap<NodeId, Request>,
}

/// The last request to one member.
struct Request {
    outcome: Result<(), Status>,
    /// The member's catalog was behind, so it may have lacked the grant or some of the keys.
    was_behind: bool,
}

impl<'a> Refresh<'a> {
    fn new(catalog: &'a Catalog, named: KeyId, committee: &'a Committee, survey: &Survey) -> Self {
        let pinned = catalog
            .keys
            .values()
            .filter(|key| key.state != KeyState::Pending && !key.is_resident());
        let keys = pinned.filter(|key| key.placement().committee == *committee).map(|key| {
            let before = survey.latest(key.id, key.placement()).map_or(0, |latest| latest.epoch);
            (key.id, key.placement(), before)
        });
        Self { catalog, named, committee, keys: keys.collect(), requests: BTreeMap::new() }
    }

    /// Asks each member that answers and has yet to take the request, for none takes another's word.
    async fn request(&mut self, cluster: &Cluster, survey: &Survey) {
        let due = self.committee.members().iter().filter_map(|node| {
            let is_behind =
                survey.answers.get(node)?.status.catalog_sequence < self.catalog.sequence;
            let is_due = self.requests.get(node).is_none_or(|last| {
                (last.was_behind && !is_behind) || (last.outcome.is_err() && !last.is_refused())
            });
            is_due.then_some((*node, is_behind))
        });
        let ask = async |(node, was_behind): (NodeId, bool)| {
            let channel = cluster.channel(&self.catalog.nodes[&node]);
            let request = pb::RefreshRequest { key: self.named.to_vec() };
            let call = async { channel.dialer.control().await?.refresh(request).await };
            (node, Request { outcome: within(CALL_TIMEOUT, call).await.map(drop), was_behind })
        };
        let requests = join_all(Vec::from_iter(due).into_iter().map(ask)).await;
        self.requests.extend(requests);
    }

    /// Whether too many members have refused for the rest to be a quorum.
    fn is_refused(&self, quorum: u8) -> bool {
        let refusals = self.requests.values().filter(|it| it.is_refused() && !it.was_behind);
        self.committee.members().len() - refusals.count() < quorum.into()
    }

    /// Whether all members answer, and too few have some key's shares for the rest to recover theirs.
    fn has_lost_key(&self, survey: &Survey) -> bool {
        let (members, threshold) = (self.committee.members(), self.committee.shape().threshold());
        let keys = self.keys.iter().filter_map(|(id, ..)| survey.catalog.keys.get(id));
        let mut settled = keys.filter(
            |key| matches!(&key.placements[..], [only] if only.committee == *self.committee),
        );
        // Any share counts, since a member may have yet to learn its certificate.
        let holders = |id| members.iter().filter(|node| survey.held(**node, id).is_some()).count();
        members.iter().all(|node| survey.answers.contains_key(node))
            && settled.any(|key| holders(key.id) < threshold.into())
    }

    /// For each key that has not since been erased or moved, the members that have a new epoch of it.
    fn refreshed(&self, survey: &Survey) -> impl Iterator<Item = Vec<NodeId>> {
        self.keys.iter().filter_map(|&(id, placement, before)| {
            survey
                .catalog
                .keys
                .get(&id)
                .filter(|key| key.placement().number == placement.number)?;
            let held = survey.certified(id, placement).into_iter();
            Some(held.filter(|(_, sharing)| sharing.epoch > before).map(|(node, _)| node).collect())
        })
    }

    fn keys_left(&self, survey: &Survey, quorum: u8) -> usize {
        self.refreshed(survey).filter(|members| members.len() < quorum.into()).count()
    }

    fn members_behind(&self, survey: &Survey) -> impl Iterator<Item = NodeId> {
        let members = self.committee.members().iter().copied();
        members.filter(|node| self.refreshed(survey).any(|done| !done.contains(node)))
    }

    /// The members that hold the refresh up, and why. With no sign of that, all that are not done.
    fn causes(&self, survey: &Survey) -> Vec<String> {
        let explained = self.members_behind(survey).filter_map(|node| {
            Some(format!("{} ({})", self.catalog.node_name(node), self.cause(node, survey)?))
        });
        match Vec::from_iter(explained) {
            none if none.is_empty() => self.catalog.node_names(self.members_behind(survey)),
            causes => causes,
        }
    }

    fn cause(&self, node: NodeId, survey: &Survey) -> Option<String> {
        if let Some(why) = survey.why_silent(node) {
            return Some(why.into());
        }
        if let Some(Request { outcome: Err(status), .. }) = self.requests.get(&node) {
            return Some(reason(status));
        }
        if let Some(why) = survey.disk_failure(node) {
            return Some(why);
        }
        let is_held = |id| survey.held(node, id).is_some_and(|held| held.certified.is_some());
        let missing = self.keys.iter().filter(|(id, ..)| !is_held(*id)).count();
        (missing > 0).then(|| format!("it lacks {missing} share(s)"))
    }
}

impl Request {
    /// Whether to ask again would only fill the audit log.
    fn is_refused(&self) -> bool {
        let code = self.outcome.as_ref().err().map(Status::code);
        matches!(code, Some(Code::PermissionDenied | Code::ResourceExhausted))
    }
}

impl Admin {
    /// Sets how many acknowledgements certify a sharing in the committee of `key`, or with `None`
    /// restores the default. Below the default, bad nodes can cause the committee's keys to be lost.
    pub async fn set_quorum(&self, key: &str, quorum: Option<u8>) -> Result<(), Error> {
        let plan = |catalog: &Catalog| {
            let committee = Some((&key_named(catalog, key)?.placement().committee).into());
            Ok(vec![Action::SetQuorum(pb::SetQuorum { committee, quorum: quorum.map(u32::from) })])
        };
        self.commit_to_majority(|survey| plan(&survey.catalog)).await?.warn();
        let catalog = self.cluster.catalog();
        let committee = &key_named(&catalog, key)?.placement().committee;
        let keys = catalog.keys_by_name().filter(|it| it.placement().committee == *committee);
        let risks = keys.filter_map(|key| risk_of_stranding(&catalog, &key.name, key.placement()));
        warn_of_each(risks.map(|risk| risk.to_string()));
        Ok(())
    }
}
