//! A fresh cluster, and the commands that its operator types.

use std::path::PathBuf;
use std::time::Instant;

use quorate::commands::bench::cluster;
use quorate::commands::dev::DevCluster;
use quorate::failure::Outcome;
use tempfile::TempDir;
use tokio::process::Command;

use super::broken;

pub(super) struct Operator {
    pub(super) cluster: DevCluster,
    /// Last, so that it is removed after the cluster has stopped.
    dir: TempDir,
}

impl Operator {
    pub(super) async fn start() -> Outcome<Self> {
        let (dir, cluster) = cluster::start(crate::quorate_program()?, cluster::NODES, &[]).await?;
        let operator = Self { cluster, dir };
        // Raft's first election is no part of the work.
        operator.run(&["grant", "add", "agent", "refresh", "--all-keys"]).await?;
        Ok(operator)
    }

    /// A file in the folder where commands run.
    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Returns how long the command took, in milliseconds.
    pub(super) async fn run(&self, arguments: &[&str]) -> Outcome<f64> {
        let (mut command, started) = (Command::new(crate::quorate_program()?), Instant::now());
        command.current_dir(self.dir.path()).args(arguments);
        let output = self.cluster.environment(&mut command).output().await?;
        let errors = String::from_utf8_lossy(&output.stderr);
        match output.status.success() {
            true => Ok(started.elapsed().as_secs_f64() * 1e3),
            false => {
                Err(broken(errors.lines().rfind(|it| it.starts_with("error")).unwrap_or(&errors)))
            }
        }
    }
}
