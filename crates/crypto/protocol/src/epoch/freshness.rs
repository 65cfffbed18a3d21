//! Decides whether a peer's link key is fresh, and so fit to seal to and to count as its word.
//!
//! An old copy of a node can extend its own chain, so the latest key that this node knows of a peer
//! proves nothing. It is fresh for a committee if it descends by endorsed steps from the key with
//! which the peer signed the committee's latest certificate. If the peer did not sign, at least
//! `k` other members must report it. No key is fresh while another node has seen a later one.
//! `docs/design/epochs.md` gives the argument.

use std::collections::{BTreeMap, BTreeSet};

use rand_core::CryptoRng;
use serde::{Deserialize, Serialize};

use super::folder::{Folder, Scan};
use super::link::{LinkObservations, Links};
use super::primitives::Context;
use super::record::Plan;
use super::state::{Rotation, State};
use super::view::Group;
use super::{Error, LinkPublic};
use crate::codec::Signature;
use crate::{Committee, CommitteeId, NodeId, Secret, SharingId};

const FILE: &str = "fresh-links";

/// A peer's link key that [`State::fresh`] has shown to be the real node's, and not a copy's.
#[derive(Clone, PartialEq)]
pub(super) struct FreshLink(LinkPublic);

/// What this node has established about each member of each committee.
#[derive(Default)]
pub(super) struct Freshness {
    anchors: BTreeMap<(CommitteeId, NodeId), Anchor>,
    /// The observations that were read from the file, until the roster is known.
    recalled: BTreeMap<NodeId, LinkObservations>,
    /// The one member that is no signer in the latest run that this node was ready to sign, by
    /// committee.
    absent: BTreeMap<CommitteeId, (NodeId, Anchor)>,
    /// Peers whose keys this node reports to nobody, since it has evidence against them.
    withheld: BTreeSet<NodeId>,
    is_unsaved: bool,
}

/// The key of a peer from which its freshness follows while `certificate` is the latest.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Anchor {
    certificate: Option<SharingId>,
    link: LinkPublic,
    ground: Ground,
}

/// The evidence for an anchor's key, which decides what is fresh.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Ground {
    /// The key is a signer's in a certificate, and the known key is not shown to descend from it.
    Untraced,
    /// The key is a recipient's in the certificate, and the signers checked it. Its successors are
    /// fresh.
    Signed,
    /// The key has been a recipient's in a certified run, so no report makes it fresh.
    Spent,
    /// Enough members report the key. It is fresh, and its successors are not.
    Reported,
    /// Every witness that can be asked for reports the key. Its successors are fresh too.
    Vouched,
    /// An admin has readmitted the peer with this key. Its successors are fresh too.
    Admitted,
}

impl State {
    /// The latest link key of a member, if it is fresh for that committee's secrets.
    pub(super) fn fresh(&self, node: NodeId, committee: CommitteeId) -> Option<FreshLink> {
        let (link, group) = (self.links.of(node)?, self.view.groups.get(&committee)?);
        // New keys and moving keys have no certificate here that would speak for them.
        let needs_all = group.certificate.is_none() || group.move_due().is_some();
        let is_fresh = node == self.me
            || (self.anchor(node, committee)?.covers(link)
                && !self.links.is_disputed(node)
                && !(needs_all && self.is_doubted(node)));
        is_fresh.then(|| FreshLink(link.clone()))
    }

    /// Whether a member's key is fresh, or is the one that signed the latest certificate. That is
    /// enough to say which round it is in.
    pub(super) fn is_genuine(&self, node: NodeId, committee: CommitteeId) -> bool {
        self.anchor(node, committee).zip(self.links.of(node)).is_some_and(|(anchor, link)| {
            anchor.covers(link) || (anchor.ground == Ground::Signed && anchor.link == *link)
        })
    }

    /// Whether this node tells others which key it knows of a peer.
    pub(super) fn may_report(&self, node: NodeId) -> bool {
        !self.freshness.withheld.contains(&node)
    }

    /// Whether a dealer may seal to a member that does not sign. No signer checks that key, so
    /// enough members must report its key that none can go on to trust a copy's.
    pub(super) fn may_deal_unsigned(&self, node: NodeId, plan: &Plan) -> bool {
        let committee = &self.view.groups[&plan.committee].committee;
        let others = committee.members().iter().filter(|it| **it != node && **it != self.me);
        let needed = match sole_absentee(plan, committee) {
            Some(_) => others.clone().count(),
            None => reports_needed(committee),
        };
        others.filter(|it| self.reports_same_link(**it, node)).count() >= needed
    }

    /// Where all members but one must sign, each has heard from all the rest by the time that it
    /// does. So they have compared their keys of that one, and a report cannot be withheld later.
    pub(super) fn note_absentee(&mut self, id: SharingId, plan: &Plan) -> Option<()> {
        let group = &self.view.groups[&plan.committee];
        let node = sole_absentee(plan, &group.committee)?;
        let (link, old) =
            (self.links.of(node)?.clone(), self.freshness.anchors.get(&(plan.committee, node)));
        let is_fresh = self.fresh(node, plan.committee).is_some();
        // All that it lacks is reports, and this run gathers them.
        let is_unreported = group.certificate.is_some()
            && group.move_due().is_none()
            && !self.links.is_disputed(node)
            && old.is_none_or(|old| old.ground != Ground::Untraced && old.link != link);
        let is_shown = self.links.signed(node).is_some_and(|signed| signed.link == link)
            || is_fresh && old.is_some_and(|old| old.link == link);
        let is_recipient = plan.recipient(node).is_some_and(|recipient| recipient.link == link);
        let ground = if is_recipient { Ground::Signed } else { Ground::Vouched };
        let anchor = Anchor { certificate: Some(id), link, ground };
        (is_shown && (is_fresh || is_unreported))
            .then(|| _ = self.freshness.absent.insert(plan.committee, (node, anchor)))
    }

    /// Whether a peer's key is not fresh for some certified committee that has both nodes.
    pub(super) fn is_doubted(&self, node: NodeId) -> bool {
        let Some(link) = self.links.of(node) else { return true };
        self.view.groups.iter().any(|(id, group)| {
            node != self.me
                && group.certificate.is_some()
                && group.committee.contains(self.me)
                && group.committee.contains(node)
                && (!self.anchor(node, *id).is_some_and(|anchor| anchor.covers(link))
                    || self.links.is_disputed(node))
        })
    }

    /// Restores the keys that this node had verified before a crash. Left at earlier ones, it could
    /// be led onto a copy's chain and past its anchors.
    pub(super) fn recall_links(&mut self) {
        let signed = self.store.batches.values().filter(|batch| batch.acks.contains_key(&self.me));
        let recipients = signed.flat_map(|batch| batch.record.plan.signers());
        let anchors = self.freshness.anchors.iter();
        let anchors = anchors.filter(|(_, anchor)| anchor.ground != Ground::Untraced);
        let anchors = anchors.map(|((_, node), anchor)| (*node, &anchor.link));
        for (node, link) in
            recipients.map(|recipient| (recipient.node, &recipient.link)).chain(anchors)
        {
            self.links.recall(node, link, self.clock.now);
        }
        for (node, observations) in std::mem::take(&mut self.freshness.recalled) {
            if let Some(signed) = &observations.signed {
                self.links.recall(node, &signed.link, self.clock.now);
            }
            self.links.recall_observations(node, observations);
        }
    }

    /// Takes an admin's word for a readmitted node, until each committee's next certificate.
    pub(super) fn anchor_readmitted(&mut self, node: NodeId) {
        let groups = self.view.groups.iter().filter(|(_, group)| group.committee.contains(node));
        for (id, group) in groups {
            let (certificate, link) = (group.certificate, self.roster.nodes[&node].link.clone());
            let anchor = Anchor { certificate, link, ground: Ground::Admitted };
            self.freshness.anchors.insert((*id, node), anchor);
            self.freshness.is_unsaved = true;
        }
    }

    /// Follows any news of certificates, link keys or reports.
    pub(super) fn review_links(&mut self) {
        let members = |(id, group): (&CommitteeId, &Group)| {
            Vec::from_iter(group.committee.members().iter().map(|node| (*id, *node)))
        };
        let mut peers: Vec<_> = self.view.groups.iter().flat_map(members).collect();
        self.anchor_absentees();
        self.freshness.anchors.retain(|(id, _), _| self.view.groups.contains_key(id));
        for (id, _) in Vec::from_iter(peers.extract_if(.., |(_, node)| *node == self.me)) {
            self.spend_own_link(id);
        }
        // Signers come first, since they are the witnesses for the rest.
        peers.iter().for_each(|(id, node)| _ = self.anchor_to_recipient(*node, *id));
        peers.iter().for_each(|(id, node)| _ = self.anchor_to_reports(*node, *id));
        self.send_reports();
    }

    fn anchor_absentees(&mut self) {
        for (id, (node, anchor)) in std::mem::take(&mut self.freshness.absent) {
            let Some(group) = self.view.groups.get(&id) else { continue };
            let signed = |run| self.store.batches[&run].acks.contains_key(&self.me);
            if group.certificate != anchor.certificate {
                self.freshness.absent.insert(id, (node, anchor));
            } else if group.certificate.is_some_and(signed)
                && self.links.descends(node, &anchor.link)
            {
                self.set_anchor(node, id, anchor);
            }
        }
    }

    fn send_reports(&mut self) {
        let Freshness { anchors, withheld, .. } = &mut self.freshness;
        let untraced = anchors.iter().filter(|(_, anchor)| anchor.ground == Ground::Untraced);
        let disputed = self.roster.nodes.keys().filter(|node| self.links.is_disputed(**node));
        let doubted = untraced.map(|((_, node), _)| node).chain(disputed).copied().collect();
        let mut update = self.links.take_advanced();
        update.extend(std::mem::replace(withheld, doubted).difference(withheld));
        for group in self.view.groups.values() {
            let members = group.committee.members();
            // Reports are needed of members that did not sign, and by nodes outside the committee.
            let plan = group.certificate.map(|id| &self.store.batches[&id].record.plan);
            let signed = |node: &NodeId| plan.is_some_and(|plan| plan.signer(*node).is_some());
            let is_needed = |node: &NodeId| {
                members.contains(node) && (!signed(node) || group.audience.len() > members.len())
            };
            if update.iter().any(is_needed) {
                self.gossip.tell(&group.audience);
            }
        }
    }

    /// No witness can show a fork before every anchor.
    pub(super) fn forget_old_steps(&mut self) {
        let mut oldest = BTreeMap::new();
        for ((_, node), anchor) in &self.freshness.anchors {
            let generation = anchor.link.generation();
            oldest.entry(*node).and_modify(|it| *it = generation.min(*it)).or_insert(generation);
        }
        for (node, generation) in oldest {
            self.links.forget_steps_before(node, generation);
        }
    }

    /// Saves what is due, before the key that it proves is saved or used. The usual news is a signer's
    /// next key, which can wait: a copy that shows no later one is not ahead of the real node.
    pub(super) fn save_freshness(&mut self) -> Result<(), Error> {
        for node in self.links.take_sighted() {
            let generation = self.links.signed(node).map(|signed| signed.link.generation());
            let follows_recipient = |committee: &CommitteeId| {
                let plans = self.store.batches.values().map(|batch| &batch.record.plan);
                let mut recipients =
                    plans.filter(|it| it.committee == *committee).filter_map(|it| it.signer(node));
                recipients.any(|recipient| recipient.link.generation().checked_add(1) >= generation)
            };
            self.freshness.is_unsaved |= self.view.groups.iter().any(|(id, group)| {
                group.certificate.is_some()
                    && group.committee.contains(node)
                    && !follows_recipient(id)
            });
        }
        self.freshness.save(&self.links, &mut self.folder)
    }

    /// An acknowledgement says that this node has compared keys, so a dispute must outlast a crash.
    pub(super) fn save_disputes(&mut self, plan: &Plan) -> Result<(), Error> {
        let mut members =
            self.view.groups.get(&plan.committee).into_iter().flat_map(|it| it.committee.members());
        self.freshness.is_unsaved |= members.any(|node| self.links.is_disputed(*node));
        self.save_freshness()
    }

    /// Each anchor's ground and generation, and then the known generation.
    #[cfg(test)]
    pub(super) fn describe_links(&self) -> String {
        let describe = |((_, node), anchor): (&(_, NodeId), &Anchor)| {
            let (from, known) =
                (anchor.link.generation(), self.links.of(*node).map(LinkPublic::generation));
            format!(
                "{node:.2}: {:?} {from} under {:?}, now {known:?}; ",
                anchor.ground, anchor.certificate
            )
        };
        self.freshness.anchors.iter().map(describe).collect()
    }

    fn anchor(&self, node: NodeId, committee: CommitteeId) -> Option<&Anchor> {
        let certificate = self.view.groups.get(&committee)?.certificate;
        self.freshness.anchors.get(&(committee, node)).filter(|it| it.certificate == certificate)
    }

    /// Peers may hold this node's key spent by a run that it knows nothing of. So a certificate that
    /// it did not sign calls for a new key too, even if a crash comes between.
    fn spend_own_link(&mut self, committee: CommitteeId) -> Option<()> {
        let certificate = self.view.groups[&committee].certificate;
        if self.store.batches[&certificate?].record.plan.signer(self.me).is_some() {
            return None;
        }
        let link = self.links.current().public.clone();
        let spent = self.anchor(self.me, committee).map(|anchor| anchor.link == link);
        if spent != Some(false) && self.rotation == Rotation::Done {
            self.replace_link();
        }
        let anchor = Anchor { certificate, link, ground: Ground::Spent };
        spent.is_none().then(|| self.set_anchor(self.me, committee, anchor))?
    }

    fn anchor_to_recipient(&mut self, node: NodeId, committee: CommitteeId) -> Option<()> {
        let (known, certificate) = (self.links.of(node)?, self.view.groups[&committee].certificate);
        let old = self.freshness.anchors.get(&(committee, node));
        let old = old.filter(|old| old.link.is_related(known));
        if old.is_some_and(|old| old.certificate == certificate && old.ground == Ground::Signed) {
            return None;
        }
        let batch = certificate.map(|id| &self.store.batches[&id]);
        let recipient = batch.and_then(|batch| batch.record.plan.recipient(node));
        let is_before_readmission =
            recipient.is_some_and(|it| it.signs && !it.link.is_related(known));
        let recipient = recipient.filter(|recipient| recipient.link.is_related(known));
        // Signers check only each other's keys, so any other recipient's key is the coordinator's
        // word.
        let (link, ground) = match (recipient, old) {
            (Some(recipient), _) if recipient.signs => {
                let was_checked = batch.is_some_and(|batch| batch.acks.contains_key(&self.me));
                if was_checked && old.is_none_or(|old| old.ground != Ground::Untraced) {
                    // The certificate's own file says as much, which saves a write in each epoch.
                    let (link, ground) = (recipient.link.clone(), Ground::Signed);
                    let anchor = Anchor { certificate, link, ground };
                    self.freshness.anchors.insert((committee, node), anchor);
                    return None;
                }
                let is_traced = was_checked || self.links.descends(node, &recipient.link);
                (&recipient.link, if is_traced { Ground::Signed } else { Ground::Untraced })
            }
            // A doubt outlasts its certificate, or leaving the peer out of a run would lift it.
            (_, Some(old)) if old.ground == Ground::Untraced => {
                let is_traced = self.links.descends(node, &old.link);
                (&old.link, if is_traced { Ground::Spent } else { Ground::Untraced })
            }
            (Some(recipient), _) if recipient.link == *known => (known, Ground::Spent),
            (_, Some(old)) if old.ground == Ground::Signed => (&old.link, Ground::Spent),
            (_, Some(old)) if old.ground == Ground::Admitted && is_before_readmission => {
                (&old.link, Ground::Admitted)
            }
            _ => return None,
        };
        let link = link.clone();
        if ground == Ground::Untraced
            && self.is_alive(node)
            && let Some(challenge) =
                self.links.trace(node, committee, &link, self.clock.now, &mut self.rng)
        {
            self.send(node, &challenge);
        }
        self.set_anchor(node, committee, Anchor { certificate, link, ground })
    }

    fn anchor_to_reports(&mut self, node: NodeId, committee: CommitteeId) -> Option<()> {
        let (known, group) = (self.links.of(node)?, &self.view.groups[&committee]);
        let old = self.freshness.anchors.get(&(committee, node));
        let is_settled = |old: &Anchor| match old.ground {
            Ground::Untraced | Ground::Signed => old.link.is_related(known),
            // If the run's keys have been deleted, the peer may never learn that it is to move on.
            Ground::Spent => old.link == *known && group.certificate.is_some(),
            _ => old.certificate == group.certificate && old.covers(known),
        };
        if old.is_some_and(is_settled) {
            return None;
        }
        let ground = match group.certificate {
            Some(id) => self.weigh_reports(node, id, &self.store.batches[&id].record.plan)?,
            None => self.is_reported_without_certificate(node, group).then_some(Ground::Vouched)?,
        };
        let anchor = Anchor { certificate: group.certificate, link: known.clone(), ground };
        self.set_anchor(node, committee, anchor)
    }

    /// What the members' reports since a certificate show of a peer that did not sign it.
    fn weigh_reports(&self, node: NodeId, id: SharingId, plan: &Plan) -> Option<Ground> {
        let committee = &self.view.groups[&plan.committee].committee;
        let needed = reports_needed(committee);
        let is_third = |member: &NodeId| *member != self.me && *member != node;
        let agrees = |witness: NodeId| {
            let key = self.links.of(witness);
            let has_moved_on =
                plan.recipient(witness).is_none_or(|recipient| Some(&recipient.link) != key);
            self.reports_same_link(witness, node)
                && self.is_genuine(witness, plan.committee)
                && (has_moved_on || self.vouches(witness, id))
        };
        let signers = plan.signers().map(|recipient| recipient.node).filter(is_third);
        let signers: Vec<_> = signers.collect();
        if signers.len() <= needed && signers.into_iter().all(agrees) {
            // No signer knew a later key. So the peer can come back while one of them is down.
            return Some(Ground::Vouched);
        }
        let members = committee.members().iter().copied().filter(is_third);
        (members.filter(|member| agrees(*member)).count() >= needed).then_some(Ground::Reported)
    }

    /// Takes `k` reports, or as many as the committee can give whenever it is able to work.
    fn is_reported_without_certificate(&self, node: NodeId, group: &Group) -> bool {
        let shape = group.committee.shape();
        let running = if group.is_destination { group.quorum } else { shape.threshold() };
        let available = match group.committee.contains(self.me) {
            // Two good members must be able to sign together, whatever the bad ones report.
            true => running.min(shape.nodes() - shape.threshold() + 1).saturating_sub(2),
            false => running - 1,
        };
        let members = group.committee.members().iter();
        let agreeing = members.filter(|it| **it != node && self.reports_same_link(**it, node));
        agreeing.count() >= shape.threshold().min(available).into()
    }

    fn set_anchor(&mut self, node: NodeId, committee: CommitteeId, anchor: Anchor) -> Option<()> {
        if self.freshness.anchors.insert((committee, node), anchor.clone()) != Some(anchor) {
            self.freshness.is_unsaved = true;
            self.clock.wake_now();
        }
        Some(())
    }
}

/// A node and its copy cannot both have this many, even if `k-1` members report both.
fn reports_needed(committee: &Committee) -> usize {
    let threshold = usize::from(committee.shape().threshold());
    ((committee.members().len() + threshold) / 2 - 1).max(threshold)
}

/// The member that is no signer, if the run needs every other.
pub(super) fn sole_absentee(plan: &Plan, committee: &Committee) -> Option<NodeId> {
    let mut members = committee.members().iter().copied();
    let absentee = members.find(|node| plan.signer(*node).is_none());
    absentee.filter(|_| plan.quorum + 1 == committee.shape().nodes())
}

impl Anchor {
    fn covers(&self, link: &LinkPublic) -> bool {
        match self.ground {
            Ground::Untraced | Ground::Spent => false,
            Ground::Signed => link.is_after(&self.link),
            Ground::Reported => *link == self.link,
            Ground::Vouched | Ground::Admitted => *link == self.link || link.is_after(&self.link),
        }
    }
}

impl Freshness {
    pub(super) fn load(scan: &Scan, folder: &mut Folder) -> Self {
        let Some(content) = scan.files.get(FILE) else { return Self::default() };
        let saved = content.decode();
        let is_unsaved = saved.is_none();
        folder.damaged.extend(is_unsaved.then(|| FILE.to_owned()));
        let (anchors, recalled) = saved.unwrap_or_default();
        Self { anchors, recalled, is_unsaved, ..Self::default() }
    }

    fn save(&mut self, links: &Links, folder: &mut Folder) -> Result<(), Error> {
        if self.is_unsaved {
            folder.write(FILE, &(&self.anchors, links.observations()))?;
            folder.damaged.retain(|name| name != FILE);
            self.is_unsaved = false;
        }
        Ok(())
    }
}

impl FreshLink {
    #[cfg(any(test, debug_assertions))]
    pub(super) fn for_test(link: LinkPublic) -> Self {
        Self(link)
    }

    pub(super) fn public(&self) -> &LinkPublic {
        &self.0
    }

    pub(super) fn seal(
        &self,
        context: &Context,
        plaintext: &Secret,
        rng: &mut dyn CryptoRng,
    ) -> Vec<u8> {
        self.0.seal_unchecked(context, plaintext, rng)
    }

    pub(super) fn verifies(&self, context: &Context, signature: &Signature) -> bool {
        self.0.verifies(context, signature)
    }
}
