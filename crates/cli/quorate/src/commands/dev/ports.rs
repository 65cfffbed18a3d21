//! Loopback ports that no other `quorate dev` will choose, even while nothing listens on them.

use std::net::{SocketAddr, TcpListener};
use std::ops::Range;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self as unix, UnixDatagram};

use crate::failure::{Failure, Outcome};

/// Below the ports that Linux gives to outgoing connections, so a stopped node keeps its own.
const PORTS: Range<u16> = 10_000..32_000;

/// An abstract socket for each port that has been chosen. Its name is the claim.
#[derive(Default)]
pub(super) struct Ports(Vec<UnixDatagram>);

impl Ports {
    /// `preferred` if it is free, or else any free address.
    pub(super) fn choose(&mut self, preferred: Option<SocketAddr>) -> Outcome<SocketAddr> {
        let random = std::iter::repeat_with(|| ([127, 0, 0, 1], rand::random_range(PORTS)).into());
        let mut candidates = preferred.into_iter().chain(random).take(1000);
        let (address, claim) = candidates
            .find_map(|address| Some((address, claim(address).ok()?)))
            .ok_or_else(|| Failure::new("no loopback port is free", "bring `lo` up"))?;
        self.0.push(claim);
        Ok(address)
    }

    /// Claims the address that a node already has, if it is still free.
    pub(super) fn keep(&mut self, address: &str) {
        self.0.extend(address.parse().ok().and_then(|address| claim(address).ok()));
    }
}

fn claim(address: SocketAddr) -> std::io::Result<UnixDatagram> {
    let name = unix::SocketAddr::from_abstract_name(format!("quorate-dev-{}", address.port()))?;
    let claim = UnixDatagram::bind_addr(&name)?;
    TcpListener::bind(address).map(|_| claim)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_clusters_never_get_one_port() {
        let (mut first, mut second) = (Ports::default(), Ports::default());
        let taken = first.choose(None).ok().unwrap();
        assert_ne!(second.choose(Some(taken)).ok().unwrap(), taken);
    }
}
