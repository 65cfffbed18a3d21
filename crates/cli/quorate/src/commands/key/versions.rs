//! `key rotate` and `key retire`, and the flag that picks a version.

use std::path::PathBuf;
use std::time::Duration;

use quorate_client::admin::{Retirement, Rotated};
use quorate_client::error::Reason;
use quorate_client::{Error, Operations};
use quorate_wire::printable;

use crate::conclusion::Done;
use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::terminal::{Consent, Format, timestamp};

const SIGNING_DELAY: Duration = Duration::from_secs(15 * 60);
const MAX_DELAY: Duration = Duration::from_secs(3650 * 24 * 3600);

/// The `--version` of the commands that use one version of a key.
#[derive(Clone, Copy, clap::Args)]
pub(crate) struct VersionFlag {
    /// Which version of the key [default: the one that signs now, or for other uses the latest]
    #[arg(long, value_name = "V")]
    pub(crate) version: Option<u32>,
}

#[derive(clap::Args)]
pub(crate) struct Rotate {
    name: String,
    /// For a storage key, a new file for the token; give the same one to finish an interrupted
    /// rotation
    #[arg(long, value_name = "FILE")]
    token: Option<PathBuf>,
    /// For a signing key, how long the new version is published before it signs; make it longer
    /// than verifiers cache keys [default: 15min]
    #[arg(long, value_name = "TIME", value_parser = parse_delay)]
    #[arg(conflicts_with_all = ["token", "abandon"])]
    delay: Option<Duration>,
    /// Have it sign at once, before verifiers may know of it
    #[arg(long, conflicts_with_all = ["delay", "token", "abandon"])]
    now: bool,
    /// Give up an interrupted rotation
    #[arg(long)]
    abandon: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub(crate) struct Retire {
    name: String,
    /// The version, which must not be the latest
    #[arg(long, value_name = "V")]
    version: u32,
    /// How long it goes on working
    #[arg(long, value_name = "TIME", default_value = "7days", value_parser = parse_delay)]
    delay: Duration,
    /// Erase its shares at once, which cannot be undone
    #[arg(long, conflicts_with = "delay")]
    now: bool,
    /// Call off a retirement, even one whose time has come
    #[arg(long, conflicts_with_all = ["delay", "now"])]
    cancel: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    format: Format,
}

pub(super) async fn rotate(context: &Context, args: Rotate) -> Outcome {
    let (Rotate { name, token, delay, now, abandon, format }, client) = (args, context.client()?);
    let admin = context.admin_of(&client)?;
    let outcome = if abandon {
        let message = format!("abandoned the rotation of {name}");
        admin.abandon_rotation(&name).await.map(|()| Done::saying(message))
    } else if let Some(token) = token {
        admin.rotate(&name, &token).await.map(|version| rotated_storage_key(&name, version))
    } else {
        let unlocks = client.key(&name).await.is_ok_and(|key| key.uses() == Operations::UNLOCK);
        let delay = delay.unwrap_or(if now || unlocks { Duration::ZERO } else { SIGNING_DELAY });
        let describe = if unlocks { rotated_unlock_key } else { rotated_signing_key };
        admin.rotate_signing_key(&name, delay).await.map(|it| describe(&name, it))
    };
    match outcome {
        Err(Error::Refused(reason @ Reason::TokenNeeded { .. })) => {
            Err(Failure::usage(reason.to_string(), reason.hint()))
        }
        // Finishing an interrupted rotation may change only its token's file.
        Ok(done) => format.conclude_locally(true, done),
        failed => format.conclude(&admin, failed),
    }
}

fn rotated_storage_key(name: &str, version: u32) -> Done {
    let message = format!(
        "{name} has version {version}; give writers a new `key recipient`, `update` the objects \
         with the token, `inspect` them, and then `key retire` version {}",
        version - 1
    );
    Done::saying(message).with("version", version)
}

fn rotated_unlock_key(name: &str, Rotated { version, .. }: Rotated) -> Done {
    let message = format!(
        "{name} has version {version}, with a new advertisement and thumbprint; replace each copy of \
         the old ones, `clevis luks regen` every disk, and only then `key retire` version {}",
        version - 1
    );
    Done::saying(message).with("version", version)
}

fn rotated_signing_key(name: &str, Rotated { version, signs_from, .. }: Rotated) -> Done {
    let when = signs_from.map_or("now on".into(), timestamp);
    let message = format!(
        "{name} has version {version}, which is published, and signs from {when}; reference files \
         keep their versions, which work until you `key retire` them"
    );
    Done::saying(message).with("version", version).with("signs_from", signs_from)
}

pub(super) async fn retire(context: &Context, args: Retire) -> Outcome {
    let Retire { name, version, delay, now, cancel, consent, format } = args;
    let (admin, what) =
        (context.admin_with(consent)?, format!("version {version} of {}", printable(&name)));
    let wait = humantime::format_duration(delay);
    let (how, message) = if cancel {
        (Retirement::Cancelled, format!("{what} stays in use"))
    } else if now {
        (Retirement::Now, format!("erased {what}"))
    } else {
        let advice = "--cancel calls that off, and --now erases its shares";
        (Retirement::After(delay), format!("{what} retires in {wait}; {advice}"))
    };
    format.conclude_saying(&admin, admin.retire(&name, version, how).await, message)
}

pub(super) fn parse_delay(text: &str) -> Result<Duration, String> {
    let delay = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    (delay <= MAX_DELAY).then_some(delay).ok_or_else(|| "expected at most 3650days".into())
}
