//! The private parsers, for the fuzz targets.

use axum::http::Method;

pub use crate::aws::fuzzing::check as check_aws;
use crate::http::transit;
use crate::ssh::{SignRequest, string};
use crate::tokens::parse_bearer;

pub fn check(bytes: &[u8]) {
    if let Some(SignRequest { blob, data, flags }) = SignRequest::parse(bytes) {
        assert_eq!([string(&blob), string(&data), flags.to_be_bytes().into()].concat(), bytes);
    }
    let text = String::from_utf8_lossy(bytes);
    if let Some(token) = parse_bearer(&text) {
        assert!(text.to_ascii_lowercase().contains(&hex::encode(token.expose())));
    }
    if let [method, path, body] = bytes.splitn(3, |&byte| byte == b' ').collect::<Vec<_>>()[..]
        && let (Ok(method), Ok(path)) = (Method::from_bytes(method), str::from_utf8(path))
    {
        transit::fuzzing::check(&method, path, body);
        crate::tang::check_request(&method, path, body);
    }
}
