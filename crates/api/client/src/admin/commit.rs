//! Signing a change, having Raft order it, and handing it to every node.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use quorate_catalog::{Action, Catalog, ChangeHash, Ledger, Node, is_revocation};
use quorate_protocol::NodeId;
use quorate_wire::dial::within;
use quorate_wire::pb::{self, SignedChange};
use quorate_wire::unix_time;
use tokio::time::{Instant, sleep};
use tonic::Code;
use tracing::warn;

use super::operator::risks;
use super::repeat::change_nothing;
use super::{Admin, POLL_INTERVAL};
use crate::channel::reason;
use crate::cluster::Cluster;
use crate::error::Reason;
use crate::gather::Needed;
use crate::survey::{About, Survey};
use crate::timeouts::plus_bytes;
use crate::{Absent, Error, Signer};

const MAX_RACES: usize = 32;
const PROPOSE_TIMEOUT: Duration = Duration::from_secs(4);
/// How long a change that Raft says came first may take to show up.
const RIVAL_TIMEOUT: Duration = Duration::from_secs(2);

/// The nodes that have not confirmed a change that is now in force.
#[must_use]
pub(super) struct Delivery {
    pub(super) head: ChangeHash,
    pub(super) unconfirmed: BTreeMap<NodeId, (String, String)>,
}

impl Delivery {
    /// Logs the nodes that have not confirmed, for a change that they may as well learn later.
    pub(super) fn warn(&self) {
        if let Err(Error::Unconfirmed(absent)) = self.require(|_| true) {
            warn!("not yet confirmed by {absent}");
        }
    }

    /// Fails unless every node concerned has confirmed, since a revocation is complete only then.
    pub(super) fn require(&self, is_concerned: impl Fn(NodeId) -> bool) -> Result<(), Error> {
        let concerned = self.unconfirmed.iter().filter(|(id, _)| is_concerned(**id));
        let absent: Absent = concerned.map(|(_, entry)| entry.clone()).collect();
        if absent.0.is_empty() { Ok(()) } else { Err(Error::Unconfirmed(absent)) }
    }
}

impl Admin {
    /// Commits the actions that `plan` makes of the latest catalog, once the operator has agreed to
    /// any that are dangerous. If another admin gets there first, `plan` is asked again. If they
    /// change nothing, nothing is signed, and the nodes only confirm the catalog as it is.
    pub(super) async fn commit(
        &self,
        plan: impl Fn(&Survey) -> Result<Vec<Action>, Error>,
    ) -> Result<Delivery, Error> {
        self.commit_approved(Needed::All, plan, None).await
    }

    /// Commits a change that takes no right away, so that silent nodes may learn of it later.
    pub(super) async fn commit_to_majority(
        &self,
        plan: impl Fn(&Survey) -> Result<Vec<Action>, Error>,
    ) -> Result<Delivery, Error> {
        self.commit_approved(Needed::Majority, plan, None).await
    }

    /// `needed` says whose confirmation to wait for.
    pub(super) async fn commit_approved(
        &self,
        needed: Needed<'_>,
        plan: impl Fn(&Survey) -> Result<Vec<Action>, Error>,
        approval: Option<&pb::Approval>,
    ) -> Result<Delivery, Error> {
        // A change that lost a race is still validly signed. Unless a later one replaces it, a bad
        // node could bring it out as a fork.
        let (mut lost, mut agreed) = (Vec::new(), Vec::new());
        for race in 1..=MAX_RACES {
            // Even a revocation goes out without waiting for silent nodes.
            let mut survey =
                Survey::take_from(&self.cluster, Needed::Majority, About::NoKeys).await?;
            let mut planned = plan(&survey);
            if matches!(planned, Err(Error::TooFewNodes { .. })) {
                survey = Survey::take(&self.cluster, About::NoKeys).await?;
                planned = plan(&survey);
            }
            if approval.is_none() {
                planned = planned.and_then(|actions| self.unless_in_force(&survey, actions));
            }
            let drafted = planned.and_then(|actions| self.draft(&actions, approval));
            let ((base, mut change), failure) = match drafted {
                Ok(draft) => (draft, None),
                Err(error) if lost.is_empty() || approval.is_some() => return Err(error),
                Err(error) => (self.draft(&[], None)?, Some(error)),
            };
            if change.actions.is_empty() && lost.is_empty() {
                return self.cluster.spread(&survey, needed, base.head, base.head).await;
            }
            change.abandons = lost.iter().copied().map(ChangeHash::to_vec).collect();
            let needs_order = self.needs_order(&survey, &change)?;
            if approval.is_none() {
                let risks = risks(&base, &Vec::from_iter(change.kinds().cloned()));
                if risks != agreed {
                    self.obtain_consent(&risks)?;
                    agreed = risks;
                }
                if race == 1 {
                    super::resident::warn_of_leftovers(&base, &change);
                }
                if !Box::pin(self.suffices_alone(&base, &mut change)).await {
                    let waiting = Box::pin(self.find_waiting(&change, &base)).await?;
                    // The last approval of an earlier run's proposal may have come just now.
                    if race == 1 && waiting.is_none() && self.has_moved_on(&survey).await {
                        continue;
                    }
                    return Box::pin(self.propose(&survey, needed, change, &base, waiting)).await;
                }
            }
            let signed = sign(&self.signer, &change)?;
            // An admin who keeps signing changes must not outrun its own removal.
            let is_last_try = race == MAX_RACES && change.only_revokes();
            if needs_order && !is_last_try && self.loses_race(&survey, &signed, base.head).await {
                lost.push(signed.hash());
                continue;
            }
            let delivery = self.deliver(&survey, needed, signed, base.head).await?;
            return failure.map_or(Ok(delivery), Err);
        }
        Err(Error::Refused(Reason::Contended))
    }

    /// No actions, if these would change nothing. A minority may not know whether a right still holds.
    fn unless_in_force(&self, survey: &Survey, actions: Vec<Action>) -> Result<Vec<Action>, Error> {
        if !self.cluster.with_ledger(|ledger| change_nothing(ledger, &actions, unix_time())) {
            return Ok(actions);
        } else if !actions.iter().all(is_revocation) {
            require_majority(survey)?;
        }
        Ok(Vec::new())
    }

    async fn has_moved_on(&self, survey: &Survey) -> bool {
        self.cluster.sync().await.is_ok() && self.cluster.catalog().head != survey.catalog.head
    }

    /// A valid change with these actions, and the catalog that it follows. In a fork, that is the
    /// first branch that they fit.
    fn draft(
        &self,
        actions: &[Action],
        approval: Option<&pb::Approval>,
    ) -> Result<(Catalog, pb::Change), Error> {
        let after = |base: &Catalog| pb::Change {
            approval: approval.cloned(),
            author: without_comment(self.signer.public_key()),
            ..pb::Change::after(base, actions, unix_time())
        };
        let base = self.cluster.with_ledger(|ledger| {
            if ledger.is_forked() && !actions.iter().all(is_revocation) {
                return Err(Error::Forked);
            } else if approval.is_some() {
                return Ok(ledger.check_proposal(&after(ledger.catalog()), unix_time())?);
            }
            let mut tries = ledger.bases().map(|base| base.after(&after(&base)).map(|_| base));
            let first = tries.next().expect("there is the head");
            Ok(first.or_else(|error| tries.find_map(Result::ok).ok_or(error))?)
        })?;
        self.name_in(&base)?;
        let change = after(&base);
        Ok((base, change))
    }

    /// Whether Raft is to order a change. It fails if the change cannot go out as things stand.
    fn needs_order(&self, survey: &Survey, change: &pb::Change) -> Result<bool, Error> {
        let has = |is_kind: fn(&Action) -> bool| change.kinds().any(is_kind);
        let sets_voters = has(|action| matches!(action, Action::SetVoters(_)));
        if !change.only_revokes() {
            survey.require_upgraded()?;
        }
        match require_majority(survey) {
            Ok(()) => Ok(!sets_voters && !self.cluster.with_ledger(Ledger::is_forked)),
            // These cannot wait, even at the risk of a fork with an admin on the other side.
            Err(_) if !survey.answers.is_empty() && (change.only_revokes() || sets_voters) => {
                Ok(false)
            }
            // With no node at hand, the next command of this admin takes these along.
            Err(_) if has(|it| matches!(it, Action::SetAddress(_) | Action::CancelProposal(_))) => {
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }

    /// This admin's name, if it is one both in `base` and now.
    pub(super) fn name_in(&self, base: &Catalog) -> Result<String, Error> {
        let key = self.signer.public_key();
        let name = base
            .admin_with(key.key_data())
            .filter(|_| self.cluster.catalog().is_admin(key.key_data()));
        name.map(str::to_owned)
            .ok_or_else(|| Error::NotAdmin(key.fingerprint(Default::default()).to_string()))
    }

    /// Puts a change in force here and on every node, a node that it removes included.
    pub(super) async fn deliver(
        &self,
        survey: &Survey,
        needed: Needed<'_>,
        signed: SignedChange,
        parent: ChangeHash,
    ) -> Result<Delivery, Error> {
        let head = signed.hash();
        self.cluster.add_own(signed).await?;
        self.note_change();
        self.cluster.spread(survey, needed, head, parent).await
    }

    /// Whether Raft put another change first. If Raft says nothing, or says so and cannot show that
    /// change, the leader is stalling, and the change goes ahead without it.
    async fn loses_race(&self, survey: &Survey, signed: &SignedChange, parent: ChangeHash) -> bool {
        let Some((id, answer)) = survey.answers.iter().max_by_key(|(id, answer)| {
            (answer.status.leader == id.0, survey.catalog.voters.contains(id))
        }) else {
            return false;
        };
        let node = &survey.catalog.nodes[id];
        let propose = async {
            if answer.tips != [parent] {
                self.cluster.push(node, &answer.tips, None).await?;
            }
            self.cluster.channel(node).dialer.control().await?.propose(signed.clone()).await
        };
        let limit = plus_bytes(PROPOSE_TIMEOUT, signed.change.len());
        let verdict = within(limit, propose).await.map(|reply| reply.get_ref().taken);
        if matches!(verdict, Ok(false)) {
            return false;
        }
        let give_up = Instant::now() + if verdict.is_ok() { RIVAL_TIMEOUT } else { Duration::ZERO };
        loop {
            let _ = self.cluster.sync().await;
            if self.cluster.with_ledger(|ledger| ledger.contains(signed.hash())) {
                return false;
            } else if self.cluster.catalog().head != parent {
                return true;
            } else if Instant::now() >= give_up {
                break;
            }
            sleep(POLL_INTERVAL / 4).await;
        }
        let why = verdict.map_or_else(|status| reason(&status), |_| "it claims a rival".into());
        warn!("Raft did not order the change ({why}), so it goes to each node directly");
        false
    }
}

impl Cluster {
    /// Hands the nodes a change that is already in force here.
    pub(super) async fn spread(
        &self,
        survey: &Survey,
        needed: Needed<'_>,
        head: ChangeHash,
        parent: ChangeHash,
    ) -> Result<Delivery, Error> {
        let after = self.catalog();
        let nodes: BTreeMap<_, _> = survey.catalog.nodes.iter().chain(&after.nodes).collect();
        let hand_over = |node: &Arc<Node>| {
            let have =
                survey.answers.get(&node.id).map_or(vec![parent], |answer| answer.tips.clone());
            let node = node.clone();
            (node.clone(), async move {
                // A node that the survey missed may lack more than this change.
                let is_missed = !survey.answers.contains_key(&node.id);
                match self.push(&node, &have, Some(head)).await {
                    Err(failure) if failure.code() == Code::InvalidArgument && is_missed => {
                        self.push(&node, &[], Some(head)).await
                    }
                    outcome => outcome,
                }
            })
        };
        let calls = nodes.values().copied().map(hand_over).collect();
        let outcomes = self.gather(needed, calls).await.into_iter();
        let failures = outcomes.filter_map(|(id, outcome)| {
            Some((id, (nodes[&id].name.clone(), reason(&outcome.err()?))))
        });
        let delivery = Delivery { head, unconfirmed: failures.collect() };
        if delivery.unconfirmed.len() == nodes.len() {
            delivery.require(|_| true)?;
        }
        let confirmed = nodes.keys().map(|id| **id);
        self.note_confirmed(confirmed.filter(|id| !delivery.unconfirmed.contains_key(id)), head);
        Ok(delivery)
    }
}

pub(super) fn sign(signer: &Signer, change: &pb::Change) -> Result<SignedChange, Error> {
    let change = pb::Change { author: without_comment(signer.public_key()), ..change.clone() };
    let signed =
        SignedChange::new(&change, |bytes| signer.sign(quorate_catalog::NAMESPACE, bytes))?;
    signed.parse()?;
    Ok(signed)
}

pub(super) fn require_majority(survey: &Survey) -> Result<(), Error> {
    let (voters, absent) = (survey.catalog.voters.len(), survey.absent(&survey.catalog.voters));
    let answered = voters - absent.0.len();
    if 2 * answered > voters { Ok(()) } else { Err(Error::NoMajority { answered, voters, absent }) }
}

/// An SSH key as changes name it.
pub(super) fn without_comment(key: &ssh_key::PublicKey) -> String {
    ssh_key::PublicKey::from(key.key_data().clone()).to_string()
}
