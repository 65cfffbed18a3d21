//! Starts clusters and servers on loopback, and runs commands against them.

mod cluster;
pub(crate) mod manual;
mod network;
mod nginx;
mod shell;
pub(crate) mod site;

use std::time::{Duration, Instant};

pub(crate) use self::cluster::Cluster;
pub(crate) use self::network::{NameServer, Switch};
pub(crate) use self::nginx::Nginx;
pub(crate) use self::shell::{Daemon, Shell, free_port};

/// Generous, since it only ends a test that is failing anyway.
const TIMEOUT: Duration = Duration::from_secs(60);

/// Waits until `holds`, and fails the test if it never does.
#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < TIMEOUT, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}
