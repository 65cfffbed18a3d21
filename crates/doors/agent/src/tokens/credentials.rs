//! Credentials for the AWS KMS door.
//!
//! To check a signature the agent needs the secret itself, and a hash of it will not do. So the
//! access key id is the token, whose hash names the record, and the secret is derived from that token
//! and a salt in the record. Neither the folder nor a request then reveals the secret alone.

use std::sync::Arc;

use hex::FromHex;
use quorate_agent_proto::AccessToken;
use quorate_client::Key;
use quorate_fs::FileError;
use quorate_protocol::Transcript;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::{ALL_KEYS, AccessTokens, Kind, Record, from_hex, holder, to_hex};
use crate::Error;
use crate::budget::Holder;

const ID_PREFIX: &str = "QUOR";
/// What [`AccessToken::short`] takes.
const SHORT_TOKEN_LEN: usize = 15;

/// What an AWS SDK signs its requests with.
#[non_exhaustive]
pub struct AwsCredentials {
    pub access_key_id: String,
    pub secret_access_key: Zeroizing<String>,
}

/// What an access key id stands for. Its caller has yet to show the secret.
pub(crate) struct AwsAccess {
    pub(crate) secret: Zeroizing<String>,
    pub(crate) holder: Holder,
    record: Arc<Record>,
}

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Salt(#[serde(serialize_with = "to_hex", deserialize_with = "from_hex")] [u8; 16]);

impl AccessTokens {
    pub(crate) fn issue_aws(
        &self,
        keys: Option<&[Key]>,
        label: &str,
        expires_at: Option<u64>,
    ) -> Result<(AwsCredentials, String), Error> {
        let salt = rand::random();
        let record = Record { salt: Some(Salt(salt)), ..Record::listing(keys, label)? };
        let (token, id) = self.store(Kind::Aws, &record.until(expires_at))?;
        let short = &token.expose()[..SHORT_TOKEN_LEN];
        let access_key_id = format!("{ID_PREFIX}{}", hex::encode_upper(short));
        Ok((AwsCredentials { access_key_id, secret_access_key: secret(&token, &salt) }, id))
    }

    /// `None` if the id is unknown or revoked.
    pub(crate) fn find_aws(&self, access_key_id: &str) -> Result<Option<AwsAccess>, FileError> {
        let digits = access_key_id.strip_prefix(ID_PREFIX);
        let Some(short) = digits.and_then(|it| <[u8; SHORT_TOKEN_LEN]>::from_hex(it).ok()) else {
            return Ok(None);
        };
        let token = AccessToken::short(short);
        let record = match self.find(Kind::Aws, &token) {
            Err(error) if error.is_absent() => return Ok(None),
            found => found?,
        };
        let secret = record.salt.as_ref().map(|salt| secret(&token, &salt.0));
        Ok(secret.map(|secret| AwsAccess { secret, holder: holder(&token), record }))
    }
}

impl AwsAccess {
    pub(crate) fn has_expired(&self, now: u64) -> bool {
        self.record.expires_at.is_some_and(|end| now >= end)
    }

    /// Whether one of its keys had this name. The name may since have passed to another key.
    pub(crate) fn lists(&self, name: &str) -> bool {
        self.record.key == ALL_KEYS || self.record.key.split(',').any(|listed| listed == name)
    }

    pub(crate) fn covers(&self, key_id: [u8; 16]) -> bool {
        self.record.key == ALL_KEYS || self.record.key_ids.iter().any(|id| id.0 == key_id)
    }
}

fn secret(token: &AccessToken, salt: &[u8; 16]) -> Zeroizing<String> {
    let transcript = Transcript::new("quorate aws secret v1").bytes(token.expose()).bytes(salt);
    // 40 characters, as AWS's secrets have, since some programs check that.
    Zeroizing::new(hex::encode(&transcript.finish()[..20]))
}

impl std::fmt::Debug for Salt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Salt(..)")
    }
}
