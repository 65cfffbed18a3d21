//! Who may use which key through the HTTP door.

use std::sync::Arc;

use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use quorate_client::{Client, Error, Key};
use quorate_wire::unix_time;
use tracing::warn;

use super::Exchange;
use super::refusal::Refusal;
use crate::budget::Holder;
use crate::tokens::{self, ALL_KEYS, AccessTokens, Kind, Record, parse_bearer};

/// Where Vault's clients put their token.
pub(super) const VAULT_TOKEN: &str = "x-vault-token";
const HINT: &str = "send `Authorization: Bearer TOKEN`; `quorate token create` makes one";

/// A request's token, found to be good.
pub(super) struct Bearer {
    pub(super) record: Arc<Record>,
    pub(super) holder: Holder,
}

pub(super) fn token_in(headers: &HeaderMap) -> Option<&str> {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    let given = text(AUTHORIZATION.as_str()).and_then(|it| it.split_once(' '));
    let given = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    text(VAULT_TOKEN).or(given.map(|(_, token)| token))
}

impl Bearer {
    pub(super) fn check(
        tokens: &AccessTokens,
        exchange: &Exchange,
        headers: &HeaderMap,
    ) -> Result<Self, Refusal> {
        let unauthorised = |why| Refusal::new(StatusCode::UNAUTHORIZED, why, HINT);
        let token = token_in(headers).and_then(parse_bearer);
        let token = token.ok_or_else(|| unauthorised("the request has no token of this door"))?;
        let record = tokens.find(Kind::Bearer, &token).map_err(|error| {
            if error.is_absent() {
                return unauthorised("the token is unknown or revoked");
            }
            warn!("cannot read a token: {error}");
            let (error, hint) = ("the agent cannot read its tokens", "see its log");
            Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error, hint)
        })?;
        if record.expires_at.is_some_and(|time| unix_time() >= time) {
            return Err(unauthorised("the token has expired"));
        }
        exchange.peer.admission.grant();
        Ok(Self { record, holder: tokens::holder(&token) })
    }

    pub(super) fn covers(&self, key: &Key) -> bool {
        self.record.key == ALL_KEYS || self.record.key_id == key.id()
    }

    /// The key, if the token is for it.
    pub(super) async fn key<E>(&self, client: &Client, name: &str) -> Result<Key, E>
    where
        E: From<Error> + From<Refusal>,
    {
        match &self.record {
            record if record.key == ALL_KEYS => Ok(client.key(name).await?),
            record if record.key == name => Ok(client.key_with_id(name, record.key_id).await?),
            _ => Err(Refusal::new(StatusCode::FORBIDDEN, "the token is for another key", HINT))?,
        }
    }
}
