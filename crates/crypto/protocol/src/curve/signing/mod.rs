//! ECDSA and Ed25519, in which nodes work together through a caller that they do not trust.
//!
//! The caller sends [`Request`]s to each node's [`SignerSessions`], [`route`]s the messages in the
//! replies to the other nodes, and has a [`Message`] turn the last replies into a verified
//! signature. `docs/design/signing.md` gives the protocols step by step.

mod channel;
mod ecdsa;
mod ecdsa_steps;
mod fast;
mod frost;
#[cfg(debug_assertions)]
#[doc(hidden)]
pub mod fuzzing;
mod general;
#[cfg(debug_assertions)]
mod liar;
mod message;
mod participants;
mod quota;
mod request;
mod sessions;
#[cfg(test)]
pub(crate) mod tests;
mod verifier;

pub use ecdsa::{ecdsa_from_der, ecdsa_to_der};
pub use general::{Greeted, Greeting, PairSetup, Pairs, UnconfirmedPair};
#[doc(hidden)]
pub use general::{Rehearsal, rehearse};
pub use message::{Blame, MAX_MESSAGE_LEN, Message, Signature};
pub use quota::{Charge, MemoryQuota};
pub use request::{
    BATCH_EXCHANGES, MAX_BATCH_SIZE, Refusal, Reply, Request, Slot, Slots, Step, read_reply, route,
    write_reply,
};
pub use sessions::{SignerContext, SignerSessions};

pub use crate::codec::Bytes;
pub(super) use verifier::Verifier;
