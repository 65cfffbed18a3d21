//! `export` and `apply`.

use std::io::Read;
use std::path::PathBuf;

use quorate_client::Error;
use quorate_client::admin::{ClusterFile, Plan, Removal, Revival};
use quorate_fs::At;
use quorate_types::abridged;
use serde_json::json;
use tracing::{info, warn};

use crate::conclusion::Done;
use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::streams;
use crate::terminal::{Consent, Format, MAX_LISTED};

#[derive(clap::Args)]
pub(crate) struct Export {
    /// [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct Apply {
    /// The cluster file, or - for standard input
    #[arg(long, value_name = "FILE")]
    file: PathBuf,
    /// Only show what would change; this needs no admin's key
    #[arg(long)]
    dry_run: bool,
    /// Remove what the file leaves out; keys only go out of use, and keep their shares
    #[arg(long)]
    prune: bool,
    /// Let the file bring back what admins have taken away, as an old copy of it would
    #[arg(long)]
    reinstate: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    format: Format,
}

pub(crate) async fn export(context: &Context, Export { out }: Export) -> Outcome {
    let text = context.client()?.export().await?;
    streams::output(out.as_deref(), text.as_bytes(), quorate_fs::PUBLIC)
}

pub(crate) async fn apply(context: &Context, args: Apply) -> Outcome {
    let Apply { file, dry_run, prune, reinstate, consent, format } = args;
    let ((reader, name), mut bytes) = (streams::input(Some(&file))?, Vec::new());
    reader.take(ClusterFile::MAX_LEN as u64 + 1).read_to_end(&mut bytes).at(name)?;
    let explain = |error| match error {
        Error::ClusterFile { .. } => Failure::from(error).about(name.display()),
        other => other.into(),
    };
    let (file, client) = (ClusterFile::parse(&bytes).map_err(explain)?, context.client()?);
    let removal = if prune { Removal::Prune } else { Removal::Keep };
    let plan = client.plan(&file, removal).await.map_err(explain)?;
    start_of(plan.notes()).iter().for_each(|note| info!("note: {note}"));
    if dry_run {
        return show(&plan, reinstate, format);
    }

    let done = Done::saying(format!("applied {} change(s)", plan.changes().len()));
    let done = done.with("changes", plan.changes()).with("notes", plan.notes());
    if plan.changes().is_empty() {
        client.confirm_restrictions().await?;
        return format.conclude_locally(false, done);
    }
    let admin = context.admin_of(&client)?.with_operator(consent);
    if reinstate || plan.revivals().is_empty() {
        start_of(plan.changes()).iter().for_each(|change| info!("to do: {change}"));
    }
    match admin.apply(plan, if reinstate { Revival::Allow } else { Revival::Refuse }).await {
        Ok(()) => format.conclude_locally(true, done),
        Err(Error::Proposed(id)) => format.conclude_proposal(&id, done),
        Err(error) => Err(explain(error)),
    }
}

/// `--json` has the whole list.
fn start_of(lines: &[String]) -> Vec<String> {
    abridged(lines.iter().cloned(), MAX_LISTED)
}

fn show(plan: &Plan<'_>, reinstate: bool, format: Format) -> Outcome {
    for revival in plan.revivals().iter().filter(|_| !reinstate) {
        warn!("this takes --reinstate, since it undoes what admins did: {revival}");
    }
    let changes = plan.changes();
    let result = if changes.is_empty() { "unchanged" } else { "planned" };
    let report = json!({
        "result": result, "changes": changes, "revivals": plan.revivals(), "notes": plan.notes()
    });
    format.print(&report, |_| match changes {
        [] => format!("{result}\n"),
        _ => changes.join("\n") + "\n",
    })
}
