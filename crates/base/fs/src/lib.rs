//! Files that appear whole or not at all, and errors that name them.

#![forbid(unsafe_code)]

mod text;

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use quorate_types::printable;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use crate::text::{decode_text, read_text, text_or_binary};

/// The mode of a file that only its owner may read.
pub const PRIVATE: u32 = 0o600;
/// The mode of a file that anyone may read.
pub const PUBLIC: u32 = 0o644;
/// How the temporary files of [`write`] begin. A crash can leave one behind.
pub const TEMPORARY_PREFIX: &str = ".quorate-tmp-";

/// An I/O error, and the file that it concerns.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct FileError {
    pub path: PathBuf,
    pub cause: io::Error,
}

impl FileError {
    /// An error for a file whose contents are wrong.
    pub fn invalid(path: &Path, why: impl ToString) -> Self {
        let cause = io::Error::new(io::ErrorKind::InvalidData, why.to_string());
        Self { path: path.into(), cause }
    }

    /// What to try.
    pub fn hint(&self) -> &'static str {
        match self.cause.kind() {
            io::ErrorKind::InvalidData => "correct the file, or restore it from a good copy",
            io::ErrorKind::NotFound | io::ErrorKind::IsADirectory => "check the path",
            _ => "check the path, its permissions and the free space on its disk",
        }
    }

    /// Whether the file does not exist.
    pub fn is_absent(&self) -> bool {
        self.cause.kind() == io::ErrorKind::NotFound
    }
}

/// Attaches a path to an I/O error.
pub trait At<T> {
    fn at(self, path: &Path) -> Result<T, FileError>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, FileError> {
        self.map_err(|cause| FileError { path: path.into(), cause })
    }
}

/// Replaces `path` atomically and durably. The mode is exact, so that an agent can read what root
/// wrote into its folder under a strict umask.
pub fn write(path: &Path, bytes: &[u8], mode: u32) -> Result<(), FileError> {
    let attempt = || {
        let path = std::path::absolute(path)?;
        let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
        // Opened here, so that an error does not name the temporary file.
        let create =
            |path: &Path| File::options().write(true).create_new(true).mode(PRIVATE).open(path);
        let temporary =
            tempfile::Builder::new().prefix(TEMPORARY_PREFIX).make_in(folder, create)?;
        let (mut file, temporary) = temporary.into_parts();
        set_mode(&file, mode)?;
        file.write_all(bytes)?;
        sync(&file)?;
        close(file)?;
        temporary.persist(&path)?;
        sync(&File::open(folder)?)
    };
    attempt().at(path)
}

/// Sets a mode, unless the file system keeps none.
pub fn set_mode(file: &File, mode: u32) -> io::Result<()> {
    if_supported(file.set_permissions(Permissions::from_mode(mode)))
}

/// Passes over the ways in which a mount says that it keeps no modes or times. FAT says `EPERM`.
pub fn if_supported(result: io::Result<()>) -> io::Result<()> {
    tolerate(result, &[Errno::EOPNOTSUPP, Errno::ENOSYS, Errno::EPERM])
}

/// Syncs a file or a folder, unless it is of a kind that has no sync: a pipe, or a folder on SMB.
pub fn sync(file: &File) -> io::Result<()> {
    tolerate(file.sync_all(), &[Errno::EOPNOTSUPP, Errno::ENOSYS, Errno::EINVAL])
}

/// Network and FUSE mounts may report a failed write only here, and dropping a file ignores that.
pub fn close(file: File) -> io::Result<()> {
    Ok(nix::unistd::close(file)?)
}

fn tolerate(result: io::Result<()>, harmless: &[Errno]) -> io::Result<()> {
    result.or_else(|error| match error.raw_os_error().map(Errno::from_raw) {
        Some(errno) if harmless.contains(&errno) => Ok(()),
        _ => Err(error),
    })
}

/// Creates a folder, and any parents, that only its owner can enter.
pub fn create_private_dir(path: &Path) -> Result<(), FileError> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).at(path)
}

/// Reads and parses a TOML file.
pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T, FileError> {
    let text = read_text(path)?;
    toml::from_str(&text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        let start = before.rsplit('\n').next().unwrap_or_default();
        let field = start.split_once('=').map(|(field, _)| format!("`{}`: ", field.trim()));
        let why = printable(&(field.unwrap_or_default() + error.message()));
        FileError::invalid(path, format!("line {line}: {why}"))
    })
}

/// The error for a top-level field of a TOML file that nothing reads, with its line.
pub fn unknown_field(path: &Path, name: &str) -> FileError {
    let text = read_text(path).unwrap_or_default();
    let fields = toml::de::DeTable::parse(&text).map(toml::Spanned::into_inner).unwrap_or_default();
    let start = fields.keys().find(|key| key.get_ref() == name).map_or(0, |key| key.span().start);
    let line = text.get(..start).unwrap_or_default().matches('\n').count() + 1;
    FileError::invalid(path, format!("line {line}: unknown field `{}`", printable(name)))
}

/// Replaces a file with `value` in TOML, whole or not at all.
pub fn write_toml(path: &Path, value: &impl Serialize, mode: u32) -> Result<(), FileError> {
    let text = toml::to_string(value).map_err(|error| FileError::invalid(path, error))?;
    write(path, text.as_bytes(), mode)
}

/// Keeps other processes out of a folder until dropped, and puts our id in its file `pid`.
#[derive(Debug)]
pub struct FolderLock {
    _file: File,
}

impl FolderLock {
    /// Takes the lock, or fails at once if another process has it.
    pub fn acquire(folder: &Path) -> Result<Self, FileError> {
        let path = folder.join("pid");
        let mut options = OpenOptions::new();
        let mut file = options.write(true).create(true).truncate(false).open(&path).at(&path)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(error)) => return Err(error).at(&path),
            Err(TryLockError::WouldBlock) => {
                let holder = printable(fs::read_to_string(&path).at(&path)?.trim());
                let message = format!("the folder is in use by process {holder}");
                return Err(io::Error::new(io::ErrorKind::ResourceBusy, message)).at(folder);
            }
        }
        // Overwriting before truncating needs no new block, so this works on a full disk.
        let line = format!("{}\n", std::process::id());
        file.write_all(line.as_bytes()).and_then(|()| file.set_len(line.len() as u64)).at(&path)?;
        Ok(Self { _file: file })
    }

    /// The id of the process that has the folder now, if one does.
    pub fn holder(folder: &Path) -> Option<u32> {
        let mut file = File::open(folder.join("pid")).ok()?;
        let pid = io::read_to_string(&mut file).ok()?.trim().parse().ok()?;
        // Testing the lock takes it for an instant, which would turn away a process that is starting.
        let is_alive = Path::new(&format!("/proc/{pid}")).exists();
        (is_alive && matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))).then_some(pid)
    }
}
