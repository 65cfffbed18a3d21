//! Messages, identities and TLS set-up.
//!
//! This crate is plumbing between Quorate's own programs. Applications use `quorate-client`.

#![forbid(unsafe_code)]

pub mod dial;
pub mod history;
mod identity;
pub mod requests;
mod rsa;
pub mod spiffe;
pub mod tls;

pub use identity::Identity;
pub use quorate_catalog::IdentityKey;
pub use quorate_types::printable;

/// The messages of `proto/`, and the catalog's.
#[allow(clippy::large_enum_variant)]
pub mod pb {
    pub use quorate_catalog::pb::*;

    tonic::include_proto!("quorate.v1");
}

/// The largest request on the data path, apart from a whole message: a full batch of P-384 points.
pub const MAX_USE_REQUEST_LEN: usize = 100 << 10;
/// The largest reply on the data path: those points, a proof and the commitments of 16 nodes.
pub const MAX_USE_REPLY_LEN: usize = 128 << 10;
/// The longest message that nodes take whole: for Ed25519, or under a restricted grant.
pub const MAX_WHOLE_MESSAGE_LEN: usize = quorate_protocol::curve::signing::MAX_MESSAGE_LEN;
/// The largest request to sign, which has a whole message.
pub const MAX_SIGN_REQUEST_LEN: usize = MAX_WHOLE_MESSAGE_LEN + MAX_USE_REQUEST_LEN;
/// The largest reply to one: a round message of either ECDSA path to each of 15 nodes.
pub const MAX_SIGN_REPLY_LEN: usize = 4 << 20;
/// The largest request of any other kind.
pub const MAX_REQUEST_LEN: usize = 4 << 20;
/// The largest reply of any other kind: the status of [`quorate_catalog::MAX_KEYS`] keys.
pub const MAX_REPLY_LEN: usize = 16 << 20;

/// The metadata that carries the secret of a join string.
pub const JOIN_HEADER: &str = "quorate-join";

impl pb::alarm::Kind {
    /// The alarm's name in `status` and the metrics.
    pub fn word(self) -> &'static str {
        match self {
            Self::RefreshPaused => "refresh-paused",
            Self::StaleLink => "stale-copy",
            Self::TwoSuccessors => "two-copies",
            Self::LinkUnverifiable => "away-too-long",
            Self::Misbehaved => "misbehaved",
            Self::DiskFailed => "disk-failed",
            Self::DamagedFile => "damaged-file",
            Self::ShareMissing => "share-missing",
            Self::RaftStopped => "raft-stopped",
            Self::Barred => "barred",
            Self::EngineFailed => "engine-failed",
            Self::EngineWrong => "engine-wrong",
            Self::HsmKeyMissing => "hsm-key-missing",
            Self::Unspecified => "unknown",
        }
    }
}

/// Seconds since 1970, by this machine's clock.
pub fn unix_time() -> u64 {
    std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
