//! The Tang door, through which clevis binds disks and unlocks them.
//!
//! Tang has neither authentication nor TLS: its clients blind what they send, and check the
//! advertisement's signature.

mod limiter;
mod request;
mod settings;

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::extract::Request;
use axum::http::header::{CONNECTION, CONTENT_TYPE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use quorate_client::tang::{self, Point};
use quorate_client::{Client, Error, Key, Operations};
use quorate_monitor::{Limits, Pool, Source};
use quorate_rate::TokenBucket;
use quorate_wire::printable;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tracing::{info, warn};

use self::limiter::Limiter;
use self::request::Route;
pub(crate) use self::request::check as check_request;
pub use self::settings::TangSettings;
use crate::catalog_sync::CatalogSync;
use crate::current::Current;
use crate::http::refusal::Refusal;
use crate::http::server::{self, Exchange, Peer, Service};
use crate::storage::Storage;

pub(crate) const NAME: &str = "Tang door";
const MIN_SYNC_INTERVAL: Duration = Duration::from_millis(100);
/// The log takes this many refusals at once, and then one in each interval.
const LOG_BURST: u32 = 100;
const LOG_INTERVAL: Duration = Duration::from_secs(1);

struct Door {
    client: Client,
    settings: Current<TangSettings>,
    limiter: Mutex<Limiter>,
    /// One for the callers that were not admitted, so that a flood hides no other refusal.
    logged: [Mutex<TokenBucket<Instant>>; 2],
    catalog_sync: CatalogSync,
    storage: Storage<Refusal>,
}

pub(crate) async fn serve(
    listener: TcpListener,
    client: Client,
    settings: Current<TangSettings>,
) -> Infallible {
    let catalog_sync = CatalogSync::at_most_every(MIN_SYNC_INTERVAL);
    let storage = Storage::new(client.clone());
    let (limiter, logged) = Default::default();
    server::serve(listener, Door { client, settings, limiter, logged, catalog_sync, storage }).await
}

impl Service for Door {
    const NAME: &'static str = NAME;
    const LABEL: &'static str = "tang";

    /// Its callers show no right, so they may not take the places of those that do.
    fn pool() -> &'static Pool {
        static CONNECTIONS: Pool = Pool::new(Limits { strangers: 256, all: 256 });
        &CONNECTIONS
    }

    fn tls(&self) -> Option<TlsAcceptor> {
        None
    }

    async fn respond(&self, request: Request, exchange: &Arc<Exchange>) -> Response {
        let (peer, uri) = (&exchange.peer, request.uri().clone());
        let (refusal, logged) = match self.admit(peer) {
            Ok(()) => match self.answer(request, peer).await {
                Ok(response) => return closing(response),
                Err(refusal) => (refusal, &self.logged[0]),
            },
            Err(refusal) => (refusal, &self.logged[1]),
        };
        // clevis shows its user neither the status nor the body.
        if logged.lock().unwrap().allow(Instant::now(), LOG_INTERVAL, LOG_BURST) {
            let (path, Refusal { error, hint, .. }) = (printable(uri.path()), &refusal);
            warn!("the {NAME} has refused {} {path}: {error}; hint: {hint}", peer.address);
        }
        Self::refuse(refusal)
    }

    fn refuse(refusal: Refusal) -> Response {
        if refusal.status != StatusCode::GONE {
            return closing(refusal);
        }
        // The same whatever the reason, so that a stranger learns nothing of the cluster's keys.
        let (error, hint) = ("this door has no such key", "the agent's log says why");
        closing(Refusal::new(StatusCode::NOT_FOUND, error, hint))
    }
}

impl Door {
    async fn answer(&self, request: Request, peer: &Peer) -> Result<Response, Refusal> {
        let (head, body) = request.into_parts();
        let (name, route) = request::route(&head.method, head.uri.path())?;
        let body = request::read(body).await?;
        // The request has arrived, and the nodes may take longer than a stranger gets.
        peer.admission.grant();
        let (content_type, reply) = match route {
            Route::Advertise { signer } => {
                ("application/jose+json", self.advertise(name, signer).await?)
            }
            Route::Recover { version } => {
                let product = self.recover(name, version, &request::point(&body)?, peer).await?;
                ("application/jwk+json", tang::to_jwk(&product))
            }
        };
        Ok(([(CONTENT_TYPE, content_type)], reply).into_response())
    }

    fn admit(&self, peer: &Peer) -> Result<(), Refusal> {
        let settings = self.settings.borrow().clone();
        if !settings.admits(peer.address) {
            let error = format!("{} is in none of this door's networks", peer.address);
            return Err(Refusal::new(StatusCode::FORBIDDEN, error, "see `networks` in `[tang]`"));
        }
        // A /64 may be one stranger's, but inside the operator's networks it is a whole site's.
        let source =
            if settings.has_networks() { Source::Network(peer.address) } else { peer.source };
        if !self.limiter.lock().unwrap().allow(source, settings.rate(), Instant::now()) {
            let error = "this address has sent too many requests";
            return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, error, "try again later"));
        }
        Ok(())
    }

    /// A client binds a disk without trying to unlock it, so this offers only what would work.
    async fn advertise(&self, name: &str, signer: Option<&str>) -> Result<String, Refusal> {
        self.storage.confirm(&self.find(name, Some).await?).await?;
        let key = self.find(name, Some).await?;
        if key.granted_uses().is_empty() {
            return Err(Error::Denied { key: name.into(), wanted: Operations::UNLOCK }.into());
        }
        let advertisement = key.advertisement()?;
        match signer {
            Some(thumbprint) if !advertisement.is_signed_by(thumbprint) => {
                Err(no_key("that is not the signer of the latest advertisement"))
            }
            _ => Ok(advertisement.to_jws()),
        }
    }

    /// Callers share no batch, so that each has a line in the nodes' audit logs.
    async fn recover(
        &self,
        name: &str,
        thumbprint: &str,
        point: &Point,
        peer: &Peer,
    ) -> Result<Point, Refusal> {
        let version = |latest: Key| {
            let known = self.client.known_keys();
            known.versions(latest.id()).find(|key| key.has_thumbprint(thumbprint))
        };
        let key = self.find(name, version).await?;
        let product = key.unlock(point).await.map_err(|error| match error {
            Error::Curve(_) => request::malformed(error),
            _ => error.into(),
        })?;
        // The nodes see only the agent.
        info!("{} has unlocked with version {} of {name}", peer.address, key.version());
        Ok(product)
    }

    /// The version that `pick` chooses, given the latest of an unlock key that the door serves.
    async fn find(&self, name: &str, pick: impl Fn(Key) -> Option<Key>) -> Result<Key, Refusal> {
        if !self.settings.borrow().keys.contains(name) {
            return Err(no_key("the key is not among the `keys` of `[tang]`"));
        }
        let look = || {
            let latest = self.client.known_keys().named(name);
            let latest = latest.filter(|key| key.uses() == Operations::UNLOCK);
            pick(latest.ok_or_else(|| no_key("no unlock key has that name"))?)
                .ok_or_else(|| no_key("that version is retired, or was never this key's"))
        };
        if let Ok(key) = look() {
            return Ok(key);
        }
        self.catalog_sync.catch_up(&self.client).await;
        look()
    }
}

/// Only the log gets the reason.
fn no_key(why: &str) -> Refusal {
    Refusal::new(StatusCode::GONE, why, "compare the disk's binding with `quorate key show`")
}

/// No caller has shown a right, so none may keep a connection.
fn closing(reply: impl IntoResponse) -> Response {
    ([(CONNECTION, HeaderValue::from_static("close"))], reply).into_response()
}
