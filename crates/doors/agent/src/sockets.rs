//! The local door's two sockets, which share its limits.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use quorate_client::Home;
use quorate_monitor::{Listener, Source};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::OnceCell;
use tracing::{info, warn};

use crate::{Error, local};

const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Sockets {
    pub(crate) main: UnixListener,
    /// It outlasts a change of the main address.
    pub(crate) for_pins: Arc<PinSocket>,
}

/// At [`crate::pin_address`]. Anyone can bind that name first, which must not stop an agent whose
/// own socket is a path, so the agent takes the name once it is free.
pub(crate) struct PinSocket {
    home: Home,
    listener: OnceCell<UnixListener>,
}

impl PinSocket {
    pub(crate) fn new(home: Home) -> Self {
        let bound = Self::bind(&home).inspect_err(|error| {
            warn!("PINs cannot reach this agent, which keeps trying: {error}")
        });
        Self { home, listener: OnceCell::new_with(bound.ok()) }
    }

    fn bind(home: &Home) -> Result<UnixListener, Error> {
        let address = crate::pin_address(home)?;
        local::listen(&address).map_err(|cause| Error::Listen(address, cause))
    }

    /// It tries before it sleeps, since each caller at the main socket cancels it.
    async fn listener(&self) -> &UnixListener {
        let bind = || async {
            loop {
                if let Ok(listener) = Self::bind(&self.home) {
                    info!("PINs can now reach this agent");
                    return listener;
                }
                tokio::time::sleep(RETRY_INTERVAL).await;
            }
        };
        self.listener.get_or_init(bind).await
    }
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
        let for_pins = async { self.for_pins.listener().await.next().await };
        let (accepted, socket) = tokio::select! {
            accepted = self.main.next() => (accepted, Socket::Main),
            accepted = for_pins => (accepted, Socket::ForPins),
        };
        accepted.map(|(stream, source)| ((stream, socket), source))
    }
}
