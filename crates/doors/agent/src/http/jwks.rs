//! The JSON Web Key Set of a signing key, for those who verify its tokens.

use std::time::Duration;

use axum::http::header::{CACHE_CONTROL, CONNECTION};
use axum::http::{HeaderValue, StatusCode};
use axum::response::Response;
use quorate_client::{Client, Operations};

use super::Config;
use super::bearer::Bearer;
use super::refusal::{Refusal, json};
use crate::JwkSet;
use crate::catalog_sync::CatalogSync;
use crate::current::Current;

/// Far below the delay of a rotation, so that a cache has the next version before it signs.
const CACHING: &str = "max-age=60";
const MIN_SYNC_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Jwks {
    client: Client,
    config: Current<Config>,
    catalog_sync: CatalogSync,
}

impl Jwks {
    pub(super) fn new(client: Client, config: Current<Config>) -> Self {
        Self { client, config, catalog_sync: CatalogSync::at_most_every(MIN_SYNC_INTERVAL) }
    }

    /// Answers from the latest catalog, or while the nodes are down from the agent's copy. It checks
    /// for a token only if the key is not among the `jwks_keys`.
    pub(super) async fn respond(
        &self,
        name: &str,
        bearer: impl FnOnce() -> Result<Bearer, Refusal>,
    ) -> Result<Response, Refusal> {
        let is_public = self.config.borrow().jwks_keys.contains(name);
        if !is_public {
            bearer()?.key::<Refusal>(&self.client, name).await?;
        }
        self.catalog_sync.catch_up(&self.client).await;
        let known = self.client.known_keys();
        let key = known.named(name).filter(|key| key.uses().overlaps(Operations::SIGN));
        let key = key.ok_or_else(|| {
            Refusal::new(StatusCode::NOT_FOUND, "there is no such signing key", "check the name")
        })?;
        let mut response = json(&JwkSet::of(known.versions(key.id())));
        response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static(CACHING));
        if is_public {
            // The door soon drops a connection that shows no token, perhaps during its next request.
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok(response)
    }
}
