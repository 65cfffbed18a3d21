//! What an action is about, so that a later change to it voids a proposal that still waits.

use quorate_protocol::KeyId;

use super::change::ssh_key;
use super::{Action, Catalog, Reach, is_revocation};
use crate::pb;

/// Something in the catalog that an action changes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subject {
    Threshold,
    RefreshInterval,
    Approvals,
    Voters,
    Recovery,
    Admin(ssh_key::public::KeyData),
    Node(Vec<u8>),
    /// A client's enrolment and its suspension.
    Client(Vec<u8>),
    /// Any grant that is removed from this client.
    Withdrawal(Vec<u8>),
    Grant(Vec<u8>, Reach, pb::Operation),
    Key(KeyId),
    TrustDomain(String),
    Quorum(u32, Vec<Vec<u8>>),
}

/// The sequence numbers of the last changes to a subject.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Touched {
    by_any: u64,
    /// Leaves out what one admin did alone, which must not hold off a revocation.
    by_enough: u64,
}

impl Catalog {
    /// Whether a change after the one numbered `since` has touched what `proposal` is about.
    pub(super) fn outdates(&self, proposal: &pb::Change, since: u64) -> bool {
        proposal.kinds().any(|action| {
            let mut subjects = self.subjects(action);
            match action {
                Action::Grant(it) => subjects
                    .extend([Subject::Client, Subject::Withdrawal].map(|of| of(it.client.clone()))),
                Action::Withdraw(it) => subjects.push(Subject::Client(it.client.clone())),
                _ => {}
            }
            let mut touches = subjects.iter().filter_map(|subject| self.touched.get(subject));
            touches.any(|it| since < if is_revocation(action) { it.by_enough } else { it.by_any })
        })
    }

    pub(super) fn touch(&mut self, action: &Action, has_enough_admins: bool) {
        let mut subjects = self.subjects(action);
        if let Action::Withdraw(it) = action {
            subjects.push(Subject::Withdrawal(it.client.clone()));
        }
        for subject in subjects {
            let touched = self.touched.entry(subject).or_default();
            touched.by_any = self.sequence;
            if has_enough_admins {
                touched.by_enough = self.sequence;
            }
        }
    }

    pub(super) fn subjects(&self, action: &Action) -> Vec<Subject> {
        let key = |id: &Vec<u8>| {
            let family = |id| self.keys.get(&id).map_or(id, |version| version.family);
            Vec::from_iter(KeyId::try_from(&id[..]).map(family).map(Subject::Key))
        };
        match action {
            Action::Configure(it) => [
                it.default_threshold.map(|_| Subject::Threshold),
                it.refresh_interval_ms.map(|_| Subject::RefreshInterval),
                it.approvals.map(|_| Subject::Approvals),
            ]
            .into_iter()
            .flatten()
            .collect(),
            Action::AddAdmin(pb::AddAdmin { ssh_key: text, .. })
            | Action::RemoveAdmin(pb::RemoveAdmin { ssh_key: text }) => {
                Vec::from_iter(ssh_key(text).map(|it| Subject::Admin(it.key_data().clone())))
            }
            Action::AdmitNode(pb::AdmitNode { id, .. })
            | Action::SetAddress(pb::SetAddress { id, .. })
            | Action::UnbarNode(pb::UnbarNode { id })
            | Action::RemoveNode(pb::RemoveNode { id }) => vec![Subject::Node(id.clone())],
            Action::SetVoters(_) => vec![Subject::Voters],
            Action::EnrolClient(pb::EnrolClient { identity, .. })
            | Action::TieClient(pb::TieClient { identity, .. })
            | Action::RevokeClient(pb::RevokeClient { identity })
            | Action::SuspendClient(pb::RevokeClient { identity })
            | Action::ResumeClient(pb::RevokeClient { identity }) => {
                vec![Subject::Client(identity.clone())]
            }
            Action::Grant(it) | Action::Withdraw(it) => {
                let Ok((_, reach, operations, _)) = it.parse() else { return Vec::new() };
                let grant = |may| Subject::Grant(it.client.clone(), reach.clone(), may);
                operations.iter().map(grant).collect()
            }
            Action::SetTrustBundle(it) => vec![Subject::TrustDomain(it.domain.clone())],
            Action::SetRecovery(_) => vec![Subject::Recovery],
            Action::SetQuorum(it) => {
                let pb::Committee { threshold, mut members } =
                    it.committee.clone().unwrap_or_default();
                members.sort();
                vec![Subject::Quorum(threshold, members)]
            }
            Action::BeginKey(pb::BeginKey { id, .. })
            | Action::RestoreKey(pb::RestoreKey { key: id, .. })
            | Action::BeginVersion(pb::BeginVersion { key: id, .. })
            | Action::RotateKey(pb::RotateKey { key: id, .. })
            | Action::RedealKey(pb::RedealKey { id, .. })
            | Action::PinKey(pb::PinKey { id, .. })
            | Action::SetChain(pb::SetChain { id, .. })
            | Action::DeleteKey(pb::DeleteKey { id, .. })
            | Action::RetireVersion(pb::RetireVersion { id, .. })
            | Action::MoveKey(pb::MoveKey { id, .. })
            | Action::SettleKey(pb::SettleKey { id, .. }) => key(id),
            Action::DisableKey(it)
            | Action::EnableKey(it)
            | Action::EraseKey(it)
            | Action::AbortKey(it)
            | Action::EraseVersion(it) => key(&it.id),
            Action::VouchLink(_) | Action::CancelProposal(_) => Vec::new(),
        }
    }
}
