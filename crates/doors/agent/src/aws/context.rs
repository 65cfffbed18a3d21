//! The encryption context, as the context of an object.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};

/// Starts every context, so that this door opens no object but its own.
const LABEL: &str = "aws-kms-v1:";
/// The most that the encoded pairs may take.
const MAX_LEN: usize = 8 << 10;

/// Pairs of texts, in the order of their keys' bytes.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Context(pub(super) BTreeMap<String, String>);

impl Context {
    /// The label, and then each key and value as a netstring, which says where it ends.
    pub(super) fn encode(&self) -> Vec<u8> {
        let texts = self.0.iter().flat_map(|(key, value)| [key, value]);
        texts.fold(LABEL.to_owned(), |all, text| all + &netstring(text)).into_bytes()
    }
}

fn netstring(text: &str) -> String {
    format!("{}:{text},", text.len())
}

impl<'de> Deserialize<'de> for Context {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Context {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of strings")
    }

    fn visit_unit<E: Error>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut pairs: A) -> Result<Self, A::Error> {
        let mut len = 0;
        while let Some((key, value)) = pairs.next_entry::<String, String>()? {
            len += netstring(&key).len() + netstring(&value).len();
            if len > MAX_LEN {
                return Err(Error::custom("the encryption context is longer than 8 KiB"));
            } else if self.0.insert(key, value).is_some() {
                return Err(Error::custom("the encryption context has a key twice"));
            }
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encoded(json: &str) -> Option<String> {
        String::from_utf8(serde_json::from_str::<Context>(json).ok()?.encode()).ok()
    }

    #[test]
    fn order_and_spelling_do_not_matter_but_boundaries_do() {
        for (json, expected) in [
            (r#"{"é":"","a":"1:b,"}"#, "aws-kms-v1:1:a,4:1:b,,2:é,0:,"),
            (r#"{"\u0061":"1:b,", "\u00e9":""}"#, "aws-kms-v1:1:a,4:1:b,,2:é,0:,"),
            (r#"{"":""}"#, "aws-kms-v1:0:,0:,"),
            ("{}", "aws-kms-v1:"),
            ("null", "aws-kms-v1:"),
        ] {
            assert_eq!(encoded(json).as_deref(), Some(expected));
        }
        for json in [r#"{"a":"1","a":"1"}"#, r#"{"a":1}"#, r#"{"a":null}"#, "[]"] {
            assert_eq!(encoded(json), None, "{json}");
        }
    }
}
