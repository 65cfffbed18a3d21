//! A full TLS 1.3 handshake with nginx: a reference file against a key file.

mod client;
mod nginx;

use std::time::Duration;

use quorate_local::Reference;
use quorate_wire::files;
use rcgen::KeyPair;

use self::client::Client;
use self::nginx::Nginx;
use super::report::{Figure, Section, Spread, Target};
use super::rig::Rig;
use super::usage::micros;
use super::{Effort, broken, openssl};
use crate::failure::Outcome;
use crate::libraries::{self, PROVIDER};

/// One nginx with a reference file, and another with the same key in a file.
pub(super) struct Rivals {
    split: Nginx,
    whole: Nginx,
    client: Client,
}

impl Rivals {
    /// The inner error says why the handshake is skipped.
    pub(super) async fn start(
        rig: &Rig,
        key: &KeyPair,
        reference: &Reference,
    ) -> Outcome<Result<Self, String>> {
        let skipped = |why| Ok(Err(format!("The handshake was skipped: {why}.")));
        let Some(program) = nginx::find() else { return skipped("nginx is not installed") };
        if !libraries::path(PROVIDER)?.exists() {
            return skipped("the OpenSSL provider is not beside this program");
        }
        let certificate = rcgen::CertificateParams::default().self_signed(key).map_err(broken)?;
        let write =
            |name, text: &str| files::write(&rig.path(name), text.as_bytes(), files::PRIVATE);
        write(nginx::CERTIFICATE, &certificate.pem())?;
        write("whole.key", &key.serialize_pem())?;
        write("split.key", &reference.to_pem())?;
        let mut with_provider = openssl::stock(&program);
        rig.cluster.environment(&mut with_provider);
        Ok(Ok(Self {
            split: Nginx::start(with_provider, &rig.path("split.key")).await?,
            whole: Nginx::start(openssl::stock(&program), &rig.path("whole.key")).await?,
            client: Client::new(certificate.der().clone())?,
        }))
    }

    pub(super) async fn compare(&self, name: &str, effort: Effort) -> Outcome<Figure> {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..effort.pick(21, 1) {
            for (server, medians) in [(&self.split, &mut ours), (&self.whole, &mut theirs)] {
                medians.push(Spread::of(&self.handshakes(server, effort.pick(101, 11))?).median);
                // Lets a request to stop be heard.
                tokio::task::yield_now().await;
            }
        }
        Ok(Figure::beside(name, "µs", &ours, &theirs))
    }

    /// The CPU that a handshake costs the web host: nginx, and with a reference file the agent.
    pub(super) async fn compare_cpu(
        &self,
        name: &str,
        rig: &Rig,
        effort: Effort,
    ) -> Outcome<Figure> {
        let (mut ours, mut theirs, count) = (Vec::new(), Vec::new(), effort.pick(2000, 40));
        let cost = |server, cpu: &dyn Fn() -> Outcome<Duration>| -> Outcome<f64> {
            let before = cpu()?;
            self.handshakes(server, count)?;
            Ok(micros((cpu()? - before) / count))
        };
        for _ in 0..effort.pick(5, 1) {
            ours.push(cost(&self.split, &|| Ok(self.split.cpu()? + rig.agent.cpu()?))?);
            theirs.push(cost(&self.whole, &|| self.whole.cpu())?);
            tokio::task::yield_now().await;
        }
        Ok(Figure::beside(name, "µs", &ours, &theirs))
    }

    /// Makes `count` handshakes with the reference file, one at a time.
    pub(super) fn load(&self, count: u32) -> Outcome {
        self.handshakes(&self.split, count).map(drop)
    }

    fn handshakes(&self, server: &Nginx, count: u32) -> Outcome<Vec<f64>> {
        let times = (0..count).map(|_| self.client.handshake(server.address).map(micros));
        times.collect::<Result<_, _>>().map_err(|error| server.blame(error))
    }
}

pub(super) async fn measure(effort: Effort) -> Outcome<Section> {
    let rig = Rig::start().await?;
    let figure = match Rivals::start(&rig, &rig.whole_key, &rig.reference).await? {
        Ok(rivals) => rivals.compare("TLS 1.3, RSA-2048", effort).await?,
        Err(skipped) => return Ok(Section { figures: Vec::new(), notes: vec![skipped] }),
    };
    let notes = [
        "From TCP connect to the client's Finished, one at a time on loopback, with X25519.",
        "The client is in this process, and checks only a pinned certificate and the signature.",
        "Baseline: another nginx, with the key in a file and no provider.",
    ];
    Ok(Section {
        figures: vec![figure.ifma_target(Target::AtMost(1.6))],
        notes: notes.map(String::from).into(),
    })
}
