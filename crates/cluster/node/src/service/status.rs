//! What a node says of itself.

use std::sync::Arc;

use quorate_catalog::{CHANGE_VERSION, ChangeHash, Ledger};
use quorate_engines::{Report, State};
use quorate_protocol::epoch::{Alarm, KeyReport};
use quorate_protocol::{KeyId, NodeId};
use quorate_wire::pb;
use quorate_wire::pb::alarm::Kind;
use quorate_wire::pb::status_request::Keys;

use crate::{Node, resident};

const MAX_TIPS: usize = 64;

pub(crate) async fn report(node: &Node, wanted: Option<Keys>) -> pb::StatusReply {
    let place = |ledger: &Ledger| {
        let tips = ledger.tips().take(MAX_TIPS).map(ChangeHash::to_vec).collect();
        (tips, ledger.catalog().head.to_vec(), ledger.catalog().sequence)
    };
    let (catalog_tips, catalog_head, catalog_sequence) = node.catalog.read(place).await;
    let report = node.epochs.report().await;
    let shares = node.epochs.shares();
    let share =
        |key: KeyId, report: &KeyReport| shares.get(key, report.certified.as_ref()?.sharing);
    let held = |(key, report): (KeyId, &KeyReport)| pb::HeldKey {
        key: key.to_vec(),
        oldest_placement: report.oldest_placement,
        certified: report.certified.as_ref().map(|certified| pb::CertifiedSharing {
            sharing: certified.sharing.to_vec(),
            placement: certified.placement,
            epoch: certified.epoch,
            age_ms: node.epochs.age(certified).as_millis() as u64,
        }),
        commitments: Vec::new(),
        lacks_hsm: share(key, report)
            .and_then(|it| it.anchor())
            .is_some_and(|it| !node.pool.can_serve(it)),
    };
    let with_commitments = |(key, report): (KeyId, &KeyReport)| {
        let commitments =
            share(key, report).map(|share| share.commitments.to_vec()).unwrap_or_default();
        pb::HeldKey { commitments, ..held((key, report)) }
    };
    let backup = node.coverage.last(&node.catalog.current());
    let is_for_all = matches!(wanted, Some(Keys::AllKeys(_)));
    let backup = backup.filter(|_| is_for_all);
    let catalog = node.catalog.current();
    let residents = resident::served(node, &catalog).filter(|key| match &wanted {
        Some(Keys::Key(id)) => *id == key.id.0,
        other => other.is_some(),
    });
    let residents = Vec::from_iter(residents.map(|key| resident::held(node, key)));
    let mut keys: Vec<_> = match wanted {
        None => Vec::new(),
        Some(Keys::AllKeys(_)) => shares.reports().map(held).collect(),
        Some(Keys::Key(id)) => {
            let found = KeyId::try_from(&id[..]).ok().and_then(|id| Some((id, shares.report(id)?)));
            found.map(with_commitments).into_iter().collect()
        }
    };

    keys.extend(residents);

    let own_alarms = [
        node.catalog.unsaved().map(|why| alarm(Kind::DiskFailed, &[], why)),
        node.ordering.failure().map(|why| alarm(Kind::RaftStopped, &[], why)),
        node.audit.failure().map(|why| alarm(Kind::DiskFailed, &[], why)),
        node.signing.bars.unsaved().map(|why| alarm(Kind::DiskFailed, &[], why)),
        is_for_all.then(|| lack_of_hsm(node)).flatten(),
    ];
    let bars = node.signing.pairs.barred().into_iter().map(|peer| alarm(Kind::Barred, &[peer], ""));
    let alarms = report.alarms.iter().map(to_wire).chain(own_alarms.into_iter().flatten());
    let troubles = resident::troubles(node, &catalog).into_iter();
    let alarms = alarms.chain(troubles.map(|why| alarm(Kind::HsmKeyMissing, &[], why)));
    let paired = node.signing.pairs.peers(node.epochs.snapshot().keyring.as_deref());
    let engines = node.pool.reports();
    let links = report.links.iter();
    pb::StatusReply {
        software: env!("CARGO_PKG_VERSION").into(),
        engine: node.pool.name().into(),
        catalog_tips,
        catalog_head,
        catalog_sequence,
        change_version: CHANGE_VERSION,
        unix_time: quorate_wire::unix_time(),
        leader: node.ordering.leader().map(NodeId::to_vec).unwrap_or_default(),
        links: links
            .map(|(id, link)| pb::LinkView { node: id.to_vec(), link: link.to_bytes() })
            .collect(),
        keys,
        backed_up: backup.iter().flat_map(|it| &it.versions).map(|id| id.to_vec()).collect(),
        alarms: alarms.chain(bars).chain(engines.iter().flat_map(engine_alarms)).collect(),
        engines: engines.iter().map(engine).collect(),
        hsms_for_keys: Some(node.pool.hsms_for_keys() as u32),
        can_confine: node.pool.can_confine(),
        lent_keys: Arc::strong_count(&node.loans) as u32 - 1,
        paired: paired.into_iter().map(NodeId::to_vec).collect(),
        general_keys: node.signing.general_keys().into_iter().map(KeyId::to_vec).collect(),
    }
}

/// It takes a pass over all shares, so a caller that asks about one key or none does not get it.
pub(crate) fn lack_of_hsm(node: &Node) -> Option<pb::Alarm> {
    let shares = node.epochs.shares();
    let is_lacking = !node.pool.confines() && shares.all().any(|(_, it)| it.anchor().is_some());
    let why = "node.toml names no HSM for its confined shares";
    is_lacking.then(|| alarm(Kind::HsmKeyMissing, &[], why))
}

fn engine(&Report { ref name, is_hsm, ref state, results, checked, .. }: &Report) -> pb::Engine {
    let state = match state {
        State::InService => pb::engine::State::InService,
        State::Failed(_) => pb::engine::State::Failed,
        State::Disabled(_) => pb::engine::State::Disabled,
    };
    pb::Engine { name: name.clone(), is_hsm, state: state.into(), results, checked }
}

fn engine_alarms(engine: &Report) -> impl Iterator<Item = pb::Alarm> {
    let trouble = match &engine.state {
        State::InService => None,
        State::Failed(why) => Some((Kind::EngineFailed, format!("is out of service: {why}"))),
        State::Disabled(why) => Some((Kind::EngineWrong, format!("is disabled: {why}"))),
    };
    let dispute = engine.disputed_by.as_ref().map(|rival| {
        (Kind::EngineWrong, format!("has disagreed with {rival}, and either may be wrong"))
    });
    let loss = (engine.missing_keys > 0)
        .then(|| (Kind::HsmKeyMissing, format!("lacks {} key(s)", engine.missing_keys)));
    let all = [trouble, dispute, loss].into_iter().flatten();
    all.map(|(kind, what)| alarm(kind, &[], format!("the engine {} {what}", engine.name)))
}

fn to_wire(raised: &Alarm) -> pb::Alarm {
    match raised {
        Alarm::RefreshPaused { waiting_for, .. } => alarm(Kind::RefreshPaused, waiting_for, ""),
        Alarm::StaleLink { node } => alarm(Kind::StaleLink, &[*node], ""),
        Alarm::TwoSuccessors { node } => alarm(Kind::TwoSuccessors, &[*node], ""),
        Alarm::LinkUnverifiable { node } => alarm(Kind::LinkUnverifiable, &[*node], ""),
        Alarm::Misbehaved { node, what } => alarm(Kind::Misbehaved, &[*node], what),
        Alarm::DiskFailed { error } => alarm(Kind::DiskFailed, &[], error),
        Alarm::DamagedFile { name } => alarm(Kind::DamagedFile, &[], name),
        Alarm::ShareMissing { keys } => alarm(Kind::ShareMissing, &[], keys),
        other => alarm(Kind::Unspecified, &[], format!("{other:?}")),
    }
}

fn alarm(kind: Kind, nodes: &[NodeId], detail: impl ToString) -> pb::Alarm {
    let nodes = nodes.iter().map(|node| node.to_vec()).collect();
    pb::Alarm { kind: kind.into(), nodes, detail: detail.to_string() }
}
