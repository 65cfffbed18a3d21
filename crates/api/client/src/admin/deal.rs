//! Splitting whole keys among their nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;
use quorate_catalog::{Catalog, MAX_CHANGE_LEN};
use quorate_protocol::epoch::{LinkPublic, dealer};
use quorate_protocol::scheme::Dealt;
use quorate_protocol::{Committee, KeyId, NodeId, SharingId};
use quorate_wire::dial::within;
use quorate_wire::{MAX_REQUEST_LEN, pb};
use tokio::time::{Instant, sleep};
use tonic::{Code, Status};

use super::creation::{Announcement, LINK_TIMEOUT, UNVOUCHED, at_fault, current_link};
use super::making::{Making, find_made};
use super::{Admin, NewKey, POLL_INTERVAL, Placing, warn_of_weakness};
use crate::Error;
use crate::channel::reason;
use crate::gather::Needed;
use crate::survey::{About, Survey};
use crate::timeouts::plus_keys;

/// Keys to a change. A node goes over all of its keys for each change, so batches are large.
const MAX_BATCH_KEYS: usize = 1000;
/// A batch is full at this many bytes, which leaves room for one more key with the longest chain.
const FULL_BATCH_LEN: usize = MAX_CHANGE_LEN / 2;
/// Bytes of shares and commitments to a call, which likewise costs a pass over all keys.
const FULL_CALL_LEN: usize = MAX_REQUEST_LEN / 2;
/// A node may be in the middle of refreshing thousands of keys.
const SEALED_SHARE_TIMEOUT: Duration = Duration::from_secs(120);

/// An announced key whose shares are here, and not yet delivered.
struct Dealing<'a> {
    key: KeyId,
    origin: SharingId,
    dealt: &'a Dealt,
}

impl Admin {
    /// Splits keys among the nodes and forgets them, passing over those that the cluster has. They
    /// go in batches, each all or nothing.
    pub async fn deal(&self, keys: Vec<NewKey>, placing: &Placing) -> Result<(), Error> {
        let survey = Survey::take_from(&self.cluster, Needed::Majority, About::NoKeys).await?;
        let (catalog, mut made, mut lacking) = (&survey.catalog, Vec::new(), Vec::new());
        for key in keys {
            let Announcement { name, certificates, .. } = &key.announcement;
            let mut versions =
                catalog.key_named(name).into_iter().flat_map(|it| catalog.versions(it.family));
            let has_chain = versions.any(|it| it.certificates == *certificates);
            let Some(found) = find_made(&survey, &key.announcement, false, placing)? else {
                lacking.push(key);
                continue;
            };
            made.push(found);
            if !certificates.is_empty() && !has_chain {
                tracing::warn!(
                    "{name} keeps the certificates that it has; see `quorate key attach`"
                );
            }
        }
        self.cluster.confirm_pins(&made).await?;
        if lacking.is_empty() {
            return Ok(());
        }
        let committee = placing.committee(catalog, None)?;
        let meter = self.meter("dealing", lacking.len());
        let split =
            |key: NewKey| Ok(Making::split(key.split(committee.shape())?, catalog, &committee));
        self.deal_in_batches(lacking.into_iter().map(split), &committee, &meter).await?;
        warn_of_weakness(&committee);
        Ok(())
    }

    /// Splits no key before its batch is due, and tells `on_progress` how many have been dealt.
    pub(super) async fn deal_in_batches(
        &self,
        mut dealings: impl ExactSizeIterator<Item = Result<Making, Error>>,
        committee: &Committee,
        on_progress: impl Fn(usize),
    ) -> Result<(), Error> {
        let total = dealings.len();
        while dealings.len() > 0 {
            let (mut batch, mut len) = (Vec::new(), 0);
            while batch.len() < MAX_BATCH_KEYS
                && len < FULL_BATCH_LEN
                && let Some(mut dealing) = dealings.next().transpose()?
            {
                self.name_dealer(&mut dealing);
                len += dealing.key.max_len(committee);
                batch.push(dealing);
            }
            self.bring_forth(&mut batch, committee).await?;
            on_progress(total - dealings.len());
        }
        Ok(())
    }

    /// Delivers the shares of announced keys, and returns the quorum or more that signed for them all.
    pub(super) async fn deal_shares(
        &self,
        keys: &[&Making],
        committee: &Committee,
    ) -> Result<BTreeSet<NodeId>, Error> {
        let dealings = Vec::from_iter(keys.iter().copied().filter_map(Dealing::of));
        let mut stored_by = BTreeSet::from_iter(committee.members().iter().copied());
        let longest = dealings.iter().map(Dealing::sealed_share_len).max().unwrap_or(1);
        for part in dealings.chunks(FULL_CALL_LEN.div_ceil(longest)) {
            stored_by = self.hand_out(part, committee, &stored_by).await?;
        }
        Ok(stored_by)
    }

    /// Gives these `members` their shares, and returns the quorum or more that signed for all of them.
    async fn hand_out(
        &self,
        batch: &[Dealing<'_>],
        committee: &Committee,
        members: &BTreeSet<NodeId>,
    ) -> Result<BTreeSet<NodeId>, Error> {
        let (mut stored_by, mut failed) = (BTreeSet::new(), BTreeMap::new());
        let mut give_up = Instant::now() + plus_keys(LINK_TIMEOUT, &self.cluster.catalog());
        loop {
            let survey =
                Survey::take_from(&self.cluster, Needed::Quorum(committee), About::NoKeys).await?;
            let hand_to = async |node: NodeId| {
                let outcome =
                    match (survey.why_silent(node), current_link(&survey, committee, node)) {
                        (Some(why), _) => Err(Status::unavailable(why)),
                        (None, None) => Err(Status::aborted(UNVOUCHED)),
                        (None, Some(link)) => {
                            self.hand_to(&survey.catalog, committee, node, &link, batch).await
                        }
                    };
                (node, outcome)
            };
            let started = Instant::now();
            let owed = members.iter().filter(|node| !stored_by.contains(*node));
            for (node, outcome) in join_all(owed.copied().map(hand_to)).await {
                match outcome {
                    Ok(()) => drop((stored_by.insert(node), failed.remove(&node))),
                    Err(status) => drop(failed.insert(node, status)),
                }
            }
            // Time that a busy node spent on sealed shares is not held against it, up to a point.
            give_up += started.elapsed().min(LINK_TIMEOUT) * 3 / 4;
            if Instant::now() < give_up
                && failed.values().any(|status| status.code() == Code::Aborted)
            {
                sleep(POLL_INTERVAL / 2).await;
                continue;
            }
            let needed = usize::from(survey.catalog.quorum(committee));
            let reasons = failed.iter().map(|(id, status)| (*id, reason(status)));
            let absent = at_fault(&survey, committee, reasons.collect());
            if stored_by.len() < needed {
                let answered = (committee.members().len() - absent.0.len()).min(needed - 1);
                return Err(Error::TooFewNodes { answered, needed, absent });
            } else if !failed.is_empty() {
                tracing::warn!("no share went to {absent}");
            }
            return Ok(stored_by);
        }
    }

    async fn hand_to(
        &self,
        catalog: &Catalog,
        committee: &Committee,
        node: NodeId,
        link: &LinkPublic,
        batch: &[Dealing<'_>],
    ) -> Result<(), Status> {
        let removed = || Status::not_found("it has been removed");
        let channel = self.cluster.channel(catalog.nodes.get(&node).ok_or_else(removed)?);
        let position = usize::from(committee.index_of(node).ok_or_else(removed)? - 1);
        let seal = |Dealing { key, dealt: Dealt { public, shares }, .. }: &Dealing| {
            let rng = &mut rand::rng();
            dealer::sealed_share(catalog.cluster, *key, node, link, public, &shares[position], rng)
        };
        let sealed_shares = pb::SealedShares { sealed: batch.iter().map(seal).collect() };
        let call = async { channel.dialer.control().await?.deal(sealed_shares).await };
        let receipts = within(SEALED_SHARE_TIMEOUT, call).await?.into_inner().receipts;
        if receipts.len() != batch.len() {
            return Err(Status::data_loss("it did not sign for every share"));
        }
        batch.iter().zip(&receipts).try_for_each(|(dealing, receipt)| {
            dealer::check_receipt(catalog.cluster, dealing.origin, node, link, receipt)
                .map_err(|error| Status::data_loss(error.to_string()))
        })
    }
}

impl<'a> Dealing<'a> {
    fn of(Making { key, dealt, .. }: &'a Making) -> Option<Self> {
        Some(Self { key: key.id, origin: key.origin?, dealt: dealt.as_ref()? })
    }

    /// An upper bound on the length of any of its sealed shares, which also have a link key and
    /// some framing.
    fn sealed_share_len(&self) -> usize {
        let shares = self.dealt.shares.iter().map(|share| share.expose().len());
        self.dealt.public.len() + shares.max().unwrap_or(0) + 512
    }
}
