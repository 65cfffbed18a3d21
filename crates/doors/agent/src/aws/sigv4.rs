//! Checks a request's Signature Version 4, by signing the request again.

use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use axum::http::HeaderMap;
use chrono::{DateTime, NaiveDateTime};

use super::failure::{Failure, Kind, Outcome};
use super::names::is_label;

const SERVICE: &str = "kms";
const TIME_FORMAT: &str = "%Y%m%dT%H%M%SZ";
/// How far a request's time may be from the agent's, in seconds. It bounds a replay too.
const MAX_SKEW: u64 = 5 * 60;

/// What a request says of itself, before that is verified.
pub(super) struct Authorization<'a> {
    pub(super) access_key_id: &'a str,
    pub(super) region: &'a str,
    /// The header that names the operation.
    pub(super) target: &'a str,
    signed_headers: Vec<(&'a str, &'a str)>,
    signature: &'a str,
    unix_time: u64,
}

impl<'a> Authorization<'a> {
    pub(super) fn parse(headers: &'a HeaderMap) -> Outcome<Self> {
        let incomplete = |why: &str| Failure::new(Kind::IncompleteSignature, why);
        let header = headers.get("authorization").ok_or_else(|| {
            let why = "the request is not signed; hint: `quorate token aws` makes credentials";
            Failure::new(Kind::MissingAuthenticationToken, why)
        })?;
        let fields = header.to_str().ok().and_then(|it| it.strip_prefix("AWS4-HMAC-SHA256 "));
        let fields = fields.ok_or_else(|| incomplete("the algorithm is not AWS4-HMAC-SHA256"))?;
        let field = |name: &str| {
            let value = fields.split(',').find_map(|it| it.trim().strip_prefix(name));
            value.ok_or_else(|| incomplete(&format!("the authorization lacks `{name}`")))
        };
        let scope: Vec<_> = field("Credential=")?.splitn(6, '/').collect();
        let [access_key_id, _day, region, service, "aws4_request"] = scope[..] else {
            return Err(incomplete("the credential is not ID/DAY/REGION/SERVICE/aws4_request"));
        };
        if service != SERVICE || !is_label(region) {
            let why = "the credential must be scoped to a region, and to the service `kms`";
            return Err(Failure::new(Kind::InvalidSignature, why));
        }

        let names = field("SignedHeaders=")?;
        let signed = headers.iter().filter(|(name, _)| names.split(';').any(|it| *name == it));
        let signed = signed.map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let signed_headers: Vec<_> =
            signed.collect::<Option<_>>().ok_or_else(|| incomplete("a header is not ASCII"))?;
        // Only signed headers are read, so nobody on the way can change the operation.
        let signed = |wanted: &str| {
            let found = signed_headers.iter().find(|(name, _)| *name == wanted).map(|it| it.1);
            found.ok_or_else(|| incomplete(&format!("the signature must cover `{wanted}`")))
        };
        signed("host")?;
        let time = NaiveDateTime::parse_from_str(signed("x-amz-date")?, TIME_FORMAT).ok();
        let unix_time = time.and_then(|it| it.and_utc().timestamp().try_into().ok());
        let unix_time = unix_time.ok_or_else(|| incomplete("`x-amz-date` is not a time"))?;
        let (target, signature) = (signed("x-amz-target")?, field("Signature=")?);
        Ok(Self { access_key_id, region, target, signed_headers, signature, unix_time })
    }

    /// SDKs know these messages by their first words, and then correct their clocks.
    pub(super) fn check_time(&self, now: u64) -> Outcome<()> {
        if self.unix_time.abs_diff(now) <= MAX_SKEW {
            return Ok(());
        }
        let state = if self.unix_time < now { "expired" } else { "not yet current" };
        let [theirs, ours] = [self.unix_time, now].map(|time| {
            let time = DateTime::from_timestamp_secs(time as i64).unwrap_or_default();
            time.format(TIME_FORMAT)
        });
        let why = format!("Signature {state}: {theirs} is more than 5 minutes from {ours}");
        Err(Failure::new(Kind::InvalidSignature, why))
    }

    pub(super) fn verify(&self, secret: &str, body: &[u8]) -> Outcome<()> {
        let is_given =
            |it: &String| verify_slices_are_equal(it.as_bytes(), self.signature.as_bytes()).is_ok();
        self.expected(secret, body).filter(is_given).map(drop).ok_or_else(|| {
            let why = "the signature does not match; hint: check the secret access key";
            Failure::new(Kind::InvalidSignature, why)
        })
    }

    fn expected(&self, secret: &str, body: &[u8]) -> Option<String> {
        let identity = Credentials::new(self.access_key_id, secret, None, None, "quorate").into();
        let mut settings = SigningSettings::default();
        // The caller has chosen which headers count.
        settings.excluded_headers = None;
        let parameters = SigningParams::builder()
            .identity(&identity)
            .region(self.region)
            .name(SERVICE)
            .time(SystemTime::UNIX_EPOCH + Duration::from_secs(self.unix_time))
            .settings(settings)
            .build();
        let headers = self.signed_headers.iter().copied();
        let request = SignableRequest::new("POST", "/", headers, SignableBody::Bytes(body));
        Some(sign(request.ok()?, &parameters.ok()?.into()).ok()?.into_parts().1)
    }
}

#[cfg(test)]
mod tests {
    use axum::http::HeaderValue;

    use super::*;

    const NOW: u64 = 1_798_200_000;

    /// As botocore signs `ListKeys`, with the secret `secret` and the body `{}`.
    fn signed_by_botocore() -> HeaderMap {
        let headers = [
            ("host", "127.0.0.1:8220"),
            ("x-amz-date", "20261225T120000Z"),
            ("x-amz-target", "TrentService.ListKeys"),
            (
                "authorization",
                "AWS4-HMAC-SHA256 Credential=ID/20261225/eu-west-1/kms/aws4_request, \
                 SignedHeaders=host;x-amz-date;x-amz-target, \
                 Signature=60ac15b55cf4cf6483d0ad5ceaa31fa0873a14776ee9c20890def5cf904629d4",
            ),
        ];
        headers.into_iter().map(|it| (it.0.parse().unwrap(), it.1.parse().unwrap())).collect()
    }

    fn refusal(headers: &HeaderMap, now: u64, secret: &str, body: &str) -> Option<Kind> {
        let check = |it: Authorization| it.check_time(now).and(it.verify(secret, body.as_bytes()));
        Authorization::parse(headers).and_then(check).err().map(|failure| failure.kind)
    }

    #[test]
    fn a_signature_holds_for_five_minutes_each_way() {
        let at = |now| refusal(&signed_by_botocore(), now, "secret", "{}");
        let stale = Some(Kind::InvalidSignature);
        assert_eq!(
            [NOW - 301, NOW - 300, NOW + 300, NOW + 301].map(at),
            [stale, None, None, stale]
        );
    }

    #[test]
    fn a_signature_binds_the_secret_the_body_and_every_header_that_is_read() {
        let (good, wrong) = (signed_by_botocore(), Some(Kind::InvalidSignature));
        assert_eq!(refusal(&good, NOW, "Secret", "{}"), wrong);
        assert_eq!(refusal(&good, NOW, "secret", "{ }"), wrong);
        for (name, old, new, expected) in [
            ("host", "8220", "8221", wrong),
            ("x-amz-date", "00Z", "01Z", wrong),
            ("x-amz-target", "ListKeys", "ListAliases", wrong),
            ("authorization", "eu-west-1", "eu-west-2", wrong),
            ("authorization", "/kms/", "/s3/", wrong),
            ("authorization", "Signature=", "Signature=,", wrong),
            ("authorization", "host;", "", Some(Kind::IncompleteSignature)),
            ("authorization", ";x-amz-target", "", Some(Kind::IncompleteSignature)),
        ] {
            let mut headers = good.clone();
            headers.insert(name, good[name].to_str().unwrap().replace(old, new).parse().unwrap());
            assert_eq!(refusal(&headers, NOW, "secret", "{}"), expected, "{name}: {new}");
        }
        let mut headers = good;
        headers.append("x-amz-target", HeaderValue::from_static("TrentService.Sign"));
        assert_eq!(refusal(&headers, NOW, "secret", "{}"), wrong);
    }
}
