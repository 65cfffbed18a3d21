use axum::http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use quorate_client::Error;
use serde::Serialize;

/// Why a request failed, and what to try.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Refusal {
    #[serde(skip)]
    pub(crate) status: StatusCode,
    pub(crate) error: String,
    pub(crate) hint: String,
}

impl Refusal {
    pub(crate) fn new(status: StatusCode, error: impl ToString, hint: &str) -> Self {
        Self { status, error: error.to_string(), hint: hint.into() }
    }

    pub(crate) fn malformed(error: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, error, "/v1/openapi.json describes the requests")
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Denied { .. }
            | Error::Forbidden { .. }
            | Error::NeedsMessage(_)
            | Error::NotEnrolled
            | Error::WrongUse { .. } => StatusCode::FORBIDDEN,
            Error::UnknownKey(_) | Error::UnknownVersion { .. } => StatusCode::NOT_FOUND,
            Error::Deleted(_) | Error::Replaced(_) | Error::Retired { .. } => StatusCode::GONE,
            Error::Curve(_) => return Self::malformed(error),
            Error::Refused(_) => StatusCode::CONFLICT,
            Error::Limited(_) => StatusCode::TOO_MANY_REQUESTS,
            Error::Busy => StatusCode::SERVICE_UNAVAILABLE,
            // The nodes are the operator's business.
            _ => {
                let hint = "try again; `quorate status` tells the operator why";
                return Self::new(StatusCode::SERVICE_UNAVAILABLE, "the key is unavailable", hint);
            }
        };
        Self::new(status, &error, &error.hint())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = (self.status, json(&self)).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

pub(crate) fn json(value: &impl Serialize) -> Response {
    let body = serde_json::to_vec(value).expect("every reply is plain data");
    ([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], body).into_response()
}
