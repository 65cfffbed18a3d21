//! Grants. They are compared one operation at a time, as the catalog holds them.

use std::collections::{HashMap, HashSet};

use quorate_catalog::{ALL_KEYS, Action, KeyState, Operations, Reach, Terms, timestamp};
use quorate_wire::{IdentityKey, pb};

use super::super::{GrantEntry, Scope};
use super::{Plan, Planner, left_out};
use crate::Error;
use crate::admin::access::check_use;

impl Planner<'_, '_> {
    pub(super) fn grants(&mut self) -> Result<(), Error> {
        let (file, catalog) = (self.plan.file, self.plan.after.clone());
        let clients: HashMap<_, _> =
            catalog.clients.iter().map(|(id, it)| (&it.name, *id)).collect();
        let keys: HashSet<_> = file.keys.iter().map(|entry| &*entry.name).collect();
        let mut wanted = Vec::new();
        for entry in &file.grants {
            let GrantEntry { client, scope, .. } = entry;
            let unknown = || client.place.mistake(self.lack("client", client));
            let identity = *clients.get(&client.value).ok_or_else(unknown)?;
            let reach = match &scope.value {
                Scope::Pattern(text) => Reach::Pattern(text.clone()),
                Scope::Key(name) => {
                    let stays =
                        |state| keys.contains(name) || state == KeyState::Active && !self.prunes();
                    let key = catalog.key_named(name).filter(|key| stays(key.state));
                    Reach::Key(
                        key.ok_or_else(|| scope.place.mistake(self.lack("key", name)))?.family,
                    )
                }
            };
            wanted.push((identity, reach, entry));
        }
        let prunes = self.prunes();
        let restricted = self.withdraw_others(&wanted, &keys)?;
        for (identity, reach) in restricted.into_iter().filter(|_| prunes) {
            self.lift(identity, reach, &wanted)?;
        }
        wanted
            .into_iter()
            .try_for_each(|(identity, reach, entry)| self.grant(identity, reach, entry))
    }

    fn lack(&self, what: &str, name: &str) -> String {
        match self.prunes() {
            true => format!("the file has no {what} named {name}"),
            false => format!("neither the file nor the cluster has a {what} named {name} in use"),
        }
    }

    /// Grants on a key that is out of use, and stays so, are no part of the file. It gives the
    /// restricted ones among those that the file leaves out.
    fn withdraw_others(
        &mut self,
        wanted: &[(IdentityKey, Reach, &GrantEntry)],
        listed_keys: &HashSet<&String>,
    ) -> Result<Vec<(IdentityKey, Reach)>, Error> {
        let rights = wanted.iter().flat_map(|(identity, reach, entry)| {
            entry.operations.iter().map(move |may| (*identity, reach, may))
        });
        let (rights, catalog) = (HashSet::<_>::from_iter(rights), self.plan.after.clone());
        let is_in_scope = |reach: &Reach| match reach {
            Reach::Key(id) => catalog.latest(*id).is_some_and(|key| {
                key.state == KeyState::Active || listed_keys.contains(&key.name)
            }),
            Reach::Pattern(_) => true,
        };
        let mut restricted = Vec::new();
        for (identity, client) in &catalog.clients {
            let mut extra = Vec::<(Reach, Operations)>::new();
            for (reach, may, terms) in client.grants() {
                if rights.contains(&(*identity, &reach, may)) || !is_in_scope(&reach) {
                    continue;
                } else if terms.only.is_some() {
                    restricted.push((*identity, reach.clone()));
                }
                match extra.last_mut().filter(|(last, _)| *last == reach) {
                    Some((_, operations)) => *operations = operations.with(Operations::of(may)),
                    None => extra.push((reach, Operations::of(may))),
                }
            }
            for (reach, operations) in extra {
                let grant = pb::Grant::new(*identity, reach, operations, Terms::default());
                let withdrawal = Action::Withdraw(grant);
                let words = self.words(&withdrawal);
                self.prune(withdrawal, words)?;
            }
        }
        Ok(restricted)
    }

    /// Clears the fence that a pruned restricted grant has left. The file's other grants then
    /// bring back a right that admins had taken away.
    fn lift(
        &mut self,
        identity: IdentityKey,
        reach: Reach,
        wanted: &[(IdentityKey, Reach, &GrantEntry)],
    ) -> Result<(), Error> {
        let Plan { after, .. } = &self.plan;
        let is_other_way = |(client, other, entry): &&(IdentityKey, Reach, &GrantEntry)| {
            let mut ways = entry.operations.iter().filter(|_| *client == identity);
            ways.any(|may| after.is_other_way(&reach, (other, may, &entry.terms)))
        };
        let other_way = wanted.iter().find(is_other_way).map(|(.., entry)| entry.place);
        let is_fenced = after.clients[&identity].terms(&reach, pb::Operation::Sign).is_some();
        let grant = pb::Grant::new(identity, reach, Operations::SIGN, Terms::default());
        let withdrawal = Action::Withdraw(grant.clone());
        if let Some(place) = other_way {
            let words = format!(
                "let this grant apply where another was restricted ({})",
                self.words(&withdrawal)
            );
            self.say(place, words, true);
        }
        // Only a grant that is not restricted goes without a trace.
        let mut actions = [Action::Grant(grant), withdrawal].into_iter().filter(|_| is_fenced);
        actions
            .try_for_each(|action| self.push(action))
            .map_err(|error| left_out(error.to_string()))
    }

    /// A withdrawal on all keys takes the client's narrower grants too, so this gives those again.
    fn grant(
        &mut self,
        identity: IdentityKey,
        reach: Reach,
        entry: &GrantEntry,
    ) -> Result<(), Error> {
        let (place, terms, client) =
            (entry.place, &entry.terms, &self.plan.after.clients[&identity]);
        let (mut due, mut revives, mut narrows) = (Operations::default(), false, false);
        let had_grants =
            self.plan.before.clients.get(&identity).is_some_and(|it| it.grants().next().is_some());
        for may in entry.operations.iter() {
            if client.terms(&reach, may).is_some_and(|held| is_same(&held, terms)) {
                continue;
            }
            let earlier =
                self.plan.before.clients.get(&identity).and_then(|it| it.terms(&reach, may));
            let former = || self.past().terms(identity, &reach, may);
            match &earlier {
                // A restricted grant still overrules others when it has expired.
                None if terms.has_expired(self.now) && terms.only.is_none() => continue,
                None => revives |= !terms.is_fence() && !former().is_empty(),
                Some(held) => {
                    let widens = !is_same(held, terms) && held.stricter(terms) != *terms;
                    let lifts = held.only.is_some() && terms.only.is_none();
                    revives |= lifts || (widens && former().contains(terms));
                }
            }
            narrows |= terms.may_narrow(earlier.as_ref(), had_grants);
            due = due.with(Operations::of(may));
        }
        if due.is_empty() {
            if entry.operations.iter().any(|may| client.terms(&reach, may).is_none()) {
                self.plan.notes.push(format!("the grant on line {} has expired", place.line));
            }
            return Ok(());
        }
        let place = match &reach {
            Reach::Key(id) => {
                let key = self.plan.after.latest(*id).expect("it was found by its name");
                check_use(key, due).map_err(|error| entry.operations.place.mistake(error))?;
                entry.operations.place
            }
            Reach::Pattern(text) if text == ALL_KEYS => entry.operations.place,
            Reach::Pattern(_) => entry.scope.place,
        };
        self.plan.restricts |= narrows;
        self.add(place, Action::Grant(pb::Grant::new(identity, reach, due, terms.clone())), revives)
    }
}

/// Whether a file would show both alike. It has no time beyond the year 9999.
fn is_same(held: &Terms, wanted: &Terms) -> bool {
    let mut capped = held.clone();
    if held != wanted && held.expires_at.map(timestamp) == wanted.expires_at.map(timestamp) {
        capped.expires_at = wanted.expires_at;
    }
    capped == *wanted
}
