//! Recognising a command that has been given before: one whose actions would change nothing, and
//! one whose proposal still waits.

use std::collections::{BTreeSet, HashMap};

use quorate_catalog::{Action, Catalog, KeyState, Ledger};
use quorate_protocol::KeyId;
use quorate_wire::{IdentityKey, pb};

use super::past::Past;

/// Whether all that `actions` ask for at the Unix time `now` is in force. In a fork it may be so on
/// one branch alone, and this says no.
pub(super) fn change_nothing(ledger: &Ledger, actions: &[Action], now: u64) -> bool {
    !ledger.is_forked() && actions.iter().all(|action| changes_nothing(ledger, action, now))
}

fn changes_nothing(ledger: &Ledger, action: &Action, now: u64) -> bool {
    let (before, mut after) = (ledger.catalog(), ledger.catalog().clone());
    if !after.try_apply(action) {
        return false;
    }
    let key = |id: &[u8]| before.keys.get(&KeyId::try_from(id).ok()?);
    let latest = |id: &[u8]| before.latest(id.try_into().ok()?);
    // The deadline of a repeat is later, and must not put off the first.
    let has_same_delay = |id: &Vec<u8>, deadline: u64| {
        let delay = Past::of(ledger).delays.get(id).copied();
        delay.is_some_and(|delay| is_same_span(delay, deadline.saturating_sub(now)))
    };
    match action {
        Action::Configure(_) => {
            let settings = |it: &Catalog| (it.default_threshold, it.refresh_interval, it.approvals);
            settings(before) == settings(&after)
        }
        Action::Grant(it) => it.parse().is_ok_and(|(identity, reach, operations, terms)| {
            let held = |may: pb::Operation| before.clients.get(&identity)?.terms(&reach, may);
            operations.iter().all(|may| held(may).as_ref() == Some(&terms))
        }),
        Action::Withdraw(pb::Grant { client: identity, .. })
        | Action::RevokeClient(pb::RevokeClient { identity })
        | Action::SuspendClient(pb::RevokeClient { identity })
        | Action::ResumeClient(pb::RevokeClient { identity }) => {
            let rights = |catalog: &Catalog| {
                let client = catalog.clients.get(&IdentityKey::try_from(&identity[..]).ok()?)?;
                Some((client.is_suspended, Vec::from_iter(client.grants())))
            };
            rights(before) == rights(&after)
        }
        Action::RemoveAdmin(_) => before.admins.len() == after.admins.len(),
        Action::TieClient(it) => before.homes_of(&it.admin).eq(after.homes_of(&it.admin)),
        Action::SetTrustBundle(it) => {
            let present = before.trust_bundles.get(&it.domain).map_or(&[][..], |it| &it[..]);
            is_same_set(present, &it.certificates)
        }
        Action::SetRecovery(it) => before.recovery.as_ref().is_some_and(|present| {
            present.threshold == it.threshold && is_same_set(&present.recipients, &it.recipients)
        }),
        Action::SetAddress(it) => {
            before.nodes.values().any(|node| it.id == node.id.0 && it.address == node.address)
        }
        Action::SetQuorum(_) => before.keys.values().all(|key| {
            let committee = &key.placement().committee;
            before.quorum(committee) == after.quorum(committee)
        }),
        Action::EnableKey(it) => latest(&it.id).is_some_and(|key| key.state == KeyState::Active),
        Action::DeleteKey(it) => {
            latest(&it.id)
                .is_some_and(|key| key.erasable_at.is_some() && !key.erasure_needs_approval)
                && has_same_delay(&it.id, it.unix_time)
        }
        Action::RetireVersion(it) => key(&it.id).is_some_and(|key| match it.unix_time {
            Some(time) => {
                key.retires_at.is_some()
                    && !key.erasure_needs_approval
                    && has_same_delay(&it.id, time)
            }
            None => key.retires_at.is_none(),
        }),
        _ => false,
    }
}

/// Whether `ours`, drafted at the Unix time `now`, asks for what a waiting proposal does. They may
/// differ in what each run draws at random or reads from the clock, so this is no ground for
/// signing that proposal.
pub(super) fn is_same_request(ours: &pb::Change, now: u64, waiting: &pb::Change) -> bool {
    let matters = |action: &&Action| !matches!(action, Action::VouchLink(_));
    let made_at = waiting.approval.as_ref().map_or(0, |approval| approval.made_at);
    let adopt_time = |ours: &mut u64, theirs: u64| {
        if is_same_span(ours.saturating_sub(now), theirs.saturating_sub(made_at)) {
            *ours = theirs;
        }
    };
    let (mut key_ids, mut rest) = (HashMap::new(), waiting.kinds().filter(matters));
    let is_next = |mut ours: Action| {
        let Some(theirs) = rest.next() else { return false };
        match (&mut ours, theirs) {
            (Action::BeginKey(ours), Action::BeginKey(theirs)) => {
                key_ids.insert(std::mem::replace(&mut ours.id, theirs.id.clone()), &theirs.id);
                adopt_dealing(ours, theirs);
            }
            (
                Action::RotateKey(pb::RotateKey { begin: Some(ours), .. }),
                Action::RotateKey(pb::RotateKey { begin: Some(theirs), .. }),
            ) => {
                ours.id.clone_from(&theirs.id);
                adopt_dealing(ours, theirs);
            }
            (
                Action::RestoreKey(pb::RestoreKey { begin: Some(ours), placement, .. }),
                Action::RestoreKey(pb::RestoreKey {
                    begin: Some(theirs), placement: earlier, ..
                }),
            ) => {
                *placement = *earlier;
                adopt_dealing(ours, theirs);
            }
            (Action::AdmitNode(ours), Action::AdmitNode(theirs)) => ours.id.clone_from(&theirs.id),
            (Action::MoveKey(ours), Action::MoveKey(theirs)) => ours.placement = theirs.placement,
            (Action::DeleteKey(ours), Action::DeleteKey(theirs)) => {
                adopt_time(&mut ours.unix_time, theirs.unix_time);
            }
            (Action::RetireVersion(ours), Action::RetireVersion(theirs)) => {
                if let Some((ours, theirs)) = ours.unix_time.as_mut().zip(theirs.unix_time) {
                    adopt_time(ours, theirs);
                }
            }
            (Action::Grant(ours), Action::Grant(theirs)) => {
                if let Some((ours, theirs)) = ours.expires_at.as_mut().zip(theirs.expires_at) {
                    adopt_time(ours, theirs);
                }
                if let Some(pb::grant::Scope::Key(id)) = &mut ours.scope
                    && let Some(theirs) = key_ids.get(id)
                {
                    id.clone_from(theirs);
                }
            }
            _ => {}
        }
        ours == *theirs
    };
    ours.kinds().filter(matters).cloned().all(is_next) && rest.next().is_none()
}

/// Takes over from `theirs` what its dealer may replace once it is approved.
fn adopt_dealing(ours: &mut pb::BeginKey, theirs: &pb::BeginKey) {
    if ours.dealer.is_empty() {
        return;
    }
    ours.sharing.clone_from(&theirs.sharing);
    let is_generated = ours.provenance() == pb::Provenance::GeneratedByAdmin;
    if is_generated && ours.public_key.len() == theirs.public_key.len() {
        ours.public_key.clone_from(&theirs.public_key);
    }
}

/// Two readings of one span differ by the time that a command takes, and by the clocks' skew.
fn is_same_span(one: u64, other: u64) -> bool {
    one.abs_diff(other) <= 5 + (one / 1000).min(quorate_catalog::MAX_CLOCK_SKEW)
}

fn is_same_set<T: Ord>(one: &[T], other: &[T]) -> bool {
    BTreeSet::from_iter(one) == BTreeSet::from_iter(other)
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: u64 = 86_400;

    fn change(made_at: u64, actions: &[Action]) -> pb::Change {
        let approval = Some(pb::Approval { made_at, ..Default::default() });
        let cluster = quorate_protocol::ClusterId([0; 16]);
        pb::Change { approval, ..pb::Change::founding(cluster, actions, made_at) }
    }

    fn begin(id: u8, name: &str) -> Action {
        Action::BeginKey(pb::BeginKey { id: vec![id], name: name.into(), ..Default::default() })
    }

    fn grant(key: u8, expires_at: u64) -> Action {
        let (scope, expires_at) = (Some(pb::grant::Scope::Key(vec![key])), Some(expires_at));
        Action::Grant(pb::Grant { scope, expires_at, ..Default::default() })
    }

    #[test]
    fn a_repeat_differs_only_in_its_random_ids_and_its_clock() {
        let waiting = change(DAY, &[begin(1, "a"), begin(2, "b"), grant(1, 91 * DAY)]);
        let is_same = |ours: &[Action]| is_same_request(&change(0, ours), DAY + 3600, &waiting);
        let (a, b) = (begin(3, "a"), begin(4, "b"));
        assert!(is_same(&[a.clone(), b.clone(), grant(3, 91 * DAY)]));
        assert!(is_same(&[a.clone(), b.clone(), grant(3, 91 * DAY + 3600)]));
        assert!(!is_same(&[a.clone(), b.clone(), grant(3, 90 * DAY)]));
        assert!(!is_same(&[a.clone(), b.clone(), grant(4, 91 * DAY)]));
        assert!(!is_same(&[a.clone(), begin(4, "c"), grant(3, 91 * DAY)]));
        assert!(!is_same(&[a.clone(), b.clone()]));
        assert!(!is_same(&[a, b, grant(3, 91 * DAY), grant(4, 91 * DAY)]));
    }
}
