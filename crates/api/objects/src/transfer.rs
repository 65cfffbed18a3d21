//! What encrypting and decrypting share: an input paired with its output.

use std::io::{self, BufRead, IoSlice, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::thread::available_parallelism;

use quorate_envelope::{Attributes, Stopped};
use serde::Serialize;

use crate::batch::Observer;
use crate::disk::Commit;
use crate::error::{At, Cause, Error};
use crate::output::{Output, Target};
use crate::place::{Input, Kind, Place, overwrites_input};

const MIN_LEN_FOR_THREADS: u64 = 2 << 20;
/// Past this, reading and writing in turns is the limit.
const MAX_THREADS: NonZeroUsize = NonZeroUsize::new(4).unwrap();

/// From where to where. A tree keeps its names, and a file that is sent to a folder keeps its own.
pub struct Transfer<'a> {
    /// Where to read.
    pub from: Place,
    /// Where to write.
    pub to: Place,
    /// What the objects are bound to.
    pub binding: Binding,
    /// Who hears of progress and warnings.
    pub observer: &'a dyn Observer,
}

/// The context that objects are bound to.
#[derive(Clone, Debug)]
pub enum Binding {
    /// The same for all. If it is empty, there is none.
    Context(Vec<u8>),
    /// Each object's path from the root of its tree.
    Names,
}

/// How many files and links a transfer has dealt with. Folders are not counted.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Totals {
    /// How many outputs were written.
    pub written: u64,
    /// How many outputs were up to date already.
    pub unchanged: u64,
}

/// One file, link, folder or object to transfer.
pub(crate) struct Pair<'a> {
    pub(crate) from: Place,
    /// What the input is, or for a folder's object what it stands for.
    pub(crate) kind: Kind,
    pub(crate) to: Target,
    /// What a wrapped object is bound to.
    pub(crate) context: Vec<u8>,
    /// What a named object is encrypted under.
    pub(crate) object_name: Vec<u8>,
    /// The output's path from the root, if it is in a tree.
    pub(crate) name: Option<PathBuf>,
    pub(crate) observer: &'a dyn Observer,
}

/// What became of a pair.
pub(crate) enum Done {
    /// A file has yet to be committed.
    Written(Option<Commit>),
    Unchanged,
    /// The attributes are for the folder that the output would be in.
    Folder(Attributes),
    PassedOver,
}

/// Tells the observer how much is written.
pub(crate) struct Metered<'a> {
    pub(crate) output: Output,
    observer: &'a dyn Observer,
}

impl Binding {
    /// The context of a wrapped object at this `path` in a store.
    pub(crate) fn context(&self, path: &Path) -> Vec<u8> {
        match self {
            Self::Context(context) => context.clone(),
            Self::Names => path.as_os_str().as_encoded_bytes().into(),
        }
    }

    /// The name of a named object there: its path under the context, as if that were a folder.
    pub(crate) fn object_name(&self, path: &Path) -> Vec<u8> {
        let path = path.as_os_str().as_encoded_bytes();
        match self {
            Self::Context(context) if !context.is_empty() => {
                let end = context.iter().rposition(|byte| *byte != b'/').map_or(0, |at| at + 1);
                [&context[..end], b"/", path].concat()
            }
            _ => path.into(),
        }
    }
}

impl<'a> Transfer<'a> {
    /// The only pair, unless the input is a tree.
    pub(crate) fn single(&self) -> Result<Option<Pair<'a>>, Error> {
        let Self { from, to, binding, observer } = self;
        if from.is_tree()? {
            return Ok(None);
        }
        let Binding::Context(context) = binding.clone() else {
            let advice = "for one file, give its path from the root of the tree with --context";
            return Err(Cause::refused("--bind-names is for a tree", advice).at(from));
        };
        let to = match (to.is_folder(), from.name()) {
            (false, _) => to.clone(),
            (true, Some(name)) => to.join(name).at(from)?,
            (true, None) => return Err(Cause::refused("it is a folder", "name a file").at(to)),
        };
        if from.is(&to).at(&to)? {
            return Err(overwrites_input().at(&to));
        }
        let to = Target::named(to.clone()).at(&to)?;
        let (from, kind, observer) = (from.clone(), Kind::File, *observer);
        let object_name = context.clone();
        Ok(Some(Pair { from, kind, to, context, object_name, name: None, observer }))
    }
}

impl<'a> Pair<'a> {
    pub(crate) fn open(&self) -> Result<Input, Cause> {
        if self.name.is_some() {
            return self.from.open_in_tree();
        }
        let input = self.from.open()?;
        match input.file.as_ref().is_some_and(|file| self.to.is_same_file(file)) {
            true => Err(self.at_output(overwrites_input())),
            false => Ok(input),
        }
    }

    pub(crate) fn create(&self, len: Option<u64>, mode: u32) -> Result<Metered<'a>, Cause> {
        let output = self.to.create(len, mode).at(&self.to.place)?;
        Ok(Metered { output, observer: self.observer })
    }

    /// Whether an output that is made from `len` bytes is synced by itself.
    pub(crate) fn must_sync(&self, len: Option<u64>) -> bool {
        !self.to.slot.as_ref().is_some_and(|slot| slot.shares_a_sync(len.unwrap_or(u64::MAX)))
    }

    /// Blames the output, where a failure would otherwise name the input.
    pub(crate) fn at_output(&self, cause: impl Into<Cause>) -> Cause {
        cause.into().at(&self.to.place).into()
    }

    pub(crate) fn blame(&self, stopped: Stopped) -> Cause {
        match stopped {
            Stopped::Reading(error) => error.into(),
            Stopped::Writing(error) => self.at_output(error),
        }
    }

    pub(crate) fn copy(&self, mut from: impl BufRead, mut to: impl Write) -> Result<(), Cause> {
        loop {
            let bytes = from.fill_buf()?;
            if bytes.is_empty() {
                return Ok(());
            }
            to.write_all(bytes).at(&self.to.place)?;
            let len = bytes.len();
            from.consume(len);
        }
    }

    /// Ends the transfer of a lone pair.
    pub(crate) fn finish(&self, done: Result<Done, Cause>) -> Result<Totals, Error> {
        match done.at(&self.from)? {
            Done::Written(commit) => {
                commit.map_or(Ok(()), Commit::alone)?;
                Ok(Totals { written: 1, unchanged: 0 })
            }
            _ => Ok(Totals { written: 0, unchanged: 1 }),
        }
    }
}

/// The threads for an input of this length, if it is worth more than the one that has it.
pub(crate) fn threads(len: Option<u64>) -> Option<NonZeroUsize> {
    let count = || available_parallelism().unwrap_or(NonZeroUsize::MIN).min(MAX_THREADS);
    len.is_none_or(|len| len >= MIN_LEN_FOR_THREADS).then(count)
}

impl Write for Metered<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.output.write(bytes).inspect(|len| self.observer.wrote(*len))
    }

    fn write_vectored(&mut self, parts: &[IoSlice]) -> io::Result<usize> {
        self.output.write_vectored(parts).inspect(|len| self.observer.wrote(*len))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
