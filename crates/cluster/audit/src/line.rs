//! One line of the log.

use std::borrow::Cow;

use aws_lc_rs::digest::{SHA256, digest};
use quorate_catalog::Issuance;
use serde::{Deserialize, Serialize};

use crate::UseId;

pub(crate) const VERSION: u32 = 1;

pub(crate) type Hash = [u8; 32];

/// An entry as it is stored: numbered, timed, and chained to the line before by `prev`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Line {
    pub v: u32,
    /// Counted from 1.
    pub seq: u64,
    /// RFC 3339, in UTC, to the millisecond.
    pub time: String,
    #[serde(flatten)]
    pub entry: Entry,
    /// SHA-256 of the line before, without its line feed.
    pub prev: String,
}

/// What happened, to whom and with what outcome.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Entry {
    pub event: Event,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u32>,
    pub operation: Cow<'static, str>,
    pub outcome: Cow<'static, str>,
    /// How many uses or refusals the line stands for, if not one. For the log's own lines, how
    /// many lines are meant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub use_id: Option<UseId>,
    /// What the node read in a message that a restricted grant allowed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issued: Option<Box<Issuance>>,
}

/// The kind of an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Event {
    Use,
    Refusal,
    /// The node has agreed to sign something that it read.
    Issue,
    Change,
    /// About the log itself.
    Log,
}

impl Entry {
    /// The `detail` of a use under a restricted grant.
    pub const RESTRICTED: &str = "restricted";

    /// An entry with none of the optional fields.
    pub fn new(event: Event, operation: &'static str, outcome: &'static str) -> Self {
        let (operation, outcome) = (operation.into(), outcome.into());
        Self {
            event,
            caller: None,
            key: None,
            version: None,
            operation,
            outcome,
            count: None,
            detail: None,
            use_id: None,
            issued: None,
        }
    }
}

pub(crate) fn hash(line: &[u8]) -> Hash {
    digest(&SHA256, line).as_ref().try_into().expect("32 bytes")
}
