//! Which of a backup's key versions a restore deals, and to which nodes.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

use quorate_backup::{Archive, Opened};
use quorate_catalog::{Action, Catalog, Key, KeyState};
use quorate_envelope::UpdateToken;
use quorate_protocol::{Committee, KeyId};
use quorate_wire::pb::Provenance;

use super::Restoring;
use crate::Error;
use crate::admin::Placing;
use crate::admin::operator::lower_threshold;
use crate::error::Reason;
use crate::warnings::warn_of_each;

/// A version that is in the backup and not in this cluster, and where it is to go.
pub(super) struct Lacking {
    pub(super) key: Key,
    pub(super) committee: Committee,
}

/// A backup beside the cluster that it is restored to.
pub(super) struct Selection<'a> {
    backup: &'a Archive,
    opened: &'a Opened,
    what: &'a Restoring,
    here: &'a Catalog,
    erased: Erased<'a>,
    /// The keys that have ever had a version restored here.
    restored_before: HashSet<&'a [u8]>,
    /// Whether the backup's catalog is an earlier one of this cluster. Its id would not show that.
    is_own: bool,
}

/// What was once in use here and has been erased. The catalog's own list will not do: it has the
/// remains of an interrupted restore too, and no public keys.
#[derive(Default)]
struct Erased<'a> {
    families: HashSet<&'a [u8]>,
    /// The public key of each version, by its id.
    versions: HashMap<&'a [u8], &'a [u8]>,
    public_keys: HashSet<&'a [u8]>,
}

impl<'a> Selection<'a> {
    /// `history` is every action that led to `here`.
    pub(super) fn new(
        backup: &'a Archive,
        opened: &'a Opened,
        what: &'a Restoring,
        here: &'a Catalog,
        history: &'a [Action],
        is_own: bool,
    ) -> Self {
        let restored = history.iter().filter_map(|action| match action {
            Action::RestoreKey(restore) => Some(&restore.key[..]),
            _ => None,
        });
        let (erased, restored_before) = (Erased::new(here, history), restored.collect());
        Self { backup, opened, what, here, erased, restored_before, is_own }
    }

    /// Newest first, so that an old version is never a key's latest.
    pub(super) fn lacking(&self) -> Result<Vec<Lacking>, Error> {
        self.check_names()?;
        let (mut lacking, mut warnings) = (Vec::new(), Vec::new());
        for key in self.chosen() {
            if self.is_lacking(key, &mut warnings)? {
                let (mut key, committee) = (key.clone(), self.committee(key)?);
                // Whether a key that is here is deleted is not for a backup to say.
                if self.latest_here(key.family).is_some() {
                    key.state = KeyState::Active;
                }
                lacking.push(Lacking { key, committee });
            }
        }
        warn_of_each(warnings);
        lacking.reverse();
        lacking.sort_by_key(|it| (Reverse(it.key.version), it.committee.shape().threshold()));
        Ok(lacking)
    }

    /// What the operator must agree to before this version is dealt, in words.
    pub(super) fn risks(&self, Lacking { key, committee }: &Lacking) -> Vec<String> {
        let Key { name, version, .. } = key;
        let had = key.placement().committee.shape().threshold();
        let weakening = lower_threshold(name, had, committee.shape().threshold().into());
        let commits = |token: &UpdateToken| token.target().id() == key.id.0 && token.is_committed();
        let is_final = self.backup.catalog().has_pinned(key.family, key.id)
            || self.what.tokens.iter().any(commits);
        let unfinished = (!is_final).then(|| {
            format!("restore version {version} of {name}, whose rotation may have been abandoned")
        });
        let unproven = self.latest_here(key.family).filter(|latest| !self.belongs(key, latest));
        let unproven = unproven.map(|_| {
            format!(
                "add version {version} to the key {name}, though the backup has no version that is \
                 here, and may be of another key"
            )
        });
        [weakening, unfinished, unproven].into_iter().flatten().collect()
    }

    /// The keys that, once `lacking` is dealt, have no version but the backup's. Only they may get
    /// its grants. Those that are already here count, so that a repeat finishes the job.
    pub(super) fn restored_families(&self, lacking: &[Lacking]) -> BTreeSet<KeyId> {
        let dealt: BTreeSet<_> = lacking.iter().map(|it| it.key.family).collect();
        let mut families: BTreeSet<_> = self.chosen().map(|key| key.family).collect();
        let mut warnings = Vec::new();
        families.retain(|family| {
            let Some(latest) = self.latest_here(*family) else { return dealt.contains(family) };
            let is_restored = |key: &Key| key.provenance == Provenance::Restored && self.holds(key);
            let all_are = self.here.pinned_versions(*family).all(|key| is_restored(key));
            if !all_are {
                warnings.push(format!(
                    "{} is not from this backup alone, so it gets none of its grants",
                    latest.name
                ));
            }
            all_are
        });
        warn_of_each(warnings);
        families
    }

    fn chosen(&self) -> impl Iterator<Item = &Key> {
        let names = BTreeSet::from_iter(&self.what.keys);
        self.opened.versions().filter(move |key| names.is_empty() || names.contains(&key.name))
    }

    fn check_names(&self) -> Result<(), Error> {
        self.what.keys.iter().try_for_each(|name| self.backup.require_key(name))?;
        let left_out = self.backup.left_out().filter(|_| self.what.keys.is_empty());
        warn_of_each(left_out.map(|key| quorate_backup::Error::left_out(key).to_string()));
        Ok(())
    }

    fn is_lacking(&self, key: &Key, warnings: &mut Vec<String>) -> Result<bool, Error> {
        let Key { name, version, .. } = key;
        let present = self.here.keys.get(&key.id);
        let former = self.erased.versions.get(&key.id.0[..]);
        if present.is_some_and(|present| present.is_unfinished_rotation()) {
            return Err(Error::Refused(Reason::RestoreDuringRotation {
                name: name.into(),
                version: *version,
            }));
        } else if present.is_some_and(|present| !is_same(present, key))
            || former.is_some_and(|public| *public != key.public.to_bytes())
        {
            return Err(Error::Refused(Reason::ForgedBackup { name: name.into() }));
        } else if present.is_some_and(|present| present.state != KeyState::Pending) {
            return Ok(false);
        } else if self.what.keys.is_empty() && self.erased.has(key) {
            warnings.push(format!(
                "version {version} of {name} has been erased here; --key {name} brings it back"
            ));
            return Ok(false);
        } else if self.here.key_named(name).is_some_and(|other| other.family != key.family) {
            return Err(Error::Refused(Reason::NameTaken { name: name.into() }));
        }
        match self.latest_here(key.family) {
            Some(latest) if !self.belongs(key, latest) && !self.fills_gap(key, latest) => {
                Err(Error::Refused(Reason::UnrelatedVersion {
                    version: *version,
                    name: name.into(),
                    key: latest.name.clone(),
                }))
            }
            _ => Ok(true),
        }
    }

    /// Whether the backup proves that `key` is a version of the key that is here. New data is
    /// encrypted to the latest version, so only a backup that has that one may add a later one.
    fn belongs(&self, key: &Key, latest: &Key) -> bool {
        // A token is not covered by the fingerprint, and may be from a rotation in another cluster.
        let was_here = self.is_own
            && (self.backup.catalog().has_pinned(key.family, key.id)
                || self.erased.versions.contains_key(&key.id.0[..]));
        was_here
            || self.holds(latest)
            || self.is_unused_older_number(key, latest)
                && self.here.pinned_versions(key.family).any(|present| self.holds(present))
    }

    /// A key that was restored may lack older versions, which only a backup from before all of its
    /// present ones has. Nothing tells that backup from a stranger's, so the operator is asked.
    fn fills_gap(&self, key: &Key, latest: &Key) -> bool {
        self.restored_before.contains(&key.family.0[..]) && self.is_unused_older_number(key, latest)
    }

    fn is_unused_older_number(&self, key: &Key, latest: &Key) -> bool {
        (1..latest.version).contains(&key.version)
            && self.here.versions(key.family).all(|it| it.version != key.version || it.id == key.id)
    }

    /// Whether the backup has the private half of a version that is here.
    fn holds(&self, present: &Key) -> bool {
        let listed = self.opened.version(present.id);
        listed.is_some_and(|key| is_same(key, present) && self.opened.holds(key))
    }

    fn latest_here(&self, family: KeyId) -> Option<&Key> {
        self.here.latest(family).filter(|key| key.state != KeyState::Pending).map(|key| &**key)
    }

    fn committee(&self, key: &Key) -> Result<Committee, Error> {
        let (name, had) = (&key.name, key.placement().committee.shape().threshold());
        let Placing { threshold, nodes } = self.what.placing.clone();
        let count = if nodes.is_empty() { self.here.nodes.len() } else { nodes.len() };
        if threshold.is_none() && count < had.into() {
            return Err(Error::Refused(Reason::TooFewForThreshold {
                name: name.into(),
                had,
                count,
            }));
        }
        let threshold = threshold.unwrap_or(had);
        let committee = Placing { threshold: Some(threshold), nodes }.committee(self.here, None)?;
        key.public.check_shape(committee.shape())?;
        Ok(committee)
    }
}

impl<'a> Erased<'a> {
    fn new(here: &Catalog, history: &'a [Action]) -> Self {
        let is_in_use = |id: &[u8]| {
            let key = KeyId::try_from(id).ok().and_then(|id| here.keys.get(&id));
            key.is_some_and(|key| key.state != KeyState::Pending)
        };
        let mut erased = Self::default();
        for action in history {
            match action {
                Action::EraseKey(key) => _ = erased.families.insert(&key.id),
                Action::PinKey(pin) if !is_in_use(&pin.id) => {
                    erased.versions.insert(&pin.id, &pin.public_key);
                    erased.public_keys.insert(&pin.public_key);
                }
                _ => {}
            }
        }
        erased
    }

    /// A version counts even if this cluster never had it, or had it under another id.
    fn has(&self, key: &Key) -> bool {
        self.families.contains(&key.family.0[..])
            || self.public_keys.contains(&key.public.to_bytes()[..])
    }
}

fn is_same(a: &Key, b: &Key) -> bool {
    (a.family, a.version, &a.name, a.uses, &a.public)
        == (b.family, b.version, &b.name, b.uses, &b.public)
}
