//! A recipient's part: it checks each dealing, and sums its sub-shares to new shares.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::job::{Deals, Job, Progress, SLICE, Task};
use super::outcome::{NewShare, Outcome};
use super::recent::RecentLinks;
use crate::codec::{Array, Bytes, Hidden, decode, encode};
use crate::epoch::link::LinkSecret;
use crate::epoch::message::{Deal, Verdict};
use crate::epoch::record::{Record, public_digest};
use crate::epoch::state::State;
use crate::scheme::{Invalid, Step};
use crate::{NodeId, Transcript};

/// A deal, opened.
pub(super) struct Dealt {
    pub commitments: Vec<Bytes>,
    pub parents: Vec<Bytes>,
    pub sub_shares: Vec<Hidden>,
}

/// This node's progress in verifying and summing one run's dealings.
pub(super) struct Receiver {
    /// Dropped, with all else, when the node has given its verdict.
    link: Option<Arc<LinkSecret>>,
    pub dealt: BTreeMap<NodeId, Dealt>,
    /// Items looked at so far.
    done: usize,
    fresh: Vec<NewShare>,
}

/// Why an item gave no new share: a dealer's wrong dealing, or a fault of the key itself.
enum Fault {
    Dealer(NodeId, &'static str),
    Key(Invalid),
}

impl Receiver {
    pub(super) fn new(link: Arc<LinkSecret>) -> Self {
        Self { link: Some(link), dealt: BTreeMap::new(), done: 0, fresh: Vec::new() }
    }

    pub(super) fn is_computing(&self) -> bool {
        self.link.is_some() && self.done > 0
    }

    pub(super) fn lacking(&self, job: &Job) -> Vec<NodeId> {
        let lacks = |dealer: &&NodeId| self.link.is_some() && !self.dealt.contains_key(dealer);
        job.plan.dealers.iter().filter(lacks).copied().collect()
    }

    pub(super) fn tick(
        &mut self,
        job: &Job,
        deals: &mut Deals,
        links: &RecentLinks,
        state: &mut State,
    ) -> Progress {
        self.advance(job, deals, links, state).unwrap_or_else(|(dealer, what)| {
            state.blame(dealer, what);
            self.finish();
            let verdict = Verdict::Complaint { dealers: vec![dealer], signers: Vec::new() };
            Progress { worked: true, verdict: Some(verdict), outcome: None }
        })
    }

    fn advance(
        &mut self,
        job: &Job,
        deals: &mut Deals,
        links: &RecentLinks,
        state: &mut State,
    ) -> Result<Progress, (NodeId, &'static str)> {
        let Some(link) = self.link.clone() else { return Ok(Progress::default()) };
        for dealer in self.lacking(job) {
            // A copy could deal zeros that the thief knows. In a move it would need a current share.
            let is_fresh = |(key, _): &(_, _)| links.confirm(dealer, key).is_some();
            if (job.step != Step::Refresh || deals.get(&dealer).is_some_and(is_fresh))
                && let Some((_, deal)) = deals.remove(&dealer)
                && deal.plan == job.digest
            {
                let dealt = open(deal, dealer, &link, job, state);
                self.dealt.insert(dealer, dealt.ok_or((dealer, "its dealing is malformed"))?);
            }
        }
        // A signer will accept the others' acknowledgements under the keys that the plan pins.
        let signs = job.plan.signer(state.me).is_some();
        let trusts_all = || {
            job.plan
                .signers()
                .all(|recipient| links.confirm(recipient.node, &recipient.link).is_some())
        };
        if self.dealt.len() < job.plan.dealers.len() || (self.done == 0 && signs && !trusts_all()) {
            return Ok(Progress::default());
        }

        for (at, task) in job.tasks.iter().enumerate().skip(self.done).take(SLICE) {
            match task.as_ref().map(|task| self.sum(job, at, task, state)) {
                Some(Ok(fresh)) => self.fresh.push(fresh),
                Some(Err(Fault::Dealer(dealer, what))) => return Err((dealer, what)),
                Some(Err(Fault::Key(why))) => state.bench(job.plan.items[at].key, why.0),
                None => {}
            }
            self.done += 1;
        }
        if self.done < job.tasks.len() {
            return Ok(Progress { worked: true, ..Progress::default() });
        }

        let (dealt, fresh) = self.finish();
        let mut outcome = Outcome::new(fresh);
        let mut verdict = Verdict::Complaint { dealers: Vec::new(), signers: Vec::new() };
        if signs && outcome.fresh.len() == job.tasks.len() {
            let digest = |dealt: &Dealt| {
                Array(
                    Transcript::new("quorate dealing v1")
                        .bytes(encode(&dealt.commitments))
                        .finish(),
                )
            };
            let dealings: Vec<_> = dealt.values().map(digest).collect();
            let publics = outcome.fresh.iter().map(|fresh| public_digest(&fresh.public)).collect();
            let record = Record { plan: job.plan.clone(), dealings: dealings.clone(), publics };
            let id = outcome.pending_ack(record, &link, state);
            state.note_absentee(id, &job.plan);
            state.note_ready(id, &job.plan);
            verdict = Verdict::Ready { id, dealings };
        }
        Ok(Progress { worked: true, verdict: Some(verdict), outcome: Some(outcome) })
    }

    fn finish(&mut self) -> (BTreeMap<NodeId, Dealt>, Vec<NewShare>) {
        self.link = None;
        (std::mem::take(&mut self.dealt), std::mem::take(&mut self.fresh))
    }

    /// Verifies the dealings of one key, and sums their sub-shares. For a move these are the two
    /// checks of Wong, Wang and Wing: that each dealer dealt its true share, and that the
    /// sub-shares lie on the polynomials committed to.
    fn sum(&self, job: &Job, at: usize, task: &Task, state: &State) -> Result<NewShare, Fault> {
        let (key, scheme, step) = (job.plan.items[at].key, &task.scheme, job.step);
        let index = job.committee.index_of(state.me).expect("recipients are members");
        let share = task.share.as_ref().filter(|_| step == Step::Refresh);
        let mut parent: &[u8] = share.map_or(&[], |share| &share.public);
        let (mut commitments, mut sub_shares) = (Vec::new(), Vec::new());
        for (&node, dealt) in &self.dealt {
            if step != Step::Refresh {
                parent = &dealt.parents[at];
                if !task.parent.has_public(job.plan.cluster, key, &job.source, parent) {
                    return Err(Fault::Dealer(
                        node,
                        "it dealt from a sharing that is not certified",
                    ));
                }
            }
            let dealer = job.source.index_of(node).expect("dealers are holders");
            if node != state.me
                && let Err(why) = scheme.check_dealing(step, parent, dealer, &dealt.commitments[at])
            {
                return Err(Fault::Dealer(node, why.0));
            }
            commitments.push((dealer, &*dealt.commitments[at]));
            sub_shares.push((dealer, &dealt.sub_shares[at].0));
        }

        let public = scheme.next_public(step, parent, &commitments).map_err(Fault::Key)?;
        let sum = scheme
            .next_share(step, parent, share.map(|share| &share.secret.0), &sub_shares)
            .and_then(|sum| scheme.check_own_share(&public, index, &sum).map(|()| sum));
        // Only a sum that fails is worth checking part by part.
        let secret = sum.map_err(|why| {
            let mut others = self.dealt.iter().filter(|(node, _)| **node != state.me);
            let culprit = others.find_map(|(node, dealt)| {
                let (commitments, sub_share) = (&dealt.commitments[at], &dealt.sub_shares[at].0);
                let why =
                    scheme.check_sub_share(step, parent, commitments, index, sub_share).err()?;
                Some(Fault::Dealer(*node, why.0))
            });
            culprit.unwrap_or(Fault::Key(why))
        })?;
        Ok(NewShare {
            key,
            parent: task.parent.sharing,
            index,
            public: public.into(),
            secret: Hidden(secret),
        })
    }
}

fn open(deal: Deal, dealer: NodeId, link: &LinkSecret, job: &Job, state: &State) -> Option<Dealt> {
    let context = state.sealing("deal", job.digest, dealer, state.me);
    let sub_shares: Vec<Hidden> =
        decode(link.opener.open(&context, &deal.sealed)?.expose()).ok()?;
    let Deal { commitments, parents, .. } = deal;
    let items = job.tasks.len();
    let expected = [items, items, if job.step == Step::Refresh { 0 } else { items }];
    ([commitments.len(), sub_shares.len(), parents.len()] == expected).then_some(Dealt {
        commitments,
        parents,
        sub_shares,
    })
}
