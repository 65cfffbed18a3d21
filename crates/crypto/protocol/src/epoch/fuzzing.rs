//! Messages without their link signatures, for the `epochs` fuzz target.

use super::EpochManager;
use super::link::{Envelope, Received};
use crate::NodeId;
use crate::codec::{decode, encode};

/// What a node has said in a message that it sent.
pub fn body_of(message: &[u8]) -> Option<Vec<u8>> {
    Envelope::parse(message).map(|(envelope, ..)| encode(&envelope.message))
}

/// The message in which `sender` would say `body`, if that is well formed.
pub fn signed(sender: &EpochManager, to: NodeId, body: &[u8]) -> Option<Vec<u8>> {
    Some(sender.state.links.wrap(to, &decode(body).ok()?))
}

/// Whether `reader` would take the message for that of `from`.
pub fn is_authentic(mut reader: EpochManager, from: NodeId, message: &[u8]) -> bool {
    let state = &mut reader.state;
    let received = state.links.unwrap(from, message, state.clock.now, &mut state.rng);
    matches!(received, Received::Authentic(_))
}
