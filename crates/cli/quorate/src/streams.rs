//! `--in` and `--out`, which default to the standard streams.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use quorate_fs::{At, FileError};
use quorate_objects::Irreplaceable;
use zeroize::Zeroizing;

use crate::failure::{Failure, Outcome};

/// Opens a file, or standard input for none or `-`, and gives its name for messages.
pub(crate) fn input(path: Option<&Path>) -> Result<(Box<dyn Read>, &Path), FileError> {
    Ok(match file(path) {
        Some(path) => (Box::new(File::open(path).at(path)?), path),
        None => (Box::new(io::stdin().lock()), Path::new("standard input")),
    })
}

/// Reads a key, a password or another small file, and gives text in UTF-8. Past the limit it stops
/// one byte over, for the parser to refuse.
pub(crate) fn read_secret(path: &Path) -> Result<Zeroizing<Vec<u8>>, FileError> {
    let ((reader, name), mut bytes) = (input(Some(path))?, Zeroizing::new(Vec::new()));
    reader.take(quorate_keyfile::MAX_FILE_LEN as u64 + 1).read_to_end(&mut bytes).at(name)?;
    let is_whole = bytes.len() <= quorate_keyfile::MAX_FILE_LEN;
    Ok(if is_whole { quorate_fs::text_or_binary(&bytes) } else { bytes })
}

/// Refuses an output that would replace `input`.
pub(crate) fn keep_input(input: Option<&Path>, output: Option<&Path>) -> Outcome {
    let file = |path: &Path| fs::metadata(path).ok().filter(fs::Metadata::is_file);
    let id = |path: Option<&Path>| path.and_then(file).map(|file| (file.dev(), file.ino()));
    if id(output).is_some() && id(output) == id(input.or(Some(Path::new("/dev/stdin")))) {
        return Err(Failure::new("the output would replace the input", "give --out another place"));
    }
    Ok(())
}

/// Writes a result. A file appears whole or not at all; one that it replaces lends its owner and
/// mode, and a new one gets `mode`. A token, a key or another irreplaceable file is refused.
pub(crate) fn output(path: Option<&Path>, bytes: &[u8], mode: u32) -> Outcome {
    Ok(quorate_objects::write(file(path), bytes, mode, None)?)
}

/// As [`output`], for a secret that is meant to take the place of a file of this kind.
pub(crate) fn output_over(kind: Irreplaceable, path: Option<&Path>, bytes: &[u8]) -> Outcome {
    Ok(quorate_objects::write(file(path), bytes, quorate_fs::PRIVATE, Some(kind))?)
}

/// Writes a result to standard output.
pub fn print(bytes: impl AsRef<[u8]>) -> Result<(), FileError> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()).at(Path::new("standard output"))
}

/// Writes what can be asked for again. A reader that has seen enough, such as `head`, is no failure.
pub(crate) fn report(bytes: impl AsRef<[u8]>) -> Result<(), FileError> {
    match print(bytes) {
        Err(error) if error.cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        printed => printed,
    }
}

/// `-` stands for a standard stream.
fn file(path: Option<&Path>) -> Option<&Path> {
    path.filter(|path| *path != Path::new("-"))
}
