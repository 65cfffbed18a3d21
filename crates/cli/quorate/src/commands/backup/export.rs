//! `backup export`.

use std::path::PathBuf;

use base64ct::{Base64, Encoding};
use bech32::{Bech32, Hrp};
use pkcs8::der::pem::{self, LineEnding};
use quorate_backup::Exported;
use quorate_client::Curve;
use tracing::{info, warn};
use zeroize::Zeroizing;

use super::{Source, UpdateTokenArgs, output, warn_of_wrong_shares};
use crate::failure::{Failure, Outcome};

#[derive(clap::Args)]
#[command(
    mut_arg("identity", |arg| arg.required(true)),
    mut_arg("expect", |arg| arg.required(true)),
)]
pub(super) struct Export {
    #[command(flatten)]
    source: Source,
    /// The key to write
    #[arg(long, value_name = "NAME")]
    key: String,
    /// Which version [default: the latest]
    #[arg(long, value_name = "N")]
    version: Option<u32>,
    #[command(flatten)]
    tokens: UpdateTokenArgs,
    /// For an X25519 key, another program's form [default: PKCS#8 PEM, or the scalar in hex for
    /// Ed25519 and ristretto255]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Form>,
    /// A new file, or - for standard output. The key in it is not encrypted
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Form {
    Age,
    Wireguard,
}

pub(super) fn export(args: &Export) -> Outcome {
    let (name, (archive, identities)) = (&args.key, args.source.read()?);
    archive.check_fingerprint(args.source.expect.as_deref().unwrap_or_default())?;
    let (mut opened, tokens) = (archive.open_key(&identities, name)?, args.tokens.read()?);
    warn_of_wrong_shares(&archive, &opened);
    for token in &tokens {
        let (other, version) = (token.target().name(), token.target().number());
        if other != name {
            return Err(Failure::new(
                format!("a token is for {other}, not for {name}"),
                "give only that key's tokens",
            ));
        } else if !token.is_committed() {
            let problem = format!("the rotation of {name} to version {version} was not finished");
            return Err(Failure::new(
                problem,
                "leave out that token, which no object has followed",
            ));
        }
    }
    opened.bring_forward(&tokens)?;
    let key = opened.find(name, args.version)?;
    let (key_type, version) = (key.public.key_type(), key.version);
    if args.format.is_some() && key.public.curve() != Some(Curve::X25519) {
        let problem = format!("{name} is of type {key_type}, and only an x25519 key has that form");
        return Err(Failure::new(problem, "leave out --format"));
    }

    let exported = opened.export(key)?;
    output::write_new(Some(&args.out), text(&exported, args.format).as_bytes(), "an exported key")?;
    if exported.pkcs8.is_none() {
        warn!(
            "this {key_type} key has no PKCS#8 form, so it is written as its little-endian scalar, \
             which `quorate key import --scalar {key_type}` reads"
        );
    }
    if let others @ 1.. = opened.versions().count() - 1 {
        info!("{name} has {others} other version(s), which --version selects");
    }
    info!("exported version {version} of {name}; it is whole and unencrypted there");
    Ok(())
}

fn text(Exported { pkcs8, raw }: &Exported, form: Option<Form>) -> Zeroizing<String> {
    let raw = raw.as_ref().map_or(&[][..], |raw| raw.expose());
    let line = Zeroizing::new(match (form, pkcs8) {
        (None, Some(der)) => pem::encode_string("PRIVATE KEY", LineEnding::LF, der.expose())
            .expect("the label is valid"),
        (None, None) => hex::encode(raw),
        (Some(Form::Wireguard), _) => Base64::encode_string(raw),
        (Some(Form::Age), _) => {
            let prefix = Hrp::parse_unchecked("age-secret-key-");
            bech32::encode_upper::<Bech32>(prefix, raw).expect("a key is short")
        }
    });
    Zeroizing::new([line.trim_end(), "\n"].concat())
}
