//! What a restore takes from a backup beside keys: clients, grants, trust bundles and recipients.

use std::collections::{BTreeMap, BTreeSet};

use quorate_catalog::{Action, Catalog, Client, MAX_NAME_LEN, Operations, Reach, Terms};
use quorate_protocol::KeyId;
use quorate_wire::pb::grant::Scope;
use quorate_wire::spiffe::SpiffeId;
use quorate_wire::{IdentityKey, pb, unix_time};
use tracing::warn;

use super::Restoring;
use crate::Error;
use crate::error::Reason;

/// The backup's recipients, if they are asked for. They never replace others.
pub(super) fn recovery(
    old: &Catalog,
    here: &Catalog,
    what: &Restoring,
) -> Result<Option<Action>, Error> {
    if !what.recipients || here.recovery == old.recovery {
        return Ok(None);
    } else if here.recovery.is_some() {
        return Err(Error::Refused(Reason::OtherRecipients));
    }
    Ok(old.recovery.as_deref().cloned().map(Action::SetRecovery))
}

/// The backup's trust bundles, if they are asked for. An authority can act as any client in its
/// domain, so none is set for a domain that has clients here.
pub(super) fn trust_bundles(old: &Catalog, here: &Catalog, what: &Restoring) -> Vec<Action> {
    let ids = here.clients.values().filter_map(|client| client.spiffe_id.as_ref()?.parse().ok());
    let in_use: BTreeSet<_> = ids.map(|id: SpiffeId| id.domain().to_owned()).collect();
    let mut actions = Vec::new();
    for (domain, bundle) in &old.trust_bundles {
        if here.trust_bundles.contains_key(domain) {
            continue;
        } else if what.trust_bundles && !in_use.contains(domain) {
            let (domain, certificates) = (domain.clone(), bundle.to_vec());
            actions.push(Action::SetTrustBundle(pb::SetTrustBundle { domain, certificates }));
        } else {
            warn!("the trust bundle of {domain} is left out; `quorate trust set` sets one");
        }
    }
    actions
}

/// What gives the backup's clients the rights that they had on these `families`, and no others.
/// `history` is every action that led to `here`.
pub(super) fn clients(
    old: &Catalog,
    here: &Catalog,
    families: &BTreeSet<KeyId>,
    history: &[Action],
) -> Vec<Action> {
    let curtailed: BTreeSet<_> = history.iter().filter_map(curtailed_client).collect();
    let (mut enrolled, mut actions) = (here.clone(), Vec::new());
    for (&identity, client) in old.clients.iter().filter(|(it, _)| !curtailed.contains(&it.0[..])) {
        let grants = grants(old, here, identity, families);
        match here.clients.get(&identity) {
            _ if grants.is_empty() => continue,
            // A backup cannot suspend a client of ours, and its grants were out of force there.
            Some(present) if client.is_suspended && !present.is_suspended => continue,
            Some(_) => {}
            None => {
                let enrol = enrol(old, &enrolled, identity, client);
                let Some(enrol) = enrol.filter(|it| enrolled.try_apply(it)) else {
                    warn!("the client {} is left out: its identity or name is taken", client.name);
                    continue;
                };
                actions.push(enrol);
                let subject = pb::RevokeClient { identity: identity.to_vec() };
                actions.extend(client.is_suspended.then_some(Action::SuspendClient(subject)));
            }
        }
        actions.extend(grants);
    }
    let fences = fences(old, &enrolled, families, &actions);
    [actions, fences].concat()
}

/// Keeps a client from each key on which it was restricted, unless that grant is `given` again or
/// this cluster has its own. Otherwise a grant by pattern would sign anything there.
fn fences(
    old: &Catalog,
    here: &Catalog,
    families: &BTreeSet<KeyId>,
    given: &[Action],
) -> Vec<Action> {
    let given = BTreeSet::from_iter(given.iter().filter_map(|action| match action {
        Action::Grant(pb::Grant { client, scope: Some(Scope::Key(key)), policy, .. }) => {
            (!policy.is_empty()).then_some((&client[..], &key[..]))
        }
        _ => None,
    }));
    let mut fences = Vec::new();
    for (identity, client) in &old.clients {
        let Some(present) = here.clients.get(identity) else { continue };
        let mut bound = covered(old, client, |terms| terms.only.is_some());
        if !bound.is_empty() {
            bound.extend(old.keys_with_twins());
        }
        for key in bound.intersection(families).filter_map(|family| old.latest(*family)) {
            let reach = Reach::Key(key.family);
            if old.restriction_on(client, key).is_some()
                && here.restriction_on(present, key).is_none()
                && present.terms(&reach, pb::Operation::Sign).is_none()
                && !given.contains(&(&identity.0[..], &key.family.0[..]))
            {
                warn!(
                    "{} was restricted on {}, and gets `--only none` there",
                    present.name, key.name
                );
                let fence = pb::Grant::new(*identity, reach, Operations::SIGN, Terms::fence());
                fences.push(Action::Grant(fence));
            }
        }
    }
    fences
}

/// The keys that a client's grants cover, of those whose terms `count`. Trying every key for every
/// client would take too long.
fn covered(catalog: &Catalog, client: &Client, count: fn(&Terms) -> bool) -> BTreeSet<KeyId> {
    let counted = client.grants().filter(|(.., terms)| count(terms));
    let reaches = BTreeSet::from_iter(counted.map(|(reach, ..)| reach));
    reaches.iter().flat_map(|reach| catalog.covered_by(reach)).map(|key| key.family).collect()
}

/// The client from which an action takes a right. An old backup must not give it back.
fn curtailed_client(action: &Action) -> Option<&[u8]> {
    match action {
        Action::RevokeClient(pb::RevokeClient { identity: client })
        | Action::Withdraw(pb::Grant { client, .. }) => Some(client),
        _ => None,
    }
}

/// An admin's name is taken too, since a client of that name would be the admin's home.
fn enrol(old: &Catalog, here: &Catalog, identity: IdentityKey, client: &Client) -> Option<Action> {
    let suffixed = format!("{0:.1$}-{2:.8}", client.name, MAX_NAME_LEN - 9, old.cluster);
    let is_free =
        |name: &String| here.client_named(name).is_none() && !here.admins.contains_key(name);
    let name = [client.name.clone(), suffixed].into_iter().find(is_free)?;
    let spiffe_id = client.spiffe_id.clone().unwrap_or_default();
    Some(Action::EnrolClient(pb::EnrolClient { name, identity: identity.to_vec(), spiffe_id }))
}

/// One client's grants, each on a single key, since a pattern would reach other keys too. Where
/// this cluster has granted the same, its own terms stand.
fn grants(
    old: &Catalog,
    here: &Catalog,
    identity: IdentityKey,
    families: &BTreeSet<KeyId>,
) -> Vec<Action> {
    let mut resumed = old.clone();
    resumed.clients[&identity].is_suspended = false;
    let present = here.clients.get(&identity);
    let held: BTreeSet<_> =
        present.iter().flat_map(|it| it.grants()).map(|(reach, may, _)| (reach, may)).collect();

    let mut grants = BTreeMap::<_, Operations>::new();
    let reached = covered(old, &old.clients[&identity], |_| true);
    for key in reached.intersection(families).filter_map(|family| old.latest(*family)) {
        for may in key.uses.with(Operations::UPKEEP).iter() {
            let is_held = held.contains(&(Reach::Key(key.family), may))
                || present.is_some_and(|it| {
                    it.patterns_for(&key.name, may, unix_time()).next().is_some()
                });
            if !is_held && let Some((_, terms)) = resumed.grant_for(identity, key, may, unix_time())
            {
                let operations = grants.entry((key.family, terms)).or_default();
                *operations = operations.with(Operations::of(may));
            }
        }
    }
    let grant = |((family, terms), operations)| {
        Action::Grant(pb::Grant::new(identity, Reach::Key(family), operations, terms))
    };
    grants.into_iter().map(grant).collect()
}
