//! The local door: the Unix socket that the OpenSSL provider and the PKCS#11 module call.

use std::convert::Infallible;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{self, SocketAddr};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use quorate_agent_proto::{
    AccessToken, Address, KeyQuery, Operation, Refusal, RefusalKind, Request, Response, frame,
};
use quorate_client::error::Reason;
use quorate_client::{
    self as client, Client, Error, PeerKey, SignInput, SignPadding, SignatureAlgorithm,
};
use quorate_fs::FileError;
use quorate_monitor::{Admission, Limits};
use quorate_protocol::rsa;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::{Instant, timeout, timeout_at};
use tracing::warn;
use zeroize::Zeroizing;

use crate::budget::{self, Lease};
use crate::listing;
use crate::monitor::Visit;
use crate::sockets::{Socket, Sockets};
use crate::tokens::{self, AccessTokens, KeySet, Kind};

/// Anyone on the host can connect, so a caller must show a good token this soon to keep its place.
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// Callers connect again by themselves.
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// Holds a whole request, so that it takes one read.
const BUFFER_LEN: usize = 1024;
/// The time allowed for the rest of a frame that has begun, and for a reply to be read.
const FRAME_TIMEOUT: Duration = Duration::from_secs(5);
/// Bytes of memory for each of a frame, where a batch spends two on a peer and gets its refusal.
const EXPANSION: usize = 50;
/// The same for a longer frame, which is one message to sign. It is held as decoded, and once more:
/// first as the frame, and then for all the nodes' requests.
const MESSAGE_EXPANSION: usize = 2;
const _: () = assert!(quorate_agent_proto::MAX_MESSAGE_LEN == client::MAX_WHOLE_MESSAGE_LEN);
const LIMITS: Limits = Limits { strangers: 2048, all: 8192 };

pub(crate) fn listen(address: &Address) -> io::Result<UnixListener> {
    let listener = match address {
        Address::Abstract(name) => {
            net::UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?
        }
        Address::Path(path) => {
            let is_socket =
                fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
            if is_socket && net::UnixStream::connect(path).is_err() {
                fs::remove_file(path)?;
            }
            let listener = net::UnixListener::bind(path)?;
            // Tokens decide who may do what, as on an abstract socket.
            fs::set_permissions(path, fs::Permissions::from_mode(0o666))?;
            listener
        }
    };
    listener.set_nonblocking(true)?;
    UnixListener::from_std(listener)
}

pub(crate) async fn serve(listener: Sockets, client: Client, tokens: AccessTokens) -> Infallible {
    let door = Arc::new(Door { client, tokens });
    let converse = |stream, _, admission| door.clone().converse(stream, admission);
    quorate_monitor::accept("local door", &listener, LIMITS, converse).await
}

/// The local door: it checks each request's access token, and has the client use the key.
struct Door {
    client: Client,
    tokens: AccessTokens,
}

/// What a request's token entitles it to.
enum Right {
    /// The version with this id, if its key still has that name.
    Reference([u8; 16]),
    /// The version with this id, of one of a PIN's keys.
    Pin([u8; 16]),
    Search(KeySet, KeyQuery),
}

impl Door {
    async fn converse(
        self: Arc<Self>,
        (stream, socket): (UnixStream, Socket),
        admission: Admission,
    ) -> io::Result<()> {
        let mut stream = BufReader::with_capacity(BUFFER_LEN, stream);
        loop {
            let wait = if admission.is_granted() { IDLE_TIMEOUT } else { FIRST_REQUEST_TIMEOUT };
            let mut header = [0; frame::HEADER_LEN];
            timeout(wait, stream.read_exact(&mut header)).await??;
            // In a box, so that a connection between requests takes little memory.
            if !Box::pin(self.exchange(header, &mut stream, socket, &admission)).await? {
                return Ok(());
            }
        }
    }

    /// Reads and answers one request, and says whether the caller may stay.
    async fn exchange(
        &self,
        header: [u8; frame::HEADER_LEN],
        stream: &mut BufReader<UnixStream>,
        socket: Socket,
        admission: &Admission,
    ) -> io::Result<bool> {
        let read = timeout(FRAME_TIMEOUT, self.read_request(header, stream)).await??;
        // The caller tries again on a new connection, which the next agent may take.
        let Some(visit) = Visit::begin("local") else { return Ok(false) };
        let authorised = read.and_then(|read| Ok((self.authorise(&read.0, socket)?, read)));
        let (response, lease) = match authorised {
            Ok((right, (request, lease))) => {
                admission.grant();
                let len = if matches!(right, Right::Search(..)) {
                    2 * frame::MAX_BODY_LEN
                } else {
                    BUFFER_LEN * EXPANSION
                };
                let lease = match lease {
                    Some(lease) => lease,
                    None => {
                        timeout(FRAME_TIMEOUT, budget::request(tokens::holder(&request.token), len))
                            .await?
                    }
                };
                (self.answer(right, request).await, Some(lease))
            }
            Err(refusal) => (Err(refusal), None),
        };
        visit.note(response.is_ok());
        timeout(FRAME_TIMEOUT, stream.write_all(&frame::encode_response(&response))).await??;
        Ok(lease.is_some())
    }

    /// A body begins with its token, so a long one takes memory only if that is good.
    async fn read_request(
        &self,
        header: [u8; frame::HEADER_LEN],
        stream: &mut BufReader<UnixStream>,
    ) -> io::Result<Result<(Request, Option<Lease>), Refusal>> {
        let malformed = |error: quorate_agent_proto::Error| refusal(RefusalKind::BadRequest, error);
        let len = match frame::request_len(header) {
            Ok(len) => len,
            Err(error) => return Ok(Err(malformed(error))),
        };
        let (mut body, mut lease) = (Zeroizing::new(vec![0; len.min(BUFFER_LEN)]), None);
        stream.read_exact(&mut body).await?;
        if len > BUFFER_LEN {
            let token =
                AccessToken::from_bytes(*body.first_chunk().expect("the buffer holds a token"));
            let found = self.tokens.find(Kind::Reference, &token);
            if let Err(error) = found.or_else(|_| self.tokens.find(Kind::Pin, &token)) {
                // The caller reads the refusal only once it has sent everything.
                let mut rest = stream.take((len - BUFFER_LEN) as u64);
                tokio::io::copy_buf(&mut rest, &mut tokio::io::sink()).await?;
                return Ok(Err(explain_token(error)));
            }
            let expansion = if len > frame::MAX_BODY_LEN { MESSAGE_EXPANSION } else { EXPANSION };
            lease = Some(budget::request(tokens::holder(&token), len * expansion).await);
            let start = std::mem::replace(&mut body, Zeroizing::new(vec![0; len]));
            body[..BUFFER_LEN].copy_from_slice(&start);
            stream.read_exact(&mut body[BUFFER_LEN..]).await?;
        }
        Ok(frame::decode_request(&body).map(|request| (request, lease)).map_err(malformed))
    }

    fn authorise(&self, request: &Request, socket: Socket) -> Result<Right, Refusal> {
        if socket == Socket::ForPins && !request.token.is_short() {
            return Err(refusal(RefusalKind::Denied, "this socket is for PINs alone"));
        }
        let other_key = || refusal(RefusalKind::Denied, "the token is for another key");
        let is_search = matches!(request.operation, Operation::FindKeys(_));
        let keys = match self.tokens.find(Kind::Reference, &request.token) {
            Ok(record) if is_search => Ok(KeySet::Version(record.key_id)),
            Ok(record) if record.key == request.key_name => {
                return Ok(Right::Reference(record.key_id));
            }
            Ok(_) => return Err(other_key()),
            Err(error) if error.is_absent() => self.tokens.keys_of_pin(&request.token),
            Err(error) => Err(error),
        };
        let keys = keys.map_err(explain_token)?;
        if let Operation::FindKeys(query) = &request.operation {
            return Ok(Right::Search(keys, query.clone()));
        }
        let key_id = hex::FromHex::from_hex(&request.key_name).ok();
        let known = self.client.known_keys();
        key_id
            .filter(|id| keys.contains(known.key_id(*id).unwrap_or(*id), *id))
            .map(Right::Pin)
            .ok_or_else(other_key)
    }

    async fn answer(&self, right: Right, request: Request) -> Response {
        let (client, time) = (&self.client, request.timeout.min(MAX_REQUEST_TIMEOUT));
        let deadline = Instant::now() + time;
        let key = match right {
            Right::Reference(id) => {
                timeout_at(deadline, client.version_with_id(&request.key_name, id)).await
            }
            Right::Pin(id) => timeout_at(deadline, client.version_by_id(id)).await,
            Right::Search(keys, query) => {
                return Ok(listing::find(client, &keys, &query, time / 2).await.encode());
            }
        };
        let key = key.map_err(|_| refusal(RefusalKind::Unavailable, "no node answered in time"))?;
        let key = key.map_err(explain)?.with_timeout(deadline - Instant::now());
        let result = match request.operation {
            Operation::RsaSign { hash, digest, pss_salt_len } => {
                key.sign(hash, &digest, padding(pss_salt_len)).await
            }
            Operation::HashAndSign { hash, message, pss_salt_len } => {
                match (key.key_type().signature_algorithm(), pss_salt_len) {
                    (Some(SignatureAlgorithm::Ed25519), _)
                    | (Some(SignatureAlgorithm::Ecdsa), Some(_)) => {
                        let why = "that is no way to sign with a key of this type";
                        return Err(refusal(RefusalKind::BadRequest, why));
                    }
                    _ => key.sign_any(SignInput::Message(&message), hash, padding(pss_salt_len)),
                }
                .await
                .map(client::Signature::into_raw)
            }
            Operation::RsaDecrypt { padding, ciphertext } => {
                let plaintext = key.decrypt(&ciphertext, &padding).await;
                plaintext.map(|secret| secret.expose().to_vec())
            }
            Operation::Derive { peer, ukm } => {
                let secret = key.derive(PeerKey::spki(&peer).with_ukm(ukm.as_deref())).await;
                secret.map(|secret| secret.expose().to_vec())
            }
            Operation::EcdsaSign { digest } => key.sign_ecdsa(&digest).await,
            Operation::Ed25519Sign { message } => key.sign_ed25519(&message).await.map(Vec::from),
            Operation::DeriveBatch { peers } => return derive_batch(&key, &peers).await,
            _ => return Err(refusal(RefusalKind::BadRequest, "this agent lacks that operation")),
        };
        result.map(Zeroizing::new).map_err(explain)
    }
}

fn padding(pss_salt_len: Option<usize>) -> SignPadding {
    pss_salt_len.map_or(SignPadding::Pkcs1, |salt_len| SignPadding::Pss { salt_len })
}

async fn derive_batch(key: &client::Key, peers: &[quorate_agent_proto::Peer]) -> Response {
    let peers =
        peers.iter().map(|peer| PeerKey::spki(&peer.public_key).with_ukm(peer.ukm.as_deref()));
    let secrets = key.derive_batch(&peers.collect::<Vec<_>>()).await.map_err(explain)?;
    let respond =
        |secret: Result<client::Secret, _>| Ok(secret.map_err(explain)?.expose().to_vec().into());
    Ok(frame::encode_batch(&secrets.into_iter().map(respond).collect::<Vec<_>>()))
}

fn refusal(kind: RefusalKind, message: impl ToString) -> Refusal {
    Refusal { kind, message: message.to_string() }
}

fn explain_token(error: FileError) -> Refusal {
    if error.is_absent() {
        return refusal(RefusalKind::Denied, "the token was revoked, or is from another host");
    }
    warn!("cannot read a token: {error}");
    refusal(RefusalKind::Failed, "the agent cannot read its tokens")
}

fn explain(error: Error) -> Refusal {
    let kind = match error {
        Error::Denied { .. }
        | Error::Forbidden { .. }
        | Error::NeedsMessage(_)
        | Error::NotEnrolled
        | Error::WrongUse { .. } => RefusalKind::Denied,
        Error::UnknownKey(_) | Error::Deleted(_) | Error::Replaced(_) => RefusalKind::UnknownKey,
        Error::Retired { .. } | Error::Refused(Reason::VersionGone { .. }) => {
            RefusalKind::UnknownKey
        }
        Error::Rsa(rsa::Error::Decryption) => RefusalKind::Decryption,
        Error::Rsa(_) | Error::Curve(_) => RefusalKind::BadRequest,
        Error::Busy | Error::Limited(_) => RefusalKind::Busy,
        Error::TooFewNodes { .. } => RefusalKind::Unavailable,
        _ => RefusalKind::Failed,
    };
    refusal(kind, format!("{error}; hint: {}", error.hint()))
}
