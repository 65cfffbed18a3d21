//! Checks a log against its own hashes, its checkpoint and those that other nodes hold.

use std::collections::BTreeMap;
use std::path::Path;

use quorate_catalog::timestamp;
use quorate_fs::FileError;
use quorate_wire::printable;
use serde::Serialize;

use crate::files::Lines;
use crate::line::{Hash, VERSION, hash};
use crate::{Checkpoint, Event, Line};

/// Seconds by which a line may be older than the checkpoint before it, for a slow disk or a clock.
const MAX_DELAY: u64 = 300;

/// How far a log that has no flaw is vouched for.
#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct Soundness {
    /// Lines before this one were pruned by the node.
    pub first: u64,
    /// The time of that line.
    pub since: String,
    pub last: u64,
    pub signed_through: u64,
    /// 0 if no other node has witnessed any.
    pub witnessed_through: u64,
    /// Entries that the node could not write.
    pub lost: u64,
}

/// Why a log does not verify.
#[derive(Debug, thiserror::Error)]
pub enum Flaw {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{0}: it is not a line of the audit log")]
    Garbled(String),
    #[error("{0}: it was written by a newer version of quorate")]
    Newer(String),
    #[error(
        "{place}: entry {found} stands where {expected} should, so lines were removed or reordered"
    )]
    OutOfPlace { place: String, expected: u64, found: u64 },
    #[error("{0}: this line or the one before it was edited")]
    Edited(String),
    #[error(
        "{0}: this line is not the one that the node signed for, so it or the log before it was rewritten"
    )]
    Rewritten(String),
    #[error("{0}: this line is older than lines that were pruned, so the log was renumbered")]
    Renumbered(String),
    #[error(
        "the log starts at entry {first}, and the node has pruned only {pruned}, so lines were removed"
    )]
    Beheaded { first: u64, pruned: u64 },
    #[error(
        "the log ends at entry {last}, and the node has signed for {signed}, so its tail was cut off"
    )]
    CutOff { last: u64, signed: u64 },
}

/// `own` is the folder's checkpoint. Get it and the `witnessed` ones first, since a log may grow.
pub fn verify(
    folder: &Path,
    own: &Checkpoint,
    witnessed: &[Checkpoint],
) -> Result<Soundness, Flaw> {
    let mut signed = BTreeMap::<u64, Vec<Hash>>::new();
    witnessed.iter().chain([own]).for_each(|it| signed.entry(it.seq).or_default().push(it.hash));

    let (mut lines, mut sound) = (Lines::open(folder)?, Soundness::default());
    let (mut prev, mut pruned) = (None, 0);
    while let Some(text) = lines.advance()? {
        let (own_hash, line) = (hash(text), serde_json::from_slice::<Line>(text));
        let Line { v, seq, time, entry, prev: claimed } =
            line.map_err(|_| Flaw::Garbled(lines.place()))?;
        if v > VERSION {
            return Err(Flaw::Newer(lines.place()));
        } else if prev.is_none() {
            let pruned = witnessed.iter().filter(|it| it.seq < seq).map(|it| it.unix_time).max();
            if pruned.is_some_and(|signed| time < timestamp(signed.saturating_sub(MAX_DELAY))) {
                return Err(Flaw::Renumbered(lines.place()));
            }
            (sound.first, sound.since) = (seq, printable(&time));
        } else if Some(seq) != sound.last.checked_add(1) {
            return Err(Flaw::OutOfPlace {
                place: lines.place(),
                expected: sound.last.saturating_add(1),
                found: seq,
            });
        }
        if prev.is_some_and(|prev| hex::encode(prev) != claimed) {
            return Err(Flaw::Edited(lines.place()));
        } else if signed.get(&seq).is_some_and(|hashes| hashes.iter().any(|it| *it != own_hash)) {
            return Err(Flaw::Rewritten(lines.place()));
        }
        let count = entry.count.filter(|_| entry.event == Event::Log).unwrap_or(0);
        match &*entry.operation {
            "prune" if seq <= own.seq => pruned = count,
            "write" => sound.lost = sound.lost.saturating_add(count),
            _ => {}
        }
        (prev, sound.last) = (Some(own_hash), seq);
    }

    let signed = signed.into_keys().max().unwrap_or(0);
    if sound.last < signed {
        return Err(Flaw::CutOff { last: sound.last, signed });
    } else if sound.first.saturating_sub(1) > pruned {
        return Err(Flaw::Beheaded { first: sound.first, pruned });
    }
    let seen = witnessed.iter().map(|it| it.seq).filter(|seq| *seq >= sound.first);
    Ok(Soundness { signed_through: signed, witnessed_through: seen.max().unwrap_or(0), ..sound })
}
