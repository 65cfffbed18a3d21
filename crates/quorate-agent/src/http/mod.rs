//! The HTTP door: the transparent proxy of section 5.2 of the oblivious-KMS paper.
//!
//! A caller sends blinded points and gets one answer, as from a server with the whole key.
//! `openapi.json` describes it.

mod batches;
mod bearer;
mod refusal;
mod routes;
pub(crate) mod transit;

use std::convert::Infallible;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::response::IntoResponse;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper::{Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use quorate_client::{Client, Home, HttpSettings, KeyList};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tracing::info;

use self::refusal::Refusal;
use crate::monitor::Visit;
use crate::{Error, Tokens};

/// How long a caller gets for the next request's headers, and for a body.
const PATIENCE: Duration = Duration::from_secs(30);
/// Anyone can connect, so a caller gets this long for its handshake, and again to show a token.
const STRANGER_PATIENCE: Duration = Duration::from_secs(5);
const MAX_HEADERS_LEN: usize = 16 << 10;

pub(crate) struct Listener {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    transit_keys: KeyList,
}

/// The other end of one connection.
#[derive(Default)]
struct Caller {
    has_token: AtomicBool,
}

pub(crate) async fn listen(settings: HttpSettings, home: &Home) -> Result<Listener, Error> {
    let (address, within) = (settings.listen, |path| home.dir().join(path));
    let tls = match (settings.certificate.map(within), settings.key.map(within)) {
        (Some(certificate), Some(key)) => Some(acceptor(&certificate, &key)),
        (None, None) if address.ip().is_loopback() => None,
        (None, None) => Some(Err(format!("{address} is not loopback, so it needs TLS"))),
        _ => Some(Err("TLS takes both `certificate` and `key`".into())),
    };
    let tls = tls.transpose().map_err(Error::HttpSettings)?;
    let socket = TcpListener::bind(address).await.map_err(|it| Error::ListenHttp(address, it))?;
    info!("the HTTP door is open on {address}");
    Ok(Listener { socket, tls, transit_keys: settings.transit_keys })
}

fn acceptor(certificate: &Path, key: &Path) -> Result<TlsAcceptor, String> {
    let about = |path: &Path, why: &dyn std::fmt::Display| format!("{}: {why}", path.display());
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain: Vec<_> = chain.map_err(|error| about(certificate, &error))?;
    // The parser's own message may quote a line of the key.
    let private = PrivateKeyDer::from_pem_file(key).map_err(|error| match error {
        rustls::pki_types::pem::Error::Io(error) => about(key, &error),
        _ => about(key, &"it holds no private key"),
    })?;
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&[&rustls::version::TLS13])
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, private));
    Ok(Arc::new(config.map_err(|error| about(certificate, &error))?).into())
}

impl Listener {
    pub(crate) async fn serve(self, client: Client, tokens: Tokens) -> Infallible {
        let router = routes::router(client, tokens, self.transit_keys.clone());
        let accept = async || {
            let (stream, _) = self.socket.accept().await?;
            let (router, tls) = (router.clone(), self.tls.clone());
            Ok(async move {
                stream.set_nodelay(true)?;
                match tls {
                    Some(tls) => {
                        converse(timeout(STRANGER_PATIENCE, tls.accept(stream)).await??, router)
                            .await
                    }
                    None => converse(stream, router).await,
                }
            })
        };
        crate::accept::forever("HTTP", accept).await
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, router: Router) -> io::Result<()> {
    let (router, caller) = (TowerToHyperService::new(router), Arc::<Caller>::default());
    let service = service_fn(|mut request| {
        Request::extensions_mut(&mut request).insert(caller.clone());
        let visit = Visit::begin("http").map(|visit| (visit, router.call(request)));
        async {
            let Some((visit, response)) = visit else {
                let refusal = Refusal::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "the agent is stopping",
                    "try again",
                );
                return Ok(refusal.into_response());
            };
            response.await.inspect(|response| visit.note(response.status().is_success()))
        }
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .max_buf_size(MAX_HEADERS_LEN)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = std::pin::pin!(connection);
    let ended = match timeout(STRANGER_PATIENCE, &mut connection).await {
        Err(_) if caller.has_token.load(Ordering::Relaxed) => connection.await,
        ended => ended?,
    };
    ended.map_err(io::Error::other)
}
