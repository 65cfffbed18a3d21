//! A request's parameters, read as loosely as Vault reads them: its command line sends only strings.

use axum::http::StatusCode;
use base64ct::{Base64, Encoding};
use quorate_client::Key;
use serde_json::Value;
use zeroize::Zeroizing;

use super::parameters::{Ignored, Names, Object};
use super::{Failure, Outcome};

pub(super) type Bytes = Zeroizing<Vec<u8>>;

/// The parameters that a ciphertext is bound to.
pub(super) const BINDING: &[&str] = &["context", "associated_data"];

/// Longer than any that means something, and a batch reads it for each item.
const MAX_SETTING_LEN: usize = 64;

/// A whole request.
pub(super) struct Parameters(Object, Ignored);

/// The parameters of one item. What it lacks comes from the request, except for its data.
#[derive(Clone, Copy)]
pub(super) struct Fields<'a> {
    item: &'a Object,
    request: &'a Object,
}

impl Parameters {
    pub(super) fn parse(body: &[u8], names: Names) -> Outcome<Self> {
        let (request, ignored) = Object::parse(body, names)?;
        // Passing over one would leave ciphertexts unbound, with no sign of it.
        match BINDING.iter().find(|name| set(&request, name).is_some() && request.batch.is_some()) {
            Some(name) => {
                Err(Failure::invalid(format!("`{name}` belongs in each item of `batch_input`")))
            }
            None => Ok(Self(request, ignored)),
        }
    }

    /// Vault's words for the parameters that have had no effect.
    pub(super) fn warnings(&self) -> Vec<String> {
        const REPLACED: &str = "replaced the value of these parameters with the values captured \
            from the endpoint's path";
        let (in_path, unknown) = self.1.iter().map(String::as_str).partition(|it| *it == "name");
        let warn = |(what, names): (&str, Vec<&str>)| {
            (!names.is_empty()).then(|| format!("Endpoint {what}: [{}]", names.join(" ")))
        };
        let kinds = [("ignored these unrecognized parameters", unknown), (REPLACED, in_path)];
        kinds.into_iter().filter_map(warn).collect()
    }

    pub(super) fn batch(&self) -> Option<&[Object]> {
        self.0.batch.as_deref()
    }

    pub(super) fn alone(&self) -> Fields<'_> {
        self.item(&self.0)
    }

    pub(super) fn item<'a>(&'a self, item: &'a Object) -> Fields<'a> {
        Fields { item, request: &self.0 }
    }

    /// The status for a batch of which some items have failed, but not all.
    pub(super) fn partial_failure_status(&self) -> Outcome<StatusCode> {
        const NAME: &str = "partial_failure_response_code";
        let code = self.alone().number(NAME)?.unwrap_or(400);
        let status = (200..600).contains(&code).then(|| StatusCode::from_u16(code as u16).ok());
        status.flatten().ok_or_else(|| wrong(NAME, "an HTTP status"))
    }
}

impl<'a> Fields<'a> {
    /// `None` if it is absent or empty.
    pub(super) fn setting(self, name: &str) -> Option<String> {
        let text = set(self.item, name).or_else(|| set(self.request, name))?;
        Some(text.chars().take(MAX_SETTING_LEN).collect())
    }

    /// `None` for zero too.
    pub(super) fn number(self, name: &str) -> Outcome<Option<u32>> {
        let number =
            self.setting(name).map(|text| text.parse().map_err(|_| wrong(name, "a number")));
        Ok(number.transpose()?.filter(|number| *number != 0))
    }

    pub(super) fn flag(self, name: &str) -> Outcome<bool> {
        self.setting(name).map_or(Ok(false), |text| flag(name, &text))
    }

    pub(super) fn text(self, name: &str) -> Outcome<&'a str> {
        self.item.get(name).ok_or_else(|| Failure::invalid(format!("missing `{name}`")))
    }

    pub(super) fn bytes(self, name: &str) -> Outcome<Bytes> {
        decode::<Base64>(name, self.text(name)?)
    }

    /// Empty if it is absent.
    pub(super) fn optional_bytes(self, name: &str) -> Outcome<Bytes> {
        if self.item.get(name).is_none() { Ok(Bytes::default()) } else { self.bytes(name) }
    }

    /// The parts of `vault:v<version>:<base64>`.
    pub(super) fn versioned<E: Encoding>(self, name: &str) -> Outcome<(u32, Bytes)> {
        let parts = self.text(name)?.strip_prefix("vault:v").and_then(|rest| rest.split_once(':'));
        let parts = parts.and_then(|(version, data)| Some((version.parse().ok()?, data)));
        let (version, data) = parts.ok_or_else(|| wrong(name, "of the form vault:v1:BASE64"))?;
        Ok((version, decode::<E>(name, data)?))
    }

    /// The version of `latest` that is asked for.
    pub(super) async fn key_version(self, latest: &Key) -> Outcome<Key> {
        match self.number("key_version")? {
            Some(version) if version != latest.version() => Ok(latest.at_version(version).await?),
            _ => Ok(latest.clone()),
        }
    }
}

/// A reply with `bytes` in the form that [`Fields::versioned`] reads.
pub(super) fn versioned<E: Encoding>(name: &str, key: &Key, bytes: &[u8]) -> Value {
    let text = [format!("vault:v{}:", key.version()), E::encode_string(bytes)].concat();
    Value::from_iter([(name, Value::from(text)), ("key_version", key.version().into())])
}

pub(super) fn flag(name: &str, text: &str) -> Outcome<bool> {
    match &*text.to_ascii_lowercase() {
        "false" | "f" | "0" => Ok(false),
        "true" | "t" | "1" => Ok(true),
        _ => Err(wrong(name, "true or false")),
    }
}

pub(super) fn wrong(name: &str, expected: &str) -> Failure {
    Failure::invalid(format!("`{name}` is not {expected}"))
}

/// Skips the line breaks that the `base64` command puts in.
fn decode<E: Encoding>(name: &str, text: &str) -> Outcome<Bytes> {
    let unbroken = Zeroizing::new(text.replace(['\r', '\n'], ""));
    E::decode_vec(&unbroken).map(Bytes::new).map_err(|_| wrong(name, "base64"))
}

fn set<'a>(object: &'a Object, name: &str) -> Option<&'a str> {
    object.get(name).filter(|text| !text.is_empty())
}
