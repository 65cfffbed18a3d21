//! An HTTP client that repeats one request.

use std::time::{Duration, Instant};

use base64ct::{Base64, Encoding};
use futures_util::future::try_join_all;
use http_body_util::BodyExt;
use hyper::body::Bytes;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::header::{AUTHORIZATION, HOST};
use hyper::{Method, Request};
use hyper_util::rt::TokioIo;
use quorate::failure::Outcome;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::broken;
use crate::rig::Rig;

/// `/proc` counts CPU time in ticks of this length.
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub(crate) struct Server {
    pub(super) address: String,
    pub(super) token: String,
}

#[derive(Clone)]
pub(crate) struct Call {
    method: Method,
    address: String,
    path: String,
    /// All but `Host`.
    headers: Vec<(String, String)>,
    body: String,
    tls: Option<TlsConnector>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Connections {
    Kept,
    /// One for each request.
    Fresh,
}

impl Server {
    pub(crate) fn door_of(rig: &Rig) -> Self {
        let (url, token) = &rig.cluster.http;
        Self { address: url.trim_start_matches("http://").into(), token: token.clone() }
    }

    pub(super) fn call(&self, path: &str, body: Value) -> Call {
        Call { method: Method::POST, body: body.to_string(), ..self.page(path) }
    }

    pub(crate) fn page(&self, path: &str) -> Call {
        let path = format!("/v1/{path}");
        let headers = vec![(AUTHORIZATION.to_string(), format!("Bearer {}", self.token))];
        Call {
            method: Method::GET,
            address: self.address.clone(),
            path,
            headers,
            body: String::new(),
            tls: None,
        }
    }

    /// The call to Transit that unwraps a data key of 32 bytes.
    pub(super) async fn decryption(&self, key: &str) -> Outcome<Call> {
        let plaintext = json!({ "plaintext": Base64::encode_string(&[0; 32]) });
        let reply = self.call(&format!("transit/encrypt/{key}"), plaintext).once().await?;
        let reply: Value = serde_json::from_slice(&reply).map_err(broken)?;
        let ciphertext = json!({ "ciphertext": reply["data"]["ciphertext"] });
        Ok(self.call(&format!("transit/decrypt/{key}"), ciphertext))
    }
}

impl Call {
    pub(super) fn post(
        address: &str,
        path: &str,
        headers: Vec<(String, String)>,
        body: String,
    ) -> Self {
        Self {
            method: Method::POST,
            address: address.into(),
            path: path.into(),
            headers,
            body,
            tls: None,
        }
    }

    /// The same call, through `tls` if there is one.
    pub(crate) fn over(&self, tls: Option<&TlsConnector>) -> Self {
        Self { tls: tls.cloned(), ..self.clone() }
    }

    pub(super) async fn once(&self) -> Outcome<Bytes> {
        self.send(&mut self.connect().await?).await
    }

    /// Requests for each second of `cpu`, with a connection for each of `callers`.
    pub(super) async fn rate(
        &self,
        callers: usize,
        window: Duration,
        cpu: impl Fn() -> Outcome<Duration>,
    ) -> Outcome<f64> {
        self.repeat(callers, Connections::Kept, window, cpu).await
    }

    /// Requests a second.
    pub(crate) async fn rate_by_clock(
        &self,
        callers: usize,
        connections: Connections,
        window: Duration,
    ) -> Outcome<f64> {
        let origin = Instant::now();
        self.repeat(callers, connections, window, || Ok(origin.elapsed())).await
    }

    async fn repeat(
        &self,
        callers: usize,
        connections: Connections,
        window: Duration,
        clock: impl Fn() -> Outcome<Duration>,
    ) -> Outcome<f64> {
        let opened = try_join_all((0..callers).map(|_| self.connect())).await?;
        let (before, end) = (clock()?, Instant::now() + window);
        let repeat = async |mut connection| -> Outcome<f64> {
            let mut count = 0.0;
            while count == 0.0 || Instant::now() < end {
                self.send(&mut connection).await?;
                count += 1.0;
                if connections == Connections::Fresh {
                    connection = self.connect().await?;
                }
            }
            Ok(count)
        };
        let counts = try_join_all(opened.into_iter().map(repeat)).await?;
        Ok(counts.iter().sum::<f64>() / (clock()? - before).max(TICK).as_secs_f64())
    }

    async fn connect(&self) -> Outcome<SendRequest<String>> {
        let stream = TcpStream::connect(&self.address).await?;
        stream.set_nodelay(true)?;
        match &self.tls {
            Some(tls) => open(tls.connect(stream.peer_addr()?.ip().into(), stream).await?).await,
            None => open(stream).await,
        }
    }

    async fn send(&self, connection: &mut SendRequest<String>) -> Outcome<Bytes> {
        let request = Request::builder().method(&self.method).uri(&self.path);
        let request = request.header(HOST, &self.address);
        let request =
            self.headers.iter().fold(request, |all, (name, value)| all.header(name, value));
        let request = request.body(self.body.clone()).map_err(broken)?;
        connection.ready().await.map_err(broken)?;
        let reply = connection.send_request(request).await.map_err(broken)?;
        if !reply.status().is_success() {
            return Err(broken(format!("{} gave {}", self.path, reply.status())));
        }
        Ok(reply.into_body().collect().await.map_err(broken)?.to_bytes())
    }
}

async fn open(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> Outcome<SendRequest<String>> {
    let (sender, connection) = handshake(TokioIo::new(stream)).await.map_err(broken)?;
    tokio::spawn(connection);
    Ok(sender)
}
