//! Why nodes gave no usable answer.

use std::collections::BTreeMap;
use std::fmt;

use quorate_catalog::Key;
use quorate_protocol::NodeId;
use quorate_protocol::curve::signing;
use quorate_wire::pb::Refusal;

use crate::Error;
use crate::channel::ChannelError;

/// The latest failure of each node.
#[derive(Clone, Default)]
pub(crate) struct NodeFailures(BTreeMap<NodeId, NodeFailure>);

/// Why one node gave no usable answer.
#[derive(Clone)]
pub(crate) enum NodeFailure {
    Refused(Refusal),
    /// The node says that the message breaks this rule of the grant.
    Forbidden(String),
    Failed(ChannelError),
    /// The node took the request, and would not take that step of a signature.
    Declined(signing::Refusal),
    Silent,
}

impl NodeFailures {
    pub(crate) fn note(&mut self, node: NodeId, failure: NodeFailure) {
        self.0.insert(node, failure);
    }

    pub(crate) fn take(&mut self, node: NodeId) -> Option<NodeFailure> {
        self.0.remove(&node)
    }

    pub(crate) fn has(&self, node: NodeId) -> bool {
        self.0.contains_key(&node)
    }

    pub(crate) fn any_refused(&self, refusal: Refusal) -> bool {
        self.0
            .values()
            .any(|failure| matches!(failure, NodeFailure::Refused(given) if *given == refusal))
    }

    pub(crate) fn any_failed(&self, wanted: impl Fn(&ChannelError) -> bool) -> bool {
        self.0.values().any(|failure| matches!(failure, NodeFailure::Failed(channel_error) if wanted(channel_error)))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (NodeId, &NodeFailure)> {
        self.0.iter().map(|(node, failure)| (*node, failure))
    }

    pub(crate) fn any_busy(&self) -> bool {
        self.0.keys().any(|node| self.is_busy(*node))
    }

    pub(crate) fn is_busy(&self, node: NodeId) -> bool {
        use NodeFailure::{Failed, Refused};

        matches!(self.0.get(&node), Some(Refused(Refusal::Busy) | Failed(ChannelError::Overloaded)))
    }

    /// The call's error, once so many nodes cite a rule that one of them is good, or that the rest
    /// are too few. Until then a bad node could be making it up.
    pub(crate) fn forbidden(&self, key: &Key) -> Option<Error> {
        let mut rules = Vec::from_iter(self.0.values().filter_map(|failure| match failure {
            NodeFailure::Forbidden(rule) => Some(&**rule),
            _ => None,
        }));
        let shapes = key.placements.iter().map(|at| at.committee.shape());
        let enough = shapes.map(|it| it.threshold().min(it.nodes() - it.threshold() + 1)).max()?;
        (rules.len() >= enough.into()).then(|| {
            // Every wording is shown, so that a bad node cannot hide the true one.
            rules.sort_unstable();
            rules.dedup();
            Error::Forbidden { key: key.name.clone(), rule: rules.join("; another node says: ") }
        })
    }

    pub(crate) fn describe(&self, node: NodeId) -> Option<String> {
        self.0.get(&node).map(NodeFailure::to_string)
    }
}

impl NodeFailure {
    /// Reads a refusal's code, and the rule that may come with it. The rule of a node whose catalog
    /// `is_older` than the caller's may no longer be in force, and is not taken for one.
    pub(crate) fn refusal(code: i32, rule: &str, is_older: bool) -> Self {
        match code.try_into().unwrap_or_default() {
            Refusal::Forbidden if !is_older => Self::Forbidden(quorate_wire::printable(rule)),
            refusal => Self::Refused(refusal),
        }
    }
}

impl fmt::Display for NodeFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use NodeFailure::{Declined, Failed, Forbidden, Refused, Silent};

        f.write_str(match self {
            Failed(ChannelError::Unreachable(why) | ChannelError::Lost(why)) => why,
            Failed(ChannelError::NotEnrolled) => "it does not know this client",
            Failed(ChannelError::Overloaded) | Refused(Refusal::Busy) => "it is busy",
            Refused(Refusal::Denied) => "it knows of no grant",
            Refused(Refusal::UnknownKey) => "it does not know the key",
            Refused(Refusal::NoShare) => "it has no current share",
            Refused(Refusal::NoEngine) => "its engine or HSM is out of service",
            Refused(Refusal::NoHsmKey) => "its HSM lacks the key, or holds another under its label",
            Refused(Refusal::Limited) => "the grant's rate is used up",
            Refused(Refusal::Retired) => "it takes this version to be retired",
            Refused(Refusal::Forbidden) => "it forbids this, but its catalog is behind",
            Refused(_) => "it refused the request",
            Forbidden(rule) => return write!(f, "it says that the grant forbids this: {rule}"),
            Declined(why) => return why.fmt(f),
            Silent => "no answer in time",
        })
    }
}
