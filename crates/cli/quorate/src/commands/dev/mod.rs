//! `quorate dev`: a real cluster on one machine.

mod cluster;
mod ports;
mod processes;

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitCode;

use tracing::{info, warn};

pub use self::cluster::{DevCluster, Plan};
use super::cluster::Settings;
use crate::failure::{Failure, Outcome};
use crate::process::{self, StopSignals};
use crate::streams;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many nodes to start [default: 3, with a threshold of 2]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=16))]
    nodes: Option<u8>,
    #[command(flatten)]
    settings: Settings,
    /// Keep the cluster in this folder, or resume it [default: a temporary one]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Run this with the cluster's variables set, then stop everything
    #[arg(last = true)]
    command: Vec<OsString>,
}

pub(crate) async fn run(args: Args) -> Outcome<ExitCode> {
    let mut signals = StopSignals::listen()?;
    let Settings { threshold, refresh } = args.settings;
    let program = std::env::current_exe()?;
    let plan = Plan { program, dir: args.dir, nodes: args.nodes, threshold, refresh, workers: &[] };
    let cluster = tokio::select! {
        cluster = DevCluster::start(plan) => cluster?,
        _ = signals.next() => return Err(Failure::new("stopped while starting", "run it again")),
    };
    warn!("this cluster runs on one machine, which protects nothing");

    let Some((program, arguments)) = args.command.split_first() else {
        let export = |(name, value): (_, OsString)| {
            format!("export {name}='{}'\n", value.to_string_lossy().replace('\'', r"'\''"))
        };
        streams::print(cluster.variables().into_iter().map(export).collect::<String>())?;
        info!("paste those lines into another shell; Ctrl-C stops the cluster");
        signals.next().await;
        return Ok(ExitCode::SUCCESS);
    };

    let mut command = tokio::process::Command::new(program);
    command.args(arguments).env("PATH", path_with_quorate()?);
    let mut child = cluster.environment(&mut command).spawn().map_err(|error| {
        Failure::new(
            format!("cannot run {}: {error}", program.display()),
            "check the words after --",
        )
    })?;
    let status = loop {
        tokio::select! {
            status = child.wait() => break status?,
            signal = signals.next() => child.id().into_iter().for_each(|id| process::send(id, signal)),
        }
    };
    // As a shell reports a command that a signal ended.
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(ExitCode::from(code.unwrap_or(1) as u8))
}

/// A `PATH` in which the command finds this very `quorate`, installed or not.
fn path_with_quorate() -> Outcome<OsString> {
    let (ours, path) = (std::env::current_exe()?, std::env::var_os("PATH").unwrap_or_default());
    let mut folders: Vec<_> = std::env::split_paths(&path).collect();
    if let Some(folder) =
        ours.parent().filter(|folder| !folders.iter().any(|listed| listed == folder))
    {
        folders.insert(0, folder.into());
    }
    Ok(std::env::join_paths(folders).unwrap_or(path))
}
