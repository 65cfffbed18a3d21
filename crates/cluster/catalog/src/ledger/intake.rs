//! Which valid changes a ledger stores. A removed admin could otherwise fill every disk with
//! changes from its time, and a bad one make every ledger too slow to remove it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use prost::Message;
use ssh_key::public::KeyData;

use super::graph::{Record, Trust};
use super::side_changes::Standing;
use super::{Evidence, Ledger};
use crate::change::keys_of;
use crate::pb::{self, SignedChange};
use crate::{ChangeError, ChangeHash, ProposalId};

/// The most changes refused in one batch. Each costs a signature's check, for which revocations
/// have to wait.
const MAX_REFUSALS: usize = 16;
/// The most changes stored of those that one admin has signed off the head, without the word of
/// enough others.
const MAX_BACKLOG: usize = 256;
const MAX_BACKLOG_LEN: usize = 2 << 20;

/// What became of a batch of changes.
#[derive(Debug, Default)]
pub struct Received {
    /// Why the first that was not stored was not.
    pub refusal: Option<ChangeError>,
    /// The changes that are stored only if they come again, ahead of a descendant that counts.
    pub deferred: Vec<SignedChange>,
}

/// How many such changes each admin has, and their length.
#[derive(Clone, Debug, Default)]
pub(super) struct Backlog {
    by_signer: BTreeMap<KeyData, (usize, usize)>,
    proposals: BTreeSet<ProposalId>,
}

impl Backlog {
    pub(super) fn charge(&mut self, record: &Record, standing: Standing, signed: &SignedChange) {
        if !self.is_free(record, standing) {
            for signer in keys_of(&signed.signatures) {
                let (count, len) = self.by_signer.entry(signer).or_default();
                (*count, *len) = (*count + 1, *len + signed.encoded_len());
            }
        }
        self.proposals.extend(record.proposal);
    }

    /// One admin can copy an approved proposal to any number of places.
    fn is_copy(&self, record: &Record) -> bool {
        record.proposal.is_some_and(|id| self.proposals.contains(&id))
    }

    fn is_free(&self, record: &Record, standing: Standing) -> bool {
        standing == Standing::Full && !self.is_copy(record)
    }

    fn is_full(&self, signer: &KeyData) -> bool {
        self.by_signer
            .get(signer)
            .is_some_and(|(count, len)| *count >= MAX_BACKLOG || *len >= MAX_BACKLOG_LEN)
    }
}

impl Ledger {
    /// As [`Self::receive`], for one change.
    pub fn add(&mut self, signed: SignedChange, evidence: &Evidence) -> Result<(), ChangeError> {
        self.receive(vec![signed], evidence).refusal.map_or(Ok(()), Err)
    }

    /// Stores each valid change, and puts in force what `evidence` allows, of these and of any
    /// that waited. One that is refused does not keep out the rest.
    pub fn receive(&mut self, changes: Vec<SignedChange>, evidence: &Evidence) -> Received {
        let (mut received, mut deferred) = (Received::default(), HashSet::new());
        let (mut is_settled, mut needed, mut refusals) = (true, None, 0);
        for signed in &changes {
            let hash = signed.hash();
            if self.contains(hash) {
                continue;
            }
            let mut verdict = self.check_signers(signed);
            if matches!(verdict, Err(ChangeError::Unsigned | ChangeError::Backlog)) && !is_settled {
                // Earlier changes of the batch may add the signer, or move the head.
                self.settle(evidence);
                (is_settled, verdict) = (true, self.check_signers(signed));
            }
            let support = match verdict {
                Err(ChangeError::Unsigned | ChangeError::Replayed) => Some(Standing::Partial),
                Err(ChangeError::Backlog) => Some(Standing::Full),
                _ => None,
            };
            if let Some(support) = support {
                let needed = needed.get_or_insert_with(|| self.needed_among(&changes, evidence));
                verdict = if needed.get(&hash) >= Some(&support) { Ok(()) } else { verdict };
            }
            let is_deferred = match verdict {
                Err(ChangeError::Gap) => parents(signed).iter().any(|it| deferred.contains(it)),
                Err(_) => support.is_some(),
                Ok(()) => false,
            };
            if is_deferred && deferred.insert(hash) {
                received.deferred.push(signed.clone());
            }
            let is_checked = verdict.is_ok();
            match verdict.and_then(|()| self.graph.insert(signed.clone(), Trust::None)) {
                Ok(()) => {
                    let record = self.graph.record(self.changes().len() - 1);
                    self.backlog.charge(&record, self.side_changes.standing(&record), signed);
                    is_settled = false;
                }
                Err(error) => {
                    received.refusal.get_or_insert(error);
                    refusals += usize::from(is_checked);
                }
            }
            if refusals == MAX_REFUSALS {
                break;
            }
        }
        if !is_settled || self.may_learn_from(evidence) {
            self.settle(evidence);
        }
        received
    }

    /// Verifies a change without adding it, and says whether it is, or would be, the only tip.
    pub fn would_lead(&self, signed: &SignedChange) -> Result<bool, ChangeError> {
        if self.contains(signed.hash()) {
            return Ok(self.at_head.head == signed.hash());
        }
        self.check_signers(signed)?;
        let change = signed.parse()?;
        let before = self.graph.catalog_at(self.graph.parents(&change)?.0);
        let (entry, _) = self.graph.verify(signed.clone(), &change, before, Trust::None)?;
        Ok(entry.parent == Some(self.head) && !self.is_forked())
    }

    /// Goes by whom the signatures claim to be from, so that it comes before any costly check.
    fn check_signers(&self, signed: &SignedChange) -> Result<(), ChangeError> {
        let (record, signers) =
            (Record::new(0, signed.parse()?, signed), keys_of(&signed.signatures));
        self.graph.parents(&record.change)?;
        let standing = self.side_changes.standing(&record);
        if record.proposal.is_some_and(|id| self.at_head.outcome(id).is_some()) {
            Err(ChangeError::Replayed)
        } else if standing == Standing::None
            || self.backlog.is_copy(&record)
                && !signers.iter().any(|key| self.side_changes.knows(key))
        {
            Err(ChangeError::Unsigned)
        } else if !self.backlog.is_free(&record, standing)
            && signers.iter().any(|key| self.backlog.is_full(key))
        {
            Err(ChangeError::Backlog)
        } else {
            Ok(())
        }
    }

    /// For each hash, the highest standing of a change that is built on it.
    fn needed_among(
        &self,
        changes: &[SignedChange],
        evidence: &Evidence,
    ) -> HashMap<ChangeHash, Standing> {
        let mut needed: HashMap<_, _> =
            evidence.wanted.iter().map(|it| (*it, Standing::Full)).collect();
        let (is_known, mut forgeries) = (|key: &_| self.side_changes.knows(key), 0);
        for signed in changes.iter().rev() {
            let mut standing = needed.get(&signed.hash()).copied().unwrap_or(Standing::None);
            if standing < Standing::Full
                && forgeries < MAX_REFUSALS
                && keys_of(&signed.signatures).iter().any(is_known)
            {
                match signed.verify(is_known).and_then(|()| signed.parse()) {
                    Ok(change) if self.is_vouched(&change) => standing = Standing::Full,
                    Ok(_) => standing = Standing::Partial,
                    Err(_) => forgeries += 1,
                }
            }
            for parent in parents(signed) {
                let support = needed.entry(parent).or_insert(standing);
                *support = standing.max(*support);
            }
        }
        needed
    }

    /// Whether enough admins in force stand behind a change that one of them has signed.
    fn is_vouched(&self, change: &pb::Change) -> bool {
        let is_new =
            |id| self.at_head.outcome(id).is_none() && !self.backlog.proposals.contains(&id);
        change.approvers(&self.in_force).len().max(1) >= self.in_force.approvals.into()
            && change.proposal_id().is_none_or(is_new)
    }
}

fn parents(signed: &SignedChange) -> Vec<ChangeHash> {
    let pb::Change { previous, merge, .. } = signed.parse().unwrap_or_default();
    let all = merge.into_iter().flat_map(|merge| merge.tips).chain([previous]);
    all.filter_map(|hash| hash[..].try_into().ok()).collect()
}
