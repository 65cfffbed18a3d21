//! Changes that take several admins: proposing one, reading those that wait, approving and
//! cancelling.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use prost::Message;
use quorate_catalog::{
    Action, Catalog, ChangeError, MAX_CHANGE_LEN, Node, PROPOSAL_NAMESPACE, ProposalId, timestamp,
};
use quorate_wire::dial::within;
use quorate_wire::{pb, unix_time};
use serde::Serialize;
use tokio::time::sleep;
use tracing::{info, warn};

use super::Admin;
use super::commit::without_comment;
use super::commit::{Delivery, sign};
use super::merge::{approvals_to_merge, describe_merge};
use super::past::Past;
use super::repeat::is_same_request;
use crate::channel::reason;
use crate::cluster::Cluster;
use crate::error::Reason;
use crate::gather::{CALL_TIMEOUT, Needed};
use crate::survey::{About, Survey};
use crate::timeouts::plus_bytes;
use crate::{Client, Error};

const WAIT_INTERVAL: Duration = Duration::from_millis(500);
/// Another admin's proposal is joined if it has this long left, or half the life of one's own.
const AMPLE_LIFE: Duration = Duration::from_secs(3600);

/// A change that waits for admins.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Proposal {
    /// The id by which admins approve or cancel it.
    pub id: String,
    /// What it would do, in plain words.
    pub actions: Vec<String>,
    /// The names of the admins who have signed it.
    pub approved_by: Vec<String>,
    /// How many admins' signatures it takes in all.
    pub needed: u8,
    /// The Unix time after which it can no longer take effect.
    pub expires_at: u64,
    #[serde(skip)]
    change: pb::Change,
}

/// Where a proposal stands after an approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The change has taken effect.
    InForce,
    /// The change needs this many more approvals.
    Waiting(usize),
}

/// How a proposal has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// Its change has taken effect.
    InForce,
    /// An admin has cancelled it.
    Cancelled,
}

impl Client {
    /// Lists the proposals that any node holds and that could still take effect, oldest first.
    /// Their signatures are checked here.
    pub async fn proposals(&self) -> Result<Vec<Proposal>, Error> {
        let survey = Survey::take_from(&self.cluster, Needed::Majority, About::NoKeys).await?;
        let waiting = petition(&self.cluster, None).await?;
        if waiting.values().any(pb::Change::is_placed) {
            survey.fetch_heads(&self.cluster).await;
        }
        let read = |(id, change)| Proposal::read(&self.cluster, id, change);
        let mut proposals: Vec<_> = waiting.into_iter().filter_map(read).collect();
        proposals.sort_by_key(|proposal| proposal.change.approval.as_ref().map(|it| it.made_at));
        Ok(proposals)
    }

    /// How the proposal with this id ended, if the catalog that this client last saw records that.
    pub fn proposal_ending(&self, id: &str) -> Option<Ending> {
        let id = ProposalId::try_from(&hex::decode(id.trim()).ok()?[..]).ok()?;
        self.cluster.with_ledger(|ledger| match ledger.outcome(id) {
            Some(_) => Some(Ending::InForce),
            None => Past::of(ledger)
                .cancelled_proposals
                .contains(&id.0[..])
                .then_some(Ending::Cancelled),
        })
    }
}

impl Admin {
    /// Signs a proposal and, if that makes enough, puts it in force.
    pub async fn approve(&self, proposal: &Proposal) -> Result<Progress, Error> {
        let (id, base) = (id_of(&proposal.change), base_of(&self.cluster, &proposal.change)?);
        let signed = self.endorse(&base, &proposal.change)?;
        let change = petition(&self.cluster, Some(&signed)).await?.remove(&id).unwrap_or(signed);
        if !proposal.approved_by.contains(&self.name_in(&base)?) {
            self.note_change();
        }
        let mut signatures = change.approvers(&base);
        // An admin could take its signature back, and so void its own removal.
        let is_spare = |name: &String| removes(&change, &base, name);
        if signatures.keys().filter(|name| !is_spare(name)).count() >= proposal.needed.into() {
            signatures.retain(|name, _| !is_spare(name));
        }
        if let missing @ 1.. = usize::from(proposal.needed).saturating_sub(signatures.len()) {
            return Ok(Progress::Waiting(missing));
        }
        let change = change.with_approvals(signatures.into_values());
        let delivery = if change.is_placed() {
            let survey = Survey::take_from(&self.cluster, Needed::Majority, About::NoKeys).await?;
            base_of(&self.cluster, &change)?;
            self.deliver(&survey, Needed::Majority, sign(&self.signer, &change)?, base.head).await
        } else {
            let plan = |_: &Survey| Ok(change.kinds().cloned().collect());
            self.commit_approved(Needed::Majority, plan, change.approval.as_ref()).await
        };
        match delivery {
            Ok(delivery) => delivery.warn(),
            // Another admin approved at the same moment.
            Err(Error::Change(ChangeError::Replayed)) => {}
            Err(error) => return Err(error),
        }
        Ok(Progress::InForce)
    }

    /// Ends a proposal for good, whoever made it. Of one that removes an admin it takes back only
    /// this admin's signature. It fails, though the change stands, unless every node confirms.
    pub async fn cancel(&self, proposal: &Proposal) -> Result<(), Error> {
        let name = self.name_in(&self.cluster.catalog())?;
        if proposal.change.removes_admin() && !proposal.approved_by.contains(&name) {
            return Err(Error::Refused(Reason::NotProposer));
        }
        self.withdraw_proposal(id_of(&proposal.change)).await?.require(|_| true)
    }

    /// The waiting proposal that `change` repeats: one that this admin has signed and that asks for
    /// the same, or else another admin's with these very actions and ample life left. That admin must
    /// not be one whom it removes, who could let it lapse or take the signature back, time after time.
    pub(super) async fn find_waiting(
        &self,
        change: &pb::Change,
        base: &Catalog,
    ) -> Result<Option<Proposal>, Error> {
        let (name, now) = (self.name_in(base)?, unix_time());
        let waiting = petition(&self.cluster, None).await?.into_iter();
        let alike =
            waiting.filter(|(_, it)| it.merge == change.merge && is_same_request(change, now, it));
        let ample = now + AMPLE_LIFE.min(self.proposal_life / 2).as_secs();
        let is_joinable = |(id, it): &(ProposalId, pb::Change)| {
            let approvers = it.approvers(base);
            let is_sound = it.actions == change.actions
                && !it.has_expired(ample)
                && approvers.keys().any(|admin| !removes(it, base, admin));
            base.may_approve(&name, *id)
                && (!it.is_placed() || it.previous == change.previous)
                && (is_sound || approvers.contains_key(&name))
        };
        let joinable = alike.filter(is_joinable);
        let read = joinable.filter_map(|(id, change)| Proposal::read(&self.cluster, id, change));
        Ok(read.max_by_key(|proposal| proposal.approved_by.len()))
    }

    /// Puts a change that follows `base` before the other admins, or joins the proposal that is
    /// `waiting` for the same, and waits until the last of them has put it in force.
    pub(super) async fn propose(
        &self,
        survey: &Survey,
        needed: Needed<'_>,
        change: pb::Change,
        base: &Catalog,
        waiting: Option<Proposal>,
    ) -> Result<Delivery, Error> {
        if !self.waits_for_approvals && change.kinds().any(needs_its_proposer) {
            return Err(Error::MustWait);
        }
        let change = match waiting {
            Some(proposal) => {
                info!("joining the proposal {}, which asks for the same", proposal.id);
                Box::pin(self.approve(&proposal)).await?;
                proposal.change
            }
            None => self.open_proposal(survey, change, base)?,
        };
        let id = id_of(&change);
        if let Some(head) = self.cluster.with_ledger(|ledger| ledger.outcome(id)) {
            self.note_change();
            return self.cluster.spread(survey, needed, head, base.head).await;
        } else if !self.waits_for_approvals {
            petition(&self.cluster, Some(&change)).await?;
            return Err(Error::Proposed(id.to_string()));
        }
        let interrupted = match &self.operator {
            Some(operator) => operator.interrupted(),
            None => Box::pin(std::future::pending()),
        };
        let outcome = tokio::select! {
            biased;
            () = interrupted => None,
            outcome = self.await_approvals(change, base) => Some(outcome),
        };
        match outcome {
            Some(Ok(head)) => {
                self.note_change();
                self.cluster.spread(survey, needed, head, base.head).await
            }
            Some(Err(
                error @ Error::Change(
                    ChangeError::Expired | ChangeError::Cancelled | ChangeError::Outdated,
                ),
            )) => Err(error),
            // Whatever stands in its way may pass, and then nobody would expect it to land.
            Some(Err(error)) => {
                if let Err(failure) = self.withdraw_proposal(id).await {
                    warn!("cannot withdraw the proposal {id}: {failure}");
                }
                Err(error)
            }
            None => {
                self.withdraw_proposal(id).await?.require(|_| true)?;
                Err(Error::Refused(Reason::ProposalWithdrawn))
            }
        }
    }

    /// Makes a proposal of `change`, with this admin's signature.
    fn open_proposal(
        &self,
        survey: &Survey,
        mut change: pb::Change,
        base: &Catalog,
    ) -> Result<pb::Change, Error> {
        let (nonce, made_at) = (rand::random::<[u8; 16]>().into(), unix_time());
        let expires_at = made_at.saturating_add(self.proposal_life.as_secs());
        let (is_placed, after, signatures) =
            (change.merge.is_some(), base.head.to_vec(), Vec::new());
        change.approval =
            Some(pb::Approval { nonce, made_at, expires_at, is_placed, after, signatures });
        survey.catalog.check_proposal(&change, made_at)?;
        self.endorse(base, &change.proposal())
    }

    async fn await_approvals(
        &self,
        mut change: pb::Change,
        base: &Catalog,
    ) -> Result<quorate_catalog::ChangeHash, Error> {
        let (id, expires_at) =
            (id_of(&change), change.approval.as_ref().map_or(0, |it| it.expires_at));
        petition(&self.cluster, Some(&change)).await?;
        info!(
            "this takes {} admins; waiting until {} for others to run `quorate proposal approve {id}`",
            approvals_for(&self.cluster, base, &change),
            timestamp(expires_at)
        );
        // Each round carries the whole proposal to every node and back.
        let pause = plus_bytes(WAIT_INTERVAL, change.encoded_len() / 4);
        loop {
            sleep(pause).await;
            // Read first, so that an approval at the last moment is not taken for none.
            let now = unix_time();
            let _ = self.cluster.sync().await;
            let look = |ledger: &quorate_catalog::Ledger| match ledger.outcome(id) {
                None => ledger.check_proposal(&change, now).map(|_| None),
                outcome => Ok(outcome),
            };
            if let Some(head) = self.cluster.with_ledger(look)? {
                return Ok(head);
            }
            let (catalog, name) = (self.cluster.catalog(), self.name_in(base)?);
            if !catalog.may_approve(&name, id) {
                return Err(ChangeError::Cancelled.into());
            }
            // Nodes that have restarted get it back, with the approvals so far.
            let waiting = petition(&self.cluster, Some(&change)).await;
            change = waiting.ok().and_then(|mut all| all.remove(&id)).unwrap_or(change);
        }
    }

    async fn withdraw_proposal(&self, id: ProposalId) -> Result<Delivery, Error> {
        let ssh_key = without_comment(self.signer.public_key());
        let cancel = Action::CancelProposal(pb::CancelProposal { id: id.to_vec(), ssh_key });
        let plan = |_: &Survey| match self.cluster.with_ledger(|ledger| ledger.outcome(id)) {
            Some(_) => Err(Error::Refused(Reason::ProposalApproved)),
            None => Ok(vec![cancel.clone()]),
        };
        Box::pin(self.commit(plan)).await
    }

    fn endorse(&self, base: &Catalog, change: &pb::Change) -> Result<pb::Change, Error> {
        let (name, mut signatures) = (self.name_in(base)?, change.approvers(base));
        let signature = self.signer.sign(PROPOSAL_NAMESPACE, &change.proposal().encode_to_vec())?;
        signatures.insert(name, signature.to_string());
        Ok(change.with_approvals(signatures.into_values()))
    }
}

impl Proposal {
    /// None for one that can no longer take effect.
    fn read(cluster: &Cluster, id: ProposalId, change: pb::Change) -> Option<Self> {
        let base = base_of(cluster, &change).ok()?;
        let actions = match change.is_placed() {
            true => cluster.with_ledger(|ledger| describe_merge(ledger, &base, &change))?,
            false => base.describe(&change),
        };
        Some(Self {
            id: id.to_string(),
            actions,
            approved_by: change.approvers(&base).into_keys().collect(),
            needed: approvals_for(cluster, &base, &change),
            expires_at: change.approval.as_ref()?.expires_at,
            change,
        })
    }
}

/// Whether the job that `action` begins takes a secret that is only in the proposer's memory.
fn needs_its_proposer(action: &Action) -> bool {
    match action {
        Action::BeginKey(it)
        | Action::RotateKey(pb::RotateKey { begin: Some(it), .. })
        | Action::RestoreKey(pb::RestoreKey { begin: Some(it), .. }) => {
            !it.sharing.is_empty() && it.dealer.is_empty()
        }
        Action::BeginVersion(it) => !it.collector.is_empty(),
        Action::RedealKey(_) => true,
        _ => false,
    }
}

fn removes(change: &pb::Change, base: &Catalog, admin: &str) -> bool {
    let is_theirs = |text: &str| {
        ssh_key::PublicKey::from_openssh(text)
            .is_ok_and(|key| base.admin_with(key.key_data()) == Some(admin))
    };
    change.kinds().any(|action| matches!(action, Action::RemoveAdmin(it) if is_theirs(&it.ssh_key)))
}

fn id_of(proposal: &pb::Change) -> ProposalId {
    proposal.proposal_id().expect("it is a proposal")
}

fn base_of(cluster: &Cluster, proposal: &pb::Change) -> Result<Catalog, ChangeError> {
    cluster.with_ledger(|ledger| ledger.check_proposal(proposal, unix_time()))
}

fn approvals_for(cluster: &Cluster, base: &Catalog, proposal: &pb::Change) -> u8 {
    match proposal.is_placed() {
        true => approvals_to_merge(cluster, base),
        false => base.approvals.max(cluster.catalog().approvals),
    }
}

/// Hands `change` to every node, and returns all that they hold, each with every good signature.
async fn petition(
    cluster: &Cluster,
    change: Option<&pb::Change>,
) -> Result<BTreeMap<ProposalId, pb::Change>, Error> {
    let (catalog, request) = (
        cluster.catalog(),
        pb::Proposals { changes: change.into_iter().map(Message::encode_to_vec).collect() },
    );
    let ask = |node: &Arc<Node>| {
        let (channel, request) = (cluster.channel(node), request.clone());
        let call = async move { channel.dialer.control().await?.petition(request).await };
        // Whatever is sent, the reply may hold a long proposal.
        (node.clone(), within(plus_bytes(CALL_TIMEOUT, MAX_CHANGE_LEN), call))
    };
    let answers =
        cluster.gather(Needed::MajorityAlone, catalog.nodes.values().map(ask).collect()).await;
    if answers.values().all(Result::is_err) {
        let why = |(id, it): (_, Result<_, _>)| Some((catalog.node_name(id), reason(&it.err()?)));
        let absent = answers.into_iter().filter_map(why).collect();
        return Err(Error::TooFewNodes { answered: 0, needed: 1, absent });
    }
    let mut all = BTreeMap::<_, (pb::Change, BTreeMap<_, _>)>::new();
    for bytes in answers.into_values().flatten().flat_map(|reply| reply.into_inner().changes) {
        if let Ok(change) = pb::Change::read(&bytes)
            && let Ok(id) = catalog.check_proposal(&change, unix_time())
        {
            all.entry(id)
                .or_insert_with(|| (change.proposal(), BTreeMap::new()))
                .1
                .extend(change.approvers(&catalog));
        }
    }
    all.retain(|_, (_, signatures)| !signatures.is_empty());
    Ok(all
        .into_iter()
        .map(|(id, (change, by))| (id, change.with_approvals(by.into_values())))
        .collect())
}
