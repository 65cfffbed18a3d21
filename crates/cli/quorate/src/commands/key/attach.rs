//! `key attach` and `key renew`.

use std::path::PathBuf;

use quorate_client::Renewed;

use crate::conclusion::Done;
use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::streams;
use crate::terminal::{Format, timestamp};

#[derive(clap::Args)]
pub(crate) struct Args {
    name: String,
    /// The key's certificate and those of its issuers, in PEM or DER and in any order
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    format: Format,
}

pub(super) async fn run(context: &Context, Args { name, files, format }: Args) -> Outcome {
    let (certificates, admin) = (read(&files)?, context.admin()?);
    let done = |len| Done::saying(format!("{name} has a chain of {len} certificate(s)"));
    format.conclude(&admin, admin.attach_chain(&name, &certificates).await.map(done))
}

pub(super) async fn renew(context: &Context, Args { name, files, format }: Args) -> Outcome {
    let Renewed { certificate, is_changed, version, .. } =
        context.client()?.renew(&name, &read(&files)?).await?;
    let end = certificate.not_after;
    let done = Done::saying(format!("renewed the certificate of {name} until {}", timestamp(end)));
    format.conclude_locally(is_changed, done.with("version", version).with("not_after", end))
}

fn read(files: &[PathBuf]) -> Outcome<Vec<Vec<u8>>> {
    let mut certificates = Vec::new();
    for file in files {
        let read = quorate_keyfile::read_certificates(&streams::read_secret(file)?);
        certificates.extend(read.map_err(|error| Failure::from(error).about(file.display()))?);
    }
    Ok(certificates)
}
