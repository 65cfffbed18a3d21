//! The same requests to the Transit API and to Vault.

use serde_json::{Value, json};

use super::transit_clients::{ALL_KEYS, cluster};
use super::vault::wait_for_health;
use super::*;

/// A method, a path and a body, in which `$C` is a ciphertext of `data` and `$S` a signature of `release`.
const REQUESTS: &str = r#"
GET sys/health
GET sys/seal-status
GET sys/leader
GET sys/init
GET auth/token/lookup-self
POST auth/token/lookup-self
PUT auth/token/renew-self
LIST transit/keys
GET transit/keys/?list=true
GET transit/keys?list=1
GET transit/keys
GET transit/keys/data
GET transit/keys/release
GET transit/keys/ed
GET transit/keys/rsa
GET transit/keys/absent
POST transit/keys/data {"type":"aes256-gcm96"}
GET transit/export/public-key/release/latest
GET transit/export/public-key/rsa
GET transit/export/public-key/ed/v1
GET transit/export/public-key/ed/2
GET transit/export/public-key/ed/0
GET transit/export/public-key/ed/x
GET transit/export/public-key/absent
GET transit/export/signing-key/release
GET transit/encrypt/data
POST transit/encrypt/data {"plaintext":"aGk="}
PUT transit/encrypt/data {"plaintext":"aGk=","name":"other","key_version":"0"}
POST transit/encrypt/data {"plaintext":"aGk=","zz":"x","list":[1,{"a":[]}],"name":"data"}
POST transit/encrypt/data {"plaintext":1234,"type":"aes256-gcm96","convergent_encryption":true}
POST transit/encrypt/data {"plaintext":"","context":null,"nonce":"","batch_input":null}
POST transit/encrypt/data {"plaintext":"aGk=","nonce":"AAAAAAAAAAAAAAAA"}
POST transit/encrypt/data {"plaintext":"aGk=","padding_scheme":"oaep"}
POST transit/encrypt/data {"plaintext":"aGk=","key_version":5}
POST transit/encrypt/data {"plaintext":"aGk"}
POST transit/encrypt/data {}
POST transit/encrypt/data {"batch_input":[]}
POST transit/encrypt/data {"batch_input":[{"plaintext":"aGk=","reference":"a"},{"plaintext":"!"}]}
POST transit/encrypt/data {"batch_input":[{"plaintext":""},{"plaintext":"!"}],"partial_failure_response_code":207}
POST transit/decrypt/data {"ciphertext":"$C","name":"data"}
POST transit/decrypt/data {"ciphertext":"$C","associated_data":"aGk="}
POST transit/decrypt/data {"ciphertext":"aGk="}
POST transit/decrypt/absent {"ciphertext":"$C"}
POST transit/decrypt/data {"batch_input":[{"ciphertext":"$C"},{"ciphertext":"x"}]}
POST transit/rewrap/data {"ciphertext":"$C"}
POST transit/rewrap/data {"batch_input":[{"ciphertext":"$C"},{"ciphertext":"x"}]}
POST transit/datakey/wrapped/data {"bits":"128"}
POST transit/datakey/wrapped/data {"bits":100}
POST transit/sign/release {"input":"aGk=","signature_algorithm":"pkcs1v15","salt_length":20}
POST transit/sign/release/sha1 {"input":"aGk=","prehashed":"f","name":"release"}
POST transit/sign/release {"batch_input":[{"input":"aGk="},{"input":"!"}]}
POST transit/sign/rsa {"input":"aGk=","hash_algorithm":"sha2-512","salt_length":"hash"}
POST transit/sign/ed {"input":"aGk=","hash_algorithm":"sha3-256","context":"aGk="}
POST transit/sign/ed {"input":"aGk=","prehashed":true}
POST transit/sign/data {"input":"aGk="}
POST transit/verify/release {"input":"aGk=","signature":"$S","name":"release"}
POST transit/verify/release/sha2-384 {"input":"aGk=","signature":"$S"}
POST transit/verify/ed {"input":"aGk=","signature":"vault:v1:AAAA"}
POST transit/verify/release {"batch_input":[{"input":"aGk=","signature":"$S"},{"input":"","signature":"x"}]}
"#;
/// The fields that must have the same value. The others need only have the same type.
const EXACT: [&str; 11] = [
    "valid",
    "plaintext",
    "key_version",
    "latest_version",
    "min_available_version",
    "min_decryption_version",
    "name",
    "type",
    "reference",
    "warnings",
    "sealed",
];

#[test]
fn statuses_and_shapes_are_vaults() {
    let Some((mut cluster, ours)) = cluster("vault") else { return };
    let theirs = ours.with("VAULT_ADDR", "http://127.0.0.1:8200").with("VAULT_TOKEN", "root");
    let _vault =
        theirs.spawn("vault server -dev -dev-root-token-id=root -dev-no-store-token", "log");
    ours.run("quorate key create ed --type ed25519; quorate key create rsa --type rsa2048");
    configure_agent(&mut cluster, ALL_KEYS);
    cluster.kill("node-2");
    wait_for_health(&theirs, 200);
    crate::harness::eventually("Vault has mounted Transit", || {
        call(&theirs, r#"POST sys/mounts/transit {"type":"transit"}"#).0 == "204"
    });
    for (name, kind) in [
        ("data", "aes256-gcm96"),
        ("release", "ecdsa-p256"),
        ("ed", "ed25519"),
        ("rsa", "rsa-2048"),
    ] {
        call(&theirs, &format!(r#"POST transit/keys/{name} {{"type":"{kind}"}}"#));
    }

    let [ours, theirs] = [ours, theirs].map(|server| {
        let made = |request, field: &str| call(&server, request).1["data"][field].to_string();
        let ciphertext = made(r#"POST transit/encrypt/data {"plaintext":"aGk="}"#, "ciphertext");
        let signature = made(r#"POST transit/sign/release {"input":"aGk="}"#, "signature");
        let requests = REQUESTS.replace(r#""$C""#, &ciphertext).replace(r#""$S""#, &signature);
        let answer = |request| {
            let (status, reply) = call(&server, request);
            format!("{status} {}", shape(reply))
        };
        Vec::from_iter(requests.trim().lines().map(answer))
    });
    let all = REQUESTS.trim().lines().zip(ours.iter().zip(&theirs));
    let differing = all.filter(|(_, (ours, theirs))| ours != theirs);
    let report = differing.map(|(request, (a, b))| format!("{request}\nours  {a}\nVault {b}\n"));
    let report = String::from_iter(report);
    assert!(report.is_empty(), "{report}");
}

fn call(server: &Shell, request: &str) -> (String, Value) {
    let mut words = request.splitn(3, ' ');
    let [method, path, body] = [(); 3].map(|()| words.next().unwrap_or_default());
    let reply = server.run(&format!(
        r#"curl -sS -w ' %{{http_code}}' -H "X-Vault-Token: $VAULT_TOKEN" -X {method} -d '{body}' "$VAULT_ADDR/v1/{path}""#
    ));
    let (body, status) = reply.split_at(reply.len() - 3);
    (status.into(), serde_json::from_str(body).unwrap_or_default())
}

/// Leaves out the words of errors, and `kid`, which Vault lacks.
fn shape(value: Value) -> Value {
    match value {
        Value::Object(mut fields) => {
            fields.remove("kid");
            fields.sort_keys();
            Value::from_iter(fields.into_iter().map(|(name, value)| match &*name {
                "errors" => (name, value.is_array().into()),
                "keys" if value.is_array() => (name, value),
                exact if EXACT.contains(&exact) => (name, value),
                _ => (name, shape(value)),
            }))
        }
        Value::Array(items) => items.into_iter().map(shape).collect(),
        Value::String(_) => json!("string"),
        Value::Number(_) => json!("number"),
        Value::Bool(_) => json!("boolean"),
        Value::Null => Value::Null,
    }
}
