//! What the catalog has held at some time. It tells a repeated removal from a mistyped name, and a
//! new right from one that admins have taken away.

use std::collections::{HashMap, HashSet};

use prost::Message;
use quorate_catalog::{Action, Ledger, is_revocation};
use quorate_protocol::{Committee, KeyId};
use quorate_wire::pb;

use super::Admin;

/// A summary of the history. Whatever it lists may or may not be in force now.
#[derive(Default)]
pub(super) struct Past {
    pub(super) admin_names: HashSet<String>,
    /// Without their comments.
    pub(super) admin_keys: HashSet<String>,
    pub(super) client_names: HashSet<String>,
    pub(super) client_identities: HashSet<Vec<u8>>,
    pub(super) node_names: HashSet<String>,
    pub(super) trust_domains: HashSet<String>,
    pub(super) recipients: HashSet<String>,
    pub(super) cancelled_proposals: HashSet<Vec<u8>>,
    /// Each name that a key has had, and whether one of that name was ever pinned.
    pub(super) key_names: HashMap<String, bool>,
    /// For a key or a version, the seconds that its last deletion or retirement was given.
    pub(super) delays: HashMap<Vec<u8>, u64>,
    /// Whether the last change, leaving aside those that finish a job, took a right away.
    pub(super) ends_in_revocation: bool,
    /// For each [`right`], the grants of it, each with just that operation.
    grants: HashMap<Vec<u8>, Vec<pb::Grant>>,
    committees: HashMap<Vec<u8>, Vec<pb::Committee>>,
    names_by_id: HashMap<Vec<u8>, String>,
}

impl Admin {
    pub(super) fn past(&self) -> Past {
        self.cluster.with_ledger(Past::of)
    }
}

impl Past {
    pub(super) fn of(ledger: &Ledger) -> Self {
        let mut past = Self::default();
        for change in ledger.history().filter_map(|signed| signed.parse().ok()) {
            let asked_at = change.approval.as_ref().map_or(change.unix_time, |it| it.made_at);
            if !change.kinds().all(|it| matches!(it, Action::PinKey(_) | Action::SettleKey(_))) {
                past.ends_in_revocation = change.kinds().any(is_revocation);
            }
            for action in change.actions.into_iter().filter_map(|action| action.kind) {
                past.note(action, asked_at);
            }
        }
        past
    }

    /// Whether one of these operations was ever granted to this client in this scope, on any terms.
    pub(super) fn had_right(&self, grant: &pb::Grant) -> bool {
        grant.operations.iter().any(|may| self.grants.contains_key(&right(grant, *may)))
    }

    /// As [`Self::had_right`], on these very terms.
    pub(super) fn had_grant(&self, grant: &pb::Grant) -> bool {
        grant.operations.iter().any(|may| {
            self.grants.get(&right(grant, *may)).is_some_and(|all| all.contains(&only(grant, *may)))
        })
    }

    pub(super) fn had_committee(&self, key: KeyId, committee: &Committee) -> bool {
        self.committees.get(&key.0[..]).is_some_and(|all| all.contains(&committee.into()))
    }

    fn note(&mut self, action: Action, asked_at: u64) {
        match action {
            Action::AddAdmin(it) => {
                self.admin_names.insert(it.name);
                self.admin_keys.insert(it.ssh_key);
            }
            Action::EnrolClient(it) => {
                self.client_names.insert(it.name);
                self.client_identities.insert(it.identity);
            }
            Action::AdmitNode(it) => drop(self.node_names.insert(it.name)),
            Action::SetTrustBundle(it) => drop(self.trust_domains.insert(it.domain)),
            Action::SetRecovery(it) => self.recipients.extend(it.recipients),
            Action::CancelProposal(it) => drop(self.cancelled_proposals.insert(it.id)),
            Action::Grant(it) => {
                for may in &it.operations {
                    self.grants.entry(right(&it, *may)).or_default().push(only(&it, *may));
                }
            }
            Action::BeginKey(it) | Action::RestoreKey(pb::RestoreKey { begin: Some(it), .. }) => {
                self.committees.entry(it.id.clone()).or_default().extend(it.committee);
                self.key_names.entry(it.name.clone()).or_default();
                self.names_by_id.insert(it.id, it.name);
            }
            Action::PinKey(it) => {
                self.key_names.extend(self.names_by_id.remove(&it.id).map(|name| (name, true)));
            }
            Action::MoveKey(it) => self.committees.entry(it.id).or_default().extend(it.committee),
            Action::DeleteKey(pb::DeleteKey { id, unix_time })
            | Action::RetireVersion(pb::RetireVersion { id, unix_time: Some(unix_time) }) => {
                self.delays.insert(id, unix_time.saturating_sub(asked_at));
            }
            _ => {}
        }
    }
}

/// Names one operation of one client in one scope, whatever the terms.
fn right(grant: &pb::Grant, operation: i32) -> Vec<u8> {
    let (client, scope) = (grant.client.clone(), grant.scope.clone());
    pb::Grant { client, scope, operations: vec![operation], ..Default::default() }.encode_to_vec()
}

fn only(grant: &pb::Grant, operation: i32) -> pb::Grant {
    pb::Grant { operations: vec![operation], ..grant.clone() }
}
