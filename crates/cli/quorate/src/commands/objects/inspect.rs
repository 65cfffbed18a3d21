use std::ffi::OsString;

use quorate_client::{Client, VersionState};
use quorate_objects::{Census, Need, Place};
use tokio::runtime::Handle;

use super::progress::{Progress, Report};
use super::target::{fault, optional_client, try_to_confirm};
use super::{Cloud, off_runtime};
use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::terminal::{Format, table};

#[derive(clap::Args)]
pub(crate) struct Inspect {
    /// Files, folders and s3:// URLs
    #[arg(value_name = "PATH_OR_URL", default_value = "-")]
    places: Vec<OsString>,
    #[command(flatten)]
    cloud: Cloud,
    #[command(flatten)]
    format: Format,
}

pub(crate) async fn inspect(context: &Context, args: Inspect) -> Outcome {
    let places = args.places.iter().map(|text| Place::parse(text, args.cloud.into()));
    let places = places.collect::<Result<Vec<_>, _>>()?;
    let client = optional_client(context);
    off_runtime(Progress::new(!places.iter().any(Place::is_stream)), move |progress| {
        let mut census = Census::of(&places, progress);
        let versions: Vec<_> = census.needs.iter().map(|need| need.named.clone()).collect();
        let confirm = |it: &Client| Handle::current().block_on(try_to_confirm(it, &versions));
        if let Some(client) = client.filter(confirm) {
            for need in &mut census.needs {
                need.state = Some(client.version_state(&need.named));
            }
        }
        // Its number may pass for that of a version which the cluster holds.
        let unknown = census.needs.iter().find(|need| need.state == Some(VersionState::Unknown));
        let problem = unknown.and_then(|need| fault(&need.named, VersionState::Unknown));
        progress.report(args.format, census, describe)?;
        progress.verdict("read")?;
        let hint = "`quorate update --undo`, with the token that led there, takes objects back";
        problem.map_or(Ok(()), |problem| Err(Failure::new(problem, hint)))
    })
    .await
}

fn describe(Report { counts: census, failed, .. }: &Report<Census>) -> String {
    let row = |need: &Need| {
        let Need { key, version, objects, folders, version_id, .. } = need;
        let state = match need.state {
            None => "not asked",
            Some(VersionState::Held) => "held",
            Some(VersionState::Retired) => "retired",
            Some(VersionState::Deleted) => "deleted",
            Some(VersionState::Erased) => "erased",
            Some(VersionState::Unknown) => "unknown",
            Some(VersionState::UnknownKey) => "unknown key",
        };
        let [version, objects, folders] =
            [(*version).into(), *objects, *folders].map(|n: u64| n.to_string());
        [key.clone(), version, objects, folders, state.into(), version_id.clone()]
    };
    let mut text = match (&census.needs[..], failed) {
        ([], 0) => "no objects\n".into(),
        ([], _) => String::new(),
        (needs, _) => table(
            ["KEY", "VERSION", "OBJECTS", "FOLDERS", "STATE", "VERSION ID"],
            needs.iter().map(row),
        ),
    };
    text.extend(census.needs.iter().filter(|need| need.by_name).map(|Need { key, .. }| {
        format!("the objects of {key} open only under their names, which were not checked\n")
    }));
    let others =
        [(census.foreign, "not objects"), (census.skipped, "links and special files skipped")];
    text.extend(
        others.iter().filter(|it| it.0 > 0).map(|(count, what)| format!("{count} {what}\n")),
    );
    text
}
