//! A connection to one node that is made again when it breaks.

mod cache;
mod race;
mod resolver;

use std::io;
use std::net::SocketAddr;
use std::sync::Mutex;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame, Incoming};
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper::http::{Request, Response, Uri};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::sync::OnceCell;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::{BoxFuture, Service};

pub use self::cache::AddressCache;
use self::race::race;
use self::resolver::Resolver;
use crate::pb::control_client::ControlClient;
use crate::pb::history_client::HistoryClient;
use crate::pb::keys_client::KeysClient;
use crate::pb::peer_client::PeerClient;
use crate::pb::renewals_client::RenewalsClient;
use crate::pb::welcome_client::WelcomeClient;
use crate::{Identity, IdentityKey, MAX_REPLY_LEN, MAX_REQUEST_LEN, MAX_USE_REPLY_LEN, tls};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long to look up a name with no cached address. The C library gives each of two dead name
/// servers 5 s.
const FIRST_LOOKUP_TIMEOUT: Duration = Duration::from_secs(12);
/// Within the limit for connecting, so that the error can name the cause.
const LOOKUP_TIMEOUT: Duration = Duration::from_millis(2500);
/// Pings find a connection whose packets vanish long before TCP would give it up.
const PING_INTERVAL: Duration = Duration::from_secs(3);
const PING_TIMEOUT: Duration = Duration::from_secs(4);
/// About the most that a stream keeps for a node that has stopped reading.
const MAX_SEND_BUFFER_LEN: usize = 256 << 10;
const ORIGIN: &str = "https://quorate";

/// The way to one node, which connects when first used and again after a break.
#[derive(Debug)]
pub struct Dialer {
    identity: Identity,
    address: String,
    pin: IdentityKey,
    cache: AddressCache,
    resolver: Resolver,
    first_lookup: OnceCell<()>,
    current: Mutex<Option<Connection>>,
    /// Held while connecting, so that callers who arrive together share one connection.
    connecting: tokio::sync::Mutex<()>,
}

impl Dialer {
    /// A dialer that shows `identity`, and accepts only the key `pin` at `address`.
    pub fn new(identity: &Identity, address: &str, pin: IdentityKey) -> Self {
        Self {
            identity: identity.clone(),
            address: address.to_owned(),
            pin,
            cache: AddressCache::default(),
            resolver: Resolver::default(),
            first_lookup: OnceCell::new(),
            current: Mutex::default(),
            connecting: tokio::sync::Mutex::default(),
        }
    }

    /// Uses and updates `cache` when it looks up the node's name.
    pub fn with_cache(self, cache: &AddressCache) -> Self {
        Self { cache: cache.clone(), ..self }
    }

    /// Waits for the name server, once, if no address is known. A caller with a short time limit
    /// does this before that limit starts.
    pub async fn resolve(&self) {
        let look_up = || async {
            if self.address.parse::<SocketAddr>().is_err()
                && self.cache.get(&self.address).is_empty()
            {
                Box::pin(self.resolver.prefetch(&self.address, FIRST_LOOKUP_TIMEOUT)).await;
            }
        };
        self.first_lookup.get_or_init(look_up).await;
    }

    /// Whether it dials this address and key, so that a change to the catalog leaves it good.
    pub fn reaches(&self, address: &str, pin: IdentityKey) -> bool {
        self.address == address && self.pin == pin
    }

    /// Makes the next call start with a new handshake. Calls under way finish first.
    pub fn hang_up(&self) {
        self.current.lock().unwrap().take();
    }

    /// A client of the node's `Keys` service, connecting if need be.
    pub async fn keys(&self) -> Result<KeysClient<Connection>, Status> {
        let client = KeysClient::with_origin(self.connection().await?, Uri::from_static(ORIGIN));
        Ok(client.max_decoding_message_size(MAX_USE_REPLY_LEN))
    }

    /// As [`Self::keys`], for one call. It sends `requests`, which are
    /// [encoded](crate::requests) already, in place of those that the call is given.
    pub async fn keys_sending(
        &self,
        requests: impl Stream<Item = Vec<u8>> + Send + 'static,
    ) -> Result<KeysClient<WithBody>, Status> {
        let connection = self.connection().await?;
        let frames = requests.map(|bytes| Ok::<_, Status>(Frame::data(Bytes::from(bytes))));
        let service = WithBody { connection, body: Body::new(StreamBody::new(frames)) };
        let client = KeysClient::with_origin(service, Uri::from_static(ORIGIN));
        Ok(client.max_decoding_message_size(MAX_USE_REPLY_LEN))
    }

    /// A client of the node's `Control` service, connecting if need be.
    pub async fn control(&self) -> Result<ControlClient<Connection>, Status> {
        let client = ControlClient::with_origin(self.connection().await?, Uri::from_static(ORIGIN));
        Ok(client.max_decoding_message_size(MAX_REPLY_LEN))
    }

    /// A client of the node's `History` service, connecting if need be.
    pub async fn history(&self) -> Result<HistoryClient<Connection>, Status> {
        let client = HistoryClient::with_origin(self.connection().await?, Uri::from_static(ORIGIN));
        Ok(client.max_decoding_message_size(MAX_REQUEST_LEN))
    }

    /// A client of the node's `Renewals` service, connecting if need be.
    pub async fn renewals(&self) -> Result<RenewalsClient<Connection>, Status> {
        let client =
            RenewalsClient::with_origin(self.connection().await?, Uri::from_static(ORIGIN));
        Ok(client.max_decoding_message_size(MAX_REPLY_LEN))
    }

    /// A client of the node's `Peer` service, connecting if need be.
    pub async fn peer(&self) -> Result<PeerClient<Connection>, Status> {
        let client = PeerClient::with_origin(self.connection().await?, Uri::from_static(ORIGIN));
        Ok(client.max_decoding_message_size(MAX_REQUEST_LEN))
    }

    /// A client of the `Welcome` service of a node that waits to be admitted.
    pub async fn welcome(&self) -> Result<WelcomeClient<Connection>, Status> {
        Ok(WelcomeClient::with_origin(self.connection().await?, Uri::from_static(ORIGIN)))
    }

    /// The open connection, or a new one.
    pub async fn connection(&self) -> Result<Connection, Status> {
        self.resolve().await;
        let connect = async {
            let _turn = self.connecting.lock().await;
            let open = self.current.lock().unwrap().clone().filter(|open| !open.0.is_closed());
            match open {
                Some(connection) => Ok(connection),
                // Boxed, or every future that may dial would carry a whole TLS handshake.
                None => Box::pin(self.connect()).await,
            }
        };
        within(CONNECT_TIMEOUT, async {
            connect.await.map_err(|error| Status::unavailable(format!("{}: {error}", self.address)))
        })
        .await
    }

    async fn connect(&self) -> io::Result<Connection> {
        let attempt = |address| tls::connect(&self.identity, address, self.pin);
        let stream = match self.address.parse() {
            Ok(address) => attempt(address).await?,
            Err(_) => {
                let lookup = self.resolver.take(&self.address, LOOKUP_TIMEOUT);
                let winner = race(self.cache.get(&self.address), lookup, attempt).await?;
                self.cache.put(&self.address, winner.address, winner.addresses);
                winner.connection
            }
        };
        let (sender, driver) = Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .max_send_buf_size(MAX_SEND_BUFFER_LEN)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(io::Error::other)?;
        tokio::spawn(driver);
        Ok(self.current.lock().unwrap().insert(Connection(sender)).clone())
    }
}

/// Whether a connection failed because something other than the node answered.
pub fn met_other_identity(status: &Status) -> bool {
    status.message().contains(tls::OTHER_IDENTITY_ANSWERS)
}

/// Gives a call a time limit.
pub async fn within<T>(
    limit: Duration,
    call: impl Future<Output = Result<T, Status>>,
) -> Result<T, Status> {
    let silence = |_| Status::deadline_exceeded("no answer in time");
    tokio::time::timeout(limit, call).await.map_err(silence)?
}

/// One HTTP/2 connection. Requests go straight onto it, with no buffering task in between.
#[derive(Clone, Debug)]
pub struct Connection(SendRequest<Body>);

impl Service<Request<Body>> for Connection {
    type Response = Response<Incoming>;
    type Error = hyper::Error;
    type Future = BoxFuture<Self::Response, Self::Error>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        Box::pin(self.0.send_request(request))
    }
}

/// A connection that has the body of its one call. Tonic would copy each request whole into a buffer,
/// and keep that for as long as the stream.
#[derive(Debug)]
pub struct WithBody {
    connection: Connection,
    body: Body,
}

impl Service<Request<Body>> for WithBody {
    type Response = Response<Incoming>;
    type Error = hyper::Error;
    type Future = BoxFuture<Self::Response, Self::Error>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Service::poll_ready(&mut self.connection, context)
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        *request.body_mut() = std::mem::take(&mut self.body);
        Service::call(&mut self.connection, request)
    }
}
