mod age_identity;
mod attach;
mod csr;
mod delete;
mod new;
mod public;
mod reference;
mod report;
mod versions;

use quorate_client::admin::{Confining, Placing};
use tracing::info;

pub(crate) use self::reference::parse_timeout;
pub(crate) use self::report::{engines_of, table_of};
use super::node::DepartureFlag;
use crate::context::Context;
use crate::failure::Outcome;
use crate::terminal::{Consent, Format};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make a key and split it among the nodes
    Create(new::Create),
    /// Split an existing key among the nodes
    Import(new::Import),
    /// Serve a key that is already in the nodes' HSMs
    Adopt(new::Adopt),
    /// List the keys
    List(Format),
    /// Describe a key
    Show {
        name: String,
        #[command(flatten)]
        format: Format,
    },
    /// Write a key's public half
    Public(public::Public),
    /// Write a certificate request, signed by a key
    Csr(csr::Args),
    /// Give a key its certificate chain, in place of the one that it has
    Attach(attach::Args),
    /// Replace a key's chain with a renewed one; it takes a grant to renew, and no admin
    Renew(attach::Args),
    /// Write a key's certificate chain
    Certificates(public::Certificates),
    /// Write the file that takes the key file's place
    Reference(reference::Args),
    /// Write the identity file with which age decrypts
    AgeIdentity(age_identity::Args),
    /// Write all that a writer needs in order to encrypt with no cluster at hand
    Recipient(public::Export),
    /// Replace the shares of all keys of this key's committee, and wait until each is in a new epoch
    Refresh { name: String },
    /// Move a key to another threshold or set of nodes; its public key stays
    Reshare {
        name: String,
        #[command(flatten)]
        placing: PlacingFlags,
        #[command(flatten)]
        hsm: HsmFlags,
        #[command(flatten)]
        departure: DepartureFlag,
        #[command(flatten)]
        consent: Consent,
        #[command(flatten)]
        format: Format,
    },
    /// Make the next version of a signing key, or of a storage key with the token that brings
    /// objects forward to it
    Rotate(versions::Rotate),
    /// Take an old version of a key out of use
    Retire(versions::Retire),
    /// Stop all use of a key; its shares are kept until a delay has passed
    Delete(delete::Args),
    /// Bring back a deleted key that has not been erased
    Undelete {
        name: String,
        #[command(flatten)]
        format: Format,
    },
    /// Erase the deleted keys and retired versions that have waited out their delay
    Purge {
        #[command(flatten)]
        consent: Consent,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(clap::Args)]
pub(crate) struct PlacingFlags {
    /// How many nodes it takes to use the key; a new key gets the cluster's default
    #[arg(long, value_name = "K")]
    threshold: Option<u8>,
    /// The nodes that hold it; a new key goes to all
    #[arg(long, value_delimiter = ',', value_name = "NODE,...")]
    nodes: Vec<String>,
}

#[derive(clap::Args)]
pub(crate) struct HsmFlags {
    /// The nodes that keep their new shares in their HSMs [default: those that do now]
    #[arg(long, value_delimiter = ',', value_name = "NODE,...")]
    hsm: Vec<String>,
    /// Keep every new share in software
    #[arg(long, conflicts_with = "hsm")]
    no_hsm: bool,
    /// Allow so many shares in HSMs that the key may never again be reshared or backed up
    #[arg(long, requires = "hsm")]
    for_good: bool,
}

impl From<PlacingFlags> for Placing {
    fn from(PlacingFlags { threshold, nodes }: PlacingFlags) -> Self {
        Self { threshold, nodes }
    }
}

pub(crate) async fn run(context: &Context, command: Command) -> Outcome {
    match command {
        Command::Create(args) => new::create(context, args).await?,
        Command::Import(args) => new::import(context, args).await?,
        Command::Adopt(args) => new::adopt(context, args).await?,
        Command::List(format) => report::list(context, format).await?,
        Command::Show { name, format } => report::show(context, &name, format).await?,
        Command::Public(args) => public::public(context, args).await?,
        Command::Csr(args) => csr::run(context, args).await?,
        Command::Attach(args) => attach::run(context, args).await?,
        Command::Renew(args) => attach::renew(context, args).await?,
        Command::Certificates(args) => public::certificates(context, args).await?,
        Command::Reference(args) => reference::run(context, args).await?,
        Command::AgeIdentity(args) => age_identity::run(context, args).await?,
        Command::Recipient(args) => public::recipient(context, args).await?,
        Command::Rotate(args) => versions::rotate(context, args).await?,
        Command::Retire(args) => versions::retire(context, args).await?,
        Command::Refresh { name } => {
            let epoch = context.client()?.key(&name).await?.refresh().await?;
            info!("{name} is in epoch {epoch}");
        }
        Command::Reshare {
            name,
            placing,
            hsm: HsmFlags { hsm, no_hsm, for_good },
            departure,
            consent,
            format,
        } => {
            let (admin, placing) = (context.admin_with(consent)?, placing.into());
            let outcome = if hsm.is_empty() && !no_hsm {
                admin.reshare(&name, &placing, departure.into()).await
            } else {
                let confining = Confining { nodes: hsm, is_for_good: for_good };
                admin.confine(&name, &placing, &confining, departure.into()).await
            };
            format.conclude_saying(&admin, outcome, format!("reshared {name}"))?;
        }
        Command::Delete(args) => delete::run(context, args).await?,
        Command::Purge { consent, format } => delete::purge(context, consent, format).await?,
        Command::Undelete { name, format } => {
            let (admin, message) = (context.admin()?, format!("{name} is in use again"));
            format.conclude_saying(&admin, admin.enable_key(&name).await, message)?;
        }
    }
    Ok(())
}
