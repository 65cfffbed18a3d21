//! The records of certificates that outlive their part of the log.
//!
//! Or a thief could hide what it had issued by filling the log, and a busy node would do so unasked.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use quorate_fs::{self as disk, At, FileError};

use crate::Line;
use crate::files;

/// Where the log in `folder` keeps them, in files like its own.
pub(crate) fn folder_in(folder: &Path) -> PathBuf {
    folder.join("kept")
}

/// Copies the lines of a file that are about certificates which have yet to expire. The copy is
/// named for that file, and for the Unix time at which the last of them does.
pub(crate) fn copy_from(folder: &Path, file: &Path) -> Result<(), FileError> {
    let (all, now) = (fs::read(file).at(file)?, quorate_wire::unix_time());
    let (mut kept, mut last_end) = (String::new(), 0);
    for line in String::from_utf8_lossy(&all).split_inclusive('\n') {
        if let Some(end) = end_of_certificate(line).filter(|end| *end >= now) {
            kept += line;
            last_end = last_end.max(end);
        }
    }
    if kept.is_empty() {
        return Ok(());
    }
    let (folder, seq) = (folder_in(folder), files::first_seq(file).unwrap_or_default());
    disk::create_private_dir(&folder)?;
    disk::write(&folder.join(format!("{seq:016}-{last_end}.jsonl")), kept.as_bytes(), disk::PRIVATE)
}

/// Deletes the copies in which every certificate has expired, and gives the length of the rest.
pub(crate) fn tidy(folder: &Path) -> u64 {
    let end = |file: &Path| file.file_stem()?.to_str()?.split_once('-')?.1.parse::<u64>().ok();
    let remaining_len = |file: PathBuf| {
        if end(&file).is_some_and(|end| end < quorate_wire::unix_time()) {
            let _ = fs::remove_file(&file);
        }
        fs::metadata(file).map_or(0, |metadata| metadata.len())
    };
    files::list(&folder_in(folder)).into_iter().flatten().map(remaining_len).sum()
}

fn end_of_certificate(line: &str) -> Option<u64> {
    let line: Line = line.contains(r#""issued":"#).then(|| serde_json::from_str(line).ok())??;
    let end = line.entry.issued.filter(|it| it.kind.is_certificate())?.not_after?;
    let end = humantime::parse_rfc3339(&end).ok()?.duration_since(SystemTime::UNIX_EPOCH);
    end.ok().map(|end| end.as_secs())
}
