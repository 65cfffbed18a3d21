//! A node's metrics, and whether it is ready.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use quorate_backup::versions_to_back_up;
use quorate_catalog::{Catalog, Key};
use quorate_certificates::{Expiring, Expiry, expiries};
use quorate_engines::{Report, State};
use quorate_monitor::{Monitored, Page, Requests};
use quorate_protocol::epoch::Alarm;

use crate::service::status;
use crate::{DRAIN, Node};

const PROBE_TIMEOUT: Duration = Duration::from_millis(50);

pub(crate) static REQUESTS: LazyLock<Requests> = LazyLock::new(|| Requests::by("operation"));

/// The source of the node's metrics. It exists before the node has joined a cluster.
#[derive(Default)]
pub(crate) struct Monitor {
    /// Empty while the node waits to be admitted.
    pub(crate) node: OnceLock<Arc<Node>>,
}

impl Monitored for Monitor {
    async fn metrics(&self) -> Page {
        let mut page = Page::default();
        page.requests("quorate_node", &REQUESTS);
        let Some(node) = self.node.get() else { return page };
        let (catalog, (depth, capacity)) = (node.catalog.current(), node.workers.depth());
        page.gauge("quorate_node_queue_depth", "Requests that wait for a worker", depth as f64);
        page.gauge("quorate_node_queue_capacity", "Requests that may wait", capacity as f64);
        page.gauge(
            "quorate_node_catalog_sequence",
            "The latest change in force",
            catalog.sequence as f64,
        );
        let interval = catalog.refresh_interval.as_secs_f64();
        page.gauge("quorate_node_refresh_interval_seconds", "The time between refreshes", interval);
        page.counter(
            "quorate_node_audit_lost",
            "Audit entries that were never written",
            node.audit.losses(),
        );

        let mut ages = BTreeMap::new();
        for (id, held) in node.epochs.shares().reports() {
            if let Some((key, certified)) = catalog.keys.get(&id).zip(held.certified.as_ref()) {
                let age = ages.entry(&key.placement().committee).or_default();
                *age = node.epochs.age(certified).max(*age);
            }
        }
        let ages = ages
            .into_iter()
            .map(|(committee, age)| ([catalog.committee_name(committee)], age.as_secs_f64()));
        page.gauges(
            ("quorate_node_epoch_age_seconds", "The age of the oldest share"),
            ["committee"],
            ages,
        );
        add_backup(&mut page, node, &catalog);
        add_expiries(&mut page, node, &catalog);
        let engines = node.pool.reports();
        let rows = |value: fn(&Report) -> f64| {
            engines.iter().map(move |it| ([it.name.clone()], value(it)))
        };
        page.gauges(
            ("quorate_node_engine_up", "Whether the engine is in service"),
            ["engine"],
            rows(|engine| f64::from(engine.state == State::InService)),
        );
        page.gauges(
            ("quorate_node_engine_results", "Results that it has given since the start"),
            ["engine"],
            rows(|engine| engine.results as f64),
        );
        let alarms = status::report(node, None).await.alarms.into_iter();
        let alarms = alarms.chain(status::lack_of_hsm(node));
        let alarms = alarms.map(|alarm| ([alarm.kind().word().into()], 1.0));
        page.gauges(("quorate_node_alarms", "Alarms that this node raises"), ["kind"], alarms);
        page
    }

    async fn readiness(&self) -> Result<(), &'static str> {
        let node = self.node.get().ok_or("waiting to be admitted")?;
        let is_ours = |alarm: &Alarm| match alarm {
            Alarm::ShareMissing { .. } => true,
            Alarm::StaleLink { node: other } | Alarm::TwoSuccessors { node: other } => {
                *other == node.me
            }
            _ => false,
        };
        // A busy epoch manager's report serves the next probe.
        let asker = node.clone();
        let report = tokio::spawn(async move { asker.epochs.report().await });
        let _ = tokio::time::timeout(PROBE_TIMEOUT, report).await;
        if DRAIN.has_begun() {
            Err("stopping")
        } else if !node.catalog.current().nodes.contains_key(&node.me) {
            Err("removed from the cluster")
        } else if node.epochs.last_report().alarms.iter().any(is_ours) {
            Err("shares are missing, or the node is in quarantine")
        } else {
            Ok(())
        }
    }
}

fn add_backup(page: &mut Page, node: &Node, catalog: &Catalog) {
    let last = node.coverage.last(catalog).unwrap_or_default();
    let is_stale = |key: &&Key| catalog.recovery.is_some() && !last.versions.contains(&key.id);
    page.gauge(
        "quorate_node_backup_stale_versions",
        "Key versions that are not in the last backup",
        versions_to_back_up(catalog).filter(is_stale).count() as f64,
    );
    page.gauge(
        "quorate_node_backup_timestamp_seconds",
        "When the last backup was made, or 0",
        last.unix_time as f64,
    );
}

fn add_expiries(page: &mut Page, node: &Node, catalog: &Catalog) {
    let now = quorate_wire::unix_time();
    let all = expiries(catalog, &node.renewals, now);
    let raised = all.iter().filter_map(|it| Some((it.alarm(now)?, 1.0)));
    let rows = Expiry::ALARMS.map(|kind| (kind, 0.0)).into_iter().chain(raised);
    page.gauges(
        ("quorate_node_expiries", "Certificates and grants whose end is near or past"),
        ["kind"],
        rows.map(|(kind, count)| ([kind.into()], count)),
    );
    let first = |(word, is_grant): (&str, bool)| {
        let alike = all.iter().filter(|it| matches!(it.of, Expiring::Grant { .. }) == is_grant);
        Some(([word.into()], alike.map(|it| it.at).min()? as f64))
    };
    page.gauges(
        ("quorate_node_first_expiry_timestamp_seconds", "When the first of them ends, or ended"),
        ["of"],
        [("certificate", false), ("grant", true)].into_iter().filter_map(first),
    );
}
