//! The table `[aws_kms]` of `client.toml`.

use std::net::SocketAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The settings of the AWS KMS door: the table `[aws_kms]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct AwsKmsSettings {
    /// The address to listen on. It must be on loopback unless there is a certificate.
    pub listen: SocketAddr,
    /// The chain, in PEM.
    pub certificate: Option<PathBuf>,
    /// The certificate's private key, in PEM.
    pub key: Option<PathBuf>,
}

impl AwsKmsSettings {
    /// Settings for plain HTTP, with no TLS.
    pub fn new(listen: SocketAddr) -> Self {
        Self { listen, certificate: None, key: None }
    }
}
