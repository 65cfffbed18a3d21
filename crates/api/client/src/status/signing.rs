//! Which engine an ECDSA key signs with, and why.

use quorate_catalog::Key;
use quorate_protocol::NodeId;
use quorate_wire::pb::StatusReply;
use serde::Serialize;

use super::words::SigningPath;
use crate::survey::Survey;

/// Which protocol an ECDSA key signs with at present.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SigningStatus {
    /// The protocol.
    pub engine: SigningPath,
    /// Why it is that one, in words.
    pub reason: String,
    /// Whether the nodes that are up could use the general path without setting it up first.
    pub general_ready: bool,
}

impl SigningStatus {
    /// `holders` is how many nodes answered with one sharing.
    pub(super) fn new(survey: &Survey, key: &Key, holders: usize) -> Self {
        let committee = &survey.serving(key).committee;
        let shape = committee.shape();
        let [k, n, signer_set] =
            [shape.threshold(), shape.nodes(), shape.multipliers()].map(usize::from);
        let status = |node: &NodeId| Some((*node, &survey.answers.get(node)?.status));
        let up: Vec<_> = committee.members().iter().filter_map(status).collect();
        let lists = |ids: &[Vec<u8>], id: [u8; 16]| ids.iter().any(|listed| *listed == id);
        let answers = committee.members().iter().filter_map(|node| survey.answers.get(node));
        let in_general = answers.filter(|it| it.general_keys.contains(&key.id)).count();
        let is_paired = |(node, status): &(NodeId, &StatusReply)| {
            up.iter().all(|(peer, _)| peer == node || lists(&status.paired, peer.0))
        };

        let (engine, reason) = if holders < k && key.is_resident() {
            (SigningPath::None, "no HSM with the key is in service".into())
        } else if holders < k {
            (SigningPath::None, format!("fewer than {k} of its nodes are up"))
        } else if key.is_resident() {
            (SigningPath::Local, "an HSM holds the whole key".into())
        } else if k == 1 {
            (SigningPath::Local, "each node holds the whole key".into())
        } else if n < signer_set {
            (
                SigningPath::General,
                format!("the fast engine needs {signer_set} nodes, and the key has {n}"),
            )
        } else if holders < signer_set {
            (
                SigningPath::General,
                format!("the fast engine needs {signer_set} nodes, and {holders} are up"),
            )
        } else if in_general >= k {
            (SigningPath::General, "a caller has found a node slow, out of reach or wrong".into())
        } else {
            (SigningPath::Fast, format!("it needs {signer_set} nodes, and {holders} are up"))
        };
        Self { engine, reason, general_ready: holders >= k && (k == 1 || up.iter().all(is_paired)) }
    }
}
