use std::fs::{self, Metadata};
use std::io::{BufReader, BufWriter, Cursor, Write};
use std::os::unix::ffi::OsStringExt;

use quorate_client::Client;
use quorate_envelope::{CHUNK_LEN, Head, Wrap};
use quorate_fs::{self as files, PUBLIC};
use rayon::prelude::*;
use tokio::runtime::Handle;

use crate::disk::{Old, Slot, Staged};
use crate::error::{At, Cause, Error};
use crate::irreplaceable::Irreplaceable;
use crate::keying::{GROUP_LEN, KeyRecord, Keying, Sealer};
use crate::output::Output;
use crate::place::{Input, Kind};
use crate::transfer::{Done, Pair, Totals, Transfer, threads};
use crate::tree::{self, Direction};
use crate::{changed, names};

/// Enough for a small object to take one write.
const BUFFER_LEN: usize = 8 << 10;

/// How to encrypt.
#[derive(Clone, Copy, Default)]
pub struct Encrypting<'a> {
    /// Puts each wrap in a file of its own, as is always done in S3, where part of an object cannot
    /// be changed.
    pub detach: bool,
    /// Passes over a file whose object is of its present state.
    pub only_changed: bool,
    /// Tells whether such an object, at a later version than the recipient's, will open. An OPRF key
    /// must be from this client.
    pub client: Option<&'a Client>,
}

/// An object that is made from a file, a link or a folder keeps its attributes.
pub fn encrypt(transfer: &Transfer, keying: &Keying, how: Encrypting) -> Result<Totals, Error> {
    let Transfer { from, to, .. } = transfer;
    let is_named = matches!(keying, Keying::Named(_));
    if how.detach && is_named {
        let problem = "an object under an OPRF key has no wrap to detach";
        return Err(Cause::refused(problem, "leave out --detach").at(to));
    }
    let detach = how.detach || to.is_bucket();
    let how = Encrypting { detach, ..how };
    if how.only_changed && from.path().is_none() {
        return Err(
            Cause::refused("--changed is for files", "give --in a file or a folder").at(from)
        );
    }
    let (version, runtime) = (keying.version()?, Handle::current());
    let is_due = |pair: &Pair| !how.only_changed || !changed::is_current(pair, &version, how);
    if let Some(pair) = transfer.single()? {
        if pair.to.is_stream() && (detach || how.only_changed) {
            let what = if detach { "a detached wrap" } else { "--changed" };
            return Err(Cause::refused(format!("{what} needs a file"), "give --out one").at(to));
        } else if is_named && to.is_folder() {
            // In a tree, it would replace an object with one that does not open there.
            let advice = "give --out the object itself, and --context its whole name";
            return Err(Cause::refused(
                "it is a folder, and one named object is to be written",
                advice,
            )
            .at(to));
        }
        return pair.finish(match is_due(&pair) {
            true => write(&pair, keying.sealers(&[&pair], &runtime)?.remove(0), detach),
            false => Ok(Done::Unchanged),
        });
    }
    how.client.inspect(|client| client.wait_when_limited());
    tree::transfer(transfer, Direction::Encrypt, |pairs, results| {
        let sift = |pair: &&Pair| {
            let is_due = is_due(pair);
            if !is_due {
                results.add(pair, Ok(Done::Unchanged));
            }
            is_due
        };
        let due: Vec<_> = pairs.par_iter().filter(sift).collect();
        due.par_chunks(GROUP_LEN).try_for_each(|group| {
            let each = group.par_iter().zip(keying.sealers(group, &runtime)?);
            each.for_each(|(pair, sealer)| results.add(pair, write(pair, sealer, detach)));
            Ok(())
        })
    })
}

/// S3 lets a name be both an object and a folder, but a tree with such a name cannot be decrypted.
fn check_kind(pair: &Pair) -> Result<(), Cause> {
    let Some(object) = pair.to.place.as_object().filter(|_| pair.name.is_some()) else {
        return Ok(());
    };
    let clashes = match (pair.kind, object.key().rsplit_once('/')) {
        (Kind::Folder, Some((folder, _))) => object.with_key(folder)?.exists(),
        (Kind::Folder, None) => Ok(false),
        _ => object.is_prefix(),
    };
    // A writer that may not read the bucket cannot tell.
    if clashes.is_ok_and(|clashes| clashes) {
        let problem = "the store has a file where the source now has a folder, or the reverse";
        return Err(Cause::refused(problem, "delete the old one from the store"));
    }
    Ok(())
}

fn write(pair: &Pair, mut sealer: Sealer, detach: bool) -> Result<Done, Cause> {
    let (to, input, record) = (&pair.to, read(pair)?, sealer.record());
    let must_sync = pair.must_sync(input.len);
    let stamp = input.file.as_ref().filter(|_| pair.from.path().is_some()).and_then(changed::stamp);
    if let Some(stamp) = stamp {
        changed::wait_for_next_tick(&stamp);
        sealer = sealer.of_file(stamp);
    }
    check_kind(pair).at(&to.place)?;
    let old = to.old().at(&to.place)?;
    to.check_loss(old.as_ref(), Some(Irreplaceable::Object), None).at(&to.place)?;
    let mut metered = pair.create(input.len, PUBLIC)?;
    let mut staged_wrap = None;
    match (&mut metered.output, &to.slot) {
        (Output::Object(upload), _) => {
            match &record {
                KeyRecord::Wrap(wrap) => upload.put_wrap(wrap).at(&to.place)?,
                KeyRecord::Salt(salt) => upload.describe(salt),
            }
            upload.stamp =
                stamp.map(|it| hex::encode(it.digest(record.object_id(), record.context(pair))));
        }
        (Output::File(file, _), Some(slot)) => {
            inherit(file, old.as_ref()).at(&to.place)?;
            if let (KeyRecord::Wrap(wrap), true) = (&record, detach) {
                staged_wrap = Some(stage_wrap(slot, wrap, old.as_ref(), must_sync).at(&to.place)?);
            }
        }
        _ => {}
    }

    let threads = threads(input.len);
    // The ring of threads writes whole batches, and a stream's header should not wait for one.
    let output = BufWriter::with_capacity(if threads.is_some() { 0 } else { BUFFER_LEN }, metered);
    let mut encryptor = sealer.start(output, pair, detach).at(&to.place)?;
    let output = match threads {
        Some(threads) => {
            encryptor.finish_from(input.bytes, threads).map_err(|it| pair.blame(it))?
        }
        None => {
            let len = input.len.unwrap_or_default().clamp(512, CHUNK_LEN as u64) as usize;
            pair.copy(BufReader::with_capacity(len, input.bytes), &mut encryptor)?;
            encryptor.finish().at(&to.place)?
        }
    };
    let mut commit = output.into_parts().0.output.finish(must_sync).at(&to.place)?;
    if let Some((commit, slot)) = commit.as_mut().zip(to.slot.as_ref()) {
        commit.wrap = staged_wrap;
        if let Some(Ok(Head::Body(body))) = old.map(|old| Head::read(&old.start[..])) {
            commit.old_wraps = names::wraps(&slot.name, body.object_id()).collect();
        }
    }
    Ok(Done::Written(commit))
}

/// A link's plaintext is its target, and a folder has none.
fn read(pair: &Pair) -> Result<Input, Cause> {
    let made = |file: Metadata, bytes: Vec<u8>| Input {
        len: Some(bytes.len() as u64),
        bytes: Box::new(Cursor::new(bytes)),
        file: Some(file),
    };
    Ok(match (pair.kind, pair.from.path()) {
        (Kind::Link, Some(path)) => {
            made(fs::symlink_metadata(path)?, fs::read_link(path)?.into_os_string().into_vec())
        }
        (Kind::Folder, Some(path)) => made(fs::metadata(path)?, Vec::new()),
        _ => pair.open()?,
    })
}

fn stage_wrap(
    body: &Slot,
    wrap: &Wrap,
    old: Option<&Old>,
    must_sync: bool,
) -> Result<Staged, Cause> {
    let name = names::wrap(&body.name, wrap.object_id(), body.folder.max_name_len);
    let (mut file, staged) = body.beside(name).create(PUBLIC)?;
    inherit(&file, old)?;
    file.write_all(&wrap.to_bytes())?;
    Ok(staged.close(file, must_sync)?.main)
}

/// An object that is replaced lends its owner and mode.
fn inherit(file: &fs::File, old: Option<&Old>) -> std::io::Result<()> {
    old.map_or(Ok(()), |old| files::set_mode(file, old.lend(file)?))
}
