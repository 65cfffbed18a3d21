//! Collecting the nodes' parts of a backup.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use quorate_backup::{Archive, Count, MAX_PART_KEYS, Part, shares_wanted};
use quorate_catalog::{Catalog, Key, KeyState, Ledger, Node, Operations};
use quorate_protocol::NodeId;
use quorate_wire::dial::within;
use quorate_wire::{pb, unix_time};
use tokio::time::sleep;
use tracing::warn;

use crate::channel::reason;
use crate::survey::{About, Survey};
use crate::timeouts::plus_keys;
use crate::warnings::warn_of_each;
use crate::{Absent, Client, Error};

const PART_TIMEOUT: Duration = Duration::from_secs(60);
const RECORD_TIMEOUT: Duration = Duration::from_secs(5);
const ATTEMPTS: u32 = 5;
/// Nodes that answer from different epochs agree again within this, and their time to store the keys.
const AGREEMENT_TIMEOUT: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(100);

/// A node's part, or its name and why it gave none.
type Answer = Result<Part, (String, String)>;

impl Client {
    /// Has the nodes encrypt their shares of every live version to the catalog's recipients. It
    /// needs a grant to back up every key, and learns nothing secret. It fails unless it gets
    /// `min(n, 2k-1)` shares of each.
    ///
    /// Once the backup is safely stored, call [`Self::record_backup`].
    pub async fn backup(&self) -> Result<Archive, Error> {
        let (archive, absent) = self.collect().await?;
        if let Some(key) = archive.short_versions().next() {
            let Count { shares, wanted, .. } = archive.count(key);
            let what = format!("version {} of {}", key.version, key.name);
            return Err(Error::PartialBackup { what, shares, wanted, absent });
        }
        warn_of_absence(&absent);
        Ok(archive)
    }

    /// As [`Self::backup`], but `k` shares of each version will do. A single bad node may then have
    /// made it useless, so it must not take the place of another.
    pub async fn partial_backup(&self) -> Result<Archive, Error> {
        let (archive, absent) = self.collect().await?;
        warn_of_absence(&absent);
        Ok(archive)
    }

    /// Tells the nodes that a backup which this client has just made is stored, which ends the alarm
    /// `backup-stale`. It warns of those that do not take note. A partial backup does not count.
    pub async fn record_backup(&self, archive: &Archive) {
        if archive.short_versions().next().is_some() {
            return warn!(
                "this backup is partial: a wrong share can spoil it, and the nodes do not count it"
            );
        }
        let catalog = archive.catalog();
        let record = pb::BackupRecord {
            fingerprint: catalog.head.to_vec(),
            recovery: catalog.recovery.as_deref().cloned(),
            keys: archive.versions().map(|key| key.id.to_vec()).collect(),
        };
        let limit = plus_keys(RECORD_TIMEOUT, catalog);
        let tell = async |node: &Arc<Node>| {
            let channel = self.cluster.channel(node);
            let call =
                async { channel.dialer.control().await?.record_backup(record.clone()).await };
            Some((node.name.clone(), reason(&within(limit, call).await.err()?)))
        };
        let failures = join_all(catalog.nodes.values().map(tell)).await;
        let absent: Absent = failures.into_iter().flatten().collect();
        absent.0.first().inspect(|_| warn!("the backup is good, but is not on record at {absent}"));
    }

    /// A backup with at least `k` shares of each version, and the nodes that gave none.
    async fn collect(&self) -> Result<(Archive, Absent), Error> {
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

    async fn back_up_once(&self) -> Result<(Archive, Absent), Error> {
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
        let left_out = keys.extract_if(.., |it| it.placement().is_final()).map(|key| {
            let why = match key.hsm_label {
                Some(_) => "it lives whole in HSMs, so only their own backup can hold it",
                None => "too few of its shares are outside HSMs",
            };
            format!("the backup leaves out version {} of {}: {why}", key.version, key.name)
        });
        warn_of_each(Vec::from_iter(left_out));
        let me = self.cluster.identity.key();
        if let Some(key) = keys
            .iter()
            .find(|key| !catalog.granted(me, key.id, unix_time()).overlaps(Operations::BACKUP))
        {
            return Err(Error::Denied { key: key.name.clone(), wanted: Operations::BACKUP });
        }

        keys.sort_by_cached_key(|key| key.holders());
        let (mut parts, mut failures) = (Vec::new(), BTreeSet::new());
        let mut limit = plus_keys(AGREEMENT_TIMEOUT, catalog);
        for batch in
            keys.chunk_by(|a, b| a.holders() == b.holders()).flat_map(|it| it.chunks(MAX_PART_KEYS))
        {
            let answers = self.parts_of(&survey, catalog, batch, limit).await;
            // A node that stays behind gets the long wait once, and not for every batch.
            if !are_in_step(batch, &answers) {
                limit = AGREEMENT_TIMEOUT;
            }
            for answer in answers {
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
            made => Ok((made?, absent)),
        }
    }

    /// Asks again while the nodes are out of step, with pauses that add up to at most `limit`.
    async fn parts_of(
        &self,
        survey: &Survey,
        catalog: &Catalog,
        keys: &[&Arc<Key>],
        limit: Duration,
    ) -> Vec<Answer> {
        let request = pb::BackupRequest { keys: keys.iter().map(|key| key.id.to_vec()).collect() };
        let ask = async |id: NodeId| {
            let (node, failed) = (&catalog.nodes[&id], |why| (catalog.node_name(id), why));
            if let Some(why) = survey.why_silent(id) {
                return Err(failed(why.into()));
            }
            let call = async {
                self.cluster.channel(node).dialer.control().await?.backup(request.clone()).await
            };
            let reply =
                within(PART_TIMEOUT, call).await.map_err(|status| failed(reason(&status)))?;
            Part::verify(reply.into_inner(), catalog).map_err(|error| failed(error.to_string()))
        };
        let (mut pause, mut waited) = (PAUSE, Duration::ZERO);
        loop {
            let answers = join_all(keys[0].holders().into_iter().map(&ask)).await;
            if waited + pause > limit || are_in_step(keys, &answers) {
                return answers;
            }
            sleep(pause).await;
            (pause, waited) = (pause + PAUSE, waited + pause);
        }
    }
}

/// Whether asking the same nodes again would give no more shares that go together.
fn are_in_step(keys: &[&Arc<Key>], answers: &[Answer]) -> bool {
    let parts = Vec::from_iter(answers.iter().flatten());
    let mut sharings = HashMap::<&[u8], Vec<_>>::new();
    for share in parts.iter().flat_map(|part| part.shares()) {
        sharings.entry(&share.key).or_default().push(&share.sharing);
    }
    keys.iter().all(|key| {
        let (placement, found) = (key.placement(), sharings.get(&key.id.0[..]));
        let found = found.map_or(&[][..], Vec::as_slice);
        let answered = placement.dealers().filter(|node| parts.iter().any(|it| it.node == *node));
        found.len() >= answered.count().min(shares_wanted(placement))
            && found.windows(2).all(|pair| pair[0] == pair[1])
    })
}

fn warn_of_absence(absent: &Absent) {
    absent.0.first().inspect(|_| warn!("the backup has no shares from {absent}"));
}
