//! Telling, without the key, whether an object is of a file's present state.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::thread::sleep;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use quorate_client::VersionState;
use quorate_envelope::{Attributes, FileKind, Head, KeyVersion, MAX_HEAD_LEN, Stamp};

use crate::bucket::Probe;
use crate::encrypt::Encrypting;
use crate::keying::KeyRecord;
use crate::place::{Kind, Place};
use crate::transfer::Pair;

/// The kernel dates files by a clock that ticks at least every 10 ms.
const TICK: Duration = Duration::from_millis(12);
/// That of a file system which keeps no fractions of a second, such as FAT.
const COARSE_TICK: Duration = Duration::from_secs(2);

/// Gives `None` for a pipe or a device.
pub(crate) fn stamp(file: &Metadata) -> Option<Stamp> {
    let (kind, len) = match file.file_type() {
        kind if kind.is_file() => (FileKind::File, file.len()),
        kind if kind.is_symlink() => (FileKind::Link, file.len()),
        kind if kind.is_dir() => (FileKind::Folder, 0),
        _ => return None,
    };
    let (mode, modified) =
        ((file.mode() & 0o7777) as u16, (file.mtime(), file.mtime_nsec() as u32));
    let attributes = Attributes { kind, mode, user: file.uid(), group: file.gid(), modified };
    Some(Stamp { attributes, len, changed: (file.ctime(), file.ctime_nsec() as u32) })
}

/// A second write within one tick leaves a file's times as they are. Reading only after that tick
/// means that every write is either read or shows in the next stamp.
pub(crate) fn wait_for_next_tick(Stamp { attributes, changed: (seconds, nanos), .. }: &Stamp) {
    let tick = if *nanos == 0 { COARSE_TICK } else { TICK };
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let age = now.checked_sub(Duration::new((*seconds).try_into().unwrap_or(0), *nanos));
    if let Some(age) = age.filter(|age| *age < tick && attributes.kind == FileKind::File) {
        sleep(tick - age);
    }
}

/// Whether the output is a whole object of the input as it is now, under the version `ours`
/// or a later one. In any doubt it is not, and writing it again tells what is wrong.
pub(crate) fn is_current(pair: &Pair, ours: &KeyVersion, how: Encrypting) -> bool {
    // A restored cluster reuses numbers, so a higher one may be of a version that it never had.
    let is_held = |version: &KeyVersion| {
        let state = how.client.map(|client| client.version_state(version));
        matches!(state, None | Some(VersionState::Held | VersionState::UnknownKey))
    };
    record_if_unchanged(pair, how.detach).as_ref().map(KeyRecord::version).is_some_and(|theirs| {
        theirs.key_id() == ours.key_id()
            && (theirs.id() == ours.id() || theirs.number() > ours.number() && is_held(theirs))
    })
}

fn record_if_unchanged(pair: &Pair, detach: bool) -> Option<KeyRecord> {
    let (path, to) = (pair.from.path()?, &pair.to);
    let is_root = pair.name.is_none() || pair.kind == Kind::Folder;
    let source =
        stamp(&if is_root { fs::metadata(path) } else { fs::symlink_metadata(path) }.ok()?)?;
    if let Some(object) = to.place.as_object() {
        let (found, digest) = object.stamp()?;
        let record = match found {
            Probe::Body(mut wraps) => KeyRecord::Wrap(Place::object(wraps.pop()?).wrap().ok()?),
            Probe::Named(salt) => KeyRecord::Salt(salt),
            Probe::Start(_) => return None,
        };
        let expected = source.digest(record.object_id(), record.context(pair));
        return (digest == hex::encode(expected)).then_some(record);
    }
    let old = to.slot.as_ref()?.old(MAX_HEAD_LEN).ok()??;
    let mut chunks = &old.start[..];
    let (record, body) = match Head::read(&mut chunks).ok()? {
        Head::Whole(wrap, body) if !detach => (KeyRecord::Wrap(wrap), body),
        Head::Body(body) if detach => {
            (KeyRecord::Wrap(to.place.detached_wrap(&body).ok()?.1), body)
        }
        Head::Named(salt, body) => (KeyRecord::Salt(salt), body),
        _ => return None,
    };
    let len = (old.start.len() - chunks.len()) as u64 + quorate_envelope::chunks_len(source.len);
    (len == old.metadata.len() && body.is_of(&source, record.context(pair))).then_some(record)
}
