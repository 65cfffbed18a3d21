//! What the catalog has held at some time. It tells a repeated removal from a mistyped name, and a
//! new right from one that admins have taken away.

use std::collections::{HashMap, HashSet};

use quorate_catalog::{Action, ChangeHash, Ledger, Reach, Terms, is_revocation};
use quorate_protocol::{Committee, KeyId};
use quorate_wire::{IdentityKey, pb};

use super::Admin;

/// A kind of change that is complete only once every node has confirmed it.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Restriction {
    Any,
    Erasure,
    /// An authority of this trust domain was dropped.
    Distrust(String),
}

/// A summary of the history. Whatever it lists may or may not be in force now.
#[derive(Default)]
pub(super) struct Past {
    pub(super) admin_names: HashSet<String>,
    /// Without their comments.
    pub(super) admin_keys: HashSet<String>,
    pub(super) client_names: HashSet<String>,
    pub(super) client_identities: HashSet<Vec<u8>>,
    pub(super) node_names: HashSet<String>,
    /// Each with its last authorities.
    pub(super) trust_domains: HashMap<String, Vec<Vec<u8>>>,
    pub(super) recipients: HashSet<String>,
    pub(super) cancelled_proposals: HashSet<Vec<u8>>,
    /// Each name that a key has had, and whether one of that name was ever pinned.
    pub(super) key_names: HashMap<String, bool>,
    /// For a key or a version, the seconds that its last deletion or retirement was given.
    pub(super) delays: HashMap<Vec<u8>, u64>,
    /// Every change, oldest first. A place is an index into this.
    pub(super) hashes: Vec<ChangeHash>,
    /// The place of the last restriction of each kind.
    pub(super) restrictions: HashMap<Restriction, usize>,
    /// The place of each version's pin.
    pub(super) pins: HashMap<Vec<u8>, usize>,
    pub(super) last_merge: usize,
    /// The terms on which a client was granted an operation in a scope, oldest first.
    grants: HashMap<(IdentityKey, Reach, pb::Operation), Vec<Terms>>,
    /// The clients that have had a grant.
    grantees: HashSet<IdentityKey>,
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
        for (hash, change) in ledger.history().filter_map(|it| Some((it.hash(), it.parse().ok()?)))
        {
            let place = past.hashes.len();
            let asked_at = change.approval.as_ref().map_or(change.unix_time, |it| it.made_at);
            if change.merge.is_some() {
                past.last_merge = place;
                past.restrictions.insert(Restriction::Any, place);
            }
            for action in change.actions.into_iter().filter_map(|action| action.kind) {
                // Every node began with the founding change.
                if let Some(kind) = past.restriction(&action).filter(|_| place > 0) {
                    past.restrictions.extend([(kind, place), (Restriction::Any, place)]);
                }
                past.note(action, asked_at);
            }
            past.hashes.push(hash);
        }
        past
    }

    /// All the terms on which a client was ever granted this operation in this scope, oldest first.
    pub(super) fn terms(&self, client: IdentityKey, reach: &Reach, may: pb::Operation) -> &[Terms] {
        self.grants.get(&(client, reach.clone(), may)).map(Vec::as_slice).unwrap_or_default()
    }

    pub(super) fn had_committee(&self, key: KeyId, committee: &Committee) -> bool {
        self.committees.get(&key.0[..]).is_some_and(|all| all.contains(&committee.into()))
    }

    /// What `action` may take away, if it comes next.
    fn restriction(&self, action: &Action) -> Option<Restriction> {
        match action {
            Action::SetTrustBundle(it) => {
                let is_kept = |authority| it.certificates.contains(authority);
                let keeps_all = self.trust_domains.get(&it.domain)?.iter().all(is_kept);
                (!keeps_all).then(|| Restriction::Distrust(it.domain.clone()))
            }
            Action::EraseKey(_) | Action::EraseVersion(_) => Some(Restriction::Erasure),
            Action::Grant(it) => {
                let (client, reach, operations, terms) = it.parse().ok()?;
                let has_grants = self.grantees.contains(&client);
                let narrows = |may: pb::Operation| {
                    terms.may_narrow(self.terms(client, &reach, may).last(), has_grants)
                };
                operations.iter().any(narrows).then_some(Restriction::Any)
            }
            Action::Configure(it) => it.approvals.map(|_| Restriction::Any),
            Action::SetRecovery(_) | Action::AbortKey(_) => Some(Restriction::Any),
            _ => is_revocation(action).then_some(Restriction::Any),
        }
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
            Action::SetTrustBundle(it) => {
                drop(self.trust_domains.insert(it.domain, it.certificates))
            }
            Action::SetRecovery(it) => self.recipients.extend(it.recipients),
            Action::CancelProposal(it) => drop(self.cancelled_proposals.insert(it.id)),
            Action::Grant(it) => {
                let Ok((client, reach, operations, terms)) = it.parse() else { return };
                self.grantees.insert(client);
                for may in operations.iter() {
                    self.grants
                        .entry((client, reach.clone(), may))
                        .or_default()
                        .push(terms.clone());
                }
            }
            Action::BeginKey(it) | Action::RestoreKey(pb::RestoreKey { begin: Some(it), .. }) => {
                self.committees.entry(it.id.clone()).or_default().extend(it.committee);
                self.key_names.entry(it.name.clone()).or_default();
                self.names_by_id.insert(it.id, it.name);
            }
            Action::PinKey(it) => {
                self.pins.insert(it.id.clone(), self.hashes.len());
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
