//! Starting an epoch by hand, and the quorum that one needs.

use std::time::Duration;

use futures_util::future::join_all;
use quorate_wire::catalog::{Action, Catalog, Operations};
use quorate_wire::dial::within;
use quorate_wire::pb;
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::confine::risk_of_stranding;
use super::{Admin, POLL_INTERVAL, key_named};
use crate::survey::{About, CALL_TIMEOUT, Survey};
use crate::{Error, Key};

/// How long the members beyond a quorum get to catch up.
const STRAGGLER_TIMEOUT: Duration = Duration::from_secs(2);

/// How long to wait for a run, which takes in every key of its committee.
pub(super) fn run_timeout(catalog: &Catalog) -> Duration {
    Duration::from_secs(30) + Duration::from_millis(200) * catalog.keys.len() as u32
}

impl Key {
    /// Replaces the shares of every key of this key's committee, and returns the new epoch once it
    /// is in force. It needs a grant to refresh, and no admin.
    pub async fn refresh(&self) -> Result<u64, Error> {
        let (cluster, id) = (&self.cluster, self.facts.id);
        let survey = Survey::take(cluster, About::Key(id)).await?;
        let catalog = survey.catalog.clone();
        let key = catalog.keys.get(&id).ok_or_else(|| Error::UnknownKey(self.name().into()))?;
        if !catalog.granted(cluster.identity.key(), id).overlaps(Operations::REFRESH) {
            return Err(Error::Denied { key: key.name.clone(), wanted: Operations::REFRESH });
        }
        let placement = key.placement();
        let (members, quorum) =
            (placement.committee.members(), catalog.quorum(&placement.committee));
        survey.require(&placement.committee, quorum)?;
        let before = survey.latest(id, placement).map_or(0, |latest| latest.epoch);

        let request = async |node| {
            let lane = cluster.lane(&catalog.nodes[node]);
            lane.dialer.control().await?.refresh(pb::RefreshRequest { key: id.to_vec() }).await
        };
        let present = members.iter().filter(|node| survey.answers.contains_key(node));
        join_all(present.map(|node| within(CALL_TIMEOUT, request(node)))).await;

        let started = Instant::now();
        let mut give_up = started + run_timeout(&catalog);
        loop {
            // A lone key takes milliseconds, and a large committee minutes.
            sleep((started.elapsed() / 4).clamp(Duration::from_millis(2), 5 * POLL_INTERVAL)).await;
            let survey = Survey::take(cluster, About::Key(id)).await?;
            let mut done = survey.certified(id, placement);
            done.retain(|(_, sharing)| sharing.epoch > before);
            let mut waiting = members.to_vec();
            waiting.retain(|node| done.iter().all(|(other, _)| other != node));
            let has_quorum = done.len() >= quorum.into();
            if has_quorum {
                give_up = give_up.min(Instant::now() + STRAGGLER_TIMEOUT);
            }
            let is_over = Instant::now() >= give_up;
            if has_quorum
                && (is_over || waiting.iter().all(|node| survey.why_silent(*node).is_some()))
            {
                return Ok(survey.latest(id, placement).map_or(before, |latest| latest.epoch));
            } else if is_over {
                let waiting_for = catalog.node_names(waiting);
                return Err(Error::Unfinished { what: "the refresh", waiting_for });
            }
        }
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
        self.commit(|survey| plan(&survey.catalog)).await?.warn();
        let catalog = self.cluster.catalog();
        let committee = &key_named(&catalog, key)?.placement().committee;
        for key in catalog.keys_by_name().filter(|it| it.placement().committee == *committee) {
            if let Some(risk) = risk_of_stranding(&catalog, &key.name, key.placement()) {
                warn!("{risk}");
            }
        }
        Ok(())
    }
}
