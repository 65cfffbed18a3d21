//! Key files inside other files: a cloud's JSON, a Kubernetes secret, or bare base64.

use base64ct::{Base64Unpadded, Encoding};
use serde_json::{Map, Value};
use zeroize::Zeroizing;

/// The shortest private key, Ed25519's in PKCS#8, takes this many characters.
const MIN_BASE64_LEN: usize = 64;

/// The JSON Web Keys in a JSON file, and all its other strings.
#[derive(Default)]
pub(crate) struct JsonParts<'a> {
    pub(crate) jwks: Vec<&'a Map<String, Value>>,
    pub(crate) strings: Vec<&'a str>,
}

impl<'a> JsonParts<'a> {
    /// The parser has limited the depth.
    pub(crate) fn add(&mut self, value: &'a Value) {
        match value {
            Value::Object(jwk) if ["kty", "crv", "dq"].iter().any(|it| jwk.contains_key(*it)) => {
                self.jwks.push(jwk)
            }
            Value::Object(members) => members.values().for_each(|it| self.add(it)),
            Value::Array(items) => items.iter().for_each(|it| self.add(it)),
            Value::String(text) => self.strings.push(text),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}

/// The object that starts at the first brace of a line, whatever text stands around it.
pub(crate) fn json(text: &str) -> Option<Value> {
    let mut lines = text.split_inclusive(['\r', '\n']);
    let above = lines.by_ref().take_while(|line| !line.trim_start().starts_with(['{', '[']));
    let rest = &text[above.map(str::len).sum()..];
    serde_json::Deserializer::from_str(rest).into_iter().next()?.ok()
}

/// The whole text if it is base64, or else each long word that is, decoded.
pub(crate) fn decoded_parts(text: &str) -> Vec<Zeroizing<Vec<u8>>> {
    let lines = text.split(['\r', '\n']).filter(|line| !line.trim_start().starts_with('#'));
    let text = Zeroizing::new(lines.collect::<Vec<_>>().join("\n"));
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"+/".contains(c));
    let long = words.filter(|word| word.len() >= MIN_BASE64_LEN - 2);
    base64(&text).map_or_else(|| long.filter_map(base64).collect(), |whole| vec![whole])
}

/// Either alphabet, with or without padding and white space.
pub(crate) fn base64(text: &str) -> Option<Zeroizing<Vec<u8>>> {
    let standard = text.chars().filter(|c| !c.is_whitespace()).map(|c| match c {
        '-' => '+',
        '_' => '/',
        _ => c,
    });
    let text = Zeroizing::new(standard.collect::<String>());
    Base64Unpadded::decode_vec(text.trim_end_matches('=')).ok().map(Zeroizing::new)
}
