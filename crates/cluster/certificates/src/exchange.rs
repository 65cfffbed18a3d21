//! Learning of renewals from the nodes. Clients and nodes do it alike.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use prost::Message;
use quorate_catalog::{Catalog, Key};
use quorate_protocol::{KeyId, Transcript};
use quorate_wire::dial::{Dialer, within};
use quorate_wire::{pb, unix_time};
use tonic::{Code, Status};

use crate::store::{Checked, Renewals};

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

    /// Fetches the renewals that are ahead of ours, and keeps those that pass the checks.
    pub async fn adopt(&self, catalog: &Catalog, reports: &[Report]) {
        self.forget_erased(catalog);
        let lists = Vec::from_iter(reports.iter().map(|it| &it.listed));
        for Report { node, listed } in reports {
            let wanted = self.wanted(catalog, listed, &lists);
            for batch in wanted.chunks(MAX_BATCH) {
                let request = pb::RenewalRequest {
                    keys: batch.iter().map(|it| it.key.id.to_vec()).collect(),
                };
                let call = async { node.renewals().await?.fetch(request).await };
                let Ok(reply) = within(TIMEOUT, call).await else { break };
                let sent = reply.into_inner().renewals;
                let accept = |it: &Wanted<'_>| {
                    let sent = sent.iter().find(|sent| sent.key == it.key.id.0)?;
                    it.accept(catalog, sent, unix_time())
                };
                let accepted = Vec::from_iter(batch.iter().filter_map(accept));
                // A node that lists what it cannot show takes no more of our time.
                if accepted.is_empty() {
                    break;
                }
                accepted.into_iter().for_each(|checked| self.remember(checked));
            }
        }
    }

    /// Those in `listed` that are ahead of ours, with those that `k` of all the `lists` have first.
    /// Of two with the same dates, that which `k` nodes list, and more than the other, is ahead.
    pub(crate) fn wanted<'a>(
        &self,
        catalog: &'a Catalog,
        listed: &'a Listed,
        lists: &[&Listed],
    ) -> Vec<Wanted<'a>> {
        let needed = usize::from(catalog.highest_threshold());
        let want = |(id, summary): (&KeyId, &'a pb::RenewalSummary)| {
            let key =
                catalog.keys.get(id).filter(|key| summary.attached_in == key.attached_in.0)?;
            let votes = |it: &pb::RenewalSummary| {
                lists.iter().filter(|list| list.get(id) == Some(it)).count()
            };
            let (held, is_vouched) = (self.of(key), votes(summary) >= needed);
            let is_ahead =
                held.as_ref().is_none_or(|held| match summary.dates.cmp(&held.summary.dates) {
                    Ordering::Equal => is_vouched && votes(summary) > votes(&held.summary),
                    order => order.is_gt(),
                });
            is_ahead.then_some(Wanted { key, summary, is_vouched })
        };
        let mut wanted = Vec::from_iter(listed.iter().filter_map(want));
        wanted.sort_by_key(|it| !it.is_vouched);
        wanted
    }
}

/// A renewal that a node lists, and that is worth fetching.
pub(crate) struct Wanted<'a> {
    key: &'a Key,
    summary: &'a pb::RenewalSummary,
    /// Whether `k` nodes list it.
    is_vouched: bool,
}

impl Wanted<'_> {
    /// A grant must stand behind it: on the word of `k` nodes, or by the renewer's own signature.
    pub(crate) fn accept(
        &self,
        catalog: &Catalog,
        sent: &pb::Renewal,
        now: u64,
    ) -> Option<Checked> {
        let checked = Checked::new(self.key, &sent.certificates, now).ok()?.signed_as(sent);
        let may_renew =
            |client| catalog.grant_for(client, self.key, pb::Operation::Renew, now).is_some();
        let is_granted = self.is_vouched || checked.renewer().is_some_and(may_renew);
        (is_granted && checked.summary == *self.summary).then_some(checked)
    }
}

fn digest(list: &[pb::RenewalSummary]) -> [u8; 32] {
    let start = Transcript::new("quorate renewal list v1");
    list.iter().fold(start, |all, summary| all.bytes(summary.encode_to_vec())).finish()
}
