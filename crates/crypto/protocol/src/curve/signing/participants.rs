//! The members that work together on something, as one of them sees it.

use rand_core::CryptoRng;

use super::{Bytes, Refusal, SignerContext};
use crate::epoch::{Keyring, LinkPublic};
use crate::{NodeId, Secret};

/// The nodes of one session and their link keys, as one of them sees them.
pub(super) struct Participants {
    /// All the participants, by rising node id, and so by rising index.
    pub members: Vec<Member>,
    /// This node's position.
    pub me: usize,
}

/// One participant, with the link key that it had when the session began.
pub(super) struct Member {
    pub node: NodeId,
    /// The number of its share.
    pub index: u8,
    link: LinkPublic,
}

impl Participants {
    /// Takes exactly `size` members of the context's committee, this node among them.
    pub(super) fn new(
        context: &SignerContext<'_>,
        nodes: &[NodeId],
        size: u8,
    ) -> Result<Self, Refusal> {
        let me = context.position_in(nodes, size)?;
        let (keyring, committee) = (context.keyring()?, context.committee.id());
        let member = |&node| {
            let index = context.committee.index_of(node)?;
            Some(Member { node, index, link: keyring.link_in(committee, node)?.clone() })
        };
        let members: Option<_> = nodes.iter().map(member).collect();
        Ok(Self { members: members.ok_or(Refusal::Unverified)?, me })
    }

    /// False once any member's link key has been replaced, or has lost this node's trust.
    pub(super) fn is_current(&self, keyring: Option<&Keyring>) -> bool {
        keyring.is_some_and(|keyring| {
            self.members.iter().all(|member| keyring.link(member.node) == Some(&member.link))
        })
    }

    pub(super) fn own(&self) -> &Member {
        &self.members[self.me]
    }

    pub(super) fn others(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.node != self.own().node)
    }

    /// Seals a body to each other member, under the terms that go with it.
    pub(super) fn seal<'a>(
        &self,
        keyring: &Keyring,
        messages: impl Iterator<Item = ([u8; 32], &'a [u8])>,
        rng: &mut dyn CryptoRng,
    ) -> Result<Vec<Bytes>, Refusal> {
        let sealed = self.others().zip(messages).map(|(to, (terms, body))| {
            #[cfg(debug_assertions)]
            let body = &super::liar::altered(body);
            keyring.seal(to.node, &terms, body, rng).map(Bytes::from).ok_or(Refusal::Gone)
        });
        sealed.collect()
    }

    pub(super) fn open(
        &self,
        keyring: &Keyring,
        terms: impl Iterator<Item = [u8; 32]>,
        messages: &[Bytes],
    ) -> Result<Vec<Secret>, Refusal> {
        self.count(messages)?;
        let opened = self.others().zip(terms).zip(messages).map(|((from, terms), message)| {
            keyring.open(from.node, &terms, message).ok_or(Refusal::Unverified)
        });
        opened.collect()
    }

    /// Checks that there is a message for every other member.
    pub(super) fn count(&self, messages: &[Bytes]) -> Result<(), Refusal> {
        (messages.len() + 1 == self.members.len()).then_some(()).ok_or(Refusal::Malformed)
    }
}
