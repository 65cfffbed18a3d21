//! The part of Vault's Transit API that its clients use. Unlike the rest of the HTTP door, it sees
//! plaintext.

mod encryption;
mod failure;
mod fields;
pub(crate) mod fuzzing;
mod keys;
mod parameters;
mod route;
mod signing;
mod verifying;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use quorate_client::{Client, Key};
use quorate_protocol::curve::MAX_BATCH;
use serde_json::Value;
use tokio::time::timeout;

use self::failure::Failure;
use self::fields::{Fields, Parameters};
use self::parameters::Object;
use self::route::Operation;
use super::bearer::{Bearer, VAULT_TOKEN};
use super::refusal::json;
use super::{Config, Exchange};
use crate::AccessTokens;
use crate::budget;
use crate::current::Current;
use crate::storage::Storage;

const MAX_BODY_LEN: usize = 4 << 20;
/// The time allowed for the work on a whole request. Vault's clients wait a minute.
const WORK_TIMEOUT: Duration = Duration::from_secs(30);
/// Signatures of one batch that are under way at once, which is well within a node's queue.
const MAX_SIGNING: usize = 64;

type Outcome<T = Value> = Result<T, Failure>;

pub(super) struct Transit {
    client: Client,
    tokens: AccessTokens,
    config: Current<Config>,
    storage: Storage<Failure>,
}

/// Whether the caller takes this door for Vault, and so expects Vault's errors.
pub(super) fn is_meant_by(request: &Request) -> bool {
    let mounts = ["/v1/transit", "/v1/sys/", "/v1/auth/"];
    request.headers().contains_key(VAULT_TOKEN)
        || mounts.iter().any(|mount| request.uri().path().starts_with(mount))
}

impl Transit {
    pub(super) fn new(client: Client, tokens: AccessTokens, config: Current<Config>) -> Self {
        Self { storage: Storage::new(client.clone()), client, tokens, config }
    }

    pub(super) async fn respond(&self, request: Request) -> Response {
        self.try_respond(request).await.unwrap_or_else(IntoResponse::into_response)
    }

    async fn try_respond(&self, request: Request) -> Outcome<Response> {
        let (head, body) = request.into_parts();
        let exchange = head.extensions.get::<Arc<Exchange>>().expect("each request has one");
        let bearer = Bearer::check(&self.tokens, exchange, &head.headers)?;
        let (operation, name) = route::parse(&head.method, head.uri.path())?;
        if !self.config.borrow().transit_keys.contains(name) {
            let why = "permission denied: the key is not among the `transit_keys` in client.toml";
            return Err(Failure::new(StatusCode::FORBIDDEN, why));
        } else if head.headers.get("x-vault-wrap-ttl").is_some_and(|ttl| !ttl.is_empty()) {
            return Err(Failure::invalid("response wrapping is unsupported"));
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
            match parameters.batch() {
                Some(items) => self.perform_batch(operation, &key, &parameters, items).await,
                None => Ok(reply(self.perform(operation, &key, parameters.alone()).await?)),
            }
        };
        timeout(WORK_TIMEOUT, work).await.unwrap_or_else(|_| Err(Failure::unavailable()))
    }

    async fn perform(&self, operation: Operation, key: &Key, fields: Fields<'_>) -> Outcome {
        match operation {
            Operation::Encrypt => encryption::encrypt(key, fields).await,
            Operation::Decrypt => encryption::decrypt(&self.storage, key, fields).await,
            Operation::Rewrap => encryption::rewrap(&self.storage, key, fields).await,
            Operation::DataKey { reveals } => encryption::data_key(key, fields, reveals).await,
            Operation::Sign(hash) => match signing::sign(key, hash, fields).await {
                // The nodes' refusal may be how this agent has learned of a rotation.
                Err(_) if !key.is_current() => {
                    signing::sign(
                        &self.client.key_with_id(key.name(), key.id()).await?,
                        hash,
                        fields,
                    )
                    .await
                }
                outcome => outcome,
            },
            Operation::Verify(hash) => verifying::verify(key, hash, fields).await,
            Operation::ReadKey => keys::describe(key).await,
            Operation::WriteKey => keys::confirm(key, fields).await,
        }
    }

    /// An item fails alone, unless the fault is not the caller's.
    async fn perform_batch(
        &self,
        operation: Operation,
        key: &Key,
        parameters: &Parameters,
        items: &[Object],
    ) -> Outcome<Response> {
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
            if matches!(operation, Operation::Verify(_)) {
                result["valid"] = (result["valid"] == true).into();
            }
            results.push(result);
        }
        let status = match failed {
            _ if failed == 0 || is_about_signatures => StatusCode::OK,
            _ if failed == items.len() => StatusCode::BAD_REQUEST,
            _ => partial_status,
        };
        Ok((status, reply(Value::from_iter([("batch_results", results)]))).into_response())
    }
}

/// Typed clients expect the fields about leases, though nothing here has one.
fn reply(data: Value) -> Response {
    #[derive(Default, serde::Serialize)]
    struct Reply {
        request_id: &'static str,
        lease_id: &'static str,
        renewable: bool,
        lease_duration: u32,
        data: Value,
        wrap_info: (),
        warnings: (),
        auth: (),
    }
    json(&Reply { data, ..Reply::default() })
}
