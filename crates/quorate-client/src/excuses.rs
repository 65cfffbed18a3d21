//! Why nodes gave no usable answer.

use std::collections::BTreeMap;
use std::fmt;

use quorate_protocol::NodeId;
use quorate_protocol::curve::signing;
use quorate_wire::pb::Refusal;

use crate::lane::Failure;

/// Each node's latest.
#[derive(Clone, Default)]
pub(crate) struct Excuses(BTreeMap<NodeId, Excuse>);

#[derive(Clone)]
pub(crate) enum Excuse {
    Refused(Refusal),
    Failed(Failure),
    /// It took the request, and would not take that step of a signature.
    Declined(signing::Refusal),
    Silent,
}

impl Excuses {
    pub(crate) fn note(&mut self, node: NodeId, excuse: Excuse) {
        self.0.insert(node, excuse);
    }

    pub(crate) fn has(&self, node: NodeId) -> bool {
        self.0.contains_key(&node)
    }

    pub(crate) fn any_refused(&self, refusal: Refusal) -> bool {
        self.0.values().any(|excuse| matches!(excuse, Excuse::Refused(given) if *given == refusal))
    }

    pub(crate) fn any_failed(&self, wanted: impl Fn(&Failure) -> bool) -> bool {
        self.0.values().any(|excuse| matches!(excuse, Excuse::Failed(failure) if wanted(failure)))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (NodeId, &Excuse)> {
        self.0.iter().map(|(node, excuse)| (*node, excuse))
    }

    pub(crate) fn any_busy(&self) -> bool {
        self.any_refused(Refusal::Busy) || self.any_failed(|why| matches!(why, Failure::Overloaded))
    }

    pub(crate) fn describe(&self, node: NodeId) -> Option<String> {
        self.0.get(&node).map(Excuse::to_string)
    }
}

impl fmt::Display for Excuse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use Excuse::{Declined, Failed, Refused, Silent};

        f.write_str(match self {
            Failed(Failure::Unreachable(why) | Failure::Lost(why)) => why,
            Failed(Failure::NotEnrolled) => "it does not know this client",
            Failed(Failure::Overloaded) | Refused(Refusal::Busy) => "it is busy",
            Refused(Refusal::Denied) => "it knows of no grant",
            Refused(Refusal::UnknownKey) => "it does not know the key",
            Refused(Refusal::NoShare) => "it has no current share",
            Refused(Refusal::NoEngine) => "its engine or HSM is out of service",
            Refused(Refusal::Limited) => "the grant's rate is used up",
            Refused(Refusal::Retired) => "it takes this version to be retired",
            Refused(_) => "it refused the request",
            Declined(why) => return why.fmt(f),
            Silent => "no answer in time",
        })
    }
}
