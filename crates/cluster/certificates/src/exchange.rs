//! Learning of renewals from the nodes. Clients and nodes do it alike.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use prost::Message;
use quorate_catalog::{Catalog, Key};
use quorate_protocol::{KeyId, Transcript};
use quorate_wire::dial::{Dialer, within};
use quorate_wire::{pb, unix_time};
use tonic::{Code, Status};

use crate::store::{Checked, Renewals, dates};

/// The most renewals in one reply, which then fits a message.
pub const MAX_BATCH: usize = 32;
const TIMEOUT: Duration = Duration::from_secs(2);

/// The renewals that one node says it holds.
pub struct Report {
    node: Arc<Dialer>,
    listed: Listed,
}

/// One for each version, so that no node counts twice.
pub(crate) type Listed = BTreeMap<KeyId, pb::RenewalSummary>;

impl Renewals {
    /// A node's answer to a caller whose own list has this digest.
    pub fn list(&self, catalog: &Catalog, theirs: &[u8]) -> pb::RenewalList {
        let renewals = self.summaries(catalog);
        match digest(&renewals) == theirs {
            true => pb::RenewalList { renewals: Vec::new(), is_same: true },
            false => pb::RenewalList { renewals, is_same: false },
        }
    }

    /// Asks a node what it holds. One of an older release holds nothing.
    pub async fn ask(&self, catalog: &Catalog, node: Arc<Dialer>) -> Result<Report, Status> {
        let ours = self.summaries(catalog);
        let request = pb::Bytes { bytes: digest(&ours).to_vec() };
        let list = match within(TIMEOUT, async { node.renewals().await?.list(request).await }).await
        {
            Ok(reply) if reply.get_ref().is_same => ours,
            Ok(reply) => reply.into_inner().renewals,
            Err(status) if matches!(status.code(), Code::Unimplemented) => Vec::new(),
            Err(status) => return Err(status),
        };
        let by_id = |it: pb::RenewalSummary| Some((KeyId::try_from(&it.key[..]).ok()?, it));
        Ok(Report { node, listed: list.into_iter().filter_map(by_id).collect() })
    }

    /// Fetches the renewals that enough nodes have reported, and keeps those that pass the checks.
    pub async fn adopt(&self, catalog: &Catalog, reports: &[Report]) {
        self.forget_erased(catalog);
        let mut wanted = self.wanted(catalog, &Vec::from_iter(reports.iter().map(|it| &it.listed)));
        for Report { node, listed } in reports {
            let offered = wanted.iter().filter(|(id, summary)| listed.get(id) == Some(summary));
            let ids = Vec::from_iter(offered.map(|(id, _)| *id));
            for batch in ids.chunks(MAX_BATCH) {
                let request =
                    pb::RenewalRequest { keys: batch.iter().map(|id| id.to_vec()).collect() };
                let call = async { node.renewals().await?.fetch(request).await };
                let Ok(reply) = within(TIMEOUT, call).await else { break };
                for renewal in reply.into_inner().renewals.iter().take(MAX_BATCH) {
                    let Ok(id) = KeyId::try_from(&renewal.key[..]) else { continue };
                    if let Some((key, summary)) = catalog.keys.get(&id).zip(wanted.get(&id))
                        && let Ok(checked) = Checked::new(key, &renewal.certificates, unix_time())
                        && checked.summary == *summary
                    {
                        self.remember(checked);
                        wanted.remove(&id);
                    }
                }
            }
        }
    }

    /// For each version, the most recent renewal that `k` nodes list, if it is ahead of ours. Of
    /// two with the same dates, that which more nodes list is ahead.
    pub(crate) fn wanted(&self, catalog: &Catalog, lists: &[&Listed]) -> Listed {
        let needed = catalog.highest_threshold().into();
        let best = |key: &Arc<Key>| {
            let mut votes = HashMap::<_, usize>::new();
            for summary in lists.iter().filter_map(|list| list.get(&key.id)) {
                *votes.entry(summary).or_default() += 1;
            }
            let rank = |it: &pb::RenewalSummary| (dates(it), votes.get(it).copied().unwrap_or(0));
            let vouched = votes.keys().copied();
            let vouched =
                vouched.filter(|it| it.attached_in == key.attached_in.0 && rank(it).1 >= needed);
            let best = vouched.max_by_key(|it| (rank(it), &it.digest))?;
            let is_ahead = self.of(key).is_none_or(|held| rank(&held.summary) < rank(best));
            is_ahead.then(|| (key.id, best.clone()))
        };
        catalog.keys.values().filter(|key| !key.certificates.is_empty()).filter_map(best).collect()
    }
}

fn digest(list: &[pb::RenewalSummary]) -> [u8; 32] {
    let start = Transcript::new("quorate renewal list v1");
    list.iter().fold(start, |all, summary| all.bytes(summary.encode_to_vec())).finish()
}
