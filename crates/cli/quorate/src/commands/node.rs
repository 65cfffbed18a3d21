use std::path::{Path, PathBuf};

use quorate_client::JoinString;
use quorate_client::admin::{Departure, Operator};
use quorate_client::status::{NodeStatus, Status};
use quorate_node::{Config, Options, Passphrase};
use serde::Serialize;

use crate::conclusion::Done;
use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::process::Service;
use crate::streams;
use crate::terminal::{Consent, Format, or_dash, table};

const DISPOSAL: &str = "stop it and destroy its folder";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make a node's identity, and print the join string for an admin
    Init {
        /// The node's folder
        #[arg(long)]
        dir: PathBuf,
        /// What the cluster will call the node
        #[arg(long)]
        name: String,
        /// Where nodes and clients reach it
        #[arg(long, value_name = "HOST:PORT")]
        advertise: String,
        /// Where it listens [default: the advertised address]
        #[arg(long, value_name = "HOST:PORT")]
        listen: Option<String>,
        /// This host's swap is encrypted, so the node may run even if it cannot lock its memory
        #[arg(long, env = "QUORATE_ENCRYPTED_SWAP")]
        encrypted_swap: bool,
        #[command(flatten)]
        seal: Seal,
        #[command(flatten)]
        format: Format,
    },
    /// Run a node in the foreground
    Run {
        #[command(flatten)]
        service: Service,
        #[command(flatten)]
        seal: Seal,
    },
    /// Change the passphrase of a sealed node
    Reseal {
        /// The node's folder
        #[arg(long)]
        dir: PathBuf,
        #[command(flatten)]
        seal: Seal,
        #[arg(long, value_name = "FILE")]
        new_passphrase_file: PathBuf,
        #[command(flatten)]
        format: Format,
    },
    /// Give a stopped node new keys, and print the join string for `node readmit`
    Reset {
        /// The node's folder
        #[arg(long)]
        dir: PathBuf,
        #[command(flatten)]
        seal: Seal,
        #[command(flatten)]
        consent: Consent,
    },
    /// List the nodes of the cluster
    List(Format),
    /// Add a running node to the cluster
    Add {
        join: JoinString,
        #[command(flatten)]
        format: Format,
    },
    /// Reshare a node's keys among their other nodes, then remove it
    Remove {
        name: String,
        #[command(flatten)]
        departure: DepartureFlag,
        #[command(flatten)]
        consent: Consent,
        #[command(flatten)]
        format: Format,
    },
    /// Add a node, reshare another's keys to it, then remove the other
    Replace {
        name: String,
        join: JoinString,
        #[command(flatten)]
        departure: DepartureFlag,
        #[command(flatten)]
        consent: Consent,
        #[command(flatten)]
        format: Format,
    },
    /// Vouch for a node whose disk was lost, rolled back or copied, so that it recovers its shares
    Readmit {
        name: String,
        join: JoinString,
        #[command(flatten)]
        consent: Consent,
        #[command(flatten)]
        format: Format,
    },
    /// Let other nodes sign again with one that they barred for failing a check
    Unbar {
        name: String,
        #[command(flatten)]
        format: Format,
    },
    /// Record a node's new address
    SetAddress {
        name: String,
        #[arg(value_name = "HOST:PORT")]
        address: String,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(clap::Args)]
pub(crate) struct Seal {
    /// Seals the folder, or opens it [default: the systemd credential quorate-seal, if there is one]
    #[arg(long, value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
}

impl Seal {
    fn passphrase(&self) -> Outcome<Option<Passphrase>> {
        let credential = std::env::var_os("CREDENTIALS_DIRECTORY")
            .map(|dir| Path::new(&dir).join("quorate-seal"));
        let path = self.passphrase_file.clone().or(credential.filter(|path| path.exists()));
        path.as_deref().map(read_passphrase).transpose()
    }
}

fn read_passphrase(path: &Path) -> Outcome<Passphrase> {
    let passphrase =
        Passphrase::new(quorate_keyfile::password_from_file(&streams::read_secret(path)?));
    passphrase.map_err(|error| Failure::from(error).about(path.display()))
}

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct DepartureFlag {
    /// Finish even if a departing node does not confirm that it erased its shares
    #[arg(long)]
    write_off: bool,
}

impl From<DepartureFlag> for Departure {
    fn from(flag: DepartureFlag) -> Self {
        if flag.write_off { Self::WriteOff } else { Self::MustConfirm }
    }
}

pub(crate) async fn run(context: &Context, command: Command) -> Outcome {
    match command {
        Command::Init { dir, name, advertise, listen, encrypted_swap, seal, format } => {
            let mut config = Config::new(&name, listen.as_ref().unwrap_or(&advertise), &advertise);
            config.encrypted_swap = encrypted_swap;
            let is_new = Config::read(&dir).is_err();
            let join = quorate_node::init(&dir, &config, seal.passphrase()?.as_ref())?;
            format.conclude_locally(is_new, Done::default().printing("join", join))
        }
        Command::Run { service, seal } => {
            let mut options = Options::default();
            (options.passphrase, options.metrics) = (seal.passphrase()?, service.metrics);
            Ok(quorate_node::run(&service.dir, options, service.prepare()?).await?)
        }
        Command::Reseal { dir, seal, new_passphrase_file, format } => {
            let old = seal.passphrase()?.ok_or(quorate_node::Error::Sealed)?;
            let is_new = quorate_node::reseal(&dir, &old, &read_passphrase(&new_passphrase_file)?)?;
            format.conclude_locally(is_new, Done::default())
        }
        Command::Reset { dir, seal, consent } => {
            consent.consent("take the node out of service until an admin readmits it")?;
            let join = quorate_node::reset(&dir, seal.passphrase()?.as_ref())?;
            Ok(streams::print(format!("{join}\n"))?)
        }
        Command::List(format) => list(&context.client()?.status().await?, format),
        Command::Add { join, format } => {
            let admin = context.admin()?;
            let say = |name| {
                Done::saying(format!(
                    "added {name}; `quorate key reshare` moves existing keys onto it"
                ))
            };
            format.conclude(&admin, admin.add_node(&join).await.map(say))
        }
        Command::Remove { name, departure, consent, format } => {
            let admin = context.admin_with(consent)?;
            consent.consent("leave each of the node's keys with one node fewer")?;
            let outcome = admin.remove_node(&name, None, departure.into()).await;
            format.conclude_saying(&admin, outcome, format!("removed {name}; {DISPOSAL}"))
        }
        Command::Replace { name, join, departure, consent, format } => {
            let admin = context.admin_with(consent)?;
            let outcome = admin.remove_node(&name, Some(&join), departure.into()).await;
            format.conclude_saying(&admin, outcome, format!("replaced {name}; {DISPOSAL}"))
        }
        Command::Readmit { name, join, consent, format } => {
            let admin = context.admin_with(consent)?;
            let message = format!("readmitted {name}, which now recovers its shares");
            format.conclude_saying(&admin, admin.readmit_node(&name, &join).await, message)
        }
        Command::Unbar { name, format } => {
            let admin = context.admin()?;
            format.conclude_saying(
                &admin,
                admin.unbar_node(&name).await,
                format!("unbarred {name}"),
            )
        }
        Command::SetAddress { name, address, format } => {
            let admin = context.admin()?;
            format.conclude(&admin, admin.set_node_address(&name, &address).await)
        }
    }
}

#[derive(Serialize)]
struct Listed<'a> {
    #[serde(flatten)]
    node: &'a NodeStatus,
    /// How many key versions it is to hold shares of.
    keys: usize,
}

fn list(status: &Status, format: Format) -> Outcome {
    let keys = |name| {
        let committees = status.committees.iter().filter(|it| it.nodes.contains(name));
        committees.map(|committee| committee.keys).sum()
    };
    let nodes =
        Vec::from_iter(status.nodes.iter().map(|node| Listed { node, keys: keys(&node.name) }));
    let row = |Listed { node, keys }: &Listed<'_>| {
        [
            node.name.clone(),
            node.address.clone(),
            if node.up { "up" } else { "down" }.into(),
            if node.voter { "voter" } else { "learner" }.into(),
            keys.to_string(),
            or_dash(node.software.as_ref()),
        ]
    };
    format.print(&nodes, |nodes| {
        table(["NODE", "ADDRESS", "STATE", "CATALOG", "KEYS", "SOFTWARE"], nodes.iter().map(row))
    })
}
