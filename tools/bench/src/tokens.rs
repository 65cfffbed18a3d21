//! Tokens of SoftHSM2 in a rig's folder, and nodes that are restarted to use them.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Stdio;

use quorate::failure::Outcome;
use quorate_fs::FolderLock;
use rustix::process::Signal;
use tokio::process::{Child, Command};

use crate::broken;
use crate::host::with_retries;
use crate::openssl::stock;
use crate::peers::softhsm::MODULE;
use crate::rig::Rig;
use crate::usage::Service;

pub(super) const PIN: &str = "quorate-bench";
const SETTINGS: &str = "softhsm2.conf";

pub(super) struct Tokens<'a> {
    rig: &'a Rig,
    nodes: Vec<Child>,
}

impl<'a> Tokens<'a> {
    /// One for each label. `None` if SoftHSM2 is not installed.
    pub(super) async fn make(rig: &'a Rig, labels: &[&str]) -> Outcome<Option<Self>> {
        if !Path::new(MODULE).exists() {
            return Ok(None);
        }
        let (folder, tokens) = (rig.path("tokens"), Self { rig, nodes: Vec::new() });
        fs::create_dir(&folder)?;
        fs::write(rig.path(SETTINGS), format!("directories.tokendir = {}\n", folder.display()))?;
        fs::write(rig.path("token-pin"), PIN)?;
        for label in labels {
            let flags = ["--init-token", "--free", "--label", label, "--pin", PIN, "--so-pin", PIN];
            if !tokens.command("softhsm2-util").args(flags).output().await?.status.success() {
                return Err(broken("softhsm2-util made no token"));
            }
        }
        Ok(Some(tokens))
    }

    /// A program that sees these tokens.
    pub(super) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = stock(program);
        command.env("SOFTHSM2_CONF", self.rig.path(SETTINGS));
        command
    }

    /// Restarts `node` with a token, and waits until it is up. The rig can no longer read its CPU.
    pub(super) async fn attach(&mut self, node: &str, label: &str, sessions: u8) -> Outcome {
        let dir = self.rig.path(node);
        Service::running_in(&dir)?.signal(Signal::KILL)?;
        let is_running = || FolderLock::holder(&dir).is_some();
        with_retries(
            async || if is_running() { Err(broken("a node did not end")) } else { Ok(()) },
        )
        .await?;
        writeln!(
            File::options().append(true).open(dir.join("node.toml"))?,
            "[[hsm]]\nmodule = '{MODULE}'\ntoken = '{label}'\npin_file = '../token-pin'\nsessions = {sessions}"
        )?;
        let mut command = self.command(crate::quorate_program()?);
        command.args(["node", "run", "--die-with-parent", "--dir"]).arg(&dir);
        self.nodes.push(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
        with_retries(async || match self.rig.client.status().await?.nodes.iter().all(|it| it.up) {
            true => Ok(()),
            false => Err(broken(format!("{node} did not start with its token"))),
        })
        .await
    }
}
