//! The doors that speak other programs' protocols, with those programs.

mod age;
mod aws;
mod floods;
mod kubernetes;
mod restricted;
mod rotation;
mod ssh;
mod tang;
mod transit;
mod transit_clients;
mod transit_vault;
mod vault;

use quorate_testkit::program;

use crate::harness::{Cluster, Shell};

const SIGNERS: [&str; 4] = ["rsa2048", "p256", "p384", "ed25519"];

/// A cluster on a host with only loopback and an empty `/run`, so that recipes keep their paths and
/// ports and no client can call home. `None` if a program is missing.
fn isolated_cluster(programs: &[&str]) -> Option<Cluster> {
    programs.iter().try_for_each(|name| program(name).map(drop))?;
    let host = Shell::new().isolated()?;
    host.run("mount -t tmpfs none /run; mkdir /run/quorate-agent /run/sshd");
    Some(Cluster::start_in(&host, ""))
}

/// Restarts the agent with these settings and no others.
fn configure_agent(cluster: &mut Cluster, settings: &str) {
    cluster.kill("agent");
    cluster.write("dev/agent/client.toml", settings);
    cluster.start_again("agent");
}

/// The blocks of code under a heading of a page of the manual.
pub(crate) fn blocks<const N: usize>(page: &'static str, heading: &str) -> [&'static str; N] {
    let (_, rest) = page.split_once(&format!("# {heading}\n")).expect(heading);
    let fenced = rest.split("\n## ").next().unwrap().split("```").skip(1).step_by(2);
    let code = fenced.map(|block| block.split_once('\n').unwrap().1);
    code.collect::<Vec<_>>().try_into().expect(heading)
}
