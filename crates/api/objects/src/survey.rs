//! What a walk of a store could not see. Each such thing fails the command, so that success means
//! that every object was seen.

use std::collections::HashSet;
use std::fs;
use std::sync::{Mutex, RwLock};

use quorate_envelope::{self as envelope, Wrap};

use crate::batch::Observer;
use crate::disk::Writer;
use crate::error::{At, Cause};
use crate::names;
use crate::place::{Entry, Kind, Place, Stored};

pub(crate) struct Survey<'a> {
    observer: &'a dyn Observer,
    /// All that the command is to walk, resolved.
    roots: Vec<Place>,
    /// The objects in S3 of this batch, which need no request to show that they exist.
    listed: RwLock<HashSet<String>>,
    /// The aliases of the long names so far.
    aliases: Mutex<HashSet<String>>,
    /// Wraps that name their bodies by an alias, each after that alias.
    awaited: Mutex<Vec<(String, Place)>>,
}

impl<'a> Survey<'a> {
    pub(crate) fn new(roots: &[Place], observer: &'a dyn Observer) -> Self {
        let roots = roots.iter().filter_map(|root| root.resolved().ok()).collect();
        let (listed, aliases, awaited) = Default::default();
        Self { observer, roots, listed, aliases, awaited }
    }

    /// Takes the unfinished files out of `entries`, and notes the names of the rest.
    pub(crate) fn begin_batch(&self, entries: &mut Vec<Entry>) {
        for entry in entries.extract_if(.., |it| it.writer().is_some()) {
            let place = &entry.place;
            if entry.writer() == Some(Writer::Ended) {
                let problem = "it is an unfinished output of a command that was killed";
                self.observer.warn(Cause::refused(problem, "delete it").at(place));
            } else {
                let advice = "wait for the command that is writing it, or delete it if none is";
                self.observer.fail(Cause::refused("it is an unfinished output", advice).at(place));
            }
        }
        let files = || entries.iter().filter(|it| it.kind == Kind::File).map(|it| &it.place);
        let alias = |place: &Place| place.sibling(&names::alias(place.name()?.as_os_str())?).ok();
        self.aliases.lock().unwrap().extend(files().filter_map(alias).map(|it| it.to_string()));
        *self.listed.write().unwrap() =
            files().filter(|place| place.is_bucket()).map(Place::to_string).collect();
    }

    /// Takes the links and special files out of `entries`, and returns how many hide nothing.
    pub(crate) fn skip_special(&self, entries: &mut Vec<Entry>) -> u64 {
        let special = entries.extract_if(.., |it| matches!(it.kind, Kind::Link | Kind::Special));
        let check = |Entry { place, kind, .. }| match kind {
            Kind::Link => {
                self.check_link(&place).at(&place).map_err(|it| self.observer.fail(it)).ok()
            }
            _ => Some(()),
        };
        special.filter_map(check).count() as u64
    }

    /// What is at a place in a tree. A wrap without its body is reported and still given, since the
    /// body may come back.
    pub(crate) fn examine(&self, place: &Place) -> Result<Stored, Cause> {
        let stored = place.stored()?;
        match &stored {
            Stored::Whole(_) | Stored::Named(_) => {}
            Stored::Wrap(wrap) => self.report(place, self.check_body(place, wrap)),
            Stored::Body(wraps) => wraps.iter().try_for_each(|it| it.wrap().map(drop))?,
        }
        Ok(stored)
    }

    /// A wrap that is named by itself may be kept apart from its body. Under another name than a
    /// wrap's, it is an object that has lost its body.
    pub(crate) fn check_lone_wrap(&self, place: &Place, wrap: &Wrap) {
        if place.body_beside(wrap).is_none() {
            self.report(place, Err(envelope::Error::BodyMissing.into()));
        }
    }

    /// Refuses the detached `wrap` at `place` if its body is gone.
    pub(crate) fn check_body(&self, place: &Place, wrap: &Wrap) -> Result<(), Cause> {
        let body = place.body_beside(wrap).ok_or(envelope::Error::BodyMissing)?;
        let is_there = match body.path() {
            // One that cannot be read fails in its own right.
            Some(_) => !body.head().is_err_and(|cause| cause.is_absent() || cause.is_foreign()),
            None => self.listed.read().unwrap().contains(&body.to_string()) || body.exists()?,
        };
        if is_there {
            Ok(())
        } else if body.name().is_some_and(|name| names::is_alias(name.as_os_str())) {
            self.awaited.lock().unwrap().push((body.to_string(), place.clone()));
            Ok(())
        } else {
            Err(body_missing().at(body).into())
        }
    }

    /// Reports what could be told only after the whole walk.
    pub(crate) fn finish(self) {
        let aliases = self.aliases.into_inner().unwrap();
        for (alias, wrap) in self.awaited.into_inner().unwrap() {
            if !aliases.contains(&alias) {
                self.observer.fail(body_missing().at(wrap));
            }
        }
    }

    fn report(&self, place: &Place, checked: Result<(), Cause>) {
        checked.at(place).unwrap_or_else(|error| self.observer.fail(error));
    }

    /// A link is not followed, so it may lead only to what is walked anyway, or is no object.
    fn check_link(&self, link: &Place) -> Result<(), Cause> {
        let path = link.path().expect("links are on disk");
        let target = fs::canonicalize(path).map_err(|error| {
            let advice = "mount the disk that it leads to, or remove the link";
            Cause::refused(format!("the link leads nowhere: {error}"), advice)
        })?;
        let (found, target) = (fs::metadata(&target)?, Place::file(target));
        let may_hide =
            found.is_dir() || found.is_file() && !target.head().is_err_and(|it| it.is_foreign());
        if may_hide && !self.roots.iter().any(|root| root.contains(&target)) {
            let problem = "the link leads out of the tree, and was not followed";
            return Err(Cause::refused(problem, "name the link too, in the same command"));
        }
        Ok(())
    }
}

fn body_missing() -> Cause {
    let advice = "wait for its writer or restore it; or, if it is not wanted, delete the wrap too";
    Cause::refused("only its wrap is there", advice)
}
