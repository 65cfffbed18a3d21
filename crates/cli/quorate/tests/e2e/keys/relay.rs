//! A server that takes a node's address and identity, and passes calls on to the real node.
//!
//! It may alter replies on the data path and in key generation, so the product needs no way to
//! misbehave.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hyper::body::Incoming;
use hyper::server::conn::http2::Builder;
use hyper_util::rt::{TokioExecutor, TokioIo};
use quorate_node::Config;
use quorate_wire::dial::Dialer;
use quorate_wire::pb::keys_server::{self, Keys, KeysServer};
use quorate_wire::pb::{Bytes, UseReply, UseRequest};
use quorate_wire::tls::{Acceptor, Credentials};
use quorate_wire::{IdentityKey, MAX_SIGN_REPLY_LEN};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio_stream::{Stream, StreamExt};
use tonic::body::Body;
use tonic::codegen::{BoxFuture, BoxStream, Service};
use tonic::server::Grpc;
use tonic::{Request, Response, Status, Streaming};
use tonic_prost::ProstCodec;

use super::raw::{RUNTIME, dialer, identity};
use crate::harness::{Cluster, free_port};

const CALLERS: [&str; 6] =
    ["dev/admin", "dev/agent", "dev/node-1", "dev/node-2", "dev/node-3", "dev/node-4"];

pub(crate) struct Relay {
    state: Arc<Mutex<State>>,
    server: JoinHandle<()>,
}

#[derive(Default)]
struct State {
    conduct: Conduct,
    traffic: Traffic,
}

#[derive(Clone, Copy, Default)]
pub(crate) enum Conduct {
    #[default]
    Faithful,
    Silent,
    Slow(Duration),
    Alters(fn(&mut UseReply)),
    SlowAndAlters(Duration, fn(&mut UseReply)),
    AltersGeneration(fn(&mut Vec<u8>)),
    /// Lets no change reach Raft.
    Stalls,
}

/// What the real node received and sent.
#[derive(Default)]
pub(crate) struct Traffic {
    pub(crate) requests: Vec<UseRequest>,
    pub(crate) replies: Vec<UseReply>,
}

impl Relay {
    /// Restarts `node` on another port, and listens on its old one.
    pub(crate) fn before(cluster: &mut Cluster, node: &str) -> Self {
        let folder = format!("dev/{node}");
        let mut config = Config::read(&cluster.path(&folder)).unwrap();
        config.listen = format!("127.0.0.1:{}", free_port());
        cluster.kill(node);
        quorate_fs::write_toml(
            &cluster.path(&folder).join("node.toml"),
            &config,
            quorate_fs::PUBLIC,
        )
        .unwrap();
        cluster.start_again(node);

        let state = Arc::<Mutex<State>>::default();
        let proxy = |caller| {
            let node = Arc::new(dialer(cluster, caller, node));
            (identity(cluster, caller).key(), Proxy { node, state: state.clone() })
        };
        let callers = CALLERS.into_iter().filter(|caller| cluster.path(caller).exists());
        let proxies = Arc::new(callers.map(proxy).collect::<HashMap<_, _>>());
        let acceptor = Acceptor::new(&identity(cluster, &folder));
        let listener = RUNTIME.block_on(TcpListener::bind(&config.advertise)).unwrap();
        let server = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                // Nagle's delay would make callers take the node for slow, and avoid it.
                socket.set_nodelay(true).unwrap();
                connections.spawn(converse(socket, acceptor.clone(), proxies.clone()));
            }
        });
        Self { state, server }
    }

    pub(crate) fn behave(&self, conduct: Conduct) {
        self.state.lock().unwrap().conduct = conduct;
    }

    /// The traffic since the last call.
    pub(crate) fn take_traffic(&self) -> Traffic {
        std::mem::take(&mut self.state.lock().unwrap().traffic)
    }

    pub(crate) fn was_asked(&self) -> bool {
        !self.take_traffic().requests.is_empty()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn converse(
    socket: TcpStream,
    acceptor: Acceptor,
    proxies: Arc<HashMap<IdentityKey, Proxy>>,
) {
    let Ok((stream, Credentials::Key(caller))) = acceptor.accept(socket).await else { return };
    let service = hyper::service::service_fn(|request| proxies[&caller].clone().route(request));
    let _ =
        Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service).await;
}

/// Calls the real node with the identity of one caller.
#[derive(Clone)]
struct Proxy {
    node: Arc<Dialer>,
    state: Arc<Mutex<State>>,
}

impl Proxy {
    async fn route(
        self,
        request: hyper::Request<Incoming>,
    ) -> Result<hyper::Response<Body>, Box<dyn std::error::Error + Send + Sync>> {
        if request.uri().path().contains(keys_server::SERVICE_NAME) {
            return Ok(KeysServer::new(self).call(request).await?);
        }
        if request.uri().path().ends_with("/Propose")
            && matches!(self.state.lock().unwrap().conduct, Conduct::Stalls)
        {
            return std::future::pending().await;
        }
        // Any answer counts, and one from further away would make callers avoid the node.
        if request.uri().path().ends_with("/Ping") {
            return Ok(Status::unimplemented("").into_http());
        }
        if request.uri().path().ends_with("/Generate") {
            return Ok(Grpc::new(ProstCodec::default()).unary(self, request).await);
        }
        Ok(self.node.connection().await?.call(request.map(Body::new)).await?.map(Body::new))
    }
}

#[tonic::async_trait]
impl Keys for Proxy {
    type UseStream = BoxStream<UseReply>;
    type SignStream = BoxStream<UseReply>;
    type LendStream = BoxStream<UseReply>;

    async fn r#use(
        &self,
        requests: Request<Streaming<UseRequest>>,
    ) -> Result<Response<Self::UseStream>, Status> {
        Ok(self.outward(self.node.keys().await?.r#use(self.inward(requests)).await?))
    }

    async fn sign(
        &self,
        requests: Request<Streaming<UseRequest>>,
    ) -> Result<Response<Self::SignStream>, Status> {
        let mut keys = self.node.keys().await?.max_decoding_message_size(MAX_SIGN_REPLY_LEN);
        Ok(self.outward(keys.sign(self.inward(requests)).await?))
    }

    async fn lend(
        &self,
        requests: Request<Streaming<UseRequest>>,
    ) -> Result<Response<Self::LendStream>, Status> {
        Ok(self.outward(self.node.keys().await?.lend(self.inward(requests)).await?))
    }
}

impl Proxy {
    fn inward(
        &self,
        requests: Request<Streaming<UseRequest>>,
    ) -> impl Stream<Item = UseRequest> + use<> {
        let state = self.state.clone();
        requests.into_inner().map_while(Result::ok).map(move |request| {
            state.lock().unwrap().traffic.requests.push(request.clone());
            request
        })
    }

    fn outward(&self, replies: Response<Streaming<UseReply>>) -> Response<BoxStream<UseReply>> {
        let (state, replies) = (self.state.clone(), replies.into_inner().map_while(Result::ok));
        let replies = replies.then(move |reply| pass_on(state.clone(), reply));
        Response::new(Box::pin(replies.filter_map(|reply| reply.map(Ok))))
    }
}

/// A round of key generation.
impl tonic::server::UnaryService<Bytes> for Proxy {
    type Response = Bytes;
    type Future = BoxFuture<Response<Bytes>, Status>;

    fn call(&mut self, request: Request<Bytes>) -> Self::Future {
        let Self { node, state } = self.clone();
        Box::pin(async move {
            let mut reply =
                node.control().await?.generate(request.into_inner()).await?.into_inner();
            if let Conduct::AltersGeneration(alter) = state.lock().unwrap().conduct {
                alter(&mut reply.bytes);
            }
            Ok(reply.into())
        })
    }
}

async fn pass_on(state: Arc<Mutex<State>>, mut reply: UseReply) -> Option<UseReply> {
    let conduct = {
        let mut state = state.lock().unwrap();
        state.traffic.replies.push(reply.clone());
        state.conduct
    };
    match conduct {
        Conduct::Faithful | Conduct::AltersGeneration(_) | Conduct::Stalls => {}
        Conduct::Silent => return None,
        Conduct::Slow(delay) => tokio::time::sleep(delay).await,
        Conduct::Alters(alter) => alter(&mut reply),
        Conduct::SlowAndAlters(delay, alter) => {
            tokio::time::sleep(delay).await;
            alter(&mut reply);
        }
    }
    Some(reply)
}
