//! The door's parsers, for the `aws` fuzz target.

use axum::http::{HeaderMap, HeaderName, HeaderValue};

use super::context::Context;
use super::failure::Outcome;
use super::listing::Page;
use super::names::{Place, Resource};
use super::request::Operation;
use super::sigv4::Authorization;
use crate::object::Object;

/// The input is lines of headers, an empty line, and a body.
pub fn check(bytes: &[u8]) {
    let at = bytes.windows(2).position(|pair| pair == b"\n\n").unwrap_or(bytes.len());
    let (head, body) = (&bytes[..at], bytes.get(at + 2..).unwrap_or_default());
    let header = |line: &[u8]| {
        let (name, value) = line.split_at(line.iter().position(|byte| *byte == b':')?);
        Some((HeaderName::from_bytes(name).ok()?, HeaderValue::from_bytes(&value[1..]).ok()?))
    };
    let headers = HeaderMap::from_iter(head.split(|it| *it == b'\n').filter_map(header).take(100));
    if let Some(authorization) = shown(Authorization::parse(&headers))
        && shown(authorization.check_time(1_798_200_000)).is_some()
    {
        // A fuzzer that reads comparisons would find the signature for any fixed secret.
        let secret = hex::encode(rand::random::<[u8; 20]>());
        assert!(shown(authorization.verify(&secret, body)).is_none());
    }
    let target = headers.get("x-amz-target").and_then(|it| it.to_str().ok()).unwrap_or_default();
    match shown(Operation::parse(target, body)) {
        Some(Operation::Encrypt(it)) => {
            check_name(&it.key_id);
            check_context(&it.encryption_context);
        }
        Some(Operation::Decrypt(it)) => drop(Object::parse(&it.ciphertext_blob)),
        Some(Operation::DescribeKey(it)) => check_name(&it.key_id),
        Some(Operation::ListKeys(it)) => drop(shown(Page::read(&it, 100))),
        _ => {}
    }
}

/// The ARN in a reply names what the request named, wherever it is used.
fn check_name(key_id: &str) {
    let Some((place, resource)) = shown(Place::in_region("here").parse(key_id)) else { return };
    let arn = place.arn(resource);
    assert_eq!(Place::in_region("there").parse(&arn).ok(), Some((place, resource)));
    assert!(matches!(resource, Resource::Alias(_)) || arn.is_ascii());
}

/// The encoding can be read back, so no two contexts share one.
fn check_context(context: &Context) {
    let encoded = String::from_utf8(context.encode()).unwrap();
    let mut rest = encoded.strip_prefix("aws-kms-v1:").unwrap();
    let mut next = || {
        let (len, after) = rest.split_once(':')?;
        let (text, after) = after.split_at(len.parse().unwrap());
        rest = after.strip_prefix(',').unwrap();
        Some(text.to_owned())
    };
    assert_eq!(&Context(std::iter::from_fn(|| Some((next()?, next()?))).collect()), context);
}

/// Clients print a failure's message on a terminal.
fn shown<T>(outcome: Outcome<T>) -> Option<T> {
    outcome.map_err(|failure| assert!(!failure.message.contains(char::is_control))).ok()
}
