//! Asking the nodes to search their audit logs.

use std::sync::Arc;
use std::time::Duration;

use quorate_wire::dial::{Dialer, within};
use quorate_wire::pb::{LogPage, LogQuery};
use tonic::Code;

use crate::channel::reason;
use crate::{Client, Error};

/// A page may wait for the node's disk, and for other admins' pages.
const PAGE_TIMEOUT: Duration = Duration::from_secs(30);

/// One node's audit log.
#[doc(hidden)]
#[derive(Debug)]
pub struct NodeLog {
    pub node: String,
    dialer: Arc<Dialer>,
}

/// Why a node gave no page.
#[doc(hidden)]
#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error("{0}")]
    Denied(String),
    #[error("it runs an older release")]
    Outdated,
    #[error("{0}")]
    Failed(String),
}

impl Client {
    /// The logs of these nodes, or with none named, of all. They are in order of name.
    #[doc(hidden)]
    pub async fn logs(&self, nodes: &[String]) -> Result<Vec<NodeLog>, Error> {
        self.cluster.sync().await?;
        let catalog = self.cluster.catalog();
        if let Some(name) = nodes.iter().find(|name| catalog.node_named(name).is_none()) {
            return Err(Error::unknown("node", name));
        }
        let chosen =
            catalog.nodes.values().filter(|it| nodes.is_empty() || nodes.contains(&it.name));
        let mut logs = Vec::from_iter(chosen.map(|node| NodeLog {
            node: node.name.clone(),
            dialer: self.cluster.channel(node).dialer.clone(),
        }));
        logs.sort_by(|a, b| a.node.cmp(&b.node));
        Ok(logs)
    }

    /// Whether a node has been removed or given a new identity, so that its log is out of reach.
    #[doc(hidden)]
    pub fn has_former_nodes(&self) -> bool {
        !self.cluster.catalog().former_nodes.is_empty()
    }
}

impl NodeLog {
    /// One page of a search. The node answers only an admin's home.
    pub async fn search(&self, query: LogQuery) -> Result<LogPage, LogError> {
        let call = async { self.dialer.control().await?.search_log(query).await };
        match within(PAGE_TIMEOUT, call).await {
            Ok(page) => Ok(page.into_inner()),
            Err(status) => Err(match status.code() {
                Code::PermissionDenied => LogError::Denied(reason(&status)),
                Code::Unimplemented => LogError::Outdated,
                _ => LogError::Failed(reason(&status)),
            }),
        }
    }
}
