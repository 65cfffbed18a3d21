//! The gRPC services, and who may reach which.

mod attestation;
mod control;
mod delivery;
mod history;
mod keys;
mod loan;
mod log;
mod meter;
mod peer;
mod renewals;
mod resident;
pub(crate) mod status;
mod strangers;
mod upkeep;
pub(crate) mod welcome;

use std::sync::Arc;

use hyper::Request;
use hyper::body::Incoming;
use quorate_catalog::Catalog;
use quorate_protocol::NodeId;
use quorate_wire::pb::control_server::{self, ControlServer};
use quorate_wire::pb::history_server::{self, HistoryServer};
use quorate_wire::pb::keys_server::{self, KeysServer};
use quorate_wire::pb::peer_server::{self, PeerServer};
use quorate_wire::pb::renewals_server::{self, RenewalsServer};
use quorate_wire::pb::welcome_server;
use quorate_wire::tls::Credentials;
use quorate_wire::{IdentityKey, MAX_REQUEST_LEN, MAX_SIGN_REQUEST_LEN, MAX_USE_REQUEST_LEN};
use tokio::sync::watch;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::Service;

use crate::Node;
use crate::account::{Account, Accounts};
use crate::server::{Answer, Caller, Router, Standing, refuse};

/// The router of a node that belongs to a cluster.
#[derive(Clone)]
pub(crate) struct Routes {
    node: Arc<Node>,
    accounts: Arc<Accounts>,
    backlogs: Arc<peer::Backlogs>,
    strangers: Arc<strangers::Tally>,
}

#[derive(Clone, Copy)]
enum Role {
    Client(IdentityKey),
    Node(NodeId, IdentityKey),
    FormerNode { identity: IdentityKey, until: u64 },
    Stranger,
}

impl Routes {
    pub(crate) fn new(node: Arc<Node>) -> Self {
        Self { node, accounts: Arc::default(), backlogs: Arc::default(), strangers: Arc::default() }
    }

    fn role(&self, caller: &Caller) -> Role {
        let (catalog, &Ok(identity)) = (self.node.catalog.current(), &caller.identity) else {
            return Role::Stranger;
        };
        if catalog.clients.contains_key(&identity) {
            Role::Client(identity)
        } else if let Some(node) = catalog.node_with(identity) {
            Role::Node(node.id, identity)
        } else if let Some(former) = catalog.former_nodes.get(&identity) {
            Role::FormerNode { identity, until: former.until }
        } else {
            Role::Stranger
        }
    }

    /// Serves a call off the data path, when it is the caller's turn.
    fn in_turn(
        &self,
        caller: IdentityKey,
        request: Request<Incoming>,
        serve: impl FnOnce(Arc<Node>, Arc<Account>, Request<Body>) -> Answer + Send + 'static,
    ) -> Answer {
        let (node, account) = (self.node.clone(), self.accounts.of(caller));
        let request = request.map(|body| meter::request(body, &account, MAX_REQUEST_LEN));
        Box::pin(async move {
            let turn = account.calls.clone().acquire_owned().await;
            if !account.has_room() {
                return Ok(meter::overdrawn().into_http());
            }
            // Work on other threads outlives a cancelled call, and must keep its turn.
            let call = serve(node, account.clone(), request);
            let Ok((response, _)) = tokio::spawn(async { (call.await, turn) }).await else {
                return Ok(Status::unavailable("stopping").into_http());
            };
            let response = response?;
            Ok(response.map(|body| meter::response(body, account.clone())))
        })
    }

    fn turn_away(&self, caller: &Caller) -> Answer {
        self.strangers.record(&self.node, caller);
        refuse(Status::permission_denied(match &caller.identity {
            Ok(_) => "this identity is not enrolled".into(),
            Err(why) => format!("{}{why}", quorate_wire::spiffe::REFUSAL),
        }))
    }
}

impl Router for Routes {
    fn identify(&self, credentials: &Credentials) -> Result<IdentityKey, String> {
        match credentials {
            Credentials::Key(key) => Ok(*key),
            Credentials::Svid(svid) => svid.verify(&self.node.catalog.current()),
        }
    }

    fn standing(&self, caller: &Caller) -> Standing {
        match self.role(caller) {
            Role::Client(identity) => {
                Standing::Client(self.accounts.of(identity).connections.clone())
            }
            Role::Node(_, identity) => {
                Standing::Node(self.accounts.of(identity).connections.clone())
            }
            _ => Standing::Stranger,
        }
    }

    fn catalog_changes(&self) -> Option<watch::Receiver<Arc<Catalog>>> {
        Some(self.node.catalog.subscribe())
    }

    fn route(&self, caller: &Caller, request: Request<Incoming>) -> Answer {
        let node = self.node.clone();
        let history = |identity, last_sequence, request| {
            self.in_turn(identity, request, move |node, _, request| {
                let server = HistoryServer::new(history::Service { node, last_sequence });
                server.max_decoding_message_size(history::MAX_REQUEST_LEN).call(request)
            })
        };
        let (service, role) = (service_name(&request), self.role(caller));
        if let Role::Client(identity) | Role::Node(_, identity) = role
            && !self.accounts.of(identity).has_room()
        {
            return refuse(meter::overdrawn());
        }
        match (service, role) {
            (keys_server::SERVICE_NAME, Role::Client(identity)) => {
                let is_loan = request.uri().path().ends_with("/Lend");
                let max_len = if is_loan { MAX_USE_REQUEST_LEN } else { MAX_SIGN_REQUEST_LEN };
                let account = self.accounts.of(identity);
                let request = request.map(|body| meter::request(body, &account, max_len));
                KeysServer::new(keys::Service { node, account })
                    .max_decoding_message_size(max_len)
                    .call(request)
            }
            (control_server::SERVICE_NAME, Role::Client(identity)) => {
                self.in_turn(identity, request, |node, account, request| {
                    let server = ControlServer::new(control::Service { node, account });
                    server.max_decoding_message_size(MAX_REQUEST_LEN).call(request)
                })
            }
            (peer_server::SERVICE_NAME, Role::Node(from, identity)) => {
                let (backlog, account) = (self.backlogs.of(from), self.accounts.of(identity));
                let request = request.map(|body| meter::request(body, &account, MAX_REQUEST_LEN));
                let server = PeerServer::new(peer::Service { node, from, identity, backlog });
                server.max_decoding_message_size(MAX_REQUEST_LEN).call(request)
            }
            (history_server::SERVICE_NAME, Role::Client(identity) | Role::Node(_, identity)) => {
                history(identity, u64::MAX, request)
            }
            (renewals_server::SERVICE_NAME, Role::Client(identity) | Role::Node(_, identity)) => {
                self.in_turn(identity, request, |node, account, request| {
                    let server = RenewalsServer::new(renewals::Service { node, account });
                    server.max_decoding_message_size(renewals::MAX_REQUEST_LEN).call(request)
                })
            }
            // It must hear of its removal in order to erase its shares.
            (history_server::SERVICE_NAME, Role::FormerNode { identity, until }) => {
                history(identity, until, request)
            }
            (welcome_server::SERVICE_NAME, _) => {
                refuse(Status::already_exists("the node already belongs to a cluster"))
            }
            _ => self.turn_away(caller),
        }
    }
}

fn service_name<B>(request: &Request<B>) -> &str {
    request.uri().path().split('/').nth(1).unwrap_or_default()
}
