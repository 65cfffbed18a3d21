//! Where seeds come from, and where they go.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use tempfile::TempDir;

/// The stored cluster of the end-to-end tests.
pub(crate) const CLUSTER: &str = "crates/cli/quorate/tests/e2e/epochs/samples/cluster-v1";

/// The manifest is that of the fuzz crate, or of the workspace's member that tests it.
static PROJECT: LazyLock<&Path> = LazyLock::new(|| {
    let mut folders = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    folders.find(|folder| folder.join("crates").is_dir()).unwrap()
});

thread_local! {
    static SCRATCH: TempDir = tempfile::tempdir().unwrap();
}

/// Puts seeds in a target's corpus, which libFuzzer reads next.
pub fn plant(target: &str, seeds: Vec<Vec<u8>>) {
    for (number, seed) in seeds.iter().enumerate() {
        write(in_project(&format!("tools/fuzz/corpus/{target}/seed-{number}")), seed);
    }
}

/// Writes a file for a parser that takes only a path.
pub(crate) fn scratch(path: &str, bytes: &[u8]) -> PathBuf {
    write(in_scratch(path), bytes)
}

/// A path in this thread's temporary folder.
pub(crate) fn in_scratch(path: &str) -> PathBuf {
    SCRATCH.with(|folder| folder.path().join(path))
}

pub(crate) fn in_project(path: &str) -> PathBuf {
    PROJECT.join(path)
}

pub(crate) fn sample(path: &str) -> Vec<u8> {
    fs::read(in_project(path)).unwrap()
}

pub(crate) fn sample_text(path: &str) -> String {
    String::from_utf8(sample(path)).unwrap()
}

/// The name and content of each file in a folder.
pub(crate) fn files_in(folder: &Path) -> Vec<(String, Vec<u8>)> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let read =
        |it: fs::DirEntry| (it.file_name().into_string().unwrap(), fs::read(it.path()).unwrap());
    let mut files: Vec<_> = entries.map(read).collect();
    files.sort();
    files
}

/// The files that a shell script writes.
pub(crate) fn made_by(script: &str) -> Vec<Vec<u8>> {
    let folder = tempfile::tempdir().unwrap();
    let output = Command::new("sh").args(["-ec", script]).current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    files_in(folder.path()).into_iter().map(|(_, content)| content).collect()
}

fn write(path: PathBuf, bytes: &[u8]) -> PathBuf {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    // Truncating a file would make ext4 wait for the disk.
    let _ = fs::remove_file(&path);
    fs::write(&path, bytes).unwrap();
    path
}
