use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Extension, Path, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use quorate_client::{Client, Element};
use quorate_wire::printable;
use serde::Deserialize;
use serde_json::json;

use super::bearer::Bearer;
use super::body::Batch;
use super::jwks::Jwks;
use super::refusal::{Refusal, json};
use super::transit::{self, Transit};
use super::{Config, Exchange};
use crate::AccessTokens;
use crate::batches::Batches;
use crate::budget;
use crate::current::Current;

const OPENAPI: &str = include_str!("openapi.json");
/// The longest body: twice a full batch of uncompressed points.
const MAX_BODY_LEN: usize = 256 << 10;

struct Door {
    client: Client,
    tokens: AccessTokens,
    batches: Arc<Batches<Element, Vec<u8>, Refusal>>,
    transit: Transit,
    jwks: Jwks,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Elements {
    elements: Batch<String>,
    version: Option<u32>,
}

pub(super) fn router(client: Client, tokens: AccessTokens, config: Current<Config>) -> Router {
    let jwks = Jwks::new(client.clone(), config.clone());
    let transit = Transit::new(client.clone(), tokens.clone(), config);
    let wrong_method = async || no_route(StatusCode::METHOD_NOT_ALLOWED, "wrong method");
    Router::new()
        .route("/v1/keys/{name}", get(describe))
        .route("/v1/keys/{name}/evaluate", post(evaluate))
        .route("/v1/keys/{name}/jwks.json", get(key_set))
        .route("/v1/openapi.json", get(async || ([(CONTENT_TYPE, "application/json")], OPENAPI)))
        .fallback(elsewhere)
        .method_not_allowed_fallback(wrong_method)
        .with_state(Arc::new(Door { client, tokens, batches: Batches::new(), transit, jwks }))
}

async fn elsewhere(State(door): State<Arc<Door>>, request: Request) -> Response {
    match transit::is_meant_by(&request) {
        true => door.transit.respond(request).await,
        false => no_route(StatusCode::NOT_FOUND, "there is no such route"),
    }
}

fn no_route(status: StatusCode, why: &str) -> Response {
    Refusal::new(status, why, "/v1/openapi.json lists the routes").into_response()
}

async fn describe(
    State(door): State<Arc<Door>>,
    Path(name): Path<String>,
    Extension(exchange): Extension<Arc<Exchange>>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let bearer = Bearer::check(&door.tokens, &exchange, &headers)?;
    let key = bearer.key::<Refusal>(&door.client, &name).await?;
    let (suite, mut versions) = (key.suite()?.0, Vec::new());
    for key in key.versions().await? {
        let public_key = hex::encode(key.suite()?.1);
        versions.push(json!({ "version": key.version(), "public_key": public_key }));
    }
    Ok(json(&json!({
        "name": key.name(),
        "id": hex::encode(key.id()),
        "use": key.uses().to_string(),
        "suite": suite,
        "versions": versions,
    })))
}

async fn key_set(
    State(door): State<Arc<Door>>,
    Path(name): Path<String>,
    Extension(exchange): Extension<Arc<Exchange>>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    door.jwks.respond(&name, || Bearer::check(&door.tokens, &exchange, &headers)).await
}

async fn evaluate(
    State(door): State<Arc<Door>>,
    Path(name): Path<String>,
    Extension(exchange): Extension<Arc<Exchange>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Refusal> {
    let bearer = Bearer::check(&door.tokens, &exchange, &headers)?;
    let mut key = bearer.key::<Refusal>(&door.client, &name).await?;
    let body = exchange.read(bearer.holder, body, MAX_BODY_LEN).await?;
    let Elements { elements: Batch(elements), version } = serde_json::from_slice(&body)
        .map_err(|error| Refusal::malformed(printable(&error.to_string())))?;
    exchange.reserve(budget::batch(bearer.holder, elements.len())).await?;
    if let Some(version) = version {
        key = key.at_version(version).await?;
    }
    key.suite()?;
    let read = |(at, text): (usize, &String)| {
        let bytes = hex::decode(text).map_err(|_| "is not hex");
        let element = bytes.and_then(|it| key.element(&it).or(Err("is not in the key's group")));
        element.map_err(|why| Refusal::malformed(format!("element {at} {why}")))
    };
    let elements = elements.iter().enumerate().map(read).collect::<Result<_, _>>()?;
    let (version, id) = (key.version(), key.version_id());
    let ask = move |elements| {
        let key = key.clone();
        async move { key.blind_evaluate(elements).await }
    };
    let elements = door.batches.submit(id, elements, ask).await?;
    let elements: Vec<_> = elements.iter().map(hex::encode).collect();
    Ok(json(&json!({ "elements": elements, "version": version })))
}
