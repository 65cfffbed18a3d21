use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use quorate_agent_proto::Address;
use quorate_fs::FileError;

use crate::tokens::MAX_LISTED_KEYS;

/// Why the agent could not start, reload or manage its tokens.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Client(#[from] quorate_client::Error),
    #[error(transparent)]
    File(#[from] FileError),
    #[error("`socket` in client.toml: {0}")]
    Socket(quorate_agent_proto::Error),
    #[error("cannot listen on {0}: {1}")]
    Listen(Address, io::Error),
    #[error("cannot open the {0} on {1}: {2}")]
    ListenHttp(&'static str, SocketAddr, io::Error),
    #[error("cannot serve metrics on {0}: {1}")]
    ListenMetrics(SocketAddr, io::Error),
    #[error("`[{0}]` in client.toml: {1}")]
    Tls(&'static str, String),
    #[error("cannot open the {0} on {path}: {2}", path = .1.display())]
    OpenDoor(&'static str, PathBuf, io::Error),
    #[error("`keys` of `[kms]` in client.toml is empty or has `*`")]
    KmsKeys,
    #[error("this agent has no token with that id")]
    UnknownToken,
    #[error("OpenSSL cannot use a key of type {0}")]
    NoReference(quorate_client::KeyType),
    #[error("the PKCS#11 module cannot use {0}, for its type or its use")]
    NotForPin(String),
    #[error("the AWS KMS door cannot use {0}, for its type or its use")]
    NotForAws(String),
    #[error("a token lists from 1 to {MAX_LISTED_KEYS} keys")]
    KeyCount,
}

impl Error {
    /// What to try.
    pub fn hint(&self) -> String {
        let hint = match self {
            Self::ListenMetrics(..) => {
                "stop what uses the port, or change `metrics` in client.toml"
            }
            Self::Client(quorate_client::Error::NoCluster(_)) => {
                "check --dir, or set the folder up with `quorate client init` and `client join`"
            }
            Self::Client(error) => return error.hint(),
            Self::File(error) if error.cause.kind() == io::ErrorKind::ResourceBusy => {
                "stop that process first: a folder serves one agent at a time"
            }
            Self::File(_) => "run this as root or as the owner of the agent's folder",
            Self::Socket(_) => "write it as @name or as an absolute path",
            Self::Listen(..) => "stop what uses the address, or set `socket` in client.toml",
            Self::ListenHttp(..) => "stop what uses the address, or change `listen` in client.toml",
            Self::Tls(..) => {
                "give `certificate` and `key`, as PEM files with no password, or listen on \
                 loopback with neither"
            }
            Self::OpenDoor(..) => {
                "give its `socket` in client.toml a free path of at most 107 bytes, in a folder \
                 that the agent may write to"
            }
            Self::KmsKeys => "name the storage key that encrypts, then any that only decrypt",
            Self::NoReference(_) | Self::NotForPin(_) | Self::NotForAws(_) => {
                "use it through the command line or the Rust API"
            }
            Self::KeyCount => "make it for all keys, and limit the agent's grants instead",
            Self::UnknownToken => "`quorate token list` shows the ids",
        };
        hint.into()
    }
}
