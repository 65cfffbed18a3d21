//! The cluster file: settings, recipients, admins, clients, keys and grants, in TOML.
//!
//! [`read`] turns its text into the types here, [`plan`] compares those with the catalog, and
//! [`apply`] carries the plan out. [`export`] writes the text. `docs/operate/cluster-file.md` has the
//! format.

mod apply;
mod export;
mod fields;
mod parts;
mod plan;
mod read;
#[cfg(test)]
mod tests;

use std::time::Duration;

use quorate_catalog::{Operations, Terms};
use quorate_types::KeyType;
use quorate_wire::pb;

pub use self::apply::Revival;
use self::fields::{At, Place};
pub use self::plan::{Plan, Removal};

/// A later version may give a field another meaning. A field that is only added needs none, since
/// a reader refuses those that it does not know.
const VERSION: u8 = 1;

/// What a cluster is to hold, as a file declares it.
#[derive(Debug)]
pub struct ClusterFile {
    /// The id of the only cluster that it is for, in hex.
    cluster: Option<At<String>>,
    settings: Settings,
    recovery: Option<Recovery>,
    admins: Vec<AdminEntry>,
    clients: Vec<ClientEntry>,
    keys: Vec<KeyEntry>,
    grants: Vec<GrantEntry>,
}

#[derive(Debug, Default)]
struct Settings {
    threshold: Option<At<u8>>,
    refresh: Option<At<Duration>>,
    approvals: Option<At<u8>>,
}

#[derive(Debug)]
struct Recovery {
    threshold: At<u8>,
    recipients: At<Vec<String>>,
}

#[derive(Debug)]
struct AdminEntry {
    name: At<String>,
    key: At<ssh_key::PublicKey>,
}

#[derive(Debug)]
struct ClientEntry {
    name: At<String>,
    /// The action that enrols it.
    enrolment: At<pb::EnrolClient>,
    /// The admin whose home it is.
    admin: Option<At<String>>,
    suspended: Option<At<bool>>,
}

#[derive(Debug)]
struct KeyEntry {
    name: At<String>,
    key_type: At<KeyType>,
    uses: Option<At<Operations>>,
    threshold: Option<At<u8>>,
    nodes: Option<At<Vec<String>>>,
    /// Whether it comes from a file or a backup, so that no new key can stand in for it.
    imported: Option<At<bool>>,
    /// Whether it lives whole in HSMs.
    hsm: Option<At<bool>>,
}

#[derive(Debug)]
struct GrantEntry {
    /// Its heading.
    place: Place,
    client: At<String>,
    operations: At<Operations>,
    scope: At<Scope>,
    terms: Terms,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Scope {
    Key(String),
    Pattern(String),
}
