use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicBool, Ordering};

use quorate_client::{Client, Key};
use quorate_envelope::{self as envelope, Attributes, Body, DataKey, Decryptor, FileKind, Head};
use quorate_fs::PRIVATE;
use rayon::prelude::*;
use tokio::runtime::Handle;

use crate::batch;
use crate::disk::{Old, Trust};
use crate::error::{At, Cause, Error};
use crate::keying::{GROUP_LEN, KeyRecord, data_keys};
use crate::output;
use crate::place::{Input, Kind, Place, overwrites_input};
use crate::survey::Survey;
use crate::transfer::{Done, Pair, Totals, Transfer, threads};
use crate::tree::{self, Direction, Results};

/// Linux refuses a link's target from this length on.
const PATH_MAX: u64 = 4096;
const OWNER_EXECUTES: u32 = 0o100;

/// A part of the plaintext. What lies past the end is left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    /// The first byte of plaintext to give.
    pub offset: u64,
    /// How many bytes to give. `None` for all the rest.
    pub len: Option<u64>,
}

/// How to decrypt.
#[derive(Clone, Copy)]
pub struct Decrypting<'a> {
    /// The part of a lone object to give.
    pub span: Span,
    /// Which attributes to restore.
    pub trust: Trust,
    /// Refuses the objects of any other key, which others may be able to write.
    pub key: Option<&'a Key>,
}

/// A file appears only if all of the span is authentic, and a stream gets only chunks that are.
pub fn decrypt(transfer: &Transfer, client: &Client, how: Decrypting) -> Result<Totals, Error> {
    output::check_no_link(&transfer.to).at(&transfer.to)?;
    let (Decrypting { span, trust, .. }, runtime) = (how, Handle::current());
    if let Some(pair) = transfer.single()? {
        let (from, to) = (&pair.from, &pair.to.place);
        let mut input = pair.open().at(from)?;
        let (record, body) = how.parts(from, Head::read(&mut input.bytes).at(from)?).at(from)?;
        if from.wrap_beside(body.object_id()).is_ok_and(|it| it.is(to).unwrap_or(false)) {
            return Err(overwrites_input().at(to));
        }
        output::check_no_link(to).at(to)?;
        let context = record.context(&pair);
        let key = runtime.block_on(data_keys(client, &[(&pair, record)]))?.remove(0).at(from)?;
        return pair.finish(write(&pair, input, (&body, &key, context), span, trust));
    } else if span != Span::default() {
        return Err(
            Cause::refused("a tree has no byte range", "name one object").at(&transfer.from)
        );
    }

    client.wait_when_limited();
    let [has_wrapped, has_named] = [false; 2].map(AtomicBool::new);
    let (survey, has_met_one) = (Survey::new(&[], transfer.observer), AtomicBool::new(false));
    let work = |pairs: &[Pair], results: &Results| {
        has_met_one.fetch_or(!pairs.is_empty(), Ordering::Relaxed);
        let find = |pair| match how.find_record(pair, &survey) {
            Ok(Some(record)) => {
                let is_named = matches!(record, KeyRecord::Salt(_));
                let has_kind = if is_named { &has_named } else { &has_wrapped };
                has_kind.store(true, Ordering::Relaxed);
                Some((pair, record))
            }
            other => {
                results.add(pair, other.map(|_| Done::PassedOver));
                None
            }
        };
        let objects: Vec<_> = pairs.par_iter().filter_map(find).collect();
        objects.par_chunks(GROUP_LEN).try_for_each(|objects| {
            let keys = runtime.block_on(data_keys(client, objects))?;
            objects.par_iter().zip(keys).for_each(|((pair, record), key)| {
                results.add(pair, key.and_then(|key| reopen(pair, record, &key, trust)));
            });
            Ok(())
        })
    };
    let totals = tree::transfer(transfer, Direction::Decrypt(trust, &survey), work)?;
    survey.finish();
    if !has_met_one.into_inner() {
        batch::report_no_objects(&transfer.from, transfer.observer);
    } else if has_wrapped.into_inner() && has_named.into_inner() {
        let problem = "among its named objects are wrapped ones, which take no grant to write";
        let advice = "give --key to refuse those";
        transfer.observer.warn(Cause::refused(problem, advice).at(&transfer.from));
    }
    Ok(totals)
}

impl Decrypting<'_> {
    /// Gives `None` for a detached wrap, whose body is met in its own right.
    fn find_record(&self, pair: &Pair, survey: &Survey) -> Result<Option<KeyRecord>, Cause> {
        match pair.from.head()? {
            Head::Wrap(wrap) => survey.check_body(&pair.from, &wrap).map(|()| None),
            head => Ok(Some(self.parts(&pair.from, head)?.0)),
        }
    }

    fn parts(&self, place: &Place, head: Head) -> Result<(KeyRecord, Body), Cause> {
        let (record, body) = match head {
            Head::Named(salt, body) => (KeyRecord::Salt(salt), body),
            Head::Body(body) => (KeyRecord::Wrap(place.detached_wrap(&body)?.1), body),
            head => head.whole().map(|(wrap, body)| (KeyRecord::Wrap(wrap), body))?,
        };
        match self.key.filter(|key| key.id() != record.version().key_id()) {
            None => Ok((record, body)),
            Some(key) => Err(envelope::Error::OtherKey(key.name().into()).into()),
        }
    }
}

fn reopen(pair: &Pair, record: &KeyRecord, key: &DataKey, trust: Trust) -> Result<Done, Cause> {
    let mut input = pair.open()?.buffered();
    let body = match Head::read(&mut input.bytes)? {
        Head::Body(body) | Head::Named(_, body) => body,
        head => head.whole()?.1,
    };
    write(pair, input, (&body, key, record.context(pair)), Span::default(), trust)
}

fn write(
    pair: &Pair,
    Input { bytes, len, file: stored }: Input,
    (body, key, context): (&Body, &DataKey, &[u8]),
    span: Span,
    trust: Trust,
) -> Result<Done, Cause> {
    let (Pair { to, .. }, mut plaintext) = (pair, Decryptor::new(bytes, body, key, context)?);
    let attributes = plaintext.attributes();
    match (attributes.map(|it| (it.kind, it)), pair.kind) {
        (Some((FileKind::Folder, attributes)), Kind::Folder) => {
            return Ok(io::copy(&mut plaintext, &mut io::sink()).map(|_| Done::Folder(attributes))?);
        }
        (Some((FileKind::Folder, _)), _) => {
            let advice = "decrypt the tree that it is in, and leave its name as it was";
            return Err(Cause::refused("it holds the attributes of a folder", advice));
        }
        (Some((FileKind::Link, attributes)), _) => return link(pair, plaintext, attributes, trust),
        _ => {}
    }

    // Without attributes a file is private. Format 1 kept the right to run one in the store's mode.
    let stored = stored.filter(|_| pair.name.is_some() && attributes.is_none());
    let mode = PRIVATE | stored.map_or(0, |it| it.mode() & OWNER_EXECUTES);
    let (old, mut metered) = (to.old().at(&to.place)?, pair.create(len, mode)?);
    if to.place.is_bucket() {
        to.check_loss(None, None, None).at(&to.place)?;
    }
    match (span.offset, len) {
        (0, _) => {}
        (offset, Some(_)) => drop(plaintext.seek(SeekFrom::Start(offset))?),
        (offset, None) => drop(io::copy(&mut plaintext.by_ref().take(offset), &mut io::sink())?),
    }
    match (span.len, threads(len)) {
        (None, Some(threads)) => {
            plaintext.finish_into(&mut metered, threads).map_err(|it| pair.blame(it))?
        }
        (len, _) => pair.copy(plaintext.take(len.unwrap_or(u64::MAX)), &mut metered)?,
    }
    if let Some(file) = metered.output.file() {
        let attributes = attributes.filter(|_| span == Span::default());
        to.check_loss(old.as_ref(), None, Some(file)).at(&to.place)?;
        restore(pair, file, old, attributes, trust).at(&to.place)?;
    }
    Ok(Done::Written(metered.output.finish(pair.must_sync(len)).at(&to.place)?))
}

/// A file that is replaced lends its owner. One that the user has named also bounds the mode.
fn restore(
    pair: &Pair,
    file: &File,
    old: Option<Old>,
    attributes: Option<Attributes>,
    trust: Trust,
) -> io::Result<()> {
    let lent = old.map(|old| old.lend(file)).transpose()?.filter(|_| pair.name.is_none());
    match (attributes, lent) {
        (Some(attributes), lent) => {
            let mode = attributes.mode & lent.map_or(u16::MAX, |mode| mode as u16 | 0o7700);
            trust.restore(file, Attributes { mode, ..attributes })
        }
        (None, Some(mode)) => quorate_fs::set_mode(file, mode & !crate::disk::umask()),
        (None, None) => Ok(()),
    }
}

/// Only a tree has links. Where a user expects a file, one would pass its target off as plaintext.
fn link(
    pair: &Pair,
    plaintext: impl Read,
    attributes: Attributes,
    trust: Trust,
) -> Result<Done, Cause> {
    let Pair { to, name, .. } = pair;
    let Some(slot) = to.slot.as_ref().filter(|_| name.is_some()) else {
        return Err(Cause::refused("it holds a symbolic link", "decrypt its tree into a folder"));
    };
    let mut target = Vec::new();
    plaintext.take(PATH_MAX).read_to_end(&mut target)?;
    let make = || {
        to.check_loss(to.old()?.as_ref(), None, None)?;
        let staged = slot.link(OsStr::from_bytes(&target))?;
        trust.restore_link(&staged, attributes)?;
        Ok::<_, Cause>(staged.into_commit(pair.must_sync(Some(0))))
    };
    Ok(Done::Written(Some(make().at(&to.place)?)))
}
