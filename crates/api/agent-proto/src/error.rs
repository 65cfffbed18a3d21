use std::io;
use std::time::Duration;

use crate::{Address, MAX_BATCH, Refusal, frame};

/// What can go wrong with a reference, a frame or a call.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("an agent's address is @name or an absolute path, of at most 107 bytes")]
    Address,
    #[error("not a reference file")]
    NotReference,
    #[error("the reference file is damaged")]
    DamagedReference,
    #[error("the reference file has version {0}, which this release cannot read")]
    ReferenceVersion(u32),
    #[error("not a PIN, or a mistyped one")]
    NotPin,
    #[error("the PIN has version {0}, which this release cannot read")]
    PinVersion(u8),
    #[error("the peer speaks version {0} of the agent's protocol, not {ours}", ours = frame::VERSION)]
    ProtocolVersion(u8),
    #[error("a message of {0} bytes is over the limit of {1}")]
    TooLarge(usize, usize),
    #[error("a batch of {0} peers is over the limit of {MAX_BATCH}")]
    BatchTooLong(usize),
    #[error("the message is malformed or comes from a newer release")]
    Malformed,
    #[error("cannot reach the agent at {:?}: {cause}", agent.to_string())]
    Unreachable { agent: Address, cause: io::Error },
    #[error("{:?} is served by uid {found}, not by the agent's uid {expected}", agent.to_string())]
    WrongPeer { agent: Address, expected: u32, found: u32 },
    #[error("lost the connection to the agent: {0}")]
    Disconnected(io::Error),
    #[error("the agent did not answer within {0:?}")]
    TimedOut(Duration),
    #[error(transparent)]
    Refused(#[from] Refusal),
}

impl Error {
    /// Whether the agent may be between a stop and its next start.
    pub(crate) fn may_be_restart(&self) -> bool {
        use io::ErrorKind::{ConnectionRefused, NotFound};
        match self {
            Self::Unreachable { cause, .. } => matches!(cause.kind(), ConnectionRefused | NotFound),
            _ => matches!(self, Self::Disconnected(_)),
        }
    }
}
