//! What takes a grant and is no use of a key: a refresh, and a backup.

use std::sync::Arc;
use std::time::Instant;

use quorate_audit::Entry;
use quorate_backup::{MAX_PART_KEYS, versions_to_back_up};
use quorate_catalog::Catalog;
use quorate_protocol::KeyId;
use quorate_wire::pb::{self, Operation, Refusal};
use quorate_wire::unix_time;
use rand::SeedableRng;
use rand::rngs::{StdRng, SysRng};
use tonic::Status;

use crate::account::Account;
use crate::{Node, audit, blocking, reply};

/// Checks the caller's grant and its rate, and records the verdict.
pub(super) fn admit(
    node: &Node,
    catalog: &Catalog,
    account: &Account,
    operation: Operation,
    key: KeyId,
) -> Result<(), Status> {
    log_use(node, catalog, account, operation, key, spend(catalog, account, operation, key))
}

/// Counts one use against the caller's grant, or says why it cannot.
pub(super) fn spend(
    catalog: &Catalog,
    account: &Account,
    operation: Operation,
    key: KeyId,
) -> Option<Refusal> {
    let key = catalog.keys.get(&key);
    match key.and_then(|key| catalog.grant_for(account.caller, key, operation, unix_time())) {
        None => Some(Refusal::Denied),
        Some((reach, terms)) => {
            let is_over = |rate| !account.spend((reach, operation, rate), 1, Instant::now());
            terms.rate.is_some_and(is_over).then_some(Refusal::Limited)
        }
    }
}

/// Logs a use, or its refusal, which is then the error.
pub(super) fn log_use(
    node: &Node,
    catalog: &Catalog,
    account: &Account,
    operation: Operation,
    key: KeyId,
    refusal: Option<Refusal>,
) -> Result<(), Status> {
    let key = catalog.keys.get(&key);
    let entry = audit::request(
        catalog,
        account.caller,
        operation.word(),
        refusal.map_or("ok", reply::word),
    );
    let (key, version) = key.map(|key| (key.name.clone(), key.version)).unzip();
    node.audit.record(Entry { key, version, ..entry });
    match refusal {
        None => Ok(()),
        Some(Refusal::Limited) => Err(Status::resource_exhausted("the grant's rate is used up")),
        Some(_) => Err(Status::permission_denied(format!(
            "no grant for a {} of this key",
            if operation == Operation::Renew { "renewal" } else { operation.word() }
        ))),
    }
}

/// The node's certified shares of these versions, all as they were at one moment.
pub(super) async fn backup(
    node: &Arc<Node>,
    account: &Account,
    keys: &[Vec<u8>],
) -> Result<pb::BackupPart, Status> {
    let keys = keys.iter().map(|id| KeyId::try_from(&id[..])).collect::<Result<Vec<_>, _>>();
    let keys = keys.ok().filter(|keys| (1..=MAX_PART_KEYS).contains(&keys.len()));
    let keys = keys.ok_or_else(|| Status::invalid_argument("not a short list of key ids"))?;
    let catalog = node.catalog.current();
    keys.iter().try_for_each(|key| admit(node, &catalog, account, Operation::Backup, *key))?;
    let mut holdings = node.epochs.certified_holdings(keys).await?;
    holdings.retain(|holding| !holding.is_confined);
    let seal = move |node: &Node| {
        // Seeded afresh, or an old copy of this node could foresee the part's key.
        let rng = &mut StdRng::try_from_rng(&mut SysRng).expect("the kernel has randomness");
        quorate_backup::seal(&catalog, (node.me, &node.identity), &holdings, rng)
    };
    blocking(node, seal).await.map_err(|error| Status::failed_precondition(error.to_string()))
}

/// Takes the caller's word that it has stored a backup, if it may back up every key.
pub(super) async fn record_backup(
    node: &Arc<Node>,
    account: &Account,
    pb::BackupRecord { fingerprint, recovery, keys }: pb::BackupRecord,
) -> Result<(), Status> {
    let keys: Option<_> = keys.iter().map(|id| KeyId::try_from(&id[..]).ok()).collect();
    let (Some(recovery), Some(keys)) = (recovery, keys) else {
        return Err(Status::invalid_argument("not the record of a backup"));
    };
    let (caller, catalog) = (account.caller, node.catalog.current());
    let record = move |node: &Node| {
        let is_granted =
            |key| catalog.grant_for(caller, key, Operation::Backup, unix_time()).is_some();
        let mut versions = versions_to_back_up(&catalog).peekable();
        let is_heard = versions.peek().is_some() && versions.all(is_granted);
        let outcome = if is_heard { "ok" } else { reply::word(Refusal::Denied) };
        let entry = audit::request(&catalog, caller, Operation::Backup.word(), outcome);
        let detail = format!("stored as {:.64}", hex::encode(&fingerprint));
        node.audit.record(Entry { detail: Some(detail), ..entry });
        if !is_heard {
            return Err(Status::permission_denied("no grant for a backup of every key"));
        }
        node.coverage.record(&recovery, keys).map_err(|error| Status::internal(error.to_string()))
    };
    blocking(node, record).await
}
