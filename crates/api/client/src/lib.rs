//! The Rust API: use and administer keys held by a cluster.
//!
//! ```no_run
//! use quorate_client::{Client, Hash, Home, SignPadding};
//!
//! # async fn example() -> Result<(), quorate_client::Error> {
//! let client = Client::open(&Home::new("/var/lib/quorate"))?;
//! let digest = Hash::Sha256.digest(b"hello");
//! let signature = client.key("www").await?.sign(Hash::Sha256, &digest, SignPadding::Pkcs1).await?;
//! # Ok(())
//! # }
//! ```
//!
//! The root has what it takes to use keys. [`admin`] changes the catalog, and [`status`] reports on
//! the cluster.
//!
//! Every result is verified against the public key in the signed catalog before it is returned.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

pub mod admin;
mod backoff;
mod backup;
mod certificates;
mod channel;
mod client;
mod cluster;
mod current;
mod data_keys;
mod derive;
pub mod error;
mod failures;
mod faults;
mod gather;
mod hedging;
mod home;
mod key;
mod known;
mod lent;
mod logs;
mod named;
mod oprf;
mod outbox;
mod partials;
mod probe;
mod retries;
mod signature;
mod signing;
pub mod status;
mod storage;
mod survey;
pub mod tang;
mod timeouts;
#[cfg(feature = "rustls")]
pub mod tls;
mod versions;
mod warnings;
mod whole;
mod witnesses;

pub use quorate_backup::{Archive, Identities};
pub use quorate_catalog::ticket::{ClientString, Invitation, JoinString};
pub use quorate_catalog::{BadRule, Operations, Policy, Rate, Rule, Terms};
pub use quorate_certificates::Certificate;
pub use quorate_envelope as envelope;
pub use quorate_keyfile::ssh::Signer;
pub use quorate_protocol::Secret;
pub use quorate_protocol::curve::signing::ecdsa_to_der;
pub use quorate_types::{
    Curve, DecryptPadding, Hash, KeyType, PssParameters, RsaRestriction, SignPadding,
    SignatureAlgorithm,
};
pub use quorate_wire::MAX_WHOLE_MESSAGE_LEN;
pub use quorate_wire::spiffe::SpiffeId;

pub use crate::certificates::Renewed;
pub use crate::client::Client;
pub use crate::current::VersionState;
pub use crate::derive::PeerKey;
pub use crate::error::{Absent, Error};
pub use crate::faults::{Fault, Verdict};
pub use crate::home::{Home, Settings, SvidSettings};
pub use crate::key::Key;
pub use crate::known::KnownKeys;
pub use crate::lent::LentKey;
pub use crate::logs::{LogError, NodeLog};
pub use crate::oprf::Element;
pub use crate::signature::{SignInput, Signature};
