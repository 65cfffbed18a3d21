//! Curve keys: the admin's relay run against the real epoch managers, and the audit's check of the
//! result.

use std::collections::BTreeMap;
use std::sync::Arc;

use quorate_math::Engine;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use streebog::{Digest, Streebog256};

use super::curve_liar::Memory;
use super::world::{World, number};
use crate::codec::{Bytes, decode_versioned, encode_versioned};
use crate::curve::CurveKeys;
use crate::curve::{self, Curve, Delta, Exchange, Peer};
use crate::epoch::clock::millis;
use crate::epoch::generation::{
    Accusation, Collector, Generated, Progress, Relay, Reply, Request, VERSION,
};
use crate::epoch::store::Share;
use crate::epoch::{EpochManager, Error, KeyPlan, LinkPublic, Placement, Succession};
use crate::{Committee, KeyId, NodeId};

/// One seeded key in this many is on a curve, where an epoch costs far more than with tiny RSA.
const CURVE_KEYS: u32 = 16;
/// How often each curve comes.
const CURVES: [(Curve, u32); 4] =
    [(Curve::Ristretto255, 6), (Curve::X25519, 5), (Curve::P256, 4), (Curve::Gost256, 1)];
const SIGNING_CURVES: [(Curve, u32); 3] = [(Curve::P256, 5), (Curve::P384, 1), (Curve::Ed25519, 2)];
const MAX_RUNS: usize = 12;

pub(super) struct KeyGeneration {
    pub key: KeyId,
    /// If none, the key has been deleted.
    pub generated: Option<Generated>,
    pub accusations: Vec<Accusation>,
}

impl World {
    /// Makes a key of a type that the seed draws. If generation fails, it deals one. A key on
    /// ristretto255 is then rotated, if its committee can.
    pub(super) fn create(&mut self, committee: &Committee) {
        if self.signing.is_on || self.rng.random_ratio(1, CURVE_KEYS) {
            let curves = if self.signing.is_on { &SIGNING_CURVES[..] } else { &CURVES };
            let (curve, _) = *curves.choose_weighted(&mut self.rng, |each| each.1).unwrap();
            let generation = self.generate(curve, committee, |_, _, _| ());
            if generation.generated.is_some() {
                if curve == Curve::Ristretto255 {
                    self.rotate(generation.key, |_, _, _| ());
                }
                return;
            }
        }
        self.deal(committee);
    }

    /// Generates a key and pins it. `meddle` is called before each request reaches its machine.
    pub(super) fn generate(
        &mut self,
        curve: Curve,
        committee: &Committee,
        meddle: impl FnMut(&mut Self, usize, &mut Request),
    ) -> KeyGeneration {
        self.bring_forth(curve, committee, None, meddle)
    }

    /// As [`Self::generate`], for the next version of `parent`.
    pub(super) fn rotate(
        &mut self,
        parent: KeyId,
        meddle: impl FnMut(&mut Self, usize, &mut Request),
    ) -> KeyGeneration {
        let committee = self.roster.keys[&parent].placements[0].committee.clone();
        let from = self.curve_keys[&parent].clone();
        let generation = self.bring_forth(from.curve(), &committee, Some(parent), meddle);
        if let Some(Generated { factor, .. }) = &generation.generated {
            let to = &self.curve_keys[&generation.key];
            Delta::from_shares(&from, to, committee.shape(), factor).expect("the token is wrong");
        }
        generation
    }

    fn bring_forth(
        &mut self,
        curve: Curve,
        committee: &Committee,
        parent: Option<KeyId>,
        mut meddle: impl FnMut(&mut Self, usize, &mut Request),
    ) -> KeyGeneration {
        let collector = parent.map(|_| Collector::new(&mut self.rng));
        let succession = parent.zip(collector.as_ref().map(Collector::public));
        let succession = succession.map(|(parent, collector)| Succession { parent, collector });
        let key = self.announce_unborn(curve, committee, succession);
        let (cluster, quorum) = (self.roster.cluster, committee.shape().default_quorum());
        let mut relay = Relay::new(cluster, key, committee, quorum, &curve, collector.as_ref());
        let generated = (0..MAX_RUNS).find_map(|_| {
            let mut memory = Memory::default();
            let parent = parent.and_then(|parent| self.current_public(parent));
            let mut progress = relay.start(&self.links(), parent.as_deref(), &mut self.rng).ok()?;
            while let Progress::Ask(requests) = progress {
                let replies = requests.into_iter().filter_map(|(node, bytes)| {
                    let mut request = decode_versioned(VERSION, &bytes).unwrap();
                    meddle(self, number(node), &mut request);
                    let reply = self.ask(number(node), &request)?.ok()?;
                    let reply = memory.falsify(self, number(node), request, reply)?;
                    Some((node, encode_versioned(VERSION, &reply)))
                });
                progress = relay.advance(&replies.collect());
            }
            let Progress::Done(generated) = progress else {
                self.run(millis(50));
                return None;
            };
            Some(generated)
        });

        let accusations = relay.accusations().to_vec();
        let lies = |accused: &Accusation| !self.machines[number(accused.node)].lies.is_empty();
        let (proven, suspects): (Vec<_>, Vec<_>) = accusations.iter().partition(|a| a.is_proven);
        assert!(proven.into_iter().all(lies), "a good node was proven guilty: {accusations:?}");
        assert!(suspects.is_empty() || suspects.into_iter().any(lies), "{accusations:?}");

        match &generated {
            Some(Generated { origin, public, .. }) => {
                self.curve_keys.insert(key, curve.public_key_of(public).unwrap());
                let plan = self.roster.keys.get_mut(&key).unwrap();
                (plan.origin, plan.pinned) = (Some(*origin), true);
                self.publish();
            }
            None => self.delete(key),
        }
        KeyGeneration { key, generated, accusations }
    }

    /// The public side of the key's latest sharing, as the first good node that has one sees it.
    pub(super) fn current_public(&self, key: KeyId) -> Option<Bytes> {
        let good = self.machines.iter().filter(|machine| machine.lies.is_empty());
        good.filter_map(|machine| machine.manager.as_ref()).find_map(
            |EpochManager { state, .. }| {
                let sharing = state.view.heads.get(&key)?.sharing;
                Some(state.store.share(key, sharing)?.public.clone())
            },
        )
    }

    pub(super) fn announce_unborn(
        &mut self,
        curve: Curve,
        committee: &Committee,
        succession: Option<Succession>,
    ) -> KeyId {
        let key = KeyId(self.rng.random());
        let placements = vec![Placement::new(0, committee.clone())];
        let scheme = Arc::new(curve);
        let plan = KeyPlan {
            scheme,
            origin: None,
            first_placement: 0,
            pinned: false,
            placements,
            succession,
        };
        self.roster.keys.insert(key, plan);
        committee.members().iter().for_each(|member| self.update_roster(number(*member)));
        key
    }

    /// The link key of each node that is running.
    pub(super) fn links(&self) -> BTreeMap<NodeId, LinkPublic> {
        let link = |node: &NodeId| {
            let manager = self.machines[number(*node)].manager.as_ref()?;
            Some((*node, manager.state.links.current().public.clone()))
        };
        self.roster.nodes.keys().filter_map(link).collect()
    }

    /// None if the machine is down, or crashes.
    pub(super) fn ask(&mut self, at: usize, request: &Request) -> Option<Result<Reply, Error>> {
        let request = encode_versioned(VERSION, request);
        let reply = self.with(at, |manager, now| manager.generate(&request, now))?;
        Some(reply.map(|bytes| decode_versioned(VERSION, &bytes).unwrap()))
    }

    /// The peer is the generator, so that the right secret follows from the pinned public key.
    pub(super) fn can_derive(&self, shares: &[&Share]) -> bool {
        let key = &self.curve_keys[&shares[0].key];
        let (curve, raw) = (key.curve(), key.to_raw());
        let one_at = |at: usize| (0..32).map(|i| u8::from(i == at)).collect::<Vec<_>>().into();
        let generator = |at| curve.public_key_for(&one_at(at)).unwrap().to_raw();
        let (peer, ukm, secret) = match curve {
            Curve::P256 => (generator(31), None, raw[1..33].to_vec()),
            Curve::P384 => {
                let generator = quorate_math::nist::Point::<quorate_math::nist::P384>::generator();
                (generator.encode().unwrap().into(), None, raw[1..49].to_vec())
            }
            Curve::X25519 => (curve25519_dalek::constants::X25519_BASEPOINT.0.into(), None, raw),
            Curve::Ed25519 => {
                (curve25519_dalek::constants::ED25519_BASEPOINT_COMPRESSED.0.into(), None, raw)
            }
            Curve::Ristretto255 => (generator(0), None, raw),
            Curve::Gost256 => (generator(31), Some(&[1][..]), Streebog256::digest(raw).to_vec()),
        };
        let peers = [Peer::from_raw(curve, &peer, ukm).unwrap()];
        let exchange = Exchange::begin(key, &peers, &mut ChaCha8Rng::seed_from_u64(0)).unwrap();

        let load = |share: &&Share| {
            curve::Share::load(curve, &share.public, share.index, &share.secret.0).unwrap()
        };
        let loaded: Vec<_> = shares.iter().map(load).collect();
        let requests: Vec<_> = loaded.iter().map(|share| (share, exchange.points())).collect();
        let values = curve::evaluate(Engine::detect(), &requests);
        let partials = shares
            .iter()
            .zip(&values)
            .map(|(share, value)| (share.index, value.as_deref().unwrap()));
        let agreed = key.combine(loaded[0].header(), &exchange, &partials.collect::<Vec<_>>());
        agreed.is_ok_and(|agreed| agreed.into_secrets()[0].expose() == secret)
    }
}
