//! Carrying out a plan: one change for the whole file if it fits, and then the work on the keys' shares.

use std::collections::{BTreeSet, HashMap};
use std::mem::take;

use quorate_catalog::{Action, Catalog, ChangeHash, Ledger};
use quorate_types::abridged;
use quorate_wire::unix_time;
use tracing::info;

use super::Plan;
use super::parts::Part;
use super::plan::left_out;
use crate::Error;
use crate::admin::commit::{Delivery, without_comment};
use crate::admin::moves::{aim, begin_moves, is_due};
use crate::admin::past::Restriction;
use crate::admin::{Admin, Departure, warn_of_weakness};
use crate::error::Reason;
use crate::gather::Needed;
use crate::survey::{About, Survey};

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

/// A part of a plan that is in force.
struct Applied {
    /// A head from before the part was checked against the catalog.
    drafted_at: ChangeHash,
    actions: Vec<Action>,
    delivery: Delivery,
}

impl Admin {
    /// Does what `plan` says. All that takes an approval is one change, which takes effect whole or
    /// not at all. Only if that would be too long do the new keys and the resharings follow in
    /// changes of their own. If it is interrupted, a new plan of the same file finishes the job.
    ///
    /// It fails, though the change stands, unless every node has confirmed all that takes a right
    /// away, in this plan or before it.
    pub async fn apply(&self, mut plan: Plan<'_>, revival: Revival) -> Result<(), Error> {
        if revival == Revival::Refuse {
            refuse_revivals(plan.revivals())?;
        }
        let lockout = self.risk_of_lockout(&plan)?;
        self.obtain_consent(&Vec::from_iter(plan.risks.iter().cloned().chain(lockout)))?;
        let committees = BTreeSet::from_iter(plan.makings.iter().map(|it| it.committee.clone()));
        let (first, later) = self.parts_of(&mut plan).await?;
        if !later.is_empty() {
            info!("the new keys take {} change(s) of their own", later.len());
        }
        let mut last = Box::pin(self.apply_part(&plan, first, None)).await?;
        let rest = async {
            for part in later {
                last = Box::pin(self.apply_part(&plan, part, Some(&last))).await?;
            }
            committees.iter().for_each(warn_of_weakness);
            // It also begins those that no part had room for.
            if !plan.moves.is_empty() {
                let now = self.cluster.catalog();
                if aim(&now, &plan.moves, None)?.iter().any(|each| is_due(&now, each)) {
                    self.require_undisturbed(&last, &now)?;
                }
                self.move_keys(&plan.moves, None, Departure::MustConfirm).await?;
            }
            Ok(())
        };
        let outcome = rest.await;
        // Waiting for an approval counts as success, which must not hide an unconfirmed revocation.
        if matches!(outcome, Ok(()) | Err(Error::Proposed(_))) {
            last.delivery.require(|_| plan.restricts)?;
            self.cluster.confirm_last(&Restriction::Any).await?;
            last.delivery.warn();
        }
        outcome
    }

    /// Fails if anything has happened since the plan's `last` part was drafted, but for that part
    /// and the making of keys. The next might give back what another admin has just taken away.
    fn require_undisturbed(&self, last: &Applied, now: &Catalog) -> Result<(), Error> {
        let since =
            self.cluster.with_ledger(|it| it.actions_between([last.drafted_at], [now.head]));
        let mut own = last.actions.iter().peekable();
        let is_calm = since.iter().all(|it| {
            own.next_if_eq(&it).is_some() || matches!(it, Action::PinKey(_) | Action::RedealKey(_))
        });
        is_calm.then_some(()).ok_or(Error::Refused(Reason::Contended))
    }

    /// Takes the plan's actions and keys, and adds the actions that begin its moves.
    async fn parts_of(&self, plan: &mut Plan<'_>) -> Result<(Part, Vec<Part>), Error> {
        let mut moves = Vec::new();
        if has_moves_due(plan) {
            let mut due = aim(&plan.before, &plan.moves, None)?;
            due.retain(|each| is_due(&plan.before, each));
            Box::pin(self.check_resident_moves(&due)).await?;
            moves = begin_moves(&Survey::take(&self.cluster, About::AllKeys).await?, &due, None)?;
        }
        let (actions, makings) = (take(&mut plan.actions), take(&mut plan.makings));
        let (whole, dealer) =
            (Part { actions, makings }, without_comment(self.signer.public_key()));
        whole.divide(moves, dealer.len()).ok_or_else(|| Error::ClusterFile {
            problem: format!("{} steps are too many for one change", plan.changes().len()),
            hint: "apart from new keys and resharings, take up to 10,000 steps in one run",
        })
    }

    /// The first part goes out only if the plan still holds, and a later one only if nothing has
    /// come `after` the last.
    async fn apply_part(
        &self,
        plan: &Plan<'_>,
        mut part: Part,
        after: Option<&Applied>,
    ) -> Result<Applied, Error> {
        let drafted_at = self.cluster.catalog().head;
        self.generate_rsa_keys(&mut part, &plan.before)?;
        let committees = BTreeSet::from_iter(part.makings.iter().map(|it| it.committee.clone()));
        let unless_overtaken = |survey: &Survey| {
            for committee in &committees {
                survey.require(committee, survey.catalog.quorum(committee))?;
            }
            if let Some(last_part) = after {
                self.require_undisturbed(last_part, &survey.catalog)?;
            }
            if after.is_some() || survey.catalog.head == plan.before.head {
                return Ok(part.actions.clone());
            }
            let (own, now) = (self.cluster.identity.key(), unix_time());
            let again = |ledger: &Ledger| Plan::new(plan.file, plan.removal, ledger, own, now);
            match self.cluster.with_ledger(again)? {
                new if new.actions.is_empty() && !has_moves_due(&new) => Ok(Vec::new()),
                new if (new.changes(), new.revivals()) == (plan.changes(), plan.revivals()) => {
                    Ok(part.actions.clone())
                }
                _ => Err(Error::Refused(Reason::Contended)),
            }
        };
        let needed = if plan.restricts { Needed::All } else { Needed::Majority };
        let delivery = self.commit_approved(needed, unless_overtaken, None).await?;
        self.finish_keys(&mut part.makings).await?;
        Ok(Applied { drafted_at, actions: part.actions, delivery })
    }

    /// Puts real RSA keys into a part, in place of those that only stand for their size.
    fn generate_rsa_keys(&self, part: &mut Part, catalog: &Catalog) -> Result<(), Error> {
        let whole =
            Vec::from_iter(part.makings.iter_mut().filter(|it| it.key.public.as_rsa().is_some()));
        let (meter, mut real) = (self.meter("generating", whole.len()), HashMap::new());
        for making in whole {
            making.generate_if_rsa(catalog)?;
            self.name_dealer(making);
            let begin = making.key.begin(&making.committee, catalog, self.cluster.identity.key());
            real.insert(making.key.id.to_vec(), begin);
            meter(real.len());
        }
        let with_real_key = |action: Action| match &action {
            Action::BeginKey(begin) => real.remove(&begin.id).unwrap_or(action),
            _ => action,
        };
        part.actions = take(&mut part.actions).into_iter().map(with_real_key).collect();
        Ok(())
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

fn has_moves_due(plan: &Plan<'_>) -> bool {
    plan.moves.iter().any(|(id, target)| plan.before.keys[id].placement().committee != *target)
}

fn refuse_revivals(revivals: &[String]) -> Result<(), Error> {
    if revivals.is_empty() {
        return Ok(());
    }
    let shown = abridged(revivals.iter().cloned(), MAX_SHOWN);
    let lines: String = shown.iter().map(|line| format!("\n  {line}")).collect();
    Err(Error::ClusterFile {
        problem: format!("this would bring back what admins have since taken away:{lines}"),
        hint: "if the file is out of date, correct those lines; if you mean it, add --reinstate",
    })
}
