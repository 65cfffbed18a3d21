//! The part of Vault's Transit API that its clients use. Unlike the rest of the HTTP door, it sees
//! plaintext.

mod encryption;
mod export;
mod failure;
mod fields;
pub(crate) mod fuzzing;
mod keys;
mod parameters;
mod route;
mod signing;
mod system;
mod verifying;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use quorate_client::{Client, Key};
use quorate_protocol::curve::MAX_BATCH;
use serde_json::{Value, json};
use tokio::time::timeout;

use self::failure::Failure;
use self::fields::{Fields, Parameters};
use self::parameters::Object;
use self::route::{Operation, Route};
use super::bearer::{Bearer, VAULT_TOKEN, token_in};
use super::refusal::json;
use super::{Config, Exchange};
use crate::AccessTokens;
use crate::budget;
use crate::catalog_sync::CatalogSync;
use crate::current::Current;
use crate::rotation::retry_if_rotated;
use crate::storage::Storage;

const MAX_BODY_LEN: usize = 4 << 20;
/// The time allowed for the work on a whole request. Vault's clients wait a minute.
const WORK_TIMEOUT: Duration = Duration::from_secs(30);
/// Signatures of one batch that are under way at once, which is well within a node's queue.
const MAX_SIGNING: usize = 64;
/// The memory counted for a name in a list: as JSON, and in the reply.
const LISTED_LEN: usize = 256;

type Outcome<T = Value> = Result<T, Failure>;

pub(super) struct Transit {
    client: Client,
    tokens: AccessTokens,
    config: Current<Config>,
    storage: Storage<Failure>,
    catalog_sync: CatalogSync,
}

/// Whether the caller takes this door for Vault, and so expects Vault's errors.
pub(super) fn is_meant_by(request: &Request) -> bool {
    let mounts = ["/v1/transit", "/v1/sys/", "/v1/auth/"];
    request.headers().contains_key(VAULT_TOKEN)
        || mounts.iter().any(|mount| request.uri().path().starts_with(mount))
}

impl Transit {
    pub(super) fn new(client: Client, tokens: AccessTokens, config: Current<Config>) -> Self {
        let (storage, catalog_sync) = (Storage::new(client.clone()), CatalogSync::default());
        Self { client, tokens, config, storage, catalog_sync }
    }

    pub(super) async fn respond(&self, request: Request) -> Response {
        self.try_respond(request).await.unwrap_or_else(IntoResponse::into_response)
    }

    async fn try_respond(&self, request: Request) -> Outcome<Response> {
        let (head, body) = request.into_parts();
        let exchange = head.extensions.get::<Arc<Exchange>>().expect("each request has one");
        let denied = |why| Failure::new(StatusCode::FORBIDDEN, format!("permission denied: {why}"));
        if self.config.borrow().transit_keys.is_empty() {
            return Err(denied("client.toml lists no `transit_keys`"));
        }
        let admit = || -> Outcome<Bearer> {
            let bearer = Bearer::check(&self.tokens, exchange, &head.headers)?;
            match head.headers.get("x-vault-wrap-ttl").filter(|ttl| !ttl.is_empty()) {
                Some(_) => Err(Failure::invalid("response wrapping is unsupported")),
                None => Ok(bearer),
            }
        };
        let (bearer, operation, name) = match route::parse(&head.method, &head.uri) {
            Ok(Route::Status(status)) => return Ok(status.respond()),
            Ok(Route::Session(session)) => {
                return session.respond(&admit()?, token_in(&head.headers).unwrap_or_default());
            }
            Ok(Route::List { after, limit }) => {
                return self.list(exchange, admit()?, after, limit).await;
            }
            Ok(Route::Key(operation, name)) => (admit()?, operation, name),
            Err(failure) => return admit().and(Err(failure)),
        };
        if !self.config.borrow().transit_keys.contains(name) {
            return Err(denied("the key is not among the `transit_keys` in client.toml"));
        }
        let body = exchange.read(bearer.holder, body, MAX_BODY_LEN).await?;
        // Parsed items take far more than their text, so they are counted first, by their braces.
        let items = body.iter().filter(|byte| **byte == b'{').skip(1).take(MAX_BATCH).count();
        if items > 0 {
            exchange.reserve(budget::batch(bearer.holder, items)).await?;
        }
        let parameters = Parameters::parse(&body, operation.parameters())?;
        drop(body);
        let work = async {
            let key = async {
                if operation.needs_latest_version() {
                    self.storage.confirm(&bearer.key::<Failure>(&self.client, name).await?).await?;
                }
                bearer.key::<Failure>(&self.client, name).await
            };
            let key = key.await.map_err(|failure| operation.restate(failure))?;
            operation.check_use(&key)?;
            let (status, data) = match parameters.batch() {
                Some(items) => self.perform_batch(operation, &key, &parameters, items).await?,
                None => (StatusCode::OK, self.perform(operation, &key, parameters.alone()).await?),
            };
            let mut warnings = parameters.warnings();
            if matches!(operation, Operation::WriteKey) {
                warnings.extend(keys::other_type(&key, parameters.alone()));
            }
            Ok((status, reply("transit", data, warnings)).into_response())
        };
        timeout(WORK_TIMEOUT, work).await.unwrap_or_else(|_| Err(Failure::unavailable()))
    }

    /// Lists the keys that the door serves to this token.
    async fn list(
        &self,
        exchange: &Exchange,
        bearer: Bearer,
        after: &str,
        limit: usize,
    ) -> Outcome<Response> {
        self.catalog_sync.catch_up(&self.client).await;
        let (config, known) = (self.config.borrow().clone(), self.client.known_keys());
        let is_listed = |key: &Key| {
            key.name() > after
                && bearer.covers(key)
                && config.transit_keys.contains(key.name())
                && Operation::ReadKey.check_use(key).is_ok()
        };
        let listed = || known.named_from(after).filter(is_listed).take(limit);
        let len = listed().count() * LISTED_LEN;
        exchange.reserve(budget::request(bearer.holder, len)).await?;
        let names = Vec::from_iter(listed().map(|key| Value::from(key.name())));
        if names.is_empty() {
            return Ok((StatusCode::NOT_FOUND, json(&json!({ "errors": [] }))).into_response());
        }
        Ok(reply("transit", Value::from_iter([("keys", names)]), Vec::new()))
    }

    async fn perform(&self, operation: Operation, key: &Key, fields: Fields<'_>) -> Outcome {
        match operation {
            Operation::Encrypt => encryption::encrypt(key, fields).await,
            Operation::Decrypt => encryption::decrypt(&self.storage, key, fields).await,
            Operation::Rewrap => encryption::rewrap(&self.storage, key, fields).await,
            Operation::DataKey { reveals } => encryption::data_key(key, fields, reveals).await,
            Operation::Sign(hash) => {
                let outcome = signing::sign(key, hash, fields).await;
                let again = || async {
                    let latest = self.client.key_with_id(key.name(), key.id()).await?;
                    signing::sign(&latest, hash, fields).await
                };
                retry_if_rotated(key, outcome, again).await
            }
            Operation::Verify(hash) => verifying::verify(key, hash, fields).await,
            // Clients write a key to make sure that it exists, and Vault then leaves it as it is.
            Operation::ReadKey | Operation::WriteKey => keys::describe(key).await,
            Operation::Export(export) => export.perform(key).await,
        }
    }

    /// An item fails alone, unless the fault is not the caller's.
    async fn perform_batch(
        &self,
        operation: Operation,
        key: &Key,
        parameters: &Parameters,
        items: &[Object],
    ) -> Outcome<(StatusCode, Value)> {
        let is_about_signatures = matches!(operation, Operation::Sign(_) | Operation::Verify(_));
        let partial_status = parameters.partial_failure_status()?;
        let perform = async |at: usize| {
            // Encrypting and verifying wait for nothing, and would keep the thread from others.
            tokio::task::coop::consume_budget().await;
            self.perform(operation, key, parameters.item(&items[at])).await
        };
        let at_once = if is_about_signatures { MAX_SIGNING } else { MAX_BATCH };
        let mut outcomes = stream::iter(0..items.len()).map(perform).buffered(at_once);
        let (mut results, mut failed) = (Vec::new(), 0);
        while let Some(outcome) = outcomes.next().await {
            failed += usize::from(outcome.is_err());
            let mut result = outcome.or_else(Failure::into_batch_result)?;
            result["reference"] =
                parameters.item(&items[results.len()]).text("reference").unwrap_or("").into();
            operation.complete(&mut result);
            results.push(result);
        }
        let status = match operation {
            _ if failed == 0 => StatusCode::OK,
            Operation::Sign(_) | Operation::Verify(_) | Operation::Rewrap => StatusCode::OK,
            _ if failed == items.len() => StatusCode::BAD_REQUEST,
            _ => partial_status,
        };
        Ok((status, Value::from_iter([("batch_results", results)])))
    }
}

/// Typed clients expect the fields about leases, though nothing here has one.
fn reply(mount_type: &'static str, data: Value, warnings: Vec<String>) -> Response {
    #[derive(Default, serde::Serialize)]
    struct Reply {
        request_id: &'static str,
        lease_id: &'static str,
        renewable: bool,
        lease_duration: u32,
        data: Value,
        wrap_info: (),
        warnings: Option<Vec<String>>,
        auth: (),
        mount_type: &'static str,
    }
    let warnings = Some(warnings).filter(|all| !all.is_empty());
    json(&Reply { data, warnings, mount_type, ..Reply::default() })
}
