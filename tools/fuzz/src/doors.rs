//! What the agent's doors read: Transit's and Tang's routes and fields, bearer tokens and ssh-agent requests.

pub use quorate_agent::fuzzing::check;

use crate::texts;

/// A request is a method, a path and a body, with a space between them.
pub fn seeds() -> Vec<Vec<u8>> {
    texts(&[
        "GET /v1/transit/keys/data ",
        r#"PUT /v1/transit/keys/data {"type":"aes256-gcm96","derived":false}"#,
        r#"PUT /v1/transit/encrypt/data {"plaintext":"aGk=\n","context":"aGk=","key_version":"1"}"#,
        r#"POST /v1/transit/rewrap/data {"ciphertext":"vault:v1:aGk=","associated_data":""}"#,
        r#"POST /v1/transit/decrypt/data {"batch_input":[{"ciphertext":"vault:v2:aGk=","reference":"a"}],"partial_failure_response_code":207}"#,
        r#"POST /v1/transit/datakey/wrapped/data {"bits":512}"#,
        r#"POST /v1/transit/sign/www/sha2-384 {"input":"aGk=","prehashed":true,"salt_length":"hash","signature_algorithm":"pss"}"#,
        r#"POST /v1/transit/verify/www {"input":"aGk=","signature":"vault:v1:aGk","marshaling_algorithm":"jws"}"#,
        "GET /v1/transit/export/public-key/www/latest?format=der ",
        "GET /v1/transit/keys?list=true&after=a&limit=2 ",
        r#"POST /v1/transit/verify/www {"name":"www","other":[{"a":1}],"hmac":null}"#,
        "GET /disks/adv/ ",
        r#"POST /disks/rec/AA {"alg":"ECMR","crv":"P-256","kty":"EC","key_ops":["deriveKey"],"x":"axfR8uEsQkf4vOblY6RA8ncDfYEt6zOg9KE5RdiYwpY","y":"T-NC4v4af5uO5-tKfA-eFivOM1drMV7Oy7ZAaDe_UfU"}"#,
        &format!("quorate-{}", "07".repeat(32)),
        "\0\0\0\x03key\0\0\0\x04data\0\0\0\x04",
    ])
}
