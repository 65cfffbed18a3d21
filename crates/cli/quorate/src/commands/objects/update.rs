use std::ffi::OsString;
use std::path::PathBuf;

use quorate_client::{Client, VersionState};
use quorate_envelope::{UpdateToken, Updater};
use quorate_objects::{Place, Tally};
use tokio::runtime::Handle;
use tracing::warn;

use super::progress::{Progress, Report};
use super::target::{self, check_again, client_at_hand};
use super::{Cloud, off_runtime, read};
use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::terminal::Format;

#[derive(clap::Args)]
pub(crate) struct Update {
    /// A file from `key rotate`; repeat the flag to cross several rotations
    #[arg(long, value_name = "FILE", required = true)]
    token: Vec<PathBuf>,
    /// Move objects back to the version that the tokens start from
    #[arg(long)]
    undo: bool,
    /// Do not ask the cluster whether it holds the version that objects are moved to
    #[arg(long)]
    offline: bool,
    /// Files, folders and s3:// URLs
    #[arg(value_name = "PATH_OR_URL", required = true)]
    places: Vec<OsString>,
    #[command(flatten)]
    cloud: Cloud,
    #[command(flatten)]
    format: Format,
}

pub(crate) async fn update(context: &Context, args: Update) -> Outcome {
    let tokens = args.token.iter().map(|path| read(path, |text| UpdateToken::from_text(text)));
    let tokens = tokens.collect::<Outcome<Vec<_>>>()?.concat();
    let updater = if args.undo { Updater::undoing(tokens) } else { Updater::new(tokens) }?;
    let places = args.places.iter().map(|text| Place::parse(text, args.cloud.into()));
    let places = places.collect::<Result<Vec<_>, _>>()?;
    let client = if args.offline { None } else { client_at_hand(context)? };
    if let Some(client) = &client {
        check_targets(client, &updater).await?;
    }
    off_runtime(Progress::new(true), move |progress| {
        let tally = Tally::of_update(&places, &updater, client.as_ref(), progress);
        progress.report(args.format, &tally, |report| describe(report, args.undo))?;
        progress.verdict("updated")?;
        check_fit(&tally, &updater)?;
        let Some(client) = client else { return Ok(()) };
        updater.targets().try_for_each(|it| Handle::current().block_on(check_again(&client, it)))
    })
    .await
}

/// Fails unless a quorum confirms that objects will open where the tokens take them.
async fn check_targets(client: &Client, updater: &Updater) -> Outcome {
    let targets: Vec<_> = updater.targets().cloned().collect();
    client.confirm_versions(&targets).await.map_err(|error| {
        let problem = format!("the tokens could not be checked with the cluster: {error}");
        Failure::new(problem, format!("{}; or add --offline to trust the tokens", error.hint()))
    })?;
    for version in &targets {
        let state = client.version_state(version);
        let hint = match state {
            VersionState::UnknownKey => {
                let name = version.name();
                warn!("the tokens were not checked, since their {name} is not this cluster's");
                continue;
            }
            VersionState::Unknown => {
                "the token is from a restored copy of this cluster, or from after its backup; use \
                 this cluster's own"
            }
            VersionState::Deleted => "`quorate key undelete` brings it back",
            _ if updater.is_undo() => "add --offline, and then update with the tokens since",
            _ => "add the later tokens, each with a --token of its own",
        };
        if let Some(problem) = target::fault(version, state) {
            return Err(Failure::new(format!("nothing was updated, because {problem}"), hint));
        }
    }
    Ok(())
}

fn describe(Report { counts: tally, failed, .. }: &Report<&Tally>, is_undo: bool) -> String {
    let counts = [
        (tally.current, "already current"),
        (tally.newer, if is_undo { "at another version" } else { "at a later version" }),
        (tally.other_keys, "of other keys"),
        (tally.named, "encrypted under their names"),
        (tally.foreign, "not objects"),
        (tally.skipped, "links and special files skipped"),
        (*failed, "failed"),
    ];
    let rest = counts.iter().filter(|(count, _)| *count > 0);
    let rest: String = rest.map(|(count, what)| format!(", {count} {what}")).collect();
    format!("{} updated{rest}\n", tally.updated)
}

/// Objects of other keys or later versions are no fault, unless there was nothing else.
fn check_fit(tally: &Tally, updater: &Updater) -> Outcome {
    let ends = updater.targets().map(target::describe);
    let ends = ends.collect::<Vec<_>>().join(" and ");
    if tally.updated + tally.current > 0 {
        return Ok(());
    } else if tally.newer > 0 && updater.is_undo() {
        warn!("the tokens lead back to {ends}, and no object went through them");
    } else if tally.newer > 0 {
        warn!("the tokens lead to {ends}, and the objects are already past that");
    } else if tally.other_keys > 0 && tally.folders == 0 {
        let names = Vec::from_iter(tally.other_key_names.iter().cloned()).join(", ");
        return Err(Failure::new(
            format!("the tokens lead to {ends}, and the objects are of another key: {names}"),
            "use that key's token; one of the same name in another cluster is another key",
        ));
    } else if tally.named > 0 && tally.folders == 0 {
        return Err(Failure::new(
            format!("the tokens lead to {ends}, and the objects are encrypted under their names"),
            "an OPRF key has no tokens; to change the key, decrypt and encrypt them again",
        ));
    }
    Ok(())
}
