use std::io::{self, Read, Write};
use std::path::PathBuf;

use aws_lc_rs::digest;
use quorate_client::{
    Hash, MAX_WHOLE_MESSAGE_LEN, RsaRestriction, SignInput, SignPadding, SignatureAlgorithm,
};
use quorate_fs::At;

use super::jwt;
use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::streams;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The key
    #[arg(long, value_name = "NAME", required_unless_present = "lend")]
    key: Option<String>,
    /// Which version of it [default: the one that signs now]
    #[arg(long, value_name = "V", conflicts_with = "lend")]
    version: Option<u32>,
    /// Take the message for the claims of a JSON Web Token, and write the token
    #[arg(long, conflicts_with = "lend")]
    jwt: bool,
    /// In place of --key, an RSA key file. The node that signs sees the whole key
    #[arg(long, value_name = "FILE", conflicts_with = "key")]
    lend: Option<PathBuf>,
    /// A file whose first line is that key's password
    #[arg(long, value_name = "FILE", conflicts_with = "key")]
    password_file: Option<PathBuf>,
    /// The nodes that may see that key [default: all]
    #[arg(long, value_delimiter = ',', value_name = "NODE,...", conflicts_with = "key")]
    nodes: Vec<String>,
    /// Ed25519 takes none [default: sha384 for a p384 key, otherwise sha256]
    #[arg(long, value_enum, ignore_case = true)]
    hash: Option<HashName>,
    /// For RSA. With pss, the salt is as long as the digest. An RSA-PSS key has its own defaults
    /// [default: pkcs1]
    #[arg(long, value_enum, ignore_case = true)]
    padding: Option<Padding>,
    /// The message [default: standard input]
    #[arg(long = "in", value_name = "FILE")]
    input: Option<PathBuf>,
    /// The signature [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum HashName {
    Sha1,
    Sha224,
    Sha256,
    Sha384,
    Sha512,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Padding {
    Pkcs1,
    Pss,
}

impl Args {
    fn hash_and_padding(
        &self,
        default_hash: Hash,
        restriction: RsaRestriction,
    ) -> (Hash, SignPadding) {
        let default_hash = restriction.parameters().map_or(default_hash, |own| own.hash);
        let hash = self.hash.map_or(default_hash, |name| match name {
            HashName::Sha1 => Hash::Sha1,
            HashName::Sha224 => Hash::Sha224,
            HashName::Sha256 => Hash::Sha256,
            HashName::Sha384 => Hash::Sha384,
            HashName::Sha512 => Hash::Sha512,
        });
        let padding = match self.padding {
            None => restriction.default_padding(hash),
            Some(Padding::Pkcs1) => SignPadding::Pkcs1,
            Some(Padding::Pss) => SignPadding::Pss { salt_len: restriction.pss_for(hash).salt_len },
        };
        (hash, padding)
    }
}

pub(crate) async fn run(context: &Context, args: Args) -> Outcome {
    let (mut message, name) = streams::input(args.input.as_deref())?;
    if let Some(path) = &args.lend {
        streams::keep_input(Some(path), args.out.as_deref())?;
        let password = args.password_file.as_deref().map(streams::read_secret).transpose()?;
        let password = password.as_ref().map(|file| quorate_keyfile::password_from_file(file));
        let key =
            context.client()?.lend(&streams::read_secret(path)?, password, &args.nodes).await?;
        let (hash, padding) = args.hash_and_padding(Hash::Sha256, key.restriction());
        let signature =
            key.sign(hash, digest_of(message, hash).at(name)?.as_ref(), padding).await?;
        return streams::output(args.out.as_deref(), &signature, quorate_fs::PUBLIC);
    }
    let key = args.key.as_ref().expect("there is no --lend");
    let key = context.client()?.key_at(key, args.version).await?;
    let (hash, padding) = args.hash_and_padding(key.key_type().default_hash(), key.restriction());
    let refuse = |flag: &str| {
        let problem = format!("a key of type {} takes no {flag}", key.key_type());
        Err(Failure::new(problem, format!("leave out {flag}")))
    };
    let algorithm = key.key_type().signature_algorithm();
    match algorithm {
        Some(SignatureAlgorithm::Ecdsa | SignatureAlgorithm::Ed25519) if args.padding.is_some() => {
            return refuse("--padding");
        }
        Some(SignatureAlgorithm::Ed25519) if args.hash.is_some() => return refuse("--hash"),
        _ if args.jwt => {
            let mut claims = Vec::new();
            message.take(jwt::MAX_CLAIMS_LEN as u64 + 1).read_to_end(&mut claims).at(name)?;
            let token = jwt::sign(&key, &claims, hash, padding).await?;
            return streams::output(args.out.as_deref(), token.as_bytes(), quorate_fs::PRIVATE);
        }
        _ => {}
    }
    let is_ed25519 = algorithm == Some(SignatureAlgorithm::Ed25519);
    let room = if is_ed25519 || key.needs_message() { MAX_WHOLE_MESSAGE_LEN + 1 } else { 0 };
    let mut start = Vec::new();
    message.by_ref().take(room as u64).read_to_end(&mut start).at(name)?;
    let digest;
    let input = if is_ed25519 || start.len() < room {
        SignInput::Message(&start)
    } else {
        digest = digest_of(start.chain(message), hash).at(name)?;
        SignInput::Digest(digest.as_ref())
    };
    let signature = key.sign_any(input, hash, padding).await?;
    streams::output(args.out.as_deref(), &signature.into_x509(), quorate_fs::PUBLIC)
}

fn digest_of(message: impl Read, hash: Hash) -> io::Result<digest::Digest> {
    struct Hasher(digest::Context);

    impl Write for Hasher {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.update(bytes);
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut hasher = Hasher(digest::Context::new(hash.algorithm()));
    io::copy(&mut io::BufReader::with_capacity(1 << 16, message), &mut hasher)?;
    Ok(hasher.0.finish())
}
