//! The data path: checks each request and queues its arithmetic.

use std::sync::Arc;
use std::time::{Duration, Instant};

use prost::Message;
use quorate_catalog::{Catalog, Key, KeyState, PublicKey, Reach, Terms};
use quorate_engines::HsmTask;
use quorate_protocol::{KeyId, SharingId, rsa};
use quorate_wire::pb::use_request::Input;
use quorate_wire::pb::{self, Operation, Refusal};
use quorate_wire::{IdentityKey, MAX_USE_REQUEST_LEN, unix_time};
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status, Streaming};

use super::loan::Loan;
use crate::account::Account;
use crate::reply::Reply;
use crate::shares::{Loaded, Share, Shares};
use crate::signing::SigningHandler;
use crate::work::{Task, Work};
use crate::workers::{Job, JobKind};
use crate::{DRAIN, Node, audit, resident, signed};

/// What a request is charged beside its own length.
const REQUEST_BYTES: usize = 1 << 10;
/// Replies that one stream may leave unread before we stop reading its requests.
const UNREAD_REPLIES: usize = 4096;
/// The most replies to signing steps that a caller may leave unread. They can be far longer than
/// partial results.
const UNREAD_STEPS: usize = 256;
/// A longer message to sign is read by a worker, so that it does not hold up its stream.
const QUICK_MESSAGE_LEN: usize = 16 << 10;

type Requests = Streaming<pb::UseRequest>;
type Replies = BoxStream<pb::UseReply>;

/// The `Keys` service, for one client.
#[derive(Clone)]
pub(super) struct Service {
    pub(super) node: Arc<Node>,
    pub(super) account: Arc<Account>,
}

#[tonic::async_trait]
impl pb::keys_server::Keys for Service {
    type UseStream = Replies;
    type SignStream = Replies;
    type LendStream = Replies;

    async fn r#use(&self, requests: Request<Requests>) -> Result<Response<Replies>, Status> {
        let node = self.node.clone();
        Ok(self.serve(requests, UNREAD_REPLIES, move |key, request, deadline, mut reply| {
            let input_len = request.input.as_ref().map_or(0, Input::encoded_len);
            if input_len > MAX_USE_REQUEST_LEN {
                return reply.refuse(Refusal::Malformed);
            }
            reply.entry.use_id = audit::use_id(&request);
            let checked = match &request.input {
                Some(Input::RsaSign(parts)) => {
                    signed::check_rsa(key, parts, request.message.as_ref(), reply)
                }
                _ => Some(reply),
            };
            let Some(reply) = checked else { return };
            if key.is_resident() {
                return serve_resident(&node, key, request.input, deadline, reply);
            }
            match work(key, &node.epochs.shares(), request) {
                Ok(work) => {
                    if let Some(reply) = reply.count(uses(key, &work.task)) {
                        node.workers.submit(Job { kind: JobKind::Partial(work), deadline, reply });
                    }
                }
                Err(refusal) => reply.refuse(refusal),
            }
        }))
    }

    async fn sign(&self, requests: Request<Requests>) -> Result<Response<Replies>, Status> {
        let handler = SigningHandler::open(self.node.clone(), self.account.caller);
        Ok(self.serve(requests, UNREAD_STEPS, move |key, request, deadline, reply| {
            match request.input {
                Some(Input::Signing(step)) => {
                    let message = request.message.as_ref();
                    handler.serve(key, &step, message, request.audit_salt, deadline, reply)
                }
                _ => reply.refuse(Refusal::Malformed),
            }
        }))
    }

    async fn lend(&self, requests: Request<Requests>) -> Result<Response<Replies>, Status> {
        let loan = Loan::open(self.node.clone(), self.account.caller);
        let handle = move |catalog: &Catalog, request, deadline, reply| {
            loan.serve(catalog, request, deadline, reply);
        };
        Ok(self.receive(requests, UNREAD_REPLIES, |_| Operation::Lend, handle))
    }
}

impl Service {
    /// Gives `handle` each request that the caller is entitled to make.
    fn serve(
        &self,
        requests: Request<Requests>,
        max_unread: usize,
        handle: impl Fn(&Arc<Key>, pb::UseRequest, Instant, Reply) + Send + Sync + 'static,
    ) -> Response<Replies> {
        let (caller, node, handle) = (self.account.caller, self.node.clone(), Arc::new(handle));
        let handle = move |key: &Arc<Key>, request: pb::UseRequest, deadline, reply| {
            if message_len(key, &request) <= QUICK_MESSAGE_LEN {
                return handle(key, request, deadline, reply);
            }
            let (handle, key) = (handle.clone(), key.clone());
            let kind =
                JobKind::Alone(Box::new(move |reply| handle(&key, request, deadline, reply)));
            node.workers.submit(Job { kind, deadline, reply });
        };
        self.receive(
            requests,
            max_unread,
            operation,
            move |catalog, request, deadline, mut reply| {
                let id = KeyId::try_from(&request.key[..]).ok().filter(|_| request.input.is_some());
                let key = id.and_then(|id| catalog.keys.get(&id));
                (reply.entry.key, reply.entry.version) =
                    key.map(|key| (key.name.clone(), key.version)).unzip();
                match admit(catalog, caller, key, reply.operation) {
                    _ if id.is_none() => reply.refuse(Refusal::Malformed),
                    Ok(_) if reply.in_flight.is_none() => reply.refuse(Refusal::Busy),
                    Ok((key, reach, terms)) => {
                        let (rate, policy) = (terms.rate.map(|rate| (reach, rate)), terms.only);
                        handle(key, request, deadline, Reply { rate, policy, ..reply })
                    }
                    Err(refusal) => reply.refuse(refusal),
                }
            },
        )
    }

    /// Gives `handle` each request, with its deadline and a place for its reply.
    fn receive(
        &self,
        requests: Request<Requests>,
        max_unread: usize,
        operation: fn(&pb::UseRequest) -> Operation,
        handle: impl Fn(&Catalog, pb::UseRequest, Instant, Reply) + Send + 'static,
    ) -> Response<Replies> {
        let (Self { node, account }, mut requests) = (self.clone(), requests.into_inner());
        let (replies, stream) = mpsc::channel(max_unread);
        tokio::spawn(async move {
            while let Ok(place) = replies.clone().reserve_owned().await {
                account.room().await;
                let request = match requests.message().await {
                    Ok(Some(request)) => request,
                    Ok(None) => return,
                    Err(malformed) => return drop(place.send((Err(malformed), account.charge(0)))),
                };
                // Read anew for each request, so that a revocation bites on open streams too.
                let (catalog, operation) = (node.catalog.current(), operation(&request));
                let entry = audit::request(&catalog, account.caller, operation.word(), "ok");
                let reply = Reply {
                    id: request.id,
                    catalog_sequence: catalog.sequence,
                    place,
                    charge: account.charge(REQUEST_BYTES + request.encoded_len()),
                    audit: node.audit.clone(),
                    operation,
                    entry,
                    rate: None,
                    policy: None,
                    issued: None,
                    is_use: false,
                    arrived: Instant::now(),
                    in_flight: DRAIN.admit(),
                };
                let deadline = reply.arrived + Duration::from_millis(request.timeout_ms.into());
                handle(&catalog, request, deadline, reply);
            }
        });
        Response::new(Box::pin(ReceiverStream::new(stream).map(|(reply, _)| reply)))
    }
}

fn operation(request: &pb::UseRequest) -> Operation {
    match request.input {
        Some(Input::RsaSign(_) | Input::Signing(_)) => Operation::Sign,
        Some(Input::RsaDecrypt(_)) => Operation::Decrypt,
        Some(Input::Derive(_)) => Operation::Derive,
        Some(Input::Oprf(_)) => Operation::Oprf,
        Some(Input::Storage(_)) => Operation::Storage,
        Some(Input::Unlock(_)) => Operation::Unlock,
        None => Operation::Unspecified,
    }
}

/// About how long the whole message in a request is. Ed25519 has its own in the step.
fn message_len(key: &Key, request: &pb::UseRequest) -> usize {
    match (&request.message, &request.input) {
        (_, Some(Input::Signing(step))) if !key.is_for_ecdsa() => step.len(),
        (Some(message), _) => message.bytes.len(),
        (None, _) => 0,
    }
}

/// The key, and the caller's grant.
type Admission<'a> = (&'a Arc<Key>, Reach, Terms);

fn admit<'a>(
    catalog: &Catalog,
    caller: IdentityKey,
    key: Option<&'a Arc<Key>>,
    operation: Operation,
) -> Result<Admission<'a>, Refusal> {
    let key = key.filter(|key| key.state == KeyState::Active).ok_or(Refusal::UnknownKey)?;
    let (reach, terms) =
        catalog.grant_for(caller, key, operation, unix_time()).ok_or(Refusal::Denied)?;
    if !key.uses.contains(operation) {
        return Err(Refusal::WrongUse);
    }
    if key.is_retired(unix_time()) {
        return Err(Refusal::Retired);
    }
    Ok((key, reach, terms))
}

fn serve_resident(
    node: &Node,
    key: &Arc<Key>,
    input: Option<Input>,
    deadline: Instant,
    reply: Reply,
) {
    let task = input.and_then(|input| match (key.public.as_rsa(), input) {
        (Some(public), input @ Input::RsaDecrypt(_)) => {
            Some((1, HsmTask::Decrypt(rsa_block(public, input)?)))
        }
        (Some(public), input) => Some((1, HsmTask::Sign(rsa_block(public, input)?))),
        (None, input) => points(input).map(|it| (uses_of_points(key, &it), HsmTask::Multiply(it))),
    });
    let Some((uses, task)) = task else { return reply.refuse(Refusal::Malformed) };
    if let Some(reply) = reply.count(uses) {
        resident::submit(node, key, task, deadline, reply);
    }
}

fn uses(key: &Key, task: &Task) -> u32 {
    if let Task::Curve(_, points) = task { uses_of_points(key, points) } else { 1 }
}

/// A node cannot tell the point that checks a batch from the others, so it lets one go uncounted.
/// Unwrapping sends none.
fn uses_of_points(key: &Key, points: &[u8]) -> u32 {
    let Some(curve) = key.public.curve() else { return 1 };
    let checks = usize::from(!key.uses.contains(Operation::Storage));
    (points.len() / curve.point_len()).saturating_sub(checks).max(1) as u32
}

fn work(key: &Key, shares: &Shares, request: pb::UseRequest) -> Result<Work, Refusal> {
    let named = Some(&request.sharing[..]).filter(|named| !named.is_empty());
    let named = named.map(SharingId::try_from).transpose().map_err(|_| Refusal::Malformed)?;
    let share = shares.find(key, named).ok_or(Refusal::NoShare)?.clone();
    let task = request.input.and_then(|input| task(&key.public, &share, input, request.prove));
    Ok(Work { task: task.ok_or(Refusal::Malformed)?, share: Some(share), prove: request.prove })
}

/// A node that has a whole RSA key answers with the result itself, unless it must prove a partial.
fn task(key: &PublicKey, share: &Share, input: Input, prove: bool) -> Option<Task> {
    match (&share.secret, input) {
        (Loaded::Rsa(secret), input) => {
            let block = rsa_block(key.as_rsa()?, input)?;
            Some(match share.whole.as_ref().filter(|_| !prove) {
                Some(whole) => Task::Root(whole.clone(), block),
                None => Task::Rsa(secret.clone(), block),
            })
        }
        (Loaded::Curve(share), input) => Some(Task::Curve(share.clone(), points(input)?)),
    }
}

fn points(input: Input) -> Option<Vec<u8>> {
    match input {
        Input::Derive(points)
        | Input::Oprf(points)
        | Input::Storage(points)
        | Input::Unlock(points) => Some(points),
        Input::RsaSign(_) | Input::RsaDecrypt(_) | Input::Signing(_) => None,
    }
}

pub(super) fn rsa_block(key: &rsa::PublicKey, input: Input) -> Option<rsa::Block> {
    match input {
        Input::RsaSign(parts) => {
            let (hash, digest, padding) = parts.into_parts()?;
            key.signature_block(hash, &digest, &padding).ok()
        }
        Input::RsaDecrypt(blinded) => key.blinded_block(&blinded).ok(),
        _ => None,
    }
}
