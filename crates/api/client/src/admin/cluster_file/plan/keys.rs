//! Keys. None that is finished is ever erased or replaced.

use std::collections::HashSet;

use quorate_catalog::{Action, ChangeError, Key, KeyState};
use quorate_protocol::Committee;
use quorate_wire::pb;

use super::super::KeyEntry;
use super::Planner;
use crate::Error;
use crate::admin::making::Making;
use crate::admin::{Placing, node_ids, resident};

const FOR_GOOD: &str = "a key keeps its type and use, so correct that line or choose another name";

impl Planner<'_, '_> {
    pub(super) fn keys(&mut self) -> Result<(), Error> {
        let (file, before) = (self.plan.file, self.plan.before.clone());
        file.keys.iter().try_for_each(|entry| match before.key_named(&entry.name) {
            Some(key) if key.state != KeyState::Pending => self.keep_key(entry, key),
            _ => self.make_key(entry),
        })
    }

    /// Takes out of use the keys that the file leaves out. It sets no time for their erasure, so that
    /// no purge can destroy a key that has only slipped out of a file.
    pub(super) fn remove_keys(&mut self) -> Result<(), Error> {
        let (file, before) = (self.plan.file, self.plan.before.clone());
        let listed: HashSet<_> = file.keys.iter().map(|entry| &*entry.name).collect();
        for key in before.keys_by_name() {
            if listed.contains(&key.name) {
                continue;
            } else if key.state == KeyState::Pending {
                // Its maker could finish it alone, and so bring its grants into force.
                for version in before.versions(key.family) {
                    let words = format!("abandon the unfinished key {}, with its grants", key.name);
                    self.prune(Action::AbortKey(pb::KeyAction { id: version.id.to_vec() }), words)?;
                }
                self.plan.restricts |= self.prunes();
            } else if key.state == KeyState::Active {
                let words = format!("take the key {} out of use, and keep its shares", key.name);
                self.prune(Action::DisableKey(pb::KeyAction { id: key.family.to_vec() }), words)?;
            }
        }
        Ok(())
    }

    fn make_key(&mut self, entry: &KeyEntry) -> Result<(), Error> {
        let KeyEntry { name, key_type, uses, imported, hsm, .. } = entry;
        if let Some(hsm) = hsm.as_ref().filter(|it| it.value) {
            let hint = "a file cannot tell what the HSMs hold, so first run `quorate key create`, \
                `import` or `adopt` with --hsm";
            return Err(hsm
                .place
                .misfit(format!("the cluster lacks the key {}", name.value), hint));
        } else if let Some(imported) = imported.as_ref().filter(|it| it.value) {
            let hint = "bring it in with `quorate key import` or `quorate restore`, or delete that \
                line to make a new key";
            let problem = format!("the cluster lacks the key {}", name.value);
            return Err(imported.place.misfit(problem, hint));
        }
        let key = Making::announce(name, key_type.value, uses.as_ref().map(|it| it.value));
        let key = key.map_err(|error| key_type.place.mistake(error))?;
        let making = Making::fresh(key, self.committee(entry, None)?);
        let actions = making.begin(&self.plan.after, self.own)?;
        let verb = if actions.is_empty() { "finish making" } else { "create" };
        for action in actions {
            self.push(action).map_err(|error| match (&error, uses) {
                (ChangeError::Use { .. }, Some(uses)) => uses.place.mistake(error),
                _ => name.place.mistake(error),
            })?;
        }
        let is_erased = self.past().key_names.get(&name.value) == Some(&true);
        let words = format!(
            "{verb} the key {} ({}, for {}), held by {}{}",
            name.value,
            key_type.value,
            making.key.uses,
            self.plan.after.committee_name(&making.committee),
            if is_erased { ", in place of one that was erased" } else { "" }
        );
        self.say(name.place, words, is_erased && verb == "create");
        self.plan.makings.push(making);
        Ok(())
    }

    fn keep_key(&mut self, entry: &KeyEntry, key: &Key) -> Result<(), Error> {
        let KeyEntry { name, key_type, uses, threshold, nodes, hsm, .. } = entry;
        if key_type.value != key.public.key_type() {
            let problem = format!("the key {} is of type {}", key.name, key.public.key_type());
            return Err(key_type.place.misfit(problem, FOR_GOOD));
        } else if uses.as_ref().map_or(key.public.possible_uses()[0], |it| it.value) != key.uses {
            let problem = format!("the key {} has `use = \"{}\"`", key.name, key.uses);
            return Err(uses.as_ref().map_or(name.place, |it| it.place).misfit(problem, FOR_GOOD));
        } else if let Some(hsm) = hsm.as_ref().filter(|it| it.value != key.is_resident()) {
            let problem = format!("the key {} has `hsm = {}`", key.name, key.is_resident());
            return Err(hsm
                .place
                .misfit(problem, "a key keeps that, so correct the line or choose another name"));
        } else if key.state == KeyState::Disabled {
            self.add(
                name.place,
                Action::EnableKey(pb::KeyAction { id: key.family.to_vec() }),
                true,
            )?;
        }

        let places = [nodes.as_ref().map(|it| it.place), threshold.as_ref().map(|it| it.place)];
        let Some(place) = places.into_iter().flatten().next() else { return Ok(()) };
        let target = self.committee(entry, Some(&key.placement().committee))?;
        let versions = Vec::from_iter(self.plan.before.versions(key.family).cloned());
        let is_due = versions.iter().any(|version| version.placement().committee != target);
        if !is_due && !versions.iter().any(|version| version.is_moving()) {
            return Ok(());
        } else if versions.iter().any(|version| version.state == KeyState::Pending) {
            let problem = format!("a rotation of {} has not finished", key.name);
            return Err(place.misfit(problem, "repeat `quorate key rotate`, or give it --abandon"));
        }
        if key.is_resident() {
            resident::target(key, &target, false).map_err(|error| place.mistake(error))?;
        } else {
            key.public.check_shape(target.shape()).map_err(|error| place.mistake(error))?;
        }
        let revives = target != key.placement().committee
            && versions.iter().any(|version| self.past().had_committee(version.id, &target));
        let verb = if is_due { "reshare" } else { "finish resharing" };
        let words =
            format!("{verb} the key {} to {}", key.name, self.plan.after.committee_name(&target));
        self.say(place, words, revives);
        self.plan.moves.extend(versions.iter().map(|version| (version.id, target.clone())));
        Ok(())
    }

    fn committee(&self, entry: &KeyEntry, present: Option<&Committee>) -> Result<Committee, Error> {
        let (KeyEntry { name, threshold, nodes, .. }, catalog) = (entry, &self.plan.after);
        if let Some(nodes) = nodes {
            let unknown = |error| nodes.place.misfit(error, "`quorate node list` shows the nodes");
            node_ids(catalog, nodes).map_err(unknown)?;
        }
        let placing = Placing {
            threshold: threshold.as_ref().map(|it| it.value),
            nodes: nodes.as_ref().map(|it| it.value.clone()).unwrap_or_default(),
        };
        let has_twins = HashSet::<_>::from_iter(&placing.nodes).len() < placing.nodes.len();
        let place = threshold.as_ref().filter(|_| !has_twins).map(|it| it.place);
        let place = place.or(nodes.as_ref().map(|it| it.place)).unwrap_or(name.place);
        placing.committee(catalog, present).map_err(|error| place.mistake(error))
    }
}
