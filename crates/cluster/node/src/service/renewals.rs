//! Renewed certificates: taking one from a client, and handing them out.

use std::sync::Arc;

use quorate_audit::Entry;
use quorate_catalog::KeyState;
use quorate_certificates::MAX_BATCH;
use quorate_protocol::KeyId;
use quorate_wire::pb::{self, Done, Operation};
use quorate_wire::unix_time;
use tonic::{Request, Response, Status};

use super::upkeep::{log_use, spend};
use crate::account::Account;
use crate::{Node, audit, blocking};

/// Room for the longest renewal.
pub(super) const MAX_REQUEST_LEN: usize = 128 << 10;

/// The `Renewals` service, for one caller.
pub(super) struct Service {
    pub(super) node: Arc<Node>,
    pub(super) account: Arc<Account>,
}

#[tonic::async_trait]
impl pb::renewals_server::Renewals for Service {
    async fn renew(&self, request: Request<pb::Renewal>) -> Result<Response<Done>, Status> {
        let account = self.account.clone();
        blocking(&self.node, move |node| renew(node, &account, request.get_ref())).await?;
        Ok(Done {}.into())
    }

    async fn list(&self, request: Request<pb::Bytes>) -> Result<Response<pb::RenewalList>, Status> {
        let list = move |node: &Node| {
            node.renewals.list(&node.catalog.current(), &request.get_ref().bytes)
        };
        Ok(blocking(&self.node, list).await.into())
    }

    async fn fetch(
        &self,
        request: Request<pb::RenewalRequest>,
    ) -> Result<Response<pb::RenewalBatch>, Status> {
        let catalog = self.node.catalog.current();
        let find = |id: &Vec<u8>| {
            let key = catalog.keys.get(&KeyId::try_from(&id[..]).ok()?)?;
            Some(self.node.renewals.of(key)?.renewal().clone())
        };
        let renewals = request.get_ref().keys.iter().take(MAX_BATCH).filter_map(find).collect();
        Ok(pb::RenewalBatch { renewals }.into())
    }
}

fn renew(node: &Node, account: &Account, offered: &pb::Renewal) -> Result<(), Status> {
    let (catalog, now) = (node.catalog.current(), unix_time());
    let key = KeyId::try_from(&offered.key[..]).ok().and_then(|id| catalog.keys.get(&id));
    let key = key.filter(|key| key.state == KeyState::Active && !key.is_retired(now));
    let key = key.ok_or_else(|| Status::not_found("no such key is in use"))?;
    let log = |refusal| log_use(node, &catalog, account, Operation::Renew, key.id, refusal);
    // Checking a chain is costly, so an unfit one counts against the grant's rate too.
    if let refusal @ Some(_) = spend(&catalog, account, Operation::Renew, key.id) {
        return log(refusal);
    }
    if offered.attached_in != key.attached_in.0 {
        return Err(Status::aborted("it has another attached chain in force"));
    }
    let checked = node.renewals.check(key, &offered.certificates, now).map_err(|unfit| {
        let entry = audit::request(&catalog, account.caller, Operation::Renew.word(), "denied");
        let (key, version) = (Some(key.name.clone()), Some(key.version));
        node.audit.record(Entry { key, version, detail: Some(unfit.to_string()), ..entry });
        Status::invalid_argument(unfit.to_string())
    })?;
    log(None)?;
    node.renewals
        .store(checked.signed_as(offered))
        .map_err(|error| Status::internal(error.to_string()))
}
