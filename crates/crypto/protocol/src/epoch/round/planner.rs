//! A coordinator's choice of keys, dealers and signers.
//!
//! A complaint does not show who lied. So the coordinator weighs each dispute from the rounds that
//! it led, and picks the nodes with the least between them. Good nodes have none with each other
//! for long, so it ends up with a choice that works.

use std::collections::BTreeMap;

use rand_core::Rng;

use super::Setting;
use crate::codec::Digest;
use crate::epoch::LinkPublic;
use crate::epoch::message::{Join, RoundStatus, Verdict};
use crate::epoch::record::{Item, Plan, Recipient};
use crate::epoch::state::State;
use crate::{CommitteeId, KeyId, NodeId};

/// The weight of one dispute, which each success halves.
const DISPUTE: u32 = 8;

/// A coordinator's record of who has joined, and of the disputes in the rounds that it led.
#[derive(Default)]
pub(super) struct Planner {
    /// Each node's latest join, and the link key that it came under.
    joins: BTreeMap<NodeId, (LinkPublic, Join)>,
    /// The round that these joins were last found wanting for.
    examined: Option<u64>,
    /// The last round in which this node planned a refresh, or a move from each committee.
    tried: BTreeMap<Option<CommitteeId>, u64>,
    trial: Option<Trial>,
    /// Between two signers. A signer that just fails to sign has one with itself.
    quarrels: BTreeMap<(NodeId, NodeId), u32>,
    /// Between a signer and a dealer.
    grievances: BTreeMap<(NodeId, NodeId), u32>,
}

/// This node's last plan, until it succeeds.
struct Trial {
    digest: Digest,
    round: u64,
    dealers: Vec<NodeId>,
    signers: Vec<NodeId>,
    verdicts: BTreeMap<NodeId, Verdict>,
}

/// Who can take part in a run for one key.
struct Offer {
    key: KeyId,
    receivers: Vec<NodeId>,
    holders: Vec<NodeId>,
}

impl Planner {
    pub(super) fn receive_join(&mut self, from: NodeId, link: LinkPublic, join: Join) {
        self.joins.insert(from, (link, join));
        self.examined = None;
    }

    pub(super) fn joined(&self, round: u64) -> impl Iterator<Item = NodeId> {
        self.joins.iter().filter(move |(_, (_, join))| join.round == round).map(|(node, _)| *node)
    }

    pub(super) fn has_heard_all(&self, setting: &Setting, state: &State) -> bool {
        let group = &state.view.groups[&setting.id];
        let expected = |node: &&NodeId| {
            state.is_alive(**node)
                && !has_left(**node, setting, state)
                && (group.move_due().is_some() || setting.committee.contains(**node))
        };
        group
            .audience
            .iter()
            .filter(expected)
            .all(|node| self.join(*node, setting, state).is_some())
    }

    pub(super) fn observe(&mut self, from: NodeId, round_status: &RoundStatus) {
        if let (Some(trial), Some(verdict)) = (&mut self.trial, &round_status.verdict)
            && round_status.plan == Some(trial.digest)
            && trial.signers.contains(&from)
        {
            trial.verdicts.insert(from, verdict.clone());
        }
    }

    /// Draws no lesson from a round that waits for a slow member, or it would next be left out.
    pub(super) fn forgive(&mut self, round: u64) {
        self.trial.take_if(|trial| trial.round == round);
    }

    pub(super) fn succeed(&mut self, plan: &Plan) {
        self.joins.retain(|_, (_, join)| join.round > plan.round);
        if self.trial.take_if(|trial| trial.round == plan.round).is_some() {
            for disputes in [&mut self.quarrels, &mut self.grievances] {
                disputes.values_mut().for_each(|weight| *weight /= 2);
                disputes.retain(|_, weight| *weight > 0);
            }
        }
    }

    /// Plans the refresh or move that has waited longest, among those that the joins allow.
    pub(super) fn plan(&mut self, setting: &Setting, state: &mut State) -> Option<Plan> {
        if self.examined.replace(setting.round) == Some(setting.round) {
            return None;
        }
        let offers = self.offers(setting, state);
        let (source, offers) =
            offers.into_iter().min_by_key(|(source, _)| self.tried.get(source))?;
        self.tried.insert(source, setting.round);
        let failed = self.trial.take().map(|trial| self.weigh(&trial, state)).is_some();

        let holding = &state.view.groups[&source.unwrap_or(setting.id)].committee;
        let threshold = usize::from(holding.shape().threshold());
        // In case liars have misled it, the planner now and then ignores what it has learned, and
        // takes every node that it can.
        let afresh = failed && state.rng.next_u32().is_multiple_of(4);
        let anchor = &offers[state.rng.next_u32() as usize % offers.len()];
        let receivers = widest(&anchor.receivers, &offers, |offer| &offer.receivers);
        let holders = widest(&anchor.holders, &offers, |offer| &offer.holders);
        let (core_receivers, core_holders) = match afresh {
            true => (&receivers[..], &holders[..]),
            false => (&receivers[..setting.quorum], &holders[..threshold]),
        };
        let covered = |offer: &&Offer| {
            core_receivers.iter().all(|node| offer.receivers.contains(node))
                && core_holders.iter().all(|node| offer.holders.contains(node))
        };
        let chosen: Vec<_> = offers.iter().filter(covered).collect();
        let (mut receivers, mut holders) = (receivers, holders);
        receivers.retain(|node| chosen.iter().all(|offer| offer.receivers.contains(node)));
        holders.retain(|node| chosen.iter().all(|offer| offer.holders.contains(node)));
        state.shuffle(&mut holders);
        holders.sort_by_key(|node| state.misbehaved.contains_key(node));
        let blank = Self::default();
        let (signers, dealers) = if afresh { &blank } else { &*self }.cast(
            &receivers,
            setting.quorum,
            &holders,
            threshold,
        );

        let recipients = setting.committee.members().iter().filter_map(|&node| {
            let (link, join) = self.join(node, setting, state).filter(|(_, join)| join.receives)?;
            Some(Recipient {
                node,
                link: link.clone(),
                nonce: join.nonce,
                signs: signers.contains(&node),
            })
        });
        let items = chosen.iter().map(|offer| {
            let head = &state.view.heads[&offer.key];
            let (placement, epoch) = (head.destination.1, head.order.epoch.saturating_add(1));
            Item { key: offer.key, parent: head.sharing, placement, epoch }
        });
        let plan = Plan {
            cluster: state.roster.cluster,
            committee: setting.id,
            round: setting.round,
            quorum: setting.quorum as u8,
            source,
            dealers: dealers.clone(),
            recipients: recipients.collect(),
            items: items.collect(),
        };
        let (digest, round) = (plan.digest(), plan.round);
        self.trial = Some(Trial { digest, round, dealers, signers, verdicts: BTreeMap::new() });
        Some(plan)
    }

    /// A join under a key that has since been replaced is about to be replaced too.
    fn join(&self, node: NodeId, setting: &Setting, state: &State) -> Option<&(LinkPublic, Join)> {
        let fresh = |(link, join): &&(LinkPublic, Join)| {
            join.round == setting.round
                && state.links.of(node) == Some(link)
                && !has_left(node, setting, state)
        };
        self.joins.get(&node).filter(fresh)
    }

    /// The keys that enough nodes can take part for, by the committee that they move from.
    fn offers(
        &self,
        setting: &Setting,
        state: &State,
    ) -> BTreeMap<Option<CommitteeId>, Vec<Offer>> {
        let mut by_key = BTreeMap::new();
        for &node in self.joins.keys() {
            let Some((_, join)) = self.join(node, setting, state) else { continue };
            let member =
                setting.committee.contains(node) && state.fresh(node, setting.id).is_some();
            let claimed = join
                .claims
                .iter()
                .flat_map(|claim| claim.keys.iter().map(move |key| (claim, *key)));
            for (claim, key) in claimed {
                let Some(head) = state.view.heads.get(&key).filter(|head| {
                    head.sharing == claim.parent
                        && head.destination == (setting.id, claim.placement)
                }) else {
                    continue;
                };
                let offer =
                    by_key.entry(key).or_insert(Offer { key, receivers: vec![], holders: vec![] });
                let receives = member
                    && join.receives
                    && ((claim.held && join.wants_refresh) || head.is_moving());
                if receives && !offer.receivers.contains(&node) {
                    offer.receivers.push(node);
                }
                let holds = claim.held
                    && (member || head.is_moving())
                    && state.view.groups[&head.holders].committee.contains(node);
                if holds && !offer.holders.contains(&node) {
                    offer.holders.push(node);
                }
            }
        }
        let mut offers: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for offer in by_key.into_values() {
            let head = &state.view.heads[&offer.key];
            let threshold = state.view.groups[&head.holders].committee.shape().threshold();
            if offer.receivers.len() >= setting.quorum && offer.holders.len() >= threshold.into() {
                offers.entry(head.is_moving().then_some(head.holders)).or_default().push(offer);
            }
        }
        offers
    }

    /// The signers and dealers with the least dispute, and among those the most signers.
    fn cast(
        &self,
        receivers: &[NodeId],
        quorum: usize,
        holders: &[NodeId],
        threshold: usize,
    ) -> (Vec<NodeId>, Vec<NodeId>) {
        let table = |disputes: &BTreeMap<_, u32>, against: &[NodeId]| -> Vec<Vec<u64>> {
            let weight = |a, b| disputes.get(&(a, b)).copied().unwrap_or(0).into();
            against.iter().map(|b| receivers.iter().map(|a| weight(*a, *b)).collect()).collect()
        };
        let (quarrels, grievances) =
            (table(&self.quarrels, receivers), table(&self.grievances, holders));
        let mut best: Option<(u64, Vec<usize>, Vec<usize>)> = None;
        for set in
            (0..1u32 << receivers.len()).rev().filter(|set| set.count_ones() as usize >= quorum)
        {
            let signers: Vec<_> = (0..receivers.len()).filter(|at| set >> at & 1 == 1).collect();
            let against = |row: &[u64]| signers.iter().map(|at| row[*at]).sum::<u64>();
            let mut dealers: Vec<_> = (0..holders.len()).collect();
            dealers.sort_by_cached_key(|at| against(&grievances[*at]));
            dealers.truncate(threshold);
            let cost = signers.iter().map(|at| against(&quarrels[*at])).sum::<u64>()
                + dealers.iter().map(|at| against(&grievances[*at])).sum::<u64>();
            if best.as_ref().is_none_or(|best| (cost, best.1.len()) < (best.0, signers.len())) {
                let perfect = cost == 0 && signers.len() == receivers.len();
                best = Some((cost, signers, dealers));
                if perfect {
                    break;
                }
            }
        }
        let (_, signers, dealers) = best.expect("there is a quorum of receivers");
        let mut dealers: Vec<_> = dealers.into_iter().map(|at| holders[at]).collect();
        dealers.sort_unstable();
        (signers.into_iter().map(|at| receivers[at]).collect(), dealers)
    }

    /// Draws the lesson from a plan that failed.
    fn weigh(&mut self, trial: &Trial, state: &State) {
        let own = match trial.verdicts.get(&state.me) {
            Some(Verdict::Ready { id, dealings }) => Some((id, dealings)),
            _ => None,
        };
        let mut named = false;
        let add = |disputes: &mut BTreeMap<_, u32>, a: NodeId, b: NodeId| {
            let weight = disputes.entry((a, b)).or_default();
            *weight = weight.saturating_add(DISPUTE);
        };
        for (&node, verdict) in &trial.verdicts {
            for (at, &dealer) in trial.dealers.iter().enumerate() {
                let accused = match verdict {
                    Verdict::Complaint { dealers, .. } => dealers.contains(&dealer),
                    Verdict::Ready { dealings, .. } => {
                        own.is_some_and(|(_, own)| dealings.get(at) != own.get(at))
                    }
                };
                if accused {
                    add(&mut self.grievances, node, dealer);
                    named = true;
                }
            }
            if let Verdict::Complaint { signers, .. } = verdict {
                for &other in trial.signers.iter().filter(|other| signers.contains(other)) {
                    add(&mut self.quarrels, node, other);
                    named = true;
                }
            }
        }
        if named {
            return;
        }
        let batch = own.and_then(|(id, _)| state.store.batches.get(id));
        for &node in &trial.signers {
            let agreed = matches!(trial.verdicts.get(&node),
                Some(Verdict::Ready { id, .. }) if own.is_none_or(|own| own.0 == id));
            if !batch.map_or(agreed, |batch| batch.acks.contains_key(&node)) {
                add(&mut self.quarrels, node, node);
            }
        }
    }
}

fn has_left(node: NodeId, setting: &Setting, state: &State) -> bool {
    state
        .round_status_of(node, setting.id)
        .is_some_and(|round_status| round_status.has_left(setting.round))
}

/// `nodes`, from the one in the most offers to the one in the fewest.
fn widest(nodes: &[NodeId], offers: &[Offer], side: fn(&Offer) -> &Vec<NodeId>) -> Vec<NodeId> {
    let mut nodes = nodes.to_vec();
    nodes.sort_by_cached_key(|node| {
        offers.iter().filter(|offer| !side(offer).contains(node)).count()
    });
    nodes
}
