//! Collecting the nodes' parts of a backup.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use quorate_backup::{Archive, MAX_PART_KEYS, Part};
use quorate_protocol::NodeId;
use quorate_wire::catalog::{Catalog, Key, KeyState, Ledger, Operations};
use quorate_wire::dial::within;
use quorate_wire::{pb, unix_time};
use tokio::time::sleep;
use tracing::warn;

use crate::lane::reason;
use crate::survey::{About, Survey};
use crate::{Absent, Client, Error};

const PART_TIMEOUT: Duration = Duration::from_secs(60);
/// Nodes that answer from different epochs agree again within moments.
const ATTEMPTS: u32 = 5;
const PAUSE: Duration = Duration::from_millis(100);

impl Client {
    /// Has the nodes encrypt their shares of every live version to the catalog's recipients. It
    /// needs a grant to back up every key, and learns nothing secret.
    pub async fn backup(&self) -> Result<Archive, Error> {
        for _ in 1..ATTEMPTS {
            let _ = self.cluster.sync().await;
            let (head, made) = (self.cluster.catalog().head, self.back_up_once().await);
            // Each part is bound to one catalog, so a change in the meantime spoils some.
            if self.cluster.sync().await.is_err() || self.cluster.catalog().head == head {
                return made;
            }
        }
        self.back_up_once().await
    }

    async fn back_up_once(&self) -> Result<Archive, Error> {
        let survey = Survey::take(&self.cluster, About::NoKeys).await?;
        let ledger = self.cluster.with_ledger(Ledger::clone);
        let catalog = ledger.catalog();
        catalog.recovery.as_ref().ok_or(quorate_backup::Error::NoRecipients)?;
        if ledger.is_forked() {
            return Err(Error::Forked);
        } else if survey.answers.is_empty() {
            return Err(Error::TooFewNodes {
                answered: 0,
                needed: 1,
                absent: survey.absent(catalog.nodes.keys()),
            });
        }
        let mut keys: Vec<_> =
            catalog.keys.values().filter(|key| key.state != KeyState::Pending).collect();
        for Key { name, version, .. } in
            keys.extract_if(.., |it| it.placement().is_final()).map(Arc::as_ref)
        {
            warn!(
                "the backup leaves out version {version} of {name}: too few of its shares are outside HSMs"
            );
        }
        let me = self.cluster.identity.key();
        if let Some(key) =
            keys.iter().find(|key| !catalog.granted(me, key.id).overlaps(Operations::BACKUP))
        {
            return Err(Error::Denied { key: key.name.clone(), wanted: Operations::BACKUP });
        }

        keys.sort_by_cached_key(|key| key.holders());
        let (mut parts, mut failures) = (Vec::new(), BTreeSet::new());
        for batch in
            keys.chunk_by(|a, b| a.holders() == b.holders()).flat_map(|it| it.chunks(MAX_PART_KEYS))
        {
            for answer in self.parts_of(&survey, catalog, batch).await {
                match answer {
                    Ok(part) => parts.push(part),
                    Err(failure) => drop(failures.insert(failure)),
                }
            }
        }
        let absent = Absent::from_iter(failures);
        match Archive::new(unix_time(), ledger, parts) {
            Err(quorate_backup::Error::TooFewShares { found, needed, .. })
                if !absent.0.is_empty() =>
            {
                Err(Error::TooFewNodes { answered: found, needed: needed.into(), absent })
            }
            made => {
                absent.0.first().inspect(|_| warn!("the backup has no shares from {absent}"));
                Ok(made?)
            }
        }
    }

    async fn parts_of(
        &self,
        survey: &Survey,
        catalog: &Catalog,
        keys: &[&Arc<Key>],
    ) -> Vec<Result<Part, (String, String)>> {
        let request = pb::BackupRequest { keys: keys.iter().map(|key| key.id.to_vec()).collect() };
        let ask = async |id: NodeId| {
            let (node, failed) = (&catalog.nodes[&id], |why| (catalog.node_name(id), why));
            if let Some(why) = survey.why_silent(id) {
                return Err(failed(why.into()));
            }
            let call = async {
                self.cluster.lane(node).dialer.control().await?.backup(request.clone()).await
            };
            let reply =
                within(PART_TIMEOUT, call).await.map_err(|status| failed(reason(&status)))?;
            Part::verify(reply.into_inner(), catalog).map_err(|error| failed(error.to_string()))
        };
        let mut attempt = 1;
        loop {
            let answers = join_all(keys[0].holders().into_iter().map(&ask)).await;
            let shares = answers.iter().flatten().flat_map(Part::shares);
            let sharings: BTreeSet<_> = shares.map(|share| (&share.key, &share.sharing)).collect();
            if sharings.len() == keys.len() || attempt == ATTEMPTS {
                return answers;
            }
            sleep(PAUSE * attempt).await;
            attempt += 1;
        }
    }
}
