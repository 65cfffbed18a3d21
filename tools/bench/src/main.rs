//! The benchmark: each figure beside its baseline, from one run on this machine.
//!
//! docs/operate/benchmarks.md gives the method of each.

#![forbid(unsafe_code)]

mod apply;
mod audit;
mod bulk;
mod capacity;
mod chart;
mod committees;
mod concurrency;
mod confined;
mod curves;
mod distant;
mod door;
mod ecdsa;
mod engines;
mod exchange;
mod go;
mod growth;
mod handshake;
mod hermes;
mod host;
mod idle;
mod modexp;
mod nginx;
mod okms;
mod openssl;
mod operator;
mod outage;
mod page;
mod peers;
mod pkcs11;
mod programs;
mod refresh;
mod restricted;
mod rig;
mod scale;
mod sign;
mod storage;
mod summary;
mod tang;
mod tokens;
mod usage;
mod wireguard;
mod wraps;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use quorate::commands::bench::{Effort, Options, broken, latency, report};
use quorate::failure::{Failure, Outcome};
use quorate::{libraries, logging, process};
use tracing::info;

use self::page::Page;
use self::report::{Report, Section};

/// The same as in `quorate`, so that what runs in this process costs what it costs there.
#[global_allocator]
static ALLOCATOR: zeroizing_alloc::ZeroAlloc<std::alloc::System> =
    zeroizing_alloc::ZeroAlloc(std::alloc::System);

/// Measure Quorate's speed on this machine, beside OpenSSL and others
#[derive(Parser)]
#[command(name = "quorate-bench", version)]
struct Args {
    /// Measure only these groups
    #[arg(long, value_enum, value_delimiter = ',', value_name = "GROUP,...")]
    only: Vec<Group>,
    /// How many epochs the storage group forces [default: 700, or 10 with --quick]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..=1_000_000))]
    epochs: Option<u32>,
    /// How many curve keys the growth group makes [default: 100000, or 20 with --quick]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(100..=100_000))]
    keys: Option<u32>,
    /// Rewrite the tables of this page, such as docs/operate/benchmarks.md, and its charts
    #[arg(long, value_name = "FILE")]
    publish: Option<PathBuf>,
    /// Copy the headline figures and the missed targets from that page to these
    #[arg(long, value_name = "FILE,...", value_delimiter = ',', requires = "publish")]
    sum_up: Vec<PathBuf>,
    /// Makes this process the one in which the peers group loads SoftHSM2.
    #[arg(long, hide = true)]
    time_softhsm: bool,
    /// Makes this process one of those in which the hsm group loads SoftHSM2.
    #[arg(long, hide = true)]
    sign_in_token: bool,
    /// Makes this process one of those that the pkcs11 group starts, with so many threads.
    #[arg(long, hide = true)]
    signing_threads: Option<usize>,
    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Group {
    /// The CPU that a signature costs a node and the agent behind nginx, for each type of key
    Nginx,
    /// Constant-time modular exponentiation
    Modexp,
    /// The CPU that an RSA-2048 signature costs a node and the agent
    Sign,
    /// The key server, the cost of the network, a second worker, and a web host's CPU
    Engines,
    /// A saturated PKCS#11 token with a whole key, through a node
    Hsm,
    /// A full TLS 1.3 handshake with nginx
    Handshake,
    /// HAProxy, Apache, the ssh-agent door, commands that sign once, and larger RSA keys
    Programs,
    /// Both ECDSA engines, and Ed25519
    Ecdsa,
    /// The slowest ECDSA handshake as a node fails
    Outage,
    /// The memory and CPU of idle services
    Idle,
    /// How long a refresh takes, and what it takes from signing
    Refresh,
    /// The CPU and memory of refreshing many keys
    Scale,
    /// An operator's tasks with 100,000 curve keys, and with 10,000 RSA keys
    Growth,
    /// A node's folder over many epochs
    Storage,
    /// Applying a cluster file of many keys and grants
    Apply,
    /// Key agreement on P-256 and X25519, and refreshing many such keys
    Curves,
    /// The CPU of wrapping, unwrapping and updating an object's key
    Wraps,
    /// Encrypting and decrypting long streams, and trees of many files
    Bulk,
    /// A tree of objects under their names, beside one of wrapped objects
    Named,
    /// The HTTP door, beside Vault Transit
    Door,
    /// Decrypting and signing through the Transit API, beside Vault
    Transit,
    /// Decrypting through the AWS KMS door, beside the Transit API
    Aws,
    /// Signing and finding keys through the PKCS#11 module
    Pkcs11,
    /// Unlocking through the Tang door, beside tangd
    Tang,
    /// Signing through the Go module
    Go,
    /// What the audit log costs a busy node
    Audit,
    /// What a grant that is restricted to TLS costs the nodes
    Restricted,
    /// The WireGuard gateway, beside wireguard-go
    Wireguard,
    /// Apache and Dovecot with up to ten nodes and 1,000 clients, as in the HERMES paper
    Hermes,
    /// Tables 1 to 4 of that paper: network and combining, and a refresh of 2 to 10 nodes
    Committees,
    /// Figures 7 to 11 of the oblivious-KMS paper
    Okms,
    /// Unwrapping with every share in a SoftHSM2 token
    Confined,
    /// Generating a key and agreeing on a secret over slow links
    Exchange,
    /// nginx on ECDSA with up to 128 clients, as in the threshold key exchange paper
    Concurrency,
    /// Each role in its own network namespace, with a delay between them
    Distant,
    /// SoftHSM2 and CIRCL
    Peers,
    /// A model of the cores that a large load takes
    Capacity,
    /// Fits the latency model of `quorate plan best`
    Latency,
}

fn main() -> ExitCode {
    match Args::try_parse().map_err(Failure::from).and_then(run) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => failure.report(),
    }
}

fn run(args: Args) -> Outcome {
    process::hide_memory()?;
    logging::init(None);
    if let Some(threads) = args.signing_threads {
        return pkcs11::serve_as_signer(threads);
    }
    if args.sign_in_token {
        return engines::token::serve_as_signer();
    }
    if args.time_softhsm {
        return peers::softhsm::print_times(args.options.effort());
    }
    process::block_on(
        tokio::runtime::Builder::new_multi_thread(),
        args.options.print(measure(&args)),
    )
}

async fn measure(args: &Args) -> Outcome<Report> {
    let mut groups = Group::value_variants().to_vec();
    groups.retain(|group| args.only.is_empty() || args.only.contains(group));
    let page = args.publish.clone().map(|path| Page::open(path, &groups)).transpose()?;
    let mut report = args.options.empty_report().await?;
    for group in groups {
        info!("measuring {}", group.name());
        let section = group.measure(args).await.map_err(|it| it.about(group.name()))?;
        if let Some(page) = &page {
            page.publish(&report, group, &section)?;
        }
        report.add(group.name(), section);
    }
    if let Some(tables) = &args.publish {
        args.sum_up.iter().try_for_each(|file| summary::rewrite(file, tables))?;
    }
    Ok(report)
}

/// The program under test, which is built into the same folder as this one.
fn quorate_program() -> std::io::Result<PathBuf> {
    libraries::path("quorate")
}

impl Group {
    async fn measure(self, args: &Args) -> Outcome<Section> {
        let (effort, callers) = (args.options.effort(), args.options.callers());
        match self {
            Self::Nginx => nginx::measure(effort).await,
            Self::Modexp => modexp::measure(effort).await,
            Self::Sign => sign::measure(effort).await,
            Self::Engines => engines::measure(effort).await,
            Self::Hsm => engines::token::measure(effort).await,
            Self::Handshake => handshake::measure(effort).await,
            Self::Programs => programs::measure(effort).await,
            Self::Ecdsa => ecdsa::measure(effort).await,
            Self::Outage => outage::measure(effort).await,
            Self::Idle => idle::measure(effort).await,
            Self::Refresh => refresh::measure(effort).await,
            Self::Scale => scale::measure(effort).await,
            Self::Growth => {
                growth::measure(args.keys.unwrap_or(effort.pick(100_000, 20)), effort).await
            }
            Self::Storage => storage::measure(args.epochs.unwrap_or(effort.pick(700, 10))).await,
            Self::Apply => apply::measure(effort).await,
            Self::Curves => curves::measure(effort).await,
            Self::Wraps => wraps::measure(effort).await,
            Self::Bulk => bulk::measure(effort).await,
            Self::Named => bulk::named::measure(effort).await,
            Self::Door => door::measure(effort).await,
            Self::Audit => audit::measure(effort).await,
            Self::Restricted => restricted::measure(effort).await,
            Self::Transit => door::transit::measure(effort).await,
            Self::Aws => door::aws::measure(effort).await,
            Self::Pkcs11 => pkcs11::measure(effort).await,
            Self::Tang => tang::measure(effort).await,
            Self::Go => go::measure(effort).await,
            Self::Wireguard => wireguard::measure(effort).await,
            Self::Hermes => hermes::measure(effort).await,
            Self::Committees => committees::measure(effort).await,
            Self::Okms => okms::measure(effort).await,
            Self::Confined => confined::measure(effort).await,
            Self::Exchange => exchange::measure(effort).await,
            Self::Concurrency => concurrency::measure(effort).await,
            Self::Distant => distant::measure(effort).await,
            Self::Peers => peers::measure(effort).await,
            Self::Capacity => capacity::measure(effort).await,
            Self::Latency => latency::measure(quorate_program()?, callers, effort).await,
        }
    }

    fn name(self) -> String {
        self.to_possible_value().expect("no group is hidden").get_name().into()
    }
}
