//! Which keys and versions stored objects need.

use quorate_client::VersionState;
use quorate_envelope::KeyVersion;
use rayon::prelude::*;
use serde::Serialize;

use crate::batch::{self, Observer};
use crate::error::{At, Error};
use crate::keying::KeyRecord;
use crate::place::{Kind, Place, Stored};
use crate::survey::Survey;

/// What the headers say. Nothing is decrypted, so nothing here is authenticated.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Census {
    /// By key and rising version.
    pub needs: Vec<Need>,
    /// Files that are not objects.
    pub foreign: u64,
    /// Symbolic links, which are not followed, and special files.
    pub skipped: u64,
}

/// One version of a key that some objects need.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Need {
    /// The key's name.
    pub key: String,
    /// As `key show --json` gives it.
    pub key_id: String,
    /// The version's number.
    pub version: u32,
    /// A restored cluster may give another version the same number, but never the same id.
    pub version_id: String,
    /// What the cluster has of the version, if it has been asked.
    pub state: Option<VersionState>,
    /// Whether the objects are encrypted under their names, and so have no wraps.
    pub by_name: bool,
    /// The version as the objects name it.
    #[serde(skip)]
    pub named: KeyVersion,
    /// Files, links and streams.
    pub objects: u64,
    /// The objects that keep the attributes of folders.
    pub folders: u64,
}

impl Census {
    /// Counts each of `roots` that is an object, and every object in each that is a tree.
    pub fn of(roots: &[Place], observer: &dyn Observer) -> Self {
        let (mut census, survey) = (Self::default(), Survey::new(roots, observer));
        for root in roots {
            census.inspect(root, &survey, observer).unwrap_or_else(|error| observer.fail(error));
        }
        survey.finish();
        census
    }

    fn inspect(
        &mut self,
        root: &Place,
        survey: &Survey,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        let (before, (lone, tree)) = (self.objects(), root.roots()?);
        if let Some(root) = lone {
            let records = match root.stored().at(root)? {
                Stored::Wrap(wrap) if !root.is_stream() => {
                    survey.check_lone_wrap(root, &wrap);
                    vec![KeyRecord::Wrap(wrap)]
                }
                Stored::Body(places) => {
                    let wraps = places.iter().map(|it| it.wrap().map(KeyRecord::Wrap));
                    wraps.collect::<Result<_, _>>().at(root)?
                }
                stored => Vec::from_iter(record(stored)),
            };
            records.iter().for_each(|record| self.add(root, record));
        }
        let Some(root) = tree else { return Ok(()) };
        batch::for_each(root, observer, |mut entries| {
            survey.begin_batch(&mut entries);
            self.skipped += survey.skip_special(&mut entries);
            entries.retain(|entry| entry.kind == Kind::File);
            let found: Vec<_> = entries
                .par_iter()
                .map(|it| survey.examine(&it.place).map(record))
                .inspect(|_| observer.advance())
                .collect();
            for (entry, found) in entries.iter().zip(found) {
                match found {
                    Ok(record) => record.iter().for_each(|it| self.add(&entry.place, it)),
                    Err(cause) if cause.is_foreign() => self.foreign += 1,
                    Err(cause) => observer.fail(cause.at(&entry.place)),
                }
            }
            Ok(())
        })?;
        if self.objects() == before {
            batch::report_no_objects(root, observer);
        }
        Ok(())
    }

    fn objects(&self) -> u64 {
        self.needs.iter().map(|need| need.objects + need.folders).sum()
    }

    fn add(&mut self, place: &Place, record: &KeyRecord) {
        let named = record.version();
        let at = self.needs.binary_search_by_key(&order(named), |need| order(&need.named));
        let at = at.unwrap_or_else(|at| {
            let need = Need {
                key: named.name().into(),
                key_id: hex::encode(named.key_id()),
                version: named.number(),
                version_id: hex::encode(named.id()),
                state: None,
                by_name: matches!(record, KeyRecord::Salt(_)),
                named: named.clone(),
                objects: 0,
                folders: 0,
            };
            self.needs.insert(at, need);
            at
        });
        let Need { objects, folders, .. } = &mut self.needs[at];
        *if place.is_of_folder(record.object_id()) { folders } else { objects } += 1;
    }
}

fn order(version: &KeyVersion) -> (&str, [u8; 16], u32, [u8; 16]) {
    (version.name(), version.key_id(), version.number(), version.id())
}

/// A detached wrap is counted in its own right, so its body only has to have it.
fn record(stored: Stored) -> Option<KeyRecord> {
    match stored {
        Stored::Whole(wrap) | Stored::Wrap(wrap) => Some(KeyRecord::Wrap(wrap)),
        Stored::Named(salt) => Some(KeyRecord::Salt(salt)),
        Stored::Body(_) => None,
    }
}
