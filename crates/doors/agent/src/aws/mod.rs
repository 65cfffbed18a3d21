//! The AWS KMS door: the operations of that API which use keys. Like Transit, it sees plaintext.
//!
//! The protocol is AWS JSON 1.1, as botocore's model `kms/2014-11-01` describes it.

mod agreement;
mod caller;
mod context;
mod encryption;
mod failure;
pub(crate) mod fuzzing;
mod keys;
mod listing;
mod names;
mod reply;
mod request;
mod settings;
mod signing;
mod sigv4;
mod spec;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::http::header::CONNECTION;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use quorate_client::{Client, Home, Key};
use quorate_wire::unix_time;
use serde_json::Value;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tracing::warn;

use self::caller::Caller;
use self::failure::{Failure, Kind, Outcome};
use self::request::Operation;
pub use self::settings::AwsKmsSettings;
use self::sigv4::Authorization;
use crate::catalog_sync::CatalogSync;
use crate::current::Current;
use crate::http::refusal::Refusal;
use crate::http::server::{Exchange, Service};
use crate::http::tls;
use crate::storage::Storage;
use crate::tokens::{AwsAccess, AwsCredentials};
use crate::{AccessTokens, Error, budget};

pub(crate) const NAME: &str = "AWS KMS door";
/// The longest ciphertext fits beside the longest context, even if all of that is escaped.
const MAX_BODY_LEN: usize = 64 << 10;
/// The time allowed for the work on a request. Most SDKs wait a minute, and some half of that.
const WORK_TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) struct Config {
    tls: Option<TlsAcceptor>,
}

pub(crate) struct Door {
    client: Client,
    tokens: AccessTokens,
    config: Current<Config>,
    storage: Storage<Failure>,
    catalog_sync: CatalogSync,
}

/// Issues credentials for this door of the agent in `home`, for `keys` or with `None` for all, and
/// returns them with their token's id. They may end at a Unix time.
pub fn issue_aws_credentials(
    home: &Home,
    keys: Option<&[Key]>,
    label: &str,
    expires_at: Option<u64>,
) -> Result<(AwsCredentials, String), Error> {
    match keys.into_iter().flatten().find(|key| spec::spec_and_usage(key).is_none()) {
        Some(key) => Err(Error::NotForAws(key.name().into())),
        None => AccessTokens::of(home).issue_aws(keys, label, expires_at),
    }
}

impl Config {
    pub(crate) fn new(settings: AwsKmsSettings, home: &Home) -> Result<Self, Error> {
        let tls = tls::unless_loopback(home, settings.listen, settings.certificate, settings.key);
        Ok(Self { tls: tls.map_err(|why| Error::Tls("aws_kms", why))? })
    }
}

impl Service for Door {
    const NAME: &'static str = NAME;
    const LABEL: &'static str = "aws-kms";
    /// The second is for a body whose signature has yet to be checked.
    const WEIGHT: usize = 2;

    fn tls(&self) -> Option<TlsAcceptor> {
        self.config.borrow().tls.clone()
    }

    async fn respond(&self, request: Request, exchange: &Arc<Exchange>) -> Response {
        let mut is_authentic = false;
        let outcome = self.try_respond(request, exchange, &mut is_authentic).await;
        let mut response =
            outcome.map_or_else(Failure::into_response, |it| reply::json(StatusCode::OK, &it));
        if !is_authentic {
            // The server may soon drop it, for its unread body or as a stranger's.
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    fn refuse(refusal: Refusal) -> Response {
        Failure::from(refusal).into_response()
    }
}

impl Door {
    pub(crate) fn new(client: Client, tokens: AccessTokens, config: Current<Config>) -> Self {
        let (storage, catalog_sync) = (Storage::new(client.clone()), CatalogSync::default());
        Self { client, tokens, config, storage, catalog_sync }
    }

    async fn try_respond(
        &self,
        request: Request,
        exchange: &Exchange,
        is_authentic: &mut bool,
    ) -> Outcome {
        let (head, body) = request.into_parts();
        if head.method != Method::POST || head.uri.path() != "/" || head.uri.query().is_some() {
            return Err(Failure::new(Kind::UnsupportedOperation, "this door takes only `POST /`"));
        }
        let authorization = Authorization::parse(&head.headers)?;
        authorization.check_time(unix_time())?;
        let access = self.access(authorization.access_key_id)?;
        // An access key id is often no secret, so it gets none of its owner's memory.
        let body = exchange.read_unproven(body, MAX_BODY_LEN).await?;
        authorization.verify(&access.secret, &body)?;
        if access.has_expired(unix_time()) {
            return Err(Failure::new(Kind::ExpiredToken, "the credentials have expired"));
        }
        exchange.peer.admission.grant();
        *is_authentic = true;

        exchange.reserve_for_body(access.holder, body.len()).await?;
        let operation = Operation::parse(authorization.target, &body)?;
        if let Operation::ListKeys(list) | Operation::ListAliases(list) = &operation {
            exchange.reserve(budget::batch(access.holder, listing::max_len(list))).await?;
        }
        let caller = Caller::new(&self.client, &access, authorization.region);
        let late =
            |_| Err(Failure::new(Kind::DependencyTimeout, "the nodes did not answer in time"));
        timeout(WORK_TIMEOUT, self.perform(&caller, operation)).await.unwrap_or_else(late)
    }

    fn access(&self, access_key_id: &str) -> Outcome<AwsAccess> {
        let access = self.tokens.find_aws(access_key_id).map_err(|error| {
            warn!("cannot read a token: {error}");
            Failure::new(Kind::KMSInternal, "the agent cannot read its tokens; hint: see its log")
        })?;
        let why = "the access key id is unknown or revoked; hint: `quorate token aws` makes one";
        access.ok_or_else(|| Failure::new(Kind::UnrecognizedClient, why))
    }

    /// Boxed arms keep the futures of the rare operations from being copied for the common ones.
    async fn perform(&self, caller: &Caller<'_>, operation: Operation) -> Outcome<Value> {
        if operation.reads_only_the_catalog() {
            Box::pin(self.catalog_sync.catch_up(&self.client)).await;
        }
        let storage = &self.storage;
        match operation {
            Operation::Encrypt(it) => Box::pin(encryption::encrypt(storage, caller, it)).await,
            Operation::Decrypt(it) => Box::pin(encryption::decrypt(storage, caller, it)).await,
            Operation::ReEncrypt(it) => Box::pin(encryption::re_encrypt(storage, caller, it)).await,
            Operation::GenerateDataKey { request, reveals } => {
                Box::pin(encryption::generate_data_key(storage, caller, request, reveals)).await
            }
            Operation::Sign(it) => Box::pin(signing::sign(caller, it)).await,
            Operation::Verify(it) => Box::pin(signing::verify(caller, it)).await,
            Operation::DeriveSharedSecret(it) => Box::pin(agreement::derive(caller, it)).await,
            Operation::GetPublicKey(it) => Box::pin(keys::public_key(caller, it)).await,
            Operation::DescribeKey(it) => Box::pin(keys::describe(caller, it)).await,
            Operation::ListKeys(it) => listing::keys(caller, it),
            Operation::ListAliases(it) => Box::pin(listing::aliases(caller, it)).await,
        }
    }
}
