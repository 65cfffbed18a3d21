//! Errors with AWS's types and statuses. An SDK retries throttling and statuses from 500 on.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use quorate_client::error::{Reason, RsaError};
use quorate_client::{Error, envelope};
use serde_json::{Value, json};

use super::reply;
use crate::http::refusal::Refusal;

pub(super) type Outcome<T = Value> = Result<T, Failure>;

#[derive(Clone, Debug)]
pub(super) struct Failure {
    pub(super) kind: Kind,
    pub(super) message: String,
}

/// Each is spelt as AWS's type is, less the final `Exception`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    AccessDenied,
    DependencyTimeout,
    DryRunOperation,
    ExpiredToken,
    IncompleteSignature,
    IncorrectKey,
    InvalidArn,
    InvalidCiphertext,
    InvalidKeyUsage,
    InvalidMarker,
    InvalidSignature,
    KMSInternal,
    KMSInvalidSignature,
    KMSInvalidState,
    KeyUnavailable,
    MissingAuthenticationToken,
    NotFound,
    RequestEntityTooLarge,
    RequestTimeout,
    Serialization,
    Throttling,
    UnrecognizedClient,
    UnsupportedOperation,
    Validation,
}

impl Failure {
    pub(super) fn new(kind: Kind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub(super) fn invalid(message: impl ToString) -> Self {
        Self::new(Kind::Validation, message)
    }
}

impl From<Refusal> for Failure {
    fn from(Refusal { status, error, hint }: Refusal) -> Self {
        let kind = match status {
            StatusCode::PAYLOAD_TOO_LARGE => return Self::new(Kind::RequestEntityTooLarge, error),
            // The server's only such refusal is for a body that did not arrive.
            StatusCode::BAD_REQUEST => Kind::RequestTimeout,
            StatusCode::FORBIDDEN => Kind::AccessDenied,
            StatusCode::NOT_FOUND => Kind::NotFound,
            StatusCode::GONE | StatusCode::CONFLICT => Kind::KMSInvalidState,
            StatusCode::TOO_MANY_REQUESTS => Kind::Throttling,
            _ => Kind::KeyUnavailable,
        };
        Self::new(kind, format!("{error}; hint: {hint}"))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let kind = match error {
            Error::Object(error) => return error.into(),
            Error::ForeignKey(_)
            | Error::UnknownVersion { .. }
            | Error::Rsa(
                RsaError::CiphertextLength { .. }
                | RsaError::CiphertextRange
                | RsaError::Decryption,
            ) => Kind::InvalidCiphertext,
            Error::Rsa(_) | Error::Curve(_) => Kind::Validation,
            Error::WrongUse { .. } | Error::Refused(Reason::WrongKeyType { .. }) => {
                Kind::InvalidKeyUsage
            }
            Error::Busy => Kind::Throttling,
            _ => return Refusal::from(error).into(),
        };
        Self::new(kind, error)
    }
}

impl From<envelope::Error> for Failure {
    fn from(error: envelope::Error) -> Self {
        Self::new(Kind::InvalidCiphertext, format!("the ciphertext does not open: {error}"))
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = match self.kind {
            Kind::DependencyTimeout | Kind::KMSInternal | Kind::KeyUnavailable => {
                StatusCode::INTERNAL_SERVER_ERROR
            }
            Kind::RequestEntityTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Kind::RequestTimeout => StatusCode::REQUEST_TIMEOUT,
            _ => StatusCode::BAD_REQUEST,
        };
        let name = format!("{:?}Exception", self.kind);
        reply::json(status, &json!({ "__type": name, "message": self.message }))
    }
}
