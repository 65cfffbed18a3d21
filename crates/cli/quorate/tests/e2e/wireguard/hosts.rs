//! Two hosts on a cable, wireguard-go, and a clock that a test can advance.

use std::cell::Cell;
use std::ops::Deref;

use quorate_testkit::program;

use crate::harness::{Daemon, Shell, eventually};

/// Host `n` is `192.0.2.n` and `2001:db8::n`. Each has its own folder of control sockets.
pub(super) fn two_hosts() -> Option<[Shell; 2]> {
    for name in ["faketime", "ping", "wg", "wireguard-go"] {
        program(name)?;
    }
    let hosts = [Shell::new().isolated()?, Shell::new().isolated()?];
    hosts[0]
        .run(&format!("ip link add eth0 type veth peer name eth0 netns {}", hosts[1].host_pid()));
    for (number, host) in (1..).zip(&hosts) {
        host.run(&format!(
            "mount -t tmpfs none /run
            ip address add 192.0.2.{number}/24 dev eth0
            ip address add 2001:db8::{number}/64 dev eth0 nodad
            ip link set eth0 up"
        ));
    }
    Some(hosts)
}

/// wireguard-go on `wg0`, with no peers yet. Derefs to its host.
pub(super) struct Stock {
    pub(super) public_key: String,
    daemon: Daemon,
    host: Shell,
}

impl Stock {
    /// Starts wireguard-go, as `10.0.0.n` and `fd00::n` in the tunnel.
    pub(super) fn start(host: &Shell, number: u8) -> Self {
        let daemon = host.with("LOG_LEVEL", "verbose").spawn("wireguard-go -f wg0", "stock.log");
        eventually("wireguard-go is up", || daemon.log().contains("UAPI listener started"));
        let public_key = host.run(&format!(
            "wg genkey > stock.key
            wg set wg0 private-key stock.key listen-port 51820
            ip address add 10.0.0.{number}/24 dev wg0
            ip address add fd00::{number}/64 dev wg0
            ip link set wg0 up
            wg pubkey < stock.key"
        ));
        eventually("its interface is up", || daemon.log().contains("now Up"));
        Self { public_key, daemon, host: host.clone() }
    }

    pub(super) fn count(&self, words: &str) -> usize {
        self.daemon.log().matches(words).count()
    }

    /// A change of key stops it sending with its sessions, so its next packet starts a handshake.
    pub(super) fn retire_sessions(&self) {
        // Sooner than 20 ms after the last one, an initiation is dropped.
        self.run("sleep 0.05; wg genkey | wg set wg0 private-key /dev/stdin; wg set wg0 private-key stock.key");
    }
}

impl Deref for Stock {
    type Target = Shell;

    fn deref(&self) -> &Shell {
        &self.host
    }
}

/// Takes programs past WireGuard's minutes at once, by libfaketime.
pub(super) struct Clock {
    shell: Shell,
    ahead: Cell<u32>,
}

impl Clock {
    pub(super) fn new(shell: &Shell) -> Self {
        shell.write("clock", "+0");
        Self { shell: shell.clone(), ahead: Cell::new(0) }
    }

    pub(super) fn on(&self, host: &Shell) -> Shell {
        host.with_libfaketime()
            .with("FAKETIME_TIMESTAMP_FILE", self.shell.path("clock"))
            .with("FAKETIME_NO_CACHE", "1")
    }

    pub(super) fn advance(&self, seconds: u32) {
        self.ahead.update(|ahead| ahead + seconds);
        self.shell.run(&format!("echo +{} > next; mv next clock", self.ahead.get()));
    }
}
