//! `key reference`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use quorate_agent::AccessTokens;
use quorate_agent_proto::Reference;
use quorate_client::Key;
use quorate_client::admin::NewKey;
use quorate_fs::FolderLock;
use quorate_objects::Irreplaceable;
use tracing::warn;
use zeroize::Zeroizing;

use crate::conclusion::Done;
use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::streams;
use crate::terminal::Format;

#[derive(clap::Args)]
pub(crate) struct Args {
    name: String,
    /// Guard it as you guarded the key file [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The version that it stays bound to [default: that of the file which it replaces, or else
    /// the one that signs now]
    #[arg(long, value_name = "V")]
    version: Option<u32>,
    /// How long a program waits for a signature, from 100ms to 60s
    #[arg(long, value_parser = parse_timeout, value_name = "TIME", default_value = "2s")]
    timeout: Duration,
    /// Replace the file even if it holds something other than this key or a reference
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    format: Reporting,
}

/// The `--json` of a command whose standard output may be the secret itself.
#[derive(Clone, Copy, clap::Args)]
#[command(mut_arg("json", |arg| arg.requires("out")))]
pub(super) struct Reporting {
    #[command(flatten)]
    format: Format,
}

pub(super) async fn run(context: &Context, args: Args) -> Outcome {
    let (client, out) = (context.client()?, args.out.as_deref());
    let named = client.key_at(&args.name, args.version).await?;
    // The program that reads the file has a certificate for the version that is in it.
    let present = out.filter(|_| args.version.is_none()).and_then(public_key_in);
    let known = client.known_keys();
    let kept =
        known.versions(named.id()).find(|it| present.is_some() && it.public_key() == present);
    let key = kept.unwrap_or(named);
    if key.is_retired() {
        let (version, key) = (key.version(), args.name);
        return Err(quorate_client::Error::Retired { key, version, is_erased: false }.into());
    }
    if let Some(path) = out.filter(|path| path.is_file() && !args.force) {
        check_replaceable(path, &key)?;
    }

    issue(context, &key, out, args.timeout, args.format, Reference::to_pem)
}

/// Writes a reference to `key` in the form that `render` gives. It keeps the token of one that is
/// in `out` already, and otherwise makes a token at this host's agent.
pub(super) fn issue(
    context: &Context,
    key: &Key,
    out: Option<&Path>,
    timeout: Duration,
    Reporting { format }: Reporting,
    render: impl FnOnce(&Reference) -> Zeroizing<String>,
) -> Outcome {
    let agent = context.agent()?;
    let old = out.filter(|path| path.is_file()).and_then(|path| streams::read_secret(path).ok());
    let kept = old.as_ref().and_then(|old| reference_in(old));
    let kept =
        kept.map(|old| AccessTokens::keep_reference(&agent, key, old)).transpose()?.flatten();
    let write = |text: &str| streams::output_over(Irreplaceable::PrivateKey, out, text.as_bytes());
    let (is_new, token) = if let Some(kept) = kept {
        let text = render(&Reference { timeout, ..kept });
        let is_new = old.is_none_or(|old| *old != text.as_bytes());
        is_new.then(|| write(&text)).transpose()?;
        (is_new, "that it had".into())
    } else {
        let label = out.map(std::path::absolute).transpose()?.unwrap_or_else(|| "-".into());
        let (reference, id) =
            quorate_agent::issue_reference(&agent, key, &label.to_string_lossy(), timeout)?;
        if let Err(failure) = write(&render(&reference)) {
            AccessTokens::of(&agent).revoke(&id)?;
            return Err(failure);
        }
        (true, id)
    };
    let message = format!("wrote a reference to {} with the token {token}", key.name());
    format.conclude_locally(is_new, Done::saying(message))?;
    if FolderLock::holder(agent.dir()).is_none() {
        warn!("it works only while `quorate agent run --dir {}` runs", agent.dir().display());
    }
    let withheld = key.withheld_from(agent.client_string()?);
    if !withheld.is_empty() {
        warn!("this host's agent has no grant to {withheld} with it; see `quorate grant add`");
    }
    Ok(())
}

/// The public key of a reference file, or of a key file.
fn public_key_in(path: &Path) -> Option<Vec<u8>> {
    let file = path.is_file().then(|| streams::read_secret(path).ok())??;
    let of_key = || NewKey::read("", None, &file, None).ok()?.public_key();
    reference_in(&file).map(|reference| reference.public_key).or_else(of_key)
}

/// The reference in a reference file, or in an age identity.
fn reference_in(file: &[u8]) -> Option<Reference> {
    let lines = str::from_utf8(file).into_iter().flat_map(str::lines);
    let mut identities = lines.filter_map(|line| Reference::from_age_identity(line.trim()).ok());
    Reference::from_pem(file).ok().or_else(|| identities.next())
}

/// Taking a key file's place is the point, but never that of a key which the cluster does not hold.
pub(super) fn check_replaceable(path: &Path, key: &Key) -> Outcome {
    let old = streams::read_secret(path)?;
    let has = |word: &[u8]| old.windows(word.len()).any(|it| it.eq_ignore_ascii_case(word));
    // A bundle's certificates would go with it, and so would the rest of a cloud's JSON or of a
    // WireGuard configuration, and age's other kinds of identity.
    let is_alone = |file: quorate_keyfile::KeyFile| {
        file.chain.is_empty()
            && !file.is_embedded
            && file.ignored_certificates == 0
            && !(has(b"PrivateKey") || has(b"AGE-PLUGIN-") || has(b"AGE-SECRET-KEY-PQ-"))
    };
    let is_this_key = || {
        let whole = NewKey::read(key.name(), None, &old, None);
        whole.is_ok_and(|whole| whole.public_key() == key.public_key())
    };
    let is_lone_reference = Reference::from_pem(&*old).is_ok_and(|old_reference| {
        old_reference.to_pem().as_bytes().trim_ascii() == old.trim_ascii()
    });
    if old.is_empty()
        || is_lone_reference
        || (quorate_keyfile::read(&old, None).is_ok_and(is_alone) && is_this_key())
    {
        return Ok(());
    }
    Err(Failure::new(
        format!("{} holds something other than the key {}", path.display(), key.name()),
        "choose another file, or add --force to destroy what it holds",
    ))
}

pub(crate) fn parse_timeout(text: &str) -> Result<Duration, String> {
    let timeout = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let is_sensible = (Duration::from_millis(100)..=Duration::from_secs(60)).contains(&timeout);
    is_sensible.then_some(timeout).ok_or_else(|| "expected 100ms to 60s".into())
}
