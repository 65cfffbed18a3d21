//! The table `[http]` of `client.toml`.

use std::net::SocketAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::KeyList;

/// The settings of the HTTP door: the table `[http]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct HttpSettings {
    /// The address to listen on. It must be on loopback unless there is a certificate.
    pub listen: SocketAddr,
    /// The chain, in PEM.
    pub certificate: Option<PathBuf>,
    /// The certificate's private key, in PEM.
    pub key: Option<PathBuf>,
    /// The keys that Vault's Transit API serves. With none, it is off.
    #[serde(default, skip_serializing_if = "KeyList::is_empty")]
    pub transit_keys: KeyList,
    /// The keys whose JWKS anyone may read. That of any other takes a token.
    #[serde(default, skip_serializing_if = "KeyList::is_empty")]
    pub jwks_keys: KeyList,
}

impl HttpSettings {
    /// Settings for plain HTTP, with no TLS.
    pub fn new(listen: SocketAddr) -> Self {
        let (transit_keys, jwks_keys) = Default::default();
        Self { listen, certificate: None, key: None, transit_keys, jwks_keys }
    }
}
