//! `export/public-key`, with OpenBao's choice of formats.

use base64ct::{Base64, Encoding};
use pkcs8::der::pem::{self, LineEnding};
use quorate_client::{Curve, Key, KeyType};
use serde_json::{Map, Value, json};

use super::fields::wrong;
use super::{Failure, Outcome, keys};

#[derive(Clone, Copy)]
pub(super) struct Export {
    versions: Versions,
    format: Format,
}

#[derive(Clone, Copy)]
enum Versions {
    All,
    /// The one that signs now.
    Latest,
    Only(u32),
}

#[derive(Clone, Copy)]
pub(super) enum Format {
    /// Raw for Ed25519, and otherwise PEM.
    Usual,
    Raw,
    Der,
    Pem,
}

impl Export {
    pub(super) fn parse(kind: &str, version: Option<&str>, format: Option<&str>) -> Outcome<Self> {
        if kind != "public-key" {
            let why = "private key material is not exportable; hint: use export/public-key";
            return Err(Failure::invalid(why));
        }
        let versions = match version {
            None => Versions::All,
            Some("latest") => Versions::Latest,
            Some(text) => {
                let number = text.strip_prefix('v').unwrap_or(text).parse();
                Versions::Only(number.map_err(|_| wrong("version", "a number or latest"))?)
            }
        };
        let format = match format {
            None => Format::Usual,
            Some("raw") => Format::Raw,
            Some("der") => Format::Der,
            Some("pem") => Format::Pem,
            Some(_) => return Err(wrong("format", "raw, der or pem")),
        };
        Ok(Self { versions, format })
    }

    pub(super) async fn perform(self, key: &Key) -> Outcome {
        let mut versions = keys::versions(key).await?;
        versions.retain(|version| match self.versions {
            Versions::All => true,
            Versions::Latest => version.is_current(),
            Versions::Only(number) => version.version() == number,
        });
        if versions.is_empty() {
            return Err(Failure::invalid("that version does not exist, or has been retired"));
        }
        let entry = |key: &Key| -> Outcome<(String, Value)> {
            let text = self.format.encode(key).ok_or_else(|| wrong("format", "der or pem"))?;
            Ok((key.version().to_string(), text.into()))
        };
        let entries = versions.iter().map(entry).collect::<Outcome<Map<_, _>>>()?;
        Ok(json!({ "name": key.name(), "type": keys::type_name(key), "keys": entries }))
    }
}

impl Format {
    /// `None` if the key has no such form.
    pub(super) fn encode(self, key: &Key) -> Option<String> {
        match (self, key.key_type()) {
            (Self::Usual | Self::Raw, KeyType::Curve(Curve::Ed25519)) => {
                Some(Base64::encode_string(&key.public_point()?))
            }
            (Self::Raw, _) => None,
            (Self::Der, _) => Some(Base64::encode_string(&key.unrestricted_public_key()?)),
            (Self::Usual | Self::Pem, _) => {
                Some(to_pem("PUBLIC KEY", &key.unrestricted_public_key()?))
            }
        }
    }
}

pub(super) fn to_pem(label: &str, der: &[u8]) -> String {
    pem::encode_string(label, LineEnding::LF, der).expect("the label is valid")
}
