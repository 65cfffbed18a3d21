//! Searching the node's audit log for an admin.

use std::sync::Arc;

use quorate_audit::{Entry, Event};
use quorate_catalog::Catalog;
use quorate_wire::{IdentityKey, pb};
use tonic::Status;

use crate::{Node, audit, blocking};

/// Checks and records each page, since a caller may start at any.
pub(super) async fn search(
    node: &Arc<Node>,
    caller: IdentityKey,
    query: pb::LogQuery,
) -> Result<pb::LogPage, Status> {
    let catalog = node.catalog.current();
    if !may_read(&catalog, caller) {
        node.audit.record(audit::request(&catalog, caller, "read", "denied"));
        return Err(Status::permission_denied("only an admin's home may read the audit log"));
    }
    node.audit
        .record(Entry { event: Event::Log, ..audit::request(&catalog, caller, "read", "ok") });
    let page = blocking(&node.audit, move |log| log.search(&query)).await;
    page.map_err(|error| Status::internal(error.to_string()))
}

/// The log shows what every client does, so no grant opens it. Suspension shuts a stolen home out
/// at one admin's word.
pub(super) fn may_read(catalog: &Catalog, caller: IdentityKey) -> bool {
    let mut homes = catalog.admins.keys().flat_map(|admin| catalog.homes_of(admin));
    homes.any(|home| home == caller) && !catalog.clients[&caller].is_suspended
}
