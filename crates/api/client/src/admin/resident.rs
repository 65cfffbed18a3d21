//! Keys that live whole in the nodes' HSMs: making them, and changing their nodes.
//!
//! Such a key is announced and pinned as any other. In between, each of its nodes shows that it can
//! use the key. They are asked in turn, since some may share a token.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use quorate_catalog::{Action, Catalog, Key, KeyState, Operations, PublicKey};
use quorate_protocol::epoch::{LinkPublic, Placement, seal_whole_key};
use quorate_protocol::{Committee, KeyId, NodeId, Secret};
use quorate_types::KeyType;
use quorate_wire::dial::within;
use quorate_wire::pb::hold_request::Source;
use quorate_wire::pb::{self, Provenance};
use quorate_wire::printable;
use tokio::time::{Instant, sleep};
use tonic::{Code, Status};
use tracing::warn;

use super::creation::{Announcement, LINK_TIMEOUT, UNVOUCHED};
use super::making::{Making, find_made};
use super::moves::{aim, begin_moves};
use super::{Admin, NewKey, POLL_INTERVAL, Placing};
use crate::Error;
use crate::channel::reason;
use crate::error::Reason;
use crate::gather::Needed;
use crate::survey::{About, Survey};

/// Longer than a node gives its HSM to generate a key.
const HSM_TIMEOUT: Duration = Duration::from_secs(300);

/// What a node is to do before it shows that its HSM has a key.
#[derive(Clone, Copy)]
enum Step<'a> {
    Nothing,
    Generate,
    Import(&'a Secret),
}

impl Admin {
    /// Has an HSM generate an RSA, P-256 or P-384 key that never leaves it. Each of `nodes` must reach
    /// that token. If it is interrupted, repeating it finishes the job.
    pub async fn create_in_hsm(
        &self,
        name: &str,
        key_type: KeyType,
        uses: impl Into<Option<Operations>>,
        nodes: &[String],
    ) -> Result<(), Error> {
        let key = Making::announce(name, key_type, uses.into())?.generated_in_hsm();
        self.make_resident(key, None, nodes).await
    }

    /// Puts a whole key into every HSM of each of `nodes`. A repeat puts it back into any that has
    /// lost it, and may name further nodes.
    pub async fn import_into_hsms(&self, key: NewKey, nodes: &[String]) -> Result<(), Error> {
        let NewKey { mut announcement, private } = key;
        announcement.residence = Some(pb::Residence::default());
        self.make_resident(announcement, Some(private), nodes).await
    }

    /// Serves the private key that has `label` in an HSM of each of `nodes`. Nothing in the cluster
    /// ever changes or destroys it. The client must be an admin's home.
    pub async fn adopt(
        &self,
        name: &str,
        label: &str,
        uses: impl Into<Option<Operations>>,
        nodes: &[String],
    ) -> Result<(), Error> {
        let survey = Survey::take_from(&self.cluster, Needed::Majority, About::NoKeys).await?;
        let catalog = &survey.catalog;
        let mut versions =
            catalog.key_named(name).into_iter().flat_map(|it| catalog.pinned_versions(it.family));
        let public = match versions.find(|key| key.hsm_label.as_deref() == Some(label)) {
            Some(adopted) => adopted.public.clone(),
            None => self.find_in_hsms(label, &placing(nodes).committee(catalog, None)?).await?,
        };
        let mut key = Announcement::new(name, uses.into(), public, Provenance::Adopted);
        key.residence = Some(pb::Residence { label: label.into() });
        self.make_resident(key, None, nodes).await
    }

    async fn make_resident(
        &self,
        key: Announcement,
        private: Option<Secret>,
        nodes: &[String],
    ) -> Result<(), Error> {
        let mut survey = Survey::take_from(&self.cluster, Needed::Majority, About::NoKeys).await?;
        let committee = placing(nodes).committee(&survey.catalog, None)?;
        if let Some(id) = to_extend(&survey.catalog, &key, &committee) {
            self.require_key_hsms(&committee).await?;
            let due = aim(&survey.catalog, &[(id, committee.clone())], None)?;
            let actions = begin_moves(&survey, &due, None)?;
            self.commit_to_majority(|_| Ok(actions.clone())).await?.warn();
            survey.catalog = self.cluster.catalog();
        }
        let making = Making::resident(key, committee.clone(), private);
        let Some(made) = find_made(&survey, &making.key, making.is_fresh, &placing(nodes))? else {
            self.require_key_hsms(&committee).await?;
            return Box::pin(self.bring_forth(&mut [making], &committee)).await;
        };
        if let Some(private) = &making.private {
            self.hold_everywhere(made.id, &committee, |_| Step::Import(private)).await?;
        }
        self.cluster.confirm_pins(&[made]).await
    }

    /// Has the nodes of an announced key show that they hold it, and pins it.
    pub(super) async fn finish_resident(&self, making: &Making) -> Result<(), Error> {
        let (Making { key, committee, private, .. }, first) =
            (making, making.committee.members()[0]);
        let step = |node| match private {
            Some(private) => Step::Import(private),
            None if key.provenance == Provenance::GeneratedInHsm && node == first => Step::Generate,
            None => Step::Nothing,
        };
        let pin = key.pin(&self.hold_everywhere(key.id, committee, step).await?, None);
        self.pin(&[pin], committee, &committee.members().iter().copied().collect()).await
    }

    /// Refuses to move a resident key to a node that lacks it, or away from all that hold it.
    pub(super) async fn check_resident_moves(
        &self,
        due: &[(KeyId, Placement)],
    ) -> Result<(), Error> {
        // A survey takes each node time in proportion to its keys, so the keys share one.
        let mut surveys = BTreeMap::<&Committee, Option<Survey>>::new();
        let catalog = self.cluster.catalog();
        for (id, Placement { committee, .. }) in due {
            let Some(key) = catalog.keys.get(id).filter(|key| key.is_resident()) else { continue };
            let present = &key.placement().committee;
            let (mut is_held, survey) = (None, surveys.entry(committee).or_default());
            for &node in committee.members() {
                match self.hold(*id, committee, node, Step::Nothing, survey).await {
                    Err(lack) if !present.contains(node) => return Err(lack),
                    _ if matches!(is_held, Some(Ok(_))) => {}
                    outcome => is_held = Some(outcome),
                }
            }
            is_held.transpose()?;
            let leaving = present.members().iter().copied().filter(|it| !committee.contains(*it));
            for node in catalog.node_names(leaving) {
                warn!(
                    "{} will stay in the HSM of {node}, which others may share; if none does, destroy \
                     it there by its label, `{}`",
                    key.name,
                    printable(key.hsm_label.as_deref().unwrap_or_default())
                );
            }
        }
        Ok(())
    }

    /// Fails unless every node can read the change, and each member has an HSM for the key. A node
    /// that could not read it would miss every later revocation too.
    pub(super) async fn require_key_hsms(&self, committee: &Committee) -> Result<Survey, Error> {
        let survey = Survey::take(&self.cluster, About::NoKeys).await?;
        survey.require(committee, committee.shape().nodes())?;
        let having = |count| {
            let alike =
                survey.answers.iter().filter(move |(_, it)| it.status.hsms_for_keys == count);
            alike.map(|(node, _)| *node)
        };
        let old = survey.catalog.node_names(having(None));
        if !old.is_empty() {
            return Err(Error::Refused(Reason::Outdated { nodes: old.join(", ") }));
        } else if let Some(node) = having(Some(0)).find(|node| committee.contains(*node)) {
            return Err(not_in_hsm(
                &survey.catalog,
                node,
                "it has no HSM for whole keys in service",
            ));
        }
        Ok(survey)
    }

    async fn find_in_hsms(&self, label: &str, committee: &Committee) -> Result<PublicKey, Error> {
        let (catalog, mut found) = (self.require_key_hsms(committee).await?.catalog, Vec::new());
        for &node in committee.members() {
            let (channel, label) = (self.cluster.channel(&catalog.nodes[&node]), label.into());
            let call =
                async { channel.dialer.control().await?.find_key(pb::Residence { label }).await };
            let reply = within(HSM_TIMEOUT, call).await;
            found.push((
                node,
                reply.map_err(|it| not_in_hsm(&catalog, node, &reason(&it)))?.into_inner(),
            ));
        }
        agreed(&catalog, &found)
    }

    async fn hold_everywhere<'a>(
        &self,
        id: KeyId,
        committee: &Committee,
        step: impl Fn(NodeId) -> Step<'a>,
    ) -> Result<PublicKey, Error> {
        let mut found = Vec::new();
        for &node in committee.members() {
            found.push((node, self.hold(id, committee, node, step(node), &mut None).await?));
        }
        agreed(&self.cluster.catalog(), &found)
    }

    /// Starts from the `recent` survey, if any, and puts back the one that it used if that still holds.
    async fn hold(
        &self,
        id: KeyId,
        committee: &Committee,
        node: NodeId,
        step: Step<'_>,
        recent: &mut Option<Survey>,
    ) -> Result<pb::FoundKey, Error> {
        let give_up = Instant::now() + LINK_TIMEOUT;
        loop {
            let survey = match recent.take() {
                Some(survey) => survey,
                None => {
                    Survey::take_from(&self.cluster, Needed::Quorum(committee), About::NoKeys)
                        .await?
                }
            };
            let call = async {
                let peer =
                    survey.catalog.nodes.get(&node).filter(|_| survey.answers.contains_key(&node));
                let silent = || {
                    Status::unavailable(survey.why_silent(node).unwrap_or("it has been removed"))
                };
                let channel = self.cluster.channel(peer.ok_or_else(silent)?);
                let source = match step {
                    Step::Nothing => None,
                    Step::Generate => Some(Source::Generate(pb::Everything {})),
                    Step::Import(private) => {
                        let link = vouched_link(&survey, node);
                        let link = link.ok_or_else(|| Status::aborted(UNVOUCHED))?;
                        let key = (survey.catalog.cluster, id);
                        Some(Source::Sealed(seal_whole_key(
                            key,
                            (node, &link),
                            private,
                            &mut rand::rng(),
                        )))
                    }
                };
                channel
                    .dialer
                    .control()
                    .await?
                    .hold_key(pb::HoldRequest { key: id.to_vec(), source })
                    .await
            };
            let outcome = within(HSM_TIMEOUT, call).await.map(tonic::Response::into_inner);
            match outcome {
                Ok(found) => {
                    found.is_new.then(|| self.note_change());
                    *recent = Some(survey);
                    return Ok(found);
                }
                Err(status) if status.code() == Code::Aborted && Instant::now() < give_up => {
                    sleep(POLL_INTERVAL / 2).await;
                }
                Err(status) => {
                    let error = not_in_hsm(&survey.catalog, node, &reason(&status));
                    let is_as_surveyed = status.code() == Code::FailedPrecondition
                        || survey.why_silent(node).is_some();
                    *recent = is_as_surveyed.then_some(survey);
                    return Err(error);
                }
            }
        }
    }
}

impl Announcement {
    /// The same key that has yet to be generated, for an HSM to generate.
    pub(super) fn generated_in_hsm(mut self) -> Self {
        (self.provenance, self.origin) = (Provenance::GeneratedInHsm, None);
        self.residence = Some(pb::Residence::default());
        self
    }
}

/// Where a resident key is to be, unless it would have to leave its HSMs.
pub(super) fn target(key: &Key, committee: &Committee, confines: bool) -> Result<Placement, Error> {
    if confines || committee.shape().threshold() > 1 {
        return Err(Error::Refused(Reason::CannotLeaveHsms { name: key.name.clone() }));
    }
    let confined = committee.members().iter().copied().collect();
    Ok(Placement { number: 0, committee: committee.clone(), confined })
}

/// Says which keys the change drops from the catalog, and leaves in their tokens.
pub(super) fn warn_of_leftovers(catalog: &Catalog, change: &pb::Change) {
    let left_by = |action| match action {
        &Action::AbortKey(pb::KeyAction { ref id }) if catalog.approvals > 1 => {
            Vec::from_iter(catalog.resident_keys().map(Arc::as_ref).filter(|key| *id == key.id.0))
        }
        Action::EraseKey(_) | Action::EraseVersion(_) => {
            let erased = catalog.finished_by(action).into_iter();
            erased.filter(|key| key.provenance == Provenance::Adopted).collect()
        }
        _ => Vec::new(),
    };
    for key in change.kinds().flat_map(left_by) {
        let label = printable(key.hsm_label.as_deref().unwrap_or_default());
        warn!(
            "version {} of {} is not destroyed: `{label}` stays in its HSMs",
            key.version, key.name
        );
    }
}

/// The link key that `node` claims, if the others bear it out. Any node of the cluster may vouch,
/// since a resident key's committee can be a single node.
fn vouched_link(survey: &Survey, node: NodeId) -> Option<LinkPublic> {
    let others = survey.catalog.nodes.keys().filter(|other| **other != node);
    let reports = Vec::from_iter(others.map(|by| survey.link(*by, node)));
    let threshold = survey.catalog.highest_threshold().into();
    survey.link(node, node).filter(|link| is_vouched(link, &reports, threshold))
}

/// Whether so many of the other nodes report `link` that one of them is good. None may report another
/// key, or a bad node and a lagging one could vouch for an old copy's.
fn is_vouched<L: PartialEq>(link: &L, reports: &[Option<L>], threshold: usize) -> bool {
    let known = || reports.iter().flatten();
    known().all(|it| it == link) && known().count() >= threshold.min(reports.len())
}

/// The key that an import repeats, if `committee` has all its nodes and more.
fn to_extend(catalog: &Catalog, wanted: &Announcement, committee: &Committee) -> Option<KeyId> {
    let key = catalog.key_named(&wanted.name).filter(|key| key.state == KeyState::Active)?;
    let is_same =
        (key.provenance, &key.public, key.uses) == (wanted.provenance, &wanted.public, wanted.uses);
    let present = &key.placement().committee;
    let grows = present != committee && present.members().iter().all(|it| committee.contains(*it));
    (key.is_resident() && key.provenance == Provenance::Imported && is_same && grows)
        .then_some(key.id)
}

/// The one public key that all the nodes have found.
fn agreed(catalog: &Catalog, found: &[(NodeId, pb::FoundKey)]) -> Result<PublicKey, Error> {
    let (first, key) = &found[0];
    if let Some((node, _)) = found.iter().find(|(_, other)| other.public_key != key.public_key) {
        let why =
            format!("it has another key under the label than {} has", catalog.node_name(*first));
        return Err(not_in_hsm(catalog, *node, &why));
    }
    Ok(PublicKey::from_bytes(key.key_type(), &key.public_key)?)
}

fn placing(nodes: &[String]) -> Placing {
    Placing { threshold: Some(1), nodes: nodes.into() }
}

fn not_in_hsm(catalog: &Catalog, node: NodeId, why: &str) -> Error {
    Error::Refused(Reason::NotInHsm { node: catalog.node_name(node), why: why.into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_key_is_sealed_only_to_a_link_key_that_enough_report_and_none_disputes() {
        let (claimed, later) = (Some("claimed"), Some("later"));
        let verdict = |reports: &[Option<&'static str>]| is_vouched(&"claimed", reports, 2);
        assert!(verdict(&[claimed, claimed, None]) && verdict(&[claimed]) && verdict(&[]));
        assert!(!verdict(&[claimed, None, None]));
        assert!(!verdict(&[claimed, claimed, later]));
    }
}
