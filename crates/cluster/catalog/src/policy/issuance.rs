//! The kinds of message, and the record of one that was allowed.

use std::fmt;

use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use crate::timestamp;

/// A kind of message that a grant can be restricted to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    X509,
    Crl,
    Ocsp,
    Ssh,
    Tls,
    Jwt,
}

/// What a node read in a message that it let through. The audit log stores it in this form.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Issuance {
    pub kind: Kind,
    /// Of the bytes that are signed, since a node never sees the finished signature.
    pub sha256: String,
    /// As OpenSSL or `ssh-keygen` prints it. A CRL's number, or a token's `jti`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serial: Option<String>,
    /// Names, principals or audiences. For an OCSP response, each serial with its status.
    pub names: Vec<String>,
    /// A distinguished name, an SSH certificate's key id, or a token's `sub`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// RFC 3339, in UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_before: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_after: Option<String>,
    /// That it is a CA; an SSH certificate's type and key; or how many serials a CRL lists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl Kind {
    pub const ALL: [Self; 6] = [Self::X509, Self::Crl, Self::Ocsp, Self::Ssh, Self::Tls, Self::Jwt];

    /// As `--only` takes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::X509 => "x509",
            Self::Crl => "crl",
            Self::Ocsp => "ocsp",
            Self::Ssh => "ssh",
            Self::Tls => "tls",
            Self::Jwt => "jwt",
        }
    }

    /// Whether it is something that an operator may have to revoke, so that its record must last.
    pub fn is_certificate(self) -> bool {
        matches!(self, Self::X509 | Self::Ssh)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Issuance {
    pub(super) fn new(kind: Kind, message: &[u8], start: Option<u64>, end: Option<u64>) -> Self {
        Self {
            kind,
            sha256: hex::encode(digest(&SHA256, message)),
            serial: None,
            names: Vec::new(),
            subject: None,
            not_before: start.map(timestamp),
            not_after: end.map(timestamp),
            note: None,
        }
    }
}
