//! What an admin does to the simulated cluster.

use std::sync::Arc;
use std::time::Duration;

use rand::RngExt;

use super::liar::Lie;
use super::world::{World, node, number};
use crate::epoch::clock::millis;
use crate::epoch::{Admission, Certified, KeyPlan, Placement, dealer, reset_link};
use crate::rsa::{Dealt, tiny_key};
use crate::{Committee, KeyId};

pub(super) fn committee(threshold: usize, members: impl IntoIterator<Item = usize>) -> Committee {
    Committee::new(threshold, members.into_iter().map(node).collect()).unwrap()
}

impl World {
    pub(super) fn publish(&mut self) {
        for at in 0..self.machines.len() {
            if self.roster_delay.is_zero() {
                self.update_roster(at);
            } else {
                let delay = self.roster_delay.mul_f64(self.rng.random::<f64>().powi(3));
                self.machines[at].roster_at.get_or_insert(self.now + delay);
            }
        }
    }

    /// Adds a key to the catalog, unpinned.
    pub(super) fn announce(&mut self, committee: &Committee) -> (KeyId, Dealt) {
        let key = KeyId(self.rng.random());
        let (public_key, d) = tiny_key(self.rng.random_range(0..8));
        let dealt = public_key.deal(&d, committee.shape(), &mut self.rng).unwrap();
        let plan = KeyPlan {
            first_placement: 0,
            succession: None,
            scheme: Arc::new(public_key.clone()),
            origin: Some(dealer::origin(self.roster.cluster, key, committee, &dealt.public)),
            pinned: false,
            placements: vec![Placement::new(0, committee.clone())],
        };
        self.roster.keys.insert(key, plan);
        self.keys.insert(key, public_key);
        (key, dealt)
    }

    pub(super) fn sealed_share(&mut self, key: KeyId, dealt: &Dealt, at: usize) -> Vec<u8> {
        let index = self.roster.keys[&key].placements[0].committee.index_of(node(at)).unwrap();
        let link = self.manager(at).state.links.current().public.clone();
        let (cluster, share) = (self.roster.cluster, &dealt.shares[usize::from(index) - 1]);
        dealer::sealed_share(cluster, key, node(at), &link, &dealt.public, share, &mut self.rng)
    }

    /// Deals a key to the members that are running, and pins it if a quorum of them give receipts.
    pub(super) fn deal(&mut self, committee: &Committee) -> KeyId {
        let (key, dealt) = self.announce(committee);
        let mut receipts = 0;
        for at in committee.members().iter().map(|member| number(*member)) {
            self.update_roster(at);
            if self.machines[at].manager.is_some() {
                receipts += u8::from(self.hand_over(key, &dealt, at));
            }
        }
        let quorum = self.roster.quorums.get(&committee.id()).copied();
        if receipts >= quorum.unwrap_or(committee.shape().default_quorum()) {
            self.roster.keys.get_mut(&key).unwrap().pinned = true;
            self.publish();
        } else {
            self.delete(key);
        }
        key
    }

    pub(super) fn hand_over(&mut self, key: KeyId, dealt: &Dealt, at: usize) -> bool {
        let sealed_share = self.sealed_share(key, dealt, at);
        let link = self.manager(at).state.links.current().public.clone();
        let Some(Ok(receipts)) =
            self.with(at, |manager, now| manager.accept_sealed_shares(&[sealed_share], now))
        else {
            return false;
        };
        let origin = self.roster.keys[&key].origin.unwrap();
        dealer::check_receipt(self.roster.cluster, origin, node(at), &link, &receipts[0]).unwrap();
        true
    }

    pub(super) fn delete(&mut self, key: KeyId) {
        self.roster.keys.remove(&key);
        self.roster.erased.insert(key);
        self.publish();
    }

    pub(super) fn begin_move(&mut self, keys: &[KeyId], to: &Committee) {
        for key in keys {
            let placements = &mut self.roster.keys.get_mut(key).unwrap().placements;
            let number = placements.last().unwrap().number + 1;
            placements.push(Placement::new(number, to.clone()));
        }
        self.publish();
    }

    pub(super) fn end_move(&mut self, key: KeyId) {
        let placements = &mut self.roster.keys.get_mut(&key).unwrap().placements;
        placements.drain(..placements.len() - 1);
        self.publish();
    }

    /// Gives a node a new link chain, and vouches for the others' keys as they now are.
    pub(super) fn readmit(&mut self, at: usize) {
        self.stop(at);
        let mut disk = self.machines[at].disk.clone();
        (disk.platter().failure_rate, disk.platter().full) = (0.0, false);
        let link = reset_link(&mut disk, &mut self.rng).unwrap();
        for (other, admission) in &mut self.roster.nodes {
            if let Some(manager) = &self.machines[number(*other)].manager {
                let current = &manager.state.links.current().public;
                if current.is_after(&admission.link) {
                    admission.link = current.clone();
                }
            }
        }
        let sequence = self.roster.nodes[&node(at)].sequence + 1;
        self.roster.nodes.insert(node(at), Admission { sequence, link });
        self.publish();
        self.start(at);
    }

    /// Readmits the honest members that need the report of a liar who withholds it, and also its
    /// part in the runs that would make up for that.
    pub(super) fn readmit_unreported(&mut self) {
        let nodes = 0..self.roster.nodes.len();
        // In a large committee a liar can shut a readmitted member out again, so the liar has to go.
        let placements = self.roster.keys.values().flat_map(|plan| &plan.placements);
        if placements.map(|it| it.committee.shape()).any(|it| it.default_quorum() + 1 < it.nodes())
        {
            self.machines.iter_mut().for_each(|it| {
                it.lies
                    .iter_mut()
                    .filter(|lie| **lie == Lie::HideLinks)
                    .for_each(|lie| *lie = Lie::Noise)
            });
        }
        let is_honest = |at: &usize| self.machines[*at].lies.is_empty();
        let running =
            nodes.clone().filter(is_honest).filter_map(|at| self.machines[at].manager.as_ref());
        let is_doubted = |at: &usize| running.clone().any(|it| it.state.is_doubted(node(*at)));
        let doubted: Vec<_> = nodes.filter(is_honest).filter(is_doubted).collect();
        if self
            .machines
            .iter()
            .any(|machine| [Lie::Snub, Lie::HideLinks].iter().any(|lie| machine.lies.contains(lie)))
        {
            // An admin's word lasts for one epoch, which here is shorter than a roster's delay.
            self.roster_delay = std::time::Duration::ZERO;
            doubted.into_iter().for_each(|at| self.readmit(at));
        }
    }

    pub(super) fn ask_refresh(&mut self, key: KeyId) {
        for at in 0..self.machines.len() {
            self.with(at, |manager, now| manager.refresh(key, now));
        }
    }

    /// Asks for an epoch, and waits until `members` have it and have tidied up.
    #[track_caller]
    pub(super) fn refresh(&mut self, key: KeyId, members: &[usize]) -> Duration {
        let before = members.iter().map(|at| self.epoch(*at, key)).max().unwrap();
        self.ask_refresh(key);
        let took = self.run_until(millis(30_000), |world| {
            members.iter().all(|at| world.epoch(*at, key) > before)
        });
        self.run(millis(20));
        took
    }

    pub(super) fn certified(&self, at: usize, key: KeyId) -> Option<Certified> {
        self.machines[at].manager.as_ref()?.key_report(key)?.certified
    }

    pub(super) fn epoch(&self, at: usize, key: KeyId) -> Option<u64> {
        self.certified(at, key).map(|certified| certified.epoch)
    }
}
