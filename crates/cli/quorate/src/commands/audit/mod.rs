//! `audit verify`, `audit query` and `audit issued`.

mod issued;
mod query;
mod selection;
mod source;

use std::path::{Path, PathBuf};

use quorate_audit::{Checkpoint, Flaw, Soundness};
use quorate_catalog::LedgerFile;
use tracing::warn;

use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::terminal::Format;

const BREAK_IN: &str =
    "keep a copy of the folder, and see \"A suspected break-in\" in docs/operate/incidents.md";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Find edited, removed and reordered lines, and a cut-off tail
    Verify {
        /// The node's folder
        #[arg(long)]
        dir: PathBuf,
        /// Do not ask the other nodes what they have witnessed, as for an old copy of a log
        #[arg(long)]
        offline: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Show who used a key, and when
    Query(query::Args),
    /// List all that was signed under restricted grants
    Issued(issued::Args),
}

pub(crate) async fn run(context: &Context, command: Command) -> Outcome {
    match command {
        Command::Verify { dir, offline, format } => {
            format.print(&verify(context, &dir, offline).await?, describe)
        }
        Command::Query(args) => query::run(context, args).await,
        Command::Issued(args) => issued::run(context, args).await,
    }
}

async fn verify(context: &Context, dir: &Path, offline: bool) -> Outcome<Soundness> {
    let folder = log_in(dir)?;
    let own = Checkpoint::read(&folder).map_err(|error| Failure::new(error, BREAK_IN))?;
    let is_online = !offline && context.home()?.has_cluster();
    let witnessed =
        if is_online { ask_witnesses(context, dir, &own).await? } else { check_signer(dir, &own)? };
    let sound = quorate_audit::verify(&folder, &own, &witnessed).map_err(|flaw| match flaw {
        Flaw::File(error) => error.into(),
        Flaw::Newer(_) => Failure::new(flaw, "upgrade quorate"),
        _ => Failure::new(flaw, BREAK_IN),
    })?;
    if sound.lost > 0 {
        warn!(
            "the node could not write {} entries; the other nodes' logs may have them",
            sound.lost
        );
    }
    Ok(sound)
}

async fn ask_witnesses(
    context: &Context,
    dir: &Path,
    own: &Checkpoint,
) -> Outcome<Vec<Checkpoint>> {
    let witnessed = context.client()?.witnessed(own).await?.ok_or_else(|| {
        Failure::new(
            "the log is not signed by a node of this cluster",
            "for another cluster's log, add --offline",
        )
    })?;
    let node = &witnessed.node;
    if let Some(config) = quorate_node::Config::read(dir).ok().filter(|config| config.name != *node)
    {
        warn!(
            "this is the log of {node}, in the folder of {}",
            quorate_wire::printable(&config.name)
        );
    }
    if witnessed.is_former {
        warn!("{node} has been removed or given a new identity since this log ended");
    }
    if !witnessed.absent.0.is_empty() {
        warn!("could not ask {}", witnessed.absent);
    }
    let (folder, others) = (log_in(dir)?, witnessed.other_checkpoints);
    if !others.is_empty()
        && let Err(flaw) = quorate_audit::verify(&folder, own, &others)
    {
        warn!(
            "unless its disk was lost, this is not the log that {node} kept under another identity: {flaw}"
        );
    }
    Ok(witnessed.checkpoints)
}

/// Checks who signed a log when there is no cluster to ask: the folder's own catalog says who its
/// nodes are.
fn check_signer(dir: &Path, own: &Checkpoint) -> Outcome<Vec<Checkpoint>> {
    let (_, ledger) = LedgerFile::open(&dir.join("catalog"))?;
    let signer = ledger.catalog().node_once_with(own.node());
    signer.ok_or_else(|| {
        Failure::new("the log is not signed by a node in the folder's catalog", BREAK_IN)
    })?;
    warn!("no witness was asked, so a rewrite by someone with the node's own key would not show");
    Ok(Vec::new())
}

fn log_in(dir: &Path) -> Outcome<PathBuf> {
    let folder = quorate_audit::folder_of(dir);
    let lack = || {
        Failure::new(
            format!("{} holds no audit log", dir.display()),
            "give --dir the folder of a node that has run",
        )
    };
    Some(folder).filter(|folder| folder.exists()).ok_or_else(lack)
}

fn describe(
    Soundness { first, since, last, signed_through, witnessed_through, .. }: &Soundness,
) -> String {
    let witnessed = match witnessed_through {
        0 => "none is witnessed".into(),
        through => format!("witnessed through {through}"),
    };
    format!(
        "entries {first} to {last}, since {since}, are intact: signed through {signed_through}, and {witnessed}\n"
    )
}
