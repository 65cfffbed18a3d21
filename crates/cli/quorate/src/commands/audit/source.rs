//! One log's matching lines, from its node or from a folder, fetched a page ahead.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use quorate_audit::Line;
use quorate_client::{LogError, NodeLog};
use quorate_wire::pb::{LogPage, LogQuery};
use quorate_wire::printable;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tracing::{info, warn};

use crate::failure::Outcome;

/// After this long without a line, the user is told which log the command waits for.
const NOTICE_DELAY: Duration = Duration::from_secs(10);
/// A good node searches 16 MiB for each empty page, so these stand for 64 GiB of log.
const MAX_EMPTY_PAGES: usize = 4096;
/// What one node's pages may take in all. Time spent waiting for the reader does not count.
const MAX_SEARCH_TIME: Duration = Duration::from_secs(600);

pub(super) struct Source {
    /// The name of the node, or of its folder.
    pub(super) name: String,
    /// The first reason why lines may be missing.
    pub(super) gap: Option<LogError>,
    lines: std::vec::IntoIter<Line>,
    pages: mpsc::Receiver<Result<Vec<Line>, LogError>>,
}

enum Origin {
    Node(NodeLog),
    Folder(PathBuf),
    #[cfg(test)]
    Endless,
}

impl Source {
    pub(super) fn node(log: NodeLog, query: &LogQuery) -> Self {
        Self::start(log.node.clone(), Origin::Node(log), query)
    }

    pub(super) fn folder(dir: &Path, query: &LogQuery) -> Outcome<Self> {
        let name =
            std::path::absolute(dir)?.file_name().unwrap_or_default().to_string_lossy().into();
        Ok(Self::start(name, Origin::Folder(super::log_in(dir)?), query))
    }

    fn start(name: String, origin: Origin, query: &LogQuery) -> Self {
        let (sender, pages) = mpsc::channel(1);
        tokio::spawn(fetch(printable(&name), origin, query.clone(), sender));
        Self { name, gap: None, lines: Vec::new().into_iter(), pages }
    }

    pub(super) async fn next(&mut self) -> Option<Line> {
        loop {
            if let Some(line) = self.lines.next() {
                return Some(line);
            }
            let page = match timeout(NOTICE_DELAY, self.pages.recv()).await {
                Ok(page) => page,
                Err(_) => {
                    info!("still searching the log of {}", printable(&self.name));
                    self.pages.recv().await
                }
            };
            match page? {
                Ok(lines) => self.lines = lines.into_iter(),
                Err(gap) => _ = self.gap.get_or_insert(gap),
            }
        }
    }
}

/// Ends with the log, with a failure, or when the reader has left.
async fn fetch(
    name: String,
    origin: Origin,
    mut query: LogQuery,
    pages: mpsc::Sender<Result<Vec<Line>, LogError>>,
) -> Option<()> {
    let (mut has_gap, mut empty_pages, mut spent) = (false, 0, Duration::ZERO);
    loop {
        let is_overdue = empty_pages >= MAX_EMPTY_PAGES || spent >= MAX_SEARCH_TIME;
        if is_overdue && !matches!(origin, Origin::Folder(_)) {
            let why = "its search does not end; try a shorter span of time";
            return pages.send(Err(LogError::Failed(why.into()))).await.ok();
        }
        let started = Instant::now();
        let LogPage { lines, next, mut gap, pruned_before } = match origin.search(&query).await {
            Ok(page) => page,
            Err(error) => return pages.send(Err(error)).await.ok(),
        };
        spent += started.elapsed();
        if let (None, Some(time)) = (&query.from, pruned_before) {
            warn!("{name} has pruned its log of all before {}", printable(&time));
        }
        let parsed = Vec::from_iter(lines.iter().flat_map(|text| serde_json::from_slice(text)));
        if parsed.len() < lines.len() {
            gap = Some("it sent a damaged line".into());
        }
        if let Some(gap) = gap
            && !std::mem::replace(&mut has_gap, true)
        {
            pages.send(Err(LogError::Failed(printable(&gap)))).await.ok()?;
        }
        if parsed.is_empty() {
            empty_pages += 1;
        } else {
            pages.send(Ok(parsed)).await.ok()?;
        }
        query.from = Some(next.filter(|_| !pages.is_closed())?);
    }
}

impl Origin {
    async fn search(&self, query: &LogQuery) -> Result<LogPage, LogError> {
        let query = query.clone();
        match self {
            Self::Node(log) => log.search(query).await,
            #[cfg(test)]
            Self::Endless => Ok(LogPage { next: Some(Default::default()), ..Default::default() }),
            Self::Folder(folder) => {
                let folder = folder.clone();
                let page =
                    tokio::task::spawn_blocking(move || quorate_audit::search(&folder, &query));
                let page = page.await.map_err(|error| LogError::Failed(error.to_string()))?;
                page.map_err(|error| LogError::Failed(error.to_string()))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn endless_empty_pages_end_in_a_gap() {
        let mut source = Source::start("liar".into(), Origin::Endless, &LogQuery::default());
        assert!(source.next().await.is_none());
        assert!(matches!(source.gap, Some(LogError::Failed(why)) if why.contains("does not end")));
    }
}
