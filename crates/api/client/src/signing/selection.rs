//! Which nodes a call tries next.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use quorate_protocol::NodeId;
use tokio::time::Instant;

use super::job::{AttemptError, Job};
use super::participants::Member;
use crate::channel::{NodeChannel, Traffic};
use crate::probe::is_much_slower;

/// How long an attempt runs alone. It is also how long a call keeps to its cheapest choice.
pub(super) const HEDGE_DELAY: Duration = Duration::from_millis(150);

/// A holder of the key, as it stands now.
pub(super) struct Candidate {
    pub(super) member: Member,
    /// How long its pings take.
    pub(super) latency: Duration,
    /// How long its steps take, or have taken so far.
    pub(super) lag: Duration,
    /// Whether it is up, and is not keeping a step waiting for much longer than others.
    pub(super) is_responsive: bool,
}

/// What one call has tried on one path.
#[derive(Default)]
pub(super) struct Trials {
    /// How often each set has been tried, or `None` if it is not worth trying again.
    sets: BTreeMap<Vec<NodeId>, Option<u32>>,
    /// A point for each failed set that a node was in, and another if the failure was its own.
    demerits: BTreeMap<NodeId, u32>,
    /// The nodes that have failed in a way that will last.
    failed: BTreeSet<NodeId>,
}

/// The key's holders, the best first.
pub(super) fn candidates(job: &Job) -> Vec<Candidate> {
    let holders = job.cluster.ranked_holders(Traffic::Signing, &job.catalog, &job.facts);
    let now = Instant::now();
    let candidate = |(node, channel): (_, Arc<NodeChannel>)| Candidate {
        latency: channel.probe.latency().unwrap_or_default(),
        lag: channel.lag(now),
        is_responsive: !channel.is_down(),
        member: Member { node, channel },
    };
    let mut all = Vec::from_iter(holders.into_iter().map(candidate));
    // If fewer than `k` are quicker, the cause is load, which another choice would only add to.
    let lags = all.iter().filter(|it| it.is_responsive).map(|it| it.lag);
    let usual = nth_least(lags, job.facts.placement().committee.shape().threshold());
    for Candidate { member, is_responsive, .. } in &mut all {
        let silence = member.channel.silence(now);
        *is_responsive &= silence < HEDGE_DELAY || !is_much_slower(silence, usual);
    }
    all
}

/// The `size` candidates with the lowest latency, and any others that are not much slower than those.
pub(super) fn nearest<'a>(eligible: &[&'a Candidate], size: u8) -> Vec<&'a Candidate> {
    let needed = nth_least(eligible.iter().map(|it| it.latency), size);
    eligible.iter().copied().filter(|it| !is_much_slower(it.latency, needed)).collect()
}

fn nth_least(durations: impl Iterator<Item = Duration>, n: u8) -> Duration {
    let mut sorted = Vec::from_iter(durations);
    sorted.sort_unstable();
    sorted.into_iter().take(n.into()).next_back().unwrap_or_default()
}

impl Trials {
    /// The set of `size` that has been tried least, in rising order. Among equals it takes one of
    /// `formed`, or else the nodes with the fewest demerits that come first in `eligible`.
    pub(super) fn choose(
        &self,
        mut eligible: Vec<NodeId>,
        size: u8,
        formed: &[Vec<NodeId>],
    ) -> Option<Vec<NodeId>> {
        eligible.retain(|node| !self.failed.contains(node));
        eligible.sort_by_key(|node| self.demerits.get(node));
        let fits = |set: &&Vec<_>| {
            set.len() == usize::from(size) && set.iter().all(|it| eligible.contains(it))
        };
        let masks =
            (0..1_u32 << eligible.len()).filter(|mask| mask.count_ones() == u32::from(size));
        let subsets = masks.map(|mask| {
            let chosen = eligible.iter().enumerate().filter(|(at, _)| mask >> at & 1 == 1);
            Vec::from_iter(chosen.map(|(_, node)| *node).collect::<BTreeSet<_>>())
        });
        let mut best: Option<(u32, _)> = None;
        for set in formed.iter().filter(fits).cloned().chain(subsets) {
            match self.sets.get(&set) {
                None => return Some(set),
                Some(&Some(tries)) if best.as_ref().is_none_or(|(least, _)| tries < *least) => {
                    best = Some((tries, set));
                }
                Some(_) => {}
            }
        }
        best.map(|(_, set)| set)
    }

    pub(super) fn note_failure(
        &mut self,
        set: &[NodeId],
        error: &AttemptError,
        is_transient: bool,
    ) {
        let tries = self.sets.entry(set.to_vec()).or_insert(Some(0));
        *tries = tries.filter(|_| is_transient).map(|tries| tries + 1);
        for node in set.iter().copied().chain(error.failures.iter().map(|(node, _)| node)) {
            *self.demerits.entry(node).or_default() += 1;
        }
        if !is_transient {
            self.failed.extend(error.failed_nodes());
        }
    }

    /// How often the set has failed.
    pub(super) fn tries(&self, set: &[NodeId]) -> u32 {
        self.sets.get(set).map_or(0, |tries| tries.unwrap_or(u32::MAX))
    }

    /// The demerits of the set's worst member.
    pub(super) fn demerits_of(&self, set: &[NodeId]) -> Option<u32> {
        set.iter().filter_map(|node| self.demerits.get(node).copied()).max()
    }

    /// Every node that was in a set that failed.
    pub(super) fn involved(&self) -> impl Iterator<Item = NodeId> {
        self.demerits.keys().copied()
    }
}

#[cfg(test)]
mod tests {
    use quorate_protocol::curve::signing::Refusal;

    use super::*;
    use crate::channel::ChannelError;
    use crate::failures::NodeFailure;

    fn nodes(numbers: impl IntoIterator<Item = u8>) -> Vec<NodeId> {
        numbers.into_iter().map(|number| NodeId([number; 16])).collect()
    }

    fn failure(node: NodeId, failure: NodeFailure) -> AttemptError {
        let mut error = AttemptError::default();
        error.failures.note(node, failure);
        error
    }

    #[test]
    fn each_set_is_tried_before_any_is_repeated() {
        let (mut trials, mut tried) = (Trials::default(), Vec::new());
        for _ in 0..20 {
            let set = trials.choose(nodes(0..5), 3, &[]).unwrap();
            trials.note_failure(&set, &AttemptError::default(), true);
            tried.push(set);
        }
        assert!(tried.chunks(10).all(|pass| BTreeSet::from_iter(pass).len() == 10));
    }

    /// The liar has its partners refuse, so that it is never the one to fail.
    #[test]
    fn one_liar_is_soon_left_out_of_a_large_committee() {
        for liar in nodes(0..16) {
            let mut trials = Trials::default();
            let is_left_out = |_| {
                let set = trials.choose(nodes(0..16), 8, &[]).unwrap();
                let victim = *set.iter().find(|node| **node != liar).unwrap();
                let error = failure(victim, NodeFailure::Declined(Refusal::Unverified));
                trials.note_failure(&set, &error, true);
                !set.contains(&liar)
            };
            assert!((0..3).any(is_left_out));
        }
    }

    #[test]
    fn a_lasting_failure_rules_out_its_node_and_a_bar_only_its_set() {
        let (mut trials, all) = (Trials::default(), nodes(0..3));
        let bar = failure(all[0], NodeFailure::Declined(Refusal::Barred(all[1])));
        trials.note_failure(&all[..2], &bar, false);
        let down = failure(all[1], NodeFailure::Failed(ChannelError::Unreachable(String::new())));
        trials.note_failure(&all[1..], &down, false);
        assert_eq!(trials.choose(all.clone(), 2, &[]), Some(nodes([0, 2])));
        trials.note_failure(&nodes([0, 2]), &bar, false);
        assert_eq!(trials.choose(all, 2, &[]), None);
    }

    #[test]
    fn a_set_that_is_formed_comes_first_while_its_members_are_eligible() {
        let (trials, formed) = (Trials::default(), [nodes(1..4)]);
        assert_eq!(trials.choose(nodes(0..4), 3, &formed), Some(nodes(1..4)));
        assert_eq!(trials.choose(nodes([4, 2, 1, 0]), 3, &formed), Some(nodes([1, 2, 4])));
    }
}
