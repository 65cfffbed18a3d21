//! What the command line asks of a node.

use std::sync::Arc;

use quorate_audit::Entry;
use quorate_catalog::ChangeError;
use quorate_protocol::KeyId;
use quorate_protocol::epoch::generation;
use quorate_raft::Outcome;
use quorate_wire::pb::{self, Done, Operation};
use quorate_wire::{IdentityKey, printable, unix_time};
use tonic::{Code, Request, Response, Status};

use crate::account::Account;
use crate::catalog::AcceptError;
use crate::{Node, audit, blocking};

/// The `Control` service, for one client.
pub(super) struct Service {
    pub(super) node: Arc<Node>,
    pub(super) account: Arc<Account>,
}

impl Service {
    fn log_refusal(&self, status: &Status) {
        if matches!(status.code(), Code::InvalidArgument | Code::FailedPrecondition) {
            let entry = audit::request(
                &self.node.catalog.current(),
                self.account.caller,
                "change",
                "denied",
            );
            self.node.audit.record(Entry { detail: Some(printable(status.message())), ..entry });
        }
    }
}

#[tonic::async_trait]
impl pb::control_server::Control for Service {
    async fn status(
        &self,
        request: Request<pb::StatusRequest>,
    ) -> Result<Response<pb::StatusReply>, Status> {
        Ok(super::status::report(&self.node, request.into_inner().keys).await.into())
    }

    async fn ping(&self, _: Request<Done>) -> Result<Response<Done>, Status> {
        Ok(Done {}.into())
    }

    async fn propose(
        &self,
        request: Request<pb::SignedChange>,
    ) -> Result<Response<pb::ProposeReply>, Status> {
        let signed = request.into_inner();
        let propose = async {
            if signed.parse().is_ok_and(|change| change.has_expired(unix_time())) {
                return Err(AcceptError::Refused(ChangeError::Expired).into());
            }
            self.node.ordering.propose(signed).await
        };
        let outcome = propose.await.inspect_err(|status| self.log_refusal(status))?;
        Ok(pb::ProposeReply { taken: matches!(outcome, Outcome::Taken) }.into())
    }

    async fn deliver(&self, request: Request<pb::Changes>) -> Result<Response<Done>, Status> {
        let outcome = super::delivery::take(&self.node, request.into_inner()).await;
        outcome.inspect_err(|status| self.log_refusal(status))?;
        Ok(Done {}.into())
    }

    /// Any client may carry a sealed share: it counts only if it matches the sharing that an admin
    /// signed.
    async fn deal(
        &self,
        request: Request<pb::SealedShares>,
    ) -> Result<Response<pb::Receipts>, Status> {
        let receipts = self.node.epochs.accept_sealed_shares(request.into_inner().sealed).await?;
        Ok(pb::Receipts { receipts }.into())
    }

    /// Each request can end the run before it, so only the client that the admins named may ask.
    async fn generate(&self, request: Request<pb::Bytes>) -> Result<Response<pb::Bytes>, Status> {
        let (request, catalog) = (request.into_inner().bytes, self.node.catalog.current());
        let key = generation::key_of(&request).and_then(|id| catalog.keys.get(&id));
        if key.is_none_or(|key| key.relay != Some(self.account.caller)) {
            let refusal =
                Status::failed_precondition("no such key awaits generation by this client");
            self.log_refusal(&refusal);
            return Err(refusal);
        }
        let bytes = self.node.epochs.generate(request).await?;
        Ok(pb::Bytes { bytes }.into())
    }

    async fn hold_key(
        &self,
        request: Request<pb::HoldRequest>,
    ) -> Result<Response<pb::FoundKey>, Status> {
        Ok(super::resident::hold(&self.node, self.account.caller, request.into_inner())
            .await?
            .into())
    }

    async fn find_key(
        &self,
        request: Request<pb::Residence>,
    ) -> Result<Response<pb::FoundKey>, Status> {
        let label = request.into_inner().label;
        Ok(super::resident::find(&self.node, self.account.caller, label).await?.into())
    }

    async fn refresh(
        &self,
        request: Request<pb::RefreshRequest>,
    ) -> Result<Response<Done>, Status> {
        let key = KeyId::try_from(&request.get_ref().key[..]);
        let key = key.map_err(|_| Status::invalid_argument("not a key id"))?;
        let catalog = self.node.catalog.current();
        super::upkeep::admit(&self.node, &catalog, &self.account, Operation::Refresh, key)?;
        self.node.epochs.refresh(key)?;
        Ok(Done {}.into())
    }

    async fn petition(
        &self,
        request: Request<pb::Proposals>,
    ) -> Result<Response<pb::Proposals>, Status> {
        let exchange = move |node: &Node| {
            node.proposals.exchange(&node.catalog.current(), &request.get_ref().changes)
        };
        let changes =
            blocking(&self.node, exchange).await.map_err(|error| AcceptError::from(error).into());
        Ok(pb::Proposals { changes: changes.inspect_err(|status| self.log_refusal(status))? }
            .into())
    }

    async fn testify(
        &self,
        request: Request<pb::Bytes>,
    ) -> Result<Response<pb::Attestation>, Status> {
        let change = pb::Change::read(&request.get_ref().bytes).map_err(AcceptError::from)?;
        let attestations = super::attestation::give(&self.node, &change);
        Ok(attestations.inspect_err(|status| self.log_refusal(status))?.into())
    }

    async fn backup(
        &self,
        request: Request<pb::BackupRequest>,
    ) -> Result<Response<pb::BackupPart>, Status> {
        Ok(super::upkeep::backup(&self.node, &self.account, &request.get_ref().keys).await?.into())
    }

    async fn record_backup(
        &self,
        request: Request<pb::BackupRecord>,
    ) -> Result<Response<Done>, Status> {
        super::upkeep::record_backup(&self.node, &self.account, request.into_inner()).await?;
        Ok(Done {}.into())
    }

    async fn witnessed(
        &self,
        request: Request<pb::Bytes>,
    ) -> Result<Response<pb::Checkpoints>, Status> {
        let of = IdentityKey::try_from(&request.get_ref().bytes[..]);
        let of = of.map_err(|_| Status::invalid_argument("not an identity"))?;
        let checkpoints = blocking(&self.node, move |node| node.witness.of(of)).await;
        Ok(pb::Checkpoints {
            checkpoints: checkpoints.map_err(|error| Status::internal(error.to_string()))?,
        }
        .into())
    }

    async fn search_log(
        &self,
        request: Request<pb::LogQuery>,
    ) -> Result<Response<pb::LogPage>, Status> {
        Ok(super::log::search(&self.node, self.account.caller, request.into_inner()).await?.into())
    }
}
