//! The files of a log, and reading them in order.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use quorate_fs::{At, FileError};

pub(crate) const CHECKPOINT: &str = "checkpoint";
/// Far above the longest that a node writes.
pub(crate) const MAX_LINE_LEN: u64 = 1 << 20;

/// Where the node in `dir` keeps its log.
pub fn folder_of(dir: &Path) -> PathBuf {
    dir.join("audit")
}

/// A file is named for its first line, so that names sort as lines do.
pub(crate) fn starting_at(folder: &Path, seq: u64) -> PathBuf {
    folder.join(format!("{seq:016}.jsonl"))
}

pub(crate) fn first_seq(file: &Path) -> Option<u64> {
    file.file_stem()?.to_str()?.parse().ok()
}

/// The log's files, oldest first.
pub(crate) fn list(folder: &Path) -> Result<Vec<PathBuf>, FileError> {
    let paths = fs::read_dir(folder).at(folder)?.map(|entry| Ok(entry?.path()));
    let mut files: Vec<_> = paths.collect::<std::io::Result<_>>().at(folder)?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "jsonl"));
    files.sort();
    Ok(files)
}

/// A reader of a log's lines, unparsed, across all its files.
pub(crate) struct Lines {
    files: std::vec::IntoIter<PathBuf>,
    open: Option<BufReader<File>>,
    path: PathBuf,
    number: u64,
    line: Vec<u8>,
}

impl Lines {
    /// Starts at the oldest file in a log's folder.
    pub(crate) fn open(folder: &Path) -> Result<Self, FileError> {
        let files = list(folder)?.into_iter();
        Ok(Self { files, open: None, path: folder.into(), number: 0, line: Vec::new() })
    }

    /// The next line, without its line feed. What follows the last line feed of all is still being
    /// written.
    pub(crate) fn advance(&mut self) -> Result<Option<&[u8]>, FileError> {
        self.line.clear();
        loop {
            if let Some(file) = &mut self.open
                && file.take(MAX_LINE_LEN).read_until(b'\n', &mut self.line).at(&self.path)? > 0
            {
                self.number += 1;
                let is_last = self.files.len() == 0 && (self.line.len() as u64) < MAX_LINE_LEN;
                return Ok(self.line.strip_suffix(b"\n").or((!is_last).then_some(&self.line)));
            }
            let Some(next) = self.files.next() else { return Ok(None) };
            self.open = Some(BufReader::new(File::open(&next).at(&next)?));
            (self.path, self.number) = (next, 0);
        }
    }

    /// The file and number of the latest line.
    pub(crate) fn place(&self) -> String {
        format!("{}, line {}", self.path.display(), self.number)
    }
}
