//! A committee with two keys, and one caller's sessions at each member.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use rand_chacha::ChaCha20Rng;
use rand_core::SeedableRng;

use super::caller::{Caller, RoundMessages, SIGNER_SET};
use crate::curve::CurveKeys;
use crate::curve::group::P256;
use crate::curve::signing::ecdsa_steps::EcdsaState;
use crate::curve::signing::fast::SignerSet;
use crate::curve::signing::{
    Blame, Bytes, MemoryQuota, Message, Pairs, Reply, Request, Signature, SignerContext,
    SignerSessions, Slots,
};
use crate::curve::{Curve, PublicKey, Share};
use crate::epoch::Keyring;
use crate::{Committee, KeyId, NodeId, SharingId};

pub(super) const DIGEST: [u8; 32] = [0xd1; 32];

pub(super) struct Rig {
    pub committee: Committee,
    pub nodes: Vec<Node>,
    /// Positions in `nodes`.
    pub participants: Vec<usize>,
    pub keys: [PublicKey; 2],
    pub now: Duration,
    pub rng: ChaCha20Rng,
}

pub(super) struct Node {
    pub sessions: SignerSessions,
    pub quota: MemoryQuota,
    pub pairs: Arc<Pairs>,
    pub keyring: Keyring,
    pub shares: [Share; 2],
    /// The key that requests to this node name, and what the node holds it under.
    pub key: usize,
    pub sharing: SharingId,
    pub committee: Committee,
}

pub(super) fn id(position: usize) -> NodeId {
    NodeId([position as u8; 16])
}

impl Rig {
    /// The whole committee takes part.
    pub(super) fn new(curve: Curve, threshold: usize, size: usize) -> Self {
        let mut rng = ChaCha20Rng::seed_from_u64(0);
        let committee = Committee::new(threshold, (0..size).map(id).collect()).unwrap();
        let dealt = [1, 2].map(|key| {
            curve
                .deal_key(
                    &vec![key; if curve == Curve::P384 { 48 } else { 32 }].into(),
                    committee.shape(),
                    &mut rng,
                )
                .unwrap()
        });
        let node = |(at, keyring): (usize, _)| {
            let (quota, pairs) = (MemoryQuota::default(), Arc::new(Pairs::new(BTreeSet::new())));
            let shares = dealt
                .each_ref()
                .map(|it| Share::load(curve, &it.public, at as u8 + 1, &it.shares[at]).unwrap());
            Node {
                sessions: SignerSessions::new([1; 32], quota.clone(), pairs.clone()),
                quota,
                pairs,
                keyring,
                shares,
                key: 0,
                sharing: SharingId([0; 32]),
                committee: committee.clone(),
            }
        };
        let nodes = Keyring::for_test(committee.members(), &mut rng)
            .into_iter()
            .enumerate()
            .map(node)
            .collect();
        let keys = dealt.each_ref().map(|it| curve.public_key_of(&it.public).unwrap());
        Self { committee, nodes, participants: (0..size).collect(), keys, now: Duration::ZERO, rng }
    }

    /// As a restart or a new stream does.
    pub(super) fn clear_sessions(&mut self, at: usize, caller: u8) {
        let node = &mut self.nodes[at];
        node.sessions = SignerSessions::new([caller; 32], node.quota.clone(), node.pairs.clone());
    }

    pub(super) fn turn_epoch(&mut self) {
        let keyrings = Keyring::for_test(self.committee.members(), &mut self.rng);
        self.nodes.iter_mut().zip(keyrings).for_each(|(node, keyring)| node.keyring = keyring);
    }

    pub(super) fn pair_participants(&mut self) {
        for (count, &a) in self.participants.iter().enumerate() {
            for &b in &self.participants[..count] {
                let ends = [a, b].map(|at| (&*self.nodes[at].pairs, &self.nodes[at].keyring));
                Pairs::deal(ends, &mut self.rng).unwrap();
            }
        }
    }

    /// A signer set with triples for `size` signatures, and the messages of their reservation.
    pub(super) fn prepare(&mut self, size: u16) -> (Slots, RoundMessages) {
        self.form_signer_set().unwrap();
        let slots = self.make_batch(1, 1, size).unwrap();
        (slots, self.reserve(1, slots).unwrap())
    }

    pub(super) fn signer_set(&self, at: usize) -> Arc<SignerSet<P256>> {
        match &self.nodes[at].sessions.p256.0.lock().unwrap()[&SIGNER_SET].state {
            EcdsaState::SignerSet(signer_set) => signer_set.clone(),
            _ => panic!("the node is in no signer set"),
        }
    }

    pub(super) fn message(&self, input: &[u8]) -> Message {
        Message::new(&self.keys[0], input).unwrap()
    }

    pub(super) fn combine_fast(&self, parts: &[Bytes]) -> Result<(Signature, Vec<u8>), Blame> {
        let parts: Vec<_> = self.indexes().zip(parts.iter().map(|part| &**part)).collect();
        self.message(&DIGEST).combine_fast(self.committee.shape(), &parts)
    }

    pub(super) fn combine(
        &self,
        message: &Message,
        [offers, parts]: &[Vec<Bytes>; 2],
    ) -> Result<Signature, Blame> {
        let signers = self.indexes().zip(offers).zip(parts);
        message.combine(
            &signers.map(|((index, offer), part)| (index, &**offer, &**part)).collect::<Vec<_>>(),
        )
    }

    fn indexes(&self) -> impl Iterator<Item = u8> {
        self.participants.iter().map(|at| *at as u8 + 1)
    }
}

impl Caller for Rig {
    fn participants(&self) -> Vec<NodeId> {
        self.participants.iter().copied().map(id).collect()
    }

    fn ask(&mut self, me: NodeId, request: Request) -> Reply {
        let node = &self.nodes[usize::from(me.0[0])];
        let context = SignerContext {
            me,
            keyring: Some(&node.keyring),
            key: KeyId([node.key as u8; 16]),
            sharing: node.sharing,
            committee: &node.committee,
            share: &node.shares[node.key],
            now: self.now,
        };
        node.sessions.serve(&context, request, &mut self.rng)
    }
}

pub(super) fn flipped(bytes: &Bytes, at: usize) -> Bytes {
    let mut bytes = bytes.to_vec();
    bytes[at] ^= 1;
    bytes.into()
}
