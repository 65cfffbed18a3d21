//! Outputs, each of which counts only once it is synced and closed without error.

use std::fs::{self, File, Metadata};
use std::io::{self, IoSlice, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use quorate_fs::{self as files, PRIVATE};

use crate::bucket::{Probe, Upload};
use crate::disk::{self, Commit, Old, Slot, Staged};
use crate::error::{At, Cause, Error};
use crate::irreplaceable::{self, Irreplaceable, SAMPLE_LEN};
use crate::place::Place;

/// Where an output goes.
pub(crate) struct Target {
    pub(crate) place: Place,
    /// Present for a regular file, and not for a pipe, a device, standard output or S3.
    pub(crate) slot: Option<Slot>,
}

pub(crate) enum Output {
    File(File, Staged),
    Stream(File),
    Object(Box<Upload>),
}

/// Writes a short result to `path`, or to standard output. A file appears whole or not at all. One
/// that it replaces lends its owner and mode, and a new one gets exactly `mode`. Of irreplaceable
/// files, it replaces only one of the kind `allowed`.
pub fn write(
    path: Option<&Path>,
    bytes: &[u8],
    mode: u32,
    allowed: Option<Irreplaceable>,
) -> Result<(), Error> {
    let place = path.map_or_else(Place::stdout, |path| Place::file(path.into()));
    let attempt = || {
        let target = Target::named(place.clone())?;
        let (old, mut output) = (target.old()?, target.create(None, PRIVATE)?);
        output.write_all(bytes)?;
        if let Some(file) = output.file() {
            files::set_mode(file, old.as_ref().map_or(Ok(mode), |old| old.lend(file))?)?;
            target.check_loss(old.as_ref(), allowed, Some(file))?;
        }
        Ok::<_, Cause>(output.finish(true)?.map_or(Ok(()), Commit::alone)?)
    };
    attempt().at(&place)
}

/// Syncs standard output and closes a copy of it, which is when a mount reports a failed write.
pub fn finish_stdout() -> Result<(), Error> {
    stdout().and_then(|file| Output::Stream(file).finish(true)).map(drop).at(Place::stdout())
}

/// Refuses an output that is a link, which a forged object may have planted.
pub(crate) fn check_no_link(place: &Place) -> Result<(), Cause> {
    // Without any slash at the end, which would have the link followed.
    let Some(path) = place.path().map(|path| PathBuf::from_iter(path.components())) else {
        return Ok(());
    };
    let is_plain = |it: Metadata| it.file_type().is_fifo() || is_stdout(&it);
    let folder = std::path::absolute(&path).ok().and_then(|it| it.parent()?.canonicalize().ok());
    let is_the_systems = |it: &Path| {
        it.starts_with("/proc") || it.starts_with("/dev") && !it.starts_with("/dev/shm")
    };
    if path.is_symlink()
        && !fs::metadata(&path).map_or(true, is_plain)
        && !folder.as_deref().is_some_and(is_the_systems)
    {
        let advice = "remove it, or give --out its target if that is what you mean";
        return Err(Cause::refused("it is a symbolic link", advice));
    }
    Ok(())
}

impl Target {
    /// A place that the user has named, so a link is followed.
    pub(crate) fn named(place: Place) -> io::Result<Self> {
        let slot = match place.path().map(|path| (path, fs::metadata(path))) {
            None => None,
            // Replacing the file behind /dev/stdout would lose what the shell is appending to.
            Some((_, Ok(old))) if !old.is_file() || is_stdout(&old) => None,
            Some((path, Ok(_))) => Some(Slot::at(&fs::canonicalize(path)?)?),
            Some((path, Err(_))) if path.as_os_str().as_encoded_bytes().ends_with(b"/") => {
                return Err(io::ErrorKind::IsADirectory.into());
            }
            Some((path, Err(_))) => Some(Slot::at(&std::path::absolute(path)?)?),
        };
        Ok(Self { place, slot })
    }

    pub(crate) fn is_stream(&self) -> bool {
        self.slot.is_none() && !self.place.is_bucket()
    }

    pub(crate) fn is_same_file(&self, other: &Metadata) -> bool {
        let ours = match self.place.path() {
            Some(path) => fs::metadata(path),
            None if self.place.is_bucket() => return false,
            None => stdout().and_then(|file| file.metadata()),
        };
        ours.is_ok_and(|ours| disk::is_same_file(&ours, other))
    }

    /// The file that the output will replace.
    pub(crate) fn old(&self) -> Result<Option<Old>, Cause> {
        self.slot.as_ref().map_or(Ok(None), |slot| slot.old(SAMPLE_LEN))
    }

    /// Refuses to replace what is irreplaceable, unless it is of the kind `allowed` or `new` has the
    /// same bytes. A writer that may not read a bucket cannot tell what it replaces there.
    pub(crate) fn check_loss(
        &self,
        old: Option<&Old>,
        allowed: Option<Irreplaceable>,
        new: Option<&File>,
    ) -> Result<(), Cause> {
        let name = self.slot.as_ref().map(|slot| Path::new(&slot.name)).or(self.place.name());
        let check = |start| irreplaceable::check(name.unwrap_or(Path::new("")), start, allowed);
        match (old, self.place.as_object().map(|object| object.probe())) {
            (Some(old), _) => check(&old.start).or_else(|refusal| {
                if new.map_or(Ok(false), |new| old.equals(new))? { Ok(()) } else { Err(refusal) }
            }),
            (None, Some(Ok(Probe::Start(ref start)))) => check(start),
            (None, Some(Ok(Probe::Body(_) | Probe::Named(_)))) => {
                Irreplaceable::Object.check(allowed)
            }
            (None, _) => Ok(()),
        }
    }

    /// A file starts with `mode`, less the umask. `len` is that of the input, if it is known.
    pub(crate) fn create(&self, len: Option<u64>, mode: u32) -> Result<Output, Cause> {
        Ok(match (&self.slot, self.place.as_object(), self.place.path()) {
            (Some(slot), ..) => slot.create(mode).map(|(file, it)| Output::File(file, it))?,
            (_, Some(object), _) => Output::Object(object.create(len)?.into()),
            (.., Some(path)) if !is_stdout(&fs::metadata(path)?) => {
                Output::stream(File::options().write(true).open(path)?)
            }
            _ => Output::stream(stdout()?),
        })
    }
}

impl Output {
    fn stream(file: File) -> Self {
        disk::widen_pipe(&file);
        Self::Stream(file)
    }

    /// The regular file that is being written.
    pub(crate) fn file(&self) -> Option<&File> {
        if let Self::File(file, _) = self { Some(file) } else { None }
    }

    /// An object appears now, and a file when it is committed. Without `must_sync` a file waits for
    /// a sync of its file system.
    pub(crate) fn finish(self, must_sync: bool) -> io::Result<Option<Commit>> {
        match self {
            Self::File(file, staged) => staged.close(file, must_sync).map(Some),
            Self::Stream(file) => {
                files::sync(&file).and_then(|()| files::close(file)).map(|()| None)
            }
            Self::Object(upload) => upload.finish().map(|()| None),
        }
    }

    fn writer(&mut self) -> &mut dyn Write {
        match self {
            Self::File(file, _) | Self::Stream(file) => file,
            Self::Object(upload) => upload,
        }
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer().write(bytes)
    }

    fn write_vectored(&mut self, parts: &[IoSlice]) -> io::Result<usize> {
        self.writer().write_vectored(parts)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn stdout() -> io::Result<File> {
    io::stdout().as_fd().try_clone_to_owned().map(File::from)
}

fn is_stdout(file: &Metadata) -> bool {
    let ours = stdout().and_then(|file| file.metadata());
    ours.is_ok_and(|ours| {
        !ours.file_type().is_char_device() && (ours.dev(), ours.ino()) == (file.dev(), file.ino())
    })
}
