//! `key public`, `key certificates` and `key recipient`.

use std::path::PathBuf;

use base64ct::{Base64, Encoding};
use bech32::{Bech32, Hrp};
use clap::ValueEnum;
use pkcs8::der::pem::{self, LineEnding};
use quorate_agent::{Jwk, JwkSet};
use quorate_client::Key;
use quorate_types::{Curve, KeyType};
use tracing::warn;

use super::versions::VersionFlag;
use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::streams;

#[derive(clap::Args)]
pub(crate) struct Public {
    name: String,
    #[arg(long, value_enum, ignore_case = true, default_value = "pem")]
    format: Format,
    #[command(flatten)]
    which: VersionFlag,
    /// [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct Export {
    name: String,
    /// [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct Certificates {
    #[command(flatten)]
    export: Export,
    #[command(flatten)]
    which: VersionFlag,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Pem,
    Ssh,
    Age,
    Wireguard,
    /// The bare point of a curve key
    Hex,
    /// A JSON Web Key, whose `kid` is its thumbprint
    Jwk,
    /// A JSON Web Key Set, with every version that is not retired
    Jwks,
    /// An unlock key's signed advertisement, for the `adv` of clevis
    TangAdv,
    /// The thumbprint of that advertisement's signer, for the `thp` of clevis
    TangThp,
}

pub(super) async fn public(context: &Context, args: Public) -> Outcome {
    let client = context.client()?;
    let binds_disks = matches!(args.format, Format::TangAdv | Format::TangThp);
    if binds_disks {
        // A disk that is bound to a version that is gone never unlocks.
        client.current_key(&args.name).await?;
    }
    let key = client.key_at(&args.name, args.which.version).await?;
    if binds_disks {
        key.advertisement()?;
    }
    let versions = match args.which.version {
        Some(_) => vec![key.clone()],
        None => client.known_keys().versions(key.id()).collect(),
    };
    let render = |format: Format| format.render(&key, &versions);
    let text = render(args.format).ok_or_else(|| {
        let fitting = Format::value_variants().iter().filter(|format| render(**format).is_some());
        let names: Vec<_> = fitting
            .filter_map(|format| Some(format.to_possible_value()?.get_name().to_owned()))
            .collect();
        Failure::new(
            format!("that format cannot hold a key of type {}", key.key_type()),
            format!("use --format {}", names.join(" or ")),
        )
    })?;
    streams::output(args.out.as_deref(), text.as_bytes(), quorate_fs::PUBLIC)
}

pub(super) async fn certificates(context: &Context, args: Certificates) -> Outcome {
    let (Certificates { export: args, which }, client) = (args, context.client()?);
    let key = client.key_at(&args.name, which.version).await?;
    if !client.catch_up_on_certificates().await {
        warn!("too few nodes answered, so the certificate may have been renewed since");
    }
    let text: String = key.certificates().iter().map(|der| to_pem("CERTIFICATE", der)).collect();
    if text.is_empty() {
        let hint = "ask a CA for one with `quorate key csr`, and add it with `quorate key attach`";
        return Err(Failure::new(format!("the key {} has no certificate", key.name()), hint));
    }
    streams::output(args.out.as_deref(), text.as_bytes(), quorate_fs::PUBLIC)
}

pub(super) async fn recipient(context: &Context, args: Export) -> Outcome {
    let text = context.client()?.current_key(&args.name).await?.recipient()?.to_text();
    streams::output(args.out.as_deref(), text.as_bytes(), quorate_fs::PUBLIC)
}

pub(super) fn to_pem(label: &str, der: &[u8]) -> String {
    pem::encode_string(label, LineEnding::LF, der).expect("the label is valid")
}

impl Format {
    fn render(self, key: &Key, versions: &[Key]) -> Option<String> {
        let line = match self {
            Self::Pem => return Some(to_pem("PUBLIC KEY", &key.public_key()?)),
            Self::Ssh => quorate_agent::ssh_public_key(key)?.to_openssh().ok()?,
            Self::Age => age_recipient(key)?,
            Self::Wireguard => Base64::encode_string(&x25519(key)?),
            Self::Hex => hex::encode(key.public_point()?),
            Self::Jwk => serde_json::to_string_pretty(&Jwk::of(key)?).ok()?,
            Self::Jwks => {
                let set = Jwk::of(key).map(|_| JwkSet::of(versions.to_vec()))?;
                serde_json::to_string_pretty(&set).ok()?
            }
            Self::TangAdv => key.advertisement().ok()?.to_jws(),
            Self::TangThp => key.advertisement().ok()?.thumbprint(),
        };
        Some(line + "\n")
    }
}

pub(super) fn age_recipient(key: &Key) -> Option<String> {
    bech32::encode::<Bech32>(Hrp::parse("age").ok()?, &x25519(key)?).ok()
}

fn x25519(key: &Key) -> Option<Vec<u8>> {
    key.public_point().filter(|_| key.key_type() == KeyType::Curve(Curve::X25519))
}
