//! Carrying out a plan: one change for the whole file, and then the work on the keys' shares.

use std::collections::{BTreeSet, HashMap};

use prost::Message;
use quorate_catalog::{Action, Catalog, Ledger, MAX_CHANGE_LEN};
use quorate_wire::{pb, unix_time};

use super::Plan;
use super::plan::left_out;
use crate::Error;
use crate::admin::moves::{aim, begin_moves, is_due};
use crate::admin::past::Restriction;
use crate::admin::{Admin, Departure, warn_of_weakness};
use crate::error::Reason;
use crate::gather::Needed;
use crate::survey::{About, Survey};

/// The bytes of actions in one change. The rest is for the approvals of 16 admins, and for the
/// proposals that they have signed beside it.
const MAX_ACTIONS_LEN: usize = MAX_CHANGE_LEN - (64 << 10);
/// More revivals are counted, and not spelled out.
const MAX_SHOWN: usize = 8;

/// Whether a file may bring back what admins have taken away. An old copy of it would.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Revival {
    /// Fail, and change nothing.
    Refuse,
    /// Carry out [`Plan::revivals`] with the rest.
    Allow,
}

impl Admin {
    /// Does what `plan` says. All that takes an approval is one change, which takes effect whole or
    /// not at all. If it is interrupted, a new plan of the same file finishes the job.
    ///
    /// It fails, though the change stands, unless every node has confirmed all that takes a right
    /// away, in this plan or before it.
    pub async fn apply(&self, mut plan: Plan<'_>, revival: Revival) -> Result<(), Error> {
        if revival == Revival::Refuse {
            refuse_revivals(plan.revivals())?;
        }
        let lockout = self.risk_of_lockout(&plan)?;
        self.obtain_consent(&Vec::from_iter(plan.risks.iter().cloned().chain(lockout)))?;
        let actions = self.actions_of(&mut plan).await?;
        let committees = BTreeSet::from_iter(plan.makings.iter().map(|it| it.committee.clone()));

        let unless_overtaken = |survey: &Survey| {
            for committee in &committees {
                survey.require(committee, survey.catalog.quorum(committee))?;
            }
            if survey.catalog.head == plan.before.head {
                return Ok(actions.clone());
            }
            let (own, now) = (self.cluster.identity.key(), unix_time());
            let again = |ledger: &Ledger| Plan::new(plan.file, plan.removal, ledger, own, now);
            match self.cluster.with_ledger(again)? {
                new if new.actions.is_empty() && !has_moves_due(&new) => Ok(Vec::new()),
                new if (new.changes(), new.revivals()) == (plan.changes(), plan.revivals()) => {
                    Ok(actions.clone())
                }
                _ => Err(Error::Refused(Reason::Contended)),
            }
        };
        let needed = if plan.restricts { Needed::All } else { Needed::Majority };
        let delivery = self.commit_approved(needed, unless_overtaken, None).await?;

        self.finish_keys(&mut plan.makings).await?;
        committees.iter().for_each(warn_of_weakness);
        if !plan.moves.is_empty() {
            self.move_keys(&plan.moves, None, Departure::MustConfirm).await?;
        }
        delivery.require(|_| plan.restricts)?;
        self.cluster.confirm_last(&Restriction::Any).await?;
        delivery.warn();
        Ok(())
    }

    /// The plan's actions with real RSA keys in them, and with those that begin its moves.
    async fn actions_of(&self, plan: &mut Plan<'_>) -> Result<Vec<Action>, Error> {
        let mut actions = plan.actions.clone();
        if has_moves_due(plan) {
            let mut due = aim(&plan.before, &plan.moves, None)?;
            due.retain(|each| is_due(&plan.before, each));
            Box::pin(self.check_resident_moves(&due)).await?;
            actions.extend(begin_moves(
                &Survey::take(&self.cluster, About::AllKeys).await?,
                &due,
                None,
            )?);
        }
        check_len(plan, &actions)?;

        let mut whole =
            Vec::from_iter(plan.makings.iter_mut().filter(|it| it.key.public.as_rsa().is_some()));
        let (meter, mut real) = (self.meter("generating", whole.len()), HashMap::new());
        for making in &mut whole {
            making.generate_if_rsa(&plan.before)?;
            self.name_dealer(making);
            let begin =
                making.key.begin(&making.committee, &plan.before, self.cluster.identity.key());
            real.insert(making.key.id.to_vec(), begin);
            meter(real.len());
        }
        let with_real_key = |action| match &action {
            Action::BeginKey(begin) => real.remove(&begin.id).unwrap_or(action),
            _ => action,
        };
        let actions = Vec::from_iter(actions.into_iter().map(with_real_key));
        check_len(plan, &actions).map(|()| actions)
    }

    /// A key or an identity with a typo in it belongs to nobody. So after a change to the admins, to
    /// their homes or to the approvals, there must be an admin to spare, or enough who are known to be
    /// able to sign.
    fn risk_of_lockout(
        &self,
        Plan { before, after, .. }: &Plan<'_>,
    ) -> Result<Option<String>, Error> {
        let own = self.name_in(before)?;
        if !after.is_admin(self.signer.public_key().key_data()) {
            return Err(left_out(format!(
                "the file leaves out the key of {own}, which you are using"
            )));
        }
        let with_homes = |catalog: &Catalog| {
            let names = catalog
                .admins
                .keys()
                .filter(|it| **it == own || catalog.homes_of(it).next().is_some());
            Vec::from_iter(names.map(|name| (name.clone(), catalog.admins[name].clone())))
        };
        let (able, needed) = (with_homes(after), usize::from(after.approvals));
        let is_no_worse = after.approvals <= before.approvals
            && with_homes(before).iter().all(|admin| able.contains(admin));
        if is_no_worse || able.len() > needed {
            return Ok(None);
        }
        let signers = |ledger: &Ledger| ledger.history().flat_map(|it| it.admins(after)).collect();
        let proven: BTreeSet<_> = self.cluster.with_ledger(signers);
        let sure = able.iter().filter(|(name, _)| *name == own || proven.contains(name)).count();
        Ok((sure < needed).then(|| {
            format!(
                "let a change take {needed} admins, with none to spare and only {sure} known to have \
                 both a working key and a home, so that one mistake freezes the catalog for good"
            )
        }))
    }
}

fn check_len(plan: &Plan<'_>, actions: &[Action]) -> Result<(), Error> {
    if pb::Change::after(&plan.before, actions, 0).encoded_len() <= MAX_ACTIONS_LEN {
        return Ok(());
    }
    Err(Error::ClusterFile {
        problem: format!("{} steps are too many for one change", plan.changes().len()),
        hint: "add the new keys in parts, of up to 1,000 RSA keys or 3,000 others",
    })
}

fn has_moves_due(plan: &Plan<'_>) -> bool {
    plan.moves.iter().any(|(id, target)| plan.before.keys[id].placement().committee != *target)
}

fn refuse_revivals(revivals: &[String]) -> Result<(), Error> {
    if revivals.is_empty() {
        return Ok(());
    }
    let (shown, rest) = revivals.split_at(revivals.len().min(MAX_SHOWN));
    let more = (!rest.is_empty()).then(|| format!("and {} more", rest.len()));
    let lines: String = shown.iter().chain(&more).map(|line| format!("\n  {line}")).collect();
    Err(Error::ClusterFile {
        problem: format!("this would bring back what admins have since taken away:{lines}"),
        hint: "if the file is out of date, correct those lines; if you mean it, add --reinstate",
    })
}
