//! What the tests of several crates share.

#![forbid(unsafe_code)]

use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// Waits until `holds`, and fails the test if it never does.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    // Generous, since it only ends a test that is failing anyway.
    let end = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < end, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Finds a program on `PATH` or in `/usr/sbin`. If it is absent, the test is [`skip`]ped.
pub fn program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain([PathBuf::from("/usr/sbin")]);
    let found = folders.map(|folder| folder.join(name)).find(|file| file.is_file());
    if found.is_none() {
        skip(&format!("{name} is not installed"));
    }
    found
}

/// Says that the calling test was skipped, or fails it when `QUORATE_NO_SKIP` is set.
pub fn skip(reason: &str) {
    assert!(std::env::var_os("QUORATE_NO_SKIP").is_none(), "this test may not skip: {reason}");
    let thread = std::thread::current();
    // Written directly, because the harness hides what a passing test prints.
    let _ = writeln!(std::io::stderr(), "skipped {}: {reason}", thread.name().unwrap_or("a test"));
}

/// Reads published test vectors from `../shared/vectors`, beside the checkout. If that folder
/// is absent, the test is [`skip`]ped.
pub fn vectors(name: &str) -> Option<Vec<u8>> {
    let folder = PathBuf::from(concat!(env!("CARGO_MANIFEST_DIR"), "/../../../../shared/vectors"));
    if !folder.is_dir() {
        skip("there is no ../shared/vectors");
        return None;
    }
    Some(std::fs::read(folder.join(name)).expect("the folder has these vectors"))
}
