//! Sign, and Verify, which needs only the public key.

use quorate_client::{Curve, Hash, Operations, SignInput};
use quorate_wire::printable;
use serde_json::json;

use super::caller::{Caller, Found};
use super::failure::{Failure, Kind, Outcome};
use super::names::Resource;
use super::reply::blob;
use super::request::{MessageType, Signed};
use super::spec::{self, Scheme};
use crate::rotation::retry_if_rotated;
use crate::verifying::verifies;

/// What is signed, and how.
struct Input<'a> {
    input: SignInput<'a>,
    scheme: Scheme,
    hash: Hash,
}

pub(super) async fn sign(caller: &Caller<'_>, request: Signed) -> Outcome {
    let found = caller.find(&request.key_id).await?;
    let outcome = sign_with(&found, &request).await;
    let again = || async { sign_with(&caller.find(&request.key_id).await?, &request).await };
    match found.resource {
        Resource::Alias(_) => retry_if_rotated(&found.key, outcome, again).await,
        Resource::Id(_) => outcome,
    }
}

async fn sign_with(found: &Found<'_>, request: &Signed) -> Outcome {
    let Input { input, scheme, hash } = Input::read(found, request)?;
    found.end_dry_run(request.dry_run, Some(Operations::SIGN))?;
    let signature = found.key.sign_any(input, hash, scheme.padding(hash)).await?;
    Ok(json!({
        "KeyId": found.arn(),
        "Signature": blob(&signature.into_x509()),
        "SigningAlgorithm": request.signing_algorithm,
    }))
}

pub(super) async fn verify(caller: &Caller<'_>, request: Signed) -> Outcome {
    let signature =
        request.signature.as_ref().ok_or_else(|| Failure::invalid("missing field `Signature`"))?;
    let found = caller.find(&request.key_id).await?;
    let Input { input, scheme, hash } = Input::read(&found, &request)?;
    let has_signed = |version: &Found| {
        verifies(&version.key, (input, hash), (signature, true), |it| it == scheme.padding(hash))
    };
    let signer = caller.versions(&found).into_iter().find(has_signed);
    let wrong = || Failure::new(Kind::KMSInvalidSignature, "the signature is wrong");
    let signer = signer.ok_or_else(wrong)?;
    found.end_dry_run(request.dry_run, None)?;
    Ok(json!({
        "KeyId": signer.arn(),
        "SignatureValid": true,
        "SigningAlgorithm": request.signing_algorithm,
    }))
}

impl<'a> Input<'a> {
    fn read(found: &Found<'_>, request: &'a Signed) -> Outcome<Self> {
        let (name, message) = (request.signing_algorithm.as_str(), &*request.message);
        let algorithm = spec::signing_algorithms(&found.key).find(|it| it.0 == name);
        let (_, scheme, hash) = algorithm.ok_or_else(|| found.unfit_for(&printable(name)))?;
        let input = match request.message_type.unwrap_or(MessageType::Raw) {
            // It stays whole, for the nodes to read if the grant restricts what is signed.
            MessageType::Raw => SignInput::Message(message),
            MessageType::Digest if scheme == Scheme::Curve(Curve::Ed25519) => {
                return Err(Failure::invalid(format!("{name} takes the MessageType RAW")));
            }
            MessageType::Digest if message.len() != hash.digest_len() => {
                let len = hash.digest_len();
                return Err(Failure::invalid(format!("a digest for {name} has {len} bytes")));
            }
            MessageType::Digest => SignInput::Digest(message),
        };
        Ok(Self { input, scheme, hash })
    }
}
