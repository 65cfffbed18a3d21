//! `key delete` and `key purge`.

use std::time::Duration;

use quorate_types::abridged;
use tracing::info;

use super::versions::parse_delay;
use crate::context::Context;
use crate::failure::Outcome;
use crate::terminal::{Consent, Format, MAX_LISTED};

#[derive(clap::Args)]
pub(crate) struct Args {
    name: String,
    /// How long `key purge` leaves it alone
    #[arg(long, value_name = "TIME", default_value = "7days", value_parser = parse_delay)]
    delay: Duration,
    /// Erase the shares at once, which cannot be undone
    #[arg(long, conflicts_with = "delay")]
    now: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    format: Format,
}

pub(super) async fn run(context: &Context, args: Args) -> Outcome {
    let Args { name, delay, now, consent, format } = args;
    let admin = context.admin_with(consent)?;
    if now {
        return format.conclude_saying(
            &admin,
            admin.erase_key(&name).await,
            format!("erased {name}"),
        );
    }
    let wait = humantime::format_duration(delay);
    let message = format!(
        "{name} is out of use; `key undelete` brings it back, and after {wait} `key purge` erases it"
    );
    format.conclude_saying(&admin, admin.delete_key(&name, delay).await, message)
}

pub(super) async fn purge(context: &Context, consent: Consent, format: Format) -> Outcome {
    let admin = context.admin_with(consent)?;
    let purge = admin.purgeable().await?;
    let name = |(name, version): &(String, Option<u32>)| match version {
        Some(version) => format!("version {version} of {name}"),
        None => name.clone(),
    };
    let names = abridged(purge.doomed().iter().map(name), MAX_LISTED).join(", ");
    if names.is_empty() {
        info!("nothing has waited out its delay");
    }
    format.conclude_saying(&admin, admin.purge(&purge).await, format!("erased {names}"))
}
