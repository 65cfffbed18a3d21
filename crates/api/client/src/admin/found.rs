//! Founding a cluster, and the two calls that bring a waiting node into one.

use std::time::Duration;

use futures_util::future::try_join_all;
use quorate_catalog::{ALL_KEYS, Action, Ledger, Operations, Reach, Terms};
use quorate_protocol::{ClusterId, NodeId};
use quorate_wire::dial::{Dialer, met_other_identity, within};
use quorate_wire::{Identity, JOIN_HEADER, pb, printable, unix_time};
use tokio::time::Instant;
use tonic::{Code, Request, Status};
use tracing::info;

use super::commit::sign;
use super::{Admin, access, configure};
use crate::channel::reason;
use crate::timeouts::plus_bytes;
use crate::{Client, Error, Home, JoinString, Signer};

/// How long a node that does not answer is taken to be starting.
const START_TIMEOUT: Duration = Duration::from_secs(30);
const GREET_TIMEOUT: Duration = Duration::from_secs(10);
const JOIN_TIMEOUT: Duration = Duration::from_secs(120);

/// The first state of a cluster.
#[derive(Debug)]
#[non_exhaustive]
pub struct Founding {
    /// The join string of each waiting node.
    pub nodes: Vec<JoinString>,
    /// Names the first admin, and the client that is its home.
    pub admin_name: String,
    /// The threshold of new keys. By default the highest that can spare `k-1` nodes, but 2 of 2.
    pub threshold: Option<u8>,
    /// How often shares are refreshed; by default once a minute.
    pub refresh_interval: Option<Duration>,
}

impl Founding {
    /// A cluster of these nodes, with an admin named `admin` and the default settings.
    pub fn new(nodes: Vec<JoinString>) -> Self {
        Self { nodes, admin_name: "admin".into(), threshold: None, refresh_interval: None }
    }

    /// [`Self::threshold`], or its default.
    pub fn effective_threshold(&self) -> u8 {
        let nodes = self.nodes.len().min(quorate_protocol::MAX_NODES.into()) as u8;
        self.threshold.unwrap_or(nodes.div_ceil(2).max(2).min(nodes))
    }
}

impl Admin {
    /// Founds a cluster and describes it in `home`, which is enrolled with a grant to refresh and
    /// back up keys, and none to use them. If it is interrupted, repeating it finishes the job.
    pub async fn found(home: &Home, signer: Signer, founding: &Founding) -> Result<Self, Error> {
        let client = home.init()?;
        let (identity, has_cluster) = (home.identity()?, home.has_cluster());
        if !has_cluster {
            let greetings = founding.nodes.iter().map(|node| async {
                Ok::<_, Error>(admit(NodeId(rand::random()), node, greet(&identity, node).await?))
            });
            let mut actions = try_join_all(greetings).await?;
            actions.extend([
                configure(Some(founding.effective_threshold()), founding.refresh_interval),
                access::add_admin(&founding.admin_name, signer.public_key()),
                access::enrol(&founding.admin_name, client),
                Action::Grant(pb::Grant::new(
                    client.0,
                    Reach::Pattern(ALL_KEYS.into()),
                    Operations::REFRESH.with(Operations::BACKUP),
                    Terms::default(),
                )),
            ]);
            let change = pb::Change::founding(ClusterId(rand::random()), &actions, unix_time());
            home.save(&Ledger::found(sign(&signer, &change)?)?)?;
        }

        let admin = Self::new(&Client::open(home)?, signer);
        let catalog = admin.cluster.catalog();
        if founding.nodes.iter().any(|node| catalog.node_once_with(node.identity).is_none()) {
            return Err(Error::HomeInUse(home.dir().into()));
        }
        // Once admins have gone on from the founding, a node may well be down, or gone.
        let is_under_way = has_cluster
            && admin.cluster.sync().await.is_ok()
            && admin.cluster.catalog().sequence > 0;
        let bring_in = async |node: &JoinString| {
            let dialer = Dialer::new(&identity, &node.address, node.identity);
            let is_member = admin.cluster.catalog().node_with(node.identity).is_some();
            match is_under_way && !(is_member && dialer.connection().await.is_ok()) {
                true => Ok(()),
                false => admin.hand_catalog_to(node).await,
            }
        };
        try_join_all(Vec::from_iter(founding.nodes.iter().map(bring_in))).await?;
        Ok(admin)
    }

    pub(super) async fn hand_catalog_to(&self, node: &JoinString) -> Result<(), Error> {
        let (mut pages, mut next, head) = (Vec::new(), Some(0), self.cluster.catalog().head);
        while let Some(from) = next {
            let page = self.cluster.with_ledger(|ledger| ledger.page(&[], from, u64::MAX));
            pages.push(pb::Changes { changes: page.changes, confirm: head.to_vec() });
            next = page.next;
        }
        let len = pages.iter().flat_map(|page| &page.changes).map(|it| it.change.len()).sum();
        let dialer = await_start(&self.cluster.identity, node).await?;
        let join = || {
            let request = with_secret(node, tokio_stream::iter(pages.clone()));
            within(plus_bytes(JOIN_TIMEOUT, len), async {
                dialer.welcome().await?.join(request).await
            })
        };
        let joined = match join().await {
            // A busy node may have joined, and closed the connection before its reply left.
            Err(status) if matches!(status.code(), Code::Unknown | Code::Cancelled) => {
                dialer.hang_up();
                join().await
            }
            joined => joined,
        };
        match joined {
            Ok(_) => self.note_change(),
            Err(status) if status.code() == Code::AlreadyExists => {}
            Err(status) => return Err(refusal(node, &status)),
        }
        // On a new connection, since the node closes this one as it starts to serve. It answers
        // only the clients of its own cluster, so this also shows that it is in ours.
        dialer.hang_up();
        let ask = async || dialer.control().await?.status(pb::StatusRequest::default()).await;
        let status = async {
            loop {
                match ask().await {
                    Err(status) if status.code() != Code::PermissionDenied => dialer.hang_up(),
                    outcome => return outcome,
                }
                tokio::time::sleep(super::POLL_INTERVAL / 4).await;
            }
        };
        within(JOIN_TIMEOUT, status).await.map(drop).map_err(|status| refusal(node, &status))
    }
}

/// Asks a waiting node for its name and link key.
pub(super) async fn greet(identity: &Identity, node: &JoinString) -> Result<pb::Greeting, Error> {
    let dialer = await_start(identity, node).await?;
    let greet = async { dialer.welcome().await?.greet(with_secret(node, pb::Done {})).await };
    Ok(within(GREET_TIMEOUT, greet).await.map_err(|status| refusal(node, &status))?.into_inner())
}

/// Connects to a node that may still be starting.
async fn await_start(identity: &Identity, node: &JoinString) -> Result<Dialer, Error> {
    let dialer = Dialer::new(identity, &node.address, node.identity);
    let (deadline, mut has_said_so) = (Instant::now() + START_TIMEOUT, false);
    while let Err(status) = dialer.connection().await {
        if met_other_identity(&status) || Instant::now() >= deadline {
            return Err(refusal(node, &status));
        } else if !std::mem::replace(&mut has_said_so, true) {
            info!("waiting for the node at {} to start", printable(&node.address));
        }
        tokio::time::sleep(super::POLL_INTERVAL).await;
    }
    Ok(dialer)
}

pub(super) fn admit(id: NodeId, node: &JoinString, greeting: pb::Greeting) -> Action {
    Action::AdmitNode(pb::AdmitNode {
        id: id.to_vec(),
        name: greeting.name,
        address: node.address.clone(),
        identity: node.identity.to_vec(),
        link: greeting.link,
    })
}

fn with_secret<T>(node: &JoinString, message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.metadata_mut().insert(JOIN_HEADER, node.header().parse().expect("hex is ASCII"));
    request
}

fn refusal(node: &JoinString, status: &Status) -> Error {
    Error::Node { address: node.address.clone(), why: reason(status) }
}
