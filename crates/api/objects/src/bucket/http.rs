//! Signed requests to one bucket, tried again through outages.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::digest::{Digest, SHA256, digest};
use bytes::Bytes;
use object_store::aws::AwsAuthorizer;
use object_store::client::{HttpRequest, HttpRequestBody};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use quick_xml::events::Event;
use reqwest::header::{CONTENT_LENGTH, HeaderMap, HeaderValue, IntoHeaderName, RETRY_AFTER};
use reqwest::{Body, Client, Method, Response, StatusCode, redirect};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;

use super::checksum_of;
use super::retry::{Backoff, Health, MAX_STALL};
use super::settings::Settings;
use super::{Credentials, S3Error};
use crate::error::Cause;

/// What Signature Version 4 escapes.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const RESERVED_IN_KEYS: &AsciiSet = &RESERVED.remove(b'/');
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// A body is handed over in pieces of this length, each of which shows that it is moving.
const PIECE_LEN: usize = 64 << 10;
/// Well above a page of a listing.
const MAX_REPLY_LEN: usize = 16 << 20;

pub(super) struct Bucket {
    pub(super) name: String,
    pub(super) runtime: Handle,
    pub(super) settings: Arc<Settings>,
    pub(super) health: Arc<Health>,
    client: Client,
}

pub(super) struct Request {
    method: Method,
    url: String,
    pub(super) headers: HeaderMap,
    body: Bytes,
    body_hash: Digest,
    settings: Arc<Settings>,
}

pub(super) struct Reply {
    pub(super) headers: HeaderMap,
    pub(super) body: Vec<u8>,
    /// Whether an earlier attempt may have had its effect too.
    pub(super) was_repeated: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct ErrorDocument {
    code: String,
    message: String,
}

impl Bucket {
    pub(super) fn new(name: &str, credentials: Credentials) -> Result<Self, Cause> {
        let settings = Settings::load(name, credentials)?;
        let client = Client::builder()
            .user_agent(concat!("quorate/", env!("CARGO_PKG_VERSION")))
            .http1_only()
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            // The default would cut an upload that a slow server holds back for 30 seconds.
            .tcp_user_timeout(None)
            .tls_certs_merge(settings.authorities.clone())
            .build()
            .map_err(S3Error::from)?;
        let (settings, health) = (Arc::new(settings), Arc::default());
        Ok(Self { name: name.into(), runtime: Handle::current(), settings, health, client })
    }

    /// A request about `key`, or about the bucket if that is empty.
    pub(super) fn request(&self, method: Method, key: &str) -> Request {
        let url = match key {
            "" => self.settings.url.clone(),
            key => format!("{}/{}", self.settings.url, utf8_percent_encode(key, RESERVED_IN_KEYS)),
        };
        let (headers, body, body_hash) = (HeaderMap::new(), Bytes::new(), digest(&SHA256, &[]));
        Request { method, url, headers, body, body_hash, settings: self.settings.clone() }
    }

    /// Sends a request whose reply is short, and reads all of that.
    pub(super) async fn call(&self, request: Request) -> Result<Reply, S3Error> {
        let (mut backoff, mut was_repeated) = (Backoff::default(), false);
        loop {
            let attempt = async { self.read(self.attempt(&request).await?).await };
            match attempt.await {
                Ok(reply) => return Ok(Reply { was_repeated, ..reply }),
                Err(error) => backoff.wait(&self.health, error).await?,
            }
            was_repeated = true;
        }
    }

    /// Sends a request, and leaves the body of its reply to be read.
    pub(super) async fn open(&self, request: Request) -> Result<Response, S3Error> {
        let mut backoff = Backoff::default();
        loop {
            match self.attempt(&request).await {
                Ok(response) => return Ok(response),
                Err(error) => backoff.wait(&self.health, error).await?,
            }
        }
    }

    pub(super) async fn next_chunk(&self, of: &mut Response) -> Result<Option<Bytes>, S3Error> {
        self.health.unless_stalled(MAX_STALL, of.chunk()).await
    }

    pub(super) async fn read(&self, mut response: Response) -> Result<Reply, S3Error> {
        let mut body = Vec::new();
        while let Some(chunk) = self.next_chunk(&mut response).await? {
            if body.len() + chunk.len() > MAX_REPLY_LEN {
                return Err(S3Error::malformed("reply"));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Reply { headers: std::mem::take(response.headers_mut()), body, was_repeated: false })
    }

    async fn attempt(&self, request: &Request) -> Result<Response, S3Error> {
        let mut sending = self.client.request(request.method.clone(), &request.url);
        sending = sending.headers(self.sign(request).await?);
        if matches!(request.method, Method::PUT | Method::POST) {
            sending = sending.header(CONTENT_LENGTH, request.body.len()).body(self.stream(request));
        }
        let mut response = self.health.unless_stalled(MAX_STALL, sending.send()).await?;
        let status = response.status();
        // S3 sends 200 before it has completed an upload, and an error in the body if that fails.
        if !status.is_success() || request.method == Method::POST {
            let reply = self.read(response).await?;
            if !status.is_success() || reply.is("Error") {
                let error = self.refusal(status, &reply);
                if !error.is_transient() {
                    self.health.note_answer();
                }
                return Err(error);
            }
            response = ::http::Response::new(reply.body).into();
            *response.headers_mut() = reply.headers;
        }
        self.health.note_answer();
        Ok(response)
    }

    /// Each attempt is signed anew, since a signature and its credentials expire.
    async fn sign(&self, request: &Request) -> Result<HeaderMap, S3Error> {
        let mut signed = HttpRequest::new(HttpRequestBody::empty());
        *signed.method_mut() = request.method.clone();
        *signed.uri_mut() = request.url.parse().map_err(|_| S3Error::malformed("address"))?;
        *signed.headers_mut() = request.headers.clone();
        let credential = self.settings.credentials.get().await?;
        AwsAuthorizer::new(&credential, "s3", &self.settings.region)
            .with_request_payer(self.settings.requester_pays)
            .try_authorize(&mut signed, Some(request.body_hash.as_ref()))
            .map_err(|error| S3Error::Fatal(error.to_string(), "check the credentials"))?;
        Ok(signed.into_parts().0.headers)
    }

    fn stream(&self, request: &Request) -> Body {
        let (mut rest, health) = (request.body.clone(), self.health.clone());
        Body::wrap_stream(futures_util::stream::iter(std::iter::from_fn(move || {
            health.note_movement();
            let piece = rest.split_to(rest.len().min(PIECE_LEN));
            (!piece.is_empty()).then_some(Ok::<_, Infallible>(piece))
        })))
    }

    fn refusal(&self, status: StatusCode, reply: &Reply) -> S3Error {
        let ErrorDocument { code, message } = reply.parse("Error").unwrap_or_default();
        match text(&reply.headers, "x-amz-bucket-region") {
            Some(region)
                if region != self.settings.region && matches!(status.as_u16(), 301 | 400) =>
            {
                S3Error::Fatal(format!("the bucket is in {region}"), "set AWS_REGION to that")
            }
            _ => {
                let seconds =
                    text(&reply.headers, RETRY_AFTER.as_str()).and_then(|it| it.parse().ok());
                S3Error::Status {
                    status,
                    code,
                    message,
                    retry_after: seconds.map(Duration::from_secs),
                }
            }
        }
    }
}

impl Request {
    pub(super) fn query(mut self, name: &str, value: &str) -> Self {
        let separator = if self.url.contains('?') { '&' } else { '?' };
        self.url = format!("{}{separator}{name}={}", self.url, escape(value));
        self
    }

    /// `value` must be visible ASCII.
    pub(super) fn header(mut self, name: impl IntoHeaderName, value: &str) -> Self {
        self.headers.insert(name, HeaderValue::from_str(value).expect("it is visible ASCII"));
        self
    }

    /// Adds the body, with the checksum that a bucket with Object Lock requires.
    pub(super) fn body(self, body: Bytes) -> Self {
        let (checksum, body_hash) = (checksum_of(&body), digest(&SHA256, &body));
        Self { body, body_hash, ..self }.header("content-md5", &checksum)
    }

    /// Adds what the server needs to read, or to add a part to, an object that it encrypts.
    pub(super) fn reading(mut self) -> Self {
        self.headers.extend(self.settings.customer_key.clone());
        self
    }

    /// Adds how the server is to encrypt a new object.
    pub(super) fn creating(mut self) -> Self {
        self.headers.extend(self.settings.encryption.clone());
        self.reading()
    }
}

impl Reply {
    /// Reads an XML document whose root element is `root`.
    pub(super) fn parse<T: DeserializeOwned>(&self, root: &str) -> Result<T, S3Error> {
        let parsed = self.is(root).then(|| quick_xml::de::from_reader(&self.body[..]).ok());
        parsed.flatten().ok_or_else(|| S3Error::malformed(root))
    }

    pub(super) fn is(&self, root: &str) -> bool {
        let mut reader = quick_xml::Reader::from_reader(&self.body[..]);
        loop {
            match reader.read_event() {
                Ok(Event::Start(it) | Event::Empty(it)) => {
                    return it.local_name().as_ref() == root.as_bytes();
                }
                Ok(Event::Eof) | Err(_) => return false,
                Ok(_) => {}
            }
        }
    }
}

/// The value of a header, if it is visible ASCII.
pub(super) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub(super) fn escape(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}
