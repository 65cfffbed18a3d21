//! A cluster with each role on a host of its own, set up by the commands that an operator types.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use quorate::failure::Outcome;
use quorate_agent_proto::Reference;
use quorate_client::Home;
use tempfile::TempDir;
use tokio::net::UnixStream;
use tokio::process::Child;

use super::network::{Network, address};
use crate::broken;
use crate::host::{Host, with_retries};
use crate::rig::{NODES, THRESHOLD};

/// A host's number is also the last byte of its address. The nodes have the first.
pub(super) const AGENT: u8 = NODES + 1;
pub(super) const ADMIN: u8 = NODES + 2;

pub(super) struct Cluster {
    services: Vec<Child>,
    hosts: Vec<Host>,
    _network: Network,
    /// Holds each host's folder, which is named after its number.
    dir: TempDir,
}

impl Cluster {
    /// `round_trip` is between any two hosts, and must be a multiple of 4 ms.
    pub(super) async fn start(mut network: Network, round_trip: Duration) -> Outcome<Self> {
        let (dir, mut hosts) = (tempfile::tempdir()?, Vec::new());
        for number in 1..=ADMIN {
            let host = Host::make().await?.ok_or_else(|| broken("a namespace was refused"))?;
            network.attach(&host, number, round_trip / 4, dir.path()).await?;
            hosts.push(host);
        }
        let mut cluster = Self { services: Vec::new(), hosts, _network: network, dir };
        cluster.found().await?;
        cluster.start_agent().await?;
        Ok(cluster)
    }

    /// Runs a script on a host, where `$Q` is the program under test.
    pub(super) async fn run(&self, host: u8, script: &str) -> Outcome<String> {
        let (dir, program) = (self.dir.path().display(), crate::quorate_program()?);
        let variables = format!("export Q='{}' QUORATE_HOME='{dir}/{host}'", program.display());
        let script = format!("{variables}; unset QUORATE_ADMIN_KEY; cd '{dir}'; {script}");
        self.hosts[usize::from(host) - 1].run(&script).await
    }

    /// The agent's socket is a file, so this process can use the reference from outside.
    pub(super) async fn reference_to(&self, key: &str) -> Outcome<Arc<Reference>> {
        let pem = self.run(AGENT, &format!("\"$Q\" key reference {key}")).await?;
        Ok(Arc::new(Reference::from_pem(pem).map_err(broken)?))
    }

    async fn found(&mut self) -> Outcome {
        for node in 1..=NODES {
            let flags =
                format!("--dir {node} --name node-{node} --advertise {}:7400", address(node));
            self.run(node, &format!("\"$Q\" node init {flags} > join-{node}")).await?;
            self.serve(node, "node")?;
        }
        let key = quorate_keyfile::ssh::generate();
        quorate_fs::write(&self.path("admin-key"), key.as_bytes(), quorate_fs::PRIVATE)?;
        let flags = format!("--admin-key admin-key --threshold {THRESHOLD} --refresh 7d");
        self.run(ADMIN, &format!("\"$Q\" cluster init {flags} $(cat join-*)")).await.map(drop)
    }

    async fn start_agent(&mut self) -> Outcome {
        self.run(AGENT, "\"$Q\" client init > identity").await?;
        let enrol = "\"$Q\" client add agent $(cat identity) > invitation
            \"$Q\" grant add agent sign,storage --all-keys";
        self.run(ADMIN, enrol).await?;
        self.run(AGENT, "\"$Q\" client join $(cat invitation)").await?;

        let (home, socket) = (Home::new(self.path(AGENT)), self.path("socket"));
        let mut settings = home.settings()?;
        settings.socket = Some(socket.display().to_string());
        home.save_settings(&settings)?;
        self.serve(AGENT, "agent")?;
        with_retries(async || Ok(UnixStream::connect(&socket).await?)).await.map(drop)
    }

    fn serve(&mut self, host: u8, role: &str) -> Outcome {
        let mut command = self.hosts[usize::from(host) - 1].command(crate::quorate_program()?);
        command.args([role, "run", "--die-with-parent", "--dir"]).arg(self.path(host));
        // One machine protects nothing, so its swap is no reason to refuse.
        self.services.push(command.env("QUORATE_ENCRYPTED_SWAP", "true").spawn()?);
        Ok(())
    }

    /// Waits until the services have ended, so that none writes to the folder as it is removed.
    pub(super) async fn stop(mut self) -> Outcome {
        for service in &mut self.services {
            service.kill().await?;
        }
        Ok(())
    }

    fn path(&self, name: impl ToString) -> PathBuf {
        self.dir.path().join(name.to_string())
    }
}
