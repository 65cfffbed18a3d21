//! The CPU of a decryption at the AWS KMS door, beside one at the same agent's Transit API.

use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use base64ct::{Base64, Encoding};
use quorate::failure::Outcome;
use quorate_client::{Curve, Operations};
use serde_json::{Value, json};

use super::load::{Call, Server};
use crate::report::{Figure, Section, Target};
use crate::rig::{CROWD, Rig};
use crate::{Effort, broken};

pub(crate) async fn measure(effort: Effort) -> Outcome<Section> {
    let rig = Rig::start().await?;
    let key = rig.generate(Curve::P256, Operations::STORAGE).await?;
    let transit = Server::door_of(&rig).decryption(key.name()).await?;
    let (alias, plaintext) = (format!("alias/{}", key.name()), Base64::encode_string(&[0; 32]));
    let encrypt = signed(&rig, "Encrypt", json!({ "KeyId": alias, "Plaintext": plaintext }))?;
    let reply: Value = serde_json::from_slice(&encrypt.once().await?).map_err(broken)?;
    let ciphertext = json!({ "CiphertextBlob": reply["CiphertextBlob"] });

    let cpu = || Ok(rig.node_cpu()? + rig.agent.cpu()?);
    let (window, mut figures) = (effort.window(2000), Vec::new());
    for callers in [CROWD, 1] {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..effort.pick(5, 1) {
            let decrypt = signed(&rig, "Decrypt", ciphertext.clone())?;
            ours.push(1e6 / decrypt.rate(callers, window, cpu).await?);
            theirs.push(1e6 / transit.rate(callers, window, cpu).await?);
        }
        let name = format!("Decrypt, {callers} at a time");
        figures.push(Figure::beside(name, "µs", &ours, &theirs).target(Target::AtMost(1.2)));
    }
    let notes = vec![
        "32 bytes a request, with keep-alive and no TLS. CPU: the agent's and all nodes'.".into(),
        "Baseline: Transit's decrypt, with the same key and agent.".into(),
    ];
    Ok(Section { figures, notes })
}

/// A request with the headers that an SDK signs. The door checks it afresh each time.
fn signed(rig: &Rig, operation: &str, body: Value) -> Outcome<Call> {
    let [url, id, secret] = &rig.cluster.aws_kms;
    let (target, body) = (format!("TrentService.{operation}"), body.to_string());
    let identity = Credentials::new(id, secret, None, None, "quorate dev").into();
    let parameters = SigningParams::builder()
        .identity(&identity)
        .region("us-east-1")
        .name("kms")
        .time(SystemTime::now())
        .settings(SigningSettings::default())
        .build();
    let headers = [("content-type", "application/x-amz-json-1.1"), ("x-amz-target", &target)];
    let request = SignableRequest::new(
        "POST",
        url,
        headers.into_iter(),
        SignableBody::Bytes(body.as_bytes()),
    );
    let signature = sign(request.map_err(broken)?, &parameters.map_err(broken)?.into());
    let (added, _) = signature.map_err(broken)?.into_parts();
    let headers = headers.into_iter().chain(added.headers()).map(|it| (it.0.into(), it.1.into()));
    Ok(Call::post(url.trim_start_matches("http://"), "/", headers.collect(), body))
}
