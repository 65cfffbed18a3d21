//! Admins and clients.

use std::collections::{HashMap, HashSet};

use quorate_catalog::{Action, Client};
use quorate_wire::{IdentityKey, pb};

use super::super::{AdminEntry, ClientEntry};
use super::{Planner, left_out};
use crate::Error;
use crate::admin::access::add_admin;
use crate::admin::commit::without_comment;

const REPLACING: &str = "correct that line, or add --prune to remove the one and add the other";
const RENAMING: &str = "correct the name; to rename, remove it in one run and add it in the next";

impl Planner<'_, '_> {
    /// Adds the admins whose names are new.
    pub(super) fn add_admins(&mut self) -> Result<(), Error> {
        let (file, before) = (self.plan.file, self.plan.before.clone());
        for entry @ AdminEntry { name, key } in &file.admins {
            match before.admin_with(key.key_data()) {
                Some(known) if known == name.value => {}
                Some(known) => {
                    let problem = format!("that SSH key belongs to the admin {known}");
                    return Err(name.place.misfit(problem, RENAMING));
                }
                None if !before.admins.contains_key(&name.value) => self.add_admin(entry)?,
                None if self.prunes() => {}
                None => {
                    let problem = format!("the admin {} has another key", name.value);
                    return Err(key.place.misfit(problem, REPLACING));
                }
            }
        }
        Ok(())
    }

    /// Removes those that the file leaves out, and replaces those to whom it gives another key.
    pub(super) fn remove_admins(&mut self) -> Result<(), Error> {
        let file = self.plan.file;
        for (name, key) in self.plan.before.admins.clone() {
            let entry = file.admins.iter().find(|entry| entry.name.value == name);
            if entry.is_none_or(|entry| entry.key.key_data() != key.key_data()) {
                let removal =
                    Action::RemoveAdmin(pb::RemoveAdmin { ssh_key: without_comment(&key) });
                let words = self.words(&removal);
                self.prune(removal, words)?;
                entry.map(|entry| self.add_admin(entry)).transpose()?;
            }
        }
        Ok(())
    }

    fn add_admin(&mut self, AdminEntry { name, key }: &AdminEntry) -> Result<(), Error> {
        let revives = self.past().admin_keys.contains(&without_comment(key));
        self.add(key.place, add_admin(name, key), revives)
    }

    pub(super) fn clients(&mut self) -> Result<(), Error> {
        let (file, before) = (self.plan.file, self.plan.before.clone());
        let named: HashMap<_, _> = before.clients.iter().map(|(id, it)| (&it.name, *id)).collect();
        let mut listed = HashSet::new();
        for ClientEntry { name, enrolment, .. } in &file.clients {
            let identity = identity_in(enrolment);
            if let Some(known) = before.clients.get(&identity).filter(|it| it.name != name.value) {
                let problem = format!("that identity belongs to the client {}", known.name);
                return Err(name.place.misfit(problem, RENAMING));
            } else if named.get(&name.value).is_some_and(|it| *it != identity) && !self.prunes() {
                let problem = format!("the client {} has another identity", name.value);
                return Err(enrolment.place.misfit(problem, REPLACING));
            }
            listed.insert(identity);
        }
        for (identity, client) in before.clients.iter().filter(|(it, _)| !listed.contains(*it)) {
            if *identity == self.own && self.prunes() {
                let name = &client.name;
                return Err(left_out(format!(
                    "the file leaves out {name}, the client that you are using"
                )));
            }
            let revocation = Action::RevokeClient(pb::RevokeClient { identity: identity.to_vec() });
            let words = self.words(&revocation);
            self.prune(revocation, words)?;
        }
        file.clients.iter().try_for_each(|entry| self.client(entry))
    }

    fn client(&mut self, entry: &ClientEntry) -> Result<(), Error> {
        let ClientEntry { name, enrolment, admin, suspended } = entry;
        let identity = identity_in(enrolment);
        if !self.plan.before.clients.contains_key(&identity) {
            let revives = self.past().client_identities.contains(&enrolment.identity);
            self.add(enrolment.place, Action::EnrolClient(enrolment.value.clone()), revives)?;
        }
        let Client { admin: tied, is_suspended, .. } = self.plan.after.clients[&identity].clone();
        let owner = tied.unwrap_or_else(|| name.value.clone());
        let stays = |admin: &String| self.plan.after.admins.contains_key(admin);
        match admin {
            Some(admin) if !stays(admin) => {
                let problem = format!("there would be no admin named {}", admin.value);
                return Err(admin
                    .place
                    .misfit(problem, "correct that line, or remove the client too"));
            }
            Some(admin) if admin.value != owner => {
                let tie = pb::TieClient { identity: identity.to_vec(), admin: admin.value.clone() };
                self.add(admin.place, Action::TieClient(tie), false)?;
            }
            None if self.plan.before.admins.contains_key(&owner) && !stays(&owner) => {
                let problem = format!("this is a home of {owner}, who would no longer be an admin");
                return Err(name.place.misfit(problem, "remove the client and its grants too"));
            }
            _ => {}
        }
        let subject = pb::RevokeClient { identity: identity.to_vec() };
        match (suspended, is_suspended) {
            (Some(it), false) if it.value => {
                self.add(it.place, Action::SuspendClient(subject), false)
            }
            (Some(it), true) if !it.value => {
                self.add(it.place, Action::ResumeClient(subject), true)
            }
            (None, true) => {
                self.plan.notes.push(format!("the client {} stays suspended", name.value));
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

fn identity_in(enrolment: &pb::EnrolClient) -> IdentityKey {
    enrolment.identity[..].try_into().expect("it was read from an identity")
}
