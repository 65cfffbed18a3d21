//! `key create`, `key import` and `key adopt`.

use std::io::IsTerminal;
use std::path::PathBuf;

use quorate_client::admin::NewKey;
use quorate_client::{Curve, Error, KeyType, Operations};
use zeroize::Zeroizing;

use super::PlacingFlags;
use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::streams;
use crate::terminal::{self, Format};

#[derive(clap::Args)]
pub(crate) struct Create {
    /// What to call the key
    name: String,
    #[arg(long = "type", value_enum, ignore_case = true, value_name = "TYPE")]
    key_type: TypeName,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub(crate) struct Import {
    /// What to call the key
    name: String,
    /// PKCS#1, SEC1, PKCS#8 or PKCS#12, in PEM or DER, with any certificates; a JWK; or an OpenSSH,
    /// PuTTY, Microsoft, age or WireGuard key
    file: PathBuf,
    /// A file whose first line is the password
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// The file holds a bare scalar of this group in hex, as RFC 9497 and `backup export` write one
    #[arg(long, value_enum, ignore_case = true, value_name = "GROUP")]
    scalar: Option<Group>,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub(crate) struct Adopt {
    /// What to call the key
    name: String,
    /// The label of its private key in the tokens
    #[arg(long)]
    label: String,
    /// The nodes whose HSMs have it
    #[arg(long, required = true, value_delimiter = ',', value_name = "NODE,...")]
    hsm: Vec<String>,
    /// As for `key create`
    #[arg(long = "use", value_name = "USE")]
    uses: Option<Operations>,
    #[command(flatten)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Group {
    P256,
    P384,
    Ristretto255,
    Ed25519,
}

#[derive(clap::Args)]
struct Common {
    /// For RSA: sign, decrypt or sign,decrypt. For p256: sign, derive, oprf, storage or unlock. For
    /// p384: sign or derive. For ristretto255: oprf or storage [default: the first]
    #[arg(long = "use", value_name = "USE")]
    uses: Option<Operations>,
    #[command(flatten)]
    placing: PlacingFlags,
    /// Keep an RSA, p256 or p384 key whole in the HSMs of these nodes, instead of splitting it
    #[arg(long, value_delimiter = ',', value_name = "NODE,...")]
    #[arg(conflicts_with_all = ["threshold", "nodes"])]
    hsm: Vec<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum TypeName {
    Rsa2048,
    Rsa3072,
    Rsa4096,
    P256,
    P384,
    Ed25519,
    X25519,
    Ristretto255,
    Gost256,
}

pub(super) async fn create(
    context: &Context,
    Create { name, key_type, common }: Create,
) -> Outcome {
    let (admin, placing) = (context.admin()?, common.placing.into());
    let key_type = match key_type {
        TypeName::Rsa2048 => KeyType::Rsa { bits: 2048 },
        TypeName::Rsa3072 => KeyType::Rsa { bits: 3072 },
        TypeName::Rsa4096 => KeyType::Rsa { bits: 4096 },
        TypeName::P256 => KeyType::Curve(Curve::P256),
        TypeName::P384 => KeyType::Curve(Curve::P384),
        TypeName::Ed25519 => KeyType::Curve(Curve::Ed25519),
        TypeName::X25519 => KeyType::Curve(Curve::X25519),
        TypeName::Ristretto255 => KeyType::Curve(Curve::Ristretto255),
        TypeName::Gost256 => KeyType::Curve(Curve::Gost256),
    };
    let outcome = match &common.hsm[..] {
        [] => admin.create(&name, key_type, common.uses, &placing).await,
        nodes => admin.create_in_hsm(&name, key_type, common.uses, nodes).await,
    };
    common.format.conclude_saying(&admin, outcome, format!("created {name}"))
}

pub(super) async fn import(context: &Context, args: Import) -> Outcome {
    let admin = context.admin()?;
    let key = read_key(&args)?;
    let outcome = match &args.common.hsm[..] {
        [] => admin.deal(vec![key], &args.common.placing.into()).await,
        nodes => admin.import_into_hsms(key, nodes).await,
    };
    let message =
        format!("imported {}; the key is still whole in the file and in any copy of it", args.name);
    args.common.format.conclude_saying(&admin, outcome, message)
}

pub(super) async fn adopt(context: &Context, args: Adopt) -> Outcome {
    let (Adopt { name, label, hsm, uses, format }, admin) = (args, context.admin()?);
    let outcome = admin.adopt(&name, &label, uses, &hsm).await;
    format.conclude_saying(&admin, outcome, format!("adopted {name}"))
}

fn read_key(args: &Import) -> Outcome<NewKey> {
    let bytes = streams::read_secret(&args.file)?;
    if let Some(group) = args.scalar {
        return read_scalar(args, group, &bytes).map_err(|it| it.about(args.file.display()));
    }
    let password = args.password_file.as_deref().map(streams::read_secret).transpose()?;
    let read = |password| NewKey::read(&args.name, args.common.uses, &bytes, password);
    let typed;
    let key = match read(password.as_ref().map(|file| quorate_keyfile::password_from_file(file))) {
        Err(Error::KeyFile(quorate_keyfile::Error::PasswordNeeded))
            if std::io::stdin().is_terminal() =>
        {
            typed = terminal::ask_secret("Password: ")?;
            read(Some(typed.as_bytes()))
        }
        key => key,
    };
    key.map_err(|error| Failure::from(error).about(args.file.display()))
}

fn read_scalar(args: &Import, group: Group, file: &[u8]) -> Outcome<NewKey> {
    let curve = match group {
        Group::P256 => Curve::P256,
        Group::P384 => Curve::P384,
        Group::Ristretto255 => Curve::Ristretto255,
        Group::Ed25519 => Curve::Ed25519,
    };
    let text = Zeroizing::new(String::from_utf8_lossy(file).into_owned());
    let digits = 2 * curve.field_len();
    let mut words =
        text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| it.len() == digits);
    let (Some(Ok(scalar)), None) = (words.next().map(hex::decode), words.next()) else {
        let hint = format!("write the key as {digits} hex digits");
        return Err(Failure::new("it holds no single scalar", hint));
    };
    Ok(NewKey::from_scalar(&args.name, args.common.uses, curve, scalar.into())?)
}
