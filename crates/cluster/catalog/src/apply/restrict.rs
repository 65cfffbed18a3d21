//! Applying to one branch whatever an action on another takes away.

use quorate_protocol::KeyId;

use crate::IdentityKey;
use crate::change::ssh_key;
use crate::pb;
use crate::spiffe::SpiffeId;
use crate::{ALL_KEYS, Action, Catalog, Client, KeyState, Operations, Reach, Terms};

/// How far the change that holds an action is believed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Weight {
    /// Whether the action has full standing. With less it may stop the use of keys, as any one
    /// admin can, but must not shut out an admin.
    pub is_full: bool,
    pub is_confirmed: bool,
}

impl Catalog {
    /// Takes the stricter of this catalog and `action`, and returns the actions that this took.
    pub(crate) fn restrict(&mut self, action: &Action, weight: Weight) -> Vec<Action> {
        if let Action::SetRecovery(theirs) = action {
            let is_due = weight.is_full && weight.is_confirmed;
            return is_due.then(|| self.restrict_recovery(theirs)).into_iter().flatten().collect();
        }
        let mut taken = self.stricter(action, weight).unwrap_or_default();
        taken.retain(|action| !self.reflects(action) && self.try_apply(action));
        // Its proposal may have expired or been cancelled, so nothing is erased on its word.
        let doomed = taken.iter().flat_map(|action| match action {
            Action::DeleteKey(it) => {
                let family = KeyId::try_from(&it.id[..]).into_iter();
                family.flat_map(|id| self.versions(id)).map(|key| key.id.to_vec()).collect()
            }
            Action::RetireVersion(it) => vec![it.id.clone()],
            _ => Vec::new(),
        });
        for id in doomed.collect::<Vec<_>>() {
            if let Ok(key) = self.key_mut(&id) {
                key.erasure_needs_approval = true;
            }
        }
        taken
    }

    /// Whether `action` is a revocation that has nothing left to take.
    pub(crate) fn reflects(&self, action: &Action) -> bool {
        let client = |id: &[u8]| self.clients.get(&IdentityKey::try_from(id).ok()?);
        match action {
            Action::RemoveAdmin(it) => {
                ssh_key(&it.ssh_key).is_ok_and(|key| !self.is_admin(key.key_data()))
            }
            Action::RemoveNode(it) => self.nodes.keys().all(|node| it.id != node.0),
            Action::RevokeClient(it) => client(&it.identity).is_none(),
            Action::SuspendClient(it) => {
                client(&it.identity).is_none_or(|client| client.is_suspended)
            }
            Action::Withdraw(it) => it.parse().is_ok_and(|(_, reach, operations, _)| {
                let is_gone = |client: &Client| match &reach {
                    Reach::Pattern(text) if text == ALL_KEYS => client
                        .grants()
                        .all(|(_, may, it)| !operations.contains(may) || it.is_fence()),
                    _ => operations
                        .iter()
                        .all(|may| client.terms(&reach, may).is_none_or(|it| it.is_fence())),
                };
                client(&it.client).is_none_or(is_gone)
            }),
            Action::DisableKey(pb::KeyAction { id })
            | Action::DeleteKey(pb::DeleteKey { id, .. }) => id[..]
                .try_into()
                .ok()
                .and_then(|id| self.latest(id))
                .is_none_or(|key| key.state != KeyState::Active),
            Action::RetireVersion(pb::RetireVersion { id, unix_time: Some(time) }) => {
                let key = KeyId::try_from(&id[..]).ok().and_then(|id| self.keys.get(&id));
                key.is_none_or(|key| key.retires_at.is_some_and(|ours| ours <= *time))
            }
            Action::SetTrustBundle(it) => {
                it.certificates.is_empty() && !self.trust_bundles.contains_key(&it.domain)
            }
            Action::CancelProposal(it) => ssh_key(&it.ssh_key)
                .is_ok_and(|key| self.has_cancelled(key.key_data(), it.id[..].try_into().ok())),
            _ => false,
        }
    }

    fn stricter(&self, action: &Action, weight: Weight) -> Option<Vec<Action>> {
        let Weight { is_full, is_confirmed } = weight;
        let one = match action {
            Action::SuspendClient(_)
            | Action::Withdraw(_)
            | Action::CancelProposal(_)
            | Action::DisableKey(_)
            | Action::DeleteKey(_)
            | Action::RetireVersion(pb::RetireVersion { unix_time: Some(_), .. }) => action.clone(),
            Action::RemoveAdmin(_) | Action::RemoveNode(_) if is_full => action.clone(),
            Action::RevokeClient(_) if is_full && self.clients.len() > 1 => action.clone(),
            Action::RevokeClient(client) => Action::SuspendClient(client.clone()),
            Action::Grant(grant) => return self.stricter_grants(grant),
            Action::SetTrustBundle(bundle) => return self.stricter_trust(bundle, is_full),
            Action::EraseKey(it) if is_confirmed => {
                Action::DeleteKey(pb::DeleteKey { id: it.id.clone(), unix_time: 0 })
            }
            Action::EraseVersion(it) if is_confirmed => {
                Action::RetireVersion(pb::RetireVersion { id: it.id.clone(), unix_time: Some(0) })
            }
            Action::Configure(settings) if is_confirmed => {
                self.stricter_settings(settings, is_full)?
            }
            Action::SetQuorum(it) if is_full && is_confirmed => {
                let committee = self.committee(it.committee.as_ref()).ok()?;
                let theirs = it.quorum.unwrap_or(committee.shape().default_quorum().into());
                (theirs > self.quorum(&committee).into()).then(|| action.clone())?
            }
            _ => return None,
        };
        Some(vec![one])
    }

    fn stricter_settings(&self, theirs: &pb::Configure, is_full: bool) -> Option<Action> {
        let (nodes, admins) = (self.nodes.len() as u32, self.admins.len() as u32);
        let threshold = theirs.default_threshold.map(|threshold| threshold.min(nodes));
        let approvals = theirs.approvals.filter(|_| is_full).map(|count| count.min(admins));
        let is_sooner = |millis: &u64| u128::from(*millis) < self.refresh_interval.as_millis();
        let settings = pb::Configure {
            default_threshold: threshold.filter(|it| *it > self.default_threshold.into()),
            refresh_interval_ms: theirs.refresh_interval_ms.filter(is_sooner),
            approvals: approvals.filter(|it| *it > self.approvals.into()),
        };
        (settings != pb::Configure::default()).then_some(Action::Configure(settings))
    }

    fn stricter_grants(&self, grant: &pb::Grant) -> Option<Vec<Action>> {
        let (identity, reach, operations, theirs) = grant.parse().ok()?;
        let client = self.clients.get(&identity)?;
        let narrowed = |may| {
            let ours = client.terms(&reach, may);
            let terms = match &ours {
                Some(ours) if ours.only.is_some() || theirs.only.is_none() => {
                    ours.stricter(&theirs)
                }
                // A restricted grant overrules others, so to carry it over could give a right.
                _ => theirs.only.as_ref().map(|_| Terms::fence())?,
            };
            let terms = Some(terms).filter(|terms| Some(terms) != ours.as_ref())?;
            Some(Action::Grant(pb::Grant::new(identity, reach.clone(), Operations::of(may), terms)))
        };
        Some(operations.iter().filter_map(narrowed).collect())
    }

    fn stricter_trust(&self, theirs: &pb::SetTrustBundle, is_full: bool) -> Option<Vec<Action>> {
        let ours = self.trust_bundles.get(&theirs.domain)?;
        let common = ours.iter().filter(|it| theirs.certificates.contains(it));
        let certificates: Vec<_> = common.cloned().collect();
        if certificates.len() == ours.len() {
            return None;
        } else if is_full {
            let domain = theirs.domain.clone();
            return Some(vec![Action::SetTrustBundle(pb::SetTrustBundle { domain, certificates })]);
        }
        let suspend = |identity: &IdentityKey| {
            let id: SpiffeId = self.clients[identity].spiffe_id.as_ref()?.parse().ok()?;
            let client = pb::RevokeClient { identity: identity.to_vec() };
            (id.domain() == theirs.domain).then_some(Action::SuspendClient(client))
        };
        Some(self.clients.keys().filter_map(suspend).collect())
    }

    /// Keeps the keyholders that both branches name, and the higher threshold. With too few left,
    /// there is no backup until the admins name others.
    fn restrict_recovery(&mut self, theirs: &pb::Recovery) -> Option<Action> {
        let ours = self.recovery.clone()?;
        let common = ours.recipients.iter().filter(|it| theirs.recipients.contains(it));
        let threshold = ours.threshold.max(theirs.threshold);
        let both = pb::Recovery { threshold, recipients: common.cloned().collect() };
        let action = (both != *ours).then_some(Action::SetRecovery(both))?;
        if !self.try_apply(&action) {
            self.recovery = None;
        }
        Some(action)
    }
}
