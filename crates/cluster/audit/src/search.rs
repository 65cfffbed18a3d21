//! Searches a log a page at a time, so that no one step takes much time or memory.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use quorate_fs::{At, FileError};
use quorate_wire::pb::{LogCursor, LogPage, LogQuery};

use crate::files::{self, MAX_LINE_LEN};
use crate::{Event, Line, kept};

/// A page ends once it holds this many bytes, or once that many have been searched for it.
pub(crate) const MAX_FOUND: usize = 1 << 20;
const MAX_SEARCHED: usize = 16 << 20;

/// The next page of the lines in `folder` that match `query`.
pub fn search(folder: &Path, query: &LogQuery) -> Result<LogPage, FileError> {
    let kept = kept::folder_in(folder);
    if query.kept && !kept.exists() {
        return Ok(LogPage::default());
    }
    let folder = if query.kept { &kept } else { folder };
    let (all, mut page) = (files::list(folder)?, LogPage::default());
    let (Some(first), Some(last)) = (all.first(), all.last()) else { return Ok(page) };
    let from = match &query.from {
        Some(from) => from.clone(),
        None => {
            page.pruned_before = pruned_before(first, query).filter(|_| !query.kept);
            let last_len = fs::metadata(last).at(last)?.len();
            LogCursor { file: name(first), offset: 0, last_file: name(last), last_len }
        }
    };
    // A cursor is the caller's, so its names only choose among the log's files.
    let start = all.iter().position(|file| name(file) == from.file);
    let start =
        start.ok_or_else(|| FileError::invalid(folder, "it was pruned during the search"))?;

    let (mut found, mut searched, mut text) = (0, 0, Vec::new());
    for (at, path) in all.iter().enumerate().skip(start) {
        let is_last = name(path) >= from.last_file;
        if !is_last && all.get(at + 1).is_some_and(|next| is_out_of_range(path, next, query)) {
            continue;
        }
        let mut offset = if at == start { from.offset } else { 0 };
        let left = if is_last { from.last_len.saturating_sub(offset) } else { u64::MAX };
        let mut reader = open_at(path, offset)?.take(left);
        loop {
            if found >= MAX_FOUND || searched >= MAX_SEARCHED {
                page.next = Some(LogCursor { file: name(path), offset, ..from });
                return Ok(page);
            }
            text.clear();
            let len = (&mut reader).take(MAX_LINE_LEN).read_until(b'\n', &mut text).at(path)?;
            let is_being_written = is_last && !text.ends_with(b"\n") && (len as u64) < MAX_LINE_LEN;
            if len == 0 || is_being_written {
                break;
            }
            match serde_json::from_slice(&text) {
                Ok(line) if matches(&line, query) => {
                    found += len;
                    page.lines.push(text.clone());
                }
                Err(_) if page.gap.is_none() => {
                    let file = name(path);
                    page.gap = Some(format!("{file} has a damaged line at byte {offset}"));
                }
                Ok(_) | Err(_) => {}
            }
            (offset, searched) = (offset + len as u64, searched + len);
        }
        if is_last {
            break;
        }
    }
    Ok(page)
}

fn matches(Line { time, entry, .. }: &Line, query: &LogQuery) -> bool {
    let mut callers = entry.caller.iter().flat_map(|names| names.split(','));
    let is_named = (query.key.is_none() || query.key == entry.key)
        && query.caller.as_ref().is_none_or(|wanted| callers.any(|name| name == wanted));
    // What was lost may have been of any key and caller.
    (is_named || entry.event == Event::Log && entry.outcome == "lost")
        && (!query.refusals || entry.event == Event::Refusal)
        && query.since.as_ref().is_none_or(|since| time >= since)
        && query.until.as_ref().is_none_or(|until| time < until)
}

/// Whether a file, which ends where the `next` begins, lies wholly before or after the times that
/// are asked for. One that ends before it begins saw the clock set back, and may hold any time.
fn is_out_of_range(file: &Path, next: &Path, query: &LogQuery) -> bool {
    let (Some(first), Some(next)) = (first_line(file), first_line(next)) else { return false };
    first.time <= next.time
        && (query.since.as_ref().is_some_and(|since| next.time < *since)
            || query.until.as_ref().is_some_and(|until| first.time >= *until))
}

fn pruned_before(oldest: &Path, query: &LogQuery) -> Option<String> {
    let Line { seq, time, .. } = first_line(oldest)?;
    (seq > 1 && query.since.as_ref().is_none_or(|since| *since < time)).then_some(time)
}

fn first_line(file: &Path) -> Option<Line> {
    let mut text = Vec::new();
    open_at(file, 0).ok()?.take(MAX_LINE_LEN).read_until(b'\n', &mut text).ok()?;
    serde_json::from_slice(&text).ok()
}

fn open_at(path: &Path, offset: u64) -> Result<BufReader<File>, FileError> {
    let mut file = File::open(path).at(path)?;
    file.seek(SeekFrom::Start(offset)).at(path)?;
    Ok(BufReader::new(file))
}

fn name(file: &Path) -> String {
    file.file_name().unwrap_or_default().to_string_lossy().into()
}
