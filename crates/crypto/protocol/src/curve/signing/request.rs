//! What a caller and a node say to each other.
//!
//! The order of fields and variants is the wire format. To extend it, append a variant.

use std::marker::PhantomData;

use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

use crate::codec::{Bytes, decode_versioned, encode, encode_versioned};
use crate::{MAX_NODES, NodeId, Shape};

const VERSION: u8 = 1;
/// Covers what TLS and SSH ask to have signed.
const QUICK_MESSAGE_LEN: usize = 4096;

/// The most signatures that one batch of triples is for.
pub const MAX_BATCH_SIZE: u16 = 256;
/// How often [`Step::Continue`] follows [`Step::Deal`].
pub const BATCH_EXCHANGES: usize = 5;

/// One step of one session, from the caller to one node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    /// The caller's number for what this request starts or goes on with, unique on its stream.
    pub session: u64,
    pub step: Step,
    /// A round message from each other member, by rising node id.
    #[serde(deserialize_with = "per_node")]
    pub messages: Vec<Bytes>,
}

/// What a caller asks a node to do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step {
    /// Asks whether the node could join a signer set.
    CheckReady,
    /// Starts a signer set of these members, in rising order.
    Join(#[serde(deserialize_with = "per_node")] Vec<NodeId>),
    /// Starts a batch of triples for `size` signatures. Batches are numbered in rising order.
    Deal { signer_set: u64, batch: u32, size: u16 },
    /// Sets triples aside for the key.
    Reserve { signer_set: u64, slots: Slots },
    /// Starts a signature of the fast path on P-256, with the messages of its reservation.
    Bind { signer_set: u64, slot: Slot, digest: [u8; 32] },
    /// Ends a signature of the fast path.
    Finish,
    /// Starts a signature of `k` nodes, on [`Message::bytes`](super::Message::bytes). If `k` is 1,
    /// the reply is the signature.
    Offer(Bytes),
    /// FROST's second round. It names the `k` signers in rising order, each with its offer.
    Begin(#[serde(deserialize_with = "per_node")] Vec<(NodeId, Bytes)>),
    /// The next round of a signer set, a batch or a signature of the general path.
    Continue,
    /// Forgets a session or a signer set.
    Abandon,
    /// As [`Self::Bind`], on a curve with longer digests.
    BindWide { signer_set: u64, slot: Slot, digest: Bytes },
    /// The first round of ECDSA's general path. It names the signers as [`Self::Begin`] does.
    Commit(#[serde(deserialize_with = "per_node")] Vec<(NodeId, Bytes)>),
}

/// Names the two triples of one signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Slot {
    pub batch: u32,
    pub index: u16,
}

/// Consecutive slots of one batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slots {
    pub first: Slot,
    pub count: u16,
}

/// A message for each other member, by rising node id, or one value for the caller, or nothing.
pub type Reply = Result<Vec<Bytes>, Refusal>;

/// Why a node would not take a step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error("it found the request malformed")]
    Malformed,
    #[error("it holds too much for this client")]
    Busy,
    /// A new epoch does this, and so does a restart.
    #[error("it no longer holds the session, or its triples")]
    Gone,
    /// The nodes are between epochs or were told different things, unless the message is forged.
    #[error("it cannot verify another node's message")]
    Unverified,
    #[error("a check of the other nodes' work failed")]
    Failed,
    #[error("it is still setting up with another node")]
    Unpaired(#[serde(deserialize_with = "per_node")] Vec<NodeId>),
    #[error("it has barred another node")]
    Barred(NodeId),
}

impl Request {
    /// Encodes the request after a version byte.
    pub fn to_bytes(&self) -> Vec<u8> {
        encode_versioned(VERSION, self)
    }

    /// What [`Self::to_bytes`] has before and after the message of a [`Step::Offer`] of `len` bytes,
    /// so that a long one can be sent without a copy.
    pub fn around_offer(session: u64, len: usize) -> (Vec<u8>, Vec<u8>) {
        let empty = Self { session, step: Step::Offer(Bytes::default()), messages: Vec::new() };
        let bytes = empty.to_bytes();
        // It ends with two lengths of one byte each: the message's, and that of `messages`.
        let (start, lengths) = bytes.split_at(bytes.len() - 2);
        ([start, &encode(&len)[..]].concat(), lengths[1..].to_vec())
    }

    /// Decodes a request. `None` if it is malformed or of another version.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        decode_versioned(VERSION, bytes).ok()
    }
}

impl Step {
    /// Starts a signature of the fast path, on [`Message::bytes`](super::Message::bytes).
    pub fn bind(signer_set: u64, slot: Slot, digest: &Bytes) -> Self {
        match (**digest).try_into() {
            Ok(digest) => Self::Bind { signer_set, slot, digest },
            Err(_) => Self::BindWide { signer_set, slot, digest: digest.clone() },
        }
    }

    /// Whether it takes less time than handing it to another thread would.
    pub fn is_quick(&self, shape: Shape) -> bool {
        match self {
            Self::CheckReady | Self::Abandon => true,
            Self::Offer(message) => shape.threshold() > 1 && message.len() <= QUICK_MESSAGE_LEN,
            Self::Reserve { .. } | Self::Bind { .. } | Self::Finish => shape.threshold() <= 3,
            _ => false,
        }
    }
}

impl Slots {
    pub fn iter(self) -> impl Iterator<Item = Slot> + Clone {
        let Slot { batch, index } = self.first;
        (index..index.saturating_add(self.count)).map(move |index| Slot { batch, index })
    }
}

/// Encodes a reply after a version byte.
pub fn write_reply(reply: &Reply) -> Vec<u8> {
    encode_versioned(VERSION, reply)
}

/// Decodes a reply. `None` if it is malformed or of another version.
pub fn read_reply(bytes: &[u8]) -> Option<Reply> {
    #[derive(Deserialize)]
    struct Messages(#[serde(deserialize_with = "per_node")] Vec<Bytes>);

    let reply: Result<Messages, Refusal> = decode_versioned(VERSION, bytes).ok()?;
    Some(reply.map(|messages| messages.0))
}

/// An empty item is one byte on the wire and dozens in memory, so a long list is refused unread.
fn per_node<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Vec<T>, D::Error> {
    struct List<T>(PhantomData<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for List<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("at most one item for each node")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<T>, A::Error> {
            let mut list = Vec::new();
            while let Some(item) = items.next_element()? {
                if list.len() == usize::from(MAX_NODES) {
                    return Err(de::Error::invalid_length(list.len() + 1, &self));
                }
                list.push(item);
            }
            Ok(list)
        }
    }
    from.deserialize_seq(List(PhantomData))
}

/// Turns what each member wrote into what each is to read. The error is the position of a member
/// that wrote the wrong number of messages.
pub fn route(written: &[Vec<Bytes>]) -> Result<Vec<Vec<Bytes>>, usize> {
    if let Some(writer) = written.iter().position(|messages| messages.len() + 1 != written.len()) {
        return Err(writer);
    }
    let addressed_to = |reader: usize| {
        let others = written.iter().enumerate().filter(|(writer, _)| *writer != reader);
        others.map(|(writer, all)| all[reader - usize::from(reader > writer)].clone()).collect()
    };
    Ok((0..written.len()).map(addressed_to).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_list_is_longer_than_a_committee() {
        for (len, fits) in [(16, true), (17, false)] {
            let messages = vec![Bytes::default(); len];
            assert_eq!(read_reply(&write_reply(&Ok(messages.clone()))).is_some(), fits);
            let request = Request { session: 0, step: Step::Continue, messages };
            assert_eq!(Request::from_bytes(&request.to_bytes()).is_some(), fits);
        }
    }
}
