//! A caller that signs while the faults strike, with the epoch managers' own shares and link keys.
//!
//! Time passes between its requests, so epochs turn and nodes crash in the middle of its sessions.
//! Pairs are dealt, since setting up thousands of them would take minutes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rand::RngExt;
use rand::seq::IteratorRandom;

use super::world::{World, node, number};
use crate::curve::signing::tests::caller::Caller;
use crate::curve::signing::{
    MemoryQuota, Message, Pairs, Refusal, Reply, Request, Signature, SignerContext, SignerSessions,
    Step,
};
use crate::curve::{Curve, Share};
use crate::epoch::clock::millis;
use crate::{Committee, KeyId, NodeId, SharingId};

const DIGEST: [u8; 32] = [5; 32];

#[derive(Default)]
pub(super) struct Signing {
    pub is_on: bool,
    sessions: BTreeMap<usize, (SignerSessions, Arc<Pairs>)>,
    last_session: u64,
    /// The first half of every signature so far.
    nonces: BTreeSet<Vec<u8>>,
}

struct SimulatedCaller<'a> {
    world: &'a mut World,
    key: KeyId,
    committee: Committee,
    participants: Vec<NodeId>,
    /// The longest pause before a request, in milliseconds.
    pace: u64,
    /// What each member held at its first request.
    sharings: BTreeMap<NodeId, SharingId>,
}

impl Signing {
    pub(super) fn forget(&mut self, machine: usize) {
        self.sessions.remove(&machine);
    }

    fn sessions(&mut self, machine: usize) -> &(SignerSessions, Arc<Pairs>) {
        self.sessions.entry(machine).or_insert_with(|| {
            let pairs = Arc::new(Pairs::new(BTreeSet::new()));
            (SignerSessions::new([1; 32], MemoryQuota::default(), pairs.clone()), pairs)
        })
    }
}

impl World {
    /// Tries one signature. It may get none, but never a wrong one.
    pub(super) fn try_signing(&mut self) {
        if self.signing.is_on
            && let Some(key) = self.signing_keys().into_iter().choose(&mut self.rng)
        {
            let (is_fast, pace) = (self.rng.random(), 1 << self.rng.random_range(0..6));
            let _ = self.sign(key, is_fast, pace);
        }
    }

    /// In calm, every key signs on each path that it has the nodes for.
    pub(super) fn check_signing(&mut self) {
        for (key, is_fast) in
            self.signing_keys().into_iter().flat_map(|key| [(key, true), (key, false)])
        {
            let attempt = |_| {
                self.run(millis(130));
                self.sign(key, is_fast, 0).is_ok()
            };
            assert!((0..50).any(attempt), "{key:?} does not sign");
        }
    }

    /// What one node says to the first step of forming a signer set of the fast path.
    pub(super) fn ask_to_join(
        &mut self,
        at: usize,
        key: KeyId,
        participants: Vec<NodeId>,
    ) -> Reply {
        let committee = self.roster.keys[&key].placements[0].committee.clone();
        self.signing.last_session += 1;
        let (session, step) = (self.signing.last_session, Step::Join(participants.clone()));
        let mut caller = SimulatedCaller {
            world: self,
            key,
            committee,
            participants,
            pace: 0,
            sharings: BTreeMap::new(),
        };
        caller.ask(node(at), Request { session, step, messages: Vec::new() })
    }

    fn signing_keys(&self) -> Vec<KeyId> {
        let keys = self.curve_keys.keys().copied();
        keys.filter(|key| self.signing.is_on && self.roster.keys.contains_key(key)).collect()
    }

    fn sign(&mut self, key: KeyId, is_fast: bool, pace: u64) -> Result<(), Refusal> {
        let committee = self.roster.keys[&key].placements.last().unwrap().committee.clone();
        let (shape, public) = (committee.shape(), self.curve_keys[&key].clone());
        let members = committee.members().iter().copied();
        let honest: Vec<_> =
            members.filter(|node| self.machines[number(*node)].lies.is_empty()).collect();
        let is_ecdsa = public.curve() != Curve::Ed25519;
        let is_fast = is_fast
            && is_ecdsa
            && shape.threshold() > 1
            && honest.len() >= shape.multipliers().into();
        let size = if is_fast { shape.multipliers() } else { shape.threshold() };
        let mut participants = honest.into_iter().sample(&mut self.rng, size.into());
        participants.sort_unstable();

        self.signing.last_session += 1;
        let (session, message) =
            (self.signing.last_session, Message::new(&public, &DIGEST).unwrap());
        let mut caller = SimulatedCaller {
            world: self,
            key,
            committee,
            participants,
            pace,
            sharings: BTreeMap::new(),
        };
        let signature = match is_fast {
            true => caller.fast(session, &message)?,
            false => caller.threshold(session, &message, is_ecdsa)?,
        };
        assert!(self.signing.nonces.insert(signature[..32].to_vec()), "a nonce came twice");
        Ok(())
    }
}

impl SimulatedCaller<'_> {
    fn fast(&mut self, session: u64, message: &Message) -> Result<Signature, Refusal> {
        self.form_signer_set()?;
        let slots = self.make_batch(session, 1, 1)?;
        let reservation = self.reserve(session, slots)?;
        let parts = self.sign_fast(session, slots.first, message.bytes(), &reservation)?;
        let parts: Vec<_> = self.indexes().zip(parts.iter().map(|part| &**part)).collect();
        let (signature, misfits) = message.combine_fast(self.committee.shape(), &parts).unwrap();
        assert_eq!(misfits, []);
        Ok(signature)
    }

    fn threshold(
        &mut self,
        session: u64,
        message: &Message,
        is_ecdsa: bool,
    ) -> Result<Signature, Refusal> {
        for (count, &a) in self.participants.iter().enumerate().filter(|_| is_ecdsa) {
            for &b in &self.participants[..count] {
                let mut end = |node| {
                    let keyring = self.world.machines[number(node)].manager.as_ref()?.keyring()?;
                    Some((self.world.signing.sessions(number(node)).1.clone(), keyring))
                };
                let (a, b) = end(a).zip(end(b)).ok_or(Refusal::Gone)?;
                Pairs::deal([(&a.0, &a.1), (&b.0, &b.1)], &mut self.world.rng)?;
            }
        }
        let [offers, parts] =
            self.sign_by_threshold(session, message.bytes(), if is_ecdsa { 2 } else { 0 })?;
        // FROST leaves it to the caller to find signers that hold one sharing.
        if !is_ecdsa && self.sharings.values().collect::<BTreeSet<_>>().len() > 1 {
            return Err(Refusal::Unverified);
        }
        let signers = self.indexes().zip(offers.iter().zip(&parts));
        let signers: Vec<_> =
            signers.map(|(index, (offer, part))| (index, &**offer, &**part)).collect();
        Ok(message.combine(&signers).unwrap())
    }

    fn indexes(&self) -> impl Iterator<Item = u8> {
        self.participants.iter().map(|node| self.committee.index_of(*node).unwrap())
    }
}

impl Caller for SimulatedCaller<'_> {
    fn participants(&self) -> Vec<NodeId> {
        self.participants.clone()
    }

    fn ask(&mut self, me: NodeId, request: Request) -> Reply {
        let (world, at, key) = (&mut *self.world, number(me), self.key);
        let pause = world.rng.random_range(0..=self.pace);
        world.run(millis(pause));

        let machine = &world.machines[at];
        let manager = machine.manager.as_ref().ok_or(Refusal::Gone)?;
        let held = manager.holdings().into_iter().find(|held| held.key == key && held.certified);
        let held = held.ok_or(Refusal::Gone)?;
        let place =
            machine.roster.keys[&key].placements.iter().find(|at| at.number == held.placement);
        place.filter(|place| place.committee == self.committee).ok_or(Refusal::Gone)?;
        let share =
            &Share::load(world.curve_keys[&key].curve(), &held.public, held.index, &held.share)
                .unwrap();
        let (keyring, sharing, committee) = (manager.keyring(), held.sharing, &self.committee);
        let context = SignerContext {
            me,
            keyring: keyring.as_ref(),
            key,
            sharing,
            committee,
            share,
            now: world.now,
        };

        let is_fresh_start = matches!(request.step, Step::Abandon);
        let reply = world.signing.sessions(at).0.serve(&context, request, &mut world.rng)?;
        let first =
            if is_fresh_start { sharing } else { *self.sharings.entry(me).or_insert(sharing) };
        assert_eq!(first, sharing, "what {at} made in one epoch has met the share of another");
        Ok(reply)
    }
}
