//! Putting a whole key into the node's HSMs, and finding one there, for an admin.

use std::sync::Arc;

use quorate_audit::Entry;
use quorate_catalog::{Key, KeyState, PublicKey};
use quorate_protocol::KeyId;
use quorate_wire::pb::hold_request::Source;
use quorate_wire::pb::{self, Provenance};
use quorate_wire::{IdentityKey, printable};
use tonic::{Code, Status};

use super::log::may_read;
use crate::{Node, audit, blocking};

type Found = Result<pb::FoundKey, Status>;

/// These calls take the token's time outside any grant, and it may hold keys that are none of the
/// cluster's business.
const ONLY_HOMES: &str = "only an admin's home may look into its HSMs";

/// For an admin's home, or for the client that has announced the key until it is pinned.
pub(super) async fn hold(node: &Arc<Node>, caller: IdentityKey, request: pb::HoldRequest) -> Found {
    let catalog = node.catalog.current();
    let key = KeyId::try_from(&request.key[..]).ok().and_then(|id| catalog.keys.get(&id));
    let key = key.filter(|key| key.is_resident());
    let key = key.ok_or_else(|| Status::aborted("it does not know the key"))?;
    let step = match request.source {
        Some(Source::Generate(_)) => "generate",
        Some(Source::Sealed(_)) => "import",
        None => "check",
    };
    let is_maker = key.state == KeyState::Pending && key.relay == Some(caller);
    let found = match is_maker || may_read(&catalog, caller) {
        true => take(node, key.clone(), request.source).await,
        false => Err(Status::permission_denied(ONLY_HOMES)),
    };
    record(node, caller, Some(key), step.into(), found)
}

pub(super) async fn find(node: &Arc<Node>, caller: IdentityKey, label: String) -> Found {
    if !may_read(&node.catalog.current(), caller) {
        // Without the label, repeated refusals share a line.
        let denied = Err(Status::permission_denied(ONLY_HOMES));
        return record(node, caller, None, "find".into(), denied);
    }
    let detail = format!("find {}", printable(&label));
    let public = blocking(node, move |node| node.pool.find_key(&label)).await;
    let found = public.map(|public| found(&public, false)).map_err(Status::failed_precondition);
    record(node, caller, None, detail, found)
}

/// Makes only what the admins have announced for this node. An imported key counts only if it has the
/// public half that they signed.
async fn take(node: &Arc<Node>, key: Arc<Key>, source: Option<Source>) -> Found {
    let is_announced =
        |provenance| key.provenance == provenance && key.placement().committee.contains(node.me);
    let private = match &source {
        None => None,
        Some(Source::Generate(_))
            if is_announced(Provenance::GeneratedInHsm) && key.state == KeyState::Pending =>
        {
            None
        }
        Some(Source::Sealed(sealed)) if is_announced(Provenance::Imported) => {
            Some(node.epochs.open_whole_key(key.id, sealed.clone()).await?)
        }
        // Its catalog may only be behind.
        Some(_) => {
            return Err(Status::aborted("its catalog does not let it take the key that way"));
        }
    };
    let work = move |node: &Node| {
        let is_new = match (source, private) {
            (_, Some(private)) => node.pool.import_key(&key, &private)?,
            (Some(_), None) => node.pool.generate_key(&key)?,
            (None, None) => false,
        };
        node.pool.check_key(&key).map(|public| found(&public, is_new))
    };
    blocking(node, work).await.map_err(Status::failed_precondition)
}

fn record(
    node: &Node,
    caller: IdentityKey,
    key: Option<&Key>,
    detail: String,
    found: Found,
) -> Found {
    let outcome = match found.as_ref().map_err(Status::code) {
        Ok(_) => "ok",
        Err(Code::PermissionDenied) => "denied",
        Err(_) => "declined",
    };
    let entry = audit::request(&node.catalog.current(), caller, "hsm", outcome);
    let (key, version) = key.map(|key| (key.name.clone(), key.version)).unzip();
    node.audit.record(Entry { key, version, detail: Some(detail), ..entry });
    found
}

fn found(public: &PublicKey, is_new: bool) -> pb::FoundKey {
    pb::FoundKey { key_type: public.wire_type().into(), public_key: public.to_bytes(), is_new }
}
