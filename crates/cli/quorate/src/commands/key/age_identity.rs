//! `key age-identity`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use quorate_client::Key;
use zeroize::Zeroizing;

use super::{parse_timeout, public, reference};
use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::streams;

#[derive(clap::Args)]
pub(crate) struct Args {
    name: String,
    /// Guard it as any age identity [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// How long age waits for the nodes, from 100ms to 60s
    #[arg(long, default_value = "10s", value_parser = parse_timeout, value_name = "TIME")]
    timeout: Duration,
    /// Replace the file even if it holds something other than this key or such an identity
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    format: reference::Reporting,
}

pub(super) async fn run(context: &Context, args: Args) -> Outcome {
    let (key, out) = (context.client()?.key(&args.name).await?, args.out.as_deref());
    let recipient = public::age_recipient(&key).ok_or_else(|| {
        let problem = format!("age cannot use a key of type {}", key.key_type());
        Failure::new(problem, "make one with `quorate key create NAME --type x25519`")
    })?;
    if let Some(path) = out.filter(|path| path.is_file() && !args.force) {
        check_replaceable(path, &key)?;
    }
    reference::issue(context, &key, out, args.timeout, args.format, |reference| {
        Zeroizing::new(format!(
            "# Opens files with the key {} through this host's agent, and age-plugin-quorate.\n\
             # public key: {recipient}\n{}\n",
            key.name(),
            *reference.to_age_identity()
        ))
    })
}

fn check_replaceable(path: &Path, key: &Key) -> Outcome {
    let old = streams::read_secret(path)?;
    let text = Zeroizing::new(String::from_utf8_lossy(&old).into_owned());
    let mut lines = text.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with('#'));
    match (lines.next(), lines.next()) {
        (Some(only), None) if quorate_agent_proto::Reference::from_age_identity(only).is_ok() => {
            Ok(())
        }
        _ => reference::check_replaceable(path, key),
    }
}
