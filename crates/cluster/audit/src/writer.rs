//! Appends to the log's files, starts new ones and deletes the oldest.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use quorate_fs::{self as disk, At, FileError};
use quorate_wire::Identity;

use crate::files::{self, CHECKPOINT, MAX_LINE_LEN};
use crate::line::{Hash, VERSION, hash};
use crate::{Checkpoint, Entry, Event, Line, kept};

const MAX_FILE_LEN: u64 = 64 << 20;
const MIN_FILES: u64 = 16;

pub(crate) struct Writer {
    folder: PathBuf,
    identity: Identity,
    pub(crate) max_len: u64,
    end: Option<End>,
    /// The length of the kept records, when it was last measured.
    kept_len: Option<u64>,
}

/// Where the next line goes.
struct End {
    path: PathBuf,
    file: File,
    len: u64,
    seq: u64,
    hash: Hash,
    checkpoint: File,
}

impl Writer {
    pub(crate) fn new(folder: PathBuf, identity: Identity, max_len: u64) -> Self {
        Self { folder, identity, max_len, end: None, kept_len: None }
    }

    /// Whether the records of unexpired certificates have outgrown the log itself.
    pub(crate) fn keeps_too_much(&mut self) -> bool {
        let known = self.kept_len.filter(|len| *len <= self.max_len);
        *self.kept_len.insert(known.unwrap_or_else(|| kept::tidy(&self.folder))) > self.max_len
    }

    /// Makes the entries durable, all or none, and then signs for them.
    pub(crate) fn append<'a>(
        &mut self,
        entries: impl Iterator<Item = &'a (SystemTime, Entry)>,
    ) -> Result<Checkpoint, FileError> {
        if self.end.is_none() {
            self.end = Some(End::find(&self.folder)?);
        }
        let end = self.end.as_mut().expect("just found");
        let mut doomed = Vec::new();
        if end.len >= MAX_FILE_LEN.min(self.max_len / MIN_FILES) {
            let path = files::starting_at(&self.folder, end.seq + 1);
            (end.file, end.path, end.len) = (open(&path)?, path, 0);
            doomed = excess(&self.folder, self.max_len)?;
            self.kept_len = None;
            doomed.iter().try_for_each(|(file, _)| kept::copy_from(&self.folder, file))?;
        }
        let notice = doomed.last().map(|(_, through)| {
            (
                SystemTime::now(),
                Entry { count: Some(*through), ..Entry::new(Event::Log, "prune", "ok") },
            )
        });
        end.write(
            entries
                .map(|(time, entry)| (*time, entry))
                .chain(notice.iter().map(|it| (it.0, &it.1))),
        )?;

        // These two can fail without undoing the lines, and the next call tries again.
        let checkpoint =
            Checkpoint::sign(&self.identity, end.seq, end.hash, quorate_wire::unix_time());
        let bytes = checkpoint.to_bytes();
        let _ = end
            .checkpoint
            .write_all_at(&bytes, 0)
            .and_then(|()| end.checkpoint.set_len(bytes.len() as u64));
        let _ = doomed.iter().try_for_each(|(file, _)| fs::remove_file(file));
        Ok(checkpoint)
    }
}

impl End {
    /// Finds where the log ends. If lines that were signed for are gone or changed, the chain goes
    /// on from the checkpoint, so that a restart hides nothing.
    fn find(folder: &Path) -> Result<Self, FileError> {
        disk::create_private_dir(folder)?;
        let (mut all, mut last) = (files::list(folder)?, None);
        let path = all.last().cloned().unwrap_or_else(|| files::starting_at(folder, 1));
        let file = open(&path)?;
        let (len, _) = last_line(&file).at(&path)?;
        while let (None, Some(path)) = (&last, all.pop()) {
            last = File::open(&path).and_then(|file| last_line(&file)).at(&path)?.1;
        }
        let signed = Checkpoint::read(folder).ok().map(|signed| (signed.seq, signed.hash));
        let (seq, hash) =
            last.into_iter().chain(signed).max_by_key(|(seq, _)| *seq).unwrap_or_default();
        Ok(Self { path, file, len, seq, hash, checkpoint: open(&folder.join(CHECKPOINT))? })
    }

    fn write<'a>(
        &mut self,
        entries: impl Iterator<Item = (SystemTime, &'a Entry)>,
    ) -> Result<(), FileError> {
        let (mut bytes, mut seq, mut prev) = (Vec::new(), self.seq, self.hash);
        for (time, entry) in entries {
            let (start, time) = (bytes.len(), humantime::format_rfc3339_millis(time).to_string());
            seq += 1;
            let line =
                Line { v: VERSION, seq, time, entry: entry.clone(), prev: hex::encode(prev) };
            serde_json::to_writer(&mut bytes, &line).expect("strings and numbers encode");
            prev = hash(&bytes[start..]);
            bytes.push(b'\n');
        }
        let len = self.len + bytes.len() as u64;
        // Cutting to length drops what a crash or a failed write left of a line.
        let written =
            self.file.write_all_at(&bytes, self.len).and_then(|()| self.file.set_len(len));
        if let Err(error) = written.and_then(|()| self.file.sync_data()) {
            let _ = self.file.set_len(self.len);
            return Err(error).at(&self.path);
        }
        (self.len, self.seq, self.hash) = (len, seq, prev);
        Ok(())
    }
}

fn open(path: &Path) -> Result<File, FileError> {
    let mut options = File::options();
    let file =
        options.read(true).write(true).create(true).truncate(false).mode(disk::PRIVATE).open(path);
    let folder = path.parent().expect("it is in the log's folder");
    file.and_then(|file| File::open(folder)?.sync_all().map(|()| file)).at(path)
}

/// The length of a file's whole lines, and the number and hash of the last if it can be read.
fn last_line(file: &File) -> io::Result<(u64, Option<(u64, Hash)>)> {
    let len = file.metadata()?.len();
    let start = len.saturating_sub(2 * MAX_LINE_LEN);
    let mut tail = vec![0; (len - start) as usize];
    file.read_exact_at(&mut tail, start)?;
    let Some(end) = tail.iter().rposition(|byte| *byte == b'\n') else { return Ok((start, None)) };
    let text = tail[..end].rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
    let line = serde_json::from_slice::<Line>(text).ok();
    Ok((start + end as u64 + 1, line.map(|line| (line.seq, hash(text)))))
}

/// The oldest files, without which the rest fit in `max_len`, each with the number of its last line.
fn excess(folder: &Path, max_len: u64) -> Result<Vec<(PathBuf, u64)>, FileError> {
    let all = files::list(folder)?;
    let len = |file: &PathBuf| fs::metadata(file).map_or(0, |metadata| metadata.len());
    let mut total: u64 = all.iter().map(len).sum();
    let doom = |pair: &[PathBuf]| {
        let was_over = total > max_len;
        total = total.saturating_sub(len(&pair[0]));
        was_over.then_some((pair[0].clone(), files::first_seq(&pair[1])?.saturating_sub(1)))
    };
    Ok(all.windows(2).map_while(doom).collect())
}
