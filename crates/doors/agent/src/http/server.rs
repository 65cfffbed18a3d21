//! Serves HTTP/1.1 for a door, with limits on connections, time and memory.

use std::convert::Infallible;
use std::io;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::Response;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use quorate_monitor::{Admission, Limits, Pool, Source};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;

use super::refusal::Refusal;
use crate::budget::Lease;
use crate::monitor::Visit;

/// How long a caller gets for the next request's headers, for a body, and to read more of a reply.
pub(crate) const IO_TIMEOUT: Duration = Duration::from_secs(30);
/// Anyone can connect, so a caller gets this long for its handshake, and again to show a token.
const STRANGER_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_HEADERS_LEN: usize = 16 << 10;
const MAX_TLS_BUFFER_LEN: usize = 16 << 10;

/// The connections of the HTTP door and the AWS KMS door, at up to 80 KiB each with TLS.
/// `docs/operate/deployment.md` adds these up with the agent's other memory.
static CONNECTIONS: Pool = Pool::new(Limits { strangers: 768, all: 768 });

/// A door that speaks HTTP.
pub(crate) trait Service: Send + Sync + 'static {
    /// What the log calls it.
    const NAME: &'static str;
    /// Its label `door` in the metrics.
    const LABEL: &'static str;
    /// How many of its pool's connections each of this door's counts as.
    const WEIGHT: usize = 1;

    fn pool() -> &'static Pool {
        &CONNECTIONS
    }

    /// Asked for each connection, so that new ones follow a reload.
    fn tls(&self) -> Option<TlsAcceptor>;

    fn respond(
        &self,
        request: Request,
        exchange: &Arc<Exchange>,
    ) -> impl Future<Output = Response> + Send;

    /// Puts a refusal of the server's into the door's own protocol.
    fn refuse(refusal: Refusal) -> Response;
}

/// The other end of a connection.
#[derive(Clone)]
pub(crate) struct Peer {
    /// An IPv4 address is never mapped into IPv6.
    pub(crate) address: IpAddr,
    pub(crate) source: Source,
    /// A connection that is not admitted ends after [`STRANGER_TIMEOUT`].
    pub(crate) admission: Admission,
}

/// One request, as its handler sees it.
pub(crate) struct Exchange {
    pub(crate) peer: Peer,
    /// The request's memory. It goes with the reply, and so lasts until that has been sent.
    leases: Mutex<Vec<Lease>>,
}

struct Reply {
    bytes: Bytes,
    _exchange: Arc<Exchange>,
}

pub(crate) async fn serve<S: Service>(listener: TcpListener, service: S) -> Infallible {
    let service = Arc::new(service);
    let greet = |stream, source, admission| greet(stream, service.clone(), source, admission);
    S::pool().accept(S::NAME, &listener, S::WEIGHT, greet).await
}

async fn greet(
    stream: TcpStream,
    service: Arc<impl Service>,
    source: Source,
    admission: Admission,
) -> io::Result<()> {
    let peer = Peer { address: stream.peer_addr()?.ip().to_canonical(), source, admission };
    stream.set_nodelay(true)?;
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(IO_TIMEOUT));
    let stream = Box::pin(stream);
    let Some(tls) = service.tls() else { return converse(stream, service, peer).await };
    let handshake = tls.accept_with(stream, |it| it.set_buffer_limit(Some(MAX_TLS_BUFFER_LEN)));
    converse(timeout(STRANGER_TIMEOUT, handshake).await??, service, peer).await
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    service: Arc<impl Service>,
    peer: Peer,
) -> io::Result<()> {
    let service = service_fn(|request| Box::pin(respond(request, service.clone(), peer.clone())));
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IO_TIMEOUT)
        .max_buf_size(MAX_HEADERS_LEN)
        // Otherwise a reply is copied into a buffer that the connection keeps.
        .writev(true)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = std::pin::pin!(connection);
    let ended = match timeout(STRANGER_TIMEOUT, &mut connection).await {
        Err(_) if peer.admission.is_granted() => connection.await,
        ended => ended?,
    };
    ended.map_err(io::Error::other)
}

async fn respond<S: Service>(
    request: Request<Incoming>,
    service: Arc<S>,
    peer: Peer,
) -> Result<Response, axum::Error> {
    let Some(visit) = Visit::begin(S::LABEL) else {
        return Ok(S::refuse(unavailable("the agent is stopping")));
    };
    let exchange = Arc::new(Exchange { peer, leases: Mutex::default() });
    let response = service.respond(request.map(Body::new), &exchange).await;
    visit.note(response.status().is_success());
    let (head, body) = response.into_parts();
    let reply = Reply { bytes: to_bytes(body, usize::MAX).await?, _exchange: exchange };
    Ok(Response::from_parts(head, Body::from(Bytes::from_owner(reply))))
}

fn unavailable(why: &str) -> Refusal {
    Refusal::new(StatusCode::SERVICE_UNAVAILABLE, why, "try again")
}

impl Exchange {
    pub(crate) async fn reserve(&self, lease: impl Future<Output = Lease>) -> Result<(), Refusal> {
        let lease = timeout(IO_TIMEOUT, lease).await;
        let lease = lease.map_err(|_| unavailable("other requests hold the agent's memory"))?;
        self.leases.lock().unwrap().push(lease);
        Ok(())
    }
}

impl AsRef<[u8]> for Reply {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
