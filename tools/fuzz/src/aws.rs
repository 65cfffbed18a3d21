//! What the AWS KMS door reads: signatures, operations, names of keys, contexts and markers.

pub use quorate_agent::fuzzing::check_aws as check;

const HEADERS: &str = "host:127.0.0.1:8220\nx-amz-date:20261225T120000Z\n\
    authorization:AWS4-HMAC-SHA256 Credential=QUOR07/20261225/eu-west-1/kms/aws4_request, \
    SignedHeaders=host;x-amz-date;x-amz-target, Signature=00";

/// A request is lines of headers, an empty line, and a body.
pub fn seeds() -> Vec<Vec<u8>> {
    let requests = [
        (
            "Encrypt",
            r#"{"KeyId":"alias/data","Plaintext":"aGk=","EncryptionContext":{"b":"1:,","a":"\u00e9"}}"#,
        ),
        (
            "Decrypt",
            r#"{"CiphertextBlob":"UVVPUkFURQABAQ==","EncryptionAlgorithm":"SYMMETRIC_DEFAULT","GrantTokens":[]}"#,
        ),
        ("ReEncrypt", r#"{"CiphertextBlob":"aGk=","DestinationKeyId":"alias/data","DryRun":true}"#),
        ("GenerateDataKey", r#"{"KeyId":"alias/data","NumberOfBytes":64}"#),
        (
            "Verify",
            r#"{"KeyId":"a","Message":"aGk=","MessageType":"RAW","Signature":"aGk=","SigningAlgorithm":"ECDSA_SHA_256"}"#,
        ),
        (
            "DeriveSharedSecret",
            r#"{"KeyId":"a","KeyAgreementAlgorithm":"ECDH","PublicKey":"aGk="}"#,
        ),
        (
            "DescribeKey",
            r#"{"KeyId":"arn:aws:kms:eu-west-1:111122223333:key/00112233-4455-6677-8899-aabbccddeeff"}"#,
        ),
        ("ListKeys", r#"{"Limit":2,"Marker":"data/00112233445566778899aabbccddeeff"}"#),
    ];
    let request = |(name, body)| format!("{HEADERS}\nx-amz-target:TrentService.{name}\n\n{body}");
    requests.map(request).map(String::into_bytes).into()
}
