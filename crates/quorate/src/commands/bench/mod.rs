//! `quorate bench`: each figure beside its baseline, from one run on this machine.
//!
//! docs/performance.md gives the method of each.

mod audit;
mod bulk;
mod curves;
mod door;
mod ecdsa;
mod engines;
mod handshake;
mod idle;
mod modexp;
mod openssl;
mod pkcs11;
mod refresh;
mod report;
mod rig;
mod scale;
mod sign;
mod storage;
mod usage;
mod wireguard;
mod wraps;

use std::time::Duration;

use clap::ValueEnum;
use serde::Serialize;
use tracing::{info, warn};

use self::report::{Report, Section};
use crate::failure::{Failure, Outcome};
use crate::process::StopSignals;
use crate::terminal::Format;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Take a few short samples, which show that it works and little else
    #[arg(long)]
    quick: bool,
    /// Measure only these groups
    #[arg(long, value_enum, value_delimiter = ',', value_name = "GROUP,...")]
    only: Vec<Group>,
    /// How many epochs the storage group forces [default: 700, or 10 with --quick]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..=1_000_000))]
    epochs: Option<u32>,
    /// Makes this process one of those that the pkcs11 group starts, with so many threads.
    #[arg(long, hide = true)]
    signing_threads: Option<usize>,
    #[command(flatten)]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
enum Group {
    /// Constant-time modular exponentiation
    Modexp,
    /// The CPU that an RSA-2048 signature costs a node and the agent
    Sign,
    /// The key server, the cost of the network, a second worker, and a web host's CPU
    Engines,
    /// A full TLS 1.3 handshake with nginx
    Handshake,
    /// Both ECDSA engines, alone and behind nginx, and Ed25519
    Ecdsa,
    /// The memory and CPU of idle services
    Idle,
    /// How long a refresh takes, and what it takes from signing
    Refresh,
    /// The CPU and memory of refreshing many keys
    Scale,
    /// A node's folder over many epochs
    Storage,
    /// Key agreement on P-256 and X25519, and refreshing many such keys
    Curves,
    /// The CPU of wrapping, unwrapping and updating an object's key
    Wraps,
    /// Encrypting a long stream, and updating many files
    Bulk,
    /// The HTTP door, beside Vault Transit
    Door,
    /// Decrypting and signing through the Transit API, beside Vault
    Transit,
    /// Signing and finding keys through the PKCS#11 module
    Pkcs11,
    /// What the audit log costs a busy node
    Audit,
    /// The WireGuard gateway, beside wireguard-go
    Wireguard,
}

/// How much to measure.
#[derive(Clone, Copy)]
struct Effort {
    is_quick: bool,
}

impl Effort {
    fn pick<T>(self, full: T, quick: T) -> T {
        if self.is_quick { quick } else { full }
    }

    /// The length of a sample that lasts `millis` in a full run.
    fn window(self, millis: u64) -> Duration {
        Duration::from_millis(self.pick(millis, millis / 10))
    }
}

pub(crate) async fn run(args: Args) -> Outcome {
    if let Some(threads) = args.signing_threads {
        return pkcs11::serve_as_signer(threads);
    }
    let mut signals = StopSignals::listen()?;
    if cfg!(debug_assertions) {
        warn!("this is a debug build, so its figures say nothing about a release");
    }
    let report = tokio::select! {
        biased;
        _ = signals.next() => return Err(Failure::new("stopped early", "try --quick or --only")),
        report = measure(&args) => report?,
    };
    args.format.print(&report, Report::render)
}

async fn measure(args: &Args) -> Outcome<Report> {
    let effort = Effort { is_quick: args.quick };
    let mut report = Report::new(openssl::version().await?, args.quick);
    let is_wanted = |group: &&Group| args.only.is_empty() || args.only.contains(group);
    for group in Group::value_variants().iter().filter(is_wanted) {
        info!("measuring {}", group.name());
        let section = group.measure(effort, args.epochs.unwrap_or(effort.pick(700, 10))).await;
        report.add(*group, section.map_err(|failure| failure.about(group.name()))?);
    }
    Ok(report)
}

impl Group {
    async fn measure(self, effort: Effort, epochs: u32) -> Outcome<Section> {
        match self {
            Self::Modexp => modexp::measure(effort).await,
            Self::Sign => sign::measure(effort).await,
            Self::Engines => engines::measure(effort).await,
            Self::Handshake => handshake::measure(effort).await,
            Self::Ecdsa => ecdsa::measure(effort).await,
            Self::Idle => idle::measure(effort).await,
            Self::Refresh => refresh::measure(effort).await,
            Self::Scale => scale::measure(effort).await,
            Self::Storage => storage::measure(epochs).await,
            Self::Curves => curves::measure(effort).await,
            Self::Wraps => wraps::measure(effort).await,
            Self::Bulk => bulk::measure(effort).await,
            Self::Door => door::measure(effort).await,
            Self::Audit => audit::measure(effort).await,
            Self::Transit => door::transit::measure(effort).await,
            Self::Pkcs11 => pkcs11::measure(effort).await,
            Self::Wireguard => wireguard::measure(effort).await,
        }
    }

    fn name(self) -> String {
        self.to_possible_value().expect("no group is hidden").get_name().into()
    }
}

/// Something that the measurement itself relies on has failed.
fn broken(what: impl ToString) -> Failure {
    Failure::new(what, "run it again on a quiet machine, or leave this group out with --only")
}
