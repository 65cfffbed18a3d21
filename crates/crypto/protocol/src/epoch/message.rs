//! What nodes say to each other.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::Roster;
use super::link::{Answer, Challenge, Fingerprint, SignedLink};
use super::record::{Plan, Record};
use crate::codec::{Bytes, Digest, Nonce, Signature};
use crate::{CommitteeId, KeyId, MAX_KEYS, NodeId, SharingId};

/// The longest message that a good node sends with no keys, with room for a roster that is a little
/// ahead.
pub(super) const BASE_MESSAGE_LEN: usize = 4 << 20;

/// What these keys of the roster can add to that.
pub(super) fn room_for(keys: &BTreeSet<KeyId>, roster: &Roster) -> usize {
    let room = |key| {
        let placements = roster.keys.get(key).into_iter().flat_map(|plan| &plan.placements);
        let threshold = placements.map(|place| place.committee.shape().threshold()).max();
        threshold.map_or(0, |it| 8192 + 2048 * usize::from(it))
            + 128 * usize::from(roster.erased.contains(key))
    };
    keys.iter().map(room).sum()
}

/// One message of the epoch protocol, before the link layer signs it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Message {
    Challenge(Challenge),
    Answer(Answer),
    Status(Status),
    Fetch(SharingId),
    Record(Record),
    Join(Join),
    Plan(Plan),
    Deal(Deal),
    Recover(Recover),
    Seed(Seed),
    Contribution(Contribution),
}

/// A node's gossip: its runs, rounds and known link keys. It is complete, so that a later status
/// makes up for a lost one.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Status {
    /// The generation of the recipient's link key that the sender knows.
    pub known: u64,
    /// The sender wants a status in return.
    pub hello: bool,
    /// The sender's disk has failed, or it lacks a share.
    pub hindered: bool,
    pub sharings: Vec<Sharing>,
    pub round_statuses: Vec<RoundStatus>,
    /// The latest link key that the sender knows of each other node, unless it doubts that key.
    pub links: Vec<(NodeId, Fingerprint)>,
    /// The key under which each other node last spoke to the sender, doubted or not.
    pub seen: Vec<(NodeId, SignedLink)>,
}

/// A run that the sender knows of, with the acknowledgements that it has gathered.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Sharing {
    pub id: SharingId,
    pub committee: CommitteeId,
    /// The sender vouches that it holds a certificate.
    pub certified: bool,
    pub acks: BTreeMap<NodeId, Signature>,
}

/// Where the sender is in a committee's rounds. It takes part in no earlier one.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct RoundStatus {
    pub committee: CommitteeId,
    pub round: u64,
    /// Whether the sender is still in this round. If not, it is done with this one too.
    pub open: bool,
    pub plan: Option<Digest>,
    /// Dealers that should send their dealings again.
    pub lacks: Vec<NodeId>,
    pub verdict: Option<Verdict>,
}

impl RoundStatus {
    pub(super) fn has_left(&self, round: u64) -> bool {
        self.round > round || (self.round == round && !self.open)
    }
}

/// What a recipient concluded from a run's dealings.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Verdict {
    /// The sender has verified its shares of this transcript.
    Ready { id: SharingId, dealings: Vec<Digest> },
    /// The sender cannot acknowledge, because of these dealers and these other signers.
    Complaint { dealers: Vec<NodeId>, signers: Vec<NodeId> },
}

/// Tells a round's coordinator what the sender can do.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Join {
    pub committee: CommitteeId,
    pub round: u64,
    pub nonce: Nonce,
    /// The sender can take new shares. If not, it may still deal.
    pub receives: bool,
    /// The sender would sign a refresh of the keys that it claims. If not, it only keeps up.
    pub wants_refresh: bool,
    pub claims: Vec<Claim>,
}

/// Keys whose latest certified sharing is `parent`, as far as the sender knows.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Claim {
    pub parent: SharingId,
    /// The placement that they should be in.
    pub placement: u64,
    pub held: bool,
    pub keys: Vec<KeyId>,
}

/// One dealer's polynomials for one recipient, in the order of the plan's items.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Deal {
    pub committee: CommitteeId,
    pub round: u64,
    pub plan: Digest,
    #[serde(deserialize_with = "one_for_each_key")]
    pub commitments: Vec<Bytes>,
    /// The public side of each parent in a move, since the recipient may never have seen it.
    #[serde(deserialize_with = "one_for_each_key")]
    pub parents: Vec<Bytes>,
    pub sealed: Bytes,
}

/// Asks `helpers` for the sender's shares of these sharings.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Recover {
    pub nonce: Nonce,
    pub committee: CommitteeId,
    pub helpers: Vec<NodeId>,
    pub items: Vec<(KeyId, SharingId)>,
}

/// One helper's half of the seed that it shares with another.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Seed {
    pub target: NodeId,
    pub request: Digest,
    pub sealed: Bytes,
}

/// A helper's answer to [`Recover`]: for each item that it holds, the public side and a masked part
/// of the share.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Contribution {
    pub request: Digest,
    pub sealed: Bytes,
}

/// An empty item takes a byte on the wire and dozens in memory, so these lists have a limit.
fn one_for_each_key<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Bytes>, D::Error> {
    struct Limited;

    impl<'de> Visitor<'de> for Limited {
        type Value = Vec<Bytes>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            write!(f, "at most {MAX_KEYS} items")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
            match items.size_hint() {
                Some(0..=MAX_KEYS) => {
                    std::iter::from_fn(|| items.next_element().transpose()).collect()
                }
                _ => Err(serde::de::Error::custom("too many items")),
            }
        }
    }

    deserializer.deserialize_seq(Limited)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec::{Array, decode, encode};

    #[test]
    fn a_deal_for_more_keys_than_a_cluster_holds_is_not_decoded() {
        let decodes = |keys| {
            let (committee, plan) = (CommitteeId([0; 32]), Array([0; 32]));
            let (commitments, parents, sealed) =
                (vec![Bytes::default(); keys], vec![], Bytes::default());
            decode::<Deal>(&encode(&Deal {
                committee,
                round: 0,
                plan,
                commitments,
                parents,
                sealed,
            }))
            .is_ok()
        };
        assert!(decodes(MAX_KEYS) && !decodes(MAX_KEYS + 1));
    }
}
