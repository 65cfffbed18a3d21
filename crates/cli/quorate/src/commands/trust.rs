use std::path::{Path, PathBuf};

use base64ct::{Base64, Encoding};
use quorate_client::status::{Access, TrustInfo};
use serde::Deserialize;

use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::streams;
use crate::terminal::{Format, table};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Replace the authorities of a trust domain
    Set {
        /// Such as example.org
        #[arg(value_parser = domain)]
        domain: String,
        /// Their certificates: PEM, DER, or a SPIFFE bundle in JSON
        bundle: PathBuf,
        #[command(flatten)]
        format: Format,
    },
    /// List the trust domains
    List(Format),
    /// Stop trusting a domain
    Remove {
        #[arg(value_parser = domain)]
        domain: String,
        #[command(flatten)]
        format: Format,
    },
}

/// A JWK set, as the SPIFFE Trust Domain and Bundle standard has it.
#[derive(Deserialize)]
struct Bundle {
    keys: Vec<Authority>,
}

#[derive(Deserialize)]
struct Authority {
    #[serde(default)]
    r#use: String,
    #[serde(default)]
    x5c: Vec<String>,
}

pub(crate) async fn run(context: &Context, command: Command) -> Outcome {
    match command {
        Command::Set { domain, bundle, format } => {
            let certificates = read(&bundle).map_err(|failure| failure.about(bundle.display()))?;
            let admin = context.admin()?;
            format.conclude(&admin, admin.set_trust_bundle(&domain, &certificates).await)
        }
        Command::List(format) => {
            let Access { trust, .. } = context.client()?.access().await?;
            let row = |it: &TrustInfo| [it.domain.clone(), it.certificates.to_string()];
            format.print(&trust, |trust| table(["DOMAIN", "CERTIFICATES"], trust.iter().map(row)))
        }
        Command::Remove { domain, format } => {
            let admin = context.admin()?;
            format.conclude(&admin, admin.set_trust_bundle(&domain, &[]).await)
        }
    }
}

fn read(path: &Path) -> Outcome<Vec<Vec<u8>>> {
    let bytes = streams::read_secret(path)?;
    let Ok(Bundle { keys }) =
        serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes))
    else {
        return Ok(quorate_keyfile::read_certificates(&bytes)?);
    };
    let texts =
        keys.iter().filter(|key| key.r#use == "x509-svid").filter_map(|key| key.x5c.first());
    let der =
        texts.map(|text| quorate_keyfile::read_certificates(&Base64::decode_vec(text).ok()?).ok());
    let all = der.collect::<Option<Vec<_>>>().map(|all| all.concat()).filter(|all| !all.is_empty());
    all.ok_or_else(|| {
        Failure::new("the bundle has no sound X.509 authority", "export it again, or as PEM")
    })
}

fn domain(text: &str) -> Result<String, std::convert::Infallible> {
    Ok(text.trim().to_lowercase().trim_start_matches("spiffe://").trim_end_matches('/').into())
}
