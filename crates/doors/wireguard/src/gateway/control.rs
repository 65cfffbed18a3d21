//! The control socket, where `wg` looks for an interface that is not the kernel's.

use std::convert::Infallible;
use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::errno::Errno;
use quorate_monitor::{Admission, Limits, Source};
use rustix::process::geteuid;
use tokio::net::UnixListener;
use tracing::warn;
use zeroize::Zeroizing;

use super::uapi::{self, Change, Refusal, Request};
use super::{Core, lock};
use crate::clock::Now;
use crate::tunnel::MAX_PEERS;
use crate::{Error, InterfaceName};

const FOLDER: &str = "/var/run/wireguard";
const LIMITS: Limits = Limits { strangers: 64, all: 64 };
const TIMEOUT: Duration = Duration::from_secs(60);

/// The control socket's file, which is removed when this is dropped.
pub(super) struct SocketFile(PathBuf);

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

pub(super) fn listen(name: &InterfaceName) -> Result<(UnixListener, SocketFile), Error> {
    let path = format!("{FOLDER}/{name}.sock");
    let attempt = || {
        DirBuilder::new().recursive(true).mode(0o755).create(FOLDER)?;
        if UnixStream::connect(&path).is_err_and(|it| it.kind() == io::ErrorKind::ConnectionRefused)
        {
            fs::remove_file(&path)?;
        }
        let bound = (UnixListener::bind(&path)?, SocketFile(path.clone().into()));
        fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        Ok(bound)
    };
    attempt().map_err(|cause| Error::Control(path.clone(), cause))
}

pub(super) async fn serve(listener: UnixListener, core: Arc<Core>) -> Infallible {
    let turn = Arc::new(Mutex::new(()));
    let start = |stream: tokio::net::UnixStream, source, admission: Admission| {
        let (core, turn) = (core.clone(), turn.clone());
        async move {
            // Under a lax umask, anyone could connect before the file's mode was set.
            if ![0, geteuid().as_raw()].map(Source::Uid).contains(&source) {
                return Err(io::Error::from(io::ErrorKind::PermissionDenied));
            }
            admission.grant();
            let stream = stream.into_std()?;
            let _hang_up = HangUp(stream.try_clone()?);
            tokio::task::spawn_blocking(move || converse(&stream, &core, &turn)).await?
        }
    };
    quorate_monitor::accept("control socket", &listener, LIMITS, start).await
}

/// Ends a conversation's thread when its task is dropped.
struct HangUp(UnixStream);

impl Drop for HangUp {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

fn converse(mut stream: &UnixStream, core: &Core, turn: &Mutex<()>) -> io::Result<()> {
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.set_write_timeout(Some(TIMEOUT))?;
    let mut reader = BufReader::new(stream);
    while let Some(request) = uapi::read(&mut reader)? {
        match request.and_then(|request| answer(request, core, turn)) {
            Ok(text) => write!(stream, "{}errno=0\n\n", *text)?,
            Err(Refusal(errno, why)) => {
                // `wg` shows only the number's stock message.
                warn!("refused a request on the control socket: {why}");
                write!(stream, "errno=-{}\n\n", errno as i32)?;
            }
        }
    }
    Ok(())
}

fn answer(request: Request, core: &Core, turn: &Mutex<()>) -> Result<Zeroizing<String>, Refusal> {
    let _turn = lock(turn);
    match request {
        Request::Get => {
            let (udp, mark) = lock(&core.udp).clone();
            Ok(uapi::describe(udp.port, mark, &core.drive(|tunnel| tunnel.report())))
        }
        Request::Set(changes) => {
            changes.into_iter().try_for_each(|change| apply(change, core))?;
            Ok(Zeroizing::default())
        }
    }
}

fn apply(change: Change, core: &Core) -> Result<(), Refusal> {
    let refused = |cause: io::Error| {
        Refusal(cause.raw_os_error().map_or(Errno::EIO, Errno::from_raw), cause.to_string())
    };
    match change {
        Change::Port(port) => core.set_port(port).map_err(refused)?,
        Change::Mark(mark) => core.set_mark(mark).map_err(refused)?,
        Change::RemoveAllPeers => core.drive(|tunnel| tunnel.remove_all_peers()),
        Change::Peer(peer) if peer.remove => core.drive(|tunnel| tunnel.remove_peer(&peer.key)),
        Change::Peer(peer) if peer.update_only && !core.drive(|it| it.has_peer(&peer.key)) => {}
        Change::Peer(peer) => {
            let outcome =
                core.drive(|tunnel| tunnel.set_peer(peer.key, peer.settings, Now::read()));
            outcome.map_err(|_| Refusal(Errno::ENOSPC, format!("there are {MAX_PEERS} peers")))?;
        }
    }
    Ok(())
}
