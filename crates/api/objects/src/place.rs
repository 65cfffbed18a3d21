//! Where bytes are kept, whichever kind of storage that is.

use std::ffi::OsStr;
use std::fmt;
use std::fs::{self, File, Metadata};
use std::io::{self, BufReader, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use quorate_envelope::{self as envelope, Body, Head, MAX_HEAD_LEN, ObjectId, Salt, Wrap};
use rustix::fs::OFlags;

use crate::bucket::{Credentials, Object, Probe};
use crate::disk::{self, Writer};
use crate::error::{At, Cause, Error};
use crate::names::{self, MAX_NAME_LEN};

/// Enough for a small object to take one read.
const BUFFER_LEN: usize = 4 << 10;

/// A file, a folder, an object or a prefix in S3, or a standard stream.
#[derive(Clone)]
pub struct Place {
    storage: Storage,
    /// Whether it was written with a slash at the end.
    is_folder: bool,
}

#[derive(Clone)]
enum Storage {
    Disk(PathBuf),
    Bucket(Object),
    Stdin,
    Stdout,
}

/// Something in a tree.
pub(crate) struct Entry {
    pub(crate) place: Place,
    /// The entry's path from the root.
    pub(crate) name: PathBuf,
    pub(crate) kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    File,
    Folder,
    Link,
    /// A pipe, a socket or a device.
    Special,
}

/// What is at a place, as far as `update` and `inspect` need to know.
pub(crate) enum Stored {
    /// An object in one piece.
    Whole(Wrap),
    /// A detached wrap.
    Wrap(Wrap),
    /// A detached body, with where its wrap should be. An archived one may have several candidates.
    Body(Vec<Place>),
    /// A named object.
    Named(Salt),
}

pub(crate) trait Source: Read + Seek + Send {}

impl<T: Read + Seek + Send> Source for T {}

pub(crate) struct Input {
    pub(crate) bytes: Box<dyn Source>,
    pub(crate) len: Option<u64>,
    pub(crate) file: Option<Metadata>,
}

impl Place {
    /// Reads a path or an `s3://` URL. `-` stands for standard input.
    pub fn parse(text: &OsStr, credentials: Credentials) -> Result<Self, Error> {
        let is_scheme = |word: &str| !word.is_empty() && word.chars().all(char::is_alphanumeric);
        let url = text.to_str().and_then(|text| text.split_once("://"));
        let storage = match url.filter(|(scheme, _)| is_scheme(scheme)) {
            None if text == "-" => Ok(Storage::Stdin),
            None => Ok(Storage::Disk(text.into())),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("s3") => {
                Object::parse(rest, credentials).map(Storage::Bucket)
            }
            Some(_) => Err(Cause::refused(
                "only s3:// URLs are understood",
                "for a server other than Amazon's, put its address in AWS_ENDPOINT_URL",
            )),
        };
        let is_folder = text.as_encoded_bytes().ends_with(b"/");
        Ok(Self { storage: storage.at(text.display())?, is_folder })
    }

    /// As [`Self::parse`], but `-` stands for standard output.
    pub fn parse_output(text: &OsStr, credentials: Credentials) -> Result<Self, Error> {
        match text == "-" {
            true => Ok(Self::stdout()),
            false => Self::parse(text, credentials),
        }
    }

    pub(crate) fn stdout() -> Self {
        Self { storage: Storage::Stdout, is_folder: false }
    }

    pub(crate) fn file(path: PathBuf) -> Self {
        Self { storage: Storage::Disk(path), is_folder: false }
    }

    pub(crate) fn object(object: Object) -> Self {
        Self { storage: Storage::Bucket(object), is_folder: false }
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        if let Storage::Disk(path) = &self.storage { Some(path) } else { None }
    }

    pub(crate) fn as_object(&self) -> Option<&Object> {
        if let Storage::Bucket(object) = &self.storage { Some(object) } else { None }
    }

    pub(crate) fn is_bucket(&self) -> bool {
        matches!(self.storage, Storage::Bucket(_))
    }

    /// Whether it is a standard stream.
    pub fn is_stream(&self) -> bool {
        matches!(self.storage, Storage::Stdin | Storage::Stdout)
    }

    /// Whether it is a folder, or is written as one.
    pub(crate) fn is_folder(&self) -> bool {
        match &self.storage {
            Storage::Disk(path) => self.is_folder || path.is_dir(),
            Storage::Bucket(object) => self.is_folder || object.key().is_empty(),
            _ => false,
        }
    }

    /// Whether to walk it, which in S3 is so unless it is the very key of an object.
    pub(crate) fn is_tree(&self) -> Result<bool, Error> {
        match &self.storage {
            Storage::Bucket(object) if !self.is_folder() => Ok(!object.exists().at(self)?),
            Storage::Disk(path) => Ok(fs::metadata(path).at(self)?.is_dir()),
            _ => Ok(self.is_folder()),
        }
    }

    /// The lone object and the tree that this place names. In S3 one key can be both.
    pub(crate) fn roots(&self) -> Result<(Option<&Self>, Option<&Self>), Error> {
        let is_tree = self.is_tree()?;
        let is_both = match &self.storage {
            Storage::Bucket(object) if !is_tree => object.is_prefix().at(self)?,
            _ => false,
        };
        Ok(((!is_tree).then_some(self), (is_tree || is_both).then_some(self)))
    }

    pub(crate) fn walk(&self) -> Box<dyn Iterator<Item = Result<Entry, Error>>> {
        match &self.storage {
            Storage::Disk(root) => Box::new(disk::walk(root.clone())),
            Storage::Bucket(prefix) => Box::new(prefix.clone().walk()),
            _ => Box::new(std::iter::empty()),
        }
    }

    /// The same place, by a path with no symbolic link in it.
    pub(crate) fn resolved(&self) -> io::Result<Self> {
        self.path().map_or(Ok(self.clone()), |path| disk::resolve(path).map(Self::file))
    }

    /// The last part of its path.
    pub(crate) fn name(&self) -> Option<&Path> {
        match &self.storage {
            Storage::Disk(path) => path.file_name().map(Path::new),
            Storage::Bucket(object) => Path::new(object.key()).file_name().map(Path::new),
            _ => None,
        }
    }

    pub(crate) fn join(&self, name: &Path) -> Result<Self, Cause> {
        match (&self.storage, name.to_str()) {
            (Storage::Disk(root), _) => Ok(Self::file(root.join(name))),
            (Storage::Bucket(prefix), Some(name)) => {
                prefix.with_key(&format!("{}/{name}", prefix.key())).map(Self::object)
            }
            _ => Err(Cause::refused("S3 takes only names in UTF-8", "rename it")),
        }
    }

    /// The place with another last part.
    pub(crate) fn sibling(&self, name: &OsStr) -> Result<Self, Cause> {
        match &self.storage {
            Storage::Disk(path) => Ok(Self::file(path.with_file_name(name))),
            Storage::Bucket(object) => {
                let key = Path::new(object.key()).with_file_name(name);
                object.with_key(&key.to_string_lossy()).map(Self::object)
            }
            _ => Err(envelope::Error::WrapMissing.into()),
        }
    }

    /// Where the wrap is kept for the body that is here.
    pub(crate) fn wrap_beside(&self, id: ObjectId) -> Result<Self, Cause> {
        let is_link = self.path().is_some_and(Path::is_symlink);
        let body = if is_link { &self.resolved()? } else { self };
        let name = body.name().ok_or(envelope::Error::WrapMissing)?.as_os_str();
        // Which name fitted depends on the storage that the object was first written to.
        let is_there = |place: &Self| place.exists().is_ok_and(|exists| exists);
        let mut places = names::wraps(name, id).filter_map(|name| body.sibling(&name).ok());
        let found = names::alias(name).and_then(|_| places.find(is_there));
        found.map_or_else(|| body.sibling(&names::wrap(name, id, MAX_NAME_LEN)), Ok)
    }

    /// Where the body of `wrap` would be, or its alias, if this place has that wrap's name.
    pub(crate) fn body_beside(&self, wrap: &Wrap) -> Option<Self> {
        self.sibling(names::wrap_stem(self.name()?.as_os_str(), wrap.object_id())?).ok()
    }

    /// Whether the object with this id, which is here or has its wrap here, stands for a folder.
    pub(crate) fn is_of_folder(&self, id: ObjectId) -> bool {
        self.name().is_some_and(|name| {
            let name = name.as_os_str();
            names::wrap_stem(name, id).unwrap_or(name) == names::FOLDER_OBJECT
        })
    }

    pub(crate) fn exists(&self) -> Result<bool, Cause> {
        match &self.storage {
            Storage::Bucket(object) => object.exists(),
            _ => Ok(self.path().is_some_and(Path::exists)),
        }
    }

    pub(crate) fn is(&self, other: &Self) -> io::Result<bool> {
        Ok(match (&self.resolved()?.storage, &other.resolved()?.storage) {
            (Storage::Disk(ours), Storage::Disk(theirs)) => ours == theirs,
            (Storage::Bucket(ours), Storage::Bucket(theirs)) => ours.is(theirs),
            _ => false,
        })
    }

    /// Whether `other` is this tree or lies in it. Both must be [resolved](Self::resolved).
    pub(crate) fn contains(&self, other: &Self) -> bool {
        match (&self.storage, &other.storage) {
            (Storage::Disk(root), Storage::Disk(path)) => path.starts_with(root),
            (Storage::Bucket(root), Storage::Bucket(object)) => root.contains(object),
            _ => false,
        }
    }

    pub(crate) fn head(&self) -> Result<Head, Cause> {
        let mut start = Vec::with_capacity(MAX_HEAD_LEN);
        match &self.storage {
            Storage::Bucket(object) => start = object.read_start(MAX_HEAD_LEN)?,
            Storage::Disk(path) => {
                File::open(path)?.take(MAX_HEAD_LEN as u64).read_to_end(&mut start)?;
            }
            _ => return Ok(Head::read(self.open()?.bytes)?),
        }
        Ok(Head::read(&start[..])?)
    }

    /// Unlike [`Self::head`], it fetches no detached body from S3 if it can help it.
    pub(crate) fn stored(&self) -> Result<Stored, Cause> {
        let head = match &self.storage {
            Storage::Bucket(object) => match object.probe()? {
                Probe::Start(start) => Head::read(&start[..])?,
                Probe::Named(salt) => return Ok(Stored::Named(salt)),
                Probe::Body(wraps) => {
                    return Ok(Stored::Body(wraps.into_iter().map(Self::object).collect()));
                }
            },
            _ => self.head()?,
        };
        Ok(match head {
            Head::Whole(wrap, _) => Stored::Whole(wrap),
            Head::Wrap(wrap) => Stored::Wrap(wrap),
            Head::Named(salt, _) => Stored::Named(salt),
            Head::Body(body) => Stored::Body(vec![self.wrap_beside(body.object_id())?]),
        })
    }

    /// The wrap that is here, at a place that a [`Stored::Body`] gave.
    pub(crate) fn wrap(&self) -> Result<Wrap, Cause> {
        match self.head() {
            Ok(Head::Wrap(wrap)) if self.body_beside(&wrap).is_some() => Ok(wrap),
            Ok(_) => Err(envelope::Error::OtherWrap.into()),
            Err(cause) if cause.is_absent() => Err(envelope::Error::WrapMissing.into()),
            Err(cause) => Err(cause.at(self).into()),
        }
    }

    /// The wrap of the `body` that is here, and where it is.
    pub(crate) fn detached_wrap(&self, body: &Body) -> Result<(Self, Wrap), Cause> {
        let place = self.wrap_beside(body.object_id())?;
        place.wrap().map(|wrap| (place, wrap))
    }

    pub(crate) fn open(&self) -> io::Result<Input> {
        let file = match &self.storage {
            Storage::Disk(path) => File::open(path)?,
            Storage::Bucket(object) => {
                let download = object.open()?;
                let len = Some(download.len());
                return Ok(Input { bytes: Box::new(download), len, file: None });
            }
            _ => io::stdin().as_fd().try_clone_to_owned()?.into(),
        };
        Input::of(file)
    }

    /// Opens what a walk has found to be a file, though not if it has become a link or a pipe.
    pub(crate) fn open_in_tree(&self) -> Result<Input, Cause> {
        let Some(path) = self.path() else { return Ok(self.open()?) };
        let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32;
        match Input::of(File::options().read(true).custom_flags(flags).open(path)?)? {
            Input { len: None, .. } => Err(Cause::refused("it is no longer a file", "try again")),
            input => Ok(input),
        }
    }

    /// Says whether the wrap `old` was still there to be replaced.
    pub(crate) fn replace_wrap(&self, old: &[u8], new: &[u8]) -> Result<bool, Cause> {
        match &self.storage {
            Storage::Disk(path) => Ok(disk::replace_wrap(path, old, new)?),
            Storage::Bucket(object) => object.replace_wrap(old, new),
            _ => Err(not_updatable()),
        }
    }
}

pub(crate) fn not_updatable() -> Cause {
    Cause::refused("a stream cannot be updated", "name a file")
}

pub(crate) fn overwrites_input() -> Cause {
    Cause::refused("writing there would replace the input", "give --out another place")
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.storage {
            Storage::Disk(path) => path.display().fmt(f),
            Storage::Bucket(object) => object.fmt(f),
            Storage::Stdin => f.write_str("standard input"),
            Storage::Stdout => f.write_str("standard output"),
        }
    }
}

impl Entry {
    /// What is known of its writer, if it has the name of an unfinished output.
    pub(crate) fn writer(&self) -> Option<Writer> {
        Writer::of(self.place.path().filter(|_| self.kind != Kind::Folder)?.file_name()?)
    }
}

impl Input {
    fn of(file: File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        let len = metadata.is_file().then_some(metadata.len());
        if len.is_none() {
            disk::widen_pipe(&file);
        }
        Ok(Self { bytes: Box::new(file), len, file: Some(metadata) })
    }

    pub(crate) fn buffered(self) -> Self {
        Self { bytes: Box::new(BufReader::with_capacity(BUFFER_LEN, self.bytes)), ..self }
    }
}
