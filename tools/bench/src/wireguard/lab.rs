//! Our gateway and wireguard-go side by side on one host, and a wireguard-go peer of both on another.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use aws_lc_rs::agreement::{PrivateKey, X25519};
use quorate::failure::Outcome;
use quorate_client::{Curve, Home, Operations};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::Child;

use crate::broken;
use crate::host::{Host, with_retries};
use crate::openssl::stock;
use crate::rig::{REQUEST_TIMEOUT, Rig};
use crate::usage::Service;

/// The peer's interface.
const PEER: &str = "peer";

pub(super) struct Lab {
    pub(super) contenders: [Contender; 2],
    peer: Keys,
    _programs: Vec<Child>,
    near: Host,
    far: Host,
    _rig: Rig,
}

/// One of the two gateways. It is `10.0.n.1` in the tunnel, and the peer is `10.0.n.2`.
pub(super) struct Contender {
    interface: &'static str,
    number: u16,
    public_key: String,
    pub(super) process: Service,
}

/// Who acts first.
#[derive(Clone, Copy)]
pub(super) enum Side {
    Peer,
    Gateway,
}

impl Lab {
    pub(super) async fn start(near: Host, far: Host) -> Outcome<Self> {
        let rig = Rig::start().await?;
        let (agent, public_key) = prepare_gateway(&rig).await?;
        let mut ours = near.command(crate::quorate_program()?);
        ours.args(["wg", "run", "--interface", "ours", "--config"]).arg(rig.path("ours.conf"));
        let (ours, theirs) =
            (ours.spawn()?, near.command("wireguard-go").args(["-f", "theirs"]).spawn()?);
        let (their_keys, peer) = (Keys::random()?, Keys::random()?);
        let contenders = [
            Contender { interface: "ours", number: 1, public_key, process: Service::of(&ours)? },
            Contender {
                interface: "theirs",
                number: 2,
                public_key: their_keys.public,
                process: Service::of(&theirs)?,
            },
        ];
        let peer_process = far.command("wireguard-go").args(["-f", PEER]).spawn()?;
        let programs =
            vec![ours, theirs, peer_process, near.command("iperf3").arg("-s").spawn()?, agent];

        for (host, interface, settings) in [
            (&near, "ours", "listen_port=51821".into()),
            (&near, "theirs", format!("listen_port=51822\nprivate_key={}", their_keys.private)),
            (&far, PEER, format!("listen_port=51820\nprivate_key={}", peer.private)),
        ] {
            with_retries(async || host.control(interface, &format!("set=1\n{settings}")).await)
                .await?;
        }
        near.run(&format!("ip link add eth0 type veth peer name eth0 netns {}", far.pid)).await?;
        for (host, end, interfaces) in [(&near, 1, ["ours", "theirs"]), (&far, 2, [PEER; 2])] {
            let inner = (1..).zip(interfaces).map(|(number, it)| (format!("10.0.{number}"), it));
            for (network, it) in inner.chain([("192.0.2".into(), "eth0")]) {
                host.run(&format!(
                    "ip address add {network}.{end}/24 dev {it}; ip link set {it} up"
                ))
                .await?;
            }
        }
        let lab = Self { contenders, peer, _programs: programs, near, far, _rig: rig };
        for contender in &lab.contenders {
            lab.introduce(contender).await?;
            lab.far.run(&format!("ping -c 1 -w 60 10.0.{}.1", contender.number)).await?;
        }
        Ok(lab)
    }

    /// Our samples, and wireguard-go's.
    pub(super) async fn in_turns(
        &self,
        rounds: usize,
        sample: impl AsyncFn(&Contender) -> Outcome<f64>,
    ) -> Outcome<[Vec<f64>; 2]> {
        let mut samples = [Vec::new(), Vec::new()];
        for turn in 0..rounds * 2 {
            samples[turn % 2].push(sample(&self.contenders[turn % 2]).await?);
        }
        Ok(samples)
    }

    /// Makes the contender and the peer known to each other, with no session.
    async fn introduce(&self, contender: &Contender) -> Outcome {
        let Contender { interface, number, public_key, .. } = contender;
        let afresh = |key: &str, end, port| {
            format!(
                "set=1\npublic_key={key}\nremove=true\npublic_key={key}\n\
                allowed_ip=10.0.{number}.{end}/32\nendpoint=192.0.2.{end}:{port}"
            )
        };
        self.near.control(interface, &afresh(&self.peer.public, 2, 51820)).await?;
        self.far.control(PEER, &afresh(public_key, 1, 51820 + number)).await.map(drop)
    }

    /// Microseconds for a ping that finds no session.
    pub(super) async fn handshake(&self, contender: &Contender, initiator: Side) -> Outcome<f64> {
        self.introduce(contender).await?;
        // Adding a peer costs either program one exchange with its static key, once.
        tokio::time::sleep(Duration::from_millis(50)).await;
        let (host, end) = match initiator {
            Side::Peer => (&self.far, 1),
            Side::Gateway => (&self.near, 2),
        };
        let report = host.run(&format!("ping -c 1 -W 60 10.0.{}.{end}", contender.number)).await?;
        let millis =
            report.split_once("mdev = ").and_then(|it| it.1.split('/').next()?.parse().ok());
        millis.map(|millis: f64| millis * 1000.0).ok_or_else(|| broken("`ping` reported no time"))
    }

    /// Megabits a second of one TCP stream. `amount` is iperf3's option for when to stop.
    pub(super) async fn throughput(
        &self,
        to: &Contender,
        sender: Side,
        amount: &str,
    ) -> Outcome<f64> {
        let reverse = if let Side::Gateway = sender { "--reverse" } else { "" };
        let script = format!("iperf3 --json --client 10.0.{}.1 {amount} {reverse}", to.number);
        // The server takes a moment between two clients.
        with_retries(async || {
            let report = self.far.run(&script).await?;
            let report: serde_json::Value = serde_json::from_str(&report).map_err(broken)?;
            let rate = report["end"]["sum_received"]["bits_per_second"].as_f64();
            rate.map(|rate| rate / 1e6)
                .ok_or_else(|| broken(format!("iperf3: {}", report["error"])))
        })
        .await
    }

    /// Gives the contender `count` more peers. Our one peer then plays the first `live` of them in
    /// turn, each up to a finished handshake.
    pub(super) async fn crowd(&self, contender: &Contender, count: u16, live: u16) -> Outcome {
        let Contender { interface, number, public_key, .. } = contender;
        for index in 0..count {
            let (Keys { private, public }, [high, low]) = (Keys::random()?, index.to_be_bytes());
            let add = format!("set=1\npublic_key={public}\nallowed_ip=10.{number}.{high}.{low}/32");
            self.near.control(interface, &add).await?;
            if index < live {
                let call = format!(
                    "set=1\nreplace_peers=true\nprivate_key={private}\npublic_key={public_key}\n\
                    endpoint=192.0.2.1:{}\npersistent_keepalive_interval=25",
                    51820 + number
                );
                self.far.control(PEER, &call).await?;
                with_retries(async || {
                    let is_done = !self.far.control(PEER, "get=1").await?.contains("time_sec=0\n");
                    is_done.then_some(()).ok_or_else(|| broken("a handshake did not finish"))
                })
                .await?;
            }
        }
        Ok(())
    }
}

/// Writes `ours.conf` for a new key, and returns the agent that serves it and the public key.
async fn prepare_gateway(rig: &Rig) -> Outcome<(Child, String)> {
    let key = rig.generate(Curve::X25519, Operations::DERIVE).await?;
    // The rig's agent has an abstract socket, which another network namespace cannot reach.
    let (original, twin) = (rig.cluster.home().agent()?, Home::new(rig.path("twin")));
    quorate_fs::create_private_dir(twin.dir())?;
    for name in ["identity.pem", "catalog"] {
        fs::copy(original.dir().join(name), twin.dir().join(name))?;
    }
    let mut settings = twin.settings()?;
    settings.socket = Some(rig.path("socket").display().to_string());
    twin.save_settings(&settings)?;
    let mut command = stock(crate::quorate_program()?);
    command.args(["agent", "run", "--die-with-parent", "--dir"]).arg(twin.dir());
    let agent = command.stderr(Stdio::null()).spawn()?;
    with_retries(async || Ok(UnixStream::connect(rig.path("socket")).await?)).await?;

    let (reference, _) = quorate_agent::issue_reference(&twin, &key, "-", REQUEST_TIMEOUT)?;
    quorate_fs::write(&rig.path("ours.ref"), reference.to_pem().as_bytes(), quorate_fs::PRIVATE)?;
    let config = format!("[Interface]\nPrivateKey = quorate:{}\n", rig.path("ours.ref").display());
    fs::write(rig.path("ours.conf"), config)?;
    Ok((agent, hex::encode(key.public_point().expect("it is a curve key"))))
}

impl Host {
    /// Sends a request to an interface's control socket. Starting `wg` would take longer than a handshake.
    async fn control(&self, interface: &str, request: &str) -> Outcome<String> {
        let path = format!("/proc/{}/root/run/wireguard/{interface}.sock", self.pid);
        let (mut stream, mut reply) =
            (BufReader::new(UnixStream::connect(path).await?), String::new());
        stream.write_all(format!("{request}\n\n").as_bytes()).await?;
        while !reply.ends_with("\n\n") && stream.read_line(&mut reply).await? > 0 {}
        let is_done = reply.ends_with("errno=0\n\n");
        is_done.then_some(reply).ok_or_else(|| broken(format!("{interface} refused a request")))
    }
}

/// A throwaway pair, in hex.
struct Keys {
    private: String,
    public: String,
}

impl Keys {
    fn random() -> Outcome<Self> {
        let private = rand::random::<[u8; 32]>();
        let pair = PrivateKey::from_private_key(&X25519, &private).map_err(broken)?;
        let public = hex::encode(pair.compute_public_key().map_err(broken)?);
        Ok(Self { private: hex::encode(private), public })
    }
}
