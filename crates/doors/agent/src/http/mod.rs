//! The HTTP door: the transparent proxy of section 5.2 of the oblivious-KMS paper.
//!
//! A caller sends blinded points and gets one answer, as from a server with the whole key.
//! `openapi.json` describes it.

mod batches;
mod bearer;
mod body;
mod jwks;
mod refusal;
mod routes;
mod settings;
pub(crate) mod transit;

use std::convert::Infallible;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper::{Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use quorate_client::{Client, Home};
use quorate_monitor::{Admission, Limits};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;

use self::refusal::Refusal;
pub use self::settings::HttpSettings;
use crate::KeyList;
use crate::budget::Lease;
use crate::current::Current;
use crate::monitor::Visit;
use crate::{AccessTokens, Error};

/// How long a caller gets for the next request's headers, for a body, and to read more of a reply.
const IO_TIMEOUT: Duration = Duration::from_secs(30);
/// Anyone can connect, so a caller gets this long for its handshake, and again to show a token.
const STRANGER_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_HEADERS_LEN: usize = 16 << 10;
const MAX_TLS_BUFFER_LEN: usize = 16 << 10;
const LIMITS: Limits = Limits { strangers: 1024, all: 1024 };

pub(crate) struct Config {
    tls: Option<TlsAcceptor>,
    transit_keys: KeyList,
    jwks_keys: KeyList,
}

/// One request, as its handler sees it.
struct Exchange {
    admission: Admission,
    /// The request's memory. It goes with the reply, and so lasts until that has been sent.
    leases: Mutex<Vec<Lease>>,
}

struct Reply {
    bytes: Bytes,
    _exchange: Arc<Exchange>,
}

impl Config {
    pub(crate) fn new(settings: HttpSettings, home: &Home) -> Result<Self, Error> {
        let (address, within) = (settings.listen, |path| home.dir().join(path));
        let tls = match (settings.certificate.map(within), settings.key.map(within)) {
            (Some(certificate), Some(key)) => Some(acceptor(&certificate, &key)),
            (None, None) if address.ip().is_loopback() => None,
            (None, None) => Some(Err(format!("{address} is not loopback, so it needs TLS"))),
            _ => Some(Err("TLS takes both `certificate` and `key`".into())),
        };
        let tls = tls.transpose().map_err(Error::HttpSettings)?;
        Ok(Self { tls, transit_keys: settings.transit_keys, jwks_keys: settings.jwks_keys })
    }
}

fn acceptor(certificate: &Path, key: &Path) -> Result<TlsAcceptor, String> {
    let about = |path: &Path, why: &dyn std::fmt::Display| format!("{}: {why}", path.display());
    let read = |path| quorate_fs::read_text(path).map_err(|error| error.to_string());
    let text = read(certificate)?;
    let chain = CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>();
    let chain = chain.map_err(|error| about(certificate, &error))?;
    // The parser's own message may quote a line of the key.
    let private = PrivateKeyDer::from_pem_slice(read(key)?.as_bytes());
    let private = private.map_err(|_| about(key, &"it holds no private key"))?;
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&[&rustls::version::TLS13])
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, private));
    Ok(Arc::new(config.map_err(|error| about(certificate, &error))?).into())
}

pub(crate) async fn serve(
    listener: TcpListener,
    client: Client,
    tokens: AccessTokens,
    config: Current<Config>,
) -> Infallible {
    let router = routes::router(client, tokens, config.clone());
    let greet = |stream, _, admission| {
        greet(stream, config.borrow().tls.clone(), router.clone(), admission)
    };
    quorate_monitor::accept("HTTP door", &listener, LIMITS, greet).await
}

async fn greet(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    router: Router,
    admission: Admission,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(IO_TIMEOUT));
    let stream = Box::pin(stream);
    let Some(tls) = tls else { return converse(stream, router, admission).await };
    let handshake = tls.accept_with(stream, |it| it.set_buffer_limit(Some(MAX_TLS_BUFFER_LEN)));
    converse(timeout(STRANGER_TIMEOUT, handshake).await??, router, admission).await
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    router: Router,
    admission: Admission,
) -> io::Result<()> {
    let service =
        service_fn(|request| Box::pin(respond(request, router.clone(), admission.clone())));
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IO_TIMEOUT)
        .max_buf_size(MAX_HEADERS_LEN)
        // Otherwise a reply is copied into a buffer that the connection keeps.
        .writev(true)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = std::pin::pin!(connection);
    let ended = match timeout(STRANGER_TIMEOUT, &mut connection).await {
        Err(_) if admission.is_granted() => connection.await,
        ended => ended?,
    };
    ended.map_err(io::Error::other)
}

async fn respond(
    mut request: Request<Incoming>,
    router: Router,
    admission: Admission,
) -> Result<Response, axum::Error> {
    let Some(visit) = Visit::begin("http") else {
        return Ok(unavailable("the agent is stopping").into_response());
    };
    let exchange = Arc::new(Exchange { admission, leases: Mutex::default() });
    request.extensions_mut().insert(exchange.clone());
    let Ok(response) = TowerToHyperService::new(router).call(request).await;
    visit.note(response.status().is_success());
    let (head, body) = response.into_parts();
    let reply = Reply { bytes: to_bytes(body, usize::MAX).await?, _exchange: exchange };
    Ok(Response::from_parts(head, Body::from(Bytes::from_owner(reply))))
}

fn unavailable(why: &str) -> Refusal {
    Refusal::new(StatusCode::SERVICE_UNAVAILABLE, why, "try again")
}

impl Exchange {
    async fn reserve(&self, lease: impl Future<Output = Lease>) -> Result<(), Refusal> {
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
