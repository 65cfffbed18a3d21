//! Admins, clients and grants.

use std::collections::HashSet;

use quorate_catalog::{ALL_KEYS, Action, Catalog, Key, MAX_CLOCK_SKEW, Operations, Reach, Terms};
use quorate_wire::{IdentityKey, pb, printable, unix_time};
use ssh_key::PublicKey;

use super::commit::Delivery;
use super::commit::without_comment;
use super::past::Past;
use super::{Admin, key_named};
use crate::error::Reason;
use crate::gather::Needed;
use crate::survey::Survey;
use crate::{ClientString, Error, Invitation};

/// The keys that a grant covers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scope {
    /// This key, and no later one of the same name.
    Key(String),
    /// Every key, present and future.
    AllKeys,
    /// Every key, present and future, whose name fits: `*` is any text, and `?` one character.
    Pattern(String),
}

impl Admin {
    /// Enrols a client, with no grants. For one already enrolled so, it only renews the invitation.
    pub async fn enrol_client(
        &self,
        name: &str,
        client: ClientString,
    ) -> Result<Invitation, Error> {
        self.invite(name, client.0, enrol(name, client)).await
    }

    pub(super) async fn invite(
        &self,
        name: &str,
        client: IdentityKey,
        enrol: Action,
    ) -> Result<Invitation, Error> {
        let delivery = self
            .commit_to_majority(|survey| match survey.catalog.clients.get(&client) {
                Some(enrolled) if enrolled.name == name => Ok(Vec::new()),
                _ => Ok(vec![enrol.clone()]),
            })
            .await?;
        delivery.warn();
        let catalog = self.cluster.catalog();
        let host = catalog.nodes.values().find(|node| !delivery.unconfirmed.contains_key(&node.id));
        let host = host.ok_or(Error::Refused(Reason::ChangeNotHeld))?;
        Ok(Invitation {
            head: delivery.head,
            identity: host.identity,
            address: host.address.clone(),
        })
    }

    /// Ends a client's access. It fails, though the change stands, unless every node confirms.
    pub async fn revoke_client(&self, name: &str) -> Result<(), Error> {
        let was_there = |past: &Past| past.client_names.contains(name);
        let plan =
            |_: &Survey| match self.find_unless_gone(|it| client_named(it, name), was_there)? {
                Some(identity) if identity == self.cluster.identity.key() => {
                    Err(Error::Refused(Reason::OwnClient { name: name.into() }))
                }
                Some(identity) => {
                    Ok(vec![Action::RevokeClient(pb::RevokeClient { identity: identity.to_vec() })])
                }
                None => Ok(Vec::new()),
            };
        self.commit(plan).await?.require(|_| true)
    }

    /// Puts all of a client's grants out of force. One admin is always enough for this. It fails,
    /// though the change stands, unless every node confirms.
    pub async fn suspend_client(&self, name: &str) -> Result<(), Error> {
        self.act_on_client(name, Needed::All, Action::SuspendClient).await?.require(|_| true)
    }

    /// Undoes [`Self::suspend_client`].
    pub async fn resume_client(&self, name: &str) -> Result<(), Error> {
        self.act_on_client(name, Needed::Majority, Action::ResumeClient).await?.warn();
        Ok(())
    }

    async fn act_on_client(
        &self,
        name: &str,
        needed: Needed<'_>,
        action: fn(pb::RevokeClient) -> Action,
    ) -> Result<Delivery, Error> {
        let identity = || self.find(|catalog| client_named(catalog, name)).map(IdentityKey::to_vec);
        let plan = |_: &Survey| Ok(vec![action(pb::RevokeClient { identity: identity()? })]);
        self.commit_approved(needed, plan, None).await
    }

    /// Grants with no expiry and no limit.
    pub async fn grant(
        &self,
        client: &str,
        scope: &Scope,
        operations: Operations,
    ) -> Result<(), Error> {
        self.grant_on_terms(client, scope, operations, Terms::default()).await
    }

    /// The terms replace those of an earlier grant of these operations in this scope. If that may
    /// narrow it, or a restriction may overrule another grant, the call fails, though the change
    /// stands, unless every node confirms.
    pub async fn grant_on_terms(
        &self,
        client: &str,
        scope: &Scope,
        operations: Operations,
        terms: Terms,
    ) -> Result<(), Error> {
        let plan = |survey: &Survey| {
            let catalog = &survey.catalog;
            let is_fast = |theirs: u64| unix_time() > theirs.saturating_add(MAX_CLOCK_SKEW);
            if terms.expires_at.is_some() && survey.nodes_time().is_some_and(is_fast) {
                return Err(Error::Refused(Reason::ClockAhead));
            }
            if let Scope::Key(name) = scope {
                check_use(key_named(catalog, name)?, operations)?;
            }
            let (identity, reach) = (client_named(catalog, client)?, scope.reach(catalog)?);
            Ok(vec![Action::Grant(pb::Grant::new(identity, reach, operations, terms.clone()))])
        };
        self.cluster.sync().await?;
        let before = self.cluster.catalog();
        let may_narrow = before.client_named(client).is_some_and(|(_, grantee)| {
            let is_held =
                |reach: Reach| operations.iter().any(|may| grantee.terms(&reach, may).is_some());
            // A node that missed an earlier run of this command may hold it on the widest terms.
            let earlier = scope.reach(&before).is_ok_and(is_held).then(Terms::default);
            terms.may_narrow(earlier.as_ref(), grantee.grants().next().is_some())
        });
        let needed = if may_narrow { Needed::All } else { Needed::Majority };
        let delivery = self.commit_approved(needed, plan, None).await?;
        delivery.require(|_| may_narrow)?;
        delivery.warn();
        if terms.only.is_none() {
            warn_of_restrictions(&before, client, scope, operations);
        }
        Ok(())
    }

    /// Takes a grant away. It fails, though the change stands, unless every node that holds such a
    /// key confirms.
    pub async fn withdraw(
        &self,
        client: &str,
        scope: &Scope,
        operations: Operations,
    ) -> Result<(), Error> {
        let plan = |catalog: &Catalog| {
            let (identity, reach) = (client_named(catalog, client)?, scope.reach(catalog)?);
            let grant = pb::Grant::new(identity, reach.clone(), operations, Terms::default());
            let was_granted = || {
                let past = self.past();
                operations.iter().any(|may| !past.terms(identity, &reach, may).is_empty())
            };
            check_withdrawal(
                catalog,
                &catalog.clients[&identity],
                &reach,
                operations,
                was_granted,
            )?;
            Ok(vec![Action::Withdraw(grant)])
        };
        let plan = |_: &Survey| {
            let knows_both =
                |it: &Catalog| client_named(it, client).and(scope.reach(it)).map(|_| it.clone());
            let knew_both = |past: &Past| {
                past.client_names.contains(client)
                    && !matches!(scope, Scope::Key(name) if !past.key_names.contains_key(name))
            };
            self.find_unless_gone(knows_both, knew_both)?.map_or(Ok(Vec::new()), |it| plan(&it))
        };
        let delivery = self.commit(plan).await?;
        let catalog = self.cluster.catalog();
        if operations.overlaps(Operations::SIGN) && terms_to_sign(&catalog, client, scope).is_some()
        {
            tracing::info!("`--only none` stays in its place, or another grant of {client} would");
        }
        match scope.reach(&catalog) {
            Ok(Reach::Key(key)) => delivery.require(|node| catalog.holders(key).contains(&node)),
            _ => delivery.require(|_| true),
        }
    }

    /// Adds an admin, given the text of its SSH public key. A client of the same name is its home.
    pub async fn add_admin(&self, name: &str, ssh_public_key: &[u8]) -> Result<(), Error> {
        self.add_admin_with_homes(name, ssh_public_key, &[]).await
    }

    /// Adds an admin as [`Self::add_admin`] does, with these clients as further homes. For one who
    /// is an admin already, it only adds those.
    pub async fn add_admin_with_homes(
        &self,
        name: &str,
        ssh_public_key: &[u8],
        homes: &[String],
    ) -> Result<(), Error> {
        let key = quorate_keyfile::ssh::read_public(ssh_public_key)?;
        let plan = |survey: &Survey| {
            let is_known = survey.catalog.admin_with(key.key_data()) == Some(name);
            let tie = |home: &String| {
                let identity = client_named(&survey.catalog, home)?.to_vec();
                Ok(Action::TieClient(pb::TieClient { identity, admin: name.into() }))
            };
            (!is_known)
                .then(|| Ok(add_admin(name, &key)))
                .into_iter()
                .chain(homes.iter().map(tie))
                .collect()
        };
        self.commit_to_majority(plan).await?.warn();
        Ok(())
    }

    /// Ends an admin's authority, and revokes its homes. If this command runs in one of those, that
    /// one only loses its grants. It fails, though the change stands, unless every node confirms.
    pub async fn remove_admin(&self, name: &str) -> Result<(), Error> {
        let plan = |catalog: &Catalog| {
            let key = catalog.admins.get(name).ok_or_else(|| Error::unknown("admin", name))?;
            let shut_out = |home: IdentityKey| match home == self.cluster.identity.key() {
                true => {
                    let (reach, all) =
                        (Reach::Pattern(ALL_KEYS.into()), Operations::ALL.with(Operations::LEND));
                    Action::Withdraw(pb::Grant::new(home, reach, all, Terms::default()))
                }
                false => Action::RevokeClient(pb::RevokeClient { identity: home.to_vec() }),
            };
            let homes: Vec<_> = catalog.homes_of(name).map(shut_out).collect();
            let words: Vec<_> =
                homes.iter().map(|action| quorate_catalog::describe(action, &[catalog])).collect();
            let removal = Action::RemoveAdmin(pb::RemoveAdmin { ssh_key: without_comment(key) });
            Ok(([removal].into_iter().chain(homes).collect::<Vec<_>>(), words))
        };
        self.cluster.sync().await?;
        let found = self.find_unless_gone(plan, |past| past.admin_names.contains(name))?;
        let Some((actions, words)) = found else { return self.confirm_everywhere().await };
        let delivery = self.commit(|_| Ok(actions.clone())).await?;
        words.iter().for_each(|action| tracing::info!("done: {action}"));
        delivery.require(|_| true)
    }
}

impl Scope {
    fn reach(&self, catalog: &Catalog) -> Result<Reach, Error> {
        Ok(match self {
            Self::Key(name) => Reach::Key(key_named(catalog, name)?.family),
            Self::AllKeys => Reach::Pattern(ALL_KEYS.into()),
            Self::Pattern(text) => Reach::Pattern(text.clone()),
        })
    }
}

fn terms_to_sign(catalog: &Catalog, client: &str, scope: &Scope) -> Option<Terms> {
    catalog.client_named(client)?.1.terms(&scope.reach(catalog).ok()?, pb::Operation::Sign)
}

/// Says if a grant with no restriction has lifted one, or is overruled by one.
fn warn_of_restrictions(before: &Catalog, name: &str, scope: &Scope, operations: Operations) {
    let (Some((_, client)), Ok(reach)) = (before.client_named(name), scope.reach(before)) else {
        return;
    };
    let was_restricted = terms_to_sign(before, name, scope).is_some_and(|it| it.only.is_some());
    if was_restricted && operations.overlaps(Operations::SIGN) {
        return tracing::warn!("this replaces a restricted grant, so {name} can now sign anything");
    }
    let is_overruled = |key: &&Key| {
        let overrules = |may| key.uses.contains(may) && before.overrules(client, key, may, &reach);
        operations.iter().any(overrules)
    };
    if let Some(key) = before.covered_by(&reach).into_iter().find(is_overruled) {
        tracing::warn!("on the key {}, a restricted grant of {name} overrules this one", key.name);
    }
}

/// Refuses a grant of operations that the key is not for.
pub(super) fn check_use(key: &Key, operations: Operations) -> Result<(), Error> {
    match operations.without(key.uses.with(Operations::UPKEEP)) {
        wanted if wanted.is_empty() => Ok(()),
        wanted => Err(Error::WrongUse { key: key.name.clone(), uses: key.uses, wanted }),
    }
}

/// Refuses a withdrawal that would seem to take a right away, and leave it on any key in `reach`.
fn check_withdrawal(
    catalog: &Catalog,
    client: &quorate_catalog::Client,
    reach: &Reach,
    operations: Operations,
    was_granted: impl Fn() -> bool,
) -> Result<(), Error> {
    let name = &client.name;
    let held = || client.grants().filter(|(_, may, _)| operations.contains(*may));
    match reach {
        Reach::Pattern(text) if text == ALL_KEYS => return Ok(()),
        Reach::Pattern(text) if held().all(|(other, ..)| other != *reach) && !was_granted() => {
            return Err(Error::Refused(Reason::NoSuchGrant {
                name: name.into(),
                pattern: printable(text),
            }));
        }
        _ => {}
    }
    let covered = catalog.covered_by(reach);
    let families: HashSet<_> = covered.iter().map(|key| key.family).collect();
    let overlaps = |other: &Reach| match (other, reach) {
        (Reach::Key(family), _) => families.contains(family),
        (Reach::Pattern(theirs), Reach::Pattern(ours))
            if Reach::fits(theirs, ours) || Reach::fits(ours, theirs) =>
        {
            true
        }
        (Reach::Pattern(_), _) => covered.iter().any(|key| other.covers(key)),
    };
    // What a restricted grant overrules stays overruled when it is withdrawn.
    let is_restricted =
        client.terms(reach, pb::Operation::Sign).is_some_and(|it| it.only.is_some());
    let mut others = held().filter(|(other, may, terms)| {
        let is_overruled = is_restricted && *may == pb::Operation::Sign && terms.only.is_none();
        other != reach && !terms.has_expired(unix_time()) && !terms.is_fence() && !is_overruled
    });
    let Some((other, may, _)) = others.find(|(other, ..)| overlaps(other)) else { return Ok(()) };
    let keys = match other {
        Reach::Key(family) => {
            format!("the key {}", catalog.latest(family).map_or("", |key| &key.name))
        }
        Reach::Pattern(text) if text == ALL_KEYS => "all keys".into(),
        Reach::Pattern(text) => text,
    };
    Err(Error::Refused(Reason::GrantRemains { name: name.into(), keys, operation: may.word() }))
}

pub(super) fn add_admin(name: &str, key: &PublicKey) -> Action {
    Action::AddAdmin(pb::AddAdmin { name: name.into(), ssh_key: without_comment(key) })
}

pub(super) fn enrol(name: &str, client: ClientString) -> Action {
    Action::EnrolClient(pb::EnrolClient {
        name: name.into(),
        identity: client.0.to_vec(),
        spiffe_id: String::new(),
    })
}

fn client_named(catalog: &Catalog, name: &str) -> Result<IdentityKey, Error> {
    Ok(catalog.client_named(name).ok_or_else(|| Error::unknown("client", name))?.0)
}
