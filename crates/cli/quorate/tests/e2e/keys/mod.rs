//! Using keys: the command line, the provider, and what bad callers and nodes achieve.

mod agent;
mod authority;
mod commands;
mod dev;
mod liars;
mod nginx;
mod openssl;
pub(crate) mod raw;
pub(crate) mod relay;
mod requests;
mod secrecy;
mod spares;
mod text;

use quorate_agent_proto::{Hash, Operation, Reference, Refusal};
use quorate_testkit::program;

use crate::harness::{Cluster, Shell};

/// Three nodes and the sign-only key `www`, or `None` without OpenSSL.
fn cluster_with_site() -> Option<Cluster> {
    program("openssl")?;
    let cluster = Cluster::start("");
    cluster.import_site("www", "");
    Some(cluster)
}

fn reference(shell: &Shell, file: &str) -> Reference {
    Reference::from_pem(shell.read(file)).unwrap()
}

/// Has the agent sign a fixed digest, as the provider would.
fn sign_at_agent(reference: &Reference) -> Result<Vec<u8>, Refusal> {
    let sign = Operation::RsaSign { hash: Hash::Sha256, digest: vec![1; 32], pss_salt_len: None };
    match quorate_agent_proto::Client::new().call(reference, sign) {
        Ok(signature) => Ok(signature.to_vec()),
        Err(quorate_agent_proto::Error::Refused(refusal)) => Err(refusal),
        Err(error) => panic!("{error}"),
    }
}

/// Writes `NAME.ref` again, with a timeout that no loaded machine reaches.
pub(crate) fn long_timeout_reference(shell: &Shell, name: &str) -> Reference {
    shell.run(&format!("quorate key reference {name} --timeout 60s --out {name}.ref"));
    reference(shell, &format!("{name}.ref"))
}

pub(crate) fn contains(haystack: &[u8], needle: &[u8]) -> bool {
    haystack.windows(needle.len()).any(|window| window == needle)
}
