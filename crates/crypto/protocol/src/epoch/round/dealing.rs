//! A dealer's part: a sharing of zero for a refresh (Herzberg, Jarecki, Krawczyk and Yung's share
//! renewal), or of its own share for a move (Desmedt and Jajodia's redistribution).

use std::collections::{BTreeMap, BTreeSet};

use quorate_rate::TokenBucket;

use super::job::{Job, SLICE};
use super::receiving::{Dealt, Receiver};
use super::recent::RecentLinks;
use crate::NodeId;
use crate::codec::{Bytes, Hidden, encode_secret};
use crate::epoch::clock::{millis, work};
use crate::epoch::message::{Deal, Message, RoundStatus};
use crate::epoch::state::State;
use crate::scheme::Step;

/// This node's progress in dealing one run.
pub(super) struct Dealer {
    /// Items dealt so far.
    done: usize,
    failed: bool,
    commitments: Vec<Bytes>,
    parents: Vec<Bytes>,
    /// Each member's sub-share of each item.
    sub_shares: Vec<Vec<Hidden>>,
    unsent: BTreeSet<NodeId>,
    /// Recipients that have asked again, and whom they asked.
    asked: Vec<(NodeId, Vec<NodeId>)>,
    repeats: BTreeMap<NodeId, TokenBucket>,
}

impl Dealer {
    pub(super) fn new(job: &Job) -> Self {
        Self {
            done: 0,
            failed: false,
            commitments: Vec::new(),
            parents: Vec::new(),
            sub_shares: vec![Vec::new(); job.committee.members().len()],
            unsent: job.plan.recipients.iter().map(|recipient| recipient.node).collect(),
            asked: Vec::new(),
            repeats: BTreeMap::new(),
        }
    }

    pub(super) fn has_failed(&self) -> bool {
        self.failed
    }

    pub(super) fn receive_round_status(&mut self, from: NodeId, round_status: &RoundStatus) {
        self.asked.retain(|(node, _)| *node != from);
        self.asked.push((from, round_status.lacks.clone()));
    }

    /// Deals a slice of the items, if any are left. It goes on after a failure, to find every
    /// broken key in one pass.
    pub(super) fn deal(&mut self, job: &Job, state: &mut State) -> bool {
        let start = self.done;
        for task in job.tasks.iter().skip(start).take(SLICE).flatten() {
            let share = task.share.as_ref().expect("a dealer holds every share");
            match task.scheme.deal(job.step, &share.public, &share.secret.0, &mut state.rng) {
                Ok(dealing) => {
                    self.commitments.push(dealing.commitments.into());
                    if job.step != Step::Refresh {
                        self.parents.push(share.public.clone());
                    }
                    for (column, sub_share) in self.sub_shares.iter_mut().zip(dealing.sub_shares) {
                        column.push(Hidden(sub_share));
                    }
                }
                Err(why) => {
                    self.failed = true;
                    state.bench(share.key, why.0);
                }
            }
            self.done += 1;
        }
        self.done > start
    }

    pub(super) fn send(
        &mut self,
        job: &Job,
        links: &RecentLinks,
        mut own: Option<&mut Receiver>,
        state: &mut State,
    ) {
        let asked = std::mem::take(&mut self.asked);
        if self.failed || self.done < job.tasks.len() {
            return;
        }
        self.unsent.extend(asked.iter().filter(|ask| ask.1.contains(&state.me)).map(|ask| ask.0));
        let gap = millis(100) + work(job.tasks.len(), job.committee.shape()) / 4;
        for recipient in &job.plan.recipients {
            let mine = recipient.node == state.me;
            let link = links.confirm(recipient.node, &recipient.link).filter(|_| !mine);
            let link = link
                .filter(|_| recipient.signs || state.may_deal_unsigned(recipient.node, &job.plan));
            if !(mine || link.is_some())
                || !self.unsent.remove(&recipient.node)
                || !self.repeats.entry(recipient.node).or_default().allow(state.clock.now, gap, 1)
            {
                continue;
            }
            let index = job.committee.index_of(recipient.node).expect("recipients are members");
            let sub_shares = &self.sub_shares[usize::from(index) - 1];
            let (commitments, parents) = (self.commitments.clone(), self.parents.clone());
            if let Some(link) = link {
                let context = state.sealing("deal", job.digest, state.me, recipient.node);
                let sealed = link.seal(&context, &encode_secret(sub_shares), &mut state.rng).into();
                let (committee, round, plan) = (job.plan.committee, job.plan.round, job.digest);
                let deal = Deal { committee, round, plan, commitments, parents, sealed };
                state.send(recipient.node, &Message::Deal(deal));
            } else if let Some(own) = &mut own {
                own.dealt.insert(
                    state.me,
                    Dealt { commitments, parents, sub_shares: sub_shares.clone() },
                );
            }
        }
    }
}
