//! The operations and their parameters. Grant tokens could only add rights, and are passed over.
//! Any other parameter that is not here is refused, since it may be there to protect the reply.

use std::ops::Deref;

use base64ct::{Base64, Encoding};
use quorate_wire::printable;
use serde::de::{self, DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::error::Category;
use zeroize::Zeroizing;

use super::context::Context;
use super::failure::{Failure, Kind, Outcome};
use super::spec::EncryptionAlgorithm;

pub(super) enum Operation {
    Encrypt(Encrypt),
    Decrypt(Decrypt),
    ReEncrypt(ReEncrypt),
    GenerateDataKey { request: GenerateDataKey, reveals: bool },
    Sign(Signed),
    Verify(Signed),
    DeriveSharedSecret(DeriveSharedSecret),
    GetPublicKey(Named),
    DescribeKey(Named),
    ListKeys(List),
    ListAliases(List),
}

/// From 1 to `MAX` bytes, in base64. The limits are AWS's.
pub(super) struct Blob<const MAX: usize>(Zeroizing<Vec<u8>>);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub(super) struct Encrypt {
    pub(super) key_id: String,
    pub(super) plaintext: Blob<4096>,
    #[serde(default)]
    pub(super) encryption_context: Context,
    pub(super) encryption_algorithm: Option<EncryptionAlgorithm>,
    pub(super) dry_run: Option<bool>,
    #[serde(rename = "GrantTokens")]
    _grant_tokens: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub(super) struct Decrypt {
    pub(super) key_id: Option<String>,
    pub(super) ciphertext_blob: Blob<6144>,
    #[serde(default)]
    pub(super) encryption_context: Context,
    pub(super) encryption_algorithm: Option<EncryptionAlgorithm>,
    pub(super) dry_run: Option<bool>,
    #[serde(rename = "GrantTokens")]
    _grant_tokens: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub(super) struct ReEncrypt {
    pub(super) ciphertext_blob: Blob<6144>,
    pub(super) source_key_id: Option<String>,
    #[serde(default)]
    pub(super) source_encryption_context: Context,
    pub(super) source_encryption_algorithm: Option<EncryptionAlgorithm>,
    pub(super) destination_key_id: String,
    #[serde(default)]
    pub(super) destination_encryption_context: Context,
    pub(super) destination_encryption_algorithm: Option<EncryptionAlgorithm>,
    pub(super) dry_run: Option<bool>,
    #[serde(rename = "GrantTokens")]
    _grant_tokens: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub(super) struct GenerateDataKey {
    pub(super) key_id: String,
    #[serde(default)]
    pub(super) encryption_context: Context,
    pub(super) key_spec: Option<String>,
    pub(super) number_of_bytes: Option<usize>,
    pub(super) dry_run: Option<bool>,
    #[serde(rename = "GrantTokens")]
    _grant_tokens: Option<IgnoredAny>,
}

/// The parameters of `Sign`, and with a signature those of `Verify`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub(super) struct Signed {
    pub(super) key_id: String,
    pub(super) message: Blob<4096>,
    pub(super) message_type: Option<MessageType>,
    pub(super) signing_algorithm: String,
    pub(super) signature: Option<Blob<6144>>,
    pub(super) dry_run: Option<bool>,
    #[serde(rename = "GrantTokens")]
    _grant_tokens: Option<IgnoredAny>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum MessageType {
    Raw,
    Digest,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub(super) struct DeriveSharedSecret {
    pub(super) key_id: String,
    pub(super) key_agreement_algorithm: String,
    pub(super) public_key: Blob<8192>,
    pub(super) dry_run: Option<bool>,
    #[serde(rename = "GrantTokens")]
    _grant_tokens: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub(super) struct Named {
    pub(super) key_id: String,
    #[serde(rename = "GrantTokens")]
    _grant_tokens: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub(super) struct List {
    /// Only for `ListAliases`.
    pub(super) key_id: Option<String>,
    pub(super) limit: Option<usize>,
    pub(super) marker: Option<String>,
}

impl Operation {
    pub(super) fn parse(target: &str, body: &[u8]) -> Outcome<Self> {
        let data_key = |reveals| Ok(Self::GenerateDataKey { request: parse(body)?, reveals });
        match target.strip_prefix("TrentService.").unwrap_or_default() {
            "Encrypt" => parse(body).map(Self::Encrypt),
            "Decrypt" => parse(body).map(Self::Decrypt),
            "ReEncrypt" => parse(body).map(Self::ReEncrypt),
            "GenerateDataKey" => data_key(true),
            "GenerateDataKeyWithoutPlaintext" => data_key(false),
            "Sign" => parse(body).map(Self::Sign),
            "Verify" => parse(body).map(Self::Verify),
            "DeriveSharedSecret" => parse(body).map(Self::DeriveSharedSecret),
            "GetPublicKey" => parse(body).map(Self::GetPublicKey),
            "DescribeKey" => parse(body).map(Self::DescribeKey),
            "ListKeys" => parse(body).map(Self::ListKeys),
            "ListAliases" => parse(body).map(Self::ListAliases),
            _ => Err(Failure::new(
                Kind::UnsupportedOperation,
                format!(
                    "this door does not answer {}; hint: keys are managed with `quorate key`",
                    printable(target)
                ),
            )),
        }
    }

    /// Whether it asks no node, which would notice that the agent's catalog is out of date.
    pub(super) fn reads_only_the_catalog(&self) -> bool {
        match self {
            Self::Encrypt(_) | Self::Decrypt(_) | Self::ReEncrypt(_) => false,
            Self::GenerateDataKey { .. } | Self::Sign(_) | Self::DeriveSharedSecret(_) => false,
            Self::Verify(_) | Self::GetPublicKey(_) | Self::DescribeKey(_) => true,
            Self::ListKeys(_) | Self::ListAliases(_) => true,
        }
    }
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Outcome<T> {
    serde_json::from_slice(if body.is_empty() { b"{}" } else { body }).map_err(|error| {
        let message = printable(&error.to_string());
        let kind = match error.classify() {
            Category::Data if message.starts_with("unknown field") => Kind::UnsupportedOperation,
            Category::Data => Kind::Validation,
            Category::Syntax | Category::Eof | Category::Io => Kind::Serialization,
        };
        Failure::new(kind, message)
    })
}

impl<const MAX: usize> Deref for Blob<MAX> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl<'de, const MAX: usize> Deserialize<'de> for Blob<MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Zeroizing::new(String::deserialize(deserializer)?);
        let bytes = Base64::decode_vec(&text).map(Zeroizing::new).ok();
        let bytes = bytes.filter(|bytes| (1..=MAX).contains(&bytes.len()));
        let wrong = || de::Error::custom(format_args!("expected 1 to {MAX} bytes in base64"));
        bytes.map(Self).ok_or_else(wrong)
    }
}
