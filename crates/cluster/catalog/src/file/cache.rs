//! A client's copy of the ledger, which several processes may write.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::SystemTime;

use quorate_fs::FileError;

use super::{HEADER, Saved};
use crate::Ledger;

/// One ledger's writer of such a copy. It appends for as long as no other process has written there.
#[derive(Debug)]
pub struct LedgerCache {
    path: PathBuf,
    last: Option<(Saved, Stamp)>,
}

/// A file's inode, length and time of modification.
type Stamp = (u64, u64, SystemTime);

impl LedgerCache {
    /// Nothing is read or written yet.
    pub fn new(path: PathBuf) -> Self {
        Self { path, last: None }
    }

    /// Makes the file hold `ledger`, durably.
    pub fn save(&mut self, ledger: &Ledger) -> Result<(), FileError> {
        let last = self.last.take();
        let mut stamp = last.and_then(|(saved, stamp)| self.append(stamp, &saved.news(ledger)));
        if stamp.is_none() {
            let bytes = [HEADER, &Saved::default().news(ledger)].concat();
            quorate_fs::write(&self.path, &bytes, quorate_fs::PUBLIC)?;
            stamp = self.recognise(&bytes);
        }
        self.last = stamp.map(|stamp| (Saved::of(ledger), stamp));
        Ok(())
    }

    /// A reader takes an append that is under way for one that a crash has cut short.
    fn append(&self, expected: Stamp, bytes: &[u8]) -> Option<Stamp> {
        let mut file = File::options().append(true).open(&self.path).ok()?;
        file.try_lock().ok()?;
        if stamp_of(&file)? != expected {
            return None;
        }
        file.write_all(bytes).and_then(|()| file.sync_data()).ok()?;
        stamp_of(&file)
    }

    /// The file's stamp, unless another process has already put something else in its place.
    fn recognise(&self, written: &[u8]) -> Option<Stamp> {
        let (mut file, mut found) = (File::open(&self.path).ok()?, Vec::new());
        let stamp = stamp_of(&file)?;
        file.read_to_end(&mut found).ok()?;
        (found == written).then_some(stamp)
    }
}

fn stamp_of(file: &File) -> Option<Stamp> {
    let metadata = file.metadata().ok()?;
    Some((metadata.ino(), metadata.len(), metadata.modified().ok()?))
}
