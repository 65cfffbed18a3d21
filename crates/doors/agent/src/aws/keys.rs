//! DescribeKey and GetPublicKey.

use quorate_client::{Key, Operations};
use serde_json::{Value, json};

use super::caller::Caller;
use super::failure::{Failure, Kind, Outcome};
use super::names::uuid;
use super::reply::blob;
use super::request::Named;
use super::spec;

pub(super) async fn describe(caller: &Caller<'_>, request: Named) -> Outcome {
    let found = caller.find(&request.key_id).await.map_err(|failure| match failure.kind {
        // Clients do not expect that type here, and the door does not list such a key either.
        Kind::InvalidKeyUsage => Failure { kind: Kind::NotFound, ..failure },
        _ => failure,
    })?;
    let metadata = json!({
        "AWSAccountId": found.place.account,
        "KeyId": uuid(spec::id(&found.key)),
        "Arn": found.arn(),
        "Description": found.key.name(),
        // The catalog keeps no such time, and some clients crash without one.
        "CreationDate": 0,
        "Enabled": true,
        "KeyState": "Enabled",
        "KeyManager": "CUSTOMER",
        "Origin": spec::ORIGIN,
        "MultiRegion": false,
    });
    Ok(json!({ "KeyMetadata": with_abilities(metadata, &found.key) }))
}

pub(super) async fn public_key(caller: &Caller<'_>, request: Named) -> Outcome {
    let found = caller.find(&request.key_id).await?;
    let public_key =
        found.key.unrestricted_public_key().filter(|_| !spec::is_symmetric(&found.key));
    let why = "a storage key counts as symmetric here, and has no public key";
    let public_key = public_key.ok_or_else(|| Failure::new(Kind::UnsupportedOperation, why))?;
    Ok(with_abilities(json!({ "KeyId": found.arn(), "PublicKey": blob(&public_key) }), &found.key))
}

fn with_abilities(mut reply: Value, key: &Key) -> Value {
    let (key_spec, usage) = spec::spec_and_usage(key).expect("no other key is found");
    reply["CustomerMasterKeySpec"] = key_spec.as_str().into();
    (reply["KeySpec"], reply["KeyUsage"]) = (key_spec.into(), usage.into());
    let agreement = key.uses().overlaps(Operations::DERIVE).then_some(spec::ECDH);
    for (field, algorithms) in [
        ("EncryptionAlgorithms", json!(spec::encryption_algorithms(key))),
        ("SigningAlgorithms", spec::signing_algorithms(key).map(|it| it.0).collect()),
        ("KeyAgreementAlgorithms", agreement.into_iter().collect()),
    ] {
        if algorithms != json!([]) {
            reply[field] = algorithms;
        }
    }
    reply
}
