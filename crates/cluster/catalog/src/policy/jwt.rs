//! The signing input of a JSON Web Token (RFC 7515, 5.1, and RFC 7519).

use std::collections::BTreeSet;

use base64ct::{Base64UrlUnpadded, Encoding};
use serde_json::{Map, Value};

use super::names::Usage;
use super::scheme::OTHER_ALGORITHM;
use super::{Issuance, Kind, Policy, Rule, Scheme, Verdict, quoted, require};

/// None of these tells a verifier where to get a key, or how else to read the token.
const HEADERS: [&str; 5] = ["alg", "typ", "kid", "x5t", "x5t#S256"];
const CLAIMS: [&str; 7] = ["iss", "sub", "aud", "exp", "nbf", "iat", "jti"];
/// Of a claim that goes into the audit log.
const MAX_TEXT_LEN: usize = 1024;

type Object = Map<String, Value>;

pub(super) fn is_token(message: &[u8]) -> bool {
    let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.".contains(byte);
    // In Base64, `{` begins with an e.
    message.starts_with(b"e") && message.iter().all(is_part) && message.contains(&b'.')
}

pub(super) fn check(
    policy: &Policy,
    message: &[u8],
    scheme: Scheme,
    now: u64,
) -> Verdict<Issuance> {
    let parts = str::from_utf8(message).ok().and_then(|text| text.split_once('.'));
    let (header, claims) = parts.unwrap_or_default();
    let (header, claims) = (object(header)?, object(claims)?);
    check_header(&header, scheme)?;
    let is_known = |name: &str| CLAIMS.contains(&name) || policy.lists(Rule::Claims, name);
    if let Some(name) = claims.keys().find(|name| !is_known(name)) {
        return Err(format!("the claim {} is not in {}", quoted(name), Rule::Claims));
    }

    let is_ours = text(&claims, "iss")?.is_some_and(|it| policy.lists(Rule::Issuer, it));
    require(is_ours, "its `iss` is not the --issuer")?;
    let audiences = match claims.get("aud") {
        Some(Value::Array(all)) => all.iter().map(Value::as_str).collect(),
        one => one.and_then(Value::as_str).map(|one| BTreeSet::from([one])),
    };
    let audiences = audiences.filter(|all| !all.is_empty());
    let audiences = audiences.ok_or("it needs an `aud` with one or more of --audiences")?;
    if let Some(other) = audiences.iter().find(|it| !policy.lists(Rule::Audiences, it)) {
        return Err(format!("the audience {} is not in {}", quoted(other), Rule::Audiences));
    }
    let subject = text(&claims, "sub")?;
    if policy.has(Rule::Names) {
        policy.check_name(subject.ok_or("it needs a `sub` that fits --names")?, Usage::Account)?;
    }

    let end = time(&claims, "exp")?.ok_or("it needs an `exp` within --max-life")?;
    let (issued_at, not_before) = (time(&claims, "iat")?, time(&claims, "nbf")?);
    // Without `nbf` a token is good at once, whatever its `iat` says.
    let start = not_before.unwrap_or(issued_at.unwrap_or(now).min(now));
    policy.check_life(Rule::MaxLife, start, end, now)?;
    policy.check_start(issued_at.unwrap_or(now), now)?;
    Ok(Issuance {
        serial: text(&claims, "jti")?.map(String::from),
        names: audiences.into_iter().map(String::from).collect(),
        subject: subject.map(String::from),
        ..Issuance::new(Kind::Jwt, message, not_before.or(issued_at), Some(end))
    })
}

fn check_header(header: &Object, scheme: Scheme) -> Verdict {
    for name in header.keys() {
        if !HEADERS.contains(&&**name) {
            return Err(format!(
                "the header {} is not one of {}",
                quoted(name),
                HEADERS.join(", ")
            ));
        }
        text(header, name)?;
    }
    let named = text(header, "alg")?.unwrap_or_default();
    let (family, hash) = match scheme {
        Scheme::Pkcs1(hash) => ("RS", hash),
        Scheme::Pss(parameters) => ("PS", parameters.hash),
        Scheme::Ecdsa(_, hash) => ("ES", hash),
        Scheme::Ed25519 => return require(matches!(named, "EdDSA" | "Ed25519"), OTHER_ALGORITHM),
    };
    let is_named = named == format!("{family}{}", hash.digest_len() * 8);
    require(is_named && scheme.is_usual(), OTHER_ALGORITHM)
}

fn object(part: &str) -> Verdict<Object> {
    let json = Base64UrlUnpadded::decode_vec(part).unwrap_or_default();
    let object = serde_json::from_slice::<Object>(&json)
        .or(Err("a token's header and claims must each be a JSON object, in base64url"))?;
    // The parser keeps the last of two equal keys, and a verifier might keep the first.
    require(members(&object) == colons(&json), "the token repeats a JSON key")?;
    Ok(object)
}

/// How many members an object has, at any depth.
fn members(object: &Object) -> usize {
    fn within(value: &Value) -> usize {
        match value {
            Value::Object(object) => members(object),
            Value::Array(items) => items.iter().map(within).sum(),
            _ => 0,
        }
    }
    object.len() + object.values().map(within).sum::<usize>()
}

/// How many members a valid JSON text writes: one for each colon outside its strings.
fn colons(json: &[u8]) -> usize {
    let (mut bytes, mut in_string, mut count) = (json.iter(), false, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b':' if !in_string => count += 1,
            _ => {}
        }
    }
    count
}

fn text<'a>(object: &'a Object, name: &str) -> Verdict<Option<&'a str>> {
    let is_plain = |text: &&str| text.len() <= MAX_TEXT_LEN && !text.contains(char::is_control);
    let wrong = || format!("its `{name}` must be printable text of at most 1,024 bytes");
    object.get(name).map(|value| value.as_str().filter(is_plain).ok_or_else(wrong)).transpose()
}

fn time(claims: &Object, name: &str) -> Verdict<Option<u64>> {
    let seconds = |value: &Value| value.as_f64().filter(|it| *it >= 0.0).map(|it| it as u64);
    let wrong = || format!("its `{name}` must be a number of seconds since 1970");
    claims.get(name).map(|value| seconds(value).ok_or_else(wrong)).transpose()
}
