//! The local door's two sockets, which share its limits.

use std::io;
use std::sync::Arc;

use quorate_monitor::{Listener, Source};
use tokio::net::{UnixListener, UnixStream};

pub(crate) struct Sockets {
    pub(crate) main: UnixListener,
    /// At [`crate::pin_address`]. It outlasts a change of the main address.
    pub(crate) for_pins: Option<Arc<UnixListener>>,
}

/// Which socket a caller came through.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Socket {
    Main,
    /// It takes no other token, so that a main socket in a closed folder still guards those.
    ForPins,
}

impl Listener for Sockets {
    type Stream = (UnixStream, Socket);

    async fn next(&self) -> io::Result<(Self::Stream, Source)> {
        let for_pins = async {
            match &self.for_pins {
                Some(listener) => listener.next().await,
                None => std::future::pending().await,
            }
        };
        let (accepted, socket) = tokio::select! {
            accepted = self.main.next() => (accepted, Socket::Main),
            accepted = for_pins => (accepted, Socket::ForPins),
        };
        accepted.map(|(stream, source)| ((stream, socket), source))
    }
}
