//! What each action does to the catalog, and the rules that it must keep.
//!
//! A method that fails may leave the catalog half changed, so callers work on a clone.

mod access;
mod keys;
mod nodes;
mod resident;
mod restore;
mod restrict;
mod versions;

use std::time::Duration;

use quorate_protocol::{ClusterId, Committee};

pub(super) use self::restrict::Weight;
use super::change::node_ids;
use super::{
    Action, Catalog, ChangeError, ChangeHash, KeyState, MAX_APPROVALS, MAX_REFRESH_INTERVAL,
    MIN_REFRESH_INTERVAL,
};
use crate::pb;

impl Catalog {
    /// The catalog that `change` founds, whoever signed it.
    pub(super) fn found(change: &pb::Change) -> Result<Self, ChangeError> {
        if change.sequence != 0 || !change.previous.is_empty() {
            return Err(ChangeError::Gap);
        }
        let blank = Self {
            cluster: ClusterId::try_from(&change.cluster[..])?,
            head: ChangeHash([0; 32]),
            sequence: 0,
            version: 0,
            default_threshold: 1,
            refresh_interval: Duration::from_secs(60),
            admins: Default::default(),
            approvals: 1,
            spent: Default::default(),
            cancelled: Default::default(),
            touched: Default::default(),
            recovery: None,
            trust_bundles: Default::default(),
            nodes: Default::default(),
            former_nodes: Default::default(),
            voters: Default::default(),
            raft_generation: ChangeHash([0; 32]),
            clients: Default::default(),
            keys: Default::default(),
            key_names: Default::default(),
            families: Default::default(),
            family_of: Default::default(),
            twins: Default::default(),
            erased: Default::default(),
            keepers: Default::default(),
            quorums: Default::default(),
            census: Default::default(),
        };
        let catalog = blank.into_after(change)?;
        require(!catalog.nodes.is_empty(), "a cluster needs a node")?;
        Ok(catalog)
    }

    /// The catalog after the actions of `change`, whoever signed it. What a merge carries over is
    /// left to the ledger.
    pub fn after(&self, change: &pb::Change) -> Result<Self, ChangeError> {
        self.clone().into_after(change)
    }

    /// As [`Self::after`]. It copies only what another catalog shares with this one.
    pub(super) fn into_after(self, change: &pb::Change) -> Result<Self, ChangeError> {
        let has_enough_admins = change.approval.is_some() || self.approvals == 1;
        let (head, sequence, version) = (change.hash(), change.sequence, change.version);
        let mut next = Self { head, sequence, version, ..self };
        next.spend(change)?;
        for action in &change.actions {
            let action = action.kind.as_ref().ok_or(ChangeError::Newer)?;
            next.touch(action, has_enough_admins);
            next.apply(action)?;
        }
        Ok(next)
    }

    /// Applies `action` if it can be, and says whether it was.
    pub fn try_apply(&mut self, action: &Action) -> bool {
        let mut next = self.clone();
        next.apply(action).map(|()| *self = next).is_ok()
    }

    fn apply(&mut self, action: &Action) -> Result<(), ChangeError> {
        self.census = Default::default();
        match action {
            Action::Configure(action) => self.configure(action),
            Action::AddAdmin(action) => self.add_admin(action),
            Action::RemoveAdmin(action) => self.remove_admin(action),
            Action::CancelProposal(action) => self.cancel_proposal(action),
            Action::TieClient(action) => self.tie_client(action),
            Action::AdmitNode(action) => self.admit_node(action),
            Action::VouchLink(action) => self.vouch_link(action),
            Action::SetAddress(action) => self.set_address(action),
            Action::UnbarNode(action) => self.unbar_node(action),
            Action::RemoveNode(action) => self.remove_node(action),
            Action::SetVoters(action) => self.set_voters(action),
            Action::EnrolClient(action) => self.enrol_client(action),
            Action::RevokeClient(action) => self.revoke_client(action),
            Action::Grant(action) => self.grant(action),
            Action::Withdraw(action) => self.withdraw(action),
            Action::BeginKey(action) => self.begin_key(action),
            Action::RedealKey(action) => self.redeal_key(action),
            Action::PinKey(action) => self.pin_key(action),
            Action::SetChain(action) => self.set_chain(action),
            Action::DisableKey(action) => self.set_key_state(&action.id, KeyState::Disabled, None),
            Action::DeleteKey(action) => {
                self.set_key_state(&action.id, KeyState::Disabled, Some(action.unix_time))
            }
            Action::EnableKey(action) => self.set_key_state(&action.id, KeyState::Active, None),
            Action::SuspendClient(action) => self.set_suspended(action, true),
            Action::ResumeClient(action) => self.set_suspended(action, false),
            Action::SetTrustBundle(action) => self.set_trust_bundle(action),
            Action::SetRecovery(action) => self.set_recovery(action),
            Action::RestoreKey(action) => self.restore_key(action),
            Action::EraseKey(action) => self.erase_key(action),
            Action::AbortKey(action) => self.abort_key(action),
            Action::MoveKey(action) => self.move_key(action),
            Action::SettleKey(action) => self.settle_key(action),
            Action::BeginVersion(action) => self.begin_version(action),
            Action::RotateKey(action) => self.rotate_key(action),
            Action::RetireVersion(action) => self.retire_version(action),
            Action::EraseVersion(action) => self.erase_version(action),
            Action::SetQuorum(action) => self.set_quorum(action),
        }
    }

    fn configure(&mut self, action: &pb::Configure) -> Result<(), ChangeError> {
        if let Some(threshold) = action.default_threshold {
            let nodes = self.nodes.len().min(quorate_protocol::MAX_NODES.into());
            let shape = quorate_protocol::Shape::new(threshold as usize, nodes)?;
            self.default_threshold = shape.threshold();
        }
        if let Some(interval) = action.refresh_interval_ms.map(Duration::from_millis) {
            require(
                (MIN_REFRESH_INTERVAL..=MAX_REFRESH_INTERVAL).contains(&interval),
                "the refresh interval must be between 1 second and 7 days",
            )?;
            self.refresh_interval = interval;
        }
        if let Some(approvals) = action.approvals {
            let possible = 1..=self.admins.len().min(MAX_APPROVALS.into());
            let rule = "a change takes from 1 to 16 admins, and no more than there are";
            require(possible.contains(&(approvals as usize)), rule)?;
            self.approvals = approvals as u8;
        }
        Ok(())
    }

    fn committee(&self, wire: Option<&pb::Committee>) -> Result<Committee, ChangeError> {
        let wire = wire.ok_or(ChangeError::Malformed)?;
        let committee = Committee::new(wire.threshold as usize, node_ids(&wire.members)?)?;
        let all_known = committee.members().iter().all(|member| self.nodes.contains_key(member));
        all_known.then_some(committee).ok_or(ChangeError::Unknown("a node"))
    }
}

fn require(holds: bool, rule: &'static str) -> Result<(), ChangeError> {
    holds.then_some(()).ok_or(ChangeError::Rule(rule))
}

/// Checks a name for something new, given whether it is `taken`.
fn claim_name(what: &'static str, name: &str, taken: bool) -> Result<String, ChangeError> {
    super::check_name(name)?;
    if taken {
        return Err(ChangeError::NameInUse { what, name: name.to_owned() });
    }
    Ok(name.to_owned())
}
