//! The link keys of one moment, with which nodes write to each other through a caller.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rand_core::CryptoRng;

use super::LinkPublic;
use super::freshness::FreshLink;
use super::link::LinkSecret;
use super::primitives::Context;
use super::state::{Rotation, State};
use crate::codec::{Array, encode};
use crate::{ClusterId, CommitteeId, NodeId, Secret, Transcript};

/// A node's own link key, and those of its peers that are fresh for a committee of both.
#[derive(Clone)]
pub struct Keyring {
    cluster: ClusterId,
    me: NodeId,
    own: Arc<LinkSecret>,
    links: BTreeMap<NodeId, FreshLink>,
    /// Members whose keys are not fresh for this committee, whatever they are for another.
    excluded: BTreeSet<(CommitteeId, NodeId)>,
}

impl Keyring {
    /// There is none between a certificate and the new link key that it calls for.
    pub(super) fn of(state: &State) -> Option<Self> {
        if state.rotation != Rotation::Done || state.links.is_exposed() {
            return None;
        }
        let (cluster, me, own) = (state.roster.cluster, state.me, state.links.current().clone());
        let (mut links, mut excluded) = (BTreeMap::new(), BTreeSet::new());
        for (&id, group) in state.view.groups.iter().filter(|(_, it)| it.committee.contains(me)) {
            for &node in group.committee.members() {
                match state.fresh(node, id) {
                    Some(link) => _ = links.insert(node, link),
                    None => _ = excluded.insert((id, node)),
                }
            }
        }
        Some(Self { cluster, me, own, links, excluded })
    }

    /// Changes with every epoch.
    pub fn generation(&self) -> u64 {
        self.own.public.generation()
    }

    /// Whether it has a fresh link key of `node`.
    pub fn knows(&self, node: NodeId) -> bool {
        self.links.contains_key(&node)
    }

    pub(super) fn own(&self) -> &LinkSecret {
        &self.own
    }

    pub(crate) fn me(&self) -> NodeId {
        self.me
    }

    pub(crate) fn link(&self, node: NodeId) -> Option<&LinkPublic> {
        self.links.get(&node).map(FreshLink::public)
    }

    /// The key of a member with which this node may use its shares of that committee.
    pub(crate) fn link_in(&self, committee: CommitteeId, node: NodeId) -> Option<&LinkPublic> {
        self.link(node).filter(|_| !self.excluded.contains(&(committee, node)))
    }

    /// Seals and then signs. HPKE's auth mode would let a thief of this key write to it as anyone.
    pub(crate) fn seal(
        &self,
        to: NodeId,
        terms: &[u8; 32],
        body: &[u8],
        rng: &mut dyn CryptoRng,
    ) -> Option<Vec<u8>> {
        let context = self.context(self.me, to, terms)?;
        let mut message = self.links.get(&to)?.seal(&context, &body.to_vec().into(), rng);
        message.extend(self.own.signer.sign(&signed(&context, &message)).0);
        Some(message)
    }

    pub(crate) fn open(&self, from: NodeId, terms: &[u8; 32], message: &[u8]) -> Option<Secret> {
        let context = self.context(from, self.me, terms)?;
        let (sealed, signature) = message.split_last_chunk()?;
        let is_authentic =
            self.links.get(&from)?.verifies(&signed(&context, sealed), &Array(*signature));
        is_authentic.then(|| self.own.opener.open(&context, sealed))?
    }

    fn context(&self, from: NodeId, to: NodeId, terms: &[u8; 32]) -> Option<Context> {
        let ends = encode(&(self.cluster, from, self.link(from)?, to, self.link(to)?));
        Some(Transcript::new("quorate letter v1").bytes(ends).bytes(terms).finish())
    }

    /// A keyring for each of `nodes`, which all trust each other.
    #[cfg(any(test, debug_assertions))]
    pub(crate) fn for_test(nodes: &[NodeId], rng: &mut dyn CryptoRng) -> Vec<Self> {
        let secrets: Vec<_> = nodes.iter().map(|_| Arc::new(LinkSecret::for_test(rng))).collect();
        let links = secrets.iter().map(|own| FreshLink::for_test(own.public.clone()));
        let links = nodes.iter().copied().zip(links);
        let (cluster, links) = (ClusterId([7; 16]), BTreeMap::from_iter(links));
        let keyring =
            |(&me, own)| Self { cluster, me, own, links: links.clone(), excluded: [].into() };
        nodes.iter().zip(secrets).map(keyring).collect()
    }
}

impl PartialEq for Keyring {
    fn eq(&self, other: &Self) -> bool {
        (self.me, &self.own.public, &self.links, &self.excluded)
            == (other.me, &other.own.public, &other.links, &other.excluded)
    }
}

fn signed(context: &Context, sealed: &[u8]) -> Context {
    Transcript::new("quorate letter signature v1").bytes(context).bytes(sealed).finish()
}

#[cfg(test)]
mod tests {
    use rand_chacha::ChaCha8Rng;
    use rand_core::SeedableRng;

    use super::*;

    #[test]
    fn a_round_message_opens_only_under_its_senders_signature() {
        let (nodes, rng) =
            ([1, 2, 3].map(|id| NodeId([id; 16])), &mut ChaCha8Rng::seed_from_u64(0));
        let [sender, reader, other] = &Keyring::for_test(&nodes, rng)[..] else { unreachable!() };
        // Sealing takes only public keys, so anybody can do all but sign in the sender's name.
        let forger = Keyring { own: other.own.clone(), ..sender.clone() };
        let mut opened = |writer: &Keyring| {
            let message = writer.seal(reader.me, &[0; 32], b"seed", rng).unwrap();
            reader.open(sender.me, &[0; 32], &message).map(|body| body.expose().to_vec())
        };
        assert_eq!((opened(sender), opened(&forger)), (Some(b"seed".to_vec()), None));
    }
}
