//! Hosts on one bridge, each behind a link that delays every frame.
//!
//! The delay comes from VDE's `wirefilter`, since not every kernel has netem.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use quorate::failure::Outcome;
use tokio::process::Child;

use crate::host::{Host, with_retries};

/// It has no way out, so its addresses mean nothing elsewhere.
pub(super) struct Network {
    links: Vec<Child>,
    switch: Host,
}

impl Network {
    /// `None` without the right to make one.
    pub(super) async fn make() -> Outcome<Option<Self>> {
        let Some(switch) = Host::make().await? else { return Ok(None) };
        switch.run("ip link add name switch up type bridge").await?;
        Ok(Some(Self { links: Vec::new(), switch }))
    }

    /// Gives `host` its [`address`], and a link with this `delay` in each direction. The link's
    /// sockets go in `dir`.
    pub(super) async fn attach(
        &mut self,
        host: &Host,
        number: u8,
        delay: Duration,
        dir: &Path,
    ) -> Outcome {
        // Each program ends when its input does.
        let (hub, port) = (dir.join(format!("hub-{number}")), format!("port{number}"));
        let mut near = host.command("vde_switch");
        near.args(["--hub", "--tap", "eth0", "--sock"]).arg(&hub);
        self.links.push(near.stdin(Stdio::piped()).spawn()?);
        let (socket, address) = (hub.join("ctl"), address(number));
        let configure = format!(
            "test -S '{}'; ip link set eth0 up; ip address add {address}/24 dev eth0",
            socket.display()
        );
        with_retries(async || host.run(&configure).await).await?;

        let mut far = self.switch.command("wirefilter");
        far.args(["-v", &format!("{}:tap://{port}", hub.display())]);
        far.args(["-d", &delay.as_millis().to_string()]);
        self.links.push(far.stdin(Stdio::piped()).spawn()?);
        let join = format!("ip link set {port} master switch up");
        with_retries(async || self.switch.run(&join).await).await.map(drop)
    }
}

pub(super) fn address(number: u8) -> String {
    format!("192.0.2.{number}")
}
