//! An agent's metrics, with the cluster as it sees it, and whether it is ready.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, RwLock};
use std::time::{Duration, Instant};

use quorate_client::status::{CommitteeStatus, Status};
use quorate_client::{Client, Home};
use quorate_monitor::{Drain, InFlight, Monitored, Page, Requests};
use tokio::sync::Mutex;

use crate::{AccessTokens, TokenInfo};

/// However often it is scraped, the agent asks the nodes no more often than this.
const STATUS_INTERVAL: Duration = Duration::from_secs(2);
/// Nor more often than this for each key, since an answer lists them all.
const INTERVAL_PER_KEY: Duration = Duration::from_millis(1);

pub(crate) static DRAIN: Drain = Drain::new();
static REQUESTS: LazyLock<Requests> = LazyLock::new(|| Requests::by("door"));

/// One request at a door, for which a drain waits.
pub(crate) struct Visit {
    door: &'static str,
    began: Instant,
    _in_flight: InFlight,
}

pub(crate) struct Monitor {
    home: Home,
    watcher: Arc<Watcher>,
}

/// Asks the nodes for their status, and keeps the last answer.
struct Watcher {
    client: Client,
    /// The last answer, and until when it serves.
    latest: Mutex<Option<(Instant, Option<Status>)>>,
    /// For each committee, how many members were up but could not use their shares.
    unable: RwLock<HashMap<String, i32>>,
}

impl Visit {
    /// None once the agent is stopping.
    pub(crate) fn begin(door: &'static str) -> Option<Self> {
        Some(Self { door, began: Instant::now(), _in_flight: DRAIN.admit()? })
    }

    pub(crate) fn note(&self, is_ok: bool) {
        REQUESTS.note(self.door, if is_ok { "ok" } else { "error" }, self.began.elapsed());
    }
}

impl Monitor {
    pub(crate) fn new(home: Home, client: Client) -> Self {
        // Starts the pings, so that the first probe finds their results.
        client.reach();
        let watcher = Watcher { client, latest: Mutex::default(), unable: RwLock::default() };
        Self { home, watcher: Arc::new(watcher) }
    }
}

impl Watcher {
    /// None if the nodes do not know the agent.
    async fn status(&self) -> Option<Status> {
        let mut latest = self.latest.lock().await;
        if latest.as_ref().is_none_or(|(until, _)| Instant::now() >= *until) {
            let mut status = self.client.status().await.ok();
            let keys = status.as_mut().map_or(0, |it| std::mem::take(&mut it.keys).len());
            *self.unable.write().unwrap() = status.as_ref().map(unable).unwrap_or_default();
            *latest = Some((
                Instant::now() + STATUS_INTERVAL.max(INTERVAL_PER_KEY * keys as u32),
                status,
            ));
        }
        latest.as_ref()?.1.clone()
    }

    fn update_in_background(self: &Arc<Self>) {
        let is_stale = |(until, _): &(Instant, _)| Instant::now() >= *until;
        if self.latest.try_lock().is_ok_and(|latest| latest.as_ref().is_none_or(is_stale)) {
            let this = self.clone();
            tokio::spawn(async move { this.status().await });
        }
    }
}

fn unable(status: &Status) -> HashMap<String, i32> {
    let of_committee = |committee: &CommitteeStatus| {
        let up = status.nodes.iter().filter(|node| node.up && committee.nodes.contains(&node.name));
        let holders = committee.spare_nodes + i32::from(committee.threshold);
        (committee.name(), (up.count() as i32 - holders).max(0))
    };
    status.committees.iter().map(of_committee).collect()
}

fn expiring_tokens(home: &Home) -> usize {
    let now = quorate_wire::unix_time();
    let is_expiring = |token: &&TokenInfo| {
        let notice = |end: u64| end.saturating_sub(token.unix_time) / 6;
        token.expires_at.is_some_and(|end| (end - notice(end)..end).contains(&now))
    };
    AccessTokens::of(home).list().unwrap_or_default().iter().filter(is_expiring).count()
}

impl Monitored for Monitor {
    async fn metrics(&self) -> Page {
        let mut page = Page::default();
        page.requests("quorate_agent", &REQUESTS);
        let faults = self
            .home
            .faults()
            .into_iter()
            .filter(|it| quorate_catalog::check_name(&it.node).is_ok());
        let faults =
            faults.map(|fault| ([fault.node, format!("{:?}", fault.verdict).to_lowercase()], 1.0));
        let about = (
            "quorate_cluster_suspects",
            "Nodes that gave or may have given a wrong answer in the last day",
        );
        page.gauges(about, ["node", "verdict"], faults);
        page.gauge(
            "quorate_agent_tokens_expiring",
            "Tokens in the last sixth of their life",
            expiring_tokens(&self.home) as f64,
        );

        let Some(Status { nodes, committees, alarms, .. }) = self.watcher.status().await else {
            return page;
        };
        let pinged = self.watcher.client.reach().nodes;
        page.gauges(
            (
                "quorate_cluster_node_latency_seconds",
                "The upper quartile of this agent's latest pings",
            ),
            ["node"],
            pinged
                .iter()
                .filter_map(|node| Some(([node.name.clone()], node.latency?.as_secs_f64()))),
        );
        page.gauges(
            ("quorate_cluster_node_slow", "Whether the node answers far later than most"),
            ["node"],
            pinged.into_iter().map(|node| ([node.name], u8::from(node.slow).into())),
        );
        let nodes = nodes.into_iter().map(|node| ([node.name], u8::from(node.up).into()));
        page.gauges(("quorate_cluster_node_up", "Whether the node answers"), ["node"], nodes);
        let spares = committees.iter().map(|it| ([it.name()], it.spare_nodes.into()));
        page.gauges(
            ("quorate_cluster_spare_nodes", "How many more nodes may fail"),
            ["committee"],
            spares,
        );
        let alarms = alarms.iter().map(|alarm| ([alarm.kind.to_string()], 1.0));
        page.gauges(("quorate_cluster_alarms", "The alarms that status shows"), ["kind"], alarms);
        page
    }

    async fn readiness(&self) -> Result<(), &'static str> {
        if DRAIN.has_begun() {
            return Err("stopping");
        }
        self.watcher.update_in_background();
        let (reach, unable) = (self.watcher.client.reach(), self.watcher.unable.read().unwrap());
        if reach.is_denied {
            return Err("the nodes do not know this agent");
        }
        // One committee that is down is no reason to take the others' keys out of service.
        let is_usable = match &reach.spare_nodes[..] {
            [] => reach.nodes.iter().any(|node| node.up),
            all => all.iter().any(|(name, spare)| spare >= unable.get(name).unwrap_or(&0)),
        };
        is_usable.then_some(()).ok_or("too few nodes answer")
    }
}
