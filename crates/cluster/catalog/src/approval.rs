//! Changes that take several admins. `docs/design/catalog.md` gives the rules.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use prost::Message;
use quorate_protocol::{KeyId, NodeId, Transcript};
use ssh_key::public::KeyData;

use super::change::{CHANGE_VERSION, MAX_SIGNATURES, signer, ssh_key};
use super::{Action, Catalog, ChangeError, Key};
use crate::pb;

/// The SSHSIG namespace of approvals.
pub const PROPOSAL_NAMESPACE: &str = "quorate-proposal";

const MAX_PROPOSAL_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);
/// How far two clocks may differ, in seconds.
pub const MAX_CLOCK_SKEW: u64 = 300;

quorate_protocol::identifier!(
    /// Names a change while it waits for admins.
    ProposalId, 16
);

impl pb::Change {
    /// The change as admins approve it.
    pub fn proposal(&self) -> Self {
        let mut bare = Self { unix_time: 0, author: String::new(), ..self.with_approvals([]) };
        if !self.is_placed() {
            (bare.sequence, bare.previous, bare.abandons) = Default::default();
        }
        bare
    }

    /// The same change, with these signatures as its approval's.
    pub fn with_approvals(&self, signatures: impl IntoIterator<Item = String>) -> Self {
        let signatures = signatures.into_iter().collect();
        Self {
            approval: self.approval.clone().map(|it| pb::Approval { signatures, ..it }),
            ..self.clone()
        }
    }

    /// The id of the change's proposal, if it has one. It is a hash of all that is approved, so
    /// that nobody can put another change under it.
    pub fn proposal_id(&self) -> Option<ProposalId> {
        self.approval.as_ref()?;
        let hash = Transcript::new("quorate proposal v1").bytes(self.proposal().encode_to_vec());
        hash.finish()[..16].try_into().ok()
    }

    /// Whether the approval is for one place in the chain only.
    pub fn is_placed(&self) -> bool {
        self.approval.as_ref().is_some_and(|approval| approval.is_placed)
    }

    /// Whether the change has an approval that expired before the Unix time `now`.
    pub fn has_expired(&self, now: u64) -> bool {
        self.approval.as_ref().is_some_and(|approval| now > approval.expires_at)
    }

    /// Whether the change removes an admin. Such a proposal cannot be cancelled for others, or no
    /// bad admin could be removed.
    pub fn removes_admin(&self) -> bool {
        self.only_revokes() && self.kinds().any(|action| matches!(action, Action::RemoveAdmin(_)))
    }

    /// The admins of `catalog` who have approved and not cancelled, each with its signature.
    pub fn approvers(&self, catalog: &Catalog) -> BTreeMap<String, String> {
        let (message, id) = (self.proposal().encode_to_vec(), self.proposal_id());
        let stands_by = |key: &KeyData| catalog.is_admin(key) && !catalog.has_cancelled(key, id);
        let named = |armoured: &String| {
            let key = signer(armoured, PROPOSAL_NAMESPACE, &message, stands_by)?;
            Some((catalog.admin_with(&key)?.to_owned(), armoured.clone()))
        };
        let signatures = self.approval.iter().flat_map(|approval| &approval.signatures);
        signatures.take(MAX_SIGNATURES).filter_map(named).collect()
    }

    /// What a node signs as its [`pb::Attestation`].
    pub fn statement(&self) -> [u8; 32] {
        let start =
            Transcript::new("quorate testimony v1").bytes(&self.cluster).bytes(&self.previous);
        self.actions.iter().fold(start, |all, action| all.bytes(action.encode_to_vec())).finish()
    }
}

impl Catalog {
    /// Checks that a proposal could still take effect, as far as can be told without its branch.
    pub fn check_proposal(&self, change: &pb::Change, now: u64) -> Result<ProposalId, ChangeError> {
        let (id, approval) =
            change.proposal_id().zip(change.approval.as_ref()).ok_or(ChangeError::Malformed)?;
        let life = Duration::from_secs(approval.expires_at.saturating_sub(approval.made_at));
        if change.cluster != self.cluster.0 {
            Err(ChangeError::OtherCluster)
        } else if change.version < CHANGE_VERSION {
            Err(ChangeError::Older)
        } else if self.spent.contains_key(&id) {
            Err(ChangeError::Replayed)
        } else if self.is_cancelled(change) {
            Err(ChangeError::Cancelled)
        } else if change.has_expired(now) {
            Err(ChangeError::Expired)
        } else if approval.made_at > now.saturating_add(MAX_CLOCK_SKEW) {
            Err(ChangeError::Rule("the proposal is dated in the future"))
        } else if life > MAX_PROPOSAL_LIFE {
            Err(ChangeError::Rule("a proposal lasts at most 7 days"))
        } else {
            Ok(id)
        }
    }

    /// Checks that enough of this catalog's admins stand behind a change that follows it.
    pub fn check_approval(&self, change: &pb::Change) -> Result<(), ChangeError> {
        let needed = self.approvals;
        let Some(approval) = &change.approval else {
            let suffices = needed == 1 || self.takes_one_admin(change);
            return suffices.then_some(()).ok_or(ChangeError::Unapproved { found: 1, needed });
        };
        let found = change.approvers(self).len();
        // With no stray signature, the change shows who approved it without a second check.
        if found < needed.into() || found != approval.signatures.len() {
            return Err(ChangeError::Unapproved { found, needed });
        }
        Ok(())
    }

    /// The versions that `action` pins, settles or erases.
    pub fn finished_by(&self, action: &Action) -> Vec<&Key> {
        let id = |id: &[u8]| KeyId::try_from(id).ok();
        let keys: Vec<_> = match action {
            Action::PinKey(pb::PinKey { id: key, .. })
            | Action::SettleKey(pb::SettleKey { id: key, .. })
            | Action::EraseVersion(pb::KeyAction { id: key }) => {
                id(key).and_then(|id| self.keys.get(&id)).into_iter().collect()
            }
            Action::EraseKey(key) => {
                id(&key.id).into_iter().flat_map(|id| self.pinned_versions(id)).collect()
            }
            _ => Vec::new(),
        };
        keys.into_iter().map(|key| &**key).collect()
    }

    /// Whether this is an admin, and has not cancelled the proposal.
    pub fn may_approve(&self, admin: &str, proposal: ProposalId) -> bool {
        self.admins
            .get(admin)
            .is_some_and(|key| !self.has_cancelled(key.key_data(), Some(proposal)))
    }

    pub(super) fn is_cancelled(&self, change: &pb::Change) -> bool {
        !change.removes_admin()
            && change.proposal_id().is_some_and(|id| self.cancelled.contains_key(&id))
    }

    pub(super) fn has_cancelled(&self, admin: &KeyData, proposal: Option<ProposalId>) -> bool {
        proposal.and_then(|id| self.cancelled.get(&id)).is_some_and(|by| by.contains(admin))
    }

    pub(super) fn spend(&mut self, change: &pb::Change) -> Result<(), ChangeError> {
        let Some(id) = change.proposal_id() else { return Ok(()) };
        if self.is_cancelled(change) {
            return Err(ChangeError::Cancelled);
        }
        self.spent.insert(id, self.head).map_or(Ok(()), |_| Err(ChangeError::Replayed))
    }

    fn takes_one_admin(&self, change: &pb::Change) -> bool {
        let has_quorum = self.judge_attestations(change);
        let is_finishing = |action, is_ready: &dyn Fn(&Key) -> bool| {
            let keys = self.finished_by(action);
            !keys.is_empty() && keys.into_iter().all(is_ready)
        };
        let is_allowed = |action| match action {
            &Action::SuspendClient(_) | Action::AbortKey(_) | Action::CancelProposal(_) => true,
            #[cfg(test)]
            Action::EraseKey(_)
                if super::tests::model::Rules::ErasureOnAttestations.govern(&change.cluster) =>
            {
                is_finishing(action, &has_quorum)
            }
            Action::RedealKey(it) => self.is_dealer(&change.author, &it.id),
            Action::SettleKey(it) if change.version > 1 && !it.written_off.is_empty() => false,
            Action::PinKey(_) | Action::SettleKey(_) => is_finishing(action, &has_quorum),
            // A node that missed a reversal would destroy a shared token's only copy.
            _ => is_finishing(action, &|key| {
                key.erasure_time(action).is_some()
                    && !key.erasure_needs_approval
                    && !key.is_resident()
            }),
        };
        change.merge.is_none() && change.kinds().all(is_allowed)
    }

    /// Whether `author`, who alone can sign a change that names it, is this version's dealer.
    fn is_dealer(&self, author: &str, version: &[u8]) -> bool {
        let key = KeyId::try_from(version).ok().and_then(|id| self.keys.get(&id));
        let both = key.and_then(|key| key.dealer.as_ref()).zip(ssh_key(author).ok());
        both.is_some_and(|(dealer, author)| dealer.key_data() == author.key_data())
    }

    /// Tells of a version whether a quorum of its nodes has testified for `change`.
    fn judge_attestations(&self, change: &pb::Change) -> impl Fn(&Key) -> bool {
        let statement = change.statement();
        let witness = |attestations: &pb::Attestation| {
            let node = self.nodes.get(&NodeId::try_from(&attestations.node[..]).ok()?)?;
            node.identity.verifies(&statement, &attestations.signature).then_some(node.id)
        };
        let attestations = change.attestations.iter().take(self.nodes.len());
        let witnesses: BTreeSet<_> = attestations.filter_map(witness).collect();
        move |key| {
            let committee = &key.placement().committee;
            let present = committee.members().iter().filter(|node| witnesses.contains(node));
            present.count() >= self.quorum(committee).into()
        }
    }
}
