//! The list of commands, and which module runs each.

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::context::Context;
use crate::failure::Failure;
use crate::{commands, logging, process};

/// Private keys split across machines, for stock software.
#[derive(Parser)]
#[command(name = "quorate", version)]
pub(crate) struct Cli {
    #[command(flatten)]
    context: Context,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a cluster on this machine, to try things out
    Dev(commands::dev::Args),
    /// Show the health of nodes and keys, and every alarm
    Status(commands::status::Args),
    /// Follow a reference file or the PKCS#11 module to a signature, and name the broken link
    Doctor(commands::doctor::Args),
    /// Create, import, inspect, reshare, rotate and delete keys
    #[command(subcommand)]
    Key(commands::key::Command),
    /// Sign a file, as `openssl dgst -sign` does
    Sign(commands::sign::Args),
    /// Agree on a secret with a peer, as `openssl pkeyutl -derive` does
    Derive(commands::derive::Args),
    /// Derive a secret from an input that the nodes do not see, as in RFC 9497
    Oprf(commands::oprf::Args),
    /// Encrypt a stream, a file or a tree, on disk or in S3
    Encrypt(commands::objects::Encrypt),
    /// Decrypt those, with keys that the nodes do not see
    Decrypt(commands::objects::Decrypt),
    /// Bring encrypted objects forward after a rotation, with only its token
    Update(commands::objects::Update),
    /// Show which keys and versions encrypted objects need
    Inspect(commands::objects::Inspect),
    /// Found a cluster, change its settings, or repair its catalog
    #[command(subcommand)]
    Cluster(commands::cluster::Command),
    /// Write the keys, clients, grants, admins and settings as a file that `apply` reads
    Export(commands::cluster_file::Export),
    /// Make the cluster what such a file declares, with one proposal
    Apply(commands::cluster_file::Apply),
    /// Set up, run, add and remove nodes
    #[command(subcommand)]
    Node(commands::node::Command),
    /// Run the agent that programs on this host call
    #[command(subcommand)]
    Agent(commands::agent::Command),
    /// Run a WireGuard gateway, or supply one with pre-shared keys
    #[command(subcommand)]
    Wg(commands::wg::Command),
    /// Print a configuration that loads the provider into OpenSSL
    OpensslConfig(commands::openssl_config::Args),
    /// Enrol and revoke clients
    #[command(subcommand)]
    Client(commands::client::Command),
    /// Say what a client may do with which key
    #[command(subcommand)]
    Grant(commands::grant::Command),
    /// Add and remove admins
    #[command(subcommand)]
    Admin(commands::admin::Command),
    /// Read and approve the changes that wait for more admins
    #[command(subcommand)]
    Proposal(commands::proposal::Command),
    /// Say which SPIFFE authorities vouch for clients
    #[command(subcommand)]
    Trust(commands::trust::Command),
    /// Name the people who can open a backup together
    #[command(subcommand)]
    Recovery(commands::backup::Recovery),
    /// Write a backup of every key, check one, or export a key from one
    Backup(commands::backup::Backup),
    /// Deal the keys of a backup to this cluster
    Restore(commands::backup::Restore),
    /// Verify and search the nodes' audit logs
    #[command(subcommand)]
    Audit(commands::audit::Command),
    /// Make, list and revoke the tokens that this host's agent honours
    #[command(subcommand)]
    Token(commands::token::Command),
    /// Choose a threshold, a number of nodes and an epoch
    #[command(subcommand)]
    Plan(commands::plan::Command),
    /// Measure the latency of a cluster, for `quorate plan best`
    Bench(commands::bench::Args),
    /// Print the completions for a shell
    Completions(commands::manual::Completions),
    /// Write a man page for each command
    #[command(hide = true)]
    ManPages(commands::manual::ManPages),
}

/// Runs the command that the arguments name.
pub fn main() -> ExitCode {
    match Cli::try_parse().map_err(Failure::from).and_then(run) {
        Ok(status) => status,
        Err(failure) => failure.report(),
    }
}

fn run(Cli { context, command }: Cli) -> Result<ExitCode, Failure> {
    process::hide_memory()?;
    logging::init(match &command {
        Command::Node(commands::node::Command::Run { service, .. })
        | Command::Agent(commands::agent::Command::Run(service)) => Some(service.log_format),
        Command::Wg(_) => Some(logging::LogFormat::Text),
        _ => None,
    });
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    if matches!(
        command,
        Command::Node(commands::node::Command::Run { .. })
            | Command::Agent(commands::agent::Command::Run(_))
    ) {
        // Long arithmetic runs on other threads, and more of these only wake each other.
        runtime.worker_threads(std::thread::available_parallelism()?.get().div_ceil(2));
    }
    process::block_on(runtime, async {
        match command {
            Command::Dev(args) => return commands::dev::run(args).await,
            Command::Status(args) => commands::status::run(&context, args).await,
            Command::Doctor(args) => commands::doctor::run(&context, args).await,
            Command::Key(command) => commands::key::run(&context, command).await,
            Command::Sign(args) => commands::sign::run(&context, args).await,
            Command::Derive(args) => commands::derive::run(&context, args).await,
            Command::Oprf(args) => commands::oprf::run(&context, args).await,
            Command::Encrypt(args) => commands::objects::encrypt(&context, args).await,
            Command::Decrypt(args) => commands::objects::decrypt(&context, args).await,
            Command::Update(args) => commands::objects::update(&context, args).await,
            Command::Inspect(args) => commands::objects::inspect(&context, args).await,
            Command::Cluster(command) => commands::cluster::run(&context, command).await,
            Command::Export(args) => commands::cluster_file::export(&context, args).await,
            Command::Apply(args) => commands::cluster_file::apply(&context, args).await,
            Command::Node(command) => commands::node::run(&context, command).await,
            Command::Agent(command) => commands::agent::run(command).await,
            Command::Wg(command) => commands::wg::run(&context, command).await,
            Command::OpensslConfig(args) => commands::openssl_config::run(args),
            Command::Client(command) => commands::client::run(&context, command).await,
            Command::Grant(command) => commands::grant::run(&context, command).await,
            Command::Admin(command) => commands::admin::run(&context, command).await,
            Command::Proposal(command) => commands::proposal::run(&context, command).await,
            Command::Trust(command) => commands::trust::run(&context, command).await,
            Command::Recovery(command) => commands::backup::recovery(&context, command).await,
            Command::Backup(args) => commands::backup::backup(&context, args).await,
            Command::Restore(args) => commands::backup::restore(&context, args).await,
            Command::Audit(command) => commands::audit::run(&context, command).await,
            Command::Token(command) => commands::token::run(&context, command).await,
            Command::Plan(command) => commands::plan::run(command),
            Command::Bench(args) => commands::bench::run(&context, args).await,
            Command::Completions(args) => commands::manual::completions(args),
            Command::ManPages(args) => commands::manual::man_pages(args),
        }
        .map(|()| ExitCode::SUCCESS)
    })
}
