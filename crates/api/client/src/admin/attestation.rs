//! Finishing an approved job with one admin's signature, and the word of the key's nodes.

use std::sync::Arc;
use std::time::Duration;

use prost::Message;
use quorate_catalog::{Action, Catalog, Node};
use quorate_wire::dial::within;
use quorate_wire::pb;
use tokio::time::{Instant, sleep};
use tonic::Code;

use super::{Admin, POLL_INTERVAL};
use crate::gather::{CALL_TIMEOUT, Needed};
use crate::timeouts::plus_bytes;

/// How long to ask for attestations: long enough for a node that has missed a change to fetch it.
const ATTESTATION_TIMEOUT: Duration = Duration::from_secs(3);

impl Admin {
    /// Whether this admin's signature is enough, if need be with attestations that it adds to
    /// `change`.
    pub(super) async fn suffices_alone(&self, base: &Catalog, change: &mut pb::Change) -> bool {
        let (mut rules, len) = (base.clone(), change.encoded_len());
        let give_up = Instant::now() + plus_bytes(ATTESTATION_TIMEOUT, len);
        rules.approvals = base.approvals.max(self.cluster.catalog().approvals);
        let mut may_improve =
            change.kinds().any(|it| matches!(it, Action::PinKey(_) | Action::SettleKey(_)));
        let mut is_first = true;
        while rules.check_approval(change).is_err() {
            if !may_improve {
                change.attestations.clear();
                return false;
            }
            let bare = pb::Change { attestations: Vec::new(), ..change.clone() };
            let request = pb::Bytes { bytes: bare.encode_to_vec() };
            let ask = |node: &Arc<Node>| {
                let (channel, request) = (self.cluster.channel(node), request.clone());
                let call = async move {
                    Ok(channel.dialer.control().await?.testify(request).await?.into_inner())
                };
                (node.clone(), within(plus_bytes(CALL_TIMEOUT, len), call))
            };
            // Whoever is left out gets another chance, if the others' word is not enough.
            let needed = if is_first { Needed::Majority } else { Needed::Reachable };
            let answers = self.cluster.gather(needed, base.nodes.values().map(ask).collect()).await;
            let answers = Vec::from_iter(answers.into_values());
            may_improve = Instant::now() < give_up
                && answers
                    .iter()
                    .any(|answer| answer.as_ref().is_err_and(|it| it.code() == Code::Aborted));
            change.attestations =
                answers.into_iter().flatten().filter(|it| it.encoded_len() < 128).collect();
            if may_improve {
                sleep(POLL_INTERVAL).await;
            }
            may_improve |= std::mem::take(&mut is_first);
        }
        true
    }
}
