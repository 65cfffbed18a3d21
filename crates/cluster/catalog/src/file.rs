//! A ledger on disk: a line that names the format, then records, each behind its length.
//!
//! A record is a signed change, the hash of one that has been confirmed, or the hash of the head.
//! In version 1 each is a bare signed change, and the head follows from their order.

mod cache;

use std::collections::BTreeSet;
use std::fs::{self, OpenOptions};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use prost::Message;
use quorate_fs::{At, FileError};

pub use self::cache::LedgerCache;
use super::ledger::{Graph, Trust};
use super::{ChangeError, ChangeHash, Ledger, MAX_CHANGE_LEN};
use crate::pb::ledger_record::Kind;
use crate::pb::{LedgerRecord, SignedChange};

const FORMAT: &[u8] = b"quorate-catalog ";
const HEADER_V1: &[u8] = b"quorate-catalog 1\n";
const HEADER: &[u8] = b"quorate-catalog 2\n";
const MAX_RECORD_LEN: usize = MAX_CHANGE_LEN + 8;

/// A node's copy, which it only appends to.
#[derive(Debug)]
pub struct LedgerFile {
    path: PathBuf,
    saved: Saved,
    /// `None` for a file of version 1, which is rewritten when there is something to add.
    saved_len: Option<usize>,
}

#[derive(Debug, Default)]
struct Saved {
    changes: usize,
    head: Option<ChangeHash>,
    confirmed: BTreeSet<ChangeHash>,
}

impl LedgerFile {
    /// Writes the whole ledger, in place of any file at `path`.
    pub fn create(path: &Path, ledger: &Ledger) -> Result<Self, FileError> {
        let bytes = [HEADER, &Saved::default().news(ledger)].concat();
        quorate_fs::write(path, &bytes, quorate_fs::PUBLIC)?;
        Ok(Self { path: path.into(), saved: Saved::of(ledger), saved_len: Some(bytes.len()) })
    }

    /// Reads the file and verifies every change in it.
    pub fn open(path: &Path) -> Result<(Self, Ledger), FileError> {
        let (ledger, saved_len) = read(path, Trust::None)?;
        Ok((Self { path: path.into(), saved: Saved::of(&ledger), saved_len }, ledger))
    }

    /// Reads a client's copy. Its signatures were checked before it was written, and whoever can
    /// alter it can as well replace its first change, so they are not checked on every command.
    pub fn read_cache(path: &Path) -> Result<Ledger, FileError> {
        Ok(read(path, Trust::OwnCache)?.0)
    }

    /// Makes what has happened since the last success durable.
    pub fn save(&mut self, ledger: &Ledger) -> Result<(), FileError> {
        let bytes = self.saved.news(ledger);
        if bytes.is_empty() {
            return Ok(());
        }
        let Some(saved_len) = self.saved_len else {
            *self = Self::create(&self.path, ledger)?;
            return Ok(());
        };
        let append = || {
            let file = OpenOptions::new().write(true).open(&self.path)?;
            file.set_len(saved_len as u64)?;
            file.write_all_at(&bytes, saved_len as u64)?;
            file.sync_data()
        };
        append().at(&self.path)?;
        (self.saved, self.saved_len) = (Saved::of(ledger), Some(saved_len + bytes.len()));
        Ok(())
    }
}

impl Saved {
    fn of(ledger: &Ledger) -> Self {
        let (changes, head) = (ledger.changes().len(), Some(ledger.catalog().head));
        Self { changes, head, confirmed: ledger.confirmed().collect() }
    }

    /// The records that bring a file up to date.
    fn news(&self, ledger: &Ledger) -> Vec<u8> {
        let changes = ledger.changes().skip(self.changes).cloned().map(Kind::Change);
        let confirmed = ledger.confirmed().filter(|hash| !self.confirmed.contains(hash));
        let head = Some(ledger.catalog().head).filter(|head| self.head != Some(*head));
        let all = changes
            .chain(confirmed.map(|hash| Kind::Confirmed(hash.to_string())))
            .chain(head.map(|hash| Kind::Head(hash.to_string())));
        all.flat_map(|kind| LedgerRecord { kind: Some(kind) }.encode_length_delimited_to_vec())
            .collect()
    }
}

/// The ledger and, unless the file is of version 1, its length without an append that a crash cut
/// short.
fn read(path: &Path, trust: Trust) -> Result<(Ledger, Option<usize>), FileError> {
    let bytes = fs::read(path).at(path)?;
    let is_v1 = bytes.starts_with(HEADER_V1);
    let Some(mut rest) = bytes.strip_prefix(if is_v1 { HEADER_V1 } else { HEADER }) else {
        let why = match bytes.starts_with(FORMAT) {
            true => "written by a newer version of quorate",
            false => "not a catalog",
        };
        return Err(FileError::invalid(path, why));
    };
    let damaged = |at: usize, why: &dyn std::fmt::Display| {
        FileError::invalid(path, format!("cannot use change {at}: {why}"))
    };
    let (mut graph, mut saved) = (None::<Graph>, Saved::default());
    while !is_torn(rest) {
        let (at, hash) =
            (saved.changes, |text| ChangeHash::try_from(&hex::decode(text).ok()?[..]).ok());
        let record = match is_v1 {
            true => SignedChange::decode_length_delimited(&mut rest).ok().map(Kind::Change),
            false => LedgerRecord::decode_length_delimited(&mut rest).ok().and_then(|it| it.kind),
        };
        let unreadable = || damaged(at, &"it is damaged");
        match record.ok_or_else(unreadable)? {
            Kind::Head(text) => saved.head = Some(hash(text).ok_or_else(unreadable)?),
            Kind::Confirmed(text) => _ = saved.confirmed.insert(hash(text).ok_or_else(unreadable)?),
            Kind::Change(signed) => {
                let longer: Result<_, ChangeError> = match graph {
                    Some(graph) => graph.replay(signed, trust),
                    None => Graph::found(signed),
                };
                graph = Some(longer.map_err(|error| damaged(at, &error))?);
                saved.changes += 1;
            }
        }
    }
    let graph = graph.filter(|_| is_v1 || saved.head.is_some());
    let ledger = graph.and_then(|graph| Ledger::stored(graph, saved.head, saved.confirmed));
    let ledger = ledger.ok_or_else(|| damaged(saved.changes, &"it is missing"))?;
    Ok((ledger, (!is_v1).then_some(bytes.len() - rest.len())))
}

/// Whether `rest` is what a crash leaves of an append: nothing or its start, then perhaps unwritten
/// blocks. A whole record never ends in a zero, since it ends in text.
fn is_torn(rest: &[u8]) -> bool {
    let rest = &rest[..rest.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)];
    let mut body = rest;
    match prost::decode_length_delimiter(&mut body) {
        Ok(len) => len <= MAX_RECORD_LEN && len > body.len(),
        Err(_) => rest.len() < prost::length_delimiter_len(MAX_RECORD_LEN),
    }
}
