//! What goes into the audit log, and showing its checkpoints to the other nodes.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;

use futures_util::future::join_all;
use prost::Message;
use quorate_audit::{Entry, Event, Log, UseId, Witness};
use quorate_catalog::ticket::ClientString;
use quorate_catalog::{Catalog, Ledger, describe, subject};
use quorate_wire::IdentityKey;
use quorate_wire::dial::within;
use quorate_wire::pb::use_request::Input;
use quorate_wire::pb::{self, SignedChange};

use crate::peers::Peers;

/// The catalog has the whole change.
const MAX_DETAIL_LEN: usize = 8 << 10;

/// An entry for what `caller` asked, which is a use if the outcome is `ok`, and else a refusal.
pub(crate) fn request(
    catalog: &Catalog,
    caller: IdentityKey,
    operation: &'static str,
    outcome: &'static str,
) -> Entry {
    let event = if outcome == "ok" { Event::Use } else { Event::Refusal };
    Entry { caller: Some(name_of(catalog, caller)), ..Entry::new(event, operation, outcome) }
}

/// The id of a use that takes one request.
pub(crate) fn use_id(request: &pb::UseRequest) -> Option<UseId> {
    let salt = &request.audit_salt;
    match request.input.as_ref()? {
        Input::RsaSign(parts) => UseId::new(salt, &parts.encode_to_vec()),
        Input::RsaDecrypt(blinded)
        | Input::Derive(blinded)
        | Input::Oprf(blinded)
        | Input::Storage(blinded)
        | Input::Unlock(blinded) => UseId::new(salt, blinded),
        Input::Signing(_) => None,
    }
}

pub(crate) fn name_of(catalog: &Catalog, caller: IdentityKey) -> String {
    let client = catalog.clients.get(&caller).map(|client| client.name.clone());
    let node =
        || catalog.node_once_with(caller).map(|id| format!("node:{}", catalog.node_name(id)));
    client.or_else(node).unwrap_or_else(|| ClientString(caller).to_string())
}

/// Records the changes that have come into force since the catalog was `earlier`, and those
/// beyond the first `known` that have not.
pub(crate) fn record_changes(log: &Log, ledger: &Ledger, known: usize, earlier: Catalog) {
    let adopted = ledger.adopted_since(earlier.head);
    let in_force: HashSet<_> = adopted.iter().map(|signed| signed.hash()).collect();
    let beside = ledger.changes().skip(known).filter(|signed| !in_force.contains(&signed.hash()));
    // Each takes its names from what came before it, which later ones may have removed.
    let mut names = earlier.clone();
    beside.for_each(|signed| record_change(log, signed, &mut names, "forked"));
    names = earlier;
    adopted.into_iter().for_each(|signed| record_change(log, signed, &mut names, "ok"));
}

/// A line for each action, and at least one, with the admins as its caller.
fn record_change(log: &Log, signed: &SignedChange, names: &mut Catalog, outcome: &'static str) {
    let Ok(change) = signed.parse() else { return };
    let admins = Vec::from_iter(signed.admins(names)).join(",");
    // Once, and not for each of thousands of actions.
    let hash = signed.hash();
    let record = |key, words: &str| {
        let mut detail = format!("change {} ({hash:.12}): {words}", change.sequence);
        detail.truncate(MAX_DETAIL_LEN);
        let (caller, detail) = (Some(admins.clone()), Some(detail));
        log.record(Entry { caller, key, detail, ..Entry::new(Event::Change, "change", outcome) });
    };
    if change.merge.is_some() {
        record(None, &format!("merge, keeping the branch {:.12}", hex::encode(&change.previous)));
    } else if change.actions.is_empty() {
        record(None, "no action");
    }
    for action in change.kinds() {
        let before = names.clone();
        names.try_apply(action);
        record(subject(action, &[&before, names]), &describe(action, &[&before, names]));
    }
}

/// Sends each node the latest checkpoint, until it has taken it.
pub(crate) async fn seek_witnesses(log: &Log, peers: &Peers) -> Infallible {
    let mut shown = HashMap::new();
    let mut pause = tokio::time::sleep(Witness::INTERVAL);
    loop {
        pause.await;
        // It runs during the calls, so that a silent node does not lengthen it for the others.
        pause = tokio::time::sleep(Witness::INTERVAL);
        let Some(latest) = log.checkpoint() else { continue };
        let show = async |node| {
            let (dialer, bytes) = (peers.dialer(node)?, latest.to_bytes());
            let call = async { dialer.peer().await?.witness(pb::Bytes { bytes }).await };
            within(Witness::INTERVAL, call).await.ok().map(|_| (node, latest.clone()))
        };
        let owed = peers.others().into_iter().filter(|node| shown.get(node) != Some(&latest));
        let taken = join_all(owed.map(show)).await;
        shown.extend(taken.into_iter().flatten());
    }
}
