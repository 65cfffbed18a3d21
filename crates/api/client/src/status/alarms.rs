//! Everything that needs an operator, each with what to do about it.

use std::collections::{BTreeMap, BTreeSet};

use quorate_catalog::{CHANGE_VERSION, Catalog, Key, Ledger};
use quorate_protocol::{Committee, NodeId};
use quorate_wire::pb::alarm::Kind;
use quorate_wire::{pb, printable, unix_time};
use serde::Serialize;

use super::{AlarmKind, KeyPhase, KeyStatus, NodeReach, Reach, clocks};
use crate::cluster::Cluster;
use crate::survey::Survey;

const READMIT: &str = "stop it, run `quorate node reset` there, start it, and give the new join \
    string to `quorate node readmit`";
const INVESTIGATE: &str = "examine the node; if it may be broken into, `quorate node replace` it";

/// Something in the cluster that needs an operator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Alarm {
    /// What it is about.
    pub kind: AlarmKind,
    /// What is wrong.
    pub message: String,
    /// What to do about it.
    pub advice: String,
    /// The nodes that raised it, if any did.
    pub reported_by: Vec<String>,
}

pub(super) fn alarm(
    kind: AlarmKind,
    message: impl Into<String>,
    advice: impl Into<String>,
) -> Alarm {
    Alarm { kind, message: message.into(), advice: advice.into(), reported_by: Vec::new() }
}

pub(super) fn gather(
    cluster: &Cluster,
    survey: &Survey,
    reach: &Reach,
    keys: &[KeyStatus],
    has_leader: bool,
) -> Vec<Alarm> {
    let mut alarms = of_keys(keys);
    alarms.extend(of_versions(survey));
    alarms.extend(super::backup::stale_versions(survey).map(|versions| {
        alarm(AlarmKind::BackupStale, format!("no backup holds {versions}"), "run `quorate backup`")
    }));
    alarms.extend(super::expiry::alarms(&survey.catalog, &cluster.renewals));
    alarms.extend(of_nodes(cluster, survey));
    alarms.extend(of_latency(reach));
    alarms.extend(of_clocks(survey));
    alarms.extend(raised_by_nodes(survey));
    if cluster.with_ledger(|ledger| ledger.is_forked())
        || survey.answers.values().any(|it| it.tips.len() > 1)
    {
        let message = "admins have signed rival changes; only restrictions take effect";
        alarms.push(alarm(AlarmKind::CatalogForked, message, "run `quorate cluster merge`"));
    }
    if !has_leader && !survey.answers.is_empty() {
        let advice = "keys keep working; start the voters, or run `quorate cluster recover`";
        alarms.push(alarm(AlarmKind::NoLeader, "the catalog has no leader", advice));
    }
    let mut faults = cluster.home.faults();
    faults.extend(cluster.home.agent().iter().flat_map(|agent| agent.faults()));
    for fault in faults.iter().filter(|fault| survey.catalog.node_named(&fault.node).is_some()) {
        let alarm = alarm(AlarmKind::WrongAnswer, printable(&fault.to_string()), INVESTIGATE);
        if !alarms.contains(&alarm) {
            alarms.push(alarm);
        }
    }
    alarms
}

fn of_clocks(survey: &Survey) -> Vec<Alarm> {
    let theirs =
        survey.answers.iter().map(|(id, it)| (survey.catalog.node_name(*id), it.status.unix_time));
    // An older node does not say.
    let skewed = clocks::skewed(survey.taken_at, theirs.filter(|(_, time)| *time > 0).collect());
    let advice =
        "set it, and keep it in step by NTP; grants, approvals and delays of deletion go by it";
    skewed.into_iter().map(|message| alarm(AlarmKind::ClockSkew, message, advice)).collect()
}

fn of_latency(reach: &Reach) -> Vec<Alarm> {
    let of_node = |NodeReach { name, latency, slow, .. }: &NodeReach| {
        let millis = latency.filter(|_| *slow)?.as_millis();
        let message =
            format!("{name} is slow: one in four pings from here takes {millis} ms or more");
        let advice = "callers avoid it where others can stand in; look for CPU limits, swapping or \
            pauses on its host, and for loss on the network";
        Some(alarm(AlarmKind::NodeSlow, message, advice))
    };
    reach.nodes.iter().filter_map(of_node).collect()
}

fn of_keys(keys: &[KeyStatus]) -> Vec<Alarm> {
    let named = |wanted: fn(&KeyStatus) -> bool| {
        let names: Vec<_> =
            keys.iter().filter(|key| wanted(key)).map(|key| key.name.as_str()).collect();
        match names[..] {
            [] => None,
            [first, _, _, _, ..] => Some(format!("{first} and {} other keys", names.len() - 1)),
            _ => Some(names.join(", ")),
        }
    };
    let unserved = named(|key| is_unusable(key) && key.resident.is_some()).map(|names| {
        let advice = "bring back its nodes, or mend their HSMs as the other alarms say";
        alarm(AlarmKind::KeyUnusable, format!("no node can serve {names} from an HSM"), advice)
    });
    let unusable = named(|key| is_unusable(key) && key.resident.is_none()).map(|names| {
        let advice = "bring back the nodes that are down, with their folders; wipe none of them";
        alarm(
            AlarmKind::KeyUnusable,
            format!("too few nodes hold current shares of {names}"),
            advice,
        )
    });
    let moving = named(|key| key.state == KeyPhase::Moving).map(|names| {
        let advice =
            "repeat the command that began it, with --write-off if a departing node is gone";
        alarm(
            AlarmKind::MoveUnfinished,
            format!("the resharing of {names} is not complete"),
            advice,
        )
    });
    let pending = named(|key| key.state == KeyPhase::Pending).map(|names| {
        let advice = "repeat the import, or run `quorate key delete NAME --now`";
        alarm(AlarmKind::KeyPending, format!("the dealing of {names} is not complete"), advice)
    });
    [unusable, unserved, moving, pending].into_iter().flatten().collect()
}

fn is_unusable(key: &KeyStatus) -> bool {
    key.state != KeyPhase::Pending && key.spare_nodes < 0
}

/// The alarms for what waits to be erased, and for the versions that are not their key's latest.
fn of_versions(survey: &Survey) -> Vec<Alarm> {
    let catalog = &survey.catalog;
    let of_version = |key: &Key| {
        let Key { name, version, .. } = key;
        if catalog.latest(key.family)?.id == key.id {
            let message =
                format!("{name} is deleted, has waited out its delay, and is not yet erased");
            key.is_erasable(unix_time())
                .then(|| alarm(AlarmKind::KeyDeleted, message, "run `quorate key purge`"))
        } else if key.is_unfinished_rotation() {
            let message = format!("the rotation of {name} to version {version} is not complete");
            let advice = "repeat `quorate key rotate`, or give it --abandon";
            Some(alarm(AlarmKind::RotationUnfinished, message, advice))
        } else if key.is_retired(unix_time()) {
            let message = format!("version {version} of {name} is retired, and not yet erased");
            let advice = format!("run `quorate key retire {name} --version {version} --now`");
            Some(alarm(AlarmKind::VersionRetired, message, advice))
        } else {
            let name = format!("version {version} of {name}");
            of_keys(&[KeyStatus { name, ..KeyStatus::new(survey, key) }]).into_iter().next()
        }
    };
    catalog.keys.values().filter_map(|key| of_version(key)).collect()
}

fn of_nodes(cluster: &Cluster, survey: &Survey) -> Vec<Alarm> {
    let of_node = |id: &NodeId| {
        let name = survey.catalog.node_name(*id);
        let Some(answer) = survey.answers.get(id) else {
            let message = format!("{name} does not answer: {}", survey.why_silent(*id)?);
            let advice = "start it or mend its network; if its disk is lost, `quorate node readmit` \
                it, and if it is gone, `quorate node replace` it";
            return Some(alarm(AlarmKind::NodeDown, message, advice));
        };
        let is_foreign = |ledger: &Ledger| {
            !answer.tips.iter().all(|tip| ledger.contains(*tip))
                || answer
                    .head
                    .is_some_and(|head| !ledger.is_forked() && !ledger.descends_from(head))
        };
        if answer.status.change_version < CHANGE_VERSION {
            let message = format!(
                "{name} runs an older quorate, which cannot read new changes or refresh with upgraded nodes"
            );
            Some(alarm(AlarmKind::NodeOutdated, message, "upgrade it"))
        } else if cluster.with_ledger(is_foreign) {
            let message = format!("{name} has changes in force that do not count here");
            let advice =
                "upgrade quorate here if it is older; otherwise run `quorate cluster merge`";
            Some(alarm(AlarmKind::CatalogDiffers, message, advice))
        } else if answer.status.catalog_sequence < survey.catalog.sequence {
            let message = format!("{name} does not have the latest changes in force");
            let advice = "check its clock and that it can reach the other nodes; if too few of them \
                are left to vouch for the changes, run `quorate cluster merge`";
            Some(alarm(AlarmKind::CatalogBehind, message, advice))
        } else {
            None
        }
    };
    survey.catalog.nodes.keys().filter_map(of_node).collect()
}

fn raised_by_nodes(survey: &Survey) -> Vec<Alarm> {
    let mut merged = BTreeMap::<String, Alarm>::new();
    for (id, answer) in &survey.answers {
        let reporter = survey.catalog.node_name(*id);
        // A node takes a later release's messages for keys that it cannot verify.
        let is_outdated = answer.status.change_version < CHANGE_VERSION;
        let is_sound = |it: &&pb::Alarm| !is_outdated || it.kind() != Kind::LinkUnverifiable;
        for raised in answer.status.alarms.iter().take(100).filter(is_sound) {
            let alarm = match raised.kind() {
                Kind::RefreshPaused if refresh_goes_on_without(*id, survey) => alarm(
                    AlarmKind::NodeLeftOut,
                    format!("{reporter} has fallen behind, and refresh goes on without it"),
                    "check its disk, its load and its network to the other nodes; it then catches \
                     up by itself",
                ),
                _ => explain(&survey.catalog, &reporter, raised),
            };
            let reported_by = &mut merged.entry(alarm.message.clone()).or_insert(alarm).reported_by;
            if !reported_by.contains(&reporter) {
                reported_by.push(reporter.clone());
                reported_by.sort();
            }
        }
    }
    merged.into_values().collect()
}

/// A node that is cut off cannot tell that from a pause, and blames the others. They can tell.
fn refresh_goes_on_without(node: NodeId, survey: &Survey) -> bool {
    let sees_no_pause = |member: &&NodeId| {
        let answer = survey.answers.get(member);
        answer.is_some_and(|it| it.status.alarms.iter().all(|it| it.kind() != Kind::RefreshPaused))
    };
    let keys = survey.catalog.keys.values().filter(|key| !key.is_resident());
    let committees = keys.map(|key| &key.placement().committee).filter(|it| it.contains(node));
    let has_quorum = |it: &Committee| {
        it.members().iter().filter(sees_no_pause).count() >= survey.catalog.quorum(it).into()
    };
    let committees = committees.collect::<BTreeSet<_>>().into_iter();
    committees.map(has_quorum).reduce(|all, this| all && this).unwrap_or(false)
}

fn explain(catalog: &Catalog, reporter: &str, raised: &pb::Alarm) -> Alarm {
    let ids = raised.nodes.iter().take(32).filter_map(|id| NodeId::try_from(&id[..]).ok());
    let (nodes, detail) = (catalog.node_names(ids).join(", "), printable(&raised.detail));
    let quarantine = |kind, what| {
        let advice = format!("find out who has a copy of its folder; then {READMIT}");
        alarm(kind, format!("{nodes} is in quarantine: {what}"), advice)
    };
    match raised.kind() {
        Kind::RefreshPaused => alarm(
            AlarmKind::RefreshPaused,
            format!(
                "refresh is paused, waiting for {}",
                if nodes.is_empty() { "a quorum" } else { &nodes }
            ),
            "keys keep working, but their shares age; bring the node back or replace it",
        ),
        Kind::StaleLink => {
            quarantine(AlarmKind::StaleCopy, "an old copy of it, or a rolled-back disk, spoke")
        }
        Kind::TwoSuccessors => {
            quarantine(AlarmKind::TwoCopies, "two copies of it have been running")
        }
        Kind::LinkUnverifiable => alarm(
            AlarmKind::AwayTooLong,
            format!("{reporter} can no longer verify {nodes}"),
            format!("for the node that was away: {READMIT}"),
        ),
        Kind::Misbehaved => alarm(
            AlarmKind::Misbehaved,
            format!("{nodes} broke the protocol: {detail}"),
            INVESTIGATE,
        ),
        Kind::DiskFailed => alarm(
            AlarmKind::DiskFailed,
            format!("{reporter} cannot write to its disk: {detail}"),
            "free space or mend the disk; the node then carries on by itself",
        ),
        Kind::DamagedFile => alarm(
            AlarmKind::DamagedFile,
            format!("{reporter} found the file {detail} damaged"),
            "it recovers its shares from the other nodes by itself; check its disk",
        ),
        Kind::ShareMissing => alarm(
            AlarmKind::ShareMissing,
            format!("{reporter} lacks the current shares of {detail} key(s)"),
            "it recovers them by itself once it reaches a threshold of holders in software; a \
             share that was in an HSM takes `quorate key reshare --hsm`",
        ),
        Kind::RaftStopped => alarm(
            AlarmKind::RaftStopped,
            format!("Raft has stopped on {reporter}: {detail}"),
            "free space or mend the disk; the file raft.redb may be deleted while the node is stopped",
        ),
        Kind::Barred => alarm(
            AlarmKind::Barred,
            format!("{reporter} has barred {nodes}, which failed a check while signing"),
            format!("{INVESTIGATE}; otherwise run `quorate node unbar {nodes}`"),
        ),
        Kind::EngineFailed => alarm(
            AlarmKind::EngineFailed,
            format!("on {reporter}, {detail}"),
            "the node tests it again by itself, at least every 30 seconds",
        ),
        Kind::EngineWrong => alarm(
            AlarmKind::EngineWrong,
            format!("on {reporter}, {detail}"),
            "check the hardware; a restart puts the engine back, unless node.toml excludes it",
        ),
        Kind::HsmKeyMissing => alarm(
            AlarmKind::HsmKeyMissing,
            format!("on {reporter}, {detail}"),
            "put the right token back, repeat `quorate key import --hsm` for a whole key, or give it new \
             shares with `quorate key reshare --hsm`",
        ),
        Kind::Unspecified => alarm(
            AlarmKind::Unknown,
            format!("{reporter} reports: {detail}"),
            "upgrade quorate here to read it",
        ),
    }
}
