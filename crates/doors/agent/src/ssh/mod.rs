//! The ssh-agent door (draft-ietf-sshm-ssh-agent). It lists keys and signs, and refuses the rest.

mod identities;
mod settings;
mod signature;

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use quorate_client::{Client, Home};
use quorate_monitor::{Admission, Limits, Source};
use ssh_encoding::{Decode, Decoder};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::timeout;
use tracing::warn;
use zeroize::Zeroizing;

use self::identities::Identities;
pub use self::identities::ssh_public_key;
pub use self::settings::SshSettings;
use crate::budget::{self, Holder, Lease};
use crate::current::Current;
use crate::guarded::Guests;
use crate::monitor::Visit;

pub(crate) const NAME: &str = "ssh-agent door";

const FAILURE: u8 = 5;
const REQUEST_IDENTITIES: u8 = 11;
const IDENTITIES_ANSWER: u8 = 12;
const SIGN_REQUEST: u8 = 13;
const SIGN_RESPONSE: u8 = 14;

/// OpenSSH neither sends nor reads a longer message.
const MAX_MESSAGE_LEN: usize = 256 << 10;
/// The time allowed for a message that has begun. Between messages there is no limit, since sshd
/// keeps its connection for as long as a session may exchange keys again.
const MESSAGE_TIMEOUT: Duration = Duration::from_secs(5);
const SIGN_TIMEOUT: Duration = Duration::from_secs(5);
/// Holds the usual request, so that it takes one read.
const BUFFER_LEN: usize = 1024;
/// A message to sign with Ed25519 goes whole to each node.
const EXPANSION: usize = 32;
const LIMITS: Limits = Limits { strangers: 4096, all: 4096 };

pub(crate) struct Config {
    pub(crate) guests: Guests,
    identities: Identities,
}

impl Config {
    pub(crate) fn new(settings: SshSettings, home: &Home, client: &Client) -> Self {
        let guests = Guests(settings.uids.clone());
        Self { guests, identities: Identities::new(settings, home, client) }
    }
}

pub(crate) async fn serve(listener: UnixListener, config: Current<Config>) -> Infallible {
    let converse = |stream, source, admission| converse(stream, source, admission, config.clone());
    quorate_monitor::accept(NAME, &listener, LIMITS, converse).await
}

async fn converse(
    stream: UnixStream,
    source: Source,
    admission: Admission,
    config: Current<Config>,
) -> io::Result<()> {
    config.borrow().guests.admit(source)?;
    admission.grant();
    let mut stream = BufReader::with_capacity(BUFFER_LEN, stream);
    while !stream.fill_buf().await?.is_empty() {
        let config = config.borrow().clone();
        // In a box, so that a connection between requests takes little memory.
        if !Box::pin(exchange(&mut stream, config.guests.admit(source)?, &config.identities))
            .await?
        {
            break;
        }
    }
    Ok(())
}

/// Reads and answers one request, and says whether the connection can carry another.
async fn exchange(
    stream: &mut BufReader<UnixStream>,
    holder: Holder,
    identities: &Identities,
) -> io::Result<bool> {
    let request = timeout(MESSAGE_TIMEOUT, read_message(stream, holder)).await??;
    let Some(visit) = Visit::begin("ssh") else { return Ok(false) };
    let reply = match &request {
        Some((request, _)) => answer(request, identities).await,
        None => None,
    };
    // Every login begins with an extension that this door declines, which is no error.
    if request.as_ref().is_some_and(|(request, _)| request.first() == Some(&SIGN_REQUEST)) {
        visit.note(reply.is_some());
    }
    let reply = string(reply.as_deref().unwrap_or(&[FAILURE]));
    timeout(MESSAGE_TIMEOUT, stream.write_all(&reply)).await??;
    Ok(request.is_some())
}

/// `None` if it is too long. It is wiped, since `ssh-add` may send a private key.
async fn read_message(
    stream: &mut BufReader<UnixStream>,
    holder: Holder,
) -> io::Result<Option<(Zeroizing<Vec<u8>>, Lease)>> {
    let len = stream.read_u32().await? as usize;
    if len > MAX_MESSAGE_LEN {
        return Ok(None);
    }
    // The shortest request is for the longest reply, the list of identities.
    let room = if len == 1 { 4 * MAX_MESSAGE_LEN } else { len * EXPANSION };
    let lease = budget::request(holder, room).await;
    let mut message = Zeroizing::new(vec![0; len]);
    stream.read_exact(&mut message).await?;
    Ok(Some((message, lease)))
}

async fn answer(request: &[u8], identities: &Identities) -> Option<Vec<u8>> {
    match request.split_first()? {
        (&REQUEST_IDENTITIES, []) => Some(list(identities).await),
        (&SIGN_REQUEST, fields) => {
            let SignRequest { blob, data, flags } = SignRequest::parse(fields)?;
            let key = identities.find(&blob).await?.with_timeout(SIGN_TIMEOUT);
            // The protocol's failure carries no reason.
            let log = |why: &String| warn!("the {NAME} cannot sign with {}: {why}", key.name());
            let signature = signature::make(&key, &data, flags).await.inspect_err(log).ok()?;
            Some([vec![SIGN_RESPONSE], string(&signature)].concat())
        }
        _ => None,
    }
}

pub(crate) struct SignRequest {
    pub(crate) blob: Vec<u8>,
    pub(crate) data: Vec<u8>,
    pub(crate) flags: u32,
}

impl SignRequest {
    pub(crate) fn parse(fields: &[u8]) -> Option<Self> {
        let mut fields = Decoder::from_bytes(fields).ok()?;
        let (blob, data) = (Vec::decode(&mut fields).ok()?, Vec::decode(&mut fields).ok()?);
        let flags = u32::decode(&mut fields).ok().filter(|_| fields.is_finished())?;
        Some(Self { blob, data, flags })
    }
}

async fn list(identities: &Identities) -> Vec<u8> {
    /// OpenSSH refuses a longer list.
    const MAX_COUNT: u32 = 2048;
    const HEADER_LEN: usize = 5;
    let (mut count, mut entries) = (0, Vec::new());
    for (blob, name) in identities.all().await {
        let entry = [string(&blob), string(name.as_bytes())].concat();
        if count == MAX_COUNT || HEADER_LEN + entries.len() + entry.len() > MAX_MESSAGE_LEN {
            warn!("the {NAME} lists only {count} identities; name fewer in its `keys`");
            break;
        }
        count += 1;
        entries.extend(entry);
    }
    [&[IDENTITIES_ANSWER][..], &count.to_be_bytes(), &entries].concat()
}

/// RFC 4251, section 5. A whole message is framed in the same way.
pub(crate) fn string(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}
