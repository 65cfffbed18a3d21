//! Transferring a tree: each batch is written while the one before it is synced and named.

use std::fs;
use std::mem::take;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use quorate_envelope::Attributes;

use crate::batch;
use crate::disk::{Commit, OutputTree, Slot, Trust, Writer};
use crate::error::{At, Cause, Error};
use crate::names::{self, FOLDER_OBJECT};
use crate::output::Target;
use crate::place::{Entry, Kind, Place};
use crate::survey::Survey;
use crate::transfer::{Done, Pair, Totals, Transfer};

/// Each stays open until its files are named, and a process may have only 1,024 descriptors.
const MAX_FOLDERS_IN_A_BATCH: usize = 256;

#[derive(Clone, Copy)]
pub(crate) enum Direction<'a> {
    Encrypt,
    Decrypt(Trust, &'a Survey<'a>),
}

/// Takes what became of each pair, on any thread.
#[derive(Default)]
pub(crate) struct Results {
    totals: Mutex<Totals>,
    /// Outputs that wait for a sync, each with whether it is counted.
    unsynced: Mutex<Vec<(Commit, bool)>>,
    folders: Mutex<Vec<(PathBuf, Attributes)>>,
}

struct Job<'a> {
    transfer: &'a Transfer<'a>,
    direction: Direction<'a>,
    /// Resolved, if the input lies inside the output.
    roots: Option<[Place; 2]>,
    /// Absent for S3.
    folders: Option<OutputTree>,
    results: Results,
}

/// Has `work` deal with each batch of pairs.
pub(crate) fn transfer(
    transfer: &Transfer,
    direction: Direction,
    work: impl Fn(&[Pair], &Results) -> Result<(), Error> + Sync,
) -> Result<Totals, Error> {
    let Transfer { from, to, observer, .. } = transfer;
    if to.is_stream() {
        return Err(Cause::refused("it is a tree", "give --out a folder or a URL").at(from));
    }
    let roots = [from.resolved().at(from)?, to.resolved().at(to)?];
    keep_out(&roots[0], &roots[1]).at(to)?;
    let may_unlock = matches!(direction, Direction::Decrypt(..));
    let folders = roots[1].path().map(|root| OutputTree::open(root, may_unlock));
    let (folders, results) = (folders.transpose().at(to)?, Results::default());
    let roots = roots[1].contains(&roots[0]).then_some(roots);
    let mut job = Job { transfer, direction, roots, folders, results };

    let walked = batch::for_each(from, *observer, |entries| job.batch(entries, &work));
    let committed = job.commit(take(&mut job.results.unsynced.lock().unwrap()));
    let Job { folders, results, .. } = job;
    let trust = if let Direction::Decrypt(trust, _) = direction { trust } else { Trust::Modes };
    let restored = results.folders.into_inner().unwrap();
    let finished = folders.map_or(Ok(()), |it| it.finish(restored, trust, |it| observer.fail(it)));
    walked.and(committed).and(finished).map(|()| results.totals.into_inner().unwrap())
}

impl Results {
    pub(crate) fn add(&self, pair: &Pair, done: Result<Done, Cause>) {
        let is_counted = pair.kind != Kind::Folder;
        match done {
            Ok(Done::PassedOver) => return,
            Ok(Done::Written(Some(commit))) if !commit.is_synced => {
                self.unsynced.lock().unwrap().push((commit, is_counted));
            }
            Ok(Done::Written(commit)) => match commit.map_or(Ok(()), Commit::alone) {
                Ok(()) => self.totals.lock().unwrap().written += u64::from(is_counted),
                Err(error) => pair.observer.fail(error),
            },
            Ok(Done::Unchanged) => self.totals.lock().unwrap().unchanged += u64::from(is_counted),
            Ok(Done::Folder(attributes)) => {
                let folder = pair.name.as_deref().and_then(Path::parent).map(PathBuf::from);
                self.folders.lock().unwrap().extend(folder.map(|it| (it, attributes)));
            }
            Err(cause) => pair.observer.fail(cause.at(&pair.from)),
        }
        if is_counted {
            pair.observer.advance();
        }
    }
}

impl<'a> Job<'a> {
    fn batch(
        &mut self,
        mut entries: Vec<Entry>,
        work: &(impl Fn(&[Pair], &Results) -> Result<(), Error> + Sync),
    ) -> Result<(), Error> {
        if let Direction::Decrypt(_, survey) = self.direction {
            survey.begin_batch(&mut entries);
        }
        let opened = |job: &Self| job.folders.as_ref().map_or(0, |it| it.opened);
        let mut entries = entries.into_iter().peekable();
        while entries.peek().is_some() {
            let (mut pairs, limit) = (Vec::new(), opened(self) + MAX_FOLDERS_IN_A_BATCH);
            while let Some(entry) = entries.next_if(|_| opened(self) < limit) {
                match self.pair(&entry) {
                    Ok(pair) => pairs.extend(pair),
                    Err(cause) => self.transfer.observer.fail(cause.at(&entry.place)),
                }
            }
            let earlier = take(&mut *self.results.unsynced.lock().unwrap());
            let (committed, worked) =
                rayon::join(|| self.commit(earlier), || work(&pairs, &self.results));
            committed.and(worked)?;
        }
        Ok(())
    }

    fn commit(&self, unsynced: Vec<(Commit, bool)>) -> Result<(), Error> {
        let Some(folders) = self.folders.as_ref().filter(|_| !unsynced.is_empty()) else {
            return Ok(());
        };
        let (commits, counted): (Vec<_>, Vec<_>) = unsynced.into_iter().unzip();
        let sync = || folders.file_systems.sync();
        sync()?;
        for (named, is_counted) in Commit::all(commits, sync)?.into_iter().zip(counted) {
            match named {
                Ok(()) => self.results.totals.lock().unwrap().written += u64::from(is_counted),
                Err(error) => self.transfer.observer.fail(error),
            }
        }
        Ok(())
    }

    /// Makes the folder that the entry's output needs, and gives its pair if it has one.
    fn pair(&mut self, entry: &Entry) -> Result<Option<Pair<'a>>, Cause> {
        let Entry { place, name, kind } = entry;
        let Transfer { to, binding, observer, .. } = self.transfer;
        let is_encrypting = matches!(self.direction, Direction::Encrypt);
        let mut output = if is_encrypting { names::escape(name) } else { names::unescape(name) };
        let mut mode = 0;
        match kind {
            // One that this host has not made may be the user's own, and so is kept.
            _ if matches!(entry.writer(), Some(Writer::Running | Writer::Ended)) => {
                observer.warn(Cause::refused("it is an unfinished output", "delete it").at(place));
                return Ok(None);
            }
            Kind::File => {}
            Kind::Link if is_encrypting => {}
            Kind::Folder => {
                output.push(FOLDER_OBJECT);
                // The names in a private folder stay private in the store.
                if let Some(path) = place.path().filter(|_| is_encrypting) {
                    mode = fs::metadata(path)?.mode() & 0o777;
                }
            }
            Kind::Special if is_encrypting => {
                let advice = "to keep pipes, sockets and devices, encrypt a tar archive";
                return Err(Cause::refused("it is a special file", advice));
            }
            Kind::Link | Kind::Special => {
                let advice = "a link is not followed, so decrypt what it leads to by itself";
                return Err(Cause::refused("it is a symbolic link or a special file", advice));
            }
        }
        if let Some([from_root, to_root]) = &self.roots {
            keep_out(from_root, &to_root.join(&output)?)?;
        }
        let to = to.join(&output)?;
        let (parent, last) = output.parent().zip(output.file_name()).ok_or_else(nameless)?;
        let folder = self.folders.as_mut().map(|it| it.enter(parent, mode)).transpose().at(&to)?;
        let slot = folder.map(|folder| Slot { folder, name: last.into() });

        let kind = match kind {
            // Only a folder on disk has attributes to encrypt.
            Kind::Folder if !is_encrypting || place.is_bucket() => return Ok(None),
            Kind::File if !is_encrypting && names::is_folder_object(name) => Kind::Folder,
            other => *other,
        };
        let stored_name = if is_encrypting { &output } else { name };
        let (context, object_name) =
            (binding.context(stored_name), binding.object_name(stored_name));
        let (from, to) = (place.clone(), Target { place: to, slot });
        Ok(Some(Pair {
            from,
            kind,
            to,
            context,
            object_name,
            name: Some(output),
            observer: *observer,
        }))
    }
}

/// Refuses an output inside the tree that is being read.
fn keep_out(root: &Place, output: &Place) -> Result<(), Cause> {
    match root.contains(output) {
        true => Err(Cause::refused("the output is inside the input", "give --out a place outside")),
        false => Ok(()),
    }
}

fn nameless() -> Cause {
    Cause::refused("it has no name that a file can have", "rename it")
}
