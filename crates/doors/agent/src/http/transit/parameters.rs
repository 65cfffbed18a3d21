//! Parses a request's JSON into no more than its operation takes: known names, each with one plain
//! value, and one batch of such objects. Other names are noted, and their values skipped.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;

use quorate_protocol::curve::MAX_BATCH;
use quorate_wire::printable;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::error::Category;

use super::{Failure, Outcome};
use crate::http::body;

/// The names that an operation takes.
pub(super) type Names = &'static [&'static [&'static str]];

/// Names in a request that its operation does not take, made printable.
pub(super) type Ignored = BTreeSet<String>;

const BATCH: &str = "batch_input";
/// Vault acts on these, so to ignore one would give another result than the caller expects.
const UNSUPPORTED: [&str; 6] =
    ["nonce", "padding_scheme", "hmac", "cmac", "signature_context", BATCH];
/// The most names that a warning lists.
const MAX_IGNORED: usize = 16;

/// One JSON object. A name that it lacks, or has as `null`, is not listed.
#[derive(Default)]
pub(super) struct Object {
    values: Vec<(&'static str, String)>,
    pub(super) batch: Option<Vec<Object>>,
}

#[derive(Clone, Copy)]
struct ObjectOf<'a> {
    names: Names,
    ignored: &'a RefCell<Ignored>,
    is_item: bool,
}

/// A list of such items.
struct BatchOf<'a>(ObjectOf<'a>);

/// The value of the parameter of that name. As in Vault, a number or a boolean counts as its digits.
struct ScalarOf<'a>(&'a str);

impl Object {
    pub(super) fn parse(body: &[u8], names: Names) -> Outcome<(Self, Ignored)> {
        if matches!(body.trim_ascii(), b"" | b"null") {
            return Ok(Default::default());
        }
        let mut json = serde_json::Deserializer::from_slice(body);
        let ignored = RefCell::default();
        let object = ObjectOf { names, ignored: &ignored, is_item: false }.deserialize(&mut json);
        object.and_then(|object| json.end().map(|()| (object, ignored.take()))).map_err(|error| {
            let why = printable(&error.to_string());
            match error.classify() {
                Category::Data => Failure::invalid(why),
                _ => Failure::invalid(format!("the body is not JSON: {why}")),
            }
        })
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.values.iter().find(|(known, _)| *known == name).map(|(_, value)| &**value)
    }
}

impl<'de> DeserializeSeed<'de> for ObjectOf<'_> {
    type Value = Object;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Object, D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for ObjectOf<'_> {
    type Value = Object;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    /// The default would copy the string, escaped, into the message.
    fn visit_str<E: de::Error>(self, _: &str) -> Result<Object, E> {
        Err(E::custom("expected a JSON object"))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Object, A::Error> {
        let mut object = Object::default();
        while let Some(name) = entries.next_key::<String>()? {
            let known = self.names.iter().flat_map(|names| names.iter()).find(|it| **it == name);
            if known == Some(&BATCH) && !self.is_item {
                object.batch = entries.next_value_seed(BatchOf(Self { is_item: true, ..self }))?;
            } else if UNSUPPORTED.contains(&&*name) {
                // Libraries send every parameter that Vault has, with the unused ones empty.
                if entries.next_value_seed(ScalarOf(&name))?.is_some_and(|it| !it.is_empty()) {
                    return Err(de::Error::custom(format!(
                        "the parameter `{name}` is unsupported"
                    )));
                }
            } else if let Some(&known) = known {
                let value = entries.next_value_seed(ScalarOf(known))?;
                object.values.retain(|(earlier, _)| *earlier != known);
                object.values.extend(value.map(|value| (known, value)));
            } else {
                entries.next_value::<IgnoredAny>()?;
                if self.ignored.borrow().len() < MAX_IGNORED {
                    self.ignored.borrow_mut().insert(printable(&name));
                }
            }
        }
        Ok(object)
    }
}

impl<'de> DeserializeSeed<'de> for BatchOf<'_> {
    type Value = Option<Vec<Object>>;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Self::Value, D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for BatchOf<'_> {
    type Value = Option<Vec<Object>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a `{BATCH}` that lists 1 to {MAX_BATCH} items")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_str<E: de::Error>(self, _: &str) -> Result<Self::Value, E> {
        Err(E::invalid_type(de::Unexpected::Other("string"), &self))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        body::batch(|| items.next_element_seed(self.0)).map(Some)
    }
}

impl<'de> DeserializeSeed<'de> for ScalarOf<'_> {
    type Value = Option<String>;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Self::Value, D::Error> {
        json.deserialize_any(self)
    }
}

impl Visitor<'_> for ScalarOf<'_> {
    type Value = Option<String>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a plain value, for a list or an object as `{}` is unsupported", self.0)
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Some(text.into()))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Self::Value, E> {
        Ok(Some(u8::from(value).to_string()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Self::Value, E> {
        Ok(Some(value.to_string()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Self::Value, E> {
        Ok(Some(value.to_string()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Self::Value, E> {
        Ok(Some(value.to_string()))
    }
}
