//! Replies in AWS's form.

use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use base64ct::{Base64, Encoding};
use serde_json::Value;

use super::names::uuid;

pub(super) fn json(status: StatusCode, body: &Value) -> Response {
    let body = serde_json::to_vec(body).expect("every reply is plain data");
    let content_type = [(CONTENT_TYPE, HeaderValue::from_static("application/x-amz-json-1.1"))];
    (status, content_type, [("x-amzn-requestid", uuid(rand::random()))], body).into_response()
}

pub(super) fn blob(bytes: &[u8]) -> Value {
    Base64::encode_string(bytes).into()
}
