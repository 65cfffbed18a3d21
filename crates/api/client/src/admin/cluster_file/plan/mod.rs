//! The difference between a cluster file and the catalog, as the actions that would end it.
//!
//! Each action is tried on a copy of the catalog as it is planned, so that what the catalog's rules
//! refuse is traced to its line.

mod grants;
mod keys;
mod people;
mod settings;

use std::cell::OnceCell;
use std::sync::Arc;

use quorate_catalog::{Action, Catalog, ChangeError, Ledger, describe, is_revocation};
use quorate_protocol::{Committee, KeyId};
use quorate_wire::{IdentityKey, pb, unix_time};

use super::{ClusterFile, Place};
use crate::admin::commit::require_majority;
use crate::admin::making::Making;
use crate::admin::past::Past;
use crate::cluster::Cluster;
use crate::gather::Needed;
use crate::survey::{About, Survey};
use crate::{Client, Error};

/// What becomes of what the cluster has and the file leaves out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    /// It stays.
    Keep,
    /// Admins, clients, grants and recipients are removed. Keys are taken out of use, and keep their
    /// shares until they are deleted by name.
    Prune,
}

/// What applying a file would do.
pub struct Plan<'a> {
    pub(super) file: &'a ClusterFile,
    pub(super) removal: Removal,
    /// The catalog that it starts from, and the one that its actions lead to.
    pub(super) before: Catalog,
    pub(super) after: Catalog,
    /// Without those that begin `moves`, which take a look at the shares.
    pub(super) actions: Vec<Action>,
    /// The keys that are new, or that an earlier run has left without shares.
    pub(super) makings: Vec<Making>,
    /// The versions that are to move, or that an earlier run has left moving.
    pub(super) moves: Vec<(KeyId, Committee)>,
    /// Whether it narrows anybody's rights, so that every node must confirm it.
    pub(super) restricts: bool,
    /// The steps that need consent, beside those that do in any command.
    pub(super) risks: Vec<String>,
    changes: Vec<String>,
    revivals: Vec<String>,
    notes: Vec<String>,
}

/// A plan in the making.
struct Planner<'a, 'b> {
    plan: Plan<'a>,
    ledger: &'b Ledger,
    /// Read only if the file asks for something, since most runs find nothing to do.
    past: OnceCell<Past>,
    /// The client that asks.
    own: IdentityKey,
    now: u64,
}

impl Client {
    /// Compares a file with the cluster, and changes nothing. It needs no admin.
    pub async fn plan<'a>(
        &self,
        file: &'a ClusterFile,
        removal: Removal,
    ) -> Result<Plan<'a>, Error> {
        current_survey(&self.cluster).await?;
        let own = self.cluster.identity.key();
        self.cluster.with_ledger(|ledger| Plan::new(file, removal, ledger, own, unix_time()))
    }
}

/// A survey that a majority has answered, since fewer nodes may lack a revocation.
pub(super) async fn current_survey(cluster: &Arc<Cluster>) -> Result<Survey, Error> {
    let survey = Survey::take_from(cluster, Needed::Majority, About::NoKeys).await?;
    require_majority(&survey).map(|()| survey)
}

impl<'a> Plan<'a> {
    /// Each step, in plain words. There is none if the cluster is as the file says.
    pub fn changes(&self) -> &[String] {
        &self.changes
    }

    /// The steps that would bring back what admins have taken away, each with its line.
    pub fn revivals(&self) -> &[String] {
        &self.revivals
    }

    /// Where the cluster would still differ from the file, in plain words.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub(super) fn new(
        file: &'a ClusterFile,
        removal: Removal,
        ledger: &Ledger,
        own: IdentityKey,
        now: u64,
    ) -> Result<Self, Error> {
        let catalog = ledger.catalog();
        if let Some(id) = file.cluster.as_ref().filter(|id| id.value != catalog.cluster.to_string())
        {
            let hint = "check QUORATE_HOME, or delete that line to apply the file to this one";
            return Err(id.place.misfit("the file is for another cluster", hint));
        }
        let plan = Self {
            file,
            removal,
            before: catalog.clone(),
            after: catalog.clone(),
            actions: Vec::new(),
            makings: Vec::new(),
            moves: Vec::new(),
            restricts: false,
            risks: Vec::new(),
            changes: Vec::new(),
            revivals: Vec::new(),
            notes: Vec::new(),
        };
        let mut planner = Planner { plan, ledger, past: OnceCell::new(), own, now };
        // The catalog must have enough admins for its approvals after every single action.
        planner.add_admins()?;
        planner.settings()?;
        planner.remove_admins()?;
        planner.clients()?;
        planner.keys()?;
        planner.grants()?;
        planner.remove_keys()?;
        planner.recovery()?;
        Ok(planner.plan)
    }
}

impl Planner<'_, '_> {
    fn past(&self) -> &Past {
        self.past.get_or_init(|| Past::of(self.ledger))
    }

    fn prunes(&self) -> bool {
        self.plan.removal == Removal::Prune
    }

    fn words(&self, action: &Action) -> String {
        describe(action, &[&self.plan.after, &self.plan.before])
    }

    /// Plans what the line at `place` asks for. It `revives` if admins have taken that away before.
    fn add(&mut self, place: Place, action: Action, revives: bool) -> Result<(), Error> {
        let words = self.words(&action);
        self.push(action).map_err(|error| place.mistake(error))?;
        self.say(place, words, revives);
        Ok(())
    }

    fn say(&mut self, place: Place, words: String, revives: bool) {
        if revives {
            self.plan.revivals.push(format!("line {}: {words}", place.line));
        }
        self.plan.changes.push(words);
    }

    /// Plans the removal of something that the file leaves out, or notes that it stays.
    fn prune(&mut self, action: Action, words: String) -> Result<(), Error> {
        if !self.prunes() {
            self.plan.notes.push(format!("only --prune would {words}"));
            return Ok(());
        }
        self.push(action).map_err(|error| left_out(format!("cannot {words}: {error}")))?;
        self.plan.changes.push(words);
        Ok(())
    }

    fn push(&mut self, action: Action) -> Result<(), ChangeError> {
        let Plan { after, actions, restricts, .. } = &mut self.plan;
        if !after.try_apply(&action) {
            after.after(&pb::Change::after(after, std::slice::from_ref(&action), 0))?;
        }
        *restricts |= is_revocation(&action);
        actions.push(action);
        Ok(())
    }
}

/// The error for something that `--prune` must not remove.
pub(super) fn left_out(problem: String) -> Error {
    Error::ClusterFile { problem, hint: "add it to the file, or leave out --prune" }
}
