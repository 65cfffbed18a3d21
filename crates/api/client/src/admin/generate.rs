//! Having the nodes generate a curve key that is never whole.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;
use quorate_catalog::{Action, Catalog, Key, Operations, PublicKey};
use quorate_protocol::curve::CurveKeys;
use quorate_protocol::curve::{self, Curve};
use quorate_protocol::epoch::generation::{Accusation, Collector, Generated, Progress, Relay};
use quorate_protocol::{Committee, KeyId, NodeId};
use quorate_types::KeyType;
use quorate_wire::dial::within;
use quorate_wire::pb;
use tokio::time::{Instant, sleep};

use super::creation::{LINK_TIMEOUT, UNVOUCHED, at_fault, current_link};
use super::making::{Making, Pins};
use super::{Admin, POLL_INTERVAL, Placing};
use crate::channel::reason;
use crate::gather::Needed;
use crate::survey::{About, Survey};
use crate::timeouts::plus_keys;
use crate::{Error, Fault, Verdict};

const ROUND_TIMEOUT: Duration = Duration::from_secs(5);
/// Runs that are tried however long they take: enough to leave out a dealer that stays silent.
const MIN_RUNS: usize = 5;
/// Keys whose runs go side by side, and share one survey. A node answers the requests that have
/// piled up with one pass over its keys, and all of them must fit in a round.
const RUNS_AT_ONCE: usize = 32;

/// The last reason for which each member took no part.
type NodeFailures = BTreeMap<NodeId, String>;

/// A key, or a version of one, that the catalog has announced for the nodes to make.
pub(super) struct KeyGeneration<'a> {
    pub(super) name: &'a str,
    pub(super) id: KeyId,
    pub(super) curve: Curve,
    pub(super) committee: &'a Committee,
    /// For a rotation, the version that it starts from, and who learns the factor.
    pub(super) rotation: Option<(&'a Key, &'a Collector)>,
}

impl Admin {
    /// Makes a key that no process ever holds. With no `uses`, it gets the default of its type.
    /// A node that cheats is named in a warning and in `status`, and the others go on without it.
    pub async fn generate(
        &self,
        name: &str,
        curve: Curve,
        uses: impl Into<Option<Operations>>,
        placing: &Placing,
    ) -> Result<(), Error> {
        self.create(name, KeyType::Curve(curve), uses, placing).await
    }

    /// Has `committee` generate announced keys. `survey` is a recent one, to begin with.
    pub(super) async fn generate_shares(
        &self,
        keys: &[&Making],
        committee: &Committee,
        survey: &Survey,
    ) -> Result<Pins, Error> {
        let (mut pins, meter) = (Pins::new(), self.meter("generating", keys.len()));
        for (number, part) in keys.chunks(RUNS_AT_ONCE).enumerate() {
            let later;
            let survey = if number == 0 {
                survey
            } else {
                let needed = Needed::Quorum(committee);
                later = Survey::take_from(&self.cluster, needed, About::NoKeys).await?;
                &later
            };
            let runs = part.iter().map(|making| self.generate_one(making, survey));
            for outcome in join_all(Vec::from_iter(runs)).await {
                let (stored_by, pin) = outcome?;
                pins.entry(stored_by).or_default().push(pin);
            }
            meter(number * RUNS_AT_ONCE + part.len());
        }
        pins.keys().for_each(|stored_by| self.warn_of_lack(committee, stored_by));
        Ok(pins)
    }

    async fn generate_one(
        &self,
        Making { key, committee, .. }: &Making,
        survey: &Survey,
    ) -> Result<(BTreeSet<NodeId>, Action), Error> {
        let curve = key.public.curve().expect("RSA keys are dealt");
        let generation =
            KeyGeneration { name: &key.name, id: key.id, curve, committee, rotation: None };
        let (public, generated) = self.relay_after(&generation, Some(survey)).await?;
        Ok((generated.stored_by, key.pin(&PublicKey::Curve(public), generated.origin)))
    }

    /// Carries the nodes' messages until a quorum has stored the key.
    pub(super) async fn relay(
        &self,
        generation: &KeyGeneration<'_>,
    ) -> Result<(curve::PublicKey, Generated), Error> {
        let (public, generated) = self.relay_after(generation, None).await?;
        self.warn_of_lack(generation.committee, &generated.stored_by);
        Ok((public, generated))
    }

    fn warn_of_lack(&self, committee: &Committee, stored_by: &BTreeSet<NodeId>) {
        let lacking = committee.members().iter().filter(|it| !stored_by.contains(it));
        if let names @ [_, ..] = &self.cluster.catalog().node_names(lacking.copied())[..] {
            tracing::warn!("no share went to {}", names.join(", "));
        }
    }

    /// The first run goes by `recent`, if there is such a survey.
    async fn relay_after(
        &self,
        generation: &KeyGeneration<'_>,
        recent: Option<&Survey>,
    ) -> Result<(curve::PublicKey, Generated), Error> {
        let (catalog, &KeyGeneration { name, id, ref curve, committee, rotation }) =
            (self.cluster.catalog(), generation);
        let (quorum, collector) = (catalog.quorum(committee), rotation.map(|(_, it)| it));
        let mut relay = Relay::new(catalog.cluster, id, committee, quorum, curve, collector);
        if let Some((parent, _)) = rotation {
            relay.exempt_from_dealing(&parent.placement().confined);
        }
        let outcome = self.run_until_done(&mut relay, generation, recent).await;
        for &Accusation { node, is_proven } in relay.accusations() {
            let verdict = if is_proven { Verdict::Culprit } else { Verdict::Suspect };
            let (node, key) = (catalog.node_name(node), name.into());
            self.cluster.home.record(&Fault { node, key, verdict });
        }
        let generated = outcome?;
        Ok((curve.public_key_of(&generated.public).map_err(curve::Error::from)?, generated))
    }

    async fn run_until_done(
        &self,
        relay: &mut Relay<'_>,
        generation: &KeyGeneration<'_>,
        mut recent: Option<&Survey>,
    ) -> Result<Generated, Error> {
        let (committee, parent) =
            (generation.committee, generation.rotation.map(|(parent, _)| parent));
        let give_up = Instant::now() + plus_keys(LINK_TIMEOUT, &self.cluster.catalog());
        let mut runs = 0;
        // From the run that came closest, since in the end even good members refuse to go on.
        let mut fewest = NodeFailures::new();
        loop {
            let about = parent.map_or(About::NoKeys, |parent| About::Key(parent.id));
            let needed =
                if runs < MIN_RUNS - 1 { Needed::Quorum(committee) } else { Needed::Reachable };
            let taken;
            let survey = match recent.take() {
                Some(survey) => survey,
                None => {
                    taken = Survey::take_from(&self.cluster, needed, about).await?;
                    &taken
                }
            };
            let (mut links, mut failures) = (BTreeMap::new(), NodeFailures::new());
            for &node in committee.members() {
                if let Some(link) = current_link(survey, committee, node) {
                    links.insert(node, link);
                } else {
                    let why = survey.why_silent(node).unwrap_or(UNVOUCHED);
                    failures.insert(node, why.into());
                }
            }
            let parent = parent.and_then(|parent| survey.commitments(parent));
            let started = relay.start(&links, parent, &mut rand::rng());
            let mut progress = started.unwrap_or(Progress::Again);
            while let Progress::Ask(requests) = progress {
                progress =
                    relay.advance(&self.carry(&survey.catalog, requests, &mut failures).await);
            }
            if let Progress::Done(generated) = progress {
                return Ok(generated);
            }
            runs += 1;
            if fewest.is_empty() || (1..=fewest.len()).contains(&failures.len()) {
                fewest = failures;
            }
            if runs >= MIN_RUNS && Instant::now() >= give_up && !relay.has_more_to_try() {
                return Err(explain(survey, generation, relay.accusations(), fewest));
            }
            sleep(POLL_INTERVAL / 2).await;
        }
    }

    async fn carry(
        &self,
        catalog: &Catalog,
        requests: Vec<(NodeId, Vec<u8>)>,
        failures: &mut NodeFailures,
    ) -> BTreeMap<NodeId, Vec<u8>> {
        let ask = async |(node, bytes): (NodeId, Vec<u8>)| {
            let channel = self.cluster.channel(&catalog.nodes[&node]);
            let call =
                async { channel.dialer.control().await?.generate(pb::Bytes { bytes }).await };
            // The node may be in the middle of refreshing all its keys.
            (node, within(plus_keys(ROUND_TIMEOUT, catalog), call).await)
        };
        let mut replies = BTreeMap::new();
        for (node, outcome) in join_all(requests.into_iter().map(ask)).await {
            match outcome {
                Ok(reply) => drop(replies.insert(node, reply.into_inner().bytes)),
                Err(status) => drop(failures.insert(node, reason(&status))),
            }
        }
        replies
    }
}

fn explain(
    survey: &Survey,
    &KeyGeneration { committee, rotation, .. }: &KeyGeneration,
    accusations: &[Accusation],
    failures: NodeFailures,
) -> Error {
    let catalog = &survey.catalog;
    if !accusations.is_empty() {
        let accused: BTreeSet<_> = accusations.iter().map(|each| each.node).collect();
        return Error::WrongAnswers { suspects: catalog.node_names(accused) };
    }
    let multipliers = rotation.map_or(0, |_| committee.shape().multipliers());
    let absent = at_fault(survey, committee, failures);
    Error::TooFewNodes {
        answered: committee.members().len() - absent.0.len(),
        needed: catalog.quorum(committee).max(multipliers).into(),
        absent,
    }
}
