//! The HTTP door: the transparent proxy of section 5.2 of the oblivious-KMS paper.
//!
//! A caller sends blinded points and gets one answer, as from a server with the whole key.
//! `openapi.json` describes it.

mod bearer;
mod body;
mod jwks;
pub(crate) mod refusal;
mod routes;
pub(crate) mod server;
mod settings;
pub(crate) mod tls;
pub(crate) mod transit;

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use hyper::service::Service as _;
use hyper_util::service::TowerToHyperService;
use quorate_client::{Client, Home};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use self::refusal::Refusal;
use self::server::{Exchange, Service};
pub use self::settings::HttpSettings;
use crate::current::Current;
use crate::{AccessTokens, Error, KeyList};

pub(crate) const NAME: &str = "HTTP door";

pub(crate) struct Config {
    tls: Option<TlsAcceptor>,
    transit_keys: KeyList,
    jwks_keys: KeyList,
}

struct Door {
    router: Router,
    config: Current<Config>,
}

impl Config {
    pub(crate) fn new(settings: HttpSettings, home: &Home) -> Result<Self, Error> {
        let tls = tls::unless_loopback(home, settings.listen, settings.certificate, settings.key);
        let tls = tls.map_err(|why| Error::Tls("http", why))?;
        Ok(Self { tls, transit_keys: settings.transit_keys, jwks_keys: settings.jwks_keys })
    }
}

pub(crate) async fn serve(
    listener: TcpListener,
    client: Client,
    tokens: AccessTokens,
    config: Current<Config>,
) -> Infallible {
    let router = routes::router(client, tokens, config.clone());
    server::serve(listener, Door { router, config }).await
}

impl Service for Door {
    const NAME: &'static str = NAME;
    const LABEL: &'static str = "http";

    fn tls(&self) -> Option<TlsAcceptor> {
        self.config.borrow().tls.clone()
    }

    async fn respond(&self, mut request: Request, exchange: &Arc<Exchange>) -> Response {
        request.extensions_mut().insert(exchange.clone());
        let Ok(response) = TowerToHyperService::new(self.router.clone()).call(request).await;
        response
    }

    fn refuse(refusal: Refusal) -> Response {
        refusal.into_response()
    }
}
