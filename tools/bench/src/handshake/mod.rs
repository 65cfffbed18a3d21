//! Full TLS 1.3 handshakes with a stock server: a reference file against a key file.

mod client;
mod program;
mod server;

use std::time::{Duration, Instant};

use quorate::failure::Outcome;
use quorate::libraries::{self, PROVIDER};
use quorate_agent_proto::Reference;
use rcgen::KeyPair;

pub(super) use self::client::Client;
pub(super) use self::program::Program;
use self::server::Server;
use super::report::{Figure, Section, Spread, Target};
use super::rig::Rig;
use super::usage::micros;
use super::{Effort, broken, openssl};

/// One server with a reference file, and another with the same key in a file.
pub(super) struct Contenders<'a> {
    rig: &'a Rig,
    split: Server,
    whole: Server,
    client: Client,
}

/// What a crowd of clients got from a server, and the microseconds of CPU for each handshake.
pub(super) struct Served {
    pub(super) rate: f64,
    /// A client's mean wait, in microseconds.
    pub(super) wait: f64,
    /// The server and the agent.
    pub(super) host_cpu: f64,
    pub(super) agent_cpu: f64,
    /// All nodes together.
    pub(super) node_cpu: f64,
}

pub(super) async fn measure(effort: Effort) -> Outcome<Section> {
    let rig = Rig::start().await?;
    let figure =
        match Contenders::start(&rig, Program::Nginx, &rig.whole_key, &rig.reference).await? {
            Ok(contenders) => contenders.compare("TLS 1.3, RSA-2048", effort).await?,
            Err(skipped) => return Ok(Section { figures: Vec::new(), notes: vec![skipped] }),
        };
    let notes = [
        "From TCP connect to the client's Finished, one at a time on loopback, with X25519.",
        "The client is in this process, and checks only a pinned certificate and the signature.",
        "Baseline: another nginx, with the key in a file and no provider.",
    ];
    Ok(Section {
        figures: vec![figure.engine_target(Target::AtMost(1.7), Target::AtMost(2.3))],
        notes: notes.map(String::from).into(),
    })
}

impl<'a> Contenders<'a> {
    /// The inner error says why the handshake is skipped.
    pub(super) async fn start(
        rig: &'a Rig,
        program: Program,
        key: &KeyPair,
        reference: &Reference,
    ) -> Outcome<Result<Self, String>> {
        let skipped = |why: &str| Ok(Err(format!("Handshakes were skipped: {why}.")));
        let path = match program.find() {
            Ok(path) => path,
            Err(why) => return skipped(&why),
        };
        if !libraries::path(PROVIDER)?.exists() {
            return skipped("the OpenSSL provider is not beside this program");
        }
        let certificate = rcgen::CertificateParams::default().self_signed(key).map_err(broken)?;
        let (pem, mut with_provider) = (certificate.pem(), openssl::stock(&path));
        rig.cluster.environment(&mut with_provider);
        Ok(Ok(Self {
            rig,
            split: Server::start(program, with_provider, &pem, &reference.to_pem()).await?,
            whole: Server::start(program, openssl::stock(&path), &pem, &key.serialize_pem())
                .await?,
            client: Client::new(certificate.der().clone())?,
        }))
    }

    /// The median wait of a lone client.
    pub(super) async fn compare(&self, name: &str, effort: Effort) -> Outcome<Figure> {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..effort.pick(21, 1) {
            for (server, medians) in [(&self.split, &mut ours), (&self.whole, &mut theirs)] {
                let (end, mut waits) = (Instant::now() + effort.window(200), Vec::new());
                while waits.is_empty() || Instant::now() < end {
                    let wait = self.client.handshake(server.address);
                    waits.push(micros(wait.map_err(|error| server.blame(error))?));
                }
                medians.push(Spread::of(&waits).median);
                // Lets a request to stop be heard.
                tokio::task::yield_now().await;
            }
        }
        Ok(Figure::beside(name, "µs", &ours, &theirs))
    }

    pub(super) async fn serve_split(&self, clients: u16, window: Duration) -> Outcome<Served> {
        self.serve(&self.split, clients, window).await
    }

    pub(super) async fn serve_whole(&self, clients: u16, window: Duration) -> Outcome<Served> {
        self.serve(&self.whole, clients, window).await
    }

    /// The longest that any of a crowd waits for the server with the reference file.
    pub(super) async fn slowest(&self, clients: u16, window: Duration) -> Outcome<Duration> {
        Ok(self.crowd(&self.split, clients, window).await?.into_iter().max().unwrap_or_default())
    }

    async fn crowd(
        &self,
        server: &Server,
        clients: u16,
        window: Duration,
    ) -> Outcome<Vec<Duration>> {
        let (client, address, end) = (self.client.clone(), server.address, Instant::now() + window);
        let crowd = tokio::task::spawn_blocking(move || client.crowd(address, clients, end));
        crowd.await.map_err(broken)?.map_err(|error| server.blame(error))
    }

    async fn serve(&self, server: &Server, clients: u16, window: Duration) -> Outcome<Served> {
        let host_cpu = || -> Outcome<_> { Ok(server.cpu()? + self.rig.agent.cpu()?) };
        let (host, agent, nodes) = (host_cpu()?, self.rig.agent.cpu()?, self.rig.node_cpu()?);
        let started = Instant::now();
        let waits = self.crowd(server, clients, window).await?;
        let count = waits.len() as u32;
        Ok(Served {
            rate: f64::from(count) / started.elapsed().as_secs_f64(),
            wait: micros(waits.iter().sum::<Duration>() / count),
            agent_cpu: micros((self.rig.agent.cpu()? - agent) / count),
            host_cpu: micros(host_cpu()?.saturating_sub(host) / count),
            node_cpu: micros((self.rig.node_cpu()? - nodes) / count),
        })
    }
}
