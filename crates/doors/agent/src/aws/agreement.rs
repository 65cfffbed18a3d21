//! DeriveSharedSecret.

use quorate_client::{Operations, PeerKey};
use serde_json::json;

use super::caller::Caller;
use super::failure::{Failure, Outcome};
use super::reply::blob;
use super::request::DeriveSharedSecret;
use super::spec::{self, ECDH};

pub(super) async fn derive(caller: &Caller<'_>, request: DeriveSharedSecret) -> Outcome {
    if request.key_agreement_algorithm != ECDH {
        return Err(Failure::invalid("the KeyAgreementAlgorithm must be ECDH"));
    }
    let found = caller.find(&request.key_id).await?;
    if !found.key.uses().overlaps(Operations::DERIVE) {
        return Err(found.unfit_for(ECDH));
    }
    found.end_dry_run(request.dry_run, Some(Operations::DERIVE))?;
    let secret = found.key.derive(PeerKey::spki(&request.public_key)).await?;
    Ok(json!({
        "KeyId": found.arn(),
        "SharedSecret": blob(secret.expose()),
        "KeyAgreementAlgorithm": ECDH,
        "KeyOrigin": spec::ORIGIN,
    }))
}
