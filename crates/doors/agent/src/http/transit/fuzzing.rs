//! Transit's parsers, for the `doors` fuzz target.

use axum::http::{Method, Uri};
use base64ct::{Base64, Base64UrlUnpadded, Encoding};
use quorate_client::Hash;

use super::fields::{Fields, Parameters};
use super::route::Route;
use super::signing::{self, Padding};
use super::{Outcome, route};
use crate::object::Object;

pub(crate) fn check(method: &Method, path: &str, body: &[u8]) -> Option<()> {
    let uri: Uri = path.parse().ok()?;
    let Route::Key(operation, name) = shown(route::parse(method, &uri))? else { return None };
    assert!(!name.is_empty() && !name.contains('/'));
    let parameters = shown(Parameters::parse(body, operation.parameters()))?;
    assert!(!parameters.warnings().concat().contains(char::is_control));
    shown(parameters.partial_failure_status());
    let items = parameters.batch().unwrap_or_default().iter().map(|item| parameters.item(item));
    items.chain([parameters.alone()]).for_each(check_fields);
    Some(())
}

fn check_fields(fields: Fields<'_>) {
    shown(fields.number("key_version"));
    shown(fields.flag("prehashed"));
    shown(fields.optional_bytes("context"));
    shown(fields.versioned::<Base64UrlUnpadded>("signature"));
    shown(signing::is_jws(fields));
    shown(Padding::read(Hash::Sha256, fields));
    fields.setting("hash_algorithm").and_then(|name| shown(signing::hash_named(&name)));
    if let Some((_, ciphertext)) = shown(fields.versioned::<Base64>("ciphertext")) {
        let _ = Object::parse(&ciphertext);
    }
    if let Some(plaintext) = shown(fields.bytes("plaintext")) {
        let text = fields.text("plaintext").unwrap().replace(['\r', '\n'], "");
        assert_eq!(Base64::encode_string(&plaintext), text);
    }
}

/// Clients print a failure's message on a terminal.
fn shown<T>(outcome: Outcome<T>) -> Option<T> {
    outcome.map_err(|failure| assert!(!failure.message.contains(char::is_control))).ok()
}
