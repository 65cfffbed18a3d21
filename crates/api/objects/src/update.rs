//! Bringing stored wraps forward.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use quorate_client::{Client, VersionState};
use quorate_envelope::{Standing, Updater, Wrap};
use rayon::prelude::*;
use serde::Serialize;

use crate::batch::{self, Observer};
use crate::disk::{FileSystems, Writer};
use crate::error::{At, Cause, Error};
use crate::place::{Entry, Kind, Place, Stored, not_updatable};
use crate::survey::Survey;

/// Wraps that one thread takes together, to fill the vector lanes.
const GROUP_LEN: usize = 16;
/// How often an object is read again after another writer has got there first.
const MAX_RACES: u32 = 4;
/// Enough names to say which keys the tokens are not for.
const MAX_OTHER_KEYS: usize = 8;

/// What became of the things that an update met.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Tally {
    /// How many wraps were rewritten.
    pub updated: u64,
    /// Already at the tokens' last version.
    pub current: u64,
    /// At a later version than that, or for an undo at any other, which the cluster holds.
    pub newer: u64,
    /// How many wraps belong to other keys.
    pub other_keys: u64,
    /// Files and links that are encrypted under their names, to which no token applies.
    pub named: u64,
    /// The objects that keep the attributes of folders, and that the tokens fit. They are updated as
    /// any other, and counted only here.
    pub folders: u64,
    /// Files that are not objects.
    pub foreign: u64,
    /// Symbolic links, which are not followed, and special files.
    pub skipped: u64,
    /// The names of the other keys.
    #[serde(skip)]
    pub other_key_names: BTreeSet<String>,
}

struct Job<'a> {
    updater: &'a Updater,
    client: Option<&'a Client>,
    observer: &'a dyn Observer,
    survey: &'a Survey<'a>,
    tally: Mutex<&'a mut Tally>,
    has_met_one: AtomicBool,
}

impl Tally {
    /// Updates each of `roots` that is an object, and every object in each that is a tree. All that
    /// it has changed is on disk when it returns. Only `client` can vouch for an object that is at a
    /// version which the tokens do not name.
    pub fn of_update(
        roots: &[Place],
        updater: &Updater,
        client: Option<&Client>,
        observer: &dyn Observer,
    ) -> Self {
        let (mut tally, survey) = (Self::default(), Survey::new(roots, observer));
        for root in roots {
            let (survey, tally) = (&survey, Mutex::new(&mut tally));
            let job = Job { updater, client, observer, survey, tally, has_met_one: false.into() };
            job.run(root).unwrap_or_else(|error| observer.fail(error));
        }
        survey.finish();
        tally
    }
}

impl Job<'_> {
    fn run(&self, root: &Place) -> Result<(), Error> {
        let Self { observer, survey, .. } = *self;
        // Synced even if nothing changes, since a run that was killed has synced nothing.
        let mut file_systems = FileSystems::default();
        let mut note = |place: &Place| place.path().map_or(Ok(()), |it| file_systems.note(it));
        if root.is_stream() {
            return Err(not_updatable().at(root));
        }
        let (lone, tree) = root.roots()?;
        if let Some(root) = lone {
            note(root).at(root)?;
            match root.stored() {
                Ok(Stored::Body(wraps)) => {
                    wraps.iter().try_for_each(|place| place.wrap().map(drop)).at(root)?;
                    self.update(&Vec::from_iter(&wraps), 0, Place::stored);
                }
                stored => {
                    if let Ok(Stored::Wrap(wrap)) = stored {
                        survey.check_lone_wrap(root, &wrap);
                    }
                    self.update(&[root], 0, Place::stored);
                }
            }
        }
        if let Some(root) = tree {
            batch::for_each(root, observer, |mut entries| {
                let unfinished: Vec<_> = entries.extract_if(.., |it| is_within_reach(it)).collect();
                survey.begin_batch(&mut entries);
                entries.extend(unfinished);
                let skipped = survey.skip_special(&mut entries);
                self.tally.lock().unwrap().skipped += skipped;
                let (folders, files): (Vec<_>, _) =
                    entries.iter().partition(|entry| entry.kind == Kind::Folder);
                // The walk itself reports a folder that cannot be opened.
                folders.iter().for_each(|folder| drop(note(&folder.place)));
                files.par_chunks(GROUP_LEN).for_each(|group| {
                    let places: Vec<_> = group.iter().map(|file| &file.place).collect();
                    self.update(&places, 0, |place| survey.examine(place));
                    group.iter().for_each(|_| observer.advance());
                });
                Ok(())
            })?;
        }
        if !self.has_met_one.load(Ordering::Relaxed) {
            batch::report_no_objects(root, observer);
        }
        file_systems.sync()
    }

    fn update(
        &self,
        places: &[&Place],
        races: u32,
        read: impl Fn(&Place) -> Result<Stored, Cause>,
    ) {
        let due = places.iter().filter_map(|place| {
            let wrap =
                self.due(place, read(place)).map_err(|cause| self.fail(place, cause)).ok()??;
            Some((*place, wrap.to_bytes(), wrap))
        });
        let mut due: Vec<_> = due.collect();
        self.updater.update(due.iter_mut().map(|(.., wrap)| wrap));
        for (place, old, wrap) in due {
            match place.replace_wrap(&old, &wrap.to_bytes()) {
                Ok(true) => self.count_as(place, &wrap, |tally| &mut tally.updated),
                Ok(false) if races < MAX_RACES => self.update(&[place], races + 1, Place::stored),
                Ok(false) => self.fail(place, Cause::refused("it keeps changing", "try again")),
                Err(cause) => self.fail(place, cause),
            }
        }
    }

    /// The wrap at `place`, if the tokens bring it forward. Anything else is counted.
    fn due(&self, place: &Place, head: Result<Stored, Cause>) -> Result<Option<Wrap>, Cause> {
        if !head.as_ref().is_err_and(Cause::is_foreign) {
            self.has_met_one.store(true, Ordering::Relaxed);
        }
        let wrap = match head {
            Ok(Stored::Whole(wrap) | Stored::Wrap(wrap)) => wrap,
            // Its wrap is met in its own right.
            Ok(Stored::Body(_)) => return Ok(None),
            Ok(Stored::Named(salt)) => {
                self.tally.lock().unwrap().named +=
                    u64::from(!place.is_of_folder(salt.object_id()));
                return Ok(None);
            }
            Err(cause) if cause.is_foreign() => {
                self.count(|tally| &mut tally.foreign);
                return Ok(None);
            }
            Err(cause) => return Err(cause),
        };
        let (name, version) = (wrap.version().name(), wrap.version().number());
        let is_held =
            || self.client.is_some_and(|it| it.version_state(wrap.version()) == VersionState::Held);
        let is_undo = self.updater.is_undo();
        match self.updater.standing(&wrap) {
            Standing::Due => return Ok(Some(wrap)),
            Standing::Current => self.count_as(place, &wrap, |tally| &mut tally.current),
            Standing::Newer if is_held() => self.count_as(place, &wrap, |tally| &mut tally.newer),
            Standing::Rival | Standing::Behind(_) if is_undo && is_held() => {
                self.count_as(place, &wrap, |tally| &mut tally.newer)
            }
            Standing::Newer => {
                return Err(Cause::refused(
                    format!(
                        "it is at version {version} of {name}, which no token names and no cluster has vouched for"
                    ),
                    "add the later tokens; if a restored copy of the cluster made them, use them with --undo",
                ));
            }
            Standing::Rival => {
                return Err(Cause::refused(
                    format!("it is at another version {version} of {name} than the tokens name"),
                    "a restored copy of the cluster reuses numbers; take it back with --undo and the token that led there",
                ));
            }
            Standing::OtherKey => self.count(|tally| {
                if tally.other_key_names.len() < MAX_OTHER_KEYS {
                    tally.other_key_names.insert(name.into());
                }
                &mut tally.other_keys
            }),
            Standing::Behind(start) => {
                return Err(Cause::refused(
                    format!(
                        "it is at version {version} of {name}, and the tokens start from \
                         version {start}"
                    ),
                    "add the earlier tokens, each with a --token of its own",
                ));
            }
        }
        Ok(None)
    }

    /// The object of a folder is counted apart.
    fn count_as(&self, place: &Place, wrap: &Wrap, counter: fn(&mut Tally) -> &mut u64) {
        let is_folder = place.is_of_folder(wrap.object_id());
        self.count(|tally| if is_folder { &mut tally.folders } else { counter(tally) });
    }

    fn count(&self, counter: impl FnOnce(&mut Tally) -> &mut u64) {
        *counter(&mut self.tally.lock().unwrap()) += 1;
    }

    /// One that has been renamed meanwhile might be missed, so even its absence is a failure.
    fn fail(&self, place: &Place, cause: Cause) {
        self.observer.fail(cause.at(place));
    }
}

/// Whether this is an object in the making that can be updated as any other. Its writer never goes
/// back to the wrap, though one on another host might write a cached page over it.
fn is_within_reach(entry: &Entry) -> bool {
    entry.kind == Kind::File
        && entry.writer() == Some(Writer::Running)
        && matches!(entry.place.stored(), Ok(Stored::Whole(_)))
}
