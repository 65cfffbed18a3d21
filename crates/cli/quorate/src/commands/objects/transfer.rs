//! `encrypt` and `decrypt`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use quorate_client::Operations;
use quorate_envelope::Recipient;
use quorate_objects::{
    Binding, Decrypting, Encrypting, Keying, Observer, Place, Span, Totals, Transfer, Trust,
};
use tracing::info;

use super::progress::Progress;
use super::target::{check_again, optional_client, refuse_if_gone};
use super::{Cloud, off_runtime, read};
use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::streams;
use crate::terminal::Format;

#[derive(clap::Args)]
pub(crate) struct Encrypt {
    /// A storage key, whose latest version the cluster is asked for; or an OPRF key, to encrypt under the name in --context
    #[arg(long, value_name = "NAME", required_unless_present = "recipient")]
    key: Option<String>,
    /// A file from `key recipient`, with which no cluster is needed
    #[arg(long, value_name = "FILE", conflicts_with = "key")]
    recipient: Option<PathBuf>,
    #[command(flatten)]
    ends: Ends,
    /// Put each wrap in a small file beside its object, as is always done in S3
    #[arg(long)]
    detach: bool,
    /// Skip the files that have not changed since their objects were written
    #[arg(long)]
    changed: bool,
}

#[derive(clap::Args)]
pub(crate) struct Decrypt {
    #[command(flatten)]
    ends: Ends,
    /// Refuse the objects of any other key
    #[arg(long, value_name = "NAME")]
    key: Option<String>,
    /// Start at this byte of the plaintext
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    offset: u64,
    /// Stop after this many bytes
    #[arg(long, value_name = "BYTES")]
    length: Option<u64>,
    /// Also restore owners and set-id bits, trusting everyone who could write to the store
    #[arg(long)]
    same_owner: bool,
}

#[derive(clap::Args)]
struct Ends {
    /// A file, a folder or an s3:// URL
    #[arg(long = "in", value_name = "PATH_OR_URL", default_value = "-")]
    input: OsString,
    /// Likewise; it must not be inside the input
    #[arg(long, value_name = "PATH_OR_URL", default_value = "-")]
    out: OsString,
    /// Text that decrypting must repeat, such as the object's name; it is not stored. With an OPRF key, each name in a tree is TEXT/PATH
    #[arg(long, value_name = "TEXT")]
    context: Option<OsString>,
    /// Take each file's path from the root of its tree as its context
    #[arg(long, conflicts_with = "context")]
    bind_names: bool,
    #[command(flatten)]
    cloud: Cloud,
    #[command(flatten)]
    format: Format,
}

pub(crate) async fn encrypt(context: &Context, args: Encrypt) -> Outcome {
    let (keying, client) = match &args.recipient {
        Some(path) => {
            streams::keep_input(Some(path), Some(args.ends.out.as_ref()))?;
            let recipient = read(path, |text| Recipient::from_text(text))?;
            let hint = "encrypt with --key, or with a new file from `quorate key recipient`";
            match optional_client(context) {
                Some(client) if refuse_if_gone(&client, recipient.version(), hint).await? => {
                    (Keying::Wrapped(recipient), Some(client))
                }
                _ => (Keying::Wrapped(recipient), None),
            }
        }
        None => {
            let client = context.client()?;
            match client.current_key(&args.key.unwrap_or_default()).await? {
                key if key.uses() == Operations::OPRF => (Keying::Named(key), Some(client)),
                key => (Keying::Wrapped(key.recipient()?), Some(client)),
            }
        }
    };
    let (version, shared) = (keying.version()?, client.clone());
    let is_named = matches!(keying, Keying::Named(_));
    let work = move |transfer: &Transfer| {
        let (detach, only_changed, client) = (args.detach, args.changed, shared.as_ref());
        quorate_objects::encrypt(transfer, &keying, Encrypting { detach, only_changed, client })
    };
    args.ends.run("encrypted", work).await?;
    match client {
        Some(client) if is_named => {
            let hint =
                "what was written opens after `quorate key undelete`, or a restore of the key";
            refuse_if_gone(&client, &version, hint).await.map(drop)
        }
        Some(client) => check_again(&client, &version).await,
        None => Ok(()),
    }
}

pub(crate) async fn decrypt(context: &Context, args: Decrypt) -> Outcome {
    let (client, span) = (context.client()?, Span { offset: args.offset, len: args.length });
    let trust = if args.same_owner { Trust::Owners } else { Trust::Modes };
    let key = match &args.key {
        Some(name) => Some(client.key(name).await?),
        None => None,
    };
    let work = move |transfer: &Transfer| {
        quorate_objects::decrypt(transfer, &client, Decrypting { span, trust, key: key.as_ref() })
    };
    args.ends.run("decrypted", work).await
}

impl Ends {
    async fn run(
        self,
        done: &'static str,
        work: impl FnOnce(&Transfer) -> Result<Totals, quorate_objects::Error> + Send + 'static,
    ) -> Outcome {
        let binding = match self.bind_names {
            true => Binding::Names,
            false => Binding::Context(self.context.unwrap_or_default().into_vec()),
        };
        let from = Place::parse(&self.input, self.cloud.into())?;
        let to = Place::parse_output(&self.out, self.cloud.into())?;
        if self.format.is_json() && to.is_stream() {
            return Err(Failure::usage("--json needs standard output for itself", "give --out"));
        }
        // In a pipeline the terminal may be another program's.
        off_runtime(Progress::new(!from.is_stream() && !to.is_stream()), move |progress| {
            let totals = work(&Transfer { from, to, binding, observer: progress });
            let totals = totals.map_err(|error| progress.fail(error)).ok();
            progress.report(self.format, totals.unwrap_or_default(), |_| String::new())?;
            match totals.map(|it| (it.written, it.unchanged)) {
                None | Some((1, 0)) => {}
                Some((written, 0)) => info!("{done} {written} files"),
                Some((written, unchanged)) => {
                    info!("{done} {written} files; {unchanged} unchanged")
                }
            }
            progress.verdict(done)
        })
        .await
    }
}
