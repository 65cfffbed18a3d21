//! A node's seal, and the files that it protects.

use quorate_node::fuzzing::SealedFolder;

use crate::files::in_scratch;

thread_local! {
    static FOLDER: SealedFolder = SealedFolder::new(in_scratch("sealed"));
}

pub fn seeds() -> Vec<Vec<u8>> {
    FOLDER.with(SealedFolder::seeds)
}

/// Returns whether the file opened.
pub fn check(bytes: &[u8]) -> bool {
    FOLDER.with(|folder| folder.check(bytes))
}
