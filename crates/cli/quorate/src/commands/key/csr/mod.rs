//! `key csr`: a certificate request (RFC 2986), signed by the nodes.

mod names;

use std::path::PathBuf;

use quorate_client::{Error, Operations, SignInput};
use x509_cert::der::asn1::{BitString, OctetString};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::{self, Decode, Encode};
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::name::Name;
use x509_cert::request::{CertReq, CertReqInfo, ExtensionReq, Version};

use super::public::to_pem;
use super::versions::VersionFlag;
use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::signature::Algorithm;
use crate::streams;

#[derive(clap::Args)]
pub(crate) struct Args {
    name: String,
    /// As `openssl req -subj` takes it, such as /O=Example/CN=www.example.com
    #[arg(long, value_parser = names::subject)]
    subject: Name,
    /// Alternative names: hosts and IP addresses, or as in DNS:, IP:, email: and URI:
    #[arg(long, value_parser = names::alternative, value_delimiter = ',', value_name = "NAME,...")]
    san: Vec<GeneralName>,
    #[command(flatten)]
    which: VersionFlag,
    /// [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub(super) async fn run(context: &Context, args: Args) -> Outcome {
    let key = context.client()?.key_at(&args.name, args.which.version).await?;
    let public_key = key.public_key().unwrap_or_default();
    let algorithm = Algorithm::of(&public_key).filter(|_| key.uses().overlaps(Operations::SIGN));
    let algorithm = algorithm.ok_or_else(|| {
        Failure::new(
            format!("a request is signed by its key, and {} does not sign", key.name()),
            "have the CA certify what `quorate key public` writes",
        )
    })?;
    let info = describe(args.subject, &public_key, args.san).map_err(unencodable)?;
    let message = info.to_der().map_err(unencodable)?;
    let signature =
        key.sign_any(SignInput::Message(&message), algorithm.hash(), algorithm.padding()).await;
    let signature = signature.map_err(|error| match error {
        Error::Forbidden { .. } => Failure::new(
            error,
            "no restricted grant signs a request: make it as a client whose grant has no --only",
        ),
        other => other.into(),
    })?;
    let signature = BitString::from_bytes(&signature.into_x509()).map_err(unencodable)?;
    let request = CertReq { info, algorithm: algorithm.identifier(), signature };
    let text = to_pem("CERTIFICATE REQUEST", &request.to_der().map_err(unencodable)?);
    streams::output(args.out.as_deref(), text.as_bytes(), quorate_fs::PUBLIC)
}

fn describe(subject: Name, public_key: &[u8], san: Vec<GeneralName>) -> der::Result<CertReqInfo> {
    let mut info = CertReqInfo {
        version: Version::V1,
        subject,
        public_key: Decode::from_der(public_key)?,
        attributes: Default::default(),
    };
    if !san.is_empty() {
        let extn_value = OctetString::new(SubjectAltName(san).to_der()?)?;
        let extension = Extension { extn_id: SubjectAltName::OID, critical: false, extn_value };
        info.attributes.insert(ExtensionReq(vec![extension]).try_into()?)?;
    }
    Ok(info)
}

fn unencodable(error: der::Error) -> Failure {
    Failure::new(format!("cannot encode the request: {error}"), "check --subject and --san")
}
