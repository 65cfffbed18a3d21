//! The agent: lets programs on its host use a cluster's keys.
//!
//! It holds no share. It is a client of the cluster with an identity and grants of its own, and a
//! program borrows those for some keys by showing a token.

#![forbid(unsafe_code)]

mod aws;
mod batches;
mod budget;
mod catalog_sync;
mod current;
mod doors;
mod error;
#[doc(hidden)]
pub mod fuzzing;
mod guarded;
mod http;
mod jwk;
mod key_ids;
mod key_list;
mod kms;
mod listing;
mod local;
mod monitor;
mod object;
mod references;
mod rotation;
mod settings;
mod sockets;
mod ssh;
mod storage;
mod tang;
mod tokens;
mod verifying;

use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use quorate_agent_proto::{Address, Pin, Reference};
use quorate_client::{Client, Home, Key};
use quorate_fs::{At, FolderLock};
use quorate_monitor::Reloads;
use tracing::{info, warn};

pub use crate::aws::{AwsKmsSettings, issue_aws_credentials};
use crate::doors::Doors;
pub use crate::error::Error;
pub use crate::http::HttpSettings;
pub use crate::jwk::{Jwk, JwkSet};
pub use crate::key_list::KeyList;
pub use crate::kms::KmsSettings;
use crate::monitor::DRAIN;
pub use crate::settings::DoorSettings;
pub use crate::ssh::{SshSettings, ssh_public_key};
pub use crate::tang::TangSettings;
pub use crate::tokens::{AccessTokens, AwsCredentials, TokenInfo};

/// Runs the agent in `home` until `stop` and the requests then in flight have ended. It starts
/// whether or not the nodes are up, and reads its settings again at SIGHUP.
/// `metrics` takes the place of that setting.
pub async fn run(home: &Home, metrics: Option<SocketAddr>, stop: impl Future) -> Result<(), Error> {
    let mut reloads = Reloads::listen();
    quorate_monitor::return_large_blocks();
    let client = Client::open(home)?.offloading_batches();
    let _lock = FolderLock::acquire(home.dir())?;
    let mut doors = Doors::new(home.clone(), client);
    doors.load(metrics)?;
    info!("the agent is listening on {}", address(home)?);
    quorate_monitor::announce_ready();
    let mut stop = std::pin::pin!(stop);
    loop {
        tokio::select! {
            () = reloads.next() => match doors.load(metrics) {
                Ok(()) => info!("the settings are reloaded"),
                Err(error) => warn!("old settings stay in force: {error}; hint: {}", error.hint()),
            },
            _ = &mut stop => break,
        }
    }
    DRAIN.finish().await;
    Ok(())
}

/// Where the agent in `home` listens. By default it is an abstract name made from its identity.
pub fn address(home: &Home) -> Result<Address, Error> {
    match home.settings()?.socket {
        Some(socket) => socket.parse().map_err(Error::Socket),
        None => Ok(Address::Abstract(format!("quorate-agent-{:.16}", home.client_string()?.0))),
    }
}

/// Where the agent in `home` also listens, for PINs, which have no room for an address.
pub fn pin_address(home: &Home) -> Result<Address, Error> {
    let [a, b, c, d, ..] = home.client_string()?.0.0;
    Ok(Address::for_pins(owner(home)?, u32::from_be_bytes([a, b, c, d])))
}

/// Issues a token for this version of `key` at the agent in `home`, and returns it in a reference,
/// with its id. The agent must run as the user who owns that folder.
pub fn issue_reference(
    home: &Home,
    key: &Key,
    label: &str,
    timeout: Duration,
) -> Result<(Reference, String), Error> {
    let public_key = key.public_key().filter(|spki| Reference::supports(spki));
    let public_key = public_key.ok_or_else(|| Error::NoReference(key.key_type()))?;
    let (agent, agent_uid) = (address(home)?, owner(home)?);
    let (token, id) = AccessTokens::of(home).issue_for_reference(key, label)?;
    let key_name = key.name().into();
    Ok((Reference { key_name, public_key, agent, agent_uid, token, timeout }, id))
}

/// As [`issue_reference`], a PIN for the PKCS#11 module: for `keys`, or with `None` for all.
pub fn issue_pin(
    home: &Home,
    keys: Option<&[Key]>,
    label: &str,
    timeout: Duration,
) -> Result<(Pin, String), Error> {
    let (agent, agent_uid) = (pin_address(home)?, owner(home)?);
    let (token, id) = AccessTokens::of(home).issue_for_pin(keys, label)?;
    Ok((Pin { agent, agent_uid, token, timeout }, id))
}

fn owner(home: &Home) -> Result<u32, Error> {
    Ok(home.dir().metadata().at(home.dir())?.uid())
}
