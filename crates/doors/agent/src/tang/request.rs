//! What Tang's clients send.

use axum::body::Body;
use axum::http::{Method, StatusCode};
use base64ct::{Base64UrlUnpadded, Encoding};
use http_body_util::BodyExt;
use quorate_client::tang::{self, Point};
use serde::Deserialize;

use crate::http::refusal::Refusal;

/// As in `tangd`. A request has under 200 bytes.
const MAX_BODY_LEN: usize = 4096;

/// Each names a key by its thumbprint.
pub(super) enum Route<'a> {
    Advertise { signer: Option<&'a str> },
    Recover { version: &'a str },
}

#[derive(Deserialize)]
struct Jwk {
    kty: String,
    crv: String,
    x: String,
    y: String,
    alg: Option<String>,
    key_ops: Option<Vec<String>>,
}

/// The name of the key, and what is asked of it.
pub(super) fn route<'a>(method: &Method, path: &'a str) -> Result<(&'a str, Route<'a>), Refusal> {
    const HINT: &str = "give clevis the URL http://HOST:PORT/KEY, with the name of a key";
    let segments = Vec::from_iter(path.split('/').filter(|it| !it.is_empty()).take(4));
    let (name, route, expected) = match segments[..] {
        [name, "adv"] => (name, Route::Advertise { signer: None }, Method::GET),
        [name, "adv", signer] => (name, Route::Advertise { signer: Some(signer) }, Method::GET),
        [name, "rec", version] => (name, Route::Recover { version }, Method::POST),
        _ => return Err(Refusal::new(StatusCode::NOT_FOUND, "there is no such route", HINT)),
    };
    if *method != expected {
        return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "wrong method", HINT));
    }
    Ok((name, route))
}

/// Strangers get none of the agent's budget of memory: the limit on connections bounds theirs.
pub(super) async fn read(mut body: Body) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|_| malformed("the body did not arrive"))?;
        let data = frame.into_data().unwrap_or_default();
        if bytes.len() + data.len() > MAX_BODY_LEN {
            let too_long = malformed(format!("the body is longer than {MAX_BODY_LEN} bytes"));
            return Err(Refusal { status: StatusCode::PAYLOAD_TOO_LARGE, ..too_long });
        }
        bytes.extend_from_slice(&data);
    }
    Ok(bytes)
}

/// The point in a JWK, not yet checked to be on the curve.
pub(super) fn point(body: &[u8]) -> Result<Point, Refusal> {
    let jwk: Jwk = serde_json::from_slice(body).map_err(|_| malformed("that is no public JWK"))?;
    if jwk.key_ops.is_some_and(|all| all.iter().all(|operation| operation != "deriveKey")) {
        let unfit = malformed("the JWK's `key_ops` lack deriveKey");
        return Err(Refusal { status: StatusCode::FORBIDDEN, ..unfit });
    } else if jwk.kty != "EC" || jwk.crv != "P-256" || jwk.alg.is_some_and(|it| it != "ECMR") {
        return Err(malformed("the JWK is not for ECMR on P-256"));
    }
    let mut point = [4; 65];
    for (text, place) in [jwk.x, jwk.y].iter().zip(point[1..].chunks_mut(32)) {
        if !Base64UrlUnpadded::decode(text, place).is_ok_and(|bytes| bytes.len() == 32) {
            return Err(malformed("a coordinate is not 32 bytes in base64url"));
        }
    }
    Ok(point)
}

pub(super) fn malformed(error: impl ToString) -> Refusal {
    Refusal::new(StatusCode::BAD_REQUEST, error, "send one point of P-256 as a JWK, as clevis does")
}

/// For the `doors` fuzz target.
pub(crate) fn check(method: &Method, path: &str, body: &[u8]) {
    if let Ok((name, _)) = route(method, path) {
        assert!(!name.is_empty() && !name.contains('/'));
    }
    if let Ok(read) = point(body) {
        assert_eq!(point(tang::to_jwk(&read).as_bytes()).ok(), Some(read));
    }
}
