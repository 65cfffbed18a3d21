//! Applying a cluster file: how making keys grows, and what a run with nothing to do costs.

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use quorate::commands::bench::cluster;
use quorate::commands::dev::DevCluster;
use quorate::failure::Outcome;
use tempfile::TempDir;
use tokio::process::Command;

use super::report::{Figure, Section, Target};
use super::{Effort, broken};

/// A fresh cluster, and a file of keys for it, each with a grant.
struct Sites {
    cluster: DevCluster,
    file: PathBuf,
    /// Last, so that it is removed after the cluster has stopped.
    _dir: TempDir,
}

pub(super) async fn measure(effort: Effort) -> Outcome<Section> {
    let (few, many) = effort.pick((100, 1000), (3, 30));
    let [mut small, mut large, mut unchanged, mut pruning, mut status] = Default::default();
    for _ in 0..effort.pick(3, 1) {
        Sites::start(few).await?.time(&["apply", "--file"], &mut small).await?;
        let sites = Sites::start(many).await?;
        sites.time(&["apply", "--file"], &mut large).await?;
        // So that no round meets the keys' first refresh.
        sites.run(&["key", "refresh", "site-0"]).await?;
        sites.run(&["export", "--out", &sites.file.to_string_lossy()]).await?;
        for _ in 0..effort.pick(5, 1) {
            sites.time(&["apply", "--file"], &mut unchanged).await?;
            sites.time(&["apply", "--prune", "--file"], &mut pruning).await?;
            status.push(sites.run(&["status"]).await?);
        }
    }
    let figures = vec![
        Figure::beside(format!("creating {many} keys, against {few}"), "ms", &large, &small)
            .target(Target::AtMost(12.0)),
        Figure::beside(format!("unchanged, {many} keys and grants"), "ms", &unchanged, &status)
            .target(Target::AtMost(2.0)),
        Figure::beside("the same with --prune", "ms", &pruning, &status),
    ];
    let notes = vec![
        "Whole commands. The keys are P-256, each with a grant, and go to a fresh cluster.".into(),
        "An unchanged file stands beside `quorate status` on the same cluster.".into(),
    ];
    Ok(Section { figures, notes })
}

impl Sites {
    async fn start(count: u32) -> Outcome<Self> {
        let (dir, cluster) = cluster::start(crate::quorate_program()?, cluster::NODES, &[]).await?;
        let site = |number| {
            format!(
                "[[key]]\nname = 'site-{number}'\ntype = 'p256'\n\
                 [[grant]]\nclient = 'agent'\noperations = 'sign'\nkey = 'site-{number}'\n"
            )
        };
        let file = dir.path().join("cluster.toml");
        fs::write(&file, "version = 1\n".to_owned() + &String::from_iter((0..count).map(site)))?;
        let sites = Self { cluster, file, _dir: dir };
        // Raft's first election is no part of the work.
        sites.run(&["grant", "add", "agent", "refresh", "--all-keys"]).await?;
        Ok(sites)
    }

    /// Runs a command whose last argument is the file, and adds its time to `samples`.
    async fn time(&self, arguments: &[&str], samples: &mut Vec<f64>) -> Outcome {
        samples.push(self.run(&[arguments, &[&self.file.to_string_lossy()]].concat()).await?);
        Ok(())
    }

    /// Returns how long it took, in milliseconds.
    async fn run(&self, arguments: &[&str]) -> Outcome<f64> {
        let (mut command, started) = (Command::new(crate::quorate_program()?), Instant::now());
        let output = self.cluster.environment(&mut command).args(arguments).output().await?;
        let errors = String::from_utf8_lossy(&output.stderr);
        match output.status.success() {
            true => Ok(started.elapsed().as_secs_f64() * 1e3),
            false => {
                Err(broken(errors.lines().rfind(|it| it.starts_with("error")).unwrap_or(&errors)))
            }
        }
    }
}
